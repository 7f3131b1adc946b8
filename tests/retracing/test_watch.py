import ast
import gc
import re
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from html import unescape

import pytest
import tensorflow as tf
from IPython.core.interactiveshell import InteractiveShell
from tensorflow.python.eager.polymorphic_function import atomic_function, tracing_compilation

from jupyter_varshape.errors import InputError
from jupyter_varshape.retracing import watch


def doubling(**options):
    return tf.function(lambda x: x * 2, autograph=False, **options)


def patched_places():
    return dict(vars(tracing_compilation)), dict(vars(atomic_function.AtomicFunction))


def test_one_function_alone():
    f, g = doubling(), doubling()
    with watch(f) as w:
        f(1), g(1), g(2), f(2), f(2), f.get_concrete_function(3)
    f(4)
    assert w.traces == f.experimental_get_tracing_count() - 1 == 3


def test_method_of_one_instance_or_of_all():
    class Net:
        @tf.function(autograph=False)
        def step(self, x):
            return x

    a, b = Net(), Net()
    with watch(a.step) as one, watch(Net.step) as both:
        a.step(1), b.step(1), b.step(2), doubling()(1)
    assert (one.traces, both.traces) == (1, 3)


@pytest.mark.parametrize("arguments", [{"function": len}, {"function": "f"}, {"max_events": -1}])
def test_bad_arguments(arguments):
    with pytest.raises(InputError):
        watch(**arguments)


def test_open_watch_cannot_be_entered_again():
    with watch() as w, pytest.raises(InputError, match="already open"), w:
        pass


def test_results_and_gradients_are_unchanged():
    def outcome():
        f, x = tf.function(lambda x: tf.sin(x) * x, autograph=False), tf.constant([1.0, 2.0])
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = f(x)
        return y.numpy().tolist(), tape.gradient(y, x).numpy().tolist(), f.experimental_get_tracing_count()

    with watch():
        watched = outcome()
    assert watched == outcome()


def test_everything_is_put_back_after_an_exception():
    before = patched_places()
    failing = tf.function(lambda: 1 / 0, autograph=False)
    with pytest.raises(ZeroDivisionError), watch() as w:
        assert patched_places() != before
        doubling()(1)
        failing()
    assert patched_places() == before
    assert w.traces == 1 + failing.experimental_get_tracing_count()


def test_watches_may_overlap_in_any_order():
    before, f = patched_places(), doubling(jit_compile=True)
    first, second = watch(), watch()
    first.__enter__()
    f(tf.ones([1]))
    with second:
        f(tf.ones([2]))
        first.__exit__(None, None, None)
        f(tf.ones([3]))
    assert (first.traces, first.compiles, second.traces, second.compiles) == (2, 2, 2, 2)
    assert patched_places() == before


def test_threads():
    f, barrier = doubling(), threading.Barrier(4)

    def work(_):
        barrier.wait()
        with watch(f):
            return [int(f(n)) for n in range(8)]

    before = patched_places()
    with watch() as w, ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [list(range(0, 16, 2))] * 4
    assert w.traces == len(w.events) == f.experimental_get_tracing_count() == 8
    assert patched_places() == before


def test_counts_and_advice_stay_right_beyond_the_bound():
    f = doubling()
    with watch(max_events=2) as w:
        for shape in [(1, 1), (2, 1), (2, 2), (2, 3), (2, 4)]:
            f(tf.ones(shape))
    assert w.traces == 5
    assert list(w.events.index) == [3, 4]
    assert "x=[0, 1]" in w.advice
    assert "5 traces" in str(w) and "The last 2 are shown" in str(w)


def test_nothing_of_the_users_is_kept_alive():
    class Slotted:
        __slots__ = ("tensor",)

    class Plain:
        pass

    with watch() as w:
        captured, x, slotted, plain = tf.Variable(1.0), tf.ones([2]), Slotted(), Plain()
        slotted.tensor = tf.ones([3])
        f = tf.function(lambda x, a, b, v=captured: x * v, jit_compile=True, autograph=False)
        f(x, slotted, plain)
        references = [weakref.ref(thing) for thing in (captured, x, slotted.tensor, plain, f)]
        del captured, x, slotted, plain, f
        # TensorFlow frees a function in stages.
        gc.collect(), gc.collect()
        assert [reference() for reference in references] == [None] * 5
    assert (w.traces, w.compiles) == (1, 1)


def test_argument_that_cannot_be_described_does_not_fail_the_call():
    class Key:
        def __repr__(self):
            if described:
                raise RuntimeError("no")
            return "key"

    described = []
    f = tf.function(lambda d: described.append(1) or 1, autograph=False)
    with watch() as w:
        assert f({Key(): 1}) == 1
    assert list(w.events.reason) == ["unknown"]
    assert "1 trace" in str(w)


def test_map_functions_of_datasets_are_left_out():
    with watch() as w:
        tf.data.Dataset.range(2).map(lambda x: x + 1)
    assert (w.traces, str(w), w.advice, len(w.events)) == (0, "No traces.", "", 0)


def test_lines_of_a_call_and_of_a_call_inside_a_function(script):
    script.run("""
        @tf.function
        def inner(x):
            return x
        @tf.function
        def outer(x):
            y = x + 1
            return inner(y)
    """)
    events = script.watch("x = tf.ones([1])\nouter(x)").events
    assert events[["function", "line", "source"]].values.tolist() == [
        ["inner", "piece0.py:7", "return inner(y)"],
        ["outer", "piece1.py:2", "outer(x)"],
    ]
    assert (events.seconds > 0).all()


def test_line_in_a_notebook_cell(tmp_path, monkeypatch):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = InteractiveShell.instance()
    try:
        shell.push({"f": doubling()})
        count = shell.execution_count
        with watch() as w:
            shell.run_cell("n = 1\nf(n);", store_history=True).raise_error()
    finally:
        InteractiveShell.clear_instance()
    assert w.events[["line", "source"]].values.tolist() == [[f"Cell In[{count}], line 2", "f(n);"]]


def test_users_text_stays_text():
    hostile = "<script>'\"\nboom()\r#"

    def body(d, label):
        return d[hostile]

    body.__qualname__ = hostile
    f = tf.function(body, autograph=False)
    with watch() as w:
        f({hostile: tf.ones([1])}, "<b>"), f({hostile: tf.ones([2])}, hostile)
    html = w._repr_html_()
    assert "<script" not in html and "<b>" not in html and "&lt;script&gt;" in html
    copied = unescape(re.sub("<[^>]*>", "", html.partition("<pre>")[2]))
    assert copied.strip() == w.advice and '<span class="vs-c1">' in html
    assert "boom" not in {node.id for node in ast.walk(ast.parse(w.advice)) if isinstance(node, ast.Name)}
    names = {"f": f}
    exec(w.advice, names)
    assert names["f"]({hostile: tf.ones([5])}, "a").shape == [5]
