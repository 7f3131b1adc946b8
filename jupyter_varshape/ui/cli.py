"""The `varshape` command. It imports no TensorFlow, pandas or IPython, so that it answers at once."""

from __future__ import annotations

import json
import os
import sys
from argparse import Namespace
from collections.abc import Mapping, Sequence
from typing import Any

from jupyter_varshape import load
from jupyter_varshape.errors import InputError, VarshapeError, not_among
from jupyter_varshape.model import Model
from jupyter_varshape.ui import views
from jupyter_varshape.ui.arguments import HelpShown, Parser, load_options, sizes_of
from jupyter_varshape.ui.document import Block, Document, printable

OK, NOT_OK, ERROR = 0, 1, 2

_COMMANDS = {
    "sizes": "Print the sizes that the model accepts.",
    "table": "Print each layer's formula and shape.",
    "check": "Say whether a size works, and why not. Exits with 0 only if it is ok.",
}
_USAGE = "\n".join(
    [
        "usage: varshape sizes | table | check MODEL [--spec TEXT] [H=500 W=500] [--json]\n",
        *(f"  {name}  {purpose}" for name, purpose in _COMMANDS.items()),
        "\n`varshape COMMAND --help` lists the options.",
    ]
)


def main(words: Sequence[str] | None = None) -> int:
    command, *rest = (sys.argv[1:] if words is None else words) or ["--help"]
    try:
        if command in ("-h", "--help"):
            print(_USAGE)
            return OK
        return _answer(command, _parser(command).parse(rest))
    except HelpShown:
        return OK
    except VarshapeError as error:
        print(f"varshape: {printable(str(error))}", file=sys.stderr)
        return ERROR


def _parser(command: str) -> Parser:
    if command not in _COMMANDS:
        raise InputError(not_among("command", command, list(_COMMANDS)))
    parser = Parser(f"varshape {command}", _COMMANDS[command])
    parser.add_model("a SavedModel folder, a frozen graph or a .keras file")
    parser.add_sizes()
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    if command == "table":
        parser.add_level()
    return parser


def _answer(command: str, arguments: Namespace) -> int:
    sizes = sizes_of(arguments)
    model = load(arguments.model, arguments.spec or "", **load_options(arguments))
    if arguments.json:
        _print(json.dumps(_data(command, model, sizes, arguments), indent=2))
    else:
        _print(repr(Document(*_blocks(command, model, sizes, arguments))))
    return NOT_OK if command == "check" and not model.accepts(**sizes) else OK


def _blocks(command: str, model: Model, sizes: Mapping[str, int], arguments: Namespace) -> list[Block]:
    if command == "sizes":
        return views.accepted(model, sizes)
    if command == "table":
        return [*views.overview(model), *views.layers(model, sizes, arguments.level)]
    return [views.verdict(model, sizes)]


def _data(command: str, model: Model, sizes: Mapping[str, int], arguments: Namespace) -> dict[str, Any]:
    if command == "sizes":
        axes = {
            name: {
                "text": str(found),
                "least": found.above(1),
                "endless": found.endless,
                "doubt": found.doubt,
            }
            for name, found in views.size_sets(model, sizes).items()
        }
        return {"summary": model.summary, "axes": axes}
    found = model.check(**sizes)
    data = {"status": found.status, "layer": found.layer, "explanation": str(found), "nearest": found.nearest}
    if command == "table":
        return data | {"rows": [row._asdict() for row in model.rows(arguments.level, **sizes)]}
    return data


def _print(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    except BrokenPipeError:  # as under `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
