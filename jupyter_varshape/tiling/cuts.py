"""Along which axes a tensor can be computed in parts, and which parts of its operands that takes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from fractions import Fraction
from math import prod
from typing import Any, NamedTuple, TypeAlias, cast

import tensorflow as tf

from jupyter_varshape.analysis.geometry.composing import Composition
from jupyter_varshape.analysis.geometry.regrouping import Regrouping
from jupyter_varshape.analysis.geometry.tracks import Digit, InputAxis, folded
from jupyter_varshape.analysis.memory.onednn import onednn_is_on
from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.graph.nodes import Ref
from jupyter_varshape.graph.values import ITEM_BYTES
from jupyter_varshape.rewrite.settling import in_control_flow
from jupyter_varshape.rules.maps import (
    Across,
    AxisMap,
    Indexed,
    Picked,
    Reduced,
    Same,
    Window,
)
from jupyter_varshape.rules.origin import Origin, Reading
from jupyter_varshape.rules.tensor import Tensor
from jupyter_varshape.symbolic.region import Region

# For each tiled axis, the digit of the tensor that is cut, if any. The first is that of the strips' rows.
Cuts: TypeAlias = tuple[Digit | None, ...]
CutTensor: TypeAlias = tuple[Tensor, Cuts]


class Inflow(NamedTuple):
    """An operand of a tensor that is cut.

    For each cut, `links` has a map, or how many of the operand's units make one of the result's.
    """

    reading: Reading
    tensor: Tensor
    cuts: Cuts
    links: tuple[AxisMap | Fraction | None, ...]
    maps: Sequence[AxisMap]  # for all the operand's axes, unless the op regroups

    @property
    def is_aligned(self) -> bool:
        return not any(isinstance(link, AxisMap) for link in self.links)


def is_plain(cuts: Cuts) -> bool:
    """Whether each cut is that of a whole axis, so that a part is a region."""
    return all(cut is None or cut.size is None for cut in cuts)


def axes_of(cuts: Cuts) -> tuple[Any, ...]:
    return tuple([cut and cut.axis for cut in cuts])


def lengths(tensor: Tensor) -> tuple[int, ...]:
    """Of a tensor that `is_sized`."""
    return cast(tuple[int, ...], tensor.shape or ())


class Cutter:
    """For a walk with numbers. `tiled` has, for each direction, the inputs' axes that may be cut."""

    def __init__(self, walk: Walk, tiled: Sequence[Sequence[InputAxis]]) -> None:
        self.walk, self.directions = walk, len(tiled)
        self._composition = Composition(walk, {str(at): axes for at, axes in enumerate(tiled)}, Region(()))
        self._regrouping = Regrouping(lambda truth: truth is True)
        self.refs: dict[Tensor, Ref] = {}
        for name, outputs in walk.tensors.items():
            for index, tensor in enumerate(outputs):
                self.refs.setdefault(tensor, (name, index))
        self.inputs = {walk[name, 0]: key for key, name in walk.graph.inputs.items()}
        self.outputs = {key: walk[ref] for key, ref in walk.graph.outputs.items()}
        self._places = {name: place for place, name in enumerate(walk.graph.nodes)}
        self.steered = in_control_flow(walk)
        self._inflows: dict[CutTensor, list[Inflow] | None] = {}
        self._works: dict[CutTensor, bool] = {}

    def dtype(self, tensor: Tensor) -> str:
        return (
            self.walk.graph.dtype(self.refs[tensor])
            if tensor in self.refs
            else origin_of(tensor).node.dtype()
        )

    def numpy_dtype(self, tensor: Tensor) -> Any:
        return tf.as_dtype(self.dtype(tensor)).as_numpy_dtype

    def place(self, tensor: Tensor) -> int:
        """In the graph's order."""
        return self._places[self.refs[tensor][0] if tensor in self.refs else origin_of(tensor).node.name]

    def bytes(self, tensor: Tensor) -> int:
        """0 where they are not known."""
        return prod(lengths(tensor)) * ITEM_BYTES.get(self.dtype(tensor), 0) if is_sized(tensor) else 0

    def multiply_adds(self, node: str) -> int:
        factors: Any = self.walk.facts.multiply_adds.get(node, ())
        return sum(map(prod, factors))

    def scratch(self, node: str) -> int:
        """The elements that its kernel holds while it runs."""
        held: Any = self.walk.facts.scratch.get(node, ())
        return sum(prod(each.shape) for each in held if each.with_onednn or not onednn_is_on())

    def natural(self, tensor: Tensor) -> Cuts:
        """The axes along which the inputs' tiled axes have come to lie. Of two in one axis, the outer."""
        found: dict[int, tuple[Any, int]] = {}
        for strand in self._composition[tensor] if is_sized(tensor) else ():
            for axis, inner, _ in strand.digits[:1]:
                if isinstance(axis, int) and lengths(tensor) and lengths(tensor)[axis] > 1:  # a list has none
                    found[axis] = min(found.get(axis, (0, 0)), (-inner, int(strand.name)))
        axes = {direction: axis for axis, (_, direction) in sorted(found.items(), reverse=True)}
        return tuple(Digit(axes[at]) if at in axes else None for at in range(self.directions))

    def usable(self, tensor: Tensor, cuts: Cuts) -> Cuts | None:
        """As many of these cuts as the tensor can be computed with, the earlier first."""
        return next((each for each in _subsets(cuts) if self.works((tensor, each))), None)

    def works(self, cut: CutTensor) -> bool:
        """An operand that is cut within an axis cannot be taken from a larger part, so it has to work too."""

        def inner(cut: CutTensor) -> list[CutTensor]:
            return [
                (inflow.tensor, inflow.cuts)
                for inflow in self.inflows(cut) or ()
                if not is_plain(inflow.cuts)
            ]

        def check(cut: CutTensor) -> bool:
            if cut[0] in self.inputs:
                return is_plain(cut[1])
            return self.inflows(cut) is not None and all(self._works[each] for each in inner(cut))

        return folded(cut, self._works, inner, check)

    def inflows(self, cut: CutTensor) -> list[Inflow] | None:
        """None if the op cannot give such parts."""
        if cut not in self._inflows:
            self._inflows[cut] = self._find_inflows(*cut)
        return self._inflows[cut]

    def is_followed(self, tensor: Tensor) -> bool:
        """Whether one node of the graph makes it, by stated maps and from operands of known shapes."""
        origin = tensor.origin
        if not isinstance(origin, Origin) or not origin.stated or origin.node.name in self.steered:
            return False
        if (node := origin.node).bodies:
            return False
        return self.walk.graph.nodes.get(node.name) is node and all(map(is_sized, [tensor, *origin.operands]))

    def must_be_moved(self, tensor: Tensor, inflows: Sequence[Inflow]) -> bool:
        """Whether an op that only copies cannot run on a part as it is."""
        moving = [
            inflow
            for inflow in inflows
            if inflow.reading.copies or any(isinstance(m, Indexed) for m in inflow.links)
        ]
        if tensor in self.refs and not all(inflow.is_aligned for inflow in moving):
            return True
        # A rule may state its op in steps, and no node does one of those alone.
        is_a_step = any(each not in self.refs for each in (tensor, *(inflow.tensor for inflow in moving)))
        return is_a_step and any(isinstance(each, Window) for inflow in moving for each in inflow.maps)

    def _find_inflows(self, tensor: Tensor, cuts: Cuts) -> list[Inflow] | None:
        if not self.is_followed(tensor):
            return None
        origin = origin_of(tensor)
        found = [self._inflow(tensor, cuts, reading) for reading in origin.readings()]
        inflows = [inflow for inflow in found if inflow]
        if len(inflows) < len(found) or any(
            any(each.cuts) and self._is_made_up(each.tensor) for each in inflows
        ):
            return None
        is_shifted = self.must_be_moved(tensor, inflows) or not all(each.is_aligned for each in inflows)
        if is_shifted and not is_plain(cuts):
            return None
        only_repeats = any(inflow.reading.copies for inflow in inflows)
        for direction, cut in enumerate(cuts):
            is_passed_on = only_repeats or any(inflow.cuts[direction] for inflow in inflows)
            if cut and (cut.axis in origin.counts or not is_passed_on):
                return None
        return inflows

    def _is_made_up(self, tensor: Tensor) -> bool:
        """By a rule, so that neither a node nor an origin gives it."""
        return tensor not in self.refs and tensor.origin is None

    def _inflow(self, tensor: Tensor, cuts: Cuts, reading: Reading) -> Inflow | None:
        origin = origin_of(tensor)
        operand = origin.operands[reading.operand]
        if reading.maps == "regrouped":
            return self._regrouped(reading, operand, tensor, cuts)
        if reading.maps == "nothing":
            if operand.shape != tensor.shape or origin.measures >> reading.operand & 1:
                return Inflow(reading, operand, (None,) * len(cuts), (None,) * len(cuts), ())
            reading = Reading(reading.operand, "pointwise")  # ZerosLike still needs a tensor to be like
        maps = self._composition.maps_of(reading, lengths(operand), lengths(tensor))
        return _mapped(reading, operand, maps, cuts)

    def _regrouped(self, reading: Reading, operand: Tensor, tensor: Tensor, cuts: Cuts) -> Inflow | None:
        old, found = lengths(operand), list[Any]()
        for cut in cuts:
            if (digits := self._regrouping.digits((cut,), lengths(tensor), old) if cut else ()) is None:
                return None
            found.append(digits)
        axes = [digits[0].axis for digits in found if digits]
        outer: list[Digit | None] = []
        links: list[AxisMap | Fraction | None] = []
        for digits in found:
            sizes = [old[each.axis] if each.size is None else each.size for each in digits]
            cut, units = digits[0] if digits else None, Fraction(1, prod(sizes[1:]))
            if cut and axes.count(cut.axis) == 1 and self._regrouping.reaches_top(cut, old):
                cut, units = Digit(cut.axis), units * digits[0].inner
            outer.append(cut)
            links.append(cut and units)
        return Inflow(reading, operand, tuple(outer), tuple(links), ())


