"""Each cause against TensorFlow's own tracing count, and its advice really applied."""

import ast

import numpy as np
import pytest

from tests.retracing.conftest import prose

CONFIG = """
class Config:
    def __init__(self, scale):
        self.scale = scale
"""


def function(parameters, result, options=""):
    return f"@tf.function({options})\ndef f({parameters}):\n    return {result}\n"


SUM_LOOP = """
@tf.function
def f(xs):
    total = tf.zeros_like(xs[0])
    for x in xs:
        total += x
    return total
"""

# definition, calls, reason, the causes after the first trace
CURABLE = {
    "shape": (
        function("x", "x * 2"),
        "[f(tf.ones([1, n, 3])) for n in (224, 256, 224, 300)]",
        "shape",
        ["x axis 1: 224 -> 256", "x axis 1: 256 -> 300"],
    ),
    "closest, not latest": (
        function("x", "x * 2"),
        "[f(np.ones(s)) for s in [(1, 2, 3), (4, 5, 6), (1, 2, 7)]]",
        "shape",
        ["x axis 0: 1 -> 4; x axis 1: 2 -> 5; x axis 2: 3 -> 6", "x axis 2: 3 -> 7"],
    ),
    "rank": (
        function("x", "x + 1"),
        "[f(tf.ones([2])), f(tf.ones([2, 2]))]",
        "shape",
        ["x shape: (2,) -> (2, 2)"],
    ),
    "relaxed": (
        function("x", "x + 1", "reduce_retracing=True"),
        "[f(tf.ones(s)) for s in [(1, 2), (1, 3), (1, 4), (5, 6)]]",
        "shape",
        ["x axis 1: 2 -> 3", "x axis 0: 1 -> 5"],
    ),
    "shape in a dict": (
        function("batch", "batch['ids'] + batch['pair'][0]"),
        "[f({'ids': tf.ones([n]), 'pair': (tf.ones([]),)}) for n in (2, 3)]",
        "shape",
        ["batch['ids'] axis 0: 2 -> 3"],
    ),
    "shape in a namedtuple": (
        "import collections\nPair = collections.namedtuple('Pair', 'a b')\n" + function("p", "p.a * p.b"),
        "[f(Pair(tf.ones([n]), 2.0)) for n in (2, 3)]",
        "shape",
        ["p.a axis 0: 2 -> 3"],
    ),
    "shape beside a default": (
        function("x, training=False", "x * 2 if training else x"),
        "[f(tf.ones([n]), training=True) for n in (2, 3)]",
        "shape",
        ["x axis 0: 2 -> 3"],
    ),
    "shape beside an untouched default": (
        function("x, training=False", "x * 2 if training else x"),
        "[f(tf.ones([n])) for n in (2, 3)]",
        "shape",
        ["x axis 0: 2 -> 3"],
    ),
    "shape beside Python arguments": (
        "v = tf.Variable(3.0)\n" + function("op, x, v, *, axis=0", "getattr(tf, op)(x, axis) * v"),
        "[f('reduce_sum', np.ones(n, 'float32'), v) for n in (2, 3)]",
        "shape",
        ["x axis 0: 2 -> 3"],
    ),
    "shape in star arguments": (
        function("*xs, **named", "xs[0] + named['y']"),
        "[f(tf.ones([n]), y=tf.ones([n])) for n in (2, 3)]",
        "shape",
        ["xs_0 axis 0: 2 -> 3; y axis 0: 2 -> 3"],
    ),
    "ragged": (
        function("x", "tf.reduce_sum(x, 1)"),
        "[f(tf.ragged.constant([[1], [2, 3]] * n)) for n in (1, 2)]",
        "shape",
        ["x axis 0: 2 -> 4"],
    ),
    "int that meets a float": (
        function("x, step", "x * step"),
        "[f(tf.ones([2]), step) for step in (3, 4, 3)]",
        "Python value",
        ["step is a Python int: 3 -> 4"],
    ),
    "int that stays one": (
        function("n", "tf.range(n)"),
        "[f(n) for n in (3, 4)]",
        "Python value",
        ["n is a Python int: 3 -> 4"],
    ),
    "float that meets a double": (
        function("x, rate=0.5", "x * rate"),
        "[f(np.ones(2)), f(np.ones(2), rate=0.1)]",
        "Python value",
        ["rate is a Python float: 0.5 -> 0.1"],
    ),
    "dtype": (
        function("x", "x / 3"),
        "[f(np.ones(2, dtype)) for dtype in ('float32', 'float64')]",
        "dtype",
        ["x dtype: float32 -> float64"],
    ),
    "object": (
        CONFIG + function("x, config", "x * config.scale"),
        "[f(tf.ones([2]), Config(2.0)) for _ in range(3)]",
        "new object",
        ["config is a new Config object"] * 2,
    ),
    "length": (SUM_LOOP, "[f([tf.ones([2])] * n) for n in (2, 3)]", "structure", ["xs length: 2 -> 3"]),
    "list of numbers": (SUM_LOOP, "[f([1, 2]), f([3, 4, 5])]", "structure", ["xs length: 2 -> 3"]),
    "list or tuple": (
        function("xs", "tf.add_n(xs)"),
        "[f(kind([tf.ones([2])] * 2)) for kind in (list, tuple)]",
        "structure",
        ["xs: list -> tuple"],
    ),
    "number or tensor": (
        function("x", "tf.square(x)"),
        "[f(2.0), f(tf.constant(3.0))]",
        "structure",
        ["x: Python float -> tensor"],
    ),
}

