"""JPEG files in, arrays out: `model.run` against a tf.data loop and an OpenVINO loop.

    python -m benchmarks.feed [unseen] [small] [large] [buckets] [memory]

Each contender has loaded its model and run one image of another size before its clock starts.
"""

import subprocess
import sys
import tempfile
from collections import Counter, deque
from functools import cache, partial
from pathlib import Path

import numpy as np
import tensorflow as tf
from PIL import Image

import jupyter_varshape as vs
from benchmarks.common import CACHE, keras_export, print_table, seconds

SPEC = "(N, H?, W?, C)"
ROUNDS = 4


def unet_export():
    path = CACHE / "unet"
    if not path.exists():
        import keras
        from keras import layers

        def block(x, depth):
            for _ in range(2):
                x = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(depth, 3, padding="same")(x)))
            return x

        x = image = keras.Input((None, None, 3), name="image")
        skips = []
        for depth in (16, 32, 64, 128):
            skips.append(block(x, depth))
            x = layers.MaxPooling2D()(skips[-1])
        x = block(x, 256)
        for skip in reversed(skips):
            x = layers.Conv2DTranspose(skip.shape[-1], 2, 2)(x)
            x = block(layers.Concatenate()([x, skip]), skip.shape[-1])
        keras.Model(image, layers.Conv2D(2, 1)(x)).export(path, verbose=False)
    return path


