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
MobileNetV2 MobileNetV3Small ResNet50 ResNet50V2 VGG16 Xception"""
SPEC = "(N, H?, W?, 3)"
SIZES = [(75, 128), (97, 80), (110, 111), (128, 77)]


def images_of(sizes):
    random = np.random.default_rng(0)
    return [random.uniform(0, 255, (*size, 3)).astype("float32") for size in sizes]


def calibrated(name, size=(None, None)):
    """Untrained, the outputs are tiny and hardly depend on the input."""
    keras.backend.clear_session()
    keras.utils.set_random_seed(0)
    network = getattr(keras.applications, name)(weights=None, include_top=False, input_shape=(*size, 3))
    for layer in network._flatten_layers():
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0
            layer.beta.assign(np.ones(layer.beta.shape))  # without it, rounding grows from layer to layer
        if hasattr(layer, "init_values"):  # ConvNeXt's blocks begin switched off
            layer.gamma.assign(np.full(layer.gamma.shape, 0.2))
    network(np.stack(images_of([(128, 128)] * 4)), training=True)
    return network


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES.split())
def test_application(name, tmp_path):
    calibrated(name).export(tmp_path, verbose=False)
    model, saved = vs.load(tmp_path, SPEC), tf.saved_model.load(tmp_path)
    images = images_of(model.nearest(H=height, W=width).values() for height, width in SIZES)
    results, note = run_in_one_batch(model, images)
    assert note is None
    assert_equal_to_alone(
        results, [saved.signatures["serving_default"](tf.constant(x[None])) for x in images]
    )


@pytest.mark.slow
def test_nasnet(tmp_path):
    """Keras builds it rightly only for a fixed size, so each image has a twin built for it."""
    network, images = calibrated("NASNetMobile", (128, 128)), images_of([(64, 128), (96, 64)])
    network.export(tmp_path, verbose=False)
    results, note = run_in_one_batch(vs.load(tmp_path, SPEC), images)
    assert note is None
    for result, image in zip(results, images, strict=True):
        twin = keras.applications.NASNetMobile(weights=None, include_top=False, input_shape=image.shape)
        twin.set_weights(network.get_weights())
        assert_equal_to_alone([result], [{"output_0": twin(image[None])}])
