"""Tab completion of commands, models, paths, axes and options."""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping

from jupyter_varshape.model import Model
from jupyter_varshape.ui.arguments import Parser
from jupyter_varshape.ui.commands import COMMANDS


def completions(line: str, models: Mapping[str, Model], cell_parser: Parser) -> list[str]:
    """What may stand where `line` ends."""
    *words, partial = f"{line}|".split()
    magic, *words = words or [""]
    partial = partial[:-1]
    if magic.startswith("%%"):
        parser = cell_parser
    elif not words:
        return [*COMMANDS, "help"]
    elif words[0] in COMMANDS:
        parser = COMMANDS[words.pop(0)].parser
    else:
        return list(COMMANDS)
    options = parser.options()
    if partial.startswith("-"):
        return list(options)
    if words and (choices := options.get(words[-1])):
        return list(choices)
    if not words:
        return [*models, *_paths(partial)]
    if parser.get_default("sizes") is not None and words[0] in models:
        return [
            f"{axis}=" for axis in models[words[0]].axes if not any(w.startswith(f"{axis}=") for w in words)
        ]
    return _paths(partial)


def _paths(partial: str) -> list[str]:
    return [path + "/" * os.path.isdir(path) for path in sorted(glob.glob(glob.escape(partial) + "*"))]  # noqa: PTH112, PTH207
