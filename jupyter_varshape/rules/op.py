"""What a rule sees of a node, and how it states what the node requires."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import inf
from typing import Any, NoReturn, TypeVar

import numpy as np

from jupyter_varshape.graph.nodes import Graph, Node
from jupyter_varshape.rules.facts import Facts, Kind, Requirement, Scratch
from jupyter_varshape.rules.maps import (
    SAME,
    AxisMap,
)
from jupyter_varshape.rules.origin import POINTWISE, SIZES_ONLY, Maps, Origin, Reading
from jupyter_varshape.rules.tensor import DATA, Extent, Shape, Tensor, is_small, objects
from jupyter_varshape.symbolic.conditions import Condition, Truth, at_least, divisible, equal, negate
from jupyter_varshape.symbolic.expr import Dim, Expr, maximum, minimum, origins, simplest
from jupyter_varshape.symbolic.terms import UndecidedError

Item = TypeVar("Item")


class FailedError(Exception):
    """The op cannot run, and has said why."""


class Op:
    """One object serves a whole walk, so a rule must not keep it."""

    __slots__ = (
        "_order",
        "counted",
        "depends",
        "facts",
        "measures",
        "node",
        "outer",
        "stated",
        "tensors",
        "walk",
    )
    node: Node
    tensors: list[Tensor]
    depends: int
    stated: tuple[Reading, ...]
    measures: int
    counted: Sequence[int]

    def __init__(
        self, facts: Facts, walk: Callable[[Op, Graph, Sequence[Tensor]], list[Tensor]], outer: Node | None
    ) -> None:
        self.facts, self.walk = facts, walk
        self.outer = outer  # the loop or branch that this op is inside of, which takes the blame
        self.tensors, self.stated, self.measures, self.counted = [], (), 0, ()
        self._order: tuple[Node | None, bool] = None, False

    def attr(self, name: str, default: Any = None) -> Any:
        return self.node.attr(name, default)

    def input(self, index: int) -> Input:
        return Input(self, index % len(self.tensors) if index < 0 else index)

    @property
    def inputs(self) -> list[Input]:
        return [Input(self, index) for index in range(len(self.tensors))]

    @property
    def channels_first(self) -> bool:
        node, known = self._order
        if node is not self.node:  # a rule asks several times
            self._order = _, known = self.node, self.node.channels_first
        return known

    def to_nhwc(self, items: Sequence[Item]) -> tuple[Item, ...]:
        """Something given per axis in the op's `data_format`, with channels last. For any rank."""
        return (items[0], *items[2:], items[1]) if self.channels_first else tuple(items)

    def from_nhwc(self, *sizes: Dim) -> Shape:
        return (sizes[0], sizes[-1], *sizes[1:-1]) if self.channels_first else sizes

    def result(
        self, shape: Shape | None, value: Any = None, extent: Extent | None = None, handle: Any = None
    ) -> Tensor:
        """An output of which more than the shape is known."""
        if value is not None:
            value = objects(value).reshape(shape) if shape is not None and is_small(shape) else None
        if extent and value is not None and all(isinstance(each, int) for each in value.flat):
            extent = None  # the values give an exact one
        return Tensor(shape, self.depends, value, extent, handle)

    def moved(self, shape: Shape, move: Callable[[np.ndarray], Any] = np.asarray, index: int = 0) -> Tensor:
        """An output that has all the elements of an input, which `move` rearranges."""
        source = self.tensors[index]
        if source.opaque:
            return Tensor(shape, self.depends)
        tracked = is_small(shape) and source.value is not None
        extent = source.extent if move is np.asarray else source.extent and source.extent.shuffled()
        return self.result(shape, move(source.value) if tracked else None, extent)  # type: ignore[arg-type]

    def reads(
        self, operand: int, maps: Maps, output: int = 0, *, copies: bool = False, slot: Dim | None = None
    ) -> None:
        """States a map, or None, for each axis of an operand. What has none is read whole."""
        self.stated += (Reading(range(len(self.tensors))[operand], maps, output, copies, slot),)

    def reads_map(self, operand: int, space: Sequence[AxisMap], channels: AxisMap | None = None) -> None:
        """For a batch of maps in the op's `data_format`, whose samples stay apart."""
        self.reads(operand, (SAME, channels, *space) if self.channels_first else (SAME, *space, channels))

    def reads_leading(self, operand: int, count: int, output: int = 0) -> None:
        """All but the last `count` axes stay as they are, and those are read whole."""
        self.reads(operand, [SAME] * (self.input(operand).rank - count), output)

    def reads_pointwise(self) -> None:
        """Each element reads the one at its place in each operand, with broadcasting."""
        self.stated = POINTWISE

    def reads_sizes_only(self, counts: Sequence[int] = ()) -> None:
        """The elements are alike at any size, but along the axes `counts` they follow from where they are."""
        self.stated += SIZES_ONLY
        self.counted = counts

    def origin(self, output: int = 0) -> Origin:
        return Origin(self.node, self.tensors, self.stated, self.measures, output, self.counted)

    def copied(self, source: int | Tensor, shape: Shape, maps: Maps) -> Tensor:
        """One stage of an op that moves elements in several. The first starts from an operand."""
        result = Tensor(shape, self.depends)
        operands, operand = (self.tensors, source) if isinstance(source, int) else ([source], 0)
        measures = self.measures if isinstance(source, int) else 0
        result.origin = Origin(self.node, operands, (Reading(operand, maps, copies=True),), measures)
        return result

    def require(
        self,
        condition: Truth,
        reason: str = "it needs {condition}",
        *values: Any,
        kind: Kind = "fails",
        cause: str = "",
        sides: Sequence[tuple[int, int]] = (),
    ) -> None:
        """`reason` is a format string for `values`. `sides` are (input, axis) pairs that have to agree."""
        if condition is not True:
            refs = () if self.outer else tuple((self.node.inputs[index], axis) for index, axis in sides)
            self.facts.add(Requirement(condition, kind, self.outer or self.node, reason, values, cause, refs))

    def require_equal(
        self, left: Dim, right: Dim, reason: str = "its inputs have {noun}s {0} and {1}", **details: Any
    ) -> Dim:
        """Gives the simpler of the two."""
        if left == right:
            return left
        self.require(equal(left, right), reason, left, right, **details)
        return simplest(left, right)

    def require_same_shape(self, left: Shape, right: Shape) -> Shape:
        if len(left) != len(right):
            self.fail("its inputs have shapes {0} and {1}", left, right)
        return tuple(map(self.require_equal, left, right))

    def require_divisible(self, size: Dim, divisor: Dim) -> None:
        self.require(divisible(size, divisor), "a {noun} of {0} is not a multiple of {1}", size, divisor)

    def require_at_least(self, size: Dim, least: Dim) -> None:
        reason = "it gets a {noun} of {0}, and needs at least {1}"
        self.require(at_least(size, least), reason, size, least, cause="small")

    def fail(self, reason: str, *values: Any) -> NoReturn:
        self.require(False, reason, *values)
        raise FailedError

    def length(self, size: Dim) -> Dim:
        """`size`, or 0 where that is negative. A strict walk rules out empty tensors, and so needs no max."""
        filled = self.facts.strict and self.depends & DATA and self.node.name not in self.facts.may_be_empty
        return size if filled and origins(size) == {"axis"} else self.larger(size, 0)

    def smaller(self, left: Dim, right: Dim) -> Dim:
        if self.facts.knows(at_least(right, left)):
            return left
        return right if self.facts.knows(at_least(left, right)) else minimum(left, right)

    def larger(self, left: Dim, right: Dim) -> Dim:
        if self.facts.knows(at_least(left, right)):
            return left
        return right if self.facts.knows(at_least(right, left)) else maximum(left, right)

    def decide(self, truth: Truth) -> bool:
        """Answers a question that no formula can carry, such as a rank. Another walk takes the other case."""
        facts = self.facts
        if not isinstance(truth, Condition):
            return truth
        if facts.knows(truth) or facts.knows(negate(truth)):
            return facts.knows(truth)
        if origins(truth) != {"axis"} or not facts.steps.isdisjoint(truth.symbols):
            raise UndecidedError(f"it depends on whether {truth}")
        if truth not in facts.decisions:
            taken = facts.decisions[truth] = (
                facts.forced[truth] if truth in facts.forced else facts.prefer(truth)
            )
            with_guard, facts.guard = facts.guard, True
            self.require(truth if taken else negate(truth), kind="unknown", cause="case")
            facts.guard = with_guard
        return facts.decisions[truth]

    def means_rest(self, size: Dim) -> bool:
        """Whether a size is the -1 that stands for "the rest". A formula comes to that only by accident."""
        if origins(size) != {"axis"} or self.facts.knows(at_least(size, 0)):
            return size == -1
        reason = "a size that it computes comes to {0}, which it takes to mean all the rest"
        self.require(negate(equal(size, -1)), reason, size, kind="suspect", cause="small")
        return not self.facts.strict and self.decide(equal(size, -1))

    def data_size(self, name: str = "count", low: float = 0) -> Expr:
        """A size that the data decides."""
        return self._decided(self.facts.new_symbol(name, "data", low))

    def unknown_size(self, why: str, low: float = 0) -> Expr:
        self.require(False, "{0}", why, kind="unknown")
        return self._decided(self.facts.new_symbol("?", "unknown", low))

    def unrecorded_size(self) -> Expr:
        """A size that the op always finds, by a formula that the model does not show."""
        self.facts.unrecorded.add(size := self._decided(self.facts.new_symbol("?", "unknown", 1)))
        return size

    def _decided(self, size: Expr) -> Expr:
        self.facts.decided_by[size] = self.tensors
        return size

    def costs(self, *factors: Dim) -> None:
        """Counts multiply-adds."""
        self.facts.multiply_adds.setdefault((self.outer or self.node).name, []).append(factors)

    def fills_empty_input(self) -> None:
        """It gives elements even if it gets none, which hides that a map has shrunk to nothing."""
        self.facts.fillers.add(self.node.name)

    def gives_view(self) -> None:
        """The output lies in the first input's buffer."""
        if not self.outer:
            self.facts.views.add(self.node.name)

    def works_in_place(self) -> None:
        """The kernel writes its first output over an input of that size, if nothing else needs it."""
        if not self.outer:
            self.facts.in_place.add(self.node.name)

    def needs_scratch(self, *shape: Dim, with_onednn: bool = True) -> None:
        """While it runs, the CPU's kernel holds a tensor of this shape and of its output's type."""
        if not self.outer:
            self.facts.scratch.setdefault(self.node.name, []).append(Scratch(shape, with_onednn))


