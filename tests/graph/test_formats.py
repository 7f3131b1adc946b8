"""Keras 2's files, SavedModels without a signature, and the rarer forms of a graph."""

import json
import sys

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format

import jupyter_varshape as vs

X = np.random.default_rng(0).normal(size=(2, 6, 10, 1)).astype("float32")


def assert_gives(model, x, expected):
    [found] = model(x).values()
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.fixture(scope="module")
def keras2():
    return pytest.importorskip("tf_keras")


def small(library, side=None):
    image = library.Input((side, side, 1))
    return library.Model(image, library.layers.Conv2DTranspose(1, 2, 2, activation="swish")(image) * 2)


@pytest.mark.parametrize("name", ["m.h5", "m.hdf5", "m.keras", "old.keras"])
def test_files_of_keras_2_load_and_are_freed(keras2, tmp_path, name):
    fixed, free = small(keras2, 8), small(keras2)
    free.set_weights(fixed.get_weights())
    fixed.save(saved := tmp_path / name.replace("old.keras", "old.h5"))
    assert_gives(vs.load(saved.rename(tmp_path / name), "(N, H?, W?, 1)"), X, free(X))


def test_an_h5_file_of_keras_3_from_a_remote_place(tmp_path):
    network = keras.Sequential([keras.Input((None, None, 1)), keras.layers.Conv2D(2, 3)])
    network.save(tmp_path / "m.h5")
    tf.io.gfile.copy(str(tmp_path / "m.h5"), remote := f"ram://{tmp_path.name}/m.h5")
    assert_gives(vs.load(remote), X, network(X))


def test_the_missing_extra_is_named(keras2, tmp_path, monkeypatch):
    small(keras2).save(tmp_path / "m.h5")
    monkeypatch.setitem(sys.modules, "tf_keras", None)
    with pytest.raises(vs.ModelError, match=r"jupyter_varshape\[keras2\]"):
        vs.load(tmp_path / "m.h5")


@pytest.mark.parametrize("name", ["m.h5", "m.keras"])
def test_a_lambda_is_refused_before_it_runs(keras2, tmp_path, capsys, name):
    inner = keras2.Sequential([keras2.layers.Lambda(lambda x: print("ran") or x, name="mine")])
    keras2.Sequential([keras2.Input((3,)), inner]).save(tmp_path / name)
    capsys.readouterr()
    with pytest.raises(vs.ModelError, match=r"Lambda layer, 'mine'.*tf_keras.models.load_model"):
        vs.load(tmp_path / name)
    assert "ran" not in capsys.readouterr().out


@pytest.mark.parametrize("function", ["io.write_file", "io.gfile.remove", "load_op_library", "print"])
def test_a_layer_that_calls_more_than_an_op_is_refused(keras2, tmp_path, function):
    small(keras2).save(tmp_path / "m.h5")
    with h5py.File(tmp_path / "m.h5", "r+") as file:
        config = json.loads(file.attrs["model_config"])
        config["config"]["layers"][-1]["config"]["function"] = function
        file.attrs["model_config"] = json.dumps(config)
    with pytest.raises(vs.ModelError, match=f"calls '{function}'"):
        vs.load(tmp_path / "m.h5")


def test_files_that_hold_no_model(keras2, tmp_path):
    small(keras2).save_weights(tmp_path / "weights.h5")
    (tmp_path / "short.h5").write_bytes((tmp_path / "weights.h5").read_bytes()[:900])
    for name, message in ("weights.h5", "weights but no model"), ("short.h5", "cut short"):
        with pytest.raises(vs.ModelError, match=message):
            vs.load(tmp_path / name)


class Hub(tf.Module):
    def __init__(self):
        self.kernel, self.shift = tf.Variable(tf.ones([3, 3, 1, 1])), tf.constant(np.arange(200.0), "float32")
        self.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [3.0]), 0)

    def compute(self, images, training=False, momentum=0.5):
        y = tf.nn.conv2d(images, self.kernel, 1, "SAME") * self.table.lookup(tf.constant("a"))
        y = tf.reshape(y, [-1, *images.shape[1:]]) + tf.reduce_max(self.shift) * momentum
        return -y if training else y


def save_without_signature(folder, sides):
    module = Hub()
    module.__call__ = tf.function(module.compute, autograph=False)
    for side in sides:
        for training in True, False:
            module.__call__.get_concrete_function(
                tf.TensorSpec([None, side, side, 1]), training, tf.TensorSpec([])
            )
    tf.saved_model.save(module, str(folder), signatures={})
    return module


def test_a_model_without_a_signature_loads_and_is_freed(tmp_path):
    expected = save_without_signature(tmp_path, [8]).compute(X)
    loaded = tf.saved_model.load(str(tmp_path))
    for given in tmp_path, loaded, loaded.__call__:
        model = vs.load(given, "(N, H?, W?, 1)")
        assert list(model.inputs) == ["images"]
        assert_gives(model, X, expected)


def test_a_choice_of_traces_is_not_guessed(tmp_path):
    save_without_signature(tmp_path, [8, 16])
    with pytest.raises(vs.ModelError, match="has 2 traces"):
        vs.load(tmp_path)


def test_a_sparse_output_can_be_left_out(tmp_path):
    function = tf.function(
        lambda x: {"dense": x * 2, "sparse": tf.sparse.from_dense(x)}, [tf.TensorSpec([None])]
    )
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = tf.compat.v1.placeholder("float32", [None])
        tf.compat.v1.saved_model.simple_save(session, str(tmp_path), {"x": x}, function.python_function(x))
    for given in tmp_path, function:
        with pytest.raises(vs.ModelError, match=r"'sparse' is a sparse.*--outputs dense"):
            vs.load(given)
        assert_gives(vs.load(given, outputs="dense"), np.ones(2), [2, 2])


FORMS = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: -1 } dim { size: 2 } } } } }
node { name: "y" op: "outer" input: "x" }
library {
  function {
    signature { name: "outer" input_arg { name: "a" type: DT_FLOAT }
                output_arg { name: "out" type: DT_FLOAT } }
    node_def { name: "parts" op: "Unpack" input: "a:0" attr { key: "T" value { type: DT_FLOAT } }
               attr { key: "num" value { i: 2 } } attr { key: "axis" value { i: 1 } } }
    node_def { name: "call" op: "inner" input: "parts:output"
               attr { key: "T" value { type: DT_FLOAT } } attr { key: "N" value { i: 2 } } }
    node_def { name: "less" op: "Sub" input: "call:total" input: "call:last:0"
               attr { key: "T" value { type: DT_FLOAT } } }
    ret { key: "out" value: "less:z" }
  }
  function {
    signature { name: "inner" input_arg { name: "all" type_attr: "T" number_attr: "N" }
                output_arg { name: "total" type_attr: "T" } output_arg { name: "last" type_attr: "T" }
                attr { name: "T" type: "type" } attr { name: "N" type: "int" } }
    node_def { name: "sum" op: "AddN" input: "all"
               attr { key: "T" value { placeholder: "T" } } attr { key: "N" value { placeholder: "N" } } }
    node_def { name: "square" op: "Square" input: "all:1" attr { key: "T" value { placeholder: "T" } } }
    ret { key: "total" value: "sum:sum" } ret { key: "last" value: "square:y:0" }
  }
}
versions { producer: 1000 }
"""


def test_every_way_in_which_a_function_names_a_tensor():
    x = np.array([[1, 2], [3, 5]], "float32")
    model = vs.load(text_format.Parse(FORMS, tf.compat.v1.GraphDef()), outputs="y")
    assert_gives(model, x, x.sum(1) - x[:, 1] ** 2)
