"""A watch's findings as text and as HTML."""

from dataclasses import dataclass
from html import escape
from pathlib import Path

from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from jupyter_varshape.retracing.events import Log, WatchEvent

_SHOWN = 20
_HEADINGS = ("function", "line", "event", "cost", "cause")
_COPY = (
    "const code = this.parentElement.nextElementSibling; getSelection().selectAllChildren(code);"
    "navigator.clipboard?.writeText(code.textContent).then(() => this.textContent = 'Copied')"
)


@dataclass(frozen=True)
class Report:
    headline: str
    events: list[WatchEvent]
    advice: str

    def text(self) -> str:
        lines = [self.headline]
        heading = None
        for event in self.events:
            function, line, kind, cost, cause = _cells(event)
            if heading != (
                heading := f"{function} at {line}" + (f": {event.source}" if event.source else "")
            ):
                lines.append(heading)
            lines.append(f"  {kind} {cost:>9}  {cause}")
        return "\n".join([*lines, "", "Advice:", self.advice] if self.advice else lines)

    def html(self) -> str:
        parts = [f"<p>{escape(self.headline)}</p>"]
        if self.events:
            head = "".join(f"<th>{heading}</th>" for heading in _HEADINGS)
            body = "".join(map(_row, self.events))
            parts.append(f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>")
        if self.advice:
            code = highlight(self.advice, PythonLexer(), HtmlFormatter(nowrap=True, classprefix="vs-"))
            button = f'<button type="button" style="display: none" onclick="{_COPY}">Copy</button>'
            parts.append(f"<p>Advice:{button}</p><pre><code>{code}</code></pre>")
        style = Path(__file__).with_suffix(".css").read_text(encoding="utf-8")
        classes = "vs-watch mathjax_ignore tex2jax_ignore"  # MathJax would typeset a line with dollar signs
        return f'<style>{style}</style><div class="{classes}">{"".join(parts)}</div>'


def report_of(log: Log, advice: str) -> Report:
    events = list(log.events)[-_SHOWN:]
    traces, compiles = log.counts["trace"], log.counts["compile"]
    headline = f"{_counted(traces, 'trace')} in {_duration(log.seconds['trace'])}" if traces else "No traces"
    if compiles:
        headline += f", {_counted(compiles, 'XLA compile')} (inferred) in {_duration(log.seconds['compile'])}"
    shown = f" The last {len(events)} are shown." if len(events) < traces + compiles else ""
    return Report(f"{headline}.{shown}", events, advice)


def _cells(event: WatchEvent) -> tuple[str, str, str, str, str]:
    kind = f"{event.kind} (inferred)" if event.inferred else event.kind
    return event.function, event.line, kind, _duration(event.seconds), event.cause


def _row(event: WatchEvent) -> str:
    function, line, *rest = map(escape, _cells(event))
    cells = function, f"{line}<br><code>{escape(event.source)}</code>", *rest
    return "<tr>" + "".join(f"<td>{cell}</td>" for cell in cells) + "</tr>"


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.0f} ms"
