"""Finding each image's mask. A mask is an item too, and takes the place of its image's label."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from jupyter_varshape.data.in_memory import PATH_TYPES
from jupyter_varshape.data.item import Item
from jupyter_varshape.data.labels import with_labels
from jupyter_varshape.data.layout import ArrayLayout
from jupyter_varshape.data.list_file import find_listed
from jupyter_varshape.data.sources import images_given, read_images
from jupyter_varshape.errors import InputError
from jupyter_varshape.paths import AnyPath, locate

Pairing = Callable[[Iterable[Item]], Iterator[Item]]

_MASK_ENDING = re.compile(r"[-_. ](masks?|labels?|seg|segmentation|gt)$", re.IGNORECASE)


def mask_pairing(masks: Any, source: object, root: AnyPath | None, max_pixels: int) -> Pairing:
    """`masks` is a folder or a glob, anything that can give labels, or True for the source's own labels."""
    if isinstance(masks, PATH_TYPES):
        return _by_name(locate(masks), source)
    start = root or (source.parent if isinstance(source, AnyPath) else locate(""))

    def paired(items: Iterable[Item]) -> Iterator[Item]:
        for item in with_labels(items, masks, source):
            yield replace(item, label=_as_mask(item.label, start, max_pixels))

    return paired


def _by_name(place: AnyPath, source: object) -> Pairing:
    """By the path below the folder, or else by the file's name; both without the extension."""
    masks = list(read_images(place, columns=False))
    if place == source:
        masks = [mask for mask in masks if _MASK_ENDING.search(_stems(mask)[0])]
    named: dict[str, list[Item]] = defaultdict(list)
    for mask in masks:
        for name in {name for stem in _stems(mask) for name in (stem, _MASK_ENDING.sub("", stem))}:
            named[name].append(mask)
    files = {mask.data for mask in masks}

    def mask_of(item: Item) -> Item:
        if not isinstance(item.key, str):
            raise InputError(
                f"masks={place} pairs by name, but image {item.key} has none. Give a list of masks."
            )
        found = next((named[stem] for stem in _stems(item) if stem in named), [])
        found = [mask for mask in found if mask.key == item.key] or found
        if len(found) == 1:
            return found[0]
        if not found:
            return Item(item.key, error=f"{place} has none called {_stems(item)[1]}. Add it, or rename it.")
        return Item(item.key, error=f"It could be {found[0].key} or {found[1].key}. Keep one of them.")

    def paired(items: Iterable[Item]) -> Iterator[Item]:
        owners: dict[Item, Item] = {}
        for item in items:
            if isinstance(item.data, AnyPath) and item.data in files:
                continue  # the masks lie among the images
            mask = mask_of(item)
            if (owner := owners.setdefault(mask, item)).key != item.key:
                raise InputError(
                    f"{owner.key} and {item.key} would both get the mask {mask.key}. Name the masks as their "
                    "images, with the same subfolders."
                )
            yield replace(item, label=mask)

    return paired


def _stems(item: Item) -> tuple[str, str]:
    """The first starts with a slash, so that a file at the top is not taken for its namesakes below."""
    path = PurePosixPath(str(item.key).replace("\\", "/"))
    return f"/{path.with_suffix('')}", path.stem


def _as_mask(label: Any, root: AnyPath, max_pixels: int) -> Item:
    if label is None:
        return Item(0, error="There is none. Give it one.")
    if isinstance(label, PATH_TYPES):
        return Item(0, find_listed(str(label), root) or locate(label, root))
    try:
        (mask,), _ = images_given(label, ArrayLayout(expected="HWC"), max_pixels)
    except ValueError as error:
        return Item(0, error=str(error))
    return mask
