"""How inputs of given shapes go through a model within some memory, and why not if they cannot."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

from jupyter_varshape.errors import ShapeError, VarshapeError
from jupyter_varshape.explain.memory_needs import MemoryNeeds
from jupyter_varshape.explain.quantities import bytes_text
from jupyter_varshape.explain.wording import size_text
from jupyter_varshape.graph.nodes import Graph
from jupyter_varshape.graph.prune import assemble
from jupyter_varshape.pipeline.pipeline import Pipeline
from jupyter_varshape.pipeline.tiled.splicing import ArraySpec, directions, place_of, spliced
from jupyter_varshape.rewrite.settling import settled
from jupyter_varshape.rules.tensor import DATA, Tensor
from jupyter_varshape.runtime.state import keeps_state
from jupyter_varshape.tiling.cuts import lengths
from jupyter_varshape.tiling.schedule import DoesNotFit, Schedule, cutter_for, scheduled

# The bytes that a region takes: of an input by its name, and of an output by its name, shape and dtype.
ReadBytes = Callable[[str, tuple[int, ...]], int]
WriteBytes = Callable[[str, tuple[int, ...], Any, tuple[int, ...]], int]

_BYTES_TO_COUNT = 32  # for each value of a strip whose percentiles are sought


class Plan(NamedTuple):
    """`repeats` is the work, as a multiple of what one call on the whole would do."""

    tiles: int
    strips: int
    passes: int
    repeats: float
    memory: int

    def __repr__(self) -> str:
        if not self.passes:
            return f"It fits whole, in about {bytes_text(self.memory)}."
        counts = {"pass": self.passes, "tile": self.tiles, "strip": self.strips}
        passes, tiles, strips = (
            f"{count:,} {noun}{('es' if noun == 'pass' else 's') * (count != 1)}"
            for noun, count in counts.items()
        )
        return (
            f"{passes} over {tiles}, in {strips}. {self.repeats - 1:.0%} of the work is done again. "
            f"It takes about {bytes_text(self.memory)}."
        )


class TiledJob:
    """`measuring` has a schedule for the values of each `Percentile` step, and `checking` one for what the
    model asserts of its data, if anything. They come before `schedule`.

    With `prefers_whole`, one call does all if that fits. Without `may_keep`, no large tensor is held
    between passes.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        needs: MemoryNeeds,
        specs: Mapping[str, ArraySpec],
        memory: int,
        reading: ReadBytes = lambda *_: 0,
        writing: WriteBytes = lambda *_: 0,
        prefers_whole: bool = False,
        may_keep: bool = True,
    ) -> None:
        self._pipeline, self._needs, self._memory, self._reading = pipeline, needs, memory, reading
        self._loaded, self._choices = pipeline.resolver.load(), (may_keep, prefers_whole)
        graph, self._shapes, self.original, self.measured, conditions = spliced(
            pipeline, specs, self._loaded.described()
        )
        self._directions = directions(pipeline, specs)
        self.measuring = [
            self._scheduled(replace(graph, outputs={each.key: each.values}), _bytes_to_count)
            for each in self.measured
        ]
        self.checking = self._checking(replace(graph, outputs=conditions)) if conditions else []
        self.schedule = self._scheduled(graph, writing)

    @property
    def schedules(self) -> list[Schedule]:
        """In the order in which they run. A percentile takes two rounds."""
        return [*(each for each in self.measuring for _ in range(2)), *self.checking, self.schedule]

    @property
    def plan(self) -> Plan:
        passes = [each for schedule in self.schedules for each in schedule.passes]
        tiles = max((prod(each.layout.counts) for each in passes), default=1)
        strips = max((each.strips for each in passes), default=1)
        memory = max(each.memory for each in self.schedules)
        return Plan(tiles, strips, len(passes), self.schedule.repeats, memory)

    def _checking(self, graph: Graph) -> list[Schedule]:
        """A verdict has seen to the conditions on sizes."""
        walk = settled(assemble(graph.nodes, graph.inputs, graph.outputs), self._shapes)
        on_data = {
            key: ref for key, ref in graph.outputs.items() if walk[walk.graph.outputs[key]].depends & DATA
        }
        return [self._scheduled(replace(graph, outputs=on_data), lambda *_: 0)] if on_data else []

    def _scheduled(self, graph: Graph, writing: WriteBytes) -> Schedule:
        graph = assemble(graph.nodes, graph.inputs, graph.outputs)
        cutter = cutter_for(graph, self._shapes, self._directions)
        network = self._loaded.graph
        if keeps_state(cutter.walk.graph) or keeps_state(assemble(network.nodes, {}, {}, network.effects)):
            raise self._refusal("The model keeps state from call to call, so it cannot be run in parts.")

        def buffers(tensor: Tensor, region: tuple[int, ...]) -> int:
            read = self._reading(cutter.inputs[tensor], region) if tensor in cutter.inputs else 0
            keys = (key for key, each in cutter.outputs.items() if each is tensor)
            return read + sum(
                writing(key, lengths(tensor), cutter.numpy_dtype(tensor), region) for key in keys
            )

        try:
            return scheduled(cutter, self._loaded, self._memory, buffers, *self._choices)
        except DoesNotFit as failure:
            needed = bytes_text(failure.needed)
            if failure.node is None:
                raise self._refusal(f"Even its smallest tiles take {needed}.") from None
            layer = place_of(failure.node) or self._pipeline.analysis.layer_of(failure.node)
            subject = f"A step {layer}" if place_of(failure.node) else layer
            raise self._refusal(f"{subject} needs all of its input at once, which takes {needed}.") from None

    def _refusal(self, cause: str) -> ShapeError:
        pipeline, fit = self._pipeline, self.original.fit
        assert fit
        sizes, declared = pipeline.inputs.sizes_in(fit.fed), pipeline.analysis.declared
        batch = {axis: size for axis, size in sizes.items() if axis in declared.batch}
        mend = "Give more memory."
        with suppress(VarshapeError):
            largest = size_text(declared, self._needs.largest(self._memory, batch))
            mend = (
                f"The largest size that fits whole is {largest}. Scale the input down, or give more memory."
            )
        subject = size_text(declared, {axis: size for axis, size in sizes.items() if batch.get(axis) != 1})
        return ShapeError(f"{subject} does not fit in {bytes_text(self._memory)}. {cause} {mend}")


def _bytes_to_count(_name: str, _shape: tuple[int, ...], _dtype: Any, region: tuple[int, ...]) -> int:
    return _BYTES_TO_COUNT * prod(region)
