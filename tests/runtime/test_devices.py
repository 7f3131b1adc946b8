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
        for op, device in re.findall(r"Executing op (\w+?)(?:V2)? in device \S+device:(\w+:\d)", log):
            if not op.startswith("_"):
                found[scene["name"]].setdefault("ops", {}).setdefault(device, set()).add(op)
        assert scene.get("error", 0) < 1e-5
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


def test_padding_cropping_and_unbatching_follow_the_device(scenes):
    scene = scenes["fitted"]
    assert {"Fill", "Concat", "StridedSlice", "Squeeze", "ScaleAndTranslate"} <= scene["ops"]["CPU:1"]
    assert "CPU:0" not in scene["ops"]


def test_a_live_model_runs_where_its_variables_are(scenes):
    scene = scenes["live"]
    assert (scene["placed"], scene["device"]) == ({"CPU:1"}, "CPU:1")
    assert 'tf.device("CPU:0")' in scene["warning"]


def first_call(folder, options, **settings):
    """In a new process. Gives its error stream, and whether GPU memory is taken only as needed."""
    code = f"""
import os, numpy, jupyter_varshape as vs
for _ in range(2):
    vs.load({str(folder)!r}, {options})(numpy.ones(2))
print(os.environ.get("TF_FORCE_GPU_ALLOW_GROWTH"))"""
    unset = ("TF_CPP_MIN_LOG_LEVEL", "CUDA_VISIBLE_DEVICES", "TF_FORCE_GPU_ALLOW_GROWTH")
    environment = {name: value for name, value in os.environ.items() if name not in unset} | settings
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True
    )
    return done.stderr, done.stdout.strip() == "true"


@pytest.fixture
def driver(tmp_path):
    """The PATH of a machine whose driver lists a GPU that TensorFlow does not find."""
    if os.name == "nt" or tf.config.list_physical_devices("GPU"):
        pytest.skip("needs a shell, and no GPU")
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'GPU 0: Tesla T4 (UUID: GPU-1)'")
    (tmp_path / "nvidia-smi").chmod(0o755)
    return f"{tmp_path}:{os.environ['PATH']}"


def test_an_unusable_gpu_is_all_that_the_first_call_tells_of(saved, driver):
    said, is_sparing = first_call(saved(lambda x: {"y": x + tf.exp(1.0)}, (None,)), "", PATH=driver)
    assert re.fullmatch(r".*Tesla T4, which TensorFlow cannot use.*varshape\[gpu\].*\n(  .*\n)?", said)
    assert not is_sparing


def test_the_cpu_spares_the_gpu_and_a_log_level_is_honoured(saved, driver):
    folder = saved(lambda x: {"y": x + 1}, (None,))
    said, is_sparing = first_call(folder, "device='CPU'", PATH=driver, TF_CPP_MIN_LOG_LEVEL="0")
    assert is_sparing and "Tesla" not in said
    assert "cuda" in said.lower() or not tf.test.is_built_with_cuda()
