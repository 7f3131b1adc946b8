"""Rectangular parts of a tensor."""

from math import prod
from typing import Any, TypeAlias

Range: TypeAlias = tuple[int, int]
Ranges: TypeAlias = tuple[Range, ...]  # for each axis, a start and a stop


def all_of(shape: tuple[Any, ...]) -> Ranges:
    return tuple([(0, length) for length in shape])


def shape_of(region: Ranges) -> tuple[int, ...]:
    return tuple([stop - start for start, stop in region])


def size_of(region: Ranges) -> int:
    return prod(shape_of(region))


def slices_of(region: Ranges) -> tuple[slice, ...]:
    return tuple([slice(start, stop) for start, stop in region])


def with_range(region: Ranges, axis: int, start: int, stop: int) -> Ranges:
    return (*region[:axis], (start, stop), *region[axis + 1 :])


def clipped(start: int, stop: int, length: int) -> Range:
    start = min(max(start, 0), length)
    return start, min(max(stop, start), length)


def hull(first: Ranges | None, second: Ranges) -> Ranges:
    if first is None:
        return second
    return tuple([(min(a, c), max(b, d)) for (a, b), (c, d) in zip(first, second, strict=True)])
