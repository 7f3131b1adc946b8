"""The stage that computes: as many ops as work on the same region, in one function."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cached_property, lru_cache, partial
from math import lcm
from typing import Any, NamedTuple

import tensorflow as tf

from jupyter_varshape.analysis.geometry.tracks import folded
from jupyter_varshape.graph.nodes import Node, Ref
from jupyter_varshape.graph.prune import assemble
from jupyter_varshape.rewrite.building import Builder
from jupyter_varshape.rewrite.folding_padding import fold_padding
from jupyter_varshape.rules.maps import Picked, Resampled, Same, Spread, Window
from jupyter_varshape.rules.tensor import Tensor
from jupyter_varshape.runtime.executable import Executable
from jupyter_varshape.runtime.loaded import LoadedGraph
from jupyter_varshape.symbolic.expr import Dim, symbol
from jupyter_varshape.tiling.cuts import Cuts, CutTensor, Cutter, Inflow, axes_of, lengths, origin_of
from jupyter_varshape.tiling.regions import Range, Ranges, all_of, clipped, with_range
from jupyter_varshape.tiling.stages import Arrays, Stage, cropped, integers, padded

Scales = tuple[Fraction | None, ...]  # for each cut, its units for one position of the piece's result

_PADDINGS = ("SAME", "VALID", "EXPLICIT")


def slides_bare(tensor: Tensor, inflow: Inflow) -> bool:
    """Whether the op can be handed its padding, and so give just the positions that are asked for."""
    has_padding = origin_of(tensor).node.attr("padding") in _PADDINGS
    for axis, along in enumerate(inflow.maps):
        if isinstance(along, Spread | Resampled):
            return False
        if isinstance(along, Window) and not (has_padding and along.edge == "zeros"):
            length, made = (
                lengths(inflow.tensor)[axis],
                lengths(tensor)[axis if along.to is None else along.to],
            )
            if any(_pads(along, length, made)):
                return False
    return True


def _pads(along: Window, length: int, made: int) -> tuple[Any, Any]:
    return along.before, max(along.reads(made - 1, length, made)[1] + 1 - length, 0)


class _Link(NamedTuple):
    """From a range of the piece's result to one of an operand's `axis`, which is `length` long.

    A map makes `made` positions of it. An op that is not bare is given `old` positions for each `new` ones.
    """

    direction: int
    axis: int
    scale: Fraction
    length: int
    along: Window | Spread | Resampled | None = None
    made: int = 0
    old: int = 0
    new: int = 0

    def reads(self, start: int, stop: int) -> Range:
        """A bare window reads past the ends. Any other op gets a part that has the phase of the whole."""
        _, _, scale, length, along, made, old, new = self
        if scale != 1:
            start, stop = int(start * scale), int(stop * scale)
        if along is None:
            return start, stop
        first, last = (
            int(along.reads(start, length, made)[0]),
            int(along.reads(stop - 1, length, made)[1]) + 1,
        )
        if not old:
            return first, last
        first, last = min(first, start * old // new), max(last, -(-stop * old // new))
        return clipped(first - first % old, last + (length - last) % old, length)

    def gives(self, start: int, stop: int) -> Range:
        """What an op that is not bare makes of that part."""
        return start * self.new // self.old, self.made - (self.length - stop) * self.new // self.old


class _Inlet(NamedTuple):
    cut: CutTensor
    links: tuple[_Link, ...]
    name: str


class Piece(Stage):
    """It ends at the `boundaries`, and at the operands of windows. The `fixed` nodes need no feeding."""

    def __init__(
        self,
        cutter: Cutter,
        root: CutTensor,
        boundaries: Container[CutTensor],
        fixed: Container[str],
        loaded: LoadedGraph,
    ) -> None:
        super().__init__(*root, cutter.dtype(root[0]))
        self._cutter, self._root, self._boundaries, self._fixed = cutter, root, boundaries, fixed
        self._loaded, self._graph = loaded, cutter.walk.graph
        self._sizes = [symbol(f"length {direction}") for direction in range(len(self.axes))]
        self._lengths: dict[str, int] = {}  # the Placeholders for those sizes, and their axes
        self._builder = Builder(
            self._graph, {size: partial(self._length, at) for at, size in enumerate(self._sizes)}
        )
        self._inlets: list[_Inlet] = []
        self._fed: dict[Tensor, str] = {}
        self._buffers: list[int] = []
        self._reads = lru_cache(4)(self._find_reads)
        self._made: dict[tuple[CutTensor, Scales], Ref] = {}
        self._result = folded((root, unscaled(root[1])), self._made, self._inside, self._make)
        # What lags is held while the rest is made.
        self._inlets.sort(key=lambda inlet: -cutter.place(inlet.cut[0]))
        self.operands, self.wholes = [each.cut for each in self._inlets], list(self._fed)
        self.transient = sum(sorted(self._buffers)[-3:]) + sum(
            cutter.bytes(each.cut[0]) for each in self._inlets
        )
        self._overshoots = [link for inlet in self._inlets for link in inlet.links if link.old]
        for link in self._overshoots:
            if isinstance(link.along, Spread):
                self.grains[self.axes[link.direction]] = link.along.stride

    def needs(self, region: Ranges) -> list[Ranges]:
        return self._reads(region)[1]

    def _find_reads(self, region: Ranges) -> tuple[list[Ranges], list[Ranges]]:
        """Of each operand: with what lies past its ends, and without."""
        wide, narrow = [], []
        for (tensor, _), links, _ in self._inlets:
            ranges = list(all_of(lengths(tensor)))
            inside = ranges.copy()
            for link in links:
                ranges[link.axis] = start, stop = link.reads(*region[self.axes[link.direction]])
                inside[link.axis] = clipped(start, stop, link.length)
            wide.append(tuple(ranges))
            narrow.append(tuple(inside))
        return wide, narrow

    def start(self, arrays: Arrays) -> Callable[[Ranges, Sequence[tf.Tensor]], tf.Tensor]:
        dtypes = (self._cutter.dtype(each) for each in self.wholes)
        return partial(
            self._compute,
            [tf.convert_to_tensor(arrays[t][...], d) for t, d in zip(self.wholes, dtypes, strict=True)],
        )

    def _compute(self, wholes: list[tf.Tensor], region: Ranges, parts: Sequence[tf.Tensor]) -> tf.Tensor:
        (wide, narrow), made = self._reads(region), region
        tensors = list(map(padded, parts, narrow, wide))
        for link in self._overshoots:
            axis = self.axes[link.direction]
            made = with_range(made, axis, *link.gives(*link.reads(*region[axis])))
        sizes = [integers(made[axis][1] - made[axis][0]) for axis in self._lengths.values()]
        return cropped(self._function([*tensors, *wholes, *sizes])["result"], made, region)

    @cached_property
    def _function(self) -> Executable:
        names = [*(each.name for each in self._inlets), *self._fed.values(), *self._lengths]
        inputs = {f"x{place}": name for place, name in enumerate(names)}
        graph = fold_padding(
            assemble(self._graph.nodes | self._builder.nodes, inputs, {"result": self._result})
        )
        shapes = tuple(graph.nodes[name].attr("shape") for name in names)
        return Executable(self._loaded.part(graph), shapes, jit=False, for_new_shapes=False)

    def _is_inside(self, inflow: Inflow) -> bool:
        return any(inflow.cuts) and inflow.is_aligned and (inflow.tensor, inflow.cuts) not in self._boundaries

    def _inside(self, key: tuple[CutTensor, Scales]) -> list[tuple[CutTensor, Scales]]:
        inflows = self._cutter.inflows(key[0]) or ()
        return [
            ((inflow.tensor, inflow.cuts), scaled(key[1], inflow))
            for inflow in inflows
            if self._is_inside(inflow)
        ]

    def _make(self, key: tuple[CutTensor, Scales]) -> Ref:
        (tensor, cuts), scales = key
        cutter, builder, node = self._cutter, self._builder, origin_of(tensor).node
        builder.owner, inflows = node.name, cutter.inflows((tensor, cuts)) or []
        facts = cutter.walk.facts
        if not self._buffers or not (node.name in facts.in_place or node.name in facts.views):
            self._buffers.append(cutter.bytes(tensor) + self.dtype.size * cutter.scratch(node.name))
        self.work[tensor] = cutter.bytes(tensor) + cutter.multiply_adds(node.name)
        shape = self._local_shape(tensor, cuts, scales)
        copied = [inflow for inflow in inflows if inflow.reading.copies]
        if len(copied) == 1 and _only_rearranges(copied[0]):
            return self._rearranged(self._operand(tensor, copied[0], scales), copied[0], scales, shape)
        inputs = list(node.inputs)
        for inflow in inflows:
            at = inflow.reading.operand
            if inflow.reading.gives:
                inputs[at] = builder.values(
                    [shape[axis] for axis in inflow.reading.gives], self._graph.dtype(inputs[at])
                )
            elif any(inflow.cuts) or inputs[at][0] not in self._fixed:
                inputs[at] = self._operand(tensor, inflow, scales)
            if not inflow.is_aligned and slides_bare(tensor, inflow):
                node, inputs[at] = self._without_padding(node, inputs[at], tensor, inflow)
        name = self._graph.unused(f"{node.name}/part_{len(builder.nodes)}")
        builder.nodes[name] = replace(node, name=name, inputs=inputs)
        return name, origin_of(tensor).output

    def _local_shape(self, tensor: Tensor, cuts: Cuts, scales: Scales) -> tuple[Dim, ...]:
        shape: list[Any] = list(lengths(tensor))
        for direction, (cut, scale) in enumerate(zip(cuts, scales, strict=True)):
            if cut and scale:
                axis: Any = cut.axis
                others = 1 if cut.size is None else shape[axis] // cut.size
                shape[axis] = others * (self._sizes[direction] * scale.numerator // scale.denominator)
                self.grains[self.axes[direction]] = lcm(self.grains[self.axes[direction]], scale.denominator)
        return tuple(shape)

    def _operand(self, tensor: Tensor, inflow: Inflow, scales: Scales) -> Ref:
        cut, inner = (inflow.tensor, inflow.cuts), scaled(scales, inflow)
        if self._is_inside(inflow):
            return self._made[cut, inner]
        if not any(inflow.cuts):
            if (ref := self._cutter.refs[inflow.tensor])[0] in self._fixed:
                return ref
            if inflow.tensor not in self._fed:
                self._fed[inflow.tensor] = self._placeholder(inflow.tensor, inflow.tensor.shape)
            return self._fed[inflow.tensor], 0
        self._local_shape(*cut, inner if inflow.is_aligned else (None,) * len(inner))
        links = tuple(_links(tensor, inflow, inner))
        same = (each.name for each in self._inlets if each[:2] == (cut, links))
        if (name := next(same, None)) is None:
            axes = [link.axis for link in links]
            shape = tuple(
                None if axis in axes else length for axis, length in enumerate(lengths(inflow.tensor))
            )
            self._inlets.append(_Inlet(cut, links, name := self._placeholder(inflow.tensor, shape)))
        return name, 0

    def _placeholder(self, tensor: Tensor, shape: Any) -> str:
        return self._builder.add("Placeholder", dtype=self._cutter.dtype(tensor), shape=shape)[0]

    def _length(self, direction: int, builder: Builder) -> Ref:
        ref = builder.add("Placeholder", dtype="int32", shape=())
        self._lengths[ref[0]] = self.axes[direction]
        return ref

    def _without_padding(self, node: Node, operand: Ref, tensor: Tensor, inflow: Inflow) -> tuple[Node, Ref]:
        """Along the cut axes the padding comes with the operand. Along the others it is an op of its own."""
        if node.attr("padding") not in _PADDINGS:
            return node, operand
        cut = [each.axis for each in inflow.cuts if each]
        widths = [
            _pads(along, length, made) if isinstance(along, Window) and axis not in cut else (0, 0)
            for axis, (along, length, made) in enumerate(
                zip(inflow.maps, lengths(inflow.tensor), lengths(tensor), strict=True)
            )
        ]
        if any(map(any, widths)):
            builder = self._builder
            operand = builder.add(
                "Pad", operand, builder.constant(widths), T=builder.dtype(operand), Tpaddings="int32"
            )
        cleared: dict[str, Any] = {"explicit_paddings": []} if node.attr("explicit_paddings") else {}
        return node.changed(padding="VALID", **cleared), operand

    def _rearranged(self, operand: Ref, inflow: Inflow, scales: Scales, shape: tuple[Dim, ...]) -> Ref:
        """The op itself may have the whole tensor's lengths built in."""
        builder, dtype = self._builder, self._cutter.dtype(inflow.tensor)
        if inflow.reading.maps == "regrouped":
            return builder.reshaped(operand, shape)
        targets = [
            axis if each.to is None else each.to
            for axis, each in enumerate(inflow.maps)
            if isinstance(each, Same)
        ]
        if targets != sorted(targets):
            kept = [axis for axis, each in enumerate(inflow.maps) if isinstance(each, Same)]
            order = [axis for _, axis in sorted(zip(targets, kept, strict=True))]
            order += [axis for axis in range(len(inflow.maps)) if axis not in order]
            operand = builder.add("Transpose", operand, builder.constant(order), T=dtype, Tperm="int32")
        lined_up = tuple(length if axis in targets else 1 for axis, length in enumerate(shape))
        if len(targets) != len(shape) or len(targets) != len(inflow.maps):
            operand = builder.reshaped(operand, lined_up)
        if lined_up == shape:
            return operand
        return builder.add("BroadcastTo", operand, builder.sizes(shape), T=dtype, Tidx="int32")


