"""An export's padded batch goes through the network together, and each image gets its own result."""

import numpy as np
import pytest
import tensorflow as tf
from batches.alone import assert_equal_to_alone
from zoo import OPEN, padded, save, signature_of

import jupyter_varshape as vs
from jupyter_varshape.export.together import runs_together
from jupyter_varshape.pipeline.results import Result

RANDOM = np.random.default_rng(0)
INPUTS = {"image": tf.TensorSpec([None, None, None, 3]), "gain": tf.TensorSpec([None, 2])}


def network(layers, image, gain):
    features = tf.nn.conv2d(image + 1, layers.weight("kernel", 3, 3, 3, 2), 2, "SAME")
    left_over = features[:, : tf.shape(image)[1] % 16 + 1]
    return {"features": features, "mean": tf.reduce_mean(left_over, [1, 2]) * gain}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    folder = tmp_path_factory.mktemp("together")
    model = vs.load(save(network, INPUTS, folder / "saved"), f"image: {OPEN}\npreprocess ToTensor()")
    assert runs_together(model.pipeline)
    model.export(folder / "1")
    return signature_of(folder / "saved"), signature_of(folder / "1")


@pytest.mark.parametrize(
    "sizes",
    [
        pytest.param([(7, 12), (12, 5), (9, 9)], id="together"),
        pytest.param([(15, 12), (32, 5)], id="no room in an inner tensor"),
        pytest.param([(700, 701), (701, 700), (700, 700)], id="in two parts"),
        pytest.param([(900, 3), (3, 900)], id="not worth the padding"),
    ],
)
def test_each_image_gets_its_own_result(served, sizes):
    plain, exported = served
    images = [RANDOM.uniform(0, 255, (*size, 3)).astype("float32") for size in sizes]
    gains = RANDOM.random((len(sizes), 2), "float32")
    batch = np.stack([padded(each, *np.max(sizes, 0)) for each in images])
    outputs = {
        name: np.asarray(each) for name, each in exported(image=batch, image_size=sizes, gain=gains).items()
    }
    assert sorted(outputs) == ["features", "features_size", "mean"]
    results = [
        Result(0, {"features": features[:height, :width], "mean": mean})
        for features, (height, width, _), mean in zip(*map(outputs.get, sorted(outputs)), strict=True)
    ]
    truths = [
        plain(image=image[None] / 255, gain=gain[None]) for image, gain in zip(images, gains, strict=True)
    ]
    assert_equal_to_alone(results, truths)


def test_one_size_after_the_steps_gives_plain_outputs_and_restores(zoo, tmp_path):
    model, images = zoo.load("unet", f"{OPEN}\npreprocess Resize(16, 16)"), RANDOM.random((2, 9, 12, 3))
    for restore, names in (False, ["mask"]), (True, ["mask", "mask_size"]):
        model.export(tmp_path / str(restore), restore=restore)
        outputs = signature_of(tmp_path / str(restore))(image=images, image_size=[(9, 12)] * 2)
        assert sorted(outputs) == names
        results = [Result(0, {"mask": np.asarray(each)}) for each in outputs["mask"]]
        assert_equal_to_alone(results, [model(each[None], restore=restore) for each in images])
