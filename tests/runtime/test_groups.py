"""Grouped convolutions, which Keras saves for XLA alone, against XLA."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import jupyter_varshape as vs
from jupyter_varshape.bridge.private import uses_onednn

L = keras.layers
LAYERS = {
    "groups": (2, lambda: L.Conv2D(6, 3, groups=2)),
    "depthwise": (2, lambda: L.Conv2D(4, 3, 2, "same", groups=4)),
    "multiplier": (2, lambda: L.Conv2D(12, (3, 2), groups=4)),
    "unequal_strides": (2, lambda: L.Conv2D(4, 3, (1, 2), groups=4)),
    "dilated": (2, lambda: L.Conv2D(4, 3, dilation_rate=2, groups=4)),
    "one_dimension": (1, lambda: L.Conv1D(8, 3, groups=4)),
    "three_dimensions": (3, lambda: L.Conv3D(6, 3, groups=2)),
}


def random(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("float32")


@pytest.mark.parametrize("name", LAYERS)
def test_keras_layers_run_and_export_without_xla(tmp_path, assert_same, name):
    rank, make = LAYERS[name]
    padding = getattr(L, f"ZeroPadding{rank}D")(1)
    network = keras.Sequential([keras.Input([None] * rank + [4]), padding, make(), L.BatchNormalization()])
    network.set_weights([abs(random(*each.shape)) for each in network.weights])
    network.export(tmp_path / "saved", verbose=False)
    x = random(2, *[7, 8, 5][:rank], 4)
    expected, model = {"output_0": network(x)}, vs.load(tmp_path / "saved")
    with vs.watch() as watch:
        assert_same(model(x), expected)
        assert_same(vs.load(network)(x), expected)
    assert watch.compiles == 0
    model.export(tmp_path / "again")
    assert_same(
        tf.saved_model.load(tmp_path / "again").signatures["serving_default"](tf.constant(x)), expected
    )


def grouped(x):
    flat = tf.nn.bias_add(tf.nn.conv2d(x, random(3, 3, 1, 4), 1, "SAME"), random(4))
    return tf.nn.conv3d(flat[:, None], random(1, 3, 3, 2, 4), [1] * 5, "SAME")[:, 0]


def twice(x):
    return {"y": tf.while_loop(lambda i, _: i < 2, lambda i, x: (i + 1, grouped(x)), [0, x])[1]}


@pytest.mark.parametrize("version", [1, 2])
def test_in_a_loop(saved, saved_v1, assert_same, version):
    x, shape = random(1, 5, 6, 4), (None, None, None, 4)
    if version == 1:
        tf.compat.v1.disable_control_flow_v2()
    try:
        folder = (saved_v1 if version == 1 else saved)(twice, shape)
    finally:
        tf.compat.v1.enable_control_flow_v2()
    assert_same(vs.load(folder)(x), tf.function(twice, jit_compile=True)(x))


def test_what_only_xla_can_do_asks_for_it(saved, assert_same):
    def network(x):
        return {"y": tf.nn.conv2d_transpose(x, random(2, 2, 4, 4), tf.shape(x), 1, dilations=2)}

    folder, x = saved(network, (None, None, None, 4), jit_compile=True), random(1, 5, 6, 4)
    expected = tf.function(network, jit_compile=True)(x)
    assert_same(vs.load(folder, jit=True)(x, check=False), expected)
    if uses_onednn():
        assert_same(vs.load(folder)(x, check=False), expected)
    else:
        with pytest.raises(vs.ModelError, match="jit=True"):
            vs.load(folder)(x, check=False)
