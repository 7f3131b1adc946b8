"""Results that are too large to copy."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np
import tensorflow as tf

_ALIGNMENT = 64


def aligned(shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
    """An empty array that can become a tensor without a copy."""
    if dtype.hasobject:
        return np.empty(shape, dtype)
    room = np.empty((size := prod(shape) * dtype.itemsize) + _ALIGNMENT, np.uint8)
    return room[-room.ctypes.data % _ALIGNMENT :][:size].view(dtype).reshape(shape)


def as_tensor(array: np.ndarray) -> tf.Tensor:
    if (
        array.dtype.kind in "fiu"
        and array.flags.writeable
        and array.ctypes.data % _ALIGNMENT == 0
        and array.size
    ):
        return tf.experimental.dlpack.from_dlpack(array.__dlpack__())
    return tf.convert_to_tensor(array)
