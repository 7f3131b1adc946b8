"""Work that is the same for every call, done once. The graph computes the same afterwards, up to rounding."""

from dataclasses import replace

import numpy as np

from jupyter_varshape.graph.inline import Library
from jupyter_varshape.graph.nodes import Graph, Ref, constant
from jupyter_varshape.graph.prune import edited
from jupyter_varshape.rewrite.folding_constants import Values, fold_constants
from jupyter_varshape.rewrite.folding_layers import fold_padding, fold_scales

_LARGEST_INLINE_INTEGERS = 64


def fold(graph: Graph, weights: Values, library: Library) -> tuple[Graph, Values]:
    """`weights` has the values of some Placeholders, before as after."""
    values = dict(weights)
    graph = fold_constants(_without_identities(graph), values, library)
    graph = fold_padding(fold_scales(graph, values), values)
    values = {name: value for name, value in values.items() if name in graph.nodes}
    inline = [constant(name, values.pop(name)) for name in list(values) if _belongs_inline(values[name])]
    return edited(graph, inline), values


def _belongs_inline(value: np.ndarray) -> bool:
    """TensorFlow's optimiser needs to see axes, shapes and scalars, but copies all that it sees."""
    return value.size <= (_LARGEST_INLINE_INTEGERS if value.dtype.kind in "iub" else 1)


def _without_identities(graph: Graph) -> Graph:
    """Calls leave these behind, and they would part a layer from the next."""
    idle = {name for name, node in graph.nodes.items() if node.op == "NoOp" and not node.controls}
    nodes = []
    aliases: dict[Ref, Ref] = {}
    for node in graph.nodes.values():
        if not idle.isdisjoint(node.controls):
            node = replace(node, controls=[name for name in node.controls if name not in idle])
            nodes.append(node)
        # IdentityN waits for all its inputs, which matters only in the branches of TensorFlow 1.
        if node.op in ("Identity", "IdentityN") and not node.controls:
            aliases |= {(node.name, place): ref for place, ref in enumerate(node.inputs)}
    return edited(graph, nodes, aliases)
