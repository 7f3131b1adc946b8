"""The preprocessing steps as plain TensorFlow ops: the same code eagerly, in a function and in an export."""

from collections.abc import Sequence

import tensorflow as tf

from jupyter_varshape.errors import InputError
from jupyter_varshape.feed.decode import MAX_PIXELS
from jupyter_varshape.feed.graph_decode import decode_in_graph
from jupyter_varshape.feed.layout import CANONICAL
from jupyter_varshape.spec.steps import (
    CenterCrop,
    Normalize,
    PerChannel,
    Rescale,
    Resize,
    Step,
    ToTensor,
    color_of,
    per_channel,
)


def preprocess(
    image: tf.Tensor, steps: Sequence[Step], layout: str = CANONICAL, max_pixels: int = MAX_PIXELS
) -> tf.Tensor:
    """A float32 batch in `layout`, from one encoded image, (H, W, C) pixels or an (N, H, W, C) batch.

    Height and width may be open, so one trace serves every size. Pixels pass through `Decode` as they are.
    Images of different sizes go through one by one, as sharing a batch means padding or grouping them.
    """
    image = tf.convert_to_tensor(image)
    if image.dtype == tf.string:
        image = decode_in_graph(image, color_of(steps), max_pixels)
    batch = image[tf.newaxis] if image.shape.rank == 3 else image
    for step in steps:
        batch = _apply(step, batch)
    return to_layout(tf.cast(batch, tf.float32), layout)


def to_layout(batch: tf.Tensor, layout: str) -> tf.Tensor:
    """An (N, H, W, C) batch in `layout`. An axis that the layout leaves out must have size 1."""
    if layout == CANONICAL:
        return batch
    dropped = "".join(axis for axis in CANONICAL if axis not in layout)
    for axis in dropped:
        if (size := batch.shape[CANONICAL.index(axis)]) not in (1, None):
            raise InputError(f'The layout "{layout}" has no {axis} axis, but {axis} is {size}. Add the axis.')
    ordered = tf.transpose(batch, [CANONICAL.index(axis) for axis in dropped + layout])
    return tf.squeeze(ordered, list(range(len(dropped)))) if dropped else ordered


def _apply(step: Step, batch: tf.Tensor) -> tf.Tensor:
    match step:
        case Resize():
            return _resize(step, batch)
        case CenterCrop(height, width):
            return tf.image.resize_with_crop_or_pad(batch, height, width)
        case ToTensor():
            return tf.cast(batch, tf.float32) / 255
        case Rescale(scale, offset):
            return _with_channels_for(step, batch, scale, offset) * scale + offset
        case Normalize(mean, std):
            return (_with_channels_for(step, batch, mean, std) - mean) / std
    return batch


def _resize(step: Resize, batch: tf.Tensor) -> tf.Tensor:
    if batch.shape[1:3].is_fully_defined():
        size = step.size_after(batch.shape[1], batch.shape[2])
    else:
        shape = tf.shape(batch, tf.int64)
        size = step.size_after(shape[1], shape[2], tf.minimum, tf.maximum)
        size = tf.nest.map_structure(
            lambda side: side if isinstance(side, int) else tf.cast(side, tf.int32), size
        )
    if batch.dtype == tf.bool:
        batch = tf.cast(batch, tf.uint8)
    return tf.image.resize(batch, size, method=step.method, antialias=step.antialias)


def _with_channels_for(step: Step, batch: tf.Tensor, *values: PerChannel) -> tf.Tensor:
    """The batch as floats, checked so that broadcasting cannot turn one channel into three."""
    batch = tf.cast(batch, tf.float32)
    channels = max(len(per_channel(value)) for value in values)
    if channels == 1:
        return batch
    if batch.shape[-1] not in (channels, None):
        raise InputError(
            f"{step} has values for {channels} channels, but the image has {batch.shape[-1]}. "
            "Give one value for each channel, or a single one for all."
        )
    return tf.ensure_shape(batch, [None, None, None, channels])
