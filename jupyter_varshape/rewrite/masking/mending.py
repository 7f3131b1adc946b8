"""The nodes that meet each need of an op."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise, takewhile
from math import gcd, inf, prod
from typing import Any

import numpy as np

from jupyter_varshape.graph.nodes import Node, Ref
from jupyter_varshape.rewrite.building import with_input
from jupyter_varshape.rewrite.masking.needs import FILLERS, MOVES, Close, DeclinedError, Fill, Trim
from jupyter_varshape.rewrite.masking.rows import Batched, Rows
from jupyter_varshape.rules.maps import AxisMap, Picked, Resampled, Same, Strided, Window
from jupyter_varshape.rules.origin import Reading
from jupyter_varshape.rules.tensor import Shape
from jupyter_varshape.symbolic import reals
from jupyter_varshape.symbolic.conditions import Truth, all_of, at_least, choose, less
from jupyter_varshape.symbolic.expr import Dim, maximum, minimum, product


def filled(rows: Rows, node: Node, need: Fill, x: Batched, new: Shape) -> tuple[Node, Ref | None]:
    """The node on the filled operand, and what its result is to be divided by, if anything."""
    inside: dict[int, Truth] = {}
    if need.filler == "uncounted":  # the op is to make the same of the mask as of the operand
        sliding = (axis for axis, along in enumerate(need.maps) if isinstance(along, Strided | Resampled))
        inside = {axis: at_least(x.shape[axis], rows.position(x.shape[axis])) for axis in sliding}
    for axis in need.axes:
        if window := need.windows.get(axis):
            padded = (new[axis] - 1) * window.stride + window.span
            index = rows.position(padded) - rows.true(window.before)
            x, inside[axis] = _looked_up(rows, x, axis, index, padded, window.edge)
        else:
            inside[axis] = less(rows.position(x.shape[axis]), rows.true(x.shape[axis]))
    node, mask = node.changed(padding="VALID") if need.windows else node, rows.mask(inside, x)
    changed = with_input(node, need.operand, _selected(rows, node, mask, x.ref, need.filler))
    if need.filler != "uncounted":
        return changed, None
    return changed, twin(rows, with_input(node, need.operand, rows.cast(mask, rows.dtype(x.ref))))


def twin(rows: Rows, node: Node) -> Ref:
    """The same op under a new name."""
    name, _ = rows.add("NoOp")
    rows.nodes[name] = replace(node, name=name, origin=None)
    return name, 0


def _selected(rows: Rows, node: Node, mask: Ref, ref: Ref, filler: str) -> Ref:
    """A product with the mask would not do, as garbage may be infinite."""
    dtype = rows.dtype(ref)
    if filler == "value":
        return rows.apply("SelectV2", mask, ref, node.inputs[-1])
    if not dtype.startswith(("float", "int", "uint", "bool", "complex")):
        raise DeclinedError(node, f"works on {dtype}")
    values: dict[str, Any] = {"zeros": 0, "uncounted": 0, "ones": 1, "lowest": -inf, "highest": inf}
    if "int" in dtype:
        values |= {"lowest": np.iinfo(dtype).min, "highest": np.iinfo(dtype).max}
    return rows.apply("SelectV2", mask, ref, rows.constant(values[filler], dtype))


def _looked_up(rows: Rows, x: Batched, axis: int, index: Dim, made: Dim, edge: str) -> tuple[Batched, Truth]:
    """The positions at `index`, and where they exist. Past the true ends they are as the `edge` has them."""
    length = rows.true(x.shape[axis])
    if edge == "wrap":
        index %= length
    elif edge not in FILLERS:
        turn = int(edge == "symmetric")
        index = minimum(maximum(index, -turn - index), 2 * (length - 1) + turn - index)
    inside = all_of([at_least(index, 0), less(index, length)])
    return rows.taken(x, axis, _clipped(index, x.shape[axis]), made), inside


def _clipped(index: Dim, length: Dim) -> Dim:
    return maximum(minimum(index, length - 1), 0)


def copied(rows: Rows, node: Node, maps: Sequence[AxisMap], x: Batched, new: Shape) -> Ref:
    for axis, along in enumerate(maps):
        if isinstance(along, Picked):
            x, _ = _looked_up(rows, x, axis, rows.true(along.index), 1, "zeros")
        elif isinstance(along, Window):
            made = new[axis if along.to is None else along.to] * along.size
            j = rows.position(made)
            index = j // along.size * along.stride + j % along.size * along.dilation - rows.true(along.before)
            x, inside = _looked_up(rows, x, axis, index, made, along.edge)
            if along.edge in FILLERS and along.stride > 0 and inside is not True:
                x = x._replace(ref=_selected(rows, node, rows.mask({axis: inside}, x), x.ref, along.edge))
        elif not isinstance(along, Same):
            raise DeclinedError(node, MOVES)
    return rows.reshaped(x.ref, new)


def trimmed(rows: Rows, node: Node, need: Trim, sizes: Reading, old: Shape, result: Batched) -> Ref:
    """`sizes` is of the operand that lists the result's lengths. The op first makes all that it can reach."""
    whole = list(result.shape)
    for axis, along in need.spreads.items():
        whole[axis] = old[axis] * along.stride + maximum(along.span - along.stride, 0)
    node = rows.with_values(node.changed(padding="VALID"), sizes.operand, [whole[at] for at in sizes.gives])
    x = Batched(twin(rows, node), tuple(whole), result.items)
    for axis, along in need.spreads.items():
        made = result.shape[axis]
        x, _ = _looked_up(rows, x, axis, rows.position(made) + rows.true(along.before), made, "zeros")
    return x.ref


