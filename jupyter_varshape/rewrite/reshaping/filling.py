"""Tensors made at a written size: zeros, tiles, ranges and noise. Only what they later meet can free them."""

from __future__ import annotations

from jupyter_varshape.rewrite.building import in_place_of
from jupyter_varshape.rewrite.reshaping.draft import Draft, proposer, values_of
from jupyter_varshape.rewrite.reshaping.original import is_stored_fill
from jupyter_varshape.rewrite.reshaping.recorded import shape_saved_as
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import RULES, Result
from jupyter_varshape.rules.sources import const
from jupyter_varshape.rules.tensor import SIZES, Shape, Tensor
from jupyter_varshape.symbolic.expr import Dim, Expr

NEEDED = "a later layer needs this size"
_TAKE_WEIGHTS = ("Conv", "Depthwise", "Bias", "FusedBatchNorm")
_RANDOM = [op for op, rule in RULES.items() if rule is RULES["RandomUniform"]]


def needed_sizes(
    draft: Draft, sizes: list[Dim], one_axis: bool = False, must_match: bool = False, is_zeros: bool = False
) -> list[Dim]:
    """`must_match` says that broadcasting a 1 would not do in the place of the true size.

    How many zeros there are shows only in an output's shape. Other elements may be counted or summed.
    """
    freed = draft.original.declared.freed
    unused, found = list(freed), list(sizes)
    for place, size in enumerate(sizes):
        is_batch = size == 1 and size in freed.values() and place <= (len(sizes) == 3)
        if not freed or not isinstance(size, int) or not (size > 1 or is_batch):
            continue
        axis = next((each for each in unused if freed[each] == size), None)
        like = axis or draft.size_saved_as(size)
        is_doubtful = must_match if size == 1 else isinstance(like, Expr) and not is_zeros
        need = draft.need(place, size, is_doubtful, one_axis)
        if need is None and isinstance(like, Expr):
            unused = [each for each in unused if each != like]
            doubt = f"it makes an axis of {size}, which was also {like}, and no later layer needs either"
            need = like if draft.ask(doubt, f"it stays {size}", f"it becomes {like}") else None
        found[place] = size if need is None else need
    return found


def _filled_sizes(draft: Draft, saved: Shape, is_zeros: bool) -> tuple[Shape, str]:
    """The tensor that zeros_like was given may have been pruned, and a short shape fits others by chance."""
    if len(saved) > 2 and not draft.is_known_to_stay and (like := shape_saved_as(draft, saved)):
        draft.may_adapt()
        return like, "it has the whole shape of another tensor"
    return tuple(needed_sizes(draft, list(saved), is_zeros=is_zeros)), NEEDED


def _free(draft: Draft, op: Op, index: int, **options: bool) -> None:
    if sizes := values_of(op, index):
        draft.set_input(index, needed_sizes(draft, sizes, **options), NEEDED)


@proposer("Fill")
def fill(draft: Draft, op: Op) -> None:
    if sizes := values_of(op, 0):
        element = op.tensors[1].value
        draft.set_input(0, *_filled_sizes(draft, tuple(sizes), element is not None and element.item() == 0))


@proposer("TensorListReserve EmptyTensorList")
def list_element(draft: Draft, op: Op) -> None:
    _free(draft, op, 0, is_zeros=True)


@proposer(*_RANDOM)
def noise(draft: Draft, op: Op) -> None:
    _free(draft, op, 0, must_match=True)


@proposer("Range")
def positions(draft: Draft, op: Op) -> None:
    # A limit that was computed from a constant has siblings, such as a step, which would not follow it.
    is_written = draft.original.source(op.node, 1).op in ("Const", "StridedSlice")
    if is_written and values_of(op, 0) == [0] and values_of(op, 2) == [1]:
        _free(draft, op, 1, one_axis=True)


@proposer("Tile")
def tile(draft: Draft, op: Op) -> None:
    multiples, shape = values_of(op, 1), op.tensors[0].shape or ()
    if len(multiples) == len(shape) and not _repeats_positions(draft, op):
        wanted = needed_sizes(
            draft,
            [
                each if size == 1 or (each != 1 and isinstance(size, int)) else 0
                for each, size in zip(multiples, shape, strict=True)
            ],
        )
        draft.set_input(1, [new or old for new, old in zip(wanted, multiples, strict=True)], NEEDED)


def _repeats_positions(draft: Draft, op: Op) -> bool:
    """As tf.repeat does: it tiles a new axis, and merges that with the freed one before it."""
    multiples, shape = values_of(op, 1), op.input(0).shape
    tiled = [axis for axis, times in enumerate(multiples) if times != 1]
    is_merged = {reader.op for reader in draft.original.readers[op.node.name]} == {"Reshape"}
    is_new = draft.original.source(op.node, 0).op == "ExpandDims"
    return is_new and is_merged and len(tiled) == 1 and draft.varies(*shape[: tiled[0]][-1:])


@proposer("BroadcastTo")
def broadcast_to(draft: Draft, op: Op) -> None:
    target, shape = values_of(op, 1), op.tensors[0].shape
    if shape is not None and len(shape) <= len(target):
        own = [1] * (len(target) - len(shape)) + list(shape)
        wanted = needed_sizes(
            draft, [each if size == 1 else 0 for each, size in zip(target, own, strict=True)]
        )
        followed = [
            size if draft.saved_number(size) == each else each for each, size in zip(target, own, strict=True)
        ]
        draft.set_input(1, [new or old for new, old in zip(wanted, followed, strict=True)], NEEDED)


@proposer("Const")
def stored_fill(draft: Draft, op: Op) -> Result | None:
    tensor, dtype = const(op), op.attr("dtype")
    if not tensor.shape or dtype == "string" or ("int" in dtype and tensor.shape == (1,)):
        return None
    readers = draft.original.readers[op.node.name]
    if not is_stored_fill(op.node) or any(
        reader.op.startswith(_TAKE_WEIGHTS) and reader.inputs[0][0] != op.node.name for reader in readers
    ):
        return None
    if (array := tensor.constant()) is None:
        return None
    sizes, reason = _filled_sizes(draft, tensor.shape, not array.any())
    if sizes == tensor.shape:
        return None
    draft.edit(
        "value",
        tensor.shape,
        sizes,
        reason,
        lambda builder, node: in_place_of(
            node,
            "Fill",
            builder.sizes(sizes),
            builder.constant(array.flat[0], dtype),
            T=dtype,
            index_type="int32",
        ),
    )
    return Tensor(sizes, SIZES)
