"""Arrays: .npy files, Zarr stores, and anything in memory that can be sliced."""

import mmap
from math import prod
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from jupyter_varshape.data.lazy import UNNAMED, Box, LazyArray, whole
from jupyter_varshape.data.pieces import Index, chunk_box, chunked, plain
from jupyter_varshape.data.readers.stored import ReadOptions, StoredFile, require_within
from jupyter_varshape.errors import InputError

_ZARR_AXES = {"y": "H", "x": "W", "z": "D", "t": "T", "c": "C", "channel": "C", "band": "C"}


def read_npy(file: IO[bytes], _: ReadOptions) -> StoredFile:
    file.seek(0)
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, is_fortran, dtype = read_header(file)
    _require_numbers(dtype)
    axes = UNNAMED * len(shape)
    values = plain(file, file.tell(), shape[::-1] if is_fortran else shape, dtype, axes)
    return StoredFile(values.reordered(range(len(shape))[::-1], axes) if is_fortran else values, "array")


def read_zarr(path: str, reading: ReadOptions) -> StoredFile:
    """An array, or the finest level of an OME-Zarr image. Axes that it names count as a TIFF's do."""
    import zarr

    array: Any = zarr.open(path, mode="r")
    if isinstance(array, zarr.Group):
        attributes: Any = array.attrs.asdict()
        levels = attributes.get("ome", attributes).get("multiscales")
        if not levels:
            members = ", ".join(sorted(array.keys())) or "nothing"
            raise InputError(f"The Zarr store is a group of {members}. Give the path of one array in it.")
        names = [axis if isinstance(axis, str) else axis["name"] for axis in levels[0].get("axes", "tczyx")]
        array = array[levels[0]["datasets"][0]["path"]]
    else:
        names = getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS", ())
    _require_numbers(array.dtype)
    require_within(reading.max_pixels, (1,), prod(array.chunks), "A chunk of the Zarr array")
    axes = "".join(_ZARR_AXES.get(str(name).lower(), UNNAMED) for name in names)
    values = lazy_view(array)
    return StoredFile(values.named(axes), "bands") if {"H", "W"} <= set(axes) else StoredFile(values, "array")


def lazy_view(array: Any) -> LazyArray:
    """A NumPy array, a memory map, or a chunked array such as Zarr's or h5py's."""
    shape, dtype = tuple(array.shape), np.dtype(array.dtype).newbyteorder("=")
    axes, mapping, chunks = UNNAMED * len(shape), _shared_mapping(array), getattr(array, "chunks", None)
    by_chunk = None
    if chunks and all(isinstance(size, int) for size in chunks):

        def load(index: Index) -> NDArray[Any]:
            return np.asarray(array[chunk_box(index, chunks, shape)])

        by_chunk = chunked(load, shape, chunks, dtype, axes)

    def read(box: Box) -> NDArray[Any]:
        if by_chunk and box != whole(shape):
            return by_chunk.read(box)
        if mapping is None:
            return np.asarray(array[box], dtype)
        region = np.array(array[box], dtype)
        mapping.madvise(mmap.MADV_DONTNEED)  # touched pages would stay resident
        return region

    def peak_bytes(region: tuple[int, ...]) -> int:
        return by_chunk.peak_bytes(region) if by_chunk else 2 * prod(region) * dtype.itemsize

    return LazyArray(shape, dtype, axes, read, peak_bytes)


def _shared_mapping(array: Any) -> mmap.mmap | None:
    """A copy-on-write map would lose its changes with its pages."""
    while isinstance(getattr(array, "base", None), np.ndarray):
        array = array.base
    is_shared = isinstance(array, np.memmap) and array.mode != "c" and hasattr(mmap, "MADV_DONTNEED")
    return array.base if is_shared and isinstance(array.base, mmap.mmap) else None


def _require_numbers(dtype: np.dtype[Any]) -> None:
    if dtype.kind not in "buifc":
        raise InputError(f"The file holds an array of {dtype}, not of numbers. Save numbers.")
