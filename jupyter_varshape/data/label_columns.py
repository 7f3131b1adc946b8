"""Which columns of a table hold the labels, and what their text means. A doubt is refused by name."""

import re
from collections.abc import Callable

from jupyter_varshape.data.table import LABEL_HEADS, PATH_HEADS, ListRow, ListTable, head_key
from jupyter_varshape.errors import InputError, not_among

_OTHER_HEADS = re.compile(
    r"|unnamed\d*|(image|img|file|row)?(id|index|idx|width|height|size)|split|subset|fold|notes?|comments?|url"
)
_MISSING = re.compile(r"|n/?a|#n/a|nan|<na>|null|none|-|\?|#[\w/]+[!?]", re.IGNORECASE)
_PLAIN_DIGITS = {0x2212: ord("-")} | {wide: wide - 0xFEE0 for wide in range(0xFF0B, 0xFF1A)}  # full-width
_TRUTHS = {"true": True, "false": False}
_INTEGER = re.compile(r"[-+]?\d{1,18}", re.ASCII)
_NUMBER = re.compile(r"[-+]?(\d{1,18}(\.\d*)?|\.\d+)(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
_CODE = re.compile(r"0\d+")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+(e[-+]?\d+)?", re.IGNORECASE)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,'\u2019\xa0\u202f]\d{3})+([.,]\d+)?")
_WITH_A_UNIT = re.compile(r"[-+]?([$€£¥]\s?-?[\d.,\s]+|[\d.,\s]+[%$€£¥])|\([\d.,]+\)|[\d.,]+-")


def label_reader(table: ListTable, heads: str | None) -> Callable[[ListRow], object]:
    """`heads` names the columns, parted by commas. The reader raises for a row whose label is unclear."""
    columns = _named_columns(table, heads) if heads else _likely_columns(table)
    readers = [_cell_reader(table, column) for column in columns]

    def label(row: ListRow) -> object:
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


def _named_columns(table: ListTable, heads: str) -> list[int]:
    known = table.header.cells if table.header else []
    wanted = [heads] if heads in known else [head.strip() for head in heads.split(",")]
    for head in wanted:
        if head not in known:
            raise InputError(
                f"labels={heads!r} cannot be used on {table.name}. {not_among('column', head, known)}"
            )
    return [known.index(head) for head in wanted]


def _likely_columns(table: ListTable) -> list[int]:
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


def _unheaded_columns(table: ListTable, columns: list[int]) -> list[int]:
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


def _cell_reader(table: ListTable, column: int) -> Callable[[str], object]:
    """A column's cells are read alike: 007 makes 7 a name too, and NA is a gap only among numbers."""
    lines = {_plain(row[column]): row.line for row in reversed(table.rows)}
    present = sorted((cell for cell in lines if not _MISSING.fullmatch(cell)), key=lines.__getitem__)
    if present and all(cell.lower() in _TRUTHS for cell in present):
        return lambda cell: _TRUTHS.get(cell.lower())
    if any(map(_CODE.fullmatch, present)):
        return lambda cell: cell or None
    comma = "." if _has_decimal_commas(table, column, present) else ","
    if unclear := _unclear(
        [cell.replace(",", comma) for cell in present], table.separator == ";" and comma == ","
    ):
        cell = present[unclear[0]]
        raise InputError(
            f"Line {lines[cell]} of {table.name} has the label {cell!r}, which can be read in more than one "
            "way. Write plain numbers with a decimal point, and part the columns by commas."
        )
    numbers = {cell: _numbers(cell.replace(",", comma)) for cell in present}
    is_numeric = bool(numbers) and None not in numbers.values()

    def read(cell: str) -> object:
        number = numbers.get(_plain(cell))
        return number if is_numeric or number is not None else cell or None

    return read


def _plain(cell: str) -> str:
    return cell.translate(_PLAIN_DIGITS)


def _has_decimal_commas(table: ListTable, column: int, cells: list[str]) -> bool:
    """Elsewhere a comma may as well part thousands, or several labels."""
    commas = [cell for cell in cells if not _INTEGER.fullmatch(cell)]
    head = head_key(table.header[column]) if table.header else ""
    return (
        bool(head or table.separator == ";")
        and not head.endswith(("labels", "classes", "ids", "tags"))
        and all(map(_DECIMAL_COMMA.fullmatch, commas))
        and not all(map(_THOUSANDS.fullmatch, commas))
    )


def _unclear(cells: list[str], points_may_part_thousands: bool) -> list[int]:
    """The places of the cells that are numbers as some country or spreadsheet shows them."""
    fractions = [at for at, cell in enumerate(cells) if _NUMBER.fullmatch(cell) and "." in cell]
    if points_may_part_thousands and fractions and all(_THOUSANDS.fullmatch(cells[at]) for at in fractions):
        return fractions
    forms = (_DECIMAL_COMMA, _THOUSANDS, _WITH_A_UNIT)
    return [
        at
        for at, cell in enumerate(cells)
        if not _NUMBER.fullmatch(cell) and any(form.fullmatch(cell) for form in forms)
    ]


def _numbers(cell: str) -> float | tuple[float, ...] | None:
    fields = cell.split()
    if not all(map(_NUMBER.fullmatch, fields)):
        return None
    numbers = tuple(int(field) if _INTEGER.fullmatch(field) else float(field) for field in fields)
    return numbers[0] if len(numbers) == 1 else numbers
