"""Ops that read or write at indices."""

from functools import reduce
from math import inf

import numpy as np

from jupyter_varshape.rules.bounds import require_in_range, require_inside, rows_for
from jupyter_varshape.rules.data_dependent import count
from jupyter_varshape.rules.maps import (
    SAME,
    AxisMap,
    Indexed,
    Picked,
    Window,
    kept,
)
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import Result, shape_rule
from jupyter_varshape.rules.slicing import part
from jupyter_varshape.rules.sources import read_variable
from jupyter_varshape.rules.tensor import DATA, Extent, Shape, Tensor
from jupyter_varshape.symbolic.expr import product
from jupyter_varshape.symbolic.terms import UndecidedError


@shape_rule("Gather GatherV2 ResourceGather")
def gather(op: Op) -> Tensor:
    if op.node.op == "ResourceGather":
        op.tensors = [read_variable(op), *op.tensors[1:]]
    shape, indices = op.input(0).with_rank_at_least(1), op.input(1).shape
    shared = op.attr("batch_dims", 0)
    shared += len(indices) if shared < 0 else 0
    axis = op.input(2).axis(len(shape)) if op.node.op == "GatherV2" else shared
    batch = op.require_same_shape(shape[:shared], indices[:shared])
    if 0 not in (*shape[:axis], *shape[axis + 1 :], *indices):  # the kernel checks only what it copies
        require_in_range(op, op.tensors[1], shape[axis])
    after = kept(range(axis + len(indices) - shared, len(shape) + len(indices) - shared - 1))
    if not shared and (along := _counting(op.tensors[1], axis)):
        op.input(1).as_measure()
        op.reads(0, [*[SAME] * axis, along, *after], copies=op.node.op != "ResourceGather")
    else:
        is_table = not shared and len(indices) == 1 and not op.tensors[1].depends & DATA
        op.reads(0, [*[SAME] * axis, Indexed() if is_table else None, *after])
        op.reads(1, kept([*range(shared), *range(axis, axis + len(indices) - shared)]))
    chosen = op.tensors[1].value
    rows = shape[axis] if type(shape[axis]) is int else inf
    fixed = (
        not shared and chosen is not None and all(type(at) is int and 0 <= at < rows for at in chosen.flat)
    )
    if not fixed and len(shape) == 1 and (ramp := op.tensors[0].ramp) and (places := op.tensors[1].extent):
        low, high = (ramp.low + ramp.step * place for place in places[:2])
        return op.result(indices, extent=Extent(low, high, places.exact, places.step * ramp.step))
    index = (*[slice(None)] * axis, np.asarray(chosen, int)) if fixed else None
    return part(op, (*batch, *shape[shared:axis], *indices[shared:], *shape[axis + 1 :]), index)


def _counting(indices: Tensor, axis: int) -> AxisMap | None:
    """What indices that count up evenly come to: a position, a slice or, on two axes, frames."""
    if not indices.follows_from_sizes or indices.shape is None:
        return None
    if not indices.shape and indices.is_formula:
        return Picked(indices.value.item())  # type: ignore[union-attr]
    if not 0 < len(indices.shape) <= 2 or (grid := indices.grid) is None:
        return None
    start, steps = grid
    if any(step == 0 and size != 1 for step, size in zip(steps, indices.shape, strict=True)):
        return None
    window = Window(stride=steps[0] or 1, before=-start)
    if len(steps) == 2:
        window.size, window.dilation, window.taps = indices.shape[1], steps[1] or 1, axis + 1
    return window


def _addressed(op: Op, shape: Shape, index: int) -> Shape:
    """The shape of what N-dimensional indices address."""
    *leading, depth = op.input(index).with_rank_at_least(1)
    if not isinstance(depth, int):
        raise UndecidedError("the length of its indices varies")
    require_inside(op, op.tensors[index], shape[:depth])
    return (*leading, *shape[depth:])


