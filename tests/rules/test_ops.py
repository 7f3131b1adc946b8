"""Each rule against TensorFlow's kernel, at every small size."""

from itertools import product

import pytest
import tensorflow as tf
from execution import Execution, analyse, assert_agrees
from rules.op_cases import CASES, NEED_NUMBERS, NEVER_OK

from jupyter_varshape.rules.registry import RULES
from jupyter_varshape.symbolic.expr import symbol

SIZES, LARGER_SIZES = range(1, 9), range(9, 12)
# Today's TensorFlow does not build these any more.
WITHOUT_A_CASE = {
    "HashTable", "LookupTableFind", "RefEnter", "RefExit", "RefIdentity", "RefNextIteration", "Variable",
}  # fmt: skip
# No CPU runs the first three, and the last takes JAX to build. They have test files of their own.
TESTED_APART = {"CudnnRNN", "CudnnRNNV2", "CudnnRNNV3", "XlaCallModule"}


def build(case):
    shapes = {
        f"input{place}": tuple(
            int(axis) if axis.isdigit() else symbol(axis) for axis in text.strip().split(",")
        )
        for place, text in enumerate(case.shapes.split(";"))
    }
    with tf.Graph().as_default() as graph:
        inputs = [
            tf.compat.v1.placeholder(
                tf.float32, [size if type(size) is int else None for size in shape], name
            )
            for name, shape in shapes.items()
        ]
        outputs = [tensor.name for tensor in tf.nest.flatten(case.build(*inputs))]
    return Execution(graph, outputs), shapes


@pytest.mark.parametrize("name", CASES)
def test_rule_agrees_with_kernel(name):
    case = CASES[name]
    execution, shapes = build(case)
    analysis = analyse(execution.flat, shapes)
    axes = analysis.declared.axes

    def statuses_at(sizes):
        points = (dict(zip(axes, values, strict=True)) for values in product(sizes, repeat=len(axes)))
        return {assert_agrees(analysis, execution, point, case.by_data) for point in points}

    if "ok" not in (statuses := statuses_at(SIZES)):
        statuses |= statuses_at(LARGER_SIZES)
    assert ("unknown" in statuses) == (name in NEED_NUMBERS)
    assert "ok" in statuses or name in NEED_NUMBERS or name in NEVER_OK, "no size shows what the op gives"


def test_every_rule_has_a_case():
    used = {node.op for case in CASES.values() for node in build(case)[0].flat.all_nodes()}
    built_in = {op for op, rule in RULES.items() if rule.__module__.startswith("jupyter_varshape.")}
    assert {op for op in built_in - used - TESTED_APART if hasattr(tf.raw_ops, op)} == WITHOUT_A_CASE
