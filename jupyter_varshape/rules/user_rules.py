"""Rules that users write, in which `==` compares sizes.

In this package `==` compares formulas, by identity, which is what makes them fast keys. A user who wrote
`h % 2 == 0` would get a plain False from that, and a wrong verdict. So their formulas come as `Size`s.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import fields, replace
from functools import wraps
from typing import Any

import numpy as np

from jupyter_varshape.rules.map_checks import check_maps
from jupyter_varshape.rules.maps import AxisMap
from jupyter_varshape.rules.op import Input, Op
from jupyter_varshape.symbolic.conditions import equal, negate
from jupyter_varshape.symbolic.expr import Expr


def _method(operation: Callable[..., Any], is_reflected: bool = False) -> Any:
    def apply(*operands: Any) -> Any:
        if not all(isinstance(each, Size | int | np.integer) for each in operands):
            return NotImplemented
        return _given(operation(*_taken(operands[::-1] if is_reflected else operands)))

    return apply


class Size:
    """A formula in the input's sizes. It takes `+ - * // %` and all comparisons."""

    __slots__ = ("formula",)

    def __init__(self, formula: Expr) -> None:
        self.formula = formula

    def __repr__(self) -> str:
        return repr(self.formula)

    def __hash__(self) -> int:
        return hash(self.formula)

    __add__ = __radd__ = _method(operator.add)
    __mul__ = __rmul__ = _method(operator.mul)
    __sub__, __rsub__ = _method(operator.sub), _method(operator.sub, True)
    __floordiv__, __rfloordiv__ = _method(operator.floordiv), _method(operator.floordiv, True)
    __mod__, __rmod__ = _method(operator.mod), _method(operator.mod, True)
    __neg__ = _method(operator.neg)
    __lt__, __le__, __gt__, __ge__ = map(_method, (operator.lt, operator.le, operator.gt, operator.ge))
    __eq__ = _method(equal)
    __ne__ = _method(lambda left, right: negate(equal(left, right)))


class _InSizes:
    """An `Op`, an `Input` or a method of theirs, which takes and gives `Size`s."""

    def __init__(self, inner: Any) -> None:
        self._inner = inner

    def __getattr__(self, name: str) -> Any:
        return _given(getattr(self._inner, name))

    def __call__(self, *args: Any, **options: Any) -> Any:
        return _given(self._inner(*_taken(args), **{name: _taken(each) for name, each in options.items()}))


def _throughout(value: Any, change: Callable[[Any], Any]) -> Any:
    if type(value) in (tuple, list):
        return type(value)(map(change, value))
    return (
        np.frompyfunc(change, 1, 1)(value)
        if isinstance(value, np.ndarray) and value.dtype == object
        else value
    )


def _given(value: Any) -> Any:
    if isinstance(value, Expr):
        return Size(value)
    return _InSizes(value) if isinstance(value, Op | Input) or callable(value) else _throughout(value, _given)


def _taken(value: Any) -> Any:
    if isinstance(value, AxisMap):
        return replace(value, **{each.name: _taken(getattr(value, each.name)) for each in fields(value)})
    return value.formula if isinstance(value, Size) else _throughout(value, _taken)


def in_sizes(rule: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(rule)
    def checked(op: Op) -> Any:
        result = _taken(rule(_given(op)))
        check_maps(op, result if type(result) is list else [result])
        return result

    return checked
