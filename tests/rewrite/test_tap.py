import pickle

import keras
import pytest
import tensorflow as tf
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
