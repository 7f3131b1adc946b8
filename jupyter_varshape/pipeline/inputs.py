"""A model's inputs in the user's layout: where each size is read, and which of them takes images."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from jupyter_varshape.analysis.geometry.tracks import InputAxis
from jupyter_varshape.analysis.port import Port
from jupyter_varshape.data.file_axes import axes_taken
from jupyter_varshape.errors import InputError, VarshapeError
from jupyter_varshape.symbolic.expr import Expr
from jupyter_varshape.symbolic.terms import symbols_of

Shapes: TypeAlias = Mapping[str, Sequence[Any]]  # lengths are numbers, or in a graph tensors
ShapeKey: TypeAlias = tuple[tuple[int, ...], ...]  # in the order of the inputs


class Inputs(dict[str, Port]):
    @cached_property
    def places(self) -> dict[Expr, list[InputAxis]]:
        """Where each symbol is read from: its axes in the first input that has it."""
        found: dict[Expr, list[InputAxis]] = {}
        for name, port in self.items():
            for axis, length in enumerate(port.shape or ()):
                if isinstance(length, Expr) and length.op == "symbol":
                    places = found.setdefault(length, [])
                    if not places or places[0][0] == name:
                        places.append((name, axis))
        return found

    def named(self, given: Any) -> dict[str, Any]:
        if not isinstance(given, np.ndarray) and isinstance(given, Mapping):
            if given.keys() != self.keys():
                raise InputError(
                    f"The model takes {', '.join(self) or 'no inputs'}, but was given "
                    f"{', '.join(map(str, given)) or 'none'}. Use exactly its names."
                )
            return dict(given)
        if len(self) != 1:
            raise InputError(f"The model has {len(self)} inputs. Give a dict with {', '.join(self)}.")
        return dict.fromkeys(self, given)

    def sizes_in(self, shapes: Shapes) -> dict[Expr, Any]:
        return {symbol: shapes[name][axis] for symbol, ((name, axis), *_) in self.places.items()}

    def symbols_on(self, *roles: str) -> frozenset[Expr]:
        pairs = (pair for port in self.values() for pair in zip(port.shape or (), port.roles, strict=True))
        return symbols_of(*(length for length, role in pairs if role in roles))

    @cached_property
    def image(self) -> str | None:
        """The input that takes images, if just one does."""
        names = [name for name, port in self.items() if port.layout]
        return names[0] if len(names) == 1 else None

    @cached_property
    def main(self) -> str | None:
        """The input that stands for a sample: the image, or the only volume or recording, or the first."""
        return self.image or self.stepped or next(iter(self), None)

    @cached_property
    def stepped(self) -> str | None:
        """The input that preprocessing can be for."""
        names = [name for name, port in self.items() if port.dtype != "string" and axes_taken(port)[0]]
        return self.image or (names[0] if len(names) == 1 else None)

    def without(self, names: Collection[str]) -> "Inputs":
        return Inputs({name: port for name, port in self.items() if name not in names}) if names else self

    def require_image(self, subject: str, error: type[VarshapeError] = InputError) -> tuple[str, Port]:
        if self.image is None:
            raise error(
                f"{subject} needs a model with exactly one image input. Name the axes of that input, and of "
                "no other, as in (N, H?, W?, C)."
            )
        return self.image, self[self.image]
