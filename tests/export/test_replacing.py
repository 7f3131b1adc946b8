import resource
import signal
from pathlib import Path

import pytest
import tensorflow as tf
from pictures import picture
from zoo import signature_of

import jupyter_varshape as vs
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
    monkeypatch.setattr(replacing, "_exchange", lambda *_: False)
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
