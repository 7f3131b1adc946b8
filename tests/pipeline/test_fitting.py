"""Padding and restoring around `tail(same(x))`. `same` changes nothing but needs multiples of 8, so the
truth at any size is `tail(x)`."""

import warnings

import keras
import numpy as np
import pytest
import tensorflow as tf
from zoo import OPEN, assert_close, resized, signature_of

import jupyter_varshape as vs


def same(x):
    mixed = tf.nn.conv2d(x, np.eye(3, dtype="f")[None, None], 1, "SAME")
    return tf.nn.depth_to_space(tf.nn.space_to_depth(mixed, 8), 8)


def load(tails, spec=OPEN, size=None):
    def network(x):
        y = same(x)
        return {name: tail(y) for name, tail in tails.items()}

    signature = [tf.TensorSpec([None, size, size, 3], name="x")]
    return vs.load(tf.function(network, input_signature=signature, autograph=False), spec)


def noise(*shape):
    return np.random.default_rng(0).uniform(1, 2, shape).astype(np.float32)


def every_way(model, folder, images, **options):
    """Each image with its outputs, from a call, from `run` and from an export."""
    model.export(folder / "1", **options)
    exported = signature_of(folder / "1")
    for image, result in zip(images, model.run(images, progress=False, **options), strict=True):
        yield image, model(image, **options)
        yield image, result.outputs
        sizes = [[image.shape[:2]]] if model.analysis.steps else []
        named = dict(zip(["x", "x_size"], [image[None], *sizes], strict=False))
        yield image, {name: rows[0] for name, rows in exported(**named).items()}


EXACT = {
    "flipped": tf.image.flip_left_right,
    "backwards": lambda y: y[:, ::-1],
    "flipped_twice": lambda y: tf.reverse(y[:, ::-1] * 2, [1]),
    "rotated": tf.image.rot90,
    "tiled": lambda y: tf.tile(y, [1, 1, 3, 1]),
    "joined": lambda y: tf.concat([y, 2 * y], 1),
    "mirrored": lambda y: tf.concat([y, y[:, ::-1]], 1),
    "stacked": lambda y: tf.reshape(
        tf.stack([y, -y], 1), [tf.shape(y)[0], 2 * tf.shape(y)[1], tf.shape(y)[2], 3]
    ),
    "repeated": lambda y: tf.repeat(y, 3, 1),
    "thirds": lambda y: y[:, ::3],
    "tenths": lambda y: y[:, ::10, 1::16],
    "pooled": lambda y: tf.nn.max_pool2d(y, 3, 3, "VALID"),
    "quartered": lambda y: tf.nn.max_pool2d(y, 4, 4, "VALID"),
    "first": lambda y: y[:, 0],
    "running": lambda y: tf.cumsum(y, 1),
    "channels": lambda y: tf.nn.softmax(tf.einsum("nhwc,cd->nhwd", y, noise(3, 2))),
}


def test_the_inputs_part_is_kept_wherever_it_ends_up(tmp_path):
    others = {
        "skip": lambda y: (y + same(y))[:, ::3],
    }
    model = load(EXACT | others)
    images = [noise(*size, 3) for size in [(9, 9), (11, 17), (16, 13), (21, 8)]]
    with warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        for image, found in every_way(model, tmp_path, images, on_mismatch="pad"):
            for name, tail in EXACT.items():
                assert_close(found[name], tail(tf.constant(image[None]))[0])
            assert_close(found["skip"], 2 * image[::3])
    assert '"pad" runs it' in str(model.check(H=9, W=9))


DISTORTED = {
    "sum": lambda y: tf.reduce_sum(y + 1, [1, 2]),
    "resize": lambda y: tf.image.resize(y, [12, 16]),
    "gram": lambda y: tf.einsum("nhwc,nhwd->ncd", y + 1, y + 1),
    "attention": lambda y: tf.matmul(tf.matmul(y, y + 1, transpose_b=True), y + 1),
    "contrast": lambda y: tf.image.adjust_contrast(y, 0.5),
    "softmax": lambda y: tf.nn.softmax(y, 1),
    "last": lambda y: y[:, -1],
    "tail": lambda y: y[:, -4:],
    "backward_sum": lambda y: tf.cumsum(y + 1, 1, reverse=True),
    "symmetric": lambda y: y + y[:, ::-1],
    "flipped_stride": lambda y: y[:, ::-1][:, ::3],
    "roll": lambda y: tf.roll(y, 3, 1),
    "by_length": lambda y: y / tf.cast(tf.shape(y)[1], tf.float32),
}


