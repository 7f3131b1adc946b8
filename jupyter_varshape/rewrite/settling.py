"""A graph for inputs of given shapes: what those decide is decided, and each op reads its true operands."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.graph.nodes import Graph, Node, Ref, constant, make_node
from jupyter_varshape.graph.prune import assemble, edited
from jupyter_varshape.rules.facts import Facts
from jupyter_varshape.rules.origin import Origin
from jupyter_varshape.rules.tensor import Shape, Tensor, is_small


def settled(graph: Graph, shapes: Mapping[str, Shape | None]) -> Walk:
    """The walk of a graph without sizes to compute, branches that sizes choose, or ops that change nothing.

    Assertions go too, so whoever runs it has to check their conditions.
    """
    return _repeated(_plainer, with_branches_taken(graph, shapes), shapes)


def with_branches_taken(graph: Graph, shapes: Mapping[str, Shape | None]) -> Walk:
    """The walk of a graph that has each branch which the sizes choose in the place of its If or Case."""
    return _repeated(_taken, _walked(graph, shapes), shapes)


def _repeated(step: Callable[[Walk], Graph | None], walk: Walk, shapes: Mapping[str, Shape | None]) -> Walk:
    while (graph := step(walk)) is not None:
        walk = _walked(graph, shapes)
    return walk


def _walked(graph: Graph, shapes: Mapping[str, Shape | None]) -> Walk:
    return Walk(graph, shapes, partial(Facts, strict=False, every_origin=True))


def steers(walk: Walk, node: Node) -> bool:
    """Whether it begins a loop of TensorFlow 1, or one of its branches that the sizes do not decide."""
    if node.op.endswith("Switch"):
        return not walk.is_dead(node.name) and _choice(walk, node, 1) is None
    return node.op.endswith("Enter")


def in_control_flow(walk: Walk) -> set[str]:
    """The nodes in and after TensorFlow 1's loops and branches, unless all are branches that are decided."""
    nodes = [node for node in walk.graph.nodes.values() if node.op.endswith(("Enter", "Switch"))]
    found = {node.name for node in nodes} if any(steers(walk, node) for node in nodes) else set()
    for name, node in walk.graph.nodes.items() if found else ():
        if not found.isdisjoint([*(source for source, _ in node.inputs), *node.controls]):
            found.add(name)
    return found


def _choice(walk: Walk, node: Node, operand: int) -> int | None:
    value = walk[node.inputs[operand]].value
    return value.item() if value is not None and value.size == 1 and isinstance(value.item(), int) else None


def _taken(walk: Walk) -> Graph | None:
    """None if there is no such branch left."""
    steered, nodes, aliases = in_control_flow(walk), list[Node](), dict[Ref, Ref]()
    for name, node in walk.graph.nodes.items():
        bodies = node.bodies or {}
        if "body" in bodies or not bodies or name in steered or (choice := _choice(walk, node, 0)) is None:
            continue
        if branches := bodies.get("branches"):
            body = branches[choice if 0 <= choice < len(branches) else -1]
        else:
            (body,) = bodies["then_branch" if choice else "else_branch"]
        done = replace(make_node(name, "NoOp"), controls=[f"{name}/{each}" for each in body.effects])
        nodes += [*inlined(body, name, node.inputs[1:], aliases), done]
        aliases |= {(name, at): (f"{name}/{ref[0]}", ref[1]) for at, ref in enumerate(body.outputs.values())}
    return edited(walk.graph, nodes, aliases) if nodes else None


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
