"""Calls that pad, against plain TensorFlow at the true size. The long run: pytest -m slow."""

import warnings
from math import ceil

import numpy as np
import pytest
import tensorflow as tf
from formulas import seeded
from hypothesis import assume, given
from hypothesis import strategies as st
from networks import OPEN, depth_to_space, networks, repeat, transposed_conv, upsample

import jupyter_varshape as vs

ENLARGING = transposed_conv, upsample, repeat, depth_to_space


def away_from_the_edge(model, output, shape):
    """The nearer half, since a network may pad by itself, less what one position can read."""
    fields = model.receptive_field(output).values()
    reach = max((ceil(each.size / each.stride) for each in fields if each.size and each.stride), default=0)
    return slice(None), *(slice(max(length // 2 - reach, 0)) for length in shape[1:3])


def assert_padding_is_harmless_or_told(network, height, width, multiple):
    plain = tf.function(lambda x: network(x), input_signature=[tf.TensorSpec(OPEN)], autograph=False)
    x = np.random.default_rng(0).normal(size=(1, height, width, 3)).astype("f")
    try:
        truths = plain(x)
    except tf.errors.OpError:
        assume(False)
    spec = f"(N, H?, W?, 3)\nwhere H % {multiple} == 0, W % {multiple} == 0"
    model = vs.load(plain, spec, model_layout="NHWC")
    assume(not model.accepts(H=height, W=width))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            found = model(x, on_mismatch="pad")
        except vs.ShapeError:
            assume(False)
    told = " ".join(str(each.message) for each in caught)
    for name, truth in truths.items():
        # What enlarges after a stride overhangs the input in plain TensorFlow, and is cropped to it here.
        if not any(step.layer in ENLARGING for step in network.steps) and "cannot be cropped" not in told:
            assert found[name].shape == truth.shape
        if not told:
            away = away_from_the_edge(model, name, truth.shape)
            np.testing.assert_allclose(found[name][away], truth[away], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("count", [30, pytest.param(300, marks=pytest.mark.slow)])
def test_random_networks(count):
    sizes = st.integers(40, 90)
    cases = given(networks(heads=[None]), sizes, sizes, st.sampled_from([4, 7, 12]))
    seeded(count)(cases(assert_padding_is_harmless_or_told))()
