"""The stages that move elements along a cut axis: pads, slices, joins, frames, lookups and resizes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from jupyter_varshape.rules.maps import AxisMap, Indexed, Picked, Placed, Resampled, Same, Window
from jupyter_varshape.rules.tensor import Tensor
from jupyter_varshape.tiling.cuts import Cuts, Cutter, Edge, lengths, origin_of
from jupyter_varshape.tiling.regions import Range, Region, clipped, shape_of
from jupyter_varshape.tiling.stages import Arrays, Stage, padded


class Move(Stage):
    """An op that only copies. `constant` gives the values of a tensor that does not follow from the data."""

    def __init__(
        self, cutter: Cutter, tensor: Tensor, cuts: Cuts, constant: Callable[[Tensor], np.ndarray]
    ) -> None:
        super().__init__(tensor, cuts, cutter.dtype(tensor))
        operands, edges = origin_of(tensor).operands, cutter.edges((tensor, cuts)) or []
        self._edges = [edge for edge in edges if edge.reading.copies] or edges[:1]
        maps = self._edges[0].maps
        self._table = next(
            (constant(operands[each.operand]) for each in maps if isinstance(each, Indexed)), None
        )
        self._joined_along = next((axis for axis, each in enumerate(maps) if isinstance(each, Placed)), None)
        self.operands = [(edge.tensor, edge.cuts) for edge in self._edges]
        self.wholes = [operands[2]] if any(getattr(each, "edge", "") == "value" for each in maps) else []
        self.work, self.transient = {tensor: cutter.bytes(tensor)}, 3 * cutter.bytes(tensor)

    def needs(self, region: Region) -> list[Region]:
        return [
            tuple(
                [
                    clipped(*each, length)
                    for each, length in zip(self._reads(edge, region), lengths(edge.tensor), strict=True)
                ]
            )
            for edge in self._edges
        ]

    def _reads(self, edge: Edge, region: Region) -> list[Range]:
        """Past the ends too, where they are filled with a value."""
        found: list[Any] = []
        for axis, (along, length) in enumerate(zip(edge.maps, lengths(edge.tensor), strict=False)):
            if isinstance(along, Picked):
                found.append((along.index, along.index + 1))
                continue
            start, stop = region[axis if along.to is None else along.to] if _keeps(along) else (0, length)
            if isinstance(along, Placed):
                along = Window(before=along.start)
            if isinstance(along, Window) and along.edge not in ("reflect", "symmetric", "wrap"):
                ends = [end for at in (start, stop - 1) for end in along.reads(at, 0, 0)]
                start, stop = min(ends), max(ends) + 1
            elif isinstance(along, Window | Indexed):
                positions = self._positions(along, start, stop, length)
                start, stop = int(positions.min()), int(positions.max()) + 1
            found.append((start, stop))
        return found

    def _positions(self, along: Any, start: int, stop: int, length: int) -> Any:
        if isinstance(along, Indexed):
            return self._table[start:stop]  # type: ignore[index]
        positions = np.arange(start, stop) * along.stride - along.before
        if along.taps is not None:
            return positions[:, None] + np.arange(along.size) * along.dilation
        if along.edge in ("reflect", "symmetric"):
            turn = along.edge == "symmetric"
            return np.minimum(np.maximum(positions, -positions - turn), 2 * length - 2 + turn - positions)
        return positions % length if along.edge == "wrap" else positions

    def start(self, arrays: Arrays) -> Callable[[Region, Sequence[tf.Tensor]], tf.Tensor]:
        return partial(
            self._compute, tf.constant(arrays[self.wholes[0]][...], self.dtype) if self.wholes else None
        )

    def _compute(self, value: Any, region: Region, parts: Sequence[tf.Tensor]) -> tf.Tensor:
        if self._joined_along is not None:
            return tf.concat(list(parts), self._joined_along)
        (edge,), (has,) = self._edges, self.needs(region)
        reads = tuple(self._reads(edge, region))
        moved = padded(parts[0], has, reads, value)
        for axis, along in reversed(list(enumerate(edge.maps))):
            if isinstance(along, Indexed) or (isinstance(along, Window) and not _is_shift(along)):
                start, stop = region[axis if along.to is None else along.to]
                positions = self._positions(along, start, stop, lengths(edge.tensor)[axis])
                moved = tf.gather(moved, positions - reads[axis][0], axis=axis)
        return tf.reshape(moved, shape_of(region))


def _keeps(along: AxisMap) -> bool:
    return isinstance(along, Same | Placed | Window | Indexed)


def _is_shift(along: Window) -> bool:
    return along.stride == 1 and along.taps is None and along.edge in ("zeros", "value")


class Resize(Stage):
    """By any ratio. Each position gets the very weights that the kernel gives it in the whole tensor.

    They are found by resizing combs, whose teeth are further apart than any position reads.
    """

    def __init__(
        self, cutter: Cutter, tensor: Tensor, cuts: Cuts, constant: Callable[[Tensor], np.ndarray]
    ) -> None:
        super().__init__(tensor, cuts, cutter.dtype(tensor))
        edge = next(each for each in cutter.edges((tensor, cuts)) or () if any(each.cuts))
        self.operands, self._old = [(edge.tensor, edge.cuts)], lengths(edge.tensor)
        origin = origin_of(tensor)
        settings = [constant(each) for each in origin.operands[2:]]
        self._taps: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        for axis, along in enumerate(edge.maps):
            if isinstance(along, Resampled):
                resized = partial(_resized_column, origin.node, [each[axis - 1] for each in settings])
                self._taps[axis] = _taps(along, self._old[axis], self.shape[axis], resized)
        fat = max(
            cutter.bytes(tensor), cutter.bytes(edge.tensor) * 4 // tf.as_dtype(cutter.dtype(edge.tensor)).size
        )
        self.work, self.transient = {tensor: 8 * fat}, 4 * fat

    def needs(self, region: Region) -> list[Region]:
        ranges = list(region)
        for axis, (positions, _) in self._taps.items():
            ranges[axis] = int(positions[region[axis][0], 0]), int(positions[region[axis][1] - 1, -1]) + 1
        return [tuple(ranges)]

    def start(self, arrays: Arrays) -> Callable[[Region, Sequence[tf.Tensor]], tf.Tensor]:
        return self._compute

    def _compute(self, region: Region, parts: Sequence[tf.Tensor]) -> tf.Tensor:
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
    combed = resized(np.arange(length)[:, None] % teeth == np.arange(teeth), made)
    positions = np.minimum(first, length - teeth)[:, None] + np.arange(teeth)
    return positions, np.take_along_axis(combed, positions % teeth, 1)


def _resized_column(node: Any, settings: list[float], columns: np.ndarray, made: int) -> np.ndarray:
    attrs = {name: node.attr(name) for name in node.definition.kinds if name != "T"}
    given = dict(zip(("scale", "translation"), zip(settings, (1, 0), strict=False), strict=False))
    images = columns.astype(np.float32)[None, :, None]
    return getattr(tf.raw_ops, node.op)(images=images, size=[made, 1], **given, **attrs).numpy()[0, :, 0]  # type: ignore[no-any-return]
