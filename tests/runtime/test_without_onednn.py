"""New shapes run on plain kernels, and give what oneDNN gives."""

import tempfile

import numpy as np
import pytest
import tensorflow as tf

import jupyter_varshape as vs
from jupyter_varshape.bridge.private import uses_onednn

RANDOM = np.random.default_rng(0)
KERNEL, DEPTHWISE, GROUPED, BIAS = (
    RANDOM.normal(size=shape).astype("float32") for shape in [(3, 3, 4, 4), (3, 3, 4, 1), (3, 3, 2, 4), (4,)]
)


def layer(x, padding="SAME", **options):
    return tf.nn.bias_add(tf.nn.conv2d(x, KERNEL, options.pop("strides", 1), padding, **options), BIAS)


def mixed(x):
    shared = layer(tf.nn.relu6(layer(tf.pad(x, [(0, 0), (0, 1), (2, 0), (0, 0)]), "VALID", strides=2)))
    y = tf.nn.relu6(
        tf.nn.bias_add(tf.nn.depthwise_conv2d(tf.nn.relu(shared), DEPTHWISE, [1] * 4, "SAME"), BIAS)
    )
    y = tf.nn.silu(layer(tf.nn.elu(layer(y + shared, dilations=2))) + shared)
    y = tf.nn.depthwise_conv2d(tf.pad(y, [(0, 0), (0, 3), (2, 1), (0, 0)]), DEPTHWISE, [1, 2, 2, 1], "VALID")
    dense = tf.nn.gelu(tf.nn.bias_add(tf.reduce_mean(y, [1, 2]) @ KERNEL[0, 0], BIAS))
    y = tf.nn.softmax(y @ tf.transpose(y, [0, 1, 3, 2]) * 0.001) @ y
    y *= tf.tanh(tf.nn.softplus(y))
    return {"z": y, "a": shared, "dense": dense, "groups": tf.nn.conv2d(y, GROUPED, 1, "SAME") + BIAS}


def only_onednn(x):
    return {"y": tf.nn.conv3d(layer(x)[:, None], KERNEL[None], [1] * 5, "SAME", dilations=[1, 1, 2, 2, 1])}


def test_new_shapes_give_what_the_function_gives():
    for function, is_plain in [(mixed, True), (only_onednn, False)][: 1 + uses_onednn()]:
        serve = tf.function(function, [tf.TensorSpec([None, None, None, 4])], autograph=False)
        with tempfile.TemporaryDirectory() as folder:
            tf.saved_model.save(tf.Module(), folder, serve.get_concrete_function())
            model = vs.load(folder, "(N, H?, W?, 4)")
            for size in [(9, 12), (20, 7), (1500, 70)]:
                x = RANDOM.normal(size=(2, *size, 4)).astype("float32")
                found = model(x)
                for key, truth in serve(x).items():
                    np.testing.assert_allclose(found[key], truth, atol=1e-4 * np.abs(truth).max())
        assert bool(model.resolver._generic.function.without_onednn) == (is_plain and uses_onednn())


def test_errors_and_gradients_are_as_usual():
    model = vs.load(tf.function(lambda x: layer(x, "VALID"), [tf.TensorSpec([None, None, None, 4])]))
    with pytest.raises(vs.ModelError, match=r"cannot run .* at \S*(Conv2D|BiasAdd)"):
        model(np.zeros((1, 1, 1, 4), "float32"), check=False)
    x = tf.ones([1, 9, 9, 4])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = vs.load(tf.function(layer, [tf.TensorSpec([None, None, None, 4])]))(x)["output_0"]
    np.testing.assert_allclose(tape.gradient(y, x)[0, 4, 4], KERNEL.sum((0, 1, 3)), rtol=1e-4)
