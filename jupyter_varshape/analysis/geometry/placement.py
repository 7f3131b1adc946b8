"""Which stretch of the input an output's axis lies over."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from jupyter_varshape.analysis.geometry.ratios import Ratio
from jupyter_varshape.analysis.geometry.tracks import InputAxis, Strand, Track, folded, sources_of
from jupyter_varshape.rules.maps import Indexed, Placed, Resampled, Spread, Strided, Window
from jupyter_varshape.symbolic.conditions import all_of, at_least, choose
from jupyter_varshape.symbolic.expr import Dim, cancel
from jupyter_varshape.symbolic.terms import symbols_of


class Placement(NamedTuple):
    """The axis lies from `start / unit` to `end / unit` on an input's `axis`, counted in its pixels' edges.

    It is reversed if `end` is the lesser, and may overhang.
    """

    input: str
    axis: int
    start: Dim
    end: Dim
    unit: Dim


class _Line(NamedTuple):
    """A coordinate u on the track lies at start + u*step on the input.

    A stride that cannot centre its window is half a position off, which nobody means: that is the `slack`.
    """

    input: InputAxis
    whole: Dim
    start: Ratio = Ratio(0)
    step: Ratio = Ratio(1)
    slack: Ratio = Ratio(0)
    is_reversed: bool = False
    steps: int = 0  # that changed the scale

    def shifted(self, halves: Dim) -> _Line:
        return self._replace(start=self.start.plus(self.step.times(halves, 2)))

    def scaled(self, top: Dim, bottom: Dim) -> _Line:
        return self._replace(step=self.step.times(top, bottom), steps=self.steps + (top != bottom))

    def unsure(self, along: Strided) -> _Line:
        """In the coordinates of the finer side."""
        is_centred = isinstance(along, Window) and along.centred and along.span != along.stride
        if abs(along.stride) == 1 or not (is_centred or (along.span - along.stride) % 2 != 0):
            return self
        half = self.step.times((abs(along.stride) - 1) * (-1 if self.is_reversed else 1), 2)
        return self._replace(slack=self.slack.plus(half))


class Placements:
    def __init__(self, followed: Mapping[str, Sequence[InputAxis]]) -> None:
        self._followed = followed
        self._lines: dict[Track, _Line | None] = {}

    def of(self, strands: Sequence[Strand]) -> dict[int, Placement]:
        """By axis, in the model's layout."""
        found: dict[int, Placement] = {}
        for strand in strands:
            if strand.axis is not None and (
                line := folded(strand.track, self._lines, sources_of, self._made)
            ):
                found.setdefault(strand.axis, _placement(line, strand.track.length))
        # Past an op that states no maps, an axis whose length follows from an input's lies over all of it.
        for strand in strands:
            if strand.axis is not None and len(symbols := symbols_of(strand.track.length)) == 1:
                found.setdefault(strand.axis, Placement(*self._followed[strand.name][0], 0, min(symbols), 1))
        return found

    def _made(self, track: Track) -> _Line | None:
        if track.input:
            return _Line(track.input, track.length)
        lines = [line for each in track.sources if (line := self._lines[each])]
        if not lines or isinstance(track.map, Indexed):
            return None
        line = min(lines, key=lambda each: (each.slack.top != 0, each.steps))
        match track.map:
            case Window(stride=stride, before=before, span=span) as along:
                line = line.unsure(along).shifted(span - stride - 2 * before).scaled(stride, 1)
                return line._replace(is_reversed=line.is_reversed != (stride < 0))
            case Spread(stride=stride, before=before, span=span) as along:
                return line.scaled(1, stride).shifted(2 * before + stride - span).unsure(along)
            case Resampled(scale=None):
                return line.scaled(track.sources[0].length, track.length)
            case Resampled(shift=shift) as along:
                return line.scaled(*along.ratio(1, 1).as_integer_ratio()).shifted(round(-2 * shift))
            case Placed(start=start):
                return line.shifted(-2 * start)
        return line


def _placement(line: _Line, length: Dim) -> Placement:
    """An end that is within the slack of the input's own end is taken to be there."""
    ratios = line.start, line.start.plus(line.step.times(length)), line.slack
    unit: Dim = 1
    for each in ratios:
        unit *= cancel([each.bottom], [unit])[0]
    start, end, slack = (each.top * cancel([unit], [each.bottom])[0] for each in ratios)

    def snapped(place: Dim, edge: Dim) -> Dim:
        if slack == 0:
            return place
        return choose(all_of([at_least(slack, place - edge), at_least(slack, edge - place)]), edge, place)

    edges = (0, line.whole * unit)[:: -1 if line.is_reversed else 1]
    return Placement(*line.input, snapped(start, edges[0]), snapped(end, edges[1]), unit)
