"""Constants that probes have seen move. Each gets a formula, or the axes behind it are held."""

from __future__ import annotations

from typing import Any

from jupyter_varshape.graph.nodes import Node
from jupyter_varshape.graph.values import array_of
from jupyter_varshape.rewrite.reshaping.applying import holding
from jupyter_varshape.rewrite.reshaping.draft import Draft, proposer
from jupyter_varshape.rewrite.reshaping.formulas import Formula, Point, fitted
from jupyter_varshape.rewrite.reshaping.probes import Probes
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import Result
from jupyter_varshape.rules.sources import const
from jupyter_varshape.rules.tensor import DATA
from jupyter_varshape.symbolic.expr import Dim
from jupyter_varshape.symbolic.region import Region
from jupyter_varshape.symbolic.terms import Term

_NO_FORMULA = "its code works a constant out from the size in a way that no formula fits, so the size stays"
_OTHER_OPS = "its code builds other ops at another size, so the size stays"


@proposer("Const", first=True)
def moving_constant(draft: Draft, op: Op) -> Result | None:
    if not draft.probes or op.node not in draft.probes.moved or draft.layer_class == "CenterCrop":
        return None
    sizes = [size for size in draft.sizes_so_far(extremes=True) if draft.can_compute([size])]
    found = _formulas(op, draft.probes.versions(op.node), sizes)
    if found and not all(each in sizes or not isinstance(each, Term) for each in found):
        # So many formulas are tried that one may fit a few points by chance.
        found = _formulas(op, draft.probes.versions(op.node, axis_by_axis=True), sizes)
    if not found:
        return None
    draft.may_adapt(*map(draft.original.layer_of, draft.original.readers[op.node.name]))
    return draft.set_value(found, "tracing at other sizes shows that it follows the size")


def _formulas(op: Op, versions: list[tuple[Point, Node]], sizes: list[Dim]) -> list[Formula] | None:
    points, nodes = zip(*versions, strict=True)
    if (saved := const(op).value) is None or op.attr("dtype") == "bool":
        return None
    arrays = [array_of(node.attr("value")) if node.op == "Const" else None for node in nodes]
    columns = [each.ravel().tolist() for each in arrays if each is not None and each.shape == saved.shape]
    if len(columns) < len(nodes):
        return None
    found: list[Any] = [
        fitted(row, points, sizes) if len(set(row)) > 1 else row[0] for row in zip(*columns, strict=True)
    ]
    return None if None in found else found


def hold_what_is_stale(draft: Draft, op: Op) -> None:
    """A number that moved, and got no formula, may go through other constants but must not reach data."""
    if not draft.probes or not (stale := draft.stale()):
        return
    if op.depends & DATA or op.outer or op.node.name in draft.original.returned:
        draft.hold(draft.probes.axes_behind(stale), _NO_FORMULA)
    else:
        draft.clues.stale[op.node.name] = stale


def hold_what_restructures(draft: Draft, probes: Probes, likely: Region) -> None:
    """As a Python `if` or `for` on a size does. A `keep` line for the input lifts this."""
    original = draft.original
    axes = [axis for axis in probes.restructuring if likely.alone(axis).high > likely.alone(axis).low]
    for key, name in original.graph.inputs.items():
        for reader in original.readers[name][: key not in original.kept]:
            draft.edits |= holding(original, reader, axes, _OTHER_OPS)
