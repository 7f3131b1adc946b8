"""Arrays as PNG and TIFF files, which hold their values exactly or not at all."""

import io
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from jupyter_varshape.data.lazy import Shape
from jupyter_varshape.errors import InputError

_TIFF_AXES = {"H": "Y", "W": "X", "D": "Z", "T": "T", "C": "C"}
_STRIP_BYTES = 2**18
_CLASSIC_TIFF_BYTES = 2**32 - 2**26  # with room for the pages' directories
_DIRECTORY_BYTES = 512


def encode_png(array: NDArray[Any]) -> bytes:
    """(H, W), or (H, W, C) with up to four channels. True is white."""
    import imagecodecs

    has_few_channels = array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)
    if array.dtype.name not in ("bool", "uint8", "uint16") or not has_few_channels or not array.size:
        raise InputError(
            f"A PNG holds up to 4 channels of uint8 or uint16, not {array.dtype} of shape {array.shape}. "
            "Save it as TIFF or as an array."
        )
    pixels = array * np.uint8(255) if array.dtype == bool else array
    return bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels), level=3))


def encode_tiff(array: NDArray[Any], axes: str = "HWC") -> bytes:
    import tifffile

    buffer, options = io.BytesIO(), tiff_options(array.shape, array.dtype, axes)
    tifffile.imwrite(buffer, array.astype(options["dtype"], copy=False), compression="zlib", **options)
    return buffer.getvalue()


def tiff_options(shape: Shape, dtype: DTypeLike, axes: str) -> dict[str, Any]:
    """How tifffile is to write an array so that it reads back in this shape, with its axes. True is 1."""
    dtype = np.dtype(np.uint8 if np.dtype(dtype) == bool else dtype)
    ends_as_image = axes.endswith(("HW", "HWC")) and len(axes) == len(shape)
    if dtype.kind not in "uif" or not ends_as_image or not all(shape):
        raise InputError(
            f"A TIFF holds numbers whose axes end in (H, W) or (H, W, C), not {dtype} of shape {shape} with "
            f"axes ({', '.join(axes)}). Save it as an array."
        )
    samples = shape[axes.index("C")] if axes.endswith(("CHW", "HWC")) else 1
    is_interleaved = samples > 1 and axes.endswith("C")
    names = "".join("S" if axis == "C" and samples > 1 else _TIFF_AXES.get(axis, "Q") for axis in axes)
    row_bytes = shape[axes.index("W")] * dtype.itemsize * (samples if is_interleaved else 1)
    pages = int(np.prod(shape[: axes.index("H")]))
    return {
        "shape": shape,
        "dtype": dtype,
        "photometric": "rgb" if samples == 3 and dtype == np.uint8 else "minisblack",
        "planarconfig": "contig" if is_interleaved else "separate" if samples > 1 else None,
        "rowsperstrip": max(_STRIP_BYTES // row_bytes, 1),
        "bigtiff": pages * (shape[axes.index("H")] * row_bytes + _DIRECTORY_BYTES) > _CLASSIC_TIFF_BYTES,
        "metadata": {"axes": names},
    }
