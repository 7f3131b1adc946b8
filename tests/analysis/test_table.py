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


@pytest.mark.parametrize("keras", [keras, tf_keras], ids=["keras", "tf_keras"])
def test_kinds_are_the_layers_and_not_their_last_ops(keras, tmp_path):
    layers = keras.layers
    stack = [
        layers.Embedding(9, 4, name="a"),
        layers.Rescaling(0.5, 1, name="b"),
        layers.UpSampling1D(),
        layers.LayerNormalization(),
        layers.Dropout(0.5),  # Keras 3 leaves no op of it
        layers.GlobalAveragePooling1D(),
    ]
    model = keras.Sequential([keras.Input((None,)), *stack])
    kinds = list(vs.load(export(model, (None, None), tmp_path / "model")).table()["kind"])
    wanted = [type(layer).__name__ for layer in stack]
    assert kinds[1:] == [kind for kind in wanted if keras is tf_keras or kind != "Dropout"]


def test_dropout_under_a_learning_phase_is_one_row(shared):
    table = vs.load(shared / "models/unet_pancreatic").table()
    assert list(table["kind"][table["name"].str.startswith("dropout")]) == ["Dropout"] * 7


@pytest.mark.parametrize("level", ["layer", "op"])
def test_a_layer_that_only_sizes_reach_has_a_row_if_it_can_be_blamed(level, tmp_path):
    class Embed(keras.layers.Layer):
        def __init__(self):
            super().__init__(name="embed")
            self.tokens = keras.layers.Embedding(9, 4, name="tokens")
            self.positions = keras.layers.Embedding(512, 4, name="positions")

        def call(self, ids):
            return self.tokens(ids) + self.positions(tf.range(tf.shape(ids)[1]))

    source = keras.Sequential([keras.Input((None,)), Embed(), keras.layers.Dense(2)])
    model = vs.load(export(source, (None, None), tmp_path / "model"), "(N, T?)")
    [row] = [row for row in model.rows(level, T=100) if row.condition]
    assert (row.shape, row.parameters, row.condition) == ((100, 4), 512 * 4, "T <= 512")
    assert level == "op" or (row.name, row.kind) == (model.check(T=600).layer, "Embedding")


def test_a_row_shows_only_the_tightest_of_its_bounds(tmp_path):
    source = keras.Sequential([keras.Input((None, None, 3)), keras.layers.Conv2D(1, 3)])
    assert (
        vs.load(export(source, (None, None, None, 3), tmp_path / "m")).rows()[-1].condition
        == "H >= 3, W >= 3"
    )


def test_a_resize_shows_only_a_size_that_it_gives(saved):
    model = vs.load(saved[2], "(N, H?, W?, C)\npreprocess Resize(longer=256)")
    [usual, other] = (
        {row.name: row.shape for row in model.rows(**sizes)} for sizes in ({}, {"H": 64, "W": 64})
    )
    assert (usual["Resize(longer=256)"], other["Resize(longer=256)"]) == ((256, 256, 3), None)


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
