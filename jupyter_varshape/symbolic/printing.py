"""Formulas as a person would write them."""

from typing import Any

from jupyter_varshape.symbolic.expr import Dim, Expr, from_linear, linear
from jupyter_varshape.symbolic.terms import Term

MAX_LENGTH = 200
_FLOAT_SIGNS = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/", "floor_divide": "//",
    "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=", "equal": "=", "not_equal": "!=",
}  # fmt: skip


def show(value: Any) -> str:
    if not isinstance(value, Term):
        return f"{value:g}" if isinstance(value, float) else str(value)
    if value.text is None:
        text = _write(value)
        value.text = text if len(text) <= MAX_LENGTH else text[:MAX_LENGTH] + "…"
    return value.text


def show_shape(shape: tuple[Any, ...] | None) -> str:
    if shape is None:
        return "?"
    return f"({', '.join('?' if size is None else show(size) for size in shape)}{',' * (len(shape) == 1)})"


def _write(term: Term) -> str:
    args = term.args
    match term.op:
        case "symbol":
            return str(args[0])
        case "sum":
            assert isinstance(term, Expr)
            return _sum(term)
        case "product":
            return "*".join(sorted(map(_operand, args), key=lambda text: text.lstrip("(")))
        case "div":
            top = f"({show(args[0])})" if getattr(args[0], "op", "") == "product" else _operand(args[0])
            return f"{top}//{_operand(args[1], tight=True)}"
        case "if":
            return f"({show(args[1])} if {show(args[0])} else {show(args[2])})"
        case "ge" | "eq":
            return _comparison(args[0], ">=" if term.op == "ge" else "=")
        case "not":
            return _comparison(args[0].args[0], "!=") if args[0].op == "eq" else f"not ({show(args[0])})"
        case "and" | "or":
            members = (f"({show(a)})" if a.op in ("and", "or") else show(a) for a in args)
            return f" {term.op} ".join(sorted(members))
        case "float" | "test":
            return _float(*args)
    return f"{term.op}({', '.join(map(show, args))})"


def _float(function: str, _dtype: str, *operands: Any) -> str:
    if function in _FLOAT_SIGNS:
        return f" {_FLOAT_SIGNS[function]} ".join(map(_operand, operands))
    if function == "positive":
        return _operand(operands[0])
    return f"{function}({', '.join(map(show, operands))})"


def _operand(value: Any, tight: bool = False) -> str:
    op = getattr(value, "op", "")
    loose = op in ("sum", "div") or (op == "float" and value.args[0] in _FLOAT_SIGNS)
    return f"({show(value)})" if loose or (tight and op == "product") else show(value)


def _remainder(size: Dim) -> tuple[str, int] | None:
    """Recognises x - d*(x // d) + k, and gives "x % d" and k."""
    for term, scale in linear(size)[1].items():
        if term.op == "div" and term.args[1] == -scale:
            rest = size - scale * term - term.args[0]
            if isinstance(rest, int):
                return f"{_operand(term.args[0])} % {-scale}", rest
    return None


def _sum(size: Expr) -> str:
    constant, terms = linear(size)
    if remainder := _remainder(size):
        pieces, constant = [(1, remainder[0])], remainder[1]
    else:
        pieces = [(c, show(t) if abs(c) == 1 else f"{abs(c)}*{_operand(t)}") for t, c in terms.items()]
        pieces.sort(key=lambda piece: (piece[0] < 0, piece[1]))
    if constant:
        pieces.insert(0 if pieces[0][0] < 0 < constant else len(pieces), (constant, str(abs(constant))))
    (sign, first), *rest = pieces
    return (f"-({first})" if sign < 0 else first) + "".join(f" {'+-'[c < 0]} {text}" for c, text in rest)


def _comparison(gap: Dim, sign: str) -> str:
    constant, terms = linear(gap)
    flipped = sign.replace(">", "<")
    for side, relation in (gap, sign), (-gap, flipped):
        if remainder := _remainder(side):
            return f"{remainder[0]} {relation} {-remainder[1]}"
    left = from_linear(0, {term: scale for term, scale in terms.items() if scale > 0})
    right = from_linear(-constant, {term: -scale for term, scale in terms.items() if scale < 0})
    if isinstance(left, int):
        return f"{show(right + constant)} {flipped} {constant}"
    return f"{show(left)} {sign} {show(right)}"
