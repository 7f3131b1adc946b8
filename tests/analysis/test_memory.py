import os
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import tensorflow as tf

import jupyter_varshape as vs
from jupyter_varshape.analysis.memory import budget as budgets
from jupyter_varshape.analysis.memory.budget import budget, free_bytes, parse_amount
from jupyter_varshape.analysis.memory.peak import PeakFormula
from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.errors import InputError, ModelError, ShapeError


def conv(x, depth=16, given=16):
    return tf.nn.conv2d(x, np.full((1, 1, given, depth), 0.1, np.float32), 1, "SAME")


def transposed(x):
    return tf.nn.conv2d_transpose(x, np.ones((3, 3, 4, 16), np.float32), [1, 1600, 1600, 4], 2)


def looped(x):
    return tf.while_loop(lambda i, _: i < 2, lambda i, y: (i + 1, conv(conv(y, 64), 16, 64)), (0, x))[1]


def attention(x, equation):
    heads = tf.reshape(x[0, :3], [1, 2400, 4, 4])
    return tf.nn.softmax(tf.einsum(equation, heads, heads))


KERNELS = {
    "in place": lambda x: tf.nn.relu(tf.nn.bias_add(tf.sin(x), np.ones(16, np.float32)) * 2),
    "views": lambda x: tf.reshape(tf.sin(tf.reshape(tf.cos(x), [-1, 4]))[None], [-1]),
    "an input still needed": lambda x: (y := tf.sin(x)) * tf.sigmoid(y),
    "freed": lambda x: conv(conv(conv(conv(x)))),
    "a skip": lambda x: tf.concat([y := conv(x), conv(conv(y))], -1),
    "repeated": lambda x: tf.concat([tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]) for _ in range(3)], 0),
    "padded by its kernel": lambda x: tf.nn.depthwise_conv2d(
        tf.pad(x, [[0, 0], [0, 1], [0, 1], [0, 0]]), np.ones((3, 3, 16, 1), np.float32), [1] * 4, "VALID"
    ),
    "a long resize": lambda x: tf.image.resize(tf.reshape(x, [1, -1, 1, 1]), [x.shape.num_elements() + 7, 1]),
    "transposed": transposed,
    "grouped": lambda x: conv(x, 16, 4),
    "group norm": lambda x: tf.reduce_mean(tf.reshape(x, [2, 400, 800, 4, 4]), [1, 2, 4]),
    "instance norm": lambda x: tf.reduce_mean(tf.reshape(tf.sin(x), [1, 800, 800, 4, 4]), [1, 2, 4]),
    "einsum": lambda x: attention(x, "BTNH,BSNH->BNTS"),
    "einsum, transposed": lambda x: attention(x, "BTNH,BSNH->BNST"),
    "a loop": looped,
    "a branch": lambda x: tf.cond(x[0, 0, 0, 0] > 0, lambda: conv(conv(x, 64), 16, 64), lambda: x),
}


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
@pytest.mark.parametrize("name", KERNELS)
def test_the_peak_is_what_a_call_takes(name):
    """Each buffer here is large enough for malloc to give it back at once."""
    from benchmarks.memory import added_by

    x = np.ones((1, 800, 800, 16), np.float32)
    model = vs.load(tf.function(KERNELS[name], [tf.TensorSpec(x.shape)], autograph=False))
    model.concrete()
    assert 0.92 < model.peak_bytes() / added_by(lambda: model(x)) < 1.2


@pytest.mark.parametrize(("threads", "towers_at_once"), [(1, 1), (2, 2), (64, 6)])
def test_no_more_branches_run_at_once_than_there_are_threads(threads, towers_at_once, monkeypatch):
    def towers(x):
        return [tf.reduce_mean(tf.tile(x + shift, [1000])) for shift in range(1, 7)]

    monkeypatch.setattr(os, "cpu_count", lambda: threads)
    model = vs.load(tf.function(towers, [tf.TensorSpec([1000])], autograph=False))
    assert model.peak_bytes() == pytest.approx(towers_at_once * 4e6, 0.1)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak from /proc")
@pytest.mark.parametrize("onednn", [False, True])
def test_the_peak_of_many_families(onednn, tmp_path_factory):
    from benchmarks.memory import HELD_OUT, TUNED_ON, exported, measured

    paths = exported(TUNED_ON + HELD_OUT, tmp_path_factory.getbasetemp() / "families")
    for path, (_, estimate, peak) in zip(paths, measured(paths, onednn), strict=True):
        assert peak > 300e6 and 0.85 < estimate / peak < 1.4, path.name


@pytest.mark.parametrize("setting", ["", "0", "True"])
def test_onednn_and_the_peak_are_known_without_tensorflow(setting, zoo, monkeypatch):
    monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", setting)
    code = """
import sys, jupyter_varshape as vs
from jupyter_varshape.analysis.memory.onednn import onednn_is_on
model = vs.load(sys.argv[1])
model.peak_bytes(H=64, W=64), model.largest(), str(model.check(H=64, W=64))
assert "tensorflow" not in sys.modules
foretold = onednn_is_on()
import tensorflow
assert foretold == onednn_is_on()
"""
    subprocess.run([sys.executable, "-c", code, zoo.path("unet")], check=True)


