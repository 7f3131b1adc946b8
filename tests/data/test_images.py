import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from pictures import HEIC, picture, save_all
from zoo import OPEN, assert_close, padded, resized

from jupyter_varshape.data.prepared import is_prepared
from jupyter_varshape.errors import InputError
from jupyter_varshape.pipeline.training.images import images
from jupyter_varshape.spec.steps import ToTensor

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


def test_mixed_sizes_fill_their_batches_in_order(tmp_path, pixels):
    dataset = images(tmp_path, batch=3, mix=True)
    (full, labels), (short, _) = dataset
    assert len(dataset) == 2 and labels.numpy().tolist() == [0, 0, 1] and short.shape == (1, 8, 9, 3)
    np.testing.assert_array_equal(full, [padded(image, 12, 9) for image in pixels[:3]])


@pytest.mark.parametrize("options", [{}, {"labels": False}, {"masks": [np.zeros(s) for s in SIZES.values()]}])
def test_predictions_are_those_of_each_image_alone_in_order(tmp_path, pixels, options):
    mean = keras.Sequential([keras.Input((None, None, 3)), keras.layers.GlobalAveragePooling2D()])
    dataset = images(tmp_path, batch=2, **options)
    assert len(dataset) == 3
    assert_close(mean.predict(dataset, verbose=0), [image.mean((0, 1)) for image in pixels])


def test_keys_let_equal_sizes_gather(tmp_path, pixels):
    found = [keys.numpy().tolist() for *_, keys in images(tmp_path, batch=4, keys=True)]
    assert found == [[b"cat/a.png", b"dog/c.png", b"dog/d.png"], [b"cat/b.png"]]
    assert [(int(y), int(key)) for _, y, key in images(pixels[:2], batch=None, labels=[5, 6], keys=True)] == [
        (5, 0),
        (6, 1),
    ]


@pytest.mark.parametrize(
    "options", [{"shuffle": True}, {"mix": True}, {"labels": range(24), "shuffle": True}]
)
def test_24_sizes_make_3_batches_of_8(options):
    dataset = images([picture(5 + n, 30 - n) for n in range(24)], batch=8, **options)
    assert [len(tf.nest.flatten(each)[0]) for each in dataset] == [8] * len(dataset) == [8] * 3


def test_short_batches_are_explained():
    with pytest.warns(UserWarning, match="24 images make 24 batches.*mix=True"):
        images([picture(5 + n, 6) for n in range(24)], batch=8)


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


def test_labels_from_pandas_go_by_their_index(tmp_path, pixels):
    def found(source, labels):
        return [int(y) for _, y in images(source, batch=None, labels=labels, root=tmp_path)]

    table = pd.DataFrame({"file": list(SIZES), "age": [5, 6, 7, 8]})
    mixed = table.iloc[[2, 0, 3, 1]]
    assert found(tmp_path, mixed.set_index("file")["age"]) == found(tmp_path, table["age"]) == [5, 6, 7, 8]
    assert found(table["file"], mixed["age"]) == found(table, "age") == [5, 6, 7, 8]
    assert found(mixed["file"], mixed["age"]) == found(mixed["file"], table[["age"]]) == [7, 5, 8, 6]
    for source in (tmp_path, pixels):
        with pytest.raises(InputError, match="begins 2, 0, 3, so they may go by it or by their order"):
            found(source, mixed["age"])
    with pytest.raises(InputError, match=r"cat/b\.png has no label"):
        found(tmp_path, table.assign(age=[5, None, 7, 8])["age"])


def test_a_label_keeps_its_digits():
    assert [float(y) for _, y in images([picture()] * 2, batch=None, labels=[2**24 + 1, 0.5])] == [
        2**24 + 1,
        0.5,
    ]


def test_paths_are_never_classes(tmp_path, pixels):
    (tmp_path / "pairs.csv").write_text("cat/a.png,dog/c.png")
    for source in (tmp_path / "pairs.csv", [(tmp_path / "cat/a.png", tmp_path / "dog/c.png")]):
        with pytest.raises(InputError, match="masks=True"):
            images(source)


def test_a_dataset_and_its_batches_tell_which_steps_made_them():
    dataset = images([picture()], labels=[1], preprocess="ToTensor()")
    for derived in (dataset, dataset.take(1).map(lambda x, y: (x, y)).prefetch(1)):
        assert is_prepared(derived, [ToTensor()]) and is_prepared(next(iter(derived))[0], [ToTensor()])
    assert not is_prepared(images([picture()]), [ToTensor()])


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
    assert int(model.optimizer.iterations) == 4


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
