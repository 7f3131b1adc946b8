"""The magics in a real IPython shell, where everything prints as text."""

import IPython
import numpy as np
import pytest
import tensorflow as tf
from IPython.core.completer import provisionalcompleter
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from jupyter_varshape.errors import VarshapeError
from jupyter_varshape.pipeline.results import Summary
from jupyter_varshape.ui.commands import COMMANDS
from jupyter_varshape.ui.words import split
from tests.ui import models

IS_OLD = IPython.version_info < (8, 6)  # and so always lists what Jedi finds, and its own spelling of a path
DECLARE = "%%varshape unet --as net\nimage: (N, C, H?, W?)\nwhere 32 <= H <= 2048, 32 <= W <= 2048"


@pytest.fixture
def shell(here, tmp_path):
    config = Config({"HistoryManager": {"enabled": False}})
    config.Completer.use_jedi = not IS_OLD
    shell = InteractiveShell.instance(config=config, ipython_dir=str(tmp_path))
    shell.run_cell("%load_ext jupyter_varshape").raise_error()
    yield shell
    shell.restore_sys_module_state()
    InteractiveShell.clear_instance()


@pytest.fixture
def run(shell, capsys):
    def output_of(cell):
        capsys.readouterr()
        shell.run_cell(cell).raise_error()
        return capsys.readouterr().out

    return output_of


def test_the_cell_binds_a_model_and_says_first_what_it_accepts(shell, run):
    first, *rest = run(DECLARE).splitlines()
    assert first.startswith("Accepts H and W that are multiples of 8, from 32 to 2048; C = 3")
    assert any(line.startswith("skip2") and "Concatenate" in line for line in rest)
    image = np.random.default_rng(0).random((1, 3, 32, 40), np.float32)
    saved = tf.saved_model.load("unet")
    expected = saved.serve(image.transpose(0, 2, 3, 1))
    found = shell.user_ns["net"](image)["output_0"]
    np.testing.assert_allclose(found, np.transpose(expected, (0, 3, 1, 2)), atol=1e-5)


def test_without_a_name_nothing_of_the_users_is_hidden(shell, run):
    assert "Bound to unet." in run("%%varshape unet\n(N, H?, W?, C)")
    assert "Bound to unet." in run("%%varshape unet\n(N, C, H?, W?)")
    run("unet = 'mine'")
    assert "Bound to unet_model." in run("%%varshape unet\n(N, H?, W?, C)")
    assert shell.user_ns["unet"] == "mine"


@pytest.mark.parametrize(
    "word",
    ['"my models/it\'s fixed"', "{path}", "$path", '"{path.parent}/it\'s fixed"', "{path}/saved_model.pb"],
)
def test_paths_with_spaces_and_from_variables(run, word):
    run("from pathlib import Path; path = Path('my models', \"it's fixed\")")
    assert "(1, 32, 32, 3)" in run(f"%varshape table {word}  # a comment")


def test_a_magic_in_a_function_sees_its_variables(run):
    assert "60 x 64 fails" in run("def ask(side):\n    %varshape check unet H=$side W=64\nask(60)")


def test_bench_of_a_model_with_one_size(shell, run):
    run('frame = %varshape bench "my models/it\'s fixed" --policy auto --calls 2')
    assert list(shell.user_ns["frame"].traces) == [1]


def test_a_model_in_memory(run):
    run("import keras; pool = keras.Sequential([keras.Input((None, None, 3)), keras.layers.MaxPool2D(5)])")
    assert "5 and up" in run("%%varshape pool --as small\n(N, H?, W?, C)")


@pytest.mark.parametrize("model", ["net", "unet"])
def test_commands_take_a_name_or_a_path(run, model):
    run(DECLARE)
    assert "fails at skip2" in run(f"%varshape check {model} H=60 W=64")
    assert "accepted" in run(f"side = 64\n%varshape check {model} H = $side, W={{side * 2}}")
    assert "multiples of 8" in run(f"%varshape sizes {model}")
    assert "(1, 8, 16, 4)" in run(f"%varshape table {model} H=64 W=128")
    assert "<- fails" in run(f"%varshape explore {model} H=60 W=64")


