import importlib

import numpy as np
import pytest
import tensorflow as tf
from rewrite.twins import assert_close, assert_same, export, keras_twins, noise, only

import jupyter_varshape as vs


@pytest.fixture(params=["keras", "tf_keras"])
def keras(request):
    module = importlib.import_module(request.param)
    module.backend.clear_session()
    return module


def unet(up):
    def build(layers, x):
        skips = []
        for _ in range(2):
            skips.append(x := layers.Conv2D(32, 3, padding="same", activation="tanh")(x))
            x = layers.MaxPooling2D()(x)
        for level, skip in enumerate(reversed(skips)):
            x = layers.Concatenate()([up(layers, f"rise{level}")(x), skip])
            x = layers.Conv2D(16, 3, padding="same", activation="tanh")(x)
        return x

    return build


def pyramid(layers, x):
    maps = [x := layers.Conv2D(8, 3, 2, "same", activation="tanh")(x) for _ in range(3)]
    for lateral in maps[1::-1]:
        x = layers.Add()([layers.UpSampling2D()(x), layers.Conv2D(8, 1)(lateral)])
    return x


def dilated(layers, x):
    x = layers.Conv2D(4, 3, 2, "same")(x)
    x = layers.Conv2D(4, 3, padding="same", dilation_rate=3)(x)
    x = layers.DepthwiseConv2D(3, padding="same", dilation_rate=2)(x)
    return layers.SeparableConv2D(4, 3, dilation_rate=(2, 3))(x)


def squeeze_and_excite(layers, x):
    x = layers.Conv2D(32, 3, padding="same")(x)
    gate = layers.Reshape((1, 1, 32))(layers.GlobalAveragePooling2D()(x))
    return layers.Multiply()([x, layers.Dense(32, "sigmoid")(gate)])


def explicit_padding(layers, x):
    x = layers.Conv2D(4, 3, 2)(layers.ZeroPadding2D(((0, 1), (2, 1)))(x))
    return layers.Cropping2D(((1, 2), (0, 3)))(x)


def autoencoder(layers, x):
    x = layers.Conv2D(4, 3, 2, "same")(layers.Conv2D(4, 3, 2)(x))
    x = layers.UpSampling2D(interpolation="bilinear")(x)
    return layers.Conv2DTranspose(2, 5, 2)(x)


def resized_at_the_front(layers, x):
    return layers.Conv2D(4, 3, 2)(layers.Resizing(64, 64)(x))


def tokens_and_norms(layers, x):
    x = layers.GroupNormalization(4)(layers.Conv2D(32, 8, 8)(x))
    x = layers.Reshape((x.shape[1] * x.shape[2] if x.shape[1] else -1, 32))(x)
    return layers.LayerNormalization()(layers.Dense(32)(x))


IMAGES = {
    "transposed": unet(lambda layers, name: layers.Conv2DTranspose(16, 3, 2, "same", name=name)),
    "nearest": unet(lambda layers, name: layers.UpSampling2D(name=name)),
    "bilinear": unet(lambda layers, name: layers.UpSampling2D(interpolation="bilinear", name=name)),
    **{
        build.__name__: build
        for build in (
            pyramid,
            dilated,
            squeeze_and_excite,
            explicit_padding,
            autoencoder,
            tokens_and_norms,
            resized_at_the_front,
        )
    },
}


@pytest.mark.parametrize("name", IMAGES)
def test_a_reshaped_export_is_its_open_twin(keras, name, tmp_path):
    saved = (1, 32, 32, 3)
    path, twin = keras_twins(keras, IMAGES[name], saved, (None, None, None, 3), tmp_path / "model")
    model = vs.load(path, "(N?, H?, W?, 3)", policy="generic")
    assert_same(model, twin, [saved, (3, 48, 24, 3), (2, 16, 64, 3)])


def recurrent(layers, x):
    x = layers.Bidirectional(layers.GRU(4, return_sequences=True))(x)
    x = layers.Conv1D(5, 2, padding="causal", dilation_rate=2)(x)
    return layers.LSTM(5)(x)


def attention(layers, x):
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(5, 5)(x, x))
    return layers.Dense(5)(x)


def masked(layers, x):
    x = layers.SimpleRNN(5, return_sequences=True, go_backwards=True)(layers.Masking()(x))
    return layers.GRU(5)(x)


def stretched(layers, x):
    x = layers.Conv1DTranspose(5, 2, 2)(layers.UpSampling1D(3)(x))
    return layers.MultiHeadAttention(2, 4)(x, x, use_causal_mask=True)


