"""Making the edits that were proposed, in loop and branch bodies too."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeAlias

from jupyter_varshape.graph.nodes import Graph, Node, Ref, make_node
from jupyter_varshape.graph.prune import edited
from jupyter_varshape.graph.values import SavedShape
from jupyter_varshape.rewrite.building import AtHand, Builder
from jupyter_varshape.rewrite.change import Change
from jupyter_varshape.rewrite.reshaping.original import OriginalGraph
from jupyter_varshape.symbolic.expr import Expr
from jupyter_varshape.symbolic.printing import show_shape

_Axes: TypeAlias = Mapping[Expr, Callable[[Builder], Ref]]


class Edit(NamedTuple):
    node: Node
    change: Change
    at_hand: AtHand
    build: Callable[[Builder, Node], Node]


class Reshaped(NamedTuple):
    graph: Graph
    layers: Mapping[str, str]
    changes: list[Change]


def holding(
    original: OriginalGraph, node: Node, axes: Iterable[Expr], reason: str
) -> dict[tuple[Node, Hashable], Edit]:
    """The edits that make a node wait for a check that these axes have their saved sizes."""
    declared, held, edits = original.declared, set(axes), dict[tuple[Node, Hashable], Edit]()
    for key, shape in declared.model_shapes().items():
        after = tuple(declared.freed[size] if size in held else size for size in shape or ())
        if shape and after != shape:
            change = Change(original.layer_of(node), node.op, show_shape(shape), show_shape(after), reason)
            fixed = tuple(size if isinstance(size, int) else None for size in after)
            build = partial(_after_a_check, (original.graph.inputs[key], 0), fixed)
            edits[node, (key, fixed)] = Edit(node, change, {}, build)
    return edits


def _after_a_check(ref: Ref, shape: SavedShape, builder: Builder, node: Node) -> Node:
    check, _ = builder.add("EnsureShape", ref, shape=shape, T=builder.dtype(ref))
    return replace(node, controls=[*node.controls, check])


def applied(original: OriginalGraph, edits: Sequence[Edit]) -> Reshaped:
    graph, declared, layers = original.graph, original.declared, original.layers
    by_node: dict[Node, list[Edit]] = {}
    for edit in edits:
        by_node.setdefault(edit.node, []).append(edit)
    axes = {
        size: partial(Builder.length, ref=(graph.inputs[key], 0), axis=axis)
        for key, shape in reversed(declared.model_shapes().items())
        for axis, size in enumerate(shape or ())
        if isinstance(size, Expr) and size.op == "symbol"
    }
    graph, owners = _rewritten(graph, by_node, axes) if by_node else (graph, {})
    names = {**layers, **{name: layers[owner] for name, owner in owners.items()}}
    return Reshaped(graph, names, list(dict.fromkeys(edit.change for edit in edits)))


def _rewritten(graph: Graph, edits: Mapping[Node, list[Edit]], axes: _Axes) -> tuple[Graph, dict[str, str]]:
    """Also gives, for each new node, the one that it was made for."""
    builder, changed = Builder(graph, axes), []
    for saved in graph.nodes.values():
        builder.owner, node = saved.name, saved
        for edit in edits.get(saved, ()):
            builder.at_hand = edit.at_hand
            node = edit.build(builder, node)
        bodies = (body for each in (saved.bodies or {}).values() for body in each)
        if saved.bodies and any(inner in edits for body in bodies for inner in body.all_nodes()):
            node = _with_axes_passed_in(node, builder, edits, list(axes))
        if node is not saved:
            changed.append(node)
    return edited(graph, [*builder.nodes.values(), *changed]), builder.owners


def _with_axes_passed_in(
    node: Node, builder: Builder, edits: Mapping[Node, list[Edit]], axes: list[Expr]
) -> Node:
    names = [f"{node.name}/declared_axis_{place}" for place in range(len(axes))]
    arguments = {name: make_node(name, "Placeholder", dtype="int32") for name in names}
    inside = {axis: partial(_argument, name) for axis, name in zip(axes, names, strict=True)}

    def rewritten(attr: str, body: Graph) -> Graph:
        returned = {f"output_{len(body.outputs) + place}": (name, 0) for place, name in enumerate(names)}
        wider = Graph(
            arguments | body.nodes,
            body.inputs | {name: name for name in names},
            body.outputs | (returned if attr == "body" else {}),
            body.effects,
        )
        return _rewritten(wider, edits, inside)[0]

    types = "T" if node.op.endswith("While") else "Tin"
    attrs = {types: node.attr(types) + ["int32"] * len(axes)}
    if types == "T" and (shapes := node.attr("output_shapes")):
        attrs["output_shapes"] = shapes + [()] * len(axes)
    bodies = {attr: [rewritten(attr, body) for body in each] for attr, each in (node.bodies or {}).items()}
    return replace(node.changed([*node.inputs, *map(builder.size, axes)], **attrs), bodies=bodies)


def _argument(name: str, _: Builder) -> Ref:
    return name, 0
