"""How a tensor was made from others. The rules state it, and `analysis.geometry` composes it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, TypeAlias

from jupyter_varshape.graph.nodes import Node
from jupyter_varshape.rules.maps import AxisMap
from jupyter_varshape.symbolic.expr import Dim, Expr

if TYPE_CHECKING:
    from jupyter_varshape.rules.tensor import Tensor

# A map for each axis of the operand, or: element by element with broadcasting, in the same order under
# another shape, or no element at all.
Maps: TypeAlias = Sequence[AxisMap | None] | Literal["pointwise", "regrouped", "nothing"]


@dataclass(slots=True)
class Reading:
    """What one output reads of one operand."""

    operand: int
    maps: Maps
    output: int = 0
    copies: bool = False  # the op only moves these elements, so the maps say all that it does
    slot: Dim | None = None  # where in a list the operand is put
    gives: Sequence[int] = ()  # the result's axes, whose lengths the operand lists


POINTWISE = (Reading(-1, "pointwise"),)  # stands for all operands
SIZES_ONLY = (Reading(-1, "nothing", output=-1),)  # a statement that leaves each operand to its default


@dataclass(slots=True, eq=False)
class Origin:
    """`measures` has a bit for each operand that the rule took as sizes, and so has put into its maps."""

    node: Node
    operands: Sequence[Tensor]
    stated: tuple[Reading, ...]
    measures: int = 0
    output: int = 0
    counts: Sequence[int] = ()  # the axes along which the elements follow from where they are

    def readings(self) -> list[Reading]:
        """One at least for each operand. Those that the rule is silent on are read whole."""
        if self.stated is POINTWISE:
            return [Reading(operand, "pointwise") for operand in range(len(self.operands))]
        found = [each for each in self.stated if each.output == self.output]
        listed = {each.operand for each in found}
        for operand, tensor in enumerate(self.operands):
            if operand not in listed:
                is_measure = self.stated and self.measures >> operand & 1 and tensor.follows_from_sizes
                found.append(Reading(operand, "nothing" if is_measure else ()))
        return found


@dataclass(slots=True, eq=False)
class Loop:
    """The body takes `state` to `after` at any `step`, and runs `trips` times, as `test` has it."""

    node: Node
    start: Sequence[Tensor]
    state: Sequence[Tensor]
    after: Sequence[Tensor]
    test: Tensor
    step: Expr
    trips: Dim


@dataclass(slots=True, eq=False)
class LoopResult:
    loop: Loop
    place: int

    @property
    def node(self) -> Node:
        return self.loop.node
