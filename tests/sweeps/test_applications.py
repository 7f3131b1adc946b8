"""One model of each keras.applications family, exported with open height and width, against real execution.

The whole sweep: pytest tests/sweeps/test_applications.py -m ""
"""

import importlib

import numpy as np
import pytest
import tensorflow as tf
from execution import assert_model_agrees

import jupyter_varshape as vs

QUICK = [("keras", "MobileNet")]
KERAS_3 = """ConvNeXtTiny DenseNet121 EfficientNetB0 EfficientNetV2B0 InceptionResNetV2 InceptionV3
MobileNetV2 MobileNetV3Small NASNetMobile ResNet50 ResNet50V2 VGG16 Xception"""
KERAS_2 = "EfficientNetB0 InceptionV3 MobileNetV2 NASNetMobile RegNetX002"
SLOW = [*(("keras", name) for name in KERAS_3.split()), *(("tf_keras", name) for name in KERAS_2.split())]


def sampled_sizes(model):
    """Both sides of the lowest accepted size, tiny ones, and odd and even ones at random."""
    least = model.sizes("H").above(1) or 32
    edges = [
        (least, least),
        (max(least - 1, 1), least + 40),
        (least + 40, max(least - 1, 1)),
        (1, 1),
        (96, 96),
    ]
    random = np.random.default_rng(0)
    return [
        *edges,
        *random.integers(1, least + 16, (6, 2)).tolist(),
        *random.integers(64, 160, (5, 2)).tolist(),
    ]


def assert_same_layers(model, network, package, **sizes):
    layers = [layer for layer in network.layers[1:] if not isinstance(layer, package.Model)]
    probe = package.Model(network.input, {layer.name: layer.output for layer in layers})
    (shape,) = model.input_shapes(**sizes).values()
    real = {name: tuple(tensor.shape) for name, tensor in probe(tf.zeros(shape)).items()}
    claimed = {row.name: row.shape for row in model.rows(**sizes)}
    # A layer that does nothing at inference, such as dropout, may leave no op behind.
    assert len(real.keys() & claimed.keys()) > 0.8 * len(real)
    assert {name: claimed.get(name, real[name]) for name in real} == real


@pytest.mark.parametrize(
    "package, name", [*QUICK, *(pytest.param(*each, marks=pytest.mark.slow) for each in SLOW)]
)
def test_application(package, name, tmp_path):
    package = importlib.import_module(package)
    package.backend.clear_session()
    network = getattr(package.applications, name)(
        weights=None, include_top=False, input_shape=(None, None, 3), pooling="avg"
    )
    if package.__name__ == "keras":
        network.export(tmp_path, verbose=False)
    else:
        network.save(tmp_path)
    model, loaded = vs.load(tmp_path, "(N, H?, W?, 3)"), tf.saved_model.load(tmp_path)
    assert not [row.name for row in model.rows("op") if "?" in row.formula]

    statuses = {
        (h, w): assert_model_agrees(model, loaded.signatures["serving_default"], N=2, H=h, W=w)
        for h, w in sampled_sizes(model)
    }
    accepted = [size for size, status in statuses.items() if status == "ok"]
    assert bool(accepted) == bool(model.sizes("H"))
    for h, w in accepted[-1:]:
        assert_same_layers(model, network, package, N=2, H=h, W=w)
