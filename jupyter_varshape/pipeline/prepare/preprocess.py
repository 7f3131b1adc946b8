"""The preprocessing steps as plain TensorFlow ops: the same code eagerly, in a function and in an export."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import tensorflow as tf

from jupyter_varshape.data.decode import MAX_PIXELS
from jupyter_varshape.data.graph_decode import require
from jupyter_varshape.data.layout import CANONICAL, to_canonical
from jupyter_varshape.errors import InputError
from jupyter_varshape.pipeline.axis_ops import shape_of
from jupyter_varshape.pipeline.formulas import evaluate
from jupyter_varshape.spec.steps import (
    CenterCrop,
    Normalize,
    PerChannel,
    Rescale,
    Resize,
    Size,
    Step,
    ToTensor,
    per_channel,
)
from jupyter_varshape.symbolic.expr import symbol


def preprocess(
    image: Any, steps: Sequence[Step], layout: str = CANONICAL, dtype: str = "float32"
) -> tf.Tensor:
    """A batch in `layout`, from (H, W, C) pixels or an (N, H, W, C) batch. Decoding has been done.

    Height and width may be open, so one trace serves every size.
    """
    image, target = tf.convert_to_tensor(image), tf.as_dtype(dtype)
    batch = image[tf.newaxis] if image.shape.rank == 3 else image
    for step in steps:
        batch = _apply(step, batch)
    if steps and not target.is_floating and batch.dtype != target:
        batch = tf.saturate_cast(tf.round(batch), target)
    return to_layout(tf.cast(batch, target), layout)


def stacks_of(images: Sequence[Any]) -> list[Any]:
    """(H, W, C) images as (N, H, W, C) arrays, with neighbours that are alike in one."""
    return [np.stack(list(alike)) for _, alike in groupby(images, lambda image: (image.shape, image.dtype))]


def size_by(rule: Callable[[Any, Any], Size], height: Any, width: Any) -> Size:
    """What a step's rule for sizes gives, for lengths that may be tensors."""
    if not (tf.is_tensor(height) or tf.is_tensor(width)):
        return rule(height, width)
    given = {symbol("height"): height, symbol("width"): width}
    height, width = evaluate(rule(*given), given)
    return height, width


def from_layout(image: tf.Tensor, layout: str) -> tf.Tensor:
    """One image or several as (N, H, W, C)."""
    added, order = to_canonical(layout)
    return tf.transpose(image[(tf.newaxis,) * added] if added else image, order)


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
    sides = size_by(step.scaled_size, *shape_of(batch)[1:3])
    if step.shorter:  # a thin strip would grow without bound
        fits = sides[0] <= MAX_PIXELS // sides[1]
        complaint = f"{step} would make the image larger than {MAX_PIXELS:,} pixels. Use longer=, or crop it."
        if fits is False:
            raise InputError(complaint)
        batch = batch if fits is True else require(batch, fits, complaint)
    if batch.dtype == tf.bool:
        batch = tf.cast(batch, tf.uint8)
    return tf.image.resize(batch, sides, method=step.method, antialias=step.antialias)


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
