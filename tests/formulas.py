"""Random formulas as trees, which can be read with symbols or with plain integers."""

import operator

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from jupyter_varshape.symbolic import conditions, expr

H, W, T = map(expr.symbol, "HWT")
SYMBOLS = {"H": H, "W": W, "T": T}

_SHARED = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
}
_SHARED |= {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}
_PLAIN = _SHARED | {
    "min": min,
    "max": max,
    "ceil": lambda a, b: -(-a // b),
    "if": lambda test, a, b: a if test else b,
    "=": operator.eq,
    "divides": lambda a, b: a % b == 0,
    "not": operator.not_,
    "and": lambda a, b: a and b,
    "or": lambda a, b: a or b,
}
_SYMBOLIC = _SHARED | {
    "min": expr.minimum,
    "max": expr.maximum,
    "ceil": expr.ceil_div,
    "if": conditions.choose,
    "=": conditions.equal,
    "divides": conditions.divisible,
    "not": conditions.negate,
    "and": lambda *both: conditions.all_of(both),
    "or": lambda *both: conditions.any_of(both),
}


def seeded(examples):
    return settings(
        max_examples=examples,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )


def _read(tree, operations, names):
    if isinstance(tree, tuple):
        return operations[tree[0]](*(_read(part, operations, names) for part in tree[1:]))
    return names.get(tree, tree)


def plain(tree, **sizes):
    return _read(tree, _PLAIN, sizes)


def symbolic(tree):
    return _read(tree, _SYMBOLIC, SYMBOLS)


def _node(ops, *parts):
    return st.tuples(st.sampled_from(ops.split()), *parts)


def _comparisons(sizes):
    return _node(">= > <= < = =", sizes, sizes | st.integers(0, 40)) | _node(
        "divides", sizes, st.integers(1, 8)
    )


def sizes(names, linear=False):
    """Without `linear`, symbols also multiply and divide each other."""

    def grow(inner):
        either = inner | st.integers(-9, 20)
        options = [
            _node("+ - + - min max", inner, either),
            _node("-", either, inner),
            _node("*", inner, st.integers(-4, 8)),
            _node("// // ceil %", inner, st.integers(1, 8)),
            _node("// %", inner, st.integers(-4, -1)),
        ]
        if not linear:
            options += [
                _node("*", inner, inner),
                _node("// % ceil", either, _node("max", inner, st.just(1))),
                _node("if", _comparisons(inner), either, either),
            ]
        return st.one_of(options)

    return st.recursive(st.sampled_from(names), grow, max_leaves=6)


def truths(names, linear=False):
    return st.recursive(
        _comparisons(sizes(names, linear)),
        lambda inner: _node("not", inner) | _node("and or", inner, inner),
        max_leaves=3,
    )
