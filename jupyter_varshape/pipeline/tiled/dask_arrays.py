"""Dask arrays in, and lazy Dask arrays out: each tile of each pass is a task, with its margin."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import Any

import dask.array as da
import numpy as np
from dask.array.utils import meta_from_array
from dask.delayed import delayed

from jupyter_varshape.data.layout import to_canonical
from jupyter_varshape.data.lazy import LazyArray
from jupyter_varshape.errors import InputError
from jupyter_varshape.pipeline.pipeline import Pipeline
from jupyter_varshape.pipeline.prepare.dtypes import cast
from jupyter_varshape.pipeline.results import Outputs
from jupyter_varshape.pipeline.tiled import ranks
from jupyter_varshape.pipeline.tiled.assertions import require_true
from jupyter_varshape.pipeline.tiled.job import TiledJob
from jupyter_varshape.pipeline.tiled.local import TiledOutputs
from jupyter_varshape.pipeline.tiled.sources import opened
from jupyter_varshape.pipeline.tiled.splicing import ArraySpec, Measured, specs_of
from jupyter_varshape.pipeline.tiled.tiler import memory_for
from jupyter_varshape.rules.tensor import Tensor
from jupyter_varshape.tiling.cuts import lengths
from jupyter_varshape.tiling.layouts import regions
from jupyter_varshape.tiling.passes import Pass, Whole
from jupyter_varshape.tiling.regions import Ranges, hull, shape_of, size_of, slices_of
from jupyter_varshape.tiling.schedule import Schedule
from jupyter_varshape.tiling.stages import Lookup
from jupyter_varshape.tiling.strips import extents

_task = delayed(pure=False, traverse=False)


@dataclass
class _Order:
    """What a worker needs to make the job again. It makes it once.

    `names` are the model's inputs on the client. Keras gives unnamed ones other names when it unpickles them.
    """

    model: Any
    names: Sequence[str]
    options: Mapping[str, Any]
    specs: Mapping[str, ArraySpec]
    memory: int

    def __reduce__(self) -> tuple[Any, ...]:
        return _Order, (self.model, self.names, self.options, self.specs, self.memory)

    @cached_property
    def job(self) -> TiledJob:
        here, options = dict(zip(self.names, self.model.inputs, strict=True)), dict(self.options)
        if constants := options.get("constants"):
            options["constants"] = {here[name]: value for name, value in constants.items()}
        pipeline = self.model.pipeline.with_options(options)
        specs = {here[name]: each for name, each in self.specs.items()}
        return TiledJob(pipeline, self.model.memory_needs, specs, self.memory, may_keep=False)

    def step(self, schedule: int, step: int) -> Any:
        return self.job.schedules[schedule].steps[step]


def lazily(model: Any, options: Mapping[str, Any], named: Mapping[str, Any]) -> Outputs:
    pipeline: Pipeline = model.pipeline.with_options(options)
    with ExitStack() as files:
        views, is_batch = opened(
            pipeline, {name: _stand_in(name, each) for name, each in named.items()}, files
        )
    inputs = {name: _arranged(pipeline, name, da.asarray(named[name]), view) for name, view in views.items()}
    # Half of a task's memory is for the blocks that it gets and gives.
    order = _Order(model, list(model.inputs), options, specs_of(views), memory_for(pipeline) // 2)
    job, handle = order.job, delayed(order, traverse=False)

    def results(schedule: Schedule) -> dict[str, Any]:
        number = next(at for at, each in enumerate(job.schedules) if each is schedule)
        return _outputs(handle, number, schedule, inputs, order.memory)

    for measured, schedule in zip(job.measured, job.measuring, strict=True):
        inputs[measured.key] = _bounds(results(schedule)[measured.key], measured)
    outputs = results(job.schedule)
    for schedule in job.checking:
        checked = _task(require_true)(results(schedule))
        outputs = {
            key: each.map_blocks(_once, checked, meta=meta_from_array(each)) for key, each in outputs.items()
        }
    return TiledOutputs(outputs if is_batch else pipeline.unbatched(outputs), job)


def _once(block: np.ndarray, _done: None) -> np.ndarray:
    return block


def _stand_in(name: str, given: Any) -> Any:
    """Of the same shape, with no memory behind it."""
    given = da.asarray(given)
    if np.isnan(given.shape).any():
        raise InputError(f"The shape of {name} is not known. Call compute_chunk_sizes() on it first.")
    return np.broadcast_to(np.zeros((), given.dtype), given.shape)


def _arranged(pipeline: Pipeline, name: str, array: Any, view: LazyArray) -> Any:
    """As `opened` has made its `view`."""
    if name == pipeline.supplied.image:
        added, order = to_canonical(pipeline.decoder(name).layout.of(array.shape))
        array = array[(None,) * added].transpose(order)
    array = array.reshape(view.shape)
    if array.dtype == view.dtype:
        return array
    return array.map_blocks(
        cast,
        pipeline.inputs[name].dtype,
        name,
        dtype=view.dtype,
        meta=np.empty((0,) * array.ndim, view.dtype),
    )


def _outputs(
    handle: Any, number: int, schedule: Schedule, inputs: Mapping[str, Any], memory: int
) -> dict[str, Any]:
    arrays: dict[Tensor, Any] = {
        tensor: inputs[key] for key, tensor in schedule.inputs.items() if key in inputs
    }
    for place, step in enumerate(schedule.steps):
        if isinstance(step, Whole):
            made = _task(_whole)(handle, number, place, *(arrays[each] for each in step.wholes))
            arrays |= {each: _lazy(made[at], schedule, each) for at, each in enumerate(step.results)}
        else:
            arrays |= _pass(handle, (number, place), step, schedule, arrays, memory)
    return {key: arrays[tensor] for key, tensor in schedule.outputs.items()}


def _lazy(made: Any, schedule: Schedule, tensor: Tensor) -> Any:
    shape = tuple(length if isinstance(length, int) else np.nan for length in lengths(tensor))
    return da.from_delayed(made, shape, schedule.cutter.numpy_dtype(tensor))


def _whole(order: _Order, number: int, place: int, *given: np.ndarray) -> list[np.ndarray]:
    step = order.step(number, place)
    return list(step.run(dict(zip(step.wholes, given, strict=True))).values())


def _pass(
    handle: Any,
    address: tuple[int, int],
    step: Pass,
    schedule: Schedule,
    arrays: Mapping[Tensor, Any],
    memory: int,
) -> dict[Tensor, Any]:
    counts = _counts(step, arrays, memory)
    wholes = list(dict.fromkeys(each for stage in step.flow.sources for each in stage.wholes))
    whole = {each: arrays[each].rechunk(-1).to_delayed().item() for each in wholes}
    tiles = {}
    for tile in product(*map(range, counts)):
        wanted = regions(step.flow, counts, tile)
        read: dict[Tensor, Ranges] = {}
        for stage, extent in extents(step.flow, wanted).items():
            if isinstance(stage, Lookup) and stage.tensor not in whole:
                read[stage.tensor] = hull(read.get(stage.tensor), extent)
        places = [step.flow.wholes.index(each) for each in (*whole, *read)]
        blocks = [*whole.values(), *(arrays[each][slices_of(region)] for each, region in read.items())]
        held = [*(None for _ in whole), *read.values()]
        tiles[tile] = wanted, _task(_tile)(handle, address, _task(tuple)((wanted, places, held)), *blocks)
    results = {}
    for at, root in enumerate(step.roots):
        parts = {
            tile: (wanted[at], made[at]) for tile, (wanted, made) in tiles.items() if size_of(wanted[at])
        }
        if root.axes:
            total = _task(_total)(handle, address, at, *(made for _, made in parts.values()))
            results[root.result] = _lazy(total, schedule, root.result)
        else:
            results[root.result] = _joined(list(parts.values()), schedule.cutter.numpy_dtype(root.result))
    return results


def _counts(step: Pass, arrays: Mapping[Tensor, Any], memory: int) -> tuple[int, ...]:
    """A tile for each chunk of the input, and more where those would be too large."""
    stored = [stage for stage in step.flow.sources if isinstance(stage, Lookup)]
    counts = list(step.layout.counts)
    for stage in stored:
        for direction, axis in enumerate(stage.axes):
            counts[direction] = max(
                counts[direction], 1 if axis is None else arrays[stage.tensor].numblocks[axis]
            )
    size = sum(prod(stage.shape) * stage.dtype.size for stage in (*stored, *step.flow.roots))
    counts[0] = max(counts[0], -(-2 * size // (memory * prod(counts[1:]))))
    spans = [
        [stage.shape[axis] for stage in step.flow.roots if (axis := stage.axes[at]) is not None]
        for at in range(len(counts))
    ]
    return tuple(min(count, max(each, default=1)) for count, each in zip(counts, spans, strict=True))


def _tile(order: _Order, address: tuple[int, int], plan: tuple[Any, ...], *blocks: np.ndarray) -> list[Any]:
    """For each root its block, or for one that reduces, what it has found and where that goes."""
    step, (wanted, places, held) = order.step(*address), plan
    tensors = step.flow.wholes
    arrays = {
        tensors[at]: block if region is None else _Part(block, region)
        for at, block, region in zip(places, blocks, held, strict=True)
    }
    results: list[Any] = [
        [] if root.axes else _Part(np.empty(shape_of(region), stage.dtype.as_numpy_dtype), region)
        for root, stage, region in zip(step.roots, step.flow.roots, wanted, strict=True)
    ]
    for at, _, index, values in step.parts(wanted, arrays):
        if step.roots[at].axes:
            results[at].append((index, values))
        else:
            results[at][index][...] = values
    return [each.block if isinstance(each, _Part) else each for each in results]


def _total(
    order: _Order, address: tuple[int, int], at: int, *found: Sequence[tuple[Any, np.ndarray]]
) -> np.ndarray:
    step: Pass = order.step(*address)
    total = step.gatherer(at)
    for index, values in (each for parts in found for each in parts):
        total[index] = values
    return total.value()


def _joined(parts: list[tuple[Ranges, Any]], dtype: Any, axis: int = 0) -> Any:
    """The blocks of a grid."""
    if len(parts) == 1:
        return da.from_delayed(parts[0][1], shape_of(parts[0][0]), dtype)
    ranges = sorted({region[axis] for region, _ in parts})
    return da.concatenate(
        [_joined([p for p in parts if p[0][axis] == each], dtype, axis + 1) for each in ranges], axis
    )


class _Part:
    """A block that is sliced by its place in the whole."""

    def __init__(self, block: np.ndarray, region: Ranges) -> None:
        self.block, self._region = block, region

    def __getitem__(self, index: tuple[slice, ...]) -> np.ndarray:
        pairs = list(zip(index, self._region, strict=True))
        if any(each.start < start or each.stop > stop for each, (start, stop) in pairs):
            raise InputError(
                "A worker has planned other tiles than the client. Give all the same packages and settings."
            )
        return self.block[tuple(slice(each.start - start, each.stop - start) for each, (start, _) in pairs)]


def _bounds(values: Any, measured: Measured) -> Any:
    """Sample by sample, as each has percentiles of its own."""
    step, found = measured.step, []
    for sample in (values[at : at + 1] for at in range(values.shape[0])):
        blocks = sample.rechunk({-1: -1}).to_delayed().ravel().tolist()
        high = _summed([_task(ranks.high_counts)(each) for each in blocks])
        highs = _task(ranks.highs_of)(high, delayed(step, traverse=False))
        low = _summed([_task(ranks.low_counts)(each, highs) for each in blocks])
        both = _task(ranks.bounds)(high, low, delayed(step, traverse=False))
        found.append(da.from_delayed(both, (2, 1, values.shape[-1]), np.float32))
    return da.concatenate(found, 1)


def _summed(parts: list[Any]) -> Any:
    """In a tree, so that few are held at once."""
    return parts[0] if len(parts) == 1 else _summed(parts[::2]) + _summed(parts[1::2])
