"""Ops that make a tensor from nothing, from sizes, or from a variable."""

from __future__ import annotations

from math import inf

import numpy as np

from jupyter_varshape.graph.values import SavedShape, shape_of
from jupyter_varshape.rules.maps import (
    kept,
)
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import Result, shape_rule
from jupyter_varshape.rules.tensor import DATA, SIZES, WEIGHTS, Extent, Shape, Tensor, is_small, objects
from jupyter_varshape.symbolic import reals
from jupyter_varshape.symbolic.conditions import all_of, at_least
from jupyter_varshape.symbolic.expr import Dim, ceil_div, lowest, origins, product
from jupyter_varshape.symbolic.terms import UndecidedError


@shape_rule("Const")
def const(op: Op) -> Tensor:
    proto = op.node.proto.attr["value"].tensor
    if (shape := shape_of(proto.tensor_shape)) is None or None in shape:
        raise UndecidedError("its value is damaged, and has no shape")
    return Tensor(shape, proto=proto)  # type: ignore[arg-type]


def _stored(op: Op) -> Tensor:
    shape: SavedShape = op.attr("shape")
    if shape is not None and None in shape:
        shape = tuple(op.unknown_size("a variable's size is not saved") if s is None else s for s in shape)  # type: ignore[misc]
    return Tensor(shape, WEIGHTS)  # type: ignore[arg-type]


@shape_rule("VariableV2 Variable Placeholder")
def variable(op: Op) -> Tensor:
    """A Placeholder that is no input is a tensor that a live model captures."""
    return _stored(op)


@shape_rule("VarHandleOp")
def variable_handle(op: Op) -> Tensor:
    return Tensor((), WEIGHTS, handle=_stored(op))


@shape_rule("ReadVariableOp")
def read_variable(op: Op) -> Tensor:
    stored = op.tensors[0].handle
    if not isinstance(stored, Tensor):
        raise UndecidedError("it reads a variable of unknown shape")
    return stored


@shape_rule("Assign AssignAdd AssignSub AssignVariableOp AssignAddVariableOp AssignSubVariableOp")
def assign(op: Op) -> Result:
    stored, new = op.tensors[0].handle or op.tensors[0], op.input(1).shape
    if op.attr("validate_shape", op.node.op != "AssignVariableOp") and stored.shape is not None:
        op.require_same_shape(new, stored.shape)
    return new


@shape_rule("NoOp PrintV2 ControlTrigger TensorArrayCloseV3")
def no_output(_: Op) -> Result:
    return []


@shape_rule("Assert")
def assertion(op: Op) -> Result:
    test = op.tensors[0]
    if test.value is None:
        if test.depends & SIZES and not test.depends & DATA:
            raise UndecidedError("it asserts something of the sizes that is not followed")
        return []
    holds = all_of(test.value.flat)
    if holds is not False or not op.facts.depends_on_data:
        texts = [each for tensor in op.tensors[1:] if tensor.value is not None for each in tensor.value.flat]
        said = " ".join(text.decode(errors="replace") for text in texts if isinstance(text, bytes))
        op.require(holds, "an assertion in the model does not hold{0}", said and f' ("{said.strip()[:200]}")')
    return []


def _sizes(tensor: Tensor, value: np.ndarray) -> Tensor:
    by_data = DATA if any("data" in origins(size) for size in value.flat) else 0
    return Tensor(value.shape, by_data | SIZES if tensor.depends & (DATA | SIZES) else 0, value)


@shape_rule("Shape ShapeN")
def shape(op: Op) -> Result:
    return [_sizes(each.tensor, objects(each.shape)) for each in op.inputs]


@shape_rule("VariableShape")
def variable_shape(op: Op) -> Tensor:
    return _sizes(op.tensors[0], objects(read_variable(op).shape))


@shape_rule("Size")
def size(op: Op) -> Tensor:
    return _sizes(op.tensors[0], objects(product(op.input(0).shape)))


@shape_rule("Rank")
def rank(op: Op) -> Tensor:
    return Tensor((), 0, objects(op.input(0).rank))


