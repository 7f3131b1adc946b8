"""From where on, and how often, a condition in one symbol repeats itself."""

from collections.abc import Iterable
from fractions import Fraction
from math import floor, lcm
from typing import Any, NamedTuple

from jupyter_varshape.symbolic.conditions import Condition
from jupyter_varshape.symbolic.terms import Term, parts


class Trend(NamedTuple):
    """For x >= start: f(x + period) = f(x) + slope*period, and low <= f(x) - slope*x <= high.

    A condition counts as 0 or 1.
    """

    start: int
    period: int
    slope: Fraction
    low: Fraction
    high: Fraction


def trends(conditions: Iterable[Condition]) -> list[Trend | None]:
    """Each condition's trend, or None where floats, products or symbolic divisors leave it none."""
    conditions = list(conditions)
    known: dict[Term, Trend | None] = {}
    for term in parts(conditions):
        inner = [known[arg] if isinstance(arg, Term) else arg for arg in term.args]
        known[term] = None if any(each is None for each in inner) else _trend(term.op, inner)
    return [known[condition] for condition in conditions]


def _constant(value: int, start: int = 0) -> Trend:
    return Trend(start, 1, Fraction(0), Fraction(value), Fraction(value))


def _either(slope: Fraction, low: Any, high: Any, members: list[Trend]) -> Trend:
    start, period = max(each.start for each in members), lcm(*(each.period for each in members))
    return Trend(start, period, slope, Fraction(low), Fraction(high))


def _sum(constant: int, terms: list[tuple[int, Trend]]) -> Trend:
    slope = sum((scale * each.slope for scale, each in terms), Fraction(0))
    low = constant + sum(scale * (each.low if scale > 0 else each.high) for scale, each in terms)
    high = constant + sum(scale * (each.high if scale > 0 else each.low) for scale, each in terms)
    return _either(slope, low, high, [each for _, each in terms])


def _sign_settles(gap: Trend) -> int:
    return max(gap.start, floor((-gap.low if gap.slope > 0 else -gap.high) / gap.slope) + 1)


def _trend(op: str, args: list[Any]) -> Trend | None:
    if op == "symbol":
        return Trend(0, 1, Fraction(1), Fraction(0), Fraction(0))
    if op == "sum":
        return _sum(args[0], list(zip(args[1::2], args[2::2], strict=True)))
    if op == "div" and isinstance(args[1], int):
        top, divisor = args
        period = top.period * (top.slope * top.period / divisor).denominator
        return Trend(top.start, period, top.slope / divisor, (top.low + 1) / divisor - 1, top.high / divisor)
    if op in ("ge", "eq") and args[0].slope:
        return _constant(op == "ge" and args[0].slope > 0, _sign_settles(args[0]))
    if op in ("ge", "eq", "not", "and", "or"):
        return _either(Fraction(0), 0, 1, args)
    if op not in ("min", "max", "if"):
        return None
    members = [each if isinstance(each, Trend) else _constant(each) for each in args]
    first, second = members[-2:]
    if first.slope == second.slope:
        return _either(first.slope, min(first.low, second.low), max(first.high, second.high), members)
    if op == "if":
        test = members[0]
        taken = first if test.low else second
        return taken._replace(start=max(taken.start, test.start)) if test.low == test.high else None
    winner = first if (first.slope > second.slope) == (op == "max") else second
    return winner._replace(start=_sign_settles(_sum(0, [(1, first), (-1, second)])))
