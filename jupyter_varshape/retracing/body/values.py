"""What is known of each value in a function's body, without running it."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from types import FunctionType

import tensorflow as tf

from jupyter_varshape.retracing.callsite import Line

Path = tuple[Hashable, ...]  # a parameter's name, and then the keys that lead into it


@dataclass(frozen=True)
class Freedom:
    """One way in which the calls that share a trace may differ: along an axis, or in a Python number."""

    path: Path
    axis: int | None = None
    dtype: tf.DType | None = field(default=None, compare=False)  # of the tensor that a number becomes

    @property
    def source(self) -> str:
        return f"{self.path[0]}" + "".join(f"[{key!r}]" for key in self.path[1:])

    def takes(self, number: object) -> bool:
        """Whether this is a Python number that the dtype holds."""
        if self.dtype is None or type(number) not in (int, float):
            return False
        if self.dtype.is_integer:
            return isinstance(number, int) and bool(self.dtype.min <= number <= self.dtype.max)
        return True


@dataclass(frozen=True, eq=False)
class Fixed:
    """This very Python object."""

    value: object

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Fixed) and other.value is self.value


@dataclass(frozen=True)
class Symbolic:
    """A tensor or a variable."""

    axes: tuple[Freedom | None, ...] | None = None  # None if any of them may be open
    promotes: bool = False  # its operators change a dtype where TensorFlow's would refuse it


@dataclass(frozen=True)
class StaticShape:
    """Some or all of a tensor's static shape. It is harmless until it is used."""

    axes: tuple[Freedom | None, ...] | None
    tensor: str  # as source
    line: Line


@dataclass(frozen=True)
class Number:
    """A Python number, which the shared trace gets as a tensor."""

    freedom: Freedom
    has_own_dtype: bool  # the one that TensorFlow gives it when it meets no tensor


@dataclass(frozen=True)
class KnownItems:
    """A sequence whose items are each known. With `keys`, a dict or a named tuple."""

    values: tuple[Fact, ...]
    keys: tuple[Hashable, ...] | None = None
    is_dict: bool = False


@dataclass(frozen=True)
class Several:
    """A sequence of like items."""

    item: Fact


@dataclass(frozen=True)
class Either:
    """One of these. They are joined only if the value is read."""

    facts: tuple[Fact, ...]


@dataclass(eq=False)
class Scope:
    function: FunctionType
    parent: Scope | None = None
    names: dict[str, Fact | Either] = field(default_factory=dict)
    returned: list[Fact] = field(default_factory=list)
    branches: int = 0  # how many conditions and loops the current statement is in


@dataclass(frozen=True)
class Closure:
    node: ast.FunctionDef | ast.Lambda
    scope: Scope
    defaults: dict[str, Fact] = field(compare=False)


@dataclass(frozen=True)
class Method:
    owner: Fact
    name: str
    function: object = None  # a function or tf.function, if its source is to be read


@dataclass(frozen=True)
class Token:
    name: str


Fact = Fixed | Symbolic | StaticShape | Number | KnownItems | Several | Closure | Method | Token

TENSOR = Symbolic()
DATA = Token("data")  # a tensor or plain data, which sharing leaves as it is but for its static shape
GATHERED = Token("gathered")  # a list or dict of DATA that the body began empty
TAPE = Token("tape")


def sequence(values: Sequence[Fact]) -> KnownItems:
    return KnownItems(tuple(values))
