"""What stays the same while a graph is reshaped: the graph, the spec, and what can be looked up in them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cached_property

from jupyter_varshape.analysis.declaration import Declaration
from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.errors import not_among
from jupyter_varshape.graph.nodes import Graph, Node, consumers_among
from jupyter_varshape.spec.declarations import Place

STORED_FILL = re.compile(r"(^|/)(zeros|ones)(_like)?[_\d]*$")  # TensorFlow stores small ones whole
_LEARNED = ("Conv", "Depthwise", "MatMul", "BatchMatMul", "Einsum")


class Subject:
    def __init__(self, graph: Graph, declared: Declaration, layers: Mapping[str, str]) -> None:
        self.graph, self.declared, self.layers = graph, declared, layers
        self.kept, self.adapted = (
            self._lines_by_layer(declared.spec.keep),
            self._lines_by_layer(declared.spec.adapt),
        )
        for layer in self.kept.keys() & self.adapted.keys():
            # The line that names a layer more closely wins over the one for its block.
            if self.kept[layer] == self.adapted[layer]:
                raise declared.spec.adapt[self.adapted[layer]].error(
                    f"{layer} is both kept and adapted. Choose."
                )
            del (self.kept if len(self.kept[layer]) < len(self.adapted[layer]) else self.adapted)[layer]
        self.nodes = {node.name: node for node in graph.all_nodes()}
        self.in_old_loops = _in_old_loops(graph)

    def _lines_by_layer(self, lines: Mapping[str, Place]) -> dict[str, str]:
        layers, found = list(dict.fromkeys(self.layers.values())), dict[str, str]()
        for name, place in lines.items():
            if not (meant := [each for each in layers if f"{each}/".startswith(f"{name}/")]):
                raise place.error(not_among("layer", name, layers))
            found |= dict.fromkeys(meant, name)
        return found

    def source(self, node: Node, index: int) -> Node:
        return self.nodes[node.inputs[index][0]]

    @cached_property
    def readers(self) -> dict[str, list[Node]]:
        return consumers_among(self.nodes)

    @cached_property
    def as_saved(self) -> Walk:
        return Walk(self.graph, self.declared.model_shapes())

    @cached_property
    def past_the_front(self) -> set[str]:
        """The nodes that come after something learned."""
        return self.graph.downstream(n.name for n in self.graph.nodes.values() if n.op.startswith(_LEARNED))


def _in_old_loops(graph: Graph) -> set[str]:
    """Nothing from outside can be used inside a TensorFlow 1 loop without entering it, so these stay."""
    if not any(node.op == "Enter" for node in graph.nodes.values()):
        return set()
    depths: dict[str, int] = {}
    for name, node in graph.nodes.items():
        depth = max((depths.get(each, 0) for each in [*dict(node.inputs), *node.controls]), default=0)
        depths[name] = depth + node.op.endswith("Enter") - node.op.endswith("Exit")
    return {name for name, depth in depths.items() if depth}
