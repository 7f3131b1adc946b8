"""Random branching networks on padded batches.

The long run, which prints what was declined: pytest tests/batches/test_random_networks.py -m slow -s
"""

import re
from collections import Counter

import numpy as np
import pytest
import tensorflow as tf
from batches.alone import assert_equal_to_alone
from hypothesis import HealthCheck, Phase, assume, given, settings
from networks import CHANNELS, networks

import jupyter_varshape as vs


def accepted_sizes(model, random):
    sizes = set()
    for height, width in random.integers(1, 41, (8, 2)).tolist():
        try:
            found = model.nearest(H=height, W=width)
        except vs.ShapeError:
            break
        if model.accepts(**found) and found["H"] * found["W"] < 20_000:
            sizes.add((found["H"], found["W"]))
    return sorted(sizes)


def outcome(network):
    graph, random = network.graph(), np.random.default_rng(0)
    outputs = [f"{op.name}:0" for op in graph.get_operations() if op.name.endswith("_out")]
    model = vs.load(graph.as_graph_def(), "x: (N, H?, W?, 3)", outputs=outputs, model_layout="NHWC")
    assume(len(sizes := accepted_sizes(model, random)) > 1)
    images = [random.normal(size=(*size, CHANNELS)).astype("float32") for size in sizes]
    truths = [network(tf.constant(image[None])) for image in images]
    assert_equal_to_alone(list(run := model.run(images, batch=len(images), progress=False)), truths)
    if model.pipeline.padded.why_singly and not model.pipeline.padded.obstacle:
        assert_equal_to_alone(list(model.run(images, buckets=1, progress=False)), truths)
    for note in run.summary.notes:
        return re.sub(r"\d", "", note.partition("since ")[2])
    assert run.summary.batches == 1
    return "in one batch"


@pytest.mark.parametrize("count", [15, pytest.param(500, marks=pytest.mark.slow)])
def test_random_networks(count):
    outcomes = Counter()

    @settings(
        max_examples=count,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )
    @given(networks())
    def check(network):
        outcomes[outcome(network)] += 1

    check()
    print(*(f"{number:4} {text}" for text, number in outcomes.most_common()), sep="\n")
    assert outcomes["in one batch"] >= 0.6 * outcomes.total()
