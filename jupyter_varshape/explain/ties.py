"""The conditions that tie axes together: in words for the kinds that have some, and else as few formulas."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from jupyter_varshape.symbolic.conditions import Condition, Truth, equal_products, negate
from jupyter_varshape.symbolic.evaluate import holds_over, replace_terms
from jupyter_varshape.symbolic.expr import Expr, linear, symbol
from jupyter_varshape.symbolic.reals import Real
from jupyter_varshape.symbolic.region import Region
from jupyter_varshape.symbolic.terms import parts

TRIED = 512
_MOST_COMPARED = 8


class Ties(NamedTuple):
    region: Region  # whose sets for each axis alone are to be told
    formulas: list[Condition]
    words: str = ""  # in the place of formulas
    is_only_tried: bool = False  # up to TRIED


def ties_of(region: Region) -> Ties:
    if whole := _with_whole_windows(region):
        return Ties(whole, [], "the model splits each map into whole windows", True)
    unbroken = _unbroken(region)
    telling = [each for each in region.joint if each not in unbroken]
    if words := _after_a_resize(telling):
        return Ties(region, [], words, bool(unbroken))
    return Ties(region, _without_implied(region, telling), "", bool(unbroken))


def _unbroken(region: Region) -> list[Condition]:
    """Conditions on floats that tie two axes and that every size tried meets. They cannot be proven."""
    floats = [c for c in region.joint if len(c.symbols) == 2 and any(isinstance(t, Real) for t in parts([c]))]
    grids = (holds_over([c], {a: region.alone(a).between(1, TRIED) for a in c.symbols}) for c in floats)
    return [each for each, grid in zip(floats, grids, strict=True) if grid.size and grid.all()]


def _with_whole_windows(region: Region) -> Region | None:
    """A Reshape into windows leaves its -1 what they do not take up. Where that is 1, the axes come apart."""
    if len(region.axes) != 2:
        return None
    truths: list[Truth] = list(region.conditions)
    while rest := next((t for t in parts(truths) if t.op == "div" and isinstance(t.args[1], Expr)), None):
        truths = [*replace_terms(truths, {rest: 1}), equal_products(rest.args[:1], rest.args[1:])]
        if rest in parts(truths):
            return None
    if len(truths) == len(region.conditions):
        return None
    whole = Region(each for each in Region(truths).conditions if len(each.symbols) == 1)
    grid = dict.fromkeys(region.axes, np.arange(1, TRIED + 1))
    accepted = holds_over(region.conditions, grid)
    return whole if accepted.any() and (accepted == holds_over(whole.conditions, grid)).all() else None


def _after_a_resize(conditions: list[Condition]) -> str:
    """Where a resize scales both axes by the lesser of two ratios, the conditions are on what it gives."""
    terms = parts(conditions)
    sides = [term for term in terms if term.op == "int" and len(term.symbols) == 2]
    is_by_ratio = any(isinstance(term, Real) and term.args[0] in ("minimum", "maximum") for term in terms)
    if not is_by_ratio or len(sides) != 2:
        return ""
    names = [symbol(f"side {place}") for place in range(2)]
    resized = Region(replace_terms(conditions, dict(zip(sides, names, strict=True))))
    if resized.joint or not set(resized.axes) <= set(names):
        return ""
    first, second = (resized.alone(name) for name in names)
    if not resized.conditions:
        gives = "does not shrink the shorter side to nothing"
    elif str(first) == str(second):
        gives = f"gives sides of {first}"
    else:
        gives = f"gives one side of {first} and the other of {second}"
    return f"the model's resize, which keeps their proportions, {gives}"


def _without_implied(region: Region, conditions: list[Condition]) -> list[Condition]:
    kept = [each for each in conditions if not any(_is_weaker(each, other) for other in conditions)]
    kept.sort(key=lambda each: len(str(each)))
    if len(kept) <= _MOST_COMPARED:
        alone = [each for each in region.conditions if len(each.symbols) == 1]
        for each in kept[:0:-1]:
            if Region([*alone, *(other for other in kept if other is not each), negate(each)]).proven_empty():
                kept.remove(each)
    return kept


def _is_weaker(condition: Condition, other: Condition) -> bool:
    """As a lower bound on the same formula is, or an `or` beside one of its members."""
    if condition.op == other.op == "ge":
        slack, terms = linear(condition.args[0] - other.args[0])
        return not terms and slack > 0
    return condition.op == "or" and other in condition.args
