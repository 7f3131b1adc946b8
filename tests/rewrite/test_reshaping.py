"""Hand-written graphs, traced at one size. The same code run eagerly is the truth."""

import numpy as np
import pytest
import tensorflow as tf
from networks import conv, size_of, weights
from rewrite.twins import assert_close, assert_same, freed, noise, only, traced

import jupyter_varshape as vs

SQUARE = (1, 32, 32, 3)
OTHERS = [SQUARE, (3, 16, 48, 3), (2, 40, 24, 3)]


def features(x, depth=32, stride=1):
    return tf.tanh(conv(x, (3, 3), stride, "SAME", depth))


def pixel_shuffle(x):
    n, h, w, _ = x.shape
    y = tf.reshape(features(x, 8), [n, h, w, 2, 2, 2])
    return tf.reshape(tf.transpose(y, [0, 1, 3, 2, 4, 5]), [n, 2 * h, 2 * w, 2])


def pixel_unshuffle(x):
    n, h, w, c = x.shape
    y = tf.transpose(tf.reshape(x, [n, h // 2, 2, w // 2, 2, c]), [0, 1, 3, 2, 4, 5])
    return features(tf.reshape(y, [n, h // 2, w // 2, 4 * c]))


def channel_shuffle(x):
    n, h, w, _ = x.shape
    y = tf.transpose(tf.reshape(features(x), [n, h, w, 2, 16]), [0, 1, 2, 4, 3])
    return tf.reshape(y, [n, h, w, 32])


def columns_first(x):
    n, h, w, _ = x.shape
    rows = tf.reshape(features(x), [n, h * w, 32])
    columns = tf.reshape(tf.transpose(features(x), [0, 2, 1, 3]), [n, w * h, 32])
    back = tf.transpose(tf.reshape(tf.cumsum(columns, 1), [n, w, h, 32]), [0, 2, 1, 3])
    return back + tf.reshape(tf.cumsum(rows, 1), [n, h, w, 32])


def class_token(x):
    n, h, w, _ = x.shape
    tokens = tf.reshape(features(x, 4, 8), [n, h * w // 64, 4])
    tokens = tf.concat([tf.tile(weights(1, 1, 4), [n, 1, 1]), tokens], 1)
    heads = tf.transpose(tf.reshape(tokens, [n, h * w // 64 + 1, 2, 2]), [0, 2, 1, 3])
    heads = tf.reshape(heads, [2 * n, h * w // 64 + 1, 2])
    mixed = tf.reshape(tf.nn.softmax(heads @ tf.linalg.matrix_transpose(heads)) @ heads, [n, 2, -1, 2])
    return tf.reshape(mixed[:, :, 1:], [n, 2, h // 8, w // 8, 2])


def window_attention(x):
    _, h, w, c = x.shape
    cut = tf.transpose(tf.reshape(x, [-1, h // 4, 4, w // 4, 4, c]), [0, 1, 3, 2, 4, 5])
    cut = tf.reshape(cut, [-1, 16, c])
    mixed = tf.nn.softmax(cut @ tf.linalg.matrix_transpose(cut) + weights(16, 16)) @ cut
    back = tf.transpose(tf.reshape(mixed, [-1, h // 4, w // 4, 4, 4, c]), [0, 1, 3, 2, 4, 5])
    return tf.reshape(back, [-1, h, w, c])


def image_pooling(x):
    y = features(x, 4, 4)
    return tf.concat([y, tf.image.resize(tf.reduce_mean(y, [1, 2], keepdims=True), y.shape[1:3])], 3)


def filled_channels(x):
    n, h, w, _ = x.shape
    mean = tf.reduce_mean(x, [1, 2], keepdims=True)
    parts = tf.ones([n, h, w, 1]), tf.fill([n, h, w, 2], 0.5), tf.tile(mean, [1, h, w, 1]), tf.ones_like(x)
    return features(tf.concat([x, *parts, tf.broadcast_to(mean, x.shape)], 3))


def scaled_coordinates(x):
    shape = tf.shape(x)
    rows = tf.reshape(tf.linspace(-1.0, 1.0, shape[1]), [1, -1, 1, 1])
    return tf.concat([x, tf.tile(rows, [shape[0], 1, shape[2], 1])], 3)


def resized_to_the_input(x):
    return tf.image.resize(features(x, 2, 8), tf.shape(x)[1:3])


def centre_crop_of_a_skip(x):
    y = conv(x, (5, 5), 1, "VALID", 2)
    return tf.concat([x[:, 2 : 2 + y.shape[1], 2 : 2 + y.shape[2]], y], 3)


def reshape_in_a_branch(x):
    n, h, w, c = x.shape
    flipped = lambda: tf.reshape(tf.reshape(x, [n, h * w, c])[:, ::-1], [n, h, w, c])  # noqa: E731
    return tf.cond(tf.reduce_max(x) > 0, flipped, lambda: x)


def after_a_float_scale(x):
    y = tf.image.resize(x, tf.cast(tf.cast(tf.shape(x)[1:3], tf.float32) * 0.5, tf.int32))
    return tf.repeat(tf.repeat(y, 2, 1), 3, 2)


def antialiased_skip(x):
    return x + tf.image.resize(features(x, 3, 2), x.shape[1:3], antialias=True)


def image_by_image(x):
    return features(tf.map_fn(tf.tanh, x))


def sliced_whole(x):
    return x + x[: x.shape[0], : x.shape[1]]


def ensured(x):
    return features(tf.ensure_shape(x, x.shape))


@pytest.mark.parametrize(
    "function",
    [
        pixel_shuffle, pixel_unshuffle, channel_shuffle, columns_first, class_token, window_attention,
        image_pooling, filled_channels, scaled_coordinates, resized_to_the_input, centre_crop_of_a_skip,
        reshape_in_a_branch, after_a_float_scale, antialiased_skip, image_by_image,
        sliced_whole, ensured,
    ],
)  # fmt: skip
@pytest.mark.parametrize("saved", [SQUARE, (2, 32, 16, 3)])
def test_baked_sizes_follow_the_input(function, saved):
    model = freed(function, saved)
    assert_same(model, function, [saved, *OTHERS])
    assert len(model.changes) and model.changes["reason"].all()


@pytest.mark.parametrize("saved", [(1, 224, 224, 3), (1, 32, 32, 3), (1, 300, 448, 3)])
def test_a_resize_at_the_front_stays(saved):
    def function(x):
        return features(tf.image.resize(x, [224, 224]), 2, 8)

    model = freed(function, saved)
    assert_same(model, function, OTHERS)
    assert model.changes.empty
    assert any("224 x 224" in note for note in model.notes)


def test_a_table_of_positions_is_sliced_to_the_length():
    def function(x):
        return x + weights(20, 8)[: x.shape[1]] + tf.gather(weights(24, 8), tf.range(x.shape[1]))

    model = freed(function, (1, 8, 8), "(N?, T?, 8)")
    assert_same(model, function, [(2, 20, 8), (1, 3, 8)])
    assert list(model.sizes("T")) == list(range(1, 21))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.stack([tf.tanh(x[:, t]) for t in range(x.shape[1])], 1),
        lambda x: tf.concat(tf.split(x, x.shape[1], 1)[::-1], 1),
        lambda x: tf.gather(x, list(reversed(range(x.shape[1]))), axis=1),
    ],
)
def test_a_python_loop_over_an_axis_pins_it(function):
    model = freed(function, (1, 4, 3), "(N?, T?, 3)")
    assert list(model.sizes("T")) == [4]
    assert_same(model, function, [(3, 4, 3)])


def test_a_letterbox_that_was_worked_out_for_one_size_pins_it():
    model = freed(lambda x: tf.image.resize_with_pad(x, 24, 24), SQUARE)
    assert list(model.sizes("W")) == [32] and model.accepts(N=2)


def test_a_computed_ramp_is_not_cut_short():
    model = freed(lambda x: x + tf.linspace(-1.0, 1.0, x.shape[1])[None, :, None, None], SQUARE)
    assert list(model.sizes("H")) == [32]


def test_a_batch_of_one_that_is_indexed_stays_one():
    assert list(freed(lambda x: tf.tanh(x[0]), SQUARE).sizes("N")) == [1]


def in_layer(body):
    def function(x):
        y = features(x, 2, 2)
        with tf.name_scope("doubt"):
            return body(y)

    return function


def plain_windows(y):
    n, h, w, c = y.shape
    return tf.reshape(tf.nn.softmax(tf.reshape(y, [n, h // 2, 2, w, c]), 2), y.shape)


AMBIGUOUS = {  # as the line `keep` reads it, and as `adapt` does
    "resize": (
        lambda y: tf.image.resize(y, [32, 32]),
        lambda y: tf.image.resize(y, 2 * np.array(y.shape[1:3])),
    ),
    "mean": (lambda y: tf.reduce_sum(y, [1, 2]) / 256, lambda y: tf.reduce_mean(y, [1, 2])),
    "factor": (lambda y: tf.reduce_sum(y, [1, 2]) * (1 / 256), lambda y: tf.reduce_mean(y, [1, 2])),
    "top": (lambda y: tf.math.top_k(y[..., 0], 16)[0], lambda y: tf.sort(y[..., 0], direction="DESCENDING")),
    "spectrum": (lambda y: abs(tf.signal.rfft(y[..., 0], [16])), lambda y: abs(tf.signal.rfft(y[..., 0]))),
    "last": (lambda y: y[:, 15], lambda y: y[:, -1]),
    "crop": (lambda y: y[:, 1:15], lambda y: y[:, 1:-1]),
    "windows": (plain_windows, plain_windows),
}


@pytest.mark.parametrize("name", AMBIGUOUS)
def test_two_readings_are_a_question_and_each_line_answers_it(name):
    kept, adapted = map(in_layer, AMBIGUOUS[name])
    with pytest.raises(vs.ModelError, match=r"(?s)keep doubt .*adapt doubt "):
        freed(kept, SQUARE)
    assert_same(freed(kept, SQUARE, "(N?, H?, W?, 3)\nadapt doubt"), adapted, OTHERS)
    larger = [] if name == "windows" else [(2, 40, 48, 3)]
    assert_same(freed(kept, SQUARE, "(N?, H?, W?, 3)\nkeep doubt"), kept, [SQUARE, *larger])


def test_a_usual_window_that_happens_to_cover_the_map_stays():
    def function(x):
        for _ in range(3):
            x = tf.nn.max_pool2d(features(x, 2), 2, 2, "VALID")
        return x

    assert_same(freed(function, (1, 8, 8, 3)), function, OTHERS)


def pooled(x):
    y = features(x, 4, 4)
    with tf.name_scope("pool"):
        y = tf.nn.avg_pool2d(y, 8, 8, "VALID")
    return tf.reshape(y, [-1, 4]) @ weights(4, 2)


def globally_pooled(x):
    return tf.reduce_mean(features(x, 4, 4), [1, 2]) @ weights(4, 2)


def test_a_window_that_covers_the_saved_map_becomes_global_unless_kept():
    model = freed(pooled, SQUARE)
    assert_same(model, globally_pooled, OTHERS)
    assert sum("yours to check" in note for note in model.notes) == 1
    assert list(model.reload("(N?, H?, W?, 3)\nkeep pool").sizes("H", W=32)) == [29, 30, 31, 32]


def flattened(x, pool=1):
    y = tf.nn.avg_pool2d(features(x, 2, 4), pool, pool, "VALID")
    with tf.name_scope("dense"):
        return tf.reshape(y, [size_of(y, 0), -1]) @ weights(128, 2)


def with_positions(x, grid=(4, 4)):
    y = features(x, 4, 8)
    tokens = tf.reshape(y, [size_of(y, 0), -1, 4])
    tokens = tf.concat([tf.reduce_mean(tokens, 1, keepdims=True), tokens], 1)
    table = weights(1, 17, 4).numpy() if tf.executing_eagerly() else weights(1, 17, 4)
    if grid != (4, 4):
        cells = tf.reshape(tf.image.resize(table[:, 1:].reshape(1, 4, 4, 4), grid), [1, -1, 4])
        table = tf.concat([table[:, :1], cells], 1)
    with tf.name_scope("embed"):
        return tokens + table


@pytest.mark.parametrize("saved", [SQUARE, (None, None, None, 3)])
@pytest.mark.parametrize(
    ("function", "layer", "repaired"),
    [
        (flattened, "dense", lambda x: flattened(x, (2, 3))),
        (with_positions, "embed", lambda x: with_positions(x, (8, 12))),
    ],
)
def test_a_repair_is_offered_and_made_only_on_request(function, layer, repaired, saved):
    model = freed(function, saved)
    assert f"`adapt {layer}`" in str(model.check(H=64, W=96))
    with pytest.raises(vs.ShapeError):
        model(noise((2, 64, 96, 3)))
    adapted = model.reload(f"(N?, H?, W?, 3)\nadapt {layer}")
    assert_same(adapted, function, [SQUARE])
    assert_same(adapted, repaired, [(2, 64, 96, 3)])


def test_an_open_model_with_a_fixed_window_is_made_global_on_request():
    model = freed(pooled, (None, None, None, 3))
    assert "`adapt pool`" in str(model.check(H=40, W=32))
    assert_same(model.reload("(N, H?, W?, 3)\nadapt pool"), globally_pooled, OTHERS)


def test_a_looked_up_table_is_stretched_for_longer_texts():
    def function(x):
        with tf.name_scope("positions"):
            found = tf.gather(weights(8, 4), tf.range(tf.shape(x)[1]))
        return x + found

    model = freed(function, (None, None, 4), "(N, T?, 4)\nadapt positions")
    assert_same(model, function, [(1, 5, 4), (1, 8, 4)])
    x = noise((1, 12, 4))
    assert_close(only(model(x)), x + tf.image.resize(weights(8, 4)[:, None], [12, 1])[:, 0])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("keep pol", "no layer 'pol'"),
        ("adapt Tanh", "nothing to adapt"),
        ("keep pool\nadapt pool", "both kept and adapted"),
    ],
)
def test_a_line_that_cannot_apply_is_an_error(line, message):
    with pytest.raises(vs.SpecError, match=message):
        vs.load(traced(pooled, SQUARE), f"(N, H?, W?, 3)\n{line}")


def test_the_hard_cases_that_need_rewriting(shared):
    cases, x = shared / "cases", noise((2, 32, 32, 3))
    dilated = vs.load(cases / "fixed_dilated", "(N?, H?, W?, 3)", policy="generic")
    original = tf.saved_model.load(cases / "fixed_dilated").signatures["serving_default"]
    assert_close(only(dilated(x))[:1], only(original(x=tf.constant(x[:1]))))
    for size in range(1, 14):
        assert only(dilated(noise((3, size, 20, 3)))).shape == (3, (size + 1) // 2, 10, 2)
    pool = vs.load(cases / "fixed_avgpool", "(N, H?, W?, 3)\nadapt pool7")
    assert str(pool.sizes("H")) == "any size" and only(pool(noise((2, 104, 9, 3)))).shape == (2, 3)
    assert only(vs.load(cases / "nchw_pool", "(N, 3, H?, W?)")(noise((1, 3, 9, 14)))).shape == (1, 2, 5, 7)


@pytest.mark.parametrize(
    ("name", "spec", "saved", "other", "result"),
    [
        ("mlperf_kws", "(N, T?, 10, 1)", (2, 49, 10, 1), (2, 120, 10, 1), (2, 12)),
        ("tfnet_lstm", "(N, T?, 3)", (2, 5, 3), (2, 9, 3), (2, 1)),
        ("basic_pitch", "(N, T?, 1)", (1, 43844, 1), (1, 51200, 1), (1, 201, 264)),
    ],
)
def test_published_models_with_a_free_time_axis(shared, name, spec, saved, other, result):
    model, loaded = vs.load(shared / "models" / name, spec), tf.saved_model.load(shared / "models" / name)
    for key, wanted in loaded.signatures["serving_default"](tf.constant(noise(saved))).items():
        assert np.allclose(model(noise(saved))[key], wanted, atol=1e-4)
    assert next(iter(model(noise(other)).values())).shape == result
