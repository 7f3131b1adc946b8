"""Ops that slide a window: transposed and dilated convolutions, and a pool that covers its map."""

from __future__ import annotations

from collections import deque

from jupyter_varshape.graph.nodes import Node
from jupyter_varshape.graph.values import array_of
from jupyter_varshape.rewrite.reshaping.building import in_place_of
from jupyter_varshape.rewrite.reshaping.draft import Draft, proposer, values_of
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import Result
from jupyter_varshape.rules.reshaping import blocks_of
from jupyter_varshape.rules.windows import spatial
from jupyter_varshape.symbolic.expr import Dim, Expr

_LARGEST_USUAL_WINDOW = 3
_FILLS_BLOCKS = "it fills the last block of a dilated convolution"


@proposer("Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput")
def output_shape(draft: Draft, op: Op) -> None:
    shape, target = op.tensors[2].shape, values_of(op, 0)
    if not shape or not target:
        return
    axes = op.to_nhwc(range(len(shape)))[1:-1] if len(target) < len(shape) else range(len(shape))
    strides = op.attr("strides")
    wanted = [
        size + strides[axis] * (shape[axis] - saved)
        if isinstance(size, int) and (saved := draft.saved_number(shape[axis]))
        else size
        for axis, size in zip(axes, target, strict=True)
    ]
    draft.set_input(0, wanted, "it is the size of its input times the stride")


@proposer("SpaceToBatchND SpaceToBatch")
def block_padding(draft: Draft, op: Op) -> None:
    """The padding holds the convolution's own, and a rest that the matching BatchToSpace crops again."""
    shape, last = op.tensors[0].shape, len(op.tensors) - 1
    if not shape or not draft.varies(*shape[1:]) or not (paddings := values_of(op, last)):
        return
    if not (undoing := _undoing(draft, op.node)) or not (crops := _written_crops(draft, undoing)):
        return
    for axis, block in enumerate(blocks_of(op)):
        size, before, after, crop = shape[axis + 1], *paddings[2 * axis : 2 * axis + 2], crops[2 * axis + 1]
        if draft.varies(size) and isinstance(after, int) and isinstance(crop, int) and after >= crop % block:
            rest = -(size + before + after - crop % block) % block - crop % block
            paddings[2 * axis + 1], crops[2 * axis + 1] = after + rest, crop + rest
    draft.set_input(last, paddings, _FILLS_BLOCKS)
    draft.notes.crops[undoing] = crops


@proposer("BatchToSpaceND BatchToSpace")
def block_crops(draft: Draft, op: Op) -> None:
    if op.node in draft.notes.crops:
        draft.set_input(len(op.tensors) - 1, draft.notes.crops[op.node], _FILLS_BLOCKS)


def _undoing(draft: Draft, node: Node) -> Node | None:
    pending, seen = deque([node]), set()
    while pending:
        if (found := pending.popleft()).op.startswith("BatchToSpace"):
            return found
        later = [reader for reader in draft.subject.readers[found.name] if reader not in seen]
        seen.update(later)
        pending += later
    return None


def _written_crops(draft: Draft, node: Node) -> list[Dim]:
    source = draft.subject.source(node, len(node.inputs) - 1)
    if source.op == "Const":
        return array_of(source.attr("value")).ravel().tolist()  # type: ignore[union-attr,no-any-return]
    value = draft.subject.as_saved[node.inputs[-1]].value
    return [] if value is None else value.ravel().tolist()


@proposer("MaxPool AvgPool MaxPool3D AvgPool3D")
def covering_pool(draft: Draft, op: Op) -> Result | None:
    shape, window = op.tensors[0].shape, op.attr("ksize")
    if not shape or len(shape) != len(window):
        return None
    axes = [axis for axis in op.to_nhwc(range(len(shape)))[1:-1] if window[axis] > 1]
    sizes = [shape[axis] for axis in axes]
    if any(
        stride > 1 and shape[axis] != 1 for axis, stride in enumerate(op.attr("strides")) if axis not in axes
    ):
        return None
    if not any(isinstance(size, Expr) for size in sizes) or not draft.is_settled(*sizes):
        return None
    shown = " x ".join(map(str, spatial(op, "ksize", 0)))
    covers = all(_covers(op, axis, draft.at_saved(shape[axis])) for axis in axes)
    kind = op.node.op, *window
    if not covers:
        draft.notes.ordinary_pools.add(kind)
    if draft.may_adapt():
        reason = "adapted: it pools the whole map"
    elif not covers:
        return None
    elif max(window) > _LARGEST_USUAL_WINDOW:
        reason = "its window covers the whole map at the saved size"
    else:
        if kind not in draft.notes.ordinary_pools:
            doubt = f"its window of {shown} covers the map at the saved size, but is a usual one too"
            draft.ask(doubt, f"it stays {shown}", "it becomes global pooling")
        return None
    reduction, dtype = "Max" if op.node.op.startswith("Max") else "Mean", op.attr("T")
    draft.edit(
        "window",
        f"window {shown}",
        "global",
        reason,
        lambda builder, node: in_place_of(
            node, reduction, node.inputs[0], builder.constant(axes), T=dtype, Tidx="int32", keep_dims=True
        ),
    )
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


def _covers(op: Op, axis: int, size: Dim) -> bool:
    window, stride = op.attr("ksize")[axis], op.attr("strides")[axis]
    if op.attr("padding") == "SAME":
        return isinstance(size, int) and size <= min(window, stride)
    return op.attr("padding") == "VALID" and size == window  # type: ignore[no-any-return]
