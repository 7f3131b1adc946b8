"""`model(x)`: one batch, or one sample, from the user's hands to the pipeline and back."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from jupyter_varshape.data.graph_decode import decode_in_graph
from jupyter_varshape.data.item import image_pixels
from jupyter_varshape.data.sources import images_given
from jupyter_varshape.errors import InputError
from jupyter_varshape.pipeline.inputs import Inputs
from jupyter_varshape.pipeline.pipeline import Pipeline
from jupyter_varshape.pipeline.prepare.dtypes import as_input
from jupyter_varshape.pipeline.prepare.preprocess import from_layout, stacks_of
from jupyter_varshape.spec.steps import size_after


def call(pipeline: Pipeline, given: Any) -> dict[str, tf.Tensor]:
    named, image = _named(given, pipeline.inputs), pipeline.inputs.image
    if image and (pipeline.steps or pipeline.options.source_layout or _holds_pictures(named[image])):
        value = named.pop(image)
        is_tensor = isinstance(value, tf.Tensor) and (
            value.dtype != tf.string or tf.is_symbolic_tensor(value)
        )
        on_image = _on_tensor if is_tensor else _on_images
        outputs, is_batch = on_image(pipeline, value, _batched(pipeline, named)[0])
    else:
        inputs, is_batch = _batched(pipeline, named)
        outputs = pipeline(inputs)
    return outputs if is_batch else pipeline.unbatched(outputs)


def _named(given: Any, ports: Inputs) -> dict[str, Any]:
    if not isinstance(given, np.ndarray) and isinstance(given, Mapping):
        if given.keys() != ports.keys():
            raise InputError(
                f"The model takes {', '.join(ports) or 'no inputs'}, but was given "
                f"{', '.join(map(str, given)) or 'none'}. Use exactly its names."
            )
        return dict(given)
    if len(ports) != 1:
        raise InputError(f"The model has {len(ports)} inputs. Give a dict with {', '.join(ports)}.")
    return dict.fromkeys(ports, given)


def _batched(pipeline: Pipeline, named: Mapping[str, Any]) -> tuple[dict[str, Any], bool]:
    """The inputs in the model's dtypes and with a batch axis, and whether they came with it."""
    inputs, is_single, is_batch = {}, False, False
    for name, given in named.items():
        port = pipeline.inputs[name]
        value = as_input(given, port.dtype, name)
        if port.batch_axis is not None:
            if len(value.shape) == len(port.roles) - 1:
                with pipeline.beside(value):
                    value, is_single = tf.expand_dims(value, port.batch_axis), True
            else:
                is_batch = True
        inputs[name] = value
    return inputs, is_batch or not is_single


def _on_images(pipeline: Pipeline, value: Any, others: dict[str, Any]) -> tuple[dict[str, tf.Tensor], bool]:
    options, (_, port) = pipeline.options, pipeline.inputs.require_image("Preprocessing")
    items, is_batch = images_given(value, pipeline.array_layout, options.max_pixels)
    images = [image_pixels(item, pipeline.color, options.max_pixels) for item in items]
    steps = () if options.restore else pipeline.steps
    share_a_batch = len({(size_after(steps, *image.shape[:2]), image.shape[2]) for image in images}) == 1
    if not share_a_batch and others:
        raise InputError("The images differ in size, so they cannot share a batch. Use run().")
    groups = [images] if share_a_batch and port.batch_axis is not None else [[each] for each in images]
    results = [pipeline(others, stacks_of(group)) for group in groups]
    return results[0] if len(results) == 1 else _joined(pipeline, results), is_batch


def _on_tensor(pipeline: Pipeline, image: Any, others: dict[str, Any]) -> tuple[dict[str, tf.Tensor], bool]:
    """With ops alone, which serves inside a tf.function and lets gradients through."""
    if image.dtype != tf.string:
        order = pipeline.array_layout.of(tuple(image.shape))
    elif image.shape.rank == 0:
        image, order = decode_in_graph(image, pipeline.color, pipeline.options.max_pixels), "HWC"
    else:
        raise InputError("Inside a tf.function, give one encoded image at a time, as a scalar string.")
    with pipeline.beside(image):
        pixels = from_layout(image, order)
    return pipeline(others, [pixels]), "N" in order


def _joined(pipeline: Pipeline, results: list[dict[str, tf.Tensor]]) -> dict[str, tf.Tensor]:
    joined = {}
    for name, port in pipeline.outputs.items():
        parts = [outputs[name] for outputs in results]
        if port.batch_axis is None or any(part.shape != parts[0].shape for part in parts):
            raise InputError(
                f"The images differ in size, and their {name} cannot share a batch. Use run(), or add a "
                "Resize step."
            )
        with pipeline.beside(parts[0]):
            joined[name] = tf.concat(parts, port.batch_axis)
    return joined


def _holds_pictures(value: Any) -> bool:
    if type(value) is np.ndarray:
        return value.dtype.kind in "OSU"
    if isinstance(value, tf.Tensor):
        return value.dtype is tf.string
    if isinstance(value, list | tuple):
        shapes = {tuple(each.shape) for each in value if hasattr(each, "shape")}
        return len(shapes) > 1 or any(map(_holds_pictures, value[:1]))
    return isinstance(value, tf.RaggedTensor | bytes | str | os.PathLike | Image.Image)
