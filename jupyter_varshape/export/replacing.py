"""Putting an export in place whole or not at all, and never in the place of anything but an export."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from jupyter_varshape.data.staging import name_aside, staged
from jupyter_varshape.errors import ModelError
from jupyter_varshape.paths import AnyPath, RemotePath, copy_file, files_below

_GRAPH = "saved_model.pb"
_PARTS = {_GRAPH, "fingerprint.pb", "variables", "assets", "assets.extra"}
_LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


@contextmanager
def replacing(path: AnyPath, overwrite: bool, source: AnyPath | None) -> Iterator[Path]:
    """A local folder to write to, which becomes `path` if nothing goes wrong. `source` comes to no harm."""
    path = path.resolve()
    if source and (_lies_in(path, source.resolve()) or _lies_in(source.resolve(), path)):
        raise ModelError(f"Exporting to {path} would change the source model, {source}. Choose another path.")
    if _lies_in(Path.cwd(), path):
        raise ModelError(f"Exporting to {path} would replace the working directory. Name a folder in it.")
    _require_free(path, overwrite)
    with _renamed_to(path) if isinstance(path, Path) else _uploaded_to(path) as folder:
        yield folder
        _require_free(path, overwrite)


def _lies_in(path: AnyPath, folder: AnyPath) -> bool:
    return type(path) is type(folder) and path.is_relative_to(str(folder))


def _require_free(path: AnyPath, overwrite: bool) -> None:
    if not path.exists():
        return
    if not path.is_dir():
        raise ModelError(f"{path} is a file, and an export is a folder. Choose another path.")
    names = {each.name for each in path.iterdir()} - _LITTER
    if others := sorted(names - _PARTS if _GRAPH in names else names):
        listed = ", ".join(others[:3]) + (f" and {len(others) - 3:,} more" if others[3:] else "")
        raise ModelError(
            f"{path} holds {listed}, which is no part of an export and is never replaced. "
            "Choose a new or an empty folder."
        )
    if names and not overwrite:
        raise ModelError(f"{path} exists already. Choose another path, or pass overwrite=True to replace it.")


@contextmanager
def _renamed_to(path: Path) -> Iterator[Path]:
    if not (holder := next(each for each in path.parents if each.exists())).is_dir():
        raise ModelError(f"Cannot export to {path}: {holder} is a file, not a folder. Choose another path.")
    with staged(path) as folder:
        folder.mkdir()
        if path.exists():
            shutil.copymode(path, folder)
        yield folder


@contextmanager
def _uploaded_to(path: RemotePath) -> Iterator[Path]:
    """An object store cannot rename a folder, so a copy of the earlier export is kept until the end."""
    with TemporaryDirectory() as work:
        yield Path(work)
        old = path.parent / name_aside(path)
        _copy_export(path, old)
        try:
            _copy_export(Path(work), path)
        except BaseException:
            try:
                _copy_export(old, path)
            except OSError as error:
                earlier = f"Any earlier export is whole in {old}."
                raise ModelError(f"The export to {path} failed halfway ({error}). {earlier}") from error
            _remove_export(old)
            raise
        with suppress(OSError):
            _remove_export(old)


def _copy_export(source: AnyPath, target: RemotePath) -> None:
    """The graph comes last and goes first, so that a part is never taken for a model."""
    _remove_export(target)
    for name in sorted(files_below(source) if source.exists() else (), key=_GRAPH.__eq__):
        copy_file(source / name, target / name)


def _remove_export(path: RemotePath) -> None:
    if (path / _GRAPH).exists():
        (path / _GRAPH).unlink()
    if path.exists():
        path.remove_tree()
