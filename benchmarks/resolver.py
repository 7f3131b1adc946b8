"""The resolver against the saved signature and tf.function: new sizes, cache hits and memory.

The first run also exports the models.
"""

import gc
import os
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from unittest.mock import patch

import keras
import numpy as np
import psutil
import tensorflow as tf

import jupyter_varshape as vs
from benchmarks.common import CACHE, medians, print_table
from jupyter_varshape.runtime.resolver import CACHE_SIZE

SPEC = "(N, H?, W?, 3)"
MODELS = ["MobileNetV2", "ResNet50", "EfficientNetB0", "U-Net"]


def block(x, depth):
    x = keras.layers.Conv2D(depth, 3, padding="same")(x)
    return keras.layers.ReLU()(keras.layers.BatchNormalization()(x))


def build(name):
    x = image = keras.Input((None, None, 3))
    if name == "tiny":
        return keras.Model(image, block(image, 4))
    if name != "U-Net":
        return getattr(keras.applications, name)(weights=None, include_top=False, input_tensor=image)
    skips = []
    for depth in 8, 16, 32, 64:
        skips.append(block(block(x, depth), depth))
        x = keras.layers.MaxPool2D()(skips[-1])
    for skip in skips[::-1]:
        up = keras.layers.Conv2DTranspose(skip.shape[-1], 2, 2)(x)
        x = block(keras.layers.Concatenate()([up, skip]), skip.shape[-1])
    return keras.Model(image, keras.layers.Conv2D(2, 1)(x))


def export(name, path):
    keras.utils.set_random_seed(0)
    model = build(name)
    # Untrained batch norm lets the activations die away, and any two outputs would then agree.
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
            # Without a shift ResNet50 is chaotic: rounding its input otherwise moves its output by 2e-4.
            layer.beta.assign(keras.random.uniform(layer.beta.shape))
    model(tf.concat(images([(160, 160)] * 4), 0), training=True)
    model.export(path, verbose=False, input_signature=[tf.TensorSpec([None, None, None, 3], name="image")])


def apart(function, *arguments):
    """In a fresh process."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def path_of(name):
    path = CACHE / f"{name}_calibrated"
    if not (path / "saved_model.pb").exists():
        apart(export, name, path)
    return path


def images(sizes):
    random = np.random.default_rng(0)
    return [tf.constant(random.uniform(0, 255, (1, *size, 3)), tf.float32) for size in sizes]


def distinct_sizes(count, low, high, step=1):
    sides = range(low, high + 1, step)
    return np.random.default_rng(0).permutation([(h, w) for h in sides for w in sides])[:count].tolist()


def contenders(name, policy):
    """Ours, the saved signature and a tf.function round it, each with its weights read."""
    model, loaded = vs.load(path_of(name), SPEC, policy=policy), tf.saved_model.load(str(path_of(name)))
    model.resolver.load()

    def signature(x):
        return loaded.signatures["serving_default"](image=x)

    return model, signature, tf.function(signature, autograph=False)


def race(functions, inputs):
    """Each function's milliseconds for each input. All must give the same outputs."""
    times = np.zeros((len(functions), len(inputs)))
    for column, x in enumerate(inputs):
        outputs = []
        # Whoever meets a size first also makes the kernels' plans for it, so they take turns at that.
        for row in np.roll(range(len(functions)), column):
            start = time.perf_counter()
            outputs.append(functions[row](x)["output_0"].numpy())
            times[row, column] = (time.perf_counter() - start) * 1000
        assert abs(outputs[0]).max() > 0.1
        assert np.ptp(outputs, axis=0).max() <= 1e-4 * abs(outputs[0]).max()
    return times


def new_sizes(name):
    """Mean times, the first call included."""
    sizes = distinct_sizes(100, 160, 416, 16 if name == "U-Net" else 1)
    model, signature, retracing = contenders(name, "auto")
    rivals = [signature, retracing] if name == "MobileNetV2" else [signature]
    ours, *others = race([model, *rivals], images(sizes)).mean(axis=1)
    for rival, theirs, target in zip(["signature", "retrace"], others, [1, 15], strict=False):
        yield f'{name}, 100 new sizes, "auto"', ours, rival, theirs, theirs / ours, target


def new_functions(name):
    model, _, retracing = contenders(name, "per-shape")
    ours, theirs = np.median(race([model, retracing], images(distinct_sizes(5, 200, 250))), axis=1)
    yield f'{name}, a new size, "per-shape"', ours, "retrace", theirs, theirs / ours, 2


def hits():
    [x], calls = images([(8, 8)]), 1000
    model, _, function = contenders("tiny", "auto")
    for kind, given in ("a tensor", x), ("an array", x.numpy()):
        works = [lambda f=f, x=given: [f(x) for _ in range(calls)] for f in (model, function)]
        ours, theirs = (each * 1000 / calls for each in medians(*works))
        yield f"tiny model, a hit, given {kind}", ours, "hit", theirs, theirs / ours, 1


def megabytes():
    return psutil.Process().memory_info().rss / 1e6


def many_sizes(name):
    """From the size that fills the cache to the 2,000th."""
    model, signature, _ = contenders("tiny", "per-shape")
    used = []
    for size in distinct_sizes(2000, 8, 56):
        (signature if name == "signature" else model)(*images([size]))
        used.append(megabytes())
    used = used[CACHE_SIZE:]
    return f"tiny model, 2,000 sizes, {name}", used[0], max(used), used[0] * 1.1


def memory():
    # oneDNN, where it is on, keeps plans for each shape whoever calls it, as the signature shows.
    with patch.dict(os.environ, TF_ENABLE_ONEDNN_OPTS="0"):
        rows = [apart(many_sizes, '"per-shape", oneDNN off')]
    return [*rows, apart(many_sizes, '"per-shape"'), apart(many_sizes, "signature"), apart(many_functions)]


def many_functions():
    model = vs.load(path_of("ResNet50"), SPEC, policy="per-shape")
    first, *others = images(distinct_sizes(17, 48, 80))
    model(first)
    gc.collect()
    before = megabytes()
    for x in others:
        model(x)
    weights = sum(file.stat().st_size for file in path_of("ResNet50").glob("variables/*")) / 1e6
    return "ResNet50: 16 more concrete functions", before, megabytes(), before + 2 * weights


if __name__ == "__main__":
    tf.get_logger().setLevel("ERROR")
    rows = [row for name in MODELS for row in new_sizes(name)]
    rows += [*(row for name in MODELS[:2] for row in new_functions(name)), *hits()]
    print_table(["case", "ours, ms", "rival", "rival, ms", "speed-up", "target"], rows)
    print_table(["memory", "before, MB", "after, MB", "limit, MB"], memory())
