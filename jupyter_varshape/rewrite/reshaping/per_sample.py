"""A graph that drops its batch of 1 and puts it back, as detectors do. That part is looped over the batch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.graph.nodes import Graph, Node, Ref, make_node
from jupyter_varshape.graph.prune import assemble
from jupyter_varshape.rewrite.building import Builder
from jupyter_varshape.rewrite.change import Change
from jupyter_varshape.rewrite.reshaping.applying import Reshaped
from jupyter_varshape.rewrite.reshaping.original import OriginalGraph
from jupyter_varshape.rewrite.reshaping.unrolled import IN_TURN
from jupyter_varshape.rules.tensor import DATA, WEIGHTS, Shape
from jupyter_varshape.symbolic.expr import Expr, origins
from jupyter_varshape.symbolic.terms import symbols_of

_TAKE_ONE_SAMPLE = ("Unpack", "Squeeze", "EnsureShape")
_OLD_CONTROL_FLOW = ("Switch", "Merge", "Enter")
_ONE_SAMPLE = "from here on the graph handles one sample, so it runs for each in turn"


def looped_over(batch: Expr, reshaped: Reshaped, original: OriginalGraph) -> Reshaped | None:
    graph, layers, changes = reshaped
    walk = Walk(graph, original.declared.model_shapes())
    entries = [node for node in graph.nodes.values() if _drops(batch, walk, node)]
    if not entries or any(layers[node.name] in original.kept for node in entries):
        return None
    if not (looped := _with_a_loop(batch, walk, entries)):
        return None
    layer = layers[entries[0].name]
    names = {name: layers.get(name, layer) for name in looped.nodes}
    left = set(names.values())
    changes = [each for each in changes if (each.layer, each.reason) != (layer, IN_TURN)]
    changes = [each if each.layer in left else each._replace(layer=layer) for each in changes]
    change = Change(layer, entries[0].op, "a batch of 1", f"a loop over {batch}", _ONE_SAMPLE)
    return Reshaped(looped, names, [*changes, change])


def _with_a_loop(batch: Expr, walk: Walk, entries: list[Node]) -> Graph | None:
    """None unless each sample gives one row of every output, of a shape that the sizes decide."""
    graph = walk.graph
    later = graph.downstream(node.name for node in entries)
    results = {key: ref for key, ref in graph.outputs.items() if ref[0] in later}
    inside, taken = _with_their_sizes(walk, later)
    if not results or any(graph.nodes[name].op.endswith(_OLD_CONTROL_FLOW) for name in inside):
        return None
    rows, sliced, shared = dict[Ref, Shape](), list[Ref](), list[Ref]()
    for ref in taken:
        if (shape := walk[ref].shape) is None or batch in symbols_of(*shape[shape[:1] == (batch,) :]):
            return None
        rows[ref] = shape[1:]
        (sliced if shape[:1] == (batch,) else shared).append(ref)
    for ref in results.values():
        count, *row = walk[ref].shape or (0,)
        if count not in (1, batch) or batch in symbols_of(*row) or any(origins(s) - {"axis"} for s in row):
            return None
        rows[ref] = tuple(row)
    return _Loop(graph, entries[0].name, rows, sliced, shared).around(inside, later, results)


def _drops(batch: Expr, walk: Walk, node: Node) -> bool:
    if node.op not in _TAKE_ONE_SAMPLE:
        return False
    before, after = walk[node.inputs[0]].shape or (), walk[node.name, 0].shape or ()
    return before[:1] == (batch,) and batch not in symbols_of(*after)


def _with_their_sizes(walk: Walk, names: set[str]) -> tuple[set[str], list[Ref]]:
    """These nodes with the constants and sizes that they use, and the tensors that all take from outside."""
    inside, taken, pending = set(names), dict[Ref, None](), sorted(names)
    while pending:
        for ref in walk.graph.nodes[pending.pop()].inputs:
            if ref[0] in inside:
                continue
            if walk[ref].depends & DATA or walk[ref].depends == WEIGHTS:
                taken[ref] = None
            else:
                inside.add(ref[0])
                pending.append(ref[0])
    return inside, list(taken)


class _Loop:
    """Its variables are the step, the count, a list for each result and each sliced tensor, and the rest."""

    def __init__(
        self, graph: Graph, owner: str, rows: Mapping[Ref, Shape], sliced: list[Ref], shared: list[Ref]
    ) -> None:
        self.graph, self.rows, self.sliced, self.shared = graph, rows, sliced, shared
        self.name = graph.unused(f"{owner}/each_sample")

    def around(self, inside: set[str], later: set[str], results: Mapping[str, Ref]) -> Graph:
        graph, outer = self.graph, self._builder(self.graph, "outside")
        count = outer.length(self.sliced[0], 0)
        empty = [self._list(outer, "TensorListReserve", ref, None, count) for ref in results.values()]
        full = [self._list(outer, "TensorListFromTensor", ref, ref, None) for ref in self.sliced]
        start = [outer.constant(0), count, *empty, *full, *self.shared]
        dtypes = list(map(outer.dtype, start))
        effects = [name for name in graph.effects if name in later]
        loop = make_node(self.name, "While", start, T=dtypes, cond="", body="")
        loop.controls = sorted({each for name in inside for each in graph.nodes[name].controls} - later)
        body = self._body(dtypes, inside, list(results.values()), effects)
        loop.bodies = {"cond": [self._test(dtypes)], "body": [body]}
        stacked = {
            key: self._list(outer, "TensorListStack", ref, (self.name, place), None)
            for place, (key, ref) in enumerate(results.items(), 2)
        }
        nodes = graph.nodes | outer.nodes | {self.name: loop}
        return assemble(
            nodes, graph.inputs, graph.outputs | stacked, [n for n in graph.effects if n not in later]
        )

    def _builder(self, graph: Graph, part: str) -> Builder:
        builder = Builder(graph, {})
        builder.owner = f"{self.name}/{part}"
        return builder

    def _list(self, builder: Builder, op: str, like: Ref, before: Ref | None, after: Ref | None) -> Ref:
        """An op on a list of the rows of `like`. Their shape stands between its other inputs."""
        inputs = filter(None, [before, self._row_shape(builder, like), after])
        attrs = {} if op == "TensorListStack" else {"shape_type": "int32"}
        return builder.add(op, *inputs, element_dtype=self.graph.dtype(like), **attrs)

    def _row_shape(self, builder: Builder, ref: Ref) -> Ref:
        return builder.constant([size if isinstance(size, int) else -1 for size in self.rows[ref]])

    def _arguments(self, dtypes: Sequence[str], part: str) -> tuple[Builder, list[Ref]]:
        names = [f"{self.name}/{part}/argument_{place}" for place in range(len(dtypes))]
        nodes = {n: make_node(n, "Placeholder", dtype=dtype) for n, dtype in zip(names, dtypes, strict=True)}
        return self._builder(Graph(nodes, {n: n for n in names}, {}), part), [(name, 0) for name in names]

    def _test(self, dtypes: Sequence[str]) -> Graph:
        builder, (step, count, *_) = self._arguments(dtypes, "cond")
        outputs = {"output_0": builder.add("Less", step, count, T="int32")}
        return Graph(builder.graph.nodes | builder.nodes, builder.graph.inputs, outputs)

    def _body(self, dtypes: Sequence[str], inside: set[str], results: list[Ref], effects: list[str]) -> Graph:
        graph, (builder, state) = self.graph, self._arguments(dtypes, "body")
        step, given = (
            state[0],
            dict(zip([*self.sliced, *self.shared], state[2 + len(results) :], strict=True)),
        )
        for ref in self.sliced:
            dtype, shape = graph.dtype(ref), self._row_shape(builder, ref)
            row = builder.add("TensorListGetItem", given[ref], step, shape, element_dtype=dtype)
            given[ref] = builder.add("ExpandDims", row, builder.constant(0), T=dtype, Tdim="int32")
        state[0] = builder.add("AddV2", step, builder.constant(1), T="int32")
        for place, ref in enumerate(results, 2):
            row = builder.add("Squeeze", ref, T=graph.dtype(ref), squeeze_dims=[0])
            state[place] = builder.add(
                "TensorListSetItem", state[place], step, row, element_dtype=graph.dtype(ref)
            )
        moved = {
            name: replace(node, controls=[each for each in node.controls if each in inside])
            for name, node in graph.nodes.items()
            if name in inside
        }
        outputs = {f"output_{place}": ref for place, ref in enumerate(state)}
        nodes = builder.graph.nodes | moved | builder.nodes
        return assemble(nodes, builder.graph.inputs, outputs, effects, given)
