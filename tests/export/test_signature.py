"""Names and sizes in an export's signature, and what converters make of it."""

import numpy as np
import pytest
import tensorflow as tf
from pictures import picture
from zoo import OPEN, assert_close, padded, signature_of

import jupyter_varshape as vs


def test_any_text_serves_as_a_key(tmp_path):
    keys = ["input_1:0", "input_1_0", "my image", "_é", "a/b", "a_b", "A_B", "lambda", "1", "self"]
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        inputs = {key: tf.compat.v1.placeholder(tf.float32, [None]) for key in keys}
        outputs = {key: each * at for at, (key, each) in enumerate(inputs.items())}
        tf.compat.v1.saved_model.simple_save(session, str(tmp_path / "source"), inputs, outputs)
    vs.load(tmp_path / "source").export(tmp_path / "1", warm_up=[{}])
    given = {key: np.float32([at + 1]) for at, key in enumerate(keys)}
    truth = {key: at * (at + 1) for at, key in enumerate(keys)}
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        signature = tf.compat.v1.saved_model.load(session, ["serve"], str(tmp_path / "1")).signature_def
        inputs, outputs = signature["serving_default"].inputs, signature["serving_default"].outputs
        served = session.run(
            {key: outputs[key].name for key in keys}, {inputs[k].name: given[k] for k in keys}
        )
    loaded = tf.saved_model.load(tmp_path / "1")(*(given[key] for key in vs.load(tmp_path / "source").inputs))
    for found in served, loaded, vs.load(tmp_path / "1")(given):
        assert {key: float(each[0]) for key, each in found.items()} == truth


@pytest.mark.parametrize(
    ("spec", "options", "shape"),
    [
        ("(N, H? = 96..96, W?, 3)", {}, [None, 96, None, 3]),
        ("(N, H? = 9..20, W?, 3)\nwhere H == W", {}, [None, 16, 16, 3]),
        ("(N, H? = 96..96, W?, 3)", {"on_mismatch": "pad"}, [None, None, None, 3]),
    ],
)
def test_an_axis_with_one_accepted_size_is_that_number(zoo, tmp_path, spec, options, shape):
    zoo.load("unet", spec).export(tmp_path / "1", **options)
    signature = tf.saved_model.load(tmp_path / "1").signatures["serving_default"]
    assert signature.inputs[0].shape.as_list() == shape
    image = picture(shape[1] or 96, 16)
    assert_close(signature(tf.constant(image[None], tf.float32))["mask"][0], zoo.alone("unet", image)["mask"])
    with pytest.raises(tf.errors.InvalidArgumentError):
        signature(tf.zeros([1, 104, 16, 3]))


@pytest.mark.parametrize(
    ("lines", "mode", "fed"),
    [
        ("", "constant", (16, 24)),
        ("postprocess Softmax()", "reflect", (16, 24)),
        ("where H == W", "edge", (24, 24)),
        ("where H % 48 != 16", "constant", (24, 24)),
    ],
)
def test_an_export_that_pads_converts_to_tflite(zoo, tmp_path, lines, mode, fed):
    zoo.load("unet", f"{OPEN}\n{lines}").export(tmp_path / "1", on_mismatch="pad", pad_mode=mode)
    converted = tf.lite.TFLiteConverter.from_saved_model(str(tmp_path / "1")).convert()
    run = tf.lite.Interpreter(model_content=converted).get_signature_runner()
    for image in picture(13, 22), picture(10, 17), picture(*fed):
        truth = zoo.alone("unet", padded(image, *fed, mode=mode))["mask"][: len(image), : image.shape[1]]
        truth = tf.nn.softmax(truth) if "Softmax" in lines else truth
        assert_close(run(image=image[None].astype(np.float32))["mask"][0], truth, 1e-3)


def test_an_export_compiles_with_xla(zoo, tmp_path):
    zoo.load("unet").export(tmp_path / "1")
    loaded, image = tf.saved_model.load(tmp_path / "1"), tf.constant(picture(8, 16)[None], tf.float32)
    assert_close(
        tf.function(loaded, jit_compile=True)(image)["mask"], signature_of(zoo.path("unet"))(image)["mask"]
    )
