"""Ops whose output has the shape of their inputs, broadcast."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from jupyter_varshape.rules.arithmetic import DIVISIONS, cast, extent_of, function_of, is_test
from jupyter_varshape.rules.broadcasting import broadcast
from jupyter_varshape.rules.maps import (
    SAME,
    Across,
    kept,
)
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import Result, shape_rule
from jupyter_varshape.rules.tensor import WEIGHTS, Extent, Shape, Tensor, is_small
from jupyter_varshape.symbolic import reals
from jupyter_varshape.symbolic.conditions import Condition, all_of, any_of, choose, equal, negate
from jupyter_varshape.symbolic.expr import maximum, minimum, origins
from jupyter_varshape.symbolic.terms import UndecidedError

_WIDE = ("int32", "int64", "float32", "float64")


def _values(op: Op, shape: Shape | None, find: Callable[[], Callable[..., Any] | None]) -> Any:
    if op.depends & WEIGHTS or shape is None or len(shape) > 3 or not is_small(shape):
        return None
    values = [tensor.value for tensor in op.tensors]
    if any(value is None for value in values) or (function := find()) is None:
        return None
    try:
        return np.frompyfunc(function, len(values), 1)(*values)
    except UndecidedError:
        return None


def _arithmetic(op: Op, shape: Shape | None) -> Any:
    return _values(op, shape, lambda: function_of(op.node.op, op.attr("T", "bool")))


@shape_rule(
    "Identity RefIdentity StopGradient PreventGradient Snapshot CheckNumerics CheckNumericsV2 Print DeepCopy",
    "GuaranteeConst DebugGradientIdentity Enter RefEnter Exit RefExit LoopCond",
    "NextIteration RefNextIteration PlaceholderWithDefault",
)
def identity(op: Op) -> Tensor:
    return op.tensors[0]


@shape_rule("IdentityN")
def identities(op: Op) -> Result:
    return list(op.tensors)


@shape_rule(
    "Abs Acos Acosh Angle Asin Asinh Atan Atanh BesselI0e BesselI1e Ceil ComplexAbs Conj Cos Cosh Digamma",
    "Elu Erf Erfc Erfinv Exp Expm1 Floor Imag Inv Invert IsFinite IsInf IsNan LeakyRelu Lgamma Log Log1p",
    "LogicalNot Ndtri Neg PopulationCount Real Reciprocal Relu Relu6 Rint Round Rsqrt Selu Sigmoid Sign Sin",
    "Sinh Softplus Softsign Sqrt Square Tan Tanh Bucketize FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars",
)
def unary(op: Op) -> Tensor:
    op.works_in_place()
    shape = op.tensors[0].shape
    op.reads_pointwise()
    return op.result(shape, _arithmetic(op, shape))


@shape_rule("QuantizeAndDequantizeV2 QuantizeAndDequantizeV3 QuantizeAndDequantizeV4 Dequantize")
def requantise(op: Op) -> Tensor:
    """Without a given range, it finds one in the whole tensor."""
    if (shape := op.tensors[0].shape) is not None:
        op.reads(0, "pointwise" if op.attr("range_given", True) else [Across()] * len(shape))
    return op.result(shape)


@shape_rule("RandomShuffle")
def shuffle(op: Op) -> Tensor:
    return op.result(op.tensors[0].shape)


@shape_rule(
    "Add AddV2 Sub Mul MulNoNan Div DivNoNan RealDiv FloorDiv TruncateDiv FloorMod Mod TruncateMod Pow",
    "Maximum Minimum SquaredDifference Atan2 Complex Xdivy Xlogy Xlog1py Igamma Igammac Zeta Polygamma",
    "NextAfter Less LessEqual Greater GreaterEqual Equal NotEqual LogicalAnd LogicalOr BitwiseAnd BitwiseOr",
    "BitwiseXor LeftShift RightShift",
)
def binary(op: Op) -> Result:
    op.works_in_place()
    left, right = op.tensors
    if left.shape is None or right.shape is None:
        raise UndecidedError("the rank of its input is unknown")
    if op.node.op in ("Equal", "NotEqual") and not op.attr("incompatible_shape_error", True):
        pairs = zip(reversed(left.shape), reversed(right.shape), strict=False)
        if not op.decide(all_of(any_of([equal(a, b), equal(a, 1), equal(b, 1)]) for a, b in pairs)):
            return op.result((), op.node.op == "NotEqual")
    shape = broadcast(op, left.shape, right.shape)
    op.reads_pointwise()
    if op.depends & WEIGHTS:
        return shape
    if op.node.op in DIVISIONS and "int" in op.attr("T") and right.value is not None:
        op.require(
            all_of(negate(equal(each, 0)) for each in right.value.flat), "it divides by zero", cause="small"
        )
    value = _arithmetic(op, shape)
    if is_test(op.node.op):
        _require_one_rounding(op, value)
    indices = value is None and not (left.opaque or right.opaque) and "int" in op.attr("T", "")
    if value is None and not indices and is_test(op.node.op):
        return op.result(shape, extent=Extent(0, 1, False))
    return op.result(shape, value, extent_of(op, [left.shape, right.shape]) if indices else None)


@shape_rule("Cast")
def convert(op: Op) -> Tensor:
    source = op.tensors[0]
    op.reads_pointwise()
    if op.depends & WEIGHTS:
        return Tensor(source.shape, op.depends)
    types = op.attr("SrcT"), op.attr("DstT")
    exact = types[0] in (*_WIDE, "bool") and types[1] in _WIDE
    value = _values(op, source.shape, lambda: cast(*types))
    if "float" in types[0] and "float" not in types[1]:
        _require_one_rounding(op, value)
    return op.result(source.shape, value, source.extent if exact else None)


def _require_one_rounding(op: Op, results: Any) -> None:
    """Whether TensorFlow's optimiser rewrites float arithmetic depends on how the model is run."""
    for result in np.ravel(np.array(results, object)):
        if (other := reals.as_optimised(result)) is not result:
            same = equal(
                *(choose(each, 1, 0) if isinstance(each, Condition) else each for each in (result, other))
            )
            reason = "it computes with floats, and TensorFlow's optimiser may round the result differently"
            op.require(same, reason, kind="unknown", cause="rounding")


