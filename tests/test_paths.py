import io
from pathlib import Path
from uuid import uuid4

import pytest

import jupyter_varshape as vs
from jupyter_varshape.paths import copy_file, files_below, locate


@pytest.fixture(params=["local", "remote"])
def folder(request, tmp_path):
    folder = locate(tmp_path if request.param == "local" else f"ram://{uuid4()}/") / "top [1]"
    (folder.parent / "top [1]0").mkdir(parents=True, exist_ok=True)
    (folder / "inner").mkdir(parents=True, exist_ok=True)
    (folder / "a.bin").write_bytes(bytes(range(256)) * 100)
    return folder


def test_a_remote_path_behaves_as_a_local_one(folder):
    file = folder / "a.bin"
    assert sorted(each.name for each in folder.iterdir()) == ["a.bin", "inner"]
    assert list(folder.glob("*.bin")) == [file] and file.parent == folder and file.suffix == ".bin"
    assert file.is_file() and folder.is_dir() and not (folder / "a").exists()
    assert file.is_relative_to(folder) and not file.is_relative_to(folder / "a")
    with file.open("rb") as opened:
        opened.seek(-2, io.SEEK_END)
        assert opened.read(5) == b"\xfe\xff" and opened.tell() == 25600
        opened.seek(1)
        assert opened.read() == file.read_bytes()[1:]
    with pytest.raises(FileNotFoundError):
        (folder / "b.bin").open("rb")
    copy_file(file, folder / "inner/deep/b.bin")
    file.unlink()
    assert list(files_below(folder)) == ["inner/deep/b.bin"]


def test_a_path_is_anchored_when_it_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert locate("~draft.png") == tmp_path / "~draft.png"
    assert locate(f"file://{tmp_path}/a") == locate("a") == tmp_path / "a"
    assert str(locate("a/b", locate("ram://top"))) == "ram://top/a/b"


@pytest.mark.parametrize(
    ("path", "cause"),
    [(Path("ram://a/b"), "one slash"), ("nosuch://a", "no file system"), (3, "not a path"), ("a\0", "not a")],
)
def test_what_cannot_be_reached_is_refused(path, cause):
    with pytest.raises(vs.InputError, match=cause):
        locate(path)
