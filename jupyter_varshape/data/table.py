"""The text of a list file as a table: its separator, its header, and the column that names the files."""

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice

from jupyter_varshape.data.file_names import SAMPLE_EXTENSION, is_sample
from jupyter_varshape.errors import InputError

PATH_HEADS = re.compile(r"(image|img|audio|wav|file|photo|picture|clip)?s?(file)?(name|path)?s?")
LABEL_HEADS = re.compile(r"(label|class|category|target|mask|y)(e?s)?(name|id|index|idx|path|file)?")

_SPACES = " "
_SEPARATORS = ("\t", ",", ";", "|", _SPACES)
_ROWS_TRIED = 100
# The extension ends the path, so that paths and labels can both hold spaces without quotes.
_SPACED = re.compile(rf"""(["']?.+?{SAMPLE_EXTENSION}["']?)(?:\s+(.*))?""", re.IGNORECASE)
_LINE_WITH_A_FILE = re.compile(rf"\n.*{SAMPLE_EXTENSION}\b", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class ListRow:
    line: int
    cells: list[str]

    def __getitem__(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True)
class ListTable:
    name: str
    separator: str
    header: ListRow | None
    rows: list[ListRow]
    path_column: int


def head_key(head: str) -> str:
    return re.sub(r"[\W_]", "", head.lower())


def read_table(text: str, name: str, exists: Callable[[str], bool]) -> ListTable:
    """Blank lines, comments, titles and the header are no rows. Every other line is one, however wrong."""
    lines = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")

    def fit(separator: str) -> tuple[int, int, int]:
        rows = list(islice(_rows(lines, separator), _ROWS_TRIED))
        named = [[cell for cell in row.cells if is_sample(cell)] for row in rows]
        is_split = sum(len(row.cells) > 1 for row, names in zip(rows, named, strict=True) if names)
        return sum(any(map(exists, names)) for names in named), sum(map(bool, named)), is_split

    try:
        separator = max(_SEPARATORS, key=fit)
        rows = list(_rows(lines, separator))
    except csv.Error as error:
        raise InputError(f"{name} is not a table ({error}). Check its quotes.") from error
    for row in rows:
        if any(map(_LINE_WITH_A_FILE.search, row.cells)):
            raise InputError(
                f"Line {row.line} of {name} opens a quote that takes in the next rows. Close it."
            )
    comments = {row.line for row in rows if _is_comment(row, exists)}
    named = [row for row in rows if row.line not in comments and any(map(is_sample, row.cells))]
    if not named:
        raise InputError(f'{name} names no files. Write lines such as "cats/1.jpg 0", and save it as UTF-8.')
    above = [row for row in rows if row.line < named[0].line]
    column = _path_column(named[:_ROWS_TRIED], above[-1:], exists)
    header, start = _header_and_start(above, comments, named, column, exists)
    body = [row for row in rows if row.line >= start and row.line not in comments]
    body = [row for row in body if not header or row.cells != header.cells]
    if separator == _SPACES and header and len(header.cells) > 2:
        body = [ListRow(row.line, [row[0], *row[1].split()]) for row in body]
    return ListTable(name, separator, header, body, column)


def _rows(lines: list[str], separator: str) -> Iterator[ListRow]:
    def spaced(line: str) -> list[str]:
        match = _SPACED.fullmatch(line.strip()) if len(line) <= csv.field_size_limit() else None
        return list(match.groups("")) if match else line.split()

    reader = csv.reader((line + "\n" for line in lines), delimiter=separator, skipinitialspace=True)
    records = map(spaced, lines) if separator == _SPACES else reader
    line = 1
    for record in records:
        cells = [_unquoted(cell.strip()) for cell in record]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield ListRow(line, cells)
        line = max(line, reader.line_num) + 1


def _unquoted(cell: str) -> str:
    return cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] and cell[0] in "'\"" else cell


def _is_comment(row: ListRow, exists: Callable[[str], bool]) -> bool:
    """A file's name may begin with # too."""
    if not row[0].startswith("#"):
        return False
    if not is_sample(row[0]):
        return True
    return not exists(row[0]) and (row[0][1] in "# " or exists(row[0][1:]))


def _path_column(rows: list[ListRow], heads: list[ListRow], exists: Callable[[str], bool]) -> int:
    def fit(column: int) -> tuple[bool, bool, int]:
        names = [row[column] for row in rows if is_sample(row[column])]
        is_label = any(LABEL_HEADS.fullmatch(head_key(head[column])) for head in heads)
        return any(map(exists, names)), bool(names) and not is_label, -column

    return max({at for row in rows for at, cell in enumerate(row.cells) if is_sample(cell)}, key=fit)


def _header_and_start(
    above: list[ListRow], comments: set[int], named: list[ListRow], column: int, exists: Callable[[str], bool]
) -> tuple[ListRow | None, int]:
    """The header has the usual words, perhaps in a comment, or else is the last line as wide as the rows."""
    width = max(len(row.cells) for row in named)
    for row in reversed(above):
        head = ListRow(row.line, row.cells[1:]) if row[0] == "#" and len(row.cells) > width else row
        is_as_wide = len(head.cells) == width if row.line in comments else len(head.cells) >= min(width, 2)
        if is_as_wide and _names_columns(head, column):
            return head, head.line + 1
    lines = [row for row in above if row.line not in comments]
    start = next((row for row in lines if _is_a_bad_row(row, named, column, exists)), named[0]).line
    return next((row for row in reversed(lines) if row.line < start and len(row.cells) >= width), None), start


def _names_columns(row: ListRow, column: int) -> bool:
    path_key = head_key(row[column])
    is_pandas_default = row.cells in (["0", "1"], ["", "0"], ["", "0", "1"])
    names_labels = any(LABEL_HEADS.fullmatch(key) and key != "y" for key in map(head_key, row.cells))
    return bool(path_key and PATH_HEADS.fullmatch(path_key)) or is_pandas_default or names_labels


def _is_a_bad_row(row: ListRow, named: list[ListRow], column: int, exists: Callable[[str], bool]) -> bool:
    """Whether a line above the first file is a row with a faulty name, rather than a title or a header."""
    name, extension = row[column], named[0][column].rpartition(".")[2]
    if exists(f"{name}.{extension}") or re.search(r"^\S*(\d{3}|/\S|\.[a-zA-Z]{2,4}$)", name):
        return True
    rest = [(at, cell) for at, cell in enumerate(row.cells) if at != column and cell]
    return len(row.cells) == len(named[0].cells) and any(
        re.fullmatch(r"-?[\d.,]+", cell) or any(other[at] == cell for other in named) for at, cell in rest
    )
