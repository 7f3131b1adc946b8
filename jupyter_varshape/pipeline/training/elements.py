"""The parts of a dataset's elements: the images, then any masks or labels, then any keys."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from jupyter_varshape.data.labels import Labeller
from jupyter_varshape.errors import InputError
from jupyter_varshape.pipeline.training.loader import Entry, Loader


class Elements:
    def __init__(
        self,
        loader: Loader,
        known: list[Entry],
        streams: bool,
        labeller: Labeller | None,
        sizes: bool,
        keys: bool,
    ) -> None:
        self._loader, self._labeller, self._has_sizes, self._has_keys = loader, labeller, sizes, keys
        self._picture_specs, axis = loader.specs(known, streams), loader.batch_axis
        self._key_type = int if all(isinstance(entry.item.key, int) for entry in known) else str
        self.spec = self._arranged(
            self._picture_specs,
            tf.TensorSpec([*axis, 2], tf.int32),
            labeller and tf.TensorSpec(axis + labeller.shape, labeller.dtype),
            tf.TensorSpec(axis, tf.int64 if self._key_type is int else tf.string),
        )

    def of(self, entries: list[Entry]) -> Any:
        entries, pictures = self._loader.load(entries, self._picture_specs)
        if not entries:
            return None
        items, unbatched = [entry.item for entry in entries], self._loader.unbatched
        keys = [_as_key(item.key, self._key_type) for item in items] if self._has_keys else [None]
        return self._arranged(
            pictures,
            unbatched(np.array([entry.size for entry in entries], np.int32)),
            self._labeller and unbatched(self._labeller.stack(items)),
            unbatched(np.array(keys)),
        )

    def _arranged(self, pictures: Sequence[Any], sizes: Any, labels: Any, keys: Any) -> Any:
        image, *masks = pictures
        first = {"image": image, "size": sizes} if self._has_sizes else image
        rest = [*masks, *[labels] * bool(self._labeller), *[keys] * self._has_keys]
        return (first, *rest) if rest else first


def _as_key(key: str | int, key_type: type) -> bytes | int:
    if key_type is str:
        return str(key).encode(errors="surrogateescape")
    if isinstance(key, str):
        raise InputError(
            f"{key} has a name for its key, and the first image an index. Give paths or arrays alone."
        )
    return key
