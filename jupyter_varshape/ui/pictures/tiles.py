"""What an array is best shown as: an image, a mask, feature maps, curves, its top classes or its numbers."""

from __future__ import annotations

import io
from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

import numpy as np
from PIL import Image

from jupyter_varshape.analysis.layout import SPATIAL, Roles
from jupyter_varshape.ui.formats import shape_text
from jupyter_varshape.ui.pictures import drawing
from jupyter_varshape.ui.pictures.drawing import Array

_MOST_CLASSES, _CLASSES_SHOWN, _CLASSES_NAMED = 64, 5, 10
_MAPS_SHOWN, _MOST_CURVES = 9, 4
_MOST_PRINTED, _LONGEST_TEXT = 24, 400


@dataclass(frozen=True)
class Tile:
    title: str
    caption: str
    content: Image.Image | str  # an image, or HTML
    classes: Sequence[int] = ()  # of a mask

    def text(self) -> str:
        return f"  {self.title} {self.caption}"

    def html(self) -> str:
        content = self.content if isinstance(self.content, str) else _embedded(self.content, self.text())
        named, others = self.classes[:_CLASSES_NAMED], self.classes[_CLASSES_NAMED:]
        legend = "".join(map(_swatch, named)) + " ..." * bool(others)
        return (
            f'<figure class="vs-tile">{content}<figcaption><b>{escape(self.title)}</b> '
            f"{escape(self.caption)}{legend}</figcaption></figure>"
        )


def _swatch(label: int) -> str:
    colour = drawing.colour_of(label).tobytes().hex()
    return f' <span class="vs-class" style="border-color: #{colour}">{label}</span>'


def _embedded(image: Image.Image, words: str) -> str:
    kind = "png" if image.mode == "RGBA" else "jpeg"
    image.save(data := io.BytesIO(), kind, quality=88)
    source = f"data:image/{kind};base64,{b64encode(data.getvalue()).decode()}"
    return f'<img src="{source}" width="{image.width}" alt="{escape(words.strip())}">'


def tile(title: str, array: Array, roles: Roles, side: int, under: Image.Image | None = None) -> Tile:
    """`under` is the input, if the array lies over all of it."""
    if array.dtype.kind in "OSU" or array.size < 2:
        return Tile(title, _caption(array), _printed(array))
    arranged, sliced = _arranged(array, roles)
    content: Image.Image | str
    if arranged.ndim == 3:
        arranged = drawing.thinned(arranged, side)
        if (labels := _labels(arranged)) is not None:
            classes = np.unique(labels[labels > 0]).astype(int).tolist()
            meaning = "classes" if classes else "all of class 0"
            return Tile(title, _caption(array, sliced, meaning), drawing.mask(labels, under, side), classes)
        content, meaning = _plane(arranged, side)
    elif arranged.ndim == 2 and (set(roles) & set(SPATIAL) or array.size > _MOST_PRINTED):
        content, meaning = _sequence(arranged, side)
    elif arranged.ndim == 1 and array.dtype.kind == "f":
        content, meaning = _top_classes(arranged)
    else:
        content, meaning = _printed(array), ""
    return Tile(title, _caption(array, sliced, meaning, _extent(array)), content)


def input_tile(array: Array, roles: Roles, side: int) -> Tile:
    """An input is never taken for a mask or for classes."""
    arranged, sliced = _arranged(array, roles)
    if arranged.ndim == 3 and array.size:
        pixels = arranged[..., :3] if arranged.shape[2] >= 3 else arranged[..., :1]
        return Tile("input", _caption(array, sliced), drawing.photograph(pixels, side))
    if array.ndim == 1 and (array.dtype.kind != "f" or len(array) <= _MOST_PRINTED):
        return Tile("input", _caption(array), _printed(array))
    return tile("input", array, ("T",) if array.ndim == 1 else roles, side)


def _caption(array: Array, *remarks: str) -> str:
    return ", ".join(filter(None, [shape_text(array.shape), *remarks]))


def _arranged(array: Array, roles: Roles) -> tuple[Array, str]:
    """As (H, W, C), (T, C) or (C,). Of a volume or a film, that is the slice in the middle."""
    space = [roles.index(role) for role in SPATIAL if role in roles and len(roles) == array.ndim]
    if all(array.shape[axis] == 1 for axis in space) or array.ndim - len(space) > 1:
        array = array.squeeze()
        space = list(range(max(array.ndim - 1, 0)))
    else:
        array = np.moveaxis(array, space, range(len(space)))
    array = array[..., None] if array.ndim == len(space) > 0 else array
    places = tuple(length // 2 for length in array.shape[:-3])
    return array[places], f"slice {', '.join(map(str, places))}" * bool(places)


def _plane(values: Array, side: int) -> tuple[Image.Image, str]:
    channels = values.shape[2]
    if channels in (1, 3):
        return drawing.photograph(values, side), ""
    liveliest = np.sort(np.argsort(-drawing.finite(values).std((0, 1)))[:_MAPS_SHOWN])
    meaning = f"the {len(liveliest)} channels that vary most" * (channels > len(liveliest))
    return drawing.mosaic([values[..., channel] for channel in liveliest], side), meaning


def _labels(values: Array) -> Array | None:
    """The class at each position, if these are labels, the probabilities of classes, or that of one."""
    if values.dtype.kind in "biu":
        is_mask = values.shape[2] == 1 and values.min() >= 0 and values.max() < _MOST_CLASSES
        return values[..., 0] if is_mask else None
    if values.dtype.kind != "f" or not ((values >= 0) & (values <= 1)).all():
        return None
    if values.shape[2] > 1:
        return values.argmax(2) if np.allclose(values.sum(2), 1, atol=1e-2) else None
    is_decided = np.mean(np.abs(values - 0.5) > 0.4) > 0.8 and values.max() > 0.9
    return values[..., 0] > 0.5 if is_decided else None


def _sequence(series: Array, side: int) -> tuple[Image.Image, str]:
    size = (side * 3 // 2, side // 2)
    if series.shape[1] <= _MOST_CURVES:
        return drawing.curves(series, size), ""
    return drawing.heat_map(series.T[::-1], size), "channels upwards"


def _top_classes(scores: Array) -> tuple[str, str]:
    top = np.argsort(-scores, kind="stable")[:_CLASSES_SHOWN]
    low, high = min(scores.min(), 0), max(scores.max(), 1 if scores.min() >= 0 else -np.inf)
    shares = np.nan_to_num((scores[top] - low) / ((high - low) or 1))
    bars = "".join(
        f'<div style="--vs-share: {share:.0%}"><b>{index}</b> {scores[index]:.3g}</div>'
        for index, share in zip(top, shares, strict=True)
    )
    return f'<div class="vs-bars">{bars}</div>', f"the top {len(top)}" * (len(top) < len(scores))


def _printed(array: Array) -> str:
    return f"<pre>{escape(np.array2string(array, 40, 4, threshold=_MOST_PRINTED)[:_LONGEST_TEXT])}</pre>"


def _extent(array: Array) -> str:
    if array.dtype.kind != "f":
        return ""
    low, high = float(array.min()), float(array.max())
    return f"values {low:.3g} to {high:.3g}" if np.isfinite([low, high]).all() else "with NaN or infinity"
