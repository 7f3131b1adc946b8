"""An array that is read a region at a time, and views of it that stay so."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

Shape: TypeAlias = tuple[int, ...]
Box: TypeAlias = tuple[slice, ...]  # for every axis, a start and a stop within it
Placement: TypeAlias = tuple[tuple[Any, ...], ...]  # a GeoTIFF's tags, as tifffile writes them

UNNAMED = "?"
_WORKING_BYTES = 16  # for each value, while colours or depth are converted


@dataclass(frozen=True, slots=True)
class LazyArray:
    """Slices give NumPy arrays, which may be read-only. One thread reads at a time.

    `axes` has a letter for each axis: H, W, C, D for slices, T for time, or ? where the file does not say.
    `peak_bytes` is the memory that reading a region of some shape takes, with what is kept for the next.
    """

    shape: Shape
    dtype: np.dtype[Any]
    axes: str
    read: Callable[[Box], NDArray[Any]]
    peak_bytes: Callable[[Shape], int]
    placement: Placement = ()

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def length(self, axis: str) -> int:
        return self.shape[self.axes.index(axis)] if axis in self.axes else 1

    def __getitem__(self, key: Any) -> NDArray[Any]:
        box, dropped = box_of(key, self.shape)
        shape = shape_of(box)
        return (self.read(box) if all(shape) else np.empty(shape, self.dtype)).squeeze(dropped)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        values = self.read(whole(self.shape)) if all(self.shape) else np.empty(self.shape, self.dtype)
        return values.astype(dtype or self.dtype, copy=bool(copy))

    def named(self, axes: str) -> LazyArray:
        return self if axes == self.axes else replace(self, axes=axes)

    def arranged(self, axes: str) -> LazyArray:
        """With these axes, in this order. Those that come or go have length 1."""
        return self.reordered([self.axes.index(axis) if axis in self.axes else None for axis in axes], axes)

    def reordered(self, order: Sequence[int | None], axes: str) -> LazyArray:
        """`order` gives each new axis's old position, or None for a new one of length 1."""
        if list(order) == list(range(self.ndim)):
            return self.named(axes)
        kept = [old for old in order if old is not None]
        dropped = [old for old in range(self.ndim) if old not in kept]

        def before(parts: Sequence[Any], unit: Any) -> tuple[Any, ...]:
            return tuple([parts[order.index(old)] if old in kept else unit for old in range(self.ndim)])

        return LazyArray(
            tuple([1 if old is None else self.shape[old] for old in order]),
            self.dtype,
            axes,
            lambda box: self.read(before(box, slice(0, 1))).transpose(kept + dropped).reshape(shape_of(box)),
            lambda shape: self.peak_bytes(before(shape, 1)),
            self.placement,
        )

    def flipped(self, axis: str) -> LazyArray:
        at, length = self.axes.index(axis), self.length(axis)

        def read(box: Box) -> NDArray[Any]:
            mirrored = slice(length - box[at].stop, length - box[at].start)
            return np.flip(self.read((*box[:at], mirrored, *box[at + 1 :])), at)

        return replace(self, read=read)

    def converted(
        self, convert: Callable[[NDArray[Any]], NDArray[Any]], channels: int, dtype: DTypeLike
    ) -> LazyArray:
        """Through a function that takes each position's values, on the last axis, to `channels` others."""
        own = self.shape[-1]

        def peak_bytes(shape: Shape) -> int:
            working = prod(shape[:-1]) * max(own, channels) * _WORKING_BYTES
            return self.peak_bytes((*shape[:-1], own)) + working

        return LazyArray(
            (*self.shape[:-1], channels),
            np.dtype(dtype),
            self.axes,
            lambda box: convert(self.read((*box[:-1], slice(0, own))))[..., box[-1]],
            peak_bytes,
            self.placement,
        )


def whole(shape: Shape) -> Box:
    return tuple([slice(0, length) for length in shape])


def shape_of(box: Box) -> Shape:
    return tuple([part.stop - part.start for part in box])


def box_of(key: Any, shape: Shape) -> tuple[Box, tuple[int, ...]]:
    """The region that an index stands for, and the axes that its integers drop."""
    parts = list(key) if isinstance(key, tuple) else [key]
    gap = parts.index(...) if ... in parts else len(parts)
    parts[gap : gap + 1] = [slice(None)] * (len(shape) - len(parts) + (... in parts))
    spans = [range(length)[part] for part, length in zip(parts, shape, strict=True)]
    if any(isinstance(span, range) and span.step != 1 for span in spans):
        raise IndexError("A region has no steps.")
    box = (
        slice(span.start, span.start + len(span)) if isinstance(span, range) else slice(span, span + 1)
        for span in spans
    )
    return tuple(box), tuple(at for at, span in enumerate(spans) if not isinstance(span, range))
