"""Everyday image formats, with Pillow, whose codecs release the GIL. An animation gives its first frame."""

from functools import partial
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops

from jupyter_varshape.data.pieces import in_one_piece, plain
from jupyter_varshape.data.readers.orientation import orientation_in, upright
from jupyter_varshape.data.readers.stored import ReadOptions, StoredFile, require_within
from jupyter_varshape.errors import InputError

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "PPM")
_GRAY_MODES = ("1", "L", "LA", "La")
_NUMBER_MODES = {"I": "int32", "F": "float32", "I;16": "uint16", "I;16L": "uint16", "I;16B": "uint16"}
_PNG_CHANNELS = {0: 1, 2: 3, 4: 2, 6: 4}  # by colour type, for all but palettes


def read_picture(file: IO[bytes], reading: ReadOptions) -> StoredFile:
    file.seek(24)
    png_layout = file.read(2)
    try:
        image = Image.open(file, formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise InputError(
            f"The image is past Pillow's own pixel limit. {error} "
            "Scale it down, or raise both max_pixels= and PIL.Image.MAX_IMAGE_PIXELS."
        ) from error
    if image.format == "PNG" and (stored := _exact_png(file, image, reading, *png_layout)):
        return stored
    if image.format == "PPM" and (stored := _deep_netpbm(file, image)):
        return stored
    return from_pillow(image, reading)


def from_pillow(image: Image.Image, reading: ReadOptions) -> StoredFile:
    require_within(reading.max_pixels, (image.height, image.width))
    if image.mode in _NUMBER_MODES or (reading.keeps_indices and image.mode in ("1", "P")):
        mode, dtype = image.mode, np.dtype(_NUMBER_MODES.get(image.mode, "uint8"))
    else:
        has_alpha = image.has_transparency_data
        is_gray = image.mode in _GRAY_MODES or (reading.is_mono and not has_alpha)
        mode = ("L" if is_gray else "RGB") + "A" * has_alpha
        dtype = np.dtype(np.uint8)
    shape = image.height, image.width, Image.getmodebands(mode)
    values = in_one_piece(partial(_pixels, image, mode, dtype), shape, dtype, "HWC")
    return StoredFile(upright(values, orientation_in(image.info.get("exif", b""))), "picture")


def _pixels(image: Image.Image, mode: str, dtype: np.dtype[Any]) -> NDArray[Any]:
    image.load()
    if image.mode == "CMYK":
        # TensorFlow rounds down where Pillow rounds to the nearest, and an export has to agree with `run`.
        *colors, white = ImageChops.invert(image).split()
        image = Image.merge("RGB", [ImageChops.multiply(color, white) for color in colors])
    if image.mode in ("YCbCr", "LAB", "HSV"):  # whose own way to grey is another, or none
        image = image.convert("RGB")
    return np.asarray(image if image.mode == mode else image.convert(mode)).astype(dtype, copy=False)


def _exact_png(
    file: IO[bytes], image: Image.Image, reading: ReadOptions, bits: int, colors: int
) -> StoredFile | None:
    """Pillow cuts 16 bits of colour to 8, and misses the transparent shade among 4 or 16 greys."""
    has_key = "transparency" in image.info
    if colors not in _PNG_CHANNELS or not (bits == 16 or has_key):
        return None
    import imagecodecs

    def load() -> NDArray[Any]:
        file.seek(0)
        return imagecodecs.png_decode(file.read())

    require_within(reading.max_pixels, (image.height, image.width))
    shape = image.height, image.width, _PNG_CHANNELS[colors] + has_key
    values = in_one_piece(load, shape, np.dtype("uint16" if bits == 16 else "uint8"), "HWC")
    return StoredFile(upright(values, orientation_in(image.info.get("exif", b""))), "picture")


def _deep_netpbm(file: IO[bytes], image: Any) -> StoredFile | None:
    """Pillow stretches these values, or cuts them to 8 bits."""
    codec, _, offset, arguments = image.tile[0]
    highest = 65535 if arguments == "I;16B" else arguments[-1]
    if not isinstance(highest, int) or highest <= 255:
        return None
    if codec == "ppm_plain":
        raise InputError("A PGM or PPM file in plain text can be read only up to 8 bits. Save it as binary.")
    shape = image.height, image.width, len(image.getbands())
    return StoredFile(plain(file, offset, shape, np.dtype(">u2"), "HWC"), "picture", highest=highest)
