"""Bounds on an expression's value, which settle many comparisons without a search."""

from fractions import Fraction
from math import ceil, floor, inf
from typing import Any

from jupyter_varshape.symbolic.terms import Term

Range = tuple[float, float]


def range_of(op: str, args: tuple[Any, ...]) -> Range:
    match op:
        case "symbol":
            return args[2], inf
        case "sum":
            terms = list(zip(args[2::2], args[1::2], strict=True))
            low, high = _sum(args[0], args[0], terms)
            if len(terms) > 1 and any(term.op == "div" for term, _ in terms):
                relaxed_low, relaxed_high = _relaxed_sum(args[0], terms)
                return max(low, relaxed_low), min(high, relaxed_high)
            return low, high
        case "product":
            result: Range = (1, 1)
            for factor in args:
                corners = [a * b if a and b else 0 for a in result for b in _range(factor)]
                result = min(corners), max(corners)
            return result
        case "div":
            low, high = _range(args[0])
            if isinstance(args[1], int):
                return low if low == -inf else low // args[1], high if high == inf else high // args[1]
            return (0, high) if low >= 0 and args[1].low >= 0 else (-inf, inf)
        case "min" | "max":
            pick = min if op == "min" else max
            (low, high), (other_low, other_high) = map(_range, args)
            return pick(low, other_low), pick(high, other_high)
        case "if":
            (low, high), (other_low, other_high) = map(_range, args[1:])
            return min(low, other_low), max(high, other_high)
    return -inf, inf


def _range(size: Any) -> Range:
    return (size.low, size.high) if isinstance(size, Term) else (size, size)  # type: ignore[attr-defined]


def _sum(low: Any, high: Any, terms: list[tuple[Any, Any]]) -> Range:
    for term, scale in terms:
        if scale:
            low += scale * (term.low if scale > 0 else term.high)
            high += scale * (term.high if scale > 0 else term.low)
    return low, high


def _relaxed_sum(constant: int, terms: list[tuple[Any, int]]) -> Range:
    """Reads x // d as x/d less a fraction, so that the two x in x - 8*(x // 8) can cancel."""
    low = high = Fraction(constant)
    scales: dict[Any, Fraction] = {term: Fraction(scale) for term, scale in terms}
    while opened := [t for t in scales if t.op == "sum" or (t.op == "div" and isinstance(t.args[1], int))]:
        term = max(opened, key=lambda each: each.serial)
        scale = scales.pop(term)
        if term.op == "div":
            top, divisor = term.args
            dropped = scale * (divisor - 1) / divisor
            low, high = low - max(dropped, 0), high - min(dropped, 0)
            scales[top] = scales.get(top, 0) + scale / divisor
        else:
            low, high = low + scale * term.args[0], high + scale * term.args[0]
            for part, coefficient in zip(term.args[2::2], term.args[1::2], strict=True):
                scales[part] = scales.get(part, 0) + scale * coefficient
    least, most = _sum(low, high, list(scales.items()))
    return least if least == -inf else ceil(least), most if most == inf else floor(most)
