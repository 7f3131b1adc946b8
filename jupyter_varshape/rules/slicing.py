"""Ops that take a regular part of a tensor."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from jupyter_varshape.rules.bounds import require_lengths
from jupyter_varshape.rules.maps import (
    SAME,
    Across,
    AxisMap,
    Picked,
    Window,
    kept,
)
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import Result, shape_rule
from jupyter_varshape.rules.tensor import Shape, Tensor
from jupyter_varshape.symbolic.conditions import all_of, any_of, at_least, choose, equal, less
from jupyter_varshape.symbolic.expr import Dim, Expr, ceil_div, origins


def part(op: Op, shape: Shape, index: Any, operand: int = 0) -> Tensor:
    """Some of an operand's elements. `index` is None if it is not known which."""
    source = op.tensors[operand]
    if source.opaque:
        return op.result(shape)
    if index is not None and source.value is not None:
        return op.result(shape, source.value[index])
    before, after = ([size for size in each or () if size != 1] for each in (source.shape, shape))
    is_whole = before == after and "Gather" not in op.node.op
    return op.result(
        shape, extent=source.extent and (source.extent.shuffled() if is_whole else source.extent.of_a_part())
    )


def _wrapped(op: Op, index: Dim, size: Dim) -> Dim:
    return index if op.facts.knows(at_least(index, 0)) else choose(less(index, 0), index + size, index)


def _sliced(op: Op, size: Dim, item: slice, to: int) -> tuple[Dim, Window | None]:
    begin, end, step = item.start, item.stop, item.step
    if "data" in origins(begin) | origins(end):
        return op.data_size(), None
    if step > 0:
        first = 0 if begin is None else op.larger(_wrapped(op, begin, size), 0)
        stop = size if end is None else op.smaller(_wrapped(op, end, size), size)
        span = stop - first
    else:
        first = size - 1 if begin is None else op.smaller(_wrapped(op, begin, size), size - 1)
        span = first - (-1 if end is None else op.larger(_wrapped(op, end, size), -1))
    length = size if span == size and abs(step) == 1 else op.length(ceil_div(span, abs(step)))
    return length, Window(stride=step, before=-first, spare=span - size + abs(step) - 1, to=to)


def slice_items(op: Op, rank: int) -> list[Any]:
    """A StridedSlice's masks as a NumPy index without an ellipsis, whose bounds may be formulas."""
    names = ("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask")
    masks = [op.attr(name) for name in names]
    items: list[Any] = []
    entries = zip(op.input(1).ints(), op.input(2).ints(), op.input(3).constants(), strict=True)
    for place, (begin, end, step) in enumerate(entries):
        from_start, to_end, ellipsis, new, shrink = (mask >> place & 1 for mask in masks)
        whole = slice(None if from_start else begin, None if to_end else end, step)
        items.append(... if ellipsis else None if new else begin if shrink else whole)
    rest = rank - sum(item is not None and item is not ... for item in items)
    if rest < 0:
        op.fail("it indexes more axes than the {0} that it gets", rank)
    at = next((place for place, item in enumerate(items) if item is ...), len(items))
    return [*items[:at], *[slice(None, None, 1)] * rest, *items[at + 1 :]]


@shape_rule("StridedSlice")
def strided_slice(op: Op) -> Tensor:
    shape = op.input(0).shape
    sizes, fixed = iter(shape), True
    out: list[Dim] = []
    maps: list[AxisMap | None] = []
    for item in (items := slice_items(op, len(shape))):
        if item is None:
            out.append(1)
        elif isinstance(item, slice):
            length, window = _sliced(op, next(sizes), item, len(out))
            out.append(length)
            maps.append(window)
            fixed &= not isinstance(item.start, Expr) and not isinstance(item.stop, Expr)
        else:
            size = next(sizes)
            inside = all_of([at_least(item, -size), less(item, size)])
            op.require(inside, "it takes index {1} of a {noun} of {0}", size, item, cause="small")
            maps.append(Picked(_wrapped(op, item, size)))
            fixed &= isinstance(item, int)
    op.reads(0, maps, copies=True)
    if op.node.op == "StridedSlice" and all(item in (None, slice(None, None, 1)) for item in items):
        op.gives_view()
    if not fixed and isinstance(items[0], Expr) and 0 not in out and (ramp := op.tensors[0].ramp):
        return op.result(tuple(out), ramp.low + ramp.step * _wrapped(op, items[0], shape[0]))
    return part(op, tuple(out), tuple(items) if fixed else None)


@shape_rule("TensorStridedSliceUpdate")
def strided_update(op: Op) -> Shape:
    region, update = strided_slice(op).shape or (), op.input(4).shape
    op.stated = ()
    op.works_in_place()
    nothing = [equal(size, 0) for size in region]
    for size, given in zip(reversed(region), reversed(update), strict=False):
        fits = any_of([*nothing, equal(size, given), equal(given, 1)])
        op.require(fits, "it writes a {noun} of {0} over one of {1}", given, size)
    return op.input(0).shape


