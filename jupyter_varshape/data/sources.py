"""Whatever the user has, as a lazy stream of items in input order.

A source that cannot work at all raises `InputError`. One bad sample is an item with an `error`.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import count
from numbers import Number
from operator import length_hint
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from jupyter_varshape.analysis.port import Port
from jupyter_varshape.data.decode import MAX_PIXELS, upright_rgb
from jupyter_varshape.data.file_names import is_image, is_tfrecord
from jupyter_varshape.data.files import read_path
from jupyter_varshape.data.item import Counted, Item
from jupyter_varshape.data.layout import ArrayLayout
from jupyter_varshape.data.tfrecords import read_tfrecords
from jupyter_varshape.errors import InputError

PathLike = str | os.PathLike[str]

_LONGEST_PATH = 4096
_BY_SHAPE = ArrayLayout()


def read_images(
    source: object,
    *,
    root: PathLike | None = None,
    layout: ArrayLayout = _BY_SHAPE,
    max_pixels: int = MAX_PIXELS,
    name: str | None = None,
) -> Iterator[Item]:
    """The images of a source, not yet decoded. In a dict, the image is under `name`.

    | source | key | label |
    |---|---|---|
    | a folder (with its subfolders) or a glob, sorted by name | the path below it | the top subfolder |
    | a list file, whose paths start at `root` or else beside it | the path as written | from its line |
    | TFRecords: a file, folder, glob or list of them | the name in the record, or its index | in the record |
    | one file, encoded image or PIL image; an array of one image or many | file name or index | |
    | any iterable or dataset of those, or of (image, label) | the path as given, or index | as given |
    """
    folder = None if root is None else Path(root).expanduser()
    source = _under(name, source)
    if isinstance(source, str | os.PathLike):
        return read_path(Path(source), folder)
    if isinstance(source, Sequence) and source and all(map(_names_tfrecord, source)):
        return read_tfrecords(Path(folder or "", path) for path in source)
    if isinstance(source, bytes | Image.Image):
        source = [source]
    elif _is_array(source) and (array := np.asarray(source)).dtype.kind not in "OSU":
        stack = layout.as_nhwc(array, stacked=True)
        return Counted((Item(*indexed) for indexed in enumerate(stack)), len(stack))
    elements = ((_under(name, element), label) for element, label in _elements(source))
    items = _image_items(elements, folder or Path(), layout, max_pixels)
    return Counted(items, 0 if is_stream(source) else length_hint(source))


def images_given(value: object, layout: ArrayLayout, max_pixels: int = MAX_PIXELS) -> tuple[list[Item], bool]:
    """The images in one argument of a call, and whether they are a batch rather than a single one."""
    is_list = isinstance(value, list | tuple) or hasattr(value, "ragged_rank")
    if is_list and not _is_nested_numbers(value):
        items = list(_image_items(_elements(list(_unragged(value))), Path(), layout, max_pixels))
        if not items:
            raise InputError("The list holds no images. Give at least one.")
        return items, True
    images, is_batch = _images_in(value, layout, max_pixels)
    return [_image_item(index, image, None, Path()) for index, image in enumerate(images)], is_batch


def read_samples(source: object, ports: Mapping[str, Port], image: str | None = None) -> Iterator[Item]:
    """Samples such as sequences and volumes, as dicts of arrays without a batch axis.

    The source is one sample, a batch, or an iterable of samples or of (sample, label), each with or without
    a batch axis of 1. For several inputs, a sample or a batch is a dict. The input that `image` names is
    passed on as it is.
    """
    if isinstance(source, str | bytes | os.PathLike):
        raise InputError(
            "Files can be read only for a model whose one input takes encoded images, or pixels with axes "
            "named as in (N, H?, W?, C). Pass arrays."
        )
    if _is_array(source) and len(ports) == 1:
        source = dict.fromkeys(ports, source)
    if isinstance(source, Mapping):
        source = _rows(source, ports, image)
    items = (_sample_item(index, *labelled, ports, image) for index, labelled in enumerate(_elements(source)))
    return Counted(items, length_hint(source) if not is_stream(source) else 0)


def read_encoded(source: PathLike, root: PathLike | None, name: str) -> Iterator[Item]:
    """The images at a path, as samples for a model that decodes them itself."""

    def sample(item: Item) -> Item:
        if item.error:
            return item
        try:
            encoded = item.data.read_bytes() if isinstance(item.data, Path) else item.data
        except OSError as error:
            return replace(item, data=None, error=f"The file cannot be read ({error}). Check its rights.")
        return replace(item, data={name: _to_array(encoded)})

    items = read_images(source, root=root)
    return Counted(map(sample, items), length_hint(items))


def is_stream(source: object) -> bool:
    """Whether listing the source's items would pull data into memory, or might never end."""
    return not (isinstance(source, os.PathLike | Sequence | Mapping | Image.Image) or _is_array(source))


def _under(name: str | None, value: Any) -> Any:
    return value[name] if isinstance(value, Mapping) and name in value else value


def _is_array(value: object) -> bool:
    return hasattr(value, "__array__") and not isinstance(value, Image.Image)