@shape_rule("ZerosLike OnesLike")
def filled_like(op: Op) -> Tensor:
    op.works_in_place()
    shape, element = op.input(0).shape, int(op.node.op == "OnesLike")
    if all(origins(size) <= {"axis"} for size in shape):
        op.reads(0, "nothing")
    convert = cast("int32", op.attr("T"))
    value = np.full(shape, convert(element)) if convert and is_small(shape) else None
    return op.result(shape, value, Extent(element, element), op.tensors[0].handle)


@shape_rule("ApproximateEqual")
def same_shapes(op: Op) -> Shape:
    op.reads_pointwise()
    return op.require_same_shape(op.input(0).shape, op.input(1).shape)


@shape_rule("AddN AccumulateNV2")
def add_n(op: Op) -> Tensor:
    op.works_in_place()
    shape = reduce(op.require_same_shape, (each.shape for each in op.inputs))
    op.reads_pointwise()
    add = function_of("Add", op.attr("T"))
    return op.result(shape, _values(op, shape, lambda: add and (lambda *terms: reduce(add, terms))))


@shape_rule("ClipByValue")
def clip(op: Op) -> Tensor:
    op.works_in_place()
    shape = op.input(0).shape
    op.reads_pointwise()
    for limit in op.inputs[1:]:
        if limit.rank:
            op.require_same_shape(shape, limit.shape)
    if "int" not in op.attr("T"):
        return op.result(shape)
    low, high = (tensor.extent for tensor in op.tensors[1:])
    value = _values(op, shape, lambda: lambda each, least, most: maximum(minimum(each, most), least))
    return op.result(shape, value, Extent(low.low, high.high, False) if low and high else None)


def _picker(dtype: str) -> Callable[..., Any] | None:
    if dtype == "bool":
        return lambda test, a, b: any_of([all_of([test, a]), all_of([negate(test), b])])
    return (
        partial(reals.compute, "where", dtype) if dtype in _WIDE[2:] else choose if "int" in dtype else None
    )


def _picked(op: Op, shape: Shape, followed: bool = True) -> Tensor:
    op.works_in_place()
    if op.tensors[1].opaque and op.tensors[2].opaque:
        return op.result(shape)
    test, a, b = (tensor.extent for tensor in op.tensors)
    switch = op.tensors[0].value
    if switch is not None and switch.size == 1 and op.tensors[1].value is None and op.tensors[1].ramp:
        extent = a if op.decide(switch.item()) else b  # as vectorized_map picks its indices
    elif test and test.low == test.high:
        extent = a if test.low else b
    else:
        extent = a and b and Extent(minimum(a.low, b.low), maximum(a.high, b.high), False)
    return op.result(shape, _values(op, shape, lambda: _picker(op.attr("T")) if followed else None), extent)


