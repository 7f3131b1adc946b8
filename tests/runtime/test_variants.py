"""Other graphs on a model's loaded weights."""

from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

import jupyter_varshape as vs
from jupyter_varshape.graph.nodes import make_node
from jupyter_varshape.graph.prune import assemble
from jupyter_varshape.rewrite import folding_constants

RANDOM = np.random.default_rng(0)
FIRST, SECOND = RANDOM.normal(size=(2, 3, 3, 32, 32)).astype("float32")
SCALE, X = (RANDOM.normal(size=shape).astype("float32") for shape in [32, (1, 6, 7, 32)])


def layer(x, kernel):
    return tf.nn.relu(tf.nn.conv2d(x, kernel, 1, "SAME") * SCALE + 1)


@pytest.fixture
def model(saved, monkeypatch):
    monkeypatch.setattr(folding_constants, "_ELEMENTS_AT_ONCE", 10)
    first, second = tf.Variable(FIRST), tf.Variable(SECOND.ravel())

    def network(x):
        return {"y": layer(layer(x, first), tf.reshape(second, SECOND.shape))}

    return vs.load(saved(network, (None, None, None, 32), held=[first, second]))


def named(graph, op):
    return [name for name, node in graph.nodes.items() if node.op == op]


def kernels(resolver, key):
    captured = resolver.concrete({key: X.shape}).captured_inputs
    return {id(each) for each in captured if each.shape == FIRST.shape}


def test_a_piece_shares_the_folded_weights(model, assert_same):
    graph = model.graph
    middle = make_node(named(graph, "Relu")[0], "Placeholder", dtype="float32", shape=(None, None, None, 32))
    piece = assemble(graph.nodes | {middle.name: middle}, {"middle": middle.name}, graph.outputs)
    variant = model.resolver.variant(piece)
    model(X)
    model.source.path.rename(model.source.path.with_name("gone"))
    assert_same(variant({"middle": X}), {"y": layer(X, SECOND)})
    assert kernels(variant, "middle") < kernels(model.resolver, "x")
    assert [node.op for node in variant.load().graph.nodes.values() if node.inputs] == [
        "Conv2D",
        "BiasAdd",
        "Relu",
    ]
    assert model.stats.calls == 2


def test_a_cut_through_a_folded_layer_gets_the_saved_weights(model, assert_same):
    first, second = named(model.graph, "Conv2D")
    assert_same(model(X), {"y": layer(layer(X, FIRST), SECOND)})
    variant = model.resolver.variant(replace(model.graph, outputs={"a": (first, 0), "b": (second, 0)}))
    expected = {"a": tf.nn.conv2d(X, FIRST, 1, "SAME"), "b": tf.nn.conv2d(layer(X, FIRST), SECOND, 1, "SAME")}
    assert_same(variant({"x": X}), expected)


def test_state_is_shared(saved):
    total = tf.Variable(0.0)
    model = vs.load(saved(lambda x: {"y": total.assign_add(x)}, (), total=total))
    resolvers = [model.resolver.variant(model.graph), model.resolver]
    assert [float(each({"x": 1.0})["y"]) for each in resolvers] == [1, 2]
