"""What one walk learns beside shapes: the conditions under which the graph is valid, and why."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from jupyter_varshape.graph.nodes import Node, Ref
from jupyter_varshape.rules.tensor import Shape, Tensor
from jupyter_varshape.symbolic.conditions import Condition, Truth, all_of, any_of, conjuncts, negate
from jupyter_varshape.symbolic.expr import Dim, Expr, SymbolOrigin, linear, origins, symbol
from jupyter_varshape.symbolic.terms import symbols_of

Kind = Literal["fails", "suspect", "unknown"]
_DECLARED = {"axis"}


@dataclass(frozen=True, eq=False)
class Requirement:
    condition: Truth
    kind: Kind  # the verdict where the condition does not hold
    node: Node | None  # None for what the spec asks
    reason: str  # a format string over `values`; {noun} is "height", "width" or the like
    values: tuple[Any, ...] = ()
    cause: str = ""  # which of the classic causes it is, if any
    sides: tuple[tuple[Ref, int], ...] = ()  # the two axes that have to agree
    derails: bool = True  # whether later formulas are void where it does not hold


class Pool(NamedTuple):
    node: Node
    before: tuple[Dim, ...]
    window: tuple[int, ...]
    after: tuple[Dim, ...]


class Scratch(NamedTuple):
    shape: Shape
    with_onednn: bool  # whether oneDNN's kernel needs it too


@dataclass(eq=False)
class Facts:
    """A strict walk assumes that nothing is suspect, which keeps formulas short. A lenient one does not."""

    strict: bool = True
    batch: frozenset[Expr] = frozenset()
    prefer: Callable[[Condition], bool] = lambda _: False
    forced: Mapping[Condition, bool] = field(default_factory=dict)
    may_be_empty: frozenset[str] = frozenset()
    every_origin: bool = False  # also of the tensors that follow from neither the data nor a size
    on_map: Callable[[Shape], None] | None = (
        None  # gets, channels last, each shape that a rule takes for a map
    )

    requirements: list[Requirement] = field(default_factory=list)
    decisions: dict[Condition, bool] = field(default_factory=dict)
    multiply_adds: dict[str, list[tuple[Dim, ...]]] = field(default_factory=dict)  # sums of products
    views: set[str] = field(default_factory=set)
    in_place: set[str] = field(default_factory=set)
    scratch: dict[str, list[Scratch]] = field(default_factory=dict)
    pools: list[Pool] = field(default_factory=list)
    folds: list[tuple[Node, int, Dim]] = field(default_factory=list)  # a Reshape, its -1 and what that became
    resizes: list[tuple[Node, tuple[Dim, ...], tuple[Dim, ...]]] = field(default_factory=list)
    parts: list[tuple[Node, Ref]] = field(default_factory=list)  # inputs of a concat that can be empty
    fillers: set[str] = field(default_factory=set)  # nodes that give elements even if they get none
    steps: set[Expr] = field(default_factory=set)  # each loop's counter
    decided_by: dict[Expr, Sequence[Tensor]] = field(default_factory=dict)  # for a size that is no formula
    unrecorded: set[Expr] = field(default_factory=set)  # lengths that bear on no verdict, until an op asks
    guard: Truth = True  # when the node at hand runs
    _held: dict[Truth, Kind] = field(default_factory=dict)
    _floors: dict[Dim, int] = field(default_factory=dict)
    _names: dict[str, int] = field(default_factory=dict)

    def add(self, requirement: Requirement) -> None:
        for condition in conjuncts(requirement.condition):
            # Whether a condition on the data holds is not a question of size.
            if condition is not True and origins(condition) <= _DECLARED:
                self._add(replace(requirement, condition=condition))
            elif not self.unrecorded.isdisjoint(symbols_of(condition)):
                reason = "it needs something of a length that the model does not record"
                self._add(Requirement(False, "unknown", requirement.node, reason))

    def _add(self, requirement: Requirement) -> None:
        if self.guard is not True:
            known = [each for each in conjuncts(self.guard) if origins(each) <= _DECLARED]
            requirement = replace(requirement, condition=any_of([*map(negate, known), requirement.condition]))
            if self.depends_on_data and requirement.kind != "unknown":
                reason = f"{requirement.reason}, in a branch that only some data takes"
                requirement = replace(requirement, kind="unknown", reason=reason, cause="")
        condition, kind = requirement.condition, requirement.kind
        is_held = self._held.get(condition) in ("fails", kind) and requirement.cause != "case"
        if condition is True or is_held:
            return
        if kind == "suspect" and self.knows(condition):
            return
        self.requirements.append(requirement)
        if kind == "fails" or (self.strict and condition is not False) or kind == "unknown":
            self._held[condition] = kind
            if isinstance(condition, Condition) and condition.op == "ge" and kind != "unknown":
                varying, least = _split(condition)
                self._floors[varying] = max(least, self._floors.get(varying, least))

    def knows(self, truth: Truth) -> bool:
        """Whether it follows plainly from what has been required so far."""
        if not isinstance(truth, Condition):
            return truth
        if truth.op == "and":
            return all(map(self.knows, truth.args))
        if truth.op == "ge":
            varying, least = _split(truth)
            if self._floors.get(varying, least - 1) >= least:
                return True
        return self._held.get(truth, "unknown") != "unknown" or truth in conjuncts(self.guard)

    def new_symbol(self, name: str, origin: SymbolOrigin, low: float = 0) -> Expr:
        count = self._names[name] = self._names.get(name, 0) + 1
        return symbol(name if count == 1 else f"{name}{count}", origin, low)

    def at_any_step(self, shape: tuple[Dim, ...] | None) -> tuple[Dim, ...] | None:
        """A shape inside a loop, for those outside, to whom a step means nothing."""
        varies = symbol("varies", "data", 0)
        return shape and tuple(size if self.steps.isdisjoint(symbols_of(size)) else varies for size in shape)

    @property
    def depends_on_data(self) -> bool:
        """Whether the data decides if the node at hand runs."""
        return not origins(self.guard) <= _DECLARED

    @contextmanager
    def aside(self) -> Iterator[tuple[list[Requirement], list[tuple[Dim, ...]]]]:
        """Collects what a loop's body requires and costs, for the loop's rule to restate."""
        outer = self.requirements, self.multiply_adds, self._held, self._floors, self.guard
        self.requirements, self.multiply_adds, self.guard = [], {}, True
        self._held, self._floors = dict(self._held), dict(self._floors)
        costs: list[tuple[Dim, ...]] = []
        try:
            yield self.requirements, costs
            costs += [factors for each in self.multiply_adds.values() for factors in each]
        finally:
            self.requirements, self.multiply_adds, self._held, self._floors, self.guard = outer

    @contextmanager
    def only_if(self, truth: Truth) -> Iterator[None]:
        outer = self.guard
        self.guard = all_of([outer, truth])
        try:
            yield
        finally:
            self.guard = outer


def _split(condition: Condition) -> tuple[Dim, int]:
    """x + c >= 0 as x and -c."""
    constant = linear(condition.args[0])[0]
    return condition.args[0] - constant, -constant
