"""Models that are in memory, and .keras files."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import jupyter_varshape as vs
from jupyter_varshape.errors import ModelError


def small_keras_model():
    layers = keras.layers
    model = keras.Sequential(
        [keras.Input((None, None, 3)), layers.Conv2D(4, 3), layers.BatchNormalization(), layers.Dropout(0.5)]
    )
    random = np.random.default_rng(0)
    model.set_weights([random.uniform(0.5, 1.5, each.shape) for each in model.weights])
    return model, random.normal(size=(2, 5, 6, 3)).astype("float32")


def test_a_live_model_shows_its_training(assert_same):
    network, x = small_keras_model()
    model = vs.load(network)
    assert_same(model(x), {"output_0": network(x)})
    network.set_weights([each * 2 for each in network.get_weights()])
    assert_same(model(x), {"output_0": network(x)})


def test_keras_file(tmp_path, assert_same):
    network, x = small_keras_model()
    network.save(tmp_path / "small.keras")
    assert_same(vs.load(tmp_path / "small.keras")(x), {"output_0": network(x)})


def test_keras_file_loads_in_safe_mode(tmp_path):
    keras.Sequential([keras.Input((3,)), keras.layers.Lambda(lambda x: x + 1)]).save(tmp_path / "code.keras")
    with pytest.raises(ModelError, match=r"safe mode.*load it yourself"):
        vs.load(tmp_path / "code.keras")


def test_inputs_are_named_as_a_saved_signature_would_name_them(tmp_path):
    class Words(tf.Module):
        @tf.function(input_signature=[tf.TensorSpec([None], tf.string), tf.TensorSpec([], tf.int32, "extra")])
        def __call__(self, words, more):
            return tf.strings.length(words) + more

    tf.saved_model.save(Words(), str(tmp_path))
    assert vs.load(Words()).inputs.keys() == vs.load(tmp_path).inputs.keys() == {"words", "extra"}


@pytest.mark.parametrize("wrap", [tf.function, lambda function: function])
def test_declared_inputs_go_to_the_parameters_of_their_names(wrap):
    model = vs.load(wrap(lambda top, bottom: top / bottom), "bottom: (N, 2)\ntop: (N, 2)")
    outputs = model({"top": np.full((1, 2), 6.0), "bottom": np.full((1, 2), 3.0)})
    assert outputs["output_0"].numpy().tolist() == [[2, 2]]


def test_a_live_module_shares_its_state_and_its_tables():
    class Counter(tf.Module):
        def __init__(self):
            self.total = tf.Variable(0)
            self.table = tf.lookup.StaticHashTable(
                tf.lookup.KeyValueTensorInitializer(["a", "b"], [1, 10]), 0
            )

        @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
        def count(self, words):
            return self.total.assign_add(tf.reduce_sum(self.table.lookup(words)))

    counter = Counter()
    model = vs.load(counter)
    assert [int(model(np.array(["a", "b", "c"]))["output_0"]) for _ in range(2)] == [11, 22]
    assert int(counter.total) == 22


def test_a_loaded_saved_model_runs(saved):
    scale = tf.Variable(3.0)
    loaded = tf.saved_model.load(str(saved(lambda x: {"y": x * scale}, (None,), scale=scale)))
    for given in loaded, loaded.serve, loaded.signatures["serving_default"]:
        assert vs.load(given)(np.ones(2))["y"].numpy().tolist() == [3, 3]


def test_python_values_of_a_concrete_function_stay_as_traced():
    function = tf.function(lambda factor, x, name=None, *, b, a: x * factor + a - b, autograph=False)
    spec = tf.TensorSpec([None])
    model = vs.load(function.get_concrete_function(3, spec, a=100, b=spec))
    assert model({"x": np.ones(1), "b": np.full(1, 10.0)})["output_0"].numpy().tolist() == [93]


@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_a_function_without_dtypes_takes_integers_as_integers(assert_same, dtype):
    function, ids = tf.function(lambda ids: ids % 2, autograph=False), np.array([[16777217, 4]], dtype)
    model = vs.load(function, "(N, T?)")
    for given in ids, tf.constant(ids), np.array([[2.5]], "float32"):
        assert_same(model(given), {"output_0": function(given)})
    for source in ids, iter(ids), tf.data.Dataset.from_tensor_slices(ids):
        [result] = model.run(source, progress=False)
        assert_same(result.outputs, {"output_0": function(ids)[0]})
    assert model.stats.calls == 6


def test_a_function_that_takes_only_one_kind_of_number():
    ids = np.array([[2, 0]])
    for function in (lambda x: tf.gather([1.0, 5, 9], x)), (lambda x: x * tf.constant(4.0) + 1):
        assert vs.load(function, "(N, T?)")(ids)["output_0"].numpy().tolist() == [[9, 1]]
