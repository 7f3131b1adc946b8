"""Padding that is an op of its own, taken into the convolution after it."""

from jupyter_varshape.graph.nodes import Graph
from jupyter_varshape.graph.prune import edited
from jupyter_varshape.graph.values import array_of


def fold_padding(graph: Graph, op: str = "Conv2D") -> Graph:
    """A Pad and a "VALID" convolution become one that pads by itself, without a padded copy of its input."""
    nodes = []
    for layer in graph.nodes.values():
        if layer.op != op or layer.attr("padding") != "VALID":
            continue
        pad = graph.nodes[layer.inputs[0][0]]
        given = graph.nodes[pad.inputs[1][0]] if pad.op == "Pad" and not pad.controls else None
        amounts = array_of(given.attr("value")) if given and given.op == "Const" else None
        if amounts is None or amounts.shape != (4, 2):
            continue
        if not amounts[[0, 1 if layer.channels_first else 3]].any():
            inputs = [pad.inputs[0], layer.inputs[1]]
            nodes.append(
                layer.changed(inputs, padding="EXPLICIT", explicit_paddings=amounts.ravel().tolist())
            )
    return edited(graph, nodes)


def for_plain_kernels(graph: Graph) -> Graph:
    """Unlike oneDNN's, the CPU's own depthwise kernel can pad by any amounts."""
    return fold_padding(graph, "DepthwiseConv2dNative")
