"""The strands of each tensor, from the maps that the rules have stated. Each is composed when asked for."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import count

from jupyter_varshape.analysis.declaration import Declaration
from jupyter_varshape.analysis.geometry.stepping import Stepping
from jupyter_varshape.analysis.geometry.tracks import (
    Digit,
    InputAxis,
    Sized,
    Strand,
    Strands,
    Track,
    folded,
    merged,
    sources_of,
)
from jupyter_varshape.analysis.layout import SPATIAL
from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.graph.nodes import Node
from jupyter_varshape.rules.lists import Items
from jupyter_varshape.rules.maps import Across, Aligned, AxisMap, Counted, Reduced, Resampled, Same, Window
from jupyter_varshape.rules.origin import POINTWISE, Loop, LoopResult, Origin, Reading
from jupyter_varshape.rules.tensor import DATA, SIZES, Shape, Tensor
from jupyter_varshape.symbolic.conditions import Condition, Truth, negate
from jupyter_varshape.symbolic.expr import Dim, Expr
from jupyter_varshape.symbolic.region import Region
from jupyter_varshape.symbolic.terms import symbols_of

_MOVING = DATA | SIZES
_MOST_CARRIED = 32


def followed_axes(declared: Declaration) -> dict[str, list[InputAxis]]:
    """All but the channels, in the model's layout. An axis goes by its symbols, or if fixed by its role."""
    found: dict[str, list[InputAxis]] = {}
    taken = set(map(str, declared.axes))
    for key, given in declared.inputs.items():
        for length, role, place in zip(given.shape or (), given.roles, count(), strict=False):
            names = [str(each) for each in symbols_of(length) if role != "C" or each in declared.varying]
            if isinstance(length, int) and role in SPATIAL and role not in {*found, *taken}:
                names = [role]
            for name in names:
                found.setdefault(name, []).append((key, given.order.index(place)))
    return found


