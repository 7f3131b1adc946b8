"""Walks for each answer to the questions that no formula can carry, such as whether Squeeze drops an axis."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from jupyter_varshape.analysis.declaration import Declaration
from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.graph.nodes import Graph
from jupyter_varshape.rules.facts import Facts, Requirement
from jupyter_varshape.symbolic.conditions import Condition, Truth, all_of, any_of, negate
from jupyter_varshape.symbolic.evaluate import substitute

MAX_CASES = 32
_TYPICAL_SIZE = 960


def walk_cases(graph: Graph, declared: Declaration, strict: bool = True) -> tuple[Walk, list[Requirement]]:
    """The walk of the typical case, and the requirements of all cases, each limited to its own."""
    batch = frozenset(declared.batch)

    def is_typical(truth: Condition) -> bool:
        return bool(
            substitute(truth, {axis: 1 if axis in batch else _TYPICAL_SIZE for axis in truth.symbols})
        )

    def walk(forced: Mapping[Condition, bool]) -> Walk:
        facts = partial(Facts, strict=strict, batch=batch, prefer=is_typical, forced=forced)
        return Walk(graph, declared.model_shapes(), facts)

    walks: list[Walk] = []
    pending: list[dict[Condition, bool]] = [{}]
    while pending and len(walks) < MAX_CASES:
        forced = pending.pop(0)
        walks.append(walk(forced))
        for truth, taken in walks[-1].facts.decisions.items():
            if truth not in forced:
                pending.append(forced | {truth: not taken})
                forced = forced | {truth: taken}
    if len(walks) == 1:
        return walks[0], walks[0].facts.requirements
    reason = f"it has more than {MAX_CASES} cases to follow"
    node = next(each.node for each in walks[0].facts.requirements if each.cause == "case")
    unfollowed = [Requirement(negate(_case(forced)), "unknown", node, reason) for forced in pending]
    return walks[0], unfollowed + _merged(walks)


def _case(decisions: Mapping[Condition, bool]) -> Truth:
    return all_of(truth if taken else negate(truth) for truth, taken in decisions.items())


def _merged(walks: list[Walk]) -> list[Requirement]:
    """A requirement that comes before a decision holds for both of its answers."""
    merged: dict[tuple[object, ...], Requirement] = {}
    everywhere = set.intersection(*({(r.condition, r.kind) for r in w.facts.requirements} for w in walks))
    for walk in walks:
        excuses: list[Truth] = []
        for each in walk.facts.requirements:
            if each.cause == "case":
                excuses.append(negate(each.condition))
                continue
            is_common = (each.condition, each.kind) in everywhere and each.condition is not False
            condition = each.condition if is_common else any_of([*excuses, each.condition])
            merged.setdefault((condition, each.kind), replace(each, condition=condition))
    places = {name: place for place, name in enumerate(walks[0].graph.nodes)}
    return sorted(merged.values(), key=lambda each: places[each.node.name] if each.node else -1)
