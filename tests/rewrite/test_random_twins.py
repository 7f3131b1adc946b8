"""Random networks, traced at one size with every size baked in, against the same code run eagerly."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import HealthCheck, Phase, assume, event, given, settings
from hypothesis import strategies as st
from networks import CHANNELS, networks
from rewrite.twins import TOLERANCE, noise

import jupyter_varshape as vs

SAVED = st.sampled_from([(1, 24, 24), (2, 24, 36), (1, 12, 12), (3, 36, 24), (1, 25, 25), (2, 48, 48)])
OTHERS = [(1, 36, 72), (2, 72, 36), (4, 24, 24), (1, 37, 26), (2, 48, 12)]


def eagerly(network, x):
    try:
        outputs = {key: each.numpy() for key, each in network(tf.constant(x)).items()}
    except (tf.errors.OpError, ValueError):
        return None
    return outputs if all(each.size and np.isfinite(each).all() for each in outputs.values()) else None


def check(network, saved):
    saved = (*saved, CHANNELS)
    assume(expected := eagerly(network, noise(saved)))
    graph, twin = network.graph(saved).as_graph_def(), network.graph().as_graph_def()
    try:
        model = vs.load(graph, "(N?, H?, W?, 3)", outputs=list(expected), policy="generic")
    except vs.ModelError as question:
        assert "keep " in str(question) and "adapt " in str(question)
        event("asked")
        return
    open_model = vs.load(twin, "(N?, H?, W?, 3)", outputs=list(expected))
    for shape in saved, *((*each, CHANNELS) for each in OTHERS):
        sizes = dict(zip("NHW", shape, strict=False))
        if shape != saved and not open_model.accepts(**sizes):
            continue
        if shape != saved and not model.accepts(**sizes):
            event("refused a size that its twin takes")
            continue
        got, wanted = model(noise(shape)), eagerly(network, noise(shape))
        event("compared")
        for key, each in wanted.items():
            assert got[key].shape == each.shape, (key, shape, model.change_rows)
            assert np.abs(got[key] - each).max() <= TOLERANCE * max(np.abs(each).max(), 1), (key, shape)


def run(count):
    patient = settings(max_examples=count, derandomize=True, deadline=None, database=None)
    patient = settings(patient, phases=[Phase.generate])  # shrinking would take minutes
    settings(patient, suppress_health_check=list(HealthCheck))(given(networks(), SAVED)(check))()


def test_a_reshaped_network_never_differs_from_its_twin():
    run(40)


@pytest.mark.slow
def test_the_same_on_many_networks():
    run(600)
