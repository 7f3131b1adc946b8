"""What is computed whole and what in passes, and in which order, for a graph to keep to some memory."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import groupby
from math import inf
from typing import Any

import numpy as np

from jupyter_varshape.analysis.geometry.tracks import InputAxis, folded
from jupyter_varshape.graph.nodes import Graph
from jupyter_varshape.rewrite.settling import settled
from jupyter_varshape.rewrite.spelling_out import spelled_out
from jupyter_varshape.rules.tensor import Tensor
from jupyter_varshape.runtime.loaded import LoadedGraph
from jupyter_varshape.tiling.cuts import Cutter, is_sized
from jupyter_varshape.tiling.flow import Flow
from jupyter_varshape.tiling.layouts import Buffers, chosen
from jupyter_varshape.tiling.passes import Pass, Whole
from jupyter_varshape.tiling.reductions import Root
from jupyter_varshape.tiling.weighing import Weighing

# Shares of the memory: a tensor above the first is made in parts, and one below the second may be kept.
_SHARES = [(1 / 12, 1 / 4), (1 / 24, 1 / 12), (1 / 96, 0.0), (0.0, 0.0)]
_WHOLE = inf, 0.0
_FOR_TRACING, _FOR_A_STAGE = 10 << 20, 700 << 10  # the functions, and the plans of their kernels
_ARRAYS = 1.5  # what the process holds for each byte of arrays that come and go
_NOISE = 16 << 20  # less than this is lost in what TensorFlow itself takes


class DoesNotFit(Exception):
    """`node` needs `needed` bytes at once."""

    def __init__(self, node: str | None, needed: int) -> None:
        self.node, self.needed = node, needed


@dataclass
class Schedule:
    cutter: Cutter
    steps: list[Pass | Whole]
    memory: int
    unavoidable: int  # the part of the memory that smaller tiles would not save

    @property
    def inputs(self) -> dict[str, Tensor]:
        return {key: tensor for tensor, key in self.cutter.inputs.items()}

    @property
    def outputs(self) -> dict[str, Tensor]:
        return self.cutter.outputs

    @cached_property
    def last_reader(self) -> dict[Tensor, Pass | Whole]:
        """The step after which a tensor can go."""
        return {tensor: step for step in self.steps for tensor in step.wholes}

    @property
    def passes(self) -> list[Pass]:
        return [step for step in self.steps if isinstance(step, Pass)]

    @property
    def results(self) -> dict[str, tuple[Any, Any]]:
        """The shape of each output, or None if the data decides it, and its dtype."""
        return {
            key: (each.shape if is_sized(each) else None, self.cutter.numpy_dtype(each))
            for key, each in self.outputs.items()
        }

    @property
    def cost(self) -> float:
        return sum(each.layout.cost for each in self.passes)

    @property
    def repeats(self) -> float:
        """The work, as a multiple of what one call on the whole would do."""
        once = {
            key: work
            for each in self.passes
            for stage in each.flow.sources
            for key, work in stage.work.items()
        }
        return max(sum(each.layout.work for each in self.passes) / max(sum(once.values()), 1), 1)


def cutter_for(graph: Graph, shapes: Mapping[str, Any], tiled: Sequence[Sequence[InputAxis]]) -> Cutter:
    cutter = Cutter(walk := settled(graph, shapes), tiled)

    def spans_all(ref: Any, axes: Sequence[int]) -> bool:
        """Where an axis is left to cut along, the op can stay as it is."""
        cuts = [cut.axis in axes for cut in cutter.natural(walk[ref]) if cut]
        return bool(cuts) and all(cuts)

    graph = spelled_out(walk, spans_all)
    return cutter if graph is walk.graph else Cutter(settled(graph, shapes), tiled)


def scheduled(
    cutter: Cutter,
    loaded: LoadedGraph,
    memory: int,
    buffers: Buffers,
    may_keep: bool = True,
    prefers_whole: bool = True,
) -> Schedule:
    """The first that fits, from holding much to holding nothing."""
    tried = []
    for large, kept in [_WHOLE, *_SHARES] if prefers_whole else [*_SHARES, _WHOLE]:
        weighing = Weighing(cutter, large * memory, kept * memory * may_keep)
        tried.append(schedule := _Scheduler(cutter, weighing, loaded, buffers).within(memory))
        if schedule.memory <= memory:
            return schedule
    best = min(tried, key=lambda each: (max(each.unavoidable, memory), each.memory))
    if best.unavoidable > memory:
        raise DoesNotFit(weighing.obstacle(memory // 4), best.unavoidable)
    if best.memory > _NOISE:
        raise DoesNotFit(None, best.memory)
    return best


class _Scheduler:
    def __init__(self, cutter: Cutter, weighing: Weighing, loaded: LoadedGraph, buffers: Buffers) -> None:
        self._cutter, self._weighing, self._loaded, self._buffers = cutter, weighing, loaded, buffers
        self._needs = cache(self._find_needs)

    def within(self, memory: int) -> Schedule:
        """TensorFlow's pool never shrinks, so the most that it holds adds to the most that arrays do."""
        cutter, jobs = self._cutter, self._jobs()
        stages = sum(len(job.sources) if isinstance(job, Flow) else job.size for _, job in jobs)
        is_one_call = len(jobs) == 1 and isinstance(jobs[0][1], Whole)  # whose peak is as `largest` counts it
        tracing = 0 if is_one_call else min(_FOR_TRACING + _FOR_A_STAGE * stages, memory // 2)
        fixed = tracing + round(_ARRAYS * max(_held(jobs, cutter), default=0))
        steps: list[Pass | Whole] = []
        firm = in_pool = 0
        for roots, job in jobs:
            if isinstance(job, Whole):
                steps.append(job)
                firm = max(firm, job.peak.bytes)
                continue
            copies = sum(2 * cutter.bytes(each) for stage in job.sources for each in stage.wholes)
            steps.append(step := self._pass(roots, job, memory - fixed - copies))
            firm, in_pool = max(firm, copies), max(in_pool, copies + step.layout.memory)
        return Schedule(cutter, steps, fixed + max(in_pool, firm), fixed + firm)

    def _jobs(self) -> list[tuple[list[Root], Flow | Whole]]:
        """What can be made from what is there is made in one pass, or one call. Large outputs come last."""
        cutter, weighing, levels = self._cutter, self._weighing, dict[Tensor, int]()

        def level(tensor: Tensor) -> int:
            return 1 + max((levels[each] for each in self._needs(tensor)), default=0)

        wanted = [each for each in cutter.outputs.values() if each not in cutter.inputs]
        for tensor in wanted:
            folded(tensor, levels, self._needs, level)
        read, last = {each for tensor in levels for each in self._needs(tensor)}, len(levels) + 1
        levels |= {each: last for each in wanted if each in weighing.heavy and each not in read}
        jobs: list[tuple[list[Root], Flow | Whole]] = []
        for _, group in groupby(sorted(levels, key=levels.__getitem__), levels.__getitem__):
            made = {tensor: weighing.root(tensor) for tensor in group}
            if roots := [root for root in made.values() if root]:
                jobs.append((roots, self._flow(roots)))
            if others := [tensor for tensor, root in made.items() if not root]:
                jobs.append(([], self._whole(others)))
        passed_on = dict.fromkeys(each for each in cutter.outputs.values() if each in cutter.inputs)
        if roots := [Root(each, (each, cutter.natural(each))) for each in passed_on]:
            jobs.append((roots, self._flow(roots)))
        return jobs

    def _find_needs(self, tensor: Tensor) -> list[Tensor]:
        job = self._flow([root]) if (root := self._weighing.root(tensor)) else self._whole([tensor])
        return [each for each in job.wholes if each not in self._cutter.inputs]

    def _whole(self, results: list[Tensor]) -> Whole:
        return Whole(self._cutter, self._loaded, results, self._weighing.is_given)

    def _flow(self, roots: list[Root]) -> Flow:
        making = {root.result for root in roots if not root.axes}

        def is_stored(tensor: Tensor) -> bool:
            return not self._weighing.is_streamed(tensor) and tensor not in making

        cuts = [root.cut for root in roots]
        return Flow(self._cutter, cuts, is_stored, self._weighing.fixed, self._loaded, self._constant)

    def _constant(self, tensor: Tensor) -> np.ndarray:
        if tensor.value is not None:
            return np.array(tensor.value, self._cutter.dtype(tensor))
        return np.asarray(Whole(self._cutter, self._loaded, [tensor], lambda _: False).run({})[tensor])

    def _pass(self, roots: list[Root], flow: Flow, room: int) -> Pass:
        """In one band, if that will do, the ops are best left to pad their sides by themselves."""
        options = [Pass(flow, roots, chosen(flow, room, self._buffers))]
        if self._cutter.directions > 1 and all(root.cut[1][0] for root in roots):
            uncut = (None,) * (self._cutter.directions - 1)
            plain = [replace(root, cut=(root.cut[0], (root.cut[1][0], *uncut))) for root in roots]
            if set((in_one_band := self._flow(plain)).wholes) <= set(flow.wholes):
                options.insert(0, Pass(in_one_band, plain, chosen(in_one_band, room, self._buffers)))
        return min(options, key=lambda each: (max(each.layout.memory, room), each.layout.cost))


def _held(jobs: list[tuple[list[Root], Flow | Whole]], cutter: Cutter) -> Iterator[int]:
    """For each step, the bytes of the arrays that are there while it runs. A reduction gathers in doubles."""
    until = {tensor: place for place, (_, job) in enumerate(jobs) for tensor in job.wholes}
    held: dict[Tensor, int] = {}
    for place, (roots, job) in enumerate(jobs):
        made = {root.result: 3 if root.axes else 1 for root in roots}
        made |= dict.fromkeys(job.results if isinstance(job, Whole) else (), 1)
        held = {each: size for each, size in held.items() if until[each] >= place}
        held |= {
            each: count * cutter.bytes(each)
            for each, count in made.items()
            if each in until and each not in cutter.inputs
        }
        yield sum(held.values())
