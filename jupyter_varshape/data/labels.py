"""Labels for training: where they come from, and how they become numbers."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from itertools import chain, islice, zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jupyter_varshape.data.file_names import is_sample
from jupyter_varshape.data.item import Item
from jupyter_varshape.errors import InputError
from jupyter_varshape.paths import AnyPath

Labels = bool | str | Iterable[Any] | Mapping[Any, Any] | Callable[[Any], Any] | None

_FLOAT32_INTEGERS = 2**24


def with_labels(items: Iterable[Item], labels: Labels, source: object) -> Iterator[Item]:
    """The items under the labels that the user gave, or their own if those are meant."""
    if labels is None or labels is True or isinstance(labels, str):
        return iter(items)
    if labels is False:
        return (replace(item, label=None) for item in items)
    if hasattr(labels, "iloc"):
        return _by_index(items, labels, source)
    if isinstance(labels, Mapping):
        by_key = {_as_key(key): label for key, label in labels.items()}
        return (replace(item, label=by_key.get(_as_key(item.key))) for item in items)
    if callable(labels):
        return (replace(item, label=labels(item.key)) for item in items)
    if isinstance(labels, Iterator | Set) or not isinstance(labels, Iterable):
        raise InputError(
            f"labels={labels!r} cannot be used. Give a list or array in the order of the images, a dict, "
            "series or function from each image's key, the name of a column, or False for none."
        )
    return _paired(items, labels)


def _as_key(key: object) -> object:
    return os.fspath(key).replace("\\", "/") if isinstance(key, str | os.PathLike) else key


def _by_index(items: Iterable[Item], labels: Any, source: Any) -> Iterator[Item]:
    """Labels from pandas go by their index, wherever that can say which image each is for."""
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels.iloc[:, 0]
    if labels.ndim == 2 and labels.to_numpy().dtype.kind not in "buif":
        raise InputError(
            f"labels= is a table with the columns {', '.join(map(str, labels.columns))}. Give one, as "
            'in table.set_index("file")["label"].'
        )
    index = labels.index
    is_missing = labels.isna().to_numpy().reshape(len(labels), -1).any(axis=1)
    values = [
        None if missing else value for value, missing in zip(labels.to_numpy(), is_missing, strict=True)
    ]
    if hasattr(source, "iloc") and source.index.equals(index):
        return _paired(items, values)
    if hasattr(source, "iloc") and index.is_unique and source.index.isin(index).all():
        return _paired(items, [values[at] for at in index.get_indexer(source.index)])
    items = iter(items)
    first = list(islice(items, 1))
    items = chain(first, items)
    if index.dtype.kind not in "iu" and any(isinstance(item.key, str) for item in first):
        if not index.is_unique:
            raise InputError(f"labels= has {index[index.duplicated()][0]!r} twice in its index. Keep one.")
        return with_labels(items, dict(zip(index, values, strict=True)), source)
    counts = list(range(len(index)))
    could_name_images = isinstance(source, AnyPath) or sorted(index) == counts
    if index.dtype.kind in "iu" and list(index) != counts and could_name_images:
        raise InputError(
            f"The index of labels= begins {', '.join(map(str, index[:3]))}, so they may go by it or by their "
            "order. Index them by the images' keys, or pass labels.to_numpy() for their order."
        )
    return _paired(items, values)


def _paired(items: Iterable[Item], labels: Iterable[Any]) -> Iterator[Item]:
    ended: Any = object()
    for paired, (item, label) in enumerate(zip_longest(items, labels, fillvalue=ended)):
        if item is ended or label is ended:
            fewer, more = ("images", "labels") if item is ended else ("labels", "images")
            raise InputError(f"There are {paired} {fewer}, but more {more}. Give one label for each image.")
        yield replace(item, label=label)


class Labeller:
    """Turns labels into arrays of one shape and type, which the items that are `known` decide."""

    def __init__(self, known: Sequence[Item], class_names: Sequence[str] | None, knows_all: bool) -> None:
        if class_names is None and knows_all:
            class_names = _class_names(known)
        self.class_names = None if class_names is None else [str(name) for name in class_names]
        self._classes = {name: index for index, name in enumerate(self.class_names or [])} or None
        arrays = [_label_array(item, self._classes) for item in known]
        shapes = {array.shape for array in arrays}
        self.dtype = np.result_type(*{array.dtype for array in arrays})
        if self.dtype == np.float64 and not any(map(_has_long_integers, arrays)):
            self.dtype = np.dtype(np.float32)
        # Masks and lists of boxes may differ from image to image, in ways that a stream does not show ahead.
        sides = zip(*shapes, strict=False)
        self.shape = tuple(side[0] if knows_all and len(set(side)) == 1 else None for side in sides)
        self.has_one_shape = None not in self.shape or (not knows_all and len(self.shape) == 1)
        for item, array in zip(known, arrays, strict=True):
            self._require_alike(item, array.ndim == arrays[0].ndim)

    def stack(self, items: Sequence[Item]) -> NDArray[Any]:
        arrays = [_label_array(item, self._classes) for item in items]
        for item, array in zip(items, arrays, strict=True):
            fits = array.ndim == len(self.shape) and np.can_cast(array.dtype, self.dtype, "same_kind")
            self._require_alike(item, fits and array.shape == arrays[0].shape)
        return np.stack(arrays).astype(self.dtype)

    @staticmethod
    def _require_alike(item: Item, is_alike: bool) -> None:
        if not is_alike:
            raise InputError(
                f"The label of {item.key} differs in shape or type from those beside it. "
                "Make the labels alike, or pass batch=1 if only their lengths differ."
            )


def _has_long_integers(array: NDArray[Any]) -> bool:
    return bool(np.any((array == np.floor(array)) & (abs(array) > _FLOAT32_INTEGERS)))


def _class_names(items: Sequence[Item]) -> list[str] | None:
    """The distinct labels in order, if they are names. Folders named 2 and 10 come in that order."""
    named = [item for item in items if _name(item.label) is not None]
    if not named:
        return None
    for item in items:
        if item.label is not None and _name(item.label) is None:
            raise InputError(
                f"The labels mix names and numbers: {named[0].key} has {named[0].label!r}, and {item.key} "
                f"has {item.label!r}. Correct one of them, or pass class_names=."
            )
    names = sorted({str(_name(item.label)) for item in named})
    return sorted(names, key=int) if all(map(str.isdecimal, names)) else names


def _label_array(item: Item, classes: Mapping[str, int] | None) -> NDArray[Any]:
    """The item's label as numbers, with a class's name replaced by its index."""
    if item.label is None:
        raise InputError(f"{item.key} has no label. Give it one, or pass labels=False to go without.")
    name = _name(item.label)
    if isinstance(item.label, os.PathLike) or (name and is_sample(name)):
        raise InputError(
            f"{item.key} is labelled with the file {name or item.label}, which is no class. If those are "
            "masks, pass masks=True. Otherwise give labels=."
        )
    if classes is None:
        if name is not None:
            raise InputError(f"{item.key} is labelled {name!r} in a source that streams. Pass class_names=.")
        label = np.asarray(item.label)
        if label.dtype.kind not in "buif":
            raise InputError(f"{item.key} has the label {item.label!r}. Give a name, a number or an array.")
        return label.astype(np.int64) if label.dtype == bool and label.ndim == 0 else label
    name = name or str(np.asarray(item.label))
    if name not in classes:
        raise InputError(f"{item.key} is labelled {name!r}, which is not in class_names. Add it there.")
    return np.asarray(classes[name])


def _name(label: object) -> str | None:
    if hasattr(label, "__array__") and np.ndim(label) == 0:
        label = np.asarray(label).item()
    if isinstance(label, bytes):
        return label.decode(errors="replace")
    return label if isinstance(label, str) else None