def _links(tensor: Tensor, inflow: Inflow, scales: Scales) -> Iterator[_Link]:
    for direction, (axis, along, scale) in enumerate(
        zip(axes_of(inflow.cuts), inflow.links, scales, strict=True)
    ):
        if scale:
            link = _Link(direction, axis, scale, lengths(inflow.tensor)[axis])
            if isinstance(along, Window | Spread | Resampled):
                link = link._replace(
                    along=along, made=lengths(tensor)[axis if along.to is None else along.to]
                )
                if not slides_bare(tensor, inflow):
                    old, new = along.ratio(link.length, link.made).as_integer_ratio()
                    link = link._replace(old=old, new=new)
            yield link


def unscaled(cuts: Cuts) -> Scales:
    return tuple(cut and Fraction(1) for cut in cuts)


def scaled(scales: Scales, inflow: Inflow) -> Scales:
    return tuple(
        scale * (link if isinstance(link, Fraction) else 1) if scale and cut else None
        for scale, link, cut in zip(scales, inflow.links, inflow.cuts, strict=True)
    )


def _only_rearranges(inflow: Inflow) -> bool:
    pairs = zip(inflow.maps, lengths(inflow.tensor), strict=False)
    return all(
        isinstance(along, Same) or (isinstance(along, Picked) and length == 1) for along, length in pairs
    )
