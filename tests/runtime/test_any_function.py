"""A result is plain TensorFlow's, whichever function serves the call."""

import numpy as np
import pytest
import tensorflow as tf

import jupyter_varshape as vs
from jupyter_varshape.runtime.resolver import POLICIES


@pytest.fixture(autouse=True)
def early_trials(monkeypatch):
    monkeypatch.setattr("jupyter_varshape.runtime.trials.PATIENCE", 0)


@pytest.mark.parametrize("is_variable", [False, True])
def test_a_size_that_hangs_on_rounding(saved, is_variable):
    divisor = tf.Variable(1.1) if is_variable else 1.1

    def shrink(x):
        return {"y": x[: tf.cast(tf.cast(tf.shape(x)[0], "float32") / divisor, "int32")]}

    folder = saved(shrink, (None,), divisor=divisor)
    loaded, lengths = tf.saved_model.load(str(folder)), np.arange(11, 400, 11, dtype="float32")
    delicate = lengths[np.floor(lengths / np.float32(1.1)) != np.floor(lengths * (1 / np.float32(1.1)))]
    assert len(delicate)
    for length in delicate[:2].astype(int).tolist():
        x, model = tf.zeros(length), vs.load(folder, "(T?,)")
        found = [model(x, check=False) for _ in range(11)]
        found += [
            vs.load(folder, f"({length},)")(x, check=False),
            model.resolver.concrete({"x": [length]})(x),
        ]
        assert model.stats.traces == 2
        assert {len(each["y"]) for each in found} == {len(loaded.serve(x)["y"])}


@pytest.mark.parametrize("policy", POLICIES)
def test_seeded_noise_goes_on_in_its_sequence(saved, policy):
    folder = saved(lambda x: {"y": x + tf.random.normal(tf.shape(x), seed=1)}, (None,))
    loaded, model = tf.saved_model.load(str(folder)), vs.load(folder, "(T?,)", policy=policy)
    model.warm_up([{"T": 2}], progress=False)
    model.concrete(T=3)
    for length in [*[2] * 12, 3, 2]:
        x = tf.zeros(length)
        assert model(x)["y"].numpy().tolist() == loaded.serve(x)["y"].numpy().tolist()
