"""Random networks, traced at one size with every size baked in, against the same code run eagerly.

`pytest -m slow -s` prints how often reshaping asks.
"""

from collections import Counter

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import HealthCheck, Phase, assume, given, reject, settings
from hypothesis import strategies as st
from networks import CHANNELS, LAYERS, crop_and_concat, networks, resize_and_concat, upsample, windows
from rewrite.derived import DERIVED
from rewrite.twins import noise

import jupyter_varshape as vs

SPEC = "(N?, H?, W?, 3)"
SAVED = st.sampled_from([(1, 24, 24), (2, 24, 36), (1, 12, 12), (3, 36, 24), (1, 25, 25), (2, 48, 48)])
OTHERS = [(1, 36, 72), (2, 72, 36), (4, 24, 24), (1, 37, 26), (2, 48, 12)]
READ_THE_SIZE = (*DERIVED, upsample, windows, resize_and_concat, crop_and_concat)
TOLERANCE = 1e-4  # sums over a map are added up in another order


def eagerly(network, x):
    try:
        outputs = {key: each.numpy() for key, each in network(tf.constant(x)).items()}
    except (tf.errors.OpError, ValueError, ZeroDivisionError):
        return None
    return outputs if all(each.size and np.isfinite(each).all() for each in outputs.values()) else None


def from_graph(network, saved, outputs):
    """A question about layers that never read the size is answered, so that it hides nothing."""
    graph = network.graph(saved).as_graph_def()
    try:
        return vs.load(graph, SPEC, outputs=outputs, policy="generic"), "did not ask"
    except vs.DoubtError as error:
        doubts = error.doubts
    names = [f"{step.layer.__name__}{place}" for place, step in enumerate(network.steps, 1)]
    plain = {name for name, step in zip(names, network.steps, strict=True) if step.layer not in READ_THE_SIZE}
    if not all(doubt.layer.partition("/")[0] in plain for doubt in doubts):
        return None, "asked about a layer that reads the size"
    spec = "\n".join([SPEC, *(doubt.answers[0].line for doubt in doubts)])
    return vs.load(graph, spec, outputs=outputs, policy="generic"), "asked about a coincidence"


def from_function(network, saved, _):
    try:
        function = tf.function(lambda x: network(x), input_signature=[tf.TensorSpec(saved)], autograph=False)
        return vs.load(function, SPEC, policy="generic"), "did not ask"
    except vs.DoubtError:
        return None, "asked"


def differences(model, network, open_graph, saved, tally):
    twin = vs.load(open_graph, SPEC, outputs=list(model.analysis.outputs))
    for shape in saved, *((*each, CHANNELS) for each in OTHERS):
        sizes = dict(zip("NHW", shape, strict=False))
        if shape != saved and twin.check(**sizes).status in ("fails", "suspect"):
            continue
        if not (wanted := eagerly(network, noise(shape))):
            continue
        if shape != saved and not model.accepts(**sizes):
            tally["sizes refused"] += 1
            continue
        tally["sizes compared"] += 1
        for key, got in model(noise(shape)).items():
            limit = TOLERANCE * max(np.abs(wanted[key]).max(), 1)
            if got.shape != wanted[key].shape or np.abs(got - wanted[key]).max() > limit:
                yield f"{network} saved at {saved} differs at {shape}"
                return


def run(count, load, layers=LAYERS + DERIVED):
    tally, found = Counter(), []

    @settings(
        max_examples=count,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(networks(layers), SAVED)
    def check(network, saved):
        # A resize of the input to its own size is taken to fix that size, as docs/reshaping.md says.
        assume(not any(s.layer is upsample and s.arguments["strides"] == (1, 1) for s in network.steps))
        saved = (*saved, CHANNELS)
        assume(expected := eagerly(network, noise(saved)))
        try:
            twin = network.graph().as_graph_def()
            network.graph(saved)
        except ValueError:  # a window larger than its map, which some kernels let pass
            reject()
        model, outcome = load(network, saved, list(expected))
        tally[outcome] += 1
        found.extend(differences(model, network, twin, saved, tally) if model else ())

    check()
    print(dict(tally))
    assert not found, "\n".join(found)
    assert tally["sizes compared"] > count / 2


@pytest.mark.parametrize("arguments", [(40, from_graph), (20, from_graph, LAYERS), (8, from_function)])
def test_a_reshaped_network_never_differs_from_its_twin(arguments):
    run(*arguments)


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [(1000, from_graph), (400, from_graph, LAYERS), (150, from_function)])
def test_the_same_on_many_networks(arguments):
    run(*arguments)
