"""The cell that `%varshape init` writes."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from jupyter_varshape.errors import InputError
from jupyter_varshape.model import Model
from jupyter_varshape.ui.arguments import load_options
from jupyter_varshape.ui.naming import free_name
from jupyter_varshape.ui.words import quoted

_HINTS = [
    "# A ? marks an axis that varies, even one that was saved fixed: (N, H?, W?, C).",
    "# Write the axes in the order of your data. To narrow them, add a line such as: where H <= 1024",
]


def starter_cell(model: Model, arguments: Namespace, variables: Mapping[str, Any]) -> str:
    words = [arguments.model, "--as", arguments.name or free_name(model, variables)]
    for name, value in load_options(arguments).items():
        words += [f"--{name.replace('_', '-')}", value if isinstance(value, str) else ",".join(value)]
    if not "".join(words).isprintable():
        raise InputError(f"{arguments.model!r} holds a character that a cell cannot. Rename it.")
    # An input whose name would break the line is left out, and so stays as it was saved.
    inputs = [_line(model, name) for name in model.inputs if name.isprintable()]
    return "\n".join([f"%%varshape {' '.join(map(quoted, words))}", *inputs, *_HINTS])


def _line(model: Model, name: str) -> str:
    if model.analysis.inputs[name].shape is None:
        return f"# {name}: (N, H?, W?, C)  # The model does not give this input's axes. Put yours here."
    return f"{name}: {model.inputs[name]}"
