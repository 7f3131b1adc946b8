"""The sizes of several axes at which conditions hold, some of which may tie the axes together."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from itertools import permutations
from math import inf, prod
from typing import Literal

import numpy as np

from jupyter_varshape.symbolic.conditions import Condition, Truth, conjuncts
from jupyter_varshape.symbolic.evaluate import Program, holds_over, substitute_all
from jupyter_varshape.symbolic.expr import Expr, linear, symbol
from jupyter_varshape.symbolic.sizeset import NO_SIZE, SizeSet
from jupyter_varshape.symbolic.solve import MAX_PATTERN, ceiling, solve
from jupyter_varshape.symbolic.terms import UndecidedError, by_age, parts, symbols_of

Direction = Literal["nearest", "up", "down"]
Point = dict[Expr, int]
MAX_GRID = 1 << 22
JOINT_SCAN = 1 << 10
FREE_REACH = 1 << 14
FLOOR_SCAN = 1 << 7
HELD_SIZES = 1 << 5


class Region:
    def __init__(self, truths: Iterable[Truth]) -> None:
        self._members = members = dict.fromkeys(member for truth in truths for member in conjuncts(truth))
        self.impossible = False in members
        self.conditions = [member for member in members if isinstance(member, Condition)]
        self.joint = [condition for condition in self.conditions if len(condition.symbols) > 1]
        self._alone: dict[Expr, SizeSet] = {}

    def fix(self, values: Mapping[Expr, int | Expr]) -> Region:
        if all(condition.symbols.isdisjoint(values) for condition in self.conditions):
            return self
        return Region([not self.impossible, *substitute_all(self.conditions, values)])

    def where(self, *truths: Truth) -> Region:
        return Region([not self.impossible, *self.conditions, *truths])

    @cached_property
    def axes(self) -> list[Expr]:
        return sorted({axis for condition in self.conditions for axis in condition.symbols}, key=by_age)

    def alone(self, axis: Expr) -> SizeSet:
        """The sizes that the conditions on this axis alone allow."""
        if axis not in self._alone:
            self._alone[axis] = solve(axis, [each for each in self.conditions if each.symbols == {axis}])
        return self._alone[axis]

    def tied_to(self, axis: Expr) -> list[Expr]:
        """`axis`, then those that joint conditions link it with."""
        group = [axis]
        for member in group:
            linked = {other for each in self.joint if member in each.symbols for other in each.symbols}
            group += sorted(linked.difference(group), key=by_age)
        return group

    def sizes(self, axis: Expr) -> SizeSet:
        """The sizes of `axis` for which the other axes have sizes that work."""
        if twins := self._twins([axis]):
            return self.fix(twins).sizes(axis)
        group = self.tied_to(axis)
        others = Region(each for each in self.conditions if each.symbols.isdisjoint(group))
        if self.impossible or others.proven_empty():
            return NO_SIZE
        return self.alone(axis) if len(group) == 1 else self._project(group)

    def proven_empty(self) -> bool:
        if self.impossible or not self.axes:
            return self.impossible
        if not self.joint:
            return any(not (found := self.alone(axis)) and found.exact_up_to is None for axis in self.axes)
        if len(self.diagonal(self.axes, JOINT_SCAN)):
            return False
        found = self.sizes(self.axes[0])
        return not found and found.exact_up_to is None

    def diagonal(self, axes: Sequence[Expr], end: int) -> np.ndarray:
        """The sizes up to `end` that break no condition among `axes` when all of them have it."""
        among = [each for each in self.conditions if each.symbols <= set(axes)]
        sizes = np.arange(1, end + 1)
        return sizes[reduce(np.logical_and, Program(among, axes).over(*[sizes] * len(axes)), sizes > 0)]

    def without_implied(self) -> Region:
        """Less the joint conditions that follow from each axis's own least size, and so tie nothing."""
        lows = {axis: symbol(axis.args[0], low=self.alone(axis).low) for axis in symbols_of(*self.joint)}
        implied = {
            c for c, truth in zip(self.joint, substitute_all(self.joint, lows), strict=True) if truth is True
        }
        return (
            Region([not self.impossible, *(c for c in self.conditions if c not in implied)])
            if implied
            else self
        )

    def nearest(self, target: Point, direction: Direction = "nearest") -> Point | None:
        """The closest point that works, with some size that works for each axis that `target` omits."""
        if self.impossible:
            return None
        if twins := self._twins(target):
            merged = self.fix(twins).nearest(target, direction)
            ((axis, twin),) = twins.items()
            return None if merged is None else {twin: 1} | merged | {axis: merged.get(twin, 1)}
        point: Point = {}
        for axis in [*target, *self.axes]:
            if axis not in point:
                group = self.tied_to(axis)
                found = (self._step if len(group) == 1 else self._search)(group, target, direction)
                if found is None:
                    return None
                point |= found
        return point

    def _twins(self, kept: Container[Expr]) -> dict[Expr, Expr]:
        """An axis that can be given the size of another without loss, with that other."""
        known = {True, *self.conditions}
        for condition in self.joint:
            constant, terms = linear(condition.args[0]) if condition.op == "eq" else (1, {})
            if constant or sorted(terms.values()) != [-1, 1] or len(condition.symbols) != 2:
                continue
            for axis, other in permutations(sorted(condition.symbols, key=by_age, reverse=True)):
                must_be_equal = terms.keys() == condition.symbols
                if axis not in kept and (must_be_equal or known.issuperset(self.fix({axis: other})._members)):
                    return {axis: other}
        return {}

    def _step(self, group: list[Expr], target: Point, direction: Direction) -> Point | None:
        (axis,) = group
        sizes, size = self.alone(axis), target.get(axis, 1)
        if sizes.exact_up_to is not None and size > sizes.exact_up_to // 2:
            return self._search(group, target, direction)
        options = [sizes.above(size)] if direction != "down" or axis not in target else []
        options += [sizes.below(size)] if direction != "up" else []
        best = min((each for each in options if each), key=lambda each: abs(each - size), default=None)
        return None if best is None else {axis: best}

    def _search(self, group: list[Expr], target: Point, direction: Direction) -> Point | None:
        """Looks in ever wider boxes. The best in a box is the best of all once it is within the radius.

        An axis without a target may have to go far to let the others stay close, so it gets a head start.
        """
        conditions = [each for each in self.conditions if not each.symbols.isdisjoint(group)]
        # Axes that go together mostly work when they are alike, and a box round many of them is huge.
        given = [target[axis] for axis in group if axis in target]
        alike = {axis: target.get(axis, given[0]) for axis in group} if given else {}
        if alike and (len(group) > 2 or len(given) == 2) and all(substitute_all(conditions, alike)):
            return alike
        best, radius = None, 16
        while radius <= MAX_PATTERN:
            axes = {axis: self._near(axis, target, direction, radius) for axis in group}
            if len(free := [axis for axis in group if axis not in target]) < len(group):
                room = MAX_GRID // max(prod(len(axes[axis]) for axis in group if axis in target), 1)
                reach = max(radius, min(FREE_REACH, int(room ** (1 / max(len(free), 1))) - 1))
                axes |= {axis: self._near(axis, target, direction, reach) for axis in free}
            if prod(map(len, axes.values())) > MAX_GRID:
                break
            hits = np.nonzero(holds_over(conditions, axes))
            if len(hits[0]):
                points = {axis: axes[axis][hit] for axis, hit in zip(group, hits, strict=True)}
                squares = [(points[axis] - target[axis]) ** 2 for axis in group if axis in target]
                distances = np.sum(squares or [sum(points.values())], axis=0)
                best = {axis: int(points[axis][distances.argmin()]) for axis in group}
                if not squares or distances.min() <= radius**2:
                    break
            radius *= 4
        if best:
            return best
        far = [self._nearest_alike(group, given, direction), *self._held(conditions, target, direction)]
        return min(
            filter(None, far),
            key=lambda point: sum((point[axis] - target[axis]) ** 2 for axis in group if axis in target),
            default=None,
        )

    def _held(self, conditions: list[Condition], target: Point, direction: Direction) -> Iterator[Point]:
        """Beyond the boxes, each of two axes is held near its target, and the other goes far."""
        pair = Region(conditions)
        if len(pair.axes) != 2 or not target.keys() >= set(pair.axes):
            return
        for axis, other in permutations(pair.axes):
            for size in self._near(axis, target, direction, JOINT_SCAN)[:HELD_SIZES].tolist():
                if rest := pair.fix({axis: size}).nearest({other: target[other]}, direction):
                    yield {axis: size} | rest
                    break

    def _nearest_alike(self, group: list[Expr], given: list[int], direction: Direction) -> Point | None:
        """Where too many axes are tied to search a box, the closest point at which all have one size."""
        sizes = self.diagonal(group, min(2 * max(given, default=0) + JOINT_SCAN, MAX_PATTERN))
        if given and direction != "nearest":
            sizes = sizes[sizes >= max(given) if direction == "up" else sizes <= min(given)]
        return (
            dict.fromkeys(group, int(sizes[np.abs(sizes - np.mean(given or 0)).argmin()]))
            if len(sizes)
            else None
        )

    def _near(self, axis: Expr, target: Point, direction: Direction, radius: int) -> np.ndarray:
        if axis in target:
            size = target[axis]
            low, high = size - radius * (direction != "up"), size + radius * (direction != "down")
        else:
            size = self.alone(axis).low
            low, high = size, size + radius
        sizes = np.arange(int(min(high, self._ceilings.get(axis, inf))), max(low, 1) - 1, -1)
        sizes = sizes[holds_over([c for c in self.conditions if c.symbols == {axis}], {axis: sizes})]
        sizes = sizes[np.argsort(np.abs(sizes - size), kind="stable")]
        return sizes[np.sort(self._classes(axis, sizes)[0])]  # type: ignore[no-any-return]

    def _classes(self, axis: Expr, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Groups sizes that the joint conditions cannot tell apart: each group's first, each size's group."""
        shared = (term for term in parts(self.joint) if len(term.symbols) > 1)
        seen = {part for term in shared for part in term.args if getattr(part, "symbols", None) == {axis}}
        labels = np.zeros(len(sizes), np.int64)
        for column in Program(seen, [axis]).over(sizes):
            labels = labels * len(sizes) + np.unique(column, return_inverse=True)[1]
            labels = np.unique(labels, return_inverse=True)[1]
        return np.unique(labels, return_index=True)[1], labels

    @cached_property
    def _ceilings(self) -> dict[Expr, float]:
        lows = {axis: self._floor(axis) for axis in self.axes}
        return {axis: min(self.alone(axis).high, ceiling(axis, self.joint, lows)) for axis in self.axes}

    def _floor(self, axis: Expr) -> int:
        """A size below which nothing works, as (H//16)*(W//16) = 196 shows of W < 16."""
        sizes = self.alone(axis).between(1, FLOOR_SCAN)
        for size in np.sort(sizes[self._classes(axis, sizes)[0]]).tolist():
            if False not in substitute_all(self.joint, {axis: size}):
                return int(size)
        return self.alone(axis).above(FLOOR_SCAN) or FLOOR_SCAN

    def _project(self, group: list[Expr]) -> SizeSet:
        axis = group[0]

        def works(size: int) -> bool:
            rest = self.fix({axis: size})
            if (found := rest.nearest({}) is not None) or rest.proven_empty():
                return found
            raise UndecidedError(f"too many axes are tied to {axis} to search them all")

        ends = {each: int(self._ceilings[each]) for each in group if self._ceilings[each] <= MAX_PATTERN}
        if len(ends) == len(group) and (pattern := self._scan(ends)) is not None:
            return SizeSet(np.append(pattern, False), 1)
        # The scan finds most members quickly. Each size that it misses gets a search of its own.
        end = ends[axis] if self._ceilings[axis] <= 4 * JOINT_SCAN else JOINT_SCAN
        reach = int((MAX_GRID / end) ** (1 / (len(group) - 1)))
        pattern = self._scan(dict.fromkeys(group, reach) | {axis: end})
        assert pattern is not None
        pattern[self.diagonal(group, end)] = True
        missed = [size for size in self.alone(axis).between(1, end).tolist() if not pattern[size]]
        try:
            for size in missed:
                end = size - 1
                pattern[size] = works(size)
        except UndecidedError:
            pattern = pattern[: end + 1]
        return replace(self.alone(axis), pattern=pattern, period=None, high=self._ceilings[axis], test=works)

    def _scan(self, ends: dict[Expr, int]) -> np.ndarray | None:
        """Which sizes of the first axis work somewhere in the box, or None if the box is too large."""
        sizes = {axis: self.alone(axis).between(1, end) for axis, end in ends.items()}
        classes = {axis: self._classes(axis, sizes[axis]) for axis in ends}
        axes = {axis: sizes[axis][classes[axis][0]] for axis in ends}
        if prod(map(len, axes.values())) > MAX_GRID:
            return None
        grid = holds_over([each for each in self.joint if each.symbols <= ends.keys()], axes)
        axis = next(iter(ends))
        pattern = np.zeros(ends[axis] + 1, bool)
        pattern[sizes[axis]] = np.asarray(grid.any(axis=tuple(range(1, len(ends)))))[classes[axis][1]]
        return pattern
