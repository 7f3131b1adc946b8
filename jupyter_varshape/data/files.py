"""Sources on disk: a folder, a glob, or one file."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from jupyter_varshape.data.file_names import is_image, is_list_file, is_tfrecord
from jupyter_varshape.data.item import Counted, Item
from jupyter_varshape.data.list_file import read_list_file
from jupyter_varshape.data.tfrecords import read_tfrecords
from jupyter_varshape.errors import InputError


def read_path(path: Path, root: Path | None = None) -> Iterator[Item]:
    """The images at a path. One that leads to none is refused at once, before anything is iterated."""
    path = path.expanduser()
    if path.is_dir():
        return _read_files(list(_walk(path)), path, f"The folder {path} holds")
    if path.is_file():
        if is_list_file(path.name):
            return read_list_file(path, root or path.parent)
        return read_tfrecords([path]) if is_tfrecord(path.name) else iter([Item(path.name, path)])
    if not _is_pattern(str(path)):
        raise InputError(f"There is no file or folder {path.absolute()}. Check the path.")
    base = next(parent for parent in path.parents if parent.is_dir() or not _is_pattern(str(parent)))
    # Unlike Path.glob, this leaves out hidden files.
    matches = glob.glob(str(path.relative_to(base)), root_dir=base, recursive=True)  # noqa: PTH207
    names = [Path(match).as_posix() for match in matches if not (base / match).is_dir()]
    return _read_files(names, base, f"The pattern {path} matches")


def _is_pattern(text: str) -> bool:
    return bool(re.search(r"[*?[]", text))


def _walk(folder: Path, prefix: str = "", ancestors: tuple[Path, ...] = ()) -> Iterator[str]:
    """The names of the visible files below a folder. Links are followed, but not round in circles."""
    real = folder.resolve()
    if real in ancestors:
        return
    try:
        entries = [entry for entry in os.scandir(folder) if not entry.name.startswith(".")]
    except OSError as error:
        raise InputError(
            f"The folder {folder} cannot be read ({error.strerror}). Check its rights."
        ) from error
    for entry in entries:
        if entry.is_dir():
            yield from _walk(folder / entry.name, f"{prefix}{entry.name}/", (*ancestors, real))
        else:
            yield prefix + entry.name


def _read_files(names: Iterable[str], base: Path, subject: str) -> Iterator[Item]:
    names = sorted(names)
    if images := [name for name in names if is_image(name)]:
        return Counted((Item(name, base / name, _top_folder(name)) for name in images), len(images))
    if records := [base / name for name in names if is_tfrecord(name)]:
        return read_tfrecords(records)
    raise InputError(f"{subject} no images or TFRecords. Check the path and the files' extensions.")


def _top_folder(name: str) -> str | None:
    folder, separator, _ = name.partition("/")
    return folder if separator else None