class Composition:
    """`followed` gives each name the input axes that it stands for. `region` has the accepted sizes."""

    def __init__(self, walk: Walk, followed: Mapping[str, Sequence[InputAxis]], region: Region) -> None:
        self._walk, self._region = walk, region
        self._trips: dict[Expr, Dim] = {}
        self.stepping = Stepping(lru_cache(None)(self._proves), self._trips)
        self._names, self._names_in = set(followed), lru_cache(None)(self._find_names_in)
        self._done: dict[Tensor, Strands] = {}
        self._loops: dict[Loop, list[Strands]] = {}
        inputs = walk.graph.inputs
        for name in inputs.values():
            self._done[walk[name, 0]] = ()
        for name, axes in followed.items():
            for key, axis in axes:
                tensor, node = walk[inputs[key], 0], walk.graph.nodes[inputs[key]]
                start = Track(node, (tensor.shape or ())[axis], input=(key, axis))
                self._done[tensor] += (Strand(name, start, (Digit(axis),)),)
        self._everything = tuple(
            each.read_whole(each.track.node) for strands in self._done.values() for each in strands
        )

    def _proves(self, truth: Truth) -> bool:
        if not isinstance(truth, Condition) or self._walk.facts.knows(truth):
            return self._walk.facts.knows(truth)
        own = [each for each in self._region.conditions if each.symbols == truth.symbols]
        return truth in own or (len(truth.symbols) == 1 and Region([*own, negate(truth)]).proven_empty())

    def __getitem__(self, tensor: Tensor) -> Strands:
        return folded(tensor, self._done, _operands, self._made)

    def _made(self, tensor: Tensor) -> Strands:
        origin = tensor.origin
        if not tensor.depends & _MOVING or tensor.is_formula:
            return ()
        if origin is None:
            return self._everything if tensor.depends & DATA else ()
        if isinstance(origin, LoopResult):
            if origin.loop not in self._loops:
                self._loops[origin.loop] = self._after(origin.loop)
            return merged([*self._loops[origin.loop][origin.place]], origin.node)
        if origin.stated is POINTWISE and (own := self._passed_on(origin, tensor.shape)) is not None:
            return own
        new = lengths(tensor)
        strands: list[Strand] = []
        counted = set(origin.counts) if origin.stated else set(range(len(new)))
        for reading in origin.readings():
            if reading.maps != "nothing":
                strands += self._read(origin, reading, new, counted)
        strands += self._blanks(strands, origin, new, counted)
        return merged(strands, origin.node)

    def _passed_on(self, origin: Origin, shape: Shape | None) -> Strands | None:
        """The strands that all moving operands have, as in x * sigmoid(x). That is what most ops come to."""
        own = None
        for each in origin.operands:
            if each.depends & _MOVING:
                if each.shape != shape or each.is_formula or own not in (None, self._done[each]):
                    return None
                own = self._done[each]
        return own

    def maps_of(self, reading: Reading, old: Shape, new: Shape) -> list[AxisMap]:
        """Settled, and one for each axis. Not for a reading that regroups."""
        maps = reading.maps
        if isinstance(maps, str):
            maps = [Aligned(to=axis) for axis in range(len(new) - len(old), len(new))]
        settled = [self.stepping.settled(along, axis, old, new) for axis, along in enumerate(maps)]
        return settled + [Reduced()] * (len(old) - len(settled))

    def _read(self, origin: Origin, reading: Reading, new: Shape, counted: set[int]) -> Sequence[Strand]:
        """What one operand brings. The axes that it gives elements by position join those `counted`."""
        source, node = origin.operands[reading.operand], origin.node
        if source.depends & _MOVING and source.is_formula:
            return list(self._sized(node, tuple(source.value.flat)))  # type: ignore[union-attr]
        strands, old = self._done.get(source, ()), lengths(source)
        if source.shape is None:
            counted.update(range(len(new)))
            return [each.read_whole(node) if each.digits else each for each in strands]
        if (reading.maps == "pointwise" and (old == new or not strands)) or not (strands or reading.maps):
            return strands
        if reading.maps == "regrouped":
            counted.update(range(len(new)))
            return [self.stepping.regrouped(each, node, old, new) for each in strands]
        maps = self.maps_of(reading, old, new)
        found = [self.stepping.mapped(each, node, maps, old, new) for each in strands]
        for axis, along in enumerate(maps):
            if not isinstance(along, (Same, Reduced)):
                counted.add(to := axis if along.to is None else along.to)
                formulas = (new[to],) if isinstance(along, Resampled) else along.formulas
                if not all(type(each) is int for each in formulas):
                    # A size that moves an axis other than its own bears on the elements like any number.
                    own = {each.name for each in strands for digit in each.digits if digit.axis == axis}
                    found += [each for each in self._sized(node, formulas) if each.name not in own]
        return [_in_slot(each, node, reading.slot, new) for each in found] if reading.slot else found

    def _sized(self, node: Node, values: tuple[object, ...]) -> Iterator[Strand]:
        for symbol in symbols_of(*values):
            if (trips := self._trips.get(symbol)) is not None:
                track = Track(node, trips).then(node, Counted(), trips)
                yield from (Strand(name, track, (Digit(symbol),)) for name in self._names_in(trips))
            elif (name := symbol.args[0]) in self._names:
                of_sizes = tuple(each for each in values if symbols_of(each).isdisjoint(self._trips))
                yield Strand(name, Track(node, 1, map=Sized(of_sizes + (symbol,) * (of_sizes != values))))

    def _find_names_in(self, length: Dim) -> list[str]:
        symbols = length.symbols if isinstance(length, Expr) else ()
        return [each.args[0] for each in symbols if each.args[0] in self._names]

    def _blanks(self, strands: list[Strand], origin: Origin, shape: Shape, counted: set[int]) -> list[Strand]:
        """Every axis whose length follows from a size has a strand of that size."""
        present = {(each.name, digit.axis) for each in strands for digit in each.digits}
        found = []
        for axis, length in enumerate(shape):
            for name in self._names_in(length) if type(length) is not int else ():
                if (name, axis) not in present or axis in origin.counts:
                    track = Track(origin.node, length)
                    track = track.then(origin.node, Counted(), length) if axis in counted else track
                    found.append(Strand(name, track, (Digit(axis),)))
        return found

    def _after(self, loop: Loop) -> list[Strands]:
        """The body is followed once for each value that it carries, so that each can reach all."""
        node, step, outer = loop.node, loop.step, self._done
        self._trips[step] = loop.trips
        carried = [place for place, each in enumerate(loop.state) if each is not loop.start[place]]
        state = {place: self._entering(loop.start[place], node) for place in carried}
        test: Strands = ()
        for _ in range(min(len(carried), _MOST_CARRIED) + 2):
            outlines = _outlines(state)
            marked = {place: _marked(strands, node, step) for place, strands in state.items()}
            self._done = outer | {loop.state[place]: strands for place, strands in marked.items()}
            marks = {
                each.track for strands in marked.values() for each in strands if not _lies_along(each, step)
            }
            for place in carried:
                after = self._entering(loop.after[place], node) if not loop.state[place].is_formula else ()
                state[place] = merged([*state[place], *_unbounded_if_changed(after, marks, node)], node)
            test = self[loop.test]
            self._loops = {each: found for each, found in self._loops.items() if each.start[0] in outer}
        self._done = outer
        is_settled = outlines == _outlines(state) and len(carried) <= _MOST_CARRIED
        everything = [each for strands in state.values() for each in strands]
        ending = [each.read_whole(node) for each in (test if is_settled else (*test, *everything))]
        results: list[Strands] = [()] * len(loop.state)
        for place, strands in state.items():
            last = Reduced("recurrence")
            left = [each.read_whole(node, last) if _lies_along(each, step) else each for each in strands]
            is_list = isinstance(loop.after[place].handle, Items) or _is_flow(loop.after[place])
            results[place] = (*left, *ending, *(() if is_list else self._sized(node, (loop.trips,))))
        return results

    def _entering(self, tensor: Tensor, node: Node) -> Strands:
        if tensor.depends & _MOVING and tensor.is_formula:
            return tuple(self._sized(node, tuple(tensor.value.flat)))  # type: ignore[union-attr]
        return self[tensor]

    def of_result(self, tensor: Tensor, node: Node) -> Strands:
        """As an output has them: repeats count as positions, and a size may itself be the result."""
        shape = lengths(tensor)
        return tuple(self.stepping.spread_out(each, node, shape) for each in self._entering(tensor, node))


