"""`%%varshape_watch`: running a cell under a watch."""

import ast
import inspect
from collections.abc import Coroutine, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import CodeType
from typing import Any

from IPython.core.interactiveshell import InteractiveShell
from IPython.core.magic import no_var_expand
from IPython.display import display

import jupyter_varshape
from jupyter_varshape.errors import InputError
from jupyter_varshape.ui.arguments import HelpShown, Parser
from jupyter_varshape.ui.commands import name_option
from jupyter_varshape.ui.words import split, value_of

WATCH = Parser("%%varshape_watch", "Run the cell, and report its traces and XLA compiles with their causes.")
WATCH.add_word("function", "FUNCTION", "watch only this tf.function or Keras model", nargs="?")
name_option("bind the watch to this name")(WATCH)

_CALL_OF_THE_MAGIC = "get_ipython().run_cell_magic('varshape_watch', "


def install_watch(shell: InteractiveShell, installed: ExitStack) -> None:
    @no_var_expand  # type: ignore[untyped-decorator]
    def varshape_watch(line: str, cell: str) -> Coroutine[Any, Any, None] | None:
        """Run the cell, and report its traces and XLA compiles, their causes, and the code that ends them.

        `%%varshape_watch FUNCTION` watches one tf.function or Keras model. `--as NAME` keeps the watch.
        """
        running = _run_watched(shell, line, cell)
        if _awaits(shell, cell):
            return running
        with suppress(StopIteration):
            running.send(None)
        return None

    def await_the_magic(lines: list[str]) -> list[str]:
        """A magic cannot await, so its caller must. The cell then runs on the kernel's own event loop."""
        if len(lines) == 1 and lines[0].startswith(_CALL_OF_THE_MAGIC):
            *_, cell = ast.literal_eval(f"({lines[0].removeprefix(_CALL_OF_THE_MAGIC)}")
            if _awaits(shell, cell):
                return [f"await {lines[0]}"]
        return lines

    shell.register_magic_function(varshape_watch, "cell")
    shell.input_transformers_post.append(await_the_magic)
    installed.callback(shell.input_transformers_post.remove, await_the_magic)


def _awaits(shell: InteractiveShell, cell: str) -> bool:
    return bool(shell.should_run_async(cell, transformed_cell=shell.transform_cell(cell)))


async def _run_watched(shell: InteractiveShell, line: str, cell: str) -> None:
    """Unlike `shell.run_cell`, it lets an error reach the cell, once."""
    with suppress(HelpShown), _reporting(shell, line):
        for code in _compiled(shell, cell):
            value = eval(code, shell.user_global_ns, shell.user_ns)
            if code.co_flags & inspect.CO_COROUTINE:
                value = await value
        if value is not None:
            display(value)


@contextmanager
def _reporting(shell: InteractiveShell, line: str) -> Iterator[None]:
    arguments = WATCH.parse(split(line, shell.user_ns))
    if arguments.name and arguments.name == (arguments.function or "").partition(".")[0]:
        raise InputError(f"--as {arguments.name} would replace what is watched. Choose another name.")
    watch = jupyter_varshape.watch(arguments.function and value_of(arguments.function, shell.user_ns))
    if arguments.name:
        shell.user_ns[arguments.name] = watch
    try:
        with watch:
            yield
    finally:
        display(watch)


def _compiled(shell: InteractiveShell, cell: str) -> list[CodeType]:
    """The cell's statements, and then the last expression if its value is to be shown."""
    source = f"\n{shell.transform_cell(cell)}"  # the magic's own line is the first
    name = shell.compile.cache(source, shell.displayhook.prompt_count, raw_code=f"\n{cell}")
    module = ast.parse(source, name)
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT if shell.autoawait else 0
    shown = []
    if module.body and isinstance(last := module.body[-1], ast.Expr) and not source.rstrip().endswith(";"):
        module.body.pop()
        shown.append(compile(ast.Expression(last.value), name, "eval", flags))
    return [compile(module, name, "exec", flags), *shown]
