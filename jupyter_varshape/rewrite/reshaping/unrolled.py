"""What a Python loop over an axis leaves: an op, or an index, for each position that there was."""

from __future__ import annotations

from jupyter_varshape.graph.nodes import Node
from jupyter_varshape.rewrite.building import Builder, in_place_of
from jupyter_varshape.rewrite.reshaping.draft import Draft, proposer
from jupyter_varshape.rewrite.reshaping.formulas import as_fraction
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import Result
from jupyter_varshape.rules.tensor import DATA

IN_TURN = "it takes each position in turn, so their number cannot change"
_MOST_USUAL_PARTS = 3  # halves and thirds are meant as such


@proposer("Split")
def split_into_positions(draft: Draft, op: Op) -> None:
    shape, count = op.input(1).shape, op.attr("num_split")
    axis = op.input(0).axis(len(shape))
    if not (saved := draft.saved_number(size := shape[axis])) or not draft.is_settled(size):
        return
    readers = set(draft.original.readers[op.node.name])
    if saved == count and len(readers) == 1 and _repeats(join := readers.pop(), op.node):
        draft.clues.repeated[join] = op.node.inputs[1], shape, axis
    elif saved == count > _MOST_USUAL_PARTS:
        draft.pin(1, [axis], IN_TURN)
    elif like := size if saved == count else as_fraction(count, size, saved):
        doubt = f"it makes {count} parts, which was also {like}"
        if draft.ask(doubt, f"always {count} parts", f"{size} stays {saved}"):
            draft.pin(1, [axis], IN_TURN)


def _repeats(join: Node, split: Node) -> bool:
    count = split.attr("num_split")
    times = (len(join.inputs) - 1) // count
    pieces = [(split.name, piece) for piece in range(count) for _ in range(times)]
    return join.op == "ConcatV2" and list(join.inputs[:-1]) == pieces


@proposer("ConcatV2", first=True)
def repeated_positions(draft: Draft, op: Op) -> Result | None:
    """Keras 2 upsamples an axis of known size by splitting it, and joining each piece several times."""
    if op.node not in draft.clues.repeated:
        return None
    source, shape, axis = draft.clues.repeated[op.node]
    if op.input(-1).axis(len(shape)) != axis:
        return None
    times = (len(op.tensors) - 1) // (draft.saved_number(shape[axis]) or 1)
    multiples = [times if place == axis + 1 else 1 for place in range(len(shape) + 1)]
    after = (*shape[:axis], times * shape[axis], *shape[axis + 1 :])

    def build(builder: Builder, node: Node) -> Node:
        dtype, spread = node.attr("T"), builder.reshaped(source, (*shape[: axis + 1], 1, *shape[axis + 1 :]))
        tiled = builder.add("Tile", spread, builder.constant(multiples), T=dtype, Tmultiples="int32")
        return in_place_of(node, "Reshape", tiled, builder.sizes(after), T=dtype, Tshape="int32")

    draft.edit(
        "pieces", tuple(map(draft.at_saved, after)), after, f"it repeats each position {times} times", build
    )
    return after


@proposer("GatherV2")
def written_indices(draft: Draft, op: Op) -> None:
    """Indices that reach towards the far end were computed for that size, as the frames of a signal are."""
    shape, indices = op.input(0).shape, op.tensors[1]
    if not draft.varies(*shape) or indices.depends & DATA or not (extent := indices.extent):
        return
    saved = draft.saved_number(shape[axis := op.input(2).axis(len(shape))])
    if not saved or not isinstance(last := extent.high, int):
        return
    is_share = last > 0 and any(as_fraction(each, shape[axis], saved) for each in (last, last + 1))
    if 2 * (last + 1) > saved or (
        is_share
        and draft.ask(
            f"its indices reach {last}, a share of {shape[axis]} = {saved}",
            "the same indices",
            f"{shape[axis]} stays {saved}",
        )
    ):
        draft.pin(0, [axis], "its indices were written for this size, so it cannot change")
