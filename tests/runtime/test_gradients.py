"""Gradients against those of the function that the model was made of."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import jupyter_varshape as vs
from jupyter_varshape.analysis.memory.onednn import onednn_is_on

X = tf.constant([[0.3, -1.2], [2.6, 0.1]])
WEIGHT = tf.Variable([2.0, 3.0])


@tf.custom_gradient
def straight_through(x):
    return tf.round(x), lambda dy: dy


@tf.custom_gradient
def remembering(x):
    inner, unused = tf.exp(x), tf.sin(x)
    return inner + 1, lambda dy: dy * inner * unused * x


@tf.custom_gradient
def weighted(x):
    return x * WEIGHT, lambda dy, variables: (-dy * variables[0], [tf.reduce_sum(dy, 0)])


def overridden(x):
    with tf.compat.v1.get_default_graph().gradient_override_map({"Round": "Identity"}):
        return tf.round(x) * x


def looped(x):
    return tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, straight_through(y) * x), [0, x])[1]


def grouped(x):
    maps = tf.nn.conv2d(x[:, None, None], tf.ones([1, 1, 1, 2]), 1, "SAME")
    return straight_through(maps)[:, 0, 0]


NETWORKS = {
    "straight_through": lambda x: straight_through(x) + x,
    "remembering": lambda x: remembering(tf.function(remembering)(x * 0.1) * 0.5),
    "weighted": lambda x: weighted(x) * WEIGHT,
    "swish": lambda x: tf.nn.silu(x * WEIGHT),
    "overridden": overridden,
    "looped": looped,
    "branched": lambda x: tf.cond(x[0, 0] > 0, lambda: straight_through(x), lambda: x * 2),
    "grouped": grouped,
}


def gradient(function, of=X):
    with tf.GradientTape() as tape:
        tape.watch(X)
        y = function(X)["y"]
    return {"y": y, "gradient": tape.gradient(y, of)}


@pytest.mark.parametrize("is_live", [False, True])
@pytest.mark.parametrize("name", NETWORKS)
def test_custom_gradients(saved, tmp_path, assert_same, name, is_live):
    if name == "grouped" and not onednn_is_on():
        pytest.skip("TensorFlow's own kernel has no gradient for groups")

    def network(x):
        return {"y": NETWORKS[name](x)}

    function = tf.function(network, [tf.TensorSpec([None, 2])], autograph=False)
    model = vs.load(function if is_live else saved(network, (None, 2), weight=WEIGHT))
    expected = gradient(function)
    assert_same(model(X), {"y": expected["y"]})
    for form in model, model.concrete(N=2), tf.function(model, autograph=False):
        assert_same(gradient(form), expected)
    if is_live and name == "weighted":
        assert_same(gradient(model, WEIGHT), gradient(function, WEIGHT))
    model.export(tmp_path / "again")
    exported = tf.saved_model.load(str(tmp_path / "again"))
    if name in ("looped", "branched", "grouped"):
        assert_same(exported(X), {"y": expected["y"]})
        with pytest.raises(LookupError, match="cannot be exported"):
            gradient(exported)
    else:
        assert_same(gradient(exported), expected)


def test_a_live_models_variables_get_their_gradients():
    network = keras.Sequential([keras.Input((2,)), keras.layers.Dense(3, "tanh"), keras.layers.Dense(1)])
    model, found = vs.load(network), []
    for function in network, lambda x: model(x)["output_0"]:
        with tf.GradientTape() as tape:
            y = function(X)
        found.append(tape.gradient(y, network.trainable_variables))
    for expected, ours in zip(*found, strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-5)


def test_swish_in_a_freed_channels_first_model(saved, assert_same):
    kernel, x = (
        tf.Variable(tf.reshape(tf.range(9.0), [1, 1, 3, 3]) / 9),
        tf.random.stateless_normal([1, 3, 3, 3], [0, 0]),
    )
    folder = saved(
        lambda x: {"y": tf.nn.silu(tf.nn.conv2d(x, kernel, 1, "SAME", "NCHW"))},
        (None, 3, 8, 8),
        kernel=kernel,
    )
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        ours = vs.load(folder, "(N, C, H?, W?)")(x)["y"]
        expected = tf.nn.silu(tf.einsum("nchw,cd->ndhw", x, kernel[0, 0]))
    assert_same({"dx": tape.gradient(ours, x)}, {"dx": tape.gradient(expected, x)})
