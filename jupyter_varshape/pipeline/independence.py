"""Whether a graph keeps the samples of a batch apart. Only proof counts: a doubt costs just speed."""

from collections.abc import Mapping
from functools import partial

from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.graph.nodes import Graph
from jupyter_varshape.rules import (
    convolution,
    elementwise,
    images,
    joining,
    linear_algebra,
    pooling,
    reductions,
)
from jupyter_varshape.rules.facts import Facts
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import RULES, Result, Rule
from jupyter_varshape.rules.tensor import DATA, Shape, Tensor
from jupyter_varshape.symbolic.evaluate import substitute
from jupyter_varshape.symbolic.expr import Dim, Expr, product
from jupyter_varshape.symbolic.terms import symbols_of


def _ops(*rules: Rule, also: str = "") -> frozenset[str]:
    return frozenset([*(name for name, rule in RULES.items() if rule in rules), *also.split()])


# These cannot mix along an axis that comes out as it went in.
_SHAPE_TELLS = _ops(
    *(
        elementwise.identity,
        elementwise.identities,
        elementwise.unary,
        elementwise.binary,
        elementwise.convert,
    ),
    *(elementwise.filled_like, elementwise.add_n, elementwise.clip, elementwise.select_broadcast),
    *(elementwise.bias_add, joining.concat, joining.pack, joining.pad, linear_algebra.matmul),
    *(reductions.reduction, reductions.arg_extreme),
    also="Transpose ExpandDims Squeeze Slice Split SplitV Unpack Tile BroadcastTo Fill OneHot Select "
    "EnsureShape",
) - {"RandomShuffle", "QuantizeAndDequantizeV2", "QuantizeAndDequantizeV3", "QuantizeAndDequantizeV4"}
_BATCH_FIRST = _ops(
    *(convolution.convolution, convolution.depthwise, convolution.transposed, convolution.patches),
    *(pooling.pool, pooling.pool_with_window_as_input, images.resize, elementwise.batch_norm),
    also="SpaceToDepth DepthToSpace SpaceToBatchND BatchToSpaceND LRN",
)
_ALONG_LAST_AXIS = frozenset(["Softmax", "LogSoftmax", "TopKV2", "RFFT", "IRFFT", "FFT", "IFFT"])
_ALONG_GIVEN_AXES = frozenset(["Cumsum", "Cumprod", "ReverseV2"])
_GATHERS = frozenset(["Gather", "GatherV2", "ResourceGather"])
# Their bodies, or the ops that use their lists, are judged instead.
_CARRIERS = _ops(
    also="While StatelessWhile If StatelessIf TensorListReserve TensorListGetItem TensorListSetItem "
    "TensorListStack"
)
# The operand that only says what shape the result has.
_SHAPE_OPERAND = {
    "Reshape": 1, "Tile": 1, "BroadcastTo": 1, "Fill": 0, "Slice": 2, "Conv2DBackpropInput": 0,
    "Conv3DBackpropInputV2": 0, "TensorListReserve": 0, "TensorListFromTensor": 1, "TensorListStack": 1,
    "TensorListGetItem": 2,
}  # fmt: skip


def keeps_samples_apart(graph: Graph, shapes: Mapping[str, Shape | None], batch: Expr) -> bool:
    """`shapes` are those of the inputs, in each of which `batch` is the length of one axis."""
    verdicts: list[bool] = []
    folds: list[bool] = []

    def judged(rule: Rule, op: Op) -> Result:
        verdicts.append(False)  # which stands if the rule raises
        position, inputs, result = len(verdicts) - 1, list(op.tensors), rule(op)
        listed = [result] if isinstance(result, tuple | Tensor) else result
        outputs = [each if isinstance(each, Tensor) else Tensor(tuple(each), op.depends) for each in listed]
        verdicts[position] = _is_samplewise(op, inputs, outputs, batch)
        folds.append(op.node.op == "Reshape" and not _lengths([*inputs, *outputs], batch) <= {batch})
        return result

    rules = {name: partial(judged, rule) for name, rule in RULES.items()}
    facts = Walk(graph, shapes, partial(Facts, batch=frozenset([batch])), rules).facts
    is_understood = all(each.kind != "unknown" for each in facts.requirements)
    # A Reshape leaves each sample's rows together, where these ops take them to be interleaved.
    if any(folds) and any(node.op.startswith(("SpaceToBatch", "BatchToSpace")) for node in graph.all_nodes()):
        return False
    return is_understood and all(verdicts) and batch not in symbols_of(*facts.decisions)


