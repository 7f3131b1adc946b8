"""Rectangular parts of a tensor."""

from math import prod
from typing import Any, TypeAlias

Range: TypeAlias = tuple[int, int]
Region: TypeAlias = tuple[Range, ...]  # for each axis, a start and a stop


def all_of(shape: tuple[Any, ...]) -> Region:
    return tuple([(0, length) for length in shape])


def shape_of(region: Region) -> tuple[int, ...]:
    return tuple([stop - start for start, stop in region])


def size_of(region: Region) -> int:
    return prod(shape_of(region))


def slices_of(region: Region) -> tuple[slice, ...]:
    return tuple([slice(start, stop) for start, stop in region])


def with_range(region: Region, axis: int, start: int, stop: int) -> Region:
    return (*region[:axis], (start, stop), *region[axis + 1 :])


def clipped(start: int, stop: int, length: int) -> Range:
    start = min(max(start, 0), length)
    return start, min(max(stop, start), length)


def hull(first: Region | None, second: Region) -> Region:
    if first is None:
        return second
    return tuple([(min(a, c), max(b, d)) for (a, b), (c, d) in zip(first, second, strict=True)])
