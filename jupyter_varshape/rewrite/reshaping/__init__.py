"""Freeing the axes that a signature fixes, and the repairs that `adapt` allows.

The graph is walked with symbols for the freed axes. Before an op's own rule sees it, a *proposer* may put a
formula in the place of a constant, which is recorded as an edit. Every formula comes to that constant at the
saved size. Where only later layers can tell what a constant stands for, it becomes a *hole*: a symbol of
its own, which their conditions settle for the next walk. What neither they nor probes of a live
model explain is a *question* for the user.
"""

from collections.abc import Mapping
from copy import copy
from functools import partial

from jupyter_varshape.analysis.declaration import Declaration
from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.errors import DoubtError
from jupyter_varshape.formats.evidence import Evidence
from jupyter_varshape.graph.nodes import Graph
from jupyter_varshape.rewrite.reshaping import (  # noqa: F401  (they register their proposers)
    filling,
    flattening,
    loops,
    recorded,
    regrouping,
    resizing,
    slicing,
    tables,
    unrolled,
    windows,
)
from jupyter_varshape.rewrite.reshaping.applying import Reshaped, applied
from jupyter_varshape.rewrite.reshaping.coincidences import doubt_numbers
from jupyter_varshape.rewrite.reshaping.draft import PROPOSERS, Draft
from jupyter_varshape.rewrite.reshaping.following import hold_what_is_stale, hold_what_restructures
from jupyter_varshape.rewrite.reshaping.holes import Holes
from jupyter_varshape.rewrite.reshaping.original import AS, OriginalGraph
from jupyter_varshape.rewrite.reshaping.per_sample import looped_over
from jupyter_varshape.rewrite.reshaping.probes import Probes
from jupyter_varshape.rewrite.reshaping.questions import Question, doubts_of
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import RULES, Result
from jupyter_varshape.symbolic.conditions import equal
from jupyter_varshape.symbolic.region import Region


def reshape(graph: Graph, declared: Declaration, layers: Mapping[str, str], evidence: Evidence) -> Reshaped:
    spec = declared.spec
    if not (declared.freed or spec.adapt or spec.keep):
        return Reshaped(graph, layers, [])
    original = OriginalGraph(graph, declared, layers, evidence)
    draft, walk = _drafted(original, None)
    if declared.freed and evidence.has_own_code:
        likely = Region(each.condition for each in walk.facts.requirements if each.kind == "fails")
        probes = Probes(graph, declared, evidence, likely)
        if probes.taken or probes.restructuring:
            draft, walk = _drafted(original, probes)
            hold_what_restructures(draft, probes, likely)
    if draft.questions:
        raise DoubtError(doubts_of(_all_questions(draft)))
    for line in spec.adapt.keys() - draft.adapted:
        name, has_reading, reading = line.partition(AS)
        raise spec.adapt[line].error(
            f"{name} has no reading {reading!r}. Remove the line, and loading lists those that it has."
            if has_reading
            else f"There is nothing to adapt in {name}. That is for a position table, a fixed pooling "
            "window, a Flatten before a Dense, or a constant that reshaping has asked about. Remove the line."
        )
    reshaped = applied(original, list(draft.edits.values()))
    conditions = {each.condition for each in walk.facts.requirements}
    for axis in declared.batch:
        if declared.freed.get(axis) == 1 and equal(axis, 1) in conditions:
            return looped_over(axis, reshaped, original) or reshaped
    return reshaped


def _drafted(original: OriginalGraph, probes: Probes | None) -> tuple[Draft, Walk]:
    holes, shapes = Holes(original.declared.freed), original.declared.model_shapes()
    while True:
        draft = Draft(original, holes, probes)
        walk = Walk(original.graph, shapes, rules=dict.fromkeys(RULES, partial(_propose, draft)))
        if not holes.settle(walk):
            return draft, walk


def _all_questions(draft: Draft) -> list[Question]:
    """With those that would come up next, once a layer that is adapted has made further sizes vary."""
    questions, original = list(draft.questions), copy(draft.original)
    while draft.questions:
        original.adapted = original.adapted | {each.layer: each.layer for each in draft.questions}
        draft, _ = _drafted(original, draft.probes)
        questions += draft.questions
    return questions


def _propose(draft: Draft, op: Op) -> Result:
    kind, result = op.node.op, None
    if draft.begin(op):
        for proposer in (*PROPOSERS.get(kind, ()), doubt_numbers):
            if (result := proposer(draft, op)) is not None:
                break
        hold_what_is_stale(draft, op)
    result = RULES[kind](op) if result is None else result
    draft.note(op, result)
    return result
