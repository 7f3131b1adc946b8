"""A source's items as a model's samples: their shapes from headers alone, and later their batch."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from jupyter_varshape.data.item import Item, image_pixels, image_shape
from jupyter_varshape.data.sources import PathLike, images_given, read_encoded, read_images, read_samples
from jupyter_varshape.errors import InputError
from jupyter_varshape.pipeline.inputs import ShapeKey
from jupyter_varshape.pipeline.pipeline import Pipeline
from jupyter_varshape.pipeline.prepare.dtypes import cast
from jupyter_varshape.pipeline.prepare.preprocess import stacks_of
from jupyter_varshape.spec.steps import size_after


@dataclass(frozen=True, slots=True)
class Sample:
    parts: Mapping[str, Any]  # an array for each input, but an `Item` for the image
    shapes: ShapeKey  # as a batch of one, after the steps
    raw_shape: tuple[int, ...]  # the image's, before them


class Samples:
    def __init__(self, pipeline: Pipeline, root: PathLike | None) -> None:
        self._ports, self._root, self._max_pixels = pipeline.inputs, root, pipeline.options.max_pixels
        self._steps, self.image = pipeline.steps, pipeline.inputs.image
        if self.image:
            self._layout, self._color = pipeline.array_layout, pipeline.color

    def read(self, source: object) -> Iterator[Item]:
        if self._takes_image_alone:
            return read_images(
                source, root=self._root, layout=self._layout, max_pixels=self._max_pixels, name=self.image
            )
        inputs = self._ports
        takes_bytes = [(port.dtype, port.sample_rank) for port in inputs.values()] == [("string", 0)]
        if takes_bytes and isinstance(source, str | os.PathLike):
            return read_encoded(source, self._root, *inputs)
        return read_samples(source, inputs, self.image)

    @property
    def _takes_image_alone(self) -> bool:
        return [self.image] == list(self._ports)

    def measure(self, item: Item) -> Sample:
        """A bad item raises its `InputError`."""
        if item.error:
            raise InputError(item.error)
        parts: dict[str, Any] = {str(self.image): item} if self._takes_image_alone else dict(item.data)
        shapes = []
        raw_shape: tuple[int, ...] = ()
        for name, port in self._ports.items():
            if name == self.image:
                if not isinstance(parts[name], Item):
                    parts[name] = self._one_image(parts[name])
                raw_shape = image_shape(parts[name], self._color, self._max_pixels)
                height, width, channels = raw_shape
                shapes.append(port.image_shape(*size_after(self._steps, height, width), channels))
            else:
                shape, axis = parts[name].shape, port.batch_axis
                shapes.append(shape if axis is None else (*shape[:axis], 1, *shape[axis:]))
        return Sample(parts, tuple(shapes), raw_shape)

    def decoded(self, sample: Sample) -> Sample:
        if not self.image:
            return sample
        pixels = image_pixels(sample.parts[self.image], self._color, self._max_pixels)
        if pixels.shape != sample.raw_shape:
            raise InputError("The file changed while it was being read. Run it again.")
        return replace(sample, parts={**sample.parts, self.image: pixels})

    def batch(self, decoded: list[Sample]) -> tuple[dict[str, Any], list[Any]]:
        """Samples of equal shapes as inputs and pixels for the pipeline."""
        inputs = {}
        for name, port in self._ports.items():
            if name != self.image:
                column = [cast(sample.parts[name], port.dtype, name) for sample in decoded]
                inputs[name] = column[0] if port.batch_axis is None else np.stack(column, port.batch_axis)
        return inputs, stacks_of([sample.parts[self.image] for sample in decoded]) if self.image else []

    def _one_image(self, value: object) -> Item:
        items, _ = images_given(value, self._layout, self._max_pixels)
        if len(items) != 1:
            raise InputError(f"{self.image} holds {len(items)} images. Give one sample at a time.")
        return items[0]
