"""Ops that normalise along axes, as the reductions and the elementwise ops that they stand for."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.graph.nodes import Graph, Node, Ref
from jupyter_varshape.graph.prune import edited
from jupyter_varshape.rewrite.building import Builder
from jupyter_varshape.rules.maps import Across


def spelled_out(walk: Walk, is_wanted: Callable[[Ref, Sequence[int]], bool]) -> Graph:
    """`is_wanted` gets an op's first operand, and the axes that the op reads across."""
    builder, aliases = Builder(walk.graph, {}), {}
    for name, node in walk.graph.nodes.items():
        if stated := walk.stated_by(node):
            across = {at: each.how for at, each in enumerate(stated[0].maps) if isinstance(each, Across)}
            spell = _SPELLINGS.get(next(iter(across.values()), ""))
            if spell and is_wanted(node.inputs[0], list(across)):
                builder.owner = name
                rank = len(walk[name, 0].shape or ())
                aliases[name, 0] = spell(_Arithmetic(builder, list(across), rank, node.dtype()), node)
    return edited(walk.graph, builder.nodes.values(), aliases) if aliases else walk.graph


class _Arithmetic:
    """On tensors of one rank and dtype."""

    def __init__(self, builder: Builder, axes: list[int], rank: int, dtype: str) -> None:
        self.builder, self.dtype, self._axes, self._rank = builder, dtype, axes, rank

    def __call__(self, op: str, *operands: Ref) -> Ref:
        return self.builder.add(op, *operands, T=self.dtype)

    def reduced(self, op: str, x: Ref) -> Ref:
        return self.builder.add(
            op, x, self.builder.constant(self._axes), T=self.dtype, Tidx="int32", keep_dims=True
        )

    def along_the_rest(self, vector: Ref) -> Ref:
        shape = tuple(1 if axis in self._axes else -1 for axis in range(self._rank))
        return self.builder.reshaped(self.builder.cast(vector, self.dtype), shape)


def _normalisation(apply: _Arithmetic, node: Node) -> Ref:
    x, scale, offset = node.inputs[0], *map(apply.along_the_rest, node.inputs[1:3])
    centred = apply("Sub", x, apply.reduced("Mean", x))
    epsilon = apply.builder.constant(node.attr("epsilon"), apply.dtype)
    spread = apply("Rsqrt", apply("AddV2", apply.reduced("Mean", apply("Square", centred)), epsilon))
    return apply("AddV2", apply("Mul", centred, apply("Mul", spread, scale)), offset)


def _softmax(apply: _Arithmetic, node: Node) -> Ref:
    lowered = apply("Sub", node.inputs[0], apply.reduced("Max", node.inputs[0]))
    total = apply.reduced("Sum", raised := apply("Exp", lowered))
    return (
        apply("RealDiv", raised, total)
        if node.op == "Softmax"
        else apply("Sub", lowered, apply("Log", total))
    )


def _contrast(apply: _Arithmetic, node: Node) -> Ref:
    x, factor = node.inputs[0], apply.builder.cast(node.inputs[1], apply.dtype)
    mean = apply.reduced("Mean", x)
    return apply("AddV2", apply("Mul", apply("Sub", x, mean), factor), mean)


_SPELLINGS = {"normalisation": _normalisation, "softmax": _softmax, "contrast": _contrast}
