import json
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import tifffile
from pictures import picture
from PIL import Image
from zoo import OPEN, assert_close

import jupyter_varshape as vs


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def giving(function, spec=OPEN):
    return vs.load(tf.function(function, input_signature=[tf.TensorSpec([None, None, None, 1])]), spec)


def saved_as_png(values, dtype, spec=OPEN):
    images = np.float32(values).reshape(-1, 1, 2, 1)
    giving(lambda x: tf.cast(x, dtype), spec).run(images).save("out", format="png")
    return [np.asarray(Image.open(f"out/{key}.png"))[0].tolist() for key in range(len(images))]


def test_sixteen_bit_tiffs_become_mask_pngs(zoo):
    Path("scans").mkdir()
    scans = {
        f"{rows}.tif": np.random.default_rng(rows).integers(0, 4096, (rows, 24, 3), np.uint16)
        for rows in (8, 16)
    }
    for name, scan in scans.items():
        tifffile.imwrite(f"scans/{name}", scan, photometric="rgb")
    model = zoo.load("unet", "(N, C, H?, W?)\npreprocess Decode() -> ToTensor()\npostprocess ArgMax()")
    model.run("scans").save("masks", format="png")
    for name, scan in scans.items():
        classes = zoo.alone("unet", scan / 65535)["mask"].argmax(-1)
        assert 0 < classes.mean() < 1
        np.testing.assert_array_equal(Image.open(f"masks/{name}.png"), classes)


@pytest.mark.parametrize(
    ("values", "dtype", "stored"),
    [
        ([[0, 1]], tf.bool, [[0, 255]]),
        ([[0, 1]], tf.float32, [[0, 1]]),
        ([[3, 300], [3, 4]], tf.int64, [[3, 300], [3, 4]]),
        ([[-0.4, 254.6], [0.2, 0.7]], tf.float32, [[0, 255], [0, 1]]),
        ([[2.25, 128]], tf.bfloat16, [[2, 128]]),
    ],
)
def test_a_png_has_the_values_or_their_nearest(values, dtype, stored):
    assert saved_as_png(values, dtype) == stored


@pytest.mark.parametrize(
    ("values", "dtype", "mend"),
    [
        ([0.1, 0.9], tf.float32, r"Rescale\(255\)"),
        ([-3, 9], tf.int32, 'format="tif"'),
        ([0, 255.6], tf.float32, 'format="tif"'),
        ([0, 65536], tf.int32, 'format="tif"'),
        ([np.nan, 9], tf.float32, 'format="tif"'),
        ([0, 9], tf.complex64, 'format="npz"'),
    ],
)
def test_what_a_png_would_lose_is_refused(values, dtype, mend):
    with pytest.raises(vs.InputError, match=f"0 cannot be saved as png.*{mend}"):
        saved_as_png(values, dtype)
    assert not list(Path().rglob("*.png"))


def test_a_dark_picture_that_was_rescaled_is_rounded():
    assert saved_as_png([0, 0.003], tf.float32, f"{OPEN}\npostprocess Rescale(255)") == [[0, 1]]


@pytest.mark.parametrize(
    ("name", "spec", "shape", "format", "mend"),
    [
        ("unet", OPEN, (8, 8, 3), "png", "ArgMax"),
        ("volume", "(N, D?, H?, W?, C)", (2, 3, 4, 1), "png", 'format="tif"'),
        ("classifier", OPEN, (8, 8, 3), "tif", 'format="npz"'),
        ("unet", OPEN, (8, 8, 3), "jpg", "Choose one of"),
    ],
)
def test_a_shape_that_the_format_cannot_hold_is_refused(zoo, name, spec, shape, format, mend):
    with pytest.raises(vs.InputError, match=mend):
        zoo.load(name, spec).run([np.ones(shape)]).save("out", format=format)


def test_channels_first_colours_stay_in_place():
    pixels = picture(3, 4)
    same = tf.function(tf.identity, input_signature=[tf.TensorSpec([None, None, None, 3])])
    vs.load(same, "(N, C, H?, W?)").run([Image.fromarray(pixels)]).save("out", format="png")
    np.testing.assert_array_equal(Image.open("out/0.png"), pixels)


def test_tiffs_hold_several_outputs_and_volumes(zoo):
    pixels, scan = picture(8, 16), np.random.default_rng(0).random((2, 3, 4, 1), np.float32)
    zoo.load("scales").run([pixels]).save("out", format="tif")
    files = json.loads(Path("out/results.jsonl").read_text())["file"]
    for name, truth in zoo.alone("scales", pixels).items():
        assert files[name] == f"{name}/0.tif"
        assert_close(tifffile.imread(f"out/{name}/0.tif"), truth)
    volume = zoo.load("volume", "(N, D?, H?, W?, C)")
    with pytest.raises(vs.InputError, match="format"):
        volume.run([scan]).save("out", resume=True)
    volume.run([scan]).save("out", format="tif", overwrite=True)
    assert_close(tifffile.imread("out/0.tif"), zoo.alone("volume", scan)["mask"])
    assert sorted(each.name for each in Path("out").iterdir()) == ["0.tif", "results.jsonl"]


@pytest.mark.parametrize("option", ["overwrite", "resume"])
def test_results_are_not_their_own_source(option):
    saved_as_png([3, 4], tf.uint8)
    with pytest.raises(vs.InputError, match="one of the results"):
        giving(lambda x: tf.cast(x, tf.uint8)).run("out").save("out", format="png", **{option: True})
    assert Path("out/0.png").exists()