class Input:
    __slots__ = ("index", "op", "tensor")

    def __init__(self, op: Op, index: int) -> None:
        self.op, self.index, self.tensor = op, index, op.tensors[index]

    @property
    def shape(self) -> Shape:
        if self.tensor.shape is None:
            raise UndecidedError("the rank of its input is unknown")
        return self.tensor.shape

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def length(self) -> Dim:
        """Of a vector."""
        return self.with_rank(1)[0]

    def with_rank(self, rank: int) -> Shape:
        if self.tensor.shape is None:
            return tuple(self.op.unknown_size("the shape of its input is unknown") for _ in range(rank))
        if self.rank != rank:
            self.op.fail("it needs {0} axes, and gets {1}", rank, self.shape)
        return self.shape

    def with_rank_at_least(self, rank: int) -> Shape:
        if self.rank < rank:
            self.op.fail("it needs at least {0} axes, and gets {1}", rank, self.shape)
        return self.shape

    def as_nhwc(self, rank: int = 4) -> Shape:
        shape = self.op.to_nhwc(self.with_rank(rank))
        if self.op.facts.on_map:
            self.op.facts.on_map(shape)
        return shape

    def as_measure(self) -> None:
        """The rule has put all that these elements do into its shapes and maps."""
        self.op.measures |= 1 << self.index

    def gives_lengths(self, axes: Sequence[int]) -> None:
        """It lists the result's lengths along these axes, so a part of the result needs another list."""
        if self.tensor.is_formula:
            self.op.stated += (Reading(self.index, "nothing", gives=axes),)

    def elements(self) -> np.ndarray:
        """The values of a small tensor of integers. Those that the walk cannot know become symbols."""
        tensor, op = self.tensor, self.op
        if tensor.value is not None:
            self.as_measure()
            return tensor.value
        if not is_small(shape := self.shape):
            raise UndecidedError("it takes sizes from a tensor of varying length")
        values: np.ndarray = np.empty(shape, object)
        if (extent := tensor.extent) and extent.low == extent.high:
            values.fill(extent.low)
            return values
        for place in np.ndindex(values.shape):
            values[place] = (
                op.data_size("size", -inf)
                if tensor.depends & DATA
                else op.unknown_size("it takes a size from weights, or from arithmetic that is not followed")
            )
        tensor.value = values
        return values

    def ints(self) -> list[Dim]:
        return self.elements().ravel().tolist()  # type: ignore[no-any-return]

    def integer(self) -> Dim:
        (only,) = self.ints()
        return only

    def pairs(self) -> list[tuple[Dim, Dim]]:
        flat = self.ints()
        return list(zip(flat[::2], flat[1::2], strict=True))

    def constants(self) -> list[int]:
        found = None if self.tensor.value is None else self.ints()
        if found is None or not all(isinstance(each, int) for each in found):
            raise UndecidedError("an axis, stride or block size of it is not constant")
        return found  # type: ignore[return-value]

    def constant(self) -> int:
        (only,) = self.constants()
        return only

    def axes(self, rank: int) -> list[int]:
        found = self.constants()
        if not all(-rank <= axis < rank for axis in found):
            self.op.fail("it works on axes {0} of a tensor that has {1}", tuple(found), rank)
        return [axis % rank for axis in found]

    def axis(self, rank: int) -> int:
        (only,) = self.axes(rank)
        return only

    def as_shape(self) -> Shape:
        """The values, as the sizes of a new tensor."""
        for size in (sizes := self.ints()):
            self.op.require(at_least(size, 0), "it is asked for a {noun} of {0}", size, cause="small")
        return tuple(sizes)
