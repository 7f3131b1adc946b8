"""What stays the same while a graph is reshaped: the graph, the spec, and what can be looked up in them."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

from jupyter_varshape.analysis.declaration import Declaration
from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.errors import not_among
from jupyter_varshape.formats.evidence import Evidence
from jupyter_varshape.graph.nodes import Graph, Node, consumers_among
from jupyter_varshape.spec.declarations import Place

AS = " as "  # between the layer of an `adapt` line and one of several readings
_LEARNED = ("Conv", "Depthwise", "MatMul", "BatchMatMul", "Einsum")


class OriginalGraph:
    def __init__(
        self, graph: Graph, declared: Declaration, layers: Mapping[str, str], evidence: Evidence
    ) -> None:
        self.graph, self.declared, self.layers, self.evidence = graph, declared, layers, evidence
        self.kept, self.adapted = (
            self._lines_by_layer(declared.spec.keep),
            self._lines_by_layer(declared.spec.adapt),
        )
        for layer in self.kept.keys() & self.adapted.keys():
            # The line that names a layer more closely wins over the one for its block.
            kept, adapted = self.kept[layer], self.adapted[layer].partition(AS)[0].strip()
            if kept == adapted:
                raise declared.spec.adapt[self.adapted[layer]].error(
                    f"{layer} is both kept and adapted. Choose."
                )
            del (self.kept if len(kept) < len(adapted) else self.adapted)[layer]
        self.nodes = {node.name: node for node in graph.all_nodes()}
        self.returned = {name for name, _ in graph.outputs.values()}
        self.in_old_loops = _in_old_loops(graph)

    def _lines_by_layer(self, lines: Mapping[str, Place]) -> dict[str, str]:
        layers, found = list(dict.fromkeys(self.layers.values())), dict[str, str]()
        for line, place in lines.items():
            name = line.partition(AS)[0].strip()
            if not (meant := [each for each in layers if f"{each}/".startswith(f"{name}/")]):
                raise place.error(not_among("layer", name, layers))
            found |= dict.fromkeys(meant, line)
        return found

    def source(self, node: Node, index: int) -> Node:
        return self.nodes[node.inputs[index][0]]

    def layer_of(self, node: Node) -> str:
        """None is known for a node inside a loop or a branch."""
        return self.layers.get(node.name, "")

    def is_constant(self, node: Node, index: int) -> bool:
        """Whether an input follows from constants alone, unlike a loop's counter at its first step."""
        return node.inputs[index][0] in self._constants

    @cached_property
    def _constants(self) -> set[str]:
        found = set()
        for name, node in self.nodes.items():
            if node.op == "Const" or (node.inputs and all(source in found for source, _ in node.inputs)):
                found.add(name)
        return found

    @cached_property
    def readers(self) -> dict[str, list[Node]]:
        return consumers_among(self.nodes)

    @cached_property
    def as_saved(self) -> Walk:
        return Walk(self.graph, self.declared.model_shapes())

    def reaches_weights(self, node: Node) -> bool:
        return any(self.nodes[name].op.startswith(_LEARNED) for name in self.graph.downstream([node.name]))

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


def is_stored_fill(node: Node) -> bool:
    """TensorFlow stores small zeros and ones as one element and a shape, and written arrays in full."""
    tensor = node.proto.attr["value"].tensor
    listed = (items for field, items in tensor.ListFields() if field.name.endswith("_val"))
    return not tensor.tensor_content and sum(map(len, listed)) <= 1
