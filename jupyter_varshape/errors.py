"""Every error that the package raises on purpose. Each message names a cause and a mend."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING, NamedTuple


class VarshapeError(Exception):
    """The base of the family."""

    # Inside a tf.function, AutoGraph raises an error of its own in place of one with another constructor.
    if not TYPE_CHECKING:
        __init__ = Exception.__init__

    def _render_traceback_(self) -> list[str]:
        # IPython shows this in place of a traceback, which would only bury the message.
        return [f"{type(self).__name__}: {self}"]


class SpecError(VarshapeError, ValueError):
    """The shape declaration is malformed, or does not fit the model."""


class ModelError(VarshapeError):
    """The model cannot be read, reshaped, run or exported."""


class Answer(NamedTuple):
    line: str  # for the spec, such as "keep up"
    effect: str


class Doubt(NamedTuple):
    """One of its `answers` settles it. The first leaves the layer as it was saved."""

    layer: str
    text: str
    answers: tuple[Answer, ...]


class DoubtError(ModelError):
    """Reshaping has met constants that may or may not stand for the saved size."""

    def __init__(self, doubts: Sequence[Doubt]) -> None:
        super().__init__(doubts)
        self.doubts = list(doubts)

    def __str__(self) -> str:
        first, *others = self.doubts
        what = f"{len(self.doubts)} layers. For each, add" if others else f"{first.layer}: {first.text}. Add"
        lines = [f"The graph does not tell how to reshape {what} one of these lines:"]
        for doubt in self.doubts:
            width = max(len(answer.line) for answer in doubt.answers)
            lines += [f"# {doubt.layer}: {doubt.text}"] * bool(others)
            lines += [f"  {line:<{width}}  # {effect}" for line, effect in doubt.answers]
        return "\n".join(lines)


class ShapeError(VarshapeError, ValueError):
    """The model does not accept this size."""


class InputError(VarshapeError, ValueError):
    """Data or an argument is not what the call needs."""


def not_among(kind: str, wanted: object, choices: Sequence[str]) -> str:
    """The sentences that tell of a name that does not exist."""
    close = get_close_matches(str(wanted), choices, n=3, cutoff=0.5)
    if len(choices) > 12:
        return f"There is no {kind} {wanted!r}." + (f" Did you mean {' or '.join(close)}?" if close else "")
    return f"There is no {kind} {wanted!r}. Choose from: {', '.join(choices) or 'none'}."
