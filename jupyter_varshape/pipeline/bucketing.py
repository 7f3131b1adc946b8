"""`buckets=K`: the plan for a model and its data, and what it means for each sample."""

from collections import Counter
from collections.abc import Mapping
from functools import lru_cache

from jupyter_varshape.errors import InputError
from jupyter_varshape.pipeline.buckets import Size, plan_buckets
from jupyter_varshape.pipeline.feeder import Feeder, Plan, ShapeKey
from jupyter_varshape.symbolic.expr import Expr

_PLANS_KEPT = 4096


class Bucketing:
    def __init__(self, feeder: Feeder, count: int, census: Mapping[ShapeKey, int]) -> None:
        contract = feeder.contract
        self._feeder, self._fitter = feeder, feeder.fitter("pad")
        batch_axes = contract.symbols_on("N")
        self._axes = [axis for axis in self._fitter.axes if axis not in batch_axes]
        if not 1 <= len(self._axes) <= 2:
            raise InputError(
                f"buckets= needs one or two ? axes besides the batch, but the model has {len(self._axes)}. "
                "Declare them as in (N, H?, W?, C)."
            )
        sizes: Counter[Size] = Counter()
        for shapes, samples in census.items():
            sizes[self._size(shapes)] += samples
        self._region = contract.region.fix(dict.fromkeys(batch_axes & contract.places.keys(), 1))
        self.plan = plan_buckets(sizes, count, self._round_up, axes=len(self._axes))
        self.plan_for = lru_cache(_PLANS_KEPT)(self._plan_for)

    def _size(self, key: ShapeKey) -> Size:
        contract = self._feeder.contract
        shapes = dict(zip(contract.inputs, key, strict=True))
        first, second, *_ = (
            *(max(shapes[name][at] for name, at in contract.places[axis]) for axis in self._axes),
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

    def _plan_for(self, key: ShapeKey) -> Plan | None:
        """None for shapes that no bucket holds, or that padding cannot mend."""
        feeder, contract = self._feeder, self._feeder.contract
        bucket = self.plan.bucket_for(*self._size(key))
        if not bucket or feeder.plan(key, "pad").refusal:
            return None
        shapes = dict(zip(contract.inputs, key, strict=True))
        fed = self._fitter.shapes_at(contract.values(shapes) | self._point(bucket), shapes)
        return None if contract.refusal(fed) else feeder.plan_for(self._fitter, shapes, fed)
