"""Tab completion of commands, models, paths, axes and options."""

from __future__ import annotations

import glob
import re
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from IPython.core import completer

from jupyter_varshape.ui.arguments import Parser
from jupyter_varshape.ui.commands import COMMANDS
from jupyter_varshape.ui.notebook import Terminal
from jupyter_varshape.ui.words import begun, quoted, unquoted

_MAGIC = r".*%varshape\s"
_ASSIGNMENT = re.compile(r"^[^%#]*=\s*(?=%varshape\s)")


class Completer:
    def __init__(self, host: Terminal, cell_parser: Parser) -> None:
        self._host, self._cell_parser = host, cell_parser

    def install(self, installed: ExitStack) -> None:
        """From IPython 8.6 on, a matcher can keep Python's names out, and replace text that holds spaces."""

        def with_context(context: Any) -> object:
            typed, words = self._completions(context.text_until_cursor)
            found = [completer.SimpleCompletion(word) for word in words]
            return {"completions": found, "matched_fragment": typed, "suppress": True}

        def with_token(token: str) -> object:
            typed, words = self._completions(theirs.text_until_cursor)
            kept = typed.removesuffix(token)
            return [word.removeprefix(kept) for word in words if word.startswith(kept)]

        theirs = self._host.shell.Completer
        if hasattr(completer, "context_matcher"):
            matcher = completer.context_matcher(priority=200)(with_context)
        else:
            # Before that only a hook keeps them out, and only a matcher can put a quote in front.
            matcher = with_token
            theirs.custom_completers.add_re(_MAGIC, lambda event: with_token(event.symbol))
            installed.callback(theirs.custom_completers.regexs.pop, _MAGIC)
        theirs.custom_matchers.append(matcher)
        installed.callback(theirs.custom_matchers.remove, matcher)

    def _completions(self, line: str) -> tuple[str, list[str]]:
        """The word that is being typed, and what it may become."""
        *words, typed = begun(_ASSIGNMENT.sub("", line))
        partial = unquoted(typed)
        found = [each for each in self._choices(words, partial) if each.startswith(partial)]
        return typed, [quoted(each, typed[:1]) for each in found]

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
        options, models = parser.options(), self._host.models()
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
