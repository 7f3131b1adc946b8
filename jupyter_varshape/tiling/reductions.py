"""What a pass gives: a large tensor, or a reduction of one that is gathered part by part."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from jupyter_varshape.rules.maps import Reduced
from jupyter_varshape.rules.tensor import Tensor
from jupyter_varshape.tiling.arrays import aligned
from jupyter_varshape.tiling.cuts import CutTensor, Cutter, lengths, origin_of
from jupyter_varshape.tiling.regions import Ranges, slices_of


class _Way(NamedTuple):
    """How a reduction goes over a part, over the parts' results, and from there to its own."""

    of_a_part: Callable[..., tf.Tensor]
    of_parts: np.ufunc
    finish: Callable[[np.ndarray, int], np.ndarray] = lambda total, _: total


def _sum(part: tf.Tensor, axes: Sequence[int], keepdims: bool) -> tf.Tensor:
    """Axis by axis, and the last in double precision: a long sum of floats loses the small ones."""
    if part.dtype.is_floating:
        *first, last = sorted(axes, key=lambda axis: part.shape[axis])
        part = tf.reduce_sum(
            part if part.dtype.size > 2 else tf.cast(part, tf.float32), first or [last], keepdims
        )
        part = tf.cast(part, tf.float64)
    return tf.reduce_sum(part, axes, keepdims)


_WAYS = {
    "sum": _Way(_sum, np.add),
    "mean": _Way(_sum, np.add, lambda total, count: total / count),
    "euclideannorm": _Way(
        lambda part, *how: _sum(part * part, *how), np.add, lambda total, _: np.sqrt(total)
    ),
    "prod": _Way(tf.reduce_prod, np.multiply),
    "max": _Way(tf.reduce_max, np.maximum),
    "min": _Way(tf.reduce_min, np.minimum),
    "all": _Way(tf.reduce_all, np.logical_and),
    "any": _Way(tf.reduce_any, np.logical_or),
}


@dataclass(frozen=True)
class Root:
    """A pass goes over `cut`, which is the `result` or else gives it when `axes` are reduced."""

    result: Tensor
    cut: CutTensor
    how: str = ""
    axes: tuple[int, ...] = ()

    def part(self, region: Ranges, values: tf.Tensor) -> tuple[tuple[slice, ...], np.ndarray]:
        """Where in the result what goes, for these values of a region of the cut."""
        if self.axes:
            values = _WAYS[self.how].of_a_part(values, self.axes, True)
        places = tuple([(0, 1) if axis in self.axes else each for axis, each in enumerate(region)])
        return slices_of(places), np.asarray(values)


def reduction_of(cutter: Cutter, tensor: Tensor) -> Root | None:
    """If the tensor reduces an axis that its operand can be cut along."""
    if not cutter.is_followed(tensor) or isinstance(maps := origin_of(tensor).stated[0].maps, str):
        return None
    reduced = {axis: each.how for axis, each in enumerate(maps) if isinstance(each, Reduced)}
    how, operand = next(iter(reduced.values()), ""), origin_of(tensor).operands[0]
    if how not in _WAYS or (how in ("mean", "euclideannorm") and "float" not in cutter.dtype(tensor)):
        return None
    cuts = cutter.usable(operand, cutter.natural(operand)) or ()
    return (
        Root(tensor, (operand, cuts), how, tuple(reduced))
        if any(c and c.axis in reduced for c in cuts)
        else None
    )


class Gatherer:
    """Gathers the parts of a root that is held whole."""

    def __init__(self, root: Root, dtype: np.dtype[Any]) -> None:
        self._root, self._dtype = root, dtype
        self._shape = tuple(1 if axis in root.axes else n for axis, n in enumerate(lengths(root.cut[0])))
        self._values: Any = None
        self._seen = np.zeros(self._shape if root.axes else (), bool)

    def __setitem__(self, index: tuple[slice, ...], values: np.ndarray) -> None:
        if self._values is None:
            self._values = aligned(self._shape, values.dtype)
        if self._root.axes:
            both = _WAYS[self._root.how].of_parts(
                self._values[index], values, where=self._seen[index], out=values.copy()
            )
            values, self._seen[index] = both, True
        self._values[index] = values

    def value(self) -> np.ndarray:
        root, values = self._root, self._values
        if root.axes:
            values = _WAYS[root.how].finish(values, prod(lengths(root.cut[0])[axis] for axis in root.axes))
        return np.asarray(values, self._dtype).reshape(lengths(root.result))
