"""A model's assertions about its data. Their conditions are computed first, as outputs of their own."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.errors import ModelError
from jupyter_varshape.graph.nodes import Graph, Node, Ref
from jupyter_varshape.rewrite.settling import steers


def conditions_of(walk: Walk) -> dict[str, Ref]:
    """By the node that asserts it. TensorFlow guards most with a branch that is taken only if they fail."""
    nodes, found = walk.graph.nodes, {}
    for name, node in nodes.items():
        if node.op == "Assert":
            source = nodes[node.inputs[0][0]]
            node = source if source.op == "Switch" and source.inputs[0] == source.inputs[1] else node
        elif not _is_a_guard(node):
            continue
        if not walk.is_dead(node.name):
            found[name] = node.inputs[0]
    # In TensorFlow 1's control flow a condition cannot be fetched. It runs whole there, with its assertions.
    steered = walk.graph.downstream(name for name, node in nodes.items() if steers(walk, node))
    return {name: ref for name, ref in found.items() if ref[0] not in steered}


def _is_a_guard(node: Node) -> bool:
    """An If whose second branch asserts the very condition that has just been found not to hold."""
    for body in (node.bodies or {}).get("else_branch", ()):
        given = dict(zip(body.inputs.values(), node.inputs[1:], strict=True))
        tests = (each.inputs[0][0] for each in body.nodes.values() if each.op == "Assert")
        return node.inputs[0] in map(given.get, tests)
    return False


def unguarded(graph: Graph, conditions: Mapping[str, Ref]) -> list[Node]:
    """Its nodes, none of which waits for those guards: past a branch on the data, nothing could be cut."""
    switches, guards = [node for node in graph.nodes.values() if node.op == "Switch"], set[str]()
    for test in set(conditions.values()) if switches else ():
        branch = graph.downstream(each.name for each in switches if each.inputs[1] == test)
        guards |= branch if branch.isdisjoint(name for name, _ in graph.outputs.values()) else set()
    return [
        replace(node, controls=[each for each in node.controls if each not in guards])
        for node in graph.nodes.values()
    ]


def require_true(conditions: Mapping[str, Any]) -> None:
    for name, holds in conditions.items():
        if not np.all(holds):
            raise ModelError(f"The model's assertion {name} does not hold. Check the values of the inputs.")
