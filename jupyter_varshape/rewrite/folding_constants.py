"""Whatever follows from constants and weights alone, computed ahead."""

from typing import TypeAlias

import numpy as np
import tensorflow as tf

from jupyter_varshape.bridge.session import session_of
from jupyter_varshape.graph.emit import emit
from jupyter_varshape.graph.inline import Library
from jupyter_varshape.graph.nodes import Graph, Node, Ref, make_node
from jupyter_varshape.graph.prune import assemble, edited
from jupyter_varshape.graph.values import array_of

Values: TypeAlias = dict[str, np.ndarray]  # by the name of the Placeholder that stands for each

_NUMBERS = frozenset("bool float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64".split())
_NEVER_CONSTANT = frozenset(["Switch", "Merge", "Enter", "Exit", "NextIteration", "LoopCond", "StopGradient"])


def hold(name: str, value: np.ndarray, values: Values) -> Node:
    values[name] = value
    return make_node(name, "Placeholder", dtype=value.dtype.name)


def fold_constants(graph: Graph, values: Values, library: Library) -> Graph:
    """Each numeric constant, given or computed, becomes a Placeholder with its value in `values`."""
    known = {name for name in values if name in graph.nodes and graph.nodes[name].dtype() in _NUMBERS}
    literals, computed = [], set()
    for node in graph.nodes.values():
        if node.op == "Const" and not node.controls and node.dtype() in _NUMBERS:
            literals.append(hold(node.name, np.asarray(array_of(node.attr("value"))), values))
            known.add(node.name)
        elif node.inputs and all(name in known for name, _ in node.inputs) and _is_pure(node):
            computed.add(node.name)
            known.add(node.name)
    graph = edited(graph, literals)
    used = [ref for node in graph.nodes.values() if node.name not in computed for ref in node.inputs]
    wanted = {f"{ref[0]}:{ref[1]}": ref for ref in [*used, *graph.outputs.values()] if ref[0] in computed}
    nodes = []
    aliases: dict[Ref, Ref] = {}
    for text, value in _evaluate(assemble(graph.nodes, {}, wanted), values, library).items():
        name, index = wanted[text]
        nodes.append(hold(f"{name}/folded_{index}", np.asarray(value), values))
        aliases[name, index] = nodes[-1].name, 0
    return edited(graph, nodes, aliases)


def _is_pure(node: Node) -> bool:
    return (
        node.definition is not None
        and not (node.definition.stateful or node.controls or node.bodies or node.op in _NEVER_CONSTANT)
        and all(dtype in _NUMBERS for _, _, dtype in node.outputs())
    )


def _evaluate(graph: Graph, values: Values, library: Library) -> Values:
    if not graph.outputs:
        return {}
    feeds = {f"{name}:0": values[name] for name in graph.nodes if name in values}
    try:
        with session_of(emit(graph, library)) as session:
            return dict(session.run({text: text for text in graph.outputs}, feeds))
    except (tf.errors.OpError, ValueError):
        # Perhaps an op that only the model's own device has. If not, the call will tell what is wrong.
        return {}
