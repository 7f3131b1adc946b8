"""Numbers that Python derived from the size: a graph alone asks, and a live function shows the answer."""

import importlib

import numpy as np
import pytest
import tensorflow as tf
from networks import conv, resize_and_concat, weights, windows
from rewrite.twins import assert_same, export, freed, noise, only

import jupyter_varshape as vs

SPEC, SAVED = "(N?, H?, W?, 3)", (1, 32, 32, 3)
OTHERS = [SAVED, (2, 64, 48, 3), (1, 45, 51, 3)]


def live(function, saved=SAVED, spec=SPEC):
    return vs.load(tf.function(function, input_signature=[tf.TensorSpec(saved)]), spec, policy="generic")


def in_layer(body):
    def function(x):
        y = conv(x, (3, 3), 1, "SAME", 4)
        with tf.name_scope("doubt"):
            return body(y, *y.shape[1:3])

    return function


def flat_peak(y):
    return tf.argmax(tf.reshape(y[..., 0], [y.shape[0], -1]), 1)


DERIVED = {  # with the reading that is right
    "gram": (lambda y, h, w: tf.einsum("bijc,bijd->bcd", y, y) / (h * w), ""),
    "channels too": (lambda y, h, w: tf.reduce_sum(y * y, [1, 2, 3]) / (h * w * 4), ""),
    "variance": (lambda y, h, w: tf.reduce_sum(y * y, [1, 2]) / (h * w - 1), ""),
    "two sums": (lambda y, h, w: tf.reduce_sum(tf.reduce_sum(y * y, 1), 1) * (1 / (h * w)), ""),
    "one more": (lambda y, h, w: y * (1 / (h + 1)), ""),
    "twice": (lambda y, h, w: y + 2.0 * h, ""),
    "a spectrum of twice the length": (lambda y, h, w: tf.abs(tf.signal.rfft(y[..., 0], [2 * w])), ""),
    "root": (lambda y, h, w: y * w**-0.5, " as 1/sqrt(W)"),
    "root in ops": (lambda y, h, w: y * tf.math.rsqrt(float(h)), ""),
    "row": (lambda y, h, w: flat_peak(y) // w, ""),
    "left half": (lambda y, h, w: y[:, :, : w // 2], ""),
    "lower half": (lambda y, h, w: y[:, h // 2 :], ""),
    "last quarter": (lambda y, h, w: y[:, -(h // 4) :], ""),
    "last rows": (lambda y, h, w: y[:, h - 5 :], ""),
    "centre": (lambda y, h, w: y[:, h // 2, w // 2], ""),
    "centre crop": (lambda y, h, w: y[:, (h - 10) // 2 : (h - 10) // 2 + 10], " as centre"),
    "shift": (lambda y, h, w: tf.roll(y, [h // 2, w // 2], [1, 2]), ""),
    "pad": (lambda y, h, w: tf.pad(y, [(0, 0), (h // 2, h // 2), (0, 0), (0, 0)]), ""),
    "lengths": (lambda y, h, w: tf.reverse_sequence(y, tf.fill([y.shape[0]], w), 2, 0), ""),
    "pool": (lambda y, h, w: tf.nn.max_pool2d(y, (h, w), (h, w), "VALID"), ""),
    "up to a length": (lambda y, h, w: tf.pad(y, [(0, 0), (0, 100 - h), (0, 0), (0, 0)]), ""),
    "top": (lambda y, h, w: tf.math.top_k(y[..., 0], w // 2)[0], ""),
    "tiles": (lambda y, h, w: tf.tile(tf.reduce_mean(y, [1, 2]), [1, h]), ""),
    "steps": (
        lambda y, h, w: tf.while_loop(lambda i, _: i < h // 2, lambda i, z: (i + 1, z + 1), (0, y))[1],
        "",
    ),
    "count": (lambda y, h, w: y / tf.reduce_sum(tf.ones([h, w])), ""),
}


@pytest.mark.parametrize("name", DERIVED)
def test_a_derived_number_is_asked_about_and_the_answer_is_right(name):
    body, reading = DERIVED[name]
    with pytest.raises(vs.DoubtError) as asked:
        freed(in_layer(body), SAVED)
    assert f"adapt doubt{reading}" in [answer.line for answer in asked.value.doubts[0].answers]
    assert_same(freed(in_layer(body), SAVED, f"{SPEC}\nadapt doubt{reading}"), in_layer(body), OTHERS)


@pytest.mark.parametrize("name", DERIVED)
def test_a_live_function_shows_it_unasked(name):
    function = in_layer(DERIVED[name][0])
    assert_same(live(function), function, OTHERS)


@pytest.mark.parametrize(
    "body",
    [
        lambda y, h, w: tf.image.resize(y[:, :16] / 32, [64, 64]),
        lambda y, h, w: y[:, : int(0.3 * h), (w + 1) // 2 :] * (0.7 / min(h, w)),
    ],
)
def test_a_live_function_shows_what_stays_and_odd_formulas_too(body):
    assert_same(live(in_layer(body)), in_layer(body), OTHERS)


@pytest.mark.parametrize(
    "body",
    [
        lambda y, h, w: y * float(np.sin(h)),
        lambda y, h, w: y * 2 if h % 2 else y,
        lambda y, h, w: y + float(np.hanning(h).sum() > 20),
    ],
)
def test_what_follows_the_size_without_a_formula_holds_that_axis(body):
    model = live(in_layer(body))
    assert list(model.sizes("H")) == [32] and "the size stays" in model.changes["reason"].str.cat()
    assert_same(model, in_layer(body), [(2, 32, 45, 3)])


def test_a_line_outranks_the_probes():
    written, last = in_layer(lambda y, h, w: y[:, 31]), in_layer(lambda y, h, w: y[:, h - 1])
    assert_same(live(written, spec=f"{SPEC}\nadapt doubt"), last, OTHERS)
    assert_same(live(last, spec=f"{SPEC}\nadapt doubt"), last, OTHERS)
    assert_same(live(last, spec=f"{SPEC}\nkeep doubt"), written, OTHERS)


def test_a_function_round_a_finished_graph_proves_nothing():
    inner = tf.function(in_layer(lambda y, h, w: y / h)).get_concrete_function(tf.TensorSpec(SAVED))
    with pytest.raises(vs.DoubtError):
        live(lambda x: inner(x))


def test_all_doubts_come_at_once_and_their_lines_can_be_pasted():
    def function(x):
        for place in range(15):
            with tf.name_scope(f"layer{place}"):
                x = x / 32 + x
        return x

    with pytest.raises(vs.DoubtError) as asked:
        freed(function, SAVED)
    assert [doubt.layer for doubt in asked.value.doubts] == [f"layer{place}" for place in range(15)]
    lines = [line for line in str(asked.value).splitlines()[1:] if "adapt" not in line]
    assert_same(freed(function, SAVED, "\n".join([SPEC, *lines])), function, OTHERS)


def test_a_reading_that_was_not_offered_is_an_error():
    with pytest.raises(vs.SpecError, match="no reading 'left'"):
        freed(in_layer(DERIVED["lower half"][0]), SAVED, f"{SPEC}\nadapt doubt as left")


@pytest.mark.parametrize("name", ["upsample", "resizing", "center_crop", "Repeat", "zeros", "Size", "Shape"])
def test_a_name_decides_nothing(name):
    def function(x):
        y = conv(x, (3, 3), 2, "SAME", 4)
        with tf.name_scope("a"), tf.name_scope(name):
            y = tf.image.resize(y, [32, 32])[:, 4:28]
        with tf.name_scope("b"):
            return y / tf.cast(tf.constant(32 * 32 * 3, name=name), tf.float32) + x[:, :1, :1, :1]

    with pytest.raises(vs.DoubtError) as asked:
        freed(function, SAVED)
    assert any(doubt.text.startswith("it resizes") for doubt in asked.value.doubts)
    assert not freed(function, SAVED, f"{SPEC}\nkeep a, b").change_rows


@pytest.mark.parametrize(("package", "how"), [("keras", "live"), ("keras", "file"), ("tf_keras", "export")])
def test_a_layers_class_decides_whatever_its_name(package, how, tmp_path):
    keras = importlib.import_module(package)

    def built(size):
        x = keras.Input((size, size, 3))
        y = keras.layers.Resizing(64, 64, name="up_sampling2d")(x)
        z = keras.layers.UpSampling2D(interpolation="bilinear", name="resizing")(x)
        return keras.Model(x, keras.layers.GlobalAveragePooling2D(keepdims=True)(y * y) + z)

    source = built(32)
    if how == "file":
        source.save(source := tmp_path / "model.keras")
    elif how == "export":
        source = export(source, SAVED, tmp_path / "model")
    assert_same(vs.load(source, SPEC, policy="generic"), built(None), OTHERS)


def test_a_keras_model_may_hold_a_number_of_the_size_that_it_was_built_at():
    keras = importlib.import_module("keras")
    x = keras.Input((32, 32, 3))
    with pytest.raises(vs.DoubtError, match="1024"):
        vs.load(keras.Model(x, keras.ops.sum(x, (1, 2)) / (x.shape[1] * x.shape[2])), SPEC)


def test_a_window_that_other_pools_use_too_stays():
    def function(x):
        for _ in range(3):
            x = tf.nn.max_pool2d(x, 4, 4, "VALID")
        return x

    assert_same(freed(function, (1, 64, 64, 3)), function, [(1, 256, 128, 3)])


def window_block(x):
    _, h, w, c = x.shape
    y = tf.transpose(tf.reshape(x, [-1, h // 7, 7, w // 7, 7, c]), [0, 1, 3, 2, 4, 5])
    y = tf.reshape(y, [-1, 49, c])
    y = tf.nn.softmax(tf.matmul(y, y, transpose_b=True) + weights(49, 49)) @ y
    y = tf.transpose(tf.reshape(y, [-1, h // 7, w // 7, 7, 7, c]), [0, 1, 3, 2, 4, 5])
    return x + tf.reshape(y, [-1, h, w, c])


def two_window_stages(x):
    return window_block(tf.nn.avg_pool2d(window_block(conv(x, (4, 4), 4, "VALID", 2)), 2, 2, "VALID"))


@pytest.mark.parametrize("load", [freed, live])
@pytest.mark.parametrize("batch", [None, 1])
def test_a_stage_of_one_window_gets_more_windows(load, batch):
    model = load(two_window_stages, (batch, 56, 56, 3), SPEC)
    assert_same(model, two_window_stages, [(1, 56, 56, 3), (2, 112, 168, 3)])
    assert "where" not in model.summary


@pytest.mark.parametrize("load", [freed, live])
@pytest.mark.parametrize("drop", [lambda y: tf.unstack(y)[0], lambda y: y[0], lambda y: tf.squeeze(y, 0)])
def test_a_detector_for_one_image_runs_for_each(load, drop):
    def detector(x):
        y = conv(x, (3, 3), 2, "SAME", 5)
        found = tf.reshape(drop(y), [-1, 5])
        chosen = tf.math.top_k(found[:, 4], 3).indices
        return tf.gather(found, chosen)[None] + tf.reduce_mean(y, [1, 2])[:, None]

    model = load(detector, (1, None, None, 3), SPEC)
    assert_same(model, lambda x: tf.concat([detector(each[None]) for each in x], 0), OTHERS)
    assert only(model(noise((4, 9, 9, 3)))).shape == model.output_shapes(N=4, H=9, W=9)["output_0"]


def bert(keras, length):
    layers = keras.layers
    ids = keras.Input((length,), dtype="int32")
    x = layers.Embedding(50, 64)(ids) * 8.0
    for _ in range(2):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(2, 64)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(64)(layers.Dense(128, "gelu")(x)))
    return keras.Model(ids, layers.Dense(64, "tanh")(x[:, 0]))


@pytest.mark.parametrize("length", [8, 16, 64, 128])
def test_a_transformer_asks_nothing(length):
    def encoder(x):
        n, t, _ = x.shape
        mask = (1.0 - tf.ones([n, t, 1]) * tf.cast(x[:, None, :, 0] != 0, tf.float32))[:, None] * -10000.0
        x = x + weights(512, 128)[:t]
        q, k, v = (
            tf.transpose(tf.reshape(x @ weights(128, 128), [n, t, 2, 64]), [0, 2, 1, 3]) for _ in "qkv"
        )
        mixed = tf.nn.softmax(tf.matmul(q, k, transpose_b=True) / tf.sqrt(64.0) + mask) @ v
        x = tf.nn.gelu(tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [n, t, 128]))
        return tf.nn.gelu(x, approximate=True)[:, 0]

    assert_same(freed(encoder, (1, length, 128), "(N?, T?, 128)"), encoder, [(3, 20, 128)])


@pytest.mark.slow
@pytest.mark.parametrize("package", ["keras", "tf_keras"])
@pytest.mark.parametrize("length", [8, 64])
def test_a_keras_transformer_asks_nothing(package, length):
    assert vs.load(bert(importlib.import_module(package), length), "(N, T?)").accepts(T=100)


APPLICATIONS = """ConvNeXtTiny DenseNet121 EfficientNetB0 EfficientNetV2B0 InceptionResNetV2 InceptionV3
MobileNet MobileNetV2 MobileNetV3Small NASNetMobile ResNet50 ResNet50V2 VGG16 Xception"""


@pytest.mark.slow
@pytest.mark.parametrize("name", APPLICATIONS.split())
def test_an_application_asks_nothing(name):
    keras = importlib.import_module("keras")
    for size in 75 if "ception" in name else 32, 96, 224:
        model = getattr(keras.applications, name)(
            weights=None, include_top=False, input_shape=(size, size, 3)
        )
        graph = tf.function(model).get_concrete_function(tf.TensorSpec((1, size, size, 3)))
        larger = 2 * size if size > 32 else size  # Keras leaves other ops for a map of 1 x 1
        assert vs.load(graph, SPEC).accepts(N=2, H=larger, W=larger)


@pytest.mark.parametrize(
    "later", [lambda y: y[:, :, : y.shape[2]], lambda y: tf.zeros(y.shape), lambda y: y / (y.shape[2] // 2)]
)
def test_a_doubt_is_not_settled_by_another_and_what_follows_from_it_is_asked_too(later):
    def function(x):
        with tf.name_scope("half"):
            y = x[:, :, : x.shape[2] // 2]
        with tf.name_scope("later"):
            return tf.concat([y, later(y)], 3)

    with pytest.raises(vs.DoubtError) as asked:
        freed(function, (1, 32, 40, 3))
    lines = [doubt.answers[1].line for doubt in asked.value.doubts]
    assert lines[0] == "adapt half"
    assert_same(freed(function, (1, 32, 40, 3), "\n".join([SPEC, *lines])), function, [(2, 20, 60, 3)])


@pytest.mark.parametrize(
    ("body", "line"),
    [(lambda y, h, w: y * float(np.sin(h)), "doubt"), (lambda y, h, w: -y if h % 2 else y, "x")],
)
def test_keep_frees_an_axis_that_probes_would_hold(body, line):
    model = live(in_layer(body), spec=f"{SPEC}\nkeep {line}")
    assert_same(model, in_layer(lambda y, h, w: body(y, 32, w)), OTHERS)


def test_a_custom_keras_layer_is_traced_again():
    keras = importlib.import_module("keras")

    class Gram(keras.layers.Layer):
        def call(self, y):
            return tf.einsum("bijc,bijd->bcd", y, y) / (y.shape[1] * y.shape[2])

    model = vs.load(keras.Sequential([keras.Input(SAVED[1:]), Gram()]), SPEC)
    assert_same(model, Gram().call, OTHERS)


def test_a_looped_detector_can_be_exported(tmp_path):
    def detector(x):
        return tf.stack([tf.reduce_max(each, [0, 1]) for each in tf.unstack(conv(x, (3, 3), 2, "SAME", 5))])

    live(detector, (1, None, None, 3)).export(tmp_path / "model")
    served = tf.saved_model.load(tmp_path / "model").signatures["serving_default"]
    assert_same(lambda x: served(tf.constant(x)), detector, OTHERS)


def test_a_modules_method_is_traced_again():
    class Module(tf.Module):
        scale = tf.Variable(3.0)

        @tf.function(input_signature=[tf.TensorSpec(SAVED)])
        def __call__(self, x):
            return self.scale * x / x.shape[2]

    assert_same(vs.load(Module(), SPEC), lambda x: 3 * x / x.shape[2], OTHERS)


@pytest.mark.parametrize(
    ("body", "reading", "shapes"),
    [
        (lambda y, h, w: abs(tf.signal.fft(tf.cast(y[..., 0], tf.complex64)) / w), " as W", OTHERS),
        (lambda y, h, w: tf.pad(y, [(0, 0), (0, -h % 7), (0, 0), (0, 0)]), " as multiple of 7", OTHERS),
        (
            lambda y, h, w: tf.image.extract_patches(y, [1, h // 2, 1, 1], [1] * 4, [1] * 4, "VALID"),
            "",
            [SAVED],
        ),
    ],
)
def test_what_probes_have_no_formula_for_can_be_answered(body, reading, shapes):
    with pytest.raises(vs.DoubtError, match=f"adapt doubt{reading} "):
        freed(in_layer(body), SAVED)
    assert_same(freed(in_layer(body), SAVED, f"{SPEC}\nadapt doubt{reading}"), in_layer(body), shapes)


def test_windows_are_followed_past_a_softmax_at_a_batch_of_one():
    def function(x):
        y = windows(conv(x, (3, 3), 2, "SAME", 2), 2)
        return resize_and_concat(y, y)

    with pytest.raises(vs.DoubtError) as asked:
        freed(function, SAVED)
    spec = "\n".join([SPEC, *(doubt.answers[1].line for doubt in asked.value.doubts)])
    assert_same(freed(function, SAVED, spec), function, [(2, 64, 16, 3)])
