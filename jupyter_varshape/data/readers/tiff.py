"""TIFF in all its kinds, with tifffile."""

import os
import re
import struct
from dataclasses import replace
from math import prod
from typing import IO, Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from jupyter_varshape.data.lazy import UNNAMED, Box, LazyArray, Placement, whole
from jupyter_varshape.data.pieces import Index, chunked, plain
from jupyter_varshape.data.readers.orientation import ORIENTATION_TAG, upright
from jupyter_varshape.data.readers.pictures import read_picture
from jupyter_varshape.data.readers.stored import ReadOptions, StoredFile, require_within
from jupyter_varshape.errors import InputError

_AXES = {"Y": "H", "X": "W", "S": "C", "C": "C", "Z": "D", "T": "T"}
_GRAYS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
_ALPHAS = ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
_JPEG_COMPRESSIONS = (6, 7, 33007, 34892)
_PREVIEWS = ("thumbnail", "label", "macro", "overview")  # what a slide scanner adds to its scan
_PLAIN_KINDS = ("generic", "shaped")
_JPEG_SIZE = re.compile(rb"\xff[\xc0-\xc3]\0[\x0b\x0e\x11\x14][\x08\x0c\x10](..)(..)", re.DOTALL)
_MOST_PAGES = 2**22
_PLACEMENT_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)


def read_tiff(file: IO[bytes], reading: ReadOptions) -> StoredFile:
    file.seek(0)
    tiff = tifffile.TiffFile(file)
    _require_an_end(file, tiff)
    series = _only_series(tiff)
    page = series.keyframe
    if page.dtype is None or page.dtype.kind not in "buif":
        raise InputError(f"The TIFF holds samples of type {page.dtype}. Save them as integers or floats.")
    if not _needs_no_color_conversion(page):
        if len(series) > 1 or page.bitspersample != 8:
            raise InputError("Only one page of 8 bits can be read in CMYK, Lab or YCbCr. Save it as RGB.")
        return read_picture(file, reading)
    if tiff.is_ome or tiff.is_imagej:
        reading = replace(reading, keeps_indices=page.photometric == PHOTOMETRIC.PALETTE)  # a display's LUT
    orientation = page.tags.valueof(ORIENTATION_TAG, 1)
    values = _values(file, series, reading.max_pixels)
    if orientation == 1:
        values = replace(values, placement=_placement(page))
    return _interpreted(upright(values, orientation), page, reading)


def _require_an_end(file: IO[bytes], tiff: Any) -> None:
    """tifffile would follow a circle of pages for ever, and takes a broken chain for a shorter one."""
    if not tiff.pages or (tiff.is_imagej and tiff.pages.first.is_final):
        return  # ImageJ's stacks are read as one block, without their chain
    layout, size, offset, seen = tiff.tiff, tiff.filehandle.size, tiff.pages.first.offset, set()
    while offset:
        if offset in seen or offset >= size:
            raise EOFError("pages are missing")
        seen.add(offset)
        file.seek(offset)
        (tags,) = struct.unpack(layout.tagnoformat, file.read(layout.tagnosize))
        file.seek(tags * layout.tagsize, os.SEEK_CUR)
        (offset,) = struct.unpack(layout.offsetformat, file.read(layout.offsetsize))