def origin_of(tensor: Tensor) -> Origin:
    assert isinstance(tensor.origin, Origin)
    return tensor.origin


def _mapped(reading: Reading, operand: Tensor, maps: Sequence[AxisMap], cuts: Cuts) -> Inflow | None:
    sources: dict[object, tuple[int, AxisMap | None]] = {
        axis if along.to is None else along.to: (axis, along)
        for axis, along in enumerate(maps[: len(lengths(operand))])
        if not isinstance(along, Reduced | Picked)
    }
    taps = [each.taps for each in maps if isinstance(each, Window)]
    found: list[Digit | None] = []
    links: list[AxisMap | Fraction | None] = []
    for cut in cuts:
        axis, along = sources.get(cut.axis, (0, None)) if cut else (0, None)
        if (cut and cut.axis in taps) or not _can_be_cut(along):
            return None
        found.append(cut._replace(axis=axis) if cut and along else None)
        links.append(Fraction(1) if isinstance(along, Same) else along)
    return Inflow(reading, operand, tuple(found), tuple(links), maps)


def _can_be_cut(along: AxisMap | None) -> bool:
    if isinstance(along, Window):
        return along.edge != "wrap"
    return not isinstance(along, Across) or isinstance(along, Indexed)


def is_sized(tensor: Tensor) -> bool:
    return tensor.shape is not None and all(type(length) is int for length in tensor.shape)


def _subsets(cuts: Cuts) -> Iterator[Cuts]:
    for bits in range((1 << len(cuts)) - 1, 0, -1):
        subset = tuple(cut if bits >> (len(cuts) - 1 - at) & 1 else None for at, cut in enumerate(cuts))
        if any(subset):
            yield subset
