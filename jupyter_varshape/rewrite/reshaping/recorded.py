"""What tracing wrote down of the saved size: the results of tf.shape, and shapes kept as attributes."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from jupyter_varshape.rewrite.reshaping.building import in_place_of
from jupyter_varshape.rewrite.reshaping.draft import Draft, proposer
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import Result
from jupyter_varshape.rules.sources import const
from jupyter_varshape.rules.tensor import SIZES, Shape, Tensor, objects
from jupyter_varshape.symbolic.expr import product
from jupyter_varshape.symbolic.terms import symbols_of

RECORDS = "it only records the saved size"
# Where tracing knew a tensor's whole shape, it left a constant under the name of the op that it saved.
_RECORDED_SHAPE = re.compile(r"(^|/)(Shape|Size)(_\d+)?(__\d+)?$")


def shape_saved_as(draft: Draft, saved: Shape, as_count: bool = False) -> Shape | None:
    """The file does not say which tensor's shape it was. If those that fit disagree, each use has to tell."""
    shapes: list[Shape] = [*filter(None, draft.subject.declared.model_shapes().values()), *draft.shapes]
    if as_count:
        shapes = [(product(shape),) for shape in shapes]
    alike = [each for each in shapes if len(each) == len(saved) and tuple(map(draft.at_saved, each)) == saved]
    agree = len({tuple(map(symbols_of, shape)) for shape in alike}) == 1
    return alike[-1] if agree and draft.varies(*alike[-1]) and draft.can_compute(alike[-1]) else None


@proposer("Const")
def result_of_shape(draft: Draft, op: Op) -> Result | None:
    if not (named := _RECORDED_SHAPE.search(op.node.name)):
        return None
    tensor, dtype = const(op), op.attr("dtype")
    if tensor.value is None or "int" not in dtype:
        return None
    saved = tuple(tensor.value.ravel().tolist())
    if not (shape := shape_saved_as(draft, saved, as_count=named[2] == "Size")):
        return None
    sizes = objects(list(shape)).reshape(tensor.value.shape)
    draft.edit(
        "value",
        saved,
        shape,
        "it is what tf.shape gave at the saved size",
        lambda builder, node: in_place_of(
            node, "Identity", builder.cast(builder.sizes(sizes), dtype), T=dtype
        ),
    )
    return Tensor(tensor.shape, SIZES, sizes)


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
    if (written := op.attr("element_shape")) and draft.subject.declared.freed:
        draft.set_attr("element_shape", (None,) * len(written), RECORDS)
