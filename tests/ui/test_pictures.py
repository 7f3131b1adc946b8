"""What results are shown as."""

import base64
import io
import re

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import jupyter_varshape as vs
from jupyter_varshape.ui.pictures.gallery import document_of
from jupyter_varshape.ui.pictures.tiles import tile

RANDOM = np.random.default_rng(0)


def pictures(shown):
    sources = re.findall(r'src="data:image/\w+;base64,([^"]*)"', document_of(shown).html())
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(each))), int) for each in sources]


def model_of(function, spec, shape=(None, None, None, 3)):
    return vs.load(tf.function(function).get_concrete_function(tf.TensorSpec(shape)), spec)


@pytest.mark.parametrize("steps", ["Resize(20, 20)", "CenterCrop(40, 60)", "Letterbox(32, 32)"])
@pytest.mark.parametrize("restore", [False, True])
def test_a_mask_lies_on_what_it_marks(steps, restore):
    photo = np.zeros((60, 120, 3), np.uint8)
    photo[15:30, 45:75] = 255
    bright = model_of(lambda x: tf.cast(x[..., :1] > 128, tf.int32), f"(N, H?, W?, C)\npreprocess {steps}")
    _, overlay = pictures(bright(photo, restore=restore))
    is_white, is_coloured = overlay.min(2) > 200, np.ptp(overlay, axis=2) > 40
    is_colour_on_white = is_coloured & (overlay.min(2) > 110)
    assert is_colour_on_white.sum() > 0.7 * (is_coloured | is_white).sum() > 0


def test_a_batch_shows_its_first_sample_in_the_declared_layout():
    model = model_of(lambda x: tf.nn.max_pool2d(x, 1, 1, "SAME"), "(N, C, H?, W?)")
    batch = np.zeros((2, 3, 10, 20), np.float32)
    batch[0, 0], batch[1, 2] = 1, 1
    outputs = model(batch)
    assert "The first of 2" in repr(document_of(outputs))
    for picture in pictures(outputs):
        assert picture.shape == (130, 260, 3)
        np.testing.assert_allclose(picture.mean((0, 1)), [255, 0, 0], atol=3)


def test_showing_a_run_takes_none_of_its_results(folder):
    run = vs.load(folder / "unet").run(folder / "photos", progress=False)
    assert "b.png: 30 x 41 fails" in repr(document_of(run))
    assert [result.key for result in run] == ["a.png", "b.png"]
    assert "1 ran, 1 failed" in repr(document_of(run))
    assert len(pictures(run)) == 2


@pytest.mark.parametrize("out", ["out.npy", "out.zarr"])
def test_outputs_in_files_are_named_and_not_read(folder, tmp_path, out):
    outputs = vs.load(folder / "unet").tiled(np.ones((16, 24, 3), np.float32), tmp_path / out, progress=False)
    assert repr(document_of(outputs)) == "output_0 (16, 24, 2), not in memory"


def test_scores_show_their_top_classes():
    scores = np.full(1000, 1e-4, np.float32)
    scores[[7, 500]] = 0.2, 0.7
    assert re.findall(r"<b>(\d+)</b> ([\d.]+)", tile("scores", scores, (), 100).html())[:2] == [
        ("500", "0.7"),
        ("7", "0.2"),
    ]


def test_a_curve_keeps_a_spike_that_is_narrower_than_a_pixel():
    wave = np.zeros((100_000, 1), np.float32)
    wave[25_001] = 1
    top_row = np.asarray(tile("wave", wave, ("T", "C"), 200).content)[2, :, 3]
    assert np.flatnonzero(top_row).mean() == pytest.approx(len(top_row) / 4, abs=2)


@pytest.mark.parametrize(
    ("array", "axes", "words"),
    [
        (RANDOM.dirichlet([1, 1, 1], (5, 8, 8)), "DHWC", "slice 2, classes <span"),
        (RANDOM.normal(size=(64, 8, 8)), "CHW", "the 9 channels that vary most"),
        (np.full((8, 8, 1), np.nan), "HWC", "with NaN or infinity"),
        (np.array([np.inf, 1, np.nan]), "", "with NaN or infinity"),
        (np.ones((50, 9), np.complex64), "TC", "channels upwards"),
        (np.zeros((0, 4)), "", "(0, 4)"),
        (np.ones((1, 1, 10)), "HWC", "the top 5"),
        (np.ones((2, 3, 4, 5, 6), bool), "", "slice 1, 1"),
        (np.array([b"<script>"], object), "", "&lt;script&gt;"),
    ],
)
def test_any_array_can_be_shown(array, axes, words):
    assert words in tile("<name>", array, tuple(axes), 100).html()
