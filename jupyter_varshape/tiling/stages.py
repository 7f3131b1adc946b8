"""A stage gives any region of one large tensor, from regions of the stages before it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from math import prod
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from jupyter_varshape.rules.tensor import Tensor
from jupyter_varshape.tiling.cuts import Cuts, CutTensor, axes_of, lengths
from jupyter_varshape.tiling.regions import Range, Ranges, all_of, shape_of, slices_of, with_range

Arrays: TypeAlias = Mapping[Tensor, Any]  # the inputs and the tensors that are held whole; all can be sliced


class Stage:
    """`operands` are what it reads in parts, and `wholes` what it needs all of.

    Its regions begin and end at multiples of `grains`. `work` is the cost of the whole tensor, and
    `transient` the bytes that computing all of it at once would take. It holds `tables` bytes for any part.
    """

    def __init__(self, tensor: Tensor, cuts: Cuts, dtype: str) -> None:
        self.tensor, self.shape, self.dtype = tensor, lengths(tensor), tf.as_dtype(dtype)
        self.axes = axes_of(cuts)
        self.rows: int | None = self.axes[0]
        self.grains = {axis: 1 for axis in self.axes if axis is not None}
        self.operands: list[CutTensor] = []
        self.wholes: list[Tensor] = []
        self.work: dict[object, int] = {}
        self.transient = self.tables = 0

    def rows_of(self, region: Ranges) -> Range:
        """A stage that is not cut into rows has one."""
        return (0, 1) if self.rows is None else region[self.rows]

    def with_rows(self, region: Ranges, start: int, stop: int) -> Ranges:
        return region if self.rows is None else with_range(region, self.rows, start, stop)

    def widened(self, region: Ranges) -> Ranges:
        """The least region that holds this one and can be computed."""
        ranges = list(all_of(self.shape))
        for axis, grain in self.grains.items():
            start, stop = region[axis]
            ranges[axis] = start - start % grain, min(stop + -stop % grain, self.shape[axis])
        return tuple(ranges)

    def needs(self, region: Ranges) -> list[Ranges]:
        """Of each operand."""
        return []

    def start(self, arrays: Arrays) -> Callable[[Ranges, Sequence[tf.Tensor]], tf.Tensor]:
        """What computes a region from the parts that it needs."""
        raise NotImplementedError


class Lookup(Stage):
    """An input, or a tensor that an earlier pass has left."""

    def start(self, arrays: Arrays) -> Callable[[Ranges, Sequence[tf.Tensor]], tf.Tensor]:
        array = arrays[self.tensor]
        return lambda region, _: tf.convert_to_tensor(np.asarray(array[slices_of(region)]), self.dtype)


@lru_cache(4096)
def integers(values: Any) -> tf.Tensor:
    """Making one takes longer than a small op does."""
    with tf.device("CPU:0"):
        return tf.constant(values, tf.int32)


def cropped(tensor: tf.Tensor, has: Ranges, wanted: Ranges) -> tf.Tensor:
    if has == wanted:
        return tensor
    begin = tuple([start - first for (start, _), (first, _) in zip(wanted, has, strict=True)])
    old, new = shape_of(has), shape_of(wanted)
    axis, *others = [at for at, length in enumerate(old) if length != new[at]]
    if others:
        return tf.raw_ops.Slice(input=tensor, begin=integers(begin), size=integers(new))
    # In two dimensions the CPU's kernel copies plain runs of memory, several times as fast.
    outer, inner = prod(old[:axis]), prod(old[axis + 1 :])
    flat = tf.raw_ops.Reshape(tensor=tensor, shape=integers((outer, old[axis] * inner)))
    part = tf.raw_ops.Slice(
        input=flat, begin=integers((0, begin[axis] * inner)), size=integers((outer, new[axis] * inner))
    )
    return tf.raw_ops.Reshape(tensor=part, shape=integers(new))


def padded(tensor: tf.Tensor, has: Ranges, wanted: Ranges, value: tf.Tensor | None = None) -> tf.Tensor:
    """`has` is all of `wanted` that lies inside its tensor. The rest is `value`, or zero."""
    if has == wanted:
        return tensor
    if 0 in shape_of(has):
        return tf.fill(shape_of(wanted), tf.zeros([], tensor.dtype) if value is None else value)
    widths = integers(
        tuple([(a - first, last - b) for (a, b), (first, last) in zip(has, wanted, strict=True)])
    )
    if value is None:
        return tf.raw_ops.Pad(input=tensor, paddings=widths)
    return tf.raw_ops.PadV2(input=tensor, paddings=widths, constant_values=value)
