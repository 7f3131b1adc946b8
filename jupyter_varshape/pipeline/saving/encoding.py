"""A result's outputs as the bytes of files. What a format would lose is refused, with what would keep it."""

import io
import zipfile
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jupyter_varshape.data.writing import encode_png, encode_tiff
from jupyter_varshape.errors import InputError

FORMATS = ("npz", "png", "tif")

_AXES_BY_RANK = {2: "HW", 3: "HWC", 4: "DHWC"}
_DIMMEST_PICTURE = 2


class Encoder:
    """`axes` has each output's axes, where known. `rescaled` names those whose scale the user has chosen."""

    def __init__(self, format: str, axes: Mapping[str, str | None], rescaled: Collection[str]) -> None:
        self._format, self._axes = format, axes
        self._on_pixel_scale = set(rescaled)

    def __call__(self, outputs: Mapping[str, NDArray[Any]]) -> dict[str, bytes]:
        """The files by output, or one file under the empty name."""
        arrays = {name: _in_numpy_type(array) for name, array in outputs.items()}
        if self._format == "npz":
            return {"": _npz(arrays)}
        return {name if len(arrays) > 1 else "": self._image(name, array) for name, array in arrays.items()}

    def _image(self, name: str, array: NDArray[Any]) -> bytes:
        axes = self._axes.get(name) or _AXES_BY_RANK.get(array.ndim, "")
        is_image = {"H", "W"} <= set(axes) and len(axes) == array.ndim
        if not is_image or array.dtype.kind not in "buif" or not array.size:
            raise InputError(
                f"{name} is {array.dtype} of shape {array.shape}, which is no image. "
                'Use format="npz", or leave it out with outputs= when you load the model.'
            )
        if self._format == "tif":
            return encode_tiff(array, axes)
        if set(axes) - set("HWC"):
            raise InputError(f'{name} is a volume, and a PNG holds one plane. Use format="tif".')
        array = array.transpose([axes.index(axis) for axis in "HWC" if axis in axes])
        if array.ndim == 3 and array.shape[2] not in (1, 3, 4):
            raise InputError(
                f"{name} has {array.shape[2]} channels, and a PNG shows 1, 3 or 4. "
                'For a map of classes add `postprocess ArgMax()`, or else use format="tif".'
            )
        return encode_png(self._levels(name, array))

    def _levels(self, name: str, array: NDArray[Any]) -> NDArray[Any]:
        if array.dtype in (bool, np.uint8, np.uint16):
            return array
        rounded = np.rint(array) if array.dtype.kind == "f" else array
        is_whole = np.array_equal(rounded, array)
        found = f"{name} has values from {array.min():.6g} to {array.max():.6g}"
        if not 0 <= rounded.min() <= rounded.max() <= (65535 if is_whole else 255):
            raise InputError(
                f"{found}, and a PNG holds 0 to 255, or whole numbers up to 65,535. "
                'Use format="tif", or `postprocess` with ArgMax(), Threshold(0) or Sigmoid() -> Rescale(255).'
            )
        # One dark picture among others is not a map of probabilities.
        if array.max() >= _DIMMEST_PICTURE:
            self._on_pixel_scale.add(name)
        elif not is_whole and name not in self._on_pixel_scale:
            raise InputError(
                f"{found}, of which rounding would leave next to nothing. "
                'Add `postprocess Rescale(255)` or `postprocess Threshold(0.5)`, or use format="tif".'
            )
        return rounded.astype(np.uint8 if rounded.max() <= 255 else np.uint16)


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
