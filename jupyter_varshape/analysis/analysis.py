"""All that is known of a model under a spec, from which every answer follows by arithmetic."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from jupyter_varshape.analysis import suspects
from jupyter_varshape.analysis.accepted import Accepted, Sizes
from jupyter_varshape.analysis.binding import demanded, rebound
from jupyter_varshape.analysis.cases import walk_cases
from jupyter_varshape.analysis.declaration import Declaration, match_lines
from jupyter_varshape.analysis.geometry.geometry import Geometry
from jupyter_varshape.analysis.judge import Judge
from jupyter_varshape.analysis.output_layout import output_port
from jupyter_varshape.analysis.port import Port
from jupyter_varshape.analysis.promises import promises
from jupyter_varshape.graph.layers import name_layers
from jupyter_varshape.graph.nodes import Graph
from jupyter_varshape.rules.facts import Requirement
from jupyter_varshape.symbolic.conditions import negate
from jupyter_varshape.symbolic.evaluate import substitute
from jupyter_varshape.symbolic.expr import Expr
from jupyter_varshape.symbolic.printing import show_shape
from jupyter_varshape.symbolic.region import Region


def _region(requirements: Sequence[Requirement]) -> Region:
    return Region(each.condition for each in requirements if _narrows(each)).without_implied()


def _narrows(requirement: Requirement) -> bool:
    """The few sizes at which floats round in two ways are left out, so that all the others are certain."""
    if requirement.cause == "rounding":
        return Region([negate(requirement.condition)]).nearest({}) is not None
    return requirement.kind != "unknown"


class Analysis:
    """`graph` and `walk` are in the model's layout, `inputs` and `outputs` in the user's.

    `global_pools` are known to be global from a larger graph.
    """

    def __init__(
        self,
        graph: Graph,
        declared: Declaration,
        global_pools: Collection[str] = (),
        layers: Mapping[str, str] | None = None,
    ) -> None:
        self.graph, self.steps = graph, declared.spec.steps
        self.layers = name_layers(graph) if layers is None else layers
        walk, found = walk_cases(graph, declared)
        promised = match_lines(declared.spec.outputs, list(graph.outputs), "output")
        folds = list(suspects.folds(walk, declared, _region(found), promised))
        self.global_pools = [*global_pools, *suspects.global_pools(walk, declared, _region(found + folds))]
        found = [*found, *suspects.covering(walk, self.global_pools), *folds]
        if values := demanded(declared, found):
            # Numbers make formulas plainer, but only symbols show which sizes are accidents.
            accidents = [rebound(each, values) for each in found if each.kind == "suspect"]
            declared = declared.binding(values)
            walk, found = walk_cases(graph, declared)
            found = [each for each in found if each.kind != "suspect"] + accidents
            places = {name: place for place, name in enumerate(graph.nodes)}
            found.sort(key=lambda each: (not each.derails, places[each.node.name] if each.node else 0))
        if declared.freed:
            found = [suspects.sparing_saved_size(each, declared.freed) for each in found]

        self.declared, self.walk, self.varying = (
            declared,
            walk,
            frozenset(declared.varying) - declared.bound.keys(),
        )
        self.inputs = {
            key: Port(graph.dtype((graph.inputs[key], 0)), each.shape, each.roles)
            for key, each in declared.inputs.items()
        }
        ports = {key: output_port(walk, declared, ref) for key, ref in graph.outputs.items()}
        self.outputs = {key: _unfolded(port, key, found) for key, (port, _) in ports.items()}
        self.transposes = {key: order for key, (_, order) in ports.items() if order}
        asked = list(promises(declared, self.outputs))
        self.requirements = [each for each in [*found, *asked] if each.condition is not True]
        self.region = _region(self.requirements)
        self.accepted = Accepted(declared, self.requirements, self.region)
        self.judge = Judge(walk, declared, self.requirements, self.outputs)

    def layer_of(self, node: str) -> str:
        return self.layers.get(node, node)

    @cached_property
    def geometry(self) -> Geometry:
        return Geometry(self)

    def input_shapes(self, sizes: Sizes) -> dict[str, tuple[int, ...] | None]:
        return {
            key: None if port.shape is None else tuple(substitute(size, sizes) for size in port.shape)
            for key, port in self.inputs.items()
        }

    def declared_text(self, key: str) -> str:
        shape = self.inputs[key].shape
        return show_shape(shape and tuple(f"{size}?" if size in self.varying else size for size in shape))

    def status_map(self, given: Mapping[Expr, Any]) -> np.ndarray:
        defaults = self.accepted.defaults
        return self.judge.over({axis: given.get(axis, defaults[axis]) for axis in self.declared.axes})


def _unfolded(port: Port, key: str, requirements: Sequence[Requirement]) -> Port:
    """At the sizes that are accepted, an output that must have one row per sample has it."""
    rows = {
        each.values[0]: each.values[1]
        for each in requirements
        if each.cause == "fold" and each.values[2] == key
    }
    if not rows or not port.shape:
        return port
    roles = ("N" if size in rows else role for size, role in zip(port.shape, port.roles, strict=True))
    return replace(port, shape=tuple(rows.get(size, size) for size in port.shape), roles=tuple(roles))
