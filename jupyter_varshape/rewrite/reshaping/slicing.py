"""Slices with a written end, which may mean "all but the last few", or "as many as the input has"."""

from __future__ import annotations

from jupyter_varshape.rewrite.reshaping.draft import Draft, proposer, values_of
from jupyter_varshape.rewrite.reshaping.filling import NEEDED
from jupyter_varshape.rewrite.reshaping.unrolled import IN_TURN
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import Result
from jupyter_varshape.rules.slicing import slice_items, strided_slice
from jupyter_varshape.rules.tensor import DATA
from jupyter_varshape.symbolic.expr import Dim

_SHORTEST_AXIS = 3  # on a shorter one, every index is near both ends


def _is_of_sizes(draft: Draft, op: Op) -> bool:
    tensor = op.tensors[0]
    is_shape = not tensor.depends & DATA and "int" in op.attr("T") and len(tensor.shape or ()) == 1
    return not draft.subject.declared.freed or tensor.shape is None or (is_shape and tensor.value is not None)


def _length(draft: Draft, op: Op, place: int, size: Dim, begin: Dim, length: Dim) -> Dim:
    if not isinstance(begin, int) or not isinstance(length, int) or begin < 0 or length < 1:
        return length
    if (saved := draft.saved_number(size)) is None:
        is_table = not op.tensors[0].depends & DATA and isinstance(size, int) and 1 < length <= size - begin
        return (draft.need(place, length, one_axis=True) or length) if is_table else length
    if begin + length > saved:
        return length
    if saved == 1 and size in draft.subject.declared.batch:
        return size  # to take the first of one sample would have been pointless
    is_far = 2 * (begin + length) > saved >= _SHORTEST_AXIS or length == saved
    if (need := draft.need(place, length, doubtful=is_far)) is not None:
        return need
    from_the_end, end = size - saved + length, begin + length
    doubt = f"it takes {begin} to {end} of {size} = {saved}"
    adapts = is_far and draft.ask(doubt, f"always {begin} to {end}", f"{begin} to {begin + from_the_end}")
    return from_the_end if adapts else length


def _means_the_last(draft: Draft, op: Op, axis: int, index: int) -> bool:
    shape = op.input(0).shape
    if not (saved := draft.saved_number(size := shape[axis])) or not draft.is_settled(size):
        return False
    picked = draft.notes.picked.setdefault((op.node.inputs[0], axis), set())
    picked.add(index)
    if not picked.issuperset(range(saved)):
        is_last = index + 1 == saved >= _SHORTEST_AXIS
        return is_last and draft.ask(
            f"it takes index {index} of {size}", f"always {index}", "always the last"
        )
    # A Python loop has left one copy of its body per position. Further positions would be dropped unseen.
    draft.questions.pop(draft.layer, None)
    draft.pin(0, [axis], IN_TURN)
    op.require_equal(size, saved)
    return False


@proposer("Slice")
def slice_size(draft: Draft, op: Op) -> None:
    begins, lengths, shape = values_of(op, 1), values_of(op, 2), op.tensors[0].shape or ()
    if not _is_of_sizes(draft, op) and len(begins) == len(lengths) == len(shape):
        axes = enumerate(zip(shape, begins, lengths, strict=True))
        draft.set_input(2, [_length(draft, op, place, *each) for place, each in axes], NEEDED)


@proposer("StridedSlice")
def slice_end(draft: Draft, op: Op) -> Result | None:
    if _is_of_sizes(draft, op) or not (begins := values_of(op, 1)) or not (ends := values_of(op, 2)):
        return None
    shape = op.input(0).shape
    items = slice_items(op, len(shape))
    ellipsis = (op.attr("ellipsis_mask") or 1 << len(ends)).bit_length() - 1
    holes = {}
    for place in set(range(len(ends))) - {ellipsis}:
        at = place if place < ellipsis else len(items) - len(ends) + place
        if (item := items[at]) is None:
            continue
        size = shape[axis := sum(each is not None for each in items[:at])]
        if not isinstance(item, slice):
            if isinstance(item, int) and _means_the_last(draft, op, axis, item):
                begins[place], ends[place] = -1, 0
        elif item.step == 1 and item.stop is not None:
            begin = item.start or 0
            length = _length(draft, op, place, size, begin, item.stop - begin)
            if draft.is_settled(length):
                ends[place] = begin + length
            else:
                holes[sum(each is None or isinstance(each, slice) for each in items[:at])] = length
    draft.set_input(1, begins, "adapted: it counts from the end")
    draft.set_input(
        2, ends, "adapted: it counts from the end" if draft.layer in draft.subject.adapted else NEEDED
    )
    if not holes:
        return None
    return op.result(tuple(holes.get(axis, size) for axis, size in enumerate(strided_slice(op).shape or ())))
