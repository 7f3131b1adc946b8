"""Refuses the maps of a user's rule that its own shapes contradict. Tiles and batches would trust them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any, get_args

from jupyter_varshape.rules.maps import (
    Across,
    Aligned,
    AxisMap,
    Convention,
    Edge,
    Picked,
    Reduced,
    Resampled,
    Same,
    Spread,
    Strided,
    Window,
)
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.origin import POINTWISE, Reading
from jupyter_varshape.rules.tensor import Shape, Tensor
from jupyter_varshape.symbolic.conditions import equal
from jupyter_varshape.symbolic.evaluate import substitute
from jupyter_varshape.symbolic.expr import Dim, Expr
from jupyter_varshape.symbolic.terms import UndecidedError, symbols_of

_FAR = 2**16 * 3**4 * 5**2 * 7 * 11 * 13  # a size that the usual strides divide


def check_maps(op: Op, results: Sequence[Any]) -> None:
    shapes: list[Any] = [each.shape if isinstance(each, Tensor) else each for each in results]
    if not all(type(shape) is tuple for shape in shapes):
        return  # the walk objects to that itself
    readings = op.stated
    if readings is POINTWISE:
        readings = tuple(
            Reading(operand, "pointwise", output)
            for operand in range(len(op.tensors))
            for output in range(len(shapes))
        )
    for each in (each for each in readings if each.maps != "nothing"):
        if each.output not in range(len(shapes)):
            raise UndecidedError(f"its rule states maps to an output {each.output}, which it does not give")
        if fault := _fault(op, each.maps, op.input(each.operand).shape, shapes[each.output]):
            raise UndecidedError(f"its rule states for input {each.operand} {fault}")


def _fault(op: Op, maps: Any, old: Shape, new: Shape) -> str | None:
    if maps == "regrouped":
        return None
    if maps == "pointwise":
        pairs = zip_longest(old[::-1], new[::-1], fillvalue=1)
        fits = len(old) <= len(new) and all(a == 1 or _alike(op, a, b) for a, b in pairs)
        return None if fits else f"that it is read pointwise, but {old} becomes {new}"
    if not isinstance(maps, list | tuple) or not all(isinstance(each, AxisMap | None) for each in maps):
        return f"{maps!r}, where a list of maps from vs.maps is due"
    if len(maps) > len(old):
        return f"{len(maps)} maps, and it has {len(old)} axes"
    free = set(range(len(new)))
    for axis, along in enumerate(maps):
        if along is None or isinstance(along, Reduced | Picked):
            continue
        if (to := axis if along.to is None else along.to) not in free:
            return f"a map to axis {to} of {new}, which is not there or has another"
        free.remove(to)
        if not _is_well_formed(along):
            return f"{along}, which is no valid map"
        if not _can_make(op, along, old[axis], new[to]):
            return (
                f"a map {type(along).__name__} on axis {axis}, which cannot make {new[to]} from {old[axis]}"
            )
    return None


def _is_well_formed(along: AxisMap) -> bool:
    if not all(isinstance(each, int | Expr) for each in along.formulas):
        return False
    if isinstance(along, Strided):
        steps = along.stride, along.dilation
        is_whole = all(type(each) is int and each for each in steps) and along.dilation > 0
        has_taps = isinstance(along.size, Expr) or along.size > 0
        return is_whole and has_taps and getattr(along, "edge", "zeros") in get_args(Edge)
    if isinstance(along, Resampled):
        return along.radius >= 0 and along.convention in get_args(Convention)
    return not isinstance(along, Across) or along.reads in ("all", "earlier", "later")


def _can_make(op: Op, along: AxisMap, old: Dim, new: Dim) -> bool:
    if isinstance(along, Window | Spread):
        given, made = _growth(old), _growth(new)
        longer, shorter = (given, made) if isinstance(along, Window) else (made, given)
        return not (given and made) or abs(longer - shorter * abs(along.stride)) <= abs(along.stride)
    if type(along) in (Same, Across, Aligned):
        return _alike(op, old, new) or (isinstance(along, Aligned) and old == 1)
    return True


def _alike(op: Op, left: Dim, right: Dim) -> bool:
    return left == right or op.facts.knows(equal(left, right))


def _growth(length: Dim) -> int:
    near, far = (substitute(length, dict.fromkeys(symbols_of(length), size)) for size in (_FAR, 2 * _FAR))
    return int(far - near)
