import keras
import numpy as np
import pytest
import tensorflow as tf
from pictures import HEIC, picture, save_all
from zoo import OPEN, assert_close, padded, resized

from jupyter_varshape.errors import InputError
from jupyter_varshape.pipeline.dataset import images

SIZES = {"cat/a.png": (8, 9), "cat/b.png": (12, 7), "dog/c.png": (8, 9), "dog/d.png": (8, 9)}


@pytest.fixture
def pixels(tmp_path):
    return list(save_all(tmp_path, SIZES).values())


@pytest.mark.parametrize("batch", [1, None])
def test_each_image_at_its_own_size_in_order(tmp_path, pixels, batch):
    dataset = images(tmp_path, "NCHW", batch)
    assert (dataset.class_names, len(dataset)) == (["cat", "dog"], 4)
    for (image, label), truth, index in zip(dataset, pixels, [0, 0, 1, 1], strict=True):
        np.testing.assert_array_equal(image, truth.transpose(2, 0, 1)[(None,) * (batch or 0)], strict=False)
        assert image.ndim == 3 + (batch or 0) and label.numpy().tolist() == ([index] if batch else index)


def test_larger_batches_group_equal_sizes(tmp_path, pixels):
    found = [(tuple(x.shape), y.numpy().tolist()) for x, y in images(tmp_path, "NCHW", 2)]
    assert found == [((2, 3, 8, 9), [0, 1]), ((1, 3, 12, 7), [0]), ((1, 3, 8, 9), [1])]


def test_padded_batches_give_the_true_sizes(tmp_path, pixels):
    full, short = images(tmp_path, batch=3, pad=True, labels=False)
    assert full["size"].numpy().tolist() == [[8, 9], [12, 7], [8, 9]] and short["image"].shape == (1, 8, 9, 3)
    np.testing.assert_array_equal(full["image"][1], np.pad(pixels[1], [(0, 0), (0, 2), (0, 0)]))


def test_grey_arrays_get_their_channel_axis():
    digits = np.random.default_rng(0).integers(0, 256, (5, 6, 7), dtype=np.uint8)
    dataset = images(digits, "NCHW", 2, labels=np.arange(5))
    assert dataset.element_spec[0].shape.as_list() == [None, 1, 6, 7]
    np.testing.assert_array_equal(np.concatenate([x for x, _ in dataset]), digits[:, None])
    assert [y.numpy().tolist() for _, y in dataset] == [[0, 1], [2, 3], [4]]


def test_grey_files_and_steps(tmp_path, pixels):
    ((batch, _),) = images(tmp_path, "NCHW", 8, color="gray", preprocess="Resize(4, 5) -> ToTensor()")
    assert batch.shape == (4, 1, 4, 5) and 0 < np.max(batch) <= 1


@pytest.mark.parametrize(
    "labels", [[5, 6, 7, 8], dict(zip(SIZES, range(5, 9), strict=True)), lambda key: ord(key[4]) - 92]
)
def test_given_labels(tmp_path, pixels, labels):
    assert [int(y) for _, y in images(tmp_path, batch=None, labels=labels)] == [5, 6, 7, 8]


def test_each_epoch_has_a_new_order_with_labels_attached():
    dataset = images(
        np.arange(20.0).reshape(20, 1, 1) + np.zeros((5, 5)), labels=range(20), shuffle=True, seed=1
    )
    first, second = ([(int(x[0, 0, 0, 0]), int(y[0])) for x, y in dataset] for _ in range(2))
    assert first != second and sorted(first) == sorted(second) == [(n, n) for n in range(20)]


def test_a_stream_loses_nothing_and_a_generator_says_when_it_is_used_up():
    dataset = images(((picture(5 + n % 3, 6), n) for n in range(50)), batch=2, shuffle=True)
    assert sorted(np.concatenate([y for _, y in dataset])) == list(range(50))
    with pytest.raises(tf.errors.OpError, match="only once"):
        list(dataset)


def test_a_bad_file_stops_it_at_once_unless_skipped(tmp_path, pixels):
    (tmp_path / "cat/phone.heic").write_bytes(HEIC)
    with pytest.raises(InputError, match=r"cat/phone\.heic: HEIC.*skip_bad"):
        images(tmp_path)
    with pytest.warns(UserWarning, match="Skipped cat/phone"):
        assert len(list(images(tmp_path, skip_bad=True))) == 4


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"layout": "BCHW"}, "not an image layout"),
        ({"layout": "NHW"}, "no C axis"),
        ({"batch": 0}, "whole number"),
        ({"layout": "HWC", "batch": 2}, "no batch axis"),
        ({"labels": [1, 2]}, "2 labels, but more images"),
        ({"labels": [1, [2, 3], 4, 5]}, "differs in shape"),
        ({"class_names": ["cat"]}, "not in class_names"),
        ({"color": "RGBA"}, "Choose one of"),
    ],
)
def test_bad_options(tmp_path, pixels, options, cause):
    with pytest.raises(InputError, match=cause):
        images(tmp_path, **options)


def test_keras_trains_on_mixed_sizes(tmp_path, pixels):
    layers = keras.layers
    model = keras.Sequential([keras.Input((None, None, 3)), layers.GlobalAveragePooling2D(), layers.Dense(2)])
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(images(tmp_path, batch=2, shuffle=True), epochs=2, verbose=0, shuffle=False)
    assert int(model.optimizer.iterations) == 6


@pytest.mark.parametrize("on_mismatch", [None, "pad"])
def test_a_model_sets_the_layout_the_steps_and_the_sizes(zoo, tmp_path, pixels, on_mismatch):
    model = zoo.load("unet", "(N, C, H?, W?)\npreprocess ToTensor()")
    dataset = images(tmp_path, model=model, on_mismatch=on_mismatch, labels=False)
    sizes = [(8, 16), (16, 8), (8, 16), (8, 16)] if on_mismatch else [(8, 8), (16, 8), (8, 8), (8, 8)]
    for batch, image, size in zip(dataset, pixels, sizes, strict=True):
        fitted = (padded if on_mismatch else resized)(image / 255, *size)
        assert_close(batch[0], fitted.transpose(2, 0, 1))
        assert_close(
            model(batch, preprocess=False)["mask"][0], zoo.alone("unet", fitted)["mask"].transpose(2, 0, 1)
        )


def test_padded_batches_for_a_model_have_an_accepted_size_and_the_true_ones(zoo, tmp_path, pixels):
    (batch,) = images(tmp_path, batch=4, model=zoo.load("unet"), pad=True, labels=False)
    assert batch["size"].numpy().tolist() == list(map(list, SIZES.values()))
    np.testing.assert_array_equal(batch["image"], [padded(image, 16, 16) for image in pixels])


@pytest.mark.parametrize(
    ("spec", "options", "cause"),
    [
        (OPEN, {"on_mismatch": "error"}, "cat/a.png: .*fails"),
        (OPEN, {"layout": "NCHW"}, "Declare those in its spec"),
        ("(1, H?, W?, C)", {"batch": 2}, "must be 1"),
    ],
)
def test_what_a_model_cannot_take_is_refused_at_once(zoo, tmp_path, pixels, spec, options, cause):
    with pytest.raises(InputError, match=cause):
        images(tmp_path, model=zoo.load("unet", spec), **options)
