import numpy as np
import pytest
import tensorflow as tf
from pictures import encode, picture
from PIL import Image
from zoo import OPEN, assert_close, padded, resized

import jupyter_varshape as vs

FIRST = "(N, C, H?, W?)"
TEXT = "ids: (N, T?)\nmask: (N, T?)"
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
STEPS = f"preprocess Decode() -> Resize(16, 24) -> Batchify() -> ToTensor() -> Normalize({MEAN}, {STD})"


@pytest.mark.parametrize("kind", [np.uint8, np.float64, tf.constant, lambda x: x.tolist()])
def test_inputs_are_cast_and_a_single_sample_stays_single(zoo, kind):
    image, model = picture(16, 24), zoo.load("unet")
    truth = zoo.alone("unet", image)["mask"]
    assert_close(model(kind(image))["mask"], truth)
    assert_close(model(kind(np.stack([image, image])))["mask"], [truth, truth])


def test_channels_first_goes_in_and_comes_out(zoo):
    image = picture(16, 24)
    found = zoo.load("unet", FIRST)(image.transpose(2, 0, 1))["mask"]
    assert_close(found, zoo.alone("unet", image)["mask"].transpose(2, 0, 1))


def test_a_refusal_explains_and_check_false_leaves_it_to_tensorflow(zoo):
    model = zoo.load("unet")
    with pytest.raises(vs.ShapeError, match=r"(?s)multiples of 8.*16 or 24"):
        model(picture(20, 16))
    assert model.stats.calls == 0
    with pytest.raises(vs.ModelError, match="TensorFlow cannot run"):
        model(picture(20, 16), check=False)
    bounded = zoo.load("unet", f"{OPEN}\nwhere H <= 8")
    assert_close(bounded(picture(16, 8), check=False)["mask"], zoo.alone("unet", picture(16, 8))["mask"])


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric"])
@pytest.mark.parametrize("size", [(13, 24), (2, 17)])
def test_padding_modes_are_numpys(zoo, mode, size):
    image, fed = picture(*size), [-(-side // 8) * 8 for side in size]
    how = {"constant_values": 9} if mode == "constant" else {}
    truth = zoo.alone("unet", padded(image, *fed, mode=mode, **how))["mask"][: size[0], : size[1]]
    assert_close(zoo.load("unet")(image, on_mismatch="pad", pad_mode=mode, pad_value=9)["mask"], truth)


@pytest.mark.parametrize("spec", [OPEN, FIRST])
def test_strided_enlarged_and_shrunken_outputs_are_cropped_to_the_inputs_part(zoo, spec):
    image, order = picture(18, 27), (2, 0, 1) if spec == FIRST else (0, 1, 2)
    truth = zoo.alone("scales", padded(image, 24, 32))
    found = zoo.load("scales", spec)(image.transpose(order), on_mismatch="pad")
    for name, (height, width) in {"strided": (5, 7), "enlarged": (36, 54), "shrunken": (14, 23)}.items():
        assert_close(found[name], truth[name][:height, :width].transpose(order))


def test_each_input_has_its_own_padding(zoo):
    ids, mask = np.arange(12).reshape(2, 6), np.ones((2, 6))
    found = zoo.load("text", TEXT)(
        {"ids": ids, "mask": mask}, on_mismatch="pad", pad_value={"ids": 7, "mask": 0.5}
    )
    more = [(0, 0), (0, 2)]
    truth = zoo.truth("text")(
        ids=np.pad(ids, more, constant_values=7), mask=np.pad(mask, more, constant_values=0.5)
    )
    assert_close(found["tokens"], truth["tokens"][:, :6])
    assert_close(found["total"], truth["total"])


@pytest.mark.parametrize(("lengths", "cause"), [((6, 7), "mask is declared"), ((33, 33), "No accepted size")])
def test_what_padding_cannot_mend(zoo, lengths, cause):
    inputs = {"ids": np.zeros((1, lengths[0]), int), "mask": np.ones((1, lengths[1]))}
    with pytest.raises(vs.ShapeError, match=cause):
        zoo.load("text", TEXT)(inputs, on_mismatch="pad")


def test_padding_an_average_is_warned_of_and_an_accepted_size_is_left_alone(zoo, recwarn):
    model = zoo.load("classifier", f"{OPEN}\nwhere H % 16 == 0")
    assert_close(
        model(picture(16, 9), on_mismatch="pad")["logits"], zoo.alone("classifier", picture(16, 9))["logits"]
    )
    assert not [each for each in recwarn if "averages" in str(each.message)]
    with pytest.warns(UserWarning, match='averages.*on_mismatch="resize"'):
        model(picture(9, 9), on_mismatch="pad")


@pytest.mark.parametrize(
    ("bounds", "size", "fed"),
    [
        ("", (19, 30), (16, 32)),
        ("where H <= 32, W <= 32", (64, 128), (16, 32)),
        ("where H >= 32", (8, 12), (32, 48)),
    ],
)
def test_resizing_keeps_the_aspect_ratio_within_the_bounds(zoo, bounds, size, fed):
    image, model = picture(*size).astype(np.float32), zoo.load("unet", f"{OPEN}\n{bounds}")
    truth = zoo.alone("unet", resized(image, *fed))["mask"]
    assert_close(model(image, on_mismatch="resize")["mask"], truth)
    assert_close(model(image, on_mismatch="resize", restore=True)["mask"], resized(truth, *size))


def test_tied_axes_are_fitted_together(zoo):
    model, image = zoo.load("flattening"), picture(10, 15).astype(np.float32)
    assert_close(
        model(image, on_mismatch="pad")["logits"], zoo.alone("flattening", padded(image, 12, 16))["logits"]
    )
    large = picture(150, 190).astype(np.float32)
    truth = zoo.alone("flattening", resized(large, 15, 19))["logits"]
    assert_close(model(large, on_mismatch="resize")["logits"], truth)


def test_steps_take_files_bytes_and_pixels_of_different_sizes(zoo, tmp_path):
    images = [picture(30, 40), picture(21, 17, 1), picture(9, 50, 2), picture(16, 24, 3)]
    (tmp_path / "a.png").write_bytes(encode(images[0]))
    given = [tmp_path / "a.png", encode(images[1]), Image.fromarray(images[2]), images[3]]
    fed = np.stack([(resized(image, 16, 24) / 255 - MEAN) / STD for image in images])
    truth, model = zoo.truth("unet")(fed)["mask"].transpose(0, 3, 1, 2), zoo.load("unet", f"{FIRST}\n{STEPS}")
    assert_close(model(given)["mask"], truth)
    assert_close(model(given[1])["mask"], truth[1])
    assert_close(model(fed.transpose(0, 3, 1, 2), preprocess=False)["mask"], truth)


@pytest.mark.parametrize("kind", [list, tf.ragged.stack])
def test_arrays_of_different_sizes_in_one_call(zoo, kind):
    images = [picture(9, 12), picture(20, 7, 1)]
    truth = [zoo.alone("classifier", image)["logits"] for image in images]
    assert_close(zoo.load("classifier")(kind(images))["logits"], truth)
    with pytest.raises(vs.InputError, match="cannot share a batch"):
        zoo.load("unet")(kind(images), on_mismatch="pad")


def test_a_model_that_takes_bytes_gets_rounded_pixels(zoo):
    found = zoo.load("bytes", "preprocess Resize(8, 16)")(picture(13, 21))["mask"]
    assert_close(found, zoo.alone("unet", resized(picture(13, 21), 8, 16).round())["mask"])


def test_restoring_a_centre_crop_puts_it_back_in_its_place(zoo):
    image = picture(21, 30)
    found = zoo.load("blocks", f"{OPEN}\npreprocess CenterCrop(16, 16)")(image, restore=True)["mask"]
    truth = np.zeros((21, 30, 1))
    truth[2:18, 7:23] = image[2:18, 7:23].mean(-1, keepdims=True)
    assert_close(found, truth)


@pytest.mark.parametrize("steps", ["", "preprocess Decode() -> ToTensor()"])
def test_inside_a_function_with_open_sizes(zoo, steps):
    model, image = zoo.load("unet", f"{OPEN}\n{steps}"), picture(13, 16)
    spec = tf.TensorSpec([None, None, None, 3], tf.uint8)
    pads = tf.function(lambda x: model(x, on_mismatch="pad"), input_signature=[spec])
    truth = zoo.alone("unet", padded(image, 16, 16) / (255 if steps else 1))["mask"][:13]
    assert_close(pads(image[None])["mask"][0], truth)
    assert_close(tf.function(lambda x: model(x, on_mismatch="pad"))(image)["mask"], truth)
    with pytest.raises(tf.errors.InvalidArgumentError, match="multiples of 8"):
        tf.function(model, input_signature=[spec])(image[None])


@pytest.mark.parametrize(
    ("given", "options", "cause"),
    [
        ({"picture": 0}, {}, "takes image, but was given picture"),
        (picture(8, 8) * 1j, {}, "not an array of complex"),
        (None, {}, "not NoneType"),
        (picture(8, 8)[..., :2], {}, "3 channels"),
        (np.zeros((0, 8, 8, 3)), {}, "empty"),
        (picture(8, 8), {"on_mismatch": "crop"}, '"error", "pad", "resize"'),
        (picture(8, 8), {"pad_mode": "wrap"}, "Choose one of"),
        (picture(8, 8), {"pad_value": {"img": 1}}, "the inputs are image"),
        (picture(8, 8), {"pad_value": [1, 2]}, "not one value"),
        (picture(8, 8), {"restore": "no"}, "True or False"),
        (picture(8, 8), {"on_missmatch": "pad"}, "no option 'on_missmatch'.*on_mismatch"),
    ],
)
def test_bad_calls(zoo, given, options, cause):
    with pytest.raises(vs.VarshapeError, match=cause):
        zoo.load("unet")(given, **options)


def test_a_cast_that_would_lose_more_than_precision_is_refused(zoo):
    model = zoo.load("text", TEXT)
    for ids in (np.full((1, 4), 0.5), np.full((1, 4), 2**40)):
        with pytest.raises(vs.InputError, match="cannot hold"):
            model({"ids": ids, "mask": np.ones((1, 4))})
    with pytest.raises(vs.InputError, match="is for images"):
        model({"ids": np.ones((1, 4), int), "mask": np.ones((1, 4))}, on_mismatch="resize")
