"""The stage that resizes along a cut axis, where the kernel would treat a part otherwise than the whole."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from jupyter_varshape.rules.maps import Resampled
from jupyter_varshape.rules.tensor import Tensor
from jupyter_varshape.tiling.cuts import Cuts, Cutter, lengths, origin_of
from jupyter_varshape.tiling.regions import Ranges
from jupyter_varshape.tiling.stages import Arrays, Stage

_COMBS_AT_ONCE = 16


class Resampling(Stage):
    """A resize by any ratio. Each position gets the very weights that the kernel gives it in the whole.

    They are found by resizing combs, whose teeth are further apart than any position reads.
    """

    def __init__(
        self, cutter: Cutter, tensor: Tensor, cuts: Cuts, constant: Callable[[Tensor], np.ndarray]
    ) -> None:
        super().__init__(tensor, cuts, cutter.dtype(tensor))
        inflow = next(each for each in cutter.inflows((tensor, cuts)) or () if any(each.cuts))
        self.operands, self._old = [(inflow.tensor, inflow.cuts)], lengths(inflow.tensor)
        origin = origin_of(tensor)
        settings = [constant(each) for each in origin.operands[2:]]
        self._taps: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        for axis, along in enumerate(inflow.maps):
            if isinstance(along, Resampled):
                resized = partial(_resized_column, origin.node, [each[axis - 1] for each in settings])
                self._taps[axis] = _taps(along, self._old[axis], self.shape[axis], resized)
        fat = max(
            cutter.bytes(tensor),
            cutter.bytes(inflow.tensor) * 4 // tf.as_dtype(cutter.dtype(inflow.tensor)).size,
        )
        self.work, self.transient = {tensor: 8 * fat}, 4 * fat

    def needs(self, region: Ranges) -> list[Ranges]:
        ranges = list(region)
        for axis, (positions, _) in self._taps.items():
            read = positions[slice(*region[axis])]
            ranges[axis] = int(read.min()), int(read.max()) + 1
        return [tuple(ranges)]

    def start(self, arrays: Arrays) -> Callable[[Ranges, Sequence[tf.Tensor]], tf.Tensor]:
        return self._compute

    def _compute(self, region: Ranges, parts: Sequence[tf.Tensor]) -> tf.Tensor:
        (has,), (part,) = self.needs(region), parts
        for axis in sorted(self._taps, key=lambda axis: self.shape[axis] / self._old[axis]):
            positions, weights = (each[slice(*region[axis])] for each in self._taps[axis])
            positions = positions - has[axis][0]
            if weights.shape[1] == 1 and (weights == 1).all():
                if not np.array_equal(positions[:, 0], np.arange(part.shape[axis])):
                    part = tf.gather(part, positions[:, 0], axis=axis)
                continue
            part, total = tf.cast(part, tf.float32), 0
            for tap in range(weights.shape[1]):
                weight = weights[:, tap].reshape(-1, *[1] * (len(region) - 1 - axis))
                total = total + tf.gather(part, positions[:, tap], axis=axis) * weight
            part = total
        return tf.cast(part, self.dtype)


def _taps(
    along: Resampled, length: int, made: int, resized: Callable[[np.ndarray, int], np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """For each position, those that it reads and their weights."""
    first, last = (np.clip(each, 0, length - 1) for each in along.reads(np.arange(made), length, made))
    teeth = int((last - first).max()) + 1
    positions = np.minimum(first, length - teeth)[:, None] + np.arange(teeth)

    def combed(tooth: float) -> np.ndarray:
        groups = np.array_split(np.arange(teeth), -(-teeth // _COMBS_AT_ONCE))
        combs = (np.where(np.arange(length)[:, None] % teeth == each, tooth, 0) for each in groups)
        return np.take_along_axis(np.hstack([resized(each, made) for each in combs]), positions % teeth, 1)

    # Even with no weight, a NaN must not reach a position that the kernel would have kept it from.
    weights, is_read = combed(1), np.isnan(combed(np.nan))
    heaviest = np.take_along_axis(positions, weights.argmax(1)[:, None], 1)
    return np.where(is_read, positions, heaviest), weights


def _resized_column(node: Any, settings: list[float], columns: np.ndarray, made: int) -> np.ndarray:
    attrs = {name: node.attr(name) for name in node.definition.kinds if name != "T"}
    given = dict(zip(("scale", "translation"), zip(settings, (1, 0), strict=False), strict=False))
    images = columns.astype(np.float32)[None, :, None]
    return np.asarray(getattr(tf.raw_ops, node.op)(images=images, size=[made, 1], **given, **attrs))[0, :, 0]
