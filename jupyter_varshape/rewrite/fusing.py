"""A convolution, its bias and its activation as one op, for where TensorFlow's optimiser does not do that."""

from dataclasses import replace

from jupyter_varshape.graph.nodes import Graph, Node, Ref
from jupyter_varshape.graph.protos import NodeDef
from jupyter_varshape.graph.prune import edited
from jupyter_varshape.graph.values import write_attr
from jupyter_varshape.rewrite.folding_layers import sole_followers
from jupyter_varshape.rewrite.folding_padding import for_plain_kernels

_ACTIVATIONS = ("Relu", "Relu6", "Elu")


def fuse_convolutions(graph: Graph) -> Graph:
    """For a channels-last graph in float32. The fused op has the convolution's name, and no gradient."""
    graph = for_plain_kernels(graph)
    followers = {name: node for name, node in sole_followers(graph).items() if not node.controls}
    nodes: list[Node] = []
    aliases: dict[Ref, Ref] = {}
    for layer in graph.nodes.values():
        bias = followers.get(layer.name)
        if layer.op == "Conv2D" and bias and bias.op == "BiasAdd" and bias.inputs[0][0] == layer.name:
            after = followers.get(bias.name)
            chain = [bias, after] if after and after.op in _ACTIVATIONS else [bias]
            proto = NodeDef(attr=layer.proto.attr)
            proto.attr["TArgs"].CopyFrom(write_attr("list(type)", ["float32"]))
            proto.attr["num_args"].CopyFrom(write_attr("int", 1))
            proto.attr["fused_ops"].CopyFrom(write_attr("list(string)", [node.op for node in chain]))
            nodes.append(
                replace(layer, op="_FusedConv2D", inputs=[*layer.inputs, bias.inputs[1]], proto=proto)
            )
            aliases[chain[-1].name, 0] = layer.name, 0
    return edited(graph, nodes, aliases)
