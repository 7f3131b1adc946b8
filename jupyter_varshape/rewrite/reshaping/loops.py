"""Recurrent loops: the number of their steps, and the sizes written on their lists."""

from __future__ import annotations

from collections.abc import Sequence

from jupyter_varshape.rewrite.reshaping.draft import Draft, proposer, values_of
from jupyter_varshape.rewrite.reshaping.formulas import as_integer
from jupyter_varshape.rewrite.reshaping.recorded import RECORDS, opened
from jupyter_varshape.rules.lists import Items
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.tensor import Tensor
from jupyter_varshape.symbolic.conditions import equal
from jupyter_varshape.symbolic.expr import Dim

_STEPS = "it is the number of steps"


def _lengths(draft: Draft, tensors: Sequence[Tensor]) -> list[Dim]:
    return [
        each.handle.length
        for each in tensors
        if isinstance(each.handle, Items) and draft.varies(each.handle.length)
    ]


@proposer("While StatelessWhile")
def loop(draft: Draft, op: Op) -> None:
    """A list that is as long as the one that the loop reads is filled step by step."""
    assert op.node.bodies
    draft.clues.loop_tests |= dict.fromkeys(op.node.bodies["cond"][0].nodes.values(), op.tensors)
    (body,) = op.node.bodies["body"]
    # Keras keeps the last step alone by writing to place 0 of a list of one.
    writes = (node.inputs for node in body.nodes.values() if node.op == "TensorListSetItem")
    filled = {inputs[0][0] for inputs in writes if body.nodes[inputs[1][0]].op != "Const"}
    lists = [tensor for name, tensor in zip(body.inputs.values(), op.tensors, strict=True) if name in filled]
    for read in filter(draft.is_settled, _lengths(draft, op.tensors)):
        for length in _lengths(draft, lists):
            if not draft.is_settled(length) and draft.at_saved(length) == draft.at_saved(read):
                op.require(equal(length, read))


@proposer("Less")
def last_step(draft: Draft, op: Op) -> None:
    limit = values_of(op, 1)
    if op.node not in draft.clues.loop_tests or len(limit) != 1 or not isinstance(limit[0], int):
        return
    tensors = draft.clues.loop_tests[op.node]
    if lengths := [size for size in _lengths(draft, tensors) if [draft.saved_number(size)] == limit]:
        draft.set_input(1, sorted(lengths, key=draft.is_settled)[-1:], _STEPS)
        return
    sizes = (size for tensor in tensors for size in tensor.shape or ())
    known = [(size, saved) for size in sizes if limit[0] > 1 and (saved := draft.saved_number(size))]
    known.sort(key=lambda each: [each[1]] != limit)
    size = next((formula for each in known for formula in as_integer(limit[0], *each)), None)
    doubt = f"it loops {limit[0]} times, which was also {size}"
    if size and draft.ask(doubt, f"always {limit[0]} times", f"{size} times"):
        draft.set_input(1, [size], f"adapted: {_STEPS}")


@proposer("TensorListReserve")
def list_length(draft: Draft, op: Op) -> None:
    for length in values_of(op, 1):
        if isinstance(length, int) and length > 0 and draft.original.declared.freed:
            draft.set_input(1, [draft.need("length", length) or length], _STEPS)


@proposer("TensorListFromTensor")
def unstacked(draft: Draft, op: Op) -> None:
    if (shape := op.tensors[0].shape) and (written := values_of(op, 1)):
        draft.set_input(1, opened(draft, written, shape[1:], -1), RECORDS)


@proposer("TensorListGetItem TensorListGather TensorListStack")
def element(draft: Draft, op: Op) -> None:
    items, last = op.tensors[0].handle, len(op.tensors) - 1
    if isinstance(items, Items):
        if written := values_of(op, last):
            draft.set_input(last, opened(draft, written, items.element, -1), RECORDS)
        if op.node.op == "TensorListStack" and draft.varies(items.length):
            draft.set_attr("num_elements", -1, RECORDS)
