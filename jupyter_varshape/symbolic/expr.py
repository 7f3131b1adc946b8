"""Integer expressions in a normal form.

A size is an `int` or an `Expr`. The invariants:

- A "sum" is a constant plus multiples of terms that are not sums, and is never one bare term.
- A "product" has two or more factors, none a product. A sum among them is primitive: its
  coefficients share no divisor and its terms no factor. Products are never multiplied out, so
  that a Reshape can cancel what an earlier one merged.
- A "div" by a constant holds no multiple of its divisor, and no other "div" that could merge.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from math import gcd, inf
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from jupyter_varshape.symbolic.ranges import range_of
from jupyter_varshape.symbolic.terms import Term, by_age

if TYPE_CHECKING:
    from jupyter_varshape.symbolic.conditions import Truth

Dim: TypeAlias = "int | Expr"
SymbolOrigin: TypeAlias = Literal["axis", "data", "unknown"]


class Expr(Term):
    """An integer that depends on symbols. It takes `+ - * // %` and `< <= > >=`."""

    __slots__ = ("high", "low")
    low: float
    high: float

    def __init__(self, op: str, args: tuple[Any, ...]) -> None:
        super().__init__(op, args)
        if op == "symbol":
            self.symbols = frozenset([self])
        self.low, self.high = range_of(op, args)

    def __add__(self, other: Dim) -> Dim:
        return _add(self, other, 1)

    __radd__ = __add__

    def __sub__(self, other: Dim) -> Dim:
        return _add(self, other, -1)

    def __rsub__(self, other: Dim) -> Dim:
        return _add(other, self, -1)

    def __neg__(self) -> Dim:
        return _add(0, self, -1)

    def __mul__(self, other: Dim) -> Dim:
        if not isinstance(other, Expr):
            return self if other == 1 else _add(0, self, other)
        return product([self, other])

    __rmul__ = __mul__

    def __floordiv__(self, other: Dim) -> Dim:
        return _divide(self, other) if isinstance(other, Expr) else _divide_by_constant(self, other)

    def __rfloordiv__(self, other: int) -> Dim:
        return _divide(other, self)

    def __mod__(self, other: Dim) -> Dim:
        return self - other * (self // other)

    def __rmod__(self, other: int) -> Dim:
        return other - self * (other // self)

    def __ge__(self, other: Dim) -> Truth:
        from jupyter_varshape.symbolic.conditions import at_least

        return at_least(self, other)

    def __gt__(self, other: Dim) -> Truth:
        return self >= other + 1

    def __le__(self, other: Dim) -> Truth:
        return -self >= -other

    def __lt__(self, other: Dim) -> Truth:
        return self <= other - 1


def symbol(name: str, origin: SymbolOrigin = "axis", low: float = 1) -> Expr:
    """A declared axis, a size that the data decides, or one that analysis cannot tell."""
    return Expr.make("symbol", name, origin, low)


def origins(value: object) -> set[SymbolOrigin]:
    return {each.args[1] for each in value.symbols} if isinstance(value, Term) else set()


def lowest(size: Dim) -> float:
    return size.low if isinstance(size, Expr) else size


def highest(size: Dim) -> float:
    return size.high if isinstance(size, Expr) else size


def linear(size: Dim) -> tuple[int, dict[Expr, int]]:
    """The constant, and each term's coefficient."""
    if not isinstance(size, Expr):
        return size, {}
    if size.op == "sum":
        return size.args[0], dict(zip(size.args[2::2], size.args[1::2], strict=True))
    return 0, {size: 1}


def from_linear(constant: int, terms: Mapping[Expr, int]) -> Dim:
    args: list[Any] = [constant]
    for term in sorted(terms, key=by_age):
        if terms[term]:
            args += (terms[term], term)
    if len(args) == 1:
        return constant
    if len(args) == 3 and constant == 0 and args[1] == 1:
        return args[2]  # type: ignore[no-any-return]
    return Expr.make("sum", *args)


def _add(left: Dim, right: Dim, scale: int) -> Dim:
    if right == 0:
        return left
    if type(right) is int and isinstance(left, Expr):  # the usual case, in which the terms stay in order
        constant, *rest = left.args if left.op == "sum" else (0, 1, left)
        constant += scale * right
        return (
            rest[1] if not constant and rest[0] == 1 and len(rest) == 2 else Expr.make("sum", constant, *rest)
        )
    constant, terms = linear(left)
    other_constant, others = linear(right)
    for term, coefficient in others.items():
        terms[term] = terms.get(term, 0) + scale * coefficient
    return from_linear(constant + scale * other_constant, terms)