def test_options_on_a_bound_model_leave_it_as_it_is(shell, run):
    run(DECLARE)
    assert "accepted" in run('%varshape check net H=8 W=8 --spec "(N, H?, W?, C)"')
    assert not shell.user_ns["net"].accepts(H=8, W=8)


@pytest.mark.parametrize("word", ["unet", '"my models/it\'s fixed"', "odd.pb", "rankless.pb"])
def test_init_writes_a_cell_that_runs(shell, run, word):
    run(f"%varshape init {word} --as started")
    assert shell.rl_next_input.startswith("%%varshape ")
    assert "Bound to started." in run(shell.rl_next_input)


def test_stats_count_the_calls(run):
    run("%%varshape unet --as net --policy per-shape\n(N, H?, W?, C)")
    run("import numpy as np\nfor side in [8, 16, 24] * 2: net(np.zeros((1, side, side, 3), 'float32'))")
    assert "6 calls, 3 hits, 3 traces" in run("%varshape stats net")
    listing = run("%varshape")
    assert "6 calls" in listing
    assert "%varshape export" in listing


def test_run_shows_keeps_or_saves_its_results(shell, run, tmp_path):
    run("%%varshape unet --as net\n(N, H?, W?, C)")
    shown = run("%varshape run net photos")
    assert "output_0 (32, 48, 2)" in shown
    assert "b.png: 30 x 41 fails" in shown
    run("%varshape run net photos --on-mismatch pad --as results")
    assert {r.key: r.outputs["output_0"].shape[:2] for r in shell.user_ns["results"]} == models.PHOTO_SIZES
    run(f"files = ['photos/a.png']\n%varshape run net files --out '{tmp_path}/out'")
    [saved] = (tmp_path / "out").rglob("*.npz")
    np.testing.assert_allclose(np.load(saved)["output_0"], shell.user_ns["results"][0].outputs["output_0"])


def test_errors_and_failures_advise_the_magics_spelling(run):
    shown = run("%varshape run unet photos")
    assert "--on-mismatch pad runs it" in shown


def test_an_interrupted_run_keeps_what_finished(shell, run, monkeypatch, tmp_path):
    run("%%varshape unet --as net\n(N, H?, W?, C)")
    count = Summary.count

    def interrupted(summary, result):
        if summary.items:
            raise KeyboardInterrupt
        count(summary, result)

    with monkeypatch.context() as patch:
        patch.setattr(Summary, "count", interrupted)
        assert "stopped after 1" in run("%varshape run net photos --as kept")
        assert "--resume" in run(f"%varshape run net photos --on-mismatch pad --out '{tmp_path}/out'")
    assert [result.key for result in shell.user_ns["kept"]] == ["a.png"]
    run(f"%varshape run net photos --on-mismatch pad --out '{tmp_path}/out' --resume")
    assert len(list(tmp_path.glob("out/*.npz"))) == 2


def test_a_name_keeps_its_accents_and_never_replaces_the_model_it_reads(shell, run):
    assert "Bound to stéréo." in run("%%varshape stéréo")
    run("import keras; mine = keras.Sequential([keras.Input((None, 3)), keras.layers.ReLU()])")
    assert "would replace" in str(shell.run_cell("%%varshape mine --as mine\n(N, T?, C)").error_in_exec)


@pytest.mark.parametrize("magic", ["%%varshape", "%%varshape_watch"])
def test_a_cell_magic_gives_help_without_a_body(run, magic):
    assert f"usage: {magic} " in run(f"{magic} --help")


@pytest.mark.parametrize("typed", ["my", "'my mo", '"my models/it', "'my models/'"])
def test_a_completed_path_with_spaces_is_one_word(shell, typed):
    if IS_OLD and typed.endswith("'"):
        pytest.skip("this IPython cannot replace text before a closed quote")
    line = f"%varshape table {typed}"
    with provisionalcompleter():
        found, *others = shell.Completer.completions(line, len(line))
    assert IS_OLD or not others
    *_, path = words = split(line[: found.start] + found.text, {})
    assert len(words) == 3 and path in ("my models/", "my models/it's fixed/")


