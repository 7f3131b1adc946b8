"""Decoding on the host, with Pillow, whose codecs release the GIL.

Pixels come out upright and 8 bits deep. Alpha is dropped, 16-bit samples keep their high byte, an animation
or a multi-page file gives its first frame, and colour profiles are ignored.
"""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageChops, UnidentifiedImageError

from jupyter_varshape.errors import InputError

MAX_PIXELS = 80_000_000

Encoded = Path | bytes

_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "PPM")
_TURN_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read_size(encoded: Encoded, max_pixels: int = MAX_PIXELS) -> tuple[int, int]:
    """The upright height and width, from the header alone."""
    with _opened(encoded) as image:
        _check_pixel_limit(image, max_pixels)
        lies_on_its_side = _orientation(image) >= 5
        return (image.width, image.height) if lies_on_its_side else (image.height, image.width)


def decode(encoded: Encoded, color: str = "rgb", max_pixels: int = MAX_PIXELS) -> NDArray[np.uint8]:
    """Upright (H, W, C) pixels. An image of more than `max_pixels` is refused from its header."""
    with _opened(encoded) as image:
        return to_pixels(upright_rgb(image, max_pixels), color)


def upright_rgb(image: Image.Image, max_pixels: int = MAX_PIXELS) -> Image.Image:
    """An upright RGB image: the same object if it already is one."""
    _check_pixel_limit(image, max_pixels)
    turn = _TURN_UPRIGHT.get(_orientation(image))
    try:
        image.load()
    except (OSError, SyntaxError, ValueError, EOFError) as error:
        raise _damaged(error) from error
    if image.mode in ("I", "F"):
        raise InputError(
            "The image has signed, 32-bit or floating-point samples, whose range cannot be told. "
            "Load it yourself and pass the array."
        )
    if image.mode.startswith("I;16"):
        # Pillow's own conversion clips at 255.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.mode == "P" and image.has_transparency_data:
        # Pillow warns when a palette's alpha is dropped in one go.
        image = image.convert("RGBA")
    if image.mode == "CMYK":
        # TensorFlow rounds down where Pillow rounds to the nearest, and an export has to agree with `run`.
        *colors, white = ImageChops.invert(image).split()
        image = Image.merge("RGB", [ImageChops.multiply(color, white) for color in colors])
    if image.mode != "RGB":
        image = image.convert("RGB")
    return image if turn is None else image.transpose(turn)


def to_pixels(rgb: Image.Image, color: str) -> NDArray[np.uint8]:
    if color == "gray":
        return np.asarray(rgb.convert("L"))[..., np.newaxis]
    if color == "bgr":
        return np.frombuffer(rgb.tobytes("raw", "BGR"), np.uint8).reshape(rgb.height, rgb.width, 3)
    return np.asarray(rgb)


@contextmanager
def _opened(encoded: Encoded) -> Iterator[Image.Image]:
    try:
        file = encoded.open("rb") if isinstance(encoded, Path) else io.BytesIO(encoded)
    except (OSError, ValueError) as error:
        raise InputError(f"The file cannot be opened ({error}). Check its path.") from error
    with file:
        try:
            image = Image.open(file, formats=_FORMATS)
        except UnidentifiedImageError:
            file.seek(0)
            raise _unreadable(file.read(12)) from None
        except Image.DecompressionBombError as error:
            raise InputError(
                f"The image is past Pillow's own pixel limit. {error} "
                "Scale it down, or raise both max_pixels= and PIL.Image.MAX_IMAGE_PIXELS."
            ) from error
        except (OSError, ValueError, EOFError) as error:
            raise _damaged(error) from error
        yield image


def _orientation(image: Image.Image) -> int:
    """The EXIF orientation in the header. Pillow turns a TIFF itself.

    `getexif` would decode a whole PNG, and would heed XMP, which viewers and the in-graph decoder do not.
    """
    if "exif" not in image.info:
        return 1
    exif = Image.Exif()
    try:
        exif.load(image.info["exif"])
        orientation = exif.get(ExifTags.Base.Orientation)
    except (SyntaxError, struct.error):
        return 1
    return orientation if orientation in _TURN_UPRIGHT else 1


def _check_pixel_limit(image: Image.Image, max_pixels: int) -> None:
    if image.height * image.width > max_pixels:
        raise InputError(
            f"The image is {image.height} x {image.width}, past the limit of {max_pixels:,} pixels. "
            "Scale it down, or raise max_pixels=."
        )


def _damaged(error: Exception) -> InputError:
    return InputError(f"The image is damaged or cut short ({error}). Copy or export it again.")


def _unreadable(start: bytes) -> InputError:
    if not start:
        return InputError("The file is empty. Copy or export it again.")
    if start[4:8] == b"ftyp":
        return InputError("HEIC, HEIF and AVIF images cannot be read. Convert the file to JPEG or PNG.")
    return InputError(
        f"This is not an image in a format that can be read ({', '.join(_FORMATS)}), or its header is "
        "damaged. Convert it to JPEG or PNG."
    )
