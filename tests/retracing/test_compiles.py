"""The inferred compiles against XLA's own log, which can only be switched on at start-up."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

COMPILES = {
    "one trace": 3,
    "a later watch": 1,
    "advice": 0,
    "retraces": 2,
    "warm": 0,
    "nested": 3,
    "nested in XLA": 2,
    "gradient": 4,
    "keras fit": 3,
    "keras predict": 3,
    "keras advice": 0,
}


@pytest.fixture(scope="module")
def scenes():
    done = subprocess.run(
        [sys.executable, Path(__file__).with_name("xla_scenes.py")],
        env={**os.environ, "TF_CPP_VMODULE": "device_compilation_profiler=1", "TF_CPP_MIN_LOG_LEVEL": "0"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    found = {}
    for log, said in re.findall(r"^BEGIN$(.*?)^END ([^\n]*)", done.stderr, re.DOTALL | re.MULTILINE):
        scene = json.loads(said)
        found[scene["name"]] = scene | {"logged": len(re.findall(r"Compiled \S+ \d+ times", log))}
    return found


@pytest.mark.parametrize(("name", "count"), COMPILES.items())
def test_count_agrees_with_the_log(scenes, name, count):
    assert scenes[name]["compiles"] == scenes[name]["logged"] == count


def test_recompiles_under_one_trace_are_explained_and_labelled(scenes):
    scene = scenes["one trace"]
    assert scene["traces"] == 1
    assert scene["cause"] == ["first compile of this trace", "x axis 0: 1 -> 2", "x axis 0: 2 -> 3"]
    assert all(scene["inferred"])


def test_advice_leaves_one_trace(scenes):
    assert scenes["advice"]["traces"] == 1


def test_doubt_about_an_older_trace_is_stated(scenes):
    assert scenes["a later watch"]["cause"] == ["x axis 0: 3 -> 4 (unless it was compiled before the watch)"]
