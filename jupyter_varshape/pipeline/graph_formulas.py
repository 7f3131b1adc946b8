"""Formulas at sizes that may be known only when a graph runs, so that an export reasons as analysis does."""

from collections.abc import Iterable, Mapping
from functools import reduce
from inspect import getfullargspec
from typing import Any

import tensorflow as tf

from jupyter_varshape.graph.lowering import lower
from jupyter_varshape.symbolic.evaluate import substitute_all
from jupyter_varshape.symbolic.expr import Expr
from jupyter_varshape.symbolic.terms import Term, parts


class _TensorOps:
    constant, cast = staticmethod(tf.constant), staticmethod(tf.cast)

    def add(self, op: str, *inputs: tf.Tensor, **attrs: Any) -> tf.Tensor:
        function = getattr(tf.raw_ops, op)
        return function(**dict(zip(getfullargspec(function).args, inputs, strict=False)))


def evaluate(roots: Iterable[Any], values: Mapping[Expr, Any], dtype: str = "int64") -> list[Any]:
    """Numbers where a formula's `values` all are, and otherwise tensors, which broadcast."""
    roots = substitute_all(roots, {axis: size for axis, size in values.items() if isinstance(size, int)})
    done: dict[Term, Any] = {}
    for term in parts(roots):
        if isinstance(term, Expr) and term.op == "symbol":
            done[term] = tf.cast(values[term], dtype)
        else:
            done[term] = lower(term, done.__getitem__, _TensorOps(), dtype)
    return [done.get(root, root) for root in roots]


def all_hold(truths: Iterable[Any], values: Mapping[Expr, Any]) -> tf.Tensor:
    return reduce(tf.logical_and, evaluate(truths, values), tf.constant(True))
