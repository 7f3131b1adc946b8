"""A recurrence whose state stays as it is once an item's own steps are done."""

from __future__ import annotations

from dataclasses import replace

from jupyter_varshape.graph.nodes import Graph, Node, Ref, make_node
from jupyter_varshape.graph.prune import assemble
from jupyter_varshape.rewrite.building import Builder, with_input
from jupyter_varshape.rewrite.masking.needs import DeclinedError
from jupyter_varshape.rules.origin import Loop, Origin
from jupyter_varshape.rules.tensor import Tensor

CANNOT_STOP = "is a loop that cannot be stopped for each item at its own length"


def written_by(loop: Loop, place: int) -> tuple[Origin, Tensor]:
    """The one write of each step to a list that the loop carries, and what it writes."""
    origin = loop.after[place].origin
    if (
        not isinstance(origin, Origin)
        or origin.operands[0] is not loop.state[place]
        or len(origin.operands) < 3
    ):
        raise DeclinedError(loop.node, CANNOT_STOP)
    return origin, origin.operands[2]


def frozen(node: Node, place: int, trips: Ref, write: Node | None) -> Node:
    """`trips` has each item's number of steps, and broadcasts to the state at `place`.

    `write` is a node of the body that puts that state into a list.
    """
    assert node.bodies
    (test,), (body,) = node.bodies["cond"], node.bodies["body"]
    key = f"steps_left_{len(node.inputs)}"
    left = make_node(key, "Placeholder", dtype="int32")
    builder = Builder(replace(body, nodes=body.nodes | {key: left}), {})
    builder.owner = key
    old, (name, new) = (list(body.inputs.values())[place], 0), list(body.outputs.items())[place]
    is_running = builder.add("Greater", (key, 0), builder.constant(0), T="int32")
    state = builder.add("SelectV2", is_running, new, old, T=body.dtype(new))
    outputs = body.outputs | {name: state, key: builder.add("Sub", (key, 0), builder.constant(1), T="int32")}
    nodes = builder.graph.nodes | builder.nodes | ({write.name: with_input(write, 2, state)} if write else {})
    bodies = {
        "cond": [Graph(test.nodes | {key: left}, test.inputs | {key: key}, test.outputs, test.effects)],
        "body": [assemble(nodes, body.inputs | {key: key}, outputs, body.effects)],
    }
    shapes = [*(node.attr("output_shapes") or [None] * len(node.inputs)), None]
    longer = node.changed([*node.inputs, trips], T=[*node.attr("T"), "int32"], output_shapes=shapes)
    return replace(longer, bodies=bodies)
