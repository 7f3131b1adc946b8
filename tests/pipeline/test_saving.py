import json
import os
import shutil
from pathlib import Path
from uuid import uuid4

import numpy as np
import pytest
import tensorflow as tf
from pictures import picture
from PIL import Image
from zoo import OPEN, assert_close

import jupyter_varshape as vs
from jupyter_varshape.paths import locate

PIXELS = {name: picture(8, 8 + 8 * seed, seed) for seed, name in enumerate(["a.png", "b/c.png", "d.png"])}


@pytest.fixture(scope="module")
def unet(zoo):
    return zoo.load("unet")


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos/b").mkdir(parents=True)
    for name, pixels in PIXELS.items():
        Image.fromarray(pixels).save(f"photos/{name}")


def index(folder="out"):
    return [json.loads(line) for line in (locate(folder) / "results.jsonl").read_bytes().splitlines()]


def contents(folder="out"):
    files = filter(Path.is_file, Path(folder).rglob("*"))
    return {file.relative_to(folder).as_posix(): file.read_bytes() for file in files}


def assert_all_saved(zoo, folder="out"):
    assert [(line["key"], line["file"]) for line in index(folder)] == [(key, f"{key}.npz") for key in PIXELS]
    for key, pixels in PIXELS.items():
        with (locate(folder) / f"{key}.npz").open("rb") as file:
            assert_close(np.load(file)["mask"], zoo.alone("unet", pixels)["mask"])


def interrupted(run, monkeypatch, after, folder="out", **options):
    """Saves until `after` results have been taken."""
    take, counts = type(run).__next__, iter(range(after))

    def take_or_stop(self):
        if next(counts, None) is None:
            raise KeyboardInterrupt
        return take(self)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(type(run), "__next__", take_or_stop)
        run.save(folder, **options)


@pytest.mark.parametrize("taken", [1, 4])
def test_results_that_were_taken_are_saved_too(zoo, unet, taken):
    run = unet.run("photos")
    for _ in range(taken):
        next(run, None)
    assert run.save("out").items == 3
    assert_all_saved(zoo)


def test_results_that_cannot_be_had_again_are_an_error(zoo, unet):
    for run, cause in (
        (unet.run(iter(PIXELS.values())), "only once"),
        (zoo.load("counter").run("photos"), "state"),
    ):
        next(run)
        with pytest.raises(vs.InputError, match=cause):
            run.save("out")
    assert not Path("out").exists()


@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize(("option", "ran"), [("resume", 1), ("overwrite", 3)])
def test_the_same_run_goes_on_after_an_interrupt(zoo, unet, monkeypatch, remote, option, ran):
    run, folder = unet.run("photos"), f"ram://{uuid4()}/out" if remote else "out"
    interrupted(run, monkeypatch, 2, folder)
    assert len(index(folder)) == 2
    with pytest.raises(vs.InputError, match=r"overwrite=True.*resume=True"):
        run.save(folder)
    summary = run.save(folder, **{option: True})
    assert (summary.items, summary.saved_before) == (ran, 3 - ran)
    assert_all_saved(zoo, folder)
    assert not Path("ram:").exists()


@pytest.mark.parametrize("damage", ["torn line", "zeros", "short file", "no file", "no line"])
def test_a_new_run_goes_on_after_a_crash(zoo, unet, damage):
    unet.run("photos").save("out")
    path = Path("out/results.jsonl")
    *whole, last = path.read_bytes().splitlines(keepends=True)
    endings = {"torn line": last[:15], "zeros": bytes(len(last)), "no line": b""}
    path.write_bytes(b"".join([*whole, endings.get(damage, last)]))
    if damage == "short file":
        os.truncate("out/a.png.npz", 100)
    if damage == "no file":
        Path("out/a.png.npz").unlink()
    shutil.copytree("photos", "copied")
    assert zoo.load("unet").run("copied").save("out", resume=True).items == 1
    assert_all_saved(zoo)
    assert len(contents()) == 4


@pytest.mark.parametrize("option", ["resume", "overwrite"])
def test_a_kill_between_a_file_and_its_line_leaves_nothing_stale(unet, monkeypatch, option):
    def copy_as_a_kill_would_leave_it(partial, file, replace=Path.replace):
        replace(partial, file)
        if file.name == "d.png.npz":
            shutil.copytree("out", "killed")

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", copy_as_a_kill_would_leave_it)
        unet.run("photos").save("out")
    assert len(index("killed")) == 2
    Path("photos/d.png").unlink()
    unet.run("photos").save("killed", **{option: True})
    assert sorted(contents("killed")) == ["a.png.npz", "b/c.png.npz", "results.jsonl"]


