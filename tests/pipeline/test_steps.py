"""Steps before and after the network, and constants beside it, in a call, in `run` and in an export."""

import numpy as np
import pytest
import tensorflow as tf
from pictures import encode, picture, save_all
from PIL import Image
from zoo import OPEN, assert_close, resized, signature_of

import jupyter_varshape as vs

RANDOM = np.random.default_rng(0)


def identity(spec, *shape, dtype="float32"):
    return vs.load(tf.function(lambda x: {"y": x * 1}, [tf.TensorSpec([None, *shape], dtype, "x")]), spec)


def stretched(values, low, high):
    low, high = np.percentile(values, [low, high], axis=tuple(range(values.ndim - 1)))
    return (values - low) / np.where(high == low, 1, high - low)


def test_percentiles_are_those_of_each_image_and_channel(tmp_path):
    images = RANDOM.integers(0, 4096, (2, 9, 14, 3)).astype(np.uint16) // np.uint16(
        [[[[1, 7, 5000]]], [[[3, 1, 1]]]]
    )
    model = identity(f"{OPEN}\npreprocess Percentile(1, 99.8)", None, None, 3)
    truth = [stretched(image, 1, 99.8) for image in images]
    model.export(tmp_path / "1")
    assert_close(model(images)["y"], truth)
    assert_close([each.outputs["y"] for each in model.run(images)], truth)
    assert_close(signature_of(tmp_path / "1")(x=images, x_size=[[9, 14]] * 2)["y"], truth)
    assert np.isnan(model(np.where(images[0] == images[0, 0, 0, 0], np.nan, images[0]))["y"][..., 0]).all()


def test_a_volume_goes_through_steps_in_its_own_layout(tmp_path):
    volume = RANDOM.integers(0, 60000, (3, 4, 5, 2)).astype(np.uint16)
    first = volume.transpose(3, 0, 1, 2)
    np.save(tmp_path / "scan.npy", first)
    spec = "(N, C, D?, H?, W?)\npreprocess Percentile(0, 100) -> Rescale((1, 2))"
    model = identity(spec, None, None, None, 2).reload(model_layout="NDHWC")
    model.export(tmp_path / "1", warm_up=[{"D": 2, "H": 2, "W": 2}])
    (result,) = model.run([tmp_path / "scan.npy"])
    exported = signature_of(tmp_path / "1")(first[None])["y"][0]
    for found in model(first)["y"], model(tmp_path / "scan.npy")["y"], result.outputs["y"], exported:
        assert_close(found, (stretched(volume, 0, 100) * (1, 2)).transpose(3, 0, 1, 2))


def test_deep_files_are_settled_by_a_step_or_by_the_models_type(tmp_path):
    values = np.linspace(0, 65535, 64).reshape(8, 8, 1).astype(np.uint16)
    Image.fromarray(values[..., 0]).save(path := tmp_path / "deep.png")
    for steps, truth in {
        'Decode(depth="native")': values,
        "Decode(depth=8)": values / 257,
        "Resize(8, 8) -> ToTensor()": values / 65535,
        "Percentile(0, 50)": stretched(values, 0, 50),
    }.items():
        model = identity(f"{OPEN}\npreprocess {steps}", None, None, 1)
        for given in path, values, tf.constant(values):
            assert_close(model(given)["y"], truth, 1e-6)
    assert_close(identity(OPEN, None, None, 1, dtype="uint16")(path)["y"], values, 0)
    (result,) = identity(OPEN, None, None, 1).run(tmp_path)
    assert 'depth="native"' in result.error and "depth=8" in result.error
    with pytest.raises(vs.InputError, match="cannot hold"):
        identity(f'{OPEN}\npreprocess Decode(depth="native") -> Resize(4, 4)', None, None, 1, dtype="uint8")(
            path
        )


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_steps_are_never_applied_twice(tmp_path, layout):
    (image,) = save_all(tmp_path, {"a.png": (8, 6)}).values()
    spec = f"({', '.join(layout)})".replace("H", "H?").replace("W", "W?")
    model = identity(f"{spec}\npreprocess ToTensor()", None, None, 3).reload(model_layout="NHWC")
    truth = (image / 255)[None].transpose(["NHWC".index(axis) for axis in layout])
    assert_close(model(image.astype(np.float32))["y"], truth[0])
    dataset = vs.images(tmp_path, model=model, labels=False)
    batch = next(iter(dataset.prefetch(1)))
    assert_close(model(batch)["y"], truth)
    assert_close(model(batch.numpy(), preprocess=False)["y"], truth)
    assert_close(model(image.astype(np.float32), preprocess=True)["y"], truth[0])
    for source in dataset, [batch], [image]:
        assert_close(next(model.run(source)).outputs["y"], truth[0])
    for unmarked in lambda: model(batch.numpy()), lambda: tf.function(model)(batch):
        with pytest.raises(vs.InputError, match="preprocess=False if it has"):
            unmarked()
    assert "preprocess=False if it has" in next(model.run(batch.numpy())).error


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


