"""Constants whose meaning only later layers can tell, and what those layers turn out to need."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.graph.nodes import Node
from jupyter_varshape.rules.facts import Requirement
from jupyter_varshape.symbolic.conditions import Condition
from jupyter_varshape.symbolic.evaluate import substitute, substitute_all
from jupyter_varshape.symbolic.expr import Dim, Expr, linear, symbol
from jupyter_varshape.symbolic.terms import symbols_of

_FAR_LARGER = 1 + 2**6 * 3**2 * 5 * 7  # a factor that leaves every likely remainder as it was


class Hole(NamedTuple):
    site: tuple[Node, Hashable]
    value: int
    doubtful: bool  # if nothing needs it, its proposer has more to say than that it stays
    one_axis: bool  # it counts positions along one axis, so it is no product of two


class Holes:
    """`saved` has the saved size of each freed axis, and of each hole that is open."""

    def __init__(self, freed: Mapping[Expr, int]) -> None:
        self._freed, self.saved = freed, dict(freed)
        self.open: dict[Expr, Hole] = {}
        self._symbols: dict[Hashable, Expr] = {}
        self._settled: dict[Hashable, Dim | None] = {}

    def need(self, hole: Hole) -> Dim | None:
        """What later layers need, or None if they leave a doubt. Until that is known, a symbol."""
        if hole.site in self._settled:
            return self._settled[hole.site]
        stand_in = self._symbols.setdefault(hole.site, symbol(f"hole {len(self._symbols)}"))
        self.open[stand_in], self.saved[stand_in] = hole, hole.value
        return stand_in

    def settle(self, walk: Walk) -> bool:
        """Closes at least one hole, if any is open."""
        if not self.open:
            return False
        telling = [
            each
            for each in walk.facts.requirements
            if not symbols_of(each.condition).isdisjoint(self.open)
            and symbols_of(each.condition) <= self.saved.keys()
        ]
        found = (
            self._derailing(walk)
            or self._misplaced(telling)
            or self._pinned(telling) | dict(self._needed(telling))
        )
        for stand_in, size in (found or self._unneeded(walk, telling)).items():
            self._settled[self.open[stand_in].site] = size
        self.open, self.saved = {}, dict(self._freed)
        return True

    def _staying(self, conditions: list[Condition]) -> dict[Expr, Dim]:
        return {each: self.open[each].value for each in symbols_of(*conditions) & self.open.keys()}

    def _derailing(self, walk: Walk) -> dict[Expr, Dim]:
        """A range that lists axes, as softmax makes one. As a symbol it loses the walk all later shapes."""
        lost = (each.node for each in walk.facts.requirements if each.condition is False and not each.cause)
        if (node := next(lost, None)) is None:
            return {}
        sizes = {name for name, _ in node.inputs if not walk.is_fed(name)}
        ranges = {stand_in: hole for stand_in, hole in self.open.items() if hole.site[0].op == "Range"}
        return {
            s: hole.value for s, hole in ranges.items() if sizes & walk.graph.downstream([hole.site[0].name])
        }

    def _misplaced(self, telling: list[Requirement]) -> dict[Expr, Dim]:
        """A 1 that is broadcast. The walk took it for equal to the other side, so nothing after it counts."""
        broken = (each.condition for each in telling if substitute(each.condition, self.saved) is False)
        ones = self._staying([each for each in broken if isinstance(each, Condition)])
        return {stand_in: size for stand_in, size in ones.items() if size == 1}

    def _pinned(self, telling: list[Requirement]) -> dict[Expr, Dim]:
        larger = {stand_in: hole.value * _FAR_LARGER for stand_in, hole in self.open.items()}
        alone = (each.condition for each in telling if symbols_of(each.condition) <= larger.keys())
        broken = (condition for condition in alone if substitute(condition, larger) is False)
        return self._staying([each for each in broken if isinstance(each, Condition) and _is_absolute(each)])

    def _needed(self, telling: list[Requirement]) -> Iterator[tuple[Expr, Dim]]:
        for each in reversed(telling):  # so that the earliest need wins
            # A loop's state has to keep its shape. Elsewhere, a 1 that is broadcast is right as it is.
            one_serves = each.cause == "broadcast" and not (each.node and each.node.bodies)
            for stand_in, size in self._solutions(each):
                hole = self.open[stand_in]
                if self._could_be(hole, size) and (hole.value > 1 or hole.doubtful or not one_serves):
                    yield stand_in, size

    def _could_be(self, hole: Hole, size: Dim) -> bool:
        axes = symbols_of(size)
        if not axes or min(linear(size)[1].values()) < 0 or (hole.one_axis and len(axes) > 1):
            return False
        return bool(substitute(size, self._freed) == hole.value)

    def _solutions(self, requirement: Requirement) -> Iterator[tuple[Expr, Dim]]:
        if isinstance(condition := requirement.condition, Condition) and condition.op == "eq":
            for term, scale in linear(condition.args[0])[1].items():
                if term in self.open and abs(scale) == 1:
                    yield term, term - scale * condition.args[0]

    def _unneeded(self, walk: Walk, telling: list[Requirement]) -> dict[Expr, Dim | None]:
        """A few at a time, since a hole that stays may be all that kept another from being solved for."""
        returned = {size for ref in walk.graph.outputs.values() for size in walk[ref].shape or ()}
        doubtful = {s for s, hole in self.open.items() if hole.value > 1 and (hole.doubtful or s in returned)}
        solvable = {stand_in for each in telling for stand_in, _ in self._solutions(each)}
        # A hole that merely stays must not answer for a doubtful one that it has to equal.
        ties = [symbols_of(each.condition) for each in telling if any(self._solutions(each))]
        waiting = set(doubtful)
        while more := [t for t in ties if t <= self.open.keys() and t & waiting and t - waiting]:
            waiting = waiting.union(*more)
        plain = self.open.keys() - waiting
        sizes = {size for each in walk.tensors.values() for tensor in each for size in tensor.shape or ()}
        freed = (size for size in sizes if isinstance(size, Expr) and size.symbols <= self._freed.keys())
        numbers = set(substitute_all(freed, self._freed))
        unlike = {stand_in for stand_in in plain if self.open[stand_in].value not in numbers}
        staying = {stand_in: self.open[stand_in].value for stand_in in unlike or plain - solvable or plain}
        return {**staying} or dict.fromkeys(doubtful)


def _is_absolute(condition: Condition) -> bool:
    """Whether it holds sizes against a number. One that holds them against each other fixes none."""
    if condition.op not in ("eq", "ge"):
        return False
    terms = linear(condition.args[0])[1]
    rising, falling = (symbols_of(*(t for t in terms if terms[t] * sign > 0)) for sign in (1, -1))
    return not (rising and falling) or rising == falling
