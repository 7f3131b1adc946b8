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
from jupyter_varshape.data.decoder import Decoder, FileSample
from jupyter_varshape.data.file_names import (
    ARRAY_EXTENSION,
    AUDIO_EXTENSION,
    IMAGE_EXTENSION,
    is_sample,
    is_tfrecord,
)
from jupyter_varshape.data.files import read_path
from jupyter_varshape.data.item import Counted, Item
from jupyter_varshape.data.layout import ArrayLayout
from jupyter_varshape.data.list_file import Columns, read_list
from jupyter_varshape.data.readers.opening import array_in, damage_reported
from jupyter_varshape.data.readers.stored import MAX_PIXELS, require_within
from jupyter_varshape.data.tfrecords import read_tfrecords
from jupyter_varshape.errors import InputError
from jupyter_varshape.paths import AnyPath, RemotePath, locate
from jupyter_varshape.spec.steps import Step

PathLike = str | os.PathLike[str]

PATH_TYPES = (str, os.PathLike, RemotePath)
_LONGEST_PATH = 4096
_BY_SHAPE = ArrayLayout()


def anchored(source: object, root: PathLike | AnyPath | None) -> tuple[Any, Any]:
    """The source and the root, such that they name the same files after a change of directory."""
    if isinstance(source, PATH_TYPES):
        return locate(source), None if root is None else locate(root)
    return source, locate(root or "")


def read_images(
    source: object,
    *,
    root: PathLike | None = None,
    layout: ArrayLayout = _BY_SHAPE,
    max_pixels: int = MAX_PIXELS,
    name: str | None = None,
    columns: Columns = True,
) -> Counted:
    """The images of a source, not yet decoded. In a dict, the image is under `name`.

    | source | key | label |
    |---|---|---|
    | a folder (with its subfolders) or a glob, sorted by name | the path below it | the top subfolder |
    | a list file or data frame; paths start at `root`, or beside it | the path as written | in `columns` |
    | TFRecords: a file, folder, glob or list of them | the name in the record, or its index | in the record |
    | one file, encoded image or PIL image; an array of one image or many | file name or index | |
    | any iterable or dataset of those, or of (image, label) | the path as given, or index | as given |
    """
    source, folder = anchored(_under(name, source), root)
    if isinstance(source, AnyPath):
        stack = _stack_in(source, layout)
        if stack is None:
            return read_path(source, folder, IMAGE_EXTENSION, columns)
        source = stack
    if _lists_files(source):
        return _read_frame(source, folder, columns)
    if isinstance(columns, str):
        raise InputError(
            f"labels={columns!r} names a column, but the source is no table. Give a list or dict."
        )
    if isinstance(source, Sequence) and source and all(map(_names_tfrecord, source)):
        return read_tfrecords([locate(path, folder) for path in source])
    if isinstance(source, bytes | Image.Image):
        source = [source]
    elif _is_array(source) and (array := np.asarray(source)).dtype.kind not in "OSU":
        stack = layout.as_nhwc(array, stacked=True)
        return Counted((Item(*indexed) for indexed in enumerate(stack)), len(stack))
    elements = ((_under(name, element), label) for element, label in _elements(source))
    items = _image_items(elements, folder, layout, max_pixels)
    return Counted(items, 0 if is_stream(source) else length_hint(source))


def images_given(value: object, layout: ArrayLayout, max_pixels: int = MAX_PIXELS) -> tuple[list[Item], bool]:
    """The images in one argument of a call, and whether they are a batch rather than a single one."""
    if isinstance(value, PATH_TYPES) and (stack := _stack_in(locate(value), layout)) is not None:
        value = stack
    is_list = isinstance(value, list | tuple) or hasattr(value, "ragged_rank")
    if is_list and not _is_nested_numbers(value):
        items = list(_image_items(_elements(list(_unragged(value))), Path.cwd(), layout, max_pixels))
        if not items:
            raise InputError("The list holds no images. Give at least one.")
        return items, True
    images, is_batch = _images_in(value, layout, max_pixels)
    return [_image_item(index, image, None, Path.cwd()) for index, image in enumerate(images)], is_batch


