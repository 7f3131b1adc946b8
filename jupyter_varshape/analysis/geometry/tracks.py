"""One axis of the input, followed through the graph.

A strand says where in a tensor the positions along that axis lie. Its track is what was done to them on the
way, as a graph in one dimension. Each question about positions is a fold over tracks.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, MutableMapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple, TypeAlias, TypeVar

from jupyter_varshape.graph.nodes import Node
from jupyter_varshape.rules.maps import Across, AxisMap, Reduced
from jupyter_varshape.symbolic.expr import Dim, Expr

Key = TypeVar("Key")
Value = TypeVar("Value")
InputAxis: TypeAlias = tuple[str, int]

_serials = count()


@dataclass(slots=True)
class Sized(AxisMap):
    """The elements are computed with these formulas in the sizes."""

    values: tuple[Any, ...] = ()


class Track:
    """With a `map` a step, and with several `sources` a join. Otherwise it starts, at an input or blank.

    A blank track carries positions, and none of the input's data. `whole` is the first step that reads
    without bound.
    """

    __slots__ = ("input", "is_blank", "length", "map", "node", "serial", "sources", "whole")

    def __init__(
        self,
        node: Node,
        length: Dim,
        sources: tuple[Track, ...] = (),
        map: AxisMap | None = None,
        input: InputAxis | None = None,
    ) -> None:
        self.node, self.length, self.sources, self.map, self.input = node, length, sources, map, input
        self.serial, self.is_blank = next(_serials), input is None
        self.whole: Track | None = None
        for source in sources:
            self.is_blank &= source.is_blank
            if source.whole and (not self.whole or source.whole.serial < self.whole.serial):
                self.whole = source.whole
        if not self.whole and not self.is_blank and isinstance(map, Reduced | Across):
            self.whole = self

    def then(self, node: Node, map: AxisMap, length: Dim) -> Track:
        return Track(node, length, (self,), map)

    @property
    def is_uniform(self) -> bool:
        """Whether the elements are the same all along the axis."""
        return self.is_blank and self.map is None and not self.sources


class Digit(NamedTuple):
    """The part `index // inner % size` of the index along an axis; without a `size`, the whole index.

    Inside a loop, its step may stand for the axis.
    """

    axis: int | Expr
    inner: Dim = 1
    size: Dim | None = None


class Span(NamedTuple):
    axis: int
    start: Dim
    length: Dim


class Strand(NamedTuple):
    """`digits` spell an element's position on the track, the weightiest first. With none, it is 0 for all.

    `name` is that of the followed axis. A strand may hold `within` one part of a concatenation only.
    """

    name: str
    track: Track
    digits: tuple[Digit, ...] = ()
    within: Span | None = None

    @property
    def axis(self) -> int | None:
        """The tensor's axis whose index is the position, if it is as plain as that."""
        if len(self.digits) == 1 and self.digits[0].size is None and not self.within:
            return axis if isinstance(axis := self.digits[0].axis, int) else None
        return None

    def then(self, node: Node, map: AxisMap, length: Dim, digits: tuple[Digit, ...]) -> Strand:
        return Strand(self.name, self.track.then(node, map, length), digits)

    def read_whole(self, node: Node, how: Reduced | None = None) -> Strand:
        return self.then(node, how or Reduced(), 1, ())


Strands: TypeAlias = tuple[Strand, ...]


def merged(strands: Sequence[Strand], node: Node) -> Strands:
    """Those that lie alike become one."""
    if len({each.name for each in strands}) == len(strands) and all(each.digits for each in strands):
        return tuple(strands)
    alike: dict[tuple[Any, ...], dict[Track, None]] = {}
    for name, track, digits, within in strands:
        alike.setdefault((name, digits, within), {})[track] = None
    found = []
    for (name, digits, within), members in alike.items():
        track, *others = members
        if others:
            track, *others = [each for each in members if not each.is_uniform] or [track]
        joined = Track(node, track.length, (track, *others)) if others else track
        found.append(Strand(name, joined, digits, within))
    return tuple(each for each in found if not (each.track.is_uniform and _is_covered(each, found)))


def _is_covered(uniform: Strand, strands: list[Strand]) -> bool:
    """A uniform strand only marks an axis that no other lies along."""
    others = (each for each in strands if each.name == uniform.name and not each.track.is_uniform)
    return not uniform.digits or any(d.axis == uniform.digits[0].axis for each in others for d in each.digits)


def folded(
    root: Key,
    done: MutableMapping[Key, Value],
    sources: Callable[[Key], Iterable[Key]],
    make: Callable[[Key], Value],
) -> Value:
    """`make` for `root` and all that it comes from, each once and after its sources. No depth is too deep."""
    pending = [root]
    while pending:
        if (key := pending[-1]) not in done:
            for source in sources(key):
                if source not in done:
                    pending.append(source)
            if pending[-1] is not key:
                continue
            done[key] = make(key)
        pending.pop()
    return done[root]


def sources_of(track: Track) -> tuple[Track, ...]:
    return track.sources
