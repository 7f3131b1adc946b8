"""The advice, applied as printed, against the same program without it."""

import ast
import inspect
import random
import threading
import time

import numpy as np
import pytest
import tensorflow as tf

import jupyter_varshape as vs
from tests.retracing.advised import BLOCKED, PRELUDE, SHARED, f
from tests.retracing.conftest import Script, prose

CASES = SHARED | BLOCKED


def outcomes(script, calls):
    """What each call gives, or None where it raises."""
    found = []
    for statement in ast.parse(calls).body:
        source = ast.unparse(statement)
        try:
            script.run(f"result = {source}" if isinstance(statement, ast.Expr) else source)
            found.append([script["result"]])
        except Exception:
            found.append(None)
    return found


def started(folder, definition):
    script = Script(folder)
    script.run(PRELUDE + definition)
    return script


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_advice_changes_no_result_and_refuses_nothing(case, tmp_path):
    plain = started(tmp_path, case.definition)
    with vs.watch() as w:
        expected = outcomes(plain, case.seen)
    assert None not in expected
    expected += outcomes(plain, case.unseen)

    mended = started(tmp_path, case.definition)
    mended.run(w.advice)
    with vs.watch() as again:
        results = outcomes(mended, case.seen)
    results += outcomes(mended, case.unseen)

    for result, wanted in zip(results, expected, strict=True):
        if wanted is None:
            continue
        tf.nest.assert_same_structure(result, wanted)
        for got, true in zip(
            *(map(np.asarray, tf.nest.flatten(each)) for each in (result, wanted)), strict=True
        ):
            assert (got.dtype, got.shape) == (true.dtype, true.shape)
            assert (
                np.allclose(got, true, 1e-5, 0, equal_nan=True)
                if true.dtype.kind == "f"
                else np.all(got == true)
            )
    if case.says:
        assert case.says in prose(w.advice) and "cannot be followed" not in prose(w.advice)
    else:
        assert "share_traces(" in w.advice and "Until then" not in w.advice, w.advice
        assert "shape" not in set(again.events.reason) and "Python value" not in set(again.events.reason)


@pytest.mark.parametrize("case", BLOCKED.values(), ids=BLOCKED)
def test_sharing_that_was_not_advised_is_as_safe(case, tmp_path):
    plain, calls = started(tmp_path, case.definition), case.seen
    expected = outcomes(plain, calls)
    forced = started(tmp_path, case.definition)
    names = inspect.signature(forced["f"].python_function).parameters
    forced.names["f"] = vs.share_traces(
        forced["f"], **dict(zip(names, [[0, 1, 2], tf.float32], strict=False))
    )
    assert repr(outcomes(forced, calls)) == repr(expected)


def test_what_is_free_is_shared_beside_what_is_blocked(script):
    script.run(PRELUDE + BLOCKED["grey"].definition)
    advice = script.watch(BLOCKED["grey"].seen).advice
    assert advice.endswith("f = share_traces(f, x=[0, 1])")
    assert "# piece0.py:9 needs the static shape of x" in advice and "#     if x.shape[-1] == 1:" in advice


def test_a_watch_runs_none_of_the_users_code(script):
    script.run("""
        import random
        ran, v, noise = [], tf.Variable(0.0), tf.random.Generator.from_seed(1)
        class Box:
            @property
            def k(self):
                ran.append("property")
                return 2
            def __getattr__(self, name):
                if name != "other":
                    raise AttributeError(name)
                ran.append(name)
                return 1
        box = Box()
        @tf.function
        def f(x):
            v.assign_add(noise.normal([]))
            return x * box.k * box.other * random.random() * np.random.rand()
    """)

    def state():
        return list(script["ran"]), float(script["v"]), random.getstate(), np.random.get_state()[2]

    with vs.watch() as w:
        script.run("f(tf.ones([1])), f(tf.ones([2]))")
        before = state()
    assert "Python state" in prose(w.advice) and str(w)
    assert state() == before
    assert before[0] == ["property", "other"] * 2
    assert script["f"].experimental_get_tracing_count() == 2