BY_HAND = {
    "rank": "each number of axes",
    "shape beside Python arguments": "uses getattr",
    "ragged": "input_signature",
    "dtype": "f(tf.cast(x, tf.float64))",
    "object": "make it once",
    "length": "f(tf.stack(xs))",
    "list of numbers": "f(tf.stack(xs))",
    "list or tuple": "each type",
    "number or tensor": "each type",
}

# No code can make these share a trace without changing what they compute.
INCURABLE = {
    "flag": (function("on", "int(on)"), "[f(True), f(False)]", "on is a Python bool: True -> False"),
    "keys": (function("d", "len(d)"), "[f({'a': 1}), f({'b': 1})]", "d gained 'b', lost 'a'"),
    "none": (function("m", "m is None"), "[f(None), f(tf.ones([]))]", "m: None -> tensor"),
    "string or number": (
        function("x", "x"),
        "[f(tf.constant('a')), f(tf.constant(1))]",
        "x dtype: string -> int32",
    ),
    "unequal objects": (
        CONFIG + function("c", "c.scale"),
        "[f(Config(1)), f(Config(2))]",
        "c is a new Config object",
    ),
    "partials": (
        "from functools import partial\n" + function("g", "g()"),
        "[f(partial(abs, n)) for n in (1, 2)]",
        "g is a new partial object",
    ),
    "unlike items": (
        function("xs", "len(xs)"),
        "[f([tf.ones([1])]), f([tf.ones([1]), tf.ones([2])])]",
        "xs length: 1 -> 2",
    ),
    "argument count": (function("*xs", "len(xs)"), "[f(1), f(1, 2)]", "arguments: (xs_0) -> (xs_0, xs_1)"),
    "variable": (
        function("v", "v + 1"),
        "[f(tf.Variable(tf.ones([n]))) for n in (1, 2)]",
        "v axis 0: 1 -> 2",
    ),
}


