"""The shapes of a call's inputs, which are what functions are told apart by."""

from collections.abc import Iterable, Sequence
from typing import TypeAlias

from jupyter_varshape.graph.values import SavedShape

Shapes: TypeAlias = tuple[SavedShape, ...]  # in the order of the graph's inputs


def fits(shapes: Shapes, declared: Shapes) -> bool:
    return all(
        allowed is None
        or (
            shape is not None
            and len(shape) == len(allowed)
            and all(limit in (None, size) for size, limit in zip(shape, allowed, strict=True))
        )
        for shape, allowed in zip(shapes, declared, strict=True)
    )


def shapes_text(inputs: Sequence[str], shapes: Shapes) -> str:
    texts = ["(...)" if shape is None else str(shape).replace("None", "?") for shape in shapes]
    if len(texts) < 2:
        return "".join(texts) or "no inputs"
    return ", ".join(f"{key} {text}" for key, text in zip(inputs, texts, strict=True))


def difference(inputs: Sequence[str], shapes: Shapes, earlier: Iterable[Shapes]) -> str:
    """How `shapes` differ from the closest of the earlier ones, and of those the latest."""
    options = [_changes(inputs, before, shapes) for before in earlier]
    closest: list[str] = min(reversed(options), key=len, default=[])
    return ", ".join(closest)


def _changes(inputs: Sequence[str], before: Shapes, after: Shapes) -> list[str]:
    changes = []
    for key, old, new in zip(inputs, before, after, strict=True):
        if old is not None and new is not None and len(old) == len(new):
            pairs = enumerate(zip(old, new, strict=True))
            changes += [f"{key} axis {axis}: {a} -> {b}" for axis, (a, b) in pairs if a != b]
        else:
            changes.append(f"{key}: {old} -> {new}")
    return changes
