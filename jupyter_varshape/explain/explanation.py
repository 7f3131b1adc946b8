"""A verdict in words: which layer, which formulas, why, and what to do."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

from jupyter_varshape.analysis.accepted import Accepted, Sizes
from jupyter_varshape.analysis.binding import at
from jupyter_varshape.analysis.geometry.geometry import Geometry
from jupyter_varshape.analysis.judge import Finding, Status
from jupyter_varshape.analysis.memory.budget import free_bytes
from jupyter_varshape.analysis.memory.peak import Peak
from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.explain.lineage import lineage, parting
from jupyter_varshape.explain.quantities import bytes_text
from jupyter_varshape.explain.ties import Ties, ties_of
from jupyter_varshape.explain.wording import joined, musts, no_size, size_text, with_marks
from jupyter_varshape.graph.layers import kind_of
from jupyter_varshape.graph.nodes import Ref
from jupyter_varshape.rules.facts import Requirement
from jupyter_varshape.rules.tensor import DATA, SIZES
from jupyter_varshape.symbolic.expr import Dim, Expr, origins
from jupyter_varshape.symbolic.printing import show, show_shape
from jupyter_varshape.symbolic.terms import symbols_of

_NOUNS = {"N": "batch size", "C": "channel count", "H": "height", "W": "width", "D": "depth", "T": "length"}
_VERBS = {"fails": "fails", "suspect": "is suspect", "unknown": "is unknown"}
_CAUSES = {
    "small": "The input is too small.",
    "reshape": "The Reshape is hard-coded for another size.",
    "weights": "A matmul against fixed weights takes one number of features only.",
    "pool": "A fixed window is used as global pooling, so the rest of the map is ignored.",
    "fold": "A hard-coded Reshape with -1 mixes the batch with other axes.",
    "table": "The table has no more rows.",
    "constant": "A constant in the graph fixes this size.",
}


class Verdict:
    """`status` is "ok", "fails", "suspect" or "unknown". `str()` gives the explanation."""

    def __init__(
        self, finding: Finding, given: Sizes, explainer: Explainer, peak_of: Callable[[Finding], Peak] | None
    ) -> None:
        self.status: Status = finding.status
        self.finding, self._given, self._explainer, self._peak_of = finding, given, explainer, peak_of

    @cached_property
    def peak(self) -> Peak | None:
        """The memory of a call at an accepted size: `.bytes`, the layer `.at`, and `.unknown_at`."""
        return self._peak_of(self.finding) if self and self._peak_of else None

    @property
    def layer(self) -> str | None:
        """The layer to blame. There is none if the size is accepted, or only breaks the spec."""
        node = self.finding.broken[0].node if self.finding.broken else None
        return self._explainer.layers[node.name] if node else None

    @cached_property
    def nearest(self) -> list[dict[str, int]]:
        """The accepted sizes next below and above a refused one."""
        return [{str(axis): size for axis, size in each.items()} for each in self._neighbours]

    @cached_property
    def _neighbours(self) -> list[Sizes]:
        refused = self.status in ("fails", "suspect")
        return self._explainer.neighbours(self._given or self.finding.sizes) if refused else []

    def __bool__(self) -> bool:
        return self.status == "ok"

    def __repr__(self) -> str:
        lines = self._explainer.lines(self.finding, self._given or self.finding.sizes, self._neighbours)
        return "\n".join([*lines, _peak_text(self.peak)] if self.peak else lines)


def _peak_text(peak: Peak) -> str:
    amount, free = bytes_text(peak.bytes), free_bytes()
    if peak.unknown_at:
        text = f"Its peak memory is {amount} or more: the size of {peak.unknown_at} is not known beforehand."
    else:
        text = f"Its peak memory is about {amount}" + (f", at {peak.at}." if peak.at else ".")
    return f"{text} Only {bytes_text(free)} is free." if peak.bytes > free else text


class Explainer:
    def __init__(
        self,
        walk: Walk,
        accepted: Accepted,
        layers: Mapping[str, str],
        geometry: Callable[[], Geometry],
        advise: Callable[[Sizes], str | None],
    ) -> None:
        self.walk, self.accepted, self.layers, self.advise = walk, accepted, layers, advise
        self.declared, self.geometry = accepted.declared, geometry

    @cached_property
    def ties(self) -> Ties:
        return ties_of(self.accepted.for_one)

    def neighbours(self, given: Sizes) -> list[Sizes]:
        """A batch that was given stays, if some size works with it."""
        accepted = self.accepted
        batch = {axis: size for axis, size in given.items() if axis in accepted.batch}
        others = {axis: size for axis, size in given.items() if axis not in batch}
        for kept, target in (batch, others), ({}, given):
            found = [accepted.nearest(target, direction, kept) for direction in ("down", "up")]
            found = found if any(found) else [accepted.nearest(target, "nearest", kept)]
            if any(found):
                return [kept | each for each in found if each]
        return []

    def lines(self, finding: Finding, given: Sizes, neighbours: list[Sizes]) -> Iterator[str]:
        subject = size_text(self.declared, given)
        if finding.status == "ok":
            yield f"{subject} is accepted."
            return
        blamed, sizes = finding.broken[0], finding.sizes
        yield f"{subject} {_VERBS[finding.status]}{self.place(blamed)}: {self.reason(blamed, sizes)}."
        if finding.status == "unknown":
            yield "Nothing else rules it out. Run it to see" + (
                ", or give the op a rule with @vs.shape_rule."
                if blamed.cause == "rule" and blamed.node
                else "."
            )
            return
        yield from self._formulas(blamed, sizes)
        if cause := _CAUSES.get(blamed.cause):
            yield cause
        if blamed.cause == "fold":
            yield f"If that is meant, declare the output: `{self._fold_line(blamed)}`."
        if advice := self.advise(sizes):
            yield advice
        yield " ".join(self._way_out(given, neighbours))

    def place(self, requirement: Requirement) -> str:
        if requirement.node is None:
            return ""
        layer = self.layers[requirement.node.name]
        return f" at {layer} ({self._kinds(layer)})"

    def _kinds(self, layer: str) -> str:
        nodes = [self.walk.graph.nodes[name] for name in self._members[layer]]
        fed = [node for node in nodes if self.walk.is_fed(node.name)] or nodes
        return kind_of(fed, len(self.walk[fed[-1].name, 0].shape or ()))

    @cached_property
    def _members(self) -> dict[str, list[str]]:
        members: dict[str, list[str]] = {}
        for name in self.walk.graph.nodes:
            members.setdefault(self.layers[name], []).append(name)
        return members

    def reason(self, requirement: Requirement, sizes: Sizes) -> str:
        """With numbers for the axes in `sizes`, and formulas for the others."""
        values = [at(value, sizes) for value in requirement.values]
        roles = {
            self.declared.roles.get(a)
            for a in symbols_of(*requirement.values) or symbols_of(requirement.condition)
        }
        noun = _NOUNS.get(roles.pop() or "", "size") if len(roles) == 1 else "size"
        texts = [show_shape(value) if isinstance(value, tuple) else show(value) for value in values]
        return requirement.reason.format(*texts, noun=noun, condition=show(requirement.condition))

    def in_general(self, requirement: Requirement) -> str:
        return (
            f"This size {_VERBS[requirement.kind]}{self.place(requirement)}: {self.reason(requirement, {})}."
        )

    def _formulas(self, blamed: Requirement, sizes: Sizes) -> Iterator[str]:
        sides = [(ref, axis) for ref, axis in blamed.sides if 0 <= axis < len(self.walk[ref].shape or ())]
        if sides:
            rows = [(self._label(ref), (self.walk[ref].shape or ())[axis]) for ref, axis in sides]
        else:
            label = self.layers[blamed.node.name] if blamed.node else ""
            formulas: list[Dim] = [v for v in blamed.values if isinstance(v, Expr) and v.op != "symbol"]
            rows = [(label, formula) for formula in formulas[:1]]
        rows = [row for row in rows if origins(row[1]) <= {"axis"}]
        widths = [max((len(str(row[column])) for row in rows), default=0) for column in (0, 1)]
        for label, size in rows:
            number = f" = {at(size, sizes)}" if isinstance(size, Expr) else ""
            yield f"  {label:<{widths[0]}}  {size!s:<{widths[1]}}{number}".rstrip()
        if len(rows) == len(sides) == 2:
            if not all(isinstance(size, Expr) for _, size in rows):
                if any(not self.walk[ref].depends & DATA for ref, _ in sides):
                    yield "One of them is a stored table, such as of positions, that was made for one size."
            elif symbols_of(rows[0][1]).isdisjoint(symbols_of(rows[1][1])):
                axes = [axis for _, size in rows for axis in self.declared.axes if axis in symbols_of(size)]
                named = joined([f"{axis} = {sizes[axis]}" for axis in axes])
                yield f"They follow from different axes, {named}."
            else:
                left, right = (lineage(self.geometry().lineage(*side), self.layers) for side in sides)
                yield from filter(None, [parting(left, right, sizes)])

    def _label(self, ref: Ref) -> str:
        return self.layers[ref[0]] if self.walk[ref].depends & (DATA | SIZES) else "stored"

    def _fold_line(self, blamed: Requirement) -> str:
        rows, _, key = blamed.values
        shape = self.walk[self.walk.graph.outputs[key]].shape or ()
        free = next(name for name in ("M", "R", "rows") if name not in self.accepted.by_name)
        named = f"{key}: " if len(self.walk.graph.outputs) > 1 else ""
        written = (free if size == rows else size if isinstance(size, int) else None for size in shape)
        return f"-> {named}{show_shape(tuple(written))}"

    def _way_out(self, given: Sizes, neighbours: list[Sizes]) -> Iterator[str]:
        if not neighbours:
            yield (
                no_size(self.accepted)[0]
                if self.accepted.region.proven_empty()
                else "No accepted size is near."
            )
            return
        if not given.keys() <= self.declared.bound.keys():
            yield from musts(self.accepted, self.ties)
        is_alike = len(set(given.values()) - {1}) == 1 and given.keys().isdisjoint(self.declared.bound)
        texts = [size_text(self.declared, each, brief=is_alike) for each in neighbours]
        yield f"Nearest: {joined(list(dict.fromkeys(texts)), 'or')}."
        moved = {axis for each in neighbours for axis in given if each[axis] != given[axis]}
        unmarked = moved - self.declared.varying - self.declared.bound.keys() - {*self.accepted.batch}
        if unmarked := unmarked - self.declared.made_up:
            marked = with_marks(axis for axis in given if axis in unmarked)
            yield f"To have it padded or resized, declare {marked}."
        if moved <= self.declared.varying.difference(self.accepted.batch):
            can_pad = all(neighbours[-1][axis] >= size for axis, size in given.items())
            true = self.accepted.complete(given)
            harm = self.geometry().distortion(true, true | neighbours[-1]) if can_pad else None
            if can_pad and not harm:
                yield f'on_mismatch="pad" runs it at {texts[-1]} and crops the result.'
            elif {"H", "W"} <= set(self.declared.roles.values()):
                yield 'on_mismatch="resize" scales it to an accepted size.'
            if harm:
                yield f'on_mismatch="pad" would distort the result: {harm}.'
