"""The obstacles of a body, gathered as its values are used."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import reduce

import tensorflow as tf

from jupyter_varshape.retracing.body import obstacles
from jupyter_varshape.retracing.body.obstacles import Blocked, Obstacle
from jupyter_varshape.retracing.body.outside import is_data
from jupyter_varshape.retracing.body.values import (
    DATA,
    Closure,
    Fact,
    Fixed,
    Freedom,
    KnownItems,
    Method,
    Number,
    Several,
    StaticShape,
    Symbolic,
)
from jupyter_varshape.retracing.callsite import Line


class Findings:
    def __init__(self, freedoms: Collection[Freedom]) -> None:
        self.line = Line()  # that is being read
        self._found: dict[Obstacle, None] = {}
        self._axes_read: defaultdict[tuple[Line, str], set[Freedom]] = defaultdict(set)
        self._sizes = {freedom for freedom in freedoms if freedom.axis is not None}

    def all(self) -> list[Obstacle]:
        sizes = frozenset(self._sizes)
        found = (replace(each, blocked=sizes) if each.blocked == "sizes" else each for each in self._found)
        of_axes = (
            Obstacle(line, obstacles.static_shape(tensor, sorted(f.axis or 0 for f in axes)), frozenset(axes))
            for (line, tensor), axes in self._axes_read.items()
        )
        return [obstacle for obstacle in (*of_axes, *found) if obstacle.blocked]

    def block(self, words: str, blocked: Blocked, line: Line | None = None) -> None:
        self._found[Obstacle(line or self.line, words, blocked)] = None

    def use(self, fact: Fact, how: str = obstacles.ELSEWHERE) -> None:
        """The value goes where it is followed no further, so it must be the same in a shared trace."""
        match fact:
            case Number(freedom):
                self.block(obstacles.python_number(freedom.source, how), frozenset([freedom]))
            case StaticShape(None, tensor, line):
                self.block(obstacles.static_shape(tensor, []), "sizes", line)
            case StaticShape(tuple(axes), tensor, line):
                self._axes_read[line, tensor].update(filter(None, axes))
            case KnownItems(values):
                for value in values:
                    self.use(value, how)
            case Several(item):
                self.use(item, how)
            case Fixed(value) if not is_data(value):
                self.block(obstacles.unknown_code(f"a {type(value).__name__} as a value"), "all")
            case Closure() | Method():
                self.block(obstacles.unknown_code("a function as a value"), "all")

    def count(self, fact: Fact, how: str) -> None:
        """The value goes where an int32 tensor does what a Python int does, and may decide a shape."""
        if isinstance(fact, Number) and fact.freedom.dtype == tf.int32:
            self._sizes.add(fact.freedom)
        elif isinstance(fact, KnownItems):
            for value in fact.values:
                self.count(value, how)
        else:
            self.use(fact, how)

    def joined(self, facts: Sequence[Fact]) -> Fact:
        """What is known of a value that may be any of these."""
        return reduce(self._either, facts) if facts else DATA

    def _either(self, one: Fact, other: Fact) -> Fact:
        match one, other:
            case _ if one == other:
                return one
            case Symbolic(), Symbolic():
                return Symbolic(None, one.promotes or other.promotes)
        self.use(one)
        self.use(other)
        return DATA
