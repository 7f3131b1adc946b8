"""Shallow models of many families, whose peaks are those of deep ones. Give a folder and names to export."""

import sys

import keras
import numpy as np
import tensorflow as tf
from keras import layers, ops


def image(channels=3):
    return keras.Input((None, None, channels))


def normed(x, depth, window=3, stride=1, activation="relu"):
    x = layers.Conv2D(depth, window, stride, "same", use_bias=False)(x)
    return layers.Activation(activation)(layers.BatchNormalization()(x))


def cut(name, layer):
    """A keras.applications model up to a layer."""
    whole = getattr(keras.applications, name)(weights=None, include_top=False, input_shape=(None, None, 3))
    return whole.input, layers.GlobalAveragePooling2D()(whole.get_layer(layer).output)


def unet():
    x = given = image()
    skips = []
    for depth in 16, 32:
        for _ in range(2):
            x = layers.Conv2D(depth, 3, padding="same", activation="relu")(x)
        skips.append(x)
        x = layers.MaxPooling2D()(x)
    x = layers.Conv2D(64, 3, padding="same", activation="relu")(x)
    for depth in 32, 16:
        x = layers.Concatenate()([layers.Conv2DTranspose(depth, 2, 2)(x), skips.pop()])
        x = layers.Conv2D(depth, 3, padding="same", activation="relu")(x)
    return given, layers.Conv2D(2, 1, activation="softmax")(x)


def resnet():
    return cut("ResNet50", "conv3_block1_out")


def mobilenet():
    return cut("MobileNetV2", "block_3_project_BN")


def efficientnet():
    return cut("EfficientNetB0", "block2b_add")


def densenet():
    return cut("DenseNet121", "pool2_pool")


def convnext():
    return cut("ConvNeXtTiny", "convnext_tiny_stage_0_block_2_identity")


def transformer():
    given = keras.Input((None, 32))
    x = layers.Dense(64)(given)
    for _ in range(2):
        y = layers.LayerNormalization()(x)
        x = x + layers.MultiHeadAttention(4, 16)(y, y)
        x = x + layers.Dense(64)(layers.Dense(256, "gelu")(layers.LayerNormalization()(x)))
    return given, x


def volume():
    given = keras.Input((None, None, None, 1))
    skip = layers.Conv3D(8, 3, padding="same", activation="relu")(given)
    x = layers.Conv3D(16, 3, padding="same", activation="relu")(layers.MaxPooling3D()(skip))
    x = layers.Concatenate()([layers.Conv3DTranspose(8, 2, 2)(x), skip])
    return given, layers.Conv3D(2, 1, activation="sigmoid")(x)


def stft():
    given = keras.Input((None,))
    mel = tf.signal.linear_to_mel_weight_matrix(64, 257, 16000).numpy()

    def features(wave):
        return tf.math.log(tf.abs(tf.signal.stft(wave, 400, 160, 512)) @ mel + 1e-3)

    x = layers.Lambda(features, output_shape=(None, 64))(given)
    return given, layers.Conv1D(8, 3, 2)(layers.Conv1D(32, 3, activation="relu")(x))


def superresolution():
    given = image()
    x = first = layers.Conv2D(32, 3, padding="same")(given)
    for _ in range(2):
        x = x + 0.1 * layers.Conv2D(32, 3, padding="same")(
            layers.Conv2D(32, 3, 1, "same", activation="relu")(x)
        )
    x = layers.Conv2D(64, 3, padding="same")(x + first)
    x = layers.Lambda(lambda maps: tf.nn.depth_to_space(maps, 2), output_shape=(None, None, 16))(x)
    return given, layers.Conv2D(3, 3, padding="same")(x)


def inception():
    return cut("InceptionV3", "mixed0")


def xception():
    return cut("Xception", "block3_pool")


def vgg():
    return cut("VGG16", "block1_pool")


def deeplab():
    given = image()
    x = normed(normed(given, 32, stride=2), 32)
    rates = [layers.Conv2D(16, 3, padding="same", dilation_rate=rate)(x) for rate in (1, 6, 12)]
    x = normed(layers.Concatenate()(rates), 21, 1)
    return given, ops.argmax(layers.UpSampling2D(interpolation="bilinear")(x), -1)


