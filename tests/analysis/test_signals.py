"""Inputs without a batch: the first axis is time where the graph treats it so."""

import numpy as np
import pytest
import tensorflow as tf

import jupyter_varshape as vs


def embed(waveform):
    patches = tf.signal.frame(tf.abs(tf.signal.stft(waveform, 400, 160, 512)), 96, 96, axis=0)
    return tf.reshape(patches, [-1, 96 * 257]) @ tf.ones([96 * 257, 8])


def traced(function, *shape, dtype=tf.float32):
    return tf.function(function, input_signature=[tf.TensorSpec(shape, dtype, "x")], autograph=False)


def smoothed(x):
    return tf.nn.conv1d(x[None, :, None], tf.ones([3, 1, 1]), 1, "SAME")[0, :, 0]


def spectrogram(x):
    return tf.raw_ops.AudioSpectrogram(input=x, window_size=8, stride=4)


def test_a_waveform_is_no_batch():
    model, clip = vs.load(traced(embed, None)), np.random.default_rng(0).random(16000, "float32")
    assert model.summary == "Accepts T of 15600 and up"
    assert [len(embed(clip[:t])) for t in (15599, 15600)] == [0, 1]
    (result,) = model.run([clip], progress=False)
    np.testing.assert_allclose(*result.outputs.values(), embed(clip), 1e-4)


@pytest.mark.parametrize(
    "function, shape, dtype, roles",
    [
        (smoothed, [None], tf.float32, ("T",)),
        (lambda x: smoothed(tf.gather(tf.ones([9]), x)), [None], tf.int32, ("T",)),
        (lambda x: tf.reshape(x, [-1, 160]), [None], tf.float32, ("T",)),
        (lambda x: tf.signal.stft(tf.transpose(x), 16, 8), [None, 2], tf.float32, ("T", "C")),
        (spectrogram, [None, 1], tf.float32, ("T", "C")),
        (lambda x: x / 2 + 2, [None], tf.float32, ("N",)),
        (lambda x: (x * 2, tf.reduce_mean(x)), [None], tf.float32, ("N",)),
        (lambda x: tf.signal.stft(x, 16, 8), [None, 64], tf.float32, ("N", "C")),
        (lambda x: tf.reduce_mean(x @ tf.ones([3, 2])), [None, 3], tf.float32, ("N", "C")),
    ],
)  # fmt: skip
def test_the_role_of_the_first_axis(function, shape, dtype, roles):
    assert vs.load(traced(function, *shape, dtype=dtype)).analysis.inputs["x"].roles == roles


def test_the_spec_has_the_last_word():
    assert vs.load(traced(smoothed, None), "(N)").analysis.inputs["x"].roles == ("N",)
    assert vs.load(traced(smoothed, None), "(samples?)").analysis.inputs["x"].roles == ("T",)
