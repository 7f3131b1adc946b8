"""Slices with written bounds, which may count from the end, be a share of the axis, or match another one."""

from __future__ import annotations

from typing import TypeAlias

from jupyter_varshape.graph.nodes import Node
from jupyter_varshape.rewrite.building import Builder, in_place_of
from jupyter_varshape.rewrite.reshaping.draft import Draft, Reading, proposer, values_of
from jupyter_varshape.rewrite.reshaping.filling import NEEDED
from jupyter_varshape.rewrite.reshaping.formulas import as_fraction
from jupyter_varshape.rewrite.reshaping.unrolled import IN_TURN
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import Result
from jupyter_varshape.rules.slicing import slice_items, strided_slice
from jupyter_varshape.rules.tensor import DATA, WEIGHTS
from jupyter_varshape.symbolic.expr import Dim, Expr
from jupyter_varshape.symbolic.terms import symbols_of

_Bounds: TypeAlias = "tuple[Dim | None, Dim | None]"
_CENTRE = "centre"
_SHORTEST_AXIS = 3  # on a shorter one, every index is near both ends


def _is_of_sizes(draft: Draft, op: Op) -> bool:
    tensor = op.tensors[0]
    is_shape = not tensor.depends & DATA and "int" in op.attr("T") and len(tensor.shape or ()) == 1
    return (
        not draft.original.declared.freed or tensor.shape is None or (is_shape and tensor.value is not None)
    )


def _is_stored(draft: Draft, op: Op) -> bool:
    """What was computed, such as a ramp from -1 to 1, is not made shorter by taking its start."""
    source = draft.original.source(op.node, 0)
    while source.op in ("Identity", "Cast", "ExpandDims", "Reshape"):
        source = draft.original.source(source, 0)
    return source.op == "Const" or op.tensors[0].depends == WEIGHTS


def _from_the_end(bound: Dim | None, size: Dim, saved: int) -> Dim | None:
    is_far = isinstance(bound, int) and (2 * saved >= 2 * bound > saved >= _SHORTEST_AXIS or bound == saved)
    return size - saved + bound if is_far else bound  # type: ignore[operator]


def _as_a_share(bound: Dim | None, size: Dim, saved: int) -> Dim | None:
    """A 0 is no share, but of an axis of 1."""
    if not isinstance(bound, int) or (not bound and saved > 1):
        return bound
    share = size if abs(bound) == saved else as_fraction(abs(bound), size, saved)
    return bound if share is None else -share if bound < 0 else share


