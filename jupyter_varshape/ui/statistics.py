"""The retracing statistics of a model: its calls in time, the cause of each trace, and latency by shape."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

from jupyter_varshape.runtime.stats import LogEntry, Stats
from jupyter_varshape.ui.document import Block, Column, Paragraph, TableBlock
from jupyter_varshape.ui.formats import duration

_MARKS_SHOWN = 200
_ROWS_SHOWN = 50
_LANE, _WIDEST_MARK = 20, 3.0  # in pixels, and in percent of the width

_SHAPE_COLUMNS = (
    Column("Shape", "code"),
    Column("Served by"),
    *(Column(heading, "number") for heading in ("Calls", "Traces", "Compiles", "First call", "Steady")),
)
_CAUSE_COLUMNS = (
    Column("Event"),
    Column("Shape", "code"),
    Column("Cost", "number"),
    Column("Cause", "prose"),
)
_FUNCTIONS = {"own": "its own function", "generic": "the generic function"}


def statistics(stats: Stats) -> list[Block]:
    events = stats.log()
    if not events:
        return [Paragraph(f"Retracing: {stats}", "quiet")]
    shapes = [
        [
            *(each.shape, _FUNCTIONS.get(each.function, each.function)),
            *(f"{number:,}" for number in (each.calls, each.traces, each.compiles)),
            *(duration(each.first_seconds), duration(each.steady_seconds)),
        ]
        for each in stats.by_shape()
    ]
    causes = [[each.kind, each.shape, duration(each.seconds), each.cause] for each in events if each.cause]
    return [
        Paragraph(str(stats), "heading"),
        Timeline(events[-_MARKS_SHOWN:]),
        *_latest(_CAUSE_COLUMNS, causes, "events"),
        *_latest(_SHAPE_COLUMNS, shapes, "shapes"),
    ]


def counts(stats: Stats) -> dict[str, int]:
    return {name: getattr(stats, name) for name in ("calls", "hits", "traces", "compiles", "evictions")}


def _latest(columns: Sequence[Column], rows: list[list[str]], where: str) -> list[Block]:
    more = [Paragraph(f"These are the latest {_ROWS_SHOWN}. `stats.{where}` has more.", "quiet")]
    return [TableBlock(columns, rows[-_ROWS_SHOWN:]), *more * (len(rows) > _ROWS_SHOWN)] if rows else []


@dataclass(frozen=True)
class Timeline:
    """A lane for each kind of event. Marks are evenly spaced, as a notebook idles for most of its time."""

    events: Sequence[LogEntry]

    def text(self) -> str:
        return ""

    def html(self) -> str:
        kinds = list(dict.fromkeys(["hit", "trace", "compile", *(event.kind for event in self.events)]))
        step = min(100 / len(self.events), _WIDEST_MARK)
        lines = [
            f'<line x2="100%" y1="{(lane + 0.5) * _LANE}" y2="{(lane + 0.5) * _LANE}"/>'
            for lane in range(len(kinds))
        ]
        marks = [
            f'<rect class="vs-{event.kind}" x="{index * step:.2f}%" width="{step * 0.7:.2f}%" '
            f'y="{kinds.index(event.kind) * _LANE + 3}" height="{_LANE - 6}">'
            f"<title>{escape(_described(event))}</title></rect>"
            for index, event in enumerate(self.events)
        ]
        span = f"In order, from {_clock(self.events[0])} to {_clock(self.events[-1])}"
        # An untrusted notebook drops the drawing and the style sheet, which alone shows the figure.
        return (
            f'<figure class="vs-timeline" style="display: none"><div>{"<br>".join(kinds)}</div>'
            f'<svg role="img" aria-label="Calls in time" height="{len(kinds) * _LANE}">'
            f"{''.join(lines + marks)}</svg>"
            f'<figcaption class="vs-quiet">{span}</figcaption></figure>'
        )


def _described(event: LogEntry) -> str:
    return " ".join([_clock(event), event.kind, event.shape, duration(event.seconds), event.cause]).strip()


def _clock(event: LogEntry) -> str:
    return time.strftime("%H:%M:%S", time.localtime(event.time))
