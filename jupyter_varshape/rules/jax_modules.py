"""What jax2tf converts: a compiled module, which says which shapes it takes and hides what it does."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from jupyter_varshape.formats.stablehlo import read_module
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import Result, shape_rule
from jupyter_varshape.rules.tensor import Shape
from jupyter_varshape.symbolic.conditions import at_least, equal
from jupyter_varshape.symbolic.evaluate import substitute
from jupyter_varshape.symbolic.expr import Dim, Expr, linear, maximum, minimum, product, symbol
from jupyter_varshape.symbolic.terms import UndecidedError, symbols_of

# The polymorphic shapes are recorded only in the messages of the module's assertions.
_SHAPES = re.compile(r"polymorphic shapes specifications: (.*?\))\.(?: |$)")
_SHAPE = re.compile(r"\.shape = (\(.*?\))(?=, ?(?:args|kwargs)\[|$)")
_CONSTRAINT = re.compile(r"symbolic shape constraint (.*?)\. Expected")
_OPERATIONS: dict[Any, Any] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.USub: operator.neg,
    ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.GtE: at_least, ast.Eq: equal,
    ast.LtE: lambda left, right: at_least(right, left),
    "floordiv": operator.floordiv, "mod": operator.mod, "max": maximum, "min": minimum,
}  # fmt: skip
_HIGHEST_POWER = 8


@shape_rule("XlaCallModule")
def call_module(op: Op) -> Result:
    module = read_module(op.node.proto.attr["module"].s)
    if module is None or len(module.arguments) < len(op.tensors):
        raise UndecidedError("its compiled module is in a form that is not read")
    polymorphic: list[Shape] = []
    # The runtime itself supplies the first arguments, such as the platform's number.
    for given, wanted in zip(op.inputs[::-1], module.arguments[::-1], strict=False):
        shape = given.with_rank(len(wanted or ()))
        for size, fixed in zip(shape, wanted or (), strict=True):
            if fixed is not None:
                reason = "it gets a {noun} of {0}, and its jax2tf module was compiled for {1}"
                op.require_equal(size, fixed, reason, cause="compiled")
        if None in (wanted or ()):
            polymorphic.insert(0, shape)
    if polymorphic:
        _require_polymorphic_shapes(op, polymorphic, module.texts)
    return [
        op.result(shape and tuple(op.unrecorded_size() if size is None else size for size in shape))
        for shape in op.attr("Sout")
    ]


def _require_polymorphic_shapes(op: Op, shapes: Sequence[Shape], texts: Sequence[str]) -> None:
    listed = next((found[1] for text in texts if (found := _SHAPES.search(text))), "")
    written = [_formula(each) for each in _SHAPE.findall(listed)]
    if list(map(len, written)) != list(map(len, shapes)) or "shape_assertions" in op.attr("disabled_checks"):
        raise UndecidedError("its jax2tf module does not say which of its open sizes it takes")
    variables = _solved(op, zip(chain(*written), chain(*shapes), strict=True))
    for text in dict.fromkeys(found[1] for text in texts if (found := _CONSTRAINT.search(text))):
        if not symbols_of(constraint := _formula(text)) <= variables.keys():
            raise UndecidedError(f"its jax2tf module asks for {text}, which is not about its inputs")
        op.require(substitute(constraint, variables), "its jax2tf module needs {0}", text)


def _solved(op: Op, axes: Iterable[tuple[Dim, Dim]]) -> dict[Expr, Dim]:
    """As JAX does it: each variable follows from an axis in whose formula it is the only one left."""
    reason = "it gets a {noun} of {0}, and its jax2tf module takes {1}"
    variables: dict[Expr, Dim] = {}
    pending = list(axes)
    while pending:
        for formula, size in pending:
            left = [each for each in symbols_of(formula) if each not in variables]
            scale = linear(formula)[1].get(left[0], 0) if len(left) == 1 else 0
            if scale and left[0] not in symbols_of(rest := formula - scale * left[0]):
                variables[left[0]] = (size - substitute(rest, variables)) // scale
                op.require(at_least(variables[left[0]], 1), reason, size, _text(formula), cause="small")
            elif left:
                continue
            op.require(equal(substitute(formula, variables), size), reason, size, _text(formula))
            pending.remove((formula, size))
            break
        else:
            raise UndecidedError("the polymorphic shapes of its jax2tf module are not followed")
    return variables


def _text(formula: Dim) -> str:
    return str(formula).replace("'", "")


def _formula(text: str) -> Any:
    """A size, a shape or a constraint in JAX's notation. A prime keeps its names apart from the user's."""

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int(number)):
                return number
            case ast.Name():
                return symbol(f"{node.id}'")
            case ast.Tuple():
                return tuple(map(value, node.elts))
            case ast.BinOp(left, ast.Pow(), ast.Constant(value=int(power))) if power <= _HIGHEST_POWER:
                return product([value(left)] * power)
            case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]):
                return _OPERATIONS[type(sign)](value(left), value(right))
            case ast.UnaryOp():
                return _OPERATIONS[type(node.op)](value(node.operand))
            case ast.Call(ast.Name(id=name), operands):
                return _OPERATIONS[name](*map(value, operands))
        raise SyntaxError

    try:
        return value(ast.parse(text.replace("^", "**"), mode="eval").body)
    except (SyntaxError, KeyError):
        raise UndecidedError(f"its jax2tf module asks for {text}, which is not followed") from None
