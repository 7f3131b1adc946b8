"""Strips against overlapping tiles in TensorFlow and in OpenVINO, in the same memory.

python -m benchmarks.tiling [peers] [scan] [default]

Each contestant has a process of its own. Its memory is what the work adds to the loaded model, the input and
the output, so ours includes tracing. Its time is that of later runs, so no one's includes tracing.
"""

import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from itertools import product
from pathlib import Path

import numpy as np

import jupyter_varshape as vs
from benchmarks.common import CACHE, medians, print_table, seconds
from benchmarks.memory import added_by

SPEC = "(N, H?, W?, 3)"
BUDGETS = [150e6, 300e6, 1e9]
# For each model: the image's side, the margin that makes a tile exact, and the tiles that the peers try.
CONTESTS = {
    "unet": (4096, 96, [128, 256, 384, 512, 640, 768, 1024, 1408]),
    "resnet": (4096, 256, [128, 256, 384, 512, 768, 1024, 1408]),
}
WINDOWS_TIMED, ROUNDS = 3, 3
TIMERS = []  # that of the contestant in this process


def build(name, path):
    import keras
    from keras import layers

    def unet(levels, base):
        def block(x, depth):
            for _ in range(2):
                x = layers.Conv2D(depth, 3, padding="same", activation="relu")(x)
            return x

        x = image = keras.Input((None, None, 3))
        skips = []
        for level in range(levels):
            skips.append(block(x, base << level))
            x = layers.MaxPooling2D()(skips[-1])
        x = block(x, base << levels)
        for level in reversed(range(levels)):
            x = block(
                layers.Concatenate()([layers.Conv2DTranspose(base << level, 2, 2)(x), skips[level]]),
                base << level,
            )
        return keras.Model(image, layers.Conv2D(2, 1)(x))

    backbone = lambda: keras.applications.ResNet50(weights=None, include_top=False)  # noqa: E731
    {"unet": lambda: unet(4, 16), "small_unet": lambda: unet(2, 8), "resnet": backbone}[name]().export(
        path, verbose=False
    )


def own_process():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def apart(work, *arguments):
    with own_process() as process:
        return process.submit(work, *arguments).result()


def exported(name):
    if not (path := CACHE / f"tiling_{name}").exists():
        apart(build, name, str(path))
    return path


def image_of(side):
    return np.random.default_rng(0).random((1, side, side, 3), "float32")


def warmed(path, spec=SPEC):
    model = vs.load(path, spec)
    model(np.zeros((64, 64, 3), np.uint8))
    return model


def ours(path, side, memory):
    """A timer, and the memory."""
    model, image, results = warmed(path), image_of(side), []
    added = added_by(lambda: results.append(model.tiled(image, memory=memory, progress=False)))
    added -= sum(each.nbytes for each in results[0].values())
    return lambda: seconds(lambda: model.tiled(image, memory=memory, progress=False)), added


def tensorflow_on(path, window):
    import tensorflow as tf

    saved = tf.saved_model.load(path)
    saved.serve(tf.zeros([1, 64, 64, 3]))
    function = tf.function(lambda tile: saved.serve(tile), [tf.TensorSpec([1, window, window, 3])])
    return lambda tile: np.asarray(function(tile))


def openvino_on(path, window):
    import openvino as ov

    core = ov.Core()
    (model := core.read_model(path)).reshape([1, window, window, 3])
    request = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"}).create_infer_request()
    return lambda tile: request.infer(tile, share_outputs=True)[0]


def theirs(engine, path, side, margin, tile):
    """Every window has one shape, so a few are timed and the rest counted."""
    window, image = tile + 2 * margin, image_of(side)
    starts = [min(start, side - window) for start in range(0, side - 2 * margin, tile)]
    places, run = list(product(starts, starts)), engine(path, window)

    def some():
        for y, x in places[:WINDOWS_TIMED]:
            run(np.ascontiguousarray(image[:, y : y + window, x : x + window]))

    added = added_by(some)
    return lambda: medians(some, rounds=ROUNDS)[0] * len(places) / len(places[:WINDOWS_TIMED]), added


def enter(contestant, *arguments):
    timer, added = contestant(*arguments)
    TIMERS.append(timer)
    return added


def take_turn():
    return TIMERS[0]()


def contest(*entries, rounds=ROUNDS):
    """Each one's median time, and its memory. They take turns, so that a slow spell hits all."""
    with ExitStack() as stack:
        processes = [stack.enter_context(own_process()) for _ in entries]
        added = [each.submit(enter, *entry).result() for each, entry in zip(processes, entries, strict=True)]
        times = [[each.submit(take_turn).result() for each in processes] for _ in range(rounds)]
    return list(zip(np.median(times, 0).tolist(), added, strict=True))


def against_peers():
    rows = []
    for name, (side, margin, tiles) in CONTESTS.items():
        path, tried = exported(name), {tensorflow_on: [], openvino_on: []}
        for engine, found in tried.items():
            for tile in tiles:
                if not found or found[-1][1] <= BUDGETS[-1]:
                    entry = theirs, engine, path, side, margin, tile
                    found.append((*contest(entry, rounds=1)[0], entry))
        for memory in BUDGETS:
            fitting = ([each for each in found if each[1] <= memory] or found[:1] for found in tried.values())
            best = [min(each, key=lambda trial: trial[0])[2] for each in fitting]
            (time, added), *others = contest((ours, path, side, memory), *best)
            row = [name, round(memory / 1e6), time, round(added / 1e6)]
            for (other, _), entry in zip(others, best, strict=True):
                row += [f"{other:.1f} ({entry[-1]})", other / time]
            rows.append(row)
    header = ["model", "MB", "s", "MB used", "TensorFlow s (tile)", "times", "OpenVINO s (tile)", "times"]
    print_table(header, rows)


def scan(path, side):
    import tifffile

    model = warmed(path, f"{SPEC}\npreprocess ToTensor()\npostprocess ArgMax()")
    tile, count, times = (
        np.random.default_rng(0).integers(0, 256, (512, 512, 3), np.uint8),
        -(-side // 512),
        [],
    )
    with tempfile.TemporaryDirectory() as folder:
        source, out = Path(folder, "scan.tif"), Path(folder, "mask.tif")
        tifffile.imwrite(
            source,
            iter([tile] * count**2),
            shape=(side, side, 3),
            dtype=np.uint8,
            tile=(512, 512),
            bigtiff=True,
        )
        added = added_by(
            lambda: times.append(seconds(lambda: model.tiled(source, out, memory="1GB", progress=False)))
        )
    return [side, times[0], round(added / 1e6)]


def file_to_file():
    rows = [apart(scan, exported("small_unet"), side) for side in (9_488, 30_000)]
    print_table(
        ["side of a TIFF, in 1 GB", "s", "MB used", "times the first"],
        [[*row, row[1] / rows[0][1]] for row in rows],
    )


def first_and_second(path, side, whole):
    """With tracing, and with the growth of oneDNN's pool."""
    model, image = warmed(path), image_of(side)
    call = model.concrete(N=1, H=side, W=side) if whole else model
    return [seconds(lambda: call(image)) for _ in range(2)]


def by_default():
    rows = []
    for name, side in product(CONTESTS, [2048, 4096]):
        whole, plain = (apart(first_and_second, exported(name), side, each) for each in (True, False))
        rows.append([name, side, *whole, *plain])
    print_table(["model", "side", "whole, s", "again", "a plain call, s", "again"], rows)


if __name__ == "__main__":
    for name, part in {"peers": against_peers, "scan": file_to_file, "default": by_default}.items():
        if name in sys.argv[1:] or len(sys.argv) == 1:
            part()
