"""What a batch is predicted to cost, in the time of one multiply-add."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jupyter_varshape.analysis.analysis import Analysis
from jupyter_varshape.rules.origin import LoopResult
from jupyter_varshape.rules.tensor import DATA
from jupyter_varshape.symbolic.evaluate import Program, substitute_all
from jupyter_varshape.symbolic.expr import Dim, Expr, product
from jupyter_varshape.symbolic.terms import symbols_of

# Rough, and from a CPU that does 100 multiply-adds a nanosecond. They decide the speed, and never a result.
_PER_CALL = 10_000_000
_PER_OP = 400_000
_PER_WEIGHT = 15  # a call reads each from memory, however small its input
_PER_ELEMENT = 8
_TRACE_PER_NODE = 25_000_000
_TRACE = 5_000_000_000


class Costs:
    """Sizes are of one item, in the order of `symbols`."""

    def __init__(self, analysis: Analysis, symbols: Sequence[Expr]) -> None:
        self._walk, self._symbols = analysis.walk, symbols
        self._single = dict.fromkeys(analysis.declared.batch, 1)
        self.of_trace = _TRACE + _TRACE_PER_NODE * len(analysis.graph.nodes)

    def of(self, sizes: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """For each row of `sizes`: what a call costs whatever its batch, and what each item adds."""
        call, item = (np.broadcast_to(each, len(sizes)) for each in self._program.over(*sizes.T))
        return call.astype(float), item.astype(float)

    @cached_property
    def _program(self) -> Program:
        return Program(self.formulas, self._symbols)

    @cached_property
    def formulas(self) -> tuple[Dim, Dim]:
        """Of a call and of an item."""
        walk, facts = self._walk, self._walk.facts
        call: Counter[tuple[Dim, ...]] = Counter({(): _PER_CALL})
        item = Counter(factors for each in facts.multiply_adds.values() for factors in each)
        for name, node in walk.graph.nodes.items():
            if not walk.is_fed(name):
                continue
            if isinstance(origin := (made := walk[name, 0]).origin, LoopResult) and node.bodies:
                call[origin.loop.trips,] += _PER_OP * len(node.bodies["body"][0].nodes)
            elif origin and origin.node is node and name not in facts.views:
                call[()] += _PER_OP
                item[made.shape or ()] += _PER_ELEMENT
            for operand in map(walk.__getitem__, node.inputs) if name in facts.multiply_adds else ():
                call[operand.shape or ()] += 0 if operand.depends & DATA else _PER_WEIGHT
        return self._total(call.items()), self._total(item.items())

    def _total(self, terms: Iterable[tuple[tuple[Dim, ...], int]]) -> Dim:
        """Less what the data decides."""
        known = {*self._symbols, *self._single}
        total: Dim = 0
        for factors, scale in terms:
            if scale and symbols_of(*factors) <= known:
                total += scale * product(substitute_all(factors, self._single))
        return total
