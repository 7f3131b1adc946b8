"""`peak_bytes` beside the measured peak of a call, with oneDNN off and on. For Linux.

    python -m benchmarks.memory [SAVED_MODEL ...]

Each call has a process of its own, since oneDNN's pool would serve it from an earlier call's memory.
"""

import ctypes
import gc
import multiprocessing
import os
import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

import jupyter_varshape as vs
from benchmarks.common import CACHE, print_table

# The estimate's constants were chosen with the first set in view.
TUNED_ON = """unet resnet mobilenet efficientnet densenet convnext transformer volume stft superresolution
    inception xception vgg deeplab style_transfer wavenet generator resnext padded_resnet mobilenet_v3
    efficientnet_v2 pyramid nasnet""".split()
HELD_OUT = "resnet_v2 inception_resnet vision_transformer volume_residual mixer".split()
MEMORY = "450MB"  # so that even the highest estimate allowed is of a peak over 300 MB


def exported(names, folder):
    if missing := [name for name in names if not (folder / name / "saved_model.pb").exists()]:
        subprocess.run([sys.executable, "-m", "benchmarks.memory_models", folder, *missing], check=True)
    return [folder / name for name in names]


def resident(field):
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def added_by(work):
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # which forgets the peak so far
    before = resident("VmRSS")
    work()
    return resident("VmHWM") - before


def measure(path):
    """The size, the estimate, and how far a call raises the resident memory of a loaded model."""
    model = vs.load(path)

    def ones(sizes):
        return {key: np.ones(shape, np.float32) for key, shape in model.input_shapes(**sizes).items()}

    model(ones(model.largest("5MB")))
    inputs = ones(sizes := model.largest(MEMORY))
    return sizes, model.peak_bytes(**sizes), added_by(lambda: model(inputs))


def measure_each(paths, onednn):
    os.environ["TF_ENABLE_ONEDNN_OPTS"] = str(int(onednn))
    import tensorflow  # noqa: F401  (once, for all the forks)

    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as processes:
        return processes.map(measure, paths, chunksize=1)


def measured(paths, onednn):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(measure_each, paths, onednn).result()


if __name__ == "__main__":
    paths = list(map(Path, sys.argv[1:])) or exported(TUNED_ON + HELD_OUT, CACHE / "memory")
    for onednn in False, True:
        rows = [
            [
                path.name + " (held out)" * (path.name not in TUNED_ON),
                " x ".join(map(str, sizes.values())),
                *(round(estimate / 1e6), round(peak / 1e6), estimate / peak),
            ]
            for path, (sizes, estimate, peak) in zip(paths, measured(paths, onednn), strict=True)
        ]
        print_table(
            [f"oneDNN {'on' if onednn else 'off'}", "size", "estimate, MB", "peak, MB", "ratio"], rows
        )
