"""The loops of TensorFlow 1, which lie in the graph itself, as While nodes: one rule serves both kinds."""

from collections import defaultdict
from dataclasses import replace
from weakref import WeakKeyDictionary

from jupyter_varshape.errors import ModelError
from jupyter_varshape.graph.nodes import Graph, Node, Ref, make_node
from jupyter_varshape.graph.prune import assemble

_folded: WeakKeyDictionary[Graph, Graph] = WeakKeyDictionary()


def with_loops_folded(graph: Graph) -> Graph:
    """Each outermost loop becomes a node named as its LoopCond. It is the same node for every walk."""
    if graph not in _folded:
        if not any(node.op == "LoopCond" for node in graph.nodes.values()):
            return graph
        nodes = dict(graph.nodes)
        for entries, members in _outermost_frames(graph):
            for member in members:
                del nodes[member.name]
            nodes.update((node.name, node) for node in _fold(entries, members))
        _folded[graph] = assemble(
            nodes, graph.inputs, graph.outputs, [e for e in graph.effects if e in nodes]
        )
    return _folded[graph]


def _is(node: Node, op: str) -> bool:
    return node.op.removeprefix("Ref") == op


def _outermost_frames(graph: Graph) -> list[tuple[list[Node], list[Node]]]:
    """For each: its Enter nodes, and the nodes from there up to its Exit nodes, those included."""
    frames: dict[str, tuple[list[Node], list[Node]]] = defaultdict(lambda: ([], []))
    inside: dict[str, tuple[str, ...]] = {}  # the frames that a node's outputs are in
    for node in graph.nodes.values():
        sources = [*(name for name, _ in node.inputs), *node.controls]
        path = max((inside.get(name, ()) for name in sources), key=len, default=())
        if path:
            frames[path[0]][1].append(node)
        if _is(node, "Enter"):
            path = (*path, node.attr("frame_name"))
            if len(path) == 1:
                frames[path[0]][0].append(node)
        inside[node.name] = path[:-1] if _is(node, "Exit") else path
    return list(frames.values())


def _fold(entries: list[Node], members: list[Node]) -> list[Node]:
    """The While node, and an Identity in the place of each Exit."""
    nodes, entered = {node.name: node for node in members}, {node.name for node in entries}
    arguments: dict[str, Ref] = {}  # what the body calls a loop variable, and its first value
    results: list[Ref] = []
    for node in members:
        steps = [
            nodes[name] for name, _ in node.inputs if name in nodes and _is(nodes[name], "NextIteration")
        ]
        if _is(node, "Merge") and steps and (first := [ref for ref in node.inputs if ref[0] in entered]):
            arguments[node.name] = first[0]
            results.append(steps[0].inputs[0])
    switches = {
        node.name: node
        for node in members
        if _is(node, "Switch") and node.inputs[0][0] in arguments and node.inputs[1][0] in nodes
        if nodes[node.inputs[1][0]].op == "LoopCond"
    }
    if not switches:
        raise ModelError(f"The graph is damaged: the loop at {entries[0].name!r} has no test. Save it again.")
    test = nodes[next(iter(switches.values())).inputs[1][0]]
    exits = [node for node in members if _is(node, "Exit") and node.inputs[0][0] in switches]
    arguments |= {node.name: (node.name, 0) for node in entries}
    results += [(node.name, 0) for node in entries]

    nodes |= {name: make_node(name, "Placeholder") for name in arguments}
    nodes |= {name: make_node(name, "IdentityN", [node.inputs[0]] * 2) for name, node in switches.items()}
    inputs = {name: name for name in arguments}
    cond = assemble(nodes, inputs, {"test": (test.name, 0)})
    body = assemble(nodes, inputs, dict(zip(arguments, results, strict=True)))
    loop = replace(make_node(test.name, "While", arguments.values()), bodies={"cond": [cond], "body": [body]})
    places = {name: place for place, name in enumerate(arguments)}
    ends = [(end.name, places[switches[end.inputs[0][0]].inputs[0][0]]) for end in exits]
    return [loop, *(make_node(name, "Identity", [(loop.name, place)]) for name, place in ends)]
