"""A batch is proven to keep its samples apart just where running them alone gives the same."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import jupyter_varshape as vs


def encoder(keras):
    layers, ops = keras.layers, getattr(keras, "ops", None)

    class Positions(layers.Layer):
        def build(self, _):
            self.table = layers.Embedding(64, 8)

        def call(self, x):
            return x + self.table(ops.arange(ops.shape(x)[1]) if ops else tf.range(tf.shape(x)[1]))

    ids, mask = (keras.Input((None,), dtype="int32", name=name) for name in ("ids", "mask"))
    x = layers.LayerNormalization()(Positions()(layers.Embedding(50, 8)(ids)))
    for _ in range(2):
        attended = layers.MultiHeadAttention(2, 4)(x, x, attention_mask=mask[:, None, :])
        x = layers.LayerNormalization()(x + layers.Dropout(0.1)(attended))
        x = layers.LayerNormalization()(x + layers.Dense(8)(layers.Dense(16, "gelu")(x)))
    return keras.Model({"ids": ids, "mask": mask}, {"tokens": x, "pooled": layers.Dense(8, "tanh")(x[:, 0])})


@pytest.mark.parametrize("library", [keras, tf_keras])
def test_a_transformer_keeps_its_sentences_apart(library):
    model = vs.load(encoder(library), "ids: (N, T?)\nmask: (N, T?)")
    assert model.analysis.geometry.mixes_samples is None


def sizes(x):
    return tf.unstack(tf.shape(x))


def heads(x):
    n, t, _ = sizes(x)
    split = tf.reshape(tf.transpose(tf.reshape(x, [n, t, 2, 2]), [0, 2, 1, 3]), [n * 2, t, 2])
    return tf.reshape(tf.nn.softmax(tf.matmul(split, split, transpose_b=True)) @ split, [n, -1])


def keras_layer(make):
    made = []
    return lambda x: (made or made.append(make()) or made)[0](x)


TAILS = {
    "heads folded into the batch": heads,
    "map_fn": lambda x: tf.map_fn(lambda each: tf.reverse(each, [0]) / tf.reduce_sum(each), x),
    "lstm": keras_layer(lambda: keras.layers.Bidirectional(keras.layers.LSTM(2))),
    "gru of Keras 2": keras_layer(lambda: tf_keras.layers.GRU(2, return_sequences=True)),
    "time first": lambda x: tf.transpose(tf.cumsum(tf.transpose(x, [1, 0, 2])), [1, 0, 2]),
    "class token": lambda x: tf.concat([tf.tile(tf.ones([1, 1, 4]), [sizes(x)[0], 1, 1]), x], 1),
    "atrous": lambda x: tf.nn.atrous_conv2d(x[:, None], tf.ones([3, 3, 4, 1]), 2, "SAME"),
    "frames": lambda x: tf.signal.frame(x, 3, 2, axis=1),
    "mean of the batch": lambda x: x - tf.reduce_mean(x, 0),
    "by the count": lambda x: x / tf.cast(sizes(x)[0], tf.float32),
    "by its number": lambda x: x + tf.range(sizes(x)[0], dtype=tf.float32)[:, None, None],
    "a row of a table": lambda x: x + tf.constant(np.arange(9, dtype="f"))[: sizes(x)[0], None, None],
    "a table at the count": lambda x: x + tf.constant(np.arange(9, dtype="f"))[sizes(x)[0]],
    "dealt out": lambda x: x + tf.reshape(tf.tile([[1.0], [2.0]], [1, sizes(x)[0]]), [-1, 2])[:, :1, None],
    "reversed": lambda x: x[::-1],
    "rolled": lambda x: tf.roll(x, 1, 0),
    "scan": lambda x: tf.scan(lambda total, each: total + each, x),
    "folded across": lambda x: tf.transpose(tf.reshape(x, [-1, sizes(x)[0]])),
    "softmax of the batch": lambda x: tf.nn.softmax(x, 0),
    "a branch on all": lambda x: tf.cond(tf.reduce_sum(x) > 25, lambda: x, lambda: -x),
    "late in a loop": lambda x: tf.while_loop(
        lambda i, *_: i < 5,
        lambda i, a, b, c: (i + 1, a + b, c, c - tf.reduce_mean(c, 0) / 2),
        (0, x, tf.zeros_like(x), x),
    )[1],
    "as often as samples": lambda x: tf.while_loop(
        lambda i, _: i < sizes(x)[0], lambda i, y: (i + 1, y * 2), (0, x)
    )[1],
}


@pytest.mark.parametrize("name", TAILS)
def test_the_proof_agrees_with_execution(name):
    batch = tf.constant(np.random.default_rng(0).random((3, 6, 4), "float32"))
    together = TAILS[name](batch)
    alone = np.concatenate([TAILS[name](each[None]) for each in batch])
    function = tf.function(TAILS[name], input_signature=[tf.TensorSpec([None, None, 4])], autograph=False)
    is_proven = vs.load(function, "(N, T?, C)", model_layout="NTC").analysis.geometry.mixes_samples is None
    assert is_proven == np.allclose(together, alone, atol=1e-5)