@shape_rule("Fill")
def fill(op: Op) -> Tensor:
    sizes = op.input(0).as_shape()
    op.reads(1, "pointwise", copies=True)
    return op.moved(sizes, lambda element: np.broadcast_to(element, sizes), 1)  # type: ignore[arg-type]


@shape_rule(
    "RandomUniform RandomUniformInt RandomStandardNormal TruncatedNormal StatelessRandomUniform Empty",
    "StatelessRandomUniformV2 StatelessRandomNormal StatelessRandomNormalV2 StatelessTruncatedNormal",
    "StatelessTruncatedNormalV2 StatelessRandomUniformInt StatelessRandomUniformIntV2",
    "StatelessRandomUniformFullIntV2 ParameterizedTruncatedNormal",
)
def random(op: Op) -> Tensor:
    return Tensor(op.input(0).as_shape(), op.depends | WEIGHTS)


@shape_rule("StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg")
def key_and_counter(_: Op) -> Result:
    return [(1,), (2,), ()]


@shape_rule("RngReadAndSkip")
def generator_state(_: Op) -> Shape:
    return (3,)


@shape_rule("StatelessRandomGetAlg")
def algorithm(_: Op) -> Shape:
    return ()


@shape_rule("Range")
def range_(op: Op) -> Result:
    op.reads(0, ())
    op.reads(2, ())
    op.input(1).as_measure()
    op.reads_sizes_only(counts=[0])
    if "int" not in op.attr("Tidx"):
        return _float_range(op)
    start, limit, step = (each.integer() for each in op.inputs)
    if lowest(step) <= 0 and lowest(-step) <= 0:
        op.require_at_least(step, 1)
    rising = lowest(-step) <= 0
    span, stride = (limit - start, step) if rising else (start - limit, -step)
    op.require(
        at_least(span, 0), "it counts from {0} to {1} in steps of {2}", start, limit, step, cause="small"
    )
    count = ceil_div(span, stride)
    last = start + (count - 1) * step
    value = [start + index * step for index in range(count)] if is_small((count,)) else None  # type: ignore[arg-type]
    return op.result(
        (count,),
        value,
        Extent(start, last, step=step if type(step) is int else 0) if rising else Extent(last, start),
    )


def _float_range(op: Op) -> Result:
    if any(tensor.value is None for tensor in op.tensors):
        return (op.data_size() if op.depends & DATA else op.unknown_size("its limits are not followed"),)
    dtype = op.attr("Tidx")
    start, limit, step = (tensor.value.item() for tensor in op.tensors)  # type: ignore[union-attr]
    first, end, stride = map(_whole, (start, limit, step))
    if first is not None and end is not None and stride is not None and lowest(stride) > 0:
        op.require_at_least(end, first)
        count = ceil_div(end - first, stride)
        return op.result((count,), extent=Extent(first, first + (count - 1) * stride))
    steps = reals.compute("divide", dtype, reals.compute("subtract", dtype, limit, start), step)
    op.require(
        reals.compare("greater_equal", dtype, steps, 0.0), "it counts away from its limit", cause="small"
    )
    return (reals.to_integer(reals.compute("ceil", dtype, steps)),)


def _whole(number: reals.Float) -> Dim | None:
    """The integer that a float is, if it is one that was merely cast."""
    if isinstance(number, reals.Real):
        inner = number.args[2]
        return inner if number.args[0] == "positive" and not isinstance(inner, reals.Real) else None
    return int(number) if -inf < number < inf and number == int(number) else None


@shape_rule("LinSpace")
def linspace(op: Op) -> Shape:
    op.require_at_least(count := op.input(2).integer(), 1)
    return (count,)


@shape_rule("OneHot")
def one_hot(op: Op) -> Shape:
    indices, axis = op.input(0).shape, op.attr("axis")
    axis = len(indices) if axis < 0 else axis
    op.reads(0, kept(at + (at >= axis) for at in range(len(indices))))
    op.reads_sizes_only(counts=[axis])
    return (*indices[:axis], *op.input(1).as_shape(), *indices[axis:])
