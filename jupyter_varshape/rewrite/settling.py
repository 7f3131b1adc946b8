"""A graph for inputs of given shapes: what those decide is decided, and each op reads its true operands."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.graph.nodes import Graph, Node, Ref, constant
from jupyter_varshape.graph.prune import assemble
from jupyter_varshape.rules.facts import Facts
from jupyter_varshape.rules.origin import Origin
from jupyter_varshape.rules.tensor import Shape, Tensor, is_small


def settled(graph: Graph, shapes: Mapping[str, Shape | None]) -> Walk:
    """The walk of a graph without sizes to compute, branches that sizes choose, or ops that change nothing.

    Assertions go too, so whoever runs it has to check their conditions.
    """
    walked = partial(Walk, shapes=shapes, new_facts=partial(Facts, strict=False, every_origin=True))
    while (plainer := _plainer(walk := walked(graph))) is not None:
        graph = plainer
    return walk


def in_control_flow(walk: Walk) -> set[str]:
    """The nodes in and after TensorFlow 1's loops and branches, unless all are branches that are decided."""
    nodes = [node for node in walk.graph.nodes.values() if node.op.endswith(("Enter", "Switch"))]
    is_open = any(node.op.endswith("Enter") or _test(walk, node, 1) is None for node in nodes)
    found = {node.name for node in nodes if is_open}
    for name, node in walk.graph.nodes.items() if found else ():
        if not found.isdisjoint([*(source for source, _ in node.inputs), *node.controls]):
            found.add(name)
    return found


def _test(walk: Walk, node: Node, operand: int) -> bool | None:
    value = walk[node.inputs[operand]].value
    return (
        bool(value.item())
        if value is not None and value.size == 1 and isinstance(value.item(), int)
        else None
    )


def _plainer(walk: Walk) -> Graph | None:
    """None if there is nothing left to do."""
    graph, steered = walk.graph, in_control_flow(walk)
    nodes: dict[str, Node] = {}
    aliases: dict[Ref, Ref] = {}
    first: dict[Tensor, Ref] = {}
    for name, node in graph.nodes.items():
        nodes[name] = node if name in steered else replace(node, controls=())
        if name in steered:
            continue
        if node.bodies and "then_branch" in node.bodies and (test := _test(walk, node, 0)) is not None:
            (body,) = node.bodies["then_branch" if test else "else_branch"]
            nodes |= {each.name: each for each in inlined(body, name, node.inputs[1:], aliases)}
            aliases |= {
                (name, at): (f"{name}/{ref[0]}", ref[1]) for at, ref in enumerate(body.outputs.values())
            }
            continue
        for index, tensor in enumerate(walk.tensors.get(name, ())):
            ref, dtype = (name, index), node.dtype(index)
            if node.inputs and (values := _known(tensor, dtype)) is not None:
                known = constant(graph.unused(f"{name}/known_{index}"), values)
                nodes[known.name], aliases[ref] = known, (known.name, 0)
            elif (earlier := first.setdefault(_unchanged(tensor), ref)) != ref:
                first[tensor] = aliases[ref] = earlier
    plainer = assemble(nodes, graph.inputs, graph.outputs, (), aliases)
    return None if plainer.nodes.keys() == graph.nodes.keys() else plainer


def inlined(body: Graph, scope: str, arguments: Sequence[Ref], aliases: dict[Ref, Ref]) -> list[Node]:
    """The body's nodes, under names in `scope`. Its inputs join the `aliases`."""
    aliases |= {
        (f"{scope}/{name}", 0): ref for name, ref in zip(body.inputs.values(), arguments, strict=True)
    }
    return [
        replace(
            node,
            name=f"{scope}/{name}",
            inputs=[(f"{scope}/{source}", index) for source, index in node.inputs],
            controls=[f"{scope}/{each}" for each in node.controls if each not in body.inputs.values()],
        )
        for name, node in body.nodes.items()
    ]


def _known(tensor: Tensor, dtype: str) -> np.ndarray | None:
    if not dtype.startswith(("int", "uint", "float", "bool")) or tensor.shape is None:
        return None
    if is_small(tensor.shape, 0):
        return np.empty(tensor.shape, dtype)
    if tensor.value is None or not all(isinstance(each, int | float) for each in tensor.value.flat):
        return None
    # The whole may be too long to count in 32 bits. A part is not, and its lengths are written anew.
    overflows = dtype == "int32" and tensor.value.max() > np.iinfo(dtype).max
    return np.array(tensor.value, "int64" if overflows else dtype)


def _unchanged(tensor: Tensor) -> Tensor:
    """The operand, if the tensor is a mere copy of it."""
    if isinstance(origin := tensor.origin, Origin) and origin.node.op == "EnsureShape":
        return origin.operands[0]
    return tensor
