"""Run by test_damage.py: `damage.py host|graph ROUNDS` prints each fault, and then the number of refusals."""

import logging
import resource
import signal
import sys
import warnings

import numpy as np
import psutil
import tensorflow as tf
from pictures import REFUSED_IN_GRAPH, deep_png, picture, variants
from test_formats import IMAGES, VOLUMES, decoder, recording

from jupyter_varshape.data.graph_decode import decode_in_graph
from jupyter_varshape.data.item import Item
from jupyter_varshape.errors import InputError

LIMIT = 100_000
MOST_ADDED_BYTES = 2**30
MOST_SECONDS = 5
PICTURES = {name: each[0] for name, each in variants().items()} | {"deep.png": deep_png(picture())}


def damaged(encoded, random):
    """Mostly in the headers, at either end, and often with the values that break arithmetic."""
    data = bytearray(encoded)
    for _ in range(random.integers(1, 4)):
        at = int(random.integers(min(len(data), random.choice([40, 300, len(data)]))))
        at = at if random.random() < 0.8 else len(data) - 1 - at
        data[at] = random.choice(
            [0, 1, 127, 128, 255, random.integers(256), data[at] ^ 1 << random.integers(8)]
        )
    return bytes(data[: random.integers(len(data))] if random.random() < 0.1 else data)


def on_host():
    def reader(axes, channels, steps="Decode(depth=8)"):
        own = decoder(axes, channels, steps, max_pixels=LIMIT)

        def read(encoded):
            shape = own.shape(item := Item(0, encoded))
            assert own.decode(item).shape == shape
            with own.open(encoded) as lazy:
                assert lazy[1:].shape[1:] == shape[1:]

        return read

    yield from ((name, encoded, reader("HWC", 3)) for name, encoded in PICTURES.items())
    for axes, files in {"HWC": IMAGES, "DHWC": VOLUMES}.items():
        yield from (
            (name, encoded, reader(axes, truth.shape[-1])) for name, (encoded, truth) in files.items()
        )
    for format in ("WAV", "FLAC", "OGG", "MP3", "AIFF"):
        yield format, recording(format, 8000, 2, 3000), reader("T", 1, "DecodeAudio(rate=11025)")


def in_graph():
    own = decoder("HWC", 3, "Decode(depth=8)", max_pixels=LIMIT)
    traced = tf.function(
        lambda encoded: decode_in_graph(encoded, own), [tf.TensorSpec([], tf.string)], autograph=False
    )
    traced(PICTURES["plain.png"])

    def read(encoded):
        pixels = traced(encoded).numpy()
        np.testing.assert_allclose(pixels, own.decode(Item(0, encoded)), atol=1e-4)

    return (
        (name, encoded, read) for name, encoded in PICTURES.items() if not name.endswith(REFUSED_IN_GRAPH)
    )


def give_up(_, frame):
    raise TimeoutError(f"still in {frame.f_code.co_qualname}")


def main(where, rounds):
    warnings.simplefilter("ignore")
    logging.disable()
    signal.signal(signal.SIGPROF, give_up)
    cases, refusals, faults = list(on_host() if where == "host" else in_graph()), 0, 0
    cap = psutil.Process().memory_info().vms + MOST_ADDED_BYTES
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
    for number, (name, encoded, read) in enumerate(cases):
        for seed in range(rounds):
            signal.setitimer(signal.ITIMER_PROF, MOST_SECONDS)
            fault = None
            try:
                read(damaged(encoded, np.random.default_rng([number, seed])))
            except (InputError, tf.errors.InvalidArgumentError) as error:
                refusals += 1
                fault = error if isinstance(error.__cause__, MemoryError | TimeoutError) else None
            except Exception as error:
                fault = error
            if fault:
                faults += 1
                print(name, number, seed, " ".join(repr(fault).split())[:200], flush=True)
    signal.setitimer(signal.ITIMER_PROF, 0)
    print(refusals)
    return faults


if __name__ == "__main__":
    sys.exit(bool(main(sys.argv[1], int(sys.argv[2]))))
