"""Ops that slide a window: transposed and dilated convolutions, and a pool that covers its map."""

from __future__ import annotations

from collections import deque
from collections.abc import Hashable

from jupyter_varshape.graph.nodes import Node
from jupyter_varshape.graph.values import array_of
from jupyter_varshape.rewrite.building import in_place_of
from jupyter_varshape.rewrite.reshaping.draft import Draft, Reading, proposer, values_of
from jupyter_varshape.rewrite.reshaping.flattening import after_flattening
from jupyter_varshape.rewrite.reshaping.formulas import as_fraction, as_integer
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import Result
from jupyter_varshape.rules.reshaping import blocks_of
from jupyter_varshape.rules.windows import spatial
from jupyter_varshape.symbolic.evaluate import substitute
from jupyter_varshape.symbolic.expr import Dim, Expr
from jupyter_varshape.symbolic.terms import symbols_of

_LARGEST_USUAL_WINDOW = 3
_USUAL_FROM = 2  # a window that is used on maps of this many sizes was made for none of them
_HELD = "held"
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
    draft.clues.crops[undoing] = crops


@proposer("BatchToSpaceND BatchToSpace")
def block_crops(draft: Draft, op: Op) -> None:
    if op.node in draft.clues.crops:
        draft.set_input(len(op.tensors) - 1, draft.clues.crops[op.node], _FILLS_BLOCKS)


def _undoing(draft: Draft, node: Node) -> Node | None:
    pending, seen = deque([node]), set()
    while pending:
        if (found := pending.popleft()).op.startswith("BatchToSpace"):
            return found
        later = [reader for reader in draft.original.readers[found.name] if reader not in seen]
        seen.update(later)
        pending += later
    return None


def _written_crops(draft: Draft, node: Node) -> list[Dim]:
    source = draft.original.source(node, len(node.inputs) - 1)
    if source.op == "Const":
        return array_of(source.attr("value")).ravel().tolist()  # type: ignore[union-attr,no-any-return]
    value = draft.original.as_saved[node.inputs[-1]].value
    return [] if value is None else value.ravel().tolist()


@proposer("MaxPool AvgPool MaxPool3D AvgPool3D")
def covering_pool(draft: Draft, op: Op) -> Result | None:
    shape, window = op.tensors[0].shape, op.attr("ksize")
    if not shape or len(shape) != len(window):
        return None
    axes = [axis for axis in op.to_nhwc(range(len(shape)))[1:-1] if window[axis] > 1]
    sizes = [shape[axis] for axis in axes]
    if not any(isinstance(size, Expr) for size in shape[1:]) or not draft.is_settled(*shape):
        return None
    strides = op.attr("strides")
    if any(stride > 1 and shape[axis] != 1 for axis, stride in enumerate(strides) if axis not in axes):
        return None
    shown = " x ".join(map(str, spatial(op, "ksize", 0)))
    kind = op.node.op, *window, *strides
    uses = draft.clues.pooled.setdefault(kind, set())
    uses.add(tuple(draft.at_saved(shape[axis]) for axis in axes))
    if is_usual := len(uses) >= _USUAL_FROM:
        draft.withdraw(kind)
    covers = draft.varies(*sizes) and all(_covers(op, axis, draft.at_saved(shape[axis])) for axis in axes)
    if any(isinstance(size, Expr) for size in sizes) and draft.reading != _HELD and draft.may_adapt():
        reason = "adapted: it pools the whole map"
    elif not covers:
        if not is_usual:
            _doubt_share(draft, op, shown, kind)
        return None
    elif _is_seen_to_cover(draft, op, axes):
        reason = "tracing at other sizes shows that its window covers the whole map"
    elif max(window) > _LARGEST_USUAL_WINDOW and _ends_the_map(draft, op, axes):
        reason = "its window covers the whole map at the saved size, and later layers need that"
    else:
        if not is_usual:
            doubt = f"its window of {shown} covers the map at the saved size, and nothing tells why"
            draft.ask(doubt, f"it stays {shown}", "it becomes global pooling", kind)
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


def _doubt_share(draft: Draft, op: Op, shown: str, kind: Hashable) -> None:
    """Adaptive pooling works a window out so that a few of them tile the map."""
    shape, window, strides = op.input(0).shape, op.attr("ksize"), op.attr("strides")
    for axis in op.to_nhwc(range(len(shape)))[1:-1]:
        size, length = shape[axis], window[axis]
        if not (saved := draft.saved_number(size)) or (length == 1 and max(window) > 1 and saved > 3):
            continue
        share = size if length == saved else as_fraction(length, size, saved)
        is_usual = length <= _LARGEST_USUAL_WINDOW and (strides[axis] != length or saved // 2 > length)
        if share and not is_usual:
            doubt = f"its window of {shown} was also {share} long"
            readings = [
                Reading("", "it becomes global pooling", False),
                Reading(_HELD, "the size stays", True),
            ]
            if draft.choose(doubt, f"it stays {shown}", readings, kind):
                draft.hold(symbols_of(size), "adapted: its window is for this size")


@proposer("ExtractImagePatches ExtractVolumePatches")
def patch_size(draft: Draft, op: Op) -> None:
    """Weights that read the patches fix their size."""
    for size, length in zip(op.tensors[0].shape or (), op.attr("ksizes"), strict=False):
        saved = (
            draft.saved_number(size) if length > _LARGEST_USUAL_WINDOW and draft.is_settled(size) else None
        )
        if (
            saved
            and (like := next(as_integer(length, size, saved), None))
            and not draft.original.reaches_weights(op.outer or op.node)
        ):
            doubt = f"its patches of {length} were also {like} long"
            if draft.ask(doubt, f"they stay {length}", "the size stays"):
                draft.hold(symbols_of(size), "adapted: its patches are for this size")


def _is_seen_to_cover(draft: Draft, op: Op, axes: list[int]) -> bool:
    if not draft.probes or op.node not in draft.probes.moved:
        return False
    shape, versions = op.input(0).shape, draft.probes.versions(op.node)
    return all(node.attr("ksize")[a] == substitute(shape[a], point) for point, node in versions for a in axes)


def _ends_the_map(draft: Draft, op: Op, axes: list[int]) -> bool:
    """Whether every way on from a pool takes its result for one position."""
    original, rank = draft.original, op.input(0).rank

    def takes_one(node: Node) -> bool:
        if node.op == "Squeeze":
            return any(axis % rank in axes for axis in node.attr("squeeze_dims") or axes)
        if node.op == "StridedSlice":
            return bool(node.attr("shrink_axis_mask").bit_count() >= len(axes))
        if node.op == "Reshape":
            is_flat = original.as_saved[node.inputs[1]].shape == (2,)
            return is_flat and any(each.op in ("MatMul", "Softmax") for each in after_flattening(draft, node))
        return node.op in ("Mul", "Add", "AddV2") and op.node.inputs[0] in node.inputs  # a gate

    pending, seen = [op.node], set[Node]()
    while pending:
        if (node := pending.pop()).name in original.returned:
            return False
        later = {each for each in original.readers[node.name] if each.op != "Shape" and not takes_one(each)}
        pending += later - seen
        seen |= later
    return not op.outer


def _covers(op: Op, axis: int, size: Dim) -> bool:
    window, stride = op.attr("ksize")[axis], op.attr("strides")[axis]
    if op.attr("padding") == "SAME":
        return isinstance(size, int) and size <= min(window, stride)
    return op.attr("padding") == "VALID" and size == window  # type: ignore[no-any-return]
