"""Whatever else a SavedModel may hold, against its own signature, over several calls."""

import keras
import numpy as np
import pytest
import tensorflow as tf

from jupyter_varshape.formats.reading import read
from jupyter_varshape.runtime.weights import for_saving

v1, lookup = tf.compat.v1, tf.lookup


def ids(x):
    return tf.cast(abs(x) * 3, tf.int64) % 7


def growing_loop(x, _):
    shapes = [tf.TensorShape([]), tf.TensorShape([None, None])]
    return tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, tf.concat([y, x], 0)), [0, x], shapes)[1]


def loop_of_changing_rank(x, _):
    shapes = [tf.TensorShape([]), tf.TensorShape(None)]
    return tf.shape(tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, y[None]), [0, x], shapes)[1])


def branches_of_two_ranks(x, _):
    return tf.shape(tf.cond(tf.shape(x)[0] > 2, lambda: x, lambda: x[0]))


def dataset(x, weight):
    rows = tf.data.Dataset.from_tensor_slices(x).map(lambda row: row * weight[0])
    return rows.reduce(tf.zeros(3), lambda total, row: total + row)


def gradient(x, weight):
    with tf.GradientTape() as tape:
        y = tf.reduce_sum(tf.scan(lambda a, row: tf.tanh(a + row * weight[0]), x))
    return tf.convert_to_tensor(tape.gradient(y, weight))


@tf.custom_gradient
def clipped(x):
    return x * 2, lambda dy: tf.clip_by_value(dy, -1, 1)


def weight():
    return tf.Variable(np.random.default_rng(0).normal(size=(7, 3)).astype("float32"))


def static_table(**options):
    return lookup.StaticHashTable(initialiser(), -1, **options)


def initialiser():
    return lookup.KeyValueTensorInitializer(tf.range(4, dtype=tf.int64), tf.constant([3, 1, 2, 0], tf.int64))


def filled(table):
    table.insert(tf.range(3, dtype=tf.int64), tf.constant([[1.0, 2], [3, 4], [5, 6]]))
    return table


def recurrent(layer):
    layer.build((None, None, 3))
    return layer


def find(x, table):
    return table.lookup(ids(x)[:, 0])


# What is held, and the function of an (N, 3) tensor and that.
GRAPHS = {
    "input_returned": (weight, lambda x, _: x),
    "input_unused": (weight, lambda _, w: w * 2),
    "variable_returned": (weight, lambda _, w: tf.identity(w)),
    "embedding": (weight, lambda x, w: tf.gather(w, ids(x))),
    "variable_shape": (
        weight,
        lambda x, w: x + tf.cast(tf.raw_ops.VariableShape(input=w.handle)[0], "float32"),
    ),
    "scatter": (weight, lambda x, w: w.scatter_nd_add(ids(x)[:, :1], x) + 0),
    "growing_loop": (weight, growing_loop),
    "changing_rank": (weight, loop_of_changing_rank),
    "two_ranks": (weight, branches_of_two_ranks),
    "case": (weight, lambda x, w: tf.switch_case(tf.shape(x)[0] % 3, [lambda: x, lambda: w + 0, lambda: -x])),
    "map": (weight, lambda x, w: tf.map_fn(lambda row: tf.linalg.matvec(w, row), x)),
    "dataset": (weight, dataset),
    "gradient": (weight, gradient),
    "custom_gradient": (weight, lambda x, _: clipped(x)),
    "ragged": (weight, lambda x, _: tf.ragged.boolean_mask(x, x > 0).to_tensor()),
    "sparse": (weight, lambda x, w: tf.sparse.sparse_dense_matmul(tf.sparse.from_dense(x), w[:3])),
    "half": (weight, lambda x, w: tf.cast(tf.cast(x, "float16") * tf.cast(w[0], "float16"), "float32")),
    "generator": (lambda: tf.random.Generator.from_seed(1), lambda x, g: g.normal(tf.shape(x))),
    "table": (static_table, find),
    "anonymous_table": (lambda: static_table(experimental_is_anonymous=True), find),
    "vocabulary": (lambda: lookup.StaticVocabularyTable(initialiser(), 3), find),
    "table_of_rows": (
        lambda: filled(lookup.experimental.MutableHashTable(tf.int64, "float32", [0.0, 0])),
        find,
    ),
    "dense_table": (
        lambda: filled(lookup.experimental.DenseHashTable(tf.int64, tf.float32, [0.0, 0], -1, -2)),
        find,
    ),
    "table_in_loop": (static_table, lambda x, t: tf.map_fn(t.lookup, ids(x))),
    "lstm": (lambda: recurrent(keras.layers.LSTM(4)), lambda x, layer: layer(x[None])),
    "gru": (lambda: recurrent(keras.layers.GRU(4)), lambda x, layer: layer(x[None])),
}


def check(folder, resolver_of, save_again, assert_same):
    source = read(folder)
    models = [
        tf.saved_model.load(path) for path in (str(folder), save_again(*for_saving(source, source.graph)))
    ]
    original, again = (model.signatures["serving_default"] for model in models)
    resolvers = [resolver_of(folder, policy) for policy in ("generic", "per-shape")]
    for count in 2, 3, 4, 2:
        x = tf.constant(np.random.default_rng(count).normal(size=(count, 3)), tf.float32)
        expected = original(x)
        for outputs in again(x), *(resolver({"x": x}) for resolver in resolvers):
            assert_same(outputs, expected)


@pytest.mark.parametrize("name", GRAPHS)
def test_tensorflow_2(saved, resolver_of, save_again, assert_same, name):
    make, function = GRAPHS[name]
    held = make()
    folder = saved(lambda x: {"y": function(x, held)}, (None, 3), held=getattr(held, "variables", held))
    check(folder, resolver_of, save_again, assert_same)


@pytest.mark.parametrize("use_resource", [False, True])
@pytest.mark.parametrize("name", ["embedding", "growing_loop", "two_ranks", "case", "map", "input_returned"])
def test_tensorflow_1(saved_v1, resolver_of, save_again, assert_same, name, use_resource):
    def build(x):
        held = v1.Variable(tf.reshape(tf.range(21.0), (7, 3)), use_resource=use_resource)
        return {
            "y": GRAPHS[name][1](x, held)
            * v1.placeholder_with_default(tf.constant(2, "int32" if "rank" in name else "float32"), ())
        }

    v1.disable_control_flow_v2()
    try:
        folder = saved_v1(build, (None, 3))
    finally:
        v1.enable_control_flow_v2()
    check(folder, resolver_of, save_again, assert_same)
