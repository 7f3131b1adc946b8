"""The target of a resize: a fixed size, a factor, or the size of another map."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jupyter_varshape.graph.nodes import Node
from jupyter_varshape.rewrite.building import Builder, with_input
from jupyter_varshape.rewrite.reshaping.draft import Draft, Reading, proposer, values_of
from jupyter_varshape.rewrite.reshaping.filling import NEEDED
from jupyter_varshape.rewrite.reshaping.formulas import as_fraction
from jupyter_varshape.rules.images import RESIZES
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.tensor import Shape
from jupyter_varshape.symbolic.evaluate import substitute_all
from jupyter_varshape.symbolic.expr import Dim, Expr
from jupyter_varshape.symbolic.terms import symbols_of

_FRONT_FACTORS = (1, 2, 3, 4, 8)


@proposer(*RESIZES)
def resize_target(draft: Draft, op: Op) -> None:
    shape, target = op.tensors[0].shape, values_of(op, 1)
    if not shape or len(target) != 2 or not any(isinstance(size, int) for size in target):
        return
    if all(draft.original.declared.roles[axis] == "N" for axis in draft.original.declared.freed):
        return
    sizes = shape[1:3]
    if draft.varies(*sizes) and _keeps_proportions(draft, op):
        draft.pin(0, [1, 2], "its target was worked out for the saved proportions, so the size cannot change")
        return
    scaled = [_scaled(draft, *each) for each in zip(sizes, target, strict=True)]
    factors = {_factor(draft, *each) for each in zip(sizes, target, strict=True)}
    multiplies = draft.original.source(op.node, 1).op == "Mul" or draft.layer_class == "UpSampling2D"
    if multiplies and None not in factors:
        draft.may_adapt()
        draft.set_input(1, scaled, "it enlarges its input by a whole factor")
        return
    guesses = _guesses(draft, op, sizes, target, scaled, factors)
    needs = [
        draft.need(place, size, any(guess[place] != size for guess in guesses.values()))
        if isinstance(size, int)
        else size
        for place, size in enumerate(target)
    ]

    def as_needed(guess: list[Dim]) -> tuple[Dim, ...]:
        return tuple(size if need is None else need for need, size in zip(needs, guess, strict=True))

    names = {as_needed(guess): name for name, guess in reversed(guesses.items())}
    ordered = dict.fromkeys(map(as_needed, guesses.values()))
    readings = [
        Reading(names[each], f"to {_text(each)}", each) for each in ordered if each != as_needed(target)
    ]
    doubt = f"it resizes {_text(list(map(draft.at_saved, sizes)))} to {_text(target)}, and nothing tells why"
    if readings and (wanted := draft.choose(doubt, f"always to {_text(target)}", readings)):
        draft.set_input(1, wanted, "adapted: it follows the input's size")
    else:
        draft.set_input(1, as_needed(target), NEEDED)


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
        node = draft.original.nodes[pending.pop()]
        if node.op in ("Minimum", "Maximum") and "float" in node.attr("T"):
            return True
        pending += (earlier := dict(node.inputs).keys() - seen)
        seen |= earlier
    return False


def _text(sizes: Sequence[Dim]) -> str:
    return " x ".join(map(str, sizes))


def _scaled(draft: Draft, size: Dim, target: Dim) -> Dim:
    saved = draft.saved_number(size)
    return target * size // saved if saved and isinstance(target, int) else target


def _factor(draft: Draft, size: Dim, target: Dim) -> int | None:
    saved = draft.at_saved(size)
    return (
        target // saved
        if isinstance(saved, int) and isinstance(target, int) and saved and target % saved == 0
        else None
    )


def _guesses(
    draft: Draft, op: Op, sizes: Shape, target: list[Dim], scaled: list[Dim], factors: set[int | None]
) -> dict[str, list[Dim]]:
    """The other readings of a target that no later layer needs, the likeliest first."""
    factor = next(iter(factors)) if len(factors) == 1 else None
    like_input = [_like_the_input(draft, *each) for each in zip("HW", sizes, target, strict=True)]
    like_a_map = [
        like or draft.size_saved_as(each) or each for like, each in zip(like_input, target, strict=True)
    ]
    is_asked_for = draft.reading is not None
    at_the_front = (op.outer or op.node).name not in draft.original.past_the_front
    if at_the_front and set(sizes) <= draft.original.declared.roles.keys():
        # To resize the input to the size that it has is pointless, but for fixing that size.
        is_fixed = factor == 1 or (draft.layer_class == "Resizing" and not is_asked_for)
        is_simple = all(_is_simple_ratio(draft, *each) for each in zip(sizes, target, strict=True))
        ways = {"factor": scaled} if is_simple else {}
        if not is_simple and 1 in factors:  # one axis is left as it is
            ways["input"] = [
                s if draft.saved_number(s) == t else t for s, t in zip(sizes, target, strict=True)
            ]
        return {} if is_fixed else ways
    if draft.layer_class == "Resizing" and not is_asked_for:  # it has a size, which may have been a map's
        return {"input": like_a_map} if not any(isinstance(size, int) for size in like_a_map) else {}
    by_factor = {"factor": scaled}
    by_input = {"input": [like or each for like, each in zip(like_input, scaled, strict=True)]}
    is_factor = at_the_front or factor == 2 or (factor and factor not in target and not draft.varies(*sizes))
    return (by_factor | by_input if is_factor else by_input | by_factor) | {"map": like_a_map}


def _like_the_input(draft: Draft, role: str, size: Dim, target: Dim) -> Expr | None:
    declared = draft.original.declared
    axes = [*symbols_of(size)] or [axis for axis in declared.freed if declared.roles[axis] == role]
    return next((axis for axis in axes if declared.freed.get(axis) == target), None)


def _is_simple_ratio(draft: Draft, size: Dim, target: Dim) -> bool:
    if not (saved := draft.saved_number(size)) or not isinstance(target, int):
        return True
    is_whole = any(target in (saved * factor, saved // factor) for factor in _FRONT_FACTORS)
    return is_whole or target == 3 * saved // 2 or as_fraction(target, size, saved) is not None
