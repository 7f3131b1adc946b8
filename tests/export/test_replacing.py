import resource
import shutil
import signal
import sys
from pathlib import Path
from uuid import uuid4

import pytest
import tensorflow as tf
from pictures import picture
from zoo import assert_close, signature_of

import jupyter_varshape as vs
from jupyter_varshape.data import staging
from jupyter_varshape.export import replacing


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def old(zoo, tmp_path):
    zoo.load("classifier").export(tmp_path / "1")
    return contents(tmp_path)


def test_an_export_is_replaced_only_on_request(zoo, tmp_path, old):
    with pytest.raises(vs.ModelError, match="overwrite=True"):
        zoo.load("unet").export(tmp_path / "1")
    with pytest.raises(vs.InputError, match="True or False"):
        zoo.load("unet").export(tmp_path / "1", overwrite="no")
    assert contents(tmp_path) == old
    (tmp_path / "1/assets/stale.txt").touch()
    zoo.load("unet").export(str(tmp_path / "1"), overwrite=True)
    assert list(signature_of(tmp_path / "1")(picture(8, 8)[None])) == ["mask"]
    assert [path.name for path in tmp_path.iterdir()] == ["1"] and not list(tmp_path.rglob("stale.txt"))


@pytest.mark.parametrize("place", [".", "variables", "..", "link"])
def test_the_source_is_never_touched(zoo, tmp_path, place):
    source = zoo.path("unet")
    before = contents(source)
    (tmp_path / "link").symlink_to(source)
    with pytest.raises(vs.ModelError, match="source model"):
        zoo.load("unet").export((tmp_path if place == "link" else source) / place, overwrite=True)
    assert contents(source) == before


def test_the_working_folder_and_an_impossible_place_are_refused(zoo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "thesis.tex").write_text("years of work")
    with pytest.raises(vs.ModelError, match="working directory"):
        zoo.load("unet").export(".", overwrite=True)
    with pytest.raises(vs.ModelError, match=r"thesis\.tex is a file, not a folder"):
        zoo.load("unet").export(tmp_path / "thesis.tex/1")
    assert contents(tmp_path) == {tmp_path / "thesis.tex": b"years of work"}


