"""A spec laid over a model's inputs: a size and a role for every axis."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from typing import TypeVar

from jupyter_varshape.analysis import layout as layouts
from jupyter_varshape.analysis.layout import ROLES, Roles
from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.errors import SpecError, not_among
from jupyter_varshape.graph.nodes import Graph
from jupyter_varshape.graph.values import SavedShape
from jupyter_varshape.rules.tensor import Shape
from jupyter_varshape.spec.declarations import Rule, ShapeLine, Spec, Written
from jupyter_varshape.symbolic.conditions import equal
from jupyter_varshape.symbolic.evaluate import substitute_all
from jupyter_varshape.symbolic.expr import Dim, Expr, symbol
from jupyter_varshape.symbolic.printing import show_shape
from jupyter_varshape.symbolic.terms import symbols_of

Item = TypeVar("Item")
_RANKS_TO_TRY = (4, 3, 5)
_SPELLINGS = {
    **dict.fromkeys(["n", "b", "batch", "batch_size"], "N"),
    **dict.fromkeys(["c", "ch", "channel", "channels", "bands"], "C"),
    **dict.fromkeys(["h", "height", "rows"], "H"),
    **dict.fromkeys(["w", "width", "cols", "columns"], "W"),
    **dict.fromkeys(["d", "depth"], "D"),
    **dict.fromkeys(["t", "time", "length", "frames", "steps"], "T"),
}


@dataclass(frozen=True)
class DeclaredInput:
    """In the user's order. An input of unknown rank has no `shape`."""

    shape: Shape | None
    roles: Roles = ()
    order: tuple[int, ...] = ()  # the model's axis i is the user's order[i]

    def for_model(self, items: Sequence[Item]) -> tuple[Item, ...]:
        return tuple(items[axis] for axis in self.order)

    @property
    def is_transposed(self) -> bool:
        return list(self.order) != sorted(self.order)


@dataclass
class Declaration:
    spec: Spec
    inputs: dict[str, DeclaredInput] = field(default_factory=dict)
    varying: set[Expr] = field(default_factory=set)
    roles: dict[Expr, str | None] = field(default_factory=dict)  # every axis, in the order written
    made_up: set[Expr] = field(default_factory=set)  # axes that the user did not name
    numbers: dict[Expr, Written] = field(default_factory=dict)  # written as numbers, and open in the model
    bound: dict[Expr, Dim] = field(default_factory=dict)  # names that the model gives a size
    freed: dict[Expr, int] = field(default_factory=dict)  # ? axes that the signature fixes, and at what size
    rules: list[Rule] = field(default_factory=list)
    scalars: Sequence[str] = ()  # inputs that were taken for scalars, for want of any shape

    def model_shapes(self) -> dict[str, Shape | None]:
        return {key: each.shape and each.for_model(each.shape) for key, each in self.inputs.items()}

    def binding(self, values: Mapping[Expr, Dim]) -> Declaration:
        inputs = {
            key: replace(each, shape=each.shape and tuple(substitute_all(each.shape, values)))
            for key, each in self.inputs.items()
        }
        return replace(self, inputs=inputs, bound=self.bound | dict(values))

    @property
    def axes(self) -> list[Expr]:
        return [axis for axis in self.roles if axis not in self.bound]

    @property
    def batch(self) -> list[Expr]:
        return [axis for axis in self.axes if self.roles[axis] == "N"]


