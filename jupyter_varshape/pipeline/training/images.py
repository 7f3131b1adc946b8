"""`vs.images`: any source of images as a `tf.data.Dataset`."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

import numpy as np
import tensorflow as tf

from jupyter_varshape.data.arguments import require_count, require_flag
from jupyter_varshape.data.decoder import Decoder
from jupyter_varshape.data.in_memory import is_stream
from jupyter_varshape.data.labels import Labeller, Labels, with_labels
from jupyter_varshape.data.masks import mask_pairing
from jupyter_varshape.data.prepared import mark
from jupyter_varshape.data.readers.stored import MAX_PIXELS
from jupyter_varshape.data.sources import PathLike, anchored, read_images
from jupyter_varshape.errors import InputError
from jupyter_varshape.pipeline.running.prefetch import prefetched
from jupyter_varshape.pipeline.training.batching import Batching
from jupyter_varshape.pipeline.training.elements import Elements
from jupyter_varshape.pipeline.training.loader import Entry, Loader
from jupyter_varshape.pipeline.training.target import HasPipeline, ModelTarget, Target


def images(
    source: object,
    layout: str | None = None,
    batch: int | None = 1,
    *,
    model: HasPipeline | None = None,
    on_mismatch: str | None = None,
    labels: Labels = None,
    class_names: Sequence[str] | None = None,
    masks: object = None,
    keys: bool = False,
    mix: bool | None = None,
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
    """Images of any sizes as a dataset of `images`, or of `(images, labels or masks)`, for Keras's `fit`.

    They come in the source's order, unless `shuffle` or `keys` is given.

    Args:
        source: a folder, glob, list file, data frame, TFRecords, array, or any iterable or dataset of paths,
            encoded images, arrays, PIL images or (image, label) pairs.
        layout: the order of the axes, "NHWC" unless given.
        batch: the most images in a batch. With None, each comes alone and without the N axis.
        model: a loaded model, whose layout, dtype, preprocessing and accepted sizes the images get.
        on_mismatch: how they get those sizes: "resize", "pad" or "error". By default they are resized, or
            with `pad` padded.
        labels: by default those of the source (list file, subfolders, records or pairs), if it has any. Or a
            list or array in the source's order; a dict, series or function from each image's key; the name
            of a table's column; or False for none.
        class_names: the names that labels 0, 1, 2 ... stand for; by default the labels' own, sorted.
            The dataset has them as its `class_names`.
        masks: a folder or glob of masks, paired by name; a list or array in the source's order; or True if
            the source's labels are the masks. They follow their images through every resize, crop and pad.
        keys: add each image's key as the last part of an element.
        mix: whether images of different sizes share a batch, padded at the bottom and right. By default
            they do only with `shuffle` and without `keys`, as such a dataset is for training.
        pad: mix sizes, padded with zeros. In place of `images` comes
            `{"image": images, "size": each one's true (height, width)}`.
        shuffle: a new order in each epoch, from `seed`. TFRecords, datasets and generators stream, so they
            are shuffled and grouped within 16 batches at a time.
        color: "rgb" (the default), "bgr", "gray" or "rgba", for files and PIL images.
        preprocess: steps for each image, written as in a spec: "Resize(shorter=256) -> ToTensor()".
        root: the folder that the paths in a list or list file start from.
        source_layout: the order of an array's axes, for when its shape does not tell.
        skip_bad: warn of an image that cannot be read, and go on without it.
        max_pixels: larger images are refused from their headers.
    """
    for name, flag in {"keys": keys, "mix": mix or False}.items():
        require_flag(name, flag)
    require_count("max_pixels", max_pixels)
    if model is not None and on_mismatch is None:
        on_mismatch = "pad" if pad else "resize"
    target = _target(model, on_mismatch, layout, preprocess, color)
    has_masks = masks is not None and masks is not False
    decoder = Decoder.for_input(target.port, target.steps, max_pixels, source_layout)
    # A mirrored image under its mirrored mask is as true as the original. A count or a box would not be.
    pad_mode = "symmetric" if has_masks and not pad and on_mismatch != "pad" else "constant"
    loader = Loader(target, decoder, _layout(target, batch), int(batch or 1), has_masks, pad_mode, skip_bad)
    if has_masks and masks is not True and labels is not None and labels is not False:
        raise InputError("masks= and labels= both say what to learn. Give one of them.")

    source, root = anchored(source, root)
    columns = (
        labels
        if isinstance(labels, str)
        else (labels is None or labels is True) and (masks is True or not has_masks)
    )
    paired = mask_pairing(masks, source, root, max_pixels) if has_masks else iter

    def read() -> Iterator[Entry]:
        items = read_images(source, root=root, layout=decoder.layout, max_pixels=max_pixels, columns=columns)
        return loader.measured(paired(with_labels(items, labels, source)))

    streams, unread = is_stream(source), read()
    known = list(islice(unread, 1 if streams else None))
    if not known:
        raise InputError("The source gives no images. Check that it is not empty or used up.")
    items, first_pass = [entry.item for entry in known], [chain(known, unread)]
    has_labels = labels is not False and (labels is not None or any(item.label is not None for item in items))
    labeller = Labeller(items, class_names, not streams) if has_labels and not has_masks else None
    is_for_training = shuffle and not keys and (labeller is None or labeller.has_one_shape)
    random = np.random.default_rng(seed) if shuffle else None
    batching = Batching(
        loader.batch, pad or (is_for_training if mix is None else mix), not (shuffle or keys), random
    )

    def epoch() -> Iterator[list[Entry]]:
        if not streams:
            return iter(batching.of_all(known))
        if not first_pass and isinstance(source, Iterator):
            raise InputError("A generator can be read only once. For more epochs, give a list or a dataset.")
        return batching.of_stream(first_pass.pop() if first_pass else read())

    elements = Elements(loader, known, streams, labeller, pad, keys)
    dataset = tf.data.Dataset.from_generator(
        lambda: (each for each in prefetched(elements.of, epoch()) if each is not None),
        output_signature=elements.spec,
    )
    if not streams:
        count = len(replace(batching, random=None).of_all(known))
        if not skip_bad:
            dataset = dataset.apply(tf.data.experimental.assert_cardinality(count))
        if mix is None and count > 2 * -(-len(known) // loader.batch):
            warnings.warn(
                f"{len(known)} images make {count} batches, as only equal sizes share one here, so that each "
                "result is that of its image alone. For training, shuffle=True or mix=True pads them into "
                "full batches.",
                stacklevel=2,
            )
    dataset.class_names = labeller.class_names if labeller else None
    return mark(dataset, target.steps)


def _target(
    model: HasPipeline | None,
    on_mismatch: str | None,
    layout: str | None,
    steps: str | None,
    color: str | None,
) -> Target:
    if model is None:
        if on_mismatch is not None:
            raise InputError("on_mismatch= needs a model whose sizes can be missed. Give model= too.")
        target = Target(layout, steps, color)
    else:
        target = ModelTarget(model, str(on_mismatch))
        if steps or color or layout not in (None, target.layout):
            raise InputError("model= sets the layout, the colour and the steps. Declare those in its spec.")
    for warning in target.warnings:
        warnings.warn(warning, stacklevel=3)
    return target


def _layout(target: Target, batch: int | None) -> str:
    if batch is None:
        return target.layout.replace("N", "")
    require_count("batch", batch)
    if "N" not in target.layout and batch != 1:
        raise InputError(
            f'layout="{target.layout}" has no batch axis for batch={batch}. Use "N{target.layout}".'
        )
    return target.layout
