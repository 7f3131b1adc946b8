"""Conditions on sizes. One that the bounds already settle is a plain `bool`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from fractions import Fraction
from math import gcd, prod
from typing import TypeAlias

from jupyter_varshape.symbolic.expr import (
    Dim,
    Expr,
    cancel,
    factors,
    from_factors,
    from_linear,
    highest,
    linear,
    lowest,
)
from jupyter_varshape.symbolic.terms import Term, UndecidedError, by_age

Truth: TypeAlias = "bool | Condition"


class Condition(Term):
    """One of: "ge" and "eq" (an expression against zero), "not", "and", "or", or a test of floats."""

    __slots__ = ()

    def __bool__(self) -> bool:
        raise UndecidedError(f"it needs to know whether {self}")


def at_least(left: Dim, right: Dim) -> Truth:
    gap = left - right
    if lowest(gap) >= 0 or highest(gap) < 0:
        return lowest(gap) >= 0
    constant, terms = linear(gap)
    shared = gcd(*terms.values())
    constant, terms = constant // shared, {term: scale // shared for term, scale in terms.items()}
    if len(terms) == 1:
        ((term, sign),) = terms.items()
        if term.op == "div" and isinstance(divisor := term.args[1], int):
            # x//d >= k where x >= k*d, and x//d <= k where x < (k + 1)*d
            top = term.args[0]
            return at_least(top, -constant * divisor) if sign > 0 else less(top, (constant + 1) * divisor)
        if term.op in ("min", "max"):
            sides = [at_least(sign * side + constant, 0) for side in term.args]
            return all_of(sides) if (term.op == "min") == (sign > 0) else any_of(sides)
    return Condition.make("ge", from_linear(constant, terms))


def less(left: Dim, right: Dim) -> Truth:
    return at_least(right, left + 1)


def equal(left: Dim, right: Dim) -> Truth:
    if left == right:
        return True
    gap = left - right
    if lowest(gap) > 0 or highest(gap) < 0 or lowest(gap) == highest(gap):
        return lowest(gap) == 0
    constant, terms = linear(gap)
    shared = gcd(*terms.values())
    if constant % shared:
        return False
    if next(iter(terms.values())) < 0:
        shared = -shared
    return Condition.make("eq", from_linear(constant // shared, {t: c // shared for t, c in terms.items()}))


def divisible(size: Dim, divisor: Dim) -> Truth:
    size, divisor = cancel([size], [divisor])
    return divisor != 0 and equal(size % divisor, 0)


def equal_products(left: Iterable[Dim], right: Iterable[Dim]) -> Truth:
    """Whether two products of positive sizes are equal, said axis by axis where that is the same."""
    first, second = cancel(left, right)
    (first_scale, first_factors), (second_scale, second_factors) = factors([first]), factors([second])
    groups = {factor.symbols for factor in first_factors + second_factors}
    pairs = [(_part(first_factors, group), _part(second_factors, group)) for group in groups]
    slopes = [(_slope(a), _slope(b)) for a, b in pairs]
    if len(pairs) > 1 and all(a and b for a, b in slopes):
        ratios = [a / b for a, b in slopes]
        gaps = [a * r.denominator - b * r.numerator for (a, b), r in zip(pairs, ratios, strict=True)]
        one_sided = all(lowest(gap) >= 0 for gap in gaps) or all(highest(gap) <= 0 for gap in gaps)
        # H*W = 49*(H//7)*(W//7): neither axis can make up for what the other has lost
        if one_sided and first_scale * prod(ratios) == second_scale:
            return all_of(equal(gap, 0) for gap in gaps)
    return equal(first, second)


def _part(found: Counter[Expr], symbols: frozenset[Expr]) -> Dim:
    return from_factors(1, Counter({factor: n for factor, n in found.items() if factor.symbols == symbols}))


def _slope(size: Dim) -> Fraction:
    """A guess at the growth per unit of the one symbol. The caller verifies what it concludes."""
    slope = Fraction(0)
    for term, scale in linear(size)[1].items():
        if term.op == "symbol":
            slope += scale
        elif term.op == "div" and isinstance(term.args[1], int):
            slope += scale * _slope(term.args[0]) / term.args[1]
    return slope


def negate(truth: Truth) -> Truth:
    if not isinstance(truth, Condition):
        return not truth
    if truth.op == "ge":
        return less(truth.args[0], 0)
    return truth.args[0] if truth.op == "not" else Condition.make("not", truth)


def all_of(truths: Iterable[Truth]) -> Truth:
    return _join("and", truths, True)


def any_of(truths: Iterable[Truth]) -> Truth:
    return _join("or", truths, False)


def _join(op: str, truths: Iterable[Truth], neutral: bool) -> Truth:
    members: set[Condition] = set()
    for truth in truths:
        if isinstance(truth, Condition):
            members.update(truth.args if truth.op == op else [truth])
        elif truth != neutral:
            return not neutral
    if len(members) < 2:
        return members.pop() if members else neutral
    return Condition.make(op, *sorted(members, key=by_age))


def conjuncts(truth: Truth) -> tuple[Truth, ...]:
    return truth.args if isinstance(truth, Condition) and truth.op == "and" else (truth,)


def choose(test: Truth, if_true: Dim, if_false: Dim) -> Dim:
    if not isinstance(test, Condition):
        return if_true if test else if_false
    return if_true if if_true == if_false else Expr.make("if", test, if_true, if_false)
