"""Sizes and sets of sizes, as a person would say them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from jupyter_varshape.analysis.accepted import Accepted, Sizes
from jupyter_varshape.analysis.declaration import Declaration
from jupyter_varshape.symbolic.conditions import Condition, negate
from jupyter_varshape.symbolic.evaluate import holds_over
from jupyter_varshape.symbolic.printing import show_shape
from jupyter_varshape.symbolic.reals import Real
from jupyter_varshape.symbolic.region import Region
from jupyter_varshape.symbolic.terms import parts

ANY = "any size"
TRIED = 512
_TIES_SHOWN = 3
_MOST_TIES_COMPARED = 8


def joined(words: Sequence[str], last: str = "and") -> str:
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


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


def sets_by_axes(accepted: Accepted) -> dict[str, list[str]]:
    """Each axis's own set in words, with the axes that have it. A batch counts if it varies or is limited."""
    groups: dict[str, list[str]] = {}
    for axis in accepted.axes:
        is_batch = axis in accepted.batch
        text = str((accepted.region if is_batch else accepted.for_one).alone(axis))
        if not is_batch or text != ANY or axis in accepted.declared.varying:
            groups.setdefault(text, []).append(str(axis))
    return groups


def unbroken(region: Region) -> list[Condition]:
    """Conditions on floats that tie two axes and that every size tried meets. They cannot be proven."""
    floats = [c for c in region.joint if len(c.symbols) == 2 and any(isinstance(t, Real) for t in parts([c]))]
    grids = (holds_over([c], {a: region.alone(a).between(1, TRIED) for a in c.symbols}) for c in floats)
    return [each for each, grid in zip(floats, grids, strict=True) if grid.size and grid.all()]


def ties(region: Region) -> str:
    """The conditions between axes, less those that follow from others."""
    idle = unbroken(region)
    kept = sorted((each for each in region.joint if each not in idle), key=lambda each: len(str(each)))
    if len(kept) <= _MOST_TIES_COMPARED:
        alone = [each for each in region.conditions if len(each.symbols) == 1]
        for each in kept[:0:-1]:
            if Region([*alone, *(other for other in kept if other is not each), negate(each)]).proven_empty():
                kept.remove(each)
    more = [f"{len(kept) - _TIES_SHOWN} more conditions"] if len(kept) > _TIES_SHOWN else []
    return joined([f"({each})" if each.op == "or" else str(each) for each in kept[:_TIES_SHOWN]] + more)


def musts(accepted: Accepted) -> Iterator[str]:
    for text, names in sets_by_axes(accepted).items():
        if text != ANY:
            text = text.replace("multiples", "a multiple") if len(names) == 1 else text
            yield f"{joined(names)} must be {text}{'' if text.endswith('.') else '.'}"
    if tied := ties(accepted.for_one):
        yield f"It needs {tied}."
