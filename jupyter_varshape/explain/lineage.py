"""Where a size comes from, and where two sizes that should agree go apart."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from jupyter_varshape.analysis.accepted import Sizes
from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.graph.nodes import Ref
from jupyter_varshape.rules.tensor import DATA
from jupyter_varshape.symbolic.evaluate import substitute
from jupyter_varshape.symbolic.expr import Dim, origins
from jupyter_varshape.symbolic.terms import symbols_of

_FAR = 2**12 * 3**3 * 5**2 * 7  # a multiple of any likely stride


class Step(NamedTuple):
    layer: str
    before: Dim
    after: Dim


def lineage(walk: Walk, layers: Mapping[str, str], ref: Ref, axis: int) -> list[Step]:
    """The layers that changed one axis on its way from the input, earliest first."""
    steps: list[Step] = []
    size = (walk[ref].shape or ())[axis]
    seen = set()
    while symbols_of(size) and ref not in seen:
        seen.add(ref)
        sources = [
            (each != size, place != axis, source, place, each)
            for source in walk.graph.nodes[ref[0]].inputs
            if walk[source].depends & DATA
            for place, each in enumerate(walk[source].shape or ())
            if symbols_of(each) == symbols_of(size)
        ]
        if not sources:
            break
        _, _, source, axis, before = min(sources, key=lambda each: each[:2])
        if before != size:
            layer = layers[ref[0]]
            steps.append(
                Step(layer, before, steps.pop().after if steps and steps[-1].layer == layer else size)
            )
        ref, size = source, before
    return [step for step in reversed(steps) if step.before != step.after and origins(step.after) == {"axis"}]


def parting(left: list[Step], right: list[Step], sizes: Sizes) -> str | None:
    """The sentence that tells where two lineages part."""
    own = [step for step in left if step not in right], [step for step in right if step not in left]
    lossy = [next((step for step in steps if _rounds(step, sizes)), None) for steps in own]
    blamed = [step for step in lossy if step] or [steps[0] for steps in own if steps]
    told = [f"{step.layer}, which {_deed(step, sizes)}" for step in blamed]
    return f"They part at {', and at '.join(told)}." if told else None


def _numbers(step: Step, sizes: Sizes) -> tuple[int, int, int]:
    """Before, after, and the stride."""
    far = dict.fromkeys(sizes, _FAR)
    stride = round(substitute(step.before, far) / max(substitute(step.after, far), 1))
    return substitute(step.before, sizes), substitute(step.after, sizes), stride


def _rounds(step: Step, sizes: Sizes) -> bool:
    before, after, stride = _numbers(step, sizes)
    return stride > 1 and after * stride != before


def _deed(step: Step, sizes: Sizes) -> str:
    before, after, stride = _numbers(step, sizes)
    if stride > 1 and before % stride and after - before // stride in (0, 1):
        divides = f"halves {before}" if stride == 2 else f"divides {before} by {stride}"
        return f"{divides} and {'rounds up' if after > before // stride else 'drops the remainder'}"
    return f"takes {before} to {after}"