def read_samples(
    source: object,
    ports: Mapping[str, Port],
    image: str | None = None,
    *,
    root: PathLike | None = None,
    steps: Sequence[Step] = (),
    max_pixels: int = MAX_PIXELS,
) -> Counted:
    """Samples such as sequences and volumes, as dicts of arrays or `FileSample`s without a batch axis.

    The source is one sample, a batch, or an iterable of samples or of (sample, label), each with or without
    a batch axis of 1. For several inputs, a sample or a batch is a dict. For one, the source may be a path,
    as for images. The input that `image` names is passed on as it is, but for a path, which is anchored.
    """
    source, folder = anchored(source, root)
    decoders = {name: Decoder.for_input(port, steps, max_pixels) for name, port in ports.items()}

    def part(name: str, value: Any) -> Any:
        if name == image:
            return locate(value, folder) if isinstance(value, PATH_TYPES) else value
        if ports[name].dtype != "string" and (file := _file_in(value, folder)) is not None:
            return FileSample.of(file, decoders[name])
        return _unbatched(value, name, ports[name])

    def sample(item: Item) -> Item:
        data = (
            item.data if isinstance(item.data, Mapping) or len(ports) > 1 else dict.fromkeys(ports, item.data)
        )
        try:
            if not isinstance(data, Mapping) or not data.keys() >= ports.keys():
                raise InputError(f"The sample lacks an input. Give a dict with {', '.join(ports)}.")
            return replace(item, data={name: part(name, data[name]) for name in ports})
        except InputError as error:
            return replace(item, data=None, error=str(error))

    items = _raw_samples(source, folder, ports, image, decoders)
    samples = (item if item.error else sample(item) for item in items)
    return Counted(samples, length_hint(items), items.passed_over)


def file_sample(
    file: PathLike | bytes, port: Port, steps: Sequence[Step], max_pixels: int = MAX_PIXELS
) -> FileSample:
    """A volume, a recording or an array in a file, for a call."""
    return FileSample.of(_file_in(file, Path.cwd()), Decoder.for_input(port, steps, max_pixels))


def _raw_samples(
    source: Any,
    folder: AnyPath,
    ports: Mapping[str, Port],
    image: str | None,
    decoders: Mapping[str, Decoder],
) -> Counted:
    takes_files = [port.dtype != "string" for port in ports.values()] == [True]
    if isinstance(source, AnyPath | bytes) and not takes_files:
        raise InputError(
            "Files can be read only for a model with one input, of numbers or of encoded images. Give the "
            "other inputs as constants=, or give a dict for each sample."
        )
    if isinstance(source, AnyPath):
        ((port, decoder),) = zip(ports.values(), decoders.values(), strict=True)
        array = array_in(source)
        if array is None or port.sample_rank is None or array.ndim != port.sample_rank + 1:
            axes = decoder.axes or ""
            extension = IMAGE_EXTENSION if "H" in axes else AUDIO_EXTENSION if axes else ARRAY_EXTENSION
            return read_path(source, folder, extension)
        source = array
    if takes_files and _lists_files(source):
        return _read_frame(source, folder, True)
    if isinstance(source, bytes):
        source = [source]
    elif (
        _is_array(source) and len(ports) == 1 and not (takes_files and np.asarray(source).dtype.kind in "OSU")
    ):
        source = dict.fromkeys(ports, source)
    if isinstance(source, Mapping):
        source = _rows(source, ports, image)
    items = (
        Item(str(sample) if takes_files and isinstance(sample, PATH_TYPES) else index, sample, label)
        for index, (sample, label) in enumerate(_elements(source))
    )
    return Counted(items, 0 if is_stream(source) else length_hint(source))


def read_encoded(source: PathLike, root: PathLike | None, name: str) -> Counted:
    """The images at a path, as samples for a model that decodes them itself."""

    def sample(item: Item) -> Item:
        if item.error:
            return item
        try:
            encoded = item.data.read_bytes() if isinstance(item.data, AnyPath) else item.data
        except OSError as error:
            return replace(item, data=None, error=f"The file cannot be read ({error}). Check its rights.")
        return replace(item, data={name: _to_array(encoded)})

    items = read_path(*anchored(source, root), f"(?:{IMAGE_EXTENSION}|{AUDIO_EXTENSION})")
    return Counted(map(sample, items), length_hint(items), items.passed_over)


