"""One sample of a source, and how it gets from a file to pixels."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray
from PIL import Image

from jupyter_varshape.data.decode import MAX_PIXELS, Encoded, decode, read_size, to_pixels
from jupyter_varshape.errors import InputError
from jupyter_varshape.spec.steps import Decode


@dataclass(frozen=True, slots=True, eq=False)
class Item:
    """A sample under its file name or index. A bad one has an `error` and no `data`.

    An image's `data` is a path, encoded bytes, an upright RGB PIL image or an (H, W, C) array.
    Other samples are an array, or a dict of them.
    """

    key: str | int
    data: Any = None
    label: Any = None
    error: str | None = None


class Counted(Iterator[Item]):
    """Items that are made as they are taken, with their expected number for `operator.length_hint`."""

    def __init__(self, items: Iterator[Item], expected: int) -> None:
        self._items, self._expected = items, expected

    def __next__(self) -> Item:
        return next(self._items)

    def __length_hint__(self) -> int:
        return self._expected


def image_shape(item: Item, color: str = "rgb", max_pixels: int = MAX_PIXELS) -> tuple[int, ...]:
    """The shape of `image_pixels`, without decoding. A bad item raises its `InputError`."""
    if item.error:
        raise InputError(item.error)
    if isinstance(item.data, Encoded):
        return *read_size(item.data, max_pixels), Decode(color).channels
    if isinstance(item.data, Image.Image):
        return item.data.height, item.data.width, Decode(color).channels
    return tuple(item.data.shape)


def image_pixels(item: Item, color: str = "rgb", max_pixels: int = MAX_PIXELS) -> NDArray[Any]:
    """The (H, W, C) pixels; an array's are left as they are. A bad item raises its `InputError`."""
    if item.error:
        raise InputError(item.error)
    if isinstance(item.data, Encoded):
        return decode(item.data, color, max_pixels)
    if isinstance(item.data, Image.Image):
        return to_pixels(item.data, color)
    pixels: NDArray[Any] = item.data
    return pixels
