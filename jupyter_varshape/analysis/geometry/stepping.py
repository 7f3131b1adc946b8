"""One strand through the maps of one op."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from jupyter_varshape.analysis.geometry.regrouping import Regrouping
from jupyter_varshape.analysis.geometry.tracks import Digit, Span, Strand
from jupyter_varshape.graph.nodes import Node
from jupyter_varshape.rules.maps import (
    Across,
    Aligned,
    AxisMap,
    Indexed,
    Picked,
    Placed,
    Reduced,
    Same,
    Spread,
    Strided,
    Window,
)
from jupyter_varshape.rules.tensor import Shape
from jupyter_varshape.symbolic.conditions import Truth, equal
from jupyter_varshape.symbolic.expr import Dim, Expr, origins, product
from jupyter_varshape.symbolic.terms import symbols_of

_WHOLE = Reduced()


class Stepping:
    """`trips` has the number of steps of each loop, by its step."""

    def __init__(self, proves: Callable[[Truth], bool], trips: Mapping[Expr, Dim]) -> None:
        self.proves, self._trips, self._regrouping = proves, trips, Regrouping(proves)

    def settled(self, given: AxisMap | None, axis: int, old: Shape, new: Shape) -> AxisMap:
        """A map in its plainest form: `Same` if it changes nothing, `Reduced` if it cannot be followed."""
        if given is None or isinstance(given, Reduced):
            return given or _WHOLE
        if isinstance(given, Picked):
            return given if origins(given.index) <= {"axis"} else _WHOLE
        to = axis if given.to is None else given.to
        if isinstance(given, Same) and (to < len(new) or not new):  # a tensor array's flow has no shape
            return given
        if axis >= len(old) or not 0 <= to < len(new):
            return _WHOLE
        is_as_long = old[axis] == new[to]
        if isinstance(given, Aligned):
            if is_as_long or (old[axis] != 1 and self.proves(equal(old[axis], new[to]))):
                return Same(to=to)
            return Picked(0) if old[axis] == 1 else _WHOLE
        for formula in given.formulas:
            if isinstance(formula, Expr) and not self._follows_from_sizes(formula):
                return _WHOLE
        return Same(to=to) if is_as_long and (_is_shift(given, 0) or isinstance(given, Placed)) else given

    def _follows_from_sizes(self, formula: Expr) -> bool:
        return origins(formula) == {"axis"} and formula.symbols.isdisjoint(self._trips)

    def regrouped(self, strand: Strand, node: Node, old: Shape, new: Shape) -> Strand:
        if not strand.digits or old == new:
            return strand
        strand = self._loosened(strand, node, old)
        if (digits := self._regrouping.digits(strand.digits, old, new)) is None:
            strand = self.spread_out(strand, node, old)
            digits = self._regrouping.digits(strand.digits, old, new)
        return strand.read_whole(node) if digits is None else strand._replace(digits=digits)

    def mapped(self, strand: Strand, node: Node, maps: Sequence[AxisMap], old: Shape, new: Shape) -> Strand:
        """`maps` are settled."""
        if (axis := strand.axis) is not None and axis < len(maps) and maps[axis].to in (None, axis):
            if type(maps[axis]) is Same:  # these two are what nearly every layer comes to
                return strand
            if type(maps[axis]) is Window:
                return strand.then(node, maps[axis], new[axis], strand.digits)
        if strand.within:
            strand, maps = self._through_its_span(strand, node, maps, old, new)
        moved, acting = [], []
        for place, digit in enumerate(strand.digits):
            if isinstance(digit.axis, int):
                along = maps[digit.axis] if digit.axis < len(maps) else _WHOLE
                if isinstance(along, Placed):
                    strand = strand._replace(within=Span(digit.axis, along.start, old[digit.axis]))
                elif not isinstance(along, Same):
                    acting.append((place, along))
                digit = digit if along.to is None else Digit(along.to, digit.inner, digit.size)
            moved.append(digit)
        if not acting:
            return strand if strand.digits == tuple(moved) else strand._replace(digits=tuple(moved))
        within, (place, along) = strand.within, acting[0]
        if within:
            return strand.read_whole(node)
        sizes = [self._size(digit, old) for digit in strand.digits]
        if place:
            keeps = all(type(each) is Across for _, each in acting)
            return _by_blocks(
                strand, node, product(sizes[place:]), tuple(moved if keeps else moved[:place]), keeps
            )
        if isinstance(along, Reduced):
            return strand.read_whole(node, along)
        if isinstance(along, Across) and not isinstance(along, Indexed):
            is_plain = strand.axis is not None
            keeps = all(type(each) is Across for _, each in acting)
            along = along if is_plain else replace(along, reads="all")
            return (
                strand.then(node, along, strand.track.length, tuple(moved))
                if keeps
                else strand.read_whole(node)
            )
        return self._stepped(strand, node, along, tuple(moved), len(acting) > 1, product(sizes[1:]), old, new)

    def _stepped(
        self,
        strand: Strand,
        node: Node,
        along: AxisMap,
        moved: tuple[Digit, ...],
        inner_changes: bool,
        inner: Dim,
        old: Shape,
        new: Shape,
    ) -> Strand:
        """A map that moves positions, on the axis of the weightiest digit."""
        outer, axis = strand.digits[0], moved[0].axis
        assert isinstance(axis, int)
        if len(moved) > 1:
            is_dealt_out = outer.size is None and isinstance(inner, int) and not inner_changes
            if is_dealt_out and isinstance(along, Window) and (along.stride, along.edge) == (1, "zeros"):
                dilated = Window(along.size, 1, along.dilation * inner, along.before * inner)  # type: ignore[arg-type]
                return strand.then(node, dilated, new[axis] * inner, moved)
            strand = _by_blocks(strand, node, inner, (outer,), keeps=False)
        if (strand := self.spread_out(strand, node, old)).axis is None:
            return strand.read_whole(node)
        if isinstance(along, Picked):
            return self._picked(strand, node, along.index)
        return strand.then(node, along, new[axis], (Digit(axis),))

    def _size(self, digit: Digit, shape: Shape) -> Dim:
        if isinstance(digit.axis, Expr):
            return self._trips[digit.axis]
        return (shape[digit.axis] if digit.axis < len(shape) else 1) if digit.size is None else digit.size

    def spread_out(self, strand: Strand, node: Node, shape: Shape) -> Strand:
        """An axis that repeats each position, as after tf.repeat, as an axis of positions of its own."""
        if len(strand.digits) != 1 or strand.within or (digit := strand.digits[0]).size is None:
            return strand
        if not isinstance(digit.inner, int) or not self._regrouping.reaches_top(digit, shape):
            return strand
        repeated = Spread(digit.inner, digit.inner)
        return strand.then(node, repeated, strand.track.length * digit.inner, (Digit(digit.axis),))

    def _picked(self, strand: Strand, node: Node, index: Dim) -> Strand:
        """At a loop's step, the positions come to lie along that step."""
        steps = symbols_of(index).intersection(self._trips)
        if not steps:
            if strand.track.is_uniform or strand.track.length == 1:
                return strand._replace(digits=())
            return strand.then(node, Window(before=-index), 1, ())
        for step in steps:
            trips, digits = self._trips[step], (Digit(step),)
            if index == step and trips == strand.track.length:
                return strand._replace(digits=digits)
            for stride in 1, -1:
                if steps.isdisjoint(symbols_of(first := index - stride * step)):
                    return strand.then(node, Window(stride=stride, before=-first), trips, digits)
        return strand.read_whole(node)

    def _through_its_span(
        self, strand: Strand, node: Node, maps: Sequence[AxisMap], old: Shape, new: Shape
    ) -> tuple[Strand, Sequence[AxisMap]]:
        """A part of a concatenation stays one while its axis is left alone, and is whole again if cut out."""
        assert strand.within
        axis, start, length = strand.within
        along = maps[axis] if axis < len(maps) else _WHOLE
        to = axis if along.to is None else along.to
        spared = [Same(to=to) if at == axis else each for at, each in enumerate(maps)]
        others = {each.axis for each in strand.digits} - {axis}
        if all(isinstance(each, Same) for at, each in enumerate(maps) if at in others):
            if isinstance(along, Same | Placed):
                shift = along.start if isinstance(along, Placed) else 0
                return strand._replace(within=Span(to, start + shift, length)), spared
            if _is_shift(along, -start) and new[to] == length:
                return strand._replace(within=None), spared
        return self._loosened(strand, node, old), maps

    @staticmethod
    def _loosened(strand: Strand, node: Node, shape: Shape) -> Strand:
        """As a shift along the whole axis."""
        if not (within := strand.within):
            return strand
        if strand._replace(within=None).axis is None:
            return strand.read_whole(node)
        placed = Placed(within.start)
        return strand.then(node, placed, shape[within.axis], strand.digits)


def _is_shift(along: AxisMap, by: Dim) -> bool:
    return isinstance(along, Strided) and along.size == along.stride == 1 and along.before == by


def _by_blocks(strand: Strand, node: Node, block: Dim, digits: tuple[Digit, ...], keeps: bool) -> Strand:
    """Each element reads all of its block of positions, and `keeps` its own or has only the block's."""
    if not isinstance(block, int):
        return strand.read_whole(node)
    length = strand.track.length
    blocks = strand.then(node, Window(block, block, spare=0), length // block, digits)
    return blocks.then(node, Spread(block, block), length, digits) if keeps else blocks