def factors(sizes: Iterable[Dim]) -> tuple[int, Counter[Expr]]:
    """The product of `sizes`, as a constant and the factors that cannot be split further."""
    scale, found = 1, Counter[Expr]()
    for size in sizes:
        if not isinstance(size, Expr):
            scale *= size
        elif size.op == "product":
            found.update(size.args)
        elif size.op != "sum":
            found[size] += 1
        else:
            content, split = _factor_sum(size)
            scale *= content
            found.update(split)
    return scale, found


def _factor_sum(size: Expr) -> tuple[int, Counter[Expr]]:
    constant, terms = linear(size)
    content = gcd(constant, *terms.values()) * (-1 if max(terms.values()) < 0 else 1)
    split = {term: factors([term])[1] for term in terms}
    shared = Counter[Expr]() if constant else next(iter(split.values())).copy()
    for each in split.values():
        shared &= each
    rest: Dim = constant // content
    for term, coefficient in terms.items():
        rest += from_factors(coefficient // content, split[term] - shared)
    if isinstance(rest, Expr) and not shared:
        return content, Counter([rest])
    scale, more = factors([rest])
    return content * scale, shared + more


def from_factors(scale: int, found: Counter[Expr]) -> Dim:
    ordered = sorted(found.elements(), key=by_age)
    if not ordered:
        return scale
    return (ordered[0] if len(ordered) == 1 else Expr.make("product", *ordered)) * scale


def product(sizes: Iterable[Dim]) -> Dim:
    return from_factors(*factors(sizes))


def cancel(left: Iterable[Dim], right: Iterable[Dim]) -> tuple[Dim, Dim]:
    """Two products, less what they share. Equivalent for comparing where no factor is zero."""
    (left_scale, left_factors), (right_scale, right_factors) = factors(left), factors(right)
    shared = gcd(left_scale, right_scale) or 1
    return (
        from_factors(left_scale // shared, left_factors - right_factors),
        from_factors(right_scale // shared, right_factors - left_factors),
    )


def _divide(top: Dim, bottom: Expr) -> Dim:
    if top == 0:
        return 0
    reduced_top, reduced_bottom = cancel([top], [bottom])  # (k*a) // (k*b) = a // b
    if isinstance(reduced_bottom, Expr):
        return Expr.make("div", reduced_top, reduced_bottom)
    return reduced_top // reduced_bottom


def _divide_by_constant(top: Expr, divisor: int) -> Dim:
    if divisor == 1:
        return top
    if divisor < 0:
        return -top // -divisor
    constant, terms = linear(top)
    # (d*q + r) // d = q + r // d
    whole = from_linear(constant // divisor, {t: c // divisor for t, c in terms.items() if c % divisor == 0})
    constant, terms = constant % divisor, {t: c for t, c in terms.items() if c % divisor}
    if not terms:
        return whole
    rest = from_linear(constant, terms)
    if max(terms.values()) < 0:  # -x // d = -((x + d - 1) // d)
        return whole - (divisor - 1 - rest) // divisor
    if (shared := gcd(divisor, *terms.values())) > 1:  # (g*x + c) // (g*d) = (x + c//g) // d
        reduced = from_linear(constant // shared, {t: c // shared for t, c in terms.items()})
        return whole + reduced // (divisor // shared)
    for term, coefficient in terms.items():
        if coefficient == 1 and term.op == "div" and isinstance(inner := term.args[1], int):
            # (x//b + y) // d = (x + b*y) // (b*d)
            return whole + (term.args[0] + inner * (rest - term)) // (inner * divisor)  # type: ignore[no-any-return]
    quotient = Expr.make("div", rest, divisor)
    return whole + (int(quotient.low) if quotient.low == quotient.high != inf else quotient)


def ceil_div(top: Dim, bottom: Dim) -> Dim:
    return (top + (bottom - 1)) // bottom


def maximum(left: Dim, right: Dim) -> Dim:
    return _extreme("max", left, right)


def minimum(left: Dim, right: Dim) -> Dim:
    return _extreme("min", left, right)


def _extreme(op: str, left: Dim, right: Dim) -> Dim:
    gap = left - right
    if lowest(gap) >= 0:
        return left if op == "max" else right
    if highest(gap) <= 0:
        return right if op == "max" else left
    for whole, part in (left, right), (right, left):
        if isinstance(whole, Expr) and whole.op == op and part in whole.args:
            return whole
    return Expr.make(op, *sorted([left, right], key=lambda size: getattr(size, "serial", inf)))


def simplest(*sizes: Dim) -> Dim:
    """Of sizes that are required to be equal, the one that says most and reads best."""
    return min(sizes, key=lambda size: (bool(origins(size) - {"axis"}), getattr(size, "depth", -1)))
