"""An item on its way through a run, and the items that take it together."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from jupyter_varshape.data.item import Item
from jupyter_varshape.pipeline.prepare.fitting import Fit
from jupyter_varshape.pipeline.running.padded import Size
from jupyter_varshape.pipeline.running.samples import Sample


@dataclass(slots=True, eq=False)
class Task:
    """One that could be measured has a `sample`, the `fit` that it gets alone, and its `size` after that."""

    index: int
    item: Item
    sample: Sample | None = None
    fit: Fit | None = None
    size: Size = ()
    error: str | None = None
    outputs: dict[str, Any] | None = None
    extremes: tuple[float, ...] = ()
    company: int = 1  # the items of its batch
    is_tiled: bool = False


class Job(NamedTuple):
    """Tasks of one size, or else to be padded to `fed`, and in a bucket also to a number of `rows`."""

    tasks: list[Task]
    fed: Size | None = None
    rows: int | None = None
