"""The part of a graph that computes tensors from sizes alone, as a graph for one item."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import replace

from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.graph.nodes import Graph, Node, Ref, make_node
from jupyter_varshape.graph.prune import assemble
from jupyter_varshape.rewrite.building import Builder
from jupyter_varshape.rewrite.masking.needs import FROM_A_SIZE, DeclinedError
from jupyter_varshape.rewrite.masking.rows import given
from jupyter_varshape.rules.tensor import DATA, SIZES, Shape
from jupyter_varshape.symbolic.expr import Expr


def from_sizes(
    walk: Walk, outputs: Mapping[str, Ref], symbols: Collection[Expr], alone: Callable[[Shape], Shape]
) -> Graph:
    """It takes each of `symbols` as a scalar, under its name. `alone` gives formulas for a batch of one."""
    graph = walk.graph
    names = {axis: graph.unused(f"size_{at}") for at, axis in enumerate(sorted(symbols, key=str))}
    builder = Builder(graph, {axis: given((name, 0)) for axis, name in names.items()})
    builder.owner, builder.at_hand = "from_sizes", {}
    for name in names.values():
        builder.nodes[name] = make_node(name, "Placeholder", dtype="int32", shape=())
    aliases: dict[Ref, Ref] = {}
    kept: dict[str, Node] = {}
    pending = list(outputs.values())
    while pending:
        tensor, node = walk[ref := pending.pop()], graph.nodes[ref[0]]
        if tensor.depends & (DATA | SIZES) and (values := tensor.value) is not None and tensor.is_formula:
            flat = builder.values(alone(tuple(values.flat)), graph.dtype(ref))
            aliases[ref] = builder.reshaped(flat, values.shape)
        elif tensor.depends & DATA:
            raise DeclinedError(node, FROM_A_SIZE)
        elif node.name not in kept:
            kept[node.name] = replace(node, controls=())
            pending += node.inputs
    return assemble(
        builder.nodes | kept, {str(axis): name for axis, name in names.items()}, outputs, (), aliases
    )
