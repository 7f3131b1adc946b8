"""Fractions of formulas."""

from __future__ import annotations

from typing import NamedTuple

from jupyter_varshape.symbolic.expr import Dim, cancel, product


class Ratio(NamedTuple):
    top: Dim
    bottom: Dim = 1

    def times(self, top: Dim, bottom: Dim = 1) -> Ratio:
        if top == bottom or self.top == 0:
            return self
        return Ratio(*cancel([self.top, top], [self.bottom, bottom])) if top != 0 else Ratio(0)

    def plus(self, other: Ratio) -> Ratio:
        mine, theirs = cancel([self.bottom], [other.bottom])
        top = self.top * theirs + other.top * mine
        return Ratio(*cancel([top], [product([self.bottom, theirs])])) if top != 0 else Ratio(0)
