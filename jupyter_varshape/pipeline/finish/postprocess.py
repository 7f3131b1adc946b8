"""The steps of a `postprocess` line as plain TensorFlow ops. Each reads one position at a time."""

from collections.abc import Iterable
from typing import Any

import tensorflow as tf

from jupyter_varshape.pipeline.outputs import Postprocessing
from jupyter_varshape.spec.steps import ArgMax, OutputStep, Rescale, Sigmoid, Softmax, Threshold


def postprocess(output: Any, how: Postprocessing, masks: Iterable[tf.Tensor] = ()) -> Any:
    """Outside the `masks`, which broadcast against `output`, the result is zero whatever the steps."""
    for step in how.steps:
        output = _apply(step, tf.convert_to_tensor(output), how.channel_axis)
    for mask in masks:
        output = tf.where(mask, output, tf.zeros([], output.dtype))
    return tf.squeeze(output, how.channel_axis) if how.drops_channels else output


def _apply(step: OutputStep, output: tf.Tensor, axis: int) -> tf.Tensor:
    floats = output if output.dtype in (tf.float32, tf.float64) else tf.cast(output, tf.float32)
    match step:
        case ArgMax():
            classes = tf.expand_dims(tf.argmax(floats, axis, tf.int32), axis)
            count = output.shape[axis] if output.shape.rank else None
            return tf.cast(classes, tf.uint8) if count and count <= 256 else classes
        case Softmax():
            return tf.nn.softmax(floats, axis)
        case Sigmoid():
            return tf.sigmoid(floats)
        case Threshold(level):
            return tf.cast(floats > level, tf.uint8)
        case Rescale(scale, offset):
            along = [-1] + [1] * (output.shape.rank - axis - 1) if axis >= 0 else [-1]
            factor, shift = (
                tf.reshape(tf.constant(each, floats.dtype), along) if isinstance(each, tuple) else each
                for each in (scale, offset)
            )
            return floats * factor + shift