@shape_rule("Select")
def select(op: Op) -> Tensor:
    test, shape = op.input(0).shape, op.require_same_shape(op.input(1).shape, op.input(2).shape)
    if test:
        op.require_same_shape(test, shape[:1] if len(test) == 1 else shape)
    op.reads(0, [SAME] * len(test))
    op.reads(1, "pointwise")
    op.reads(2, "pointwise")
    return _picked(op, shape, len(test) in (0, len(shape)))


@shape_rule("SelectV2")
def select_broadcast(op: Op) -> Tensor:
    branches = broadcast(op, op.input(1).shape, op.input(2).shape, (1, 2))
    shape = broadcast(op, branches, op.input(0).shape, None)
    op.reads_pointwise()
    return _picked(op, shape)


_PER_CHANNEL = "it gets {0} channels, and has weights for {1}"


@shape_rule("BiasAdd BiasAddV1")
def bias_add(op: Op) -> Shape:
    op.works_in_place()
    shape, (bias,) = op.input(0).with_rank_at_least(2), op.input(1).with_rank(1)
    if shape[-1] != bias or shape[1] != bias:
        op.require_equal(op.to_nhwc(shape)[-1], bias, _PER_CHANNEL, cause="channels")
    if op.channels_first:
        op.reads(0, "pointwise")
        op.reads(1, kept([1]))
    else:
        op.reads_pointwise()
    return shape


@shape_rule("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3")
def batch_norm(op: Op) -> Result:
    shape = op.input(0).with_rank(len(op.attr("data_format")))
    channels = op.require_equal(op.to_nhwc(shape)[-1], op.input(1).length, _PER_CHANNEL, cause="channels")
    for each in op.inputs[2 : 3 if op.attr("is_training") else 5]:
        op.require_equal(channels, each.length, _PER_CHANNEL, cause="channels")
    if not op.attr("is_training"):
        op.works_in_place()
    along = Across(how="normalisation") if op.attr("is_training") else SAME
    channel = 1 if op.channels_first else len(shape) - 1
    op.reads(0, [SAME if axis == channel else along for axis in range(len(shape))])
    for operand in range(1, 3 if op.attr("is_training") else 5):
        op.reads(operand, kept([channel]))
    return [shape, (channels,), (channels,), (channels,), (channels,), Tensor(None, op.depends)]


@shape_rule("FakeQuantWithMinMaxVarsPerChannel")
def fake_quant_per_channel(op: Op) -> Shape:
    shape = op.input(0).with_rank_at_least(1)
    op.require_equal(shape[-1], op.input(1).length, _PER_CHANNEL, cause="channels")
    op.reads_pointwise()
    return shape


@shape_rule("QuantizeV2")
def quantise(op: Op) -> Result:
    shape, axis = op.input(0).shape, op.attr("axis")
    if axis != -1:
        op.require_equal(shape[axis], op.input(1).length, _PER_CHANNEL, cause="channels")
    op.reads(0, "pointwise")
    return [each.shape for each in op.inputs]


@shape_rule("Softmax LogSoftmax")
def softmax(op: Op) -> Shape:
    op.works_in_place()
    shape = op.input(0).with_rank_at_least(1)
    op.reads(0, [*[SAME] * (len(shape) - 1), Across(how="softmax")])
    op.needs_scratch(*shape[:-1], with_onednn=False)
    return shape


@shape_rule("LRN")
def local_response_norm(op: Op) -> Shape:
    op.reads(0, [SAME, SAME, SAME, Across()])
    op.needs_scratch(*op.input(0).with_rank(4))
    return op.input(0).with_rank(4)


@shape_rule("EnsureShape")
def ensure_shape(op: Op) -> Tensor:
    op.gives_view()
    wanted = op.attr("shape")
    if wanted is None:
        return op.tensors[0]
    shape = op.input(0).with_rank(len(wanted))
    reason = "it gets a {noun} of {0}, and insists on {1}"
    op.reads(0, [SAME] * len(shape), copies=True)
    pairs = zip(shape, wanted, strict=True)
    return op.moved(
        tuple(size if want is None else op.require_equal(size, want, reason) for size, want in pairs)
    )
