"""A bounded log of traces and compiles, with totals that stay right beyond the bound."""

from collections import Counter, defaultdict, deque
from dataclasses import astuple, dataclass, fields
from typing import Literal

import pandas as pd

from jupyter_varshape.retracing.callsite import Line
from jupyter_varshape.retracing.differences import Difference

Kind = Literal["trace", "compile"]

_MOST_DIFFERENCES = 6


@dataclass(frozen=True)
class WatchEvent:
    kind: Kind
    function: str
    line: str
    source: str
    seconds: float
    reason: str
    cause: str
    inferred: bool


def event_at(
    line: Line, kind: Kind, function: str, seconds: float, found: list[Difference], doubt: str
) -> WatchEvent:
    reason = ", ".join(dict.fromkeys(difference.reason for difference in found))
    texts = [difference.text for difference in found[:_MOST_DIFFERENCES]]
    if len(found) > len(texts):
        texts.append(f"and {len(found) - len(texts)} more")
    cause = "; ".join(texts) + (f" ({doubt})" if doubt else "")
    return WatchEvent(kind, function, line.place, line.source, seconds, reason, cause, kind == "compile")


class Log:
    def __init__(self, bound: int) -> None:
        self.events: deque[WatchEvent] = deque(maxlen=bound)
        self.counts: Counter[Kind] = Counter()
        self.seconds: defaultdict[Kind, float] = defaultdict(float)

    def add(self, event: WatchEvent) -> None:
        self.events.append(event)
        self.counts[event.kind] += 1
        self.seconds[event.kind] += event.seconds

    def frame(self) -> pd.DataFrame:
        """Indexed by each event's number, so that a gap at the start shows what was dropped."""
        total = self.counts.total()
        return pd.DataFrame(
            [astuple(event) for event in self.events],
            columns=[column.name for column in fields(WatchEvent)],
            index=pd.RangeIndex(total - len(self.events), total),
        )
