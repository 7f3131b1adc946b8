"""The target of a resize: a fixed size, a factor, or the size of another map."""

from __future__ import annotations

import re

import numpy as np

from jupyter_varshape.graph.nodes import Node
from jupyter_varshape.rewrite.reshaping.building import Builder, with_input
from jupyter_varshape.rewrite.reshaping.draft import Draft, proposer, values_of
from jupyter_varshape.rewrite.reshaping.filling import NEEDED
from jupyter_varshape.rules.images import RESIZES
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.tensor import Shape
from jupyter_varshape.symbolic.evaluate import substitute_all
from jupyter_varshape.symbolic.expr import Dim, Expr
from jupyter_varshape.symbolic.terms import symbols_of

_UPSAMPLING, _FIXED = re.compile("up_?sampl", re.IGNORECASE), re.compile("resizing", re.IGNORECASE)
_LARGEST_FRONT_FACTOR = 4


@proposer(*RESIZES)
def resize_target(draft: Draft, op: Op) -> None:
    shape, target = op.tensors[0].shape, values_of(op, 1)
    if not shape or len(target) != 2 or not any(isinstance(size, int) for size in target):
        return
    if all(draft.subject.declared.roles[axis] == "N" for axis in draft.subject.declared.freed):
        return
    sizes = shape[1:3]
    if draft.varies(*sizes) and _keeps_proportions(draft, op):
        draft.pin(0, [1, 2], "its target was worked out for the saved proportions, so the size cannot change")
        return
    scaled = [_scaled(draft, *each) for each in zip(sizes, target, strict=True)]
    factors = {_factor(draft, *each) for each in zip(sizes, target, strict=True)}
    multiplies = draft.subject.source(op.node, 1).op == "Mul" or _UPSAMPLING.search(op.node.name)
    if multiplies and None not in factors:
        draft.set_input(1, scaled, "it enlarges its input by a whole factor")
        return
    guess = _guess(draft, op, sizes, target, scaled, factors)
    needs = [
        draft.need(place, size, doubtful=guess[place] != size) if isinstance(size, int) else size
        for place, size in enumerate(target)
    ]
    wanted = [guessed if need is None else need for need, guessed in zip(needs, guess, strict=True)]
    unasked = [size if need is None else need for need, size in zip(needs, target, strict=True)]
    doubt = f"it resizes {_text(list(map(draft.at_saved, sizes)))} to {_text(target)}, and nothing tells why"
    if wanted != unasked and draft.ask(doubt, f"always to {_text(target)}", f"to {_text(wanted)}"):
        draft.set_input(1, wanted, "adapted: it follows the input's size")
    else:
        draft.set_input(1, unasked, NEEDED)


@proposer("ScaleAndTranslate")
def antialiased_scale(draft: Draft, op: Op) -> None:
    """This op takes the factor beside the target, so the two have to change together."""
    shape, target, scale = op.tensors[0].shape, values_of(op, 1), op.tensors[2]
    if shape and draft.varies(*target) and draft.can_compute([*target, *shape[1:3]]):
        ratios = [draft.at_saved(a) / draft.at_saved(b) for a, b in zip(target, shape[1:3], strict=True)]  # type: ignore[operator]

        def build(builder: Builder, node: Node) -> Node:
            after, before = (builder.cast(builder.sizes(each), "float32") for each in (target, shape[1:3]))
            return with_input(node, 2, builder.add("RealDiv", after, before, T="float32"))

        if scale.value is None or np.allclose(substitute_all(scale.value, draft.holes.saved), ratios):
            draft.edit(2, "a factor", "the target over the input's size", "it follows the target", build)


def _keeps_proportions(draft: Draft, op: Op) -> bool:
    """Whether the target is the lesser or the greater of two ratios, all of them made from constants."""
    pending, seen = [op.node.inputs[1][0]], set[str]()
    while pending and not op.tensors[1].depends:
        node = draft.subject.nodes[pending.pop()]
        if node.op in ("Minimum", "Maximum") and "float" in node.attr("T"):
            return True
        pending += (earlier := dict(node.inputs).keys() - seen)
        seen |= earlier
    return False


def _text(sizes: list[Dim]) -> str:
    return " x ".join(map(str, sizes))


def _scaled(draft: Draft, size: Dim, target: Dim) -> Dim:
    saved = draft.saved_number(size)
    return target * size // saved if saved and isinstance(target, int) else target


def _factor(draft: Draft, size: Dim, target: Dim) -> int | None:
    saved = draft.at_saved(size)
    return (
        target // saved
        if isinstance(saved, int) and isinstance(target, int) and target % saved == 0
        else None
    )


def _guess(
    draft: Draft, op: Op, sizes: Shape, target: list[Dim], scaled: list[Dim], factors: set[int | None]
) -> list[Dim]:
    """The other reading of a target that no later layer needs, or the target itself if there is none."""
    factor = next(iter(factors)) if len(factors) == 1 else None
    if _FIXED.search(op.node.name):
        return target
    if (op.outer or op.node).name not in draft.subject.past_the_front:
        return scaled if factor and 1 < factor <= _LARGEST_FRONT_FACTOR else target
    if factor == 2 or (factor and factor not in target and not draft.varies(*sizes)):
        return scaled
    declared = draft.subject.declared
    like_input = []
    for role, size, each, otherwise in zip("HW", sizes, target, scaled, strict=True):
        axes: list[Expr] = [*symbols_of(size)] or [
            axis for axis in declared.freed if declared.roles[axis] == role
        ]
        like_input.append(next((axis for axis in axes if declared.freed.get(axis) == each), otherwise))
    return like_input
