"""A job through the pipeline: from its items' files to each one's outputs, or its error."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from math import prod
from typing import Any

import numpy as np

from jupyter_varshape.errors import InputError, VarshapeError
from jupyter_varshape.pipeline.finish.original import Original
from jupyter_varshape.pipeline.inputs import ShapeKey
from jupyter_varshape.pipeline.pipeline import Batch, Pipeline
from jupyter_varshape.pipeline.prepare.fitting import Fit
from jupyter_varshape.pipeline.running.grouping import group_alike
from jupyter_varshape.pipeline.running.padded import joined
from jupyter_varshape.pipeline.running.prefetch import Budget
from jupyter_varshape.pipeline.running.samples import Samples
from jupyter_varshape.pipeline.running.tasks import Job, Task
from jupyter_varshape.pipeline.tiled.local import carried_out
from jupyter_varshape.pipeline.tiled.tiler import Tiler, memory_for

# Both in elements of the input.
_IN_FLIGHT = 3 * 2048 * 1024
_DECODED_AT_ONCE = 3 * 1024 * 1024


class Worker:
    """Call it from any thread. `fit` says what becomes of inputs of given shapes."""

    def __init__(
        self, pipeline: Pipeline, tiler: Tiler, samples: Samples, fit: Callable[[ShapeKey], Fit]
    ) -> None:
        self._pipeline, self._tiler, self._samples, self._fit = pipeline, tiler, samples, fit
        self._in_flight = Budget(_IN_FLIGHT)
        self._latest: object = None

    def __call__(self, job: Job) -> list[Task]:
        """A batch that is refused or raises is halved, until the item at fault stands alone and unpadded."""
        if not (tasks := [task for task in job.tasks if not task.error]):
            return job.tasks
        if job.fed is None:
            self._pipeline.resolver.load()  # a model that cannot be loaded ends the run, and fails no item
        try:
            if job.fed or len(tasks) > 1 or not self._ran_in_tiles(*tasks):
                self._run(job._replace(tasks=tasks))
        except VarshapeError as error:
            if len(tasks) > 1:
                self(job._replace(tasks=tasks[: len(tasks) // 2]))
                self(job._replace(tasks=tasks[len(tasks) // 2 :]))
            elif job.fed:
                self(Job(tasks))
            else:
                tasks[0].error = str(error)
        return job.tasks

    def _ran_in_tiles(self, task: Task) -> bool:
        """Only if it has to, or if that is faster."""
        assert task.sample
        pipeline, shapes, raw_shape = self._pipeline, task.sample.shapes, task.sample.raw_shape
        if not self._tiler.may_tile(pipeline, shapes, raw_shape):
            return False
        with ExitStack() as files:
            sources = self._samples.by_region(task.sample, files)
            if tiles := self._tiler.job_if_needed(pipeline, sources, shapes, raw_shape):
                with self._in_flight.spent(_IN_FLIGHT):
                    task.outputs = pipeline.unbatched(carried_out(pipeline, tiles, sources))
                task.is_tiled = True
        return task.is_tiled

    def _load(self, job: Job) -> int:
        """What it takes of the work in flight: by its inputs, or by its share of the memory."""
        pipeline, rows = self._pipeline, job.rows or 1
        if job.fed:
            shapes = tuple(pipeline.padded.input_shapes(job.fed, 1).values())
        else:
            assert job.tasks[0].sample
            shapes = job.tasks[0].sample.shapes
        load = rows * sum(map(prod, shapes))
        if pipeline.options.memory is None and not self._tiler.may_tile(pipeline, shapes):
            return load
        return max(
            load, _IN_FLIGHT * rows * self._tiler.peak(pipeline, shapes, ()) // max(memory_for(pipeline), 1)
        )

    def _run(self, job: Job) -> None:
        pipeline, parts = self._pipeline, list(self._prepared(job.tasks))
        if not (tasks := [task for group, _ in parts for task in group]):
            return
        rows = job.rows or len(tasks)
        outputs = self._executed(job._replace(tasks=tasks, rows=rows), [batch for _, batch in parts])
        arrays = {name: np.asarray(tensor) for name, tensor in outputs.items()}
        axes = {name: port.batch_axis for name, port in pipeline.analysis.outputs.items()}
        for row, task in enumerate(tasks):
            assert task.sample
            own = {name: _row(array, axes[name], row, rows) for name, array in arrays.items()}
            own = pipeline.padded.true_part(own, task.size) if job.fed else own
            own = pipeline.finish(own, Original(pipeline.route, task.fit, task.sample.raw_shape[:2]))
            task.outputs = pipeline.unbatched({name: np.array(array) for name, array in own.items()})
            task.company = len(tasks)

    def _prepared(self, tasks: list[Task]) -> Iterator[tuple[list[Task], Batch]]:
        """Those of one shape together, but so few that large files are not all held at their full size."""

        def capacity(task: Task) -> int:
            return _DECODED_AT_ONCE // max(prod(task.sample.raw_shape if task.sample else ()), 1)

        for group in group_alike(tasks, lambda task: task.sample and task.sample.shapes, capacity):
            decoded = {}
            for task in group:
                assert task.sample
                try:
                    decoded[task] = self._samples.decoded(task.sample)
                except InputError as error:
                    task.error = str(error)
            if samples := list(decoded.values()):
                fit = self._fit(self._stacked(samples[0].shapes, len(samples)))
                batch = self._pipeline.prepare(*self._samples.batch(samples), fit)
                extremes = _extremes(batch.unfitted.get(str(self._pipeline.supplied.main)))
                for task in decoded:
                    task.extremes = extremes
                yield list(decoded), batch

    def _stacked(self, shapes: ShapeKey, count: int) -> ShapeKey:
        if count == 1:
            return shapes
        return tuple(
            tuple(count if at == port.batch_axis else length for at, length in enumerate(shape))
            for shape, port in zip(shapes, self._pipeline.inputs.values(), strict=True)
        )

    def _executed(self, job: Job, parts: list[Batch]) -> Mapping[str, Any]:
        pipeline, (first, *_), rows = self._pipeline, job.tasks, job.rows or 1
        assert first.fit
        if job.fed:
            shapes: Mapping[str, Any] = pipeline.padded.input_shapes(job.fed, rows)
        else:
            key = self._stacked(tuple(map(tuple, first.fit.fed.values())), rows)
            shapes = dict(zip(pipeline.inputs, key, strict=True))
            if len(parts) > 1 and (refusal := self._fit(key).refusal):
                raise InputError(refusal)
        inputs = {
            name: joined([part.inputs[name] for part in parts], port.batch_axis, shapes[name])
            for name, port in pipeline.inputs.items()
        }
        # An own function pays for its trace and its memory only where one shape prevails.
        recurs, self._latest = shapes == self._latest, shapes
        with self._in_flight.spent(self._load(job)):
            if not job.fed:
                return pipeline.execute(parts[0]._replace(inputs=inputs), recurs)
            sizes = [task.size for task in job.tasks] + [first.size] * (rows - len(job.tasks))
            return pipeline.padded.execute(inputs, sizes, job.fed, recurs)


def _extremes(batch: Any) -> tuple[float, ...]:
    array = np.asarray(batch)
    return (float(array.min()), float(array.max())) if array.size and array.dtype.kind in "buif" else ()


def _row(array: Any, axis: int | None, row: int, count: int) -> Any:
    return array if axis is None or count == 1 else array[(slice(None),) * axis + (slice(row, row + 1),)]
