"""When "auto" gives a shape its own function, on a clock that only traces and runs move."""

import numpy as np
import pytest

import jupyter_varshape as vs
from jupyter_varshape.runtime.executable import Executable
from jupyter_varshape.runtime.trials import PATIENCE, TIMED_CALLS

TRACE = 20


def served(saved, monkeypatch, own_seconds, calls):
    """The function of each call. A run of the generic one takes a second."""
    now, functions = [0.0], []

    class Timed(Executable):
        def __init__(self, loaded, shapes, *options):
            super().__init__(loaded, shapes, *options)
            now[0] += TRACE
            self.is_own = None not in shapes[0]

        def __call__(self, tensors):
            now[0] += own_seconds if self.is_own else 1
            functions.append("own" if self.is_own else "generic")
            return super().__call__(tensors)

    monkeypatch.setattr("jupyter_varshape.runtime.resolver.perf_counter", lambda: now[0])
    monkeypatch.setattr("jupyter_varshape.runtime.executable.Executable", Timed)
    model = vs.load(saved(lambda x: {"y": x * 2}, (None,)))
    for _ in range(calls):
        model(np.ones(3, "float32"))
    return functions, model.stats


def test_a_faster_function_is_kept(saved, monkeypatch):
    functions, stats = served(saved, monkeypatch, 0.8, 300)
    assert PATIENCE * TRACE < functions.index("own") < PATIENCE * TRACE + 10
    assert set(functions[functions.index("own") :]) == {"own"}
    assert stats.traces == 2


@pytest.mark.parametrize("own_seconds", [0.99, 2])
def test_one_that_is_no_faster_goes_and_trials_grow_rare(saved, monkeypatch, own_seconds):
    functions, stats = served(saved, monkeypatch, own_seconds, 1000)
    assert (functions[-1], functions.count("own")) == ("generic", 3 * (TIMED_CALLS + 1))
    assert (stats.traces, stats.evictions) == (4, 3)
    assert "no faster" in stats.events.query("kind == 'eviction'")["cause"].iloc[0]
