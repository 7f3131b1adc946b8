"""A row for each layer, or for each op: its formulas once, and their numbers at any size."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from math import prod
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jupyter_varshape.analysis.garbage_collector import collector_paused
from jupyter_varshape.analysis.judge import Finding
from jupyter_varshape.analysis.lengths import Lengths, computable, lengths_of
from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.graph.layers import kind_of
from jupyter_varshape.graph.nodes import Node, Ref
from jupyter_varshape.graph.values import ITEM_BYTES
from jupyter_varshape.rules.facts import Requirement
from jupyter_varshape.rules.tensor import Shape
from jupyter_varshape.symbolic.conditions import Condition, conjuncts
from jupyter_varshape.symbolic.evaluate import Program
from jupyter_varshape.symbolic.expr import Dim, Expr, linear
from jupyter_varshape.symbolic.printing import show_shape
from jupyter_varshape.symbolic.terms import by_age, symbols_of

if TYPE_CHECKING:
    import pandas as pd

_VARIABLES = frozenset(["VarHandleOp", "VariableV2", "Variable", "Placeholder"])
_FAILURES_KEPT = 16


class Row(NamedTuple):
    name: str
    kind: str
    formula: str
    shape: Lengths
    parameters: int
    activation_bytes: int | None
    multiply_adds: int | None
    condition: str
    receptive_field: tuple[int | None, ...] = ()  # along each axis of space; None where it is the whole axis


def as_frame(columns: Mapping[str, list[Any]], sizes: Mapping[str, int]) -> pd.DataFrame:
    """A total is None if one of its parts is."""
    import pandas as pd

    counts = ("parameters", "activation_bytes", "multiply_adds")
    totals = {name: None if None in columns[name] else sum(columns[name]) for name in counts}
    arrays = {
        name: np.array(column, np.int64)
        if (total := totals.get(name)) is not None and total < 2**63
        else _objects(column)
        for name, column in columns.items()
    }
    frame = pd.DataFrame(arrays, copy=False)
    frame.attrs = {"totals": totals, "sizes": dict(sizes)}
    return frame


def _objects(column: list[Any]) -> np.ndarray:
    return np.fromiter(column, object, len(column))


class Table:
    """Without `layers`, each op has a row of its own."""

    @collector_paused()
    def __init__(
        self, walk: Walk, requirements: Sequence[Requirement], layers: Mapping[str, str] | None
    ) -> None:
        self.walk = walk
        groups: dict[str, list[Node]] = {}
        self._listed = _listed_nodes(walk, requirements, layers or {})
        for name, node in walk.graph.nodes.items():
            if name in self._listed:
                row = layers[name] if layers else name
                groups[row] = members = groups.pop(row, [])  # a row stands where its last op does
                members.append(node)
        self.groups, self._row_of = groups, layers or {}
        self.refs = self._results()
        self.shapes = [walk[ref].shape for ref in self.refs]
        formulas = {shape: show_shape(shape) for shape in set(self.shapes)}
        conditions = self._conditions(requirements)
        self._fixed = {
            "name": list(groups),
            "kind": [
                kind_of(nodes, len(shape or ())) if layers else nodes[0].op
                for nodes, shape in zip(groups.values(), self.shapes, strict=True)
            ],
            "formula": [formulas[shape] for shape in self.shapes],
        }
        self._parameters = self._count_parameters()
        self._conditions_shown = [conditions.get(row, "") for row in groups]
        self._item_bytes = [ITEM_BYTES.get(walk.graph.dtype(ref)) for ref in self.refs]
        self._after = lru_cache(_FAILURES_KEPT)(self._rows_after)

    def _results(self) -> list[Ref]:
        """What each row gives: the largest in rank of what is used outside it, and of those the last."""
        row_of, graph = self._row_of, self.walk.graph
        leaving: dict[str, list[Ref]] = {}
        for row, nodes in self.groups.items():
            for node in nodes:
                for ref in node.inputs:
                    source = row_of.get(ref[0], ref[0])
                    if (
                        source != row
                        and ref[0] in self._listed
                        and not (row_of and row.startswith(f"{source}/"))
                    ):
                        leaving.setdefault(source, []).append(ref)
        for ref in graph.outputs.values():
            if ref[0] in self._listed:
                leaving.setdefault(row_of.get(ref[0], ref[0]), []).append(ref)

        def result(row: str, nodes: list[Node]) -> Ref:
            refs = leaving.get(row) or [(nodes[-1].name, 0)]
            if len(refs) == 1 or len(set(refs)) == 1:
                return refs[0]
            places = {node.name: place for place, node in enumerate(nodes)}
            return max(refs, key=lambda ref: (len(self.walk[ref].shape or ()), places[ref[0]], -ref[1]))

        return [result(row, nodes) for row, nodes in self.groups.items()]

    def _conditions(self, requirements: Sequence[Requirement]) -> dict[str, str]:
        """Where a broadcast would be an accident, the stricter of its two conditions says it all."""
        accidents = {each.sides for each in requirements if each.cause == "broadcast"} - {()}
        found: dict[str, list[Requirement]] = {}
        for each in requirements:
            if each.node and not (each.cause == "mismatch" and each.sides in accidents):
                found.setdefault(self._row_of.get(each.node.name, each.node.name), []).append(each)
        return {row: _condition_text(own) for row, own in found.items()}

    def _count_parameters(self) -> list[int]:
        """Weights count for the first row that uses them. In a frozen graph they are the float constants."""
        nodes, tensors = self.walk.graph.nodes, self.walk.tensors
        has_variables = any(
            node.op in _VARIABLES and name not in self._listed for name, node in nodes.items()
        )
        holders = _VARIABLES if has_variables else {"Const"}
        seen, counts = set(self._listed), []
        for members in self.groups.values():
            total, pending = 0, list(members)
            while pending:
                for name, _ in pending.pop().inputs:
                    if name not in seen:
                        seen.add(name)
                        pending.append(node := nodes[name])
                        if node.op in holders and tensors.get(name) and "float" in node.attr("dtype", ""):
                            shape = (tensors[name][0].handle or tensors[name][0]).shape
                            if (
                                shape is not None
                                and (shape or has_variables)
                                and Expr not in map(type, shape)
                            ):
                                total += prod(shape)  # type: ignore[assignment]
            counts.append(total)
        return counts

    def _costs(self, walk: Walk) -> list[tuple[int, int, tuple[Dim, ...]]]:
        """Each product of multiply-adds: its row, its constant and its other factors."""
        places = {row: place for place, row in enumerate(self.groups)}
        return [
            (
                places[row],
                prod(f for f in factors if type(f) is int),
                tuple(f for f in factors if type(f) is not int),
            )
            for name, products in walk.facts.multiply_adds.items()
            if (row := self._row_of.get(name, name)) in places
            for factors in products
        ]

    @cached_property
    def _compiled(
        self,
    ) -> tuple[list[Expr], Program, list[Shape | None], list[int], list[tuple[int, int, int]]]:
        """Few shapes and products are distinct, and each is computed once."""
        costs = self._costs(self.walk)
        distinct = list(dict.fromkeys([*self.shapes, *(factors for _, _, factors in costs)]))
        places = {shape: place for place, shape in enumerate(distinct)}
        sizes = [computable(size) for shape in distinct for size in shape or ()]
        axes = sorted(symbols_of(*sizes), key=by_age)
        indexed = [(row, scale, places[factors]) for row, scale, factors in costs]
        return axes, Program(sizes, axes), distinct, [places[shape] for shape in self.shapes], indexed

    def _rows_after(self, names: frozenset[str]) -> list[int]:
        void = self.walk.graph.downstream(names)
        return [place for place, ref in enumerate(self.refs) if ref[0] in void]

    def columns(self, finding: Finding) -> dict[str, list[Any]]:
        """At a size that fails, the rows from the failing one on have no numbers."""
        if finding.numeric:
            shapes = [lengths_of(finding.numeric[ref].shape) for ref in self.refs]
            counts = list(map(_elements, shapes))
            costs = [(row, None if rest else scale) for row, scale, rest in self._costs(finding.numeric)]
        else:
            axes, program, distinct, places, indexed = self._compiled
            sizes = iter(program.at(*(finding.sizes.get(axis, 1) for axis in axes)))
            found: list[Lengths] = [None if s is None else tuple([next(sizes) for _ in s]) for s in distinct]
            elements = list(map(_elements, found))
            shapes, counts = [found[place] for place in places], [elements[place] for place in places]
            costs = [(row, (count := elements[place]) and scale * count) for row, scale, place in indexed]
        activations = [
            count and size and count * size for count, size in zip(counts, self._item_bytes, strict=True)
        ]
        multiply_adds: list[Any] = [0] * len(shapes)
        for row, cost in costs:
            multiply_adds[row] = (
                None if cost is None or multiply_adds[row] is None else multiply_adds[row] + cost
            )
        failing = frozenset(
            r.node.name for r in finding.broken if r.node and r.derails and finding.status == "fails"
        )
        for row in self._after(failing) if failing else ():
            shapes[row] = activations[row] = multiply_adds[row] = None
        return self._fixed | {
            "shape": shapes,
            "parameters": self._parameters,
            "activation_bytes": activations,
            "multiply_adds": multiply_adds,
            "condition": self._conditions_shown,
        }


def _listed_nodes(walk: Walk, requirements: Sequence[Requirement], layers: Mapping[str, str]) -> set[str]:
    """Those that the data goes through. A layer that only sizes reach is listed too, if it can be blamed."""
    nodes = walk.graph.nodes
    fed = set(filter(walk.is_fed, nodes))
    blamable = {each.node.name for each in requirements if each.node and each.node.name in nodes} - fed
    if not blamable:
        return fed
    rows = {layers.get(name, name) for name in fed}
    return fed | {name for name in blamable if layers.get(name, name) not in rows}


def _condition_text(requirements: Sequence[Requirement]) -> str:
    """Of several bounds on one formula, only the tightest."""
    texts: dict[object, tuple[int, str]] = {}
    for each in requirements:
        if each.condition is False:
            text = "unknown" if each.kind == "unknown" else "no size"
            texts[text] = 0, text
        for part in conjuncts(each.condition):
            if isinstance(part, Condition):
                slack, terms = linear(part.args[0]) if part.op == "ge" else (0, {})
                bounded = frozenset(terms.items()) or part
                if bounded not in texts or slack < texts[bounded][0]:
                    texts[bounded] = slack, str(part)
    return ", ".join(text for _, text in texts.values())


def _elements(shape: Lengths) -> int | None:
    return None if shape is None or None in shape else prod(shape)  # type: ignore[arg-type]
