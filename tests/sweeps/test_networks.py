"""Random branching networks: the verdict, and every tensor's shape and axis maps, against real execution.

The long run: pytest tests/sweeps/test_networks.py -m slow
"""

import numpy as np
import pytest
import tensorflow as tf
from disturbance import assert_only_claimed_change
from execution import Execution, assert_same_tensors, assert_status_agrees, assert_suspect_shows
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from networks import CHANNELS, OPEN, Network, Step, folding_head, networks, windows

import jupyter_varshape as vs

SMALL = st.tuples(st.integers(1, 3), st.integers(1, 12), st.integers(1, 12))
LARGER = st.tuples(st.integers(1, 2), st.integers(1, 40), st.integers(1, 40))
SIZES = st.lists(SMALL | LARGER, min_size=6, max_size=6)


def assert_size_agrees(model, execution, n, h, w):
    sizes = {"N": n, "H": h, "W": w}
    verdict, outcome = model.check(**sizes), execution.run({"x": (n, h, w, CHANNELS)})
    mapped = model.status_map(N=n, H=np.array([h]), W=w).item()
    assert (mapped == "ok") == (verdict.status == "ok")
    assert (h in model.sizes("H", N=n, W=w)) == (verdict.status == "ok")
    assert_status_agrees(verdict, outcome)
    if verdict.status == "suspect":
        assert_suspect_shows(verdict, execution, {"x": (n, h, w, CHANNELS)})
    if isinstance(outcome, Exception):
        return
    assert mapped == verdict.status
    real = {key: outcome[ref].shape for key, ref in model.analysis.graph.outputs.items()}
    assert model.output_shapes(**sizes) == real
    if verdict.status == "ok":
        assert all(np.size(array) for array in outcome.values() if array.dtype == np.float32)
        axes = {axis: sizes[str(axis)] for axis in model.analysis.declared.axes}
        assert_same_tensors(model.analysis.walk, axes, outcome)


def assert_maps_agree(model, execution, h, w):
    analysis, named = model.analysis, {"N": 1 + model.accepts(N=2, H=h, W=w), "H": h, "W": w}
    if model.check(**named).finding.numeric is None:
        sizes, shapes = analysis.accepted.read(named), analysis.declared.model_shapes()
        assert_only_claimed_change(
            execution, analysis.walk, shapes, sizes, np.random.default_rng(h), trials=2
        )


def assert_network_agrees(network, sizes):
    graph = network.graph()
    outputs = [f"{op.name}:0" for op in graph.get_operations() if op.name.endswith("_out")]
    model = vs.load(graph.as_graph_def(), "x: (N, H?, W?, 3)", outputs=outputs, model_layout="NHWC")
    execution = Execution(graph, outputs)
    for n, h, w in sizes:
        assert_size_agrees(model, execution, n, h, w)
    # Random sizes mostly fail, so the sizes that are offered get a test of their own.
    for _, h, w in sizes[:2]:
        try:
            nearest = model.nearest(H=h, W=w)
        except vs.ShapeError:
            assert not any(model.accepts(H=h, W=w) for _, h, w in sizes)
            return
        if nearest["H"] * nearest["W"] < 20_000:
            assert model.accepts(**nearest)
            assert_size_agrees(model, execution, 1, nearest["H"], nearest["W"])
            assert_maps_agree(model, execution, nearest["H"], nearest["W"])


@pytest.mark.parametrize("count", [40, pytest.param(2_000, marks=pytest.mark.slow)])
def test_random_networks(count):
    seeded = settings(
        max_examples=count,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    seeded(given(networks(), SIZES)(assert_network_agrees))()


def test_a_fold_that_is_undone_is_not_blamed():
    network = Network((Step(windows, (0,), {"block": 3}), Step(folding_head, (1,), {"cells": 9})))
    assert len(network(tf.zeros([3, 12, 9, 3]))["folding_head2_out"]) != 3
    model = vs.load(tf.function(lambda x: network(x), [tf.TensorSpec(OPEN)]), "(N, H?, W?, 3)")
    assert model.check(N=3, H=12, W=9).layer.startswith("folding_head")
