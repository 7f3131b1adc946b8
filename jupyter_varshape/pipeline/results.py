"""What a call gives, and what a run does: a result for each item, and a summary."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from math import ceil, inf
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jupyter_varshape.errors import InputError
from jupyter_varshape.pipeline.finish.original import Original

_FAILURES_SHOWN = 5
_NAMES_SHOWN = 3


class Outputs(dict[str, Any]):
    """A call's tensors by name. `originals` has one for each image of a list, or else one for all samples."""

    def __init__(
        self, tensors: Mapping[str, Any] | Iterable[tuple[str, Any]] = (), originals: Sequence[Original] = ()
    ) -> None:
        super().__init__(tensors)
        self.originals = originals or [Original()]

    def to_original(
        self, coordinates: ArrayLike, order: str = "yxyx", normalized: bool = False
    ) -> NDArray[Any]:
        """As a result's. For images of different sizes, the first axis of `coordinates` is the batch."""
        if len({tuple(each.raw_size) for each in self.originals}) == 1:
            return self.originals[0].coordinates(coordinates, order, normalized)
        rows = np.asarray(coordinates)
        if rows.ndim < 2 or len(rows) != len(self.originals):
            raise InputError(
                f"The {len(self.originals)} images differ in size, but the coordinates have shape "
                f"{rows.shape}. Give them with the batch as their first axis."
            )
        pairs = zip(self.originals, rows, strict=True)
        return np.stack([original.coordinates(row, order, normalized) for original, row in pairs])


@dataclass(frozen=True, slots=True, eq=False)
class Result:
    """An item's outputs without the batch axis, or else the `error` that says why it has none."""

    key: str | int
    outputs: dict[str, NDArray[Any]] | None
    error: str | None = None
    label: Any = None
    original: Original = field(default_factory=Original, repr=False)

    def to_original(
        self, coordinates: ArrayLike, order: str = "yxyx", normalized: bool = False
    ) -> NDArray[Any]:
        """Boxes or points on what was fed, as pixels of the upright original.

        `order` names the last axis: "yxyx", "xyxy", "yx" or "xy". With `normalized`, they are given as shares
        of the fed height and width, padding included.
        """
        if self.error:
            raise InputError(f"{self.key} has no result: {self.error}")
        return self.original.coordinates(coordinates, order, normalized)


@dataclass(repr=False)
class Summary:
    """The run so far. `sizes` counts the items that ran by their size, before any padding or resizing."""

    noun: str = "image"
    items: int = 0
    failures: int = 0
    first_failures: list[Result] = field(default_factory=list)
    sizes: Counter[tuple[Any, ...]] = field(default_factory=Counter)
    padded: int = 0
    resized: int = 0
    tiled: int = 0
    elements_fed: int = 0
    elements_added: int = 0
    lowest: float = inf
    highest: float = -inf
    batches: Fraction = Fraction()  # each item adds its share of the one that it was in
    traces: int = 0
    compiles: int = 0
    seconds: float = 0
    saved_before: int = 0
    passed_over: tuple[str, ...] = ()
    warnings: Counter[str] = field(default_factory=Counter)  # with the number of items that each is about
    notes: list[str] = field(default_factory=list)

    def count(self, result: Result) -> None:
        self.items += 1
        if result.error:
            self.failures += 1
            if self.failures <= _FAILURES_SHOWN:
                self.first_failures.append(result)

    def __repr__(self) -> str:
        added = f" ({self.elements_added / self.elements_fed:.1%} of all that was fed)" if self.padded else ""
        tiled = f", {self.tiled:,} tiled" if self.tiled else ""
        lines = [
            f"{_counted(self.items, self.noun)} of {_counted(len(self.sizes), 'size')} "
            f"in {self.seconds:.1f} s: {self.items - self.failures:,} ran, {self.failures:,} failed.",
            f"{self.padded:,} padded{added}, {self.resized:,} resized{tiled}. "
            f"{_counted(ceil(self.batches), 'call')}, {_counted(self.traces, 'trace')}, "
            f"{_counted(self.compiles, 'compile')}.",
            *self.notes,
        ]
        if self.saved_before:
            lines.append(f"{self.saved_before:,} more had been saved before.")
        if self.passed_over:
            names = [*self.passed_over[:_NAMES_SHOWN], *["..."] * (len(self.passed_over) > _NAMES_SHOWN)]
            lines.append(f"{_counted(len(self.passed_over), 'file')} passed over: {', '.join(names)}")
        lines += [f"For {_counted(count, self.noun)}: {said}" for said, count in self.warnings.items()]
        if self.lowest <= self.highest:
            values = "Pixels" if self.noun == "image" else "Values"
            lines.append(f"{values} went in from {self.lowest:.4g} to {self.highest:.4g}.")
        lines += [
            f"  {each.key}: " + "\n    ".join(str(each.error).splitlines()) for each in self.first_failures
        ]
        if self.failures > _FAILURES_SHOWN:
            lines.append(f"  and {self.failures - _FAILURES_SHOWN:,} more, each with its result's `error`.")
        return "\n".join(lines)


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
