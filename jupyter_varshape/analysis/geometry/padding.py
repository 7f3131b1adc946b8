"""What becomes of padding at the far end of an input's axes: where the true part ends up, and what is spoilt.

Formulas here are in the fed sizes and, through `unpadded`, the true ones.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from jupyter_varshape.analysis.geometry.ratios import Ratio
from jupyter_varshape.analysis.geometry.tracks import Sized, Strand, Track, folded, sources_of
from jupyter_varshape.rules.maps import (
    Across,
    Indexed,
    Placed,
    Reduced,
    Resampled,
    Spread,
    Window,
    same_padding,
)
from jupyter_varshape.rules.tensor import Shape
from jupyter_varshape.symbolic import reals
from jupyter_varshape.symbolic.conditions import (
    Condition,
    Truth,
    all_of,
    any_of,
    at_least,
    choose,
    equal,
    negate,
)
from jupyter_varshape.symbolic.evaluate import Program, substitute
from jupyter_varshape.symbolic.expr import Dim, Expr, ceil_div, maximum, minimum, origins, product, symbol
from jupyter_varshape.symbolic.terms import symbols_of

_WHOLE, _FAR_END = "reads the whole of", "reads from the far end of"
_DEEDS = {"mean": "averages over", "recurrence": _FAR_END}


def unpadded(axis: Expr) -> Expr:
    return symbol(f"true {axis}")


class Cut(NamedTuple):
    """Of an axis, the part `length` long from `begin` on counts `size` positions, each `inner` long, and
    perhaps again and again. The `kept` from `first` on belong to the true input."""

    axis: int
    begin: Dim
    length: Dim
    inner: Dim
    size: Dim
    first: Dim
    kept: Dim


class Harm(NamedTuple):
    """Unless `spared`, padding changes what a node gives away from the padded edge."""

    node: str
    deed: str
    spared: Truth


class _Part(NamedTuple):
    """The true input's `kept` positions from `first` on, among positions of which `padding` are not.

    `doubt` ranks how they were counted: from the maps alone, by undoing a stride, or from a formula, which
    may mean nothing at a size that is not accepted.
    """

    kept: Dim
    padding: Ratio
    first: Dim = 0
    doubt: int = 0
    is_reversed: bool = False
    moved_by: Track | None = None


class Padding:
    """`outputs` has each output's strands and shape. `promised` has the lengths that the spec asks for."""

    def __init__(
        self,
        axes: Collection[Expr],
        outputs: Mapping[str, tuple[Sequence[Strand], Shape]],
        promised: Mapping[tuple[str, Dim], Dim],
    ) -> None:
        self._true = {axis: unpadded(axis) for axis in axes}
        self._parts: dict[Track, _Part] = {}
        self._harms: dict[tuple[int, int], Harm] = {}
        self.cuts: dict[str, list[Cut]] = {}
        self.uncroppable: list[str] = []
        for key, (strands, shape) in outputs.items():
            for strand in strands:
                self._require_in_place(strand, folded(strand.track, self._parts, sources_of, self._made))
            self.cuts[key] = cuts = self._cuts(
                strands, shape, {a: b for (k, a), b in promised.items() if k == key}
            )
            growing = (axis for axis, length in enumerate(shape) if self._grows(length))
            if not {cut.axis for cut in cuts}.issuperset(growing):
                self.uncroppable.append(key)

    def harm(self, true: Mapping[Expr, int], fed: Mapping[Expr, int]) -> Harm | None:
        """The first, in the graph's order."""
        harms, axes, program = self._compiled
        sizes = {**fed, **{unpadded(axis): size for axis, size in true.items()}}
        spared = program.at(*(sizes[axis] for axis in axes))
        return next((harm for harm, is_spared in zip(harms, spared, strict=True) if not is_spared), None)

    @cached_property
    def _compiled(self) -> tuple[list[Harm], list[Expr], Program]:
        harms = [self._harms[key] for key in sorted(self._harms)]
        axes = list(symbols_of(*(each.spared for each in harms)))
        return harms, axes, Program([each.spared for each in harms], axes)

    def _at_true(self, formula: Any) -> Any:
        return substitute(formula, self._true)

    def _grows(self, length: Dim) -> bool:
        return not symbols_of(length).isdisjoint(self._true)

    def _unpadded(self, length: Dim) -> Truth:
        return all_of(equal(axis, self._true[axis]) for axis in symbols_of(length) if axis in self._true)

    def _require(self, spared: Truth, track: Track, deed: str) -> None:
        if spared is not True and origins(spared) <= {"axis"}:
            spared = spared if spared is not False else self._unpadded(sum(self._true))
            self._harms[track.serial, len(self._harms)] = Harm(track.node.name, deed, spared)

    def _require_in_place(self, strand: Strand, part: _Part) -> None:
        if part.moved_by:
            inside = all_of([at_least(part.first, 0), at_least(strand.track.length, part.first + part.kept)])
            self._require(inside if part.is_reversed else equal(part.first, 0), part.moved_by, _FAR_END)

    def _made(self, track: Track) -> _Part:
        along, parts = track.map, [self._parts[each] for each in track.sources]
        if isinstance(along, Sized):
            self._require(all_of(map(self._is_alike, along.values)), track, "computes with the length of")
        if not parts:
            count = self._at_true(track.length)
            return _Part(count, Ratio(track.length - count), doubt=0 if track.input else 3)
        if len(parts) > 1:
            return self._joined(track, parts)
        (part,), length = parts, track.sources[0].length
        match along:
            case Window():
                return self._slid(track, part, along, length)
            case Placed(start=start):
                self._require(self._is_alike(track.length - length - start), track, "joins other data to")
                return self._slid(track, part, Window(before=start), length)
            case Spread(stride=stride, before=before):
                self._require(self._is_alike(before), track, "strides from another start along")
                return self._enlarged(track, part, stride, length)
            case Resampled():
                return self._resampled(track, part, along, length)
            case Reduced(how=how):
                self._require_in_place(Strand("", track.sources[0]), part)
                self._require(self._unpadded(length), track, _DEEDS.get(how, _WHOLE))
                return _Part(1, Ratio(0))
            case Indexed():
                self._require(self._unpadded(length), track, "may reorder")
                count = self._at_true(track.length)
                return _Part(count, Ratio(track.length - count), doubt=2)
            case Across(reads=reads) if reads != ("later" if part.is_reversed else "earlier"):
                self._require(self._unpadded(length), track, _WHOLE if reads == "all" else _FAR_END)
        return part

    def _is_alike(self, value: Any) -> Truth:
        true = self._at_true(value)
        if true is value or not symbols_of(value):
            return True
        if isinstance(value, reals.Real):
            return reals.compare("equal", "float64", value, true)
        return equal(*(choose(each, 1, 0) if isinstance(each, Condition) else each for each in (value, true)))

    def _joined(self, track: Track, parts: list[_Part]) -> _Part:
        best = min(parts, key=lambda each: each.doubt)
        for part in parts:
            if moved_by := part.moved_by or best.moved_by:
                self._require(equal(part.first, best.first), moved_by, _FAR_END)
        return best

    def _slid(self, track: Track, part: _Part, window: Window, length: Dim) -> _Part:
        stride, before, made = window.stride, window.before, track.length
        if window.edge == "wrap":
            self._require(self._unpadded(length), track, _FAR_END)
        if isinstance(window.size, Expr):
            self._require(self._is_alike(window.size), track, _WHOLE)
        if window.centred:
            true_before = same_padding(part.kept, window.span, stride)
        elif isinstance(from_end := before + length, int):
            true_before = from_end - part.kept
        else:
            true_before = self._at_true(before)
        shift = part.first + before - true_before
        if abs(stride) > 1:
            self._require(equal(shift % abs(stride), 0), track, "strides from another start along")
        first = 0 if window.centred and part.first == 0 else shift // stride
        spare = made - length if window.spare is None and abs(stride) == 1 else window.spare
        if isinstance(spare, int):
            count, doubt = (part.kept + spare) // abs(stride), part.doubt
        else:
            count, doubt = self._at_true(made), max(part.doubt, 2)
        padding = part.padding.times(1, abs(stride)) if isinstance(spare, int) else Ratio(made - count)
        is_reversed = part.is_reversed != (stride < 0)
        if is_reversed and stride < 0 and isinstance(spare, int) and first == 0:
            first = made - count
        return _Part(
            count, padding, first, doubt, is_reversed, (part.moved_by or track) if first != 0 else None
        )

    def _enlarged(self, track: Track, part: _Part, factor: int, length: Dim) -> _Part:
        """The padding is taken off at its full length, of which a stride may have rounded some away."""
        padding = part.padding.times(factor)
        count = track.length - padding.top // padding.bottom
        doubt = max(part.doubt, int(part.padding.bottom != 1))
        return part._replace(kept=count, padding=padding, first=part.first * factor, doubt=doubt)

    def _resampled(self, track: Track, part: _Part, along: Resampled, length: Dim) -> _Part:
        made, corners = track.length, int(along.convention == "corners")
        old, new = length - corners, made - corners
        same_scale = equal(product([old, self._at_true(new)]), product([new, self._at_true(old)]))
        self._require(any_of([same_scale, negate(at_least(new, 1))]), track, "scales by the length of")
        if (factor := Ratio(made).times(1, length)).bottom == 1 and isinstance(factor.top, int):
            return self._enlarged(track, part, factor.top, length)
        count = self._at_true(made)
        first = made - count if part.first != 0 else 0
        return part._replace(kept=count, padding=Ratio(made - count), first=first, doubt=max(part.doubt, 2))

    def _cuts(self, strands: Sequence[Strand], shape: Shape, promised: Mapping[Dim, Dim]) -> list[Cut]:
        """Of strands that lie along the same part of an axis, the surest decides."""
        found: dict[tuple[Any, ...], Cut] = {}
        for strand in sorted(strands, key=lambda s: (s.axis is None, self._parts[s.track].doubt)):
            part, track = self._parts[strand.track], strand.track
            if not strand.digits or not self._grows(track.length):
                continue
            axis, inner, size = strand.digits[0]
            assert isinstance(axis, int)
            is_placed = strand.within and strand.within.axis == axis
            begin, length = strand.within[1:] if strand.within and is_placed else (0, shape[axis])
            if not self._grows(length) or (track.is_blank and (size or len(symbols_of(length)) > 1)):
                continue
            size = length if size is None else size
            block = 1 if len(strand.digits) == 1 else Ratio(track.length).times(1, size).top
            count = ceil_div(part.kept, block)
            if strand.axis is not None and length in promised:
                count = self._at_true(promised[length])
            count = minimum(maximum(count, 1), size)
            first = minimum(maximum(part.first // block, 0), size - count) if part.is_reversed else 0
            name = strand.name if strand.digits[0].size else ""
            if (axis, begin, "") not in found:
                found.setdefault((axis, begin, name), Cut(axis, begin, length, inner, size, first, count))
        return list(found.values())
