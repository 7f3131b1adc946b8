"""`model.run`: a source through a model, with several batches in flight and the results in input order."""

import sys
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from itertools import islice, tee
from math import prod
from operator import length_hint
from time import perf_counter
from typing import Any, Literal, TextIO

import numpy as np
from tqdm import tqdm

from jupyter_varshape.data.arguments import require_count
from jupyter_varshape.data.item import Item
from jupyter_varshape.data.sources import PathLike
from jupyter_varshape.errors import InputError, VarshapeError
from jupyter_varshape.paths import locate
from jupyter_varshape.pipeline.finish.original import Original
from jupyter_varshape.pipeline.inputs import ShapeKey
from jupyter_varshape.pipeline.pipeline import Pipeline
from jupyter_varshape.pipeline.prepare.fitting import Fit
from jupyter_varshape.pipeline.results import Result, Summary
from jupyter_varshape.pipeline.running.bucketing import Bucketing
from jupyter_varshape.pipeline.running.grouping import group_alike
from jupyter_varshape.pipeline.running.prefetch import Budget, prefetched
from jupyter_varshape.pipeline.running.samples import Sample, Samples
from jupyter_varshape.pipeline.saving.digests import model_digest
from jupyter_varshape.pipeline.saving.saver import Saver
from jupyter_varshape.spec.steps import Rescale

# All in elements of the input. Past a batch's worth, a larger batch only spills out of the processor's cache.
_BATCH_ELEMENTS = 3 * 256 * 256
_WINDOW_ELEMENTS = 3 * 2048 * 2048
_IN_FLIGHT_ELEMENTS = 3 * 2048 * 1024
_LARGEST_BATCH = 64
_WINDOW_ITEMS = 2048
_RESULTS_KEPT, _BYTES_KEPT = 12, 1 << 26
_OPTIONS_IN_RESULTS = ("on_mismatch", "restore", "pad_mode", "pad_value", "source_layout")


@dataclass(slots=True)
class _Task:
    index: int
    item: Item
    sample: Sample | None = None
    error: str | None = None
    outputs: dict[str, Any] | None = None
    fit: Fit | None = None
    extremes: tuple[float, ...] = ()


