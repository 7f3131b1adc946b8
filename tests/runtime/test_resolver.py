"""Policies, the cache and the statistics. The truth about traces is TensorFlow's own count."""

import gc
import signal
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.eager.polymorphic_function import tracing_compilation

import jupyter_varshape as vs
from jupyter_varshape.bridge.interrupts import uninterrupted
from jupyter_varshape.errors import InputError, ModelError
from jupyter_varshape.runtime import stats as stats_module
from jupyter_varshape.runtime.executable import Executable
from jupyter_varshape.runtime.resolver import COLLECT_EVERY, POLICIES
from jupyter_varshape.runtime.trials import LEAST_CALLS

KERNEL = np.random.default_rng(0).normal(size=(3, 3, 3, 8)).astype("float32")


def network(x, kernel=KERNEL):
    return {"y": tf.nn.relu(tf.nn.conv2d(x, kernel, 1, "VALID") + 1)}


def image(height, width=8):
    return np.random.default_rng([height, width]).normal(size=(1, height, width, 3)).astype("float32")


@pytest.fixture
def folder(saved):
    kernel = tf.Variable(KERNEL)
    return saved(lambda x: network(x, kernel), (None, None, None, 3), kernel=kernel)


@pytest.fixture
def traces(folder, monkeypatch):
    """Every trace that TensorFlow makes of a tf.function from now on, held weakly."""
    made, create = [], tracing_compilation._create_concrete_function

    def create_and_note(*arguments):
        concrete = create(*arguments)
        if concrete.graph.name != "without_onednn":  # the generic function's second form
            made.append(weakref.ref(concrete))
        return concrete

    monkeypatch.setattr(tracing_compilation, "_create_concrete_function", create_and_note)
    return made


@pytest.fixture
def call(assert_same):
    def call_at(model, *heights):
        for height in heights:
            assert_same(model(image(height)), network(image(height)))

    return call_at


@pytest.fixture(autouse=True)
def every_trial_pays(monkeypatch):
    """So that what is traced follows from the calls alone. test_trials.py has the timing."""
    monkeypatch.setattr("jupyter_varshape.runtime.trials.PATIENCE", 0)
    monkeypatch.setattr("jupyter_varshape.runtime.trials.TIMED_CALLS", 10**6)


def load(folder, **options):
    return vs.load(folder, "(N, H?, W?, 3)", **options)


def causes(model, kind="trace"):
    return [event.cause for event in model.stats.log() if event.kind == kind]


@pytest.mark.parametrize(("policy", "count"), [("per-shape", 3), ("generic", 1), ("auto", 1)])
def test_three_shapes_twice_each(folder, traces, call, policy, count):
    model = load(folder, policy=policy)
    call(model, 5, 6, 7, 5, 6, 7)
    assert model.stats.traces == len(traces) == count
    assert (model.stats.calls, model.stats.hits, model.stats.compiles) == (6, 6 - count, 0)
    assert model.stats.events["kind"].tolist() == ["trace"] * count + ["hit"] * (6 - count)


def test_each_trace_names_the_difference_from_the_closest(folder):
    model = load(folder, policy="per-shape")
    for size in (5, 8), (6, 9), (5, 7):
        model(image(*size))
    assert causes(model) == ["first call", "x axis 1: 5 -> 6, x axis 2: 8 -> 9", "x axis 2: 8 -> 7"]


def test_auto_gives_a_recurring_shape_its_own_function(folder, traces, call):
    model = load(folder)
    call(model, 6, *[5] * (LEAST_CALLS - 1))
    assert len(traces) == 1
    call(model, 5, 5, 6)
    assert [trace().inputs[0].shape.as_list() for trace in traces] == [[None, None, None, 3], [1, 5, 8, 3]]
    assert causes(model) == ["first call", "called often"]
    assert model.stats.shapes[["shape", "function", "calls"]].to_numpy().tolist() == [
        ["(1, 5, 8, 3)", "own", LEAST_CALLS + 1],
        ["(1, 6, 8, 3)", "generic", 2],
    ]


