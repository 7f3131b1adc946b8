import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from jupyter_varshape.errors import InputError, SpecError
from jupyter_varshape.pipeline.prepare.preprocess import preprocess
from jupyter_varshape.pipeline.prepare.step_warnings import step_warnings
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


def test_a_thin_strip_is_not_blown_up():
    strip, steps = np.zeros((1, 1300, 3), np.uint8), [Resize(shorter=256)]
    with pytest.raises(InputError, match="larger than"):
        preprocess(strip, steps)
    with pytest.raises(tf.errors.InvalidArgumentError, match="larger than"):
        tf.function(lambda x: preprocess(x, steps), [tf.TensorSpec([None, None, 3], "uint8")])(strip)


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


def test_the_steps_come_first_in_the_table(zoo):
    steps = "Decode() -> Resize(shorter=20) -> CenterCrop(16, 24) -> Batchify() -> ToTensor()"
    model = zoo.load("unet", f"(N, C, H?, W?)\npreprocess {steps}")
    table = model.table(H=16, W=24)
    assert " -> ".join(table.name[:5]) == steps and set(table.kind[:5]) == {"preprocess"}
    assert list(table.formula[:2]) == ["(h, w, 3)", "(20*h//min(h, w), 20*w//min(h, w), 3)"]
    assert list(table["shape"][:5]) == [None, None, (16, 24, 3), (1, 16, 24, 3), (1, 3, 16, 24)]
    assert table["shape"].iloc[-1] == (1, 16, 24, 2) and model(NOISE)["mask"].shape == (2, 16, 24)


@pytest.mark.parametrize(
    ("name", "steps", "expected"),
    [
        ("rescaling", "ToTensor()", "scaled twice"),
        ("classifier", "Normalize(0.5, 0.2)", "Put ToTensor"),
        ("unet", "Resize(20, 20)", "give 20 x 20, which is refused"),
    ],
)
def test_a_model_says_what_looks_wrong_in_its_notes_and_at_first_use(zoo, name, steps, expected):
    model = zoo.load(name, f"(N, H?, W?, C)\npreprocess {steps}")
    assert any(expected in note for note in model.notes)
    with pytest.warns(UserWarning, match=expected):
        model(NOISE, on_mismatch="pad")
    assert not zoo.load("classifier", "preprocess ToTensor()").notes


@pytest.mark.parametrize(
    ("name", "cause"),
    [("gray", "Leave out color="), ("text", "one image input"), ("bytes", "gives fractions")],
)
def test_steps_that_cannot_fit_the_model_are_refused_at_once(zoo, name, cause):
    with pytest.raises(SpecError, match=cause):
        zoo.load(name, "preprocess Decode('rgb') -> ToTensor()")
