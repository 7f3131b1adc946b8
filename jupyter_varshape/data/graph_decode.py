"""Decoding with plain TensorFlow ops, for exported models: the pixels of `decode.decode`, or a refusal."""

from collections.abc import Callable
from functools import partial

import tensorflow as tf

from jupyter_varshape.data.decode import MAX_PIXELS
from jupyter_varshape.data.graph_bytes import big_endian, byte, holds, little_endian, octets, part, walk
from jupyter_varshape.data.graph_exif import EXIF_PREFIX, turn_upright

_CONVERT = "Convert it to JPEG or PNG."
# ITU-R 601 luma in 16-bit fixed point, which is how Pillow rounds it.
_LUMA_WEIGHTS = (19595, 38470, 7471)
_BGR_MASKS = b"\0\0\xff\0" + b"\0\xff\0\0" + b"\xff\0\0\0"

_PixelsAndExif = tuple[tf.Tensor, tf.Tensor]


def decode_in_graph(encoded: tf.Tensor, color: str = "rgb", max_pixels: int = MAX_PIXELS) -> tf.Tensor:
    """One encoded JPEG, PNG, BMP, GIF or WebP image to upright (H, W, C) uint8 pixels.

    Other formats, variants that TensorFlow would decode wrongly, and images whose header shows more than
    `max_pixels` raise an `InvalidArgumentError` that says why.
    """
    readers: list[tuple[tf.Tensor, Callable[[tf.Tensor, int], _PixelsAndExif]]] = [
        (holds(encoded, 0, b"\xff\xd8\xff"), _read_jpeg),
        (holds(encoded, 0, b"\x89PNG"), _read_png),
        (holds(encoded, 0, b"BM"), _read_bmp),
        (holds(encoded, 0, b"GIF8"), _read_gif),
        (holds(encoded, 8, b"WEBP"), _read_webp),
    ]
    matches = tf.stack([is_format for is_format, _ in readers])
    encoded = require(
        encoded,
        tf.reduce_any(matches),
        f"The image is not a JPEG, PNG, BMP, GIF or WebP file (TIFF and HEIC cannot be read). {_CONVERT}",
    )
    pixels, exif = tf.switch_case(
        tf.argmax(matches, output_type=tf.int32), [partial(read, encoded, max_pixels) for _, read in readers]
    )
    rgb = tf.ensure_shape(turn_upright(pixels, exif), [None, None, 3])
    if color == "gray":
        luma = tf.reduce_sum(tf.cast(rgb, tf.int32) * _LUMA_WEIGHTS, axis=-1, keepdims=True)
        return tf.cast((luma + 2**15) // 2**16, tf.uint8)
    return tf.reverse(rgb, [-1]) if color == "bgr" else rgb


def _read_jpeg(data: tf.Tensor, max_pixels: int) -> _PixelsAndExif:
    height, width, channels = tf.unstack(tf.image.extract_jpeg_shape(data, tf.int64), 3)
    data = _within_limit(data, height, width, max_pixels)
    # Without Adobe's segment, decoders disagree on whether the inks are inverted.
    inks_are_known = tf.cond(
        tf.equal(channels, 4),
        lambda: tf.not_equal(_jpeg_segment(data, b"\xff\xee", b"Adobe"), b""),
        lambda: tf.constant(True),
    )
    data = require(data, inks_are_known, "The image is a CMYK JPEG without an Adobe marker. Save it as RGB.")
    pixels = tf.io.decode_jpeg(data, channels=3, dct_method="INTEGER_ACCURATE")
    return pixels, _jpeg_segment(data, b"\xff\xe1", EXIF_PREFIX)


def _jpeg_segment(data: tf.Tensor, marker: bytes, prefix: bytes) -> tf.Tensor:
    def is_wanted(at: tf.Tensor) -> tf.Tensor:
        return holds(data, at, marker) & holds(data, at + 4, prefix)

    def stride(at: tf.Tensor) -> tf.Tensor:
        is_filler = ~holds(data, at, b"\xff") | holds(data, at + 1, b"\xff")
        return tf.where(is_filler, tf.constant(1, tf.int64), 2 + big_endian(data, at + 2, 2))

    start_of_scan = b"\xff\xda"
    at = walk(data, 2, until=lambda at: is_wanted(at) | holds(data, at, start_of_scan), stride=stride)
    return tf.where(is_wanted(at), part(data, at + 4, big_endian(data, at + 2, 2) - 2), b"")


def _read_png(data: tf.Tensor, max_pixels: int) -> _PixelsAndExif:
    data = _within_limit(data, big_endian(data, 20, 4), big_endian(data, 16, 4), max_pixels)
    chunk = walk(
        data,
        8,
        until=lambda at: holds(data, at + 4, b"eXIf") | holds(data, at + 4, b"IDAT"),
        stride=lambda at: 12 + big_endian(data, at, 4),
    )
    exif = tf.where(holds(data, chunk + 4, b"eXIf"), part(data, chunk + 8, big_endian(data, chunk, 4)), b"")
    return tf.io.decode_png(data, channels=3), exif


def _read_bmp(data: tf.Tensor, max_pixels: int) -> _PixelsAndExif:
    header_size, depth = little_endian(data, 14, 4), little_endian(data, 28, 2)
    compression = little_endian(data, 30, 4)
    is_plain = tf.equal(compression, 0) & tf.reduce_any(tf.equal(depth, [8, 24, 32]))
    is_masked_bgr = tf.equal(compression, 3) & tf.equal(depth, 32) & holds(data, 54, _BGR_MASKS)
    data = require(
        data,
        (header_size >= 40) & (is_plain | is_masked_bgr),
        f"TensorFlow decodes only uncompressed Windows BMP files of 8, 24 or 32 bits a pixel. {_CONVERT}",
    )
    # A negative height means that the rows run from the top down.
    height = tf.abs(tf.cast(tf.bitcast(octets(data, 22, 4), tf.int32), tf.int64))
    data = _within_limit(data, height, little_endian(data, 18, 4), max_pixels)
    pixels = tf.io.decode_bmp(data, channels=3)

    def through_palette() -> tf.Tensor:
        # TensorFlow gives the palette's indices as though they were shades of grey.
        palette = tf.reshape(octets(data, 14 + header_size, 256 * 4), [256, 4])[:, 2::-1]
        return tf.gather(palette, tf.cast(pixels[..., 0], tf.int32))

    return tf.cond(tf.equal(depth, 8), through_palette, lambda: pixels), tf.constant(b"")


def _read_gif(data: tf.Tensor, max_pixels: int) -> _PixelsAndExif:
    def palette_size(flags: tf.Tensor) -> tf.Tensor:
        return flags // 128 * 3 * 2 ** (flags % 8 + 1)

    def end_of_blocks(start: tf.Tensor) -> tf.Tensor:
        return 1 + walk(
            data, start, until=lambda at: holds(data, at, b"\0"), stride=lambda at: 1 + byte(data, at)
        )

    header_size = 13 + palette_size(byte(data, 10))
    frame = walk(
        data,
        header_size,
        until=lambda at: ~holds(data, at, b"!"),
        stride=lambda at: end_of_blocks(at + 2) - at,
    )
    frame_end = end_of_blocks(frame + 11 + palette_size(byte(data, frame + 9)))
    # Left with the first frame alone, TensorFlow neither blackens transparent pixels nor unpacks the rest.
    still = tf.strings.join([part(data, 0, header_size), part(data, frame, frame_end - frame), b";"])
    still = _within_limit(still, little_endian(data, 8, 2), little_endian(data, 6, 2), max_pixels)
    still = require(
        still,
        holds(data, frame, b",\0\0\0\0") & tf.equal(part(data, frame + 5, 4), part(data, 6, 4)),
        f"The first frame of the GIF is damaged or does not fill the picture. {_CONVERT}",
    )
    return tf.io.decode_gif(still)[0], tf.constant(b"")


def _read_webp(data: tf.Tensor, max_pixels: int) -> _PixelsAndExif:
    lossless_bits = little_endian(data, 21, 4)
    extended = [little_endian(data, 27, 3) + 1, little_endian(data, 24, 3) + 1]
    lossless = [lossless_bits // 2**14 % 2**14 + 1, lossless_bits % 2**14 + 1]
    lossy = [little_endian(data, 28, 2) % 2**14, little_endian(data, 26, 2) % 2**14]
    size = tf.where(holds(data, 12, b"VP8X"), extended, tf.where(holds(data, 12, b"VP8L"), lossless, lossy))
    data = _within_limit(data, size[0], size[1], max_pixels)
    chunk = walk(
        data,
        12,
        until=lambda at: holds(data, at, b"EXIF"),
        stride=lambda at: 8 + (little_endian(data, at + 4, 4) + 1) // 2 * 2,
    )
    # Asking for three channels fails on alpha and on animations.
    pixels = tf.io.decode_image(data, expand_animations=False)[..., :3]
    return pixels, part(data, chunk + 8, little_endian(data, chunk + 4, 4))


def _within_limit(data: tf.Tensor, height: tf.Tensor, width: tf.Tensor, max_pixels: int) -> tf.Tensor:
    size = tf.strings.reduce_join(tf.as_string([height, width]), separator=" x ")
    mend = f", past the limit of {max_pixels:,} pixels. Scale it down."
    pixels = tf.cast(height, tf.float64) * tf.cast(width, tf.float64)
    return require(data, pixels <= max_pixels, tf.strings.join(["The image is ", size, mend]))


def require(data: tf.Tensor, condition: tf.Tensor, message: tf.Tensor | str) -> tf.Tensor:
    """The data, available only once the condition has been found to hold."""
    with tf.control_dependencies([tf.debugging.Assert(condition, [message])]):
        return tf.identity(data)
