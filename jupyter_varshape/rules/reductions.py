"""Ops that work along axes."""

from functools import reduce
from itertools import groupby, product

import numpy as np

from jupyter_varshape.rules.arithmetic import function_of
from jupyter_varshape.rules.bounds import require_in_range
from jupyter_varshape.rules.broadcasting import broadcast
from jupyter_varshape.rules.maps import (
    SAME,
    Across,
    Aligned,
    Reduced,
    Same,
)
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import Result, shape_rule
from jupyter_varshape.rules.tensor import SIZES, WEIGHTS, Extent, Shape, Tensor, is_small
from jupyter_varshape.symbolic.expr import lowest, minimum

_STEPS = {
    "Sum": ("Add", 0), "Prod": ("Mul", 1), "Max": ("Maximum", None), "Min": ("Minimum", None),
    "All": ("LogicalAnd", True), "Any": ("LogicalOr", False),
}  # fmt: skip


def reduced(op: Op) -> Shape:
    shape = op.input(0).shape
    axes, keep = op.input(1).axes(len(shape)), op.attr("keep_dims", False)
    places = iter(range(len(shape) - len(set(axes))))
    op.fills_empty_input()
    along = Reduced(op.node.op.lower())
    op.reads(
        0, [along if at in axes else SAME if keep else Same(to=next(places)) for at in range(len(shape))]
    )
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape) if keep or axis not in axes)


def _note_transpose(op: Op) -> None:
    """Where kept and reduced axes take turns more than twice, the kernel first sorts them, in a copy."""
    if len(shape := op.input(0).shape) > 3:
        axes = op.input(1).axes(len(shape))
        runs = len(list(groupby(at in axes for at, size in enumerate(shape) if at and size != 1)))
        if runs > 2:  # the first axis is mostly a batch, which takes a turn unless it is 1
            op.needs_scratch(1 if runs > 3 else minimum(shape[0] - 1, 1), *shape)


@shape_rule("Sum Prod Max Min Mean All Any EuclideanNorm ReduceJoin")
def reduction(op: Op) -> Tensor:
    shape = reduced(op)
    _note_transpose(op)
    if op.depends & WEIGHTS or not is_small(shape):
        return op.result(shape)
    source = op.tensors[0]
    name, start = _STEPS.get(op.node.op, ("", None))
    if source.value is None or (step := function_of(name, op.attr("T", "bool"))) is None:
        extent = source.extent if name in ("Maximum", "Minimum") and not shape else None
        return op.result(
            shape, extent[name == "Maximum"] if extent and extent.exact and "int" in op.attr("T") else None
        )
    axes = op.input(1).axes(source.value.ndim)
    if not source.value.size:
        return op.result(shape, None if start is None else np.full(shape, start))
    moved = np.moveaxis(source.value, axes, range(len(axes)))
    columns = moved.reshape(-1, int(np.prod(moved.shape[len(axes) :]))).T
    return op.result(shape, [reduce(step, column) for column in columns])


@shape_rule("ArgMax ArgMin")
def arg_extreme(op: Op) -> Shape:
    shape = op.input(0).shape
    op.require_at_least(shape[op.input(1).axis(len(shape))], 1)
    return reduced(op)


@shape_rule("Cumsum Cumprod CumulativeLogsumexp")
def scan(op: Op) -> Tensor:
    shape, value = op.input(0).shape, op.tensors[0].value
    axis = op.input(1).axis(len(shape))
    along = Across("later" if op.attr("reverse") else "earlier", op.node.op.lower())
    op.reads(0, [along if at == axis else SAME for at in range(len(shape))])
    op.needs_scratch(*shape)
    if op.node.op != "Cumsum" or op.tensors[0].opaque or "int" not in op.attr("T"):
        return op.result(shape)
    if value is None:
        each, skipped = op.tensors[0].extent, op.attr("exclusive")
        if each is None or lowest(each.low) < 0:
            return op.result(shape)
        exact = each.low == each.high
        reach = Extent(each.low * (1 - skipped), each.high * (shape[axis] - skipped), exact)
        return Tensor(shape, op.depends | SIZES, extent=reach)
    sums = np.flip(np.flip(value, axis).cumsum(axis), axis) if op.attr("reverse") else value.cumsum(axis)
    return op.result(shape, sums - value if op.attr("exclusive") else sums)


@shape_rule("L2Loss")
def to_scalar(_: Op) -> Shape:
    return ()


@shape_rule("HistogramFixedWidth")
def histogram(op: Op) -> Shape:
    return op.input(2).as_shape()


@shape_rule("SoftmaxCrossEntropyWithLogits")
def cross_entropy(op: Op) -> Result:
    logits = broadcast(op, op.input(0).with_rank(2), op.input(1).shape)
    for output, operand in product([0, 1], repeat=2):
        if op.input(operand).rank == 2:
            op.reads(operand, [Aligned()], output)
    return [logits[:1], logits]


@shape_rule("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(op: Op) -> Result:
    logits = op.input(0).with_rank(2)
    op.require_equal(logits[0], op.input(1).length)
    require_in_range(op, op.tensors[1], logits[1], "it is given the label {0} among {1} classes")
    for output in 0, 1:
        op.reads(0, [SAME], output)
        op.reads(1, [SAME], output)
    return [logits[:1], logits]