@pytest.mark.parametrize(
    ("steps", "truth", "dtype"),
    [
        ("ArgMax()", lambda x: x.argmax(-1), "uint8"),
        ("Softmax() -> Rescale((1, 2, 3))", lambda x: softmax(x) * (1, 2, 3), "float32"),
        ("Sigmoid() -> Threshold(0.6)", lambda x: 1 / (1 + np.exp(-x)) > 0.6, "uint8"),
    ],
)
def test_postprocessing_follows_the_channels_and_the_crop(tmp_path, steps, truth, dtype):
    spec = f"(N, C, H?, W?)\nwhere H % 8 == 0\npostprocess {steps}"
    model = identity(spec, None, None, 3).reload(model_layout="NHWC")
    image = RANDOM.normal(size=(5, 7, 3)).astype(np.float32)
    first, truth = image.transpose(2, 0, 1), truth(image).astype(np.float32)
    truth = truth.transpose(2, 0, 1) if truth.ndim == 3 else truth
    model.export(tmp_path / "1", on_mismatch="pad")
    run = model.run([first] * 2, on_mismatch="pad")
    called, exported = model(first, on_mismatch="pad"), signature_of(tmp_path / "1")(first[None])
    for found in called["y"].numpy(), exported["y"][0], *(each.outputs["y"] for each in run):
        assert found.dtype == dtype
        assert_close(found, truth)
    assert run.output_axes == {"y": "CHW"[-truth.ndim :]}
    assert model.table(H=8, W=7)["shape"].iloc[-1] == (1, *truth.shape[:-2], 8, 7)
    assert_close(model(first, on_mismatch="pad", postprocess=False)["y"], first)


def test_a_line_is_for_one_output_and_comes_after_restoring():
    def network(x):
        return {
            "first": tf.transpose(x, [0, 3, 1, 2]),
            "inner": x[:, 2:-2],
            "mean": tf.reduce_mean(x, [1, 2]),
        }

    spec = "preprocess Resize(8, 8)\npostprocess first: ArgMax()\npostprocess Sigmoid()"
    model = vs.load(tf.function(network, [tf.TensorSpec([1, 8, 8, 3])]), f"(N, H, W, C)\n{spec}")
    image = RANDOM.normal(size=(16, 24, 3)).astype(np.float32)
    found, small = model(image, restore=True), resized(image, 8, 8)
    np.testing.assert_array_equal(found["first"], resized(small, 16, 24).argmax(-1))
    assert_close(found["mean"], tf.sigmoid(small.mean((0, 1))))
    assert_close(found["inner"][4:-4], tf.sigmoid(resized(small[2:-2], 8, 24)))
    assert not np.any(found["inner"][:4]) and not np.any(found["inner"][-4:])


