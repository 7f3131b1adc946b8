"""The stage that resizes along a cut axis, where the kernel would treat a part otherwise than the whole."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import tensorflow as tf

from jupyter_varshape.rules.maps import Resampled
from jupyter_varshape.rules.tensor import Tensor
from jupyter_varshape.tiling.cuts import Cuts, Cutter, lengths, origin_of
from jupyter_varshape.tiling.regions import Range, Ranges
from jupyter_varshape.tiling.stages import Arrays, Stage

_COMBS_AT_ONCE, _POSITIONS_AT_ONCE = 16, 1 << 16
_KERNELS_OWN = 24  # the bytes that a resize takes for each position of an axis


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
        self._taps: dict[int, _Taps] = {}
        for axis, along in enumerate(inflow.maps):
            if isinstance(along, Resampled):
                resized = partial(_resized_column, origin.node, [each[axis - 1] for each in settings])
                self._taps[axis] = _Taps(along, self._old[axis], self.shape[axis], resized)
        fat = max(
            cutter.bytes(tensor),
            cutter.bytes(inflow.tensor) * 4 // tf.as_dtype(cutter.dtype(inflow.tensor)).size,
        )
        self.work, self.transient = {tensor: 8 * fat}, 4 * fat
        self.tables = sum(each.bytes for each in self._taps.values())

    def needs(self, region: Ranges) -> list[Ranges]:
        ranges = list(region)
        for axis, taps in self._taps.items():
            ranges[axis] = taps.reads(*region[axis])
        return [tuple(ranges)]

    def start(self, arrays: Arrays) -> Callable[[Ranges, Sequence[tf.Tensor]], tf.Tensor]:
        return self._compute

    def _compute(self, region: Ranges, parts: Sequence[tf.Tensor]) -> tf.Tensor:
        (has,), (part,) = self.needs(region), parts
        for axis in sorted(self._taps, key=lambda axis: self.shape[axis] / self._old[axis]):
            positions, weights = self._taps[axis].of(*region[axis])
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


class _Taps:
    """Along one axis, each of `made` positions reads at most `teeth` neighbours among `length`."""

    def __init__(
        self, along: Resampled, length: int, made: int, resized: Callable[[np.ndarray, int], np.ndarray]
    ) -> None:
        self._along, self._length, self._made, self._resized = along, length, made, resized
        parts = (
            self._ends(at, min(at + _POSITIONS_AT_ONCE, made)) for at in range(0, made, _POSITIONS_AT_ONCE)
        )
        self._teeth = max(int((last - first).max()) for first, last in parts) + 1
        combs = min(self._teeth, _COMBS_AT_ONCE)
        self.bytes = made * (_KERNELS_OWN + 9 * self._teeth) + length * 4 * combs

    def _ends(self, start: int, stop: int) -> Any:
        return np.clip(
            self._along.reads(np.arange(start, stop), self._length, self._made), 0, self._length - 1
        )

    def _firsts(self, start: int, stop: int) -> Any:
        return np.minimum(self._ends(start, stop)[0], self._length - self._teeth)

    def reads(self, start: int, stop: int) -> Range:
        return int(self._firsts(start, start + 1)[0]), int(self._firsts(stop - 1, stop)[0]) + self._teeth

    def of(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """For each of these positions, those that it reads and their weights."""
        positions = self._firsts(start, stop)[:, None] + np.arange(self._teeth)
        weights, is_read = (
            np.take_along_axis(each[start:stop], positions % self._teeth, 1) for each in self._tables
        )
        # Even with no weight, a NaN must not reach a position that the kernel would have kept it from.
        heaviest = np.take_along_axis(positions, weights.argmax(1)[:, None], 1)
        return np.where(is_read, positions, heaviest), weights

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray]:
        is_read = np.isnan(self._combed(np.nan))
        return self._combed(1), is_read

    def _combed(self, tooth: float) -> np.ndarray:
        results = []
        for group in np.array_split(np.arange(self._teeth), -(-self._teeth // _COMBS_AT_ONCE)):
            combs = np.zeros((self._length, len(group)), np.float32)
            for column, first in enumerate(group):
                combs[first :: self._teeth, column] = tooth
            results.append(self._resized(combs, self._made))
        return np.hstack(results)


def _resized_column(node: Any, settings: list[float], columns: np.ndarray, made: int) -> np.ndarray:
    attrs = {name: node.attr(name) for name in node.definition.kinds if name != "T"}
    given = dict(zip(("scale", "translation"), zip(settings, (1, 0), strict=False), strict=False))
    images = columns[None, :, None]
    return np.asarray(getattr(tf.raw_ops, node.op)(images=images, size=[made, 1], **given, **attrs))[0, :, 0]
