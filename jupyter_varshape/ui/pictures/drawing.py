"""Arrays as images. `side` is the longest that an image may be, in pixels."""

from typing import Any, TypeAlias

import numpy as np
from matplotlib import colormaps
from numpy.typing import NDArray
from PIL import Image, ImageDraw

Array: TypeAlias = NDArray[Any]

_PALETTE = (colormaps["tab10"](np.arange(10))[:, :3] * 255).astype(np.uint8)
_MASK_OPACITY = 0.55
_GAP = 2


def colour_of(labels: Array | int) -> Array:
    return np.asarray(_PALETTE[(labels - 1) % len(_PALETTE)])


def thinned(array: Array, side: int) -> Array:
    """Every so many rows and columns, so that a large array costs no more to draw than a small one."""
    step = max(max(array.shape[:2]) // (2 * side), 1)
    return array[::step, ::step]


def photograph(pixels: Array, side: int) -> Image.Image:
    """Of one channel or three. Values in a range that images usually have keep their brightness."""
    values = finite(thinned(pixels, side))
    low, high = np.percentile(values, [0.5, 99.5])
    for white in 1, 255:
        if pixels.dtype == np.uint8 and white == 1:
            continue
        if pixels.dtype == np.uint8 or (low > -0.1 * white and 0.3 * white < high < 1.1 * white):
            low, high = 0, white
            break
    levels = (_stretched(values, low, high) * 255).round().astype(np.uint8)
    return fitted(Image.fromarray(levels[..., 0] if levels.shape[2] == 1 else levels).convert("RGB"), side)


def mask(labels: Array, under: Image.Image | None, side: int) -> Image.Image:
    """Class 0 is the background, and has no colour."""
    labels = thinned(labels, side).astype(np.int64)
    opacity = np.where(labels == 0, 0, 255 * (_MASK_OPACITY if under else 1)).astype(np.uint8)
    colours = Image.fromarray(np.dstack([colour_of(labels), opacity]))
    size = under.size if under else _fitting(colours.size, side)
    ground = under.convert("RGBA") if under else Image.new("RGBA", size, "black")
    return Image.alpha_composite(ground, colours.resize(size, Image.Resampling.NEAREST)).convert("RGB")


def heat_map(values: Array, size: tuple[int, int]) -> Image.Image:
    values = finite(values)
    levels = Image.fromarray(_stretched(values, *np.percentile(values, [0.5, 99.5])))
    return Image.fromarray(colormaps["viridis"](np.asarray(_resized(levels, size)), bytes=True)[..., :3])


def mosaic(maps: list[Array], side: int) -> Image.Image:
    """Heat maps of one size, each on its own scale."""
    columns = int(np.ceil(np.sqrt(len(maps))))
    width, height = _fitting(maps[0].shape[::-1], side // columns)
    rows = -(-len(maps) // columns)
    sheet = Image.new("RGB", (columns * (width + _GAP) - _GAP, rows * (height + _GAP) - _GAP), "gray")
    for place, each in enumerate(maps):
        row, column = divmod(place, columns)
        sheet.paste(heat_map(each, (width, height)), (column * (width + _GAP), row * (height + _GAP)))
    return sheet


def curves(series: Array, size: tuple[int, int]) -> Image.Image:
    """A curve for each column, on no background. Where points share a pixel, their whole range is drawn."""
    width, height = size
    series = finite(series)
    starts = np.linspace(0, len(series), min(width, len(series)), endpoint=False).astype(int)
    ends = np.stack([np.minimum.reduceat(series, starts), np.maximum.reduceat(series, starts)], 1)
    heights = (1 - _stretched(ends, series.min(), series.max())) * (height - 3) + 1
    places = np.repeat(np.linspace(0, width - 1, len(starts)), 2)
    image = Image.new("RGBA", size)
    for column, colour in zip(range(series.shape[1]), _PALETTE.tolist(), strict=False):
        points = np.stack([places, heights[..., column].ravel()], 1)
        ImageDraw.Draw(image).line(points.ravel().tolist(), tuple(colour), width=2)
    return image


def finite(values: Array) -> Array:
    values = (np.abs(values) if values.dtype.kind == "c" else values).astype(np.float32)
    return np.where(np.isfinite(values), values, 0)


def _stretched(values: Array, low: float, high: float) -> Array:
    if low == high:  # nearly all are alike, so the few others are what there is to see
        low, high = values.min(), values.max()
    return np.asarray(np.clip((values - low) / ((high - low) or 1), 0, 1), np.float32)


def _fitting(size: tuple[int, ...], side: int) -> tuple[int, int]:
    width, height = (max(round(length * side / max(size)), 1) for length in size)
    return width, height


def fitted(image: Image.Image, side: int) -> Image.Image:
    return _resized(image, _fitting(image.size, side))


def _resized(image: Image.Image, size: tuple[int, int]) -> Image.Image:
    """Enlarged, each element stays a square of its own."""
    return image.resize(size, Image.Resampling.NEAREST if size[0] > image.width else Image.Resampling.BOX)
