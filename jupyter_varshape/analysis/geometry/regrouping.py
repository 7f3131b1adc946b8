"""Where a position's digits lie once the same elements have another shape."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache

from jupyter_varshape.analysis.geometry.tracks import Digit
from jupyter_varshape.rules.tensor import Shape
from jupyter_varshape.symbolic.conditions import Truth, divisible, equal
from jupyter_varshape.symbolic.expr import Dim, cancel, product


class _Straddles(Exception):
    """A digit lies across the border of two axes, and is no whole number of either."""


class Regrouping:
    """`proves` tells whether a condition holds at all accepted sizes."""

    def __init__(self, proves: Callable[[Truth], bool]) -> None:
        self._proves = proves
        self.digits = lru_cache(None)(self._digits)

    def quotient(self, top: Dim, bottom: Dim) -> Dim | None:
        """None unless it is known to be whole."""
        top, bottom = cancel([top], [bottom])
        if bottom == 1:
            return top
        if isinstance(bottom, int):
            return top // bottom if bottom and self._proves(divisible(top, bottom)) else None
        if self._proves(equal(top, bottom)):
            return 1
        return None

    def _digits(self, digits: tuple[Digit, ...], old: Shape, new: Shape) -> tuple[Digit, ...] | None:
        """None where the new shape cuts across them."""
        found: list[Digit] = []
        try:
            for digit in reversed(digits):
                for piece in self._pieces(digit, old, new):
                    self._put_in_front(piece, found)
        except _Straddles:
            return None
        return tuple(Digit(each.axis) if self._fills(each, new) else each for each in found)

    def _pieces(self, digit: Digit, old: Shape, new: Shape) -> Iterator[Digit]:
        """From the innermost outwards."""
        if not isinstance(digit.axis, int):
            yield digit
            return
        size = old[digit.axis] if digit.size is None else digit.size
        inner = product([digit.inner, *old[digit.axis + 1 :]])
        first = next((axis for axis, length in enumerate(new) if length != 1), 0)
        for axis in reversed(range(first, len(new))):
            if size == 1:
                return
            if axis == first:
                yield Digit(axis, inner, size)
                return
            if (beyond := self._beyond(inner, new[axis])) is not None:
                inner = beyond
                continue
            if (room := self.quotient(new[axis], inner)) is None:
                break
            if self.quotient(room, size) is not None:
                yield Digit(axis, inner, size)
                return
            if (rest := self.quotient(size, room)) is None:
                break
            yield Digit(axis, inner, room)
            size, inner = rest, 1
        if size != 1:
            raise _Straddles

    def _beyond(self, inner: Dim, length: Dim) -> Dim | None:
        """`inner` less an axis, where a factor x of it may have to be read as k*(x//k)."""
        if (found := self.quotient(inner, length)) is None and getattr(length, "op", "") == "div":
            whole, parts = length.args  # type: ignore[union-attr]
            if isinstance(parts, int) and self._proves(divisible(whole, parts)):
                return self.quotient(inner * parts, whole)
        return found

    def _put_in_front(self, outer: Digit, digits: list[Digit]) -> None:
        is_beside = digits and (last := digits[0]).axis == outer.axis
        if is_beside and outer.size and last.size and self.quotient(outer.inner, last.inner * last.size) == 1:
            digits[0] = last._replace(size=outer.size * last.size)
        else:
            digits.insert(0, outer)

    def _fills(self, digit: Digit, shape: Shape) -> bool:
        return digit.inner == 1 and self.reaches_top(digit, shape)

    def reaches_top(self, digit: Digit, shape: Shape) -> bool:
        """Whether no other digit of its axis lies outside it."""
        if digit.size is None or not isinstance(digit.axis, int):
            return True
        return self.quotient(shape[digit.axis], product([digit.inner, digit.size])) == 1
