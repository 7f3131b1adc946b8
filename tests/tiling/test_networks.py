"""Tiled against whole, in budgets so small that every seam is met. The long run: pytest -m slow."""

import numpy as np
import pytest
import tensorflow as tf
from formulas import seeded
from hypothesis import assume, example, given
from hypothesis import strategies as st
from networks import OPEN, Network, Step, atrous_conv, global_head, networks, repeat, windows
from rules.op_cases import CASES
from rules.test_ops import build

import jupyter_varshape as vs
from jupyter_varshape.formats.reading import read
from jupyter_varshape.runtime.resolver import Resolver
from jupyter_varshape.symbolic.expr import symbol
from jupyter_varshape.tiling.execution import execute
from jupyter_varshape.tiling.schedule import DoesNotFit, cutter_for, scheduled


def assert_same(found, truth):
    truth = np.asarray(truth)
    assert (found.shape, found.dtype) == (truth.shape, truth.dtype)
    if truth.dtype.kind in "fc":
        scale = np.abs(truth[np.isfinite(truth)]).max(initial=0)
        np.testing.assert_allclose(found, truth, rtol=0, atol=1e-5 * scale)
    else:
        np.testing.assert_array_equal(found, truth)


def assert_network_agrees(network, height, width, share):
    function = tf.function(
        lambda x: network(x), input_signature=[tf.TensorSpec(OPEN, name="x")], autograph=False
    )
    model = vs.load(function, "(N, H?, W?, 3)", model_layout="NHWC")
    sizes = {"H": height, "W": width}
    assume(model.accepts(**sizes) or model.check(**sizes).nearest)
    sizes = sizes if model.accepts(**sizes) else model.check(**sizes).nearest[-1]
    assume(model.accepts(**sizes) and 400 < sizes["H"] * sizes["W"] < 20_000)
    x = np.random.default_rng(0).normal(size=(1, sizes["H"], sizes["W"], 3)).astype("f")
    found = model.tiled(x, memory=model.peak_bytes(**sizes) // share, progress=False)
    assert found.plan.passes
    for name, truth in function(x).items():
        assert_same(found[name], truth)


DILATED = Step(atrous_conv, (0,), {"window": (3, 3), "rate": 2, "padding": "VALID", "depth": 2})
HARD = [
    ((DILATED,), 38, 61, 20),  # it crops only the axis that is not cut
    ((Step(repeat, (0,), {"strides": (2, 2)}), Step(windows, (1,), {"block": 3})), 24, 24, 3),
]


@pytest.mark.parametrize("count", [20, pytest.param(500, marks=pytest.mark.slow)])
def test_random_networks(count):
    sizes = st.integers(24, 90)
    cases = given(networks(heads=[global_head]), sizes, sizes, st.sampled_from([3, 8, 20]))
    test = cases(assert_network_agrees)
    for steps, height, width, share in HARD:
        test = example(Network(steps), height, width, share)(test)
    seeded(count)(test)()


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_each_op(name):
    """Whatever its rule says of an op, the result is the kernel's or there is none."""
    execution, shapes = build(CASES[name])
    source = read(execution._session.graph.as_graph_def(), outputs=[each.name for each in execution._outputs])
    resolver = Resolver(source, source.graph)
    if resolver.keeps_state or "andom" in str(list(source.graph.all_nodes())):
        pytest.skip("two runs differ")
    for height, width in (24, 18), (23, 17), (12, 24), (12, 12), (8, 6), (4, 4), (3, 6), (3, 3), (2, 3):
        sizes = {symbol("H"): height, symbol("W"): width}
        fed = {key: tuple(sizes.get(each, each) for each in shapes[key]) for key in source.graph.inputs}
        arrays = {key: np.random.default_rng(0).random(shape, "float32") for key, shape in fed.items()}
        truth = execution.on(arrays)
        if isinstance(truth, Exception) or not all(np.size(each) for each in truth.values()):
            continue
        axes = [
            [(key, at) for key in fed for at, each in enumerate(shapes[key]) if each is size][:1]
            for size in sizes
        ]
        try:
            resolver(arrays)
        except vs.ModelError:
            pytest.skip("it does not run whole either")
        loaded = resolver.load()
        cutter = cutter_for(loaded.described(), fed, [each for each in axes if each] or [[]])
        for memory in (1 << power for power in range(7, 30)):
            try:
                found = execute(
                    scheduled(cutter, loaded, memory, lambda *_: 0, prefers_whole=False), arrays, {}
                )
            except DoesNotFit:
                continue
            for key, ref in source.graph.outputs.items():
                if ref in truth:
                    assert_same(found[key], np.array(truth[ref], found[key].dtype))
            return
        raise AssertionError("it fits in no memory")
