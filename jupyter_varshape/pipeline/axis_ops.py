"""Padding, cropping and resizing along one axis of a tensor of any layout. A length may be a tensor."""

from typing import Any

import tensorflow as tf

PAD_MODES = ("constant", "edge", "reflect", "symmetric")

_ROUNDING = 1e-7  # a centre on the very edge between two positions takes the later one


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


def centered_start(own: Any, length: Any) -> Any:
    """Where the middle `length` of an axis begins. An odd position over, or lacking, is at the far end."""
    excess = own - length
    return (excess + (tf.cast(excess < 0, excess.dtype) if tf.is_tensor(excess) else excess < 0)) // 2


def center(tensor: tf.Tensor, axis: int, length: Any, value: Any = 0) -> tf.Tensor:
    """The middle, bordered with `value` if need be."""
    own = shape_of(tensor)[axis]
    if _same(own, length):
        return tensor
    start = centered_start(own, length)
    bordered = _bordered(tensor, axis, tf.maximum(-start, 0), tf.maximum(start + length - own, 0), value)
    return crop(bordered, axis, length, tf.maximum(start, 0))


def resize(tensor: tf.Tensor, axis: int, length: Any, has_labels: bool = True) -> tf.Tensor:
    return resample(tensor, axis, length, 0, real(length) / real(shape_of(tensor)[axis]), has_labels)


def resample(tensor: Any, axis: int, length: Any, start: Any, step: Any, has_labels: bool = True) -> Any:
    """On `length` positions, among which the tensor's own edge i lies at `start + i * step`.

    Bilinear and antialiased. With `has_labels`, integers are not blended but taken from the nearest.
    """
    shape, dtype = shape_of(tensor), tf.as_dtype(tensor.dtype)
    is_shift = not tf.is_tensor(start + step) and step == 1 and start % 1 == 0
    if is_shift and start == 0 and _same(shape[axis], length):
        return tensor
    if is_shift or (has_labels and not dtype.is_floating):
        nearest = tf.cast((centers(length) - start) / step + _ROUNDING, tf.int32)
        return tf.gather(tensor, tf.clip_by_value(nearest, 0, shape[axis] - 1), axis=axis)
    column = tf.reshape(tensor, [tf.reduce_prod(tf.cast(shape[:axis], tf.int32)), shape[axis], 1, -1])
    blended = tf.raw_ops.ScaleAndTranslate(
        images=tf.cast(column, tf.float32),
        size=[length, 1],
        scale=[tf.cast(step, tf.float32), 1],
        translation=[tf.cast(start, tf.float32), 0],
        kernel_type="triangle",
    )
    blended = tf.reshape(blended, [*shape[:axis], length, *shape[axis + 1 :]])
    return tf.cast(blended if dtype.is_floating else tf.round(blended), dtype)


def centers(length: Any) -> tf.Tensor:
    return real(tf.range(length)) + 0.5


def real(length: Any) -> Any:
    return tf.cast(length, tf.float64) if tf.is_tensor(length) else length


def _bordered(tensor: tf.Tensor, axis: int, before: Any, after: Any, value: Any) -> tf.Tensor:
    """Past tf.pad with widths that are tensors, converters no longer know the other axes' lengths."""
    shape = shape_of(tensor)
    filler = tf.constant(value or "") if tensor.dtype == tf.string else tf.cast(value, tensor.dtype)

    def border(length: Any) -> list[tf.Tensor]:
        return [] if _same(length, 0) else [tf.fill([*shape[:axis], length, *shape[axis + 1 :]], filler)]

    return tf.concat([*border(before), tensor, *border(after)], axis)


def _same(first: Any, second: Any) -> bool:
    return isinstance(first, int) and isinstance(second, int) and first == second
