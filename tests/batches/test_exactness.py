"""Each kind of op that padding would disturb, in one batch of mixed sizes, or declined by its name."""

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from analysis.test_batch_independence import encoder, heads, keras_layer
from batches.alone import assert_equal_to_alone, run_in_one_batch

import jupyter_varshape as vs

RANDOM = np.random.default_rng(0)
SEQUENCES = [RANDOM.normal(size=(length, 4)).astype("float32") for length in (7, 12, 5, 9, 6)]
IMAGES = [RANDOM.normal(size=(*size, 3)).astype("float32") for size in [(7, 12), (12, 5), (9, 9), (6, 10)]]
TABLE = RANDOM.normal(size=(16, 4)).astype("float32")
KERNEL = RANDOM.normal(size=(3, 3, 3, 2)).astype("float32")


def length(x, axis=1):
    return tf.shape(x)[axis]


def real_length(x, axis=1):
    return tf.cast(length(x, axis), tf.float32)


def with_coordinates(x):
    rows, columns = tf.meshgrid(*(tf.linspace(-1.0, 1, length(x, axis)) for axis in (1, 2)), indexing="ij")
    grid = tf.tile(tf.stack([rows, columns], -1)[None], [length(x, 0), 1, 1, 1])
    return tf.concat([x, grid], -1)


def as_tokens(x):
    tokens = tf.reshape(x, [length(x, 0), -1, 3])
    tokens = tf.concat([tf.ones([length(x, 0), 1, 3]), tokens], 1)
    tokens += tf.sin(tf.range(real_length(tokens)))[:, None]
    return (tf.nn.softmax(tf.matmul(tokens, tokens, transpose_b=True)) @ tokens)[:, 1:]


def causal(x):
    allowed = tf.linalg.band_part(tf.ones([length(x), length(x)]), -1, 0)
    return tf.nn.softmax(tf.einsum("nqc,nkc->nqk", x, x) - 1e9 * (1 - allowed)) @ x


def checked(x):
    tf.debugging.assert_less(x, 100.0)
    return tf.reduce_mean(x, 1)


def recurrent(library, name, wrap=False, **options):
    def make():
        layer = getattr(library.layers, name)(3, **options)
        return library.layers.Bidirectional(layer) if wrap else layer

    return keras_layer(make)


def resize(size, method, **options):
    return lambda x: tf.image.resize(x, size(tf.shape(x)[1:3]), method, **options)