def test_mended_function_is_still_a_tf_function(script, tmp_path):
    script.run(PRELUDE + f("x, gain", "return x * gain"))
    advice = script.watch("f(data(1, 2), 2.0), f(data(1, 3), 3.0)").advice
    script.run(f"{advice}\n{advice}")
    with vs.watch(script["f"]) as w:
        script.run("f(data(1, 4), 4.0), f(data(1, 5), 5.0), f(data(2, 5), 5.0), f(2.0, 1.0)")
    assert w.traces == 3
    script.run(w.advice)
    assert script.watch("[f(data(n, n), 1 / n) for n in (3, 4, 5)]").traces == 1
    assert script["f.get_concrete_function(data(3, 3), 1.0).inputs[0].shape"] == [3, 3]

    module = tf.Module()
    module.f = script["f"]
    tf.saved_model.save(module, tmp_path / "saved")
    x = script["data(4, 4)"]
    np.testing.assert_array_equal(tf.saved_model.load(tmp_path / "saved").f(x, 0.25), x * 0.25)


def test_mended_method_can_be_watched_by_name(script):
    script.run(PRELUDE + SHARED["method"].definition)
    script.run(script.watch(SHARED["method"].seen).advice)
    with vs.watch(script["f.__call__"]) as one, vs.watch(script["Net.__call__"]) as every:
        script.run("other = Net()\nf(data(7, 3)), f(data(8, 3)), f(2), other(data(1, 3))")
    assert (one.traces, every.traces) == (2, 3)


def test_mended_method_is_differentiated_nested_and_saved(script, tmp_path, caplog):
    script.run("""
        class Net(tf.Module):
            def __init__(self):
                self.w = tf.Variable(2.0)
            @tf.function
            def __call__(self, x, act=None):
                return x * self.w if act is None else act(x)
        net = Net()
    """)
    script.run(script.watch("net(tf.ones([2])), net(tf.ones([3]))").advice)
    net = script["net"]
    with tf.GradientTape() as tape:
        y = net(tf.ones([5]))
    assert tape.gradient(y, net.w) == 5
    assert net.__call__.experimental_get_tracing_count() == 1
    net(tf.ones([4]), tf.nn.relu)
    assert tf.function(lambda x: net(x)).get_concrete_function(tf.ones([6])).outputs[0].shape == [6]
    assert "AutoGraph" not in caplog.text
    tf.saved_model.save(net, tmp_path / "saved")
    np.testing.assert_array_equal(tf.saved_model.load(tmp_path / "saved")(tf.ones([5])), y)


def test_a_name_that_the_cell_cannot_reach_gets_a_place_and_no_code(script):
    script.run(
        "def main():\n    g = tf.function(lambda x: x + 1)\n    return [g(tf.ones(n)) for n in (1, 2)]"
    )
    advice = script.watch("main()").advice
    assert not ast.parse(advice).body
    assert "right after g is defined" in prose(advice) and "#     g = share_traces(g, x=[0])" in advice


@pytest.mark.parametrize("varying", [{"y": [0]}, {"x": [-1]}, {"x": "real"}, {"x": {"a": tf.string}}])
def test_bad_sharing(varying):
    with pytest.raises(vs.InputError):
        vs.share_traces(tf.function(lambda x: x), **varying)


def test_traces_on_several_threads_cost_no_more_than_the_time_that_passed():
    barrier = threading.Barrier(4)

    def slow():
        barrier.wait()
        time.sleep(0.05)

    threads = [threading.Thread(target=tf.function(slow, autograph=False)) for _ in range(4)]
    start = time.perf_counter()
    with vs.watch() as w:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert w.traces == 4
    assert 0.05 <= w.events.seconds.sum() <= time.perf_counter() - start