def _names_tfrecord(value: object) -> bool:
    return isinstance(value, str | os.PathLike) and is_tfrecord(str(value))


def _elements(source: object) -> Iterator[tuple[Any, Any]]:
    """Each sample with its label, or None."""
    source = _unragged(source)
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
    elements: Iterable[tuple[Any, Any]], root: Path, layout: ArrayLayout, max_pixels: int
) -> Iterator[Item]:
    indices = count()
    for element, label in elements:
        try:
            images, is_batch = _images_in(element, layout, max_pixels)
            labels = _label_each(label, len(images)) if is_batch else [label]
        except InputError as error:
            yield Item(next(indices), label=label, error=str(error))
        else:
            for image, own_label in zip(images, labels, strict=True):
                yield _image_item(next(indices), image, own_label, root)


def _image_item(index: int, image: Any, label: Any, root: Path) -> Item:
    if isinstance(image, str | os.PathLike):
        return Item(str(image), root / os.path.expanduser(image), label)  # noqa: PTH111
    return Item(index, image, label)


def _images_in(element: Any, layout: ArrayLayout, max_pixels: int) -> tuple[Any, bool]:
    """The images in one element of an iterable, and whether it is a batch."""
    if isinstance(element, Image.Image):
        # Decoded now, because its file may be closed or moved to another frame by the next element.
        return [upright_rgb(element, max_pixels).copy()], False
    if isinstance(element, Mapping | tuple):
        raise InputError(f"A {type(element).__name__} is not an image. Give an image, or (image, label).")
    array = _to_array(bytes(element) if isinstance(element, bytearray) else element)
    if array.size and all(isinstance(value, bytes | str | os.PathLike) for value in array.flat):
        return [_path_or_encoded(value) for value in array.flat], array.ndim > 0
    return layout.as_nhwc(array), "N" in layout.of(array.shape)


def _label_each(label: Any, images: int) -> Sequence[Any]:
    if label is None or (images == 1 and np.shape(label)[:1] != (1,)):
        return [label] * images
    if np.shape(label)[:1] != (images,):
        raise InputError(f"A batch of {images} images has labels of shape {np.shape(label)}. Give one each.")
    return list(np.asarray(label))


def _path_or_encoded(value: Any) -> Any:
    """A dataset gives file names as bytes too."""
    is_name = isinstance(value, bytes) and len(value) < _LONGEST_PATH and is_image(os.fsdecode(value))
    return os.fsdecode(value) if is_name else value


def _rows(
    columns: Mapping[str, Any], ports: Mapping[str, Port], image: str | None
) -> list[Mapping[str, Any]]:
    """The samples in a dict that is either one sample or a batch."""
    rows: dict[str, Any] = {}
    for name, port in ports.items():
        column = columns.get(name)
        if name == image or (isinstance(column, list) and len(set(map(np.shape, column))) > 1):
            rows[name] = column
        elif (array := _to_array(column)).dtype == object and array.ndim == 1 and port.sample_rank:
            rows[name] = array
        elif port.sample_rank is not None and array.ndim == port.sample_rank + 1:
            rows[name] = np.moveaxis(array, port.batch_axis or 0, 0)
        else:
            return [columns]
    lengths = {name: len(column) for name, column in rows.items()}
    if len(set(lengths.values())) > 1:
        raise InputError(f"The inputs hold different numbers of samples: {lengths}. Give as many of each.")
    return [dict(zip(rows, row, strict=True)) for row in zip(*rows.values(), strict=True)]


def _sample_item(index: int, sample: Any, label: Any, ports: Mapping[str, Port], image: str | None) -> Item:
    if len(ports) == 1 and not isinstance(sample, Mapping):
        sample = dict.fromkeys(ports, sample)
    try:
        if not isinstance(sample, Mapping) or not sample.keys() >= ports.keys():
            raise InputError(f"The sample lacks an input. Give a dict with {', '.join(ports)}.")
        data = {
            name: sample[name] if name == image else _unbatched(sample[name], name, ports[name])
            for name in ports
        }
    except InputError as error:
        return Item(index, label=label, error=str(error))
    return Item(index, data, label)


def _unbatched(sample: object, name: str, port: Port) -> NDArray[Any]:
    array, rank = _to_array(sample), port.sample_rank
    if rank in (None, array.ndim):
        return array
    for axis in (port.batch_axis or 0, 0):
        if array.ndim - 1 == rank and array.shape[axis] == 1:
            return array.squeeze(axis)
    raise InputError(
        f"{name} has shape {array.shape}, but should have {rank} axes, and perhaps a batch axis of 1. "
        "Give one sample at a time; for a dataset, use unbatch()."
    )


def _unragged(source: Any) -> Any:
    return [row.numpy() for row in source] if hasattr(source, "ragged_rank") else source


def _is_nested_numbers(value: Any) -> bool:
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return isinstance(value, Number)


def _to_array(value: object) -> NDArray[Any]:
    try:
        # NumPy's own type for bytes would strip trailing zeros.
        return np.asarray(value, dtype=object if isinstance(value, bytes | str) else None)
    except ValueError as error:
        raise InputError(
            f"The sample is not a regular array ({error}). Give rows of equal length."
        ) from error
