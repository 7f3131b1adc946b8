"""Whatever images the user has, as a lazy stream of items in input order.

A source that cannot work at all raises `InputError`. One bad sample is an item with an `error`.
"""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import count
from numbers import Number
from operator import length_hint
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from jupyter_varshape.data.file_names import (
    IMAGE_EXTENSION,
    is_tfrecord,
)
from jupyter_varshape.data.files import read_path
from jupyter_varshape.data.in_memory import (
    PATH_TYPES,
    is_array,
    is_stream,
    labelled_elements,
    path_or_encoded,
    to_array,
    unragged,
)
from jupyter_varshape.data.item import Counted, Item
from jupyter_varshape.data.layout import ArrayLayout
from jupyter_varshape.data.list_file import Columns, lists_files, read_frame
from jupyter_varshape.data.readers.opening import array_in, damage_reported
from jupyter_varshape.data.readers.stored import MAX_PIXELS, require_within
from jupyter_varshape.data.tfrecords import read_tfrecords
from jupyter_varshape.errors import InputError
from jupyter_varshape.paths import AnyPath, locate

PathLike = str | os.PathLike[str]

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
    if lists_files(source):
        return read_frame(source, folder, columns)
    if isinstance(columns, str):
        raise InputError(
            f"labels={columns!r} names a column, but the source is no table. Give a list or dict."
        )
    if isinstance(source, Sequence) and source and all(map(_names_tfrecord, source)):
        return read_tfrecords([locate(path, folder) for path in source])
    if isinstance(source, bytes | Image.Image):
        source = [source]
    elif is_array(source) and (array := np.asarray(source)).dtype.kind not in "OSU":
        stack = layout.as_nhwc(array, stacked=True)
        return Counted((Item(*indexed) for indexed in enumerate(stack)), len(stack))
    elements = ((_under(name, element), label) for element, label in labelled_elements(source))
    items = _image_items(elements, folder, layout, max_pixels)
    return Counted(items, 0 if is_stream(source) else length_hint(source))


def images_given(value: object, layout: ArrayLayout, max_pixels: int = MAX_PIXELS) -> tuple[list[Item], bool]:
    """The images in one argument of a call, and whether they are a batch rather than a single one."""
    if isinstance(value, PATH_TYPES) and (stack := _stack_in(locate(value), layout)) is not None:
        value = stack
    is_list = isinstance(value, list | tuple) or hasattr(value, "ragged_rank")
    if is_list and not _is_nested_numbers(value):
        items = list(_image_items(labelled_elements(list(unragged(value))), Path.cwd(), layout, max_pixels))
        if not items:
            raise InputError("The list holds no images. Give at least one.")
        return items, True
    images, is_batch = _images_in(value, layout, max_pixels)
    return [_image_item(index, image, None, Path.cwd()) for index, image in enumerate(images)], is_batch


def _under(name: str | None, value: Any) -> Any:
    return value[name] if isinstance(value, Mapping) and name in value else value


def _names_tfrecord(value: object) -> bool:
    return isinstance(value, PATH_TYPES) and is_tfrecord(str(value))


def _stack_in(path: AnyPath, layout: ArrayLayout) -> NDArray[Any] | None:
    """The array in a file that has a batch axis, and so stands for many images."""
    array = array_in(path)
    return array if array is not None and "N" in layout.of(array.shape, stacked=True) else None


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
    array = to_array(bytes(element) if isinstance(element, bytearray) else element)
    if array.size and all(isinstance(value, (bytes, *PATH_TYPES)) for value in array.flat):
        return [path_or_encoded(value) for value in array.flat], array.ndim > 0
    return layout.as_nhwc(array), "N" in layout.of(array.shape)


def _label_each(label: Any, images: int) -> Sequence[Any]:
    if label is None or (images == 1 and np.shape(label)[:1] != (1,)):
        return [label] * images
    if np.shape(label)[:1] != (images,):
        raise InputError(f"A batch of {images} images has labels of shape {np.shape(label)}. Give one each.")
    return list(np.asarray(label))


def _is_nested_numbers(value: Any) -> bool:
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return isinstance(value, Number)
