"""A model that is saved again while it is loaded, and one that is not on the local disk."""

import pickle
import shutil
from uuid import uuid4

import numpy as np
import pytest
import tensorflow as tf

import jupyter_varshape as vs

X = np.array([[1, -1]], "float32")


def save(folder, weight, activation):
    module = tf.Module()
    module.weight = tf.Variable(weight)
    module.serve = tf.function(
        lambda x: {"y": activation(x * module.weight)}, [tf.TensorSpec([None, 2])], autograph=False
    )
    tf.saved_model.save(module, str(folder), module.serve)
    return folder


def save_all(folder):
    save(folder, 5.0, tf.abs)
    return [[5, 5]]


def save_weights(folder):
    tf.train.Checkpoint(weight=tf.Variable(7.0)).write(str(folder / "variables" / "variables"))
    return [[7, 0]]


def result(model):
    return next(iter(model(X).values())).numpy().tolist()


@pytest.fixture
def folder(tmp_path):
    return save(tmp_path / "model" / "1", 2.0, tf.nn.relu)


def test_an_idle_model_does_not_take_another_graphs_weights(folder):
    model = vs.load(folder)
    expected = save_all(folder)
    with pytest.raises(vs.ModelError, match=r"have changed.*reload\(\)"):
        model(X)
    assert result(model.reload()) == expected


@pytest.mark.parametrize("change", [save_all, save_weights])
def test_all_that_comes_of_a_model_is_of_its_version(folder, tmp_path, change):
    model = vs.load(folder)
    assert result(model) == [[2, 0]]
    pickled = pickle.dumps(model)
    assert result(pickle.loads(pickled)) == [[2, 0]]
    expected = change(folder)
    for use in (
        lambda: model.export(tmp_path / "out"),
        lambda: model.tap(model.rows()[-1][0])(X),
        lambda: pickle.loads(pickled),
    ):
        with pytest.raises(vs.ModelError, match="have changed"):
            use()
    assert (result(model), result(model.reload())) == ([[2, 0]], expected)


def test_an_unpickled_model_keeps_to_its_version(folder):
    model = pickle.loads(pickle.dumps(vs.load(folder)))
    expected = save_weights(folder)
    with pytest.raises(vs.ModelError, match="have changed"):
        model(X)
    assert result(model.reload()) == expected


def test_a_copy_of_the_files_is_the_same_version(folder, tmp_path):
    model = vs.load(folder)
    model(X)
    shutil.copytree(folder.rename(tmp_path / "moved"), folder, copy_function=shutil.copyfile)
    assert result(pickle.loads(pickle.dumps(model))) == [[2, 0]]


def test_only_reload_takes_a_later_version_of_a_serving_folder(folder):
    model = vs.load(folder.parent)
    expected = save_all(folder.parent / "2")
    assert result(model) == result(pickle.loads(pickle.dumps(model))) == [[2, 0]]
    assert result(model.reload()) == expected


def test_a_remote_model():
    root = f"ram://{uuid4().hex}"
    tf.io.gfile.makedirs(root)
    save(f"{root}/1", 2.0, tf.nn.relu)
    for path in root, f"{root}/1", f"{root}/1/saved_model.pb":
        assert result(pickle.loads(pickle.dumps(vs.load(path)))) == [[2, 0]]
    with pytest.raises(vs.ModelError, match="does not exist"):
        vs.load(f"{root}/2")
