"""The ways in which files lay an array out, and which of their pieces a region needs."""

from collections.abc import Callable, Iterator
from functools import reduce
from itertools import product
from math import prod
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from jupyter_varshape.data.lazy import Box, LazyArray, Shape, shape_of

Index = tuple[int, ...]


def runs(shape: Shape, box: Box) -> tuple[NDArray[np.int64], int]:
    """Where each unbroken stretch of a region starts in row-major order, and their one length."""
    wanted = shape_of(box)
    cut = max((axis for axis, length in enumerate(shape) if wanted[axis] != length), default=0)
    steps = (np.arange(box[axis].start, box[axis].stop) * prod(shape[axis + 1 :]) for axis in range(cut))
    first = box[cut].start * prod(shape[cut + 1 :]) if shape else 0
    return reduce(np.add.outer, steps, np.array(first, np.int64)).ravel(), prod(wanted[cut:])


def chunks_under(box: Box, chunk_shape: Shape) -> Iterator[tuple[Index, Box, Box]]:
    """Each chunk that a region touches: its index, and what they share, within the chunk and the region."""

    def along(part: slice, size: int) -> Iterator[tuple[int, slice, slice]]:
        for index in range(part.start // size, -(-part.stop // size)):
            origin = index * size
            start, stop = max(part.start, origin), min(part.stop, origin + size)
            yield index, slice(start - origin, stop - origin), slice(start - part.start, stop - part.start)

    for sides in product(*map(along, box, chunk_shape)):
        index, in_chunk, in_region = zip(*sides, strict=True)
        yield index, in_chunk, in_region


def chunk_box(index: Index, chunk_shape: Shape, shape: Shape) -> Box:
    sides = zip(index, chunk_shape, shape, strict=True)
    return tuple(slice(at * size, min((at + 1) * size, length)) for at, size, length in sides)


def touched_elements(region: Shape, chunk_shape: Shape, shape: Shape) -> int:
    """The most that the chunks under a region of this shape can hold, wherever it lies."""
    sides = zip(region, chunk_shape, shape, strict=True)
    return prod(
        size * min((wanted + size - 2) // size + 1, -(-length // size)) for wanted, size, length in sides
    )


def plain(file: IO[bytes], offset: int, shape: Shape, dtype: np.dtype[Any], axes: str) -> LazyArray:
    """Values that lie in a file as they do in memory. A memory map would keep every page that it touched."""
    native = dtype.newbyteorder("=")
    if file.seek(0, 2) < offset + prod(shape) * dtype.itemsize:
        raise EOFError("it ends before its values do")

    def read(box: Box) -> NDArray[Any]:
        starts, length = runs(shape, box)
        raw = np.empty((len(starts), length * dtype.itemsize), np.uint8)
        for start, run in zip(starts.tolist(), raw, strict=True):
            file.seek(offset + start * dtype.itemsize)
            if file.readinto(run) != len(run):  # type: ignore[attr-defined]
                raise EOFError("it ends before its values do")
        return raw.view(dtype).reshape(shape_of(box)).astype(native, copy=False)

    return LazyArray(shape, native, axes, read, lambda region: 2 * prod(region) * dtype.itemsize)


def chunked(
    load: Callable[[Index], NDArray[Any]], shape: Shape, chunk_shape: Shape, dtype: np.dtype[Any], axes: str
) -> LazyArray:
    """Chunks that a region takes only a part of are kept for the next, which mostly lies beside it."""
    kept: dict[Index, NDArray[Any]] = {}

    def read(box: Box) -> NDArray[Any]:
        touched = list(chunks_under(box, chunk_shape))
        for index in kept.keys() - {index for index, _, _ in touched}:
            del kept[index]
        region = np.empty(shape_of(box), dtype)
        for index, in_chunk, in_region in touched:
            chunk = kept[index] if index in kept else load(index)
            region[in_region] = chunk[in_chunk]
            if shape_of(in_chunk) != shape_of(chunk_box(index, chunk_shape, shape)):
                kept[index] = chunk
        return region

    def peak_bytes(region: Shape) -> int:
        decoding = 2 * prod(chunk_shape)
        return (prod(region) + touched_elements(region, chunk_shape, shape) + decoding) * dtype.itemsize

    return LazyArray(shape, dtype, axes, read, peak_bytes)


def in_one_piece(
    load: Callable[[], NDArray[Any]], shape: Shape, dtype: np.dtype[Any], axes: str
) -> LazyArray:
    """Decoded whole at the first read."""
    loaded: list[NDArray[Any]] = []

    def read(box: Box) -> NDArray[Any]:
        if not loaded:
            loaded.append(load().reshape(shape))
        return loaded[0][box]

    return LazyArray(shape, dtype, axes, read, lambda _: 4 * prod(shape) * dtype.itemsize)
