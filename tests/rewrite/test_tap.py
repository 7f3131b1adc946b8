import pickle

import keras
import pytest
import tensorflow as tf
import tf_keras
from rewrite.twins import assert_close, export, noise

import jupyter_varshape as vs


def classifier(shape):
    x = keras.Input(shape)
    y = keras.layers.Conv2D(4, 3, 2, "same", activation="tanh", name="low")(x)
    y = keras.layers.Conv2D(5, 3, 2, "same", activation="tanh", name="high")(y)
    return keras.Model(x, keras.layers.Dense(3, name="logits")(keras.layers.Flatten()(y)))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    model = classifier((16, 16, 3))
    return model, export(model, (1, 16, 16, 3), tmp_path_factory.mktemp("tap") / "model")


def test_cutting_off_the_head_frees_the_sizes_that_it_pinned(saved):
    source, path = saved
    whole = vs.load(path, "(N?, C, H?, W?)\n-> (N, 3)")
    body = whole.tap("low", "high")
    assert not whole.accepts(H=40, W=22) and str(body.sizes("H")) == "any size"
    assert list(body.table()["name"]) == ["x", "low", "high"]
    x = noise((2, 40, 22, 3))
    low = source.get_layer("low")(x)
    outputs = body(x.transpose(0, 3, 1, 2))
    for name, wanted in ("low", low), ("high", source.get_layer("high")(low)):
        assert_close(outputs[name], tf.transpose(wanted, [0, 3, 1, 2]))
        assert body.output_shapes(N=2, H=40, W=22)[name] == outputs[name].shape


def test_a_tap_can_be_tapped_and_pickled(saved):
    again = pickle.loads(pickle.dumps(vs.load(saved[1], "(N, H?, W?, 3)").tap("high").tap("low")))
    assert again.output_shapes(H=9, W=9) == {"low": (1, 5, 5, 4)}


def test_an_unknown_layer_lists_the_others(saved):
    with pytest.raises(vs.InputError, match=r"no layer 'hihg'.*high"):
        vs.load(saved[1]).tap("hihg")


@pytest.mark.parametrize("keras", [keras, tf_keras], ids=["keras", "tf_keras"])
def test_a_layer_with_layers_inside_gives_its_own_result(keras):
    class Block(keras.layers.Layer):
        def __init__(self):
            super().__init__(name="block")
            self.inner = keras.layers.Dense(3, name="inner")

        def call(self, x):
            return self.inner(tf.reduce_sum(x[..., None] * x[:, :, None], 3))

    layers, x = keras.layers, keras.Input((5, 6))
    made = {"att": layers.MultiHeadAttention(2, 2, name="att")(x, x)}
    made["memory"] = layers.LSTM(4, return_sequences=True, name="memory")(made["att"])
    made["block"] = Block()(made["memory"])
    made["nested"] = keras.Sequential([layers.Dense(7), layers.Dense(2)], name="nested")(made["block"])
    model, data = vs.load(keras.Model(x, layers.Dense(1)(made["nested"]))), noise((2, 5, 6))
    for name, tensor in made.items():
        assert_close(model.tap(name)(data)[name], keras.Model(x, tensor)(data))
    kinds = model.table().set_index("name")["kind"]
    assert (kinds["att"], kinds["memory"]) == ("MultiHeadAttention", "LSTM")
