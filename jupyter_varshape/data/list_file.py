"""List files: one image path on each line, with or without a label after it."""

import csv
import os
import re
import unicodedata
from collections.abc import Iterator
from itertools import dropwhile
from pathlib import Path

from jupyter_varshape.data.file_names import IMAGE_EXTENSION
from jupyter_varshape.data.item import Counted, Item
from jupyter_varshape.errors import InputError

# The extension ends the path, so that paths and labels can both hold spaces without quotes.
_LINE = re.compile(
    rf"""["']?(?P<path>.+{IMAGE_EXTENSION})["']?(?:(?P<separator>\s*[,;]|\s)(?P<label>.*))?""", re.IGNORECASE
)
_INTEGER = re.compile(r"[-+]?\d+")
_DECIMAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


def read_list_file(path: Path, root: Path) -> Iterator[Item]:
    """The images that a UTF-8 list names, relative to `root`.

    Spaces, a tab, a comma or a semicolon come before the label, which is a number, several numbers or a
    name. Blank lines, `#` comments, headings and further columns are passed over. Any other line is a bad
    item.
    """
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Check its rights.") from error
    stripped = enumerate((line.strip().rstrip(",; \t") for line in text.split("\n")), start=1)
    lines = [(number, line) for number, line in stripped if line and not line.startswith("#")]
    if not any(_LINE.fullmatch(line) for _, line in lines):
        raise InputError(f'{path} names no images. Write lines such as "cats/1.jpg 0", and save it as UTF-8.')
    body = list(dropwhile(lambda numbered: "." not in numbered[1], lines))
    return Counted((_item(line, f"Line {number} of {path}", root) for number, line in body), len(body))


def _item(line: str, place: str, root: Path) -> Item:
    match = _LINE.fullmatch(line)
    if not match:
        return Item(line, error=f'{place} names no image. Write a path and a label, as in "cats/1.jpg 0".')
    name = match["path"].replace("\\", "/")
    label = _label(match["label"], match["separator"].strip() or None) if match["label"] else None
    # macOS writes an accent as a character of its own, and other systems as part of its letter.
    for spelling in (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name)):
        if os.path.isfile(root / spelling):  # noqa: PTH113 (Path.is_file raises on an overlong name)
            return Item(name, root / spelling, label)
    mend = "Correct the line, or give the folder that the paths start from as root=."
    return Item(name, label=label, error=f"{place}: there is no file {root / name}. {mend}")


def _label(text: str, separator: str | None) -> object:
    columns = next(csv.reader([text.strip()], delimiter=separator or "\t", skipinitialspace=True), [""])
    first = columns[0].strip(" '")
    fields = " ".join(columns).split()
    if not fields or not all(map(_DECIMAL.fullmatch, fields)):
        fields = [first]
        if not _DECIMAL.fullmatch(first):
            return first or None
    numbers = tuple(int(field) if _INTEGER.fullmatch(field) else float(field) for field in fields)
    return numbers[0] if len(numbers) == 1 else numbers
