"""An export with its preprocessing inside. Each image of a batch gets the result that it has alone."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import tensorflow as tf

from jupyter_varshape.data.graph_bytes import require
from jupyter_varshape.data.graph_decode import decode_in_graph
from jupyter_varshape.errors import ModelError
from jupyter_varshape.export.loops import for_each
from jupyter_varshape.export.together import runs_together, together
from jupyter_varshape.pipeline.pipeline import Pipeline
from jupyter_varshape.spec.steps import Decode

SIZE_SUFFIX = "_size"


def is_fused(pipeline: Pipeline) -> bool:
    """Volumes and recordings keep their size, so their steps take the batch as it is."""
    return bool(pipeline.steps and pipeline.inputs.image)


class FusedImages:
    """Takes encoded images, or without `Decode` a padded (N, H, W, C) batch and the true sizes."""

    def __init__(self, pipeline: Pipeline, fed: Mapping[str, tf.TensorSpec]) -> None:
        self._pipeline = pipeline
        self._image, self._port = pipeline.inputs.require_image("Preprocessing")
        self._decodes = isinstance(pipeline.steps[0], Decode)
        self.specs = {self._image: tf.TensorSpec([None], tf.string)}
        if not self._decodes:
            self.specs[self._image] = tf.TensorSpec([None, None, None, self._port.channels], tf.float32)
            self.specs[_size_name(self._image, pipeline.inputs)] = tf.TensorSpec([None, 2], tf.int32)
        for name, port in pipeline.supplied.items():
            if name != self._image:
                lengths = port.shape and [
                    None if r == "N" else n for r, n in zip(port.roles, fed[name].shape, strict=True)
                ]
                self.specs[name] = tf.TensorSpec(lengths, port.dtype)

    def __call__(self, inputs: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        count = tf.shape(inputs[self._image])[0]
        count = require(count, count > 0, "The batch is empty. Give an image.")
        pipeline, sample = self._pipeline, partial(self._sample, inputs)

        def alone(row: tf.Tensor) -> dict[str, tf.Tensor]:
            others, pixels = sample(row)
            return pipeline.unbatched(pipeline(others, [pixels]))

        outputs = {}
        results = together(pipeline, sample, count) if runs_together(pipeline) else for_each(alone, count)
        for name, kept in results.items():
            outputs[name] = kept.stacked()
            if not kept.static.is_fully_defined():
                outputs[_size_name(name, pipeline.outputs)] = kept.sizes
        return outputs

    def taking_ragged(self, signature: Any) -> Any:
        """A signature cannot take a ragged tensor, so this function stands in front of it."""
        if self._decodes:
            return None
        others = list(self.specs.values())[2:]

        def serve(images: Any, *rest: tf.Tensor) -> Any:
            if isinstance(images, tf.RaggedTensor):
                heights = images.row_lengths()
                widths = tf.gather(images.values.row_lengths(), images.row_starts())
                is_regular = tf.reduce_all(images.values.row_lengths() == tf.repeat(widths, heights))
                widths = require(widths, is_regular, "The rows of an image must all have one width.")
                sizes, images = tf.cast(tf.stack([heights, widths], 1), tf.int32), images.to_tensor()
            else:
                sizes = tf.broadcast_to(tf.shape(images)[1:3], [tf.shape(images)[0], 2])
            images = tf.cast(self._pipeline.decoder(self._image).to_depth(images), tf.float32)
            return signature(tf.ensure_shape(images, shape), sizes, *rest)

        shape, function = self.specs[self._image].shape, tf.function(serve, autograph=False)
        for dtype in (tf.uint8, tf.float32, tf.uint16):
            function.get_concrete_function(tf.TensorSpec(shape, dtype), *others)
            function.get_concrete_function(tf.RaggedTensorSpec(shape, dtype, ragged_rank=2), *others)
            function.get_concrete_function(tf.RaggedTensorSpec([None] * 4, dtype, ragged_rank=3), *others)
        return function

    def _sample(self, inputs: Mapping[str, tf.Tensor], row: tf.Tensor) -> tuple[dict[str, Any], tf.Tensor]:
        """Its other inputs, and its pixels."""
        pipeline, image = self._pipeline, inputs[self._image][row]
        if self._decodes:
            image = decode_in_graph(image, pipeline.decoder(self._image))
        else:
            size = inputs[self._image + SIZE_SUFFIX][row]
            fits = tf.reduce_all((size > 0) & (size <= tf.shape(image)[:2]))
            image = require(
                image, fits, f"{self._image + SIZE_SUFFIX} must hold each image's true height and width."
            )
            image = tf.slice(image, [0, 0, 0], [size[0], size[1], -1])
            image.set_shape([None, None, self._port.channels])
        sample = {
            name: inputs[name]
            if port.batch_axis is None
            else tf.gather(inputs[name], [row], axis=port.batch_axis)
            for name, port in pipeline.supplied.items()
            if name != self._image
        }
        return sample, image[tf.newaxis]


def _size_name(name: str, taken: Mapping[str, object]) -> str:
    if name + SIZE_SUFFIX in taken:
        raise ModelError(
            f"The export needs the name {name + SIZE_SUFFIX} for the true sizes of {name}, but the model "
            "uses it. Leave that one out with --outputs, or export with preprocess=False."
        )
    return name + SIZE_SUFFIX
