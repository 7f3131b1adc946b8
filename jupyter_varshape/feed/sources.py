"""Whatever the user has, as a lazy stream of items in input order.

A source that cannot work at all raises `InputError`. One bad sample is an item with an `error`.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from itertools import count
from pathlib import Path
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from jupyter_varshape.errors import InputError
from jupyter_varshape.feed.decode import MAX_PIXELS, upright_rgb
from jupyter_varshape.feed.file_names import is_image, is_tfrecord
from jupyter_varshape.feed.files import read_path
from jupyter_varshape.feed.item import Item
from jupyter_varshape.feed.layout import as_nhwc, check_layout
from jupyter_varshape.feed.tfrecords import read_tfrecords

PathLike = str | os.PathLike[str]

_LONGEST_PATH = 4096


def read_images(
    source: object,
    *,
    root: PathLike | None = None,
    source_layout: str | None = None,
    max_pixels: int = MAX_PIXELS,
) -> Iterator[Item]:
    """The images of a source, not yet decoded.

    | source | key | label |
    |---|---|---|
    | a folder (with its subfolders) or a glob, sorted by name | the path below it | the top subfolder |
    | a list file, whose paths start at `root` or else beside it | the path as written | from its line |
    | TFRecords: a file, folder, glob or list of them | the name in the record, or its index | in the record |
    | one file, encoded image or PIL image; an array of one image or many | file name or index | |
    | any iterable or dataset of those, or of (image, label) | the path as given, or index | as given |

    `source_layout` is the order of an array's axes, for when its shape does not tell.
    """
    if source_layout is not None:
        check_layout(source_layout, "source_layout")
    folder = None if root is None else Path(root).expanduser()
    if isinstance(source, str | os.PathLike):
        return read_path(Path(source), folder)
    if isinstance(source, Sequence) and source and all(map(_names_tfrecord, source)):
        return read_tfrecords(Path(folder or "", path) for path in source)
    if isinstance(source, bytes | Image.Image):
        source = [source]
    elif _is_array(source) and (array := np.asarray(source)).dtype.kind not in "OSU":
        return (Item(*indexed) for indexed in enumerate(as_nhwc(array, source_layout, stacked=True)))
    return _image_items(_elements(source), folder or Path(), source_layout, max_pixels)


def read_samples(source: object, rank: int | Mapping[str, int]) -> Iterator[Item]:
    """Samples that are not images, such as sequences and volumes, as arrays without a batch axis.

    `rank` is a sample's number of axes: one for each input by name if the samples are dicts. The source is
    one sample, samples stacked along a first axis, or an iterable of samples or of (sample, label), each with
    or without a leading batch axis of 1.
    """
    if isinstance(source, Mapping) and isinstance(rank, Mapping):
        source = _rows(source, rank)
    elif _is_array(source):
        array = np.asarray(source)
        source = [array] if array.ndim == rank and array.dtype != object else array
    elif isinstance(source, str | bytes | os.PathLike):
        raise InputError("This model does not take images, so files cannot be read for it. Pass arrays.")
    return (_sample_item(index, *labelled, rank) for index, labelled in enumerate(_elements(source)))


def is_stream(source: object) -> bool:
    """Whether listing the source's items would pull data into memory, or might never end."""
    return not (isinstance(source, os.PathLike | Sequence | Image.Image) or _is_array(source))


def _is_array(value: object) -> bool:
    return hasattr(value, "__array__") and not isinstance(value, Image.Image)


def _names_tfrecord(value: object) -> bool:
    return isinstance(value, str | os.PathLike) and is_tfrecord(str(value))


def _elements(source: object) -> Iterator[tuple[Any, Any]]:
    """Each sample with its label, or None."""
    if hasattr(source, "ragged_rank"):
        source = [row.numpy() for row in cast(Any, source)]
    if _is_array(source):
        source = np.atleast_1d(np.asarray(source))
    if isinstance(source, Mapping) or not isinstance(source, Iterable):
        raise InputError(
            f"A {type(source).__name__} is not a source for this input. Give a folder, a glob, a list file, "
            "TFRecords, an array, or a list, dataset or other iterable of samples."
        )
    pairs = (value if isinstance(value, tuple) and len(value) == 2 else (value, None) for value in source)
    return map(_snapshot, pairs) if is_stream(source) else pairs


def _snapshot(value: Any) -> Any:
    """A generator may refill the same buffer while the samples that it has given still wait their turn."""
    if isinstance(value, tuple):
        return tuple(map(_snapshot, value))
    if isinstance(value, Mapping):
        return {name: _snapshot(part) for name, part in value.items()}
    return deepcopy(value) if isinstance(value, np.ndarray | list) else value


