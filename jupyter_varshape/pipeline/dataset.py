"""`vs.images`: any source of images as a `tf.data.Dataset`."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby, islice
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from jupyter_varshape.data.arguments import require_count
from jupyter_varshape.data.decode import MAX_PIXELS
from jupyter_varshape.data.item import Item, image_pixels, image_shape
from jupyter_varshape.data.labels import Labeller, Labels, with_labels
from jupyter_varshape.data.sources import PathLike, is_stream, read_images
from jupyter_varshape.errors import InputError
from jupyter_varshape.pipeline.prepare.preprocess import preprocess, to_layout
from jupyter_varshape.pipeline.running.buckets import Size
from jupyter_varshape.pipeline.running.grouping import group_alike
from jupyter_varshape.pipeline.running.prefetch import prefetched
from jupyter_varshape.pipeline.target import Fed, ModelTarget, Target, fit_images
from jupyter_varshape.spec.steps import constant_size, size_after

# A source that streams is grouped and shuffled within this many batches at a time.
_WINDOW_BATCHES = 16


def images(
    source: object,
    layout: str | None = None,
    batch: int | None = 1,
    *,
    model: Fed | None = None,
    on_mismatch: str | None = None,
    labels: Labels = None,
    class_names: Sequence[str] | None = None,
    pad: bool = False,
    shuffle: bool = False,
    seed: int | None = None,
    color: str | None = None,
    preprocess: str | None = None,
    root: PathLike | None = None,
    source_layout: str | None = None,
    skip_bad: bool = False,
    max_pixels: int = MAX_PIXELS,
) -> tf.data.Dataset:
    """Images of any sizes as a dataset of `images`, or of `(images, labels)`, for Keras's `fit`.

    Args:
        source: a folder, glob, list file, TFRecords, array, or any iterable or dataset of paths, encoded
            images, arrays, PIL images or (image, label) pairs. Files give upright pixels from 0 to 255, and
            arrays keep their values.
        layout: the order of the axes, "NHWC" unless given.
        batch: the most images in a batch. Images of equal size share one, so some batches are short and the
            order changes. With 1, each comes in order at its own size; with None, without the N axis too.
        model: a loaded model, whose layout, dtype, preprocessing and accepted sizes the images get.
        on_mismatch: how they get those sizes: "resize", "pad" or "error". By default they are resized, or
            with `pad` padded.
        labels: by default those of the source (list file, subfolders, records or pairs), if it has any. Or a
            list or array in the source's order, a dict or function from each image's key, or False for none.
        class_names: the names that labels 0, 1, 2 ... stand for; by default the labels' own, sorted.
            The dataset has them as its `class_names`.
        pad: fill batches with images of any size, padded with zeros at the bottom and right. In place of
            `images` comes `{"image": images, "size": each one's true (height, width)}`.
        shuffle: a new order in each epoch, from `seed`. TFRecords, datasets and generators stream, so they
            are shuffled and grouped within 16 batches at a time.
        color: "rgb" (the default), "bgr" or "gray", for files and PIL images.
        preprocess: steps for each image, written as in a spec: "Resize(shorter=256) -> ToTensor()".
        root: the folder that the paths in a list or list file start from.
        source_layout: the order of an array's axes, for when its shape does not tell.
        skip_bad: warn of an image that cannot be read, and go on without it.
        max_pixels: larger images are refused from their headers.
    """
    if model is None:
        if on_mismatch is not None:
            raise InputError("on_mismatch= needs a model whose sizes can be missed. Give model= too.")
        target = Target(layout, preprocess, color)
    else:
        target = ModelTarget(model, on_mismatch or ("pad" if pad else "resize"))
        if preprocess or color or layout not in (None, target.layout):
            raise InputError("model= sets the layout, the colour and the steps. Declare those in its spec.")
    require_count("max_pixels", max_pixels)
    layout = target.layout
    if batch is None:
        layout = layout.replace("N", "")
    else:
        require_count("batch", batch)
    if "N" not in layout and batch not in (1, None):
        raise InputError(f'layout="{layout}" has no batch axis for batch={batch}. Use "N{layout}".')
    for warning in target.warnings:
        warnings.warn(warning, stacklevel=2)

    loader = _Loader(target, layout, int(batch or 1), pad, skip_bad, max_pixels)
    random = np.random.default_rng(seed) if shuffle else None

    array_layout = target.array_layout(source_layout)

    def read() -> Iterator[_Entry]:
        items = read_images(source, root=root, layout=array_layout, max_pixels=max_pixels)
        return loader.measured(with_labels(items, labels))

    streams = is_stream(source)
    unread = read()
    known = list(islice(unread, 1 if streams else None))
    if not known:
        raise InputError("The source gives no images. Check that it is not empty or used up.")
    has_labels = any(entry.item.label is not None for entry in known) or not (
        labels is None or labels is False
    )
    labeller = Labeller([entry.item for entry in known], class_names, not streams) if has_labels else None
    first_pass = [chain(known, unread)]

    def epoch() -> Iterator[list[_Entry]]:
        if not streams:
            return iter(_shuffled(list(loader.batches(_shuffled(known, random))), random))
        if not first_pass and isinstance(source, Iterator):
            raise InputError("A generator can be read only once. For more epochs, give a list or a dataset.")
        entries = first_pass.pop() if first_pass else read()
        window = _WINDOW_BATCHES * loader.batch
        if random:
            chunks = group_alike(entries, lambda _: None, lambda _: window)
            entries = chain.from_iterable(_shuffled(chunk, random) for chunk in chunks)
        return loader.batches(entries, window)

    def element(entries: list[_Entry]) -> Any:
        items, pixels = loader.load(entries)
        if not items:
            return None
        return (pixels, loader.unbatched(labeller.stack(items))) if labeller else pixels

    spec = loader.spec(known, streams)
    if labeller:
        spec = spec, tf.TensorSpec(loader.batch_axis + labeller.shape, labeller.dtype)
    dataset = tf.data.Dataset.from_generator(
        lambda: (each for each in prefetched(element, epoch()) if each is not None), output_signature=spec
    )
    if not streams and not skip_bad:
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(len(list(loader.batches(known)))))
    dataset.class_names = labeller.class_names if labeller else None
    return dataset


@dataclass(frozen=True, slots=True)
class _Entry:
    item: Item
    size: Size  # after the steps and any resizing
    padded: Size
    channels: int


@dataclass(frozen=True)
class _Loader:
    target: Target
    layout: str
    batch: int
    pad: bool
    skip_bad: bool
    max_pixels: int

    @property
    def batch_axis(self) -> tuple[int | None, ...]:
        return (1 if self.batch == 1 else None,) * ("N" in self.layout)

    def unbatched(self, rows: NDArray[Any]) -> Any:
        return rows if "N" in self.layout else rows[0]

    def measured(self, items: Iterable[Item]) -> Iterator[_Entry]:
        channels = None
        for item in items:
            try:
                height, width, own = image_shape(item, self.target.color, self.max_pixels)
                if own != (channels := channels or own):
                    raise InputError(
                        f"It has {own} channels, and earlier images {channels}. Make them agree."
                    )
                sizes = self.target.fitted_size(size_after(self.target.steps, height, width), own)
            except InputError as error:
                self._give_up(item, error)
            else:
                yield _Entry(item, *sizes, own)

    def batches(self, entries: Iterable[_Entry], window: float = np.inf) -> Iterator[list[_Entry]]:
        return group_alike(entries, lambda entry: self.pad or entry.padded, lambda _: self.batch, window)

    def spec(self, known: list[_Entry], streams: bool) -> Any:
        # Both raise now what every batch would.
        steps, first = self.target.steps, known[0]
        preprocess(tf.zeros([1, 1, first.channels]), steps, self.layout.replace("N", ""), self.target.dtype)
        self.target.batch_size(first.padded, first.channels, self.batch)
        sizes = {entry.padded for entry in known}
        if streams and not constant_size(steps):
            sizes.add((0, 0))
        height, width = (side[0] if len(set(side)) == 1 else None for side in zip(*sizes, strict=True))
        lengths = dict(zip("HWCN", (height, width, known[0].channels, *self.batch_axis), strict=False))
        image = tf.TensorSpec([lengths[axis] for axis in self.layout], self.target.dtype)
        return {"image": image, "size": tf.TensorSpec([*self.batch_axis, 2], tf.int32)} if self.pad else image

    def load(self, entries: list[_Entry]) -> tuple[list[Item], Any]:
        """The items that could be decoded, and their batch."""
        decoded = {}
        for entry in entries:
            try:
                decoded[entry] = image_pixels(entry.item, self.target.color, self.max_pixels)
            except InputError as error:
                self._give_up(entry.item, error)
        if not decoded:
            return [], None
        target, sizes = self.target, np.array([entry.size for entry in decoded], np.int32)
        height, width = map(max, zip(*(entry.padded for entry in decoded), strict=True))
        padded = target.batch_size((height, width), entries[0].channels, len(decoded))
        parts = []
        for (_, size), run in groupby(decoded, lambda entry: (decoded[entry].shape, entry.size)):
            part = preprocess(np.stack([decoded[entry] for entry in run]), target.steps, dtype=target.dtype)
            parts.append(fit_images(part, size, padded))
        image = to_layout(tf.concat(parts, axis=0), self.layout)
        items = [entry.item for entry in decoded]
        return items, {"image": image, "size": self.unbatched(sizes)} if self.pad else image

    def _give_up(self, item: Item, error: InputError) -> None:
        if not self.skip_bad:
            raise InputError(f"{item.key}: {error} To go on without it, pass skip_bad=True.") from error
        warnings.warn(f"Skipped {item.key}: {error}", stacklevel=2)


def _shuffled(members: list[Any], random: np.random.Generator | None) -> list[Any]:
    return [members[index] for index in random.permutation(len(members))] if random else members