def is_stream(source: object) -> bool:
    """Whether listing the source's items would pull data into memory, or might never end."""
    return not (
        isinstance(source, os.PathLike | RemotePath | Sequence | Mapping | Image.Image) or _is_array(source)
    )


def _under(name: str | None, value: Any) -> Any:
    return value[name] if isinstance(value, Mapping) and name in value else value


def _is_array(value: object) -> bool:
    return hasattr(value, "__array__") and not isinstance(value, Image.Image)


def _names_tfrecord(value: object) -> bool:
    return isinstance(value, PATH_TYPES) and is_tfrecord(str(value))


def _stack_in(path: AnyPath, layout: ArrayLayout) -> NDArray[Any] | None:
    """The array in a file that has a batch axis, and so stands for many images."""
    array = array_in(path)
    return array if array is not None and "N" in layout.of(array.shape, stacked=True) else None


def _lists_files(source: Any) -> bool:
    """Whether it is a data frame with text in it."""
    return hasattr(source, "columns") and hasattr(source, "to_csv") and not _is_numeric_frame(source)


def _is_numeric_frame(frame: Any) -> bool:
    return frame.index.dtype.kind in "iufM" and np.asarray(frame).dtype.kind in "buif"


def _read_frame(frame: Any, root: AnyPath, columns: Columns) -> Counted:
    return read_list(frame.to_csv(index=frame.index.dtype.kind not in "iu"), "The data frame", root, columns)


def _file_in(value: Any, root: AnyPath) -> Any:
    """The path or the encoded bytes that a value is, if it is either."""
    if _is_array(value) and np.ndim(value) == 0:
        value = np.asarray(value, object).item()
    value = _path_or_encoded(value)
    return (
        locate(value, root) if isinstance(value, PATH_TYPES) else value if isinstance(value, bytes) else None
    )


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
    elements: Iterable[tuple[Any, Any]], root: AnyPath, layout: ArrayLayout, max_pixels: int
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


def _image_item(index: int, image: Any, label: Any, root: AnyPath) -> Item:
    if not isinstance(image, PATH_TYPES):
        return Item(index, image, label)
    try:
        return Item(str(image), locate(image, root), label)
    except InputError as error:
        return Item(str(image), label=label, error=str(error))


def _images_in(element: Any, layout: ArrayLayout, max_pixels: int) -> tuple[Any, bool]:
    """The images in one element of an iterable, and whether it is a batch."""
    if isinstance(element, Image.Image):
        # Decoded now, because its file may be closed or moved to another frame by the next element.
        require_within(max_pixels, (element.height, element.width))
        with damage_reported():
            return [element.copy()], False
    if isinstance(element, Mapping | tuple):
        raise InputError(f"A {type(element).__name__} is not an image. Give an image, or (image, label).")
    array = _to_array(bytes(element) if isinstance(element, bytearray) else element)
    if array.size and all(isinstance(value, (bytes, *PATH_TYPES)) for value in array.flat):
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
    # Latin-1 decodes any bytes, whereas os.fsdecode raises on Windows for those of an image.
    is_short = isinstance(value, bytes) and len(value) < _LONGEST_PATH and b"\0" not in value
    is_name = is_short and is_sample(value.decode("latin-1"))
    return os.fsdecode(value) if is_name else value


def _rows(
    columns: Mapping[str, Any], ports: Mapping[str, Port], image: str | None
) -> list[Mapping[str, Any]]:
    """The samples in a dict that is either one sample or a batch."""
    rows: dict[str, Any] = {}
    for name, port in ports.items():
        column = columns.get(name)
        if isinstance(column, (bytes, *PATH_TYPES)) and (name == image or port.dtype != "string"):
            return [columns]
        if (
            name == image
            or _holds_paths(column, port)
            or (isinstance(column, list) and len(set(map(np.shape, column))) > 1)
        ):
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


def _holds_paths(column: Any, port: Port) -> bool:
    return (
        port.dtype != "string"
        and isinstance(column, list)
        and any(isinstance(each, PATH_TYPES) for each in column)
    )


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
