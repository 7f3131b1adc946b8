"""The verdict at given sizes: from the formulas where they hold, and from a walk with numbers where not."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from jupyter_varshape.analysis.accepted import Sizes
from jupyter_varshape.analysis.cases import walk_cases
from jupyter_varshape.analysis.declaration import Declaration
from jupyter_varshape.analysis.lengths import Lengths, computable, lengths_of
from jupyter_varshape.analysis.port import Port
from jupyter_varshape.analysis.suspects import lasting_folds_first
from jupyter_varshape.analysis.unruled import ask_tensorflow
from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.rules.facts import Facts, Requirement
from jupyter_varshape.symbolic.conditions import Truth, negate
from jupyter_varshape.symbolic.evaluate import Program, substitute, substitute_all

Status: TypeAlias = Literal["ok", "fails", "suspect", "unknown"]
_STATUSES: tuple[Status, ...] = ("fails", "suspect", "unknown")  # the gravest first
_WALKS_KEPT = 4


class Finding(NamedTuple):
    status: Status
    sizes: Sizes
    broken: Sequence[Requirement] = ()  # the one that decides comes first
    numeric: Walk | None = None  # where the formulas do not hold
    lengths: Sequence[int | None] = ()  # of the outputs' axes, where they do


class Judge:
    def __init__(
        self,
        walk: Walk,
        declared: Declaration,
        requirements: Sequence[Requirement],
        outputs: Mapping[str, Port],
    ) -> None:
        self.walk, self.declared, self.requirements, self.outputs = walk, declared, requirements, outputs
        self.axes = declared.axes
        self._walk_at = lru_cache(_WALKS_KEPT)(self._walk_with_numbers)
        self._typical: list[Truth] = [t if taken else negate(t) for t, taken in walk.facts.decisions.items()]

    @cached_property
    def _program(self) -> Program:
        lengths = [computable(size) for port in self.outputs.values() for size in port.shape or ()]
        return Program([*(each.condition for each in self.requirements), *self._typical, *lengths], self.axes)

    def at(self, sizes: Sizes) -> Finding:
        point = tuple([sizes[axis] for axis in self.axes])
        if len(sizes) > len(point) and (contradiction := self._contradiction(sizes)):
            return Finding("fails", sizes, [contradiction])
        results = self._program.at(*point)
        tests = len(self.requirements) + len(self._typical)
        if all(results[:tests]):
            return Finding("ok", sizes, (), None, results[tests:])
        broken = [each for each, holds in zip(self.requirements, results, strict=False) if not holds]
        is_typical = all(results[len(self.requirements) : tests])
        if is_typical and broken[0].kind == "fails":
            return Finding("fails", sizes, broken)
        if is_typical and broken[0].cause == "rounding":  # numbers would take one of the two ways for granted
            return Finding("unknown", sizes, broken, None, [None] * len(results[tests:]))
        return self._with_a_walk(sizes, broken, self.with_numbers(sizes))

    def with_numbers(self, sizes: Sizes) -> Walk:
        return self._walk_at(tuple([sizes[axis] for axis in self.axes]))

    def _contradiction(self, sizes: Sizes) -> Requirement | None:
        for axis, formula in self.declared.bound.items():
            if axis in sizes and sizes[axis] != (size := substitute(formula, sizes)):
                mend = "" if self.declared.roles[axis] == "C" else f" (declare {axis}? to let it vary)"
                values = (str(axis), size, sizes[axis], mend)
                return Requirement(False, "fails", None, "{0} is {1}, not {2}{3}", values, derails=False)
        return None

    def _with_a_walk(self, sizes: Sizes, broken: list[Requirement], numeric: Walk) -> Finding:
        """Past an accident or an unknown, only numbers tell whether the rest runs."""
        found = [each for each in numeric.facts.requirements if each.condition is False]
        is_followed = not any(each.kind == "unknown" for each in broken)
        for kind in _STATUSES:
            seen = [each for each in found if each.kind == kind and not (kind == "suspect" and is_followed)]
            nodes = [each.node for each in seen]
            # A formula's requirement explains better than a number's, since it knows which axis it is about.
            held = [
                r
                for r in broken
                if r.kind == kind and (kind == "suspect" or not r.derails or r.node in nodes)
            ]
            held = lasting_folds_first(held, numeric, sizes)
            best = [each for each in held[:1] if kind == "suspect" or [each.node] == nodes[:1]]
            if seen or held:
                return Finding(kind, sizes, [*best, *seen, *held], numeric)
        return Finding("ok", sizes, (), numeric)

    def _walk_with_numbers(self, point: tuple[int, ...]) -> Walk:
        sizes = dict(zip(self.axes, point, strict=True))
        shapes = {
            key: s and tuple(substitute_all(s, sizes)) for key, s in self.declared.model_shapes().items()
        }
        graph = self.walk.graph
        facts = partial(_lenient, self.walk.facts.may_be_empty)
        return Walk(graph, shapes, facts, fallback=partial(ask_tensorflow, graph))

    def output_shapes(self, finding: Finding, transposes: Mapping[str, Sequence[int]]) -> dict[str, Lengths]:
        if finding.numeric is None:
            lengths = iter(finding.lengths)
            return {
                key: None if port.shape is None else tuple([next(lengths) for _ in port.shape])
                for key, port in self.outputs.items()
            }
        shapes = {key: lengths_of(finding.numeric[ref].shape) for key, ref in self.walk.graph.outputs.items()}
        for key, order in transposes.items():
            if (shape := shapes[key]) and len(shape) == len(order):
                shapes[key] = tuple(shape[axis] for axis in order)
        return shapes

    def over(self, grid: Mapping[Any, Any]) -> np.ndarray:
        """The status at many sizes at once. What only a walk with numbers would settle stays unknown."""
        arrays = np.broadcast_arrays(*(np.asarray(grid[axis], np.int64) for axis in self.axes))
        shape = arrays[0].shape if arrays else ()

        def breaches(requirements: Sequence[Requirement], results: Sequence[Any], kind: str) -> np.ndarray:
            found = np.zeros(shape, bool)
            for each, holds in zip(requirements, results, strict=False):
                if each.kind == kind:
                    found |= np.logical_not(holds)
            return found

        results = self._program.over(*arrays)
        fails, suspect, unknown = (breaches(self.requirements, results, k) for k in _STATUSES)
        if suspect.any():
            requirements, program = self._lenient
            results = program.over(*arrays)
            sure = ~breaches(requirements, results, "unknown")
            fails = np.where(suspect, breaches(requirements, results, "fails") | (fails & ~sure), fails)
        return np.select([fails, suspect, unknown], _STATUSES, "ok")

    @cached_property
    def _lenient(self) -> tuple[list[Requirement], Program]:
        asked = [each for each in self.requirements if each.node is None]
        requirements = walk_cases(self.walk.graph, self.declared, strict=False)[1] + asked
        return requirements, Program([each.condition for each in requirements], self.axes)


def _lenient(harmless: frozenset[str], may_be_empty: frozenset[str]) -> Facts:
    return Facts(strict=False, may_be_empty=harmless | may_be_empty)
