"""A live model, traced again at other sizes. That shows which of its constants follow the size."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import NamedTuple

from jupyter_varshape.analysis.declaration import Declaration
from jupyter_varshape.formats.evidence import Evidence
from jupyter_varshape.graph.nodes import Graph, Node
from jupyter_varshape.graph.values import SavedShape
from jupyter_varshape.rewrite.reshaping.formulas import Point
from jupyter_varshape.symbolic.evaluate import substitute_all
from jupyter_varshape.symbolic.expr import Expr
from jupyter_varshape.symbolic.region import Region

# Each axis gets another factor, and odd sizes tell rounding up from rounding down.
_FACTORS, _OFFSETS = (3, 2, 5, 4), (0, -1, 1)
_CHANGE_ANYWAY = ("seed", "seed2", "shared_name")


class Probe(NamedTuple):
    point: dict[Expr, int]
    moved: dict[Node, Node] | None  # the saved nodes that differ, and how. None if it has other ops.
    is_afresh: bool


class Probes:
    """`likely` has the sizes that the graph alone seems to accept."""

    def __init__(self, graph: Graph, declared: Declaration, evidence: Evidence, likely: Region) -> None:
        self._graph, self._declared, self._evidence, self._likely = graph, declared, evidence, likely
        self._alone: dict[Expr, Probe | None] = {}
        freed = list(declared.freed)
        self.restructuring: list[Expr] = []  # the axes at other sizes of which the code builds other ops
        self.taken = self._probes(freed)
        if not self.taken:
            alone = {axis: self._probe_of(axis) for axis in freed}
            self.restructuring = [a for a, p in alone.items() if p and p.is_afresh and p.moved is None]
            freed = [axis for axis, probe in alone.items() if probe and probe.moved is not None]
            self.taken = self._probes(freed) if freed else []
        self.moved = {node for probe in self.taken for node in probe.moved or ()}
        covers = len(freed) + len(self.restructuring) == len(declared.freed)
        # Whether a constant that did not move is thereby known to stay.
        self.are_conclusive = covers and all(probe.is_afresh for probe in self.taken)

    def versions(self, node: Node, axis_by_axis: bool = False) -> list[tuple[Point, Node]]:
        """The node at each size, the saved one first. `axis_by_axis` takes a further probe for each axis."""
        probes = [*self.taken, *map(self._probe_of, self._declared.freed if axis_by_axis else ())]
        others = [
            (each.point, each.moved.get(node, node)) for each in probes if each and each.moved is not None
        ]
        return [(self._declared.freed, node), *others]

    def axes_behind(self, nodes: Collection[Node]) -> list[Expr]:
        """The axes that these nodes move with."""
        alone = {axis: self._probe_of(axis) for axis in self._declared.freed}
        found = [a for a, p in alone.items() if not p or p.moved is None or p.moved.keys() & nodes]
        return found or list(alone)

    def _probe_of(self, axis: Expr) -> Probe | None:
        if axis not in self._alone:
            self._alone[axis] = self._probe([axis], len(_OFFSETS) - 1)
        return self._alone[axis]

    def _probes(self, axes: Sequence[Expr]) -> list[Probe]:
        """All of them, or none."""
        probes = []
        for turn in range(len(_OFFSETS)):
            if not (probe := self._probe(axes, turn)) or probe.moved is None:
                return []
            probes.append(probe)
        return probes

    def _probe(self, axes: Sequence[Expr], turn: int) -> Probe | None:
        saved = self._declared.freed
        multiples = {a: saved[a] * _FACTORS[(turn + place) % len(_FACTORS)] for place, a in enumerate(axes)}
        wishes = {a: max(size + _OFFSETS[turn], saved[a] + 1) for a, size in multiples.items()}
        uneven = {axis: self._likely.alone(axis).above(size) or size for axis, size in wishes.items()}
        near = {axis: saved[axis] + (size - saved[axis]) // 8 + 1 for axis, size in multiples.items()}
        for point in saved | uneven, saved | multiples, saved | near:
            if traced := self._evidence.traced_at(self._shapes_at(point)):
                return Probe(point, _moved(self._graph, traced.graph), traced.is_afresh)
        return None

    def _shapes_at(self, point: dict[Expr, int]) -> dict[str, SavedShape]:
        """A length that was saved open stays open."""
        shapes = {key: self._graph.nodes[name].attr("shape") for key, name in self._graph.inputs.items()}
        for key, sizes in self._declared.model_shapes().items():
            if sizes and shapes[key]:
                pairs = zip(shapes[key], substitute_all(sizes, point), strict=True)
                shapes[key] = tuple(new if old and isinstance(new, int) else old for old, new in pairs)
        return shapes


def _moved(saved: Graph, other: Graph) -> dict[Node, Node] | None:
    """Nodes that the data goes through are paired by their order, and the rest by what reads them."""
    ours, theirs = _fed(saved), _fed(other)
    if [node.op for node in ours] != [node.op for node in theirs]:
        return None
    ends = zip(saved.outputs.values(), other.outputs.values(), strict=False)
    pending = [
        *zip(ours, theirs, strict=True),
        *((saved.nodes[a], other.nodes[b]) for (a, _), (b, _) in ends),
    ]
    seen, moved = set(), {}
    while pending:
        node, twin = pending.pop()
        if node in seen:
            continue
        seen.add(node)
        if node.op != twin.op or len(node.inputs) != len(twin.inputs):
            moved[node] = twin
            continue
        sources = zip(node.inputs, twin.inputs, strict=True)
        pending += ((saved.nodes[a], other.nodes[b]) for (a, _), (b, _) in sources)
        for attr, bodies in (node.bodies or {}).items():
            for pair in zip(bodies, (twin.bodies or {})[attr], strict=False):
                if (inside := _moved(*pair)) is None:
                    return None
                moved |= inside
        if _has_other_numbers(node, twin):
            moved[node] = twin
    return moved


def _fed(graph: Graph) -> list[Node]:
    fed = graph.downstream(graph.inputs.values()).difference(graph.inputs.values())
    return [node for name, node in graph.nodes.items() if name in fed]


def _has_other_numbers(node: Node, twin: Node) -> bool:
    if node.bodies or node.op == "Placeholder" or (node.op == "Const" and node.dtype() == "string"):
        return False
    names = (name for name in node.proto.attr if name[0] != "_" and name not in _CHANGE_ANYWAY)
    return any(node.proto.attr[name] != twin.proto.attr.get(name) for name in names)
