"""The interned node that every expression and condition is made of."""

from collections.abc import Iterable
from itertools import count
from operator import attrgetter
from threading import Lock
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np

MAX_DEPTH = 100


class UndecidedError(Exception):
    """An answer needs something that the symbols do not tell. The message says what."""


class Term:
    """Equal terms are one object, so `==` compares formulas, not the numbers they stand for."""

    __slots__ = ("__weakref__", "args", "depth", "op", "serial", "symbols", "text")
    op: str
    args: tuple[Any, ...]
    serial: int  # larger than that of every part
    depth: int
    symbols: frozenset[Any]
    text: str | None

    @classmethod
    def make(cls, op: str, *args: Any) -> Self:
        key = (op, *args)
        with _lock:
            term = _interned.get(key)
            if term is None:
                plain = (arg.item() if isinstance(arg, np.generic) else arg for arg in args)
                term = _interned[key] = cls(op, tuple(plain))
        return term  # type: ignore[return-value]

    def __init__(self, op: str, args: tuple[Any, ...]) -> None:
        self.op, self.args, self.serial, self.text = op, args, next(_serials), None
        self.depth, self.symbols = 0, frozenset()
        for part in args:
            if isinstance(part, Term):
                self.depth = max(self.depth, part.depth + 1)
                self.symbols |= part.symbols
        if self.depth > MAX_DEPTH:
            raise UndecidedError(f"its formula nests more than {MAX_DEPTH} deep")

    def __repr__(self) -> str:
        from jupyter_varshape.symbolic.printing import show

        return show(self)


_interned: WeakValueDictionary[tuple[Any, ...], Term] = WeakValueDictionary()
_serials = count()
_lock = Lock()
by_age = attrgetter("serial")


def parts(roots: Iterable[object]) -> list[Term]:
    """Every term in `roots`, once, with each part before its whole."""
    found: set[Term] = set()
    pending = list(roots)
    while pending:
        term = pending.pop()
        if isinstance(term, Term) and term not in found:
            found.add(term)
            pending.extend(term.args)
    return sorted(found, key=by_age)


def symbols_of(*values: object) -> frozenset[Any]:
    return frozenset().union(*(value.symbols for value in values if isinstance(value, Term)))
