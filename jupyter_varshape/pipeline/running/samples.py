"""A source's items as a model's samples: their shapes from headers alone, and later their batch."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from jupyter_varshape.data.decoder import FileSample
from jupyter_varshape.data.in_memory import is_stream
from jupyter_varshape.data.item import Counted, Item
from jupyter_varshape.data.lazy import LazyArray
from jupyter_varshape.data.readers.arrays import lazy_view
from jupyter_varshape.data.sample_sources import read_encoded, read_samples
from jupyter_varshape.data.sources import PathLike, anchored, images_given, read_images
from jupyter_varshape.errors import InputError
from jupyter_varshape.paths import AnyPath
from jupyter_varshape.pipeline.inputs import ShapeKey
from jupyter_varshape.pipeline.pipeline import Pipeline
from jupyter_varshape.pipeline.prepare.preprocess import stacks_of
from jupyter_varshape.pipeline.tiled.sources import in_its_dtype, opened
from jupyter_varshape.spec.steps import size_after

# Of data that only a result would hold, the first few small inputs are kept, to be shown.
_INPUTS_KEPT = 12
_LARGEST_KEPT = 1 << 22


@dataclass(frozen=True, slots=True)
class Sample:
    parts: Mapping[str, Any]  # for each supplied input an array, or a `FileSample` that is yet to be read
    shapes: ShapeKey  # as a batch of one, after the steps
    raw_shape: tuple[int, ...]  # the image's, before them


class Samples:
    def __init__(self, pipeline: Pipeline, source: object, root: PathLike | None) -> None:
        self._pipeline, self._ports, self.image = pipeline, pipeline.supplied, pipeline.supplied.image
        self.source, self._root = anchored(source, root)
        if self.image:
            self._decoder = pipeline.decoder(self.image)

    def read(self) -> Counted:
        source, root, ports, limit = self.source, self._root, self._ports, self._pipeline.options.max_pixels
        if self._takes_image_alone:
            return read_images(
                source, root=root, layout=self._decoder.layout, max_pixels=limit, name=self.image
            )
        takes_bytes = [(port.dtype, port.sample_rank) for port in ports.values()] == [("string", 0)]
        if takes_bytes and isinstance(source, AnyPath):
            return read_encoded(self.source, root, *ports)
        return read_samples(
            source, ports, self.image, root=root, steps=self._pipeline.steps, max_pixels=limit
        )

    @property
    def _takes_image_alone(self) -> bool:
        return [self.image] == list(self._ports)

    def measure(self, item: Item) -> Sample:
        """A bad item raises its `InputError`."""
        if item.error:
            raise InputError(item.error)
        parts: dict[str, Any] = {} if self._takes_image_alone else dict(item.data)
        shapes = []
        raw_shape: tuple[int, ...] = ()
        for name, port in self._pipeline.inputs.items():
            if name in self._pipeline.constants:
                shapes.append(self._pipeline.constants[name].shape)
            elif name == self.image:
                image = self._one_image(parts[name]) if parts else item
                self._pipeline.require_raw(image.data)
                height, width, channels = raw_shape = self._decoder.shape(image)
                parts[name] = FileSample(raw_shape, image, self._decoder)
                shapes.append(port.image_shape(*size_after(self._pipeline.steps, height, width), channels))
            else:
                shape, axis = parts[name].shape, port.batch_axis
                shapes.append(shape if axis is None else (*shape[:axis], 1, *shape[axis:]))
        return Sample(parts, tuple(shapes), raw_shape)

    def decoded(self, sample: Sample) -> Sample:
        return replace(sample, parts={name: _read(part) for name, part in sample.parts.items()})

    def by_region(self, sample: Sample, files: ExitStack) -> dict[str, LazyArray]:
        """As tiles read them. An image that is an array has its axes in order already."""
        given = {
            name: part.item.data if isinstance(part, FileSample) else part
            for name, part in sample.parts.items()
        }
        sources = {}
        if self.image and isinstance(given[self.image], np.ndarray):
            pixels = sample.parts[self.image].read()[np.newaxis]
            sources[self.image] = in_its_dtype(self._pipeline, self.image, lazy_view(pixels))
            del given[self.image]
        return sources | opened(self._pipeline, given, files)[0]

    def batch(self, decoded: list[Sample]) -> tuple[dict[str, Any], list[Any]]:
        """Samples of equal shapes as inputs and pixels for the pipeline."""
        inputs = {}
        for name, port in self._ports.items():
            if name != self.image:
                column = [self._pipeline.as_array(name, sample.parts[name]) for sample in decoded]
                inputs[name] = column[0] if port.batch_axis is None else np.stack(column, port.batch_axis)
        return inputs, stacks_of([sample.parts[self.image] for sample in decoded]) if self.image else []

    def reader(self, sample: Sample, index: int) -> Callable[[], Any] | None:
        """What reads a sample's main input again, if keeping that holds little that the user does not."""
        if (part := sample.parts.get(str(self._ports.main))) is None:
            return None
        data = part.item.data if isinstance(part, FileSample) else part
        is_users = isinstance(data, np.ndarray | bytes) and not is_stream(self.source)
        is_shown = index < _INPUTS_KEPT and prod(part.shape) <= _LARGEST_KEPT
        return partial(_read, part) if isinstance(data, AnyPath) or is_users or is_shown else None

    def _one_image(self, value: object) -> Item:
        items, _ = images_given(value, self._decoder.layout, self._decoder.max_pixels)
        if len(items) != 1:
            raise InputError(f"{self.image} holds {len(items)} images. Give one sample at a time.")
        return items[0]


def _read(part: Any) -> Any:
    return part.read() if isinstance(part, FileSample) else part
