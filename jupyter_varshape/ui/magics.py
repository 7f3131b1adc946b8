"""`%%varshape` and `%varshape`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import ExitStack, suppress

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import Magics, cell_magic, line_magic, magics_class, needs_local_scope, no_var_expand

from jupyter_varshape.errors import InputError, not_among
from jupyter_varshape.ui import views
from jupyter_varshape.ui.arguments import HelpShown, Parser
from jupyter_varshape.ui.commands import COMMANDS, Command, name_option
from jupyter_varshape.ui.completion import Completer
from jupyter_varshape.ui.document import Block, Column, Document, Paragraph, TableBlock
from jupyter_varshape.ui.naming import MODEL_HELP, bind, loaded
from jupyter_varshape.ui.notebook import host_of
from jupyter_varshape.ui.questions import offering_answers
from jupyter_varshape.ui.watching import WATCH, install_watch
from jupyter_varshape.ui.words import split

_DECLARE = Parser("%%varshape", "Declare a model's shapes in the cell, bind it to a name and explore it.")
_DECLARE.add_model(MODEL_HELP, spec=False)
name_option("the name to bind; by default the model's own")(_DECLARE)
_DECLARE.add_runtime()


def register(shell: InteractiveShell) -> None:
    if earlier := shell.magics_manager.registry.get(VarshapeMagics.__name__):
        earlier.installed.close()
    shell.register_magics(VarshapeMagics(shell))


@magics_class
class VarshapeMagics(Magics):
    def __init__(self, shell: InteractiveShell) -> None:
        super().__init__(shell)
        self.host = host_of(shell)
        self.installed = ExitStack()
        install_watch(shell, self.installed)
        Completer(self.host, _DECLARE).install(self.installed)
        shell.input_transformers_cleanup.append(_with_a_body)
        self.installed.callback(shell.input_transformers_cleanup.remove, _with_a_body)

    @no_var_expand
    @cell_magic("varshape")
    def declare(self, line: str, cell: str) -> None:
        """Declare a model's shapes, bind it to a name and explore it.

            %%varshape models/unet --as unet
            image: (N, C, H?, W?)
            where 32 <= H <= 2048, 32 <= W <= 2048

        A ? marks an axis that varies. `%varshape help` lists the options.
        """
        with suppress(HelpShown), _DECLARE.advising(), offering_answers(self.host):
            arguments = _DECLARE.parse(split(line, self.host.shell.user_ns))
            model = loaded(self.host, arguments, f"\n{cell}")  # so that lines count as in the editor
            Document(*views.overview(model), bind(self.host, model, arguments)).show()
            self.host.explore(model, {})
            self.host.follow(model.stats)

    @no_var_expand
    @needs_local_scope
    @line_magic("varshape")
    def command(self, line: str, local_ns: Mapping[str, object]) -> object:
        """%varshape COMMAND MODEL [H=500 W=500] [options], where MODEL is a name or a path.

        Alone, it lists the notebook's models and the commands. `%varshape COMMAND --help` tells of one.
        """
        name, *words = split(line, {**self.host.shell.user_ns, **local_ns}) or [""]
        if not name:
            Document(*self._models(), *_commands()).show()
        elif name in ("help", "-h", "--help") and not words:
            Document(*_commands()).show()
            _DECLARE.print_help()
        elif name == "help":
            _command(words[0]).parser.print_help()
        elif name not in COMMANDS and (name in self.host.models() or os.path.exists(name)):  # noqa: PTH110
            raise InputError(f"A command comes first, as in `%varshape explore {line.strip()}`.")
        else:
            command = _command(name)
            with suppress(HelpShown), command.parser.advising():
                return command.action(self.host, command.parser.parse(words))
        return None

    def _models(self) -> list[Block]:
        rows = [[name, model.summary, str(model.stats)] for name, model in self.host.models().items()]
        if not rows:
            return [Paragraph("No models yet. Begin with `%varshape init PATH`.")]
        return [
            TableBlock([Column("Model", "code"), Column("Sizes", "prose"), Column("Calls", "prose")], rows)
        ]


def _with_a_body(lines: list[str]) -> list[str]:
    """IPython refuses a cell magic that has none, though `%%varshape --help` and an empty spec need none."""
    return [*lines, "\n"] if len(lines) == 1 and lines[0].startswith("%%varshape") else lines


def _command(name: str) -> Command:
    if name not in COMMANDS:
        raise InputError(not_among("command", name, list(COMMANDS)))
    return COMMANDS[name]


def _commands() -> list[Block]:
    parsers = [_DECLARE, *(command.parser for command in COMMANDS.values()), WATCH]
    rows = [[parser.prog, parser.description or ""] for parser in parsers]
    return [
        TableBlock([Column("Command", "code"), Column("What it does", "prose")], rows),
        Paragraph(
            "A model is given by its name or its path. --help after a command lists its options.",
            "quiet",
        ),
    ]
