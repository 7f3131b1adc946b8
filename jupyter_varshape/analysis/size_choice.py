"""The accepted size to pad or resize to. One search runs on NumPy for an answer, and as ops in an export."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial, reduce
from math import inf
from operator import and_
from typing import Any, NamedTuple

import numpy as np

from jupyter_varshape.symbolic.evaluate import Program
from jupyter_varshape.symbolic.expr import Dim, Expr, ceil_div, maximum
from jupyter_varshape.symbolic.region import Region
from jupyter_varshape.symbolic.sizeset import SizeSet

_FARTHEST = 1 << 14
# Axes that constrain each other are searched on a grid of about this many points.
_GRID_POINTS = 1 << 18


def _least(costs: Any, count: int) -> Any:
    """Their indices, the first among equals first."""
    return np.argsort(costs, kind="stable")[:count] if count > 1 else costs.argmin(keepdims=True)


class ArrayOps(NamedTuple):
    """NumPy's, unless others are given. The search rounds only in + - * /, so all libraries agree."""

    evaluate: Callable[..., list[Any]] = lambda roots, at: Program(roots, list(at)).over(*at.values())
    least: Callable[..., Any] = _least
    reals: Callable[..., Any] = partial(np.asarray, dtype=np.float32)
    integers: Callable[..., Any] = partial(np.asarray, dtype=np.int64)
    arange: Callable[..., Any] = np.arange
    concatenate: Callable[..., Any] = np.concatenate
    take: Callable[..., Any] = np.take
    where: Callable[..., Any] = np.where
    maximum: Callable[..., Any] = np.maximum
    minimum: Callable[..., Any] = np.minimum


def choose_size(
    region: Region, axes: Iterable[Expr], given: Mapping[Expr, Any], grow: bool, ops: ArrayOps
) -> dict[Expr, Any]:
    """`given`, with `axes` moved to where the region's conditions hold, if the search finds such a place.

    With `grow`, it is the closest at which no axis shrinks. Otherwise the axes are first scaled together into
    their bounds, and then each changes by as small a factor as can be, which keeps the aspect ratio best.
    """
    chosen, sets = dict(given), {axis: region.alone(axis) for axis in sorted(axes, key=str)}
    if not all(sets.values()):
        return chosen
    wanted = {axis: ops.maximum(given[axis], 1) for axis in sets}
    wanted = wanted if grow else _scaled_into_bounds(wanted, sets, ops)
    for tied in dict.fromkeys(frozenset(region.tied_to(axis)) for axis in sets):
        group = {axis: wanted[axis] for axis in sets if axis in tied}
        first = next(iter(group))
        if grow and len(tied) == 1 and (formula := _rounded_up(first, sets[first])) is not None:
            (chosen[first],) = ops.evaluate([formula], given)
        else:
            chosen |= _search(region, group, given, grow, ops)
    return chosen


def _search(
    region: Region, wanted: Mapping[Expr, Any], given: Mapping[Expr, Any], grow: bool, ops: ArrayOps
) -> dict[Expr, Any]:
    """Tied axes are tried near their own sizes, the largest's and far away, and then round the best."""
    conditions = [each for each in region.conditions if not each.symbols.isdisjoint(wanted)]
    side = int(_GRID_POINTS ** (1 / len(wanted))) if len(wanted) > 1 else 1
    count = max(side // 4, 1)

    def costs(points: Mapping[Expr, Any], aims: Mapping[Expr, Any]) -> Any:
        decided = [each for each in conditions if each.symbols & wanted.keys() <= points.keys()]
        tests = [points[axis] >= (given[axis] if grow else 1) for axis in points]
        total = 0
        for axis, sizes in points.items():
            gap, scale = (
                ops.reals(sizes - aims[axis]),
                ops.reals(ops.maximum(sizes, 1)) * ops.reals(aims[axis]),
            )
            total += gap * gap if grow else gap * gap / scale
        return ops.where(reduce(and_, tests + ops.evaluate(decided, {**given, **points})), total, inf)

    def near(axis: Expr, aim: Any, count: int) -> Any:
        reach = min(max(len(region.alone(axis).pattern), 1024 * bool(region.joint)) * count, _FARTHEST)
        nearby = aim + ops.arange(-reach, reach + 2)
        sizes = ops.concatenate([nearby, _spread(region.alone(axis), 2)])
        return ops.take(sizes, ops.least(costs({axis: sizes}, {axis: aim}), count))

    def best(lines: Iterable[Sequence[Any]]) -> dict[Expr, Any]:
        cells = ops.arange(side ** len(wanted))
        points = {
            axis: ops.take(ops.concatenate(line), cells // side**at % min(side, 4 * count))
            for at, (axis, line) in enumerate(zip(wanted, lines, strict=True))
        }
        winner = ops.least(total := costs(points, wanted), 1)[0]
        return {axis: ops.where(total[winner] < inf, points[axis][winner], given[axis]) for axis in wanted}

    own = {axis: near(axis, aim, count) for axis, aim in wanted.items()}
    if len(wanted) == 1:
        return best([sizes] for sizes in own.values())
    largest = reduce(ops.maximum, wanted.values())
    found = best([near(a, largest, count), own[a], _spread(region.alone(a), 2 * count)] for a in wanted)
    return best([near(axis, found[axis], 3 * count), own[axis]] for axis in wanted)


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
    wanted: Mapping[Expr, Any], sets: Mapping[Expr, SizeSet], ops: ArrayOps
) -> dict[Expr, Any]:
    reals = {axis: ops.reals(size) for axis, size in wanted.items()}
    growths = [ops.reals(sets[axis].above(1) or 1) / size for axis, size in reals.items()]
    bounded = {axis: sizes for axis, sizes in sets.items() if not sizes.endless and not sizes.exact_up_to}
    limits = [ops.reals(sizes.below(inf) or 1) / reals[axis] for axis, sizes in bounded.items()]
    scale = reduce(ops.minimum, limits, reduce(ops.maximum, growths, ops.reals(1)))
    return {axis: ops.maximum(ops.integers(size * scale + 0.5), 1) for axis, size in reals.items()}


def _spread(sizes: SizeSet, count: int) -> list[int]:
    """Members from the first on, further apart as they grow."""
    first = sizes.above(1) or 1
    members = sizes.between(first, first + _FARTHEST)
    return list(map(int, members[np.geomspace(1, len(members), count).round().astype(int) - 1]))
