"""A magic's line, split and expanded much as a shell does it."""

import re
from collections.abc import Mapping
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

from IPython.utils.text import DollarFormatter

from jupyter_varshape.errors import InputError

_PIECE = re.compile(r"""'[^']*'|"[^"]*"|(?:\{[^{}]*\}|[^\s'"])+""")
_WORD = re.compile(f"#.*|(?>{_PIECE.pattern})+|['\"]")

_BEGUN_PIECE = re.compile(r"""'([^']*)'?|"([^"]*)"?|([^\s'"]+)""")
_BEGUN_WORD = re.compile(r"""(?:'[^']*'?|"[^"]*"?|[^\s'"])+""")


def split(line: str, variables: Mapping[str, Any]) -> list[str]:
    """`{x}` and `$x` give Python values, except in single quotes. A backslash is plain, for Windows paths."""
    words = [word for word in _WORD.findall(line) if not word.startswith("#")]
    if "'" in words or '"' in words:
        raise InputError("A quote is not closed. Close it, or put a path with ' in it between double quotes.")
    return ["".join(_expanded(piece, variables) for piece in _PIECE.findall(word)) for word in words]


def quoted(word: str, mark: str = "") -> str:
    """What `split` reads as this word. `mark` is a quote that is open already."""
    if mark not in ("'", '"') and not re.search(r"""[\s'"{}$#]""", word):
        return word
    if (mark == '"' or "'" in word) and not re.search(r'["{}$]', word):
        return f'"{word}"'
    return "'" + word.replace("'", "'\"'\"'") + "'"


def begun(line: str) -> list[str]:
    """The words of a line that is being typed, with their quotes. The last may be empty, or lack its end."""
    *words, marked = _BEGUN_WORD.findall(f"{line}|")
    return [*words, marked[:-1]]


def unquoted(word: str) -> str:
    return "".join(single + double + bare for single, double, bare in _BEGUN_PIECE.findall(word))


def _expanded(piece: str, variables: Mapping[str, Any]) -> str:
    if piece.startswith("'"):
        return piece[1:-1]
    text = piece[1:-1] if piece.startswith('"') else piece
    try:
        return str(DollarFormatter().vformat(text, [], variables))
    except Exception as error:
        raise InputError(
            f"{text} cannot be expanded ({type(error).__name__}: {error}). Single quotes keep it as it is."
        ) from None


def value_of(name: str, variables: Mapping[str, Any]) -> Any:
    """What a name such as `net.step` stands for."""
    try:
        return attrgetter(name)(SimpleNamespace(**variables))
    except AttributeError:
        raise InputError(f"{name!r} is not defined. Give the name of a variable, such as net.step.") from None
