"""Under "auto", whether a shape is worth a function of its own. That is found out by timing one."""

from collections import OrderedDict, deque
from dataclasses import dataclass, field
from statistics import median

from jupyter_varshape.runtime.shapes import Shapes

LEAST_CALLS = 10
PATIENCE = 4  # a shape's calls must have taken this many times as long as building a function does
TIMED_CALLS = 7
LEAST_GAIN = 0.05
SHAPES_KEPT = 4096


@dataclass(slots=True)
class _Record:
    since: float
    calls: int = 0
    seconds: float = 0.0
    generic: deque[float] = field(default_factory=lambda: deque(maxlen=TIMED_CALLS))
    own: list[float] | None = None  # during its trial


class Trials:
    """Each trial that fails doubles the patience, so the time lost to them stays a small share."""

    def __init__(self) -> None:
        self.seconds_building = 0.0  # what the generic function took to trace and to run first
        self._failures = 0
        self._records: OrderedDict[Shapes, _Record] = OrderedDict()

    def is_due(self, shapes: Shapes, idle_since: float) -> bool:
        """`idle_since` is when the function that would have to give way was last used."""
        record = self._records.get(shapes)
        if not record or record.own is not None or record.calls + 1 < LEAST_CALLS:
            return False
        if record.seconds < PATIENCE * 2**self._failures * self.seconds_building:
            return False
        # Only a function that lay idle all that while gives way, or shapes in turn would trace for ever.
        if idle_since >= record.since:
            del self._records[shapes]
            return False
        record.own = []
        return True

    def ran_generic(self, shapes: Shapes, start: float, seconds: float) -> None:
        record = self._records[shapes] = self._records.pop(shapes, _Record(start))
        record.calls += 1
        record.seconds += seconds
        record.generic.append(seconds)
        if len(self._records) > SHAPES_KEPT:
            self._records.popitem(last=False)

    def has_failed(self, shapes: Shapes, seconds: float) -> bool:
        """After a run of the shape's own function: whether that has now proved no faster."""
        record = self._records.get(shapes)
        if not record or record.own is None:
            return False
        record.own.append(seconds)
        if len(record.own) < TIMED_CALLS:
            return False
        del self._records[shapes]
        failed = median(record.own) > (1 - LEAST_GAIN) * median(record.generic)
        self._failures = self._failures + 1 if failed else 0
        return failed

    def end(self, shapes: Shapes) -> None:
        self._records.pop(shapes, None)
