"""On a GPU: calls and `run` against the saved signature. Every clock waits for the device.

    python -m benchmarks.gpu [DEVICE]

It needs no other package. DEVICE is "GPU" unless given.
"""

import sys
import tempfile
from functools import partial

import numpy as np
import tensorflow as tf

import jupyter_varshape as vs
from benchmarks.common import print_table, seconds
from benchmarks.feed import SPEC, decoded, jpegs
from benchmarks.resolver import distinct_sizes, images, path_of


def milliseconds(work, count):
    return 1000 * seconds(lambda: (work(), tf.test.experimental.sync_devices())) / count


def cases(name, device, folder, count):
    model = vs.load(path_of(name), SPEC, device=device)
    with tf.device(model.resolver.placement):
        loaded = tf.saved_model.load(str(path_of(name)))

    def signature(x):
        with tf.device(model.resolver.placement):
            return loaded.signatures["serving_default"](image=x)

    def calls(function, inputs):
        return lambda: [function(x) for x in inputs]

    [first] = images([(224, 224)])
    ours, theirs = (function(first)["output_0"].numpy() for function in (model, signature))
    np.testing.assert_allclose(ours, theirs, atol=2e-2 * np.abs(theirs).max())  # TensorFloat-32
    yield "224 x 224 again and again", [calls(function, [first] * count) for function in (model, signature)]

    # cuDNN's choices serve the whole process, so each gets sizes of its own.
    sizes = distinct_sizes(2 * count, 160, 416)
    yield (
        "new sizes from 160 to 416",
        [calls(model, images(sizes[::2])), calls(signature, images(sizes[1::2]))],
    )

    sizes = distinct_sizes(2 * count, 32, 96)
    run, others = partial(model.run, jpegs(folder, sizes[::2]), progress=False), jpegs(folder, sizes[1::2])
    loop = (signature(x)["output_0"].numpy() for x in decoded(others))
    yield "files of new sizes from 32 to 96", [lambda: list(run()), lambda: list(loop)]


if __name__ == "__main__":
    device, rows, count = (sys.argv[1:] or ["GPU"])[0], [], 100
    with tempfile.TemporaryDirectory() as scratch:
        for name in "MobileNetV2", "ResNet50":
            for title, works in cases(name, device, scratch, count):
                ours, theirs = (milliseconds(work, count) for work in works)
                rows.append([f"{name}, {title}", ours, theirs, theirs / ours])
    print_table([f"ms per image on {device}", "ours", "the saved signature", "times faster"], rows)
