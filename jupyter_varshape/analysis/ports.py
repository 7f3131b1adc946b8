"""A model's inputs and outputs as the user sees them."""

from __future__ import annotations

from jupyter_varshape.analysis.declaration import Declaration, DeclaredInput
from jupyter_varshape.analysis.layout import MAP_OPS, SPATIAL, Roles
from jupyter_varshape.analysis.port import Port
from jupyter_varshape.analysis.suspects import batch_of
from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.graph.nodes import Ref
from jupyter_varshape.rules.tensor import DATA, Shape
from jupyter_varshape.symbolic.expr import Expr
from jupyter_varshape.symbolic.terms import symbols_of


def output_port(walk: Walk, declared: Declaration, ref: Ref) -> tuple[Port, tuple[int, ...] | None]:
    """With the transpose that brings it to the user's layout, if it needs one."""
    shape, dtype = walk[ref].shape, walk.graph.dtype(ref)
    if shape is None:
        return Port(dtype, None, ()), None
    like = next((each for each in declared.inputs.values() if _is_like(walk, ref, each)), None)
    if like is None:
        return Port(dtype, shape, _roles(shape, declared)), None
    back = tuple(like.order.index(axis) for axis in range(len(shape)))
    return Port(dtype, tuple(shape[axis] for axis in back), like.roles), back if like.is_transposed else None


def _is_like(walk: Walk, ref: Ref, given: DeclaredInput) -> bool:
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
    return bool(space) and "C" in roles and _keeps_layout(walk, ref, source, roles.index("C") == 1)


def _keeps_layout(walk: Walk, ref: Ref, source: Shape, channels_first: bool) -> bool:
    """Where no formula tells: goes back to the last op that shows a layout."""
    while (node := walk.graph.nodes[ref[0]]).op not in MAP_OPS:
        fed = [each for each in node.inputs if walk[each].depends & DATA]
        before = max(fed, key=lambda each: len(walk[each].shape or ()), default=None)
        is_idle = before is not None and walk[before].shape == walk[ref].shape
        if before is None or node.op in ("Transpose", "Pack") or (node.op == "Reshape" and not is_idle):
            space = slice(2, None) if channels_first else slice(1, -1)
            return (walk[ref].shape or ())[space] == source[space]
        ref = before
    return bool(node.attr("data_format", "").startswith("NC") == channels_first)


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
