"""What a model's answers look like. Each view is made of a document's blocks."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from jupyter_varshape.analysis.geometry.fields import Field
from jupyter_varshape.explain.table import Row
from jupyter_varshape.explain.wording import joined
from jupyter_varshape.model import Model
from jupyter_varshape.symbolic.sizeset import SizeSet
from jupyter_varshape.ui.document import Block, Callout, Column, Paragraph, TableBlock
from jupyter_varshape.ui.formats import count, extent_text, memory, shape_text, sizes_text

_LAYER_COLUMNS = (
    Column("Layer", "name"),
    Column("Shape", "code"),
    Column("Memory", "number"),
    Column("Mult-adds", "number"),
    Column("Params", "number"),
    Column("Field", "number"),
    Column("Formula", "code"),
    Column("Kind"),
    Column("Condition", "formula"),
)


def overview(model: Model) -> list[Block]:
    """The sentence, the notes, and every rewrite."""
    blocks: list[Block] = [Paragraph(model.summary, "summary")]
    blocks += [Paragraph(note, "quiet") for note in model.notes]
    if changes := model.change_rows:
        columns = [Column(field.replace("_", " ").capitalize(), "prose") for field in changes[0]._fields]
        blocks.append(TableBlock(columns, [[str(cell) for cell in change] for change in changes]))
    return blocks


def layers(model: Model, sizes: Mapping[str, int], level: str = "layer") -> list[Block]:
    """The verdict at these sizes, the table and its totals."""
    found, rows = model.check(**sizes), model.rows(level, **sizes)
    cells = [
        [
            *(row.name, shape_text(row.shape)),
            *(memory(row.activation_bytes), count(row.multiply_adds), count(row.parameters)),
            *(extent_text(row.receptive_field), row.formula, row.kind, row.condition),
        ]
        for row in rows
    ]
    totals = {
        "parameters": _total([row.parameters for row in rows], count),
        "of activations": _total([row.activation_bytes for row in rows], memory),
        "multiply-adds": _total([row.multiply_adds for row in rows], count),
    }
    parts = [f"{len(rows):,} {level}s", *(f"{total} {noun}" for noun, total in totals.items() if total)]
    return [
        Callout(found.status, str(found)),
        TableBlock(_LAYER_COLUMNS, cells, row_of(rows, found.layer), found.status),
        Paragraph(", ".join(parts) + ".", "quiet"),
    ]


def _total(parts: Sequence[int | None], worded: Callable[[int], str]) -> str:
    known = worded(sum(filter(None, parts)))
    return f"at least {known}" if known and None in parts else known


def row_of(rows: Sequence[Row], layer: str | None) -> int | None:
    return next((index for index, row in enumerate(rows) if row.name == layer), None)


def field_text(layer: str | None, fields: Mapping[str, Field]) -> str:
    """Such as "of pool1: 10 along H and W, at a stride of 2."."""
    axes: dict[Field, list[str]] = {}
    for name, field in fields.items():
        axes.setdefault(field, []).append(name)
    parts = [
        f"all of {joined(names)}, from {field.layer} on"
        if field.size is None
        else f"{field.size:,} along {joined(names)}"
        + (f", at a stride of {round(field.stride, 3):,}" if field.stride else "")
        for field, names in axes.items()
    ]
    return f"of {layer or 'the outputs'}: {'; '.join(parts) or 'no position of the input'}."


def accepted(model: Model, sizes: Mapping[str, int]) -> list[Block]:
    heading = f"With {sizes_text(sizes)}:" if sizes else model.summary
    rows = [[name, str(found)] for name, found in size_sets(model, sizes).items()]
    table = [TableBlock([Column("Axis", "code"), Column("Accepted sizes", "prose")], rows)] if rows else []
    return [Paragraph(heading, "summary"), *table]


def size_sets(model: Model, sizes: Mapping[str, int]) -> dict[str, SizeSet]:
    """The accepted sizes of each axis that `sizes` leaves open. If none is, of each given the others."""
    names = [name for name in model.axes if name not in sizes] or list(sizes)
    return {
        name: model.sizes(name, **{other: size for other, size in sizes.items() if other != name})
        for name in names
    }
