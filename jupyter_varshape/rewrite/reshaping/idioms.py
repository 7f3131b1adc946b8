"""Numbers that the ops around them explain, whatever size they happen to equal."""

from __future__ import annotations

from collections.abc import Iterator
from math import log10, sqrt

from jupyter_varshape.graph.nodes import Node, Ref
from jupyter_varshape.rewrite.reshaping.draft import Draft
from jupyter_varshape.rewrite.reshaping.formulas import is_close
from jupyter_varshape.rules.op import Op

_PIXEL_RANGES = (255, 127.5)
_RESIDUAL_SCALES = (0.1, 0.2, 1)
_ACTIVATIONS = {
    "Relu6": (3, 6),  # hard swish
    **dict.fromkeys(["Erf", "Erfc"], (1, 2, sqrt(2))),  # GELU
    **dict.fromkeys(["ClipByValue", "Minimum"], (0.2, 0.5)),  # hard sigmoid
}
_ACTIVATION_STEPS = 4
_LARGEST_EPSILON = 1.001e-3
_ADDS = ("Add", "AddV2")
_SCALES = ("Mul", "RealDiv")
_PRODUCTS = ("MatMul", "BatchMatMul", "Einsum")
_PASSING = ("Identity", "Cast", "Reshape", "Transpose", "ExpandDims")


def is_idiom(draft: Draft, op: Op, number: float) -> bool:
    def is_among(numbers: tuple[float, ...]) -> bool:
        return any(is_close(abs(number), each) or is_close(abs(number) * each, 1) for each in numbers)

    node = op.node
    if any(draft.varies(draft.clues.counts.get(name, 0)) for name, _ in node.inputs):
        return False  # it scales a sum over freed axes
    if is_among(_PIXEL_RANGES) or (abs(number) in (0, 1) and node.op not in (*_ADDS, "Sub", *_SCALES)):
        return True
    if node.op in _ADDS and 0 < number < _LARGEST_EPSILON and is_close(10 ** round(log10(number)), number):
        return True
    if any(is_among(_ACTIVATIONS.get(near.op, ())) for near in _arithmetic_around(draft, node)):
        return True
    if node.op == "Mul" and number == 1 and {each.op for each in _readers(draft, node)} == {"Sigmoid"}:
        return True  # swish
    if node.op not in _SCALES:
        return False
    if node.op == "Mul" and any(is_close(number, each) for each in _RESIDUAL_SCALES):
        readers = list(_readers(draft, node))
        sources = [draft.original.source(node, index) for index in (0, 1)]
        is_branch = any(each.op in ("BiasAdd", *_ADDS) for each in sources)
        if is_branch and len(readers) == 1 and readers[0].op in _ADDS:
            return True
    return is_among(tuple(map(sqrt, _head_widths(draft, op))))


def _arithmetic_around(draft: Draft, node: Node) -> set[Node]:
    original, found = draft.original, {node}
    for _ in range(_ACTIVATION_STEPS):
        for each in [each for each in found if each is node or each.op in (*_ADDS, *_SCALES, "Neg")]:
            found.update(original.readers[each.name], (original.nodes[name] for name, _ in each.inputs))
    return found


def _readers(draft: Draft, node: Node) -> Iterator[Node]:
    for reader in draft.original.readers[node.name]:
        yield from _readers(draft, reader) if reader.op in _PASSING else [reader]


def _head_widths(draft: Draft, op: Op) -> list[int]:
    """Attention scales its queries, or their products with the keys, by the root of their length."""
    refs: list[Ref] = []
    if any(reader.op.startswith(_PRODUCTS) for reader in _readers(draft, op.node)):
        refs += op.node.inputs
    for ref in op.node.inputs:
        source = draft.original.nodes[ref[0]]
        while source.op in _PASSING:
            source = draft.original.source(source, 0)
        if source.op.startswith(_PRODUCTS):
            refs += source.inputs[:1]
        elif "Gather" in source.op:  # and so are embeddings scaled
            refs.append(ref)
    widths = (draft.clues.shapes.get(ref, ())[-1:] for ref in refs)
    return [width for each in widths for width in each if isinstance(width, int) and width > 1]


def pads_for_a_window(draft: Draft, node: Node, total: int) -> bool:
    """Whether a Pad adds no more than the window that reads it takes off again."""

    def is_for(reader: Node) -> bool:
        if reader.op in ("StridedSlice", "SpaceToBatchND"):  # a shift, or a dilated window
            return total == 1 or reader.op == "SpaceToBatchND"
        if reader.attr("padding") != "VALID":
            return False
        weights = draft.original.as_saved[reader.inputs[-1]].shape or ()
        window = reader.attr("ksize") or weights[:-2]
        reach = max((each for each in window if isinstance(each, int)), default=0)
        return bool(total <= (reach - 1) * max(reader.attr("dilations") or [1]))

    readers = [reader for reader in _readers(draft, node) if reader.op != "Shape"]
    return bool(readers) and all(map(is_for, readers))
