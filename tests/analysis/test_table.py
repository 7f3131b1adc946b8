import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from rewrite.twins import assert_close, export, noise, only

import jupyter_varshape as vs


def network(keras):
    layers, x = keras.layers, keras.Input((None, None, 3))
    first = layers.Conv2D(8, 3, padding="same", name="first")(x)
    y = layers.BatchNormalization(name="norm")(layers.MaxPooling2D(name="shrink")(first))
    y = layers.Conv2DTranspose(4, 2, 2, name="grow")(y)
    return keras.Model(x, layers.Concatenate(name="join")([y, first]))


@pytest.fixture(scope="module", params=[keras, tf_keras], ids=["keras", "tf_keras"])
def saved(request, tmp_path_factory):
    model = network(request.param)
    inner = request.param.Model(model.input, [layer.output for layer in model.layers[1:]])
    return model, inner, export(model, (None, None, None, 3), tmp_path_factory.mktemp("table") / "model")


def test_each_layer_has_its_name_its_real_shape_and_its_costs(saved):
    source, inner, path = saved
    table = vs.load(path, "(N, H?, W?, C)").table(N=2, H=10, W=6).iloc[1:]
    tensors = [np.asarray(each) for each in inner(noise((2, 10, 6, 3)))]
    assert list(table["name"]) == [layer.name for layer in source.layers[1:]]
    assert list(table["kind"]) == [type(layer).__name__ for layer in source.layers[1:]]
    assert list(table["shape"]) == [each.shape for each in tensors]
    assert list(table["activation_bytes"]) == [each.nbytes for each in tensors]
    assert list(table["parameters"]) == [layer.count_params() for layer in source.layers[1:]]
    assert list(table["multiply_adds"]) == [2 * 60 * 27 * 8, 0, 0, 2 * 15 * 4 * 8 * 4, 0]
    assert table.attrs["totals"]["parameters"] == source.count_params()
    assert table["formula"].iloc[1] == "(N, H//2, W//2, 8)" and "H % 2 = 0" in table["condition"].iloc[-1]


def test_rows_from_the_failing_one_on_have_no_numbers(saved):
    table = vs.load(saved[2]).table(H=9, W=6).set_index("name")
    assert table.loc["grow", "shape"] == (1, 8, 6, 4) and table.loc["join", "shape"] is None


def test_a_row_per_op(saved):
    assert {"Conv2D", "MaxPool", "ConcatV2"} <= set(vs.load(saved[2]).table(level="op")["kind"])


@pytest.mark.parametrize("order", ["NCHW", "NWHC", "CHWN"])
def test_the_order_written_is_the_order_of_the_data(saved, order):
    source, _, path = saved
    model = vs.load(path, f"({', '.join(axis + '?' * (axis in 'HW') for axis in order)})")
    x, axes = noise((2, 10, 6, 3)), ["NHWC".index(axis) for axis in order]
    wanted = tf.transpose(source(x), axes)
    assert_close(only(model(x.transpose(axes))), wanted)
    assert only(model.output_shapes(N=2, H=10, W=6)) == wanted.shape
    assert "model's own order, (N, H, W, C)" in model.notes[0]


@pytest.mark.parametrize(
    "names", ["n c h w", "batch channels height width", "B Channels Rows Cols", "N c H w"]
)
def test_other_spellings_of_the_roles_mean_the_same(saved, names):
    source, _, path = saved
    n, c, h, w = names.split()
    model = vs.load(path, f"({n}, {c}, {h}?, {w}?)")
    x = noise((2, 10, 6, 3))
    assert_close(only(model(x.transpose(0, 3, 1, 2))), tf.transpose(source(x), (0, 3, 1, 2)))
    assert not model.accepts(**{w: 3})


@pytest.mark.parametrize("spec", ["(b, height?, width?, depth)", "(b, n?, w?, c)", "(N, H?, W?, h)"])
def test_a_spelling_in_doubt_takes_its_role_from_its_place(saved, spec):
    source, _, path = saved
    x = noise((2, 10, 6, 3))
    assert_close(only(vs.load(path, spec)(x)), source(x))


def test_a_layout_that_the_graph_does_not_show_is_asked_for():
    function = tf.function(tf.tanh).get_concrete_function(tf.TensorSpec([None] * 4))
    with pytest.raises(vs.SpecError, match="--model-layout"):
        vs.load(function, "(N, C, H?, W?)")
    assert vs.load(function, "(N, C, H?, W?)", model_layout="NHWC").table(C=5, H=2, W=3)["shape"][0] == (
        1,
        2,
        3,
        5,
    )


def test_time_major_data_is_never_transposed_on_a_hunch():
    def function(x):
        return tf.cumsum(x, 0)

    traced = tf.function(function).get_concrete_function(tf.TensorSpec([None, None, 3]))
    with pytest.raises(vs.SpecError, match="--model-layout"):
        vs.load(traced, "(T?, N, 3)")
    x = noise((5, 2, 3))
    assert_close(only(vs.load(traced, "(T?, N, 3)", model_layout="TNC")(x)), function(x))
