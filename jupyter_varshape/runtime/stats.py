"""What a resolver has done: calls, traces, compiles and their causes. Needs no TensorFlow."""

from __future__ import annotations

import heapq
import statistics
import threading
import time
from collections import OrderedDict, deque
from dataclasses import dataclass, field
from time import perf_counter
from typing import TYPE_CHECKING, NamedTuple

from jupyter_varshape.bridge.clock import Clock
from jupyter_varshape.runtime.shapes import Shapes, shapes_text

if TYPE_CHECKING:
    import pandas as pd

LOG_LENGTH = 1000  # for hits, and as many for all else, so that hits never push out a cause
SHAPES_KEPT = 1000
STEADY_CALLS = 15
_NamedShapes = tuple[tuple[str, ...], Shapes]  # the inputs' names, and their shapes


class LogEntry(NamedTuple):
    time: float  # seconds since the epoch
    kind: str  # "hit", "trace", "compile" or "eviction"
    shape: str
    function: str  # "generic" or "own"
    seconds: float
    cause: str


class ShapeSummary(NamedTuple):
    shape: str
    function: str  # which serves it: "generic", "own", or "evicted" if its own is gone
    calls: int
    traces: int
    compiles: int
    first_seconds: float | None  # of its first call, with all that had to be built for it
    steady_seconds: float | None  # the median of its latest hits


@dataclass(slots=True)
class _Tally:
    function: str
    calls: int = 0
    traces: int = 0
    compiles: int = 0
    first: float | None = None
    steady: deque[float] = field(default_factory=lambda: deque(maxlen=STEADY_CALLS))
    cold: float = 0.0  # a first run that is counted as lost until a later run shows how much of it was work


class Stats:
    """A call is a hit unless it had to trace or compile. A call that raised is not counted."""

    def __init__(self, policy: str, jit: bool = False) -> None:
        self.policy, self.jit = policy, jit
        self.device: str | None = None  # known once the weights are loaded
        self.calls = self.hits = self.traces = self.compiles = self.evictions = 0
        self.seconds_loading = self.seconds_lost = 0.0
        self._lock = threading.Lock()
        self._clock = Clock()
        self._hits: deque[tuple[float, str, _NamedShapes, str, float, str]] = deque(maxlen=LOG_LENGTH)
        self._others = self._hits.copy()
        self._tallies: OrderedDict[_NamedShapes, _Tally] = OrderedDict()

    def log(self) -> list[LogEntry]:
        """The latest events, oldest first."""
        with self._lock:
            merged = list(heapq.merge(self._others, self._hits, key=lambda event: event[0]))
        return [LogEntry(at, kind, shapes_text(*shapes), *rest) for at, kind, shapes, *rest in merged]  # type: ignore[arg-type]

    def by_shape(self) -> list[ShapeSummary]:
        """The shapes that were last in use, the latest last."""
        with self._lock:
            return [
                ShapeSummary(
                    shapes_text(*shapes),
                    *(tally.function, tally.calls, tally.traces, tally.compiles, tally.first),
                    statistics.median(tally.steady) if tally.steady else None,
                )
                for shapes, tally in self._tallies.items()
            ]

    @property
    def events(self) -> pd.DataFrame:
        import pandas as pd

        frame = pd.DataFrame(self.log(), columns=list(LogEntry._fields))
        return frame.assign(time=pd.to_datetime(frame["time"], unit="s", utc=True))

    @property
    def shapes(self) -> pd.DataFrame:
        import pandas as pd

        return pd.DataFrame(self.by_shape(), columns=list(ShapeSummary._fields))

    def __repr__(self) -> str:
        if self.device is None:
            return f'No calls yet (policy "{self.policy}").'
        counts = {"call": self.calls, "hit": self.hits, "trace": self.traces}
        counts |= {"inferred compile": self.compiles} if self.compiles else {}
        counts |= {"eviction": self.evictions} if self.evictions else {}
        listed = ", ".join(f"{count:,} {word}{'s' * (count != 1)}" for word, count in counts.items())
        return (
            f'{listed} on {self.device} (policy "{self.policy}"{", XLA" * self.jit}). '
            f"{self.seconds_lost:.2f} s lost to tracing{' and compiling' * bool(self.compiles)}."
        )

    # What the resolver reports

    def loaded(self, device: str, seconds: float) -> None:
        self.device = device
        self.seconds_loading += seconds

    def traced(self, shapes: _NamedShapes, function: str, seconds: float, cause: str, served: Shapes) -> None:
        """`shapes` are the function's, and `served` those that it was traced for."""
        with self._lock:
            self.traces += 1
            self._lose(seconds)
            self._others.append((time.time(), "trace", shapes, function, seconds, cause))
            self._tally((shapes[0], served), function).traces += 1

    def evicted(self, shapes: _NamedShapes, cause: str) -> None:
        with self._lock:
            self.evictions += 1
            self._others.append((time.time(), "eviction", shapes, "own", 0.0, cause))
            if shapes in self._tallies:
                self._tallies[shapes].function = "evicted"

    def compiled(self, shapes: _NamedShapes, function: str, seconds: float, cause: str) -> None:
        with self._lock:
            self.compiles += 1
            self._tally(shapes, function).compiles += 1
            self._others.append((time.time(), "compile", shapes, function, seconds, cause))

    def called(self, shapes: _NamedShapes, function: str, seconds: float, cold: float, is_hit: bool) -> None:
        """`cold` is the part of `seconds` spent in a run that also had to optimise or compile."""
        with self._lock:
            tally = self._tally(shapes, function)
            self.calls += 1
            tally.calls += 1
            if tally.first is None:
                tally.first = seconds
            if is_hit:
                self.hits += 1
                self._hits.append((time.time(), "hit", shapes, function, seconds, ""))
            if cold:
                tally.cold += self._lose(cold)
            else:
                tally.steady.append(seconds)
                self.seconds_lost -= min(tally.cold, seconds)
                tally.cold = 0.0

    def _lose(self, seconds: float) -> float:
        """Counts the seconds just past, but for those that another thread has counted."""
        now = perf_counter()
        lost = self._clock.uncounted(now - seconds, now)
        self.seconds_lost += lost
        return lost

    def _tally(self, shapes: _NamedShapes, function: str) -> _Tally:
        if (tally := self._tallies.get(shapes)) is None:
            tally = self._tallies[shapes] = _Tally(function)
            if len(self._tallies) > SHAPES_KEPT:
                self._tallies.popitem(last=False)
        self._tallies.move_to_end(shapes)
        tally.function = function
        return tally
