"""What the composed axis maps claim that an input element can change, held against changing it."""

from functools import cache

import numpy as np

from jupyter_varshape.analysis.geometry.composing import Composition
from jupyter_varshape.analysis.geometry.fields import with_numbers
from jupyter_varshape.rules.maps import Across, Placed, Reduced, Resampled, Spread, Window
from jupyter_varshape.symbolic.evaluate import substitute
from jupyter_varshape.symbolic.region import Region

MIRRORS = {"reflect": "reflect", "symmetric": "symmetric", "wrap": "wrap"}
# Outputs that hold what lay in memory before. Past `seq_len_max`, a block LSTM zeroes only its states.
UNWRITTEN = {"Empty": [0], "BlockLSTM": [0, 2, 3, 4, 5], "BlockLSTMV2": [0, 2, 3, 4, 5]}


def compose(walk, shapes):
    """Follows every axis of every input."""
    followed = {}
    for key in walk.graph.inputs:
        for axis, length in enumerate(shapes[key]):
            followed.setdefault(f"{key} {axis}" if type(length) is int else str(length), []).append(
                (key, axis)
            )
    held = (each.condition for each in walk.facts.requirements if each.kind != "unknown")
    return Composition(walk, followed, Region(held))


def step_matrix(along, old, new):
    """Which of the `old` positions each of the `new` reads."""
    made, given = np.arange(new)[:, None], np.arange(old)
    match along:
        case Placed():
            return made - along.start == given
        case Window():
            taps = made * along.stride - along.before + np.arange(along.size) * along.dilation
            if along.edge in MIRRORS:
                margin = int(np.abs(taps).max()) + 1
                taps = np.pad(given, margin, MIRRORS[along.edge])[taps + margin]
            return (taps[..., None] == given).any(1)
        case Spread():
            return step_matrix(Window(along.size, along.stride, along.dilation, along.before), new, old).T
        case Resampled():
            first, last = (np.clip(each, 0, old - 1) for each in along.reads(made, old, new))
            return (first <= given) & (given <= last)
        case Across(reads="earlier" | "later"):
            return given <= made if along.reads == "earlier" else given >= made
        case Across() | Reduced():
            return np.ones((new, old), bool)
    return made == given


class Claim:
    def __init__(self, composition, sizes):
        self._composition, self._sizes = composition, sizes
        self.reached = cache(self._reached)

    def _number(self, formula):
        return substitute(formula, self._sizes)

    def _reached(self, track, source, position):
        """The track's positions that can depend on one position of the input axis `source`."""
        length = self._number(track.length)
        if track.input == source:
            return np.arange(length) == position
        found = [self.reached(each, source, position) for each in track.sources if not each.is_blank]
        if type(length) is not int or any(each is None for each in found):
            return None  # the data decides
        if not found:
            return np.zeros(length, bool)
        if track.map is None:
            return np.any([np.resize(each, length) for each in found], 0)
        return step_matrix(with_numbers(track.map, self._sizes), len(found[0]), length) @ found[0]

    def changeable(self, tensor, shape, key, place):
        """The elements of a tensor that the input's element at `place` may change."""
        indices = np.indices(shape, sparse=True)
        strands = [each for each in self._composition[tensor] if not each.track.is_blank]
        allowed = np.ones(shape, bool)
        for axis, position in enumerate(place):
            along = np.zeros(shape, bool)
            for strand in strands:
                along |= self._on_strand(
                    strand, indices, shape, self.reached(strand.track, (key, axis), position)
                )
            allowed &= along
        return allowed

    def _on_strand(self, strand, indices, shape, reached):
        if reached is None:
            return True
        indices, lengths, inside, position = list(indices), list(shape), True, 0
        if strand.within:
            axis, start, length = map(self._number, strand.within)
            indices[axis], lengths[axis] = indices[axis] - start, length
            inside = (indices[axis] >= 0) & (indices[axis] < length)
        for axis, inner, size in strand.digits:
            size = lengths[axis] if size is None else self._number(size)
            position = position * size + indices[axis] // self._number(inner) % size
        return inside & reached[position]


def changes(before, after):
    if before.dtype.kind not in "fc":
        return np.asarray(before != after)
    scale = np.abs(np.nan_to_num(after, posinf=0, neginf=0)).max(initial=0)
    return ~np.isclose(before, after, rtol=0, atol=1e-5 * scale, equal_nan=True)


def assert_only_claimed_change(execution, walk, shapes, sizes, random, trials=4, tight_on=()):
    """`tight_on` are axes of the outputs on which all that is claimed must change. Gives the changes seen."""
    claim = Claim(compose(walk, shapes), sizes)
    fed = {key: [substitute(size, sizes) for size in shapes[key]] for key in execution.flat.inputs}
    feeds = {key: random.random(shape, "float32") for key, shape in fed.items()}
    plain, again, seen = execution.on(feeds), execution.on(feeds), 0
    if isinstance(plain, Exception) or isinstance(again, Exception):
        return 0
    steady = [ref for ref in _steady(walk.graph, plain) if np.array_equal(plain[ref], again[ref])]
    for key in list(feeds) * trials:
        place = tuple(random.integers(size) for size in fed[key])
        disturbed = feeds[key].copy()
        disturbed[place] += 100
        if isinstance(outcome := execution.on(feeds | {key: disturbed}), Exception):
            continue
        for ref in steady:
            before, after = np.asarray(plain[ref]), np.asarray(outcome[ref])
            if before.shape != after.shape or not before.size:
                continue
            changed, allowed = changes(before, after), claim.changeable(walk[ref], before.shape, key, place)
            seen += changed.sum()
            assert not (changed & ~allowed).any(), (
                f"{ref} at {sizes}: {key}{place} changes more than is claimed"
            )
            if tight_on and key == "input0" and ref in execution.flat.outputs.values() and ref[1] == 0:
                others = tuple(axis for axis in range(before.ndim) if axis not in tight_on)
                assert np.array_equal(changed.any(others), allowed.any(others)), f"{ref} at {sizes}, {place}"
    return seen


def _steady(graph, refs):
    """Draws, state and unwritten memory may be alike in two runs by chance. A flow has no elements."""
    by_op = lambda *ops: [name for name, node in graph.nodes.items() if node.op.startswith(ops)]  # noqa: E731
    flows = by_op("TensorArrayWrite", "TensorArrayScatter")
    flows += [name for name in by_op("Exit", "Enter") if name in graph.downstream(flows)]
    unsteady = graph.downstream(by_op("Random", "Multinomial", "Assign")) | {*by_op("Variable"), *flows}
    written = [(name, index) for name, index in refs if index not in UNWRITTEN.get(graph.nodes[name].op, ())]
    return [ref for ref in written if ref[0] not in unsteady]
