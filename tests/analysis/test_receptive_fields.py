"""Receptive fields against the published ones, and against where impulses reach."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import jupyter_varshape as vs


# Araujo, Norris and Sim, "Computing Receptive Fields of Convolutional Neural Networks", Distill, 2019.
@pytest.mark.parametrize("name, size", [("VGG16", 212), ("ResNet50", 483), ("InceptionV3", 1311)])
def test_the_published_fields(name, size):
    model = vs.load(getattr(keras.applications, name)(weights=None, include_top=False), "(N, H?, W?, 3)")
    fields = model.receptive_field()
    assert {axis: (each.size, each.stride) for axis, each in fields.items()} == dict.fromkeys(
        "HW", (size, 32)
    )
    assert model.table()["receptive_field"].iloc[-1] == (size, size)


def positive(kind, rank, *args, **options):
    layer = getattr(layers, kind.format(f"{rank}D"))
    return layer(1, *args, kernel_initializer="ones", **options)


def unet(rank, up, x):
    skips, pool = [], getattr(layers, f"AveragePooling{rank}D")
    for _ in range(2):
        skips.append(x := positive("Conv{}", rank, 3, padding="same")(x))
        x = pool(2)(x)
    for skip in skips[::-1]:
        x = positive("Conv{}", rank, 3, padding="same")(layers.Concatenate()([up(rank)(x), skip]))
    return x


def atrous(rank, x):
    kernel = np.ones([3] * rank + [1, 1], "f")
    convolve = lambda y, *_: tf.nn.convolution(y, kernel, padding="VALID")  # noqa: E731
    return layers.Lambda(lambda y: tf.nn.with_space_to_batch(y, [3] * rank, "SAME", convolve, [3] * rank))(x)


NETWORKS = {
    "upsampling": lambda rank, x: unet(rank, lambda r: getattr(layers, f"UpSampling{r}D")(2), x),
    "transposed": lambda rank, x: unet(rank, lambda r: positive("Conv{}Transpose", r, 3, 2, "same"), x),
    "dilated": lambda rank, x: positive("Conv{}", rank, 3, dilation_rate=4)(
        positive("Conv{}", rank, 4, 3)(x)
    ),
    "atrous": lambda rank, x: positive("Conv{}", rank, 2, 2)(atrous(rank, x)),
    "bilinear": lambda rank, x: unet(rank, lambda _: layers.UpSampling2D(2, interpolation="bilinear"), x),
    "enlarged": lambda rank, x: positive("Conv{}Transpose", rank, 5, 2)(positive("Conv{}", rank, 3)(x)),
}


def measured(network, shape):
    """The widest stretch of the first axis whose impulses reach one output in the middle."""
    impulses = np.eye(shape[0], dtype="f").reshape(shape[0], shape[0], *[1] * len(shape[1:])) * np.ones(
        shape, "f"
    )
    y = network(impulses).numpy()
    reached = [
        np.flatnonzero(y[:, y.shape[1] // 2 + place].reshape(shape[0], -1).any(1)) for place in range(-2, 2)
    ]
    return max(each[-1] - each[0] + 1 for each in reached)


@pytest.mark.parametrize(
    "name, rank", [(name, rank) for name in NETWORKS for rank in (1, 2, 3) if name != "bilinear" or rank == 2]
)
def test_a_field_is_what_impulses_reach(name, rank):
    inputs = keras.Input([None] * rank + [1])
    network = keras.Model(inputs, NETWORKS[name](rank, inputs))
    field, *_ = vs.load(network).receptive_field().values()
    assert field.size == measured(network, (72, *[28 if name == "dilated" else 8] * (rank - 1), 1))
    assert field.stride == {"dilated": 3, "atrous": 2, "enlarged": 0.5}.get(name, 1)


def test_frames_of_a_waveform():
    stft = tf.function(
        lambda x: tf.abs(tf.signal.stft(x, 400, 160)), input_signature=[tf.TensorSpec([None, None])]
    )
    field = vs.load(stft, "(N, T?)").receptive_field()["T"]
    assert (field.size, field.stride) == (400, 160)


def test_the_layer_that_reads_everything_is_named():
    inputs = keras.Input((None, None, 3))
    early = layers.Conv2D(2, 3, name="early")(inputs)
    gate = layers.GlobalAveragePooling2D(keepdims=True, name="squeeze")(early)
    model = vs.load(keras.Model(inputs, layers.Conv2D(2, 3, name="late")(early * gate)))
    assert [(each.size, each.layer) for each in model.receptive_field().values()] == [(None, "squeeze")] * 2
    assert model.receptive_field("early")["W"].size == 3
    assert list(model.table().set_index("name")["receptive_field"][["early", "late"]]) == [
        (3, 3),
        (None, None),
    ]
    with pytest.raises(vs.InputError, match="no layer 'erly'"):
        model.receptive_field("erly")


def test_a_fixed_model_has_fields_wider_than_its_input():
    stack = [layers.Conv2D(1, 7, 2, "same") for _ in range(3)]
    model = vs.load(keras.Sequential([keras.Input((16, 16, 1)), *stack]))
    assert (model.receptive_field()["H"].size, model.receptive_field()["H"].stride) == (43, 8)
