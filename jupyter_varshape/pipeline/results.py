"""What a run gives: a result for each item, and a summary."""

from collections import Counter
from dataclasses import dataclass, field
from math import inf
from typing import Any

from numpy.typing import NDArray

_FAILURES_SHOWN = 5


@dataclass(frozen=True, slots=True, eq=False)
class Result:
    """An item's outputs without the batch axis, or else the `error` that says why it has none."""

    key: str | int
    outputs: dict[str, NDArray[Any]] | None
    error: str | None = None
    label: Any = None


@dataclass(repr=False)
class Summary:
    """The run so far. `sizes` counts the items that ran by their size, before any padding or resizing."""

    noun: str = "image"
    items: int = 0
    failures: int = 0
    first_failures: list[Result] = field(default_factory=list)
    sizes: Counter[tuple[Any, ...]] = field(default_factory=Counter)
    padded: int = 0
    resized: int = 0
    elements_fed: int = 0
    elements_added: int = 0
    lowest: float = inf
    highest: float = -inf
    traces: int = 0
    compiles: int = 0
    seconds: float = 0
    saved_before: int = 0

    def count(self, result: Result) -> None:
        self.items += 1
        if result.error:
            self.failures += 1
            if self.failures <= _FAILURES_SHOWN:
                self.first_failures.append(result)

    def __repr__(self) -> str:
        added = f" ({self.elements_added / self.elements_fed:.1%} of all that was fed)" if self.padded else ""
        lines = [
            f"{_counted(self.items, self.noun)} of {_counted(len(self.sizes), 'size')} "
            f"in {self.seconds:.1f} s: {self.items - self.failures:,} ran, {self.failures:,} failed.",
            f"{self.padded:,} padded{added}, {self.resized:,} resized. "
            f"{_counted(self.traces, 'trace')}, {_counted(self.compiles, 'compile')}.",
        ]
        if self.saved_before:
            lines.append(f"{self.saved_before:,} more had been saved before.")
        if self.lowest <= self.highest:
            values = "Pixels" if self.noun == "image" else "Values"
            lines.append(f"{values} went in from {self.lowest:.4g} to {self.highest:.4g}.")
        lines += [
            f"  {each.key}: " + "\n    ".join(str(each.error).splitlines()) for each in self.first_failures
        ]
        if self.failures > _FAILURES_SHOWN:
            lines.append(f"  and {self.failures - _FAILURES_SHOWN:,} more, each with its result's `error`.")
        return "\n".join(lines)


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
