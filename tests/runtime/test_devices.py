"""Placement and XLA's compiles against TensorFlow's own logs, which can only be switched on at start-up."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

import jupyter_varshape as vs


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("device_scenes.py"), tmp_path_factory.mktemp("model")],
        env={**os.environ, "TF_CPP_VMODULE": "device_compilation_profiler=1", "TF_CPP_MIN_LOG_LEVEL": "0"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-3000:]
    found = {}
    for log, said in re.findall(r"^BEGIN$(.*?)^END ([^\n]*)", done.stderr, re.DOTALL | re.MULTILINE):
        scene = json.loads(said)
        found[scene["name"]] = scene | {
            "logged": len(re.findall(r"Compiled \S+ \d+ times", log)),
            "placed": set(re.findall(r"\((?:Conv2D|Softsign)\): \S+device:(\w+:\d)", log)),
        }
        assert scene["error"] < 1e-5
    return found


@pytest.mark.parametrize(
    ("name", "device"),
    [("default", "CPU:0"), ("second", "CPU:1"), ("second, watched in another's scope", "CPU:1")],
)
def test_all_runs_on_the_chosen_device_whatever_was_pinned(scenes, name, device):
    scene = scenes[name]
    assert scene["placed"] == set(scene["outputs"]) == set(scene["weights"]) == {device}
    assert f"on {device}" in scene["said"]
    assert scene["compiles"] == scene["logged"] == 0


@pytest.mark.parametrize(
    ("name", "calls", "traces", "compiles"),
    [("xla generic", 5, 1, 3), ("xla auto", 13, 1, 2), ("xla per-shape", 3, 2, 2), ("xla evicting", 3, 3, 3)],
)
def test_compiles_agree_with_the_log(scenes, name, calls, traces, compiles):
    scene = scenes[name]
    assert scene["compiles"] == scene["logged"] == compiles
    assert (scene["calls"], scene["traces"], scene["hits"]) == (calls, traces, calls - compiles)


def test_compiles_are_explained_and_labelled(scenes):
    changes = ["first run", "x axis 1: 5 -> 6", "x axis 1: 6 -> 7"]
    assert scenes["xla generic"]["causes"] == [f"{change} (XLA, inferred)" for change in changes]
    assert "3 inferred compiles" in scenes["xla generic"]["said"]


def test_an_op_that_xla_lacks_is_explained(saved):
    folder = saved(lambda x: {"y": tf.strings.to_number(tf.strings.as_string(x))}, (None,))
    with pytest.raises(vs.ModelError, match="jit=False"):
        vs.load(folder, jit=True)(np.ones(2))


@pytest.mark.skipif(not tf.config.list_physical_devices("GPU"), reason="no GPU is at hand")
def test_the_gpu_is_the_default(saved):
    kernel = tf.Variable(tf.ones([3, 3, 3, 8]))
    folder = saved(lambda x: {"y": tf.nn.conv2d(x, kernel, 1, "VALID")}, (None, None, None, 3), kernel=kernel)
    model = vs.load(folder, "(N, H?, W?, 3)")
    outputs = [model(np.ones((1, size, 4, 3)))["y"] for size in (5, 6, 5)]
    assert all(y.backing_device.endswith("GPU:0") and (y.numpy() == 27).all() for y in outputs)
    assert (model.stats.device, model.stats.traces, model.stats.compiles) == ("GPU:0", 1, 2)
    assert all(each.backing_device.endswith("GPU:0") for each in model.concrete(H=5, W=4).captured_inputs)
