"""A result's outputs as the bytes of files. What a format would lose is refused, with what would keep it."""

import io
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

FORMATS = ("npz",)


class Encoder:
    def __call__(self, outputs: Mapping[str, NDArray[Any]]) -> dict[str, bytes]:
        """The files by output, or one file under the empty name."""
        return {"": _npz({name: _in_numpy_type(array) for name, array in outputs.items()})}


def _in_numpy_type(array: NDArray[Any]) -> NDArray[Any]:
    """No file knows bfloat16 and the other narrow types of ml_dtypes. float32 holds each of their values."""
    return array.astype(np.float32) if array.dtype.type.__module__ == "ml_dtypes" else array


def _npz(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    # np.savez would take an output called "file" for its own argument.
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, array in arrays.items():
            with archive.open(name + ".npy", "w", force_zip64=True) as member:
                np.save(member, _strings(array) if array.dtype == object else array)
    return buffer.getvalue()


def _strings(array: NDArray[Any]) -> NDArray[Any]:
    """Objects would need pickle, and NumPy's type for strings drops trailing zero bytes."""
    padded = array.astype(bytes)
    if not any(each.endswith(b"\0") for each in array.flat):
        return padded
    sizes = np.reshape([len(each) for each in array.flat], array.shape)
    raw = padded.view(f"V{padded.itemsize}")
    if sizes.min() == sizes.max():
        return raw
    return np.rec.fromarrays([raw, sizes], [("data", raw.dtype), ("size", sizes.dtype)])
