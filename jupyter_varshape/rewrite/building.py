"""New nodes for a graph: the ops that compute a formula, and those that resample a tensor."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping
from typing import Any, TypeAlias

import numpy as np

from jupyter_varshape.errors import ModelError
from jupyter_varshape.graph.lowering import lower
from jupyter_varshape.graph.nodes import Graph, Node, Ref, constant, make_node
from jupyter_varshape.rules.tensor import Shape, objects
from jupyter_varshape.symbolic.expr import Dim, Expr, product
from jupyter_varshape.symbolic.terms import Term

AtHand: TypeAlias = Mapping[Dim, tuple[Ref, int]]  # a size, and a tensor's axis that has it
_ARITHMETIC = ("sum", "product", "div", "min", "max", "float")


def can_compute(size: Any, axes: Container[Expr], at_hand: AtHand) -> bool:
    if not isinstance(size, Term) or size in axes or size in at_hand:
        return True
    return size.op in _ARITHMETIC and all(can_compute(part, axes, at_hand) for part in size.args)


class Builder:
    """`axes` gives each declared axis as a scalar of this graph. New nodes are named after `owner`."""

    owner: str
    at_hand: AtHand

    def __init__(self, graph: Graph, axes: Mapping[Expr, Callable[[Builder], Ref]]) -> None:
        self.graph, self._axes = graph, axes
        self.nodes: dict[str, Node] = {}
        self.owners: dict[str, str] = {}
        self._shared: dict[Dim, Ref] = {}

    def _name(self, op: str) -> str:
        name = self.graph.unused(f"{self.owner}/{op.lower()}_{len(self.nodes)}")
        self.owners[name] = self.owner
        return name

    def add(self, op: str, *inputs: Ref, **attrs: Any) -> Ref:
        name = self._name(op)
        self.nodes[name] = make_node(name, op, inputs, **attrs)
        return name, 0

    def constant(self, value: Any, dtype: str = "int32") -> Ref:
        name = self._name("Const")
        try:
            self.nodes[name] = constant(name, np.array(value, dtype))
        except OverflowError:
            raise ModelError(f"{self.owner} cannot be rewritten: {value} does not fit in {dtype}.") from None
        return name, 0

    def dtype(self, ref: Ref) -> str:
        return (self.nodes.get(ref[0]) or self.graph.nodes[ref[0]]).dtype(ref[1])

    def cast(self, ref: Ref, dtype: str) -> Ref:
        return ref if self.dtype(ref) == dtype else self.add("Cast", ref, SrcT=self.dtype(ref), DstT=dtype)

    def length(self, ref: Ref, axis: int) -> Ref:
        shape = self.add("Shape", ref, T=self.dtype(ref), out_type="int32")
        bounds = map(self.constant, ([axis], [axis + 1], [1]))
        return self.add("StridedSlice", shape, *bounds, T="int32", Index="int32", shrink_axis_mask=1)

    def size(self, size: Dim) -> Ref:
        if size in self._shared:
            return self._shared[size]
        if not isinstance(size, Term):
            return self.constant(size)
        from_axes = can_compute(size, self._axes, {})
        if size in self._axes:
            made = self._axes[size](self)
        elif not from_axes and size in self.at_hand:
            made = self.length(*self.at_hand[size])
        else:
            made = lower(size, self.size, self)
        if from_axes:
            self._shared[size] = made
        return made

    def values(self, formulas: Any, dtype: str) -> Ref:
        """A tensor of formulas, of any rank."""
        array = objects(formulas)
        if not any(isinstance(each, Term) for each in array.flat):
            return self.constant(array.tolist(), dtype)
        if not array.ndim:
            return self.cast(self.size(array.item()), dtype)
        return self.add("Pack", *(self.values(each, dtype) for each in array), T=dtype, N=len(array), axis=0)

    def sizes(self, sizes: Any) -> Ref:
        return self.values(sizes, "int32")

    def with_values(self, node: Node, index: int, formulas: Any) -> Node:
        return with_input(node, index, self.values(formulas, self.dtype(node.inputs[index])))

    def reshaped(self, ref: Ref, shape: Shape) -> Ref:
        return self.add("Reshape", ref, self.sizes(shape), T=self.dtype(ref), Tshape="int32")

    def resampled(self, ref: Ref, before: Shape, after: Shape, op: str, **attrs: Any) -> Ref:
        """One axis after the other, which for a bilinear or an area resize is the same as all at once."""
        dtype, shape = self.dtype(ref), list(before)
        for axis, size in enumerate(after):
            if size != shape[axis]:
                rows = self.reshaped(ref, (product(shape[:axis]), shape[axis], 1, product(shape[axis + 1 :])))
                ref = self.add(op, rows, self.sizes((size, 1)), T=self.dtype(rows), **attrs)
                shape[axis] = size
        return self.cast(self.reshaped(ref, after), dtype)


def with_input(node: Node, index: int, ref: Ref) -> Node:
    return node.changed([*node.inputs[:index], ref, *node.inputs[index + 1 :]])


def in_place_of(node: Node, op: str, *inputs: Ref, **attrs: Any) -> Node:
    made = make_node(node.name, op, inputs, **attrs)
    made.controls = node.controls
    return made