def declare(graph: Graph, spec: Spec, model_layout: str | None = None) -> Declaration:
    saved = {key: graph.nodes[name].attr("shape") for key, name in graph.inputs.items()}
    lines = match_lines(spec.inputs, list(graph.inputs), "input")
    written = {key: spread(line, saved[key], key) for key, line in lines.items()}
    ranks = {key: len(each) for key in saved if (each := written.get(key, saved[key])) is not None}
    unusual = {key for key, axes in written.items() if not layouts.is_usual(_roles(axes))}
    found = layouts.layouts_in_graph(
        graph, {k: rank for k, rank in ranks.items() if rank > 2 or k in unusual}
    )
    for key in saved.keys() - ranks.keys():
        for rank in _RANKS_TO_TRY:
            if key not in found and (tried := layouts.layouts_in_graph(graph, {key: rank})):
                found, ranks[key] = found | tried, rank
    scalars = _likely_scalars(graph, saved, ranks)
    ranks |= dict.fromkeys(scalars, 0)
    unnamed = [key for key in ranks if key not in found and not any(_roles(written.get(key, ()))[:1])]
    with_ranks = saved | {key: saved[key] or (None,) * rank for key, rank in ranks.items()}
    found |= layouts.unbatched_layouts(graph, with_ranks, unnamed)
    if model_layout:
        found |= _given_layouts(model_layout, ranks)

    builder = _Builder(spec, shares_batch=min(2, max(ranks.values(), default=0)))
    for key in dict.fromkeys([*lines, *saved]):
        if key not in ranks:
            builder.result.inputs[key] = DeclaredInput(None)
            continue
        layout = layouts.settled(found.get(key), saved[key], _roles(written.get(key, ())))
        if layout is None and key in unusual:
            usual = "".join(role or "" for role in layouts.named(layouts.usual_layout(ranks[key], True)))
            raise lines[key].place.error(
                f"The graph does not show in which order the model takes the axes of {key}. Say it, as in "
                f"--model-layout {usual} (model_layout= in Python)."
            )
        sizes = saved[key] or (None,) * ranks[key]
        if layout is None:
            is_sequence = None in sizes[1:] or "int" in graph.dtype((graph.inputs[key], 0))
            layout = layouts.usual_layout(ranks[key], is_sequence)
        builder.add(key, written.get(key, [None] * ranks[key]), sizes, layout)
    return replace(builder.finish(list(saved)), scalars=scalars)


def _likely_scalars(graph: Graph, saved: Mapping[str, SavedShape], ranks: Mapping[str, int]) -> list[str]:
    """Beside inputs that have a shape, one without is mostly a setting, such as a threshold."""
    keys = [key for key in saved if key not in ranks]
    if not keys or not ranks:
        return []
    shapes = {key: layouts.numbered(key, saved[key] or (None,) * ranks.get(key, 0)) for key in saved}
    requirements = Walk(graph, shapes).facts.requirements
    return [] if any(each.condition is False and each.kind == "fails" for each in requirements) else keys


def match_lines(lines: Sequence[ShapeLine], keys: Sequence[str], kind: str) -> dict[str, ShapeLine]:
    matched: dict[str, ShapeLine] = {}
    for line in lines:
        if line.name is None and len(keys) != 1:
            raise line.place.error(
                f"Say which {kind} this is, as in `NAME: (...)`. There are: {', '.join(keys)}."
            )
        key = (
            keys[0] if line.name is None else line.name if line.name in keys else line.name.removesuffix(":0")
        )
        if key not in keys:
            raise line.place.error(not_among(kind, key, keys))
        if matched.setdefault(key, line) is not line:
            raise line.place.error(f"The {kind} {key} is declared twice. Remove one of the lines.")
    return matched


def spread(line: ShapeLine, shape: Sequence[object] | None, key: str) -> list[Written | None]:
    """The line's axes, with None for each that `...` stands for."""
    if shape is None:
        if line.rest_at is not None:
            raise line.place.error(f"The model does not say how many axes {key} has. Write them all out.")
        return list(line.axes)
    missing = len(shape) - len(line.axes)
    if missing < 0 or (missing and line.rest_at is None):
        raise line.place.error(
            f"{key} has {len(shape)} axes, {show_shape(tuple(shape))}, and this line has {len(line.axes)}. "
            "Write each axis, the batch too, or `...` for the rest."
        )
    at = line.rest_at or 0
    return [*line.axes[:at], *[None] * missing, *line.axes[at:]]


def _is_name(size: Dim | None) -> bool:
    return isinstance(size, Expr) and size.op == "symbol"


def _roles(axes: Sequence[Written | None]) -> Roles:
    """A role's own letter comes before another spelling of it. A role that two axes claim goes to neither."""
    names = [str(axis.size) if axis and _is_name(axis.size) else "" for axis in axes]
    spelled = {word: role for word, role in _SPELLINGS.items() if role not in names}
    roles = [name if name in ROLES else spelled.get(name.lower()) for name in names]
    if not {"H", "W"} <= set(roles):  # these are then more likely a hidden size, a window or a dimension
        roles = [
            None if role == "D" or name in ("h", "w") else role
            for name, role in zip(names, roles, strict=True)
        ]
    elif "C" not in roles and roles[-1] == "D" and names[-1] != "D":  # as in (height, width, depth)
        roles[-1] = None
    return tuple(role if roles.count(role) == 1 else None for role in roles)