@pytest.mark.parametrize("onednn", [False, True])
def test_the_peak_never_falls_and_numbers_agree_with_symbols(onednn, zoo):
    model = zoo.load("unet")
    formula, read = PeakFormula(model.analysis.walk, onednn), model.analysis.accepted.read
    peaks = {side: formula.at(read({"N": 1, "H": side, "W": side})).bytes for side in range(8, 12000, 8)}
    assert np.diff(list(peaks.values())).min() > 0
    numeric = Walk(model.graph, model.input_shapes(H=2048, W=2048))
    assert PeakFormula(numeric, onednn).at({}).bytes == pytest.approx(peaks[2048], 0.01)


@pytest.mark.parametrize(
    ("given", "axes", "step"),
    [({}, "HW", 8), ({"N": 3}, "HW", 8), ({"W": 64}, "H", 8), ({"H": 64, "W": 64}, "N", 1)],
)
def test_the_largest_size_fits_and_the_next_does_not(given, axes, step, zoo):
    model = zoo.load("unet")
    found = model.largest(memory="1GB", **given)
    assert list(found) == list(axes) and len(set(found.values())) == 1 and model.accepts(**found, **given)
    larger = {axis: size + step for axis, size in found.items()}
    assert model.peak_bytes(**found, **given) <= 1e9 < model.peak_bytes(**larger, **given)


def test_one_axis_grows_on_past_the_bound_of_another(zoo):
    model = zoo.load("unet", "(N, H? = 8..100, W?, 3)")
    found = model.largest("1GB")
    assert found["H"] == 96 and model.peak_bytes(**found) <= 1e9 < model.peak_bytes(H=96, W=found["W"] + 8)


def test_tied_axes_give_an_accepted_size(zoo):
    model = zoo.load("flattening")
    assert model.accepts(**model.largest("1GB"))


def test_what_has_no_answer_says_why(zoo):
    model = zoo.load("unet")
    with pytest.raises(ShapeError, match="fails at"):
        model.peak_bytes(H=9, W=8)
    with pytest.raises(ShapeError, match="fails at"):
        model.largest("1GB", H=9)
    with pytest.raises(ShapeError, match=r"No size fits in 4 B\. The smallest, 8 x 8, needs [\d.]+ kB"):
        model.largest(4)
    with pytest.raises(InputError, match="No axis is left"):
        model.largest("1GB", N=1, H=8, W=8)


def test_a_length_that_the_data_decides_is_unknown(zoo):
    model = zoo.load("detector")
    assert model.peak_bytes(H=64, W=64) is None
    assert "or more: the size of Where is not known" in str(model.check(H=64, W=64))
    with pytest.raises(ModelError, match="Where"):
        model.largest("1GB")


def test_a_verdict_gives_the_peak_and_its_layer(zoo):
    model = zoo.load("unet")
    verdict = model.check(H=512, W=512)
    assert verdict.peak.bytes == model.peak_bytes(H=512, W=512)
    assert verdict.peak.at in [row.name for row in model.rows()]
    assert str(verdict).endswith(f"MB, at {verdict.peak.at}.")
    assert str(model.check(H=2**24, W=2**24)).endswith("is free.")
    assert model.check(H=9, W=8).peak is None


@pytest.mark.parametrize(
    ("amount", "number"),
    [
        *[
            ("4GB", 4e9),
            (" 1.5\u00a0gb ", 1.5e9),
            ("500M", 5e8),
            (".5 kB", 500),
            ("1e9", 1e9),
            ("7 bytes", 7),
        ],
        *[("512 MiB", 2**29), ("2Gi", 2**31), (4e9, 4e9), (np.int64(12), 12)],
    ],
)
def test_amounts(amount, number):
    assert parse_amount(amount) == number


@pytest.mark.parametrize("amount", ["", "GB", "1,5GB", "-1GB", "4 GB!", "0", "1e999", 0.5, True, np.nan, [4]])
def test_what_is_no_amount(amount):
    with pytest.raises(InputError, match="Give an amount such as"):
        parse_amount(amount)


VERSION_2 = {
    "memory.max": "max",
    "job/memory.max": 900,
    "job/memory.current": 500,
    "job/step/memory.max": "max",
}
VERSION_1 = {"memory/memory.limit_in_bytes": 900, "memory/memory.usage_in_bytes": 500}


@pytest.mark.parametrize(
    ("own", "files", "free"),
    [
        ("0::/job/step", VERSION_2 | {"job/memory.stat": "anon 400\ninactive_file 100"}, 500),
        ("4:memory:/docker/a1\n0::/", VERSION_1 | {"memory/memory.stat": "total_inactive_file 50"}, 450),
        ("0::/", {}, 2000),
    ],
)
def test_a_container_limits_what_is_free(own, files, free, tmp_path, monkeypatch):
    for name, text in (files | {"own": own}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    monkeypatch.setattr(budgets, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(budgets, "_ALL_GROUPS", tmp_path)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=2000))
    assert (free_bytes(), free_bytes("CPU:0"), budget(None)) == (free, free, 0.8 * free)


def test_a_gpu_has_what_is_left_of_its_pool(monkeypatch):
    from jupyter_varshape.bridge import pools

    assert pools._limits()["CPU:0"] > 0
    monkeypatch.setattr(pools, "_limits", lambda: {"GPU:0": 1000})
    monkeypatch.setattr(tf.config.experimental, "get_memory_info", lambda _: {"current": 300, "peak": 900})
    assert free_bytes("GPU:0") == 700
