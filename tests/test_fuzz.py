"""Whatever is typed as a spec, and however a file is garbled, there are answers or an error of ours.

The long run, under a cap on memory: (ulimit -d 3000000; pytest tests/test_fuzz.py -m slow)
"""

import random
import re
from contextlib import suppress
from pathlib import Path

import pytest
from google.protobuf import text_format

import jupyter_varshape as vs
from jupyter_varshape.graph.protos import GraphDef

COUNTS = [150, pytest.param(6_000, marks=pytest.mark.slow)]
GRAPH = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "shape" value { shape { dim { size: -1 } dim { size: -1 } dim { size: -1 } dim { size: 3 } } } } }
node { name: "pool" op: "MaxPool" input: "x" attr { key: "T" value { type: DT_FLOAT } }
       attr { key: "ksize" value { list { i: [1, 3, 3, 1] } } } attr { key: "padding" value { s: "VALID" } }
       attr { key: "strides" value { list { i: [1, 2, 2, 1] } } } }
node { name: "y" op: "SpaceToDepth" input: "pool" attr { key: "T" value { type: DT_FLOAT } }
       attr { key: "block_size" value { i: 2 } } }
"""  # noqa: E501
LINES = [
    'preprocess Decode(depth="native") -> Percentile(1, 99.8) -> Letterbox(33, 65, fill=114)',
    "preprocess Decode(depth=8) -> Resize(shorter=37) -> CenterCrop(33, 33) -> ToTensor()",
    "preprocess Resize(longer=65) -> Rescale(1/255, offset=0) -> Normalize((1, 2, 3), std=2) -> Batchify()",
    "preprocess DecodeAudio(rate=16000) -> Rescale(2)",
    "postprocess Softmax() -> ArgMax()",
    "postprocess y: Sigmoid() -> Threshold(0.5) -> Rescale(255)",
    "where 5 <= H <= 2048, W % 4 == 1",
    "-> (N, (H - 1)//4, M, 12)",
    "keep pool",
    "adapt pool as global",
]
NUMBERS = [
    "0",
    "-1",
    "1",
    "2",
    "0.5",
    "100",
    "1e-320",
    "1e308",
    "1e999",
    "1/0",
    "9" * 18,
    "(1, 2)",
    "None",
    '"8"',
]
TOKEN = re.compile(r'[\w.]+|"\w*"|->|//|[<=]=|\s+|\S')
PIECES = sorted({*NUMBERS, "\n", ";", "#", "...", "?", "True", *TOKEN.findall(" ".join(LINES))})


def ask(source, spec=""):
    with suppress(vs.VarshapeError):
        model = vs.load(source, spec)
        assert model.summary.startswith(("Accepts", "No size", "Unknown")) and len(model.table())
        assert str(model.check()) and model.notes is not None and model.receptive_field() is not None
        return True
    return False


def mistyped(draw):
    tokens = TOKEN.findall("\n".join(["x: (N, H?, W? = 5..99, 3)", *draw.sample(LINES, draw.randint(1, 2))]))
    for _ in range(draw.randint(1, 3)):
        if draw.random() < 0.6:
            tokens[draw.choice([at for at, each in enumerate(tokens) if each[0].isdigit()] or [0])] = (
                draw.choice(NUMBERS)
            )
        else:
            at = draw.randrange(len(tokens))
            tokens[at : at + draw.randint(0, 2)] = draw.choices(PIECES, k=draw.randint(0, 2))
    return "".join(tokens)


@pytest.mark.parametrize("count", COUNTS)
def test_mistyped_specs(count, tmp_path):
    (file := tmp_path / "graph.pbtxt").write_text(GRAPH)
    draw, loaded = random.Random(0), 0
    for _ in range(count):
        print(spec := mistyped(draw))  # shown if it fails
        loaded += ask(file, spec)
    assert loaded > count // 50


@pytest.mark.damaged
@pytest.mark.parametrize("count", COUNTS)
def test_garbled_files(count, tmp_path):
    originals = [
        ("graph.pbtxt", GRAPH.encode()),
        ("graph.pb", text_format.Parse(GRAPH, GraphDef()).SerializeToString()),
        ("module.pb", (Path(__file__).parent / "rules" / "jax_modules" / "open.pb").read_bytes()),
    ]
    draw, loaded = random.Random(0), 0
    for _ in range(count):
        name, content = draw.choice(originals)
        garbled = bytearray(content)
        for _ in range(draw.randint(1, 3)):
            garbled[draw.randrange(len(garbled))] = draw.choice(
                [0, 255, draw.choice(content), draw.randrange(256)]
            )
        (tmp_path / name).write_bytes(garbled)
        loaded += ask(tmp_path / name)
    assert loaded > count // 50
