"""If and Case, and the Switch and Merge of TensorFlow 1."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from jupyter_varshape.graph.nodes import Graph
from jupyter_varshape.rules.lists import Items
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.origin import Origin, Reading
from jupyter_varshape.rules.registry import Result, shape_rule
from jupyter_varshape.rules.tensor import DATA, SIZES, Shape, Tensor, objects
from jupyter_varshape.symbolic.conditions import Condition, Truth, all_of, at_least, choose, equal, negate
from jupyter_varshape.symbolic.expr import Dim, Expr, origins, product


def test_of(op: Op, tensor: Tensor) -> Truth:
    """A predicate's value. One that is not known is a condition on a symbol of its own."""
    if tensor.value is not None and tensor.value.size == 1:
        element = tensor.value.item()
        return negate(equal(element, 0)) if type(element) in (int, Expr) else element
    if tensor.depends & SIZES and not tensor.depends & DATA:
        unknown = op.unknown_size("it branches on arithmetic that is not followed")
        op.facts.decided_by[unknown] = [tensor]
        return at_least(unknown, 1)
    branch = op.data_size("branch")
    op.facts.decided_by[branch] = [tensor]
    test = at_least(branch, 1)
    if tensor.shape == ():
        tensor.value = np.array(test, object)
    return test


def either(op: Op, test: Truth, first: Tensor, second: Tensor) -> Tensor:
    """The tensor that is `first` where `test` holds, and `second` elsewhere."""
    if first is second or not isinstance(test, Condition):
        return first if test is not False else second
    declared = origins(test) == {"axis"}
    depends = first.depends | second.depends | (SIZES if declared else DATA)
    if first.shape is None or second.shape is None or len(first.shape) != len(second.shape):
        return (
            (first if op.decide(test) else second)
            if declared
            else _of_both(op, Tensor(None, depends), test, first, second)
        )

    def size(a: Dim, b: Dim) -> Dim:
        if a == b or not declared:
            return a if a == b else op.data_size()
        # A branch that pads where one of the sizes is odd has the right length for even ones too.
        return a if negate(equal(a, b)) in (test.args if test.op == "or" else [test]) else choose(test, a, b)

    def shape(a: Shape | None, b: Shape | None) -> Shape | None:
        return a or b if a is None or b is None else tuple(map(size, a, b))

    value, handle = None, first.handle
    if first.value is not None and second.value is not None and first.shape == second.shape:
        if all(type(each) in (int, Expr) for each in (*first.value.flat, *second.value.flat)):
            value = np.array(np.frompyfunc(size, 2, 1)(first.value, second.value), object)
        elif declared and first.value.tolist() != second.value.tolist():
            return first if op.decide(test) else second
        elif first.value.tolist() == second.value.tolist():
            value = first.value
    if isinstance(handle, Items) and isinstance(other := second.handle, Items):
        handle = Items(
            size(handle.length, other.length), shape(handle.element, other.element), handle.declared
        )
    result = Tensor(shape(first.shape, second.shape), depends, value, handle=handle)
    return _of_both(op, result, test, first, second)


def _of_both(op: Op, result: Tensor, test: Condition, *choices: Tensor) -> Tensor:
    deciders = [each for symbol in test.symbols for each in op.facts.decided_by.get(symbol, ())]
    if origins(test) == {"axis"}:
        deciders = [Tensor((), SIZES, objects(test))]
    alike = (Reading(at, "pointwise") for at, each in enumerate(choices) if each.shape == result.shape)
    result.origin = Origin(op.node, [*choices, *deciders], tuple(alike))
    return result


def _first_that_holds(op: Op, tests: Sequence[Truth], bodies: Sequence[Graph]) -> list[Tensor]:
    arguments, results = op.tensors[1:], None
    for test, body in reversed(list(zip(tests, bodies, strict=True))):
        if test is not False and not op.facts.knows(negate(test)):
            with op.facts.only_if(test):
                found = op.walk(op, body, arguments)
            results = (
                found if results is None else [either(op, test, *p) for p in zip(found, results, strict=True)]
            )
    assert results is not None
    return results


@shape_rule("If StatelessIf")
def if_(op: Op) -> Result:
    assert op.node.bodies
    test = test_of(op, op.tensors[0])
    return _first_that_holds(
        op, [test, negate(test)], [*op.node.bodies["then_branch"], *op.node.bodies["else_branch"]]
    )


@shape_rule("Case StatelessCase")
def case(op: Op) -> Result:
    assert op.node.bodies
    bodies, index = op.node.bodies["branches"], op.input(0).integer()
    tests = [equal(index, place) for place in range(len(bodies) - 1)]
    return _first_that_holds(op, [*tests, all_of(map(negate, tests))], bodies)


@shape_rule("ToBool")
def to_bool(op: Op) -> Tensor:
    shape = op.input(0).shape
    return op.result((), at_least(product(shape), 1) if shape else test_of(op, op.tensors[0]))


@shape_rule("OptionalFromValue OptionalNone")
def kept_for_gradients(op: Op) -> Shape:
    """A branch that was traced under a gradient tape returns these too. Nothing reads them at inference."""
    return ()


@shape_rule("Switch RefSwitch")
def switch(op: Op) -> Result:
    """The walk gives each output its guard, and joins them again at the Merge."""
    return [op.tensors[0]] * 2
