"""Axis maps: what a position along one axis of a result reads along one axis of an operand.

An axis of an operand that has no map is read whole by every element of the result, which is always safe.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Literal, TypeAlias

import numpy as np

from jupyter_varshape.symbolic.expr import Dim, maximum

# What a window finds past an end: zeros, what never wins a maximum, what a mean leaves out, an operand's
# value, or the axis itself, mirrored or begun again.
Edge: TypeAlias = Literal["zeros", "lowest", "uncounted", "value", "reflect", "symmetric", "wrap"]
Convention: TypeAlias = Literal["half pixel", "corners", "origin"]


@dataclass(slots=True)
class AxisMap:
    """`to` is the result's axis, where that has another number than the operand's."""

    to: int | None = field(default=None, kw_only=True)

    @property
    def formulas(self) -> tuple[Dim, ...]:
        """Those of its numbers that may follow from a size."""
        return ()


@dataclass(slots=True)
class Same(AxisMap):
    """Position j reads position j."""


@dataclass(slots=True)
class Aligned(AxisMap):
    """As `Same`, unless the operand's axis is a 1 that is broadcast."""


@dataclass(slots=True)
class Placed(AxisMap):
    """The operand is the part of the result from `start` on."""

    start: Dim = 0

    @property
    def formulas(self) -> tuple[Dim, ...]:
        return (self.start,)


@dataclass(slots=True)
class Picked(AxisMap):
    """The result lacks the axis, and reads one position of it."""

    index: Dim = 0

    @property
    def formulas(self) -> tuple[Dim, ...]:
        return (self.index,)


@dataclass(slots=True)
class Reduced(AxisMap):
    """All positions become one, by a "sum", "mean", "max", "contraction" or the like."""

    how: str = ""


@dataclass(slots=True)
class Across(AxisMap):
    """The axis keeps its positions, and each reads "all", or itself and those "earlier" or "later"."""

    reads: Literal["all", "earlier", "later"] = "all"
    how: str = ""


@dataclass(slots=True)
class Indexed(Across):
    """Position j reads the position that another `operand` has at j, whatever the data."""

    operand: int = 1


@dataclass(slots=True)
class Counted(AxisMap):
    """The result's elements follow from where they are, as those of a range do."""


@dataclass(slots=True)
class Strided(AxisMap):
    size: Dim = 1
    stride: int = 1
    dilation: int = 1
    before: Dim = 0

    @property
    def span(self) -> Dim:
        return (self.size - 1) * self.dilation + 1

    @property
    def formulas(self) -> tuple[Dim, ...]:
        return self.size, self.before


@dataclass(slots=True)
class Window(Strided):
    """Position j reads j*stride - before + k*dilation, for each k below `size`.

    Shifts, pads, slices and reversals are windows of size 1.
    """

    edge: Edge = "zeros"
    spare: Dim | None = None  # the result's length is (length + spare) // abs(stride)
    centred: bool = False  # `before` is that of SAME padding, and so follows from the length
    taps: int | None = None  # the result's axis that k runs along, if the op only copies

    def ratio(self, _length: int, _made: int) -> int:
        return self.stride

    def reads(self, position: Any, _length: int, _made: int) -> tuple[Any, Any]:
        """The first and the last position read, which may lie past the ends. `position` may be an array."""
        first = position * self.stride - self.before
        return first, first + self.span - 1


@dataclass(slots=True)
class Spread(Strided):
    """The transpose of a window: position i is read by i*stride - before + k*dilation."""

    def ratio(self, _length: int, _made: int) -> Fraction:
        return Fraction(1, self.stride)

    def reads(self, position: Any, _length: int, _made: int) -> tuple[Any, Any]:
        """A position between two spans reads nothing, and gets the one before it."""
        last = (position + self.before) // self.stride
        return np.minimum(-((self.span - 1 - position - self.before) // self.stride), last), last


@dataclass(slots=True)
class Resampled(AxisMap):
    """A resize. A position reads those less than `radius` from where it lands, or at 0 the nearest."""

    radius: float = 1
    convention: Convention = "half pixel"
    widens: bool = False  # when it shrinks, the radius grows to match
    by_area: bool = False
    scale: float | None = None  # where it is not the one that the lengths give
    shift: float = 0  # where the operand begins, in the result's positions

    def ratio(self, length: int, made: int) -> Fraction:
        if self.scale is not None:
            return 1 / Fraction(self.scale).limit_denominator(1 << 20)
        corners = self.convention == "corners" and made > 1
        return Fraction(length - corners, made - corners)

    def reads(self, position: Any, length: int, made: int) -> tuple[Any, Any]:
        """In float32, as the kernels have it."""
        scale = np.float32(float(self.ratio(length, made)))
        half = np.float32(0.5 * (self.convention == "half pixel"))
        lands = (np.asarray(position, np.float32) + half - np.float32(self.shift)) * scale
        if self.by_area:
            first, last = np.floor(lands), np.ceil(np.asarray(position + 1, np.float32) * scale) - 1
            return first.astype(int), np.maximum(first, last).astype(int)
        if not self.radius:
            nearest = np.floor(lands + 0.5 * (self.convention == "corners")).astype(int)
            return nearest, nearest
        radius = self.radius * (max(float(scale), 1) if self.widens else 1)
        centre = (lands - half).astype(np.float64)
        return np.floor(centre - radius).astype(int) + 1, np.ceil(centre + radius).astype(int) - 1


SAME = Same()


def same_padding(length: Dim, span: Dim, stride: int) -> Dim:
    """What SAME padding puts in front."""
    if stride == 1 or span in (1, 2):
        return (span - 1) // 2
    return maximum(span - 1 - (length - 1) % stride, 0) // 2


def kept(axes: Any) -> list[AxisMap | None]:
    """For each axis of an operand the result's axis that it becomes, or None."""
    return [None if axis is None else Same(to=axis) for axis in axes]
