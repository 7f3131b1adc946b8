"""`to_original` and `Letterbox`: a model finds a bright patch in what it is fed."""

import pickle

import numpy as np
import pytest
import tensorflow as tf
from pictures import encode, picture, with_orientation
from PIL import Image
from zoo import OPEN, assert_close, resized, signature_of

import jupyter_varshape as vs

PATCH = (20, 48, 44, 108)


@tf.function(input_signature=[tf.TensorSpec([None, None, None, 3], name="x")], autograph=False)
def find(x):
    bright = x[..., 0] > 127
    size = tf.cast(tf.shape(x)[1:3], tf.float32)
    lines = tf.reduce_any(bright, 2), tf.reduce_any(bright, 1)
    near, far = (
        tf.cast(tf.stack([tf.argmax(line[:, ::way], 1) for line in lines], 1), tf.float32) for way in (1, -1)
    )
    box = tf.concat([near, size - far], 1)
    return {"box": box, "shares": box / tf.tile(size, [2]), "same": x}


def scene(height=90, width=150):
    image = np.zeros((height, width, 3), np.uint8)
    image[PATCH[0] : PATCH[2], PATCH[1] : PATCH[3]] = 255
    return image


@pytest.mark.filterwarnings("ignore:.*padd")
@pytest.mark.parametrize(
    ("lines", "on_mismatch"),
    [
        ("", "error"),
        ("where H % 64 == 0, W % 64 == 0", "pad"),
        ("where H % 64 == 0, W % 64 == 0", "resize"),
        ("preprocess Letterbox(200, 200)", "error"),
        ("preprocess Letterbox(90, 301)\nwhere H % 64 == 0", "pad"),
        ("preprocess Resize(shorter=180) -> CenterCrop(151, 221)", "error"),
        ("preprocess CenterCrop(101, 99) -> Letterbox(300, 200)", "error"),
    ],
)
def test_boxes_land_on_the_upright_original(lines, on_mismatch):
    model, file = vs.load(find, f"{OPEN}\n{lines}"), with_orientation(scene(), 6, "PNG")
    (result,) = model.run([file], on_mismatch=on_mismatch, progress=False)
    called = model(file, on_mismatch=on_mismatch)
    for holder, outputs in (
        (result, result.outputs),
        (pickle.loads(pickle.dumps(result)), called),
        (called, called),
    ):
        box = np.asarray(outputs["box"])
        np.testing.assert_allclose(holder.to_original(box), PATCH, atol=0.8)
        np.testing.assert_allclose(holder.to_original(outputs["shares"], normalized=True), PATCH, atol=0.8)
        np.testing.assert_allclose(holder.to_original(box[::-1], "xyxy"), PATCH[::-1], atol=0.8)
        np.testing.assert_allclose(holder.to_original(box.reshape(2, 2), "yx").ravel(), PATCH, atol=0.8)
    np.testing.assert_array_equal(result.original.read(), scene())


def test_each_image_of_a_call_has_its_own_original():
    outputs = vs.load(find, f"{OPEN}\npreprocess Letterbox(256, 256)")([scene(), scene(200, 120)])
    assert isinstance(outputs, dict) and outputs.keys() == {"box", "shares", "same"}
    assert tf.nest.map_structure(tf.shape, outputs)["box"].numpy().tolist() == [2, 4]
    np.testing.assert_allclose(outputs.to_original(outputs["box"]), [PATCH] * 2, atol=0.8)
    with pytest.raises(vs.InputError, match="batch as their first axis"):
        outputs.to_original(outputs["box"][0])


def test_what_is_not_coordinates_is_refused(zoo):
    good, bad = vs.load(find, OPEN).run([scene(), b"no image"], progress=False)
    assert good.to_original([]).shape == (0, 4)
    for result, given, cause in [
        (good, (np.zeros((2, 5)),), "needs 4 numbers"),
        (good, (np.zeros(4), "xywh"), "Choose one of"),
        (bad, (np.zeros(4),), "has no result"),
        (zoo.load("text", "")({"ids": [[0] * 4], "mask": [[1] * 4]}), (np.zeros(4),), "of an image"),
    ]:
        with pytest.raises(vs.InputError, match=cause):
            result.to_original(*given)


def test_a_letterbox_is_centred_and_restored_alike_in_an_export(tmp_path):
    model, image = (
        vs.load(find, f"{OPEN}\npreprocess Decode() -> Letterbox(33, 32, fill=114)"),
        picture(19, 64),
    )
    truth = np.full((33, 32, 3), 114.0)
    truth[11:21] = resized(image, 10, 32)
    model.export(tmp_path / "1")
    exported = signature_of(tmp_path / "1")([encode(image)])
    assert "same_size" not in exported
    for found in model(image)["same"], exported["same"][0]:
        assert_close(found, truth)
    assert_close(model(image, restore=True)["same"][1:-1], resized(truth[11:21], 19, 64)[1:-1])


def test_what_a_crop_cut_off_stays_zero_under_a_letterbox():
    model = vs.load(find, f"{OPEN}\npreprocess CenterCrop(10, 20) -> Letterbox(20, 20, fill=9)")
    image, truth = picture(30, 20), np.zeros((30, 20, 3))
    truth[10:20] = image[10:20]
    assert_close(model(image, restore=True)["same"], truth)


def test_a_folder_of_photos_through_mtcnn_gives_boxes_on_the_originals(shared, tmp_path):
    astronaut = pytest.importorskip("skimage.data").astronaut()
    wide = np.asarray(Image.fromarray(astronaut).resize((1024, 1024)))[:600]
    (tmp_path / "a.jpg").write_bytes(encode(astronaut, "JPEG"))
    (tmp_path / "b.jpg").write_bytes(with_orientation(wide, 6, "JPEG"))

    constants = {"min_size": 30, "thresholds": [0.6, 0.7, 0.7], "factor": 0.709}
    spec = 'input: (H?, W?, C)\npreprocess Decode(color="bgr") -> Letterbox(320, 400)'
    results = vs.load(shared / "models/mtcnn_full", spec).run(tmp_path, constants=constants)
    boxes = [each.to_original(each.outputs["box"])[each.outputs["prob"].argmax()] for each in results]

    graph = tf.compat.v1.GraphDef.FromString(next((shared / "models/mtcnn_full").glob("*.pb")).read_bytes())
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(graph, name="")
        for found, image in zip(boxes, (astronaut, wide), strict=True):
            feeds = {f"{name}:0": value for name, value in (constants | {"input": image[..., ::-1]}).items()}
            truth, scores = session.run(["box:0", "prob:0"], feeds)
            truth = truth[scores.argmax()]
            np.testing.assert_allclose(found, truth, atol=0.12 * (truth[2] - truth[0]))
