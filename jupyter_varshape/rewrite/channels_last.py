"""Channels-first graphs, which TensorFlow cannot run on a CPU, as channels-last ones.

A channels-first op is made to give its result with the channels last. That tensor is then *moved*. Ops that
can work on a moved tensor do so, and it is transposed back only for those that cannot.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.graph.nodes import Graph, Node, Ref, constant, make_node
from jupyter_varshape.graph.prune import assemble

_FORMATS = {"NCHW": "NHWC", "NCDHW": "NDHWC", "CHANNELS_FIRST": "CHANNELS_LAST"}
# Which inputs are maps, and which have an entry for each axis.
_LAYERS: dict[str, tuple[list[int], list[int]]] = {
    **dict.fromkeys(
        "Conv Conv2D Conv3D DepthwiseConv2dNative AvgPool AvgPool3D MaxPool MaxPool3D DepthToSpace "
        "SpaceToDepth BiasAdd FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3".split(),
        ([0], []),
    ),
    **dict.fromkeys(
        ["Conv2DBackpropInput", "Conv3DBackpropInputV2", "DepthwiseConv2dNativeBackpropInput"], ([2], [0])
    ),
    **dict.fromkeys(["AvgPoolGrad", "AvgPool3DGrad"], ([1], [0])),
    **dict.fromkeys(["MaxPoolGrad", "MaxPool3DGrad"], ([0, 1, 2], [])),
    "MaxPoolV2": ([0], [1, 2]),
}
_ELEMENTWISE = frozenset(
    "Abs Add AddN AddV2 Cast Ceil CheckNumerics ClipByValue Cos Div DivNoNan Elu Erf Erfc Exp Expm1 "
    "FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars Floor FloorDiv FloorMod Greater GreaterEqual Identity "
    "IsFinite IsNan LeakyRelu Less LessEqual Log Log1p LogicalAnd LogicalNot LogicalOr Maximum Minimum Mul "
    "MulNoNan Neg OnesLike Pow RealDiv Reciprocal Relu Relu6 Round Rsqrt SelectV2 Selu Sigmoid Sign Sin "
    "Softplus Softsign Sqrt Square SquaredDifference StopGradient Sub Tanh ZerosLike".split()
)
_PER_AXIS = ("strides", "dilations", "ksize", "explicit_paddings")
_BY_AXIS = {"Pad": [1], "PadV2": [1], "MirrorPad": [1], "Tile": [1], "Slice": [1, 2]}
_AXIS_INPUTS = {"ConcatV2": -1, "Split": 0, "SplitV": 2, "ReverseV2": 1, "Cumsum": 1}
_REDUCTIONS = frozenset("Sum Mean Max Min Prod All Any ArgMax ArgMin".split())


def to_channels_last(graph: Graph, walk: Walk) -> tuple[Graph, list[str]]:
    """The inputs and outputs keep their layout. Also gives the names of the ops that were channels-first."""
    if not _has_channels_first(graph):
        return graph, []
    rewriting = _Rewriting(graph, walk)
    for node in graph.nodes.values():
        rewriting.add(node)
    outputs = {key: rewriting.as_saved(ref) for key, ref in graph.outputs.items()}
    if not rewriting.layers:
        return graph, []
    return assemble(rewriting.nodes, graph.inputs, outputs, graph.effects), rewriting.layers


def _has_channels_first(graph: Graph) -> bool:
    return any(node.op in _LAYERS and node.attr("data_format") in _FORMATS for node in graph.all_nodes())


def _moved_order(rank: int) -> list[int]:
    """Which of its saved axes a moved tensor has in each place."""
    return [0, *range(2, rank), 1]


def _places(rank: int) -> list[int]:
    """Where a moved tensor has each of its saved axes."""
    return [0, rank - 1, *range(1, rank - 1)]


class _Rewriting:
    """Nodes keep their names. Each rule gives the node that works on moved inputs, if there is one."""

    def __init__(self, graph: Graph, walk: Walk) -> None:
        self.nodes: dict[str, Node] = {}
        self.layers: list[str] = []
        self._walk = walk
        self._moved: dict[Ref, int] = {}  # the rank of each
        self._made: dict[tuple[object, ...], Ref] = {}
        self._untyped = {name for name, node in graph.nodes.items() if node.definition is None}
        self._has_frames = any(node.op in ("Enter", "RefEnter") for node in graph.nodes.values())

    def add(self, node: Node) -> None:
        if node.bodies:
            node = replace(node, bodies={k: list(map(self._body, each)) for k, each in node.bodies.items()})
        found = self._rewritten(node) if self._untyped.isdisjoint(name for name, _ in node.inputs) else None
        self.nodes[node.name] = found or node.changed(list(map(self.as_saved, node.inputs)))

    def as_saved(self, ref: Ref) -> Ref:
        return self._transposed(ref, _places(self._moved[ref])) if ref in self._moved else ref

    def _body(self, body: Graph) -> Graph:
        if _has_channels_first(body):
            body, layers = to_channels_last(body, Walk(body, dict.fromkeys(body.inputs)))
            self.layers += layers
        return body

    def _rewritten(self, node: Node) -> Node | None:
        rank = max((self._moved.get(ref, 0) for ref in node.inputs), default=0)
        if node.op in _LAYERS and node.attr("data_format") in _FORMATS:
            return self._layer(node, rank)
        if node.op == "Transpose":
            return self._transpose(node)
        if not rank:
            return None
        if node.op in _ELEMENTWISE:
            return self._elementwise(node, rank)
        if node.op in _AXIS_INPUTS:
            return self._along_axis(node, rank)
        if node.op in _BY_AXIS:
            return self._gives_moved(node.changed(self._inputs(node, rank, [0], _BY_AXIS[node.op])), rank)
        rules = {
            "Squeeze": self._squeeze,
            "ExpandDims": self._expand,
            "Reshape": self._reshape,
            "StridedSlice": self._strided_slice,
            "SpaceToBatchND": self._blocks,
            "BatchToSpaceND": self._blocks,
            "Shape": self._shape,
            "EnsureShape": self._ensure_shape,
        }
        rule = self._reduction if node.op in _REDUCTIONS else rules.get(node.op)
        return rule(node, rank) if rule and node.inputs[0] in self._moved else None

    # Rules

    def _layer(self, node: Node, moved_rank: int) -> Node | None:
        saved_format = node.attr("data_format")
        maps, vectors = _LAYERS[node.op]
        rank = {"BiasAdd": moved_rank, "Conv": len(node.attr("strides", ()))}.get(node.op, len(saved_format))
        # A BiasAdd runs in either layout, so it is not worth a transpose.
        if not rank or node.attr("batch_dims", 1) != 1:
            return None
        if any(len(node.attr(name, ())) % rank for name in _PER_AXIS):
            return None  # damaged, which TensorFlow will say
        if node.op == "Conv2DBackpropInput" and self._walk[node.inputs[0]].shape == (2,):
            vectors = []  # just the height and the width
        attrs = {
            name: np.reshape(listed, (rank, -1))[_moved_order(rank)].ravel().tolist()
            for name in _PER_AXIS
            if (listed := node.attr(name))
        }
        inputs = self._inputs(node, rank, maps, vectors)
        self.layers.append(node.name)
        return self._gives_moved(node.changed(inputs, data_format=_FORMATS[saved_format], **attrs), rank)

    def _transpose(self, node: Node) -> Node | None:
        source, order = node.inputs[0], self._integers(node.inputs[1])
        if order is None or len(order) < 3:
            return None
        rank = len(order)
        if source in self._moved:
            order = [_places(rank)[axis] for axis in order]
        unchanged = replace(
            make_node(node.name, "Identity", [source], T=node.attr("T")), controls=node.controls
        )
        if order == _places(rank):
            return self._gives_moved(unchanged, rank)
        if order == sorted(order):
            return unchanged
        return node.changed([source, self._constant(node.inputs[1], order)])

    def _elementwise(self, node: Node, rank: int) -> Node | None:
        ranks = [self._rank(ref) for ref in node.inputs]
        if any(each is None or each > rank for each in ranks):
            return None
        inputs = [
            self._as_moved(r, rank, own) if own else r for r, own in zip(node.inputs, ranks, strict=True)
        ]
        return self._gives_moved(node.changed(inputs), rank)

    def _along_axis(self, node: Node, rank: int) -> Node | None:
        place = _AXIS_INPUTS[node.op] % len(node.inputs)
        if (axes := self._integers(node.inputs[place])) is None:
            return None
        maps = range(place) if node.op == "ConcatV2" else [1 if node.op == "Split" else 0]
        inputs = self._inputs(node, rank, maps)
        inputs[place] = self._moved_axes(node.inputs[place], axes, rank)
        self._moved |= {(node.name, index): rank for index in range(len(node.outputs()))}
        return node.changed(inputs)

    def _reduction(self, node: Node, rank: int) -> Node | None:
        if (axes := self._integers(node.inputs[1])) is None:
            return None
        node = node.changed([node.inputs[0], self._moved_axes(node.inputs[1], axes, rank)])
        return self._without_axes(node, rank, [] if node.attr("keep_dims") else axes)

    def _squeeze(self, node: Node, rank: int) -> Node | None:
        if not (axes := node.attr("squeeze_dims")):
            return None
        return self._without_axes(node.changed(squeeze_dims=[_places(rank)[a] for a in axes]), rank, axes)

    def _without_axes(self, node: Node, rank: int, axes: list[int]) -> Node | None:
        left = [axis for axis in _moved_order(rank) if axis not in axes and axis - rank not in axes]
        if left == sorted(left):
            return node
        return self._gives_moved(node, len(left)) if 0 in left else None

    def _expand(self, node: Node, rank: int) -> Node | None:
        axes = self._integers(node.inputs[1])
        if axes is None or axes[0] % (rank + 1) < 2:
            return None
        axis = self._moved_axes(node.inputs[1], axes, rank + 1)
        return self._gives_moved(node.changed([node.inputs[0], axis]), rank + 1)

    def _reshape(self, node: Node, rank: int) -> Node | None:
        """Regrouping the spatial axes among themselves is the same in both layouts."""
        before, after = self._walk[node.inputs[0]].shape, self._walk[node.name, 0].shape
        if not before or not after or len(after) < 3 or before[:2] != after[:2]:
            return None
        target = self._gathered(node.inputs[1], _moved_order(len(after)))
        return self._gives_moved(node.changed([node.inputs[0], target]), len(after))

    def _strided_slice(self, node: Node, rank: int) -> Node | None:
        source, begin, end, strides = node.inputs
        steps, ellipsis = self._integers(strides), node.attr("ellipsis_mask")
        if not steps or node.attr("new_axis_mask") or node.attr("shrink_axis_mask"):
            return None
        gap = ellipsis.bit_length() - 1 if ellipsis else len(steps)
        before, after = range(gap), range(gap + 1, len(steps))
        by_axis = [*before, *[None] * (rank - len(before) - len(after)), *after]
        entries = [by_axis[axis] for axis in _moved_order(rank)]  # None where the whole axis is taken
        masks = {
            name: sum((e is None or node.attr(name) >> e & 1) << place for place, e in enumerate(entries))
            for name in ("begin_mask", "end_mask")
        }
        bounds = [self._gathered(ref, [entry or 0 for entry in entries]) for ref in (begin, end)]
        strides = self._constant(strides, [1 if entry is None else steps[entry] for entry in entries])
        return self._gives_moved(node.changed([source, *bounds, strides], ellipsis_mask=0, **masks), rank)

    def _blocks(self, node: Node, rank: int) -> Node | None:
        """As round a dilated convolution, where the channels have a block of 1."""
        block = self._integers(node.inputs[1])
        if block is None or len(block) != rank - 1 or block[0] != 1:
            return None
        order = [axis - 1 for axis in _moved_order(rank)[1:]]
        inputs = [node.inputs[0], *(self._gathered(ref, order) for ref in node.inputs[1:])]
        return self._gives_moved(node.changed(inputs), rank)

    def _shape(self, node: Node, rank: int) -> Node:
        dtype = node.attr("out_type")
        moved = self._new("Shape", node.inputs[0], T=node.attr("T"), out_type=dtype)
        saved = make_node(node.name, "Identity", [self._gathered(moved, _places(rank))], T=dtype)
        return replace(saved, controls=node.controls)

    def _ensure_shape(self, node: Node, rank: int) -> Node:
        saved = node.attr("shape")
        return self._gives_moved(node.changed(shape=saved and [saved[a] for a in _moved_order(rank)]), rank)

    # What rules are made of

    def _gives_moved(self, node: Node, rank: int) -> Node:
        self._moved[node.name, 0] = rank
        return node

    def _rank(self, ref: Ref) -> int | None:
        shape = self._walk[ref].shape
        return self._moved.get(ref, None if shape is None else len(shape))

    def _integers(self, ref: Ref) -> list[int] | None:
        value = self._walk[ref].value
        return (
            None if value is None or any(type(each) is not int for each in value.flat) else list(value.flat)
        )

    def _inputs(self, node: Node, rank: int, maps: Sequence[int], vectors: Sequence[int] = ()) -> list[Ref]:
        def rewritten(place: int, ref: Ref) -> Ref:
            if place in maps:
                return self._as_moved(ref, rank, rank)
            return self._gathered(ref, _moved_order(rank)) if place in vectors else self.as_saved(ref)

        return [rewritten(place, ref) for place, ref in enumerate(node.inputs)]

    def _as_moved(self, ref: Ref, rank: int, own_rank: int) -> Ref:
        """Broadcasting would put the axes that it lacks in front."""
        if self._moved.get(ref) == rank:
            return ref
        ref = self.as_saved(ref)
        for _ in range(rank - own_rank):
            ref = self._new("ExpandDims", ref, 0, T=self._dtype(ref))
        return self._transposed(ref, _moved_order(rank))

    def _moved_axes(self, ref: Ref, axes: list[int], rank: int) -> Ref:
        places = [_places(rank)[axis] for axis in axes]
        return self._constant(ref, places[0] if self._walk[ref].shape == () else places)

    def _transposed(self, ref: Ref, order: list[int]) -> Ref:
        return self._new("Transpose", ref, order, T=self._dtype(ref))

    def _gathered(self, ref: Ref, order: list[int]) -> Ref:
        return self._new("GatherV2", ref, order, 0, Tparams=self._dtype(ref), Tindices="int32", Taxis="int32")

    def _dtype(self, ref: Ref) -> str:
        return self.nodes[ref[0]].dtype(ref[1])

    def _new(self, op: str, source: Ref, *arguments: int | list[int], **attrs: str) -> Ref:
        key = op, source, str(arguments), *attrs.values()
        if key not in self._made:
            inputs = [source, *(self._constant(source, each, "int32") for each in arguments)]
            self._made[key] = self._place(make_node(self._name(source, op), op, inputs, **attrs))
        return self._made[key]

    def _constant(self, beside: Ref, value: int | list[int], dtype: str | None = None) -> Ref:
        node = constant(self._name(beside, "Const"), np.array(value, dtype or self._dtype(beside)))
        # In a TensorFlow 1 loop, a node without inputs would lie outside the loop.
        return self._place(replace(node, controls=[beside[0]]) if self._has_frames else node)

    def _name(self, beside: Ref, op: str) -> str:
        return f"{beside[0]}/channels_last_{op}_{len(self.nodes)}"

    def _place(self, node: Node) -> Ref:
        self.nodes[node.name] = node
        return node.name, 0