def _only_series(tiff: Any) -> Any:
    """Equal pages that were written one by one are one stack."""
    # tifffile makes room for every page that is claimed.
    for pixels in re.findall(r"<[\w:]*Pixels\b[^<>]*>", tiff.ome_metadata or ""):
        if prod(map(int, re.findall(r"\bSize[ZCT]=.(\d+)", pixels))) > _MOST_PAGES:
            raise InputError(f"The OME-TIFF has more than {_MOST_PAGES:,} pages. Save it in parts.")
    if not tiff.series:
        raise EOFError("it has no pages")
    first, *rest = tiff.series
    if first.kind in _PLAIN_KINDS:  # where tifffile takes any page of half the size for a pyramid's level
        rest += [level for level in first.levels[1:] if not level.keyframe.is_subifd]
    others = [
        series
        for series in rest
        if not (series.keyframe.is_reduced or series.keyframe.is_mask or series.name.lower() in _PREVIEWS)
    ]
    if first.is_multifile:
        raise InputError("The OME-TIFF is spread over several files. Save it as one.")
    if first.transform:
        raise InputError(
            "The TIFF holds its values on a scale of its own, as a gel scan does. Export it plainly."
        )
    _require_whole(tiff, first)
    if not others:
        return first
    every = [first, *others]
    if not tiff.is_ome and all(
        len(each) == 1 and each.keyframe.hash == first.keyframe.hash for each in every
    ):
        shape, axes = (len(every), *first.keyframe.shape), "I" + first.keyframe.axes
        return tifffile.TiffPageSeries([series.keyframe for series in every], shape, first.dtype, axes)
    shapes = ", ".join(str(series.shape) for series in every[:4]) + ", ..." * (len(every) > 4)
    raise InputError(
        f"The TIFF holds {len(every)} separate images: {shapes}. Save each in a file of its own."
    )


def _require_whole(tiff: Any, series: Any) -> None:
    """tifffile gives what it can of a file that was cut short, and only logs the loss."""
    handle = tiff.filehandle
    if series.dataoffset is not None and series.size > series.keyframe.size and series.kind != "generic":
        return  # one block of a stated size, which `plain` checks
    if series.size > series.keyframe.size * len(tiff.pages) or any(page is None for page in series):
        raise EOFError("pages are missing")
    if (
        series.kind == "shaped"
        and len(tiff.series) == len(series.levels) == 1
        and len(series) < len(tiff.pages)
    ):
        raise EOFError("its pages do not make up the shape that it states")
    if tiff.is_imagej and _promises_more_pages(tiff):
        raise EOFError("pages are missing")
    last = series[len(series) - 1]
    if len(last.dataoffsets) < prod(series.keyframe.chunked):
        raise EOFError("strips or tiles are missing")
    if (
        series.dataoffset is None
        and max(map(int.__add__, last.dataoffsets, last.databytecounts)) > handle.size
    ):
        raise EOFError("it ends before its pixels do")


def _promises_more_pages(tiff: Any) -> bool:
    return bool(tiff.imagej_metadata.get("images", 1) > len(tiff.pages) * tiff.pages.first.samplesperpixel)


def _needs_no_color_conversion(page: Any) -> bool:
    if page.photometric == PHOTOMETRIC.YCBCR:
        return page.compression in _JPEG_COMPRESSIONS  # whose codec gives RGB
    return page.photometric in (
        *_GRAYS,
        PHOTOMETRIC.RGB,
        PHOTOMETRIC.PALETTE,
        PHOTOMETRIC.MASK,
        PHOTOMETRIC.CFA,
    )


def _values(file: IO[bytes], series: Any, max_pixels: int) -> LazyArray:
    """Without axes of length 1, but for H and W."""
    page, axes = series.keyframe, "".join(_AXES.get(axis, UNNAMED) for axis in series.axes)
    if series.dataoffset is not None:
        dtype = series.dtype.newbyteorder(series.parent.byteorder)
        return plain(file, series.dataoffset, series.shape, dtype, axes)
    piece = (page.tiledepth, page.tilelength, page.tilewidth)
    piece = piece if page.is_tiled else (1, page.rowsperstrip, page.imagewidth)
    require_within(max_pixels, piece[piece[0] == 1 :], page.shaped[-1], "A strip or tile of the TIFF")
    by_piece = _by_piece(series, (1, *piece, page.shaped[-1]), axes)
    if page.compression in _JPEG_COMPRESSIONS:
        return by_piece

    def read(box: Box) -> NDArray[Any]:
        return (
            np.reshape(series.asarray(), series.shape) if box == whole(series.shape) else by_piece.read(box)
        )

    return replace(by_piece, read=read)


