"""What is given for a model's inputs, as arrays with a batch axis that are read by region."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from jupyter_varshape.data.in_memory import PATH_TYPES
from jupyter_varshape.data.layout import CANONICAL
from jupyter_varshape.data.lazy import UNNAMED, LazyArray
from jupyter_varshape.data.readers.arrays import lazy_view
from jupyter_varshape.errors import InputError
from jupyter_varshape.paths import locate
from jupyter_varshape.pipeline.pipeline import Pipeline
from jupyter_varshape.pipeline.prepare.dtypes import cast


def opened(
    pipeline: Pipeline, named: Mapping[str, Any], files: ExitStack
) -> tuple[dict[str, LazyArray], bool]:
    """An image is (N, H, W, C). With whether they came as a batch."""
    sources, is_single, is_batch = {}, False, False
    for name, given in named.items():
        port, decoder = pipeline.inputs[name], pipeline.decoder(name)
        if port.dtype != "string" and isinstance(given, (*PATH_TYPES, bytes, Image.Image)):
            values = files.enter_context(
                decoder.open(locate(given) if isinstance(given, PATH_TYPES) else given)
            )
        elif name == pipeline.supplied.image:
            pipeline.require_raw(given)
            values = lazy_view(_sliceable(given))
            values = values.named(decoder.layout.of(values.shape))
        else:
            values = lazy_view(_sliceable(given))
        if name == pipeline.supplied.image:
            lacks_batch, values = "N" not in values.axes, values.arranged(CANONICAL)
        elif lacks_batch := port.batch_axis is not None and values.ndim == len(port.roles) - 1:
            order: list[int | None] = list(range(values.ndim))
            order.insert(port.batch_axis or 0, None)
            values = values.reordered(order, UNNAMED * len(order))
        is_single, is_batch = (
            is_single or lacks_batch,
            is_batch or (not lacks_batch and port.batch_axis is not None),
        )
        sources[name] = in_its_dtype(pipeline, name, values)
    return sources, is_batch or not is_single


def in_its_dtype(pipeline: Pipeline, name: str, values: LazyArray) -> LazyArray:
    """A graph cannot refuse a value that its input would not hold, so each region is cast as it is read."""
    dtype, is_stepped = pipeline.inputs[name].dtype, pipeline.steps and name == pipeline.supplied.main
    if dtype != "string" and (
        np.can_cast(values.dtype, dtype) or (is_stepped and "float" in dtype + values.dtype.name)
    ):
        return values
    return replace(
        values,
        dtype=cast(np.empty(0, values.dtype), dtype, name).dtype,
        read=lambda box: cast(values.read(box), dtype, name),
        peak_bytes=lambda shape: 2 * values.peak_bytes(shape),
    )


def _sliceable(given: Any) -> Any:
    if isinstance(getattr(given, "dtype", None), np.dtype) and given.shape:
        return given
    try:
        return np.asarray(given)
    except ValueError:
        raise InputError(
            "Items of different sizes do not make one array. Give them one at a time, or to model.run."
        ) from None
