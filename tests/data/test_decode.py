import io
from functools import partial

import imagecodecs
import numpy as np
import pytest
import tensorflow as tf
from pictures import HAS_WEBP, HEIC, REFUSED_IN_GRAPH, deep_png, encode, picture, variants
from PIL import Image

from jupyter_varshape.data.decoder import Decoder
from jupyter_varshape.data.graph_decode import decode_in_graph
from jupyter_varshape.data.item import Item
from jupyter_varshape.errors import InputError
from jupyter_varshape.spec.steps import COLORS

GRAY = picture()[..., :1].repeat(3, -1)
VARIANTS = variants() | {
    "deep.png": (deep_png(picture()), picture(), 0),
    "deep_gray.png": (encode(GRAY[..., 0] * np.uint16(257)), GRAY, 0),
    "deep_gray.tiff": (encode(GRAY[..., 0] * np.uint16(257), "TIFF"), GRAY, 0),
}
LIMIT = 10_000


def decode(source, **options):
    return Decoder(**{"depth": 8} | options).decode(Item(0, source))


def traced(**options):
    decode = partial(decode_in_graph, decoder=Decoder(**{"depth": 8} | options))
    return tf.function(lambda encoded: decode(encoded), [tf.TensorSpec([], tf.string)], autograph=False)


@pytest.fixture(scope="module")
def in_graph():
    return traced(max_pixels=LIMIT)


@pytest.mark.parametrize("name", VARIANTS)
def test_the_host_gives_the_picture(name):
    encoded, truth, tolerance = VARIANTS[name]
    assert Decoder(depth=8).shape(Item(0, encoded)) == truth.shape
    np.testing.assert_allclose(decode(encoded).astype(int), truth, atol=tolerance)
    np.testing.assert_array_equal(decode(Image.open(io.BytesIO(encoded))), decode(encoded))


@pytest.mark.parametrize("name", VARIANTS)
def test_the_graph_gives_the_hosts_pixels_or_refuses(name, in_graph):
    encoded = VARIANTS[name][0]
    if name.endswith(REFUSED_IN_GRAPH):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"Convert it to JPEG or PNG|One of JPEG"):
            in_graph(encoded)
    else:
        np.testing.assert_array_equal(in_graph(encoded), decode(encoded))


def test_cmyk_whose_adobe_segment_is_cut_short_is_refused_in_the_graph(in_graph):
    encoded = encode(Image.new("CMYK", (8, 8)), "JPEG").replace(b"\x0eAdobe", b"\x07Adobe")
    with pytest.raises(tf.errors.InvalidArgumentError, match="Adobe"):
        in_graph(encoded)


def test_cmyk_with_black_ink_is_the_same_in_the_graph(in_graph):
    inks = np.dstack([picture(), picture(seed=1)[..., 0]])
    encoded = encode(Image.frombytes("CMYK", (28, 20), inks.tobytes()), "JPEG")
    np.testing.assert_array_equal(in_graph(encoded), decode(encoded))
    np.testing.assert_allclose(
        decode(encoded).astype(int), Image.open(io.BytesIO(encoded)).convert("RGB"), atol=1
    )


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_colours_and_alpha_follow_the_channels(dtype, decoders_in_graph):
    white = np.iinfo(dtype).max
    rgba = np.random.default_rng(0).integers(0, white + 1, (9, 11, 4), dtype)
    share = rgba[..., 3:] / white
    rgb = rgba[..., :3] * share + white * (1 - share)
    truths = {"bgr": rgb[..., ::-1], "gray": (rgb @ [0.299, 0.587, 0.114])[..., None], "rgba": rgba}
    encoded = imagecodecs.png_encode(rgba)
    for color, truth in truths.items():
        decoded = decode(encoded, color=color, channels=COLORS[color], depth="native")
        assert decoded.dtype == dtype
        np.testing.assert_allclose(decoded, truth, atol=1.3 if color == "gray" else 0.5)
        np.testing.assert_array_equal(decoders_in_graph[color](encoded), decoded)


@pytest.fixture(scope="module")
def decoders_in_graph():
    return {
        color: traced(color=color, channels=COLORS[color], depth="native")
        for color in ("bgr", "gray", "rgba")
    }


def test_a_fourth_channel_is_made_up_only_when_it_is_said_to_be_alpha(decoders_in_graph):
    encoded, opaque = encode(picture()), np.dstack([picture(), np.full((20, 28), 255)])
    np.testing.assert_array_equal(decode(encoded, color="rgba", channels=4), opaque)
    np.testing.assert_array_equal(decoders_in_graph["rgba"](encoded), opaque)
    with pytest.raises(InputError, match=r"3 channels \(RGB\), but the model takes 4"):
        decode(encoded, channels=4)
    with pytest.raises(tf.errors.InvalidArgumentError, match="no alpha"):
        decode_in_graph(tf.constant(encoded), Decoder(channels=4))


def test_sixteen_bits_are_refused_until_their_meaning_is_settled():
    encoded = deep_png(picture())
    with pytest.raises(InputError, match=r'depth="native".*depth=8'):
        decode(encoded, depth=None)
    with pytest.raises(tf.errors.InvalidArgumentError, match="two ways"):
        decode_in_graph(tf.constant(encoded), Decoder())


@pytest.mark.parametrize("format", ["JPEG", "PNG", "BMP", "GIF", *["WEBP"] * HAS_WEBP])
def test_the_pixel_limit_holds_for_every_format(format, in_graph):
    encoded = encode(picture(101, 100), format)
    with pytest.raises(InputError, match="101 x 100, past the limit of 10,000"):
        decode(encoded, max_pixels=LIMIT)
    with pytest.raises(tf.errors.InvalidArgumentError, match="101 x 100, past the limit of 10,000"):
        in_graph(encoded)
    assert in_graph(encode(picture(100, 100), format)).shape == (100, 100, 3)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [9_000, 10_000, 60_000])
def test_the_limit_needs_only_the_header(side):
    with pytest.raises(InputError, match="limit"):
        decode(deep_png(picture(), claimed_size=(side, side)))


@pytest.mark.parametrize(
    ("encoded", "cause"),
    [
        (b"", "empty"),
        (HEIC, "HEIC"),
        (b"<html>Not found</html>", "not an image"),
        (encode(picture(60, 60), "JPEG")[:-150], "cut short"),
        (encode(picture(60, 60))[:300], "cut short"),
    ],
    ids=["empty", "heic", "text", "half a jpeg", "half a png"],
)
def test_bad_files_are_refused_with_their_cause(encoded, cause, in_graph):
    with pytest.raises(InputError, match=cause):
        decode(encoded)
    with pytest.raises(tf.errors.InvalidArgumentError):
        in_graph(encoded)


@pytest.mark.filterwarnings("ignore")
def test_damage_anywhere_is_an_input_error_or_an_image():
    random = np.random.default_rng(0)
    refused = 0
    for encoded, _, _ in VARIANTS.values():
        for _ in range(25):
            damaged = np.frombuffer(encoded, np.uint8).copy()
            damaged[random.integers(0, min(len(damaged), 200), 3)] = random.integers(0, 256, 3)
            try:
                assert decode(damaged.tobytes(), channels=3, max_pixels=LIMIT).shape[2] == 3
            except InputError:
                refused += 1
    assert refused > 100