def test_auto_does_not_thrash_when_more_shapes_recur_than_fit(folder, traces, call):
    model = load(folder, cache_size=2)
    call(model, *[3, 4, 5, 6] * 3 * LEAST_CALLS)
    assert (len(traces), model.stats.evictions) == (3, 0)
    call(model, *[7] * LEAST_CALLS)
    assert (len(traces), model.stats.evictions) == (4, 1)


def test_a_model_of_one_shape_is_traced_once(folder, traces, call):
    call(vs.load(folder, "(1, 5, 8, 3)"), *[5] * 2 * LEAST_CALLS)
    assert len(traces) == 1


def test_the_least_recently_used_function_goes(folder, traces, call):
    model = load(folder, policy="per-shape", cache_size=2)
    call(model, 3, 4, 3, 5, 3)
    assert (len(traces), model.stats.evictions) == (3, 1)
    assert dict(model.stats.shapes[["shape", "function"]].to_numpy())["(1, 4, 8, 3)"] == "evicted"
    call(model, 4)
    assert len(traces) == model.stats.traces == 4
    assert "raise cache_size" in causes(model)[-1]


def test_evicted_functions_leave_tensorflow_without_a_collection(folder, traces, call):
    model = load(folder, policy="per-shape", cache_size=2)
    call(model, 3, 4)
    gc.collect()
    gc.disable()
    try:
        before = len(context.context().list_function_names())
        call(model, *range(5, 15))
        assert len(context.context().list_function_names()) == before
        assert [trace() is not None for trace in traces] == [False] * 10 + [True] * 2
    finally:
        gc.enable()


def test_the_graphs_of_evicted_functions_do_not_pile_up(folder):
    model = load(folder, policy="per-shape", cache_size=2)
    gc.collect()
    graphs = [weakref.ref(model.concrete(H=5 + each, W=8).graph) for each in range(COLLECT_EVERY + 2)]
    assert sum(graph() is not None for graph in graphs) == 2


def test_an_eviction_harms_neither_a_tape_nor_a_graph_that_is_held(folder, call, assert_same):
    model, x = load(folder, policy="per-shape", cache_size=1), tf.constant(image(5))
    graph = model.concrete(H=4, W=8).graph
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        ours, expected = model(x)["y"], network(x)["y"]
    call(model, 6, 7)
    gc.collect()
    assert_same({"dx": tape.gradient(ours, x)}, {"dx": tape.gradient(expected, x)})
    assert graph.inputs[0].shape == (1, 4, 8, 3)


def test_a_dropped_model_leaves_nothing(folder, call):
    gc.collect()
    before = context.context().list_function_names()
    model = load(folder)
    call(model, 5)
    weights = weakref.ref(model.concrete(H=6, W=8).captured_inputs[0])
    del model
    gc.collect()
    gc.collect()
    assert weights() is None
    left = context.context().list_function_names() - before
    assert all(name.startswith("__wrapped__") for name in left)  # TensorFlow's own, one for each eager op


def test_functions_share_one_copy_of_the_weights(folder):
    model = load(folder)
    first, second = (model.concrete(H=height, W=8) for height in (5, 6))
    assert KERNEL.shape in [tensor.shape for tensor in first.captured_inputs]
    assert list(map(id, first.captured_inputs)) == list(map(id, second.captured_inputs))
    assert KERNEL.tobytes() not in first.graph.as_graph_def().SerializeToString()


def test_concrete_is_for_exactly_its_shape(folder, traces, call, assert_same):
    model = load(folder)
    concrete = model.concrete(N=1, H=5, W=8)
    assert isinstance(concrete, tf.types.experimental.ConcreteFunction)
    assert concrete.structured_outputs["y"].shape == (1, 3, 6, 8)
    assert model.concrete(H=5, W=8) is concrete
    call(model, 5)
    assert (len(traces), model.stats.hits) == (1, 1)
    del model
    gc.collect()
    assert_same(concrete(x=tf.constant(image(5))), network(image(5)))
    with pytest.raises((TypeError, tf.errors.InvalidArgumentError), match="shape"):
        concrete(tf.constant(image(6)))


