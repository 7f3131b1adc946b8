"""`model.run`: a source through a model, with several batches in flight and the results in input order."""

from collections.abc import Callable, Generator, Iterator
from fractions import Fraction
from itertools import islice, tee
from math import prod
from operator import length_hint
from time import perf_counter
from typing import Any, Literal

from tqdm import tqdm

from jupyter_varshape.data.item import Item
from jupyter_varshape.data.sources import PathLike
from jupyter_varshape.errors import InputError
from jupyter_varshape.paths import locate
from jupyter_varshape.pipeline.finish.original import Original
from jupyter_varshape.pipeline.pipeline import Pipeline
from jupyter_varshape.pipeline.progress import channel
from jupyter_varshape.pipeline.results import Result, Summary
from jupyter_varshape.pipeline.running.padded import Size
from jupyter_varshape.pipeline.running.planning import Planner
from jupyter_varshape.pipeline.running.prefetch import prefetched
from jupyter_varshape.pipeline.running.samples import Samples
from jupyter_varshape.pipeline.running.tasks import Task
from jupyter_varshape.pipeline.running.worker import Worker
from jupyter_varshape.pipeline.saving.digests import model_digest
from jupyter_varshape.pipeline.saving.saver import Saver
from jupyter_varshape.pipeline.tiled.tiler import Tiler
from jupyter_varshape.spec.steps import Rescale

_RESULTS_KEPT, _BYTES_KEPT = 12, 1 << 26
_OPTIONS_IN_RESULTS = ("on_mismatch", "restore", "pad_mode", "pad_value", "source_layout")


class Run(Iterator[Result]):
    """The results, each computed shortly before it is taken. `summary` tells of those taken so far."""

    def __init__(
        self,
        pipeline: Pipeline,
        tiler: Tiler,
        source: object,
        *,
        root: PathLike | None,
        buckets: int | None,
        batch: int | None,
        progress: bool | Literal["bar"],
    ) -> None:
        pipeline = pipeline.for_data(source)
        self._pipeline, self._resolver, self._progress = pipeline, pipeline.resolver, progress
        self._samples = Samples(pipeline, source, root)
        pads = buckets is not None and pipeline.options.on_mismatch == "error"
        self._fit = pipeline.fitter("pad").of_numbers if pads else pipeline.fit
        self._planner = Planner(pipeline, tiler, batch, buckets, self._census())
        self._worker = Worker(pipeline, tiler, self._samples, self._fit)
        self._begin()
        self.plan = self._planner.bucketing and self._planner.bucketing.plan
        if self.plan and progress:
            print(self.plan, file=channel())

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
            self._first = list(map(self._result, self._in_order(islice(ahead, count), count)))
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

    def _census(self) -> Iterator[Size]:
        if isinstance(self._samples.source, Iterator):
            raise InputError(
                "buckets= reads the sizes first, but a generator can be read only once. Give a list."
            )
        tasks = map(self._measured, enumerate(self._samples.read()))
        yield from (task.size for task in tasks if not task.error)

    def _reported(self) -> Generator[Result]:
        summary, stats, progress = self.summary, self._resolver.stats, self._progress
        start, traces, compiles = perf_counter(), stats.traces, stats.compiles
        with tqdm(
            total=self._expected or None,
            unit=summary.noun,
            disable=not progress,
            leave=False,
            file=channel(),
        ) as bar:
            for task in self._in_order(self._items, self._expected):
                result = self._result(task)
                summary.count(result)
                self._keep(result)
                if not task.error:
                    self._tally(task)
                summary.notes = list(self._planner.notes)
                summary.seconds = perf_counter() - start
                summary.traces, summary.compiles = stats.traces - traces, stats.compiles - compiles
                bar.update(summary.items + summary.saved_before - bar.n)
                yield result
        if progress and progress != "bar":
            print(summary, file=channel())

    def _result(self, task: Task) -> Result:
        original = Original(self._pipeline.route, None if task.error else task.fit)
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

    def _tally(self, task: Task) -> None:
        assert task.sample and task.fit
        sample, fit, extremes = task.sample, task.fit, task.extremes
        summary, fed = self.summary, sum(map(prod, fit.fed.values()))
        summary.sizes[sample.raw_shape[:2] or sample.shapes] += 1
        summary.elements_fed += fed
        summary.tiled += task.is_tiled
        summary.batches += Fraction(1, task.company)
        summary.warnings.update(fit.warnings)
        if fit.method == "pad":
            summary.padded += 1
            summary.elements_added += fed - sum(map(prod, sample.shapes))
        elif fit.method:
            summary.resized += 1
        summary.lowest, summary.highest = min([summary.lowest, *extremes]), max([summary.highest, *extremes])

    def _in_order(self, items: Iterator[Item], expected: int) -> Iterator[Task]:
        jobs = self._planner.jobs(map(self._measured, enumerate(items)), expected)
        waiting: dict[int, Task] = {}
        wanted = 0
        for tasks in map(self._worker, jobs) if self.keeps_state else prefetched(self._worker, jobs):
            waiting.update((task.index, task) for task in tasks)
            while wanted in waiting:
                yield waiting.pop(wanted)
                wanted += 1

    def _measured(self, numbered: tuple[int, Item]) -> Task:
        try:
            sample = self._samples.measure(numbered[1])
        except InputError as error:
            return Task(*numbered, error=str(error))
        fit = self._fit(sample.shapes)
        size = () if fit.refusal else self._pipeline.padded.size_of(fit.fed)
        return Task(*numbered, sample, fit, size, fit.refusal)
