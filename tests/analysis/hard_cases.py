"""Small open-size models after the kinds of trouble that people report."""

import numpy as np
import tensorflow as tf
from networks import conv, weights


def layer(name, function, *inputs):
    with tf.name_scope(name):
        return function(*inputs)


def down(x, depth=2, stride=2, padding="SAME"):
    return conv(x, (3, 3), stride, padding, depth)


def pool(x):
    return tf.nn.max_pool2d(x, 2, 2, "VALID")


def up(x):
    return tf.image.resize(x, 2 * tf.shape(x)[1:3], "nearest")


def unet(x):
    skips = []
    for level in 1, 2:
        skips.append(x := layer(f"enc{level}", down, x, 2, 1))
        x = layer(f"pool{level}", pool, x)
    for level in 2, 1:
        x = layer(f"skip{level}", tf.concat, [layer(f"up{level}", up, x), skips.pop()], 3)
    return x


def inception_block(x):
    x = layer("stem", down, x, 2, 1)
    return layer("mixed", tf.concat, [layer("branch_conv", down, x), layer("branch_pool", pool, x)], 3)


def pyramid(x):
    fine = layer("c1", down, x)
    return layer("merge", tf.add, layer("up", up, layer("c2", down, fine)), fine)


def valid_stack(x):
    return tf.reduce_mean(layer("pool", pool, layer("conv", down, x, 2, 2, "VALID")), [1, 2])


def flatten_dense(x):
    return layer("logits", tf.matmul, tf.reshape(down(x), [tf.shape(x)[0], -1]), weights(24, 2))


def folding(x):
    return layer("flat", tf.reshape, down(x), [-1, 24]) @ weights(24, 2)


def fixed_window(x):
    return tf.squeeze(layer("pool", tf.nn.avg_pool2d, down(x), 4, 4, "VALID"), [1, 2]) @ weights(2, 2)


def positions(x):
    tokens = tf.reshape(conv(x, (4, 4), 4, "VALID", 2), [tf.shape(x)[0], -1, 2])
    return layer("embed", tf.add, tokens, weights(1, 4, 2))


def traced(function, shape=(None, None, None, 3)):
    return tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec(shape, name="x"))


def really(function, *shape):
    """The output's shape, or None if TensorFlow raises."""
    try:
        return tuple(function(tf.constant(np.ones(shape, "float32"))).shape)
    except tf.errors.OpError:
        return None
