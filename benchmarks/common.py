"""What the benchmarks share: models, timing and the printed table."""

import gc
import statistics
import subprocess
import sys
import time
from pathlib import Path

CACHE = Path(__file__).with_name(".cache")


def keras_export(name, shape=(None, None, None, 3)):
    """A keras.applications model without its head, exported once. Its batch norm is not calibrated."""
    path = CACHE / "_".join([name, *map(str, shape)])
    if not (path / "saved_model.pb").exists():
        subprocess.run([sys.executable, "-m", __name__, name, path, *map(str, shape)], check=True)
    return path


def seconds(work):
    gc.collect()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def medians(*works, rounds=7):
    """Each work's median time. They take turns, so that a slow spell of the machine hits all."""
    times = [[seconds(work) for work in works] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def print_table(header, rows):
    print()
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(f"{cell:,.2f}" if isinstance(cell, float) else str(cell) for cell in row), "|")


if __name__ == "__main__":
    import keras
    import tensorflow as tf

    name, path, *sizes = sys.argv[1:]
    shape = [None if size == "None" else int(size) for size in sizes]
    model = getattr(keras.applications, name)(
        weights=None, include_top=False, input_shape=shape[1:], pooling="avg"
    )
    model.export(path, verbose=False, input_signature=[tf.TensorSpec(shape, name="image")])
