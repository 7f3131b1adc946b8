"""Whether inputs are tiled: because they would not fit, or because that is faster. And the jobs for that."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from math import prod

import tensorflow as tf

from jupyter_varshape.analysis.memory.budget import budget, parse_amount
from jupyter_varshape.bridge import private
from jupyter_varshape.data.lazy import LazyArray
from jupyter_varshape.errors import ShapeError
from jupyter_varshape.explain.memory_needs import MemoryNeeds
from jupyter_varshape.pipeline.inputs import ShapeKey
from jupyter_varshape.pipeline.pipeline import Pipeline
from jupyter_varshape.pipeline.tiled.destinations import Destinations
from jupyter_varshape.pipeline.tiled.job import TiledJob
from jupyter_varshape.pipeline.tiled.splicing import specs_of

_ALWAYS_FITS = 128 << 20  # below this, what is free is not even asked
_BYTES_TO_PREPARE = 12  # for each raw value: the steps hold a few copies in floats
_FASTER_FROM, _FASTER_WITH_A_POOL_FROM = 700 << 20, 1500 << 20  # a peak
_CALLS_THAT_A_POOL_COSTS = 3  # growing it takes as long as strips lose over so many calls
_MEMORY_FOR_SPEED = 384 << 20
_REPEATS_FOR_SPEED = 1.05
_JOBS_KEPT, _PEAKS_KEPT = 2, 4096


class Tiler:
    """One for each model. `shapes` are the inputs' after the steps, and `raw_shape` the image's before."""

    def __init__(self, pipeline: Pipeline, needs: MemoryNeeds) -> None:
        self._pipeline, self.needs = pipeline, needs
        self._network_peak = lru_cache(_PEAKS_KEPT)(self._find_network_peak)
        self._jobs: dict[str, TiledJob] = {}
        self._tiled_for_speed = 0

    def may_tile(self, pipeline: Pipeline, shapes: ShapeKey, raw_shape: tuple[int, ...] = ()) -> bool:
        """It is quick to ask. A gradient needs every tensor, so nothing is tiled under a tape."""
        given = pipeline.options.memory
        least = _ALWAYS_FITS if given is None else min(parse_amount(given), _FASTER_FROM)
        is_large = self.peak(pipeline, shapes, raw_shape) > least
        return is_large and tf.executing_eagerly() and not private.is_recording()

    def job_if_needed(
        self,
        pipeline: Pipeline,
        sources: Mapping[str, LazyArray],
        shapes: ShapeKey,
        raw_shape: tuple[int, ...],
    ) -> TiledJob | None:
        """None if they are to run whole. What fits in neither way is refused."""
        peak, memory = self.peak(pipeline, shapes, raw_shape), memory_for(pipeline)
        if peak > memory:
            return self.job(pipeline, sources, memory)
        return self.job_if_faster(pipeline, sources, peak)

    def job_if_faster(
        self,
        pipeline: Pipeline,
        sources: Mapping[str, LazyArray],
        peak: int,
        files: Destinations | None = None,
    ) -> TiledJob | None:
        """Than one that takes `peak` bytes, whose pages are slow to get. oneDNN's pool gets them once."""
        resolver, has_pool = pipeline.resolver, private.uses_onednn()
        is_plain = resolver.policy == "auto" and not (resolver.jit or resolver.keeps_state)
        is_large = peak > (_FASTER_WITH_A_POOL_FROM if has_pool else _FASTER_FROM)
        pool_pays = has_pool and self._tiled_for_speed >= _CALLS_THAT_A_POOL_COSTS
        if is_plain and is_large and resolver.placement.startswith("CPU") and not pool_pays:
            with suppress(ShapeError):
                job = self.job(pipeline, sources, _MEMORY_FOR_SPEED, files)
                if job.plan.repeats <= _REPEATS_FOR_SPEED:
                    self._tiled_for_speed += 1
                    return job
        return None

    def job(
        self,
        pipeline: Pipeline,
        sources: Mapping[str, LazyArray],
        memory: int,
        files: Destinations | None = None,
    ) -> TiledJob:
        """The latest are kept, with the functions that they have traced."""

        def reading(name: str, shape: tuple[int, ...]) -> int:
            return sources[name].peak_bytes(shape) if name in sources else 0

        def make() -> TiledJob:
            writing = files.peak_bytes if files else lambda *_: 0
            return TiledJob(pipeline, self.needs, specs, memory, reading, writing, prefers_whole=True)

        specs = specs_of(sources)
        if pipeline.constants:
            return make()
        costs = [
            reading(name, tuple(min(length, 64) for length in each.shape)) for name, each in specs.items()
        ]
        suffixes = files and [path.suffix for path in files.paths.values()]
        key = repr((specs, memory, pipeline.options, costs, suffixes))
        job = self._jobs[key] = self._jobs.pop(key) if key in self._jobs else make()
        self._jobs = dict(list(self._jobs.items())[-_JOBS_KEPT:])
        return job

    def peak(self, pipeline: Pipeline, shapes: ShapeKey, raw_shape: tuple[int, ...]) -> int:
        peak, options = self._network_peak(shapes, pipeline.options.on_mismatch), pipeline.options
        if peak and raw_shape and (pipeline.steps or options.restore):
            ports = pipeline.analysis.outputs.values() if options.restore else ()
            channels = max(raw_shape[-1], sum(port.channels or 1 for port in ports if port.layout))
            peak += _BYTES_TO_PREPARE * prod(raw_shape[:-1]) * channels
        return peak

    def _find_network_peak(self, shapes: ShapeKey, on_mismatch: str) -> int:
        """0 for shapes that are refused. It counts the tensors whose sizes are known."""
        fit = self._pipeline.fitter(on_mismatch).of_numbers(shapes)
        return 0 if fit.refusal else self.needs.peak(self._pipeline.inputs.sizes_in(fit.fed)).bytes


def memory_for(pipeline: Pipeline) -> int:
    """What is free changes all the time, so the default goes in steps, and a job can be used again."""
    memory = budget(pipeline.options.memory, pipeline.resolver.placement)
    dropped = 0 if pipeline.options.memory is not None else max(memory.bit_length() - 3, 0)
    return memory >> dropped << dropped
