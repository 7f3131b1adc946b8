import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from jupyter_varshape.errors import InputError
from jupyter_varshape.feed.preprocess import preprocess
from jupyter_varshape.feed.step_warnings import step_warnings
from jupyter_varshape.spec.steps import CenterCrop, Normalize, Rescale, Resize, ToTensor, size_after

NOISE = np.random.default_rng(0).integers(0, 256, (45, 70, 3), dtype=np.uint8)
IMAGENET = Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def test_resizing_is_antialiased_as_in_pillow():
    truth = Image.fromarray(NOISE).resize((20, 12), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(preprocess(NOISE, [Resize(12, 20)])[0], truth, atol=1.01)


def test_values_and_layout():
    truth = (NOISE[2:42, 10:60] / 255 - IMAGENET.mean) / IMAGENET.std
    found = preprocess(NOISE, [CenterCrop(40, 50), ToTensor(), IMAGENET], "NCHW")
    np.testing.assert_allclose(found[0], truth.transpose(2, 0, 1), atol=1e-5)
    np.testing.assert_allclose(preprocess(NOISE, [Rescale(2, (1, 2, 3))])[0], NOISE * 2.0 + [1, 2, 3])


@pytest.mark.parametrize(
    ("steps", "size"),
    [
        ([Resize(shorter=30)], (30, 46)),
        ([Resize(longer=35)], (22, 35)),
        ([Resize(longer=1)], (1, 1)),
        ([Resize(shorter=20, method="nearest"), CenterCrop(24, 24)], (24, 24)),
    ],
)
def test_open_sizes_give_what_known_sizes_give(steps, size):
    traced = tf.function(
        lambda x: preprocess(x, steps), input_signature=[tf.TensorSpec([None, None, 3], "uint8")]
    )
    assert size_after(steps, 45, 70) == size == tuple(traced(NOISE).shape[1:3])
    np.testing.assert_array_equal(traced(NOISE), preprocess(NOISE, steps))


def test_one_channel_is_not_broadcast_to_three():
    with pytest.raises(InputError, match="3 channels, but the image has 1"):
        preprocess(NOISE[..., :1], [IMAGENET])


@pytest.mark.parametrize(
    ("steps", "model_rescales", "expected"),
    [
        ([ToTensor(), IMAGENET], False, None),
        ([Normalize((123.7, 116.3, 103.5), 58)], False, None),
        ([Rescale(1 / 127.5, -1)], False, None),
        ([Resize(8, 8)], True, None),
        ([IMAGENET], False, "Put ToTensor() before it"),
        ([ToTensor(), Normalize(127.5, 127.5)], False, "scaled down already"),
        ([ToTensor(), Rescale(1 / 255)], False, "scaled down already"),
        ([ToTensor()], True, "scaled twice"),
    ],
)
def test_steps_that_look_wrong(steps, model_rescales, expected):
    found = step_warnings(steps, model_rescales)
    assert [expected in warning for warning in found] == ([True] if expected else [])
