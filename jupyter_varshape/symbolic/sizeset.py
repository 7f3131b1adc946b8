"""A set of sizes, which may be endless."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice
from math import inf
from numbers import Integral
from typing import Any

import numpy as np

from jupyter_varshape.errors import InputError, ShapeError

MAX_LISTED = 1_000_000
MAX_SPAN = 1 << 24
_RUNS_SHOWN = 6


@dataclass(frozen=True, eq=False, repr=False)
class SizeSet:
    """The sizes from `low` to `high` that `pattern` marks. Its last `period` entries repeat for ever.

    A set without a period is known as far as the pattern goes, and asks `test` beyond.
    """

    pattern: np.ndarray
    period: int | None
    low: int = 1
    high: float = inf
    test: Callable[[int], bool] | None = None
    doubt: str | None = None  # why these sizes are only the ones that nothing known rules out

    @property
    def exact_up_to(self) -> int | None:
        """How far iteration and `str` reach, or None if they cover the whole set. `in` has no bound."""
        return None if self.period or self.high < len(self.pattern) else len(self.pattern) - 1

    @property
    def endless(self) -> bool:
        return self.period is not None and self.high == inf and bool(self.pattern[-self.period :].any())

    @property
    def candidates(self) -> SizeSet:
        """The sizes that nothing known rules out."""
        return replace(self, doubt=None)

    def __contains__(self, size: object) -> bool:
        if not isinstance(size, Integral) or not self.low <= (value := int(size)) <= self.high:
            return False
        if value < len(self.pattern):
            found = bool(self.pattern[value])
        elif self.period:
            found = bool(self.pattern[self._in_last_period(value, self.period)])
        else:
            found = self.test is not None and self.test(value)
        if found:
            self._require_certain()
        return found

    def between(self, low: int, high: int) -> np.ndarray:
        """The candidates from `low` to `high`, inclusive."""
        first, last = max(low, self.low), min(high, self._end)
        if last - first > MAX_SPAN:
            raise self._too_many()
        sizes = np.arange(first, int(last) + 1) if first <= last else np.arange(0)
        places = np.minimum(sizes, self._in_last_period(sizes, self.period)) if self.period else sizes
        return np.compress(self.pattern[places], sizes)

    def _in_last_period(self, sizes: Any, period: int) -> Any:
        start = len(self.pattern) - period
        return start + (sizes - start) % period

    def above(self, size: int) -> int | None:
        """The least candidate that is at least `size`."""
        size = max(size, self.low)
        found = self.between(size, size + len(self.pattern))
        return int(found[0]) if len(found) else None

    def below(self, size: float) -> int | None:
        """The greatest candidate that is at most `size`."""
        size = int(min(size, self._end))
        found = self.between(size - len(self.pattern), size)
        return int(found[-1]) if len(found) else None

    @property
    def _end(self) -> float:
        repeats = self.period is not None and self.pattern[-self.period :].any()
        return self.high if repeats else min(self.high, len(self.pattern) - 1)

    def _chunks(self) -> Iterator[np.ndarray]:
        start, step = self.low, max(len(self.pattern), 1024)
        while start <= self._end:
            yield self.between(start, start + step - 1)
            start += step

    def __iter__(self) -> Iterator[int]:
        if self:
            self._require_certain()
        sizes = (size for chunk in self._chunks() for size in chunk.tolist())
        yield from islice(sizes, MAX_LISTED)
        if next(sizes, None) is not None:
            raise self._too_many()

    def __len__(self) -> int:
        if self.endless:
            raise self._too_many()
        return sum(1 for _ in self)

    def __bool__(self) -> bool:
        return self.above(1) is not None

    def _too_many(self) -> InputError:
        return InputError(
            f"There are too many sizes to list: {self}. Take some with .between(low, high) or "
            "itertools.islice, or bound the axis in the spec."
        )

    def _require_certain(self) -> None:
        if self.doubt:
            raise ShapeError(f"The sizes are {self}. `.candidates` has those that nothing known rules out.")

    def __repr__(self) -> str:
        text = self._describe()
        if self.exact_up_to is not None:
            text += f" (exact up to {self.exact_up_to:,})"
        return f"unknown, because {self.doubt}; at most {text}" if self.doubt and self else text

    def _describe(self) -> str:
        first = self.above(1)
        if first is None:
            return "no size"
        last = None if self.endless else self.below(inf)
        sample = self.between(first, first + 3 * len(self.pattern) + 3)
        steps = set(np.diff(sample).tolist())
        if len(steps) == 1 and last and last + min(steps) > (self.exact_up_to or inf):
            last = None  # the search ends there, not the set
        if steps == {1}:
            return f"{first} to {last}" if last else "any size" if first == 1 else f"{first} and up"
        if len(steps) == 1 and len(sample) > 3:
            (step,) = steps
            if first % step:
                return f"{first}, {first + step}, {first + 2 * step}, ..." + (f", {last}" if last else "")
            bounds = f", from {first} to {last}" if last else f", from {first} up" if first > step else ""
            return f"multiples of {step}{bounds}"
        return self._describe_runs(sample, last)

    def _describe_runs(self, sample: np.ndarray, last: int | None) -> str:
        runs = np.split(sample, np.flatnonzero(np.diff(sample) > 1) + 1)
        period = self._shortest_period()
        words = [_run(run) for run in runs[: _RUNS_SHOWN + 1]]
        if self.endless and period == 1:
            words = [*map(_run, runs[:-1]), f"{runs[-1][0]} and up"]
            return ", ".join(words if len(words) <= _RUNS_SHOWN else [*words[:3], "...", words[-1]])
        if last == sample[-1] and len(runs) <= _RUNS_SHOWN:
            return ", ".join(words)
        notes = [f"repeating every {period}"] * (period > 1)
        notes += [f"up to {last}"] * (last is not None and self.exact_up_to is None)
        shown = max(3, sum(run[0] < len(self.pattern) + period for run in runs[:_RUNS_SHOWN]))
        return f"{', '.join(words[:shown])}, ..." + (f" ({', '.join(notes)})" if notes else "")

    def _shortest_period(self) -> int:
        if self.period is None:
            return 1
        cycle = self.pattern[-self.period :].tobytes()
        return (cycle + cycle).index(cycle, 1)


def _run(run: np.ndarray) -> str:
    return str(run[0]) if len(run) == 1 else f"{run[0]}{', ' if len(run) == 2 else ' to '}{run[-1]}"


NO_SIZE = SizeSet(np.zeros(1, bool), 1)
