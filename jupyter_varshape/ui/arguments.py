"""The arguments that the magics and the `varshape` command share."""

from __future__ import annotations

import argparse
import ast
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NoReturn

from jupyter_varshape.errors import InputError, VarshapeError
from jupyter_varshape.runtime.resolver import POLICIES

_LOAD_OPTIONS = ("signature", "tags", "outputs", "model_layout", "policy", "device", "jit", "cache_size")
_KEYWORD = re.compile(r"""(?<![^\s(`])([a-z_]+)=("[^"]*"|\w+)?+(?! in Python)""")


class HelpShown(Exception):
    """The help was asked for and printed, and there is nothing more to do."""


class Parser(argparse.ArgumentParser):
    """A parser that raises where argparse would end the process."""

    def __init__(self, prog: str, description: str | None) -> None:
        # Left to write the usage itself, argparse would read the % of a magic's name as a format.
        super().__init__(prog, "%(prog)s [options]", description, allow_abbrev=False)

    def add_word(self, name: str, metavar: str, meaning: str, **details: Any) -> None:
        """A positional argument."""
        self.add_argument(name, metavar=metavar, help=meaning, **details)
        shown = {None: "{}", "?": "[{}]", "*": "[{} ...]"}[details.get("nargs")].format(metavar)
        self.usage = str(self.usage).replace("[options]", f"{shown} [options]")

    def parse(self, words: Sequence[str]) -> argparse.Namespace:
        return self.parse_intermixed_args(words)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        raise HelpShown

    def options(self) -> dict[str, Iterable[str] | None]:
        """Each option, with its choices if it has any."""
        return {name: action.choices for action in self._actions for name in action.option_strings}

    def respelled(self, message: str) -> str:
        """With advice such as on_mismatch="pad" as this parser takes it: --on-mismatch pad."""
        options = self.options()

        def option(found: re.Match[str]) -> str:
            name, value = found[1].replace("_", "-"), found[2] or ""
            spelling = f"--no-{name}" if value == "False" else f"--{name}"
            if spelling not in options:
                return found[0]
            return spelling if value in ("", "True", "False") else " ".join([spelling, value.strip('"')])

        return _KEYWORD.sub(option, message)

    @contextmanager
    def advising(self) -> Iterator[None]:
        """Errors raised inside speak of this parser's options."""
        try:
            yield
        except VarshapeError as error:
            if (message := self.respelled(str(error))) != str(error):
                error.args = (message,)
            raise

    def add_model(self, meaning: str, *, spec: bool = True) -> None:
        self.add_word("model", "MODEL", meaning)
        add = self.add_argument_group("reading the model").add_argument
        if spec:
            add("--spec", metavar="TEXT", help='the shapes, as in "(N, C, H?, W?)"; by default as saved')
        add("--signature", metavar="NAME", help="by default serving_default, or the only one")
        add("--tags", metavar="A,B", type=names, help="the tag set, where the model has several")
        add("--outputs", metavar="A,B", type=names, help="the outputs to keep")
        add("--model-layout", metavar="LAYOUT", help="such as NHWC, where the graph does not tell")

    def add_runtime(self) -> None:
        add = self.add_argument_group("running the model").add_argument
        add("--policy", choices=POLICIES, help="which function serves a call")
        add("--device", help="such as CPU or GPU:1; by default the GPU if there is one")
        add("--jit", action="store_true", default=None, help="compile with XLA")
        add("--cache-size", metavar="COUNT", type=int, help="how many concrete functions to keep")

    def add_sizes(self) -> None:
        self.add_word("sizes", "AXIS=SIZE", "such as H=500 W=500", nargs="*", default=[])


Addition = Callable[[Parser], object]


def option(*spellings: str, **details: Any) -> Addition:
    return lambda parser: parser.add_argument(*spellings, **details)


def word(name: str, metavar: str, meaning: str) -> Addition:
    return lambda parser: parser.add_word(name, metavar, meaning)


def load_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keywords of `load` that were given."""
    return given(arguments, *_LOAD_OPTIONS)


def given(arguments: argparse.Namespace, *wanted: str) -> dict[str, Any]:
    return {name: value for name in wanted if (value := getattr(arguments, name, None)) is not None}


def sizes_of(arguments: argparse.Namespace) -> dict[str, Any]:
    return read_sizes(" ".join(arguments.sizes))


def read_sizes(text: str) -> dict[str, Any]:
    """`H=500 W=500`, also with commas between them or spaces round the signs."""
    sizes = {}
    for pair in re.sub(r"\s*=\s*", "=", text).replace(",", " ").split():
        if not (found := re.fullmatch(r"(\w+)=([0-9]{1,18})", pair)):
            raise InputError(f"{pair!r} is not a size. Write an axis and a whole number, as in H=500.")
        if found[1] in sizes:
            raise InputError(f"{found[1]} is given twice. Give each axis once.")
        sizes[found[1]] = int(found[2])
    return sizes


def read_constants(words: Sequence[str], variables: Mapping[str, Any]) -> dict[str, Any]:
    """`min_size=40 thresholds=[0.6,0.7]`, or the name of a dict."""
    constants: dict[str, Any] = {}
    for pair in words:
        name, _, value = pair.partition("=")
        try:
            constants |= (
                variables[pair]
                if isinstance(variables.get(pair), Mapping)
                else {name: ast.literal_eval(value)}
            )
        except (ValueError, SyntaxError):
            raise InputError(
                f"{pair!r} is not a constant. Write it as in size=40 or sizes=[1,2], or name a dict."
            ) from None
    return constants


def names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]