def _given_layouts(text: str, ranks: Mapping[str, int]) -> dict[str, str]:
    letters = text.upper()
    keys = [key for key, rank in ranks.items() if rank == len(letters)]
    if not keys or not set(letters) <= set(ROLES) or len(set(letters)) < len(letters):
        raise SpecError(
            f"The model layout {text!r} fits no input. Give one of the letters {', '.join(ROLES)} for each "
            "axis, as in NHWC."
        )
    return dict.fromkeys(keys, "".join(letter if letter in "NC" else "S" for letter in letters))


class _Builder:
    def __init__(self, spec: Spec, shares_batch: int) -> None:
        self.result = Declaration(spec, varying=set(map(symbol, spec.varying)), rules=list(spec.rules))
        self.taken = symbols_of(*(axis.size for line in spec.inputs + spec.outputs for axis in line.axes))
        self.shares_batch = shares_batch  # from this rank on, an undeclared batch is the first input's
        self.derived: list[tuple[Written, int | None]] = []

    def add(self, key: str, axes: Sequence[Written | None], saved: Sequence[int | None], layout: str) -> None:
        given = _roles(axes)
        channels = saved[layout.index("C")] if "C" in layout else None
        could_be_channels = [axis is None or channels in (None, axis.size) for axis in axes]
        order = layouts.order_for(given, layout, could_be_channels)
        places = [order.index(axis) for axis in range(len(axes))]
        implied = [layouts.named(layout)[place] for place in places]
        roles = tuple(
            role or (None if other in given else other) for role, other in zip(given, implied, strict=True)
        )
        shape = tuple(
            self._size(key, axis, role, saved[place], len(axes))
            for axis, role, place in zip(axes, roles, places, strict=True)
        )
        self.result.inputs[key] = DeclaredInput(shape, roles, order)

    def _size(self, key: str, axis: Written | None, role: str | None, saved: int | None, rank: int) -> Dim:
        result, size = self.result, axis and axis.size
        if saved is not None and (axis is None or isinstance(size, int)):
            if axis and size != saved:
                raise axis.place.error(_not_as_saved(key, role, saved, size))
            return saved
        if axis is None and role == "N" and rank >= self.shares_batch and result.batch:
            return result.batch[0]
        if not isinstance(size, Expr):
            size = self._new_axis(role)
            if axis and axis.size:
                result.numbers[size] = axis
            elif axis or role not in ("N", "C"):
                result.varying.add(size)
        elif not _is_name(size):
            assert axis
            self.derived.append((axis, saved))
            return size
        result.roles[size] = result.roles.get(size) or role
        if saved is not None:
            earlier = (result.freed if size in result.varying else result.bound).setdefault(size, saved)
            if earlier != saved and axis:
                raise axis.place.error(
                    f"{size} was saved as {earlier} on one axis and as {saved} on this. Name them apart."
                )
        return size

    def _new_axis(self, role: str | None) -> Expr:
        names = (f"{role or 'X'}{number if number > 1 else ''}" for number in count(1))
        axis = next(each for each in map(symbol, names) if each not in self.taken)
        self.taken |= {axis}
        self.result.made_up.add(axis)
        return axis

    def finish(self, keys: Sequence[str]) -> Declaration:
        result = self.result
        for axis, saved in self.derived:
            assert isinstance(axis.size, Expr)
            if loose := sorted(map(str, axis.size.symbols - result.roles.keys())):
                raise axis.place.error(
                    f"{loose[0]} is no axis of an input, so this cannot follow from it. Name this axis, and "
                    "restrict it with `where`, as in: where H % 2 == 0"
                )
            if saved is not None and axis.size.symbols.isdisjoint(result.freed):
                result.rules.append(Rule(equal(axis.size, saved), f"{axis.size} == {saved}", axis.place))
        result.inputs = {key: result.inputs[key] for key in keys}
        result.varying &= result.roles.keys()
        return result.binding(result.bound)


def _not_as_saved(key: str, role: str | None, saved: int, size: object) -> str:
    if role == "C":
        return f"{key} has {saved} channels, not {size}. Write {saved} or C."
    return (
        f"This axis of {key} was saved at {saved}, not {size}. Write {saved}, or {role or 'X'}? to free it."
    )
