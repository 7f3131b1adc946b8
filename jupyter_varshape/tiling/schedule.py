"""What is computed whole and what in passes, and in which order, for a graph to keep to some memory."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from math import inf
from typing import Any

import numpy as np
import tensorflow as tf

from jupyter_varshape.analysis.geometry.tracks import InputAxis, folded
from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.graph.inline import has_effect
from jupyter_varshape.graph.nodes import Graph, Node
from jupyter_varshape.rewrite.settling import settled
from jupyter_varshape.rewrite.spelling_out import spelled_out
from jupyter_varshape.rules.tensor import DATA, Tensor
from jupyter_varshape.runtime.loaded import LoadedGraph
from jupyter_varshape.tiling.cuts import Cutter, is_sized
from jupyter_varshape.tiling.flow import Flow
from jupyter_varshape.tiling.layouts import Buffers, chosen
from jupyter_varshape.tiling.passes import Pass, Root, Whole, reduction_of

# Shares of the memory: a tensor above the first is made in parts, and one below the second may be kept.
_SHARES = [(1 / 12, 1 / 4), (1 / 24, 1 / 12), (1 / 96, 0), (0, 0)]
_NOISE = 8 << 20  # less than this is lost in what TensorFlow itself takes


class DoesNotFit(Exception):
    """`node` needs `needed` bytes at once."""

    def __init__(self, node: str | None, needed: int) -> None:
        self.node, self.needed = node, needed


@dataclass
class Schedule:
    """After each step, the tensors that it is the `last_reader` of can go."""

    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]
    cutter: Cutter
    steps: list[Pass | Whole] = field(default_factory=list)
    last_reader: dict[Tensor, Pass | Whole] = field(default_factory=dict)
    memory: int = 0
    blamed: str | None = None  # for the step that takes most
    unavoidable: int = 0  # the part of the memory that narrower bands would not save

    @property
    def passes(self) -> list[Pass]:
        return [step for step in self.steps if isinstance(step, Pass)]

    def dtype(self, tensor: Tensor) -> Any:
        return tf.as_dtype(self.cutter.dtype(tensor)).as_numpy_dtype

    @property
    def results(self) -> dict[str, tuple[Any, Any]]:
        """The shape of each output, or None if the data decides it, and its dtype."""
        return {
            key: (each.shape if is_sized(each) else None, self.dtype(each))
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
    may_be_whole: bool = True,
) -> Schedule:
    tried = []
    for large, kept in [(inf, 0)] * may_be_whole + _SHARES:
        planner = _Planner(cutter, loaded, large * memory, kept * memory * may_keep)
        tried.append(schedule := planner.schedule(memory, buffers))
        if schedule.memory <= memory:
            return schedule
    best = min(tried, key=lambda each: (max(each.unavoidable, memory), each.memory))
    if best.unavoidable > memory:
        raise DoesNotFit(best.blamed, best.unavoidable)
    if best.memory > _NOISE:
        raise DoesNotFit(None, best.memory)
    return best


def _draws(node: Node) -> bool:
    """Random numbers are drawn once, and kept for all who read them."""
    return has_effect(node) and not node.bodies and not node.op.startswith(("TensorArray", "Stack"))


class _Planner:
    def __init__(self, cutter: Cutter, loaded: LoadedGraph, large: float, keepable: float) -> None:
        self._cutter, self._loaded, self._large = cutter, loaded, large
        self._walk: Walk = cutter.walk
        nodes = self._walk.graph.nodes
        self._operands = cache(
            lambda tensor: [self._walk[ref] for ref in nodes[cutter.refs[tensor][0]].inputs]
        )
        self._drawn = {name for name, node in nodes.items() if name not in cutter.steered and _draws(node)}
        changing = self._walk.graph.downstream([*self._walk.graph.inputs.values(), *self._drawn])
        self._tensors = sorted(cutter.refs, key=cutter.place)
        self._kept: set[Tensor] = set()
        self._heavy = self._find_heavy()
        if keepable:
            self._kept = self._worth_keeping(keepable)
            self._heavy = self._find_heavy()
        self._fixed = (
            nodes.keys()
            - changing
            - self._walk.graph.downstream(cutter.refs[each][0] for each in self._heavy)
        )

    def _find_heavy(self) -> set[Tensor]:
        """The tensors that are large, or are made in parts from such."""
        cutter, heavy = self._cutter, set[Tensor]()
        for tensor in self._tensors:
            if tensor in cutter.inputs:
                is_heavy = cutter.bytes(tensor) > self._large
            elif tensor.depends & DATA:
                from_heavy = any(each in heavy and each not in self._kept for each in self._operands(tensor))
                is_heavy = (from_heavy or cutter.bytes(tensor) > self._large) and self._root(
                    tensor
                ) is not None
                is_heavy = is_heavy and not (from_heavy and reduction_of(cutter, tensor))
            else:
                is_heavy = cutter.bytes(tensor) > self._large and cutter.is_followed(tensor)
            if is_heavy:
                heavy.add(tensor)
        return heavy

    def _root(self, tensor: Tensor) -> Root | None:
        cuts = self._cutter.usable(tensor, self._cutter.natural(tensor))
        return Root(tensor, (tensor, cuts)) if cuts else None

    def _is_streamed(self, tensor: Tensor) -> bool:
        return tensor not in self._cutter.refs or (tensor in self._heavy and tensor not in self._kept)

    def _worth_keeping(self, keepable: float) -> set[Tensor]:
        """Between two ops that end a pass, the least that the later passes can start from."""
        heavy = [each for each in self._tensors if each in self._heavy and each.depends & DATA]
        last_use = {operand: tensor for tensor in self._tensors for operand in self._operands(tensor)}
        live: set[Tensor] = set()
        kept: set[Tensor] = set()
        best: tuple[int, set[Tensor]] | None = None
        for tensor in self._tensors if heavy else ():
            operands = [each for each in self._operands(tensor) if each in live]
            if operands and tensor not in self._heavy and best:
                kept |= {
                    each
                    for each in best[1]
                    if self._cutter.bytes(each) <= keepable and each not in self._cutter.inputs
                }
                best = None
            live -= {each for each in operands if last_use[each] is tensor}
            if tensor in self._heavy and tensor.depends & DATA:
                live.add(tensor)
                size = sum(map(self._cutter.bytes, live))
                if tensor not in self._cutter.inputs and (best is None or size <= best[0]):
                    best = size, set(live)
        ends = [
            self._cutter.place(t)
            for t in self._tensors
            if t not in self._heavy and self._heavy.intersection(self._operands(t))
        ]
        outputs = [self._walk[ref] for ref in self._walk.graph.outputs.values()]
        passes = len(ends) + any(each in self._heavy for each in outputs)
        return {each for each in kept if passes - sum(end < self._cutter.place(each) for end in ends) > 1}

    def _job(self, tensor: Tensor) -> Root | None:
        """How a pass gives all of a tensor, if one is to."""
        if tensor in self._heavy and tensor not in self._cutter.inputs:
            return self._root(tensor)
        is_after = any(self._is_streamed(each) for each in self._operands(tensor))
        return reduction_of(self._cutter, tensor) if is_after else None

    def _flow(self, roots: Iterable[Root]) -> Flow:
        roots = list(roots)
        making = {root.result for root in roots if root.result is root.cut[0]}

        def is_stored(tensor: Tensor) -> bool:
            return not self._is_streamed(tensor) and tensor not in making

        return Flow(
            self._cutter, [root.cut for root in roots], is_stored, self._fixed, self._loaded, self._constant
        )

    def _constant(self, tensor: Tensor) -> np.ndarray:
        if tensor.value is not None:
            return np.array(tensor.value, self._cutter.dtype(tensor))
        return Whole(self._cutter, self._loaded, [tensor], lambda _: False).run({})[tensor]  # type: ignore[no-any-return]

    def _ends_a_whole(self, tensor: Tensor) -> bool:
        is_drawn = self._cutter.refs[tensor][0] in self._drawn
        return tensor in self._cutter.inputs or is_drawn or self._job(tensor) is not None

    def schedule(self, memory: int, buffers: Buffers) -> Schedule:
        cutter, graph = self._cutter, self._walk.graph
        outputs = {key: self._walk[ref] for key, ref in graph.outputs.items()}
        result = Schedule({key: tensor for tensor, key in cutter.inputs.items()}, outputs, cutter)

        @cache
        def needs(tensor: Tensor) -> list[Tensor]:
            root = self._job(tensor)
            found = (
                self._flow([root]).wholes
                if root
                else Whole(cutter, self._loaded, [tensor], self._ends_a_whole).wholes
            )
            return [each for each in found if each not in cutter.inputs]

        levels: dict[Tensor, int] = {}
        wanted = [each for each in outputs.values() if each not in cutter.inputs]
        for tensor in wanted:
            folded(
                tensor, levels, needs, lambda each: 1 + max(map(levels.__getitem__, needs(each)), default=0)
            )
        read = {each for tensor in levels for each in needs(tensor)}
        last = max(levels.values(), default=0) + 1
        levels |= {
            each: last for each in wanted if each not in read and each in self._heavy and self._job(each)
        }
        streamed = {tensor for tensor, level in levels.items() if level == last}
        copied = [
            Root(each, (each, cutter.natural(each))) for each in outputs.values() if each in cutter.inputs
        ]

        groups: list[tuple[list[Root], list[Tensor]]] = []
        for level in sorted({*levels.values(), last}):
            tensors = [tensor for tensor, own in levels.items() if own == level]
            roots = [root for tensor in tensors if (root := self._job(tensor))] + copied * (level == last)
            groups += [(roots, []), ([], [each for each in tensors if not self._job(each)])]
        jobs = [
            (roots, self._flow(roots))
            if roots
            else (roots, Whole(cutter, self._loaded, tensors, self._ends_a_whole))
            for roots, tensors in groups
            if roots or tensors
        ]
        until = {tensor: place for place, (_, job) in enumerate(jobs) for tensor in job.wholes}
        held: set[Tensor] = set()
        for place, (roots, job) in enumerate(jobs):
            made = [root.result for root in roots] if isinstance(job, Flow) else job.results
            held |= {each for each in made if each not in streamed and each not in cutter.inputs}
            taken = sum(
                cutter.bytes(each) * (3 if reduction_of(cutter, each) else 1)
                for each in held
                if each in until
            )
            if isinstance(job, Flow):
                taken += sum(2 * cutter.bytes(each) for stage in job.sources for each in stage.wholes)
                step: Pass | Whole = (laid := self._pass(roots, job, memory - taken, buffers))
                needed, firm = taken + laid.layout.memory, taken
                blamed = self._blamed(held)
            else:
                step, peak = job, job.peak
                needed = firm = taken - sum(map(cutter.bytes, set(made) & until.keys())) + peak.bytes
                blamed = job.first_reader or peak.at
            if firm > result.unavoidable:
                result.unavoidable, result.blamed = firm, blamed
            result.memory = max(result.memory, needed)
            result.steps.append(step)
            result.last_reader |= dict.fromkeys(job.wholes, step)
            held = {each for each in held if until.get(each, -1) > place}
        return result

    def _pass(self, roots: list[Root], flow: Flow, room: int, buffers: Buffers) -> Pass:
        """In one band, if that will do, the ops are best left to pad their sides by themselves."""
        options = [Pass(flow, roots, chosen(flow, room, buffers))]
        if self._cutter.directions > 1 and all(root.cut[1][0] for root in roots):
            uncut = (None,) * (self._cutter.directions - 1)
            plain = [replace(root, cut=(root.cut[0], (root.cut[1][0], *uncut))) for root in roots]
            if set((in_one_band := self._flow(plain)).wholes) <= set(flow.wholes):
                options.insert(0, Pass(in_one_band, plain, chosen(in_one_band, room, buffers)))
        return min(options, key=lambda each: (max(each.layout.memory, room), each.layout.cost))

    def _blamed(self, held: set[Tensor]) -> str | None:
        """The op that needs the largest of these tensors whole."""
        largest = max(held, key=self._cutter.bytes, default=None)
        readers = (
            each for each in self._tensors if largest in self._operands(each) and not self._is_streamed(each)
        )
        blamed = next(readers, largest)
        return self._cutter.refs[blamed][0] if blamed else None
