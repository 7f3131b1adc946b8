"""An analysis with the answers that come in words and tables, as users get them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property
from typing import Any

from jupyter_varshape.analysis.accepted import Sizes
from jupyter_varshape.analysis.analysis import Analysis
from jupyter_varshape.analysis.declaration import Declaration
from jupyter_varshape.analysis.geometry.fields import Field
from jupyter_varshape.analysis.judge import Finding
from jupyter_varshape.analysis.memory.peak import Peak
from jupyter_varshape.analysis.port import Port
from jupyter_varshape.errors import InputError, ShapeError, not_among
from jupyter_varshape.explain.explanation import Explainer, Verdict
from jupyter_varshape.explain.summary import doubt_text, summarize
from jupyter_varshape.explain.table import Table
from jupyter_varshape.graph.nodes import Graph, Ref
from jupyter_varshape.symbolic.conditions import Truth
from jupyter_varshape.symbolic.expr import Expr
from jupyter_varshape.symbolic.printing import show_shape
from jupyter_varshape.symbolic.sizeset import SizeSet
from jupyter_varshape.symbolic.terms import symbols_of


class Answers(Analysis):
    """`advise` offers a spec line for refused sizes."""

    def __init__(
        self,
        graph: Graph,
        declared: Declaration,
        global_pools: Collection[str] = (),
        layers: Mapping[str, str] | None = None,
        advise: Callable[[Sizes], str | None] = lambda _: None,
    ) -> None:
        super().__init__(graph, declared, global_pools, layers)
        self.explainer = Explainer(self.walk, self.accepted, self.layers, lambda: self.geometry, advise)
        self._tables: dict[str, Table] = {}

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
