"""Run in a process of its own, which has two logical CPUs and logs each placement and each XLA compile."""

import json
import sys
import warnings
from contextlib import contextmanager

import numpy as np
import tensorflow as tf

import jupyter_varshape as vs

[cpu] = tf.config.list_physical_devices("CPU")
tf.config.set_visible_devices([], "GPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
tf.debugging.set_log_device_placement(True)
KERNEL = np.random.default_rng(0).normal(size=(3, 3, 3, 8)).astype("float32")


def save(folder):
    module = tf.Module()
    module.kernel, module.calls = tf.Variable(KERNEL), tf.Variable(0.0)

    def network(x):
        with tf.device("/job:trainer/GPU:3"):
            y = tf.nn.conv2d(x, module.kernel, 1, "SAME")
        with tf.device("CPU:0"):
            return {"y": tf.nn.softsign(y), "calls": module.calls.assign_add(1.0)}

    module.serve = tf.function(network, [tf.TensorSpec([None, None, None, 3])], autograph=False)
    tf.saved_model.save(module, folder, module.serve)


@contextmanager
def scene(name):
    found = {"name": name}
    print("\nBEGIN", file=sys.stderr, flush=True)
    yield found
    print("\nEND", json.dumps(found), file=sys.stderr, flush=True)


def run(name, heights, **options):
    images = [np.random.default_rng(size).normal(size=(1, size, 4, 3)).astype("float32") for size in heights]
    expected = [tf.nn.softsign(tf.nn.conv2d(x, KERNEL, 1, "SAME")).numpy() for x in images]
    model = vs.load(sys.argv[1], "(N, H?, W?, 3)", **options)
    with scene(name) as found:
        outputs = list(map(model, images))
        found["error"] = max(
            float(abs(y["y"].numpy() - e).max()) for y, e in zip(outputs, expected, strict=True)
        )
        found["calls"] = float(outputs[-1]["calls"])
        found["outputs"] = sorted({y["y"].backing_device[-5:] for y in outputs})
        found |= {key: getattr(model.stats, key) for key in ("traces", "compiles", "hits")}
        found["causes"] = [event.cause for event in model.stats.log() if event.kind == "compile"]
        found["said"] = repr(model.stats)
        found["weights"] = [each.device[-5:] for each in model.concrete(H=heights[-1], W=4).captured_inputs]


def fit():
    halved = tf.function(lambda x: tf.nn.space_to_depth(x, 2), [tf.TensorSpec([None, None, None, 3])])
    model = vs.load(halved, "(N, H?, W?, 3)\nwhere H % 4 == 0\npreprocess Resize(6, 6)", device="CPU:1")
    image = np.ones((9, 9, 3), "uint8")
    model.resolver.load()
    with scene("fitted"):
        for options in {"on_mismatch": "pad"}, {"on_mismatch": "resize", "restore": True}:
            model(image, **options)
            assert not any(each.error for each in model.run([image] * 2, progress=False, **options))


def live():
    with tf.device("CPU:1"):
        kernel = tf.Variable(KERNEL)
    network = tf.function(lambda x: tf.nn.conv2d(x, kernel, 1, "SAME"), [tf.TensorSpec([1, 4, 4, 3])])
    model, x = vs.load(network), np.ones((1, 4, 4, 3), "float32")
    with warnings.catch_warnings(record=True) as caught:
        model.reload(device="CPU:0")(x)
    with scene("live") as found:
        model(x)
        found |= {"device": model.stats.device, "warning": " ".join(str(each.message) for each in caught)}


save(sys.argv[1])
fit()
live()
run("default", [5, 6])
run("second", [5, 6], device="cpu:1")
with tf.device("CPU:0"), vs.watch():
    run("second, watched in another's scope", [5, 6], device="/device:CPU:1", policy="per-shape")
run("xla generic", [5, 6, 5, 7, 6], jit=True, policy="generic")
run("xla auto", [5] * 12 + [6], jit=True)
run("xla per-shape", [5, 6, 5], jit=True, policy="per-shape", device="CPU:1")
run("xla evicting", [5, 6, 5], jit=True, policy="per-shape", cache_size=1)
