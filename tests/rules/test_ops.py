"""Each rule against TensorFlow's kernel, at every small size."""

from itertools import product

import pytest
import tensorflow as tf
from execution import Claims, Execution, assert_agrees, assert_numbers_agree
from rules.op_cases import CASES, NEED_NUMBERS

from jupyter_varshape.rules.registry import RULES
from jupyter_varshape.symbolic.expr import symbol

SIZES = range(1, 9)
# Today's TensorFlow does not build these any more.
WITHOUT_A_CASE = {
    "HashTable", "LookupTableFind", "RefEnter", "RefExit", "RefIdentity", "RefNextIteration", "Variable",
}  # fmt: skip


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
    claims = Claims(execution.flat, shapes)
    axes = [symbol(letter) for letter in "HW" if letter in case.shapes]
    for values in product(SIZES, repeat=len(axes)):
        sizes = dict(zip(axes, values, strict=True))
        fed = {key: [sizes.get(size, size) for size in shapes[key]] for key in execution.flat.inputs}
        outcome = execution.run(fed)
        assert_numbers_agree(claims, sizes, outcome, case.by_data)
        if not (name in NEED_NUMBERS and claims.status(sizes) == "unknown"):
            assert_agrees(claims, sizes, outcome, case.by_data)


def test_every_rule_has_a_case():
    used = {node.op for case in CASES.values() for node in build(case)[0].flat.all_nodes()}
    built_in = {op for op, rule in RULES.items() if rule.__module__.startswith("jupyter_varshape.")}
    assert {op for op in built_in - used if hasattr(tf.raw_ops, op)} == WITHOUT_A_CASE
