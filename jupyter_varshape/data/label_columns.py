"""Which columns of a table hold the labels, and what their text means. A doubt is refused by name."""

import re
from collections.abc import Callable

from jupyter_varshape.data.table import LABEL_HEADS, PATH_HEADS, Row, Table, head_key
from jupyter_varshape.errors import InputError, not_among

_OTHER_HEADS = re.compile(
    r"|unnamed\d*|(image|img|file|row)?(id|index|idx|width|height|size)|split|subset|fold|notes?|comments?|url"
)
_MISSING = {"", "na", "n/a", "#n/a", "nan", "<na>", "null", "none", "-", "?"}
_TRUTHS = {"true": True, "false": False}
_INTEGER = re.compile(r"[-+]?\d{1,18}", re.ASCII)
_NUMBER = re.compile(r"[-+]?(\d{1,18}(\.\d*)?|\.\d+)(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
_CODE = re.compile(r"0\d+")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,'\u2019\s]\d{3})+([.,]\d+)?")
_WITH_A_UNIT = re.compile(r"[-+]?([$€£¥]\s?-?[\d.,\s]+|[\d.,\s]+[%$€£¥])|\([\d.,]+\)|[\d.,]+-")


def label_reader(table: Table, heads: str | None) -> Callable[[Row], object]:
    """`heads` names the columns, parted by commas. The reader raises for a row whose label is unclear."""
    columns = _named_columns(table, heads) if heads else _likely_columns(table)
    readers = [_cell_reader(table, column) for column in columns]

    def label(row: Row) -> object:
        if table.header and len(row.cells) > len(table.header.cells):
            raise InputError(
                "it has more cells than the header. Put a cell that holds the separator in quotes."
            )
        own = columns if table.header else [column for column in columns if column < len(row.cells)]
        values = [read(row[column]) for column, read in zip(own, readers, strict=False)]
        if len(values) > 1 and not all(isinstance(value, int | float) for value in values):
            raise InputError("one of its numbers is missing or is text. Give every number.")
        return tuple(values) if len(values) > 1 else next(iter(values), None)

    return label


def _named_columns(table: Table, heads: str) -> list[int]:
    known = table.header.cells if table.header else []
    wanted = [heads] if heads in known else [head.strip() for head in heads.split(",")]
    for head in wanted:
        if head not in known:
            raise InputError(
                f"labels={heads!r} cannot be used on {table.name}. {not_among('column', head, known)}"
            )
    return [known.index(head) for head in wanted]


def _likely_columns(table: Table) -> list[int]:
    header = table.header
    width = len(header.cells) if header else max(len(row.cells) for row in table.rows)
    columns = [column for column in range(width) if column != table.path_column]
    if not header:
        return _unheaded_columns(table, columns)
    keys = {column: head_key(header[column]) for column in columns}
    likely = (
        [column for column in columns if keys[column] in ("label", "labels")]
        or [column for column in columns if LABEL_HEADS.fullmatch(keys[column]) and keys[column] != "y"]
        or [
            column
            for column in columns
            if not (_OTHER_HEADS.fullmatch(keys[column]) or PATH_HEADS.fullmatch(keys[column]))
        ]
    )
    if len(likely) > 1:
        listed = ", ".join(repr(header[column]) for column in likely[:12])
        raise InputError(
            f'{table.name} does not say which of its columns is the label: {listed}. Head that one "label". '
            f"vs.images also takes its name, or several with commas, as in labels={header[likely[0]]!r}."
        )
    return likely


def _unheaded_columns(table: Table, columns: list[int]) -> list[int]:
    """One column, or several of numbers after the path. A first one that counts the rows is no label."""
    counts = [[str(start + at) for at in range(len(table.rows))] for start in (0, 1)]
    has_count = [row[0] for row in table.rows] in counts
    filled = [column for column in columns if any(row[column] for row in table.rows)]
    if has_count and filled == [0]:
        raise InputError(
            f"The first column of {table.name} counts the rows, so it may or may not be the label. "
            'Add a header such as "label,file" or "index,file".'
        )
    filled = filled[has_count:]
    for row in table.rows if len(filled) > 1 else ():
        cells = [row[column].replace(",", ".") for column in filled]
        if filled[0] < table.path_column or not all(_NUMBER.fullmatch(cell) for cell in cells if cell):
            raise InputError(
                f"{table.name} has no header to say which column is the label, as in line {row.line}: "
                f'{", ".join(row.cells[:12])}. Add a first line that heads that column "label".'
            )
    return filled


def _cell_reader(table: Table, column: int) -> Callable[[str], object]:
    """A column's cells are read alike: 007 makes 7 a name too, and NA is a gap only among numbers."""
    cells = {row[column].replace("\u2212", "-"): row for row in reversed(table.rows)}
    present = [cell for cell in cells if cell.lower() not in _MISSING]
    if present and all(cell.lower() in _TRUTHS for cell in present):
        return lambda cell: _TRUTHS.get(cell.lower())
    if any(map(_CODE.fullmatch, present)):
        return lambda cell: cell or None
    commas = [cell for cell in present if _DECIMAL_COMMA.fullmatch(cell)]
    has_decimal_commas = (
        (table.separator == ";" or table.header is not None)
        and not all(map(_THOUSANDS.fullmatch, commas))
        and all(_INTEGER.fullmatch(cell) or _DECIMAL_COMMA.fullmatch(cell) for cell in present)
        and not (
            table.header and head_key(table.header[column]).endswith(("labels", "classes", "ids", "tags"))
        )
    )
    for cell in reversed(present if not has_decimal_commas else []):
        is_formatted = _THOUSANDS.fullmatch(cell) or _WITH_A_UNIT.fullmatch(cell)
        if cell in commas or (is_formatted and not _NUMBER.fullmatch(cell)):
            raise InputError(
                f"Line {cells[cell].line} of {table.name} has the label {cell!r}, which can be read in more "
                "than one way. Write plain numbers with a decimal point, and part several by spaces."
            )
    is_numeric = bool(present) and (has_decimal_commas or all(_numbers(cell) is not None for cell in present))

    def read(cell: str) -> object:
        if not cell or (is_numeric and cell.lower() in _MISSING):
            return None
        numbers = _numbers((cell.replace(",", ".") if has_decimal_commas else cell).replace("\u2212", "-"))
        return cell if numbers is None else numbers

    return read


def _numbers(cell: str) -> float | tuple[float, ...] | None:
    fields = cell.split()
    if not all(map(_NUMBER.fullmatch, fields)):
        return None
    numbers = tuple(int(field) if _INTEGER.fullmatch(field) else float(field) for field in fields)
    return numbers[0] if len(numbers) == 1 else numbers
