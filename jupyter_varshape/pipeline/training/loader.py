"""From items to a dataset's tensors: first their sizes, from the headers, and later a batch of them."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from jupyter_varshape.data.decoder import Decoder
from jupyter_varshape.data.item import Item
from jupyter_varshape.errors import InputError
from jupyter_varshape.pipeline import axis_ops
from jupyter_varshape.pipeline.prepare.dtypes import cast
from jupyter_varshape.pipeline.prepare.preprocess import preprocess, stacks_of, to_layout
from jupyter_varshape.pipeline.training.target import Size, Target
from jupyter_varshape.spec.steps import constant_size, size_after


@dataclass(frozen=True, slots=True)
class Entry:
    item: Item  # with masks, its label is its mask's item
    size: Size  # after the steps and any resizing
    padded: Size
    channels: tuple[int, ...]  # the image's, and the mask's


@dataclass(frozen=True)
class Loader:
    target: Target
    decoder: Decoder
    layout: str
    batch: int
    has_masks: bool
    pad_mode: str
    skip_bad: bool

    @property
    def batch_axis(self) -> tuple[int | None, ...]:
        return (1 if self.batch == 1 else None,) * ("N" in self.layout)

    def unbatched(self, rows: NDArray[Any]) -> Any:
        return rows if "N" in self.layout else rows[0]

    def measured(self, items: Iterable[Item]) -> Iterator[Entry]:
        earlier: tuple[int, ...] = ()
        for item in items:
            try:
                height, width, own = self.decoder.shape(item)
                channels = (own, self._mask_channels(item, (height, width))) if self.has_masks else (own,)
                for subject, count, wanted in zip(("It", "Its mask"), channels, earlier, strict=False):
                    if count != wanted:
                        raise InputError(
                            f"{subject} has {count} channels, and earlier ones {wanted}. Make them agree."
                        )
                sizes = self.target.fitted_size(size_after(self.target.steps, height, width), own)
            except InputError as error:
                self._give_up(item, error)
            else:
                earlier = channels
                yield Entry(item, *sizes, channels)

    def specs(self, known: Sequence[Entry], streams: bool) -> list[tf.TensorSpec]:
        """Those of the images, and of the masks."""
        # Both raise now what every batch would.
        steps, first = self.target.steps, known[0]
        preprocess(
            tf.zeros([1, 1, first.channels[0]]), steps, self.layout.replace("N", ""), self.target.dtype
        )
        self.target.batch_size(first.padded, first.channels[0], self.batch)
        sizes = {entry.padded for entry in known}
        if streams and not constant_size(steps):
            sizes.add((0, 0))
        size = [side[0] if len(set(side)) == 1 else None for side in zip(*sizes, strict=True)]
        dtypes = [self.target.dtype]
        if self.has_masks:
            dtypes.append("float32" if any(self._is_float(entry.item.label) for entry in known) else "int32")
        shapes = (
            dict(zip("HWCN", (*size, count, *self.batch_axis), strict=False)) for count in first.channels
        )
        return [
            tf.TensorSpec([lengths[axis] for axis in self.layout], dtype)
            for lengths, dtype in zip(shapes, dtypes, strict=True)
        ]

    def load(
        self, entries: list[Entry], specs: Sequence[tf.TensorSpec]
    ) -> tuple[list[Entry], list[tf.Tensor]]:
        """The entries that could be decoded, and their batch of images and of masks."""
        pixels, masks = {}, []
        for entry in entries:
            try:
                image = self.decoder.decode(entry.item)
                if self.has_masks:
                    masks.append(self._mask(entry, specs[1].dtype))
                pixels[entry] = image
            except InputError as error:
                self._give_up(entry.item, error)
        if not pixels:
            return [], []
        height, width = map(max, zip(*(entry.padded for entry in pixels), strict=True))
        size = self.target.batch_size((height, width), entries[0].channels[0], len(pixels))
        images = [self.target.prepared(stack) for stack in stacks_of(list(pixels.values()))]
        return list(pixels), [self._joined(parts, size) for parts in (images, masks) if parts]

    def _joined(self, parts: list[tf.Tensor], size: Size) -> tf.Tensor:
        for axis in (1, 2):
            parts = [axis_ops.pad(part, axis, size[axis - 1], self.pad_mode) for part in parts]
        return to_layout(tf.concat(parts, axis=0), self.layout)

    @property
    def _mask_decoder(self) -> Decoder:
        return Decoder(depth="native", max_pixels=self.decoder.max_pixels, keeps_indices=True)

    def _mask_channels(self, item: Item, size: Size) -> int:
        try:
            height, width, channels = self._mask_decoder.shape(item.label)
        except InputError as error:
            raise InputError(f"Its mask cannot be used. {error}") from error
        if (height, width) != size:
            raise InputError(
                f"It is {size[0]} x {size[1]} upright, but its mask is {height} x {width}. Make them agree."
            )
        return channels

    def _is_float(self, mask: Item) -> bool:
        with self._mask_decoder.open(mask.data) as values:
            return values.dtype.kind == "f"

    def _mask(self, entry: Entry, dtype: tf.DType) -> tf.Tensor:
        """Through the same changes of size as its image. Classes are taken from the nearest, not blended."""
        stored = self._mask_decoder.decode(entry.item.label)[np.newaxis]
        mask = tf.convert_to_tensor(stored if stored.dtype.kind == "f" else cast(stored, "int32", "Its mask"))
        for step in self.target.steps:
            size = mask.shape[1:3]
            mask = _sized(mask, step.scaled_size(*size), step.size_after(*size))
        return tf.convert_to_tensor(cast(_sized(mask, entry.size, entry.size), dtype.name, "Its mask"))

    def _give_up(self, item: Item, error: InputError) -> None:
        if not self.skip_bad:
            raise InputError(f"{item.key}: {error} To go on without it, pass skip_bad=True.") from error
        warnings.warn(f"Skipped {item.key}: {error}", stacklevel=2)


def _sized(mask: tf.Tensor, scaled: Size, size: Size) -> tf.Tensor:
    for axis in (1, 2):
        mask = axis_ops.center(axis_ops.resize(mask, axis, scaled[axis - 1]), axis, size[axis - 1])
    return mask
