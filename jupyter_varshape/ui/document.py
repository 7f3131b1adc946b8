"""What a view says, apart from its form: a document prints as text and displays as HTML."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from html import escape
from pathlib import Path
from typing import Literal, Protocol

STATIC = Path(__file__).with_name("static")
SIGNS = {"ok": "\u2713", "suspect": "!", "fails": "\u2715", "unknown": "?"}
_ROWS_IN_SIGHT, _ROWS_ABOVE_BLAMED = 8, 3


class Block(Protocol):
    def text(self) -> str: ...

    def html(self) -> str: ...


@dataclass(frozen=True)
class Paragraph:
    words: str
    style: Literal["plain", "summary", "heading", "quiet", "stale"] = "plain"

    def text(self) -> str:
        return self.words

    def html(self) -> str:
        return f'<p class="vs-{self.style}">{escape(self.words)}</p>'


@dataclass(frozen=True)
class Callout:
    """A verdict. Its first line is the headline, and indented lines keep their alignment."""

    status: str
    words: str

    def text(self) -> str:
        return self.words

    def html(self) -> str:
        headline, *rest = escape(self.words).split("\n")
        details = "".join(f"<pre>{line}</pre>" if line[:1] == " " else f"<div>{line}</div>" for line in rest)
        return (
            f'<div class="vs-verdict vs-{self.status}">'
            f"<p>{_sign(self.status)} <b>{headline}</b></p>{details}</div>"
        )


@dataclass(frozen=True)
class Column:
    heading: str
    style: Literal["plain", "prose", "code", "number", "name", "formula"] = "plain"


@dataclass(frozen=True)
class TableBlock:
    columns: Sequence[Column]
    rows: Sequence[Sequence[str]]
    blamed: int | None = None
    status: str = "fails"

    def text(self) -> str:
        lines = [[column.heading for column in self.columns], *self.rows]
        widths = [max(map(len, cells)) for cells in zip(*lines, strict=True)]
        aligns = [str.rjust if column.style == "number" else str.ljust for column in self.columns]
        heading, *body = (
            "  ".join(align(cell, width) for align, cell, width in zip(aligns, line, widths, strict=True))
            for line in lines
        )
        if self.blamed is not None:
            body[self.blamed] = f"{body[self.blamed].rstrip()}  <- {self.status}"
        return "\n".join(line.rstrip() for line in [heading, "  ".join("-" * w for w in widths), *body])

    def html(self) -> str:
        """Nothing can scroll a saved table, so rows that would push the blamed one out of sight fold."""
        rows = [self._html_row(row, index == self.blamed) for index, row in enumerate(self.rows)]
        if self.blamed is None or self.blamed < _ROWS_IN_SIGHT:
            return self._html_table(rows)
        start = self.blamed - _ROWS_ABOVE_BLAMED
        earlier = f"<summary>{start:,} earlier rows</summary>{self._html_table(rows[:start])}"
        return f"<details>{earlier}</details>{self._html_table(rows[start:])}"

    def _html_table(self, rows: Sequence[str]) -> str:
        headings = "".join(
            f'<th class="vs-{each.style}">{escape(each.heading)}</th>' for each in self.columns
        )
        return (
            '<div class="vs-scroller" tabindex="0">'
            f"<table><thead><tr>{headings}</tr></thead><tbody>{''.join(rows)}</tbody></table></div>"
        )

    def _html_row(self, row: Sequence[str], blamed: bool) -> str:
        first, *rest = map(escape, row)
        first = f"<div>{_sign(self.status) * blamed}{first}</div>"
        cells = "".join(
            f'<td class="vs-{column.style}">{cell}</td>'
            for column, cell in zip(self.columns, [first, *rest], strict=True)
        )
        return f'<tr class="vs-blamed vs-{self.status}">{cells}</tr>' if blamed else f"<tr>{cells}</tr>"


@dataclass(frozen=True)
class Section:
    """Blocks that a style sheet can address by one class."""

    name: str
    blocks: Sequence[Block]

    def text(self) -> str:
        return "\n".join(filter(None, (block.text() for block in self.blocks)))

    def html(self) -> str:
        return f'<div class="{self.name}">{"".join(block.html() for block in self.blocks)}</div>'


class Document:
    def __init__(self, *blocks: Block) -> None:
        # MathJax would typeset a name that holds dollar signs.
        self._content = Section("vs mathjax_ignore tex2jax_ignore", blocks)

    def __repr__(self) -> str:
        return printable(self._content.text())

    def html(self) -> str:
        return self._content.html()

    def _repr_html_(self) -> str:
        return f"<style>{style_sheet('views.css')}</style>{self.html()}"

    def show(self) -> None:
        from IPython.display import display

        display(self)


def printable(text: str) -> str:
    """With control characters spelled out, so that a name from a model cannot drive the terminal."""
    if text.replace("\n", "").isprintable():
        return text
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)


@cache
def style_sheet(name: str) -> str:
    return (STATIC / name).read_text(encoding="utf-8")


def _sign(status: str) -> str:
    return f'<span class="vs-sign" role="img" aria-label="{status}">{SIGNS[status]}</span>'
