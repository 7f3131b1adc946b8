"""Cutting a graph at inner layers."""

from collections.abc import Sequence

from jupyter_varshape.errors import InputError
from jupyter_varshape.explain.answers import Answers
from jupyter_varshape.graph.nodes import Graph
from jupyter_varshape.graph.prune import assemble


def cut(analysis: Answers, names: Sequence[str]) -> Graph:
    """A graph whose outputs are these rows of the table, of layers or of ops."""
    if not names:
        raise InputError('Name the layers to return, as in model.tap("pool3").')
    graph = analysis.graph
    outputs = {name: analysis.result_of(name) for name in names}
    layers = {analysis.layer_of(name) for name in assemble(graph.nodes, {}, outputs).nodes}
    later = graph.downstream(name for name, _ in outputs.values())
    effects = [name for name in graph.effects if name not in later or analysis.layer_of(name) in layers]
    return assemble(graph.nodes, graph.inputs, outputs, effects)