def _image_items(
    elements: Iterable[tuple[Any, Any]], root: Path, source_layout: str | None, max_pixels: int
) -> Iterator[Item]:
    indices = count()
    for element, label in elements:
        try:
            images = _images_in(element, label, source_layout, max_pixels)
        except InputError as error:
            yield Item(next(indices), label=label, error=str(error))
            continue
        for image, own_label in images:
            index = next(indices)
            if isinstance(image, str | os.PathLike):
                yield Item(str(image), root / os.path.expanduser(image), own_label)  # noqa: PTH111
            else:
                yield Item(index, image, own_label)


def _images_in(element: Any, label: Any, source_layout: str | None, max_pixels: int) -> list[tuple[Any, Any]]:
    """The labelled images in one element of an iterable, which may be a batch."""
    if isinstance(element, Image.Image):
        # Decoded now, because its file may be closed or moved to another frame by the next element.
        return [(upright_rgb(element, max_pixels).copy(), label)]
    if isinstance(element, str | os.PathLike):
        return [(element, label)]
    if isinstance(element, bytes | bytearray):
        return [(_path_or_encoded(bytes(element)), label)]
    if isinstance(element, Mapping | tuple):
        raise InputError(f"A {type(element).__name__} is not an image. Give an image, or (image, label).")

    array = _to_array(element)
    if array.dtype.kind in "OSU" and all(isinstance(value, bytes) for value in array.flat):
        images: Any = [_path_or_encoded(value) for value in array.flat]
        is_batch = array.ndim > 0
    else:
        images = as_nhwc(array, source_layout)
        is_batch = array.ndim == 4 or len(images) > 1 or (array.ndim == 3 and source_layout == "NHW")
    if label is None or not is_batch or (len(images) == 1 and np.shape(label)[:1] != (1,)):
        return [(image, label) for image in images]
    if np.shape(label)[:1] != (len(images),):
        raise InputError(
            f"A batch of {len(images)} images has labels of shape {np.shape(label)}. Give one each."
        )
    return list(zip(images, np.asarray(label), strict=True))


def _path_or_encoded(value: bytes) -> str | bytes:
    """A dataset gives file names as bytes too."""
    return os.fsdecode(value) if len(value) < _LONGEST_PATH and is_image(os.fsdecode(value)) else value


def _rows(columns: Mapping[str, Any], ranks: Mapping[str, int]) -> list[Mapping[str, Any]]:
    if not all(map(_is_array, columns.values())):
        columns = {name: _to_array(column) for name, column in columns.items()}
    if any(name not in columns or np.ndim(columns[name]) <= rank for name, rank in ranks.items()):
        return [columns]
    lengths = {name: len(columns[name]) for name in ranks}
    if len(set(lengths.values())) > 1:
        raise InputError(f"The inputs hold different numbers of samples: {lengths}. Give as many of each.")
    return [
        dict(zip(ranks, row, strict=True)) for row in zip(*(columns[name] for name in ranks), strict=True)
    ]


def _sample_item(index: int, sample: Any, label: Any, rank: int | Mapping[str, int]) -> Item:
    try:
        if not isinstance(rank, Mapping):
            return Item(index, _unbatched(sample, rank, "The sample"), label)
        if not isinstance(sample, Mapping) or not sample.keys() >= rank.keys():
            raise InputError(f"The sample lacks an input. Give a dict with {', '.join(rank)}.")
        return Item(index, {name: _unbatched(sample[name], rank[name], name) for name in rank}, label)
    except InputError as error:
        return Item(index, label=label, error=str(error))


def _unbatched(sample: object, rank: int, subject: str) -> NDArray[Any]:
    array = _to_array(sample)
    if array.ndim == rank + 1 and len(array) == 1:
        return array[0, ...]
    if array.ndim != rank:
        raise InputError(
            f"{subject} has shape {array.shape}, but should have {rank} axes, or a batch axis of 1 before "
            "them. Give one sample at a time; for a dataset, use unbatch()."
        )
    return array


def _to_array(value: object) -> NDArray[Any]:
    try:
        # NumPy's own type for bytes would strip trailing zeros.
        return np.asarray(value, dtype=object if isinstance(value, bytes) else None)
    except ValueError as error:
        raise InputError(
            f"The sample is not a regular array ({error}). Give rows of equal length."
        ) from error
