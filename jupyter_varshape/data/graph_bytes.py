"""Reading binary formats with plain TensorFlow ops. Offsets are int64; past the end there are only zeros."""

from collections.abc import Callable
from typing import TypeAlias

import tensorflow as tf

Offset: TypeAlias = tf.Tensor | int


def length(data: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.strings.length(data), tf.int64)


def part(data: tf.Tensor, start: Offset, size: Offset) -> tf.Tensor:
    start = tf.minimum(tf.cast(start, tf.int64), length(data))
    return tf.strings.substr(data, start, tf.cast(size, tf.int64))


def holds(data: tf.Tensor, start: Offset, expected: bytes) -> tf.Tensor:
    return tf.equal(part(data, start, len(expected)), expected)


def octets(data: tf.Tensor, start: Offset, size: int) -> tf.Tensor:
    return tf.io.decode_raw(part(data, start, size), tf.uint8, fixed_length=size)


def little_endian(data: tf.Tensor, start: Offset, size: int) -> tf.Tensor:
    return _weighted_sum(octets(data, start, size), [256**place for place in range(size)])


def big_endian(data: tf.Tensor, start: Offset, size: int) -> tf.Tensor:
    return _weighted_sum(octets(data, start, size), [256**place for place in reversed(range(size))])


def byte(data: tf.Tensor, start: Offset) -> tf.Tensor:
    return tf.cast(octets(data, start, 1)[0], tf.int64)


def walk(
    data: tf.Tensor,
    start: Offset,
    until: Callable[[tf.Tensor], tf.Tensor],
    stride: Callable[[tf.Tensor], Offset],
) -> tf.Tensor:
    """Step from record to record, to the first offset at which `until` holds or the data has ended."""
    end = length(data)
    return tf.while_loop(
        lambda at: (at < end) & ~until(at), lambda at: [at + stride(at)], [tf.cast(start, tf.int64)]
    )[0]


def require(data: tf.Tensor, condition: tf.Tensor, message: tf.Tensor | str) -> tf.Tensor:
    """The data, available only once the condition has been found to hold."""
    with tf.control_dependencies([tf.debugging.Assert(condition, [message])]):
        return tf.identity(data)


def _weighted_sum(digits: tf.Tensor, weights: list[int]) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(digits, tf.int64) * tf.constant(weights, tf.int64))
