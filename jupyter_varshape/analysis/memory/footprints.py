"""What each op's CPU kernel does with memory, beyond making its outputs."""

from typing import NamedTuple

from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.graph.nodes import Node
from jupyter_varshape.rules.registry import RULES
from jupyter_varshape.symbolic.expr import Dim, product


class Footprint(NamedTuple):
    view: bool = False  # its outputs lie in the buffers of its inputs
    in_place: bool = False  # it writes over an input of its output's size that nothing else needs
    scratch: tuple[tuple[Dim, ...], ...] = ()  # the shapes of temporaries
    plain_scratch: tuple[tuple[Dim, ...], ...] = ()  # and of those that oneDNN's kernel does without
    margin: bool = False  # it only puts zeros round an image
    pads_itself: bool = False  # it can take over such a margin


_VIEWS = "Identity IdentityN Reshape ExpandDims Squeeze Bitcast EnsureShape Switch ReadVariableOp".split()
_IN_PLACE = "Relu Add AddN ClipByValue Select SelectV2 BiasAdd Softmax ZerosLike FusedBatchNorm".split()


def footprint_of(node: Node, walk: Walk) -> Footprint:
    def is_like(ops: list[str]) -> bool:
        return any(RULES.get(node.op) is RULES[op] for op in ops)

    shapes, out = [walk[ref].shape or () for ref in node.inputs], walk[node.name, 0].shape or ()
    if is_like(_VIEWS) or node.op == "Merge":
        return Footprint(view=True)
    if is_like(_IN_PLACE):
        sums = ((product(out[:-1]),),) if node.op.endswith("Softmax") else ()
        return Footprint(in_place=not node.attr("is_training"), plain_scratch=sums)
    if node.op == "Pad":
        return Footprint(margin=len(out) == 4 and (out[0], out[3]) == (shapes[0][0], shapes[0][3]))
    if node.op == "Conv2D":
        return Footprint(pads_itself=node.attr("padding") == "VALID")
    if node.op in ("Conv2DBackpropInput", "Conv3DBackpropInputV2"):
        return Footprint(plain_scratch=((*shapes[2][1:-1], *shapes[1][:-1]),))
    return Footprint()
