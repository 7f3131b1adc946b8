"""Gathering a stream into groups of alike members, within a window that bounds delay and memory."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from math import inf
from typing import TypeVar

Member = TypeVar("Member")


def group_alike(
    members: Iterable[Member],
    kind: Callable[[Member], Hashable],
    capacity: Callable[[Member], int],
    window: float = inf,
    weight: Callable[[Member], float] = lambda member: 1,
) -> Iterator[list[Member]]:
    """Groups of one `kind`. Each goes when it is full, or once `window` of weight has followed its first."""
    waiting: dict[Hashable, tuple[float, list[Member]]] = {}
    passed = 0.0
    try:
        for member in members:
            key = kind(member)
            _, group = waiting.setdefault(key, (passed + window, []))
            group.append(member)
            passed += weight(member)
            if len(group) >= capacity(member):
                yield waiting.pop(key)[1]
            while waiting and waiting[oldest := next(iter(waiting))][0] <= passed:
                yield waiting.pop(oldest)[1]
    except Exception:
        yield from (group for _, group in waiting.values())  # what a source gave before it broke still counts
        raise
    yield from (group for _, group in waiting.values())
