"""Putting numbers, or other formulas, in the place of symbols."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import reduce
from math import prod
from operator import mul
from typing import Any

import numpy as np

from jupyter_varshape.symbolic import conditions, expr, reals
from jupyter_varshape.symbolic.expr import Dim, Expr
from jupyter_varshape.symbolic.terms import Term, parts, symbols_of

_REBUILD: dict[str, Callable[..., Any]] = {
    "sum": lambda constant, *rest: sum((c * t for c, t in zip(rest[::2], rest[1::2], strict=True)), constant),
    "product": lambda *factors: expr.product(factors),
    "div": lambda top, bottom: 0 if bottom == 0 else top // bottom,
    "min": expr.minimum,
    "max": expr.maximum,
    "if": conditions.choose,
    "int": reals.to_integer,
    "float": reals.compute,
    "test": reals.compare,
    "ge": lambda gap: conditions.at_least(gap, 0),
    "eq": lambda gap: conditions.equal(gap, 0),
    "not": conditions.negate,
    "and": lambda *truths: conditions.all_of(truths),
    "or": lambda *truths: conditions.any_of(truths),
}


def substitute_all(roots: Iterable[Any], values: Mapping[Expr, Dim]) -> list[Any]:
    """`roots` with `values` for their symbols, in normal form again."""
    return _rebuilt(roots, values, values)


def replace_terms(roots: Iterable[Any], values: Mapping[Any, Dim]) -> list[Any]:
    """The same for whole formulas in the place of symbols."""
    return _rebuilt(roots, values, symbols_of(*values))


def _rebuilt(roots: Iterable[Any], values: Mapping[Any, Dim], changing: Collection[Expr]) -> list[Any]:
    roots = list(roots)
    done: dict[Any, Any] = dict(values)

    def look_up(part: Any) -> Any:
        return done.get(part, part) if isinstance(part, Term) else part

    for term in parts(roots):
        if term.op != "symbol" and term not in values and not term.symbols.isdisjoint(changing):
            done[term] = _REBUILD[term.op](*map(look_up, term.args))
    return [look_up(root) for root in roots]


def substitute(root: Any, values: Mapping[Expr, Dim]) -> Any:
    return substitute_all([root], values)[0] if isinstance(root, Term) else root


_ON_NUMBERS = {
    "min": min,
    "max": max,
    "pick": lambda test, a, b: a if test else b,
    "div": lambda top, bottom: top // bottom if bottom else 0,
    "truncate": lambda value: int(reals.truncate(value)),
    "replay": reals.replay,
    "inf": np.inf,
    "nan": np.nan,
}
_ON_ARRAYS = _ON_NUMBERS | {
    "min": np.minimum,
    "max": np.maximum,
    "pick": np.where,
    "div": lambda top, bottom: np.where(bottom == 0, 0, top // np.where(bottom == 0, 1, bottom)),
    "truncate": reals.truncate,
}
_BOUNDS: dict[str, Callable[[list[int]], int]] = {
    "sum": lambda sizes: sizes[0] + sum(map(mul, sizes[1::2], sizes[2::2])),
    "product": prod,
}
_CALLS = {"if": "pick", "int": "truncate", "float": "replay", "test": "replay"}
_INFIX = {"product": " * ", "and": " & ", "or": " | "}
_SUFFIX = {"ge": " >= 0", "eq": " == 0", "not": " ^ True"}


class Program:
    """Many formulas, compiled to straight-line code that computes each shared part once.

    The code holds numbers and generated names only, never a symbol's name.
    """

    def __init__(self, roots: Iterable[Any], symbols: Sequence[Expr]) -> None:
        roots = list(roots)
        self._symbols, self._terms = symbols, parts(roots)
        names: dict[Term, str] = {each: f"s{index}" for index, each in enumerate(symbols)}
        lines = [f"def run({', '.join(names.values())}):"]

        def name(part: Any) -> str:
            return names[part] if isinstance(part, Term) else repr(part)

        for term in self._terms:
            if term.op != "symbol":
                names[term] = f"t{len(names)}"
                lines.append(f" {names[term]} = {_source(term, [name(part) for part in term.args])}")
        lines.append(f" return [{', '.join(map(name, roots))}]")
        code = compile("\n".join(lines), "<formulas>", "exec")
        self.at: Callable[..., list[Any]] = _define(code, _ON_NUMBERS)
        self._over: Callable[..., list[Any]] = _define(code, _ON_ARRAYS)

    def over(self, *arrays: np.ndarray) -> list[Any]:
        """On arrays, which broadcast. Where int64 could overflow, it computes with Python's integers."""
        bounds: dict[Any, int] = {
            s: int(np.max(a, initial=1)) for s, a in zip(self._symbols, arrays, strict=True)
        }
        for term in self._terms:
            if term.op != "symbol":
                sizes = [abs(part) if isinstance(part, int) else bounds.get(part, 0) for part in term.args]
                bounds[term] = _BOUNDS.get(term.op, max)(sizes)
        fits = max(bounds.values(), default=0) < 2**63
        return self._over(*(arrays if fits else (np.asarray(each).astype(object) for each in arrays)))


def _define(code: Any, functions: dict[str, Any]) -> Any:
    namespace = dict(functions)
    exec(code, namespace)
    return namespace["run"]


def _source(term: Term, args: list[str]) -> str:
    if term.op == "sum":
        return " + ".join([args[0], *(f"{c} * {t}" for c, t in zip(args[1::2], args[2::2], strict=True))])
    if term.op == "div" and isinstance(term.args[1], int):
        return " // ".join(args)
    if term.op in _INFIX:
        return _INFIX[term.op].join(args)
    if term.op in _SUFFIX:
        return args[0] + _SUFFIX[term.op]
    return f"{_CALLS.get(term.op, term.op)}({', '.join(args)})"


def holds_over(truths: Iterable[Any], axes: Mapping[Expr, np.ndarray]) -> np.ndarray:
    """Where all `truths` hold, on the grid that `axes` span."""
    grid = np.ix_(*axes.values())
    everywhere = np.ones([len(values) for values in axes.values()], bool)
    return reduce(np.logical_and, Program(truths, list(axes)).over(*grid), everywhere)
