"""Slices with a written end, which may mean "all but the last few", or "as many as the input has"."""

from __future__ import annotations

from jupyter_varshape.graph.nodes import Node
from jupyter_varshape.rewrite.reshaping.building import Builder, in_place_of
from jupyter_varshape.rewrite.reshaping.draft import Draft, proposer, values_of
from jupyter_varshape.rewrite.reshaping.filling import NEEDED
from jupyter_varshape.rewrite.reshaping.unrolled import IN_TURN
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import Result
from jupyter_varshape.rules.slicing import slice_items, strided_slice
from jupyter_varshape.rules.tensor import DATA, WEIGHTS
from jupyter_varshape.symbolic.expr import Dim, Expr

_SHORTEST_AXIS = 3  # on a shorter one, every index is near both ends


def _is_of_sizes(draft: Draft, op: Op) -> bool:
    tensor = op.tensors[0]
    is_shape = not tensor.depends & DATA and "int" in op.attr("T") and len(tensor.shape or ()) == 1
    return not draft.subject.declared.freed or tensor.shape is None or (is_shape and tensor.value is not None)


def _is_stored(draft: Draft, op: Op) -> bool:
    """What was computed, such as a ramp from -1 to 1, is not made shorter by taking its start."""
    source = draft.subject.source(op.node, 0)
    while source.op in ("Identity", "Cast", "ExpandDims", "Reshape"):
        source = draft.subject.source(source, 0)
    return source.op == "Const" or op.tensors[0].depends == WEIGHTS


def _length(draft: Draft, op: Op, place: int, size: Dim, begin: Dim, length: Dim) -> Dim:
    if not isinstance(begin, int) or not isinstance(length, int) or begin < 0 or length < 1:
        return length
    if (saved := draft.saved_number(size)) is None:
        is_table = _is_stored(draft, op) and isinstance(size, int) and 1 < length <= size - begin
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
    draft.doubts.pop(draft.layer, None)
    draft.pin(0, [axis], IN_TURN)
    op.require_equal(size, saved)
    return False


@proposer("Slice StridedSlice", first=True)
def centre_crop(draft: Draft, op: Op) -> Result | None:
    """Only its name tells a crop that keeps its size from one that keeps its margins."""
    shape = op.tensors[0].shape or ()
    if "center_crop" not in op.node.name or not op.tensors[0].depends & DATA or not draft.varies(*shape):
        return None
    saved = tuple(map(draft.at_saved, shape))
    if op.node.op == "Slice":
        pairs = zip(values_of(op, 1), values_of(op, 2), strict=False)
        items = [slice(begin, None if length == -1 else begin + length, 1) for begin, length in pairs]
    else:
        items = slice_items(op, len(shape))
    if len(items) != len(shape) or not all(isinstance(item, slice) and item.step == 1 for item in items):
        return None
    begins, lengths = list[Dim](), list[Dim]()
    for item, size, was in zip(items, shape, saved, strict=True):
        begin = item.start or 0
        length = (was if item.stop is None else item.stop) - begin
        if isinstance(begin, Expr) or begin != (was - length) // 2:
            return None
        lengths.append(size if item.stop is None or size in draft.subject.declared.batch else length)
        begins.append((size - lengths[-1]) // 2)

    def build(builder: Builder, node: Node) -> Node:
        bounds = map(builder.sizes, (begins, lengths))
        return in_place_of(node, "Slice", node.inputs[0], *bounds, T=node.attr("T"), Index="int32")

    draft.edit("centre", tuple(map(draft.at_saved, begins)), tuple(begins), "it crops the centre", build)
    return tuple(lengths)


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
