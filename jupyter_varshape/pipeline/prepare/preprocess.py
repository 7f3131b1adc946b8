"""The preprocessing steps as plain TensorFlow ops: the same code eagerly, in a function and in an export."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import tensorflow as tf

from jupyter_varshape.analysis.port import Port
from jupyter_varshape.data.file_axes import axes_taken
from jupyter_varshape.data.graph_bytes import require
from jupyter_varshape.data.layout import CANONICAL
from jupyter_varshape.data.readers.stored import MAX_PIXELS
from jupyter_varshape.errors import InputError
from jupyter_varshape.pipeline.axis_ops import center, shape_of
from jupyter_varshape.pipeline.formulas import evaluate
from jupyter_varshape.pipeline.prepare.percentiles import percentiles, stretched
from jupyter_varshape.spec.steps import (
    CenterCrop,
    Letterbox,
    Normalize,
    Percentile,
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
    image = tf.convert_to_tensor(image)
    return to_layout(_stepped(image[tf.newaxis] if image.shape.rank == 3 else image, steps, dtype), layout)


def preprocess_in_layout(batch: Any, steps: Sequence[Step], port: Port) -> tf.Tensor:
    """Volumes or recordings, which come in the input's own layout and keep their size."""
    axes, at = str(axes_taken(port)[0]), port.batch_axis
    layout = axes if at is None else f"{axes[:at]}N{axes[at:]}"
    if len(batch.shape) != len(layout):
        return batch  # to be refused with the declared shape
    canonical = f"N{axes.replace('C', '')}C"
    stepped = _stepped(rearranged(tf.convert_to_tensor(batch), layout, canonical), steps, port.dtype)
    return rearranged(stepped, canonical, layout)


def stacks_of(images: Sequence[Any]) -> list[Any]:
    """(H, W, C) images as (N, H, W, C) arrays, with neighbours that are alike in one."""
    groups = (list(alike) for _, alike in groupby(images, lambda image: (image.shape, image.dtype)))
    return [np.stack(group) if len(group) > 1 else group[0][np.newaxis] for group in groups]


def size_by(rule: Callable[[Any, Any], Size], height: Any, width: Any) -> Size:
    """What a step's rule for sizes gives, for lengths that may be tensors."""
    if not (tf.is_tensor(height) or tf.is_tensor(width)):
        return rule(height, width)
    given = {symbol("height"): height, symbol("width"): width}
    height, width = evaluate(rule(*given), given)
    return height, width


def from_layout(image: tf.Tensor, layout: str) -> tf.Tensor:
    """One image or several as (N, H, W, C)."""
    return rearranged(image, layout, CANONICAL)


def to_layout(batch: tf.Tensor, layout: str) -> tf.Tensor:
    return rearranged(batch, CANONICAL, layout)


def rearranged(tensor: tf.Tensor, source: str, target: str) -> tf.Tensor:
    """An axis that only one of the two layouts has is 1 long."""
    if source == target:
        return tensor
    added = "".join(axis for axis in target if axis not in source)
    dropped = "".join(axis for axis in source if axis not in target)
    for axis in dropped:
        if (size := tensor.shape[source.index(axis)]) not in (1, None):
            raise InputError(f'The layout "{target}" has no {axis} axis, but {axis} is {size}. Add the axis.')
    tensor = tensor[(tf.newaxis,) * len(added)] if added else tensor
    ordered = tf.transpose(tensor, [(added + source).index(axis) for axis in dropped + target])
    return tf.squeeze(ordered, list(range(len(dropped)))) if dropped else ordered


def apply_pointwise(step: Step, values: tf.Tensor) -> tf.Tensor:
    """A step that reads one position at a time, on any region that has its channels last."""
    match step:
        case ToTensor():
            return tf.cast(values, tf.float32) / 255
        case Rescale(scale, offset):
            return _with_channels_for(step, values, scale, offset) * scale + offset
        case Normalize(mean, std):
            return (_with_channels_for(step, values, mean, std) - mean) / std
    return values


def _stepped(batch: tf.Tensor, steps: Sequence[Step], dtype: str) -> tf.Tensor:
    for step in steps:
        batch = _apply(step, batch)
    if steps and "float" not in dtype and batch.dtype.is_floating:
        return tf.saturate_cast(tf.round(batch), dtype)
    return tf.cast(batch, dtype)


def _apply(step: Step, batch: tf.Tensor) -> tf.Tensor:
    match step:
        case Resize():
            return _resized(step, batch, step.method, step.antialias)
        case CenterCrop():
            return _centered(step, batch, 0)
        case Letterbox():
            return _centered(step, _resized(step, batch), step.fill)
        case Percentile():
            return stretched(batch, *percentiles(step, batch))
    return apply_pointwise(step, batch)


def _resized(step: Step, batch: tf.Tensor, method: str = "bilinear", antialias: bool = True) -> tf.Tensor:
    sides = size_by(step.scaled_size, *shape_of(batch)[1:3])
    if isinstance(step, Resize) and step.shorter:  # a thin strip would grow without bound
        fits = sides[0] <= MAX_PIXELS // sides[1]
        complaint = f"{step} would make the image larger than {MAX_PIXELS:,} pixels. Use longer=, or crop it."
        if fits is False:
            raise InputError(complaint)
        batch = batch if fits is True else require(batch, fits, complaint)
    if batch.dtype in (tf.bool, tf.uint32, tf.uint64):  # which have no kernels
        batch = tf.cast(batch, tf.float32)
    return tf.image.resize(batch, sides, method=method, antialias=antialias)


def _centered(step: CenterCrop | Letterbox, batch: tf.Tensor, fill: float) -> tf.Tensor:
    centered = center(center(batch, 1, step.height, fill), 2, step.width, fill)
    return tf.ensure_shape(centered, [None, step.height, step.width, None])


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
    return tf.ensure_shape(batch, [*batch.shape[:-1], channels])
