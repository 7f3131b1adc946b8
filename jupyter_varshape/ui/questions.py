"""Reshaping's questions, with a button for each answer. Clicks go to labextension/src/lab/answers.ts."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from html import escape

from jupyter_varshape.errors import Doubt, DoubtError
from jupyter_varshape.ui.document import Document, Paragraph, Section
from jupyter_varshape.ui.notebook import Terminal


@dataclass(frozen=True)
class DoubtBlock:
    doubt: Doubt

    def text(self) -> str:
        return ""  # the error that follows says it all

    def html(self) -> str:
        answers = "".join(
            f'<p><button type="button">{escape(each.line)}</button> {escape(each.effect)}</p>'
            for each in self.doubt.answers
        )
        question = f"<p><b>{escape(self.doubt.layer)}</b>: {escape(self.doubt.text)}.</p>"
        return f'<fieldset class="vs-question">{question}{answers}</fieldset>'


@contextmanager
def offering_answers(host: Terminal) -> Iterator[None]:
    try:
        yield
    except DoubtError as error:
        if host.shows_pictures:
            heading = Paragraph("Click an answer to write it into the cell.", "heading")
            Document(Section("vs-questions", [heading, *map(DoubtBlock, error.doubts)])).show()
        raise
