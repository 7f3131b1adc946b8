"""Running the body of a cell magic."""

import ast

from IPython.core.interactiveshell import InteractiveShell


def run_in(shell: InteractiveShell, cell: str) -> object:
    """The value of the last expression. Unlike `shell.run_cell`, it lets an error reach the cell, once."""
    source = f"\n{shell.transform_cell(cell)}"  # the magic's own line is the first
    name = shell.compile.cache(source, shell.displayhook.prompt_count, raw_code=f"\n{cell}")
    module = ast.parse(source, name)
    last = module.body[-1] if module.body else None
    shown = isinstance(last, ast.Expr) and not source.rstrip().endswith(";")
    if shown:
        module.body.pop()
    exec(compile(module, name, "exec"), shell.user_global_ns, shell.user_ns)
    if shown and isinstance(last, ast.Expr):
        return eval(compile(ast.Expression(last.value), name, "eval"), shell.user_global_ns, shell.user_ns)
    return None
