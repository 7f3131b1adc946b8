"""What an op needs, by its axis maps, so that nothing past an item's true end reaches its true positions."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from jupyter_varshape.analysis.geometry.composing import Composition, lengths
from jupyter_varshape.graph.nodes import Node
from jupyter_varshape.rules.maps import (
    Across,
    AxisMap,
    Indexed,
    Picked,
    Placed,
    Reduced,
    Resampled,
    Same,
    Spread,
    Window,
)
from jupyter_varshape.rules.origin import Origin, Reading
from jupyter_varshape.rules.tensor import Shape, Tensor
from jupyter_varshape.symbolic.conditions import at_least, equal, equal_products
from jupyter_varshape.symbolic.evaluate import substitute_all
from jupyter_varshape.symbolic.expr import Dim, Expr, cancel, product
from jupyter_varshape.symbolic.terms import symbols_of

# For each way to read a whole axis, the filler that has no part in the result.
_NEUTRAL = {
    **dict.fromkeys(["sum", "contraction", "euclideannorm", "any", "cumsum"], "zeros"),
    **dict.fromkeys(["prod", "all", "cumprod"], "ones"),
    **dict.fromkeys(["max", "argmax", "softmax", "cumulativelogsumexp"], "lowest"),
    **dict.fromkeys(["min", "argmin"], "highest"),
    "mean": "uncounted",
}
_READS_WHOLE = "reads the whole of an axis whose length differs by item"
FROM_A_SIZE = "computes with a length that differs by item"
MOVES = "moves positions in a way that differs by item"
FILLERS = frozenset([*_NEUTRAL.values(), "value"])


class DeclinedError(Exception):
    def __init__(self, node: Node, deed: str) -> None:
        self.node, self.deed = node, deed


@dataclass
class Fill:
    """Along these axes, the operand is to have `filler` past each item's end.

    `windows` start elsewhere for each item, so the operand is to have their padding in it.
    """

    operand: int
    maps: Sequence[AxisMap]
    axes: Sequence[int]
    filler: str
    windows: dict[int, Window] = field(default_factory=dict)


@dataclass
class Copy:
    """The op only moves elements, and each item has its own moves."""

    operand: int
    maps: Sequence[AxisMap]


@dataclass
class Resize:
    """Each item has its own scale."""

    operand: int
    maps: Sequence[AxisMap]


@dataclass
class Trim:
    """The transpose of windows that start elsewhere for each item, which has its own margin to lose."""

    operand: int
    spreads: dict[int, Spread]


@dataclass
class Regroup:
    """An item's elements lie elsewhere in the new shape than a reshape would put them."""

    operand: int


@dataclass
class Close:
    """The parts of a concatenation, which begin at `starts`, have gaps between them."""

    axis: int
    starts: Sequence[Dim]


Need: TypeAlias = Fill | Copy | Resize | Trim | Regroup | Close


