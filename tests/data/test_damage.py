"""Seeded damage to every kind of file gives a value or our error, in a process with little memory."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("rounds", [12, pytest.param(1500, marks=pytest.mark.slow)])
def test_the_readers(rounds):
    assert fuzz("host", rounds) > 10 * rounds


@pytest.mark.parametrize("rounds", [12, pytest.param(1500, marks=pytest.mark.slow)])
def test_the_graph_agrees_with_them_or_refuses(rounds):
    assert fuzz("graph", rounds) > 3 * rounds


def fuzz(where, rounds):
    """How many files were refused."""
    folder = Path(__file__).parent
    paths = os.pathsep.join([str(folder.parent), *sys.path])
    command = [sys.executable, folder / "damage.py", where, str(rounds)]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": paths}, capture_output=True, text=True, errors="replace"
    )
    assert done.returncode == 0, done.stdout + done.stderr[-2000:]
    return int(done.stdout.split()[-1])