def assert_same(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_allclose(result, wanted, rtol=1e-7)


def is_only_comments(advice):
    return advice.startswith("#") and not ast.parse(advice).body


@pytest.mark.parametrize("name", CURABLE)
def test_cause_is_named_with_its_cure(script, name):
    definition, calls, reason, causes = CURABLE[name]
    script.run(definition)
    w = script.watch(f"before = {calls}")
    assert w.traces == script["f"].experimental_get_tracing_count()
    assert list(w.events.cause) == ["first trace", *causes]
    assert set(w.events.reason[1:]) == {reason}
    if name in BY_HAND:
        assert is_only_comments(w.advice) and BY_HAND[name] in prose(w.advice)
        return

    script.run(w.advice)
    again = script.watch(f"after = {calls}")
    assert script["f"].experimental_get_tracing_count() == again.traces == 1
    assert again.advice == ""
    assert_same(script["after"], script["before"])


@pytest.mark.parametrize(("definition", "calls", "cause"), INCURABLE.values(), ids=INCURABLE)
def test_cause_without_a_safe_cure_gets_words_and_no_code(script, definition, calls, cause):
    script.run(definition)
    w = script.watch(calls)
    assert w.traces == script["f"].experimental_get_tracing_count() == 2
    assert w.events.cause[1] == cause
    assert is_only_comments(w.advice)


def test_advice_opens_only_what_varied_and_covers_traces_from_before_the_watch(script):
    script.run(function("x", "x") + "f(tf.ones([1, 224, 3])); f(tf.ones([2, 9, 3]))")
    w = script.watch("f(tf.ones([1, 256, 3])); f(tf.ones([2, 9, 3]))")
    assert list(w.events.cause) == ["x axis 1: 224 -> 256"]
    assert w.advice.endswith("f = share_traces(f, x=[0, 1])")


def test_advice_uses_the_name_that_the_caller_knows(script):
    script.run("import types\ndef plain(x): return x\nbox = types.SimpleNamespace(fast=tf.function(plain))")
    calls = "[box.fast(tf.ones([n])) for n in (1, 2)]"
    script.run(script.watch(calls).advice)
    script.run(calls)
    assert script["box.fast"].experimental_get_tracing_count() == 1


@pytest.mark.parametrize(
    ("name", "call"), [("step", "net.step(tf.ones([n]))"), ("__call__", "net(tf.ones([n]))")]
)
def test_method(script, name, call):
    script.run(f"""
        class Net(tf.Module):
            scale = 2
            @tf.function
            def {name}(self, x):
                return x * self.scale
        net = Net()
    """)
    w = script.watch(f"before = [{call} for n in (1, 2, 3)]")
    assert w.traces == script[f"net.{name}"].experimental_get_tracing_count() == 3
    assert set(w.events.function) == {f"Net.{name}"}
    script.run(w.advice)
    script.run(f"after = [{call} for n in (1, 2, 3)]")
    assert script[f"net.{name}"].experimental_get_tracing_count() == 1
    assert_same(script["after"], script["before"])


def test_each_instance_has_its_own_traces(script):
    script.run("class Net:\n    @tf.function\n    def step(self): return 1")
    w = script.watch("nets = [Net(), Net()]\nfor net in nets: net.step()")
    assert w.traces == sum(net.step.experimental_get_tracing_count() for net in script["nets"])
    assert list(w.events.reason) == ["first", "new instance"]
    assert is_only_comments(w.advice)


def test_function_made_anew_in_a_loop(script):
    script.run("def double(x): return x * 2\nmade = []")
    w = script.watch(
        "for n in (1, 1, 2):\n    g = tf.function(double)\n    g(tf.ones([n]))\n    made.append(g)"
    )
    assert w.traces == sum(g.experimental_get_tracing_count() for g in script["made"]) == 3
    assert list(w.events.reason) == ["first", "new function", "new function"]
    assert "#     g_once(tf.ones([n]))" in w.advice
    script.run(f"del g\n{w.advice}")
    assert_same(script["[g_once(tf.ones([n])) for n in (1, 1, 2)]"], [[2], [2], [2, 2]])
    assert script["g_once"].experimental_get_tracing_count() == 1


def test_function_defined_in_a_loop_cannot_be_named_before_it(script):
    w = script.watch("for n in (1, 2):\n    @tf.function\n    def g(x): return x * 2\n    g(tf.ones([n]))")
    assert is_only_comments(w.advice) and "above the loop" in prose(w.advice)


@pytest.mark.parametrize(
    "making", ["lambda: tf.constant(k)", "lambda k=k: k", "make(k)", "partial(scaled, k=k)"]
)
def test_function_that_reads_a_changing_value_is_not_hoisted(script, making):
    script.run("from functools import partial\ndef make(k): return lambda: k\ndef scaled(k): return k")
    w = script.watch(f"for k in range(2):\n    g = tf.function({making})\n    g()")
    assert w.events.reason[1] == "new function"
    assert is_only_comments(w.advice)
    assert prose(w.advice).endswith("each time: k.")


def test_second_trace_after_creating_variables_needs_no_advice(script):
    w = script.watch("""
        made = []
        @tf.function
        def f():
            if not made:
                made.append(tf.Variable(1.0))
            return made[0] + 1
        f()
    """)
    assert w.traces == script["f"].experimental_get_tracing_count() == 2
    assert list(w.events.reason) == ["first", "variables"]
    assert w.advice == ""


def test_another_context(script):
    script.run(function("", "tf.constant(1)") + "f()")
    w = script.watch("with tf.Graph().as_default(): f()")
    assert w.traces == script["f"].experimental_get_tracing_count() - 1
    assert list(w.events.reason) == ["context"]


def test_loaded_functions_are_not_taken_for_one_made_anew(script, tmp_path):
    script.run(f"""
        m = tf.Module()
        m.a = tf.function(lambda x: x, input_signature=[tf.TensorSpec([None])])
        m.b = tf.function(lambda x: -x, input_signature=[tf.TensorSpec([None])])
        tf.saved_model.save(m, {str(tmp_path / "m")!r})
        loaded = tf.saved_model.load({str(tmp_path / "m")!r})
    """)
    w = script.watch("loaded.a(tf.ones([1])), loaded.b(tf.ones([1]))")
    assert list(w.events.function) == ["loaded.a", "loaded.b"]
    assert w.advice == ""
