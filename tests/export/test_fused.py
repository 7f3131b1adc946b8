import numpy as np
import pytest
import tensorflow as tf
from pictures import HEIC, REFUSED_IN_GRAPH, encode, picture, variants
from zoo import OPEN, assert_close, padded, resized, signature_of

import jupyter_varshape as vs

STEPS = "Resize(longer=30) -> ToTensor() -> Normalize((0.5, 0.4, 0.3), 0.25)"
IMAGES = [picture(*size, seed) for seed, size in enumerate([(40, 60), (45, 21), (9, 9)])]


def truth_for(zoo, image):
    size = [side * 30 // max(image.shape[:2]) for side in image.shape[:2]]
    fed = (resized(image, *size) / 255 - (0.5, 0.4, 0.3)) / 0.25
    mask = zoo.alone("unet", padded(fed, *(side + -side % 8 for side in size)))["mask"]
    return mask[: size[0], : size[1]].transpose(2, 0, 1)


def unpadded(outputs, name):
    rows = zip(np.asarray(outputs[name]), np.asarray(outputs[f"{name}_size"]), strict=True)
    return [row[tuple(map(slice, size))] for row, size in rows]


@pytest.fixture(scope="module")
def model(zoo):
    return zoo.load("unet", f"(N, C, H?, W?)\npreprocess Decode() -> {STEPS}")


@pytest.fixture(scope="module")
def served(model, tmp_path_factory):
    model.export(path := tmp_path_factory.mktemp("fused") / "1", on_mismatch="pad", max_pixels=10_000)
    return signature_of(path)


def test_encoded_images_of_different_sizes_share_a_batch(zoo, served):
    outputs = served(
        [encode(image, format) for image, format in zip(IMAGES, ["PNG", "BMP", "PNG"], strict=True)]
    )
    assert outputs["mask"].shape == (3, 2, 30, 30) and not outputs["mask"][0, :, 20:].any()
    for found, image in zip(unpadded(outputs, "mask"), IMAGES, strict=True):
        assert_close(found, truth_for(zoo, image))


def test_ordinary_files_give_what_run_gives(model, served):
    files = [encoded for name, (encoded, _, _) in variants().items() if not name.endswith(REFUSED_IN_GRAPH)]
    for found, result in zip(
        unpadded(served(files), "mask"), model.run(files, on_mismatch="pad"), strict=True
    ):
        assert_close(found, result.outputs["mask"])


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ([encode(IMAGES[0]), HEIC], "HEIC"),
        ([encode(IMAGES[0], "TIFF")], "TIFF"),
        ([variants()["bilevel.bmp"][0]], "BMP"),
        ([encode(picture(101, 100))], "101 x 100, past the limit of 10,000"),
        ([], "batch is empty"),
    ],
)
def test_what_cannot_be_decoded_rightly_is_refused(served, files, cause):
    with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
        served(files)


def test_without_decode_it_takes_a_ragged_batch(zoo, tmp_path):
    zoo.load("unet", f"(N, C, H?, W?)\npreprocess {STEPS}").export(tmp_path / "1", on_mismatch="pad")
    loaded, run = tf.saved_model.load(tmp_path / "1"), signature_of(tmp_path / "1")
    dense, sizes = np.stack([padded(image, 45, 60) for image in IMAGES]), [each.shape[:2] for each in IMAGES]
    for outputs in (
        loaded(tf.ragged.stack(IMAGES)),
        loaded(tf.ragged.constant(IMAGES, tf.float32, ragged_rank=2)),
        run(image=dense, image_size=sizes),
    ):
        for found, image in zip(unpadded(outputs, "mask"), IMAGES, strict=True):
            assert_close(found, truth_for(zoo, image))
    assert_close(loaded(IMAGES[0][None])["mask"][0], truth_for(zoo, IMAGES[0]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="image_size"):
        run(image=dense, image_size=[(46, 60), (-1, -1), (9, 9)])
    with pytest.raises(tf.errors.InvalidArgumentError, match="one width"):
        loaded(tf.ragged.constant([[[[1.0] * 3] * 2, [[1.0] * 3] * 3]], ragged_rank=2))


def test_sixteen_bits_are_scaled_or_refused(zoo, tmp_path):
    zoo.load("unet", f"(N, C, H?, W?)\npreprocess {STEPS}").export(tmp_path / "1", on_mismatch="pad")
    deep = IMAGES[0][None].astype(np.uint16) * 257
    for given in deep, tf.constant(deep):
        assert_close(tf.saved_model.load(tmp_path / "1")(given)["mask"][0], truth_for(zoo, IMAGES[0]))
    with pytest.raises(tf.errors.InvalidArgumentError, match="far above 255"):
        signature_of(tmp_path / "1")(image=deep, image_size=[deep.shape[1:3]])


def test_outputs_of_one_size_come_plain_and_a_fixed_batch_is_no_limit(zoo, tmp_path):
    zoo.load("fixed", "preprocess Decode(color='bgr') -> Resize(16, 16)").export(tmp_path / "1")
    outputs = signature_of(tmp_path / "1")(list(map(encode, IMAGES)))
    assert list(outputs) == ["mask"]
    assert_close(
        outputs["mask"], [zoo.alone("unet", resized(each[..., ::-1], 16, 16))["mask"] for each in IMAGES]
    )


def test_restoring_and_loading_again(zoo, model, tmp_path):
    model.export(tmp_path / "1", on_mismatch="pad", restore=True)
    files = list(map(encode, IMAGES))
    again = vs.load(tmp_path / "1")
    for outputs in (signature_of(tmp_path / "1")(files), again(files)):
        for found, image in zip(unpadded(outputs, "mask"), IMAGES, strict=True):
            truth = resized(truth_for(zoo, image).transpose(1, 2, 0), *image.shape[:2])
            assert_close(found, truth.transpose(2, 0, 1))


def test_preprocess_false_leaves_the_steps_out(zoo, tmp_path):
    zoo.load("unet", f"{OPEN}\npreprocess Decode() -> {STEPS}").export(tmp_path / "1", preprocess=False)
    assert_close(
        signature_of(tmp_path / "1")(picture(8, 16)[None])["mask"][0],
        zoo.alone("unet", picture(8, 16))["mask"],
    )
