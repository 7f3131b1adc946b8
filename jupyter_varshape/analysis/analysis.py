"""All that is known of a model under a spec, from which every answer follows by arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from jupyter_varshape.analysis import suspects
from jupyter_varshape.analysis.accepted import Accepted, Sizes
from jupyter_varshape.analysis.binding import demanded, rebound
from jupyter_varshape.analysis.cases import walk_cases
from jupyter_varshape.analysis.declaration import Declaration, match_lines
from jupyter_varshape.analysis.geometry.fields import Field
from jupyter_varshape.analysis.geometry.geometry import Geometry
from jupyter_varshape.analysis.judge import Finding, Judge
from jupyter_varshape.analysis.memory.peak import Peak
from jupyter_varshape.analysis.output_layout import output_port
from jupyter_varshape.analysis.port import Port
from jupyter_varshape.analysis.promises import promises
from jupyter_varshape.errors import InputError, ShapeError, not_among
from jupyter_varshape.explain.explanation import Explainer, Verdict
from jupyter_varshape.explain.summary import doubt_text, summarize
from jupyter_varshape.explain.table import Table
from jupyter_varshape.graph.layers import name_layers
from jupyter_varshape.graph.nodes import Graph, Ref
from jupyter_varshape.rules.facts import Requirement
from jupyter_varshape.symbolic.conditions import Truth, negate
from jupyter_varshape.symbolic.evaluate import substitute
from jupyter_varshape.symbolic.expr import Expr
from jupyter_varshape.symbolic.printing import show_shape
from jupyter_varshape.symbolic.region import Region
from jupyter_varshape.symbolic.sizeset import SizeSet
from jupyter_varshape.symbolic.terms import symbols_of


def _region(requirements: Sequence[Requirement]) -> Region:
    return Region(each.condition for each in requirements if _narrows(each)).without_implied()


def _narrows(requirement: Requirement) -> bool:
    """The few sizes at which floats round in two ways are left out, so that all the others are certain."""
    if requirement.cause == "rounding":
        return Region([negate(requirement.condition)]).nearest({}) is not None
    return requirement.kind != "unknown"


class Analysis:
    """`graph` and `walk` are in the model's layout, `inputs` and `outputs` in the user's.

    `global_pools` are known to be global from a larger graph. `advise` offers a spec line for refused sizes.
    """

    def __init__(
        self,
        graph: Graph,
        declared: Declaration,
        global_pools: Collection[str] = (),
        layers: Mapping[str, str] | None = None,
        advise: Callable[[Sizes], str | None] = lambda _: None,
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
        self.explainer = Explainer(walk, self.accepted, self.layers, lambda: self.geometry, advise)
        self._tables: dict[str, Table] = {}

    def layer_of(self, node: str) -> str:
        return self.layers.get(node, node)

    @cached_property
    def geometry(self) -> Geometry:
        return Geometry(self)

    @cached_property
    def summary(self) -> str:
        return summarize(self.accepted, self.explainer, self.verdict)

    @cached_property
    def demands(self) -> list[tuple[Truth, str]]:
        """Each condition whose breach is refused, and what to say then."""
        refused = (each for each in self.requirements if each.kind != "unknown")
        return [(each.condition, self.explainer.in_general(each)) for each in refused]

    def table(self, level: str) -> Table:
        if level not in ("layer", "op"):
            raise InputError(not_among("level", level, ["layer", "op"]))
        if level not in self._tables:
            self._tables[level] = Table(
                self.walk, self.requirements, self.layers if level == "layer" else None
            )
        return self._tables[level]

    def columns(self, level: str, given: Sizes) -> tuple[dict[str, list[Any]], Sizes]:
        """The table, and the sizes that it is for."""
        finding = self.judge.at(self.accepted.complete(given))
        table = self.table(level)
        fields = self.geometry.field_sizes(table.refs, finding.sizes if finding.status == "ok" else None)
        return table.columns(finding) | {"receptive_field": fields}, finding.sizes

    def result_of(self, name: str) -> Ref:
        """What a row of the table gives, of layers or of ops, or the last row of a block."""
        layers = self.table("layer")
        rows = dict(zip(layers.groups, layers.refs, strict=True))
        if isinstance(name, str) and name not in rows:
            if name in self.graph.nodes and name in (ops := self.table("op")).groups:
                return ops.refs[list(ops.groups).index(name)]
            if block := [ref for row, ref in rows.items() if row.startswith(f"{name}/")]:
                return block[-1]
        if not isinstance(name, str) or name not in rows:
            raise InputError(not_among("layer", name, list(rows)))
        return rows[name]

    def receptive_field(self, name: str | None, given: Sizes) -> dict[str, Field]:
        """Of a layer or an output, or else the widest of the outputs."""
        if (verdict := self.verdict(given)).status == "fails" and given:
            raise ShapeError(str(verdict))
        refs = list(self.graph.outputs.values())
        if name is not None:
            refs = [self.graph.outputs.get(name) or self.result_of(name)]
        return self.geometry.fields(refs, verdict.finding.sizes)

    def sizes(self, axis: Expr, given: Sizes) -> SizeSet:
        return self.accepted.sizes(axis, given, doubt_text(self.explainer))

    def shapes_to_run(self, given: Sizes) -> dict[str, tuple[int, ...]]:
        if missing := self.accepted.left_out(given):
            raise InputError(f"Give a size for {', '.join(map(str, missing))} too.")
        if (verdict := self.verdict(given)).status in ("fails", "suspect"):
            raise ShapeError(str(verdict))
        shapes = self.input_shapes(verdict.finding.sizes)
        for key in (key for key, shape in shapes.items() if shape is None):
            raise InputError(f"The model does not say how many axes {key} has. Declare them: `{key}: (...)`.")
        return {key: shape or () for key, shape in shapes.items()}

    def verdict(self, given: Sizes, peak_of: Callable[[Finding], Peak] | None = None) -> Verdict:
        return Verdict(self.judge.at(self.accepted.complete(given)), given, self.explainer, peak_of)

    def output_shapes(self, given: Sizes) -> dict[str, tuple[int | None, ...] | None]:
        """None stands for a length that the data decides, or an axis that was left out."""
        verdict = self.verdict(given)
        if verdict.status == "fails":
            raise ShapeError(str(verdict))
        shapes = self.judge.output_shapes(verdict.finding, self.transposes)
        if left_out := self.accepted.left_out(given):
            for key, port in self.outputs.items():
                if (shape := shapes[key]) and port.shape and len(shape) == len(port.shape):
                    is_open = [not symbols_of(size).isdisjoint(left_out) for size in port.shape]
                    shapes[key] = tuple(None if o else size for o, size in zip(is_open, shape, strict=True))
        return shapes

    def input_shapes(self, sizes: Sizes) -> dict[str, tuple[int, ...] | None]:
        return {
            key: None if port.shape is None else tuple(substitute(size, sizes) for size in port.shape)
            for key, port in self.inputs.items()
        }

    def refusal(self, shapes: Mapping[str, Sequence[int]]) -> str | None:
        """Why inputs of these shapes are refused, if they are."""
        sizes: Sizes = {}
        for key, port in self.inputs.items():
            if port.shape is not None:
                if len(shapes[key]) != len(port.shape):
                    return self._misfit(key, shapes[key], f"it needs {len(port.shape)} axes")
                if 0 in shapes[key] and 0 not in port.shape:
                    return self._misfit(key, shapes[key], "it is empty")
                for size, length in zip(port.shape, shapes[key], strict=True):
                    if isinstance(size, Expr) and size.op == "symbol":
                        sizes.setdefault(size, length)
        for key, wanted in self.input_shapes(sizes).items():
            for axis, (size, length) in enumerate(zip(wanted or (), shapes[key], strict=False)):
                if size != length:
                    return self._misfit(
                        key, shapes[key], self._wrong_axis(self.inputs[key], axis, size, length)
                    )
        verdict = self.verdict(sizes)
        return str(verdict) if verdict.status in ("fails", "suspect") else None

    def _misfit(self, key: str, shape: Sequence[int], why: str) -> str:
        return f"{key} is declared as {self.declared_text(key)} and got {show_shape(tuple(shape))}: {why}."

    def _wrong_axis(self, port: Port, axis: int, size: int, length: int) -> str:
        formula, role = (port.shape or ())[axis], port.roles[axis]
        if isinstance(formula, Expr):
            return f"axis {axis} is {length}, but {formula} is {size} by the other axes"
        if role == "C":
            return (
                f"axis {axis} must have {size} channels, not {length}. Convert the data, or declare its order"
            )
        return f"axis {axis} must be {size}, not {length}. To let it vary, declare it as {role or 'X'}?"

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
