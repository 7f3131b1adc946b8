"""Freeing the axes that a signature fixes, and the repairs that `adapt` allows.

The graph is walked with symbols for the freed axes. Before an op's own rule sees it, a *proposer* may put a
formula in the place of a constant, which is recorded as an edit. Every formula comes to that constant at the
saved size. Where only later layers can tell what a constant stands for, it becomes a *hole*: a symbol of
its own, which their conditions settle for the next walk.
"""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from jupyter_varshape.analysis.declaration import Declaration
from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.errors import DoubtError
from jupyter_varshape.graph.nodes import Graph
from jupyter_varshape.rewrite.change import Change
from jupyter_varshape.rewrite.reshaping import (  # noqa: F401  (they register their proposers)
    coincidences,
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
from jupyter_varshape.rewrite.reshaping.applying import applied
from jupyter_varshape.rewrite.reshaping.draft import PROPOSERS, Draft
from jupyter_varshape.rewrite.reshaping.holes import Holes
from jupyter_varshape.rewrite.reshaping.subject import Subject
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import RULES, Result


class Reshaped(NamedTuple):
    graph: Graph
    layers: Mapping[str, str]
    changes: list[Change]


def reshape(graph: Graph, declared: Declaration, layers: Mapping[str, str]) -> Reshaped:
    spec = declared.spec
    if not (declared.freed or spec.adapt or spec.keep):
        return Reshaped(graph, layers, [])
    subject, holes = Subject(graph, declared, layers), Holes(declared.freed)
    while True:
        draft = Draft(subject, holes)
        walk = Walk(graph, declared.model_shapes(), rules=dict.fromkeys(RULES, partial(_propose, draft)))
        if not holes.settle(walk):
            break
    if draft.doubts:
        raise DoubtError(list(draft.doubts.values()))
    for name in spec.adapt.keys() - draft.adapted:
        raise spec.adapt[name].error(
            f"There is nothing to adapt in {name}. That is for a position table, a fixed pooling window, "
            "a Flatten before a Dense, or a constant that reshaping has asked about. Remove the line."
        )
    edits = list(draft.edits.values())
    rewritten, owners = applied(graph, edits, declared)
    names = {**layers, **{name: layers[owner] for name, owner in owners.items()}}
    return Reshaped(rewritten, names, list(dict.fromkeys(edit.change for edit in edits)))


def _propose(draft: Draft, op: Op) -> Result:
    kind, result = op.node.op, None
    if kind in PROPOSERS and draft.begin(op):
        for proposer in PROPOSERS[kind]:
            if (result := proposer(draft, op)) is not None:
                break
    result = RULES[kind](op) if result is None else result
    draft.note(op, result)
    return result