class Run(Iterator[Result]):
    """The results, each computed shortly before it is taken. `summary` tells of those taken so far."""

    def __init__(
        self,
        pipeline: Pipeline,
        source: object,
        *,
        root: PathLike | None,
        buckets: int | None,
        batch: int | None,
        progress: bool | Literal["bar"],
    ) -> None:
        pipeline = pipeline.for_data(source)
        resolver, samples = pipeline.resolver, Samples(pipeline, source, root)
        if batch is not None:
            require_count("batch", batch)
        elif buckets is not None or resolver.jit or resolver.policy == "per-shape":
            batch = 1  # every further batch size would cost a trace or a compile
        self._pipeline, self._resolver, self._samples = pipeline, resolver, samples
        self._batch = (
            1 if batch == 1 or resolver.keeps_state or pipeline.analysis.geometry.mixes_samples else batch
        )
        self._in_flight = Budget(_IN_FLIGHT_ELEMENTS)
        self._latest: object = None
        self._progress = progress
        self._begin()
        self._bucketing = None if buckets is None else Bucketing(pipeline, buckets, self._census())
        self.plan = self._bucketing and self._bucketing.plan
        if self.plan and progress:
            print(self.plan, file=_channel())

    def _begin(self) -> None:
        items = self._samples.read()
        self._items: Iterator[Item] = items
        self._expected, self._first = length_hint(items), list[Result]()
        self._results: Generator[Result] | None = None
        self.summary = Summary("image" if self._samples.image else "sample", passed_over=items.passed_over)

    def __next__(self) -> Result:
        self._results = self._results or self._reported()
        return next(self._results)

    def first(self, count: int) -> list[Result]:
        """The first results, to be shown. None is taken from the run: one that has begun has kept a few."""
        if self._results is None and not self.keeps_state and len(self._first) < count:
            self._items, ahead = tee(self._items)
            self._first = list(map(self._result, self._in_order(islice(ahead, count))))
        return self._first[:count]

    def __repr__(self) -> str:
        return repr(self.summary) if self.summary.items else "A run that has not begun. Loop over it."

    def save(
        self, folder: PathLike, overwrite: bool = False, *, resume: bool = False, format: str = "npz"
    ) -> Summary:
        """Writes every result to `folder` as KEY.npz, KEY.png or KEY.tif, and a line for it to results.jsonl.

        If the folder holds earlier results, `overwrite` replaces them, and `resume` runs only what they lack.
        """
        Saver(self, locate(folder), overwrite, resume, format).save()
        return self.summary

    def restart(self, wanted: Callable[[Item], bool]) -> None:
        """Begins again at the first item. `wanted` is asked once of each, in order, whether it is to run."""
        if self._results:
            if self.keeps_state or isinstance(self._samples.source, Iterator):
                cause = "the model keeps state" if self.keeps_state else "its source can be read only once"
                raise InputError(
                    f"This run has given results already, and cannot give them again: {cause}. "
                    "Make a new one, and save it before you take any."
                )
            self._results.close()
            self._begin()
        self._items = filter(wanted, self._items)

    @property
    def keeps_state(self) -> bool:
        return self._resolver.keeps_state

    @property
    def settings(self) -> dict[str, Any]:
        """All that decides what an item's result is, as plain data."""
        return {
            "model": model_digest(self._resolver.source),
            "outputs": self.output_axes,
            "steps": list(map(str, self._pipeline.steps)),
            "postprocess": {
                name: list(map(str, how.steps)) for name, how in self._pipeline.route.postprocessing.items()
            },
            "constants": self._pipeline.constants,
            **{name: getattr(self._pipeline.options, name) for name in _OPTIONS_IN_RESULTS},
        }

    @property
    def output_axes(self) -> dict[str, str | None]:
        """Such as "CHW", for each output as a result has it."""
        return self._pipeline.route.output_axes

    @property
    def rescaled(self) -> set[str]:
        """The outputs whose scale the user has chosen."""
        steps = self._pipeline.route.postprocessing
        return {name for name in steps if any(isinstance(step, Rescale) for step in steps[name].steps)}

    def _census(self) -> Counter[ShapeKey]:
        if isinstance(self._samples.source, Iterator):
            raise InputError(
                "buckets= reads the sizes first, but a generator can be read only once. Give a list."
            )
        tasks = map(self._measured, enumerate(self._samples.read()))
        return Counter(task.sample.shapes for task in tasks if task.sample)

    def _reported(self) -> Generator[Result]:
        summary, stats, progress = self.summary, self._resolver.stats, self._progress
        start, traces, compiles = perf_counter(), stats.traces, stats.compiles
        with tqdm(
            total=self._expected or None,
            unit=summary.noun,
            disable=not progress,
            leave=False,
            file=_channel(),
        ) as bar:
            for task in self._in_order(self._items):
                result = self._result(task)
                summary.count(result)
                self._keep(result)
                if task.sample and task.fit:
                    self._tally(task.sample, task.fit, task.extremes)
                summary.seconds = perf_counter() - start
                summary.traces, summary.compiles = stats.traces - traces, stats.compiles - compiles
                bar.update(summary.items + summary.saved_before - bar.n)
                yield result
        if progress and progress != "bar":
            print(summary, file=_channel())

    def _result(self, task: _Task) -> Result:
        original = Original(self._pipeline.route, task.fit)
        if task.sample:
            original.raw_size, original.read = (
                task.sample.raw_shape[:2],
                self._samples.reader(task.sample, task.index),
            )
        return Result(task.item.key, task.outputs, task.error, task.item.label, original)

    def _keep(self, result: Result) -> None:
        if len(self._first) == self.summary.items - 1 < _RESULTS_KEPT:
            kept = [*self._first, result]
            if sum(array.nbytes for each in kept for array in (each.outputs or {}).values()) <= _BYTES_KEPT:
                self._first = kept

    def _tally(self, sample: Sample, fit: Fit, extremes: tuple[float, ...]) -> None:
        summary, fed = self.summary, sum(map(prod, fit.fed.values()))
        summary.sizes[sample.raw_shape[:2] or sample.shapes] += 1
        summary.elements_fed += fed
        summary.warnings.update(fit.warnings)
        if fit.method == "pad":
            summary.padded += 1
            summary.elements_added += fed - _elements(sample)
        elif fit.method:
            summary.resized += 1
        summary.lowest, summary.highest = min([summary.lowest, *extremes]), max([summary.highest, *extremes])

    def _in_order(self, items: Iterator[Item]) -> Iterator[_Task]:
        groups = group_alike(
            map(self._measured, enumerate(items)), self._kind, self._capacity, 1, _window_share
        )
        is_sequential = self._resolver.keeps_state
        waiting: dict[int, _Task] = {}
        wanted = 0
        for group in map(self._complete, groups) if is_sequential else prefetched(self._complete, groups):
            waiting.update((task.index, task) for task in group)
            while wanted in waiting:
                yield waiting.pop(wanted)
                wanted += 1

    def _measured(self, numbered: tuple[int, Item]) -> _Task:
        try:
            return _Task(*numbered, sample=self._samples.measure(numbered[1]))
        except InputError as error:
            return _Task(*numbered, error=str(error))

    def _kind(self, task: _Task) -> object:
        return task.sample and task.sample.shapes

    def _capacity(self, task: _Task) -> int:
        if not task.sample:
            return 1
        wanted = self._batch or min(_BATCH_ELEMENTS // max(_elements(task.sample), 1), _LARGEST_BATCH)
        return max(wanted, 1)

    def _fit(self, shapes: ShapeKey, count: int = 1) -> Fit:
        if count > 1:
            axes = [port.batch_axis for port in self._pipeline.inputs.values()]
            shapes = tuple(
                tuple(count if at == axis else length for at, length in enumerate(shape))
                for shape, axis in zip(shapes, axes, strict=True)
            )
        return (self._bucketing and self._bucketing.fit(shapes)) or self._pipeline.fit(shapes)

    def _complete(self, group: list[_Task]) -> list[_Task]:
        """Gives each task its outputs or its error."""
        if not group[0].sample:
            return group
        fit, ready = self._fit(group[0].sample.shapes), []
        if not fit.refusal:
            self._resolver.load()  # a model that cannot be loaded ends the run, and fails no item
        for task in group:
            assert task.sample
            try:
                if fit.refusal:
                    raise InputError(fit.refusal)
                ready.append((task, self._samples.decoded(task.sample)))
            except InputError as error:
                task.error = str(error)
        self._run_or_split(ready)
        return group

    def _run_or_split(self, ready: list[tuple[_Task, Sample]]) -> None:
        """A batch that is refused or raises is halved, until the sample at fault stands alone."""
        try:
            if ready:
                self._run(ready)
        except VarshapeError as error:
            if len(ready) == 1:
                ready[0][0].error = str(error)
            else:
                self._run_or_split(ready[: len(ready) // 2])
                self._run_or_split(ready[len(ready) // 2 :])

    def _run(self, ready: list[tuple[_Task, Sample]]) -> None:
        pipeline, samples = self._pipeline, [sample for _, sample in ready]
        fit, alone = self._fit(samples[0].shapes, len(ready)), self._fit(samples[0].shapes)
        batch = pipeline.prepare(*self._samples.batch(samples), fit)
        # An own function pays for its trace and its memory only where one shape prevails.
        recurs, self._latest = fit.fed == self._latest, fit.fed
        with self._in_flight.spent(sum(map(prod, fit.fed.values()))):
            outputs = pipeline.execute(batch, recurs)
        arrays = {name: np.asarray(tensor) for name, tensor in outputs.items()}
        axes = {name: port.batch_axis for name, port in pipeline.analysis.outputs.items()}
        extremes = _extremes(batch.unfitted.get(str(pipeline.supplied.main)))
        for row, (task, sample) in enumerate(ready):
            own = {name: _row(array, axes[name], row, len(ready)) for name, array in arrays.items()}
            own = pipeline.finish(own, Original(pipeline.route, fit, sample.raw_shape[:2]))
            task.outputs = pipeline.unbatched({name: np.array(array) for name, array in own.items()})
            task.fit, task.extremes = alone, extremes


def _channel() -> TextIO:
    """A notebook shows the error stream in red."""
    return sys.stdout if type(sys.stdout).__module__.startswith("ipykernel") else sys.stderr


def _elements(sample: Sample) -> int:
    return sum(map(prod, sample.shapes))


def _window_share(task: _Task) -> float:
    """What waits in a window is raw data, or results, which go by the size that is fed."""
    elements = max(prod(task.sample.raw_shape), _elements(task.sample)) if task.sample else 0
    return max(elements / _WINDOW_ELEMENTS, 1 / _WINDOW_ITEMS)


def _extremes(batch: Any) -> tuple[float, ...]:
    array = np.asarray(batch)
    return (float(array.min()), float(array.max())) if array.size and array.dtype.kind in "buif" else ()


def _row(array: Any, axis: int | None, row: int, count: int) -> Any:
    return array if axis is None or count == 1 else array[(slice(None),) * axis + (slice(row, row + 1),)]
