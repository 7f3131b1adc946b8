"""Tensors made at a written size: zeros, tiles, ranges and noise. Only what they later meet can free them."""

from __future__ import annotations

import re

import numpy as np

from jupyter_varshape.rewrite.reshaping.building import in_place_of
from jupyter_varshape.rewrite.reshaping.draft import Draft, proposer, values_of
from jupyter_varshape.rewrite.reshaping.recorded import shape_saved_as
from jupyter_varshape.rewrite.reshaping.subject import STORED_FILL
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import RULES, Result
from jupyter_varshape.rules.sources import const
from jupyter_varshape.rules.tensor import SIZES, Shape, Tensor
from jupyter_varshape.symbolic.expr import Dim

NEEDED = "a later layer needs this size"
_MADE_LIKE = "it was made like another tensor"
_LIKE = re.compile(r"(zeros|ones)_like[_\d]*$")
_RANDOM = [op for op, rule in RULES.items() if rule is RULES["RandomUniform"]]


def needed_sizes(
    draft: Draft, sizes: list[Dim], one_axis: bool = False, must_match: bool = False
) -> list[Dim]:
    """`must_match` says that broadcasting a 1 would not do in the place of the true size."""
    freed = draft.subject.declared.freed
    unused, found = list(freed), list(sizes)
    for place, size in enumerate(sizes):
        is_batch = size == 1 and size in freed.values() and place <= (len(sizes) == 3)
        if not freed or not isinstance(size, int) or not (size > 1 or is_batch):
            continue
        need = draft.need(place, size, must_match and size == 1, one_axis)
        if need is None and (axis := next((each for each in unused if freed[each] == size), None)):
            unused.remove(axis)
            doubt = f"it makes an axis of {size}, which was also {axis}, and no later layer needs either"
            need = axis if draft.ask(doubt, f"it stays {size}", f"it becomes {axis}") else None
        found[place] = size if need is None else need
    return found


def _model_of(draft: Draft, op: Op, saved: Shape) -> Shape | None:
    """The tensor that zeros_like was given may have been pruned, and a short shape fits others by chance."""
    return shape_saved_as(draft, saved) if len(saved) > 2 and _LIKE.search(op.node.name) else None


def _free(draft: Draft, op: Op, index: int, **options: bool) -> None:
    if not (sizes := values_of(op, index)):
        return
    if like := _model_of(draft, op, tuple(sizes)):
        draft.set_input(index, like, _MADE_LIKE)
    else:
        draft.set_input(index, needed_sizes(draft, sizes, **options), NEEDED)


@proposer("Fill TensorListReserve EmptyTensorList")
def fill(draft: Draft, op: Op) -> None:
    _free(draft, op, 0)


@proposer(*_RANDOM)
def noise(draft: Draft, op: Op) -> None:
    _free(draft, op, 0, must_match=True)


@proposer("Range")
def positions(draft: Draft, op: Op) -> None:
    # A limit that was computed from a constant has siblings, such as a step, which would not follow it.
    is_written = draft.subject.source(op.node, 1).op in ("Const", "StridedSlice")
    if is_written and values_of(op, 0) == [0] and values_of(op, 2) == [1]:
        _free(draft, op, 1, one_axis=True)


@proposer("Tile")
def tile(draft: Draft, op: Op) -> None:
    multiples, shape = values_of(op, 1), op.tensors[0].shape or ()
    if len(multiples) == len(shape) and "/Repeat" not in f"/{op.node.name}":
        wanted = needed_sizes(
            draft, [each if size == 1 else 0 for each, size in zip(multiples, shape, strict=True)]
        )
        draft.set_input(1, [new or old for new, old in zip(wanted, multiples, strict=True)], NEEDED)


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
    if not STORED_FILL.search(op.node.name):
        return None
    tensor, dtype = const(op), op.attr("dtype")
    if not tensor.shape or (array := tensor.constant()) is None or len(np.unique(array)) != 1:
        return None
    like = _model_of(draft, op, tensor.shape)
    if dtype == "string" or (sizes := like or tuple(needed_sizes(draft, list(tensor.shape)))) == tensor.shape:
        return None
    draft.edit(
        "value",
        tensor.shape,
        sizes,
        _MADE_LIKE if like else NEEDED,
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
