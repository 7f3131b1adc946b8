"""List files and data frames: a path in each row, with or without a label."""

import os
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any

from jupyter_varshape.data.file_names import is_sample
from jupyter_varshape.data.item import Counted, Item
from jupyter_varshape.data.label_columns import label_reader
from jupyter_varshape.data.table import ListRow, ListTable, read_table
from jupyter_varshape.errors import InputError
from jupyter_varshape.paths import AnyPath, locate

Columns = bool | str  # the label's columns by name, the likely one, or none


def read_list_file(path: AnyPath, root: AnyPath, columns: Columns) -> Counted:
    try:
        text = path.read_bytes().decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check its rights.") from error
    return _read_list(text, str(path), root, columns)


def lists_files(source: Any) -> bool:
    """Whether it is a data frame whose first row names a file."""
    if not (hasattr(source, "columns") and hasattr(source, "to_csv")):
        return False
    first = [*source.index[:1], *source.iloc[:1].to_numpy().flat]
    return any(isinstance(cell, str | os.PathLike) and is_sample(str(cell)) for cell in first)


def read_frame(frame: Any, root: AnyPath, columns: Columns) -> Counted:
    return _read_list(frame.to_csv(index=frame.index.dtype.kind == "O"), "The data frame", root, columns)


def _read_list(text: str, name: str, root: AnyPath, columns: Columns) -> Counted:
    """The files that a table names, relative to `root`. A row that is wrong is a bad item."""
    table = read_table(text, name, lambda cell: find_listed(cell, root) is not None)
    label = label_reader(table, None if columns is True else columns) if columns else lambda _: None
    return Counted((_item(table, row, label, root) for row in table.rows), len(table.rows))


def find_listed(name: str, root: AnyPath) -> AnyPath | None:
    name = name.replace("\\", "/")
    if not name or name.lower().startswith(("http:", "https:")):  # a web address in a table is not fetched
        return None
    # macOS writes an accent as a character of its own, and other systems as part of its letter.
    for spelling in dict.fromkeys([name, *(unicodedata.normalize(form, name) for form in ("NFC", "NFD"))]):
        try:
            path = locate(spelling, root)
        except InputError:
            return None
        # Path.exists raises on an overlong name.
        if os.path.exists(path) if isinstance(path, Path) else path.exists():  # noqa: PTH110
            return path
    return None


def _item(table: ListTable, row: ListRow, read_label: Callable[[ListRow], object], root: AnyPath) -> Item:
    name, place = row[table.path_column].replace("\\", "/"), f"Line {row.line} of {table.name}"
    if not is_sample(name):
        mend = 'Write a path with its extension, and perhaps a label, as in "cats/1.jpg 0".'
        return Item(name or row.line, error=f"{place} names no file that can be read. {mend}")
    try:
        label = read_label(row)
    except InputError as error:
        return Item(name, error=f"{place}: {error}")
    if path := find_listed(name, root):
        return Item(name, path, label)
    mend = "Correct the line, or give the folder that the paths start from as root=."
    return Item(name, label=label, error=f"{place}: there is no file {root / name}. {mend}")