def test_show_takes_a_file_or_a_variable_and_adds_inner_layers(run):
    shown = run("%varshape show unet photos/b.png --on-mismatch pad")
    assert "input (30, 41, 3)" in shown and "output_0 (30, 41, 2)" in shown and "pool2" in shown
    run("import numpy as np; photo = np.ones((16, 8, 3), 'uint8')")
    shown = run("%varshape show unet photo --layers pool0,enc1")
    assert "pool0 (8, 4, 4)" in shown and "enc1 (8, 4, 4)" in shown and "pool2" not in shown


@pytest.mark.parametrize("constants", ["scale=[1,2,3] offset=0.5", "settings offset=0.5"])
def test_constants_serve_every_item(shell, run, constants):
    specs = [tf.TensorSpec(shape) for shape in ([None, None, None, 3], [3], [])]
    function = tf.function(lambda image, scale, offset: image * scale + offset, input_signature=specs)
    shell.user_ns.update(affine=function, settings={"scale": [1, 2, 3]}, ones=[np.ones((4, 4, 3), "float32")])
    run(f"%varshape run affine ones --as results --constants {constants}")
    [output] = shell.user_ns["results"][0].outputs.values()
    assert output[0, 0].tolist() == [1.5, 2.5, 3.5]


def test_tiled_gives_what_tensorflow_does_in_less_memory(shell, run, tmp_path):
    shell.user_ns["scan"] = scan = np.random.default_rng(0).random((1200, 800, 3), np.float32)
    saved = tf.saved_model.load("unet")
    expected = saved.serve(scan[None])[0]
    run(f"%varshape tiled unet scan --memory 60MB --out '{tmp_path}/out.npy'")
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), expected, atol=1e-4)
    again = shell.run_cell(f"%varshape tiled unet scan --out '{tmp_path}/out.npy'")
    assert "--overwrite" in str(again.error_in_exec)
    run("scans = [scan]\n%varshape run unet scans --memory 60MB --as results")
    np.testing.assert_allclose(shell.user_ns["results"][0].outputs["output_0"], expected, atol=1e-4)


def test_export(run, tmp_path):
    run(f"%varshape export unet '{tmp_path}/1' --spec '(N, H?, W?, C)' --on-mismatch pad")
    served = tf.saved_model.load(tmp_path / "1")
    assert served.serve(tf.zeros([1, 30, 41, 3]))["output_0"].shape == (1, 30, 41, 2)


def test_bench_gives_a_row_for_each_policy_and_size(shell, run):
    run("%%varshape unet --as net\n(N, H?, W?, C)")
    run("frame = %varshape bench net --at 33 15 --calls 3")
    frame = shell.user_ns["frame"]
    assert frame.groupby("policy").traces.max().to_dict() == {"auto": 1, "generic": 1, "per-shape": 2}
    assert list(frame.H) == list(frame.W) == [16, 32] * 3
    assert frame.process_mb.min() >= 0
    assert shell.user_ns["net"].stats.calls == 0


def test_watch_runs_the_cell_as_it_is_and_reports(shell, run):
    run("import tensorflow as tf\ndouble = tf.function(lambda x: 2 * x)")
    output = run("%%varshape_watch --as w\nkept = [double(tf.ones(n)) for n in (2, 3)]\n'the last value'")
    assert "the last value" in output
    assert "x axis 0: 2 -> 3" in output
    assert "line 2: kept = " in output
    assert shell.user_ns["w"].traces == shell.user_ns["double"].experimental_get_tracing_count() == 2
    assert len(shell.user_ns["kept"]) == 2