ON_SEQUENCES = {
    "reductions": lambda x: tf.stack(
        [each(x - 3, 1) for each in (tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.math.reduce_std)]
        + [tf.reduce_min(x + 3, 1), tf.reduce_prod(x, 1), tf.reduce_logsumexp(x, 1)],
        1,
    ),
    "places": lambda x: tf.argmax(x - 9, 1) + 16 * tf.argmin(tf.cast(x * 9, tf.int32) + 99, 1),
    "truths": lambda x: tf.cast(tf.reduce_all(x != 0, 1) & ~tf.reduce_any(x == 0, 1), tf.int32),
    "garbage that is not finite": lambda x: tf.reduce_mean(tf.math.log(tf.abs(x)) + x / x, 1),
    "softmax": lambda x: tf.nn.softmax(x, 1) + tf.nn.log_softmax(x, 1),
    "heads folded into the batch": heads,
    "causal attention": causal,
    "scans": lambda x: tf.cumsum(x + 1, 1) + tf.cumsum(x + 1, 1, reverse=True),
    "the last": lambda x: x[:, -1] + x[:, length(x) // 2],
    "the last few": lambda x: x[:, -3:],
    "reversed": lambda x: x[:, ::-2],
    "rolled": lambda x: tf.roll(x, 2, 1),
    "joined": lambda x: tf.concat([x, x[:, :1], 2 * x], 1),
    "centred in zeros": lambda x: tf.pad(x + 1, [[0, 0], [length(x) // 2, 2], [0, 0]], constant_values=7),
    "frames": lambda x: tf.signal.frame(x, 3, 2, axis=1),
    "channels first, flat": lambda x: tf.reshape(tf.transpose(x, [0, 2, 1]), [length(x, 0), -1]),
    "time first": lambda x: tf.transpose(
        tf.reverse(tf.nn.softmax(tf.transpose(x, [1, 0, 2]), 0), [0]), [1, 0, 2]
    ),
    "a table of positions": lambda x: x + tf.constant(TABLE)[: length(x)],
    "a table from its end": lambda x: x + tf.constant(TABLE)[-length(x) :],
    "by the length": lambda x: x / tf.sqrt(real_length(x)),
    "a window function": lambda x: x * (tf.range(real_length(x)) / real_length(x))[:, None],
    "an assertion": checked,
    "lstm": recurrent(keras, "LSTM"),
    "both ways": recurrent(keras, "GRU", wrap=True, return_sequences=True),
    "both ways in Keras 2": recurrent(tf_keras, "LSTM", wrap=True),
    "layer norm of Keras 2": keras_layer(lambda: tf_keras.layers.LayerNormalization()),
}
ON_IMAGES = {
    "strided": lambda x: tf.nn.conv2d(x + 1, KERNEL, [3, 2], "SAME"),
    "pools": lambda x: tf.nn.avg_pool2d(x + 1, 3, 2, "SAME") + tf.nn.max_pool2d(x - 9, 4, 2, "SAME"),
    "dilation": lambda x: tf.nn.dilation2d(x - 9, KERNEL[..., 0], [1, 2, 1, 1], "SAME", "NHWC", [1, 1, 2, 1]),
    "mirrored": lambda x: tf.pad(x, [[0, 0], [2, 3], [1, 2], [0, 0]], "REFLECT"),
    "lanczos": resize(lambda size: 2 * size, "lanczos3", antialias=True),
    "area": resize(lambda size: 3 * size, "area"),
    "to one size": resize(lambda _: [14, 6], "nearest"),
    "by corners": lambda x: tf.compat.v1.image.resize_bilinear(x, 2 * tf.shape(x)[1:3], align_corners=True),
    "nearest by corners": lambda x: tf.compat.v1.image.resize_nearest_neighbor(x, [9, 5], align_corners=True),
    "contrast": lambda x: tf.image.adjust_contrast(x + 1, 2.0),
    "back to the input's size": lambda x: tf.nn.conv2d_transpose(
        tf.nn.conv2d(x + 1, KERNEL, [2, 4], "SAME"), KERNEL, tf.shape(x), [2, 4], "SAME"
    ),
    "in a branch that is decided": tf.image.rot90,
    "coordinates": with_coordinates,
    "tokens": as_tokens,
    "group norm": keras_layer(lambda: keras.layers.GroupNormalization(1)),
    "dense of Keras 2": keras_layer(lambda: tf_keras.layers.Dense(2)),
}
DECLINED = {
    "TopKV2": lambda x: tf.math.top_k(tf.transpose(x, [0, 2, 1]), 2).values,
    "fft": lambda x: tf.abs(tf.signal.fft(tf.cast(x[..., 0], tf.complex64), "fft")),
    "Mean": lambda x: tf.reduce_mean(tf.cast(9 * x, tf.int32), 1),
    "while": lambda x: tf.while_loop(
        lambda i, _: i < 2, lambda i, y: (i + 1, y - tf.reduce_mean(y, 1, keepdims=True) / 2), (0, x)
    )[1],
    "map": lambda x: tf.map_fn(lambda each: tf.reverse(each, [0]), x),
    "Tile": lambda x: tf.tile(x, [1, 2, 1]),
}


def assert_exact(tail, items):
    spec = "(N, T?, C)" if items is SEQUENCES else "(N, H?, W?, C)"
    truths = [{"output_0": tail(tf.constant(item[None]))} for item in items]
    shape = [None] * items[0].ndim + [items[0].shape[-1]]
    function = tf.function(tail, input_signature=[tf.TensorSpec(shape)], autograph=False)
    model = vs.load(function, spec, model_layout="NTC" if items is SEQUENCES else "NHWC")
    results, note = run_in_one_batch(model, items)
    assert_equal_to_alone(results, truths)
    return model, note


@pytest.mark.parametrize("name", [*ON_SEQUENCES, *ON_IMAGES])
def test_one_batch_equals_each_alone(name):
    tail, items = (ON_IMAGES[name], IMAGES) if name in ON_IMAGES else (ON_SEQUENCES[name], SEQUENCES)
    assert assert_exact(tail, items)[1] is None


@pytest.mark.parametrize("layer", DECLINED)
def test_the_rest_is_declined_by_name(layer):
    model, note = assert_exact(DECLINED[layer], SEQUENCES)
    assert f"since {layer}" in note
    with pytest.raises(vs.InputError, match=f"results: {layer}"):
        model.run(SEQUENCES, buckets=2)


@pytest.mark.parametrize("library", [keras, tf_keras])
def test_a_transformer_needs_no_mask_to_be_named(library):
    network = encoder(library)
    sentences = [
        {"ids": RANDOM.integers(0, 50, count, "int32"), "mask": np.int32(np.arange(count) != 2)}
        for count in (1, 9, 30, 4, 17)
    ]
    results, note = run_in_one_batch(vs.load(network, "ids: (N, T?)\nmask: (N, T?)"), sentences)
    assert note is None
    assert_equal_to_alone(results, [network({k: v[None] for k, v in each.items()}) for each in sentences])
