"""A model's assertions about its data. Their conditions are computed first, as outputs of their own."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from jupyter_varshape.errors import ModelError
from jupyter_varshape.graph.nodes import Graph, Node, Ref


def conditions_of(graph: Graph) -> dict[str, Ref]:
    """By the node that asserts it. TensorFlow guards most with a branch that is taken only if they fail."""
    found = {}
    for name, node in graph.nodes.items():
        if node.op == "Assert":
            source = graph.nodes[node.inputs[0][0]]
            is_guarded = source.op == "Switch" and "AssertGuard" in source.name
            found[name] = (source if is_guarded else node).inputs[0]
        elif node.bodies and "else_branch" in node.bodies and "AssertGuard" in name.rpartition("/")[2]:
            found[name] = node.inputs[0]
    # Inside TensorFlow 1's branches and loops, a condition cannot be fetched.
    steered = graph.downstream(
        name for name, node in graph.nodes.items() if node.op.endswith(("Switch", "Enter"))
    )
    return {name: ref for name, ref in found.items() if ref[0] not in steered}


def unguarded(graph: Graph) -> list[Node]:
    """Its nodes, none of which waits for those guards: past a branch on the data, nothing could be cut."""
    guards = tuple(name.rpartition("/")[0] + "/" for name in conditions_of(graph) if "AssertGuard/" in name)
    return [
        replace(node, controls=[each for each in node.controls if not each.startswith(guards)])
        for node in graph.nodes.values()
    ]


def require_true(conditions: Mapping[str, Any]) -> None:
    for name, holds in conditions.items():
        if not np.all(holds):
            raise ModelError(f"The model's assertion {name} does not hold. Check the values of the inputs.")