def resized(rows: Rows, node: Node, maps: Sequence[AxisMap], x: Batched, new: Shape) -> Ref:
    """One axis after the other, with the kernels' own arithmetic in float32."""
    x = x._replace(ref=rows.cast(x.ref, node.dtype()))
    for axis, along in enumerate(maps):
        if isinstance(along, Resampled):
            length, made = rows.true(x.shape[axis]), new[axis]
            lands = _landing(along, rows.position(made), length, rows.true(made))
            lower = reals.to_integer(floor := reals.compute("floor", "float32", lands))
            first = rows.taken(x, axis, _clipped(lower, length), made)
            if along.radius:
                second = rows.taken(x, axis, _clipped(lower + 1, length), made)
                share = rows.spread(reals.compute("subtract", "float32", lands, floor), first, axis)
                step = rows.apply("Mul", rows.apply("Sub", second.ref, first.ref), share)
                first = first._replace(ref=rows.apply("AddV2", first.ref, step))
            x = first
    return x.ref


def _landing(along: Resampled, position: Dim, length: Dim, made: Dim) -> Any:
    """Its floor is the position to take, or the first of two."""
    corners, half = int(along.convention == "corners"), 0.5 * (along.convention == "half pixel")
    # In float64, since the optimiser would divide by a constant in a way that rounds otherwise.
    scale = reals.compute("divide", "float64", length - corners, maximum(made - corners, 1))
    lands = reals.compute("multiply", "float32", reals.compute("add", "float32", position, half), scale)
    return reals.compute("add", "float32", lands, -half if along.radius else 0.5 * corners)


def closed(rows: Rows, need: Close, joined: Batched) -> Ref:
    length = joined.shape[need.axis]
    index: Dim = rows.position(length)
    gaps = [(rows.true(start), start - rows.true(start)) for start in need.starts]
    steps = pairwise([(0, 0), *gaps])
    index += sum(choose(at_least(index, start), gap - earlier, 0) for (_, earlier), (start, gap) in steps)
    return rows.taken(joined, need.axis, _clipped(index, length), length).ref


def regrouped(rows: Rows, x: Batched, old: Shape, new: Shape) -> Ref:
    """Item by item, from the shape `old` that each has to `new`."""
    shared = len(list(takewhile(lambda pair: pair[0] == pair[1], zip(old, new, strict=False))))
    outer, old, new = product(old[:shared]), old[shared:], new[shared:]
    inner = gcd(*(prod(takewhile(lambda each: type(each) is int, reversed(each))) for each in (old, new)))  # type: ignore[arg-type]
    old, new = _without(old, inner), _without(new, inner)
    count = product(new)
    true_old, true_new = (tuple(map(rows.true, each)) for each in (old, new))
    index = _respelled(_respelled(rows.position(count), new, true_new), true_old, old)
    return rows.taken(rows.by_item(x, (outer, count, inner)), 2, _clipped(index, count), count).ref


def _without(shape: Shape, inner: int) -> Shape:
    """Less a factor of the numbers that it ends in."""
    numbers = list(takewhile(lambda each: type(each) is int, reversed(shape)))
    return (*shape[: len(shape) - len(numbers)], product(numbers) // inner)


def _respelled(index: Dim, shape: Shape, other: Shape) -> Dim:
    """The flat index in `other` of what has this flat index in `shape`."""
    found: Dim = 0
    scale: Dim = 1
    for length, wanted in zip(shape[:0:-1], other[:0:-1], strict=True):
        found, index, scale = found + index % length * scale, index // length, scale * wanted
    return found + index * scale
