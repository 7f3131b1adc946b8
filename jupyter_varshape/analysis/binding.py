"""Giving the names that do not vary the sizes that the model demands."""

from __future__ import annotations

from dataclasses import replace

from jupyter_varshape.analysis.declaration import Declaration
from jupyter_varshape.rules.facts import Requirement
from jupyter_varshape.symbolic.conditions import Condition
from jupyter_varshape.symbolic.evaluate import substitute
from jupyter_varshape.symbolic.expr import Dim, Expr, linear


def demanded(declared: Declaration, requirements: list[Requirement]) -> dict[Expr, Dim]:
    """The numbers that were written, the sizes that the model fixes, and made-up names that equal another."""
    values: dict[Expr, Dim] = {axis: written.size or 0 for axis, written in declared.numbers.items()}
    axes = declared.axes
    for each in requirements:
        if each.kind == "unknown" or not isinstance(each.condition, Condition) or each.condition.op != "eq":
            continue
        constant, terms = linear(each.condition.args[0])
        if not terms.keys() <= set(axes):
            continue
        if list(terms.values()) == [1] and (axis := next(iter(terms))) not in declared.varying:
            if values.setdefault(axis, -constant) != -constant and axis in declared.numbers:
                what = "as the number of channels" if declared.roles[axis] == "C" else "on this axis"
                message = (
                    f"The model takes {-constant} {what}, not {values[axis]}. Write {-constant}, or a name."
                )
                raise declared.numbers[axis].place.error(message)
        elif not constant and sorted(terms.values()) == [-1, 1] and values.keys().isdisjoint(terms):
            first, second = sorted(terms, key=axes.index)
            if second in declared.made_up and (first in declared.varying) == (second in declared.varying):
                values[second] = first
    for axis, size in values.items():
        while isinstance(size, Expr) and size in values:
            size = values[axis] = values[size]
    return values


def rebound(requirement: Requirement, values: dict[Expr, Dim]) -> Requirement:
    shown = tuple(at(each, values) for each in requirement.values)
    return replace(requirement, condition=substitute(requirement.condition, values), values=shown)


def at(value: object, values: dict[Expr, Dim] | dict[Expr, int]) -> object:
    """A formula, or a shape of them, with `values` put in."""
    return (
        tuple(at(each, values) for each in value) if isinstance(value, tuple) else substitute(value, values)
    )
