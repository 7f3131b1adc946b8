"""Padding, cropping and resizing along one axis of a tensor of any layout. A length may be a tensor."""

from typing import Any

import tensorflow as tf

PAD_MODES = ("constant", "edge", "reflect", "symmetric")


def shape_of(tensor: Any) -> list[Any]:
    """Numbers where they are known while tracing, and tensors elsewhere."""
    known = enumerate(tensor.shape)
    return [tf.shape(tensor)[axis] if length is None else length for axis, length in known]


def squeeze(tensor: Any, axis: int) -> Any:
    """An array stays an array."""
    return tf.squeeze(tensor, axis) if tf.is_tensor(tensor) else tensor.squeeze(axis)


def pad(tensor: tf.Tensor, axis: int, length: Any, mode: str = "constant", value: Any = 0) -> tf.Tensor:
    """At the far end, as `numpy.pad` does it."""
    own = shape_of(tensor)[axis]
    if _same(own, length):
        return tensor
    if mode == "constant":
        return _bordered(tensor, axis, 0, length - own, value)
    positions = tf.range(length)
    if mode == "edge":
        return tf.gather(tensor, tf.minimum(positions, own - 1), axis=axis)
    turn = int(mode == "symmetric")
    period = tf.maximum(2 * (own - 1 + turn), 1)
    return tf.gather(tensor, tf.minimum(positions % period, period - turn - positions % period), axis=axis)


def crop(tensor: tf.Tensor, axis: int, length: Any, start: Any = 0) -> tf.Tensor:
    if _same(tensor.shape[axis], length):
        return tensor
    return tensor[(slice(None),) * axis + (slice(start, start + length),)]


def center(tensor: tf.Tensor, axis: int, length: Any) -> tf.Tensor:
    """The middle, bordered with zeros if need be. This undoes a `CenterCrop`, as far as one can."""
    excess = shape_of(tensor)[axis] - length
    lack = tf.maximum(-excess, 0)
    return crop(
        _bordered(tensor, axis, lack // 2, lack - lack // 2, 0), axis, length, tf.maximum(excess, 0) // 2
    )


def resize(tensor: tf.Tensor, axis: int, length: Any, has_labels: bool = True) -> tf.Tensor:
    """Bilinear and antialiased. With `has_labels`, integers are not blended but taken from the nearest."""
    shape = shape_of(tensor)
    if _same(shape[axis], length):
        return tensor
    if not tensor.dtype.is_floating and has_labels:
        own, wanted = tf.cast(shape[axis], tf.int64), tf.cast(length, tf.int64)
        return tf.gather(tensor, (2 * tf.range(wanted) + 1) * own // (2 * wanted), axis=axis)
    column = tf.reshape(tensor, [tf.reduce_prod(tf.cast(shape[:axis], tf.int32)), shape[axis], 1, -1])
    resized = tf.image.resize(tf.cast(column, tf.float32), [length, 1], antialias=True)
    resized = tf.reshape(resized, [*shape[:axis], length, *shape[axis + 1 :]])
    return tf.cast(resized if tensor.dtype.is_floating else tf.round(resized), tensor.dtype)


def _bordered(tensor: tf.Tensor, axis: int, before: Any, after: Any, value: Any) -> tf.Tensor:
    widths = [[before, after] if each == axis else [0, 0] for each in range(tensor.shape.rank)]
    filler = (value or "") if tensor.dtype == tf.string else tf.cast(value, tensor.dtype)
    return tf.pad(tensor, widths, constant_values=filler)


def _same(first: Any, second: Any) -> bool:
    return isinstance(first, int) and isinstance(second, int) and first == second
