"""Finding and applying the EXIF orientation with plain TensorFlow ops."""

import tensorflow as tf

from jupyter_varshape.data.graph_bytes import big_endian, holds, little_endian, part, walk
from jupyter_varshape.data.readers.orientation import ENTRY_SIZE, EXIF_PREFIX, LONG_TYPE, ORIENTATION_TAG


def turn_upright(pixels: tf.Tensor, exif: tf.Tensor) -> tf.Tensor:
    """Turn (H, W, C) pixels as the EXIF block says, which may be empty."""

    def transposed() -> tf.Tensor:
        return tf.transpose(pixels, [1, 0, 2])

    turns = [
        lambda: pixels,
        lambda: tf.reverse(pixels, [1]),
        lambda: tf.reverse(pixels, [0, 1]),
        lambda: tf.reverse(pixels, [0]),
        transposed,
        lambda: tf.reverse(transposed(), [1]),
        lambda: tf.reverse(transposed(), [0, 1]),
        lambda: tf.reverse(transposed(), [0]),
    ]
    return tf.switch_case(tf.cast(_orientation(exif), tf.int32) - 1, turns, default=lambda: pixels)


def _orientation(exif: tf.Tensor) -> tf.Tensor:
    tiff = part(exif, tf.where(holds(exif, 0, EXIF_PREFIX), len(EXIF_PREFIX), 0), -1)
    is_little, is_big = holds(tiff, 0, b"II"), holds(tiff, 0, b"MM")

    def number(start: tf.Tensor | int, size: int) -> tf.Tensor:
        return tf.where(is_little, little_endian(tiff, start, size), big_endian(tiff, start, size))

    directory = number(4, 4)
    end = directory + 2 + ENTRY_SIZE * number(directory, 2)
    entry = walk(
        tiff,
        directory + 2,
        until=lambda at: (at >= end) | tf.equal(number(at, 2), ORIENTATION_TAG),
        stride=lambda at: ENTRY_SIZE,
    )
    value = tf.where(tf.equal(number(entry + 2, 2), LONG_TYPE), number(entry + 8, 4), number(entry + 8, 2))
    return tf.where((is_little | is_big) & (entry < end), value, 1)
