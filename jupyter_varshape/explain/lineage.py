"""Where a size comes from, and where two sizes that should agree go apart."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from jupyter_varshape.analysis.accepted import Sizes
from jupyter_varshape.analysis.geometry.tracks import Track
from jupyter_varshape.rules.maps import Window
from jupyter_varshape.symbolic.evaluate import substitute
from jupyter_varshape.symbolic.expr import Dim, origins


class Step(NamedTuple):
    layer: str
    before: Dim
    after: Dim
    stride: int


def lineage(tracks: Iterable[Track], layers: Mapping[str, str]) -> list[Step]:
    """The layers that changed one axis on its way from the input, earliest first."""
    steps: list[Step] = []
    for track in tracks:
        layer, before = layers.get(track.node.name, track.node.name), track.sources[0].length
        stride = abs(track.map.stride) if isinstance(track.map, Window) else 1
        if steps and steps[-1].layer == layer:
            before, stride = steps[-1].before, stride * steps.pop().stride
        steps.append(Step(layer, before, track.length, stride))
    return [step for step in steps if step.before != step.after and origins(step.after) == {"axis"}]


def parting(left: list[Step], right: list[Step], sizes: Sizes) -> str | None:
    """The sentence that tells where two lineages part."""
    own = [step for step in left if step not in right], [step for step in right if step not in left]
    lossy = [next((step for step in steps if _rounds(step, sizes)), None) for steps in own]
    blamed = [step for step in lossy if step] or [steps[0] for steps in own if steps]
    told = [f"{step.layer}, which {_deed(step, sizes)}" for step in blamed]
    return f"They part at {', and at '.join(told)}." if told else None


def _numbers(step: Step, sizes: Sizes) -> tuple[int, int, int]:
    """Before, after, and the stride."""
    return substitute(step.before, sizes), substitute(step.after, sizes), step.stride


def _rounds(step: Step, sizes: Sizes) -> bool:
    before, after, stride = _numbers(step, sizes)
    return stride > 1 and after * stride != before


def _deed(step: Step, sizes: Sizes) -> str:
    before, after, stride = _numbers(step, sizes)
    if stride > 1 and before % stride and after - before // stride in (0, 1):
        divides = f"halves {before}" if stride == 2 else f"divides {before} by {stride}"
        return f"{divides} and {'rounds up' if after > before // stride else 'drops the remainder'}"
    return f"takes {before} to {after}"
