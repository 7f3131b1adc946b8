"""What the walk knows of one tensor."""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias, TypeGuard

import numpy as np

from jupyter_varshape.graph.values import DTYPE_NAMES, array_of, once_for_equals
from jupyter_varshape.rules.origin import LoopResult, Origin
from jupyter_varshape.symbolic.expr import Dim, Expr, origins

Shape: TypeAlias = tuple[Dim, ...]

# What a tensor's elements depend on, as bits.
DATA, WEIGHTS, SIZES = 1, 2, 4

MAX_TRACKED = 256
MAX_TRACKED_FLOATS = 16
_MAX_SCANNED = 1 << 24
_few_numbers = once_for_equals(array_of)


class Extent(NamedTuple):
    """Bounds on the elements of a tensor of indices. Exact ones are reached."""

    low: Dim
    high: Dim
    exact: bool = True
    step: int = 0  # if not 0, the elements count up by this from `low`, as those of a Range do
    grid: tuple[tuple[Dim, int], ...] = ()  # or by a step of its own along each of these lengths

    def shuffled(self) -> Extent:
        return self._replace(step=0, grid=())

    def of_a_part(self) -> Extent:
        return Extent(self.low, self.high, self.low == self.high)


class Tensor:
    """`value` is an object array of numbers, formulas or conditions, kept for small tensors only.

    `handle` is what a resource or variant stands for: a variable's tensor, or a list.
    """

    __slots__ = ("_extent", "_proto", "_value", "depends", "handle", "origin", "shape")

    def __init__(
        self,
        shape: Shape | None,
        depends: int = 0,
        value: np.ndarray | None = None,
        extent: Extent | None = None,
        handle: Any = None,
        proto: Any = None,
    ) -> None:
        self.shape, self.depends, self.handle = shape, depends, handle
        self._value, self._extent, self._proto = value, extent, proto
        self.origin: Origin | LoopResult | None = None

    @property
    def value(self) -> np.ndarray | None:
        if self._proto is not None and self._value is None:
            dtype = DTYPE_NAMES.get(self._proto.dtype, "")
            if self.shape is not None and is_small(
                self.shape, MAX_TRACKED_FLOATS if "float" in dtype else MAX_TRACKED
            ):
                array = (array_of if dtype == "string" else _few_numbers)(self._proto)
                self._value = None if array is None else array.astype(object)
        return self._value

    @value.setter
    def value(self, value: np.ndarray) -> None:
        self._value = value

    @property
    def opaque(self) -> bool:
        """Whether nothing can be known of its elements. It is quick to ask, as most tensors are."""
        return bool(self.depends & ~SIZES) and self._value is None and self._extent is None

    @property
    def is_formula(self) -> bool:
        """Whether each element is known, as a formula in the sizes."""
        return self._value is not None and all(origins(each) <= {"axis"} for each in self._value.flat)

    @property
    def follows_from_sizes(self) -> bool:
        return not self.depends & DATA or self.is_formula

    def constant(self, limit: int = _MAX_SCANNED) -> np.ndarray | None:
        """The elements of a Const."""
        if self._proto is None or self.shape is None or not is_small(self.shape, limit):
            return None
        return array_of(self._proto)

    @property
    def extent(self) -> Extent | None:
        if self._extent is None:
            array = self.constant() if self.value is None else self.value
            if array is not None and array.size:
                if array.dtype.kind in "iu" or all(isinstance(each, int) for each in array.flat):
                    steps = (
                        set(np.diff(array.ravel().astype(int)).tolist())
                        if array.size <= MAX_TRACKED
                        else set()
                    )
                    step = max(steps.pop(), 0) if len(steps) == 1 else 0
                    self._extent = Extent(int(array.min()), int(array.max()), True, step)
                elif array.size == 1 and isinstance(only := array.flat[0], Expr):
                    self._extent = Extent(only, only)
        return self._extent

    @property
    def ramp(self) -> Extent | None:
        """The extent of a tensor that counts up along its first axis, and has nothing else in it."""
        extent, shape = self.extent, self.shape
        if extent and extent.step and shape and all(size == 1 for size in shape[1:]):
            return extent if extent.high == extent.low + (shape[0] - 1) * extent.step else None
        return None

    @property
    def grid(self) -> tuple[Dim, tuple[int, ...]] | None:
        """The first element and the step along each axis, of integers that count up evenly."""
        if self.shape is None or (extent := self.extent) is None:
            return None
        if (array := self.constant() if self.value is None else self.value) is not None:
            steps = [set(np.diff(array, axis=axis).ravel().tolist()) or {0} for axis in range(array.ndim)]
            is_even = all(len(each) == 1 and min(each) >= 0 for each in steps)
            return (extent.low, tuple(map(min, steps))) if is_even else None
        lengths = [size for size in self.shape if size != 1]
        grid = extent.grid or [(size, extent.step) for size in lengths]
        rise = sum((size - 1) * step for size, step in grid)
        if [size for size, _ in grid] != lengths or extent.high != extent.low + rise:
            return None
        along = (step for _, step in grid)
        return extent.low, tuple(0 if size == 1 else next(along) for size in self.shape)


def is_small(shape: Shape, limit: int = MAX_TRACKED) -> TypeGuard[tuple[int, ...]]:
    count = 1
    for size in shape:
        if type(size) is not int or size < 0:
            return False
        count *= size
    return count <= limit


def objects(elements: Any) -> np.ndarray:
    return np.array(elements, object)
