"""How much of an output axis belongs to the input, when the input was padded at its far end."""

from __future__ import annotations

from collections.abc import Collection
from fractions import Fraction
from functools import lru_cache, partial
from math import ceil

import numpy as np

from jupyter_varshape.analysis.analysis import Analysis
from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import RULES, Result, Rule
from jupyter_varshape.rules.tensor import DATA, Tensor
from jupyter_varshape.symbolic.evaluate import Program, substitute
from jupyter_varshape.symbolic.expr import Dim, Expr, symbol

UNPADDED = symbol("unpadded length")

_FAR = 1 << 20
_SPAN = 1 << 12
_LONG_RUN = 720_720 << 10  # a multiple of every likely stride


class InputParts:
    """The lengths to keep, as formulas in a padded axis and UNPADDED.

    Mostly that is the formula at the unpadded size. A formula such as a U-Net's 16*(H//16) climbs in stairs,
    and means nothing between accepted sizes, so there the padding is taken off at the formula's slope. A
    stride that comes later would blur the stairs, so the graph is walked again with a symbol for each flight.
    """

    def __init__(self, analysis: Analysis, axes: Collection[Expr]) -> None:
        self._transposes = analysis.transposes
        self._whole: dict[Expr, Dim] = {axis: axis for axis in axes}
        self._part: dict[Expr, Dim] = dict.fromkeys(axes, UNPADDED)
        rules = {name: partial(self._without_stairs, rule) for name, rule in RULES.items()}
        self._walk = Walk(analysis.graph, analysis.declared.model_shapes(), rules=rules)

    def of(self, output: str, axis: int, length: Expr) -> Dim:
        """`length` is that of `axis` in `output`, in the user's layout."""
        shape = self._walk[self._walk.graph.outputs[output]].shape or ()
        at = self._transposes[output][axis] if output in self._transposes else axis
        plain = shape[at] if at < len(shape) else None
        if isinstance(plain, Expr) and self._is_followed(plain):
            # Where two branches must agree, the walks may have taken their formulas from different ones.
            gap = substitute(plain, self._whole) - length
            if all(substitute(gap, dict.fromkeys(length.symbols, k * _LONG_RUN)) == 0 for k in (1, 2)):
                return self._part_of(plain)
        return self._part_of(length)

    def _is_followed(self, length: Dim | None) -> bool:
        return isinstance(length, Expr) and len(length.symbols) == 1 and length.symbols <= self._whole.keys()

    def _part_of(self, length: Expr) -> Dim:
        (axis,) = length.symbols
        part: Dim = substitute(length, self._part)
        if slope := _slope_of_stairs(length):
            padding = self._whole[axis] - self._part[axis]
            part = substitute(length, self._whole) - padding * slope.numerator // slope.denominator
        return part

    def _without_stairs(self, rule: Rule, op: Op) -> Result:
        result = rule(op)
        if op.depends & DATA and isinstance(result, tuple):
            return tuple(map(self._named, result))
        if op.depends & DATA and isinstance(result, Tensor) and result.shape and result.opaque:
            return Tensor(tuple(map(self._named, result.shape)), result.depends, handle=result.handle)
        return result

    def _named(self, length: Dim) -> Dim:
        if not (isinstance(length, Expr) and self._is_followed(length) and _slope_of_stairs(length)):
            return length
        name = symbol(f"stairs {length.serial}")
        self._whole[name], self._part[name] = substitute(length, self._whole), self._part_of(length)
        return name


@lru_cache(1024)
def _slope_of_stairs(length: Expr) -> Fraction | None:
    """None if the formula climbs as evenly as whole numbers can."""
    program = Program([length], list(length.symbols))
    rise = program.at(_FAR + _LONG_RUN)[0] - program.at(_FAR)[0]
    slope = Fraction(rise, _LONG_RUN).limit_denominator(_SPAN)
    tallest_stair = np.diff(program.over(np.arange(_FAR, _FAR + _SPAN))[0]).max()
    return slope if tallest_stair > ceil(slope) else None
