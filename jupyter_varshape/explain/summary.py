"""The sentence that says which sizes work, and the notes that go with it."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from jupyter_varshape.analysis.accepted import Accepted, Sizes
from jupyter_varshape.analysis.binding import at
from jupyter_varshape.explain.explanation import Explainer, Verdict
from jupyter_varshape.explain.ties import TRIED
from jupyter_varshape.explain.wording import (
    ANY,
    joined,
    no_size,
    sets_by_axes,
    shapes_text,
    size_text,
    ties_text,
    with_marks,
)
from jupyter_varshape.symbolic.evaluate import substitute_all
from jupyter_varshape.symbolic.printing import show_shape
from jupyter_varshape.symbolic.terms import symbols_of


def summarize(accepted: Accepted, explainer: Explainer, verdict: Callable[[Sizes], Verdict]) -> str:
    declared = accepted.declared
    if False in substitute_all(accepted.region.conditions, accepted.defaults) or accepted.region.impossible:
        none, is_the_specs = no_size(accepted)
        return none if is_the_specs else f"{none} {str(verdict({})).splitlines()[0]}"
    ties = explainer.ties
    parts = [_phrase(joined(names), text, len(names)) for text, names in sets_by_axes(accepted, ties).items()]
    if tied := ties_text(ties):
        parts[-1] += f", where {tied}, such as {size_text(declared, accepted.defaults)}"
    if ties.is_only_tried and "exact up to" not in parts[-1]:
        parts[-1] += f" (exact up to {TRIED})"
    if not parts:
        parts = [shapes_text(declared)]
    parts += [f"{axis} = {size}" for axis, size in declared.bound.items() if axis not in declared.made_up]
    if accepted.doubt:
        return f"Unknown, because {doubt_text(explainer)}. Nothing else rules out {'; '.join(parts)}"
    return f"Accepts {'; '.join(parts)}"


def _phrase(names: str, text: str, count: int) -> str:
    if text == ANY:
        return f"any {names}"
    if text.startswith("multiples"):
        return (
            f"{names} that are {text}" if count > 1 else f"{names} that is a {text.replace('s of', ' of', 1)}"
        )
    return f"{names} = {text}" if text.isdecimal() else f"{names} of {text}"


def doubt_text(explainer: Explainer) -> str | None:
    doubt = explainer.accepted.doubt
    return f"{explainer.reason(doubt, {})}{explainer.place(doubt)}" if doubt else None


def notes(explainer: Explainer) -> Iterator[str]:
    declared, walk = explainer.declared, explainer.walk
    for key, each in declared.inputs.items():
        if each.is_transposed:
            order = show_shape(each.for_model(each.roles))
            yield f"{key} is transposed for the model. The table is in the model's own order, {order}."
        if key in declared.scalars:
            yield f"{key} was saved without a shape, and is taken for a scalar. If it is none, declare it."
        if each.shape is None:
            yield f"{key} was saved without a shape. To get answers, declare one, as in `{key}: (N, T?)`."
    named = [axis for axis in declared.roles if axis not in declared.made_up and axis not in declared.varying]
    forgotten = [axis for axis in named if declared.roles[axis] in ("D", "H", "W", "T")]
    if fixed := with_marks(axis for axis in forgotten if isinstance(declared.bound.get(axis), int)):
        yield f"Without a ?, an axis keeps the size that the model has for it. To free it, write {fixed}."
    if unbound := with_marks(axis for axis in forgotten if axis not in declared.bound):
        yield f"Without a ?, an axis gets no control and is never padded or resized. Or write {unbound}."
    compiled = symbols_of(*(each.condition for each in walk.facts.requirements if each.cause == "compiled"))
    if pinned := with_marks(axis for axis in declared.freed if axis in compiled):
        yield (
            f"{pinned} cannot be freed: the model holds a jax2tf module that was compiled for one size. "
            "Convert it again, with polymorphic_shapes."
        )
    if explainer.ties.words:
        yield "The table's `condition` column has the formulas behind the summary."
    large, larger = (dict.fromkeys(declared.axes, size) for size in (2048, 4096))
    for node, before, after in walk.facts.resizes:
        if at(before, large) != at(before, larger) and at(after, large) == at(after, larger):
            target = "a size of its own choice" if symbols_of(*after) else " x ".join(map(str, after))
            layer = explainer.layers[node.name]
            yield f"The model resizes to {target} inside, at {layer}: larger inputs run, but detail is lost."
            break
