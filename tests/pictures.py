"""Small pictures, saved in the many ways that real files are."""

import io
import struct
import zlib
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import ExifTags, Image


def picture(height: int = 20, width: int = 28, seed: int = 0) -> np.ndarray:
    """Smooth, so that lossy formats stay close, and without any symmetry."""
    corners = np.random.default_rng(seed).integers(0, 256, (3, 3, 3), dtype=np.uint8)
    return np.asarray(Image.fromarray(corners).resize((width, height), Image.Resampling.BILINEAR))


def encode(image: np.ndarray | Image.Image, format: str = "PNG", **options) -> bytes:
    buffer = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(buffer, format, **options)
    return buffer.getvalue()


def save_all(folder: Path, sizes: dict[str, tuple[int, int]]) -> dict[str, np.ndarray]:
    """Lossless files, whatever their names say, and their pixels."""
    pixels = {name: picture(*size, seed) for seed, (name, size) in enumerate(sizes.items())}
    for name, image in pixels.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(encode(image))
    return pixels


def with_orientation(
    upright: np.ndarray, orientation: int, format: str, endian: str = "<", **options
) -> bytes:
    """Stored as a camera would, by the definition of the EXIF tag."""
    stored = {
        1: upright,
        2: upright[:, ::-1],
        3: upright[::-1, ::-1],
        4: upright[::-1],
        5: upright.swapaxes(0, 1),
        6: np.rot90(upright),
        7: upright[::-1, ::-1].swapaxes(0, 1),
        8: np.rot90(upright, -1),
    }[orientation]
    exif = Image.Exif()
    exif.endian = endian
    exif[ExifTags.Base.Make] = "camera"
    exif[ExifTags.Base.Orientation] = orientation
    return encode(np.ascontiguousarray(stored), format, exif=exif.tobytes(), **options)


def deep_png(pixels: np.ndarray, claimed_size: tuple[int, int] | None = None) -> bytes:
    """16 bits for each of three channels, which Pillow cannot write."""

    def chunk(kind: bytes, body: bytes) -> bytes:
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    height, width = claimed_size or pixels.shape[:2]
    rows = b"".join(b"\0" + (row.astype(np.uint16) * 257).astype(">u2").tobytes() for row in pixels)
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 16, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def bmp_with_alpha(rgba: np.ndarray) -> bytes:
    """With the masks that say that the fourth byte is alpha, which Pillow does not write."""
    height, width = rgba.shape[:2]
    header = struct.pack("<IiiHHI20x4I52x", 108, width, height, 1, 32, 3, 0xFF0000, 0xFF00, 0xFF, 0xFF000000)
    pixels = rgba[::-1, :, [2, 1, 0, 3]].tobytes()
    return b"BM" + struct.pack("<I4xI", 122 + len(pixels), 122) + header + pixels


