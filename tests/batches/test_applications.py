"""One model of each keras.applications family, on one batch of mixed sizes.

pytest tests/batches/test_applications.py -m slow
"""

import keras
import numpy as np
import pytest
import tensorflow as tf
from batches.alone import assert_equal_to_alone, run_in_one_batch

import jupyter_varshape as vs

FAMILIES = """ConvNeXtTiny DenseNet121 EfficientNetB0 EfficientNetV2B0 InceptionResNetV2 InceptionV3 MobileNet
MobileNetV2 MobileNetV3Small NASNetMobile ResNet50 ResNet50V2 VGG16 Xception"""
SIZES = [(75, 128), (97, 80), (110, 111), (128, 77)]


def calibrate(network, random):
    """Untrained, the outputs are tiny and hardly depend on the input."""
    for layer in network._flatten_layers():
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0
            layer.beta.assign(np.ones(layer.beta.shape))  # without it, rounding grows from layer to layer
        if hasattr(layer, "init_values"):  # ConvNeXt's blocks begin switched off
            layer.gamma.assign(np.full(layer.gamma.shape, 0.2))
    network(random.uniform(0, 255, (4, 128, 128, 3)), training=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES.split())
def test_application(name, tmp_path):
    keras.backend.clear_session()
    keras.utils.set_random_seed(0)
    random = np.random.default_rng(0)
    network = getattr(keras.applications, name)(weights=None, include_top=False, input_shape=(None, None, 3))
    calibrate(network, random)
    network.export(tmp_path, verbose=False)
    model, saved = vs.load(tmp_path, "(N, H?, W?, 3)"), tf.saved_model.load(tmp_path)
    sizes = [model.nearest(H=height, W=width).values() for height, width in SIZES]
    images = [random.uniform(0, 255, (*size, 3)).astype("float32") for size in sizes]
    results, note = run_in_one_batch(model, images)
    assert note is None
    assert_equal_to_alone(
        results, [saved.signatures["serving_default"](tf.constant(x[None])) for x in images]
    )
