"""Rules that users write, in which `==` compares sizes.

In this package `==` compares formulas, by identity, which is what makes them fast keys. A user who wrote
`h % 2 == 0` would get a plain False from that, and a wrong verdict.
"""

import sys
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any

from jupyter_varshape.symbolic.conditions import Truth, equal, negate
from jupyter_varshape.symbolic.expr import Expr

_running = ContextVar("a user's rule is running", default=False)


def is_ours(module: str) -> bool:
    return module.startswith("jupyter_varshape.")


def comparing_sizes(rule: Callable[..., Any]) -> Callable[..., Any]:
    for method, read in ("__eq__", lambda truth: truth), ("__ne__", negate):
        setattr(Expr, method, _comparison(read))

    @wraps(rule)
    def run(op: object) -> Any:
        token = _running.set(True)
        try:
            return rule(op)
        finally:
            _running.reset(token)

    return run


def _comparison(read: Callable[[Truth], Truth]) -> Callable[[Expr, object], Truth]:
    def compare(left: Expr, right: object) -> Truth:
        if _running.get() and isinstance(right, int | Expr):
            caller = sys._getframe(1).f_globals.get("__name__", "")
            if not is_ours(caller) and caller.partition(".")[0] not in sys.stdlib_module_names:
                return read(equal(left, right))
        return read(left is right)

    return compare
