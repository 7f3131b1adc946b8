"""`buckets=K`: the plan for a model and its data, and what it means for each sample."""

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache

from jupyter_varshape.errors import InputError
from jupyter_varshape.pipeline.inputs import ShapeKey
from jupyter_varshape.pipeline.pipeline import Pipeline
from jupyter_varshape.pipeline.prepare.fitting import Fit
from jupyter_varshape.pipeline.running.buckets import Size, plan_buckets
from jupyter_varshape.symbolic.expr import Expr

_FITS_KEPT = 4096


class Bucketing:
    def __init__(self, pipeline: Pipeline, count: int, census: Mapping[ShapeKey, int]) -> None:
        self._analysis, self._inputs, self._fitter = (
            pipeline.analysis,
            pipeline.inputs,
            pipeline.fitter("pad"),
        )
        batch_axes = self._inputs.symbols_on("N")
        self._axes = [axis for axis in self._fitter.axes if axis not in batch_axes]
        if not 1 <= len(self._axes) <= 2:
            raise InputError(
                f"buckets= needs one or two ? axes besides the batch, but the model has {len(self._axes)}. "
                "Declare them as in (N, H?, W?, C)."
            )
        sizes: Counter[Size] = Counter()
        for shapes, samples in census.items():
            sizes[self._size(shapes)] += samples
        self._region = self._analysis.region.fix(dict.fromkeys(batch_axes & self._inputs.places.keys(), 1))
        self.plan = plan_buckets(sizes, count, self._round_up, axes=len(self._axes))
        self.fit = lru_cache(_FITS_KEPT)(self._fit)

    def _size(self, key: ShapeKey) -> Size:
        shapes = dict(zip(self._inputs, key, strict=True))
        first, second, *_ = (
            *(max(shapes[name][at] for name, at in self._inputs.places[axis]) for axis in self._axes),
            1,
        )
        return first, second

    def _point(self, size: Size) -> dict[Expr, int]:
        return dict(zip(self._axes, size, strict=False))

    def _round_up(self, height: int, width: int) -> Size | None:
        if not (found := self._region.nearest(self._point((height, width)), "up")):
            return None
        first, second, *_ = *(found[axis] for axis in self._axes), 1
        return first, second

    def _fit(self, key: ShapeKey) -> Fit | None:
        """None for shapes that no bucket holds, or that padding cannot mend."""
        bucket, alone = self.plan.bucket_for(*self._size(key)), self._fitter.of_numbers(key)
        if not bucket or alone.refusal:
            return None
        fit = self._fitter.to(self._inputs.sizes_in(alone.given) | self._point(bucket), alone.given)
        if self._analysis.refusal(fit.fed):
            return None
        return alone if tuple(map(tuple, fit.fed.values())) == key else fit
