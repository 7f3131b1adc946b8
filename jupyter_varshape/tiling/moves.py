"""The stage that moves elements along a cut axis: pads, slices, joins, frames and lookups."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, cast

import numpy as np
import tensorflow as tf

from jupyter_varshape.rules.maps import AxisMap, Indexed, Picked, Placed, Same, Window
from jupyter_varshape.rules.tensor import Tensor
from jupyter_varshape.tiling.cuts import Cuts, Cutter, Inflow, lengths, origin_of
from jupyter_varshape.tiling.regions import Range, Ranges, clipped, shape_of
from jupyter_varshape.tiling.stages import Arrays, Stage, padded


class Move(Stage):
    """An op that only copies. `constant` gives the values of a tensor that does not follow from the data."""

    def __init__(
        self, cutter: Cutter, tensor: Tensor, cuts: Cuts, constant: Callable[[Tensor], np.ndarray]
    ) -> None:
        super().__init__(tensor, cuts, cutter.dtype(tensor))
        operands, inflows = origin_of(tensor).operands, cutter.inflows((tensor, cuts)) or []
        self._inflows = [inflow for inflow in inflows if inflow.reading.copies] or inflows[:1]
        maps = self._inflows[0].maps
        tables = (constant(operands[each.operand]) for each in maps if isinstance(each, Indexed))
        self._table = next(tables, np.empty(0, int))
        self.tables = 2 * self._table.nbytes
        self._joined_along = next((axis for axis, each in enumerate(maps) if isinstance(each, Placed)), None)
        self.operands = [(inflow.tensor, inflow.cuts) for inflow in self._inflows]
        self.wholes = [operands[2]] if any(getattr(each, "edge", "") == "value" for each in maps) else []
        self.work, self.transient = {tensor: cutter.bytes(tensor)}, 3 * cutter.bytes(tensor)

    def needs(self, region: Ranges) -> list[Ranges]:
        return [
            tuple(
                [
                    clipped(*each, length)
                    for each, length in zip(self._reads(inflow, region), lengths(inflow.tensor), strict=True)
                ]
            )
            for inflow in self._inflows
        ]

    def _reads(self, inflow: Inflow, region: Ranges) -> list[Range]:
        """Past the ends too, where they are filled with a value."""
        found: list[Any] = []
        for axis, (along, length) in enumerate(zip(inflow.maps, lengths(inflow.tensor), strict=False)):
            match along:
                case Picked(index=index):
                    found.append((index, index + 1))
                case Same():
                    found.append(region[_target(along, axis)])
                case Placed(start=start):
                    found.append(_covered(Window(before=start), region[_target(along, axis)], length))
                case Window():
                    found.append(_covered(along, region[_target(along, axis)], length))
                case Indexed():
                    positions = self._table[slice(*region[_target(along, axis)])]
                    found.append((int(positions.min()), int(positions.max()) + 1))
                case _:
                    found.append((0, length))
        return found

    def _positions(self, along: Window | Indexed, start: int, stop: int, length: int) -> Any:
        if isinstance(along, Indexed):
            return self._table[start:stop]
        positions, _ = along.reads(np.arange(start, stop), 0, 0)
        if along.taps is not None:
            return np.add.outer(positions, np.arange(cast(int, along.size)) * along.dilation)
        return _turned_back(positions, along, length)

    def start(self, arrays: Arrays) -> Callable[[Ranges, Sequence[tf.Tensor]], tf.Tensor]:
        return partial(
            self._compute, tf.constant(arrays[self.wholes[0]][...], self.dtype) if self.wholes else None
        )

    def _compute(self, value: Any, region: Ranges, parts: Sequence[tf.Tensor]) -> tf.Tensor:
        if self._joined_along is not None:
            return tf.concat(list(parts), self._joined_along)
        (inflow,), (has,) = self._inflows, self.needs(region)
        reads = tuple(self._reads(inflow, region))
        moved = padded(parts[0], has, reads, value)
        for axis, along in reversed(list(enumerate(inflow.maps))):
            if isinstance(along, Indexed) or (isinstance(along, Window) and not _is_shift(along)):
                start, stop = region[_target(along, axis)]
                positions = self._positions(along, start, stop, lengths(inflow.tensor)[axis])
                moved = tf.gather(moved, positions - reads[axis][0], axis=axis)
        return tf.reshape(moved, shape_of(region))


def _target(along: AxisMap, axis: int) -> int:
    return axis if along.to is None else along.to


def _covered(along: Window, made: Range, length: int) -> Range:
    """From the ends and the turning points alone, since an axis can be too long to list."""
    if along.edge == "wrap":
        return 0, length
    ends = [end for at in (made[0], made[1] - 1) for end in along.reads(at, 0, 0)]
    extremes = _turned_back(np.array([*ends, *np.clip([0, length - 1], min(ends), max(ends))]), along, length)
    return int(extremes.min()), int(extremes.max()) + 1


def _turned_back(positions: Any, along: Window, length: int) -> Any:
    """Where the axis is mirrored or begun again, the positions within it."""
    if along.edge in ("reflect", "symmetric"):
        turn = along.edge == "symmetric"
        mirrored = np.maximum(positions, -positions - turn)
        return np.where(mirrored < length, mirrored, 2 * length - 2 + turn - mirrored)
    return positions % length if along.edge == "wrap" else positions


def _is_shift(along: Window) -> bool:
    return along.stride == 1 and along.taps is None and along.edge in ("zeros", "value")