def test_a_full_disk_stops_the_save_where_it_can_go_on(zoo, unet, monkeypatch):
    def write_half(file, data, write=Path.write_bytes):
        write(file, data[: len(data) // 2] if file.name.startswith("d.png") else data)
        if file.name.startswith("d.png"):
            raise OSError("No space left on device")

    with monkeypatch.context() as patch, pytest.raises(vs.InputError, match=r"No space.*resume=True"):
        patch.setattr(Path, "write_bytes", write_half)
        unet.run("photos").save("out")
    assert sorted(contents()) == ["a.png.npz", "b/c.png.npz", "results.jsonl"]
    assert unet.run("photos").save("out", resume=True).items == 1
    assert_all_saved(zoo)


def test_resuming_tries_failures_again_and_keeps_what_the_source_has_lost(unet):
    Image.fromarray(picture(9, 9)).save("photos/b.png")
    assert unet.run("photos").save("out", resume=True).failures == 1
    Path("photos/a.png").unlink()
    summary = unet.run("photos", on_mismatch="resize").save("out", resume=True)
    assert (summary.items, summary.failures) == (1, 0) and "2 more had been saved" in str(summary)
    assert [line["key"] for line in index() if line["file"]] == ["b.png", "b/c.png", "d.png", "a.png"]


def test_a_key_that_comes_twice_has_two_results(unet, monkeypatch):
    names = ["a.png", "a.png (2)", "a.png", "a.png"]
    shutil.copy("photos/d.png", "photos/a.png (2)")
    interrupted(unet.run(names, root="photos"), monkeypatch, 3)
    assert unet.run(names, root="photos").save("out", resume=True).items == 1
    assert [line["key"] for line in index()] == names and len(contents()) == 5


def test_results_of_different_runs_are_never_mixed(zoo, unet):
    arrays = list(PIXELS.values())
    unet.run(arrays[:2]).save("out")
    before = contents()
    for run, cause in [
        (zoo.load("blocks").run(arrays), "another model"),
        (unet.reload(f"{OPEN}\npreprocess ToTensor()").run(arrays), "other steps"),
        (unet.run(arrays, restore=True), "other options"),
        (unet.run([255 - each for each in arrays]), "item 0 has changed"),
    ]:
        with pytest.raises(vs.InputError, match=cause):
            run.save("out", resume=True)
    with pytest.raises(vs.InputError, match="overwrite=True") as refusal:
        zoo.load("blocks").run(arrays).save("out")
    assert "resume" not in str(refusal.value) and contents() == before


def test_a_model_that_has_learnt_since_or_keeps_state_is_not_resumed(zoo):
    weight = tf.Variable(1.0)
    live = vs.load(tf.function(lambda x: x * weight, input_signature=[tf.TensorSpec([None, 2])]))
    live.run(np.ones((2, 2))).save("out")
    assert live.run(np.ones((3, 2))).save("out", resume=True).items == 1
    weight.assign(2.0)
    with pytest.raises(vs.InputError, match="another model"):
        live.run(np.ones((4, 2))).save("out", resume=True)
    zoo.load("counter").run("photos").save("counted")
    with pytest.raises(vs.InputError, match="keeps state"):
        zoo.load("counter").run("photos").save("counted", resume=True)


def test_overwrite_replaces_the_results_whole_and_nothing_else(unet):
    unet.run("photos").save("out")
    for name in "notes.txt", "mine.npz":
        Path("out", name).write_text("mine")
    Path("photos/a.png").write_bytes(b"")
    shutil.rmtree("photos/b")
    assert unet.run("photos").save("out", overwrite=True).failures == 1
    assert sorted(contents()) == ["d.png.npz", "mine.npz", "notes.txt", "results.jsonl"]
    assert not Path("out/b").exists()
    Path("out/0.npz").write_text("mine")
    with pytest.raises(vs.InputError, match="in the way"):
        unet.run([picture(8, 8)]).save("out", overwrite=True)
    assert Path("out/0.npz").read_text() == "mine"


def test_earlier_results_stay_if_nothing_runs(unet):
    unet.run("photos").save("out")
    before = contents()
    with pytest.raises(vs.InputError, match=r"(?s)No item ran.*multiples of 8"):
        unet.run([picture(9, 9)]).save("out", overwrite=True)
    assert contents() == before


@pytest.mark.parametrize("options", [{}, {"overwrite": True}, {"resume": True}])
@pytest.mark.parametrize(
    "line",
    [None, '{"file": "a.png", "score": 1}', "text", '{"key": 0, "file": "../x.npz", "error": null}\n'],
)
def test_a_folder_of_anything_else_is_refused(unet, options, line):
    if line:
        Path("photos/results.jsonl").write_text(line)
    before = contents("photos")
    for place in "photos", "photos/a.png":
        with pytest.raises(vs.InputError, match="a new or an empty folder") as refusal:
            unet.run([picture(8, 8)]).save(place, **options)
        assert "overwrite" not in str(refusal.value)
    assert contents("photos") == before


def test_a_fault_of_the_source_is_not_blamed_on_the_folder(unet):
    def camera():
        yield picture(8, 8)
        raise OSError("the camera is gone")

    with pytest.raises(OSError, match="camera"):
        unet.run(camera()).save("out")
    assert [line["file"] for line in index()] == ["0.npz"]


def test_every_type_keeps_its_values():
    words = [b"a\0", b"", b"bcd"]

    def outputs(x):
        narrow = {"brain": tf.cast(x, tf.bfloat16), "half": tf.cast(x, tf.float16)}
        return narrow | {
            "file": tf.io.serialize_tensor(x),
            "words": tf.constant(words),
            "text": tf.constant("a"),
        }

    x = np.array([[1.5, 0]], np.float32)
    vs.load(tf.function(outputs, input_signature=[tf.TensorSpec([None, 2])])).run(x).save("out")
    saved = np.load("out/0.npz")
    assert saved["brain"].tolist() == saved["half"].tolist() == [1.5, 0]
    assert saved["file"].item() == tf.io.serialize_tensor(x).numpy() and saved["text"] == b"a"
    assert [data[:size] for data, size in saved["words"].tolist()] == words
