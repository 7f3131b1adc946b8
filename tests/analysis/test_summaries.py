"""Summaries are sentences, and a refusal blames what is to blame."""

import pytest
import tensorflow as tf

import jupyter_varshape as vs

OPEN, SPEC = (None, None, None, 3), "(N, H?, W?, 3)"


def traced(function, *shapes):
    specs = [tf.TensorSpec(shape, name=name) for shape, name in zip(shapes, "ab", strict=False)]
    return tf.function(function, autograph=False).get_concrete_function(*specs)


def halved(x):
    return tf.nn.max_pool2d(x, 2, 2, "VALID")


def with_a_skip(x):
    return tf.concat([x, tf.repeat(tf.repeat(halved(x), 2, 1), 2, 2)], 3)


def in_proportion(x):
    sides = tf.cast(tf.shape(x)[1:3], tf.float32)
    scale = tf.minimum(64 / tf.reduce_min(sides), 128 / tf.reduce_max(sides))
    return tf.image.resize(x, tf.cast(tf.round(sides * scale), tf.int32))


def in_windows(x):
    _, h, w, _ = tf.unstack(tf.shape(x))
    cut = tf.transpose(tf.reshape(x, [-1, h // 7, 7, w // 7, 7, 3]), [0, 1, 3, 2, 4, 5])
    cut = tf.reshape(tf.nn.softmax(tf.reshape(cut, [-1, 49, 3]), 1), [-1, h // 7, w // 7, 7, 7, 3])
    return x + tf.reshape(tf.transpose(cut, [0, 1, 3, 2, 4, 5]), [-1, h, w, 3])


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (in_proportion, "keeps their proportions, does not shrink the shorter side to nothing"),
        (lambda x: with_a_skip(in_proportion(x)), "keeps their proportions, gives sides of multiples of 2"),
        (in_windows, "H and W that are multiples of 7, where the model splits each map into whole windows"),
        (lambda x: in_windows(halved(in_windows(x))), "H and W that are multiples of 14, where"),
    ],
)
def test_a_resize_in_proportion_and_a_split_into_windows_are_told_in_words(function, words):
    model = vs.load(traced(function, OPEN), SPEC)
    assert words in model.summary and "//" not in model.summary and "int(" not in model.summary
    assert any("`condition` column" in note for note in model.notes)
    assert any("//" in row.condition or "int(" in row.condition for row in model.rows())


def test_a_bound_that_another_implies_is_left_out():
    def function(x):
        tokens = tf.reshape(x, [tf.shape(x)[0], -1, 3])
        return sum(tokens[:, index] for index in range(2, 14))

    assert "where H*W >= 14, such as" in vs.load(traced(function, OPEN), SPEC).summary


@pytest.mark.parametrize(
    ("lines", "blame"),
    [
        ("where H % 2 == 1", "`H % 2 == 1`, which the model rules out"),
        ("-> (N, 33, W, 6)", "H = 33 in the `->` line of output_0, which the model rules out"),
        ("where H > 90\nwhere H < 50", "`H < 50`, which its other lines rule out"),
    ],
)
def test_a_line_that_leaves_no_size_is_blamed(lines, blame):
    model = vs.load(traced(with_a_skip, OPEN), f"{SPEC}\n{lines}")
    assert model.summary == f"No size works: the spec asks for {blame}. H and W must be multiples of 2."
    assert blame in str(model.check(H=33, W=32))


def test_inputs_of_unequal_length_are_not_blamed_on_rounding():
    function = traced(lambda a, b: tf.concat([halved(a), halved(b)], 3), OPEN, OPEN)
    text = str(vs.load(function, "a: (N, T?, 8, 3)\nb: (N, S?, 8, 3)").check(T=11, S=21))
    assert "different axes, T = 11 and S = 21" in text and "remainder" not in text


def test_a_forgotten_question_mark_gets_a_hint():
    fixed, opened = (vs.load(traced(with_a_skip, each), "(N, H, W, 3)") for each in ((1, 8, 8, 3), OPEN))
    assert "To free it, write H? and W?." in fixed.notes[0]
    assert "H? and W?" in opened.notes[0] and "declare H?." in str(opened.check(H=9, W=8))
    with pytest.raises(vs.InputError, match=r"H is fixed at 8.*`a: \(1, H\?, 8, 3\)`"):
        fixed.reload("").check(H=100)
