"""Which images share a batch, and in which order the batches come."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, groupby, islice
from math import inf
from typing import TypeVar

import numpy as np

from jupyter_varshape.pipeline.running.grouping import group_alike
from jupyter_varshape.pipeline.training.loader import Entry

Member = TypeVar("Member")

# A source that streams is grouped and shuffled within this many batches at a time.
_WINDOW_BATCHES = 16
# Sorting by size saves padding, but over more of the source it would give the same batches in every epoch.
_SORTED_SHARE = 1 / 4


@dataclass(frozen=True)
class Batching:
    batch: int
    mixes_sizes: bool
    keeps_order: bool
    random: np.random.Generator | None

    def of_all(self, entries: list[Entry]) -> list[list[Entry]]:
        sorted_batches = min(max(int(len(entries) * _SORTED_SHARE / self.batch), 1), _WINDOW_BATCHES)
        return self._shuffled(list(self._grouped(self._shuffled(entries), sorted_batches, inf)))

    def of_stream(self, entries: Iterable[Entry]) -> Iterator[list[Entry]]:
        window = _WINDOW_BATCHES * self.batch
        if self.random:
            entries = chain.from_iterable(map(self._shuffled, _in_turn(entries, window)))
        return self._grouped(entries, int(_WINDOW_BATCHES * _SORTED_SHARE), window)

    def _grouped(self, entries: Iterable[Entry], sorted_batches: int, window: float) -> Iterator[list[Entry]]:
        if self.batch == 1 or (self.keeps_order and self.mixes_sizes):
            return _in_turn(entries, self.batch)
        if self.keeps_order:
            neighbours = (alike for _, alike in groupby(entries, _padded_size))
            return chain.from_iterable(_in_turn(alike, self.batch) for alike in neighbours)
        if self.mixes_sizes:
            parts = (
                sorted(part, key=_padded_size) for part in _in_turn(entries, sorted_batches * self.batch)
            )
            return _in_turn(chain.from_iterable(parts), self.batch)
        return group_alike(entries, _padded_size, lambda _: self.batch, window)

    def _shuffled(self, members: list[Member]) -> list[Member]:
        return [members[index] for index in self.random.permutation(len(members))] if self.random else members


def _padded_size(entry: Entry) -> tuple[int, int]:
    return entry.padded


def _in_turn(members: Iterable[Member], count: int) -> Iterator[list[Member]]:
    rest = iter(members)
    return iter(lambda: list(islice(rest, count)), [])
