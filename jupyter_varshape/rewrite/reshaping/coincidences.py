"""Numbers that equal a saved size where nothing can show whether that is meant. The user is asked."""

from __future__ import annotations

from collections.abc import Iterable
from math import isclose

from jupyter_varshape.graph.nodes import Node
from jupyter_varshape.rewrite.reshaping.building import Builder, in_place_of
from jupyter_varshape.rewrite.reshaping.draft import Draft, proposer, values_of
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.tensor import DATA
from jupyter_varshape.symbolic.expr import Dim, product

_COUNTS = "adapted: it counts positions"
# Which input holds sizes.
_SIZE_INPUTS = {
    **dict.fromkeys("RFFT RFFT2D RFFT3D IRFFT IRFFT2D IRFFT3D OneHot TopKV2".split(), 1),
    **dict.fromkeys("LinSpace ScatterNd ImageProjectiveTransformV2 ImageProjectiveTransformV3".split(), 2),
}


def _saved_as(draft: Draft, number: float, sizes: Iterable[Dim]) -> Dim | None:
    alike = (size for size in sizes if isclose(draft.saved_number(size) or 0, number, rel_tol=1e-6))
    return next(filter(draft.is_settled, alike), None) if number > 1 else None


def _is_meant(draft: Draft, deed: str, number: float, size: Dim) -> bool:
    return draft.ask(
        f"it {deed} {number:g}, which was also {size}", f"it stays {number:g}", f"it becomes {size}"
    )


@proposer(*_SIZE_INPUTS)
def size_argument(draft: Draft, op: Op) -> None:
    index, own = _SIZE_INPUTS[op.node.op], op.tensors[0].shape or ()
    sizes, freed = values_of(op, index), draft.subject.declared.freed
    # These sizes are for the last axes, unless the op moves them.
    others = [axis for axis in freed if axis not in draft.subject.declared.batch][-len(sizes) :]
    for place, number in enumerate(sizes):
        beside = (
            own[len(own) - len(sizes) + place :][:1] if "FFT" in op.node.op or "TopK" in op.node.op else ()
        )
        options = [*beside, *others[place:], *freed] if not beside or "IRFFT" in op.node.op else beside
        if isinstance(number, int) and (size := _saved_as(draft, number, options)):
            sizes[place] = size if _is_meant(draft, "is given the size", number, size) else number
    if sizes:
        draft.set_input(index, sizes, _COUNTS)


@proposer("Sum")
def note_count(draft: Draft, op: Op) -> None:
    if shape := op.tensors[0].shape:
        draft.notes.counts[op.node.name] = product(shape[axis] for axis in op.input(1).axes(len(shape)))


@proposer("RealDiv Mul", first=True)
def division_by_a_size(draft: Draft, op: Op) -> None:
    """A mean that is written out, or coordinates that are scaled to the map."""
    top, bottom = op.tensors
    if bottom.depends or bottom.shape != () or "float" not in op.attr("T"):
        return
    if top.depends & DATA:
        counts = [draft.notes.counts.get(op.node.inputs[0][0], 0)]
    else:
        counts = [size - less for size in top.shape or () for less in (0, 1)]
    if not draft.varies(*counts) or bottom.value is None or not (number := bottom.value.item()):
        return
    divisor = number if op.node.op == "RealDiv" else 1 / number
    count = _saved_as(draft, divisor, counts)
    if count and draft.can_compute([count]) and _is_meant(draft, "divides by", divisor, count):

        def build(builder: Builder, node: Node) -> Node:
            dtype = node.attr("T")
            return in_place_of(
                node, "RealDiv", node.inputs[0], builder.cast(builder.size(count), dtype), T=dtype
            )

        draft.edit(1, f"{divisor:g}", count, _COUNTS, build)
