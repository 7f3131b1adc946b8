"""A bare GraphDef, which does not say what its inputs and outputs are."""

from collections.abc import Sequence
from typing import Any

from jupyter_varshape.errors import ModelError, not_among
from jupyter_varshape.formats.source import Source
from jupyter_varshape.graph.inline import Library, parse_ref
from jupyter_varshape.graph.nodes import Graph, Node, Ref
from jupyter_varshape.graph.prune import assemble
from jupyter_varshape.paths import AnyPath

_LEGACY_SHAPES_UNTIL = 21  # up to this GraphDef version, an empty shape on a Placeholder means any shape


def from_graph_def(graph_def: Any, path: AnyPath | None, outputs: Sequence[str]) -> Source:
    library = Library(graph_def)
    results = {text.removesuffix(":0"): parse_ref(text) for text in outputs}
    for name, _ in results.values():
        if name not in library.protos:
            raise ModelError(not_among("node", name, list(library.protos)))
    graph = library.flatten({}, results or _ends(library))
    if not results:
        results = _fed_outputs(graph)
        graph = assemble(graph.nodes, {}, results, graph.effects)
    placeholders = [node for node in graph.nodes.values() if node.op == "Placeholder"]
    if graph_def.versions.producer <= _LEGACY_SHAPES_UNTIL:
        placeholders = [node if node.attr("shape") else node.changed(shape=None) for node in placeholders]
    nodes = graph.nodes | {node.name: node for node in placeholders}
    graph = Graph(nodes, {node.name: node.name for node in placeholders}, graph.outputs, graph.effects)
    return Source(path.name.removesuffix(path.suffix) if path else "graph", graph, library, path)


def _ends(library: Library) -> dict[str, Ref]:
    protos = library.protos.values()
    used = {text.lstrip("^").partition(":")[0] for proto in protos for text in proto.input}
    ends = [Node(p.name, p.op, (), p, library.definitions[p.op]) for p in protos if p.name not in used]
    return {
        f"{node.name}:{index}".removesuffix(":0"): (node.name, index)
        for node in ends
        if not node.op.startswith(("Placeholder", "Assign", "Switch", "Exit")) and "Summary" not in node.op
        for index in range(len(node.outputs()) if node.definition else 1)
    }


def _fed_outputs(graph: Graph) -> dict[str, Ref]:
    fed = graph.downstream(name for name, node in graph.nodes.items() if node.op == "Placeholder")
    outputs = {key: ref for key, ref in graph.outputs.items() if ref[0] in fed}
    if not outputs:
        raise ModelError("No output of this graph depends on a Placeholder. Name the outputs with --outputs.")
    return outputs
