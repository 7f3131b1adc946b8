"""Which axes of an output are an image's height and width, where the sizes are numbers that do not tell."""

from __future__ import annotations

from typing import NamedTuple

from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.graph.nodes import Node, Ref
from jupyter_varshape.rules import reductions
from jupyter_varshape.rules.images import RESIZES
from jupyter_varshape.rules.registry import RULES
from jupyter_varshape.rules.tensor import Shape

MAP_OPS = {
    **dict.fromkeys(["Conv2D", "Conv3D", "DepthwiseConv2dNative", "ExtractImagePatches", "SpaceToDepth"], 0),
    **dict.fromkeys(["MaxPool", "AvgPool", "MaxPool3D", "AvgPool3D", "DepthToSpace", *RESIZES], 0),
    **dict.fromkeys(["Conv2DBackpropInput", "Conv3DBackpropInputV2"], 2),
}


class _Map(NamedTuple):
    """`axes` are those of the height and the width. A flattened map has none, but may get them back."""

    sizes: Shape
    axes: tuple[int, ...]


def image_axes(walk: Walk, image: str, axes: tuple[int, int]) -> dict[str, tuple[int, ...]]:
    """Follows `axes` of the input `image` to the outputs that still have them. All in the model's layout."""
    start = walk.graph.inputs[image], 0
    maps: dict[Ref, _Map] = {start: _at(walk[start].shape or (), axes)}
    for name, node in walk.graph.nodes.items():
        if sources := [ref for ref in node.inputs if ref in maps]:
            source = max(sources, key=lambda ref: (bool(maps[ref].axes), maps[ref].sizes != (1, 1)))
            for index, result in enumerate(walk.tensors.get(name, ())):
                if result.shape and (found := _through(walk, node, source, maps[source], result.shape)):
                    maps[name, index] = found
    return {key: maps[ref].axes for key, ref in walk.graph.outputs.items() if ref in maps and maps[ref].axes}


def _at(shape: Shape, axes: tuple[int, ...]) -> _Map:
    return _Map(tuple(shape[axis] for axis in axes), axes)


def _through(walk: Walk, node: Node, source: Ref, known: _Map, after: Shape) -> _Map | None:
    rank = len(walk[source].shape or ())
    listed = walk[node.inputs[1]].value if len(node.inputs) > 1 else None
    if known.axes and listed is not None:
        if node.op == "Transpose":
            return _at(after, tuple(list(listed.flat).index(axis) for axis in known.axes))
        if RULES.get(node.op) in (reductions.reduction, reductions.arg_extreme) and len(after) < rank:
            gone = {axis % rank for axis in listed.flat}
            left = [axis for axis in range(rank) if axis not in gone]
            return _at(after, tuple(map(left.index, known.axes))) if gone.isdisjoint(known.axes) else None
    if not known.axes and node.op not in ("Reshape", *MAP_OPS):
        return known
    if known.axes and len(after) == rank and node.op not in ("Reshape", "Einsum"):
        return _at(after, known.axes)
    height, width = known.axes or (1, 2)
    pairs = [(at, at + width - height) for at in range(len(after)) if 0 <= at + width - height < len(after)]
    fitting = [pair for pair in pairs if _at(after, pair).sizes == known.sizes]
    nearest = min(fitting, key=lambda pair: abs(pair[0] - height), default=())
    return _Map(known.sizes, nearest) if nearest or node.op == "Reshape" else None
