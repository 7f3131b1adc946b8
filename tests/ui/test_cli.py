import json
import shutil
import subprocess
import sys
import sysconfig

import pytest

from jupyter_varshape.ui.cli import main
from tests.ui import models

SPEC = ["--spec", "(N, H?, W?, C)"]
pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture
def varshape(capsys):
    def run(*words):
        return main(words), *capsys.readouterr()

    return run


@pytest.mark.parametrize(("height", "width"), [(64, 64), (60, 64), (64, 68), (8, 16), (4, 8)])
def test_check_exits_with_zero_only_where_tensorflow_runs(varshape, height, width):
    expected = 0 if models.runs("unet", height, width) else 1
    assert varshape("check", "unet", *SPEC, f"H={height}", f"W={width}")[0] == expected
    code, output, _ = varshape("check", "--json", "unet", f"H={height}", *SPEC, f"W={width}")
    assert (code, json.loads(output)["status"]) == (expected, "fails" if expected else "ok")


def test_check_names_the_layer_and_the_nearest_sizes(varshape):
    answer = json.loads(varshape("check", "unet", *SPEC, "H=60", "W=64", "--json")[1])
    assert answer["layer"] == "skip2"
    assert answer["nearest"] == [{"H": 56, "W": 64}, {"H": 64, "W": 64}]


def test_the_largest_size_fits_and_the_next_does_not(varshape):
    found = json.loads(varshape("largest", "unet", *SPEC, "W=800", "--memory", "50MB", "--json")[1])
    beyond = json.loads(varshape("check", "unet", f"H={found['sizes']['H'] + 8}", "W=800", "--json")[1])
    assert found["peak_bytes"] <= 50e6 < beyond["peak_bytes"]
    assert f"H = {found['sizes']['H']}" in varshape("largest", "unet", "W=800", "--memory", "50MB")[1]


def test_the_receptive_field(varshape):
    axes = json.loads(varshape("field", "unet", "--layer", "pool0", "--json")[1])["axes"]
    assert axes["H"] == axes["W"] == {"size": 4, "stride": 2, "layer": None}  # a window of 2 over one of 3
    assert "4 along H and W, at a stride of 2" in varshape("field", "unet", "--layer", "pool0")[1]


def test_sizes(varshape):
    assert "multiples of 8" in varshape("sizes", "unet")[1]
    axes = json.loads(varshape("sizes", "unet", *SPEC, "W=16", "--json")[1])["axes"]
    assert "W" not in axes
    assert axes["H"] == {"text": "multiples of 8", "least": 8, "endless": True, "doubt": None}


def test_the_table_marks_the_failing_layer(varshape):
    code, output, _ = varshape("table", "unet", *SPEC, "H=60", "W=64")
    assert code == 0
    assert [line.split()[0] for line in output.splitlines() if line.endswith("<- fails")] == ["skip2"]


def test_the_table_as_json(varshape):
    rows = json.loads(varshape("table", "unet", *SPEC, "H=16", "W=24", "--json")[1])["rows"]
    first = next(row for row in rows if row["name"] == "enc0")
    assert (first["shape"], first["parameters"]) == ([1, 16, 24, 4], 3 * 3 * 3 * 4 + 4)
    ops = json.loads(varshape("table", "unet", "--level", "op", "--json")[1])["rows"]
    assert "ConcatV2" in {row["kind"] for row in ops} - {row["kind"] for row in rows}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["tabel", "unet"], "sizes, check, table"),
        (["check"], "MODEL"),
        (["check", "absent"], "absent"),
        (["check", "unet", "H=big"], "whole number"),
        (["check", "unet", "H=0"], "whole number"),
        (["check", "unet", "H=8", "H=16"], "twice"),
        (["check", "unet", "Q=8"], "no axis 'Q'"),
        (["table", "unet", "level=8"], "no axis 'level'"),
        (["sizes", "unet", "axis=8"], "no axis 'axis'"),
        (["check", "unet", "--fast"], "--fast"),
        (["check", "unet", "--spec", "(N, H?, W?"], "Line 1"),
        (["check", "unet", "--signature", "predict"], "serving_default"),
    ],
)
def test_a_mistake_exits_with_two_and_says_why(varshape, words, cause):
    code, output, errors = varshape(*words)
    assert (code, output) == (2, "")
    assert cause in errors


@pytest.mark.parametrize("words", [[], ["--help"], ["check", "--help"]])
def test_help(varshape, words):
    code, output, _ = varshape(*words)
    assert code == 0
    assert "--spec" in output


def test_a_name_cannot_drive_the_terminal(varshape):
    output = varshape("table", "odd.pb")[1]
    assert "\x1b" not in output
    assert "\\x1b[31m" in output


@pytest.mark.parametrize("command", ["sizes", "table", "check"])
@pytest.mark.parametrize("model", ["unet", "my models/it's fixed"])
def test_nothing_heavy_is_imported(command, model):
    script = (
        "import sys; from jupyter_varshape.ui.cli import main; code = main(sys.argv[1:]);"
        "sys.exit(code or sorted({'tensorflow', 'pandas', 'IPython'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script, command, model, *SPEC], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


def test_the_installed_command_ends_quietly_when_its_reader_does():
    command = [shutil.which("varshape", path=sysconfig.get_path("scripts")), "table", "long.pb", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().strip() == b"{"
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0