@pytest.mark.parametrize("room", [100, 12_000])
def test_a_full_disk_leaves_the_old_export_whole(zoo, tmp_path, old, room, capfd):
    """The system refuses to let any file grow past `room`: first the weights, then the graph."""
    model, limits = zoo.load("unet"), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(vs.ModelError, match="nothing there has changed"):
            model.export(tmp_path / "1", overwrite=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert contents(tmp_path) == old


@pytest.mark.parametrize("step", ["save", "rename"])
def test_an_interrupt_leaves_the_old_export_whole(zoo, tmp_path, old, monkeypatch, request, step):
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, handler))
    monkeypatch.setattr(staging, "_exchange", lambda *_: False)
    owner = Path if step == "rename" else tf.saved_model
    real = getattr(owner, step)

    def interrupted(*arguments, **options):
        monkeypatch.undo()
        real(*arguments, **options)
        signal.raise_signal(signal.SIGINT)

    model = zoo.load("unet")
    monkeypatch.setattr(owner, step, interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.export(tmp_path / "1", overwrite=True)
    assert contents(tmp_path) == old


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("place", ["photos", "photos/a.png", "1", "."])
def test_nothing_but_an_export_is_replaced(zoo, tmp_path, old, place, overwrite):
    (tmp_path / "photos/assets").mkdir(parents=True)
    for name in "photos/a.png", "1/notes.txt":
        (tmp_path / name).write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(vs.ModelError, match=r"no part of an export|is a file") as refusal:
        zoo.load("unet").export(tmp_path / place, overwrite=overwrite)
    assert "overwrite" not in str(refusal.value).replace(str(tmp_path), "") and contents(tmp_path) == before


@pytest.mark.parametrize("name", ["m.keras", "m.h5", "m.TFLite", "out [v2]", "runs [old]/1"])
def test_a_path_that_no_saved_model_can_have_is_refused(zoo, tmp_path, name):
    with pytest.raises(vs.ModelError, match=r"is a folder and not|pattern"):
        zoo.load("unet").export(tmp_path / name)
    assert not contents(tmp_path)


def test_brackets_above_the_working_folder_do_no_harm(zoo, tmp_path, monkeypatch):
    (tmp_path / "work [old]").mkdir()
    monkeypatch.chdir(tmp_path / "work [old]")
    zoo.load("unet").export("1", warm_up=[{"H": 8, "W": 8}])
    assert list(signature_of("1")(picture(8, 8)[None])) == ["mask"]


def test_an_export_has_the_permissions_of_a_new_folder_or_of_the_one_replaced(zoo, tmp_path, old):
    (tmp_path / "plain").mkdir()
    assert (tmp_path / "1").stat().st_mode == (tmp_path / "plain").stat().st_mode
    (tmp_path / "1").chmod(0o750)
    zoo.load("unet").export(tmp_path / "1", overwrite=True)
    assert (tmp_path / "1").stat().st_mode & 0o777 == 0o750


@pytest.mark.parametrize("can_exchange", [True, False])
def test_a_kill_at_any_moment_would_lose_nothing(zoo, tmp_path, old, monkeypatch, can_exchange):
    """Looks at the disk before each step that renames or deletes, as a kill there would leave it."""
    seen = []

    def watch(owner, step):
        real = getattr(owner, step)

        def watched(*arguments, **options):
            seen.append(
                {graph.parent.name: graph.read_bytes() for graph in tmp_path.glob("1*/saved_model.pb")}
            )
            return real(*arguments, **options)

        monkeypatch.setattr(owner, step, watched)

    watch(Path, "rename"), watch(shutil, "rmtree")
    if not can_exchange:
        monkeypatch.setattr(staging, "_exchange", lambda *_: False)
    zoo.load("unet").export(tmp_path / "1", overwrite=True)
    assert seen and all("1" in each or old[tmp_path / "1/saved_model.pb"] in each.values() for each in seen)
    if can_exchange and sys.platform == "linux":
        assert all("1" in each for each in seen)


def test_a_remote_export_is_written_replaced_and_kept_on_failure(zoo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    top, image = f"ram://{uuid4()}", picture(8, 8)
    zoo.load("classifier").export(f"{top}/1", warm_up=[{"H": 8, "W": 8}])
    zoo.load("classifier").export(f"{top}/10")
    with pytest.raises(vs.ModelError, match="overwrite=True"):
        zoo.load("unet").export(f"{top}/1")
    with pytest.raises(vs.ModelError, match="source model"):
        vs.load(f"{top}/1").export(f"{top}/1", overwrite=True)

    def copy_but_no_new_graph(source, target, copy=replacing.copy_file):
        if isinstance(source, Path) and source.name == "saved_model.pb":
            raise OSError("the line is down")
        copy(source, target)

    with monkeypatch.context() as patch, pytest.raises(vs.ModelError, match="nothing there has changed"):
        patch.setattr(replacing, "copy_file", copy_but_no_new_graph)
        zoo.load("unet").export(f"{top}/1", overwrite=True)
    assert_close(signature_of(f"{top}/1")(image[None])["logits"][0], zoo.alone("classifier", image)["logits"])
    zoo.load("unet").export(f"{top}/1", overwrite=True)
    assert_close(signature_of(f"{top}/1")(image[None])["mask"][0], zoo.alone("unet", image)["mask"])
    assert list(signature_of(f"{top}/10")(image[None])) == ["logits"]
    assert sorted(tf.io.gfile.listdir(top)) == ["1", "10"] and not tf.io.gfile.glob(f"{top}/1/assets.extra/*")
    assert not contents(tmp_path)
