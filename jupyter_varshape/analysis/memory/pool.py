"""The pool that TensorFlow takes large buffers from while oneDNN is on.

It hands out the smallest gap that fits, grows by regions that double, and gives nothing back. So a process
holds every page that any buffer has touched, which can be nearly twice what is ever in use at one time.
"""

from bisect import bisect_left, insort
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np

_SMALLEST_POOLED = 256 << 10
_FIRST_REGION = 2 << 20
_MOST_WASTED = 128 << 20  # a gap is handed out whole, unless this much or half of it would be wasted

_SAMPLED_PEAKS = np.geomspace(128 << 20, 2 << 30, 129)
_FAR = 2.0**200


class _Piece(NamedTuple):
    size: int
    region: int
    start: int


def held_by_pool(buffers: Sequence[Hashable], shares: np.ndarray) -> Callable[[float], float]:
    """From the bytes in use at a call's peak to those that a new pool comes to hold.

    Each buffer comes with its share of the peak, and goes with minus that. The waste jumps up and down as
    they grow. The most so far counts, so that any size below one that fits also fits.
    """
    calls = np.outer(_SAMPLED_PEAKS, shares).astype(int).tolist()
    held = np.maximum([_touched(buffers, changes) for changes in calls], _SAMPLED_PEAKS)
    beyond = _FAR * (held / _SAMPLED_PEAKS).max()
    curve = np.r_[0, _SAMPLED_PEAKS, _FAR], np.maximum.accumulate(np.r_[0, held, beyond])
    return lambda peak: float(np.interp(peak, *curve))


def _touched(buffers: Sequence[Hashable], changes: Sequence[int]) -> int:
    pool, pieces = _Pool(), {}
    for buffer, size in zip(buffers, changes, strict=True):
        if size >= _SMALLEST_POOLED:
            pieces[buffer] = pool.take(size)
        elif -size >= _SMALLEST_POOLED:
            pool.give_back(pieces.pop(buffer))
    return sum(pool.reached)


class _Pool:
    def __init__(self) -> None:
        self.reached: list[int] = []  # how far into each region
        self._gaps: list[_Piece] = []  # the smallest first
        self._next_region = _FIRST_REGION

    def take(self, size: int) -> _Piece:
        place = bisect_left(self._gaps, (size,))
        piece = self._gaps.pop(place) if place < len(self._gaps) else self._grow(size)
        if piece.size - size >= min(size, _MOST_WASTED):
            insort(self._gaps, _Piece(piece.size - size, piece.region, piece.start + size))
            piece = _Piece(size, piece.region, piece.start)
        self.reached[piece.region] = max(self.reached[piece.region], piece.start + size)
        return piece

    def give_back(self, piece: _Piece) -> None:
        size, region, start = piece
        for gap in [gap for gap in self._gaps if gap.region == region]:
            if gap.start + gap.size == start or gap.start == start + size:
                self._gaps.remove(gap)
                size, start = size + gap.size, min(start, gap.start)
        insort(self._gaps, _Piece(size, region, start))

    def _grow(self, least: int) -> _Piece:
        size = max(self._next_region, 1 << (least - 1).bit_length())
        self._next_region = size if size > self._next_region else 2 * size
        self.reached.append(0)
        return _Piece(size, len(self.reached) - 1, 0)