@pytest.mark.parametrize(
    ("name", "line", "cause"),
    [
        ("blocks", "postprocess ArgMax()", r"has one there. Use Threshold"),
        ("unet", "postprocess ArgMax() -> Softmax()", "Use Sigmoid"),
        ("unet", "postprocess masks: ArgMax()", "no output 'masks'"),
        ("unet", "postprocess Rescale((1, 2, 3))", "has 2 channels"),
        ("unet", "postprocess Resize(8, 8)", "Write `preprocess Resize"),
        ("unet", "preprocess Softmax()", "Write `postprocess Softmax"),
        ("unet", "preprocess Percentile(99, 1)", "lower one first"),
        ("unet", "preprocess ToTensor() -> Percentile(1, 99)", "do not go together"),
        ("unet", "preprocess Decode(depth=16)", '"native", 8'),
        ("unet", "preprocess DecodeAudio(rate=16000)", r"such as \(N, T\?\)"),
        ("volume", "preprocess Letterbox(8, 8)", "one image input"),
    ],
)
def test_lines_that_cannot_work_are_refused_at_once(zoo, name, line, cause):
    with pytest.raises(vs.SpecError, match=cause):
        zoo.load(name, line)


def test_a_tap_has_no_postprocessing(zoo):
    tapped = zoo.load("unet", f"{OPEN}\npostprocess mask: ArgMax()").tap("down0")
    assert tapped(picture(8, 8))["down0"].shape == (8, 8, 4)


@pytest.mark.parametrize("steps", ["", "preprocess Decode()"])
def test_constants_serve_all_samples(tmp_path, steps):
    specs = [
        tf.TensorSpec(*each)
        for each in [
            ([None, 3], "float32", "tint"),
            ([None, None, None, 3], "float32", "x"),
            ([], "int32", "gain"),
        ]
    ]
    network = tf.function(
        lambda tint, x, gain: {"y": (x + tint[:, None, None]) * tf.cast(gain, "float32")}, specs
    )
    model, constants = vs.load(network, f"tint: (N, 3)\nx: {OPEN}\n{steps}"), {"tint": [1, 2, 3], "gain": 2}
    images = np.stack(list(save_all(tmp_path / "in", {"a.png": (4, 5), "b.png": (4, 5)}).values()))
    truth = (images + np.array([1, 2, 3])) * 2
    model.export(tmp_path / "1", constants=constants, warm_up=[{"H": 2, "W": 2}])
    assert_close(model(images, constants=constants)["y"], truth)
    assert_close([each.outputs["y"] for each in model.run(tmp_path / "in", constants=constants)], truth)
    assert_close(signature_of(tmp_path / "1")(x=list(map(encode, images)) if steps else images)["y"], truth)
    for wrong, cause in [
        ({"size": 1}, "no input 'size'"),
        ({"gain": [1, 2]}, "has shape"),
        ({"gain": 0.5}, "cannot hold"),
        ([2], "takes a dict"),
    ]:
        with pytest.raises(vs.InputError, match=cause):
            model.run(images, constants=wrong)


def test_a_folder_of_clips_goes_through_basic_pitch(shared, tmp_path):
    soundfile = pytest.importorskip("soundfile")
    clips = {"a.wav": (44100, 1.6, 69), "b.flac": (16000, 2.5, 60), "c.wav": (22050, 1.7, 76)}
    for name, (rate, seconds, note) in clips.items():
        tone = 0.4 * np.sin(2 * np.pi * 440 * 2 ** ((note - 69) / 12) * np.arange(int(rate * seconds)) / rate)
        soundfile.write(tmp_path / name, np.stack([tone, tone], 1) if name == "a.wav" else tone, rate)

    model = vs.load(shared / "models/basic_pitch", "(N, T?, 1)\npreprocess DecodeAudio(rate=22050)")
    notes = {each.key: each.outputs["note"] for each in model.run(tmp_path)}

    for name, (_, seconds, note) in clips.items():
        assert abs(len(notes[name]) - seconds * 22050 / 256) <= 1
        assert notes[name].mean(0).argmax() + 21 == note
    assert_close(model(tmp_path / "b.flac")["note"], notes["b.flac"])
    samples = soundfile.read(tmp_path / "c.wav", dtype="float32")[0]
    saved_size = np.resize(samples, (1, 43844, 1))
    soundfile.write(tmp_path / "d.wav", saved_size[0], 22050, "FLOAT")
    assert_close(
        model(tmp_path / "d.wav")["note"],
        signature_of(shared / "models/basic_pitch")(saved_size)["note"][0],
        1e-3,
    )
