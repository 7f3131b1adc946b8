"""Sizes and sets of sizes, as a person would say them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from jupyter_varshape.analysis.accepted import Accepted, Sizes
from jupyter_varshape.analysis.declaration import Declaration
from jupyter_varshape.explain.ties import Ties, ties_of
from jupyter_varshape.rules.facts import Requirement
from jupyter_varshape.symbolic.printing import show_shape
from jupyter_varshape.symbolic.region import Region

ANY = "any size"
_TIES_SHOWN = 3


def joined(words: Sequence[str], last: str = "and") -> str:
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def with_marks(axes: Iterable[object]) -> str:
    return joined([f"{axis}?" for axis in axes])


def size_text(declared: Declaration, sizes: Sizes, brief: bool = False) -> str:
    """Such as "500 x 300" or "T = 9, N = 4". A brief one says 512 for 512 x 512."""
    roles = declared.roles
    usual = [
        axis for axis in sizes if roles[axis] == "N" and sizes[axis] == 1 and axis not in declared.varying
    ]
    usual += [axis for axis in declared.batch if sizes.get(axis) == 1 and len(sizes) > 1]
    shown = {axis: sizes[axis] for axis in roles if axis in sizes and axis not in usual}
    space = [axis for role in "DHW" for axis in shown if roles[axis] == role]
    if len(space) < 2 or len({roles[axis] for axis in space}) < len(space):
        space = []
    if brief and len(set(shown.values())) == 1 and all(roles[axis] != "N" for axis in shown):
        return str(next(iter(shown.values())))
    rest = [f"{axis} = {size}" for axis, size in shown.items() if axis not in space]
    return ", ".join(filter(None, [" x ".join(str(shown[axis]) for axis in space), *rest])) or shapes_text(
        declared
    )


def shapes_text(declared: Declaration) -> str:
    shapes = (each.shape for each in declared.inputs.values())
    return (
        joined(list(dict.fromkeys("any shape" if s is None else show_shape(s) for s in shapes))) or "no input"
    )


def sets_by_axes(accepted: Accepted, ties: Ties) -> dict[str, list[str]]:
    """Each axis's own set in words, with the axes that have it. A batch counts if it varies or is limited."""
    groups: dict[str, list[str]] = {}
    for axis in accepted.axes:
        is_batch = axis in accepted.batch
        text = str((accepted.region if is_batch else ties.region).alone(axis))
        if not is_batch or text != ANY or axis in accepted.declared.varying:
            groups.setdefault(text, []).append(str(axis))
    return groups


def ties_text(ties: Ties) -> str:
    shown, left = ties.formulas[:_TIES_SHOWN], len(ties.formulas) - _TIES_SHOWN
    more = [f"{left} more conditions"] if left > 0 else []
    return ties.words or joined([f"({each})" if each.op == "or" else str(each) for each in shown] + more)


def musts(accepted: Accepted, ties: Ties) -> Iterator[str]:
    for text, names in sets_by_axes(accepted, ties).items():
        if text != ANY:
            text = text.replace("multiples", "a multiple") if len(names) == 1 else text
            yield f"{joined(names)} must be {text}{'' if text.endswith('.') else '.'}"
    if tied := ties_text(ties):
        yield f"It works where {tied}." if ties.words else f"It needs {tied}."


def no_size(accepted: Accepted) -> tuple[str, bool]:
    """The sentences for a model without an accepted size, and whether its spec is to blame."""
    none = "No size works" if accepted.region.proven_empty() else "No size that works was found"
    own = [each for each in accepted.requirements if each.cause != "spec" and each.kind != "unknown"]
    model = region = Region(each.condition for each in own).without_implied()
    asked = [each for each in accepted.requirements if each.cause == "spec"]
    if not asked or model.nearest({}) is None:
        return f"{none}.", False
    for blamed in asked:
        if (region := region.where(blamed.condition)).nearest({}) is None:
            break
    unbounded = Accepted(accepted.declared, own, model)
    needs = " ".join(musts(unbounded, ties_of(unbounded.for_one)))
    alone = (
        "its other lines rule" if model.where(blamed.condition).nearest({}) is not None else "the model rules"
    )
    return f"{none}: the spec asks for {_asked_text(blamed)}, which {alone} out. {needs}".rstrip(), True


def _asked_text(asked: Requirement) -> str:
    match asked.values:
        case (size, wanted, key):
            return f"{size} = {wanted} in the `->` line of {key}"
        case (size, key):
            return f"an axis of {size} in {key}"
    return f"`{asked.values[0]}`"
