"""Shapes as the user gets them: numbers, and None for what the input's size does not decide."""

from __future__ import annotations

from typing import TypeAlias

from jupyter_varshape.rules.tensor import Shape
from jupyter_varshape.symbolic.expr import Dim, origins

Lengths: TypeAlias = tuple[int | None, ...] | None


def lengths_of(shape: Shape | None) -> Lengths:
    return None if shape is None else tuple(size if isinstance(size, int) else None for size in shape)


def computable(size: Dim) -> Dim | None:
    return size if origins(size) <= {"axis"} else None
