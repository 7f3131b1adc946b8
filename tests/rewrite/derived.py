"""Layers for the random networks whose numbers Python works out from the size, where that is known."""

import tensorflow as tf
from networks import size_of


def real(number):
    return tf.cast(number, tf.float32) if tf.is_tensor(number) else float(number)


def area(x):
    return size_of(x, 1) * size_of(x, 2)


def written_mean(x):
    return x - tf.reduce_sum(x, [1, 2], keepdims=True) / real(area(x))


def mean_in_two_sums(x):
    return x - tf.reduce_sum(tf.reduce_sum(x, 1, keepdims=True), 2, keepdims=True) * (1 / real(area(x)))


def mean_of_all(x):
    return x - tf.reduce_sum(x, [1, 2, 3], keepdims=True) / real(area(x) * x.shape[3])


def sample_variance(x):
    squares = tf.square(x - tf.reduce_mean(x, [1, 2], keepdims=True))
    return x + tf.reduce_sum(squares, [1, 2], keepdims=True) / real(area(x) - 1)


def gram(x):
    return x + tf.reduce_mean(tf.einsum("nijc,nijd->ncd", x, x) / real(area(x)), 1)[:, None, None]


def over_the_root(x, axis):
    return x * real(size_of(x, axis)) ** -0.5


def plus_a_half(x, axis):
    return x + real(size_of(x, axis)) / 2


def over_one_more(x, axis):
    return x * (1 / real(size_of(x, axis) + 1))


def plus_twice(x, axis):
    return x + real(2 * size_of(x, axis))


def coordinates(x, axis):
    ramp = tf.cast(tf.range(size_of(x, axis)), tf.float32) / real(size_of(x, axis) - 1)
    return x + (ramp[:, None, None] if axis == 1 else ramp[:, None])


def peak(x):
    index = tf.argmax(tf.reshape(x[..., 0], [-1, area(x)]), 1, tf.int32)
    return x + tf.cast(index % size_of(x, 2), tf.float32)[:, None, None, None]


def first_half(x):
    return x[:, :, : size_of(x, 2) // 2]


def second_half(x):
    return x[:, size_of(x, 1) // 2 :]


def but_the_last(x):
    return x[:, : size_of(x, 1) - 1]


def minus_the_centre(x):
    return x - x[:, size_of(x, 1) // 2, size_of(x, 2) // 2][:, None, None]


def rolled_by_half(x, axis):
    return tf.roll(x, size_of(x, axis) // 2, axis)


def padded_by_half(x):
    return tf.pad(x, [(0, 0), (0, size_of(x, 1) // 2), (0, 0), (0, 0)])


def reversed_rows(x):
    return tf.reverse_sequence(x, tf.fill([size_of(x, 0)], size_of(x, 1)), 1, 0)


def halved(x):
    return tf.image.resize(x, [size_of(x, 1) // 2, size_of(x, 2) // 2])


def pooled_whole(x):
    if None in x.shape[1:]:
        return tf.reduce_max(x, [1, 2], keepdims=True)
    return tf.nn.max_pool2d(x, tuple(x.shape[1:3]), tuple(x.shape[1:3]), "VALID")


def pooled_to_halves(x):
    if None in x.shape[1:]:  # only its shape matters
        return x[:, :2, :2]
    window = x.shape[1] // 2, x.shape[2] // 2
    return tf.nn.avg_pool2d(x, window, window, "VALID") if min(window) else x[:, :0]


DERIVED = (
    written_mean, mean_in_two_sums, mean_of_all, sample_variance, gram, over_the_root, plus_a_half,
    over_one_more, plus_twice,
    coordinates, peak, first_half, second_half, but_the_last, minus_the_centre, rolled_by_half,
    padded_by_half, reversed_rows, halved, pooled_whole, pooled_to_halves,
)  # fmt: skip
