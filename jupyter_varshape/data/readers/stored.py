"""What a reader finds in a file."""

from dataclasses import dataclass
from math import prod
from typing import Literal

from jupyter_varshape.data.lazy import LazyArray, Shape
from jupyter_varshape.errors import InputError

MAX_PIXELS = 80_000_000

_VALUES_PER_PIXEL = 4


@dataclass(frozen=True, slots=True)
class StoredFile:
    """A picture's channels are grey or RGB, perhaps with alpha. Bands have no colours, an array no axes."""

    values: LazyArray
    kind: Literal["picture", "bands", "array", "audio"]
    is_premultiplied: bool = False
    highest: int | None = None  # where the file uses only a part of its type, as with 12 bits in 16


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """What a reader must know beforehand."""

    max_pixels: int = MAX_PIXELS  # for anything that is decoded in one piece
    keeps_indices: bool = False  # a mask's palette indices and bits are its classes
    rate: int | None = None
    is_mono: bool = False  # grey, or one channel of sound


def require_within(max_pixels: int, size: Shape, channels: int = 1, subject: str = "The image") -> None:
    """Every four channels count as one pixel."""
    if prod(size) * max(channels, _VALUES_PER_PIXEL) > max_pixels * _VALUES_PER_PIXEL:
        bands = f" with {channels} channels" if channels > _VALUES_PER_PIXEL else ""
        raise InputError(
            f"{subject} is {' x '.join(map(str, size))}{bands}, past the limit of {max_pixels:,} pixels. "
            "Scale it down, raise max_pixels=, or use model.tiled, which reads by region."
        )