@shape_rule("Slice")
def slice_(op: Op) -> Tensor:
    begins, lengths = op.input(1).ints(), op.input(2).ints()
    out = []
    for size, begin, length in zip(op.input(0).with_rank(len(begins)), begins, lengths, strict=True):
        length = size - begin if op.means_rest(length) else length
        inside = all_of([at_least(begin, 0), at_least(length, 0), at_least(size, begin + length)])
        op.require(inside, "it takes {2} from {1} on, of a {noun} of {0}", size, begin, length, cause="slice")
        out.append(length)
    op.input(2).gives_lengths(range(len(out)))
    op.reads(0, [Window(before=-begin) for begin in begins], copies=True)
    fixed = all(isinstance(each, int) for each in (*begins, *out))
    index = tuple(slice(begin, begin + length) for begin, length in zip(begins, out, strict=True))
    return part(op, tuple(out), index if fixed else None)


def _along(rank: int, maps: Mapping[int, AxisMap]) -> list[AxisMap]:
    return [maps.get(axis, SAME) for axis in range(rank)]


def _pieces(op: Op, axis: int, lengths: list[Dim], operand: int = 0) -> list[Tensor]:
    shape, start, pieces = op.input(operand).shape, 0, []
    for output, length in enumerate(lengths):
        op.reads(operand, _along(len(shape), {axis: Window(before=-start)}), output, copies=True)
        index = (*[slice(None)] * axis, slice(start, start + length))
        start += length  # type: ignore[assignment]
        pieces.append(
            part(
                op,
                (*shape[:axis], length, *shape[axis + 1 :]),
                index if type(start) is int else None,
                operand,
            )
        )
    return pieces


@shape_rule("Split")
def split(op: Op) -> Result:
    shape, count = op.input(1).shape, op.attr("num_split")
    axis = op.input(0).axis(len(shape))
    op.require_divisible(shape[axis], count)
    return _pieces(op, axis, [shape[axis] // count] * count, 1)


@shape_rule("SplitV")
def split_unevenly(op: Op) -> Result:
    shape, lengths = op.input(0).shape, op.input(1).ints()
    axis = op.input(2).axis(len(shape))
    given = sum(length for length in lengths if length != -1)
    if -1 in lengths:
        lengths[lengths.index(-1)] = shape[axis] - given
    else:
        op.require_equal(shape[axis], given, "it splits a {noun} of {0} into parts that add up to {1}")
    op.require(
        all_of(at_least(each, 0) for each in lengths), "it makes parts of {0}", tuple(lengths), cause="small"
    )
    return _pieces(op, axis, lengths)


@shape_rule("Unpack")
def unpack(op: Op) -> Result:
    shape, count = op.input(0).with_rank_at_least(1), op.attr("num")
    axis = op.attr("axis") % len(shape)
    op.require_equal(shape[axis], count, "it gets a {noun} of {0}, and is unrolled for {1}", cause="constant")
    rest = (*shape[:axis], *shape[axis + 1 :])
    for place in range(count):
        op.reads(0, [*[SAME] * axis, Picked(place), *kept(range(axis, len(rest)))], place, copies=True)
    return [part(op, rest, (*[slice(None)] * axis, place)) for place in range(count)]


@shape_rule("ReverseV2")
def reverse(op: Op) -> Tensor:
    shape = op.input(0).shape
    axes = op.input(1).axes(len(shape))
    flips = {axis: Window(stride=-1, before=1 - shape[axis]) for axis in axes}
    op.reads(0, _along(len(shape), flips), copies=True)
    return op.moved(shape, lambda value: np.flip(value, tuple(axes)))


@shape_rule("Roll")
def roll(op: Op) -> Tensor:
    shape = op.input(0).with_rank_at_least(1)
    if all(each.value is not None for each in op.tensors[1:]):
        shifts: dict[int, Dim] = {}
        for axis, shift in zip(op.input(2).axes(len(shape)), op.input(1).ints(), strict=True):
            shifts[axis] = shifts.get(axis, 0) + shift
        turns = {axis: Window(before=shift, edge="wrap") for axis, shift in shifts.items()}
        op.reads(0, _along(len(shape), turns), copies=True)
    return part(op, shape, None)


@shape_rule("ReverseSequence")
def reverse_sequence(op: Op) -> Shape:
    shape = op.input(0).shape
    op.require_equal(shape[op.attr("batch_dim")], op.input(1).length)
    require_lengths(op, op.tensors[1], shape[op.attr("seq_dim")])
    op.reads(0, _along(len(shape), {op.attr("seq_dim") % len(shape): Across()}))
    op.reads(1, kept([op.attr("batch_dim") % len(shape)]))
    return shape
