"""`model(x)`: one batch, or one sample, from the user's hands to the pipeline and back."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import accumulate
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from jupyter_varshape.analysis.port import Port
from jupyter_varshape.data.graph_decode import decode_in_graph
from jupyter_varshape.data.item import Item
from jupyter_varshape.data.lazy import LazyArray
from jupyter_varshape.data.readers.arrays import lazy_view
from jupyter_varshape.data.sources import images_given
from jupyter_varshape.errors import InputError
from jupyter_varshape.paths import locate
from jupyter_varshape.pipeline.inputs import ShapeKey
from jupyter_varshape.pipeline.pipeline import Pipeline
from jupyter_varshape.pipeline.prepare.preprocess import from_layout, rearranged, stacks_of
from jupyter_varshape.pipeline.results import Outputs
from jupyter_varshape.pipeline.tiled.local import carried_out
from jupyter_varshape.pipeline.tiled.sources import in_its_dtype, opened
from jupyter_varshape.pipeline.tiled.tiler import Tiler, memory_for
from jupyter_varshape.spec.steps import size_after
from jupyter_varshape.tiling.arrays import as_tensor

_FILES = (bytes, str, os.PathLike)


def _call(pipeline: Pipeline, tiler: Tiler, given: Any) -> dict[str, tf.Tensor]:
    pipeline = pipeline.for_data(given)
    named, image, main = pipeline.supplied.named(given), pipeline.supplied.image, pipeline.supplied.main
    if image and (pipeline.steps or pipeline.options.source_layout or _holds_pictures(named[image])):
        value = named.pop(image)
        is_tensor = isinstance(value, tf.Tensor) and (
            value.dtype != tf.string or tf.is_symbolic_tensor(value)
        )
        on_image = _on_tensor if is_tensor else _on_images
        outputs, is_batch = on_image(pipeline, tiler, image, value, _batched(named, pipeline)[0])
    else:
        inputs, is_batch = _batched(named, pipeline)
        outputs = _through(pipeline, tiler, inputs)
        if main:
            outputs.originals[0].read = partial(_first_sample, inputs[main], pipeline.inputs[main])
    if not is_batch:
        outputs.update(pipeline.unbatched(outputs))
    return outputs if tf.executing_eagerly() else dict(outputs)


# Inside the user's tf.function, AutoGraph would rewrite all of the pipeline.
call: Callable[[Pipeline, Tiler, Any], dict[str, tf.Tensor]] = tf.autograph.experimental.do_not_convert(_call)


def _through(pipeline: Pipeline, tiler: Tiler, inputs: dict[str, Any], pixels: Sequence[Any] = ()) -> Outputs:
    """In tiles, if it has to be."""
    if tf.executing_eagerly():
        raw_shape = (
            (sum(map(len, pixels)), *max((each.shape[1:] for each in pixels), key=prod)) if pixels else ()
        )
        may_tile = tiler.may_tile(pipeline, shapes := _shapes(pipeline, inputs, raw_shape), raw_shape)
        if may_tile and len(pixels) > 1:
            if tiler.peak(pipeline, shapes, raw_shape) > memory_for(pipeline):
                return _stack_by_stack(pipeline, tiler, inputs, pixels)
        elif may_tile:
            arrays = inputs | {str(pipeline.supplied.image): stack for stack in pixels}
            sources = {
                name: in_its_dtype(pipeline, name, lazy_view(np.asarray(each)))
                for name, each in arrays.items()
            }
            if outputs := _tiled(pipeline, tiler, sources, shapes, raw_shape):
                return outputs
    return pipeline(inputs, pixels)


def _stack_by_stack(
    pipeline: Pipeline, tiler: Tiler, others: dict[str, Any], pixels: Sequence[Any]
) -> Outputs:
    """Images of different sizes, which the steps would bring into one batch that does not fit."""
    if layer := pipeline.analysis.geometry.mixes_samples:
        raise InputError(
            f"The images do not fit in the memory as one batch, and {layer} may mix its samples. "
            "Give them one at a time, or to run()."
        )
    results = []
    for stack, end in zip(pixels, accumulate(map(len, pixels)), strict=True):
        rows = range(end - len(stack), end)
        own = {name: np.take(each, rows, pipeline.inputs[name].batch_axis) for name, each in others.items()}
        results.append(_through(pipeline, tiler, own, [stack]))
    return Outputs(_joined(pipeline, results), results[0].originals)


def _tiled_file(pipeline: Pipeline, tiler: Tiler, item: Item, others: dict[str, Any]) -> Outputs | None:
    """It is then read by region."""
    name = str(pipeline.supplied.image)
    raw_shape = 1, *pipeline.decoder(name).shape(item)
    if not tiler.may_tile(pipeline, shapes := _shapes(pipeline, others, raw_shape), raw_shape):
        return None
    with ExitStack() as files:
        return _tiled(
            pipeline, tiler, opened(pipeline, others | {name: item.data}, files)[0], shapes, raw_shape
        )


def _tiled(
    pipeline: Pipeline,
    tiler: Tiler,
    sources: dict[str, LazyArray],
    shapes: ShapeKey,
    raw_shape: tuple[int, ...],
) -> Outputs | None:
    if (job := tiler.job_if_needed(pipeline, sources, shapes, raw_shape)) is None:
        return None
    arrays = carried_out(pipeline, job, sources)
    return Outputs({name: as_tensor(array) for name, array in arrays.items()}, arrays.originals)


def _shapes(pipeline: Pipeline, inputs: dict[str, Any], raw_shape: tuple[int, ...]) -> ShapeKey:
    """After the steps. `raw_shape` is that of the (N, H, W, C) pixels, if the image comes as such."""
    shapes = {name: tuple(each.shape) for name, each in (pipeline.constants | inputs).items()}
    if raw_shape:
        count, height, width, channels = raw_shape
        name, port = pipeline.supplied.require_image("Reading images")
        shapes[name] = port.image_shape(*size_after(pipeline.steps, height, width), channels, count)
    return tuple([shapes[name] for name in pipeline.inputs])


def _batched(named: Mapping[str, Any], pipeline: Pipeline) -> tuple[dict[str, Any], bool]:
    """The inputs as arrays with a batch axis, and whether they came with it."""
    inputs, is_single, is_batch = {}, False, False
    for name, given in named.items():
        port = pipeline.inputs[name]
        if type(given) is not np.ndarray and port.dtype != "string":
            given = _read_files(given, name, pipeline)
        value = pipeline.as_array(name, given)
        if port.batch_axis is not None:
            if len(value.shape) == len(port.roles) - 1:
                with pipeline.beside(value):
                    expand = np.expand_dims if isinstance(value, np.ndarray) else tf.expand_dims
                    value, is_single = expand(value, port.batch_axis), True
            else:
                is_batch = True
        inputs[name] = value
    return inputs, is_batch or not is_single


def _read_files(given: Any, name: str, pipeline: Pipeline) -> Any:
    """A volume, a recording or an array in a file, or a batch of them. Anything else stays as it is."""
    if isinstance(given, _FILES):
        return pipeline.decoder(name).decode(Item(0, given if isinstance(given, bytes) else locate(given)))
    if not (isinstance(given, list | tuple) and given and all(isinstance(each, _FILES) for each in given)):
        return given
    samples, axis = [_read_files(each, name, pipeline) for each in given], pipeline.inputs[name].batch_axis
    if axis is None or len({sample.shape for sample in samples}) > 1:
        raise InputError(f"The files for {name} cannot share a batch. Use run().")
    return np.stack(samples, axis)


def _on_images(
    pipeline: Pipeline, tiler: Tiler, name: str, value: Any, others: dict[str, Any]
) -> tuple[Outputs, bool]:
    decoder = pipeline.decoder(name)
    items, is_batch = images_given(value, decoder.layout, decoder.max_pixels)
    for item in items:
        pipeline.require_raw(item.data)
    if (
        len(items) == 1
        and isinstance(items[0].data, Path)
        and (tiled := _tiled_file(pipeline, tiler, items[0], others))
    ):
        return tiled, is_batch
    images = list(map(decoder.decode, items))
    steps = () if pipeline.options.restore else pipeline.steps
    share_a_batch = len({(size_after(steps, *image.shape[:2]), image.shape[2]) for image in images}) == 1
    if not share_a_batch and others:
        raise InputError("The images differ in size, so they cannot share a batch. Use run().")
    groups = (
        [images]
        if share_a_batch and pipeline.inputs[name].batch_axis is not None
        else [[each] for each in images]
    )
    results = [_through(pipeline, tiler, others, stacks_of(group)) for group in groups]
    shared = (result.originals[0] for result, group in zip(results, groups, strict=True) for _ in group)
    originals = [
        replace(original, raw_size=image.shape[:2], read=partial(decoder.decode, item))
        for original, image, item in zip(shared, images, items, strict=True)
    ]
    return Outputs(results[0] if len(results) == 1 else _joined(pipeline, results), originals), is_batch


def _on_tensor(
    pipeline: Pipeline, tiler: Tiler, name: str, image: Any, others: dict[str, Any]
) -> tuple[Outputs, bool]:
    """With ops alone, which serves inside a tf.function and lets gradients through."""
    if image.dtype != tf.string:
        pipeline.require_raw(image)
        order = pipeline.decoder(name).layout.of(tuple(image.shape))
    elif image.shape.rank == 0:
        image, order = decode_in_graph(image, pipeline.decoder(name)), "HWC"
    else:
        raise InputError("Inside a tf.function, give one encoded image at a time, as a scalar string.")
    with pipeline.beside(image):
        batch = from_layout(image, order)
    outputs = _through(pipeline, tiler, others, [batch])
    outputs.originals[0].read = lambda: batch[0].numpy()
    return outputs, "N" in order


def _joined(pipeline: Pipeline, results: list[Outputs]) -> dict[str, tf.Tensor]:
    joined = {}
    for name, port in pipeline.outputs.items():
        parts = [outputs[name] for outputs in results]
        if (axis := port.batch_axis) is None or len(
            {(*each.shape[:axis], *each.shape[axis + 1 :]) for each in parts}
        ) > 1:
            raise InputError(
                f"The images differ in size, and their {name} cannot share a batch. Use run(), or add a "
                "Resize step."
            )
        with pipeline.beside(parts[0]):
            joined[name] = tf.concat(parts, axis)
    return joined


def _first_sample(batch: Any, port: Port) -> Any:
    sample = batch if port.batch_axis is None else np.take(batch, 0, port.batch_axis)
    return np.asarray(rearranged(sample, port.layout.replace("N", ""), "HWC") if port.layout else sample)


def _holds_pictures(value: Any) -> bool:
    if type(value) is np.ndarray:
        return value.dtype.kind in "OSU"
    if isinstance(value, tf.Tensor):
        return value.dtype is tf.string
    if isinstance(value, list | tuple):
        shapes = {tuple(each.shape) for each in value if hasattr(each, "shape")}
        return len(shapes) > 1 or any(map(_holds_pictures, value[:1]))
    return isinstance(value, (*_FILES, tf.RaggedTensor, Image.Image))