def jpegs(folder, sizes):
    random, folder = np.random.default_rng(0), Path(tempfile.mkdtemp(dir=folder))
    paths = [str(folder / f"{number:05}.jpg") for number in range(len(sizes))]
    for path, (height, width) in zip(paths, sizes, strict=True):
        coarse = random.integers(0, 256, (height // 6, width // 6, 3), dtype=np.uint8)
        Image.fromarray(coarse).resize((width, height)).save(path, quality=90)
    return paths


def decoded(paths):
    def decode(path):
        pixels = tf.io.decode_jpeg(tf.io.read_file(path), 3, dct_method="INTEGER_ACCURATE")
        return tf.cast(pixels[None], tf.float32)

    # The tuner can hold a finished loop until it next wakes, which nearly doubles the time.
    options = tf.data.Options()
    options.autotune.enabled = False
    return tf.data.Dataset.from_tensor_slices(paths).map(decode, 2).prefetch(4).with_options(options)


@cache
def contenders(name):
    """The model, and three functions from paths to arrays."""
    sys.modules["openvino_telemetry"] = None
    import openvino

    path = unet_export() if name == "U-Net" else keras_export(name)
    model, saved = vs.load(path, SPEC), tf.saved_model.load(path)
    core = openvino.Core()
    graph = core.read_model(path)
    graph.reshape([1, -1, -1, 3])
    # On processors with bfloat16, OpenVINO would otherwise compute something else.
    request = core.compile_model(graph, "CPU", {"INFERENCE_PRECISION_HINT": "f32"}).create_infer_request()

    def ours(paths):
        return [each.outputs["output_0"] for each in model.run(paths, progress=False)]

    def tensorflow_loop(paths):
        signature = saved.signatures["serving_default"]
        return [signature(image)["output_0"].numpy()[0] for image in decoded(paths)]

    def openvino_loop(paths):
        return [request.infer(image, share_inputs=True)[0][0] for image in decoded(paths).as_numpy_iterator()]

    return model, [ours, tensorflow_loop, openvino_loop]


def race(folder, name, sizes, rounds=ROUNDS):
    """Seconds for each contender. They take turns on parts of the files, so a slow spell hits all."""
    _, loops = contenders(name)
    first, *paths = jpegs(folder, [(128, 144), *sizes])
    ours, *others = (loop([first])[0] for loop in loops)
    for other in others:
        np.testing.assert_allclose(ours, other, atol=1e-3 * np.abs(other).max())
    parts = [part.tolist() for part in np.array_split(paths, rounds)]
    return np.sum([[seconds(partial(loop, part)) for loop in loops] for part in parts], axis=0)


def print_races(races):
    header = ["ms per image", "run", "tf.data loop", "OpenVINO loop", "times the faster loop", "target"]
    rows = [
        [title, *(1000 * times / count), min(times[1:]) / times[0], target]
        for title, times, count, target in races
    ]
    print_table(header, rows)


def unseen(folder):
    cells = np.random.default_rng(1).choice(257**2, 300, replace=False)
    times = race(folder, "MobileNetV2", [(160 + cell // 257, 160 + cell % 257) for cell in cells.tolist()])
    print_races([("MobileNetV2, 300 new sizes from 160 to 416", times, 300, 1.5)])


def small(folder):
    random = np.random.default_rng(2)
    sizes = random.integers(32, 97, (20, 2))[random.integers(0, 20, 2000)].tolist()
    print_races(
        [
            (f"{name}, 2,000 images of 20 sizes from 32 to 96", race(folder, name, sizes, 1), 2000, 2)
            for name in ("MobileNetV2", "ResNet50")
        ]
    )


def arithmetic_peak():
    """Multiply-adds a second in a large matrix product, by the faster of NumPy and TensorFlow."""
    matrix = np.ones((3072, 3072), np.float32)
    works = [partial(np.matmul, matrix, matrix), partial(tf.matmul, *[tf.constant(matrix)] * 2)]
    return len(matrix) ** 3 / min(seconds(work) for work in works * 3)


def large(folder):
    sizes, peak, rows = (
        (16 * np.random.default_rng(3).integers(36, 61, (16, 2))).tolist(),
        arithmetic_peak(),
        [],
    )
    for name in ("ResNet50", "U-Net"):
        times, (model, _) = race(folder, name, sizes, 2), contenders(name)
        work = sum(model.table(H=height, W=width).attrs["totals"]["multiply_adds"] for height, width in sizes)
        shares = f"{work / times[0] / peak:.0%} of {2 * peak / 1e9:.0f} GFLOP/s"
        rows.append([f"{name}, 576 to 960", *(1000 * times / len(sizes)), times[1] / times[0], 1.1, shares])
    header = [
        "ms per image",
        "run",
        "tf.data loop",
        "OpenVINO loop",
        "times tf.data",
        "target",
        "share of peak",
    ]
    print_table(header, rows)


def buckets(folder):
    """Camera and screen formats, lying and standing, at the sizes of web pages, a third of them cropped."""
    random, sizes = np.random.default_rng(4), []
    for _ in range(1000):
        long = random.choice([320, 500, 640, 800, 1024], p=[0.1, 0.35, 0.3, 0.15, 0.1])
        short = long / random.choice([4 / 3, 3 / 2, 16 / 9, 1], p=[0.45, 0.3, 0.15, 0.1])
        size = np.array([short, long] if random.random() < 0.7 else [long, short])
        sizes.append(
            tuple((size * (random.uniform(0.7, 1, 2) if random.random() < 1 / 3 else 1)).astype(int))
        )
    plan = vs.load(unet_export(), SPEC).run(jpegs(folder, sizes), buckets=8, progress=False).plan
    sides = [16 * np.ceil(np.linspace(min(side), max(side), 9)[1:] / 16) for side in zip(*sizes, strict=True)]
    evenly = sum(
        count
        * (min(h * w for h, w in zip(*sides, strict=True) if h >= height and w >= width) - height * width)
        for (height, width), count in Counter(sizes).items()
    )
    pixels = np.prod(sizes, axis=1).sum()
    row = [
        "1,000 photographs",
        f"{plan.padding / pixels:.0%}",
        f"{evenly / pixels:.0%}",
        plan.padding / evenly,
        0.5,
    ]
    print_table(["pixels added", "buckets=8", "8 evenly spaced", "ratio", "target, at most"], [row])


def memory(folder):
    sizes = 16 * np.random.default_rng(5).integers(6, 13, (2000, 2))
    peaks = []
    for count in (200, 2000):
        source = Path(jpegs(folder, sizes[:count].tolist())[0]).parent
        command = [sys.executable, "-c", f"from {__spec__.name} import peak; peak()", unet_export(), source]
        peaks.append(int(subprocess.run(command, check=True, capture_output=True).stdout) // 1024)
    header = ["peak memory, MB", "200 images", "2,000 images", "ratio", "target, at most"]
    print_table(header, [["U-Net, 49 sizes from 96 to 192", *peaks, peaks[1] / peaks[0], 1.1]])


def peak():
    deque(vs.load(sys.argv[1], SPEC).run(sys.argv[2], progress=False), maxlen=0)
    print(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


if __name__ == "__main__":
    cases = {case.__name__: case for case in (unseen, small, large, buckets, memory)}
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or cases:
            cases[name](scratch)
