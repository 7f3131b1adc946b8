"""The most memory that a call of a graph adds to the process, weights aside, for any sizes of its inputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jupyter_varshape.analysis.memory.lifetimes import lifetimes
from jupyter_varshape.analysis.memory.onednn import onednn_is_on
from jupyter_varshape.analysis.memory.pool import held_by_pool
from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.symbolic.evaluate import Program
from jupyter_varshape.symbolic.expr import Expr
from jupyter_varshape.symbolic.terms import by_age, symbols_of

_MARGIN = 1.08  # for the order in which threads come to ops, and for what malloc holds back
_LARGE_CALL = 512 << 20


class Peak(NamedTuple):
    bytes: int  # of the tensors whose sizes are known
    at: str | None  # the node, or the layer
    unknown_at: str | None  # the first one that makes a tensor of unknown size


class PeakFormula:
    """From a walk with symbols, or with numbers. It never falls as a size grows."""

    def __init__(self, walk: Walk, onednn: bool | None = None) -> None:
        self._onednn = onednn_is_on() if onednn is None else onednn
        self._batch, self._inputs = walk.facts.batch, len(walk.graph.inputs)
        events = lifetimes(walk, self._onednn)
        self._buffers = [buffer for buffer, _ in events]
        self.unknown_at = next((buffer.node for buffer in self._buffers if buffer.size is None), None)
        places = {size: place for place, size in enumerate({buffer.size or 0: 0 for buffer in self._buffers})}
        self._axes = sorted(symbols_of(*places), key=by_age)
        self._program = Program(places, self._axes)
        self._places = np.array([places[buffer.size or 0] for buffer in self._buffers], int)
        self._signs = np.array([1 if is_made else -1 for _, is_made in events])

    def at(self, sizes: Mapping[Expr, int]) -> Peak:
        changes = self._changes(sizes)
        if not changes.any():
            return Peak(0, None, self.unknown_at)
        in_use = changes.cumsum()
        first = last = int(in_use.argmax())
        while first and changes[first - 1] >= 0:
            first -= 1
        largest = self._buffers[first + int(changes[first : last + 1].argmax())]
        held = self._held_by_pool(in_use[last]) if self._onednn else in_use[last]
        # On its way into a tensor an array is copied twice, and the first copy outlasts the call.
        total = _MARGIN * held + changes[: self._inputs].sum()
        return Peak(round(total), largest.node, self.unknown_at)

    def _changes(self, sizes: Mapping[Expr, int]) -> np.ndarray:
        """The bytes that each event takes, or gives back."""
        amounts = np.array(self._program.at(*[sizes[axis] for axis in self._axes]), float)
        return np.maximum(amounts, 0)[self._places] * self._signs  # type: ignore[no-any-return]

    @cached_property
    def _held_by_pool(self) -> Callable[[float], float]:
        """For buffers in the proportions that they have in a large call."""
        for length in (1 << power for power in range(31)):
            changes = self._changes({axis: 1 if axis in self._batch else length for axis in self._axes})
            if (in_use := changes.cumsum().max()) >= _LARGE_CALL:
                break
        return held_by_pool(self._buffers, changes / max(in_use, 1))
