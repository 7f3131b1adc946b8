"""Elementwise ops on the values of small tensors, which is how graphs compute sizes."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.tensor import Extent, Shape
from jupyter_varshape.symbolic import reals
from jupyter_varshape.symbolic.conditions import all_of, any_of, at_least, choose, equal, less, negate
from jupyter_varshape.symbolic.expr import Dim, lowest, maximum, minimum, product
from jupyter_varshape.symbolic.terms import UndecidedError


def _truncated(top: Dim, bottom: Dim) -> Dim:
    exact_sign = any_of(
        [all_of([at_least(top, 0), less(0, bottom)]), all_of([less(top, 0), less(bottom, 0)])]
    )
    return choose(exact_sign, top // bottom, -(-top // bottom))


def _power(base: Dim, exponent: Dim) -> Dim:
    if not isinstance(exponent, int) or not 0 <= exponent <= 64:
        raise UndecidedError("it raises a size to a varying power")
    return product([base] * exponent)


def _same_truth(left: Any, right: Any) -> Any:
    return any_of([all_of([left, right]), all_of([negate(left), negate(right)])])


# Each op on integers, and the NumPy function that stands for it on floats.
_NUMBERS: dict[str, tuple[Callable[..., Any] | None, str | None]] = {
    "Add": (operator.add, "add"),
    "AddV2": (operator.add, "add"),
    "Sub": (operator.sub, "subtract"),
    "Mul": (operator.mul, "multiply"),
    "RealDiv": (_truncated, "divide"),
    "Div": (_truncated, "divide"),
    "TruncateDiv": (_truncated, None),
    "FloorDiv": (operator.floordiv, None),
    "FloorMod": (operator.mod, "mod"),
    "Mod": (lambda a, b: a - b * _truncated(a, b), "fmod"),
    "TruncateMod": (lambda a, b: a - b * _truncated(a, b), "fmod"),
    "Maximum": (maximum, "maximum"),
    "Minimum": (minimum, "minimum"),
    "Pow": (_power, "power"),
    "Neg": (operator.neg, "negative"),
    "Abs": (lambda a: maximum(a, -a), "abs"),
    "Sign": (lambda a: maximum(minimum(a, 1), -1), "sign"),
    "Square": (lambda a: a * a, "square"),
    "Relu": (lambda a: maximum(a, 0), None),
    "Floor": (None, "floor"),
    "Ceil": (None, "ceil"),
    "Round": (lambda a: a, "rint"),
    "Rint": (None, "rint"),
    "Sqrt": (None, "sqrt"),
    "Log": (None, "log"),
    "Exp": (None, "exp"),
    "Reciprocal": (None, "reciprocal"),
}
_TESTS: dict[str, tuple[Callable[..., Any], str]] = {
    "Less": (less, "less"),
    "LessEqual": (lambda a, b: at_least(b, a), "less_equal"),
    "Greater": (lambda a, b: less(b, a), "greater"),
    "GreaterEqual": (at_least, "greater_equal"),
    "Equal": (equal, "equal"),
    "NotEqual": (lambda a, b: negate(equal(a, b)), "not_equal"),
}
_LOGIC: dict[str, Callable[..., Any]] = {
    "LogicalAnd": lambda a, b: all_of([a, b]),
    "LogicalOr": lambda a, b: any_of([a, b]),
    "LogicalNot": negate,
    "Equal": _same_truth,
    "NotEqual": lambda a, b: negate(_same_truth(a, b)),
}
DIVISIONS = frozenset(["Div", "TruncateDiv", "FloorDiv", "FloorMod", "Mod", "TruncateMod"])


def function_of(name: str, dtype: str) -> Callable[..., Any] | None:
    """What the op does to one element of each input, if that is followed."""
    if dtype == "bool":
        return _LOGIC.get(name)
    on_integers, on_floats = _NUMBERS.get(name) or _TESTS.get(name) or (None, None)
    if "int" in dtype:
        return on_integers
    if not dtype.startswith("float"):
        return None
    if name == "FloorDiv":
        return lambda a, b: reals.compute("floor", dtype, reals.compute("divide", dtype, a, b))
    apply: Any = reals.compare if name in _TESTS else reals.compute
    return (lambda *operands: apply(on_floats, dtype, *operands)) if on_floats else None


def cast(source: str, target: str) -> Callable[[Any], Any] | None:
    if source == target or (target in ("int32", "int64") and "int" in source):
        return lambda element: element
    if source == "bool" and (widen := cast("int32", target)):
        return lambda truth: widen(choose(truth, 1, 0))
    if target == "bool" and (differs := function_of("NotEqual", source)):
        return lambda element: differs(element, 0)
    if target.startswith("float") and ("int" in source or source.startswith("float")):
        return lambda element: reals.compute("positive", target, element)
    return reals.to_integer if target in ("int32", "int64") and source.startswith("float") else None


def extent_of(op: Op, shapes: list[Shape]) -> Extent | None:
    """Bounds on the result of a binary op on index tensors."""
    a, b = (tensor.extent for tensor in op.tensors)
    name = op.node.op
    if name == "FloorMod" and b and lowest(b.low) > 0:
        return Extent(0, b.high - 1, False)
    if is_test(name):
        return _extent_of_test(name, a, b)
    if a is None or b is None:
        return None
    # Both extremes meet in one element only if the operands vary along different axes.
    apart = all(1 in sizes for sizes in zip(*map(reversed, shapes), strict=False))
    exact = a.exact and b.exact and (apart or a.low == a.high or b.low == b.high)
    if name in ("Add", "AddV2"):
        step = a.step if b.low == b.high else 0
        return Extent(a.low + b.low, a.high + b.high, exact, step, _grid(op, shapes, (1, 1)))
    if name == "Sub":
        return Extent(a.low - b.high, a.high - b.low, exact)
    if name in ("Minimum", "Maximum"):
        pick = minimum if name == "Minimum" else maximum
        return Extent(pick(a.low, b.low), pick(a.high, b.high), exact)
    if name == "Mul" and lowest(a.low) >= 0 and lowest(b.low) >= 0:
        scales = [each.low if each.low == each.high else 0 for each in (b, a)]
        return Extent(a.low * b.low, a.high * b.high, exact, 0, _grid(op, shapes, scales))
    if name == "FloorDiv" and b.low == b.high and lowest(b.low) > 0:
        return Extent(a.low // b.low, a.high // b.low, exact)
    return None


def _grid(op: Op, shapes: list[Shape], scales: Sequence[Dim]) -> tuple[tuple[Dim, int], ...]:
    """That of the sum of the operands, each times its scale."""
    lengths: dict[int, Dim] = {}
    steps: dict[int, Any] = {}
    for tensor, shape, scale in zip(op.tensors, shapes, scales, strict=True):
        if (grid := tensor.grid) is None or not isinstance(scale, int):
            return ()
        for axis, (size, step) in enumerate(zip(shape, grid[1], strict=True), -len(shape)):
            if size != 1:
                lengths[axis], steps[axis] = size, steps.get(axis, 0) + scale * step
    return tuple((lengths[axis], steps[axis]) for axis in sorted(lengths))


def _extent_of_test(name: str, a: Extent | None, b: Extent | None) -> Extent:
    """False counts as 0, and true as 1."""
    if a and b and name.startswith(("Less", "Greater")):
        answers = {_TESTS[name][0](a.low, b.high), _TESTS[name][0](a.high, b.low)}
        if len(answers) == 1 and isinstance(answer := answers.pop(), bool):
            return Extent(int(answer), int(answer))
    return Extent(0, 1, False)


def is_test(name: str) -> bool:
    return name in _TESTS or name in _LOGIC
