"""NumPy-style broadcasting, and when it is an accident."""

from itertools import zip_longest

from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.tensor import Shape
from jupyter_varshape.symbolic.conditions import Truth, all_of, any_of, at_least, choose, equal
from jupyter_varshape.symbolic.expr import Dim, Expr, highest, origins, simplest


def broadcast(op: Op, left: Shape, right: Shape, inputs: tuple[int, int] | None = (0, 1)) -> Shape:
    """`inputs` says whose leading axes these are, for the explanation."""
    if left == right or not right:
        return left
    sizes = []
    for place, (a, b) in enumerate(zip_longest(reversed(left), reversed(right), fillvalue=1), 1):
        if a == b or b == 1:
            sizes.append(a)
        elif a == 1:
            sizes.append(b)
        else:
            sides = [(inputs[0], len(left) - place), (inputs[1], len(right) - place)] if inputs else []
            sizes.append(_meet(op, a, b, sides))
    return tuple(reversed(sizes))


def _meet(op: Op, a: Dim, b: Dim, sides: list[tuple[int, int]]) -> Dim:
    same = equal(a, b)
    if op.facts.knows(same):
        return simplest(a, b)
    runs = any_of([same, equal(a, 1), equal(b, 1)])
    op.require(runs, "its inputs have {noun}s {0} and {1}", a, b, cause="mismatch", sides=sides)
    a_may, b_may = _ordinary_one(op, a, b), _ordinary_one(op, b, a)
    reason = "its inputs have {noun}s {0} and {1}, and the 1 is broadcast over the other by accident"
    op.require(any_of([same, a_may, b_may]), reason, a, b, kind="suspect", cause="broadcast", sides=sides)
    if isinstance(a, int) or isinstance(b, int):
        return a if isinstance(a, int) else b
    if op.facts.strict and (a_may is False or b_may is False) and origins(a) == origins(b):
        return simplest(a, b) if a_may is b_may else a if a_may is False else b
    if origins(a) - {"axis"} and origins(b) - {"axis"}:
        return simplest(a, b)
    return choose(equal(a, 1), b, a)


def _ordinary_one(op: Op, size: Dim, other: Dim) -> Truth:
    """When `size` is a 1 that is meant to be broadcast: a batch, or a pool over the whole of `other`."""
    if not isinstance(size, Expr):
        return False
    if size in op.facts.batch or highest(size) <= 1:
        return equal(size, 1)
    return any_of(
        all_of([equal(size, 1), at_least(window, before)])
        for pool in op.facts.pools
        for before, window, after in zip(pool.before, pool.window, pool.after, strict=True)
        if after == size and before == other
    )
