"""What stands round a convolution or a matrix product, taken into it, so that TensorFlow fuses the rest."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np
import tensorflow as tf

from jupyter_varshape.graph.emit import GRADIENT
from jupyter_varshape.graph.nodes import Graph, Node, Ref, make_node
from jupyter_varshape.graph.prune import edited
from jupyter_varshape.rewrite.folding_values import Value, Values, key_of

_Affine: TypeAlias = tuple[np.ndarray | float, np.ndarray | float]  # x * scale + shift, by channel
_RANKS = {"Conv2D": 4, "DepthwiseConv2dNative": 4, "Conv2DBackpropInput": 4, "Conv3D": 5, "MatMul": 2}
_LARGEST_SCALED = 2**26  # elements. While a kernel is scaled, it exists twice.
_BATCH_NORMS = frozenset(["FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3"])


@dataclass(frozen=True)
class _Layout:
    """Of a layer's output."""

    rank: int
    channels: int
    channels_first: bool

    def vector(self, value: np.ndarray) -> np.ndarray | None:
        """`value` by channel, if broadcasting it against the output does nothing else."""
        if value.ndim > self.rank or value.size not in (1, self.channels):
            return None
        shape = (1,) * (self.rank - value.ndim) + value.shape
        is_by_channel = shape[1 if self.channels_first else -1] == value.size
        return value.ravel().astype(np.float64) if is_by_channel else None


def fold_scales(graph: Graph, values: Values) -> Graph:
    """A layer and the batch norm, biases and factors after it become that layer and one BiasAdd."""
    followers = sole_followers(graph)
    nodes: list[Node] = []
    aliases: dict[Ref, Ref] = {}
    readers = Counter(name for node in graph.nodes.values() for name, _ in node.inputs)
    for layer in graph.nodes.values():
        kernel = values.get(layer.inputs[1][0]) if layer.op in _RANKS else None
        if kernel is None or len(kernel.shape) != _RANKS[layer.op] or kernel.size > _LARGEST_SCALED:
            continue
        if (dtype := kernel.dtype.name) not in ("float32", "float64"):
            continue
        channel_shape = _channel_shape(layer, kernel.shape)
        layout = _Layout(len(kernel.shape), int(np.prod(channel_shape)), layer.channels_first)
        chain, scale, shift = _affine_chain(layer, layout, followers, values)
        if all(node.op in ("BiasAdd", "Squeeze") for node in chain) and len(chain) < 2:
            continue
        factors, bias = scale.reshape(channel_shape).astype(dtype), shift.astype(dtype)
        if not (np.isfinite(factors).all() and np.isfinite(bias).all()):
            continue
        if (factors != 1).any():
            key = key_of(kernel.key, str(channel_shape).encode(), factors.tobytes())
            nodes.append(values.hold(f"{layer.name}/folded_kernel", key, partial(_scaled, kernel, factors)))
            readers[layer.inputs[1][0]] -= 1
            if not readers[layer.inputs[1][0]]:
                kernel.release()
            layer = layer.changed([layer.inputs[0], (nodes[-1].name, 0), *layer.inputs[2:]])
        key = key_of(dtype.encode(), bias.tobytes())
        held = values.hold(f"{layer.name}/folded_bias", key, partial(tf.constant, bias))
        last = make_node(
            f"{layer.name}/folded_BiasAdd",
            "BiasAdd",
            [(layer.name, 0), (held.name, 0)],
            T=dtype,
            data_format="NCHW" if layout.channels_first else "NHWC",
        )
        nodes += [layer, held, last]
        for squeeze in (node for node in chain if node.op == "Squeeze"):
            last = replace(squeeze, name=f"{squeeze.name}/folded", inputs=[(last.name, 0)])
            nodes.append(last)
        aliases[chain[-1].name, 0] = last.name, 0
    return edited(graph, nodes, aliases)


def _scaled(kernel: Value, factors: np.ndarray) -> tf.Tensor:
    return kernel.tensor() * factors


def sole_followers(graph: Graph) -> dict[str, Node]:
    """For each node whose first output goes to one place and that has no other use, the node there."""
    uses = Counter([*graph.effects, *(name for name, _ in graph.outputs.values())])
    followers: dict[str, Node] = {}
    for node in graph.nodes.values():
        uses.update([*node.controls, *(name for name, _ in node.inputs)])
        followers |= {name: node for name, index in node.inputs if index == 0}
    return {name: node for name, node in followers.items() if uses[name] == 1}


def _channel_shape(layer: Node, kernel: tuple[int, ...]) -> tuple[int, ...]:
    """How the output's channels lie along the kernel's last axes."""
    if layer.op == "DepthwiseConv2dNative":
        return kernel[-2:]
    is_transposed = layer.op == "Conv2DBackpropInput" or layer.attr("transpose_b")
    return (kernel[-2], 1) if is_transposed else kernel[-1:]


def _affine_chain(
    layer: Node, layout: _Layout, followers: dict[str, Node], values: Values
) -> tuple[list[Node], np.ndarray, np.ndarray]:
    """The nodes after `layer` that only scale and shift its channels, and what they come to."""
    chain = [layer]
    scale, shift = np.ones(layout.channels), np.zeros(layout.channels)
    while (node := followers.get(chain[-1].name)) and not node.controls and GRADIENT not in node.proto.attr:
        if node.op == "Squeeze":  # as after a 1-D convolution
            axes = {axis % layout.rank for axis in node.attr("squeeze_dims")}
            if not axes or axes & ({0, 1} if layout.channels_first else {layout.rank - 1}):
                break
            layout = replace(layout, rank=layout.rank - len(axes))
        else:
            with np.errstate(all="ignore"):
                if (step := _affine(node, chain[-1].name, layout, values)) is None:
                    break
                scale, shift = scale * step[0], shift * step[0] + step[1]
        chain.append(node)
    return chain[1:], scale, shift


def _affine(node: Node, source: str, layout: _Layout, values: Values) -> _Affine | None:
    others = [values.get(name) for name, _ in node.inputs if name != source]
    given = [value.array() for value in others if value and value.size <= layout.channels]
    if not given or len(given) != len(others):
        return None
    comes_first = node.inputs[0][0] == source
    if node.op == "BiasAdd" or node.op in _BATCH_NORMS:
        if not comes_first or node.channels_first != layout.channels_first or node.attr("is_training"):
            return None
        if any(value.shape != (layout.channels,) for value in given):
            return None
        if node.op == "BiasAdd":
            return 1.0, given[0]
        gamma, beta, mean, variance = (value.astype(np.float64) for value in given)
        factor = gamma / np.sqrt(variance + node.attr("epsilon"))
        return factor, beta - mean * factor
    if (vector := layout.vector(given[0])) is None:
        return None
    match node.op:
        case "Add" | "AddV2":
            return 1.0, vector
        case "Sub":
            return (1.0, -vector) if comes_first else (-1.0, vector)
        case "Mul":
            return vector, 0.0
        case "RealDiv" if comes_first:
            return 1 / vector, 0.0
    return None
