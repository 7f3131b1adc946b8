"""Sources on disk, near or far: a folder, a glob, or one file."""

import glob
import os
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from jupyter_varshape.data.file_names import ARRAY_EXTENSION, ends_in, is_list_file, is_tfrecord, is_zarr
from jupyter_varshape.data.item import Counted, Item
from jupyter_varshape.data.list_file import Columns, read_list_file
from jupyter_varshape.data.tfrecords import read_tfrecords
from jupyter_varshape.errors import InputError
from jupyter_varshape.paths import AnyPath


def read_path(path: AnyPath, root: AnyPath | None, extension: str, columns: Columns = True) -> Counted:
    """The samples at a path. One that leads to none is refused at once, before anything is iterated.

    Of many files, those with the `extension` are taken; failing any, TFRecords; and failing those, arrays.
    """
    if isinstance(columns, str) and not is_list_file(path.name):
        raise InputError(
            f"labels={columns!r} names a column, but {path} is not a list file. Give a list or dict."
        )
    if path.is_dir() and not is_zarr(str(path)):
        return _read_files(_walk(path), path, extension, f"The folder {path} holds")
    if path.exists():
        if is_list_file(path.name):
            return read_list_file(path, root or path.parent, columns)
        return read_tfrecords([path]) if is_tfrecord(path.name) else Counted(iter([Item(path.name, path)]), 1)
    base = path
    while _is_pattern(str(base)) and not base.is_dir():
        base = base.parent
    if base == path:
        raise InputError(f"There is no file or folder {path}. Check the path.")
    pattern = str(path).removeprefix(str(base)).lstrip("/\\")
    return _read_files(_matches(base, pattern), base, extension, f"The pattern {path} matches")


def _is_pattern(text: str) -> bool:
    return bool(re.search(r"[*?[]", text))


def _matches(base: AnyPath, pattern: str) -> Iterator[str]:
    if isinstance(base, Path):
        # Unlike Path.glob, this leaves out hidden files.
        names = (Path(name).as_posix() for name in glob.iglob(pattern, root_dir=base, recursive=True))  # noqa: PTH207
        return (name for name in names if _is_whole_store(name) or not (base / name).is_dir())
    return (name for name in _walk(base) if _fits(name.split("/"), pattern.split("/")))


def _fits(parts: list[str], patterns: list[str]) -> bool:
    """tf.io.gfile's own matching knows no **, and differs from one file system to the next."""
    if not parts or not patterns:
        return not parts and patterns in ([], ["**"])
    if patterns[0] == "**":
        return _fits(parts, patterns[1:]) or _fits(parts[1:], patterns)
    return fnmatchcase(parts[0], patterns[0]) and _fits(parts[1:], patterns[1:])


def _is_whole_store(name: str) -> bool:
    return name.lower().endswith(".zarr")


def _walk(folder: AnyPath, prefix: str = "", ancestors: tuple[AnyPath, ...] = ()) -> Iterator[str]:
    """The names of the visible files below a folder. Links are followed, but not round in circles."""
    real = folder.resolve()
    if real in ancestors:
        return
    try:
        entries: list[Any] = list(os.scandir(folder) if isinstance(folder, Path) else folder.iterdir())
    except OSError as error:
        raise InputError(
            f"The folder {folder} cannot be read ({error.strerror}). Check its rights."
        ) from error
    for entry in entries:
        if entry.name.startswith("."):
            continue
        if entry.is_dir() and not _is_whole_store(entry.name):
            yield from _walk(folder / entry.name, f"{prefix}{entry.name}/", (*ancestors, real))
        else:
            yield prefix + entry.name


def _read_files(names: Iterable[str], base: AnyPath, extension: str, subject: str) -> Counted:
    names = sorted(names)
    taken = (
        [name for name in names if ends_in(extension, name)]
        or [name for name in names if is_tfrecord(name)]
        or [name for name in names if ends_in(ARRAY_EXTENSION, name)]
    )
    if not taken:
        raise InputError(
            f"{subject} no images, recordings or arrays for this input, and no TFRecords. "
            "Check the path and the files' extensions."
        )
    passed_over = tuple(sorted(set(names).difference(taken)))
    if is_tfrecord(taken[0]):
        return Counted(read_tfrecords([base / name for name in taken]), 0, passed_over)
    return Counted((Item(name, base / name, _top_folder(name)) for name in taken), len(taken), passed_over)


def _top_folder(name: str) -> str | None:
    folder, separator, _ = name.partition("/")
    return folder if separator else None
