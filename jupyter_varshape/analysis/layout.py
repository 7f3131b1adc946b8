"""Which of an input's axes are the batch, the channels and space: to the model, and to the user."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TypeAlias

from jupyter_varshape.analysis.walk import StopWalk, Walk
from jupyter_varshape.graph.nodes import Graph, Node
from jupyter_varshape.graph.values import SavedShape
from jupyter_varshape.rules.facts import Facts
from jupyter_varshape.rules.loops import strides_of
from jupyter_varshape.rules.maps import Across, Resampled, Strided
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.origin import Origin
from jupyter_varshape.rules.registry import RULES, Result
from jupyter_varshape.rules.tensor import DATA, Shape
from jupyter_varshape.symbolic.expr import Dim, Expr, origins, symbol
from jupyter_varshape.symbolic.terms import symbols_of

Roles: TypeAlias = tuple[str | None, ...]

SPATIAL = ("T", "D", "H", "W")  # in the order that a model has them in
ROLES = ("N", *SPATIAL, "C")
_MOST_CHANNELS = 4


def layouts_in_graph(graph: Graph, ranks: Mapping[str, int]) -> dict[str, str]:
    """For the inputs that reach a convolution, a pool or a recurrence: N, C or S (space) for each axis."""
    shapes = {key: tuple(symbol(f"{key} {axis}") for axis in range(rank)) for key, rank in ranks.items()}
    found: dict[str, str] = {}

    def on_map(nhwc: Shape) -> None:
        for key, axes in shapes.items():
            if key not in found and (layout := _layout_from(axes, nhwc)):
                found[key] = layout
        if len(found) == len(shapes):
            raise StopWalk

    def unstack(op: Op) -> Result:
        if len(shape := op.input(0).shape) > 1 and _feeds_a_recurrence(graph, op.node):
            on_map((shape[1], shape[0], *(shape[2:] or [1])))
        return RULES[op.node.op](op)

    if shapes:
        others = {key: numbered(key, graph.nodes[name].attr("shape")) for key, name in graph.inputs.items()}
        Walk(
            _weights_late(graph),
            others | shapes,
            partial(Facts, on_map=on_map),
            {"TensorListFromTensor": unstack},
        )
    return found


def _weights_late(graph: Graph) -> Graph:
    """A file lists all variables first, and a walk that stops at the first layer needs few of them."""
    late = {name: node for name, node in graph.nodes.items() if node.op == "VarHandleOp"}
    nodes = {}
    for name, node in graph.nodes.items():
        if node.op != "VarHandleOp":
            for source, _ in node.inputs:
                if source in late:
                    nodes[source] = late.pop(source)
            nodes[name] = node
    return replace(graph, nodes=nodes | late)


def unbatched_layouts(graph: Graph, saved: Mapping[str, SavedShape], keys: Iterable[str]) -> dict[str, str]:
    """For signals, (T) or (T, C), whose first axis the graph does not treat as one of separate samples."""
    shapes = {key: numbered(key, each) for key, each in saved.items()}
    dtypes = {key: graph.dtype((graph.inputs[key], 0)) for key in keys}
    signals = {
        key: shape
        for key, dtype in dtypes.items()
        if (shape := shapes[key]) and [*map(type, shape)] in ([Expr], [Expr, int]) and dtype != "string"
    }
    if not signals:
        return {}
    walk = Walk(graph, shapes)
    in_time = symbols_of(*_lengths_with_neighbours(walk))
    results = [walk[ref].shape for ref in graph.outputs.values()]
    firsts = {shape[0] for shape in shapes.values() if shape and isinstance(shape[0], Expr)}
    may_have_rows = None in results or any(
        size in firsts or origins(size) - {"axis"} for shape in results for size in shape or ()
    )
    return {
        key: "SC"[: len(shape)]
        for key, shape in signals.items()
        if shape[0] in in_time or (len(shape) == 1 and "float" in dtypes[key] and not may_have_rows)
    }


def _lengths_with_neighbours(walk: Walk) -> Iterator[Dim]:
    """Of the axes along which an op reads the positions round each one, or those before it."""
    for tensor in chain.from_iterable(walk.tensors.values()):
        if isinstance(origin := tensor.origin, Origin) and tensor.depends & DATA:
            for reading in origin.stated:
                for length, along in zip(
                    origin.operands[reading.operand].shape or (), reading.maps, strict=False
                ):
                    match along:
                        case Strided(size=1):
                            pass
                        case Strided() | Resampled() | Across(reads="earlier" | "later"):
                            yield length


def _feeds_a_recurrence(graph: Graph, unstacking: Node) -> bool:
    """A loop with a state goes over time. One without, as tf.map_fn makes, mostly goes over the batch."""
    loops = (node for node in graph.nodes.values() if node.bodies and (unstacking.name, 0) in node.inputs)
    return any(
        stride is None and "float" in dtype
        for loop in loops
        for body in (loop.bodies or {}).get("body", ())
        for stride, dtype in zip(strides_of(body), loop.attr("T"), strict=True)
    )


def numbered(key: str, saved: SavedShape) -> Shape | None:
    if saved is None:
        return None
    return tuple(size or symbol(f"{key} {axis}") for axis, size in enumerate(saved))


def _layout_from(axes: Sequence[Expr], nhwc: Shape) -> str | None:
    batch, space, channels = symbols_of(nhwc[0]), symbols_of(*nhwc[1:-1]), symbols_of(nhwc[-1])
    if space.isdisjoint(axes) or any(len(symbols_of(size)) > 1 for size in nhwc[1:]):
        return None
    marks = [
        "S" if axis in space else "N" if axis in batch else "C" if axis in channels else "" for axis in axes
    ]
    # A constant has taken the place of what is left: a batch of 1, or channels that met a mean.
    if "N" not in marks and not marks[0] and marks.count("") > ("C" not in marks):
        marks[0] = "N"
    if "C" not in marks and marks.count("") == 1:
        marks[marks.index("")] = "C"
    return None if "" in marks else "".join(marks)


def settled(in_graph: str | None, saved: SavedShape, roles: Roles) -> str | None:
    """Unless the graph shows which one axis is the batch, it is only taken to be first if the user's is."""
    if in_graph and in_graph.count("N") < 2:
        return in_graph
    if "N" in roles[1:]:
        return None
    if in_graph is None:
        return _layout_in_signature(saved)
    before, batch, after = in_graph.partition("N")
    return before + batch + after.replace("N", "S")


