"""From a saved graph and a spec to the graph that is analysed, and the one that runs."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from jupyter_varshape.analysis.analysis import Analysis
from jupyter_varshape.analysis.declaration import Declaration
from jupyter_varshape.analysis.summary import notes
from jupyter_varshape.graph.layers import name_layers
from jupyter_varshape.graph.nodes import Graph
from jupyter_varshape.rewrite.boundary import as_declared
from jupyter_varshape.rewrite.change import Change
from jupyter_varshape.rewrite.channels_last import to_channels_last
from jupyter_varshape.rewrite.tapping import cut
from jupyter_varshape.symbolic.terms import symbols_of


class Plan:
    """`taps` are the cuts to make, one after the other."""

    def __init__(self, saved: Graph, declared: Declaration, taps: Sequence[Sequence[str]] = ()) -> None:
        self._saved, self._declared, self._taps = saved, declared, taps
        graph, layers, self._reshaped = saved, name_layers(saved), list[Change]()
        self.analysis = Analysis(graph, declared, (), layers)
        for names in taps:
            graph = cut(self.analysis, names)
            self.analysis = Analysis(graph, _without_outputs(declared), self.analysis.global_pools, layers)

    @cached_property
    def _channels_last(self) -> tuple[Graph, list[str]]:
        return to_channels_last(self.analysis.graph, self.analysis.walk)

    @cached_property
    def graph(self) -> Graph:
        """The one that runs. It takes and gives the user's layout."""
        return as_declared(self._channels_last[0], self.analysis)

    @cached_property
    def notes(self) -> list[str]:
        return list(notes(self.analysis.explainer))

    @cached_property
    def changes(self) -> list[Change]:
        analysis = self.analysis
        layers = set(map(analysis.layer_of, analysis.graph.nodes))
        why = "TensorFlow has no channels-first kernel for a CPU"
        return [each for each in self._reshaped if each.layer in layers] + [
            Change(
                analysis.layer_of(name), analysis.graph.nodes[name].op, "channels first", "channels last", why
            )
            for name in self._channels_last[1]
            if name in analysis.graph.nodes
        ]


def _without_outputs(declared: Declaration) -> Declaration:
    rules = [rule for rule in declared.rules if symbols_of(rule.condition) <= declared.roles.keys()]
    return replace(declared, spec=replace(declared.spec, outputs=[]), rules=rules)
