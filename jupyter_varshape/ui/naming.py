"""From a word on a magic's line to a model, and from a model to a Python name."""

from __future__ import annotations

import builtins
import keyword
import os
import unicodedata
from argparse import ArgumentTypeError, Namespace
from collections.abc import Mapping
from typing import Any

from jupyter_varshape import load
from jupyter_varshape.errors import InputError, not_among
from jupyter_varshape.model import Model
from jupyter_varshape.ui.arguments import load_options
from jupyter_varshape.ui.document import Paragraph
from jupyter_varshape.ui.notebook import Terminal

MODEL_HELP = "a path, or the name of a model in the notebook"


def model_of(host: Terminal, arguments: Namespace) -> Model:
    """A model that is bound already serves as it is, unless the line asks for it to be read another way."""
    bound = host.models().get(arguments.model)
    if bound is not None and arguments.spec is None and not load_options(arguments):
        return bound
    return loaded(host, arguments, arguments.spec)


def loaded(host: Terminal, arguments: Namespace, spec: str | None) -> Model:
    """A path comes before a variable of the same name, so that `%%varshape unet` reads the disk each time."""
    word, options = arguments.model, load_options(arguments)
    source = host.models().get(word) if spec is None else None
    if source is None:
        source = word if os.path.exists(word) else _variable(host, word)  # noqa: PTH110 (never raises)
    if isinstance(source, Model):
        return source.reload(spec, **options)
    return load(source, spec or "", **options)


def _variable(host: Terminal, word: str) -> Any:
    if word in host.shell.user_ns:
        return host.shell.user_ns[word]
    if word.isidentifier() and (names := list(host.models())):
        raise InputError(f"{not_among('model or path', word, names)}")
    return word


def checked_name(name: str) -> str:
    if not name.isidentifier() or keyword.iskeyword(name):
        raise ArgumentTypeError(f"{name!r} is not a Python name: use letters, digits and _")
    return unicodedata.normalize("NFKC", name)


def free_name(model: Model, variables: Mapping[str, Any]) -> str:
    """The model's own name as far as Python allows, never one that would hide something else."""
    letters = (
        each if f"_{each}".isidentifier() else " " for each in unicodedata.normalize("NFKC", model.name)
    )
    name = "_".join("".join(letters).split()).strip("_")
    name = name if name[:1].isalpha() else f"model_{name}".strip("_")
    while (
        keyword.iskeyword(name)
        or hasattr(builtins, name)
        or not isinstance(variables.get(name, model), Model)
    ):
        name += "_model"
    return name


def require_no_model(host: Terminal, name: str | None) -> None:
    """For a name that is to hold results."""
    if name in host.models():
        raise InputError(f"--as {name} would replace the model of that name. Choose another name.")


def bind(host: Terminal, model: Model, arguments: Namespace) -> Paragraph:
    name = arguments.name or free_name(model, host.shell.user_ns)
    if name == arguments.model and name not in host.models() and not model.source.path:
        raise InputError(f"--as {name} would replace the model that it reads. Choose another name.")
    host.shell.user_ns[name] = model
    inputs = ", ".join(f"{key}: {axes}" for key, axes in model.inputs.items())
    return Paragraph(f"Bound to {name}." + f" It takes {inputs}." * bool(inputs), "quiet")
