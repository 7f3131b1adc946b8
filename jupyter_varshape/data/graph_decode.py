"""Decoding with plain TensorFlow ops, for exported models: the pixels of a `Decoder`, or a refusal."""

from collections.abc import Callable
from functools import partial

import tensorflow as tf

from jupyter_varshape.data.decoder import DEPTH_MEND, Decoder
from jupyter_varshape.data.graph_bytes import (
    big_endian,
    byte,
    holds,
    length,
    little_endian,
    octets,
    part,
    require,
    walk,
)
from jupyter_varshape.data.graph_colors import recolored
from jupyter_varshape.data.graph_exif import turn_upright
from jupyter_varshape.data.readers.orientation import EXIF_PREFIX

_CONVERT = "Convert it to JPEG or PNG."
_ADOBE_SEGMENT = 12  # bytes. libjpeg passes over a shorter one.
_BGR_MASKS = b"\0\0\xff\0" + b"\0\xff\0\0" + b"\xff\0\0\0"
_ALPHA_MASK = b"\0\0\0\xff"

_PixelsAndExif = tuple[tf.Tensor, tf.Tensor]


def decode_in_graph(encoded: tf.Tensor, decoder: Decoder) -> tf.Tensor:
    """One encoded JPEG, PNG, BMP, GIF or WebP image to upright (H, W, C) pixels.

    They are uint8, or float32 if the decoder takes files of 16 bits. Other formats, variants that TensorFlow
    would decode wrongly, and images past the pixel limit raise an `InvalidArgumentError` that says why.
    """
    readers: list[tuple[tf.Tensor, Callable[[tf.Tensor, Decoder], _PixelsAndExif]]] = [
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
    channels = decoder.channels or 3
    encoded = require(
        encoded,
        tf.constant(channels in (1, 3, 4)),
        f"An export cannot decode {channels} channels. Send pixels.",
    )
    pixels, exif = tf.switch_case(
        tf.argmax(matches, output_type=tf.int32), [partial(read, encoded, decoder) for _, read in readers]
    )
    return tf.ensure_shape(turn_upright(pixels, exif), [None, None, channels])


def _read_jpeg(data: tf.Tensor, decoder: Decoder) -> _PixelsAndExif:
    height, width, channels = tf.unstack(tf.image.extract_jpeg_shape(data, tf.int64), 3)
    data = _within_limit(data, height, width, decoder.max_pixels)
    # Without Adobe's segment, decoders disagree on whether the inks are inverted.
    inks_are_known = tf.cond(
        tf.equal(channels, 4),
        lambda: length(_jpeg_segment(data, b"\xff\xee", b"Adobe")) >= _ADOBE_SEGMENT,
        lambda: tf.constant(True),
    )
    data = require(data, inks_are_known, "The image is a CMYK JPEG without an Adobe marker. Save it as RGB.")
    pixels = tf.io.decode_jpeg(data, channels=3, dct_method="INTEGER_ACCURATE")
    return recolored(pixels, decoder), _jpeg_segment(data, b"\xff\xe1", EXIF_PREFIX)


def _jpeg_segment(data: tf.Tensor, marker: bytes, prefix: bytes) -> tf.Tensor:
    def is_wanted(at: tf.Tensor) -> tf.Tensor:
        return holds(data, at, marker) & holds(data, at + 4, prefix)

    def stride(at: tf.Tensor) -> tf.Tensor:
        kind = byte(data, at + 1)  # only some markers have a length
        is_filler = (
            ~holds(data, at, b"\xff") | (kind < 0xC0) | (kind > 0xFE) | ((kind >= 0xD0) & (kind <= 0xD9))
        )
        return tf.where(is_filler, tf.constant(1, tf.int64), 2 + big_endian(data, at + 2, 2))

    start_of_scan = b"\xff\xda"
    at = walk(data, 2, until=lambda at: is_wanted(at) | holds(data, at, start_of_scan), stride=stride)
    return tf.where(is_wanted(at), part(data, at + 4, tf.maximum(big_endian(data, at + 2, 2) - 2, 0)), b"")


def _read_png(data: tf.Tensor, decoder: Decoder) -> _PixelsAndExif:
    data = _within_limit(data, big_endian(data, 20, 4), big_endian(data, 16, 4), decoder.max_pixels)
    chunk = _png_chunk(data, b"eXIf")
    exif = tf.where(holds(data, chunk + 4, b"eXIf"), part(data, chunk + 8, big_endian(data, chunk, 4)), b"")
    has_alpha = (byte(data, 25) >= 4) | holds(data, _png_chunk(data, b"tRNS") + 4, b"tRNS")
    is_deep = tf.equal(byte(data, 24), 16)

    def decoded(dtype: tf.DType) -> tf.Tensor:
        return tf.cond(
            has_alpha,
            lambda: recolored(tf.io.decode_png(data, 4, dtype), decoder),
            lambda: recolored(tf.io.decode_png(data, 3, dtype), decoder),
        )

    if decoder.takes_deep("uint16"):
        return tf.cond(is_deep, partial(decoded, tf.uint16), partial(decoded, tf.uint8)), exif
    data = require(
        data, ~is_deep, f"The file holds uint16 values, which can be meant in two ways. {DEPTH_MEND}"
    )
    return decoded(tf.uint8), exif


def _png_chunk(data: tf.Tensor, kind: bytes) -> tf.Tensor:
    """Where this chunk starts, or the pixels if it does not come before them."""
    return walk(
        data,
        8,
        until=lambda at: holds(data, at + 4, kind) | holds(data, at + 4, b"IDAT"),
        stride=lambda at: 12 + big_endian(data, at, 4),
    )


def _read_bmp(data: tf.Tensor, decoder: Decoder) -> _PixelsAndExif:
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
    data = _within_limit(data, height, little_endian(data, 18, 4), decoder.max_pixels)
    has_alpha = is_masked_bgr & (header_size >= 56) & holds(data, 66, _ALPHA_MASK)

    def opaque() -> tf.Tensor:
        pixels = tf.io.decode_bmp(data, channels=3)
        return recolored(
            tf.cond(tf.equal(depth, 8), partial(through_palette, pixels), lambda: pixels), decoder
        )

    def through_palette(pixels: tf.Tensor) -> tf.Tensor:
        # TensorFlow gives the palette's indices as though they were shades of grey.
        palette = tf.reshape(octets(data, 14 + header_size, 256 * 4), [256, 4])[:, 2::-1]
        is_used = tf.range(256, dtype=tf.int64) <= (little_endian(data, 46, 4) - 1) % 2**32
        palette *= tf.cast(is_used[:, tf.newaxis], tf.uint8)
        return tf.gather(palette, tf.cast(pixels[..., 0], tf.int32))

    return tf.cond(has_alpha, lambda: recolored(tf.io.decode_bmp(data, 4), decoder), opaque), tf.constant(b"")


def _read_gif(data: tf.Tensor, decoder: Decoder) -> _PixelsAndExif:
    def palette_size(flags: tf.Tensor) -> tf.Tensor:
        return flags // 128 * 3 * 2 ** (flags % 8 + 1)

    def end_of_blocks(start: tf.Tensor) -> tf.Tensor:
        return 1 + walk(
            data, start, until=lambda at: holds(data, at, b"\0"), stride=lambda at: 1 + byte(data, at)
        )

    header_size = 13 + palette_size(byte(data, 10))

    def extensions_until(wanted: Callable[[tf.Tensor], tf.Tensor]) -> tf.Tensor:
        return walk(
            data,
            header_size,
            until=lambda at: ~holds(data, at, b"!") | wanted(at),
            stride=lambda at: end_of_blocks(at + 2) - at,
        )

    frame = extensions_until(lambda _: tf.constant(False))
    control = extensions_until(lambda at: holds(data, at, b"!\xf9") & tf.equal(byte(data, at + 3) % 2, 1))
    frame_end = end_of_blocks(frame + 11 + palette_size(byte(data, frame + 9)))
    # Left with the first frame alone, TensorFlow neither blackens transparent pixels nor unpacks the rest.
    still = tf.strings.join([part(data, 0, header_size), part(data, frame, frame_end - frame), b";"])
    still = _within_limit(still, little_endian(data, 8, 2), little_endian(data, 6, 2), decoder.max_pixels)
    still = require(
        still,
        holds(data, frame, b",\0\0\0\0") & tf.equal(part(data, frame + 5, 4), part(data, 6, 4)),
        f"The first frame of the GIF is damaged or does not fill the picture. {_CONVERT}",
    )
    is_local = byte(data, frame + 9) >= 128
    index, palette = byte(data, control + 6), tf.where(is_local, header_size + 10, 13)
    has_entry = 3 * index < palette_size(byte(data, tf.where(is_local, frame + 9, 10)))
    is_transparent = control < frame
    still = require(
        still,
        ~is_transparent | (decoder.channels != 4),
        "TensorFlow gives no alpha for a GIF. Convert it to PNG.",
    )
    entry = palette + 3 * index
    on_white = tf.strings.join([part(still, 0, entry), b"\xff\xff\xff", part(still, entry + 3, -1)])
    pixels = tf.io.decode_gif(tf.where(is_transparent & has_entry, on_white, still))[0]
    return recolored(pixels, decoder), tf.constant(b"")


def _read_webp(data: tf.Tensor, decoder: Decoder) -> _PixelsAndExif:
    lossless_bits = little_endian(data, 21, 4)
    extended = [little_endian(data, 27, 3) + 1, little_endian(data, 24, 3) + 1]
    lossless = [lossless_bits // 2**14 % 2**14 + 1, lossless_bits % 2**14 + 1]
    lossy = [little_endian(data, 28, 2) % 2**14, little_endian(data, 26, 2) % 2**14]
    size = tf.where(holds(data, 12, b"VP8X"), extended, tf.where(holds(data, 12, b"VP8L"), lossless, lossy))
    data = _within_limit(data, size[0], size[1], decoder.max_pixels)
    chunk = walk(
        data,
        12,
        until=lambda at: holds(data, at, b"EXIF"),
        stride=lambda at: 8 + (little_endian(data, at + 4, 4) + 1) // 2 * 2,
    )
    # Asking for three channels fails on alpha and on animations.
    decoded = tf.ensure_shape(tf.io.decode_image(data, expand_animations=False), [None, None, None])
    says_opaque = holds(data, 12, b"VP8X") & tf.equal(byte(data, 20) // 16 % 2, 0)
    pixels = tf.cond(
        tf.equal(tf.shape(decoded)[2], 4) & ~says_opaque,
        lambda: recolored(tf.ensure_shape(decoded, [None, None, 4]), decoder),
        lambda: recolored(tf.ensure_shape(decoded[..., :3], [None, None, 3]), decoder),
    )
    has_exif = tf.equal(byte(data, 20) // 8 % 2, 1)
    return pixels, tf.where(has_exif, part(data, chunk + 8, little_endian(data, chunk + 4, 4)), b"")


def _within_limit(data: tf.Tensor, height: tf.Tensor, width: tf.Tensor, max_pixels: int) -> tf.Tensor:
    size = tf.strings.reduce_join(tf.as_string([height, width]), separator=" x ")
    mend = f", past the limit of {max_pixels:,} pixels. Scale it down."
    pixels = tf.cast(height, tf.float64) * tf.cast(width, tf.float64)
    return require(data, pixels <= max_pixels, tf.strings.join(["The image is ", size, mend]))