def _by_piece(series: Any, piece: tuple[int, ...], axes: str) -> LazyArray:
    first, handle = series.keyframe, series.parent.filehandle
    long_axes = [length for length in series.shape if length != 1]
    pages = tuple(long_axes[: len(long_axes) - sum(length != 1 for length in first.shaped)])
    grid = [-(-length // size) for length, size in zip(first.shaped, piece, strict=True)]

    def load(index: Index) -> NDArray[Any]:
        page = series[int(np.ravel_multi_index(index[: len(pages)], pages)) if pages else 0]
        number = int(np.ravel_multi_index(index[len(pages) :], grid))
        if not (page.dataoffsets[number] and page.databytecounts[number]):
            values = np.full(piece[1:], first.nodata, series.dtype)
        else:
            handle.seek(page.dataoffsets[number])
            encoded = handle.read(min(page.databytecounts[number], handle.size))
            if first.compression in _JPEG_COMPRESSIONS:
                _require_no_larger(encoded, prod(piece[1:4]))
            values = first.decode(encoded, number, jpegtables=page.jpegtables, jpegheader=first.jpegheader)[0]
        return values[(np.newaxis,) * (len(pages) + 1)]

    shape = pages + first.shaped
    values = chunked(load, shape, (1,) * len(pages) + piece, series.dtype, UNNAMED * len(shape))
    sources = iter([axis for axis, length in enumerate(shape) if length != 1])
    values = values.reordered([None if length == 1 else next(sources) for length in series.shape], axes)
    if values.shape != series.shape:
        raise ValueError(f"its pages of {first.shape} do not make up its shape of {series.shape}")
    return values


def _require_no_larger(jpeg: bytes, pixels: int) -> None:
    """A JPEG is decoded at the size that it states itself, which some writers round up."""
    if (size := _JPEG_SIZE.search(jpeg)) and prod(map(int.from_bytes, size.groups())) > 4 * pixels + 2**16:
        raise ValueError("a strip or tile is larger than the file says")


def _interpreted(values: LazyArray, page: Any, reading: ReadOptions) -> StoredFile:
    """With 0 for black, a palette looked up, and fewer than 8 bits stretched to 8."""
    is_unsigned, photometric = values.dtype.kind in "bu", page.photometric
    bits = page.bitspersample if isinstance(page.bitspersample, int) else 8  # 5, 6 and 5 come stretched
    highest = 2**bits - 1
    has_alpha = page.extrasamples in _ALPHAS and values.dtype.kind != "i"
    colors = 3 if photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) else 1
    is_picture = values.length("C") == page.samplesperpixel == colors + has_alpha
    table = None
    if photometric == PHOTOMETRIC.PALETTE and is_picture and not has_alpha and not reading.keeps_indices:
        table = (page.colormap.T >> 8 * (page.colormap.max() > 255)).astype(np.uint8)
    elif is_unsigned and bits < 8 and not reading.keeps_indices:
        table = np.rint(np.linspace(0, 255, highest + 1)).astype(np.uint8)[:, np.newaxis]
    if values.dtype == bool:
        values = _channels_last(values).converted(
            lambda bits: bits.view(np.uint8), values.length("C"), np.uint8
        )
    if photometric == PHOTOMETRIC.MINISWHITE and is_unsigned and not reading.keeps_indices:
        is_alpha = np.arange(values.length("C")) >= (1 if has_alpha else np.inf)
        flips = np.where(is_alpha, 0, highest).astype(values.dtype)
        values = _channels_last(values).converted(flips.__xor__, len(flips), values.dtype)
    if table is not None:
        channels = values.length("C") * table.shape[1]
        values = _channels_last(values).converted(
            lambda indices: table[indices].reshape(*indices.shape[:-1], channels), channels, np.uint8
        )
    return StoredFile(
        values,
        "picture" if is_picture else "bands",
        is_premultiplied=page.extrasamples == _ALPHAS[0],
        highest=highest if is_unsigned and values.dtype.itemsize > 1 else None,
    )


def _channels_last(values: LazyArray) -> LazyArray:
    channel = values.axes.index("C") if "C" in values.axes else None
    others = [axis for axis in range(values.ndim) if axis != channel]
    return values.reordered([*others, channel], values.axes.replace("C", "", 1) + "C")


def _placement(page: Any) -> Placement:
    tags = (page.tags[code] for code in _PLACEMENT_TAGS if code in page.tags)
    return tuple((tag.code, int(tag.dtype), tag.count, tag.value, True) for tag in tags)