@pytest.mark.parametrize(("policy", "count"), [("per-shape", 2), ("auto", 2), ("generic", 1)])
def test_warm_up_leaves_only_hits(folder, traces, call, capsys, policy, count):
    model = load(folder, policy=policy)
    model.warm_up([{"H": 5, "W": 8}, {"H": 6, "W": 8}, {"H": 5, "W": 8}])
    assert "2/2" in capsys.readouterr().err
    assert (len(traces), model.stats.calls) == (count, 0)
    call(model, 5, 6)
    assert (len(traces), model.stats.hits) == (count, 2)


def test_warm_up_refuses_more_than_the_cache_holds(folder):
    with pytest.raises(InputError, match=r"3 shapes do not fit.*cache_size"):
        load(folder, cache_size=2).warm_up([{"H": height, "W": 8} for height in (5, 6, 7)])


@pytest.mark.parametrize(("policy", "count"), [("per-shape", 3), ("generic", 1), ("auto", 4)])
def test_threads_trace_once(folder, traces, call, policy, count):
    model, start = load(folder, policy=policy), threading.Barrier(8)

    def work(number):
        start.wait()
        call(model, *np.roll([5, 6, 7] * 5, number))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert model.stats.traces == len(traces) == count
    assert (model.stats.calls, model.stats.hits) == (120, 120 - count)


def test_threads_survive_evictions(folder, traces, call):
    model = load(folder, policy="per-shape", cache_size=1)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda height: call(model, height), [5, 6, 7, 8, 5] * 8))
    assert model.stats.traces == len(traces) == model.stats.evictions + 1


@pytest.mark.parametrize(("policy", "new"), [("per-shape", 6), ("auto", 5)])
def test_other_calls_go_on_during_a_trace(folder, call, monkeypatch, policy, new):
    model, tracing, done, trace = (
        load(folder, policy=policy),
        threading.Event(),
        threading.Event(),
        Executable.__init__,
    )
    call(model, 4, *[5] * (LEAST_CALLS - 1))

    def held_up(*arguments):
        tracing.set()
        assert done.wait(30)
        trace(*arguments)

    monkeypatch.setattr(Executable, "__init__", held_up)
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(call, model, new)
        assert tracing.wait(30)
        call(model, 4, 5)
        done.set()
        slow.result()


