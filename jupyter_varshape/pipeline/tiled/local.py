"""A job carried out in this process, with its results in memory or in files."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
from tqdm import tqdm

from jupyter_varshape.analysis.memory.budget import free_bytes
from jupyter_varshape.errors import InputError
from jupyter_varshape.explain.quantities import bytes_text
from jupyter_varshape.pipeline.pipeline import Pipeline
from jupyter_varshape.pipeline.progress import channel
from jupyter_varshape.pipeline.results import Outputs
from jupyter_varshape.pipeline.tiled import ranks
from jupyter_varshape.pipeline.tiled.assertions import require_true
from jupyter_varshape.pipeline.tiled.destinations import Destinations, has_the_inputs_grid
from jupyter_varshape.pipeline.tiled.job import TiledJob
from jupyter_varshape.pipeline.tiled.splicing import Measured
from jupyter_varshape.tiling.execution import execute
from jupyter_varshape.tiling.schedule import Schedule


class TiledOutputs(Outputs):
    """`plan` tells how they were computed."""

    def __init__(self, arrays: Mapping[str, Any], job: TiledJob) -> None:
        super().__init__(arrays, [replace(job.original)])
        self.plan = job.plan

    def __reduce__(self) -> tuple[Any, ...]:
        return Outputs, (dict(self), self.originals)


def carried_out(
    pipeline: Pipeline,
    job: TiledJob,
    sources: Mapping[str, Any],
    files: Destinations | None = None,
    progress: bool = False,
) -> Outputs:
    """Arrays with a batch axis, or with `files` those as they were written."""
    schedule, inputs = job.schedule, dict(sources)
    shapes = {name: spec for name, spec in schedule.results.items() if spec[0] is not None}
    if files is None:
        _require_room(sum(prod(shape) * np.dtype(dtype).itemsize for shape, dtype in shapes.values()))
    if progress:
        print(job.plan, file=channel())
    work = sum(each.cost for each in job.schedules)
    bar = tqdm(
        total=work,
        disable=not progress,
        leave=False,
        file=channel(),
        bar_format="{l_bar}{bar}| {elapsed}<{remaining}",
    )
    with bar, ExitStack() as stack:

        def advance(done: float) -> None:
            bar.update(min(done, work - bar.n))

        def sink(name: str, shape: tuple[int, ...], dtype: Any) -> Any:
            assert files
            image = pipeline.supplied.image
            is_placed = image and has_the_inputs_grid(job.original, name, pipeline.options.restore)
            return files.sink(name, shape, dtype, sources[str(image)].placement if is_placed else (), stack)

        sinks = {name: sink(name, *spec) for name, spec in shapes.items()} if files else {}
        for measured, values in zip(job.measured, job.measuring, strict=True):
            inputs[measured.key] = _bounds(measured, values, inputs, advance)
        for checking in job.checking:
            require_true(execute(checking, inputs, {}, advance))
        arrays = execute(schedule, inputs, sinks, advance)
        for name, array in arrays.items() if files else ():
            sink(name, array.shape, array.dtype)[...] = array
    results = files.arrays() if files else {name: arrays[name] for name in schedule.outputs}
    return TiledOutputs(results, job)


def _require_room(size: int) -> None:
    if size > (free := free_bytes()):
        raise InputError(
            f"The results take {bytes_text(size)}, and only {bytes_text(free)} is free. Have them written "
            'to a file, as in model.tiled(source, out="result.tif").'
        )


class _Counting:
    """A sink that adds up what `count` makes of each part."""

    def __init__(self, count: Callable[[np.ndarray, Any], ranks.Counts], samples: int) -> None:
        self._count, self._samples = count, samples
        self.total: Any = None

    def __setitem__(self, key: Any, part: np.ndarray) -> None:
        samples = slice(None) if key is ... else key[0]
        counts = self._count(part, samples)
        if self.total is None:
            self.total = np.zeros((self._samples, *counts.shape[1:]), np.int64)
        self.total[samples] += counts


def _bounds(
    measured: Measured, values: Schedule, inputs: Mapping[str, Any], advance: Callable[[float], None]
) -> np.ndarray:
    def counted(count: Callable[[np.ndarray, Any], ranks.Counts]) -> ranks.Counts:
        sink = _Counting(count, values.results[measured.key][0][0])
        execute(values, inputs, {measured.key: sink}, advance)
        return np.asarray(sink.total)

    high = counted(lambda part, _: ranks.high_counts(part))
    highs = ranks.highs_of(high, measured.step)
    return ranks.bounds(
        high, counted(lambda part, samples: ranks.low_counts(part, highs[samples])), measured.step
    )
