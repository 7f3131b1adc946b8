"""Going down a band in strips. Each stage keeps the rows that are still to be read, so none is made twice."""

from __future__ import annotations

from collections import deque
from collections.abc import Generator, Iterator, Mapping, Sequence
from math import ceil
from typing import NamedTuple, TypeAlias

import tensorflow as tf

from jupyter_varshape.tiling.flow import Flow
from jupyter_varshape.tiling.regions import Ranges, hull, shape_of, size_of
from jupyter_varshape.tiling.stages import Arrays, Stage, cropped, integers

# A stage, or None for the pass itself, and which of its operands.
Reader: TypeAlias = tuple[Stage | None, int]
_Request: TypeAlias = tuple[Stage, Reader, Ranges, Ranges]  # what is read now, and what will be next

_NOTHING: Ranges = ((0, 0),)


class Pace(NamedTuple):
    """A stage computes at most `most` rows at a time, and keeps at most `kept`."""

    most: int
    kept: int


def extents(flow: Flow, wanted: Sequence[Ranges]) -> dict[Stage, Ranges]:
    """All that each stage has to give, for the roots to give these regions."""
    found: dict[Stage, Ranges] = {}
    for stage, region in zip(flow.roots, wanted, strict=True):
        if size_of(region):
            found[stage] = hull(found.get(stage), region)
    for stage, sources in reversed(flow.sources.items()):
        if stage in found:
            found[stage] = stage.widened(found[stage])
            for source, need in zip(sources, stage.needs(found[stage]), strict=True):
                if size_of(need):
                    found[source] = hull(found.get(source), need)
    return found


def strips(
    flow: Flow, wanted: Sequence[Ranges], paces: Mapping[Stage, Pace], arrays: Arrays
) -> Iterator[tuple[int, Ranges, tf.Tensor]]:
    """A root's number, a region and its values, until all that is `wanted` has come. Roots keep abreast."""
    buffers = {
        stage: _Buffer(stage, flow.sources[stage], extent, paces[stage], arrays)
        for stage, extent in extents(flow, wanted).items()
    }
    for stage, buffer in buffers.items():
        for place, (source, need) in enumerate(
            zip(flow.sources[stage], stage.needs(buffer.extent), strict=True)
        ):
            if size_of(need):
                buffers[source].expect((stage, place), need)
    roots = [
        (at, stage, region)
        for at, (stage, region) in enumerate(zip(flow.roots, wanted, strict=True))
        if size_of(region)
    ]
    for at, stage, region in roots:
        buffers[stage].expect((None, at), region)
    steps = [(_height(stage, region), paces[stage].most) for _, stage, region in roots]
    height, step = max(steps, key=lambda each: each[0] / each[1], default=(0, 1))
    for done in range(0, height, step):
        for at, stage, region in roots:
            now, then = (_share(stage, region, each, each + step, height) for each in (done, done + step))
            if size_of(now):
                yield at, now, _served(buffers, (stage, (None, at), now, then))


def _height(stage: Stage, region: Ranges) -> int:
    start, stop = stage.rows_of(region)
    return stop - start


def _share(stage: Stage, region: Ranges, start: int, stop: int, height: int) -> Ranges:
    """The rows of a region that go with those from `start` to `stop` of the leading root's `height`."""
    top = stage.rows_of(region)[0]
    first, last = (top + min(each, height) * _height(stage, region) // height for each in (start, stop))
    return stage.with_rows(region, first, last) if last > first else _NOTHING


def _served(buffers: Mapping[Stage, _Buffer], request: _Request) -> tf.Tensor:
    """Without recursion, which a deep network would exhaust."""
    waiting, answer = [buffers[request[0]].serve(*request[1:])], None
    while waiting:
        try:
            stage, *asked = waiting[-1].send(answer)
        except StopIteration as served:
            waiting.pop()
            answer = served.value
        else:
            waiting.append(buffers[stage].serve(*asked))  # type: ignore[arg-type]
            answer = None
    return answer


class _Buffer:
    """The rows of one stage that are at hand. A reader that jumps gets the right ones too, made anew."""

    def __init__(
        self, stage: Stage, sources: Sequence[Stage], extent: Ranges, pace: Pace, arrays: Arrays
    ) -> None:
        self._stage, self._sources, self.extent, self._pace = stage, sources, extent, pace
        self._compute = stage.start(arrays)
        self._grain = 1 if stage.rows is None else stage.grains[stage.rows]
        self._first, self._last = stage.rows_of(extent)
        self._end = self._first
        self._chunks: deque[tuple[int, int, tf.Tensor]] = deque()
        self._next: dict[Reader, int] = {}  # the first row that each reader will still need

    def expect(self, reader: Reader, region: Ranges) -> None:
        if size_of(region):
            self._next[reader] = self._stage.rows_of(region)[0]
        else:
            self._next.pop(reader, None)

    def serve(
        self, reader: Reader, region: Ranges, then: Ranges
    ) -> Generator[_Request, tf.Tensor, tf.Tensor]:
        stage, (most, kept) = self._stage, self._pace
        start, stop = stage.rows_of(region)
        oldest = min([start, *(row for row in self._next.values() if row >= max(start - kept, self._first))])
        if start < self._first or oldest > self._end:
            self._chunks.clear()
            self._first = self._end = oldest - oldest % self._grain
        while (missing := stop - self._end) > 0:
            rows = ceil(missing / ceil(missing / most))
            end = min(self._end + rows + -rows % self._grain, self._last)
            self._chunks.append((self._end, end, (yield from self._made(self._end, end))))
            self._end = end
        parts = [
            cropped(
                chunk, self._region(first, end), stage.with_rows(region, max(first, start), min(end, stop))
            )
            for first, end, chunk in self._chunks
            if first < stop and end > start
        ]
        self.expect(reader, then)
        self._forget(max(min(self._next.values(), default=self._end), self._end - kept))
        return parts[0] if len(parts) == 1 else tf.raw_ops.ConcatV2(values=parts, axis=integers(stage.rows))

    def _region(self, start: int, stop: int) -> Ranges:
        return self._stage.with_rows(self.extent, start, stop)

    def _made(self, start: int, stop: int) -> Generator[_Request, tf.Tensor, tf.Tensor]:
        stage, region, parts = self._stage, self._region(start, stop), []
        needs, later = stage.needs(region), [_NOTHING] * len(self._sources)
        if stop < self._last:
            later = stage.needs(self._region(stop, min(2 * stop - start, self._last)))
        for place, (source, need, then) in enumerate(zip(self._sources, needs, later, strict=True)):
            if size_of(need):
                parts.append((yield source, (stage, place), need, then))
            else:
                parts.append(tf.zeros(shape_of(need), source.dtype))
        return self._compute(region, parts)

    def _forget(self, row: int) -> None:
        chunks = self._chunks
        while chunks and chunks[0][1] <= row:
            chunks.popleft()
        if chunks and 2 * row >= chunks[0][0] + chunks[0][1]:  # copying the rest frees more than it takes
            first, end, chunk = chunks.popleft()
            chunks.appendleft((row, end, cropped(chunk, self._region(first, end), self._region(row, end))))
        self._first = chunks[0][0] if chunks else self._end
