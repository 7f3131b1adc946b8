"""What a body gets by indexing a value, or by iterating over it."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from jupyter_varshape.retracing.body import obstacles
from jupyter_varshape.retracing.body.findings import Findings
from jupyter_varshape.retracing.body.outside import is_data
from jupyter_varshape.retracing.body.values import (
    DATA,
    TENSOR,
    Fact,
    Fixed,
    KnownItems,
    Several,
    StaticShape,
    Symbolic,
    sequence,
)


def items_in(findings: Findings, fact: Fact) -> list[Fact]:
    """What a `for` statement meets. AutoGraph loops over a tensor of any length."""
    match fact:
        case KnownItems(values, keys, is_dict):
            return [Fixed(key) for key in keys or ()] if is_dict else list(values)
        case Several(item):
            return [item]
        case StaticShape(tuple(axes)):
            return [replace(fact, axes=(axis,)) for axis in axes]
    findings.use(fact)
    return [TENSOR if isinstance(fact, Symbolic) else DATA]


def unpacked(findings: Findings, fact: Fact) -> KnownItems | Several:
    """What Python itself iterates over, for which a tensor needs its static length."""
    if isinstance(fact, Symbolic):
        findings.use(length_of(findings, fact))
    items = items_in(findings, fact)
    is_counted = isinstance(fact, KnownItems) or (isinstance(fact, StaticShape) and fact.axes is not None)
    return sequence(items) if is_counted else Several(items[0])


def length_of(findings: Findings, tensor: Fact) -> StaticShape:
    axes = tensor.axes if isinstance(tensor, Symbolic) else None
    return StaticShape(axes and axes[:1], axes[0].source if axes and axes[0] else "tensor", findings.line)


def subscript(findings: Findings, owner: Fact, bounds: list[Fact], is_slice: bool) -> Fact:
    """`bounds` are all that stands between the brackets, with three for each slice."""
    if isinstance(owner, Symbolic):
        findings.count(sequence(bounds), obstacles.IN_INDEX)
        return TENSOR
    findings.use(sequence(bounds), obstacles.IN_INDEX)
    fixed: list[Any] = [bound.value for bound in bounds if isinstance(bound, Fixed)]
    if len(fixed) == len(bounds) and (is_slice or len(bounds) == 1) and all(map(is_data, fixed)):
        with suppress(LookupError, TypeError, ValueError):
            if picked := _picked(owner, slice(*fixed) if is_slice else fixed[0]):
                return picked
    if isinstance(owner, KnownItems | Several):
        item = findings.joined(owner.values if isinstance(owner, KnownItems) else [owner.item])
        return Several(item) if is_slice else item
    findings.use(owner)
    return DATA


def _picked(owner: Fact, key: Any) -> Fact | None:
    match owner:
        case StaticShape(tuple(axes)):
            return replace(owner, axes=axes[key] if isinstance(key, slice) else (axes[key],))
        case KnownItems(values, tuple(keys), True):
            return values[keys.index(key)]
        case KnownItems(values):
            return sequence(values[key]) if isinstance(key, slice) else values[key]
    return None
