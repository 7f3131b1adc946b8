"""Ops that read or write at indices."""

import numpy as np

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
from jupyter_varshape.rules.tensor import DATA, SIZES, Extent, Shape, Tensor
from jupyter_varshape.symbolic.conditions import all_of, any_of, at_least, equal, less
from jupyter_varshape.symbolic.expr import Dim, Expr, product
from jupyter_varshape.symbolic.terms import UndecidedError


def require_in_range(op: Op, indices: Tensor, rows: Dim) -> None:
    """Indices that come from the data are the data's affair, unless they count positions along it."""
    extent = indices.extent
    counts = extent and (extent.exact or (indices.depends & SIZES and isinstance(rows, int)))
    if indices.depends & DATA and not counts:
        return
    if extent is None:
        if indices.depends & SIZES or isinstance(rows, Expr):
            op.require(equal(product(indices.shape or ()), 0), "its indices are not followed", kind="unknown")
        return
    inside = all_of([at_least(extent.low, 0), less(extent.high, rows)])
    if not op.facts.knows(at_least(product(indices.shape or ()), 1)) and not op.facts.strict:
        inside = any_of([inside, equal(product(indices.shape or ()), 0)])
    if extent.exact:
        cause = "table" if isinstance(rows, int) else "small"
        op.require(inside, "it looks up position {0} among {1}", extent.high, rows, cause=cause)
    else:
        op.require(inside, "it may look up position {0} among {1}", extent.high, rows, kind="unknown")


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
    fixed = not shared and chosen is not None and all(type(each) is int for each in chosen.flat)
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
    indices = op.tensors[index]
    if depth == 1:
        require_in_range(op, indices, shape[0])
    elif indices.value is not None:
        for axis, column in enumerate(indices.value.reshape(-1, depth).T):
            for each in column:
                inside = all_of([at_least(each, 0), less(each, shape[axis])])
                op.require(inside, "it looks up position {0} among {1}", each, shape[axis], cause="small")
    elif not indices.depends & DATA and (
        indices.depends & SIZES or any(type(s) is Expr for s in shape[:depth])
    ):
        extent = indices.extent
        inside = bool(extent) and all_of(less(extent.high, size) for size in shape[:depth])  # type: ignore[union-attr]
        op.require(inside, "its indices are not followed", kind="unknown")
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
    return (*op.input(2).as_shape(), *shape[len(ids) :])


@shape_rule("UnravelIndex")
def unravel(op: Op) -> Shape:
    require_in_range(op, op.tensors[0], product(op.input(1).ints()))
    return (op.input(1).length, *op.input(0).shape)


@shape_rule("TopKV2")
def top_k(op: Op) -> Result:
    *leading, size = op.input(0).with_rank_at_least(1)
    (count,) = op.input(1).as_shape()
    op.require_at_least(size, count)
    for output in 0, 1:
        op.reads_leading(0, 1, output)
    return [(*leading, count)] * 2


@shape_rule("NthElement")
def nth_element(op: Op) -> Shape:
    *leading, size = op.input(0).with_rank_at_least(1)
    op.require_at_least(size, op.input(1).integer() + 1)
    op.reads_leading(0, 1)
    return tuple(leading)


@shape_rule("InTopKV2")
def in_top_k(op: Op) -> Shape:
    return (op.require_equal(op.input(0).with_rank(2)[0], op.input(1).length),)


@shape_rule("UpperBound LowerBound")
def search_sorted(op: Op) -> Shape:
    rows, count = op.input(1).with_rank(2)
    return op.require_equal(op.input(0).with_rank(2)[0], rows), count


@shape_rule("DynamicStitch ParallelDynamicStitch")
def stitch(op: Op) -> Tensor:
    count = op.attr("N")
    rest = op.input(count).shape[op.input(0).rank :]
    if any(tensor.value is None for tensor in op.tensors):
        return op.result(
            (op.data_size() if op.depends & DATA else op.unknown_size("its indices are lost"), *rest)
        )
    rows: dict[int, object] = {}
    for indices, values in zip(op.inputs[:count], op.inputs[count:], strict=True):
        rows.update(zip(indices.constants(), values.elements().reshape(-1, *rest), strict=True))
    return op.result((len(rows), *rest), [rows[index] for index in range(len(rows))])
