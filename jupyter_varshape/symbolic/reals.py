"""Float arithmetic on sizes. It is never simplified, since it rounds: it is replayed in its dtype."""

from collections.abc import Sequence
from math import frexp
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


def as_optimised(term: Any) -> Any:
    """What Grappler makes of a formula with floats: x/a becomes x*(1/a), and (x*a)*b becomes x*(a*b)."""
    if not isinstance(term, Term) or term.op not in ("float", "test", "int"):
        return term
    args = [as_optimised(arg) if isinstance(arg, Real) else arg for arg in term.args]
    if args[0] == "divide" and not isinstance(args[3], Term) and not _is_power_of_two(args[3]):
        args = ["multiply", args[1], args[2], compute("reciprocal", args[1], args[3])]
    if (outer := _scaling(args)) and (inner := _scaling(outer[0].args)):
        args = ["multiply", args[1], inner[0], compute("multiply", args[1], inner[1], outer[1])]
    return type(term).make(term.op, *args)


def _is_power_of_two(number: float) -> bool:
    """Scaling by one rounds nothing."""
    return abs(frexp(number)[0]) == 0.5


def _scaling(args: Sequence[Any]) -> tuple[Real, float] | None:
    if args[0] == "multiply":
        for formula, factor in args[2:], args[:1:-1]:
            if isinstance(formula, Real) and not isinstance(factor, Term) and not _is_power_of_two(factor):
                return formula, factor
    return None