@pytest.fixture
def ctrl_c():
    """A process that was started in the background ignores it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def interrupted_at(step, work):
    """Runs `work` with Ctrl-C at its step-th Python call, and gives how many calls it made."""
    count = 0

    def on_call(frame, event, argument):
        nonlocal count
        count += 1
        if count == step:
            signal.raise_signal(signal.SIGINT)

    sys.settrace(on_call)
    try:
        work()
        assert not 0 < step <= count, "the interrupt was lost"
    except KeyboardInterrupt:
        pass
    finally:
        sys.settrace(None)
    return count


@pytest.mark.parametrize("is_loaded", [False, True])
def test_an_interrupt_leaves_the_model_usable(folder, call, resolver_of, ctrl_c, is_loaded):
    def fresh():
        resolver = resolver_of(folder, "per-shape", cache_size=1)
        if is_loaded:
            resolver({"x": image(4)})
        return lambda x: resolver({"x": x})

    call(fresh(), 5)
    model = fresh()
    total = interrupted_at(0, lambda: model(image(5)))
    for step in np.linspace(1, total, 40, dtype=int):
        model = fresh()
        interrupted_at(step, lambda: model(image(5)))  # noqa: B023
        assert tf.executing_eagerly()
        with ThreadPoolExecutor(1) as pool:  # a lock that is still held would stop another thread
            pool.submit(call, model, 5).result(30)
        call(model, 6)


def test_a_second_interrupt_gets_through_at_once(ctrl_c):
    reached = []
    with pytest.raises(KeyboardInterrupt), uninterrupted():
        for count in 1, 2:
            signal.raise_signal(signal.SIGINT)
            reached.append(count)
    assert reached == [1]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_failed_call_is_explained_and_changes_nothing(folder, call):
    model = load(folder)
    with pytest.raises(ModelError, match=r"^TensorFlow cannot run \(1, 1, 8, 3\) at .{10,300}$"):
        model(image(1), check=False)
    call(model, 5)
    assert model.stats.calls == 1


def test_a_fixed_signature_is_not_taken_for_granted(saved, resolver_of):
    folder = saved(lambda x: {"y": tf.raw_ops.Shape(input=x)}, (2, 3))
    assert resolver_of(folder)({"x": np.zeros((4, 5), "float32")})["y"].numpy().tolist() == [4, 5]


def test_inside_a_tf_function_and_under_a_tape(folder, assert_same):
    def gradient(function, x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = function(x)["y"]
        return {"y": y, "gradient": tape.gradient(y, x)}

    model, x = load(folder), tf.constant(image(5))
    assert_same(tf.function(lambda x: gradient(model, x), autograph=False)(x), gradient(network, x))
    assert_same(gradient(model, x), gradient(network, x))


def test_a_watch_sees_the_same_traces(folder, call):
    model = load(folder, policy="per-shape")
    with vs.watch() as watch:
        call(model, 5, 6, 5)
    assert watch.traces == model.stats.traces == 2


def test_latencies_and_time_lost(folder, call, monkeypatch):
    """On a clock that only these steps move: 100 for a trace, 11 for a function's first run, then 1."""
    from jupyter_varshape.runtime import resolver

    now = [0.0]

    class Timed(Executable):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            now[0] += 100
            self.costs = [11]

        def __call__(self, tensors):
            now[0] += self.costs.pop() if self.costs else 1
            return super().__call__(tensors)

    monkeypatch.setattr(resolver, "perf_counter", lambda: now[0])
    monkeypatch.setattr(stats_module, "perf_counter", lambda: now[0])
    monkeypatch.setattr("jupyter_varshape.runtime.executable.Executable", Timed)
    model = load(folder, policy="per-shape")
    call(model, 5, 5, 5, 6, 6)
    assert model.stats.shapes[["first_seconds", "steady_seconds"]].to_numpy().tolist() == [[111, 1]] * 2
    assert model.stats.seconds_lost == 220
    assert repr(model.stats).startswith("5 calls, 3 hits, 2 traces on ")


def test_time_lost_on_several_threads_at_once_counts_once(monkeypatch):
    stats = stats_module.Stats("auto")
    for end, size in [(8, 5), (9, 6), (9, 7)]:
        monkeypatch.setattr(stats_module, "perf_counter", lambda end=end: end)
        stats.called((("x",), ((size,),)), "generic", end, cold=end, is_hit=False)
    assert stats.seconds_lost == 9


def test_the_log_is_bounded_and_hits_push_out_no_cause(folder, call, monkeypatch):
    monkeypatch.setattr(stats_module, "LOG_LENGTH", 5)
    monkeypatch.setattr(stats_module, "SHAPES_KEPT", 4)
    model = load(folder)
    call(model, *range(3, 23))
    assert model.stats.events["kind"].tolist() == ["trace"] + ["hit"] * 5
    assert (model.stats.calls, len(model.stats.shapes)) == (20, 4)


def test_an_autotune_is_counted_once_for_each_shape(folder, call):
    model = load(folder)
    model.resolver.compiler = "cuDNN autotune"
    call(model, 6, *[5] * (LEAST_CALLS + 1))
    assert causes(model, "compile") == [
        "first run (cuDNN autotune, inferred)",
        "x axis 1: 6 -> 5 (cuDNN autotune, inferred)",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"policy": "pershape"}, ", ".join(POLICIES)),
        ({"jit": "yes"}, "True or False"),
        ({"cache_size": 0}, "whole number from 1"),
        ({"device": "the fast one"}, '"CPU", "GPU"'),
        ({"device": "gpu:77"}, r"no device 'GPU:77'. Choose from: CPU:0"),
    ],
)
def test_wrong_options(folder, options, message):
    with pytest.raises((InputError, ModelError), match=message):
        load(folder, **options)(image(5))
