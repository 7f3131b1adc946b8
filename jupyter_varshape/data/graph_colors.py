"""What `colors` does to a picture, with plain TensorFlow ops and the same rounding."""

import tensorflow as tf

from jupyter_varshape.data.colors import LUMA_UNIT, LUMA_WEIGHTS
from jupyter_varshape.data.decoder import Decoder
from jupyter_varshape.data.graph_bytes import require


def recolored(pixels: tf.Tensor, decoder: Decoder) -> tf.Tensor:
    """RGB or RGBA of 8 or 16 bits, with the channels and the depth that the decoder gives."""
    dtype, channels, has_alpha = pixels.dtype, decoder.channels or 3, pixels.shape[-1] == 4
    wide, white = tf.int32 if dtype == tf.uint8 else tf.int64, int(dtype.max)
    if channels == 4 and not has_alpha:
        complaint = 'The image has no alpha, but the model takes 4 channels. Write Decode(color="rgba").'
        pixels = require(pixels, tf.constant(bool(decoder.color)), complaint)
        pixels = tf.pad(tf.cast(pixels, wide), [[0, 0], [0, 0], [0, 1]], constant_values=white)
    elif channels != 4 and has_alpha:
        colors, alpha = tf.split(tf.cast(pixels, wide), [3, 1], axis=-1)
        pixels = white - ((white - colors) * alpha + white // 2) // white
    if channels == 1:
        luma = tf.reduce_sum(tf.cast(pixels, wide) * LUMA_WEIGHTS, axis=-1, keepdims=True)
        pixels = (luma + LUMA_UNIT // 2) // LUMA_UNIT
    elif decoder.color == "bgr":
        pixels = tf.reverse(pixels, [-1])
    pixels = decoder.to_depth(tf.cast(pixels, dtype))
    return tf.cast(pixels, tf.float32) if decoder.takes_deep("uint16") else pixels
