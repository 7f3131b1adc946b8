"""What the stack says of the call in progress: the user's line, their names, Keras's method."""

import keyword
import linecache
import re
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, is_dataclass
from functools import lru_cache
from inspect import CO_OPTIMIZED, isfunction
from pathlib import Path
from types import FrameType
from typing import Any

import tensorflow as tf

from jupyter_varshape.retracing import internals

_PACKAGES = {Path(tf.__file__).parent, Path(__file__).parents[1]}
_MACHINERY = {*_PACKAGES, *(Path(tf.__file__).parents[1] / name for name in ("keras", "tf_keras"))}
_LIBRARIES = {*_MACHINERY, *map(Path, [sysconfig.get_path("stdlib"), *site.getsitepackages()])}
_LIBRARIES.add(Path(site.getusersitepackages()))

_COMPREHENSIONS = {"<listcomp>", "<dictcomp>", "<setcomp>", "<genexpr>"}

KERAS_STEPS = {
    "fit": "train",
    "train_on_batch": "train",
    "evaluate": "test",
    "test_on_batch": "test",
    "predict": "predict",
    "predict_on_batch": "predict",
}


@dataclass(frozen=True)
class Line:
    place: str = ""
    source: str = ""


Place = tuple[str, int]  # a function, by its file and first line


@dataclass(frozen=True)
class Expression:
    source: str
    local_to: Place | None = None

    def is_visible_in(self, place: Place) -> bool:
        return self.local_to in (None, place)


@lru_cache(maxsize=1024)
def _distance_from_user(filename: str) -> int:
    """0 for the user's own code, 1 for an installed library, 2 for what lies under every call."""
    parents = set(Path(filename).parents)
    if parents & _MACHINERY or filename.startswith("<frozen"):
        return 2
    return 1 if parents & _LIBRARIES else 0


def is_users(filename: str) -> bool:
    return _distance_from_user(filename) == 0


def calling_line() -> Line:
    lines = (line for line in internals.source_lines() if "__autograph_generated" not in line[0])
    return line_at(*min(lines, key=lambda line: _distance_from_user(line[0])))


def line_at(filename: str, number: int) -> Line:
    return Line(_place(filename, number), linecache.getline(filename, number).strip())


def _place(filename: str, number: int) -> str:
    ipython = sys.modules.get("IPython")
    shell = ipython and ipython.get_ipython()
    name_cell = shell and getattr(shell.compile, "format_code_name", None)  # new in IPython 8.5
    if name_cell and (cell := name_cell(filename)):
        return f"{' '.join(cell)}, line {number}"
    if filename.startswith("<ipython-input-"):
        return f"Cell In[{filename.split('-')[2]}], line {number}"
    return f"{Path(filename).name}:{number}"


def keras_call() -> tuple[Any, str] | None:
    """The model and its method, such as "fit", if Keras made this call with no user code in between."""
    for frame in _frames():
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package in ("keras", "tf_keras") and frame.f_code.co_name in KERAS_STEPS:
            model = _locals_of(frame).get("self")
            if is_keras_model(model):
                return model, frame.f_code.co_name
        if is_users(frame.f_code.co_filename):
            break
    return None


def is_keras_model(value: object) -> bool:
    return hasattr(type(value), "make_predict_function")


def calling_place() -> Place:
    code = _calling_frame().f_code
    return code.co_filename, code.co_firstlineno


def _calling_frame() -> FrameType:
    frames = (frame for frame in _frames() if frame.f_code.co_name not in _COMPREHENSIONS)
    return min(frames, key=lambda frame: _distance_from_user(frame.f_code.co_filename))


def expression_for(target: object) -> Expression | None:
    """How the running cell or script, or else the calling function, can name `target` and assign to it."""
    frame = _calling_frame()
    cells = (each for each in _frames() if each.f_code.co_name == "<module>")
    top = next((each for each in cells if is_users(each.f_code.co_filename)), frame)
    if source := _source_for(target, top.f_globals):
        return Expression(source)
    source = _source_for(target, _locals_of(frame))
    return Expression(source, calling_place()) if source else None


def _source_for(target: object, namespace: Mapping[str, object]) -> str | None:
    # IPython rebinds names such as `_` with every cell.
    variables = [(name, value) for name, value in _named(namespace) if name.strip("_0123456789")]
    called = re.findall(r"\w+", calling_line().source)
    variables.sort(key=lambda variable: variable[0] not in called)  # among aliases, the one in use
    for name, value in variables:
        if _is_or_shares(value, target):
            return name
    for name, value in variables:
        for attribute, member in _named(_attributes_of(value)):
            if _is_or_shares(member, target) and not _is_frozen(value):
                return f"{name}.{attribute}"
    return None


def _is_or_shares(value: object, target: object) -> bool:
    return value is target or internals.as_written(value) is target


def _is_frozen(value: object) -> bool:
    setter = type(value).__setattr__
    is_own = isfunction(setter) and is_users(setter.__code__.co_filename)
    return is_own or (is_dataclass(type(value)) and setter is not object.__setattr__)


def is_name(text: object) -> bool:
    return isinstance(text, str) and text.isidentifier() and not keyword.iskeyword(text)


def _named(namespace: Mapping[str, object]) -> list[tuple[str, object]]:
    return [(name, value) for name, value in list(namespace.items()) if is_name(name)]


def _attributes_of(value: object) -> Mapping[str, object]:
    try:
        attributes: Mapping[str, object] = object.__getattribute__(value, "__dict__")  # runs no user code
    except AttributeError:
        return {}
    return attributes


def _frames() -> Iterator[FrameType]:
    return (frame for frame, _ in traceback.walk_stack(sys._getframe(2)))


def _locals_of(frame: FrameType) -> dict[str, Any]:
    variables = dict(frame.f_locals)
    if sys.version_info < (3, 13) and frame.f_code.co_flags & CO_OPTIMIZED:
        # Reading f_locals leaves a copy on the frame, which would outlive the user's `del`.
        frame.f_locals.clear()
    return variables
