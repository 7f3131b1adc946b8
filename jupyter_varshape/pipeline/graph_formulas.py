"""Symbolic sizes and conditions as plain TensorFlow ops, so that an export can reason as analysis does."""

import operator
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any

import tensorflow as tf

from jupyter_varshape.symbolic.evaluate import substitute_all
from jupyter_varshape.symbolic.expr import Expr
from jupyter_varshape.symbolic.terms import Term, parts

_NUMPY_NAMES = {
    "positive": tf.identity,
    "true_divide": tf.divide,
    "floor_divide": tf.math.floordiv,
    "power": tf.pow,
    "absolute": tf.abs,
    "remainder": tf.math.floormod,
}


def evaluate(roots: Iterable[Any], values: Mapping[Expr, Any]) -> list[Any]:
    """Numbers where all `values` are, and otherwise int64 or boolean tensors, which broadcast."""
    roots = list(roots)
    if all(isinstance(value, int) for value in values.values()):
        return substitute_all(roots, values)
    done: dict[Term, Any] = {symbol: tf.cast(value, tf.int64) for symbol, value in values.items()}

    def look_up(part: Any) -> Any:
        return done[part] if isinstance(part, Term) else part

    for term in parts(roots):
        if term.op != "symbol":
            done[term] = _OPS[term.op](*map(look_up, term.args))
    return [look_up(root) for root in roots]


def all_hold(truths: Iterable[Any], values: Mapping[Expr, Any]) -> tf.Tensor:
    return reduce(tf.logical_and, evaluate(truths, values), tf.constant(True))


def _long(value: Any) -> tf.Tensor:
    return tf.convert_to_tensor(value, tf.int64)


def _divide(top: Any, bottom: Any) -> tf.Tensor:
    if isinstance(bottom, int):
        return top // bottom
    is_zero = tf.equal(bottom, 0)
    return tf.where(is_zero, _long(0), top // tf.where(is_zero, _long(1), bottom))


def _replay(function: str, dtype: str, *operands: Any) -> tf.Tensor:
    exact = (each if tf.is_tensor(each) else tf.constant(each, tf.float64) for each in operands)
    return (_NUMPY_NAMES.get(function) or getattr(tf.math, function))(
        *(tf.cast(each, dtype) for each in exact)
    )


_OPS: dict[str, Callable[..., Any]] = {
    "sum": lambda constant, *rest: sum(map(operator.mul, rest[::2], rest[1::2]), constant),
    "product": lambda *factors: reduce(operator.mul, factors),
    "div": _divide,
    "min": lambda *sides: reduce(tf.minimum, map(_long, sides)),
    "max": lambda *sides: reduce(tf.maximum, map(_long, sides)),
    "if": lambda test, if_true, if_false: tf.where(test, _long(if_true), _long(if_false)),
    "int": lambda value: tf.cast(tf.where(tf.math.is_finite(value), value, 0), tf.int64),
    "float": _replay,
    "test": _replay,
    "ge": lambda gap: gap >= 0,
    "eq": lambda gap: tf.equal(gap, 0),
    "not": tf.logical_not,
    "and": lambda *truths: reduce(tf.logical_and, truths),
    "or": lambda *truths: reduce(tf.logical_or, truths),
}
