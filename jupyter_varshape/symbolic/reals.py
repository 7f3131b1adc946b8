"""Float arithmetic on sizes. It is never simplified, since it rounds: it is replayed in its dtype."""

from typing import Any, TypeAlias

import numpy as np

from jupyter_varshape.symbolic.conditions import Condition, Truth
from jupyter_varshape.symbolic.expr import Dim, Expr
from jupyter_varshape.symbolic.terms import Term


class Real(Term):
    """Its arguments are the name of a NumPy function, a dtype and the operands."""

    __slots__ = ()


Float: TypeAlias = float | Real


def replay(function: str, dtype: str, *operands: Any) -> Any:
    with np.errstate(all="ignore"):
        return getattr(np, function)(*(np.asarray(operand).astype(dtype) for operand in operands))


def truncate(value: Any) -> Any:
    return np.nan_to_num(value, posinf=0, neginf=0).clip(-(2.0**60), 2.0**60).astype(np.int64)


def compute(function: str, dtype: str, *operands: Any) -> Float:
    """Applies a NumPy function. "positive" serves as a cast."""
    if any(isinstance(operand, Term) for operand in operands):
        return Real.make("float", function, dtype, *operands)
    return float(replay(function, dtype, *operands))


def compare(function: str, dtype: str, left: Float, right: Float) -> Truth:
    if isinstance(left, Real) or isinstance(right, Real):
        return Condition.make("test", function, dtype, left, right)
    return bool(replay(function, dtype, left, right))


def to_integer(value: Float) -> Dim:
    return Expr.make("int", value) if isinstance(value, Real) else int(truncate(np.float64(value)))
