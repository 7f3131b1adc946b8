"""What a spec says, with the place in its text where it says so."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from jupyter_varshape.errors import SpecError
from jupyter_varshape.spec.steps import OutputStep, Step
from jupyter_varshape.symbolic.conditions import Truth
from jupyter_varshape.symbolic.expr import Dim


class Place(NamedTuple):
    text: str  # the whole spec
    offset: int

    def error(self, message: str) -> SpecError:
        start = self.text.rfind("\n", 0, self.offset) + 1
        line, column = self.text[start:].partition("\n")[0], self.offset - start
        number = self.text.count("\n", 0, start) + 1
        shown = max(column - 80, 0)
        excerpt = f"  {line[shown : shown + 120].rstrip()}\n  {' ' * (column - shown)}^"
        return SpecError(f"Line {number}, column {column + 1}: {message}\n{excerpt}")


class Written(NamedTuple):
    """One axis. Its size is None if it is unnamed."""

    size: Dim | None
    place: Place


@dataclass(frozen=True)
class ShapeLine:
    name: str | None
    axes: tuple[Written, ...]
    rest_at: int | None  # where `...` stands among them
    place: Place


class Rule(NamedTuple):
    """A `where` condition, or the bounds of an axis."""

    condition: Truth
    text: str
    place: Place


class PostprocessLine(NamedTuple):
    name: str | None  # of the output. Without one, the line is for all that have no line of their own.
    steps: tuple[OutputStep, ...]
    place: Place


@dataclass
class Spec:
    inputs: list[ShapeLine] = field(default_factory=list)
    outputs: list[ShapeLine] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    varying: set[str] = field(default_factory=set)
    steps: tuple[Step, ...] = ()
    postprocess: list[PostprocessLine] = field(default_factory=list)
    keep: dict[str, Place] = field(default_factory=dict)
    adapt: dict[str, Place] = field(default_factory=dict)
