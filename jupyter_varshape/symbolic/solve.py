"""The exact set of sizes at which conditions in one symbol hold."""

from collections.abc import Sequence
from math import inf, lcm

import numpy as np

from jupyter_varshape.symbolic.conditions import Condition
from jupyter_varshape.symbolic.evaluate import Program, holds_over, substitute_all
from jupyter_varshape.symbolic.expr import Expr, linear, symbol
from jupyter_varshape.symbolic.periods import trends
from jupyter_varshape.symbolic.sizeset import SizeSet

MAX_PATTERN = 1 << 21
SCAN_WITHOUT_PERIOD = 1 << 14


def solve(axis: Expr, conditions: Sequence[Condition]) -> SizeSet:
    low, high, rest = _split_bounds(axis, conditions)
    found = trends(rest)
    periodic = [trend for trend in found if trend is not None]
    start = max((trend.start for trend in periodic), default=0)
    period = lcm(*(trend.period for trend in periodic))
    if len(periodic) == len(found) and start + period <= MAX_PATTERN:
        return SizeSet(holds_over(rest, {axis: np.arange(start + period)}), period, low, high)
    high = min(high, ceiling(axis, rest))
    end = int(high) if high <= MAX_PATTERN else SCAN_WITHOUT_PERIOD
    program = Program(rest, [axis])
    pattern = holds_over(rest, {axis: np.arange(end + 1)})
    return SizeSet(pattern, None, low, high, test=lambda size: all(program.at(size)))


def _split_bounds(axis: Expr, conditions: Sequence[Condition]) -> tuple[int, float, list[Condition]]:
    low, high, rest = 1, inf, []
    for condition in conditions:
        constant, terms = linear(condition.args[0]) if condition.op in ("ge", "eq") else (0, {})
        if terms == {axis: 1}:
            low = max(low, -constant)
            high = min(high, -constant) if condition.op == "eq" else high
        elif terms == {axis: -1}:
            high = min(high, constant)
        else:
            rest.append(condition)
    return low, high, rest


def ceiling(axis: Expr, conditions: Sequence[Condition], lows: dict[Expr, int] | None = None) -> float:
    """A size beyond which the conditions provably fail, when the other axes are at least `lows`."""

    def fails_from(size: int) -> bool:
        raised = {each: symbol(each.args[0], low=low) for each, low in {**(lows or {}), axis: size}.items()}
        return any(truth is False for truth in substitute_all(conditions, raised))

    if not fails_from(MAX_PATTERN):
        return inf
    return next(1 << power for power in range(MAX_PATTERN.bit_length()) if fails_from(1 << power))