@shape_rule("GatherNd ResourceGatherNd")
def gather_nd(op: Op) -> Shape:
    if op.node.op == "ResourceGatherNd":
        op.tensors = [read_variable(op), *op.tensors[1:]]
    op.reads_leading(1, 1)
    return _addressed(op, op.input(0).shape, 1)


@shape_rule("ScatterNd")
def scatter_nd(op: Op) -> Shape:
    shape = op.input(2).as_shape()
    op.require_same_shape(op.input(1).shape, _addressed(op, shape, 0))
    return shape


@shape_rule("TensorScatterUpdate TensorScatterAdd TensorScatterSub TensorScatterMax TensorScatterMin")
def scatter_into(op: Op) -> Tensor:
    shape = op.input(0).shape
    op.require_same_shape(op.input(2).shape, _addressed(op, shape, 1))
    target, indices, updates = (tensor.value for tensor in op.tensors)
    if op.node.op != "TensorScatterUpdate" or target is None or indices is None or updates is None:
        return op.result(shape)
    target = target.copy()
    target[tuple(np.moveaxis(indices.astype(int), -1, 0))] = updates
    return op.result(shape, target)


@shape_rule("UnsortedSegmentSum UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentProd")
def unsorted_segments(op: Op) -> Shape:
    shape, ids = op.input(0).shape, op.input(1).shape
    op.require_same_shape(shape[: len(ids)], ids)
    (rows,) = op.input(2).as_shape()
    require_in_range(op, op.tensors[1], rows, "it adds to segment {0} among {1}", signed=True)
    op.fills_empty_input()
    op.reads(0, [*[None] * len(ids), *kept(range(1, len(shape) - len(ids) + 1))])
    return (rows, *shape[len(ids) :])


@shape_rule("UnravelIndex")
def unravel(op: Op) -> Shape:
    require_in_range(op, op.tensors[0], product(op.input(1).ints()))
    return (op.input(1).length, *op.input(0).shape)


@shape_rule("TopKV2")
def top_k(op: Op) -> Result:
    *leading, size = op.input(0).with_rank_at_least(1)
    (k,) = op.input(1).as_shape()
    op.require_at_least(size, k)
    for output in 0, 1:
        op.reads_leading(0, 1, output)
    return [(*leading, k)] * 2


@shape_rule("NthElement")
def nth_element(op: Op) -> Shape:
    *leading, size = op.input(0).with_rank_at_least(1)
    op.require_at_least(size, op.input(1).integer() + 1)
    op.reads_leading(0, 1)
    return tuple(leading)


@shape_rule("InTopKV2")
def in_top_k(op: Op) -> Shape:
    op.reads(0, [SAME])
    op.reads(1, [SAME])
    return (op.require_equal(op.input(0).with_rank(2)[0], op.input(1).length),)


@shape_rule("UpperBound LowerBound")
def search_sorted(op: Op) -> Shape:
    rows, sought = op.input(1).with_rank(2)
    op.reads(0, [SAME])
    op.reads(1, "pointwise")
    return op.require_equal(op.input(0).with_rank(2)[0], rows), sought


@shape_rule("DynamicStitch ParallelDynamicStitch")
def stitch(op: Op) -> Tensor:
    pairs = list(zip(op.inputs[: op.attr("N")], op.inputs[op.attr("N") :], strict=True))
    rest = pairs[0][1].shape[op.input(0).rank :]
    for indices, values in pairs:
        op.require_same_shape(values.shape, (*indices.shape, *rest))
    needed = [rows for indices, _ in pairs if (rows := rows_for(op, indices.tensor)) is not None]
    shape = (reduce(op.larger, needed) if len(needed) == len(pairs) else count(op), *rest)
    if any(tensor.value is None for tensor in op.tensors):
        return op.result(shape)
    placed: dict[int, object] = {}
    for indices, values in pairs:
        placed.update(zip(indices.constants(), values.elements().reshape(-1, *rest), strict=True))
    return op.result(shape, [placed[index] for index in sorted(placed)] if len(placed) == shape[0] else None)
