"""Where sizes alone do not settle the outcome, the verdict says so, and only there."""

import keras
import numpy as np
import tensorflow as tf

import jupyter_varshape as vs


def traced(function, dtype=tf.float32):
    return tf.function(function, input_signature=[tf.TensorSpec([None, None], dtype)], autograph=False)


def runs(function, x):
    try:
        function(x)
    except tf.errors.OpError:
        return False
    return True


def test_sizes_that_the_optimiser_rounds_otherwise_are_unknown():
    def shortened(x):
        return x[:, : tf.cast(tf.cast(tf.shape(x)[1], tf.float32) / 41, tf.int32) + 1] + 1

    optimised = traced(shortened)
    model, lengths = vs.load(optimised, "(N, T?)"), range(1, 200)
    differ = [t for t in lengths if optimised(tf.ones([1, t])).shape != shortened(tf.ones([1, t])).shape]
    assert 41 in differ
    assert [t for t in lengths if model.check(T=t).status == "unknown"] == differ
    assert [t for t in lengths if t not in model.sizes("T")] == differ


def test_a_size_that_only_some_data_makes_fail_is_unknown():
    function = traced(lambda x: tf.cond(x[0, 0] > 0, lambda: x[:, 4], lambda: x[:, 0]))
    model = vs.load(function, "(N, T?)")
    for t in 4, 5:
        both = runs(function, tf.ones([1, t])) and runs(function, tf.zeros([1, t]))
        assert model.check(T=t).status == ("ok" if both else "unknown")


def test_positions_counted_from_a_mask_may_pass_the_table():
    def embed(ids):
        mask = tf.cast(tf.not_equal(ids, 0), tf.int32)
        return tf.gather(np.ones((12, 2), "float32"), tf.cumsum(mask, 1) * mask + 1)

    function = traced(embed, tf.int32)
    model = vs.load(function, "(N, T?)")
    for t in range(8, 14):
        assert runs(function, tf.zeros([1, t], tf.int32))
        assert model.check(T=t).status == ("ok" if runs(function, tf.ones([1, t], tf.int32)) else "unknown")


def test_float_conditions_that_no_size_breaks_are_not_spelled_out():
    layer = keras.layers.Resizing(12, 10, crop_to_aspect_ratio=True)
    function = tf.function(lambda x: layer(x), input_signature=[tf.TensorSpec([None, None, None, 3])])
    assert vs.load(function, "(N, H?, W?, 3)").summary == "Accepts any H and W (exact up to 512)"
    assert all(runs(function, tf.ones([1, h, w, 3])) for h in (1, 2, 7, 300) for w in (1, 3, 300))


def test_branches_that_pad_odd_sizes_come_to_plain_bounds():
    def similarity(x):
        return tf.image.ssim_multiscale(x, x * 0.9, 1.0, (0.3, 0.3, 0.4), 3)

    function = tf.function(similarity, input_signature=[tf.TensorSpec([1, None, None, 1])])
    assert vs.load(function, "(1, H?, W?, 1)").summary == "Accepts H and W of 9 and up"
    assert [runs(function, tf.ones([1, h, 10, 1])) for h in (8, 9)] == [False, True]
