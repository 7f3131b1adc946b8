"""Which items of a run go together, and in what size."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import chain
from math import prod
from time import perf_counter
from typing import TypeVar

import numpy as np

from jupyter_varshape.analysis.judge import Finding
from jupyter_varshape.data.arguments import require_count
from jupyter_varshape.paths import AnyPath
from jupyter_varshape.pipeline.pipeline import Pipeline
from jupyter_varshape.pipeline.running.bucketing import Bucketing
from jupyter_varshape.pipeline.running.padded import Size
from jupyter_varshape.pipeline.running.partition import partition
from jupyter_varshape.pipeline.running.tasks import Job, Task
from jupyter_varshape.pipeline.tiled.tiler import Tiler, memory_for

Kind = TypeVar("Kind", bound=Hashable)

# Past this, a larger batch only spills out of the processor's cache.
_CPU_BATCH_BYTES = 48 << 20
_CPU_BATCH, _GPU_BATCH = 64, 256
_GPU_BATCHES_AT_ONCE = 8
_WINDOW_ELEMENTS = 3 * 2048 * 2048
_WINDOW_ITEMS = 2048
_PATIENCE = 0.25  # seconds that the items of a live source wait for others


class Planner:
    """`notes` says why `batch` or `buckets` was not met in full."""

    def __init__(
        self, pipeline: Pipeline, tiler: Tiler, batch: int | None, buckets: int | None, census: Iterable[Size]
    ) -> None:
        self._padded, self._costs, self._resolver = pipeline.padded, pipeline.costs, pipeline.resolver
        self._pipeline, self._tiler, self._peak = pipeline, tiler, lru_cache(_WINDOW_ITEMS)(self._find_peak)
        self.notes: dict[str, None] = {}
        self._forgone_before = self._padded.forgone
        if batch is not None:
            require_count("batch", batch)
        elif buckets is None and (self._resolver.jit or self._resolver.policy == "per-shape"):
            batch = 1  # every further batch size would cost a trace or a compile
        if batch != 1 and self._padded.why_singly:
            if batch:
                self.notes[f"batch={batch} is not used, since {self._padded.why_singly}."] = None
            batch = 1
        self._batch = batch
        self.bucketing = None if buckets is None else Bucketing(self._padded, buckets, census, self._capacity)

    def jobs(self, tasks: Iterable[Task], expected: int) -> Iterator[Job]:
        """Those of each window, by their first items. `expected` is 0 for a source of unknown length."""
        for window in self._windows(tasks, is_live=not expected):
            by_fate = _grouped(window, lambda task: bool(task.error) or self._is_too_large(task))
            jobs = [Job([task]) for task in by_fate[True]]
            if by_fate[False]:
                jobs += self._planned(by_fate[False], max(expected / (window[-1].index + 1), 1))
            yield from sorted(jobs, key=lambda job: min(task.index for task in job.tasks))

    def _windows(self, tasks: Iterable[Task], is_live: bool) -> Iterator[list[Task]]:
        """The items that are planned together. They bound what waits, and how long."""
        window: list[Task] = []
        step = (self._batch or 1) * (len(self.bucketing.plan.buckets) or 1 if self.bucketing else 1)
        held, waited, asked = 0, 0.0, perf_counter()
        try:
            for task in tasks:
                window.append(task)
                held, waited = held + _elements_held(task), waited + perf_counter() - asked
                is_full = held >= _WINDOW_ELEMENTS or len(window) >= _WINDOW_ITEMS or self._batch == 1
                if (is_full and not len(window) % step) or (is_live and waited > _PATIENCE):
                    yield window
                    window, held, waited = [], 0, 0.0
                asked = perf_counter()
        except Exception:
            yield from filter(None, [window])  # what a source gave before it broke still counts
            raise
        yield from filter(None, [window])

    def _planned(self, tasks: list[Task], times_to_come: float) -> list[Job]:
        if self.bucketing:
            return list(self._in_buckets(self.bucketing, tasks))
        if self._batch == 1 or len(tasks) == 1:
            return [Job([task]) for task in tasks]
        alike = self._of_equal_sizes(tasks)
        if not self._padded.axes or len({task.size for task in tasks}) == 1:
            return alike
        mixed = list(self._of_similar_sizes(tasks))
        if not self._batch:
            saving = self._cost(job.tasks for job in alike) - self._cost(mixed)
            self._padded.forgone += max(saving, 0)
            in_this_run = (self._padded.forgone - self._forgone_before) * times_to_come
            is_due = self._padded.is_loaded or self._forgone_before + in_this_run > self._costs.of_trace
            if saving <= 0 or not is_due:
                return alike
        if obstacle := self._padded.load():
            if self._batch:
                self.notes[f"Only items of one size ran together, since {obstacle}."] = None
            return alike
        return [job for group in mixed for job in self._padded_jobs(group)]

    def _of_equal_sizes(self, tasks: Sequence[Task]) -> list[Job]:
        groups = _grouped(tasks, lambda task: task.fit and tuple(map(tuple, task.fit.fed.values()))).values()
        parts = (_cut(group, self._capacity(group[0].size)) if group[1:] else [group] for group in groups)
        return list(map(Job, chain(*parts)))

    def _of_similar_sizes(self, tasks: list[Task]) -> Iterator[list[Task]]:
        fixed = [at for at, axis in enumerate(self._padded.symbols) if axis not in self._padded.axes]
        for group in _grouped(tasks, lambda task: tuple(task.size[at] for at in fixed)).values():
            sizes = np.array([task.size for task in group])
            for rows in partition(sizes, self._costs, self._capacity, is_full=bool(self._batch)):
                yield [group[row] for row in rows]

    def _cost(self, groups: Iterable[list[Task]]) -> float:
        covers, counts = zip(*((_cover(group), len(group)) for group in groups), strict=True)
        call, item = self._costs.of(np.array(covers))
        return float((call + item * counts).sum())

    def _padded_jobs(self, tasks: list[Task]) -> list[Job]:
        padded, cover = self._padded, _cover(tasks)
        if all(task.size == cover for task in tasks):
            return self._of_equal_sizes(tasks)
        fed = padded.round_up(cover)
        held = [task for task in tasks if fed and padded.holds(fed, task.size)]
        if not (fed and len(held) > 1 and padded.admits(fed, len(held))):
            held = []
        rest = [task for task in tasks if task not in held]
        if rest and self._batch:
            self.notes["Some batches are smaller, since no accepted size has room for all their items."] = (
                None
            )
        return [Job(held, fed)] * bool(held) + self._of_equal_sizes(rest)

    def _in_buckets(self, bucketing: Bucketing, tasks: list[Task]) -> Iterator[Job]:
        if obstacle := self._padded.load():
            self.notes[f"The buckets were not used, since {obstacle}."] = None
        by_bucket = _grouped(tasks, lambda task: None if obstacle else bucketing.bucket_for(task.size))
        for fed, group in by_bucket.items():
            if fed is None:
                self.notes["Some items fit no bucket, and ran at their own sizes."] = None
                yield from (Job([task]) for task in group)
            else:
                rows = bucketing.rows(fed)
                yield from (Job(part, fed, rows) for part in _cut(group, rows))

    def _capacity(self, size: Size) -> int:
        """The most items of this size in a batch."""
        if self._batch == 1:
            return 1
        room, most = self._room
        fitting = max(room // self._peak(size), 1)
        if self._batch and fitting < most:
            self.notes[f"Some batches are smaller than {most}, which would not fit in memory."] = None
        return min(fitting, most)

    def _find_peak(self, size: Size) -> int:
        sizes = self._pipeline.analysis.accepted.with_batch(
            dict(zip(self._padded.symbols, size, strict=True))
        )
        return max(self._tiler.needs.peak_of(Finding("unknown", sizes)).bytes, 1)

    def _is_too_large(self, task: Task) -> bool:
        """For any batch. It may then be tiled."""
        assert task.sample
        item = self._pipeline, task.sample.shapes, task.sample.raw_shape
        return self._tiler.may_tile(*item) and self._tiler.peak(*item) > self._memory

    @cached_property
    def _memory(self) -> int:
        return memory_for(self._pipeline)

    @cached_property
    def _room(self) -> tuple[int, int]:
        """The most bytes and the most items of a batch."""
        memory = self._memory
        if self._batch:
            return memory, self._batch
        if self._resolver.placement.startswith("CPU"):
            return min(_CPU_BATCH_BYTES, memory), _CPU_BATCH
        return memory // _GPU_BATCHES_AT_ONCE, _GPU_BATCH


def _grouped(tasks: Iterable[Task], kind: Callable[[Task], Kind]) -> dict[Kind, list[Task]]:
    groups = defaultdict(list)
    for task in tasks:
        groups[kind(task)].append(task)
    return groups


def _cut(tasks: list[Task], count: int) -> list[list[Task]]:
    return [tasks[start : start + count] for start in range(0, len(tasks), count)]


def _cover(tasks: Sequence[Task]) -> Size:
    return tuple(map(max, zip(*(task.size for task in tasks), strict=True)))


def _elements_held(task: Task) -> int:
    """What waits in a window is raw data that is no file, or results, which go by the size that is fed."""
    if not task.sample:
        return 0
    raw = 0 if isinstance(task.item.data, AnyPath) else prod(task.sample.raw_shape)
    return max(raw, sum(map(prod, task.sample.shapes)))