def _layout_in_signature(saved: SavedShape) -> str | None:
    """What the saved sizes show: the channels are the only fixed axis, or the only short one."""
    if saved is None or len(saved) < 3:
        return None
    fixed = [axis for axis, size in enumerate(saved) if axis and size is not None]
    if len(fixed) > 1 and len(saved) > 3:
        fixed = [axis for axis in fixed if (saved[axis] or 0) <= _MOST_CHANNELS]
    if fixed not in ([1], [len(saved) - 1]):
        return None
    return "N" + "".join("C" if [axis] == fixed else "S" for axis in range(1, len(saved)))


def usual_layout(rank: int, is_sequence: bool) -> str:
    return "NS" if rank == 2 and is_sequence else ("N" + "S" * (rank - 2) + "C")[:rank]


def named(layout: str) -> Roles:
    """The roles that a layout's axes go by when the user has named none."""
    count = layout.count("S")
    names = iter(["T"] if count == 1 else [*[None] * (count - len(SPATIAL)), *SPATIAL][-count:])
    return tuple(next(names) if mark == "S" else mark for mark in layout)


def is_usual(roles: Roles) -> bool:
    given = [ROLES.index(role) for role in roles if role]
    return given == sorted(given) and "N" not in roles[1:] and "C" not in roles[:-1]


def order_for(roles: Roles, layout: str, could_be_channels: Sequence[bool]) -> tuple[int, ...]:
    """For each of the model's axes, which of the user's it is. Unnamed ones stay in order where they can."""
    if not any(roles):
        return tuple(range(len(roles)))
    places: dict[str, int] = {mark: roles.index(mark) for mark in "NC" if mark in roles and mark in layout}
    for mark in "NC":
        unnamed = [axis for axis, role in enumerate(roles) if not role and axis not in places.values()]
        if mark in layout and mark not in places:
            own = layout.index(mark)
            unlikely = [mark == "C" and not could for could in could_be_channels]
            places[mark] = min(unnamed, key=lambda axis: (unlikely[axis], axis != own), default=own)
    if len(set(places.values())) < len(places):
        return tuple(range(len(roles)))
    space = [axis for axis in range(len(roles)) if axis not in places.values()]
    ranked = iter(sorted((a for a in space if roles[a] in SPATIAL), key=lambda a: SPATIAL.index(roles[a])))
    in_order = (next(ranked) if roles[axis] in SPATIAL else axis for axis in space)
    return tuple(next(in_order) if mark == "S" else places[mark] for mark in layout)
