"""Stored tables of positions, which are made for one size. With `adapt` they are interpolated."""

from __future__ import annotations

from jupyter_varshape.graph.nodes import Node, Ref
from jupyter_varshape.rewrite.building import Builder, in_place_of, with_input
from jupyter_varshape.rewrite.reshaping.draft import Draft, proposer
from jupyter_varshape.rewrite.reshaping.regrouping import parts_of
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.tensor import DATA, SIZES, Shape, Tensor
from jupyter_varshape.symbolic.expr import Dim, Expr, linear, maximum, product
from jupyter_varshape.symbolic.terms import symbols_of

_INTERPOLATED = "adapted: its table of positions is interpolated"


def _interpolated(builder: Builder, ref: Ref, before: Shape, after: Shape) -> Ref:
    return builder.resampled(ref, before, after, "ResizeBilinear", half_pixel_centers=True)


@proposer("Add AddV2 Sub Mul ConcatV2")
def table_beside_data(draft: Draft, op: Op) -> None:
    tensors = op.tensors[:-1] if op.node.op == "ConcatV2" else op.tensors
    data = next((each.shape for each in tensors if each.depends & DATA), None)
    for index, table in enumerate(tensors):
        if not data or table.depends & DATA or len(table.shape or ()) < 2:
            continue
        assert table.shape
        joined = op.input(-1).axis(len(data)) if op.node.op == "ConcatV2" else None
        wanted = list(table.shape)
        for axis in range(-min(len(data), len(wanted)), 0):
            is_open = isinstance(data[axis], Expr) and data[axis] not in draft.original.declared.batch
            if is_open and isinstance(wanted[axis], int) and wanted[axis] != 1 and axis + len(data) != joined:
                wanted[axis] = data[axis]
        if tuple(wanted) != table.shape and draft.is_settled(*wanted):
            _fit(draft, op, index, table.shape, tuple(wanted))


def _fit(draft: Draft, op: Op, index: int, before: Shape, after: Shape) -> None:
    # Adapted or not, the layers after it are to see where each axis comes from.
    if tuple(map(draft.at_saved, after)) == before or draft.original.adapted:
        draft.pretend(index, Tensor(after, op.tensors[index].depends | SIZES))
    if not draft.original.adapted or not draft.can_compute(after):
        return
    axis = next(axis for axis, size in enumerate(after) if size != before[axis])
    extra, grid = linear(after[axis])[0], None
    if len(symbols_of(after[axis])) > 1:
        parts = tuple(part for part in parts_of(draft, op.node, after[axis] - extra) if part != 1)
        if not (grid := saved_grid(draft, parts, before[axis] - extra)):
            return
    if not draft.may_adapt(draft.original.layers.get(op.node.inputs[index][0], "")):
        return

    def build(builder: Builder, node: Node) -> Node:
        table, dtype = node.inputs[index], builder.dtype(node.inputs[index])
        if grid is None:
            return with_input(node, index, _interpolated(builder, table, before, after))
        head, tail, where = before[:axis], before[axis + 1 :], builder.constant(axis)
        if extra:  # class tokens come first, and have no place in the grid
            lengths = builder.constant([extra, -1])
            name, _ = builder.add("SplitV", table, lengths, where, T=dtype, Tlen="int32", num_split=2)
            tokens, table = (name, 0), (name, 1)
        table = _interpolated(builder, table, (*head, *grid, *tail), (*head, *parts, *tail))
        table = builder.reshaped(table, (*head, product(parts), *tail))
        if extra:
            table = builder.add("ConcatV2", tokens, table, where, T=dtype, Tidx="int32", N=2)
        return with_input(node, index, table)

    draft.edit(index, before, after, _INTERPOLATED, build)


def saved_grid(draft: Draft, sizes: Shape, count: Dim) -> Shape | None:
    """The numbers that `sizes` were when they held `count` positions. A grid saved open is square."""
    saved = list(map(draft.at_saved, sizes))
    open_axes = [axis for axis, size in enumerate(saved) if isinstance(size, Expr)]
    rest = count // product(size for size in saved if isinstance(size, int))
    if open_axes and isinstance(rest, int) and rest > 0:
        saved = [round(rest ** (1 / len(open_axes))) if isinstance(size, Expr) else size for size in saved]
    return tuple(saved) if product(saved) == count else None


@proposer("GatherV2 ResourceGather")
def table_looked_up(draft: Draft, op: Op) -> None:
    if not draft.original.adapted or op.depends & DATA:
        return
    is_variable = op.node.op == "ResourceGather"
    table, extent = op.tensors[0].handle if is_variable else op.tensors[0], op.tensors[1].extent
    if not table or not table.shape or not extent or not isinstance(extent.high, Expr):
        return
    before = table.shape
    after = (maximum(before[0], extent.high + 1), *before[1:])
    if (is_variable or op.input(2).constant() == 0) and draft.can_compute(after) and draft.may_adapt():
        dtype, index_type = op.attr("dtype" if is_variable else "Tparams"), op.attr("Tindices")

        def build(builder: Builder, node: Node) -> Node:
            stored = (
                builder.add("ReadVariableOp", node.inputs[0], dtype=dtype) if is_variable else node.inputs[0]
            )
            inputs = _interpolated(builder, stored, before, after), node.inputs[1], builder.constant(0)
            return in_place_of(node, "GatherV2", *inputs, Tparams=dtype, Tindices=index_type, Taxis="int32")

        draft.edit("table", before, after, _INTERPOLATED, build)
