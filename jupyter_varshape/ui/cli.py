"""The `varshape` command. It imports no TensorFlow, pandas or IPython, so that it answers at once."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence

from jupyter_varshape import load
from jupyter_varshape.errors import InputError, VarshapeError, not_among
from jupyter_varshape.ui.arguments import HelpShown, Parser, load_options
from jupyter_varshape.ui.document import Document, printable
from jupyter_varshape.ui.queries import QUERIES, Query, check

OK, NOT_OK, ERROR = 0, 1, 2

_COMMANDS = {query.__name__: query for query in QUERIES}
_USAGE = "\n".join(
    [
        "usage: varshape COMMAND MODEL [--spec TEXT] [H=500 W=500] [--json]\n",
        *(f"  {name:<9}{query.__doc__}" for name, query in _COMMANDS.items()),
        "\n`varshape COMMAND --help` lists the options. `check` exits with 0 only if the size is ok.",
    ]
)


def main(words: Sequence[str] | None = None) -> int:
    command, *rest = (sys.argv[1:] if words is None else words) or ["--help"]
    try:
        if command in ("-h", "--help"):
            print(_USAGE)
            return OK
        if command not in _COMMANDS:
            raise InputError(not_among("command", command, list(_COMMANDS)))
        return _answer(_COMMANDS[command], rest)
    except HelpShown:
        return OK
    except VarshapeError as error:
        print(f"varshape: {printable(str(error))}", file=sys.stderr)
        return ERROR


def _answer(query: Query, words: Sequence[str]) -> int:
    parser = Parser(f"varshape {query.__name__}", query.__doc__)
    parser.add_model("a SavedModel folder, a frozen graph or a Keras file")
    for add in QUERIES[query]:
        add(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    arguments = parser.parse(words)
    with parser.advising():
        blocks, data = query(
            load(arguments.model, arguments.spec or "", **load_options(arguments)), arguments
        )
    _print(json.dumps(data, indent=2) if arguments.json else repr(Document(*blocks)))
    return NOT_OK if query is check and data["status"] != "ok" else OK


def _print(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:  # as under `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
