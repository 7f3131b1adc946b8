"""Grouped convolutions in forms that run without XLA, which Keras relies on for them.

A CPU has no kernel for a grouped Conv3D. It has one for a grouped Conv2D, but TensorFlow fuses that with the
BiasAdd after it into an op that refuses groups. A GPU needs none of this, and would be slower for it.
"""

from collections import defaultdict
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.graph.nodes import Graph, Node, Ref, constant, make_node
from jupyter_varshape.graph.prune import edited
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import RULES, Result
from jupyter_varshape.symbolic.expr import symbol

_CONVOLUTIONS = ("Conv2D", "Conv3D")
_Seen: TypeAlias = dict[Node, set[tuple[Any, ...]]]  # the input's channels, then the kernel's shape


def with_plain_groups(graph: Graph) -> Graph:
    """The same graph, if it has none."""
    if not any(node.op in _CONVOLUTIONS for node in graph.all_nodes()):
        return graph
    seen: _Seen = defaultdict(set)

    def note(op: Op) -> Result:
        shape, kernel = (tensor.shape for tensor in op.tensors)
        if shape and kernel:
            seen[op.node].add((shape[1 if op.attr("data_format").startswith("NC") else -1], *kernel))
        return RULES[op.node.op](op)

    shapes = {key: _symbolic(key, graph.nodes[name].attr("shape")) for key, name in graph.inputs.items()}
    Walk(graph, shapes, rules=dict.fromkeys(_CONVOLUTIONS, note))
    return _rewritten(graph, seen)


def _symbolic(key: str, shape: tuple[int | None, ...] | None) -> Any:
    return shape and tuple(symbol(f"{key}[{i}]") if size is None else size for i, size in enumerate(shape))


def _rewritten(graph: Graph, seen: _Seen) -> Graph:
    nodes: list[Node] = []
    has_frames = any(node.op in ("Enter", "RefEnter") for node in graph.nodes.values())
    for node in graph.nodes.values():
        if node.bodies:
            bodies = {attr: [_rewritten(body, seen) for body in each] for attr, each in node.bodies.items()}
            nodes += [replace(node, bodies=bodies)] if bodies != node.bodies else []
        elif node.op in _CONVOLUTIONS:
            # In a TensorFlow 1 loop, a node without inputs would lie outside the loop.
            nodes += [
                replace(each, controls=[node.inputs[1][0]]) if has_frames and not each.inputs else each
                for each in _plain(node, seen[node])
            ]
    return edited(graph, nodes) if nodes else graph


def _plain(node: Node, sizes: set[tuple[Any, ...]]) -> list[Node]:
    """The nodes that stand in for the convolution, if it needs any. The last has its name."""
    if len(sizes) != 1 or not all(isinstance(size, int) and size for size in next(iter(sizes))):
        return _unfused(node) if node.op == "Conv2D" else []
    [(channels, *window, depth, filters)] = sizes
    groups = channels // depth
    if groups < 2 or channels % depth or filters % groups:
        return []
    if node.op == "Conv3D":
        return _by_group(node, groups)
    is_simple = set(node.attr("dilations")) == {1} and node.attr("strides")[1] == node.attr("strides")[2]
    if depth == 1 and is_simple and node.attr("data_format") == "NHWC" and "float" in node.attr("T"):
        return _depthwise(node, [*window, groups, filters // groups])
    return _unfused(node)


def _unfused(node: Node) -> list[Node]:
    """The optimiser would drop an Identity."""
    inner = replace(node, name=f"{node.name}/grouped")
    return [inner, make_node(node.name, "EnsureShape", [(inner.name, 0)], T=node.attr("T"), shape=[None] * 4)]


def _depthwise(node: Node, kernel_shape: list[int]) -> list[Node]:
    shape = constant(f"{node.name}/depthwise_shape", np.array(kernel_shape, "int32"))
    inputs = [node.inputs[1], (shape.name, 0)]
    kernel = make_node(f"{node.name}/depthwise_kernel", "Reshape", inputs, T=node.attr("T"))
    attrs = {name: node.attr(name) for name in ("T", "strides", "padding", "explicit_paddings")}
    layer = make_node(node.name, "DepthwiseConv2dNative", [node.inputs[0], (kernel.name, 0)], **attrs)
    return [shape, kernel, replace(layer, controls=node.controls)]


def _by_group(node: Node, groups: int) -> list[Node]:
    name, dtype = node.name, node.attr("T")
    last = constant(f"{name}/last_axis", np.array(-1, "int32"))
    axis = constant(f"{name}/channel_axis", np.array(node.attr("data_format").index("C"), "int32"))

    def split(what: str, along: Node, source: Ref) -> Node:
        return make_node(f"{name}/{what}", "Split", [(along.name, 0), source], T=dtype, num_split=groups)

    maps, kernels = split("maps", axis, node.inputs[0]), split("kernels", last, node.inputs[1])
    parts = [
        replace(node, name=f"{name}/group_{group}", inputs=[(maps.name, group), (kernels.name, group)])
        for group in range(groups)
    ]
    joined = make_node(name, "ConcatV2", [(each.name, 0) for each in [*parts, axis]], T=dtype, N=groups)
    return [last, axis, maps, kernels, *parts, joined]
