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


def flat(y):
    return tf.reshape(y, [tf.shape(y)[0], -1, 3])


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
    "in_a_loop": lambda y: tf.map_fn(tf.image.flip_left_right, y),
    "anchors": lambda y: tf.concat([flat(y), flat(y[:, ::2, ::2])], 1),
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
    "same_pool": lambda y: tf.nn.max_pool2d(y, 3, 3, "SAME"),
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


def bordered(array, margin):
    return np.pad(array, [(margin, margin), (margin, margin), (0, 0)])


@pytest.mark.parametrize("on_mismatch", ["pad", "resize"])
def test_each_value_is_restored_to_its_place_whether_or_not_it_was_resized(tmp_path, on_mismatch):
    tails = {
        "halved": lambda y: tf.nn.avg_pool2d(y, 2, 2, "VALID"),
        "inner": lambda y: y[:, 4:-4, 4:-4],
        "flipped": lambda y: y[:, ::-1],
    }
    images = [noise(16, 24, 3), noise(14, 22, 3)]
    for image, found in every_way(load(tails), tmp_path, images, on_mismatch=on_mismatch, restore=True):
        size, fed = image.shape[:2], resized(image, 16, 24) if on_mismatch == "resize" else image
        assert_close(found["halved"], resized(tails["halved"](fed[None])[0], *size))
        assert_close(found["flipped"], resized(fed, *size))
        if fed.shape == image.shape:
            assert_close(found["inner"], bordered(image[4:-4, 4:-4], 4))
        else:  # 4 of 16 rows are 3.5 of 14, and 4 of 24 columns 3.67 of 22
            assert not np.any(found["inner"][:3]) and not np.any(found["inner"][:, -4:])
            assert_close(found["inner"][5:-5, 5:-5], resized(fed, *size)[5:-5, 5:-5])


@pytest.mark.parametrize(
    ("tail", "steps", "size", "rows"),
    [
        (lambda y: tf.image.resize_with_pad(y, 64, 64), "", (40, 160), range(10)),
        (lambda y: y[:, 12:-12, 12:-12], "preprocess Resize(64, 64)", (128, 128), range(32, 36)),
    ],
)
def test_marked_rows_come_back_where_they_were(tail, steps, size, rows):
    image = np.zeros((*size, 3), np.float32)
    image[list(rows)] = 1
    found = load({"y": tail}, f"{OPEN}\n{steps}")(image, restore=True)["y"].numpy()
    assert found.shape == image.shape and list(np.flatnonzero(found[:, size[1] // 2, 0] > 0.5)) == list(rows)


def test_an_output_that_cannot_be_restored_is_named():
    tails = {"swapped": lambda y: tf.concat([y[:, 4:], y[:, :4]], 1), "plain": lambda y: y * 2}
    with pytest.warns(UserWarning, match="leaves swapped as the network gives it") as said:
        found = load(tails)(noise(14, 22, 3), on_mismatch="resize", restore=True)
    assert len(said) == 1
    assert (found["swapped"].shape, found["plain"].shape) == ((16, 24, 3), (14, 22, 3))


def test_frames_of_a_clip_are_restored_to_its_samples():
    frames = tf.function(lambda x: tf.nn.max_pool1d(x, 4, 4, "VALID") > 0, [tf.TensorSpec([None, None, 1])])
    clip = np.repeat([0.0, 1, 0, 1, 1], 4)[:-1, None]
    (found,) = vs.load(frames, "(N, T?, C)")(clip, restore=True).values()
    assert found.numpy()[:, 0].tolist() == [*(clip[:16, 0] > 0), False, False, False]
