"""How the arguments of one call differ from those of an earlier one."""

import reprlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum

from jupyter_varshape.retracing.arguments import (
    GONE,
    Argument,
    Arguments,
    NestArgument,
    ObjectArgument,
    SpecArgument,
    TensorArgument,
    ValueArgument,
)


class Reason(StrEnum):
    FIRST = "first"
    SHAPE = "shape"
    VALUE = "Python value"
    DTYPE = "dtype"
    OBJECT = "new object"
    STRUCTURE = "structure"
    NEW_FUNCTION = "new function"
    NEW_INSTANCE = "new instance"
    VARIABLES = "variables"
    CONTEXT = "context"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Difference:
    reason: Reason
    text: str
    size: int = 1  # how many leaves or axes it spans, so that a changed structure is never "close"


def closest(candidates: Iterable[list[Difference]]) -> list[Difference]:
    """The smallest set of differences. Among equals, the last."""
    return min(reversed(list(candidates)), key=lambda found: sum(d.size for d in found))


def differences(old: Arguments, new: Arguments) -> list[Difference]:
    before, after = dict(old), dict(new)
    if before.keys() != after.keys():
        text = f"arguments: ({', '.join(before)}) -> ({', '.join(after)})"
        return [Difference(Reason.STRUCTURE, text, 1 + sum(map(_size, after.values())))]
    return [found for name in after for found in _compare(before[name], after[name], name)]


def _compare(old: Argument, new: Argument, path: str) -> Iterator[Difference]:
    match old, new:
        case TensorArgument(), TensorArgument() if old.kind == new.kind:
            yield from _compare_tensors(old, new, path)
        case NestArgument(), NestArgument() if old.kind == new.kind:
            yield from _compare_nests(old, new, path)
        case _ if old == new:
            pass
        case ValueArgument(), ValueArgument():
            change = f"{reprlib.repr(old.value)} -> {reprlib.repr(new.value)}"
            kind = old.kind if new.value is None else new.kind
            yield Difference(Reason.VALUE, f"{path} is a {kind}: {change}")
        case ObjectArgument(), ObjectArgument():
            yield Difference(Reason.OBJECT, f"{path} is a new {new.kind} object")
        case SpecArgument(), SpecArgument():
            yield Difference(Reason.STRUCTURE, f"{path}: {old.text} -> {new.text}")
        case _:
            kinds = "object" if old.kind == GONE else old.kind, new.kind
            yield Difference(Reason.STRUCTURE, f"{path}: {' -> '.join(kinds)}", 1 + _size(new))


def _compare_tensors(old: TensorArgument, new: TensorArgument, path: str) -> Iterator[Difference]:
    if old.dtype != new.dtype:
        yield Difference(Reason.DTYPE, f"{path} dtype: {old.dtype} -> {new.dtype}")
    for (name, before), (_, after) in zip(old.details, new.details, strict=True):
        if before != after:
            yield Difference(Reason.STRUCTURE, f"{path} {name}: {before} -> {after}")
    if old.shape is None:
        return
    if new.shape is None or len(new.shape) != len(old.shape):
        yield Difference(Reason.SHAPE, f"{path} shape: {old.shape} -> {new.shape}", _size(new))
        return
    for axis, (was, now) in enumerate(zip(old.shape, new.shape, strict=True)):
        if was is not None and was != now:
            yield Difference(Reason.SHAPE, f"{path} axis {axis}: {was} -> {now}")


def _compare_nests(old: NestArgument, new: NestArgument, path: str) -> Iterator[Difference]:
    before, after = dict(old.items), dict(new.items)
    if before.keys() == after.keys():
        for key in after:
            yield from _compare(before[key], after[key], new.path_to(key, path))
        return
    if new.kind in ("list", "tuple"):
        text = f"{path} length: {len(before)} -> {len(after)}"
    else:
        gained = [f"gained {key!r}" for key in after if key not in before]
        lost = [f"lost {key!r}" for key in before if key not in after]
        text = f"{path} {', '.join(gained + lost)}"
    yield Difference(Reason.STRUCTURE, text, _size(new))


def _size(argument: Argument) -> int:
    if isinstance(argument, NestArgument):
        return 1 + sum(_size(item) for _, item in argument.items)
    return 1 + len(argument.shape or ()) if isinstance(argument, TensorArgument) else 1