@pytest.mark.parametrize("name", DISTORTED)
def test_a_result_that_padding_changes_is_warned_of(name):
    model, batch = load({"y": DISTORTED[name]}), noise(1, 9, 9, 3)
    with pytest.warns(UserWarning) as said:
        found = model(batch, on_mismatch="pad")["y"]
    assert any('distorts the result. Prefer on_mismatch="resize"' in str(each.message) for each in said)
    truth = DISTORTED[name](tf.constant(batch))
    assert found.shape != truth.shape or not np.allclose(found, truth, atol=1e-3)
    assert '"resize" scales it' in str(model.check(H=9, W=9))


def test_flattening_with_a_hard_coded_width_is_warned_of():
    model = load({"y": lambda y: tf.reshape(y, [-1, 16 * 16 * 3]) @ noise(768, 2)})
    with pytest.warns(UserWarning, match="distorts"):
        found = model(noise(1, 9, 9, 3), on_mismatch="pad")["y"]
    assert found.shape == (1, 2)


@pytest.mark.parametrize("kind", ["forward", "final", "both"])
def test_a_recurrence_is_warned_of_just_if_padding_changes_it(kind, recwarn):
    layer = keras.layers.LSTM(3, return_sequences=kind != "final", bias_initializer="ones")
    network = keras.Sequential(
        [keras.Input((None, 4)), keras.layers.Bidirectional(layer) if kind == "both" else layer]
    )
    batch = noise(1, 9, 4)
    (found,) = vs.load(network, "(N, T?, C)\nwhere T % 8 == 0")(batch, on_mismatch="pad").values()
    is_warned = any("distorts" in str(each.message) for each in recwarn)
    assert is_warned == (not np.allclose(found, network(batch), atol=1e-5)) == (kind != "forward")


def test_the_maps_of_a_fixed_model_are_restored_in_any_layout(tmp_path):
    tails = {
        "classes": lambda y: tf.argmax(y, -1),
        "plane": lambda y: y[..., 0],
        "first": lambda y: tf.transpose(y, [0, 3, 1, 2]),
        "profile": lambda y: tf.reduce_sum(tf.tile(y[..., :1], [1, 1, 1, 16]), 1),
    }
    model = load(tails, "preprocess Resize(16, 16)", 16)
    for image, found in every_way(model, tmp_path, [noise(21, 30, 3)], restore=True):
        small = resized(image, 16, 16)
        classes = tf.image.resize(small.argmax(-1)[..., None], [21, 30], "nearest")[..., 0]
        np.testing.assert_array_equal(found["classes"], classes)
        assert_close(found["plane"], resized(small, 21, 30)[..., 0])
        assert_close(found["first"], resized(small, 21, 30).transpose(2, 0, 1))
        assert found["profile"].shape == (16, 16)


@pytest.mark.parametrize("on_mismatch", ["pad", "resize"])
def test_only_what_was_resized_is_restored(tmp_path, on_mismatch):
    tails = {"doubled": lambda y: tf.repeat(tf.repeat(y, 2, 1), 2, 2), "inner": lambda y: y[:, 4:-4, 4:-4]}
    images = [noise(16, 24, 3), noise(15, 23, 3)]
    for image, found in every_way(load(tails), tmp_path, images, on_mismatch=on_mismatch, restore=True):
        for name, tail in tails.items():
            if on_mismatch == "resize" and image is images[1]:
                assert_close(found[name], resized(tail(resized(image, 16, 24)[None])[0], 15, 23))
            else:
                assert_close(found[name], tail(image[None])[0])
