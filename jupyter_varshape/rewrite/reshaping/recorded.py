"""What tracing wrote down of the saved size: the results of tf.shape, and shapes kept as attributes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from jupyter_varshape.graph.nodes import Node
from jupyter_varshape.rewrite.reshaping.draft import Draft, proposer
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import Result
from jupyter_varshape.rules.sources import const
from jupyter_varshape.rules.tensor import Shape
from jupyter_varshape.symbolic.terms import symbols_of

RECORDS = "it only records the saved size"
_TAKE_APART = ("StridedSlice", "Slice", "Unpack", "GatherV2", "Split", "SplitV", "Prod", "BroadcastArgs")


def shape_saved_as(draft: Draft, saved: Shape) -> Shape | None:
    """The file does not say which tensor's shape it was. If those that fit disagree, each use has to tell."""
    shapes: list[Shape] = [*filter(None, draft.original.declared.model_shapes().values()), *draft.shapes]
    alike = [each for each in shapes if len(each) == len(saved) and tuple(map(draft.at_saved, each)) == saved]
    agree = len({tuple(map(symbols_of, shape)) for shape in alike}) == 1
    return alike[-1] if agree and draft.varies(*alike[-1]) and draft.can_compute(alike[-1]) else None


def is_taken_apart(draft: Draft, node: Node) -> bool:
    """Where tracing knew a whole shape, it left a constant for tf.shape. Nobody else indexes a constant."""
    return any(
        is_taken_apart(draft, reader)
        if reader.op in ("Cast", "Identity")
        else reader.op in _TAKE_APART and reader.inputs[reader.op == "Split"][0] == node.name
        for reader in draft.original.readers[node.name]
    )


@proposer("Const")
def result_of_shape(draft: Draft, op: Op) -> Result | None:
    tensor = const(op)
    if len(tensor.shape or ()) != 1 or "int" not in op.attr("dtype") or not is_taken_apart(draft, op.node):
        return None
    if tensor.value is None or not (shape := shape_saved_as(draft, tuple(tensor.value.tolist()))):
        return None
    return draft.set_value(shape, "it is what tf.shape gave at the saved size")


def opened(draft: Draft, written: Sequence[Any], actual: Shape | None, mark: int | None) -> list[Any]:
    """A written shape, with `mark` where the tensor's own axis has been freed."""
    if actual is None or len(actual) != len(written):
        return list(written)
    pairs = zip(written, actual, strict=True)
    return [mark if draft.varies(size) and draft.at_saved(size) == each else each for each, size in pairs]


@proposer("EnsureShape")
def ensured_shape(draft: Draft, op: Op) -> None:
    if written := op.attr("shape"):
        draft.set_attr("shape", tuple(opened(draft, written, op.tensors[0].shape, None)), RECORDS)


@proposer("TensorArrayV3 TensorArrayGatherV3")
def element_shape(draft: Draft, op: Op) -> None:
    if (written := op.attr("element_shape")) and draft.original.declared.freed:
        draft.set_attr("element_shape", (None,) * len(written), RECORDS)
