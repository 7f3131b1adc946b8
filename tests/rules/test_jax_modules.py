"""Verdicts on what jax2tf converts, against running the modules."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import jupyter_varshape as vs

FOLDER = Path(__file__).with_name("jax_modules")
SPEC = "(N?, H?, W?, 3)"


def graph_of(name):
    return tf.compat.v1.GraphDef.FromString((FOLDER / f"{name}.pb").read_bytes())


def plain(name, x):
    """The module's result, or None if it refuses."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        fed = tf.compat.v1.placeholder(tf.float32)
        (y,) = tf.import_graph_def(graph_of(name), {"x": fed}, ["y:0"])
        try:
            return session.run(y, {fed: x})
        except tf.errors.OpError:
            return None


@pytest.mark.parametrize("name", ["open_batch", "open", "tied", "open_but_saved_fixed"])
def test_verdicts_come_from_the_polymorphic_shapes(name):
    model, statuses = vs.load(graph_of(name), SPEC, outputs="y"), set()
    for h, w in product([4, 6, 8], [2, 5, 8, 9]):
        y, status = plain(name, np.ones((2, h, w, 3))), model.check(N=2, H=h, W=w).status
        assert status == ("fails" if y is None else "ok"), (h, w)
        statuses.add(status)
    assert statuses == {"ok", "fails"}


@pytest.mark.parametrize("name", ["fixed", "fixed_in_old_bytecode"])
def test_an_axis_that_the_module_fixes_is_named_at_load(name):
    model = vs.load(graph_of(name), "(N, H?, W?, 3)", outputs="y")
    assert model.summary.startswith("Accepts H and W = 8")
    assert any("H? and W?" in note and "polymorphic_shapes" in note for note in model.notes)
    assert plain(name, np.ones((1, 12, 8, 3))) is None
    assert "compiled for 8" in str(model.check(H=12, W=8))


def test_a_freed_model_gives_the_modules_result():
    x = np.random.default_rng(0).random((2, 12, 6, 3), "float32")
    model = vs.load(graph_of("open_but_saved_fixed"), SPEC, outputs="y")
    np.testing.assert_allclose(model(x)["y"], plain("open_but_saved_fixed", x), 1e-5)


def test_what_is_asked_of_an_open_output_is_unknown():
    def pooled(x):
        (y,) = tf.import_graph_def(graph_of("open"), {"x": x}, ["y:0"])
        return tf.nn.space_to_depth(y, 2)

    function = tf.function(pooled, input_signature=[tf.TensorSpec([None, None, None, 3])], autograph=False)
    model = vs.load(function, SPEC)
    assert [model.check(H=h, W=6).status for h in (4, 6)] == ["unknown", "fails"]


def test_a_module_that_is_cut_short_gives_no_verdict():
    graph = graph_of("fixed")
    (module,) = (node.attr["module"] for node in graph.node if node.op == "XlaCallModule")
    whole = module.s
    for length in range(0, len(whole) - 40, 37):
        module.s = whole[:length]
        assert vs.load(graph, outputs="y").check().status == "unknown"
