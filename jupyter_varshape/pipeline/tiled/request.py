"""`model.tiled`."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from jupyter_varshape.analysis.memory.budget import budget
from jupyter_varshape.data.arguments import require_flag
from jupyter_varshape.data.readers.stored import MAX_PIXELS
from jupyter_varshape.errors import InputError
from jupyter_varshape.paths import locate
from jupyter_varshape.pipeline.pipeline import Pipeline
from jupyter_varshape.pipeline.results import Outputs
from jupyter_varshape.pipeline.tiled.destinations import Destinations
from jupyter_varshape.pipeline.tiled.local import carried_out
from jupyter_varshape.pipeline.tiled.sources import opened
from jupyter_varshape.pipeline.tiled.tiler import memory_for

_BYTES_TO_DECODE = 8  # for each pixel of a file that cannot be read by region


def _is_lazy(given: Any) -> bool:
    """xarray's arrays have the method whether or not Dask is behind them."""
    return hasattr(given, "__dask_graph__") and given.__dask_graph__() is not None


def tiled(
    model: Any,
    source: Any,
    out: str | os.PathLike[str] | None,
    overwrite: bool,
    progress: bool,
    options: Mapping[str, Any],
) -> Outputs:
    """It takes the whole `model`, which Dask's workers get as a pickle."""
    require_flag("overwrite", overwrite)
    require_flag("progress", progress)
    options = {"max_pixels": max(MAX_PIXELS, budget(options.get("memory")) // _BYTES_TO_DECODE), **options}
    pipeline: Pipeline = model.pipeline.with_options(options).for_data(source)
    named = pipeline.supplied.named(source)
    if any(_is_lazy(each) for each in named.values()):
        if out is not None:
            raise InputError(
                "A Dask array gives Dask arrays. Leave out= out, and store them with dask.array.to_zarr."
            )
        from jupyter_varshape.pipeline.tiled.dask_arrays import lazily

        return lazily(model, options, named)
    with ExitStack() as stack:
        sources, is_batch = opened(pipeline, named, stack)
        files = None if out is None else Destinations(pipeline, locate(out), is_batch, overwrite)
        if files:
            files.require_apart_from(named.values())
        job = model.tiler.job(pipeline, sources, memory_for(pipeline), files)
        job = model.tiler.job_if_faster(pipeline, sources, job.plan.memory, files) or job
        outputs = carried_out(pipeline, job, sources, files, progress)
    if not (is_batch or files):
        outputs.update(pipeline.unbatched(outputs))
    return outputs
