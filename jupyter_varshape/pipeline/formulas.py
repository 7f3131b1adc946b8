"""Formulas at sizes that may be known only when a graph runs, so that an export reasons as analysis does."""

from collections.abc import Iterable, Mapping
from functools import partial
from inspect import getfullargspec
from typing import Any

import tensorflow as tf

from jupyter_varshape.analysis.size_choice import ArrayOps
from jupyter_varshape.graph.lowering import lower
from jupyter_varshape.symbolic.evaluate import substitute_all
from jupyter_varshape.symbolic.expr import Expr
from jupyter_varshape.symbolic.terms import Term, parts


class _TensorOps:
    constant, cast = staticmethod(tf.constant), staticmethod(tf.cast)

    def add(self, op: str, *inputs: tf.Tensor, **attrs: Any) -> tf.Tensor:
        function = getattr(tf.raw_ops, op)
        return function(**dict(zip(getfullargspec(function).args, inputs, strict=False)))


def evaluate(roots: Iterable[Any], values: Mapping[Expr, Any], dtype: str = "int32") -> list[Any]:
    """Numbers where a formula's `values` all are, and otherwise tensors, which broadcast.

    TFLite has no division of int64, so that is for checks alone, which its converter drops.
    """
    roots = substitute_all(roots, {axis: size for axis, size in values.items() if isinstance(size, int)})
    done: dict[Term, Any] = {}
    for term in parts(roots):
        if isinstance(term, Expr) and term.op == "symbol":
            done[term] = tf.cast(values[term], dtype)
        else:
            done[term] = lower(term, done.__getitem__, _TensorOps(), dtype)
    return [done.get(root, root) for root in roots]


ON_TENSORS = ArrayOps(
    evaluate=evaluate,
    least=lambda costs, count: tf.math.top_k(-costs, count).indices,
    reals=partial(tf.cast, dtype=tf.float32),
    integers=partial(tf.cast, dtype=tf.int32),
    arange=tf.range,
    concatenate=partial(tf.concat, axis=0),
    take=tf.gather,
    where=tf.where,
    maximum=tf.maximum,
    minimum=tf.minimum,
)
