"""From a saved graph and a spec to the graph that is analysed, and the one that runs."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property

from jupyter_varshape.analysis.accepted import Sizes
from jupyter_varshape.analysis.declaration import Declaration
from jupyter_varshape.analysis.memory.onednn import onednn_is_on
from jupyter_varshape.errors import VarshapeError
from jupyter_varshape.explain.answers import Answers
from jupyter_varshape.explain.summary import notes
from jupyter_varshape.explain.wording import joined
from jupyter_varshape.formats.evidence import Evidence
from jupyter_varshape.graph.layers import name_layers
from jupyter_varshape.graph.nodes import Graph
from jupyter_varshape.rewrite.boundary import as_declared
from jupyter_varshape.rewrite.change import Change
from jupyter_varshape.rewrite.channels_last import to_channels_last
from jupyter_varshape.rewrite.folding_padding import for_plain_kernels
from jupyter_varshape.rewrite.reshaping import reshape
from jupyter_varshape.rewrite.tapping import cut
from jupyter_varshape.spec.declarations import Place
from jupyter_varshape.symbolic.terms import symbols_of

_MOST_LINES_OFFERED = 4
_ACCURACY = "The model runs at sizes that it was not trained at. How accurate it is there is yours to check."


class Rewriting:
    """`taps` are the cuts to make, one after the other."""

    def __init__(
        self, saved: Graph, declared: Declaration, evidence: Evidence, taps: Sequence[Sequence[str]] = ()
    ) -> None:
        self._saved, self._declared, self._evidence = saved, declared, evidence
        self._taps: list[Sequence[str]] = []
        self._adapted: dict[tuple[str, ...], Answers | None] = {}
        graph, layers, self._reshaped = reshape(saved, declared, name_layers(saved), evidence)
        self.analysis = Answers(graph, declared, (), layers, self._advice)
        for names in taps:
            self._cut(names)

    def tapped(self, names: Sequence[str]) -> Rewriting:
        """With one more cut. Nothing before it is reshaped or analysed again."""
        other = copy(self)
        for name, member in vars(Rewriting).items():
            if isinstance(member, cached_property):
                vars(other).pop(name, None)
        other._cut(names)
        return other

    def _cut(self, names: Sequence[str]) -> None:
        whole, declared = self.analysis, _without_outputs(self._declared)
        self._taps, self._adapted = [*self._taps, names], {}
        self.analysis = Answers(cut(whole, names), declared, whole.global_pools, whole.layers, self._advice)

    def _advice(self, sizes: Sizes) -> str | None:
        """Offers `adapt` lines, but only ones that have been seen to make this size work."""
        analysis = self.analysis
        layers = tuple(dict.fromkeys(map(analysis.layer_of, analysis.global_pools)))
        for _ in range(_MOST_LINES_OFFERED):
            if (adapted := self._with_adapted(layers) if layers else analysis) is None:
                return None
            if verdict := adapted.verdict(sizes):
                lines = joined([f"`adapt {layer}`" for layer in layers])
                return f"With {lines} in the spec it works, but the model then computes something else."
            if not verdict.layer or verdict.layer in layers or verdict.finding.broken[0].cause == "small":
                return None
            layers += (verdict.layer,)
        return None

    def _with_adapted(self, layers: tuple[str, ...]) -> Answers | None:
        if layers not in self._adapted:
            spec = self._declared.spec
            spec = replace(spec, adapt=spec.adapt | dict.fromkeys(layers, Place("", 0)))
            self._adapted[layers] = None
            with suppress(VarshapeError):
                self._adapted[layers] = Rewriting(
                    self._saved, replace(self._declared, spec=spec), self._evidence, self._taps
                ).analysis
        return self._adapted[layers]

    @cached_property
    def _channels_last(self) -> tuple[Graph, list[str]]:
        return to_channels_last(self.analysis.graph, self.analysis.walk)

    @cached_property
    def graph(self) -> Graph:
        """The one that runs. It takes and gives the user's layout."""
        return as_declared(self._channels_last[0], self.analysis)

    @cached_property
    def on_a_cpu(self) -> Graph:
        """With the buffers that it needs there."""
        return self.graph if onednn_is_on() else for_plain_kernels(self.graph)

    @cached_property
    def notes(self) -> list[str]:
        reshaped = self._declared.freed or self._declared.spec.adapt
        return [*notes(self.analysis.explainer), *[_ACCURACY] * bool(reshaped)]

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
    return replace(declared, spec=replace(declared.spec, outputs=[], postprocess=[]), rules=rules)
