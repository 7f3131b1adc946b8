"""From a heap of nodes to a graph: only what the outputs need, each node after its inputs."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from jupyter_varshape.errors import ModelError
from jupyter_varshape.graph.nodes import Graph, Node, Ref


def assemble(
    nodes: Mapping[str, Node],
    inputs: dict[str, str],
    outputs: Mapping[str, Ref],
    effects: Iterable[str] = (),
    aliases: Mapping[Ref, Ref] | None = None,
) -> Graph:
    """`aliases` says which tensors to read in the place of others. The order is kept where it can be."""
    aliases = _shortened(aliases or {})
    outputs = {key: aliases.get(ref, ref) for key, ref in outputs.items()}
    effects = list(dict.fromkeys(effects))
    needed: dict[str, Node] = {}
    pending = [*inputs.values(), *effects, *(name for name, _ in outputs.values())]
    aliased = aliases.keys()
    while pending:
        if (name := pending.pop()) not in needed:
            if (node := nodes.get(name)) is None:
                raise ModelError(
                    f"The graph is damaged: it uses a node {name!r} that it lacks. Save it again."
                )
            if not aliased.isdisjoint(node.inputs):
                node = replace(node, inputs=[aliases.get(ref, ref) for ref in node.inputs])
            needed[name] = node
            for source, _ in node.inputs:
                pending.append(source)
            pending += node.controls
    return Graph(_ordered(needed, nodes), inputs, outputs, effects)


def edited(graph: Graph, nodes: Iterable[Node] = (), aliases: Mapping[Ref, Ref] | None = None) -> Graph:
    """The graph with `nodes` added, or put in the place of their namesakes."""
    merged = graph.nodes | {node.name: node for node in nodes}
    return assemble(merged, graph.inputs, graph.outputs, graph.effects, aliases)


def _shortened(aliases: Mapping[Ref, Ref]) -> dict[Ref, Ref]:
    final: dict[Ref, Ref] = {}
    for ref in aliases:
        chain: dict[Ref, None] = {}
        while ref in aliases and ref not in final:
            if ref in chain:
                raise _cycle(ref[0])
            chain[ref] = None
            ref = aliases[ref]
        final.update(dict.fromkeys(chain, final.get(ref, ref)))
    return final


def _ordered(needed: dict[str, Node], wish: Iterable[str]) -> dict[str, Node]:
    placed: dict[str, Node] = {}
    for name in wish:
        if (node := needed.get(name)) is None or name in placed:
            continue
        for source, _ in node.inputs:
            if source not in placed:
                break
        else:
            if not node.controls:
                placed[name] = node
                continue
        _place_with_inputs(node, needed, placed)
    return placed


def _place_with_inputs(root: Node, needed: dict[str, Node], placed: dict[str, Node]) -> None:
    def sources(node: Node) -> Iterable[str]:
        return iter([*(name for name, _ in node.inputs), *node.controls])

    path = {root.name: sources(root)}
    while path:
        name = next(reversed(path))
        for source in path[name]:
            if source not in placed and needed[source].op not in ("NextIteration", "RefNextIteration"):
                if source in path:
                    raise _cycle(source)
                path[source] = sources(needed[source])
                break
        else:
            path.popitem()
            placed[name] = needed[name]


def _cycle(name: str) -> ModelError:
    return ModelError(f"The graph is damaged: {name!r} depends on itself. Save it again.")
