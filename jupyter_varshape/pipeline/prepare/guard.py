"""The check of sizes as ops, for where they are known only when the graph runs."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from jupyter_varshape.explain.answers import Answers
from jupyter_varshape.pipeline.formulas import evaluate
from jupyter_varshape.pipeline.inputs import Inputs
from jupyter_varshape.symbolic.printing import show_shape


def guarded(
    analysis: Answers, ports: Inputs, inputs: Mapping[str, Any], given: Mapping[str, Any]
) -> dict[str, tf.Tensor]:
    """The inputs, available only once their sizes have been found acceptable. A refusal quotes `given`."""
    ranked = {name: port.shape for name, port in ports.items() if port.shape is not None}
    vectors = {name: _shape_vector(inputs[name]) for name in ranked}
    # A loaded signature lets any rank through, and that must not end in TensorFlow's own error.
    shapes = {
        name: tf.unstack(
            tf.concat([vectors[name], tf.zeros(len(shape), tf.int64)], 0)[: len(shape)], len(shape)
        )
        for name, shape in ranked.items()
    }
    values = ports.sizes_in(shapes)
    checks = []
    for name, shape in ranked.items():
        formulas = zip(shapes[name], evaluate(shape, values, "int64"), strict=True)
        fits = [tf.equal(tf.size(vectors[name]), len(shape)), *(tf.equal(*pair) for pair in formulas)]
        checks.append((tf.reduce_all(fits), f"does not fit {name}: {show_shape(shape)}."))
        if lengths := [length for length, size in zip(shapes[name], shape, strict=True) if size != 0]:
            checks.append((tf.reduce_all([length > 0 for length in lengths]), "is empty."))
    truths = evaluate([truth for truth, _ in analysis.demands], values, "int64")
    checks += zip(truths, [said for _, said in analysis.demands], strict=True)

    quoted = [part for name in ranked for part in (name, _shape_vector(given[name]))]
    passed: list[tf.Operation] = []
    for holds, complaint in checks:
        # In turn, so that the first breach is the one that is told.
        with tf.control_dependencies(passed):
            passed = [
                tf.raw_ops.Assert(
                    condition=holds, data=[*quoted, f"{complaint} {analysis.summary}"], summarize=-1
                )
            ]
    with tf.control_dependencies(passed):
        # Where a signature fixes every size, TensorFlow folds the checks away, but not this one.
        return {
            name: tf.ensure_shape(each, each.shape.merge_with(ports[name].lengths))
            for name, each in inputs.items()
        }


def _shape_vector(tensor: tf.Tensor) -> tf.Tensor:
    """tf.shape would take the sizes that it knows on trust."""
    return tf.raw_ops.Shape(
        input=tf.raw_ops.PlaceholderWithDefault(input=tensor, shape=None), out_type=tf.int64
    )
