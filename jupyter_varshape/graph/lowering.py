"""Formulas as TensorFlow ops: as nodes of a graph, or as tensors. The ops are elementwise, and broadcast."""

from collections.abc import Callable
from functools import reduce
from typing import Any, Protocol, TypeVar

from jupyter_varshape.symbolic.terms import Term

Value = TypeVar("Value")

_FOLDED = {"product": "Mul", "min": "Minimum", "max": "Maximum"}
_LOGICAL = {"and": "LogicalAnd", "or": "LogicalOr"}
_AGAINST_ZERO = {"ge": "GreaterEqual", "eq": "Equal"}
# The NumPy functions of float formulas whose op is not just their name in capitals.
_FLOAT_OPS = {
    "positive": "Identity",
    "negative": "Neg",
    "add": "AddV2",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "RealDiv",
    "mod": "FloorMod",
    "fmod": "Mod",
    "power": "Pow",
}


class Ops(Protocol[Value]):
    def add(self, op: str, *inputs: Value, **attrs: Any) -> Value: ...

    def constant(self, value: Any, dtype: str) -> Value: ...

    def cast(self, value: Value, dtype: str, /) -> Value: ...


def lower(term: Term, lowered: Callable[[Any], Value], ops: Ops[Value], dtype: str = "int32") -> Value:
    """The outermost operation of `term`. `lowered` gives the terms in it, and so the caller can share them.

    Sizes are of `dtype`, and conditions are booleans.
    """

    def part(each: Any, as_type: str = dtype) -> Value:
        return ops.cast(lowered(each), as_type) if isinstance(each, Term) else ops.constant(each, as_type)

    def apply(op: str, *inputs: Value, as_type: str = dtype) -> Value:
        return ops.add(op, *inputs, T=as_type)

    def fold(op: str, values: list[Value]) -> Value:
        return reduce(lambda left, right: apply(op, left, right), values)

    op, args = term.op, term.args
    if op == "sum":
        pairs = zip(args[1::2], args[2::2], strict=True)
        scaled = [
            part(each) if scale == 1 else apply("Mul", part(scale), part(each)) for scale, each in pairs
        ]
        return fold("AddV2", scaled + [part(each) for each in args[:1] if each])
    if op in _FOLDED:
        return fold(_FOLDED[op], list(map(part, args)))
    if op == "div":
        top, bottom = map(part, args)
        if isinstance(args[1], int) or not args[1].low <= 0 <= args[1].high:
            return apply("FloorDiv", top, bottom)
        is_zero = ops.cast(
            apply("Equal", bottom, part(0)), dtype
        )  # where formulas give 0, the op would raise
        quotient = apply("FloorDiv", top, apply("AddV2", bottom, is_zero))
        return apply("Mul", quotient, apply("Sub", part(1), is_zero))
    if op == "if":
        return apply("SelectV2", lowered(args[0]), part(args[1]), part(args[2]))
    if op in _AGAINST_ZERO:
        return apply(_AGAINST_ZERO[op], part(args[0]), part(0))
    if op in _LOGICAL:
        return reduce(lambda left, right: ops.add(_LOGICAL[op], left, right), map(lowered, args))
    if op == "not":
        return ops.add("LogicalNot", lowered(args[0]))
    if op == "int":
        real, its_type = lowered(args[0]), args[0].args[1]
        is_finite = apply("IsFinite", real, as_type=its_type)
        return ops.cast(apply("SelectV2", is_finite, real, part(0, its_type), as_type=its_type), dtype)
    function, its_type, *operands = args
    if function == "where":
        choices = (part(each, its_type) for each in operands[1:])
        return apply("SelectV2", part(operands[0], "bool"), *choices, as_type=its_type)
    name = _FLOAT_OPS.get(function) or function.title().replace("_", "")
    return apply(name, *(part(each, its_type) for each in operands), as_type=its_type)