def lengths(tensor: Tensor) -> Shape:
    """A list counts as a tensor with its items along the first axis."""
    items = tensor.handle
    return (items.length, *(items.element or ())) if isinstance(items, Items) else tensor.shape or ()


def _operands(tensor: Tensor) -> Sequence[Tensor]:
    if (origin := tensor.origin) is None or tensor.is_formula:
        return ()
    operands = origin.loop.start if isinstance(origin, LoopResult) else origin.operands
    return [each for each in operands if each.depends & _MOVING]


def _is_flow(tensor: Tensor) -> bool:
    """What TensorFlow 1 passes along in place of a list."""
    return isinstance(tensor.origin, Origin) and any(each.slot is not None for each in tensor.origin.stated)


def _lies_along(strand: Strand, step: Expr) -> bool:
    return any(digit.axis is step for digit in strand.digits)


def _in_slot(strand: Strand, node: Node, slot: Dim, shape: Shape) -> Strand:
    """What a step puts at its own number comes to lie along the list."""
    if not strand.digits or strand.digits[0].axis is not slot:
        return strand
    digits = (Digit(0), *strand.digits[1:])
    if shape and len(digits) == 1 and shape[0] != strand.track.length:
        return strand.then(node, Window(), shape[0], digits)
    return strand._replace(digits=digits)


def _marked(strands: Strands, node: Node, step: Expr) -> Strands:
    """As the next step finds them: on tracks of their own, and having seen the steps before."""
    earlier = Across("earlier", "recurrence")
    return tuple(
        each._replace(
            track=Track(node, each.track.length, (each.track,), earlier if _lies_along(each, step) else None)
        )
        if not each.track.is_uniform
        else each
        for each in strands
    )


def _unbounded_if_changed(strands: Strands, marks: set[Track], node: Node) -> Iterator[Strand]:
    """A step that moves carried positions at all does so without bound, as it is done again and again."""
    marks = {each for each in marks if not each.is_uniform}
    oldest = min((each.serial for each in marks), default=None)
    seen: dict[Track, int] = dict.fromkeys(marks, 1)  # 0: not carried, 1: as it came in, 2: changed

    def fate(track: Track) -> int:
        found = max((seen[source] for source in sources(track)), default=0)
        return 2 if found and track.map else found

    def sources(track: Track) -> Sequence[Track]:
        return sources_of(track) if oldest is not None and track.serial > oldest else ()

    for each in strands:
        is_changed = folded(each.track, seen, sources, fate) == 2
        yield each._replace(track=each.track.then(node, Across(), each.track.length)) if is_changed else each


def _outlines(state: Mapping[int, Strands]) -> list[set[object]]:
    return [{(s.name, s.digits, s.within, bool(s.track.whole)) for s in each} for each in state.values()]
