"""Files that are written a region at a time, and that appear under their name only once they are whole."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from math import prod
from pathlib import Path
from shutil import disk_usage
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from jupyter_varshape.data.lazy import UNNAMED, Box, Placement, Shape, box_of, shape_of
from jupyter_varshape.data.pieces import Index, chunk_box, chunks_under, runs, touched_elements
from jupyter_varshape.data.staging import staged
from jupyter_varshape.data.writing import tiff_options
from jupyter_varshape.errors import InputError
from jupyter_varshape.paths import AnyPath

SUFFIXES = (".tif", ".tiff", ".zarr", ".npy")

_CHUNK_ELEMENTS = 512 * 512
_ZARR_NAMES = {"H": "y", "W": "x", "D": "z", "T": "t", "C": "c"}

_Write = Callable[[Box, NDArray[Any]], None]


class Sink:
    """Takes `sink[region] = values`, in any order and from one thread at a time."""

    def __init__(self, path: Path, shape: Shape, dtype: np.dtype[Any], write: _Write) -> None:
        self.path, self.shape, self.dtype, self._write = path, shape, dtype, write
        self.elements_written = 0

    def __setitem__(self, key: Any, values: ArrayLike) -> None:
        box, dropped = box_of(key, self.shape)
        values = np.expand_dims(np.asarray(values), dropped).astype(self.dtype, casting="safe", copy=False)
        if values.shape != shape_of(box):
            raise ValueError(f"A region of shape {shape_of(box)} cannot take values of shape {values.shape}.")
        if values.size:
            with _failure_reported(self.path):
                self._write(box, values)
            self.elements_written += values.size


@contextmanager
def open_sink(
    path: AnyPath,
    shape: Shape,
    dtype: DTypeLike,
    axes: str | None = None,
    placement: Placement = (),
    overwrite: bool = False,
) -> Iterator[Sink]:
    """A .tif, .zarr or .npy. `axes` are as a `LazyArray`'s, and only a TIFF keeps a `placement`."""
    dtype, axes = np.dtype(dtype), axes or UNNAMED * len(shape)
    path = _checked(path, dtype, overwrite)
    with _failure_reported(path), staged(path) as new:
        if path.suffix.lower() == ".zarr":
            writing = _zarr_writing(new, shape, dtype, axes)
        else:
            _require_room(path, prod(shape) * dtype.itemsize)
            writing = _plain_writing(new, shape, _started(new, shape, dtype, axes, placement))
        with writing as write:
            yield (sink := Sink(path, shape, dtype, write))
            if sink.elements_written < prod(shape):
                raise ValueError(f"Only {sink.elements_written} of the {prod(shape)} values were written.")
        _checked(path, dtype, overwrite)


def sink_peak_bytes(path: AnyPath, shape: Shape, dtype: DTypeLike, axes: str, region: Shape) -> int:
    """The memory that writing regions of this shape takes, beyond the values given."""
    if path.suffix.lower() != ".zarr":
        return prod(region) * np.dtype(dtype).itemsize
    chunks = _chunk_shape(shape, axes)
    return (touched_elements(region, chunks, shape) + 4 * prod(chunks)) * np.dtype(dtype).itemsize


def _checked(path: AnyPath, dtype: np.dtype[Any], overwrite: bool) -> Path:
    if not isinstance(path, Path):
        raise InputError(f"{path} is remote, and cannot be written by region. Write it here, and copy it.")
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path} cannot be written by region. End its name in .tif, .zarr or .npy.")
    if dtype.kind not in "buifc":
        raise InputError(f"{path} cannot hold {dtype}. Cast the output to float32 in the model.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists already. Choose another path, or pass overwrite=True to replace it.")
    is_store = path.suffix.lower() == ".zarr" and any(
        (path / name).exists() for name in ("zarr.json", ".zarray")
    )
    if path.is_dir() and not (is_store and _is_one_array(path)):
        raise InputError(
            f"{path} is a folder, and not one Zarr array, so it is not replaced. Choose another."
        )
    return path


def _is_one_array(store: Path) -> bool:
    import zarr

    return isinstance(zarr.open(str(store), mode="r"), zarr.Array)


def _require_room(path: Path, size: int) -> None:
    if size > (free := disk_usage(path.parent).free):
        raise InputError(f"{path} needs {size:,} bytes, but its disk has {free:,} free. Choose another path.")


@contextmanager
def _failure_reported(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{path} cannot be written ({error}). Check the disk's room and rights.") from error


def _started(path: Path, shape: Shape, dtype: np.dtype[Any], axes: str, placement: Placement) -> int:
    """Writes all but the values, and tells where they go."""
    if path.suffix.lower() == ".npy":
        with path.open("wb") as file:
            header = {"descr": dtype.str, "fortran_order": False, "shape": tuple(map(int, shape))}
            np.lib.format.write_array_header_1_0(file, header)
            return file.tell()
    import tifffile

    place = tifffile.imwrite(path, returnoffset=True, extratags=placement, **tiff_options(shape, dtype, axes))
    assert place
    return place[0]


@contextmanager
def _plain_writing(path: Path, shape: Shape, offset: int) -> Iterator[_Write]:
    """Without a memory map, whose pages stay resident and which ends the process when the disk is full."""

    def write(box: Box, values: NDArray[Any]) -> None:
        starts, length = runs(shape, box)
        for start, run in zip(starts.tolist(), np.ascontiguousarray(values).reshape(-1, length), strict=True):
            file.seek(offset + start * values.itemsize)
            file.write(run.data)
        file.flush()

    file = path.open("r+b")
    try:
        yield write
        with _failure_reported(path):
            os.fsync(file.fileno())
    finally:
        with suppress(OSError):  # closing would try a failed write again
            file.close()


@contextmanager
def _zarr_writing(path: Path, shape: Shape, dtype: np.dtype[Any], axes: str) -> Iterator[_Write]:
    """A chunk stays in memory for as long as one region after another touches it."""
    import zarr

    chunks, names = _chunk_shape(shape, axes), [_ZARR_NAMES.get(axis) for axis in axes]
    with _failure_reported(path):
        array = zarr.create_array(str(path), shape=shape, dtype=dtype, chunks=chunks, dimension_names=names)
    held: dict[Index, NDArray[Any]] = {}
    stored: set[Index] = set()

    def store(indices: set[Index]) -> None:
        for index in indices:
            array[chunk_box(index, chunks, shape)] = held.pop(index)
        stored.update(indices)

    def write(box: Box, values: NDArray[Any]) -> None:
        touched = list(chunks_under(box, chunks))
        store(held.keys() - {index for index, _, _ in touched})
        for index, in_chunk, in_region in touched:
            if index not in held:
                own = chunk_box(index, chunks, shape)
                held[index] = np.array(array[own]) if index in stored else np.zeros(shape_of(own), dtype)
            held[index][in_chunk] = values[in_region]

    yield write
    with _failure_reported(path):
        store(set(held))


def _chunk_shape(shape: Shape, axes: str) -> Shape:
    """Alike along space and time, and whole along the channels."""
    is_cut = [axis != "C" and length > 1 for axis, length in zip(axes, shape, strict=True)]
    channels = prod(length for length, cut in zip(shape, is_cut, strict=True) if not cut)
    side = round((_CHUNK_ELEMENTS / max(channels / 4, 1)) ** (1 / max(sum(is_cut), 1)))
    return tuple(
        max(min(side, length) if cut else length, 1) for length, cut in zip(shape, is_cut, strict=True)
    )