def _readings(bounds: _Bounds, size: Dim, saved: int) -> list[Reading[_Bounds]]:
    begin, end = bounds
    found: dict[str, _Bounds] = {
        "margins": (begin, _from_the_end(end, size, saved)),
        "share": (_as_a_share(begin, size, saved), _as_a_share(end, size, saved)),
        "end": (_from_the_end(begin, size, saved), _from_the_end(end, size, saved)),
    }
    if isinstance(begin, int) and isinstance(end, int) and 0 < begin == (saved - end + begin) // 2:
        found[_CENTRE] = (start := (size - end + begin) // 2), start + end - begin
    names = {meaning: name for name, meaning in reversed(found.items()) if meaning != bounds}
    return [Reading(name, _span(each), each) for name, each in found.items() if names.get(each) == name]


def _span(bounds: _Bounds) -> str:
    return f"{bounds[0] or 0} to {'the end' if bounds[1] is None else bounds[1]}"


def _bounds(draft: Draft, op: Op, place: int, size: Dim, bounds: _Bounds, step: int = 1) -> _Bounds:
    """Of one axis. None stands for a bound that was left out."""
    begin, end = bounds
    first = begin or 0
    length = (
        end - first
        if step == 1 and isinstance(first, int) and isinstance(end, int) and 0 <= first < end
        else 0
    )
    if (saved := draft.saved_number(size)) is None:
        is_table = _is_stored(draft, op) and isinstance(size, int) and 1 < length <= size - first
        return (begin, first + (draft.need(place, length, one_axis=True) or length)) if is_table else bounds
    if saved == 1 and size in draft.original.declared.batch:
        # To take the first of one sample would have been pointless.
        return (begin, size) if end == length == 1 else bounds
    readings = _readings(bounds, size, saved) if draft.can_compute([size]) else []
    if draft.original.source(op.node, 0).op == "Pad" and bounds == (1, None):
        readings = []  # a shift by one
    if length and end <= saved and (need := draft.need(place, length, bool(readings))) is not None:  # type: ignore[operator]
        bounds = begin, first + need
        starts = [(name, start) for name, _, (start, _) in readings if start != begin and start is not None]
        if need != length:  # a part that grows can only start at a share
            starts = [(name, start) for name, start in starts if name == "share"]
        readings = [
            Reading(name, _span((start, start + need)), (start, start + need)) for name, start in starts
        ]
    doubt = f"it takes {_span((begin, end))} of {size} = {saved}"
    return (
        draft.choose(doubt, f"always {_span(bounds)}", readings)
        if readings and draft.is_settled(size)
        else None
    ) or bounds


def _index(draft: Draft, op: Op, axis: int, index: int) -> Dim:
    shape = op.input(0).shape
    if not (saved := draft.saved_number(size := shape[axis])) or not draft.is_settled(size):
        return index
    topic = op.node.inputs[0], axis
    picked = draft.clues.picked.setdefault(topic, set())
    picked.add(index)
    if picked.issuperset(range(saved)):
        # A Python loop has left one copy of its body per position. Further positions would be dropped unseen.
        draft.withdraw(topic)
        draft.pin(0, [axis], IN_TURN)
        op.require_equal(size, saved)
        return index
    readings: list[Reading[Dim]] = []
    if index + 1 == saved:
        readings.append(Reading("end", "always the last", -1))
    if index not in (0, -1) and (share := _as_a_share(index, size, saved)) != index:
        readings.append(Reading("share", f"index {share}", share or 0))
    if index + 1 < saved and _from_the_end(index, size, saved) != index:
        readings.append(Reading("end", f"always {index - saved}, from the end", index - saved))
    doubt = f"it takes index {index} of {size} = {saved}"
    return (draft.choose(doubt, f"always {index}", readings, topic) if readings else None) or index


def _doubt_step(draft: Draft, size: Dim, step: int) -> None:
    if abs(step) == 1 or not (saved := draft.saved_number(size)) or not draft.is_settled(size):
        return
    doubt = f"it takes steps of {step}, which was also {(share := _as_a_share(step, size, saved))}"
    if share != step and draft.ask(doubt, f"always steps of {step}", f"{size} stays {saved}"):
        draft.hold(symbols_of(size), "adapted: its step is for this size")


@proposer("Slice StridedSlice", first=True)
def centre_crop(draft: Draft, op: Op) -> Result | None:
    """Only its class, or the user, tells a crop that keeps its size from one that keeps its margins."""
    shape = op.tensors[0].shape or ()
    if not op.tensors[0].depends & DATA or not draft.varies(*shape):
        return None
    if draft.reading != _CENTRE and (draft.reading is not None or draft.layer_class != "CenterCrop"):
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
        lengths.append(size if item.stop is None or size in draft.original.declared.batch else length)
        begins.append((size - lengths[-1]) // 2)

    def build(builder: Builder, node: Node) -> Node:
        bounds = map(builder.sizes, (begins, lengths))
        return in_place_of(node, "Slice", node.inputs[0], *bounds, T=node.attr("T"), Index="int32")

    draft.may_adapt()
    draft.edit("centre", tuple(map(draft.at_saved, begins)), tuple(begins), "it crops the centre", build)
    return tuple(lengths)


def _reason(draft: Draft) -> str:
    return "adapted: its bounds follow the size" if draft.reading is not None else NEEDED


@proposer("Slice")
def slice_size(draft: Draft, op: Op) -> None:
    begins, lengths, shape = values_of(op, 1), values_of(op, 2), op.tensors[0].shape or ()
    if _is_of_sizes(draft, op) or not len(begins) == len(lengths) == len(shape):
        return
    for place, (size, begin, length) in enumerate(zip(shape, begins, lengths, strict=True)):
        first, end = _bounds(
            draft, op, place, size, (begin or None, None if length == -1 else begin + length)
        )
        begins[place], lengths[place] = first or 0, -1 if end is None else end - (first or 0)
    draft.set_input(1, begins, _reason(draft))
    draft.set_input(2, lengths, _reason(draft))


@proposer("StridedSlice")
def slice_bounds(draft: Draft, op: Op) -> Result | None:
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
        if isinstance(item, slice):
            _doubt_step(draft, size, item.step)
            begin, end = _bounds(draft, op, place, size, (item.start, item.stop), item.step)
            if end is not None and not draft.is_settled(end):
                holes[sum(each is None or isinstance(each, slice) for each in items[:at])] = end - (
                    begin or 0
                )
            else:
                begins[place] = begins[place] if begin is None else begin
                ends[place] = ends[place] if end is None else end
        elif isinstance(item, int) and (index := _index(draft, op, axis, item)) != item:
            begins[place], ends[place] = index, index + 1
    draft.set_input(1, begins, _reason(draft))
    draft.set_input(2, ends, _reason(draft))
    if not holes:
        return None
    return op.result(tuple(holes.get(axis, size) for axis, size in enumerate(strided_slice(op).shape or ())))
