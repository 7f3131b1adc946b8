"""The stages that lead to some large tensors, each after those that it reads."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterable
from fractions import Fraction
from typing import Any

import numpy as np

from jupyter_varshape.analysis.geometry.tracks import folded
from jupyter_varshape.rules.maps import Resampled
from jupyter_varshape.rules.tensor import Tensor
from jupyter_varshape.runtime.loaded import LoadedGraph
from jupyter_varshape.tiling.cuts import (
    CutTensor,
    Cutter,
    Inflow,
    is_plain,
    lengths,
    origin_of,
)
from jupyter_varshape.tiling.moves import Move
from jupyter_varshape.tiling.pieces import Piece, Scales, scaled, slides_bare, unscaled
from jupyter_varshape.tiling.resampling import Resampling
from jupyter_varshape.tiling.stages import Lookup, Stage


class Flow:
    """Tensors that `is_stored` are read, and not computed. So are those that cannot be computed in parts."""

    def __init__(
        self,
        cutter: Cutter,
        roots: Iterable[CutTensor],
        is_stored: Callable[[Tensor], bool],
        fixed: Container[str],
        loaded: LoadedGraph,
        constant: Callable[[Tensor], np.ndarray],
    ) -> None:
        self._cutter, self._is_stored = cutter, is_stored
        roots = list(roots)
        order: dict[CutTensor, None] = {}
        for root in roots:
            folded(self._computed(root), order, self._operands, lambda _: None)
        boundaries = self._boundaries(roots, list(order))
        stages: dict[CutTensor, Stage] = {}
        for cut in order:
            if cut in boundaries:
                kind: Any = self._kind(cut)
                if kind is Piece:
                    stages[cut] = Piece(cutter, cut, boundaries, fixed, loaded)
                elif kind is Lookup:
                    stages[cut] = Lookup(*cut, cutter.dtype(cut[0]))
                else:
                    stages[cut] = kind(cutter, *cut, constant)
        self.roots = [stages[self._computed(root)] for root in roots]
        self.sources: dict[Stage, list[Stage]] = {}
        read = {stage: [stages[self._computed(each)] for each in stage.operands] for stage in stages.values()}
        for stage in self.roots:
            folded(stage, self.sources, read.__getitem__, read.__getitem__)

    @property
    def wholes(self) -> list[Tensor]:
        """What has to be there before it starts."""
        stored = [stage.tensor for stage in self.sources if isinstance(stage, Lookup)]
        return [*stored, *(each for stage in self.sources for each in stage.wholes)]

    def _is_read(self, cut: CutTensor) -> bool:
        tensor, cuts = cut
        is_there = tensor in self._cutter.inputs or (is_plain(cuts) and self._is_stored(tensor))
        return is_there or not self._cutter.works(cut)

    def _computed(self, cut: CutTensor) -> CutTensor:
        """With the cuts that it will really have. What is wanted is then cropped from a larger part."""
        tensor, cuts = cut
        return cut if self._is_stored(tensor) else (tensor, self._cutter.usable(tensor, cuts) or cuts)

    def _inflows(self, cut: CutTensor) -> list[Inflow]:
        return (
            []
            if self._is_read(cut)
            else [inflow for inflow in self._cutter.inflows(cut) or () if any(inflow.cuts)]
        )

    def _operands(self, cut: CutTensor) -> list[CutTensor]:
        return [self._computed((inflow.tensor, inflow.cuts)) for inflow in self._inflows(cut)]

    def _kind(self, cut: CutTensor) -> type[Stage]:
        if self._is_read(cut):
            return Lookup
        tensor, inflows = cut[0], self._cutter.inflows(cut) or []
        if self._cutter.must_be_moved(tensor, inflows):
            return Move
        resizes = (
            inflow
            for inflow in inflows
            if not inflow.is_aligned and any(isinstance(m, Resampled) for m in inflow.maps)
        )
        return Resampling if any(not _scales_exactly(tensor, inflow) for inflow in resizes) else Piece

    def _boundaries(self, roots: list[CutTensor], order: list[CutTensor]) -> set[CutTensor]:
        """A tensor is part of the piece that reads it, if that is one piece, and in one way."""
        found = {self._computed(root) for root in roots}
        readers: dict[CutTensor, set[tuple[CutTensor, Scales]]] = {cut: set() for cut in order}
        for cut in reversed(order):
            is_piece, inflows = self._kind(cut) is Piece, self._inflows(cut)
            overshoots = any(not inflow.is_aligned and not slides_bare(cut[0], inflow) for inflow in inflows)
            if not is_piece or overshoots or (len(readers[cut]) > 1 and is_plain(cut[1])):
                found.add(cut)
            own = {(cut, unscaled(cut[1]))} if cut in found else readers[cut]
            for inflow in inflows:
                wanted = inflow.tensor, inflow.cuts
                source = self._computed(wanted)
                if not is_piece or not inflow.is_aligned or source != wanted:
                    found |= {source, wanted}
                readers[source] |= {(piece, scaled(scales, inflow)) for piece, scales in own}
        return found


def _scales_exactly(tensor: Tensor, inflow: Inflow) -> bool:
    """By a power of two, where the kernel's floats do not round, and treat a part as they do the whole."""
    for along, old, new in zip(inflow.maps, lengths(inflow.tensor), lengths(tensor), strict=True):
        if isinstance(along, Resampled):
            ratio = Fraction(old, new)
            if along.convention == "corners" or (ratio.numerator * ratio.denominator).bit_count() > 1:
                return False
    return len(origin_of(tensor).operands) == 2  # any further ones say by how much
