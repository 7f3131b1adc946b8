"""The samples in what the user holds in memory: arrays, lists, datasets and generators."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from jupyter_varshape.data.file_names import (
    is_sample,
)
from jupyter_varshape.errors import InputError
from jupyter_varshape.paths import RemotePath

PATH_TYPES = (str, os.PathLike, RemotePath)
_LONGEST_PATH = 4096


def is_stream(source: object) -> bool:
    """Whether listing the source's items would pull data into memory, or might never end."""
    return not (
        isinstance(source, os.PathLike | RemotePath | Sequence | Mapping | Image.Image) or is_array(source)
    )


def is_array(value: object) -> bool:
    return hasattr(value, "__array__") and not isinstance(value, Image.Image)


def labelled_elements(source: object) -> Iterator[tuple[Any, Any]]:
    """Each sample with its label, or None."""
    source = unragged(source)
    if is_array(source):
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


def unragged(source: Any) -> Any:
    return [row.numpy() for row in source] if hasattr(source, "ragged_rank") else source


def to_array(value: object) -> NDArray[Any]:
    try:
        # NumPy's own type for bytes would strip trailing zeros.
        return np.asarray(value, dtype=object if isinstance(value, bytes | str) else None)
    except ValueError as error:
        raise InputError(
            f"The sample is not a regular array ({error}). Give rows of equal length."
        ) from error


def path_or_encoded(value: Any) -> Any:
    """A dataset gives file names as bytes too."""
    # Latin-1 decodes any bytes, whereas os.fsdecode raises on Windows for those of an image.
    is_short = isinstance(value, bytes) and len(value) < _LONGEST_PATH and b"\0" not in value
    is_name = is_short and is_sample(value.decode("latin-1"))
    return os.fsdecode(value) if is_name else value
