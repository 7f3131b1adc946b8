"""Every signature of every published model, against TensorFlow's own loader."""

from contextlib import contextmanager

import numpy as np
import pytest
import tensorflow as tf

from jupyter_varshape.errors import ModelError
from jupyter_varshape.formats.reading import read
from jupyter_varshape.runtime.resolver import Resolver
from jupyter_varshape.runtime.weights import for_saving

FEATURE = tf.train.Feature(float_list={"value": [3.0]})
EXAMPLE = tf.train.Example(features=tf.train.Features(feature={"x": FEATURE})).SerializeToString()
CODE = np.array([b"import os\nprint(os.name)\n", b"int main() { return 0; }"], object)
REGRESSIONS = ["regress_x_to_y", "regress_x_to_y2", "classify_x_to_y"]
# An input is an array, or the shape of a random one.
CASES = [
    ("basic_pitch", None, (1, 43844, 1)),
    ("espcn_x2", None, (1, 9, 12, 1)),
    ("fsrcnn_x3", None, (2, 9, 12, 1)),
    *[("guesslang", name, CODE) for name in ["predict", "classification", "serving_default"]],
    ("jaeger", None, np.arange(341, dtype="float32")[None] % 20),
    ("mlnet_cifar_variadic", None, (1, 32, 32, 3)),
    ("mlperf_kws", None, (2, 49, 10, 1)),
    (
        "mtcnn_full",
        None,
        {
            "input": np.random.default_rng(0).uniform(0, 255, (60, 70, 3)).astype("float32"),
            "min_size": np.float32(20),
            "thresholds": np.zeros(3, "float32"),
            "factor": np.float32(0.7),
        },
    ),
    ("mtcnn_pnet", None, (1, 31, 50, 3)),
    ("rust_regression_v1", None, (5,)),
    *[
        (model, name, np.array([EXAMPLE], object) if name in REGRESSIONS else shape)
        for model, shape, more in [
            ("serving_half_plus_two", (2, 1), []),
            ("serving_half_plus_two_tf2", (1,), ["classify_x2_to_y3"]),
        ]
        for name in [*REGRESSIONS, "regress_x2_to_y3", "serving_default", *more]
    ],
    ("tfjs_multi_sig", "timestwo", ()),
    ("tfjs_multi_sig", "serving_default", ()),
    ("tfnet_lstm", None, (2, 5, 3)),
    ("uvq_aggregation", None, (1, 2, 16, 16, 100)),
    ("vespa_batch_norm_pbtxt", None, (3, 784)),
]


def inputs_for(graph, given):
    if isinstance(given, dict):
        return given
    random = np.random.default_rng(0)
    return {
        key: np.asarray(random.normal(size=given), "float32") if isinstance(given, tuple) else given
        for key in graph.inputs
    }


@contextmanager
def own_session(source):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        if source.meta_graph is None:
            tf.import_graph_def(tf.compat.v1.GraphDef.FromString(source.path.read_bytes()), name="")
        else:
            tf.compat.v1.saved_model.load(
                session, list(source.meta_graph.meta_info_def.tags), str(source.path)
            )
        yield session


def own_outputs(source, signature, inputs):
    if source.meta_graph is not None and source.meta_graph.HasField("object_graph_def"):
        loaded = tf.saved_model.load(str(source.path))
        return loaded.signatures[signature or "serving_default"](**tf.nest.map_structure(tf.constant, inputs))
    if source.meta_graph is None:
        feeds = {f"{key}:0": value for key, value in inputs.items()}
        fetches = {key: key if ":" in key else f"{key}:0" for key in source.graph.outputs}
    else:
        signatures = source.meta_graph.signature_def
        chosen = signatures[
            signature or ("serving_default" if len(signatures) > 1 else next(iter(signatures)))
        ]
        feeds = {chosen.inputs[key].name: value for key, value in inputs.items()}
        fetches = {key: info.name for key, info in chosen.outputs.items()}
    with own_session(source) as session:
        return session.run(fetches, feeds)


@pytest.mark.parametrize(("name", "signature", "given"), CASES, ids=[f"{c[0]}-{c[1]}" for c in CASES])
def test_outputs_are_the_signatures_own(shared, assert_same, name, signature, given):
    source = read(shared / "models" / name, signature)
    inputs = inputs_for(source.graph, given)
    expected = own_outputs(source, signature, inputs)
    resolver = Resolver(source, source.graph)
    assert_same(resolver(inputs), expected)
    concrete = resolver.concrete({key: np.shape(value) for key, value in inputs.items()})
    assert_same(concrete(*(tf.constant(inputs[key]) for key in source.graph.inputs)), expected)
    assert not resolver.keeps_state


@pytest.mark.parametrize("name", ["fsrcnn_x3", "guesslang", "mtcnn_full", "mtcnn_pnet", "tfnet_lstm"])
def test_saved_again_it_loads_whole(shared, assert_same, save_again, name):
    _, signature, given = next(case for case in CASES if case[0] == name)
    source = read(shared / "models" / name, signature)
    inputs = inputs_for(source.graph, given)
    expected = own_outputs(source, signature, inputs)
    path = save_again(*for_saving(source, source.graph))
    tensors = {f"x{place}": tf.constant(inputs[key]) for place, key in enumerate(source.graph.inputs)}
    assert_same(tf.saved_model.load(path).signatures["serving_default"](**tensors), expected)
    again = read(path)
    assert_same(Resolver(again, again.graph)(tensors), expected)


def test_counter_keeps_its_state(shared):
    def counts(signature, *calls):
        source = read(shared / "models" / "serving_counter", signature)
        resolver = Resolver(source, source.graph, "per-shape")
        return [float(resolver(inputs)["output"]) for inputs in calls], resolver.keeps_state

    assert counts("get_counter", {}, {}) == ([0, 0], False)
    assert counts("incr_counter", {}, {}, {}) == ([1, 2, 3], True)
    assert counts("incr_counter_by", {"delta": 2.0}, {"delta": 3.0}) == ([2, 5], True)
    assert counts("reset_counter", {}) == ([0], True)


def test_absent_weights_are_named(shared):
    source = read(shared / "models" / "unet_pancreatic")
    with pytest.raises(ModelError, match="weights are missing"):
        Resolver(source, source.graph)({"input": np.zeros((1, 8, 8, 1), "float32")})


def test_graph_for_other_hardware_says_so(shared):
    source = read(shared / "models" / "uvq_aggregation", tags=["serve", "tpu"])
    with pytest.raises(ModelError, match=r"TPU.*--tags"):
        Resolver(source, source.graph)(inputs_for(source.graph, (1, 2, 16, 16, 100)))
