"""How wide the bands of a pass are and how tall its strips: the fastest way that keeps to the memory."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from jupyter_varshape.rules.tensor import Tensor
from jupyter_varshape.tiling.flow import Flow
from jupyter_varshape.tiling.regions import Ranges, all_of, shape_of, size_of, with_range
from jupyter_varshape.tiling.stages import Lookup, Stage
from jupyter_varshape.tiling.strips import Pace, extents

Tile = tuple[int, ...]  # its number along each direction
Buffers = Callable[[Tensor, tuple[int, ...]], int]  # the bytes that reading or writing such a region takes

_STRIPS = [size << power for power in range(25, -1, -1) for size in (3, 2)]  # in bytes, from 96 MiB down
_WIDER_IS_WORTH, _WORTH_GOING_ON = 1.01, 1.15
_WORK_OF_A_CALL = 30_000_000  # the multiply-adds that its overhead is worth
_POOL = 1.7  # what TensorFlow's allocator holds for each byte in use


class Layout(NamedTuple):
    """`counts` are those of the tiles along each direction. `work` is all that they compute, margins too."""

    counts: tuple[int, ...]
    paces: dict[Stage, Pace]
    memory: int
    work: float
    calls: float

    @property
    def cost(self) -> float:
        return self.work + self.calls * _WORK_OF_A_CALL

    def tiles(self) -> Iterator[Tile]:
        return product(*map(range, self.counts))


def _cost(layout: Layout) -> float:
    return layout.cost


def regions(flow: Flow, counts: Sequence[int], tile: Tile) -> list[Ranges]:
    """What a tile has of each root. One that is not cut along a direction comes with the first tile."""
    found = []
    for stage in flow.roots:
        region = all_of(stage.shape)
        for axis, count, number in zip(stage.axes, counts, tile, strict=True):
            if axis is not None:
                region = with_range(
                    region, axis, *(stage.shape[axis] * each // count for each in (number, number + 1))
                )
            elif number:
                region = ((0, 0),) * len(region)
                break
        found.append(region)
    return found


def chosen(flow: Flow, room: int, buffers: Buffers) -> Layout:
    """If none fits, the one that takes least memory at a bearable cost."""
    spans = [
        max(
            (stage.shape[axes[at]] for stage in flow.roots if (axes := stage.axes)[at] is not None), default=1
        )
        for at in range(len(flow.roots[0].axes))
    ]
    widest = max(spans[1:], default=1)
    bands = sorted({round(1.25**power) for power in range(64) if 1.25**power <= widest})
    best = None
    tried: dict[tuple[int, int], Layout] = {}

    def layout(strip: int, count: int) -> Layout:
        if (strip, count) not in tried:
            counts = (1, *(-(-span * count // widest) for span in spans[1:]))
            tried[strip, count] = laid_out(flow, counts, strip, buffers)
        return tried[strip, count]

    for strip in _STRIPS:

        def fits(count: int, strip: int = strip) -> bool:
            return layout(strip, count).memory <= room

        # From the widest on: very narrow bands are all margin, and take more memory again.
        upto = next((at for at in range(0, len(bands), 4) if fits(bands[at])), len(bands) - 1)
        first = bisect_left(bands, True, max(upto - 3, 0), upto, key=fits)
        fitting = [layout(strip, count) for count in bands[first : first + 4] if fits(count)]
        found = min(fitting, key=_cost, default=None)
        # Narrow bands read their files again and again, which the cost leaves out.
        if found and (not best or found.cost < best.cost * _WIDER_IS_WORTH):
            best = found
        if best and not (first and found and found.cost < best.cost * _WORTH_GOING_ON):
            return best
    if best:
        return best
    bearable = 8 * min(map(_cost, tried.values()))
    return min((each for each in tried.values() if each.cost <= bearable), key=lambda each: each.memory)


class _Asked(NamedTuple):
    """One reader is at the rows from `first` up to `last`, and goes `step` rows further each time."""

    first: int
    last: int
    step: int
    place: int  # in the order in which the stages compute


def laid_out(flow: Flow, counts: tuple[int, ...], strip: int, buffers: Buffers) -> Layout:
    """From a strip in the middle of a tile in the middle. `strip` bounds the bytes that one call takes."""
    found = extents(flow, regions(flow, counts, tuple(count // 2 for count in counts)))
    asked: dict[Stage, list[_Asked]] = {stage: [] for stage in flow.sources}
    paces: dict[Stage, Pace] = {}
    held, outside, work, calls = 0.0, 0, 0.0, 0.0
    transient = np.zeros(len(flow.sources) + 1)  # while each stage computes, and after the last
    for place, (stage, sources) in reversed(list(enumerate(flow.sources.items()))):
        if 0 in stage.shape:
            continue
        extent, readers = found.get(stage) or _narrowed(stage, counts), asked[stage]
        start, stop = stage.rows_of(extent)
        share = size_of(extent) / prod(stage.shape) / (stop - start)  # of one row
        row_bytes = share * prod(stage.shape) * stage.dtype.size
        most = max(int(strip / max(share * stage.transient, 2 * row_bytes)), 1)
        # A root's strips keep in step with every stride. Others are asked for a few rows more, and give them.
        most = 1 << most.bit_length() - 1 if stage in flow.roots else most + most // 2
        if stage in flow.roots or not readers:
            readers.append(_Asked((start + stop) // 2, (start + stop) // 2 + 1, most, len(flow.sources)))
        front, asked_step = (
            max(each.last for each in readers),
            min(max(each.step for each in readers), stop - start),
        )
        lag, step = front - min(each.first for each in readers), min(asked_step, most)
        request = min(max(each.last - each.first + each.step for each in readers), stop - start)
        outside += (reading := buffers(stage.tensor, shape_of(stage.with_rows(extent, 0, step))))
        outside += stage.tables
        if isinstance(stage, Lookup) and not reading:  # an array, whose rows are there anyway
            paces[stage] = Pace(stop - start, 0)
        else:
            paces[stage] = Pace(min(most, 2 * step), 2 * (lag + request))
            waiting = (min(lag + asked_step, stop - start) - min(lag, stop - start)) * row_bytes
            held += min(lag, stop - start) * row_bytes
            if asked_step > min(
                most, *(each.step for each in readers)
            ):  # it gathers rows over several rounds
                held += waiting
            else:  # a sole reader counts its operands itself
                transient[place + 1 : max(each.place for each in readers) + (len(readers) > 1)] += waiting
        transient[place] += step * share * stage.transient + request * row_bytes
        work += share * (stop - start) * sum(stage.work.values())
        calls += (stop - start) / step
        earlier = max(front - step, start + 1)
        rows = (stage.widened(stage.with_rows(extent, end - 1, end)) for end in (front, earlier))
        for source, now, then in zip(sources, *map(stage.needs, rows), strict=True):
            if size_of(now):
                (first, last), (_, before) = source.rows_of(now), source.rows_of(then)
                pace = abs(last - before) * step // max(front - earlier, 1)
                asked[source].append(_Asked(first, last, pace or step, place))
    tiles = prod(counts)
    return Layout(
        counts, paces, round(_POOL * (held + transient.max())) + outside, tiles * work, tiles * calls
    )


def _narrowed(stage: Stage, counts: Sequence[int]) -> Ranges:
    """For a stage that only other tiles use."""
    region = all_of(stage.shape)
    for axis, count in zip(stage.axes, counts, strict=True):
        region = region if axis is None else with_range(region, axis, 0, -(-stage.shape[axis] // count))
    return stage.widened(region)
