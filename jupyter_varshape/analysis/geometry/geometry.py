"""The questions about positions that the rest of the package asks, in the user's names and layout."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from itertools import product
from math import inf
from typing import TYPE_CHECKING

from jupyter_varshape.analysis.accepted import Sizes
from jupyter_varshape.analysis.garbage_collector import collector_paused
from jupyter_varshape.analysis.geometry.composing import Composition, followed_axes
from jupyter_varshape.analysis.geometry.fields import Field, Fields
from jupyter_varshape.analysis.geometry.padding import Cut, Padding
from jupyter_varshape.analysis.geometry.placement import Placement, Placements
from jupyter_varshape.analysis.geometry.tracks import Strand, Strands, Track, folded, sources_of
from jupyter_varshape.graph.nodes import Ref
from jupyter_varshape.symbolic.evaluate import Program, substitute
from jupyter_varshape.symbolic.terms import symbols_of

if TYPE_CHECKING:
    from jupyter_varshape.analysis.analysis import Analysis

_SIZES_KEPT = 4096
_LESS_THAN_USUAL = (1, 2, 3, 5, 8, 27, 81, 243, 6561)


class Geometry:
    def __init__(self, analysis: Analysis) -> None:
        self._analysis, self._walk = analysis, analysis.walk
        self._followed = followed_axes(analysis.declared)
        self.composition = Composition(self._walk, self._followed, analysis.region)
        batch = set(map(str, analysis.declared.batch))
        self.space = [name for name in self._followed if name not in batch]
        self._usual_field_sizes = cache(lambda refs: self._field_sizes(refs, analysis.accepted.defaults))
        self._distortion = lru_cache(_SIZES_KEPT)(self._find_distortion)

    def strands(self, ref: Ref) -> Strands:
        return self.composition.of_result(self._walk[ref], self._walk.graph.nodes[ref[0]])

    def _user_axis(self, output: str, axis: int) -> int:
        order = self._analysis.transposes.get(output)
        return order.index(axis) if order else axis

    def fields(self, refs: Iterable[Ref], sizes: Sizes) -> dict[str, Field]:
        """The widest among these tensors, for each axis of space that one of them depends on."""
        fields, found = Fields(sizes, self._analysis.layers), dict[str, Field]()
        for strands in map(self.strands, refs):
            for name in self.space:
                if field := fields.of([each for each in strands if each.name == name]):
                    found[name] = max(found.get(name, field), field, key=lambda each: each.size or inf)
        return found

    def field_sizes(self, refs: Sequence[Ref], sizes: Sizes | None) -> list[tuple[int | None, ...]]:
        """A column of the table. Unless a resize makes them follow from the size, they are found once."""
        usual, is_of_these_sizes = self._usual_field_sizes(tuple(refs))
        return self._field_sizes(refs, sizes)[0] if sizes and is_of_these_sizes else usual

    def _field_sizes(self, refs: Sequence[Ref], sizes: Sizes) -> tuple[list[tuple[int | None, ...]], bool]:
        fields = Fields(sizes, self._analysis.layers)

        @cache
        def row(strands: Strands) -> tuple[int | None, ...]:
            return tuple(fields.size([each for each in strands if each.name == name]) for name in self.space)

        with collector_paused():
            return [row(self.composition[self._walk[ref]]) for ref in refs], fields.is_of_these_sizes

    def placements(self, output: str) -> dict[int, Placement]:
        """For each axis of an output that lies over an axis of an input, other than the batch."""
        strands = [each for each in self.strands(self._walk.graph.outputs[output]) if each.name in self.space]
        return {
            self._user_axis(output, axis): each._replace(
                axis=self._analysis.declared.inputs[each.input].order[each.axis]
            )
            for axis, each in Placements(self._followed).of(strands).items()
        }

    @cached_property
    def mixes_samples(self) -> str | None:
        """The layer, or the port, that keeps a sample in a batch from being proven to get its own result."""
        analysis = self._analysis
        batch = next(iter(analysis.declared.batch), None)
        for key, port in (*analysis.inputs.items(), *analysis.outputs.items()):
            if batch is None or port.batch_length != batch:
                return key
        for each in self._walk.facts.requirements:
            is_open = each.kind == "unknown" and each.cause not in ("case", "rounding")
            if each.node and (is_open or (each.cause == "case" and batch in symbols_of(each.condition))):
                return analysis.layer_of(each.node.name)
        firsts: dict[Track, Track | None] = {}
        for key, ref in self._walk.graph.outputs.items():
            for strand in (each for each in self.strands(ref) if each.name == str(batch)):
                if step := folded(strand.track, firsts, sources_of, lambda track: _first_step(track, firsts)):
                    return analysis.layer_of(step.node.name)
                if (
                    strand.axis is None
                    or self._user_axis(key, strand.axis) != analysis.outputs[key].batch_axis
                ):
                    return analysis.layer_of(ref[0])
        return None

    @cached_property
    def _padding(self) -> Padding:
        analysis, outputs = self._analysis, {}
        for key, ref in self._walk.graph.outputs.items():
            shape = analysis.outputs[key].shape or ()
            outputs[key] = (
                self.strands(ref),
                tuple(shape[self._user_axis(key, at)] for at in range(len(shape))),
            )
        asked = (
            each.values for each in analysis.requirements if each.cause == "spec" and len(each.values) == 3
        )
        return Padding(analysis.varying, outputs, {(key, length): wanted for length, wanted, key in asked})

    def cuts(self, output: str) -> list[Cut]:
        """What is to be kept of an output when the inputs were padded."""
        return [cut._replace(axis=self._user_axis(output, cut.axis)) for cut in self._padding.cuts[output]]

    @property
    def uncroppable(self) -> list[str]:
        """The outputs that padding lengthens, along an axis that mixes it with the input's part."""
        return self._padding.uncroppable

    def distortion(self, true: Sizes, fed: Sizes) -> str | None:
        """Such as "pool averages over an axis that is padded", if it changes more than its surroundings."""
        axes = self._analysis.declared.axes
        return self._distortion(tuple(true[axis] for axis in axes), tuple(fed[axis] for axis in axes))

    @cached_property
    def usual_distortion(self) -> str | None:
        """For sizes that are not known yet: that at some below the default, which would be padded."""
        analysis = self._analysis
        usual = analysis.accepted.defaults
        varying = sorted(analysis.varying & usual.keys(), key=str)
        for less, axes in product(_LESS_THAN_USUAL, [varying, *([axis] for axis in varying)]):
            true = usual | {axis: max(usual[axis] - less, 1) for axis in axes}
            if (fed := analysis.accepted.nearest(true, "up")) and (harm := self.distortion(true, fed)):
                return harm
        return None

    def _find_distortion(self, *points: tuple[int, ...]) -> str | None:
        analysis = self._analysis
        true, fed = (dict(zip(analysis.declared.axes, point, strict=True)) for point in points)
        # Where the graph gives no result to compare with, padding is harmless if more of it changes nothing.
        if not all(self._runs.at(*points[0])):
            beyond = {axis: size + (size != true[axis]) for axis, size in fed.items()}
            if larger := analysis.accepted.nearest(beyond, "up"):
                true, fed = fed, larger
        if harm := self._padding.harm(true, fed):
            return f"{analysis.layer_of(harm.node)} {harm.deed} an axis that is padded"
        for each in self._walk.facts.requirements:
            if (
                each.cause == "case"
                and each.node
                and substitute(each.condition, true) != substitute(each.condition, fed)
            ):
                return f"{analysis.layer_of(each.node.name)} branches on the length of an axis that is padded"
        return None

    @cached_property
    def _runs(self) -> Program:
        found = (each for each in self._analysis.requirements if each.node and each.kind == "fails")
        return Program([each.condition for each in found], self._analysis.declared.axes)

    def lineage(self, ref: Ref, axis: int) -> list[Track]:
        """The steps that made one axis of a tensor from the input's, earliest first."""
        along: Sequence[Strand] = [each for each in self.strands(ref) if each.axis == axis]
        tracks, steps = [each.track for each in along], []
        while tracks:
            track = min(tracks, key=lambda each: each.is_blank)
            steps += [track] if track.map and track.sources else []
            tracks = [each for each in track.sources if track.map or each.length == track.length] or list(
                track.sources
            )
        return steps[::-1]


def _first_step(track: Track, firsts: Mapping[Track, Track | None]) -> Track | None:
    earlier = (first for source in track.sources if (first := firsts[source]))
    return min(earlier, key=lambda each: each.serial, default=track if track.map else None)
