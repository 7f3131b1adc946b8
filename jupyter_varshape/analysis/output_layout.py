"""The role of each axis of an output, and the order in which the user gets them."""

from __future__ import annotations

from jupyter_varshape.analysis.declaration import Declaration, DeclaredInput
from jupyter_varshape.analysis.geometry.composing import Composition, followed_axes
from jupyter_varshape.analysis.layout import SPATIAL, Roles
from jupyter_varshape.analysis.port import Port
from jupyter_varshape.analysis.suspects import batch_of
from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.graph.nodes import Ref
from jupyter_varshape.rules.tensor import Shape
from jupyter_varshape.symbolic.expr import Expr
from jupyter_varshape.symbolic.region import Region
from jupyter_varshape.symbolic.terms import symbols_of


def output_port(walk: Walk, declared: Declaration, ref: Ref) -> tuple[Port, tuple[int, ...] | None]:
    """With the transpose that brings it to the user's layout, if it needs one."""
    shape, dtype = walk[ref].shape, walk.graph.dtype(ref)
    if shape is None:
        return Port(dtype, None, ()), None
    like = next((each for each in declared.inputs.values() if _is_like(walk, declared, ref, each)), None)
    if like is None:
        return Port(dtype, shape, _roles(shape, declared)), None
    back = tuple(like.order.index(axis) for axis in range(len(shape)))
    return Port(dtype, tuple(shape[axis] for axis in back), like.roles), back if like.is_transposed else None


def _is_like(walk: Walk, declared: Declaration, ref: Ref, given: DeclaredInput) -> bool:
    """Whether an output is laid out like an input."""
    shape = walk[ref].shape or ()
    if not given.shape or len(shape) != len(given.shape):
        return False
    source, roles = given.for_model(given.shape), given.for_model(given.roles)
    space = [axis for axis, role in enumerate(roles) if role in SPATIAL]
    moving = symbols_of(*(source[axis] for axis in space))
    if not moving.isdisjoint(symbols_of(*shape)):
        return all(
            symbols_of(source[axis]) <= symbols_of(size)
            if axis in space
            else moving.isdisjoint(symbols_of(size))
            for axis, size in enumerate(shape)
        )
    return bool(space) and "C" in roles and _keeps_layout(walk, declared, ref, space, source)


def _keeps_layout(walk: Walk, declared: Declaration, ref: Ref, space: list[int], source: Shape) -> bool:
    """Where no formula tells, the axis maps do, or failing those the lengths."""
    followed = followed_axes(declared)
    composition = Composition(walk, followed, Region(()))
    strands = composition.of_result(walk[ref], walk.graph.nodes[ref[0]])
    moves = {(followed[each.name][0][1], each.axis) for each in strands if each.axis is not None}
    if moves := {(old, new) for old, new in moves if old in space}:
        return all(new in space for _, new in moves)
    return all((walk[ref].shape or ())[axis] in (1, source[axis]) for axis in space)


def _roles(shape: Shape, declared: Declaration) -> Roles:
    batch = batch_of(declared)
    roles: list[str | None] = []
    for axis, size in enumerate(shape):
        symbols = symbols_of(size)
        if batch in symbols if isinstance(batch, Expr) else (axis == 0 and size == batch):
            role: str | None = "N"
        else:
            role = declared.roles.get(next(iter(symbols))) if len(symbols) == 1 else None
        roles.append(None if role in roles else role)
    if roles.count(None) == 1 and {"H", "W"} <= set(roles):
        roles[roles.index(None)] = "C"
    return tuple(roles)