class Needs:
    """`axes` are those whose sizes differ from item to item."""

    def __init__(self, composition: Composition, axes: Collection[Expr], batch: Expr | None) -> None:
        self._composition, self._proves, self._axes = (
            composition,
            composition.stepping.proves,
            frozenset(axes),
        )
        self._alone: dict[Expr, Dim] = {batch: 1} if batch else {}

    def vary(self, *formulas: Any) -> bool:
        return not self._axes.isdisjoint(symbols_of(*formulas))

    def is_varying_formula(self, tensor: Tensor) -> bool:
        return tensor.is_formula and self.vary(*tensor.value.flat)  # type: ignore[union-attr]

    def alone(self, shape: Shape) -> Shape:
        """For a batch of one."""
        return tuple(substitute_all(shape, self._alone))

    def of(self, tensor: Tensor, origin: Origin) -> list[Need]:
        new, readings = lengths(tensor), origin.readings()
        is_measured = any(
            each.maps == "nothing"
            and not each.gives
            and self.is_varying_formula(origin.operands[each.operand])
            for each in readings
        )
        needs: list[Need] = []
        starts: dict[int, list[Dim]] = {}
        for reading in (each for each in readings if each.maps != "nothing"):
            old = lengths(origin.operands[reading.operand])
            if reading.maps == "regrouped":
                needs += [] if self._stays_in_place(old, new) else [Regroup(reading.operand)]
            elif reading.maps != "pointwise" or old != new:
                maps = self._composition.maps_of(reading, old, new)[: len(old)]
                if is_measured and not reading.copies and Reduced() in maps:
                    raise DeclinedError(origin.node, FROM_A_SIZE)
                for axis, along in enumerate(maps):
                    if isinstance(along, Placed):
                        starts.setdefault(axis, []).append(along.start)
                needs += self._of_reading(origin.node, reading, maps, old, new)
        return needs + [Close(axis, each) for axis, each in starts.items() if self.vary(*each)]

    def _of_reading(
        self, node: Node, reading: Reading, maps: Sequence[AxisMap], old: Shape, new: Shape
    ) -> Iterator[Need]:
        fillers: dict[int, str] = {}
        moves = False
        for axis, along in enumerate(maps):
            if isinstance(along, Same | Placed):
                continue
            made = (
                None if isinstance(along, Reduced | Picked) else new[axis if along.to is None else along.to]
            )
            if self.vary(old[axis], *along.formulas) or (isinstance(along, Resampled) and self.vary(made)):
                filler = self._filler(node, along, old[axis], made or 1)
                fillers |= {axis: filler} if filler in FILLERS else {}
                moves |= filler is not None and filler not in FILLERS
        windows = {axis: along for axis, along in enumerate(maps) if isinstance(along, Window)}
        if not moves:
            if fillers:
                (filler,) = set(fillers.values())
                yield Fill(reading.operand, maps, list(fillers), filler)
        elif reading.copies:
            yield Copy(reading.operand, maps)
        elif windows and all(each.centred for each in windows.values()):
            padded = {axis: each for axis, each in windows.items() if each.span != 1}
            yield Fill(reading.operand, maps, list(padded), next(iter(padded.values())).edge, padded)
        elif spreads := {axis: along for axis, along in enumerate(maps) if isinstance(along, Spread)}:
            yield Fill(reading.operand, maps, list(spreads), "zeros")
            yield Trim(reading.operand, spreads)
        elif all(isinstance(each, Same) or _is_plain_resize(each) for each in maps):
            yield Resize(reading.operand, maps)
        else:
            raise DeclinedError(node, MOVES)

    def _filler(self, node: Node, along: AxisMap, length: Dim, made: Dim) -> str | None:
        """None if the map reads true positions only, and "moves" if no filler would do."""
        match along:
            case Indexed() | Across(reads="earlier"):
                return None
            case Reduced(how=how) | Across(how=how):
                if how not in _NEUTRAL or (how == "mean" and "int" in node.dtype()):
                    raise DeclinedError(node, _READS_WHOLE)
                return _NEUTRAL[how]
            case Window() | Spread() if self.vary(along.size):
                raise DeclinedError(node, "has a window whose size differs by item")
            case Window() | Spread() if not self._is_constant(along.before):
                return "moves"
            case Window(edge="wrap"):
                return "moves"
            case Window(stride=stride, before=before):
                if along.spare is not None and stride > 0 and along.spare - stride - before + along.span == 0:
                    return None
                last = max(stride, 0) * (made - 1) - before + along.span - 1
                return None if self._proves(at_least(length - 1, last)) else along.edge
            case Spread(stride=stride, before=before):
                return None if self._proves(at_least(length * stride - before, made)) else "zeros"
            case Resampled():
                return self._resampling_filler(along, length, made)
        return "moves" if self.vary(*along.formulas) else None

    def _resampling_filler(self, along: Resampled, length: Dim, made: Dim) -> str | None:
        """Clamping at the edge is the same as not counting what lies past it, if only one position does."""
        corners = int(along.convention == "corners")
        if along.scale is not None or self.vary(*cancel([length - corners], [made - corners])):
            return "moves"
        if not along.radius:
            return None
        return "uncounted" if along.radius <= 1 or along.convention == "half pixel" else "moves"

    def _is_constant(self, formula: Dim) -> bool:
        if not self.vary(formula):
            return True
        assert isinstance(formula, Expr)
        is_narrow = formula.high - formula.low <= 1
        return is_narrow and any(
            self._proves(equal(formula, int(end))) for end in (formula.low, formula.high)
        )

    def _stays_in_place(self, old: Shape, new: Shape) -> bool:
        """It does if both shapes can be cut into the same blocks, of which only the first axes vary."""
        before, after = self._blocks(old), self._blocks(new)
        return len(before) == len(after) and all(
            self._proves(equal_products([a], [b])) for a, b in zip(before, after, strict=True)
        )

    def _blocks(self, shape: Shape) -> list[Dim]:
        shape = self.alone(shape)
        return [product(shape[:axis]) for axis, length in enumerate(shape) if self.vary(length)]


def _is_plain_resize(along: AxisMap) -> bool:
    """To the nearest, or linear."""
    return isinstance(along, Resampled) and along == Resampled(int(along.radius > 0), along.convention)