def test_watch_takes_a_cell_that_awaits(shell, run):
    run("import asyncio, tensorflow as tf\ndouble = tf.function(lambda x: 2 * x)")
    cell = "double(1)\nawait asyncio.sleep(0.001)\nkept = double(2)\nawait asyncio.sleep(0, 'the last value')"
    output = run(f"%%varshape_watch\n{cell}")
    assert "2 traces" in output and "the last value" in output
    assert shell.user_ns["kept"] == 4


def test_watch_reports_also_when_the_cell_raises(shell, run, capsys):
    run("import tensorflow as tf\ndouble = tf.function(lambda x: 2 * x)")
    result = shell.run_cell("%%varshape_watch double\ndouble(tf.ones(2))\n1 / 0")
    assert isinstance(result.error_in_exec, ZeroDivisionError)
    assert "1 trace" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("cell", "cause"),
    [
        ("%%varshape absent/model\n(N, H?, W?, C)", "absent/model"),
        ("%%varshape truncated.pb\n(N, H?, W?, C)", "truncated.pb"),
        ("%%varshape unet\n(N, H?, W?, C)\nwere H > 3", "Line 3"),
        ("%%varshape unet\n(N, H?, C)", "4 axes"),
        ("%%varshape unet\n(N, H?, W?, 4)", "3"),
        ("%%varshape unet\npicture: (N, H?, W?, C)", "image"),
        ("%%varshape unet --as 2d\n(N, H?, W?, C)", "not a Python name"),
        ("%%varshape\n(N, H?, W?, C)", "MODEL"),
        ("%%varshape_watch absent\npass", "absent"),
        ("%varshape unet", "%varshape explore unet"),
        ("%varshape chek unet", "check"),
        ("%varshape check nett", "Choose from: net"),
        ("%varshape check 'unet", "not closed"),
        ("%varshape check {absent}", "absent"),
        ("%varshape check net Q=1", "no axis 'Q'"),
        ("%varshape explore net H=0", "whole number"),
        ("%varshape run net photos --out a --as b", "not both"),
        ("%varshape run net photos --constants a=b", "not a constant"),
        ("%varshape tiled net photos/a.png", "--out PATH or --as NAME"),
        ("%varshape show net photos/b.png", "--on-mismatch pad"),
        ("%varshape run net photos --resume", "needs --out"),
        ("%varshape run net photos --as net", "would replace the model"),
        ("%varshape bench net --calls 1", "2 or more"),
        ('%varshape bench "my models/it\'s fixed" --at 64', "no axis to move"),
    ],
)
def test_a_mistake_gives_its_cause_and_no_traceback(shell, run, here, capsys, cell, cause):
    (here / "truncated.pb").write_bytes((here / "unet/saved_model.pb").read_bytes()[:1000])
    run(DECLARE)
    assert isinstance(shell.run_cell(cell).error_in_exec, VarshapeError)
    shown = "".join(capsys.readouterr())
    assert cause in shown
    assert "Traceback" not in shown
    assert len(shown.splitlines()) < 8


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_has_help(run, command):
    assert run(f"%varshape {command} --help") == run(f"%varshape help {command}")
    assert f"usage: %varshape {command}" in run(f"%varshape help {command}")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("%varshape ex", {"explore", "export"}),
        ("%varshape check ne", {"net"}),
        ("%varshape check un", {"unet/"}),
        ("%varshape check net H=8 ", {"N=", "W="}),
        ("%varshape check net H=8 W", {"W="}),
        ("%varshape run net photos --on-m", {"--on-mismatch"}),
        ("%varshape run net photos --on-mismatch ", {"error", "pad", "resize"}),
        ("%varshape run net photos/a", {"photos/a.png"}),
        ("%%varshape un", {"unet/"}),
        ("%%varshape unet --pol", {"--policy"}),
        ("x = 1\n%varshape ta", {"table"}),
        ("frame = %varshape ben", {"bench"}),
    ],
)
def test_tab_completes(shell, run, line, expected):
    run(DECLARE)
    with provisionalcompleter():
        found = [line[: each.start] + each.text for each in shell.Completer.completions(line, len(line))]
    assert {each.split()[-1] for each in found} == expected
