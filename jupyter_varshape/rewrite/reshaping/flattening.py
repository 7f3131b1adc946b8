"""A Flatten before a Dense takes one size only. With `adapt`, the map is pooled to that size first."""

from __future__ import annotations

from collections.abc import Iterator

from jupyter_varshape.graph.nodes import Node
from jupyter_varshape.rewrite.building import Builder
from jupyter_varshape.rewrite.reshaping.draft import Draft, proposer, values_of
from jupyter_varshape.rewrite.reshaping.tables import saved_grid
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import Result
from jupyter_varshape.symbolic.expr import Expr, product


@proposer("Reshape", first=True)
def pooled_flatten(draft: Draft, op: Op) -> Result | None:
    shape, target = op.tensors[0].shape or (), values_of(op, 1)
    if not draft.original.adapted or op.outer or len(shape) < 3 or len(target) != 2:
        return None
    if not any(isinstance(size, Expr) for size in shape[1:]) or not (dense := _dense_after(draft, op.node)):
        return None
    weights = draft.original.as_saved[dense.inputs[1]].shape
    if not weights or not (pooled := saved_grid(draft, shape[1:], weights[bool(dense.attr("transpose_b"))])):
        return None
    if not draft.can_compute(shape) or not draft.may_adapt(draft.original.layers[dense.name]):
        return None
    before, after, rows = shape, (shape[0], *pooled), (shape[0], product(pooled))

    def build(builder: Builder, node: Node) -> Node:
        sizes = builder.cast(builder.sizes(rows), builder.dtype(node.inputs[1]))
        return node.changed([builder.resampled(node.inputs[0], before, after, "ResizeArea"), sizes])

    draft.edit(
        1, before, after, "adapted: the map is averaged to the size that the Dense has weights for", build
    )
    return rows


def _dense_after(draft: Draft, node: Node) -> Node | None:
    return next((each for each in after_flattening(draft, node) if each.op == "MatMul"), None)


def after_flattening(draft: Draft, node: Node) -> Iterator[Node]:
    """The ops that the rows go through, as long as they stay rows."""
    while readers := [each for each in draft.original.readers[node.name] if each.op != "Shape"]:
        if (node := readers[0]).op in ("Reshape", "Merge"):
            return
        yield node
