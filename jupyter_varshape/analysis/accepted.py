"""The sizes that a model accepts: as sets, as the nearest to a wish, and as stand-ins for those left out."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from math import inf
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from jupyter_varshape.analysis.declaration import Declaration
from jupyter_varshape.analysis.size_choice import ArrayOps, choose_size
from jupyter_varshape.errors import InputError, ShapeError, not_among
from jupyter_varshape.rules.facts import Requirement
from jupyter_varshape.spec.steps import SizingStep, size_after
from jupyter_varshape.symbolic.conditions import equal, negate
from jupyter_varshape.symbolic.evaluate import substitute, substitute_all
from jupyter_varshape.symbolic.expr import Expr
from jupyter_varshape.symbolic.printing import show_shape
from jupyter_varshape.symbolic.region import Direction, Region
from jupyter_varshape.symbolic.sizeset import NO_SIZE, SizeSet

Sizes: TypeAlias = dict[Expr, int]

MAX_SIZE = 2**31 - 1
_TYPICAL = {"N": 1, "C": 3, "D": 32, "H": 224, "W": 224}
_TYPICAL_OTHERWISE = 128
_LARGEST_DEFAULT = 4096
_DIRECTIONS = {"nearest": "near", "up": "at or above", "down": "at or below"}


class Axis(NamedTuple):
    varies: bool
    role: str | None
    low: int  # the bounds that the spec gives it
    high: int | None


class Accepted:
    def __init__(self, declared: Declaration, requirements: Sequence[Requirement], region: Region) -> None:
        self.declared, self.region, self.requirements = declared, region, requirements
        self.axes, self.batch = declared.axes, declared.batch
        self.by_name = {str(axis): axis for axis in declared.roles}
        self.asked = Region(each.condition for each in requirements if each.cause == "spec")

    @cached_property
    def described(self) -> dict[str, Axis]:
        bounds = {axis: self.asked.alone(axis) for axis in self.axes}
        return {
            str(axis): Axis(
                axis in self.declared.varying,
                self.declared.roles[axis],
                sizes.low,
                None if sizes.high == inf else int(sizes.high),
            )
            for axis, sizes in bounds.items()
        }

    def axis(self, name: str) -> Expr:
        if name not in self.by_name:
            for key, each in self.declared.inputs.items():
                if (
                    each.shape
                    and name in each.roles
                    and isinstance(size := each.shape[each.roles.index(name)], int)
                ):
                    freed = (
                        f"{name}?" if role == name else s
                        for s, role in zip(each.shape, each.roles, strict=True)
                    )
                    raise InputError(
                        f"{name} is fixed at {size}. To let it vary, declare it with a ?, as in "
                        f"`{key}: {show_shape(tuple(freed))}`."
                    )
            raise InputError(not_among("axis", name, list(self.by_name)))
        return self.by_name[name]

    def read(self, named: Mapping[str, Any]) -> Sizes:
        """Sizes as a user gives them."""
        sizes = {}
        for name, size in named.items():
            is_whole = type(size) is int or (isinstance(size, Integral) and not isinstance(size, bool))
            if not is_whole or not 1 <= size <= MAX_SIZE:
                raise InputError(f"{name} is {size!r}. Give a whole number from 1 to {MAX_SIZE:,}.")
            sizes[self.axis(name)] = int(size)
        for axis, other in self.declared.bound.items():
            if axis in sizes and isinstance(other, Expr):
                sizes.setdefault(other, sizes[axis])
        return sizes

    def left_out(self, given: Sizes) -> list[Expr]:
        return [axis for axis in self.axes if axis not in given and axis not in self.batch]

    @cached_property
    def _single(self) -> Sizes:
        """A batch of 1, or the least that the spec allows."""
        return {axis: self.asked.alone(axis).above(1) or 1 for axis in self.batch}

    def with_batch(self, given: Sizes) -> Sizes:
        if len(self.batch) > 1 and self.batch[0] in given:
            return dict.fromkeys(self.batch, given[self.batch[0]]) | given
        return self._single | given

    def complete(self, given: Sizes) -> Sizes:
        """With sizes that work for the axes left out, or else sizes that would work if the rest did."""
        sizes = self.with_batch(given)
        if missing := self.left_out(given):
            wish = {axis: self.defaults[axis] for axis in missing}
            sizes = wish | (self.region.fix(sizes).nearest(wish) or {}) | sizes
        return sizes

    @cached_property
    def for_one(self) -> Region:
        return self.region.fix(self._single)

    @cached_property
    def defaults(self) -> Sizes:
        """An accepted size to start from: the saved one, or one near what such models usually get."""
        declared = self.declared
        sizing = [step for step in declared.spec.steps if isinstance(step, SizingStep)]
        resized = dict(
            zip("HW", size_after(sizing, _TYPICAL["H"], _TYPICAL["W"]) if sizing else (), strict=False)
        )
        roles = {axis: declared.roles[axis] or "" for axis in self.left_out({})}
        wish = {
            axis: resized.get(role) or declared.freed.get(axis) or _TYPICAL.get(role, _TYPICAL_OTHERWISE)
            for axis, role in roles.items()
        }
        if open_axes := [axis for axis in wish if axis not in self.declared.freed]:
            wish |= self._round_and_alike(open_axes, wish)
        found = self.for_one.nearest(wish) or self.asked.nearest(wish) or {}
        return {axis: (wish | found | self._single)[axis] for axis in self.axes}

    def _round_and_alike(self, axes: list[Expr], wish: Sizes) -> Sizes:
        """A model that takes 32 to 39 was made for 32 x 32, not for 39 x 39 or 16 x 64."""
        if False not in substitute_all(self.for_one.conditions, wish):
            return {}
        axes = [axis for axis in axes if wish[axis] == max(wish[each] for each in axes)]
        sizes = self.for_one.diagonal(axes, _LARGEST_DEFAULT)
        oddness = np.abs(np.log2(sizes / wish[axes[0]])) - np.log2(np.gcd(sizes, 32)) / 4
        return dict.fromkeys(axes, int(sizes[oddness.argmin()])) if len(sizes) else {}

    @cached_property
    def doubt(self) -> Requirement | None:
        """What keeps some size, which nothing rules out, from being known to work."""
        unknown = (each for each in self.requirements if each.kind == "unknown" and each.cause != "rounding")
        return next((r for r in unknown if not self.region.where(negate(r.condition)).proven_empty()), None)

    def _contradicts(self, given: Sizes) -> bool:
        bound = self.declared.bound
        return any(substitute(bound[axis], given) != size for axis, size in given.items() if axis in bound)

    def sizes(self, axis: Expr, given: Sizes, doubt: str | None) -> SizeSet:
        if axis in given:
            raise InputError(f"{axis} is the axis that is asked about. Leave {axis}= out.")
        if self._contradicts(given):
            return NO_SIZE
        stands_for = self.declared.bound.get(axis, axis)
        axis = stands_for if isinstance(stands_for, Expr) else axis
        region = self.region.fix(
            {other: size for other, size in self.with_batch(given).items() if other != axis}
        )
        return replace(region.where(equal(axis, stands_for)).sizes(axis), doubt=doubt)

    def nearest(self, given: Sizes, direction: Direction, kept: Sizes | None = None) -> Sizes | None:
        bound = self.declared.bound
        target = {axis: size for axis, size in given.items() if axis not in bound}
        batch = {axis: size for axis, size in self.with_batch(kept or {}).items() if axis not in given}
        if direction == "up" and not self.left_out(given):
            found = self.fitted(batch | target, target, grow=True)
        else:
            found = (self.for_one if batch == self._single else self.region.fix(batch)).nearest(
                target, direction
            )
        return None if found is None else {axis: substitute(bound.get(axis, axis), found) for axis in given}

    def fitted(self, sizes: Sizes, axes: Collection[Expr], grow: bool) -> Sizes | None:
        """What padding, or else resizing, takes `axes` to. Beyond the search's reach, an export refuses."""
        chosen = choose_size(self.region, axes, sizes, grow, ArrayOps())
        found = {axis: int(size) for axis, size in chosen.items()}
        if not self.region.fix(found).impossible:
            return found
        rest = self.region.fix({axis: size for axis, size in sizes.items() if axis not in axes})
        distant = rest.nearest({axis: sizes[axis] for axis in axes}, "up") if grow else None
        return None if distant is None else sizes | distant

    def require_nearest(self, given: Sizes, direction: Direction) -> Sizes:
        if direction not in _DIRECTIONS:
            raise InputError(not_among("direction", direction, list(_DIRECTIONS)))
        if (found := self.nearest(given, direction)) is None:
            where = _DIRECTIONS[direction]
            raise ShapeError(
                f"No accepted size lies {where} {', '.join(f'{a} = {s}' for a, s in given.items())}."
            )
        return found
