"""Analysis against OpenVINO's read_model and reshape, which answer for one size only."""

import itertools
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import openvino as ov
from tensorboard.compat.proto.graph_pb2 import GraphDef

import jupyter_varshape as vs
from benchmarks.common import keras_export, medians, print_table

MODELS = ["MobileNetV2", "ResNet50", "InceptionV3", "DenseNet121"]
UNTUNED = ["Xception", "EfficientNetV2B1", "MobileNetV3Large"]
SIZES_PER_ROUND = 20


def first_answers(path, spec):
    core = ov.Core()

    def ours():
        model = vs.load(path, spec)
        return str(model.sizes("H")), model.summary, model.table()

    def theirs():
        core.read_model(path).reshape([1, 256, 320, 3])

    ours(), theirs()  # imports
    return medians(ours, theirs)


def further_answers(path):
    model, peer = vs.load(path, "(N, H?, W?, 3)"), ov.Core().read_model(path)
    fresh = zip(itertools.count(200), itertools.count(300, 3))

    def at_new_sizes(answer):
        return lambda: [answer(h, w) for h, w in itertools.islice(fresh, SIZES_PER_ROUND)]

    works = (
        lambda h, w: (model.check(H=h, W=w).status, model.output_shapes(N=1, H=h, W=w)),
        lambda h, w: model.table(H=h, W=w),
        lambda h, w: peer.reshape([1, h, w, 3]),
    )
    return [each / SIZES_PER_ROUND for each in medians(*map(at_new_sizes, works))]


def against_openvino():
    first, further = [], []
    for name in MODELS + UNTUNED:
        ours, theirs = first_answers(path := keras_export(name), "(N, H?, W?, 3)")
        first.append([name, 1e3 * ours, 1e3 * theirs, theirs / ours])
        check, table, theirs = further_answers(path)
        further.append([name, 1e3 * check, 1e3 * table, 1e3 * theirs, theirs / check, theirs / table])
    ours, theirs = first_answers(keras_export("ResNet50", (1, 224, 224, 3)), "(N?, H?, W?, 3)")
    first.append(["ResNet50, saved at 224 and reshaped", 1e3 * ours, 1e3 * theirs, theirs / ours])
    print_table(["path to sizes and table", "ms", "OpenVINO ms", "times faster"], first)
    header = ["a new size", "check and shapes ms", "table ms", "OpenVINO ms", "check: times", "table: times"]
    print_table(header, further)


FIRST_LOADS = [
    (
        "import pandas, jupyter_varshape as vs",
        "m = vs.load(path, '(N, H?, W?, 3)'); str(m.sizes('H')), m.summary, m.table()",
    ),
    ("import openvino as ov; core = ov.Core()", "core.read_model(path).reshape([1, 256, 320, 3])"),
]


def first_in_a_process():
    """Imports aside. Ours builds the spec's grammar, and OpenVINO loads its reader."""

    def milliseconds(path, imports, work):
        script = f"{imports}; import sys, time; path = sys.argv[1]; start = time.perf_counter()\n{work}\n"
        script += "print(1e3 * (time.perf_counter() - start))"
        return min(float(subprocess.check_output([sys.executable, "-c", script, path])) for _ in range(3))

    rows = []
    for name in MODELS:
        ours, theirs = (milliseconds(keras_export(name), *each) for each in FIRST_LOADS)
        rows.append([name, ours, theirs, theirs / ours])
    print_table(["a process's first load", "ms", "OpenVINO ms", "times faster"], rows)


def whole_process():
    def command(*words):
        return lambda: subprocess.run(words, check=True, capture_output=True)

    varshape = Path(sys.executable).with_name("varshape")
    *ours, theirs = medians(
        *(command(varshape, "sizes", keras_export(name)) for name in MODELS),
        command(sys.executable, "-c", "import tensorflow"),
        rounds=3,
    )
    rows = [[name, each, theirs, each / theirs] for name, each in zip(MODELS, ours, strict=True)]
    print_table(["varshape sizes", "s", "import tensorflow s", "share"], rows)


def chain(length, path):
    """Pools that keep the size and activations, in turn."""
    graph, dtype = GraphDef(versions={"producer": 99}), {"type": "DT_FLOAT"}
    shape = {"shape": {"dim": [{"size": size} for size in (-1, -1, -1, 3)]}}
    graph.node.add(name="n0", op="Placeholder", attr={"dtype": dtype, "shape": shape})
    window = {
        "ksize": {"list": {"i": [1, 3, 3, 1]}},
        "strides": {"list": {"i": [1] * 4}},
        "padding": {"s": b"SAME"},
    }
    for place in range(length):
        op, attrs = ("Relu", {}) if place % 2 else ("MaxPool", window)
        graph.node.add(name=f"n{place + 1}", op=op, input=[f"n{place}"], attr={"T": dtype, **attrs})
    path.write_bytes(graph.SerializeToString())
    return lambda: vs.load(path).table()


def peak_megabytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def growth():
    with tempfile.TemporaryDirectory() as folder:
        works = [chain(length, Path(folder, f"{length}.pb")) for length in (5_000, 50_000)]
        figures = {"seconds": medians(*works, rounds=5), "peak MB": list(map(peak_megabytes, works))}
    rows = [[name, small, large, large / small] for name, (small, large) in figures.items()]
    print_table(["a chain", "5,000 nodes", "50,000 nodes", "ratio"], rows)


if __name__ == "__main__":
    against_openvino()
    first_in_a_process()
    whole_process()
    growth()
