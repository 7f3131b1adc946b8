"""Work that is the same for every call, done once. The graph computes the same afterwards, up to rounding."""

from dataclasses import replace

from jupyter_varshape.graph.emit import GRADIENT
from jupyter_varshape.graph.inline import Library
from jupyter_varshape.graph.nodes import Graph, Ref, constant
from jupyter_varshape.graph.prune import edited
from jupyter_varshape.rewrite.folding_constants import NUMBERS, fold_constants
from jupyter_varshape.rewrite.folding_layers import fold_scales
from jupyter_varshape.rewrite.folding_padding import fold_padding
from jupyter_varshape.rewrite.folding_values import Value, Values

_LARGEST_INLINE_INTEGERS = 64


def fold(graph: Graph, values: Values, library: Library) -> Graph:
    """`values` has those of some Placeholders, before as after."""
    graph = fold_scales(fold_constants(_without_identities(graph), values, library), values)
    small = {name: values[name].array() for name in graph.nodes if _belongs_inline(values.get(name))}
    return fold_padding(edited(graph, map(constant, small, small.values())))


def _belongs_inline(value: Value | None) -> bool:
    """TensorFlow's optimiser needs to see axes, shapes and scalars, but copies all that it sees."""
    if value is None or value.dtype.name not in NUMBERS:
        return False
    return value.size <= (1 if value.dtype.is_floating else _LARGEST_INLINE_INTEGERS)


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
        if node.op in ("Identity", "IdentityN") and not node.controls and GRADIENT not in node.proto.attr:
            aliases |= {(node.name, place): ref for place, ref in enumerate(node.inputs)}
    return edited(graph, nodes, aliases)
