"""Receptive fields: which input positions each position of a track can depend on, borders aside."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from fractions import Fraction
from math import gcd, lcm
from typing import Any, NamedTuple, TypeVar

from jupyter_varshape.analysis.geometry.tracks import Strand, Track, folded
from jupyter_varshape.rules.maps import AxisMap, Placed, Reduced, Resampled, Spread, Window
from jupyter_varshape.symbolic.evaluate import substitute
from jupyter_varshape.symbolic.expr import Dim, Expr

AnyMap = TypeVar("AnyMap", bound=AxisMap)

_LONGEST_PERIOD = 1024  # but for an axis that is longer


@dataclass(frozen=True)
class Field:
    """`size` input positions can bear on one position, and the next lies `stride` further on.

    There is no `size` where the whole axis is read, which it is from `layer` on.
    """

    size: int | None
    stride: float | None
    layer: str | None = None


class _Bounds(NamedTuple):
    """The first and the last input position for one period of positions."""

    ends: Sequence[tuple[int, int]]
    stride: int | Fraction

    def at(self, position: int) -> tuple[int, int]:
        periods, place = divmod(position, len(self.ends))
        (first, last), shift = self.ends[place], round(periods * len(self.ends) * self.stride)
        return first + shift, last + shift

    def over(self, first: int, last: int) -> tuple[int, int]:
        (a, b), (c, d) = self.at(int(first)), self.at(int(last))
        return min(a, c), max(b, d)


def with_numbers(along: AnyMap, sizes: Mapping[Expr, Dim]) -> AnyMap:
    values = ((each.name, getattr(along, each.name)) for each in fields(along))
    numbers: dict[str, Any] = {name: substitute(each, sizes) for name, each in values if type(each) is Expr}
    return replace(along, **numbers)


class Fields:
    """At given sizes, which decide how a resize scales and how SAME pads."""

    def __init__(self, sizes: Mapping[Expr, int], layers: Mapping[str, str]) -> None:
        self._sizes, self._layers = sizes, layers
        self._bounds: dict[Track, _Bounds] = {}
        self._lengths: dict[Dim, int] = {}
        self.is_of_these_sizes = False  # whether others could give quite another field

    def of(self, strands: Sequence[Strand]) -> Field | None:
        """Of one followed axis in one tensor. None if the tensor does not depend on it."""
        if not (strands := [each for each in strands if not each.track.is_blank]):
            return None
        stride = min(abs(Fraction(self._of(each).stride)) for each in _placed(strands))
        shown = None if not stride else int(stride) if stride == int(stride) else float(stride)
        if step := _unbounded_at(strands):
            return Field(None, shown, self._layers.get(step.node.name, step.node.name))
        return Field(self.size(strands), shown)

    def size(self, strands: Sequence[Strand]) -> int | None:
        if _unbounded_at(strands := [each for each in strands if not each.track.is_blank]):
            return None
        return max([last - first + 1 for each in strands for first, last in self._of(each).ends], default=0)

    def _of(self, strand: Strand) -> _Bounds:
        return self._bounds.get(strand.track) or folded(strand.track, self._bounds, _sources, self._made)

    def _length(self, track: Track) -> int:
        if track.length not in self._lengths:
            number = substitute(track.length, self._sizes)
            self._lengths[track.length] = max(number, 1) if isinstance(number, int) else 1
        return self._lengths[track.length]

    def _made(self, track: Track) -> _Bounds:
        sources = [self._bounds[each] for each in _sources(track)]
        if not sources:
            return _Bounds([(0, 0)], 1)
        if len(sources) > 1:
            return self._joined(track, sources)
        (source,), along = sources, track.map
        if isinstance(along, Placed):
            along = Window(before=along.start)
        if not isinstance(along, Window | Spread | Resampled):
            return source._replace(stride=0) if isinstance(along, Reduced) else source
        if not all(type(each) is int for each in along.formulas):
            along = with_numbers(along, self._sizes)
        if isinstance(along, Window) and len(source.ends) == 1:  # alike at every position and every length
            return _Bounds([source.over(*along.reads(0, 0, 0))], source.stride * along.stride)
        lengths = self._length(track.sources[0]), self._length(track)
        ratio = along.ratio(*lengths)
        if isinstance(along, Resampled):
            old, new = track.sources[0].length, track.length
            self.is_of_these_sizes |= old * ratio.denominator != new * ratio.numerator
        period = ratio.denominator * len(source.ends) // gcd(ratio.numerator, len(source.ends))
        positions = range(min(period, max(lengths[1], _LONGEST_PERIOD)))
        return _Bounds([source.over(*along.reads(at, *lengths)) for at in positions], source.stride * ratio)

    def _joined(self, track: Track, sources: list[_Bounds]) -> _Bounds:
        period = lcm(*(len(each.ends) for each in sources))
        if period > _LONGEST_PERIOD or len({each.stride for each in sources}) > 1:
            period, self.is_of_these_sizes = self._length(track), True
        ends = [[each.at(position) for each in sources] for position in range(period)]
        return _Bounds([(min(each)[0], max(last for _, last in each)) for each in ends], sources[0].stride)


def _placed(strands: Sequence[Strand]) -> Sequence[Strand]:
    return [each for each in strands if each.digits] or strands


def _unbounded_at(strands: Sequence[Strand]) -> Track | None:
    """What every element reads, wherever it lies, leaves the others no bounds either."""
    found = [each.track.whole for each in strands if each.track.whole]
    if not found and len(strands) > 1:
        found = [each.track for each in strands if each not in _placed(strands)]
    return min(found, key=lambda track: track.serial) if found else None


def _sources(track: Track) -> list[Track]:
    return [each for each in track.sources if not each.is_blank]
