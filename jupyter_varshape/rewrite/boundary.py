"""A graph's inputs and outputs as the user declared them: in the user's order, and with open axes open."""

from collections.abc import Sequence

import numpy as np

from jupyter_varshape.analysis.analysis import Analysis
from jupyter_varshape.analysis.lengths import lengths_of
from jupyter_varshape.graph.nodes import Graph, Node, Ref, constant, make_node
from jupyter_varshape.graph.prune import assemble


def as_declared(graph: Graph, analysis: Analysis) -> Graph:
    nodes: dict[str, Node] = {}

    def transpose(name: str, source: Ref, dtype: str, order: Sequence[int]) -> None:
        nodes[f"{name}/order"] = constant(f"{name}/order", np.array(order, np.int32))
        nodes[name] = make_node(name, "Transpose", [source, (f"{name}/order", 0)], T=dtype, Tperm="int32")

    inputs, outputs = dict(graph.inputs), dict(graph.outputs)
    for key, name in graph.inputs.items():
        given, dtype = analysis.declared.inputs[key], graph.dtype((name, 0))
        fed = inputs[key] = graph.unused(f"{name}_declared") if given.is_transposed else name
        nodes[fed] = make_node(fed, "Placeholder", dtype=dtype, shape=lengths_of(given.shape))
        if given.is_transposed:
            transpose(name, (fed, 0), dtype, given.order)
    nodes |= {name: node for name, node in graph.nodes.items() if name not in nodes}
    for place, (key, order) in enumerate(analysis.transposes.items()):
        name = graph.unused(f"{outputs[key][0]}/declared_{place}")
        transpose(name, outputs[key], graph.dtype(outputs[key]), order)
        outputs[key] = name, 0
    return assemble(nodes, inputs, outputs, graph.effects)
