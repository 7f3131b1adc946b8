"""A damaged graph runs, or ends in one of our own errors."""

from contextlib import suppress

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import jupyter_varshape as vs

OPS = [
    "Conv2D",
    "Relu",
    "Const",
    "VarHandleOp",
    "NoSuchOp",
    "Mul",
    "HashTableV2",
    "Pad",
    "BiasAdd",
    "Squeeze",
]
X = np.ones((1, 5, 5, 4), "float32")


def graph_def():
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [None, None, None, 4], "x")
        for depth in 2, 4:
            x = tf.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)])
            x = tf.nn.conv2d(x, np.ones((3, 3, depth, 4), "float32"), 1, "VALID")
            x = tf.nn.bias_add(x, tf.range(4.0)) * 0.5
        tf.identity(x, "y")
    return graph.as_graph_def()


def damage(node, kind, choice):
    if kind == "input" and node.input:
        del node.input[choice % len(node.input)]
    elif kind == "attribute" and node.attr:
        del node.attr[sorted(node.attr)[choice % len(node.attr)]]
    elif kind == "op":
        node.op = OPS[choice]
    elif kind == "shape" and "value" in node.attr:
        node.attr["value"].tensor.tensor_shape.dim.add(size=choice)
    elif kind == "order":
        node.input.reverse()


def run(graph):
    model = vs.load(graph, outputs="y")
    return model.resolver(dict.fromkeys(model.graph.inputs, X))


KINDS = st.sampled_from(["input", "attribute", "op", "shape", "order"])


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.integers(0, 99), KINDS, st.integers(0, 9)), min_size=1, max_size=3))
@pytest.mark.damaged
def test_random_damage(changes):
    graph = graph_def()
    for place, kind, choice in changes:
        damage(graph.node[1 + place % (len(graph.node) - 1)], kind, choice)
    with suppress(vs.VarshapeError):
        run(graph)


def test_an_enormous_constant():
    graph = graph_def()
    factor = next(node for node in graph.node if node.name == "mul/y")
    for size in 10**15, 1, 1, 1:
        factor.attr["value"].tensor.tensor_shape.dim.add(size=size)
    with pytest.raises(vs.ModelError, match="do not fit in memory"):
        run(graph)