def _is_samplewise(op: Op, inputs: list[Tensor], outputs: list[Tensor], batch: Expr) -> bool:
    name = op.node.op
    if all(output.value is not None for output in outputs) and not any(_axes(t, batch) for t in outputs):
        return True  # arithmetic on sizes
    if any(_counts(tensor, batch) for at, tensor in enumerate(inputs) if at != _SHAPE_OPERAND.get(name)):
        return False
    if name in _CARRIERS or not any(_axes(tensor, batch) for tensor in (*inputs, *outputs)):
        return not any(output.shape is None and output.depends & DATA for output in outputs)
    if name == "TensorListFromTensor":
        return _axes(inputs[0], batch) != [0]
    if name in _BATCH_FIRST:
        # Between SpaceToBatchND and BatchToSpaceND the first axis is a multiple of the batch.
        data = inputs[2 if "Backprop" in name else 0]
        is_first = _axes(data, batch) == _axes(outputs[0], batch) == [0]
        is_alone = not any(_axes(tensor, batch) for tensor in inputs if tensor is not data)
        return is_first and is_alone and not op.attr("is_training", False)
    if name == "IdentityN":
        return True
    if any(len(_axes(tensor, batch)) != 1 for tensor in outputs):
        return False
    if name == "Reshape":
        return _keeps_blocks(inputs[0], outputs[0], batch)
    # The axis is the batch, or what a Reshape has folded it into.
    length, *others = _lengths([*inputs, *outputs], batch)
    return not others and (name in _SHAPE_TELLS or _spares_the_batch_axis(op, inputs, length, batch))


def _keeps_blocks(before: Tensor, after: Tensor, batch: Expr) -> bool:
    """Whether each sample's elements stay one block of an axis, as when (N, T, C) becomes (N*T, C)."""
    if len(_axes(before, batch)) != 1:
        return False
    (first,), (second,) = _axes(before, batch), _axes(after, batch)
    source, target = before.shape or (), after.shape or ()
    is_whole = target[second] == batch * substitute(target[second], {batch: 1})
    return bool(is_whole and product(source[:first]) == product(target[:second]))


def _spares_the_batch_axis(op: Op, inputs: list[Tensor], length: Dim, batch: Expr) -> bool:
    name, before = op.node.op, inputs[0].shape or ()
    if name in _GATHERS:
        return not (_axes(inputs[0], batch) and _axes(inputs[1], batch))
    if name == "Einsum":
        terms = zip(op.attr("equation").split("->")[0].split(","), inputs, strict=True)
        labels = {term.strip()[0] if axes == [0] else None for term, t in terms if (axes := _axes(t, batch))}
        return len(labels) == 1 and None not in labels
    if before.count(length) != 1:
        return False
    axis = before.index(length)
    if name == "StridedSlice":
        return inputs[3].value is not None and all(isinstance(s, int) and s > 0 for s in inputs[3].value.flat)
    if name in _ALONG_GIVEN_AXES:
        return axis not in op.input(1).axes(len(before))
    return name in _ALONG_LAST_AXIS and axis < len(before) - 1


def _axes(tensor: Tensor, batch: Expr) -> list[int]:
    return [at for at, length in enumerate(tensor.shape or ()) if batch in symbols_of(length)]


def _lengths(tensors: list[Tensor], batch: Expr) -> set[Dim]:
    return {length for tensor in tensors for length in tensor.shape or () if batch in symbols_of(length)}


def _counts(tensor: Tensor, batch: Expr) -> bool:
    """Whether its elements tell how many samples there are."""
    return bool(tensor.depends) and tensor.value is not None and batch in symbols_of(*tensor.value.flat)
