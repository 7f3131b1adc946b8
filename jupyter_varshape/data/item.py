"""One sample of a source."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True, eq=False)
class Item:
    """A sample under its file name or index. A bad one has an `error` and no `data`.

    An image's `data` is a path, encoded bytes, a PIL image or an (H, W, C) array. Other samples are a dict
    by input.
    """

    key: str | int
    data: Any = None
    label: Any = None
    error: str | None = None


class Counted(Iterator[Item]):
    """Items that are made as they are taken, with their expected number for `operator.length_hint`."""

    def __init__(self, items: Iterator[Item], expected: int, passed_over: tuple[str, ...] = ()) -> None:
        self._items, self._expected = items, expected
        self.passed_over = passed_over  # the names of a folder's other files

    def __next__(self) -> Item:
        return next(self._items)

    def __length_hint__(self) -> int:
        return self._expected