def style_transfer():
    x = given = image()
    for depth, stride in (16, 1), (32, 2):
        x = ops.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)], "reflect")
        x = layers.ReLU()(layers.GroupNormalization(-1)(layers.Conv2D(depth, 3, stride)(x)))
    return given, layers.Conv2D(3, 3, padding="same", activation="tanh")(layers.UpSampling2D()(x))


def wavenet():
    given = keras.Input((None, 1))
    x = layers.Conv1D(16, 1)(given)
    for rate in 1, 2, 4:
        gates = [
            layers.Conv1D(16, 2, 1, "causal", dilation_rate=rate, activation=a)(x)
            for a in ("tanh", "sigmoid")
        ]
        x = x + layers.Conv1D(16, 1)(gates[0] * gates[1])
    return given, layers.Conv1D(1, 1)(x)


def padded_resnet():
    """As converters write one: each convolution after a Pad of its own."""

    def padded(x, activation=None):
        return layers.Conv2D(24, 3, activation=activation)(layers.ZeroPadding2D()(x))

    given = image()
    x = padded(given, "relu")
    for _ in range(2):
        x = layers.ReLU()(x + padded(padded(x, "relu")))
    return given, layers.GlobalMaxPooling2D()(x)


def mobilenet_v3():
    return cut("MobileNetV3Small", "expanded_conv_3_project_bn")


def efficientnet_v2():
    return cut("EfficientNetV2B0", "block3a_project_bn")


def resnet_v2():
    return cut("ResNet50V2", "conv2_block3_out")


def inception_resnet():
    return cut("InceptionResNetV2", "block35_1_ac")


def generator():
    x = given = image()
    for depth in 32, 64:
        x = layers.LeakyReLU()(layers.Conv2D(depth, 4, 2, "same")(x))
    x = layers.ReLU()(layers.BatchNormalization()(layers.Conv2DTranspose(32, 4, 2, "same")(x)))
    return given, layers.Conv2DTranspose(3, 4, 2, "same", activation="tanh")(x)


def pyramid():
    given = image()
    levels = [normed(given, 32, stride=2)]
    for depth in 64, 128:
        levels.append(normed(levels[-1], depth, stride=2, activation="silu"))
    merged = [layers.Conv2D(48, 1)(levels.pop())]
    while levels:
        merged.append(layers.Conv2D(48, 1)(levels.pop()) + layers.UpSampling2D()(merged[-1]))
    return given, [layers.SeparableConv2D(12, 3, padding="same")(level) for level in merged]


def resnext():
    given = image()
    x = normed(given, 64, stride=2)
    y = layers.Conv2D(64, 3, padding="same", groups=8, activation="relu")(normed(x, 64, 1))
    return given, layers.GlobalAveragePooling2D()(x + normed(y, 64, 1))


def vision_transformer():
    given = image()
    x = layers.Reshape((-1, 48))(layers.Conv2D(48, 8, 8)(given))
    for _ in range(2):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(3, 16)(x, x))
    return given, layers.GlobalAveragePooling1D()(x)


def nasnet():
    return cut("NASNetMobile", "reduction_concat_stem_1")


def volume_residual():
    given = keras.Input((None, None, None, 2))
    x = layers.Conv3D(12, 3, 2, "same")(given)
    y = layers.Conv3D(12, 3, padding="same")(layers.ReLU()(layers.GroupNormalization(3)(x)))
    return given, layers.Conv3D(4, 1, activation="softmax")(layers.UpSampling3D()(x + y))


def mixer():
    given = image()
    x = layers.Conv2D(64, 4, 4)(given)
    for _ in range(2):
        x = x + layers.BatchNormalization()(layers.DepthwiseConv2D(5, padding="same", activation="gelu")(x))
        x = layers.BatchNormalization()(layers.Conv2D(64, 1, activation="gelu")(x))
    return given, layers.Dense(10)(layers.GlobalAveragePooling2D()(x))


def export(name, path):
    keras.utils.set_random_seed(0)
    given, made = globals()[name]()
    model = keras.Model(given, made)
    # Fresh biases and batch norms do nothing, and would be optimised away.
    for weight in model.weights:
        weight.assign(weight + np.random.uniform(0.01, 0.02, weight.shape).astype(weight.dtype))
    model.export(path, verbose=False, input_signature=[tf.TensorSpec(given.shape, name="x")])


if __name__ == "__main__":
    for name in sys.argv[2:]:
        export(name, f"{sys.argv[1]}/{name}")
