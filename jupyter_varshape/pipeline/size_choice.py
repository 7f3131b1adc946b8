"""The accepted size to pad or resize to, found by TensorFlow ops, so `run` and an export choose alike."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from math import inf
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from jupyter_varshape.pipeline.graph_formulas import all_hold, evaluate
from jupyter_varshape.symbolic.expr import Dim, Expr, ceil_div, maximum
from jupyter_varshape.symbolic.region import Region
from jupyter_varshape.symbolic.sizeset import SizeSet

_FARTHEST = 1 << 14
# Axes that constrain each other are searched on a grid of about this many points.
_GRID_POINTS = 1 << 17


def choose_size(
    region: Region, axes: Sequence[Expr], given: Mapping[Expr, Any], grow: bool
) -> dict[Expr, Any]:
    """`given`, with `axes` moved to where the region's conditions hold, if there is such a place.

    With `grow`, no axis shrinks and the least is added. Otherwise the axes are first scaled together into
    their bounds, and then each changes by as small a factor as can be, which keeps the aspect ratio best.
    """
    sizes = {axis: tf.cast(size, tf.int64) for axis, size in given.items()}
    sets = {axis: region.alone(axis) for axis in axes}
    if not axes or not all(sets.values()):
        return sizes
    is_plain = not any(each.symbols.intersection(axes) for each in region.joint)
    formulas = [_rounded_up(axis, sets[axis]) for axis in axes] if grow and is_plain else [None]
    if None not in formulas:
        return sizes | dict(zip(axes, evaluate(formulas, sizes), strict=True))
    wanted = {axis: tf.cast(tf.maximum(sizes[axis], 1), tf.float64) for axis in axes}
    if not grow:
        wanted = _scaled_into_bounds(wanted, sets)
    are_tied = any(len(condition.symbols.intersection(axes)) > 1 for condition in region.joint)
    count = round(_GRID_POINTS ** (1 / len(axes)) / 2) if are_tied else 1

    def cost(axis: Expr, candidates: tf.Tensor) -> tf.Tensor:
        change = tf.math.log(tf.cast(candidates, tf.float64) / wanted[axis])
        return tf.where(candidates >= sizes[axis], change, inf) if grow else change**2

    def shortlist(axis: Expr) -> tf.Tensor:
        own = [each for each in region.conditions if each.symbols.intersection(axes) == {axis}]
        reach = min(max(len(sets[axis].pattern), 1024 * (len(region.joint) > 0)) * count, _FARTHEST)
        nearby = tf.cast(wanted[axis], tf.int64) + tf.range(-reach, reach + 2, dtype=tf.int64)
        landmarks = _spread(sets[axis], 2 * count)
        candidates = tf.maximum(tf.concat([nearby, landmarks], 0), 1)
        costs = tf.where(all_hold(own, sizes | {axis: candidates}), cost(axis, candidates), inf)
        best = tf.gather(candidates, tf.math.top_k(-costs, count).indices)
        return tf.concat([best, landmarks], 0) if are_tied else best

    mesh = tf.meshgrid(*map(shortlist, axes), indexing="ij")
    points = {axis: tf.reshape(line, [-1]) for axis, line in zip(axes, mesh, strict=True)}
    total = tf.add_n([cost(axis, points[axis]) for axis in axes])
    total = tf.where(all_hold(region.conditions, sizes | points), total, inf)
    winner = tf.argmin(total)
    return sizes | {axis: tf.where(total[winner] < inf, points[axis][winner], sizes[axis]) for axis in axes}


def _rounded_up(axis: Expr, sizes: SizeSet) -> Dim | None:
    """The next size as a formula, which analysis can follow in an export. Most sets are regular runs."""
    first = sizes.above(1) or 1
    members = sizes.between(first, first + 3 * len(sizes.pattern))
    gap = next(iter(np.flatnonzero(np.diff(members) > 1)), None)
    last, period = (first, 1) if gap is None else (int(members[gap]), int(members[gap + 1]) - first)
    tried = np.arange(first, members[-1] + 1)
    if sizes.exact_up_to or not np.array_equal(members, tried[(tried - first) % period <= last - first]):
        return None
    start = first + period * maximum(ceil_div(axis - last, period), 0)
    return start if first == last else maximum(axis, start)


def _scaled_into_bounds(
    wanted: Mapping[Expr, tf.Tensor], sets: Mapping[Expr, SizeSet]
) -> dict[Expr, tf.Tensor]:
    growths = [(sets[axis].above(1) or 1) / size for axis, size in wanted.items()]
    bounded = {axis: sizes for axis, sizes in sets.items() if not sizes.endless and not sizes.exact_up_to}
    limits = [(sizes.below(inf) or 1) / wanted[axis] for axis, sizes in bounded.items()]
    scale = reduce(tf.minimum, limits, reduce(tf.maximum, growths, tf.constant(1, tf.float64)))
    return {axis: size * scale for axis, size in wanted.items()}


def _spread(sizes: SizeSet, count: int) -> NDArray[np.int64]:
    """Members from the first on, further apart as they grow."""
    first = sizes.above(1) or 1
    members = sizes.between(first, first + _FARTHEST)
    return np.unique(members[np.geomspace(1, len(members), count).round().astype(int) - 1]).astype(np.int64)