@pytest.mark.parametrize("batch", [1, 5])
@pytest.mark.parametrize("build", [recurrent, attention, masked, stretched])
def test_a_sequence_model_takes_other_lengths_and_batches(keras, build, batch, tmp_path):
    saved = (batch, 5, 5)
    path, twin = keras_twins(keras, build, saved, (None, None, 5), tmp_path / "model")
    assert_same(vs.load(path, "(N?, T?, 5)", policy="generic"), twin, [saved, (3, 10, 5), (1, 2, 5)])


def two_norms(layers, x):
    return layers.LayerNormalization()(layers.GroupNormalization(2)(x))


def test_freeing_the_batch_mixes_no_samples(keras, tmp_path):
    path, twin = keras_twins(keras, two_norms, (1, 6, 8), (None, 6, 8), tmp_path / "model")
    assert_same(vs.load(path, "(N?, 6, 8)"), twin, [(3, 6, 8)])


def test_a_convolutional_lstm(keras, tmp_path):
    def build(layers, x):
        return layers.ConvLSTM2D(4, 3, return_sequences=True)(x)

    path, twin = keras_twins(keras, build, (1, 4, 8, 8, 2), (None, None, 9, 12, 2), tmp_path / "model")
    assert_same(vs.load(path, "(N?, T?, H?, W?, 2)"), twin, [(2, 3, 9, 12, 2)])


def test_a_centre_crop_stays_in_the_centre():
    module = importlib.import_module("keras")
    model = vs.load(
        module.Sequential([module.Input((16, 16, 3)), module.layers.CenterCrop(8, 6)]), "(N, H?, W?, 3)"
    )
    assert_same(model, module.layers.CenterCrop(8, 6), [(2, 16, 16, 3), (1, 25, 32, 3)])
    assert not model.accepts(H=7, W=16)


def test_a_streaming_model_saved_at_one_step(keras, tmp_path):
    def build(layers, x):
        return layers.LSTM(4)(layers.GRU(4, return_sequences=True)(x))

    path, twin = keras_twins(keras, build, (1, 1, 3), (None, None, 3), tmp_path / "model")
    assert_same(vs.load(path, "(N?, T?, 3)", policy="generic"), twin, [(1, 1, 3), (2, 7, 3)])


def test_a_time_major_input(keras, tmp_path):
    def build(layers, x):
        swap = lambda: layers.Lambda(lambda t: tf.transpose(t, [1, 0, 2]), lambda s: (s[1], s[0], s[2]))  # noqa: E731
        return swap()(layers.LSTM(4, return_sequences=True)(swap()(x)))

    path, twin = keras_twins(keras, build, (6, 1, 3), (None, None, 3), tmp_path / "model")
    model = vs.load(path, "(T?, N?, 3)", policy="generic")
    assert_same(model, twin, [(6, 1, 3), (9, 4, 3), (1, 6, 3)])


def calibrated(model):
    """Untrained, batch norm lets the outputs fade to nothing, and ConvNeXt's blocks are scaled away."""
    for layer in model.layers:
        if hasattr(layer, "momentum"):
            layer.momentum = 0.0
            # With Keras's own start, ResNet50 turns the last bit of its input into 1e-4 of its output.
            layer.gamma.assign(0.5 + 0.1 * noise(tuple(layer.gamma.shape)))
            layer.beta.assign(0.5 + 0.2 * noise(tuple(layer.beta.shape)))
        elif "layer_scale" in layer.name:
            layer.set_weights([np.full_like(layer.get_weights()[0], 0.3)])
    model(60 * noise((8, 224, 224, 3)), training=True)
    return model


@pytest.mark.slow
@pytest.mark.parametrize("name", ["MobileNetV2", "ResNet50", "EfficientNetB0", "ConvNeXtTiny"])
def test_a_published_architecture_saved_at_224(keras, name, tmp_path):
    def built(size):
        keras.backend.clear_session()
        return getattr(keras.applications, name)(weights=None, include_top=False, input_shape=(size, size, 3))

    twin, fixed = calibrated(built(None)), built(224)
    fixed.set_weights(twin.get_weights())
    path = export(fixed, (1, 224, 224, 3), tmp_path / "model")
    model = vs.load(path, "(N?, H?, W?, 3)", policy="generic")
    for shape in (1, 224, 224, 3), (2, 96, 160, 3), (1, 251, 131, 3):
        x = 60 * noise(shape)
        assert_close(only(model(x)), twin(x, training=False))
