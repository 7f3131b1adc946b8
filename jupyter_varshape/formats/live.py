"""A traced function of a model in memory, whose weights stay where they are."""

from collections.abc import Sequence

from jupyter_varshape.bridge.live import Traced
from jupyter_varshape.formats.source import Source, flat_graph, pick_outputs
from jupyter_varshape.graph.inline import Library, parse_ref
from jupyter_varshape.graph.nodes import make_node
from jupyter_varshape.graph.protos import GraphDef, OpDef


def from_traced(traced: Traced, outputs: Sequence[str]) -> Source:
    library = Library(GraphDef.FromString(traced.graph_def), map(OpDef.FromString, traced.op_defs))
    for name, (dtype, shape) in traced.variables.items():
        library.protos[name].op = "VarHandleOp"
        library.protos[name].attr.MergeFrom(
            make_node(name, "VarHandleOp", dtype=dtype, shape=shape).proto.attr
        )
    inputs = {
        key: (tensor, make_node(parse_ref(tensor)[0], "Placeholder", dtype=dtype, shape=shape))
        for key, (tensor, dtype, shape) in traced.inputs.items()
    }
    graph = flat_graph(library, inputs, pick_outputs(outputs, traced.outputs))
    return Source(
        traced.name,
        graph,
        library,
        captures=traced.captures,
        owner=traced.owner,
        guesses_dtypes=traced.guesses_dtypes,
    )
