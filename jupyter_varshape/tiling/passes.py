"""The steps of a schedule: a pass over large tensors in strips, or one call on tensors held whole."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import tensorflow as tf

from jupyter_varshape.analysis.memory.peak import Peak, PeakFormula
from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.graph.nodes import Graph, make_node
from jupyter_varshape.graph.prune import assemble
from jupyter_varshape.rules.tensor import Tensor
from jupyter_varshape.runtime.executable import Executable
from jupyter_varshape.runtime.loaded import LoadedGraph
from jupyter_varshape.tiling.cuts import Cutter
from jupyter_varshape.tiling.flow import Flow
from jupyter_varshape.tiling.layouts import Layout
from jupyter_varshape.tiling.reductions import Gatherer, Root
from jupyter_varshape.tiling.regions import Ranges
from jupyter_varshape.tiling.stages import Arrays
from jupyter_varshape.tiling.strips import strips


@dataclass(eq=False)
class Pass:
    flow: Flow
    roots: Sequence[Root]
    layout: Layout

    def parts(
        self, wanted: Sequence[Ranges], arrays: Arrays
    ) -> Iterator[tuple[int, Ranges, tuple[slice, ...], np.ndarray]]:
        """The number of a root, the region that is done, and where in the result which values go."""
        for at, region, values in strips(self.flow, wanted, self.layout.paces, arrays):
            yield at, region, *self.roots[at].part(region, values)

    @property
    def wholes(self) -> list[Tensor]:
        return self.flow.wholes

    @property
    def strips(self) -> int:
        """In one tile."""
        rows = [
            (stage.shape[stage.rows], self.layout.paces[stage].most)
            for stage in self.flow.roots
            if stage.rows is not None
        ]
        return max((-(-height // step) for height, step in rows), default=1)

    def gatherer(self, at: int) -> Gatherer:
        return Gatherer(self.roots[at], self.flow.roots[at].dtype.as_numpy_dtype)


class Whole:
    """The ops that lead to the `results`, from the tensors that `is_given`."""

    def __init__(
        self,
        cutter: Cutter,
        loaded: LoadedGraph,
        results: Sequence[Tensor],
        is_given: Callable[[Tensor], bool],
    ) -> None:
        self._cutter, self._loaded, self.results = cutter, loaded, results
        walk, given = cutter.walk, dict[Tensor, None]()
        pending, seen = [cutter.refs[each][0] for each in results], set[str]()
        while pending:
            if (name := pending.pop()) not in seen:
                seen.add(name)
                pending += walk.graph.nodes[name].controls
                for ref in walk.graph.nodes[name].inputs:
                    if (tensor := walk[ref]) in cutter.refs and tensor not in results and is_given(tensor):
                        given[tensor] = None
                    else:
                        pending.append(ref[0])
        self.wholes = list(given)

    @cached_property
    def _graph(self) -> Graph:
        cutter, graph = self._cutter, self._cutter.walk.graph
        fed = {
            cutter.refs[each]: make_node(
                graph.unused(f"given_{at}"), "Placeholder", dtype=cutter.dtype(each), shape=_saved(each)
            )
            for at, each in enumerate(self.wholes)
        }
        inputs = {f"x{at}": node.name for at, node in enumerate(fed.values())}
        outputs = {f"y{at}": cutter.refs[each] for at, each in enumerate(self.results)}
        nodes = graph.nodes | {node.name: node for node in fed.values()}
        return assemble(nodes, inputs, outputs, (), {ref: (node.name, 0) for ref, node in fed.items()})

    @property
    def size(self) -> int:
        """In stages, of which each would have about one op with weights."""
        return 1 + len(self._graph.nodes.keys() & self._cutter.walk.facts.multiply_adds.keys())

    @cached_property
    def peak(self) -> Peak:
        return PeakFormula(
            Walk(self._graph, {f"x{at}": each.shape for at, each in enumerate(self.wholes)})
        ).at({})

    @cached_property
    def _function(self) -> Executable:
        return Executable(self._loaded.part(self._graph), tuple(map(_saved, self.wholes)), False, False)

    def run(self, arrays: Arrays) -> dict[Tensor, Any]:
        dtypes = map(self._cutter.dtype, self.wholes)
        given = [
            tf.convert_to_tensor(np.asarray(arrays[each]), dtype)
            for each, dtype in zip(self.wholes, dtypes, strict=True)
        ]
        outputs = self._function(given)
        return {each: np.asarray(outputs[f"y{at}"]) for at, each in enumerate(self.results)}


def _saved(tensor: Tensor) -> Any:
    return tensor.shape and tuple(length if isinstance(length, int) else None for length in tensor.shape)
