"""Tab completion of commands, models, paths, axes and options."""

from __future__ import annotations

import glob
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from IPython.core.completer import CompletionContext, SimpleCompletion, SimpleMatcherResult, context_matcher

from jupyter_varshape.model import Model
from jupyter_varshape.ui.arguments import Parser
from jupyter_varshape.ui.commands import COMMANDS


class Completer:
    """A matcher, unlike a `complete_command` hook, can keep Python's names out."""

    def __init__(self, models: Callable[[], Mapping[str, Model]], cell_parser: Parser) -> None:
        self._models, self._cell_parser = models, cell_parser

    @context_matcher(priority=200)
    def match(self, context: CompletionContext) -> SimpleMatcherResult:
        *words, marked = f"{context.text_until_cursor}|".split()
        partial = marked[:-1]
        found = [SimpleCompletion(each) for each in self._choices(words, partial) if each.startswith(partial)]
        return {"completions": found, "matched_fragment": partial, "suppress": True}

    def _choices(self, words: list[str], partial: str) -> Iterable[str]:
        match words:
            case ["%%varshape", *rest]:
                return self._arguments(self._cell_parser, rest, partial)
            case ["%varshape"] | ["%varshape", "help"]:
                return COMMANDS
            case ["%varshape", name, *rest] if name in COMMANDS:
                return self._arguments(COMMANDS[name].parser, rest, partial)
        return ()

    def _arguments(self, parser: Parser, words: list[str], partial: str) -> Iterable[str]:
        options, models = parser.options(), self._models()
        if partial.startswith("-"):
            return options
        if not words:
            return [*models, *_paths(partial)]
        if choices := options.get(words[-1]):
            return choices
        if parser.get_default("sizes") is not None and words[0] in models:
            given = {word.partition("=")[0] for word in words[1:]}
            return [f"{axis}=" for axis in models[words[0]].axes if axis not in given]
        return _paths(partial)


def _paths(partial: str) -> list[str]:
    found = glob.glob(glob.escape(partial) + "*")  # noqa: PTH207 (a Path would drop a leading ./)
    return [path + "/" * Path(path).is_dir() for path in found]
