"""What feeding needs to know of a model, with inputs and outputs in the user's layout."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

from jupyter_varshape.analysis.analysis import Analysis
from jupyter_varshape.analysis.port import Port
from jupyter_varshape.data.layout import CANONICAL, ArrayLayout
from jupyter_varshape.errors import InputError
from jupyter_varshape.spec.steps import Decode
from jupyter_varshape.symbolic.expr import Expr
from jupyter_varshape.symbolic.terms import symbols_of

Shapes: TypeAlias = Mapping[str, Sequence[Any]]  # lengths are numbers, or in an export tensors
Place: TypeAlias = tuple[str, int]  # an input's name, and one of its axes


class Contract:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self.inputs, self.outputs = analysis.inputs, analysis.outputs
        self.varying, self.steps = analysis.varying, analysis.steps
        self.region, self.refusal = analysis.region, analysis.refusal
        self.padding = analysis.padding

    @cached_property
    def places(self) -> dict[Expr, list[Place]]:
        """Where each symbol is read from: its axes in the first input that has it."""
        found: dict[Expr, list[Place]] = {}
        for name, port in self.inputs.items():
            for axis, length in enumerate(port.shape or ()):
                if isinstance(length, Expr) and length.op == "symbol":
                    places = found.setdefault(length, [])
                    if not places or places[0][0] == name:
                        places.append((name, axis))
        return found

    def values(self, shapes: Shapes) -> dict[Expr, Any]:
        return {symbol: shapes[name][axis] for symbol, ((name, axis), *_) in self.places.items()}

    def symbols_on(self, *roles: str) -> frozenset[Expr]:
        inputs = self.inputs.values()
        pairs = (pair for port in inputs for pair in zip(port.shape or (), port.roles, strict=True))
        return symbols_of(*(length for length, role in pairs if role in roles))

    def origins(self, output: Port) -> dict[int, Place]:
        """For each axis of an output that follows from one ? axis of an input, that axis."""
        unused = {symbol: list(places) for symbol, places in self.places.items()}
        found = {}
        for axis, length in enumerate(output.shape or ()):
            if len(symbols := symbols_of(length)) == 1 and symbols <= self.varying & unused.keys():
                places = unused[next(iter(symbols))]
                found[axis] = places.pop(0) if len(places) > 1 else places[0]
        return found

    @cached_property
    def image(self) -> str | None:
        """The input that takes images, if just one does."""
        names = [name for name, port in self.inputs.items() if port.layout]
        return names[0] if len(names) == 1 else None

    def require_image(self, subject: str) -> tuple[str, Port]:
        if self.image is None:
            raise InputError(
                f"{subject} needs a model with exactly one image input. Name the axes of that input, and of "
                "no other, as in (N, H?, W?, C)."
            )
        return self.image, self.inputs[self.image]

    def array_layout(self, given: str | None, is_raw: bool) -> ArrayLayout:
        """Arrays come in the declared layout, but as (H, W, C) if they have yet to go through steps."""
        _, port = self.require_image("Reading images")
        return ArrayLayout(given, CANONICAL if is_raw else port.layout, port.channels)

    @cached_property
    def color(self) -> str:
        """That of `Decode`. Without one it is RGB, or grey for a model that takes one channel."""
        takes_gray = self.image is not None and self.inputs[self.image].channels == 1
        decodes = (step.color for step in self.steps if isinstance(step, Decode) and step.color)
        return next(decodes, "gray" if takes_gray else "rgb")
