import io

import numpy as np
import pytest
import tensorflow as tf
from pictures import HAS_WEBP, HEIC, REFUSED_IN_GRAPH, deep_png, encode, picture, variants
from PIL import Image

from jupyter_varshape.data.decode import decode, read_size, upright_rgb
from jupyter_varshape.data.graph_decode import decode_in_graph
from jupyter_varshape.errors import InputError

VARIANTS = variants()
LIMIT = 10_000


@pytest.fixture(scope="module")
def in_graph():
    def decoder(encoded):
        return decode_in_graph(encoded, max_pixels=LIMIT)

    return tf.function(decoder, input_signature=[tf.TensorSpec([], tf.string)], autograph=False)


@pytest.mark.parametrize("name", VARIANTS)
def test_the_host_gives_the_picture(name):
    encoded, truth, tolerance = VARIANTS[name]
    assert read_size(encoded) == truth.shape[:2]
    np.testing.assert_allclose(decode(encoded).astype(int), truth, atol=tolerance)
    np.testing.assert_array_equal(upright_rgb(Image.open(io.BytesIO(encoded))), decode(encoded))


@pytest.mark.parametrize("name", VARIANTS)
def test_the_graph_gives_the_hosts_pixels_or_refuses(name, in_graph):
    encoded = VARIANTS[name][0]
    if name.endswith(REFUSED_IN_GRAPH):
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"Convert it to JPEG or PNG|One of JPEG"):
            in_graph(encoded)
    else:
        np.testing.assert_array_equal(in_graph(encoded), decode(encoded))


def test_cmyk_with_black_ink_is_the_same_in_the_graph(in_graph):
    inks = np.dstack([picture(), picture(seed=1)[..., 0]])
    encoded = encode(Image.frombytes("CMYK", (28, 20), inks.tobytes()), "JPEG")
    np.testing.assert_array_equal(in_graph(encoded), decode(encoded))
    np.testing.assert_allclose(
        decode(encoded).astype(int), Image.open(io.BytesIO(encoded)).convert("RGB"), atol=1
    )


@pytest.mark.parametrize("color", ["bgr", "gray"])
def test_colours_agree(color):
    rgb = picture()
    truth = rgb[..., ::-1] if color == "bgr" else (rgb @ [0.299, 0.587, 0.114])[..., None]
    np.testing.assert_allclose(decode(encode(rgb), color), truth, atol=0.51)
    np.testing.assert_array_equal(
        decode_in_graph(tf.constant(encode(rgb)), color), decode(encode(rgb), color)
    )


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
                assert decode(damaged.tobytes(), max_pixels=LIMIT).shape[2] == 3
            except InputError:
                refused += 1
    assert refused > 100