def on_white(rgb: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    share = alpha[..., None] / 255
    return np.rint(rgb * share + 255 * (1 - share)).astype(np.uint8)


def variants() -> dict[str, tuple[bytes, np.ndarray, int]]:
    """By file name: the bytes, the picture that they hold, and the error that the format may add."""
    rgb = picture(21, 30)
    image, later = Image.fromarray(rgb), Image.fromarray(picture(21, 30, seed=1))
    gray, palette, bilevel = image.convert("L"), image.quantize(64), image.convert("1")
    as_gray, as_palette, as_bilevel = (np.asarray(each.convert("RGB")) for each in (gray, palette, bilevel))
    alpha = np.linspace(1, 255, rgb[..., 0].size).reshape(21, 30).astype(np.uint8)
    rgba = np.dstack([rgb, alpha])
    rgba_on_white, gray_on_white = on_white(rgb, alpha), on_white(as_gray, alpha)
    indices, key = np.asarray(palette), int(as_gray[0, 0, 0])
    fine = {"quality": 98, "subsampling": 0}
    found = {
        "plain.jpg": (encode(image, "JPEG", **fine), rgb, 6),
        "subsampled.jpg": (encode(image, "JPEG"), rgb, 30),
        "progressive.jpg": (encode(image, "JPEG", progressive=True, **fine), rgb, 6),
        "gray.jpg": (encode(gray, "JPEG", quality=98), as_gray, 6),
        "cmyk.jpg": (encode(image.convert("CMYK"), "JPEG", **fine), rgb, 6),
        "two_pictures.jpg": (encode(image, "MPO", save_all=True, append_images=[later], **fine), rgb, 6),
        "plain.png": (encode(image), rgb, 0),
        "gray.png": (encode(gray), as_gray, 0),
        "bilevel.png": (encode(bilevel), as_bilevel, 0),
        "palette.png": (encode(palette), as_palette, 0),
        "palette_alpha.png": (
            encode(palette, transparency=bytes(range(64))),
            on_white(as_palette, indices),
            0,
        ),
        "alpha.png": (encode(rgba), rgba_on_white, 0),
        "gray_alpha.png": (encode(np.dstack([gray, alpha])), gray_on_white, 0),
        "animated.png": (encode(image, save_all=True, append_images=[later]), rgb, 0),
        "gray_key.png": (
            encode(gray, transparency=key),
            on_white(as_gray, (as_gray[..., 0] != key) * 255),
            0,
        ),
        "masked_alpha.bmp": (bmp_with_alpha(rgba), rgba_on_white, 0),
        "alpha.tiff": (encode(rgba, "TIFF"), rgba_on_white, 0),
        "palette.tiff": (encode(palette, "TIFF"), as_palette, 0),
        "bilevel.tiff": (encode(bilevel, "TIFF", compression="group4"), as_bilevel, 0),
        "jpeg.tiff": (encode(image, "TIFF", compression="jpeg", quality=98), rgb, 8),
        "ycbcr.tiff": (encode(image.convert("YCbCr"), "TIFF", compression="tiff_lzw"), rgb, 4),
        "plain.bmp": (encode(image, "BMP"), rgb, 0),
        "gray.bmp": (encode(gray, "BMP"), as_gray, 0),
        "palette.bmp": (encode(palette, "BMP"), as_palette, 0),
        "alpha.bmp": (encode(rgba, "BMP"), rgb, 0),
        "bilevel.bmp": (encode(bilevel, "BMP"), as_bilevel, 0),
        "plain.gif": (encode(palette, "GIF"), as_palette, 0),
        "transparent.gif": (
            encode(palette, "GIF", transparency=3),
            on_white(as_palette, (indices != 3) * 255),
            0,
        ),
        "animated.gif": (encode(palette, "GIF", save_all=True, append_images=[later], loop=0), as_palette, 0),
        "lossy.webp": (encode(image, "WEBP", quality=95), rgb, 30),
        "lossless.webp": (encode(image, "WEBP", lossless=True), rgb, 0),
        "alpha.webp": (encode(rgba, "WEBP", lossless=True), rgba_on_white, 0),
        "animated.webp": (encode(image, "WEBP", lossless=True, save_all=True, append_images=[later]), rgb, 0),
        "plain.tiff": (encode(image, "TIFF", compression="tiff_lzw"), rgb, 0),
        "cmyk.tiff": (encode(image.convert("CMYK"), "TIFF"), rgb, 0),
        "turned.tiff": (with_orientation(rgb, 6, "TIFF"), rgb, 0),
        "turned.png": (with_orientation(rgb, 8, "PNG"), rgb, 0),
        "turned.webp": (with_orientation(rgb, 6, "WEBP", lossless=True), rgb, 0),
        "turned_big_endian.jpg": (with_orientation(rgb, 6, "JPEG", ">", **fine), rgb, 6),
    }
    return found | {f"turned{n}.jpg": (with_orientation(rgb, n, "JPEG", **fine), rgb, 6) for n in range(1, 9)}


HAS_WEBP = hasattr(tf.raw_ops, "DecodeWebP")
REFUSED_IN_GRAPH = ("bilevel.bmp", ".tiff", *([] if HAS_WEBP else [".webp"]))
HEIC = b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(100)
