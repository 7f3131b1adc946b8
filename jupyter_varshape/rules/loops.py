"""While loops. The body is walked for a step in general, and unrolled only if its shapes never settle."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from jupyter_varshape.graph.nodes import Graph, Ref
from jupyter_varshape.graph.values import array_of
from jupyter_varshape.rules.facts import Requirement
from jupyter_varshape.rules.lists import Items
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.origin import Loop, LoopResult
from jupyter_varshape.rules.registry import Result, shape_rule
from jupyter_varshape.rules.tensor import DATA, SIZES, Shape, Tensor, objects
from jupyter_varshape.symbolic.conditions import Condition, Truth, all_of, at_least, conjuncts
from jupyter_varshape.symbolic.evaluate import substitute
from jupyter_varshape.symbolic.expr import Dim, Expr, linear, origins
from jupyter_varshape.symbolic.terms import UndecidedError, symbols_of

MAX_UNROLLED = 1_000
_MAX_ROUNDS = 4


@shape_rule("While StatelessWhile")
def while_(op: Op) -> Result:
    assert op.node.bodies
    (cond,), (body,) = op.node.bodies["cond"], op.node.bodies["body"]
    start = list(op.tensors)
    try:
        return _in_general(op, cond, body, start)
    except UndecidedError:
        return _unrolled(op, cond, body, start)


def strides_of(body: Graph) -> list[int | None]:
    """What a step adds to each loop variable: 0 if it stays, None if it is no counter."""

    def origin(ref: Ref) -> Ref:
        while body.nodes[ref[0]].op in ("Identity", "IdentityN"):
            ref = body.nodes[ref[0]].inputs[ref[1]]
        return ref

    def stride(argument: str, result: Ref) -> int | None:
        node = body.nodes[origin(result)[0]]
        if node.name == argument:
            return 0
        if node.op in ("Add", "AddV2", "Sub") and origin(node.inputs[0])[0] == argument:
            added = body.nodes[origin(node.inputs[1])[0]]
            array = array_of(added.attr("value")) if added.op == "Const" and "int" in added.dtype() else None
            if array is not None and array.ndim == 0:
                return int(array) * (-1 if node.op == "Sub" else 1)
        return None

    return list(map(stride, body.inputs.values(), body.outputs.values()))


def _at_step(state: list[Tensor], start: list[Tensor], strides: list[int | None], step: Dim) -> list[Tensor]:
    def at_step(current: Tensor, first: Tensor, stride: int | None) -> Tensor:
        tensor = current if stride is None else first
        if stride == 0:
            return tensor
        value = None
        if stride is not None and tensor.value is not None and tensor.shape == ():
            value = objects(tensor.value.item() + stride * step)
        return Tensor(tensor.shape, tensor.depends | SIZES, value, handle=tensor.handle)

    return list(map(at_step, state, start, strides))


def _trips(op: Op, test: Tensor, step: Expr) -> Dim:
    if test.value is None or origins(test.value.item()) - {"axis"}:
        if test.value is None and not test.depends & DATA:
            raise UndecidedError("the number of its steps is not followed")
        return op.data_size("steps")
    trips: Dim | None = None
    for condition in conjuncts(test.value.item()):
        if condition is False:
            return 0
        scale = linear(condition.args[0])[1].get(step, 0) if getattr(condition, "op", "") == "ge" else 0  # type: ignore[union-attr]
        if scale >= 0 or step in symbols_of(room := condition.args[0] - scale * step):  # type: ignore[union-attr]
            raise UndecidedError("the number of its steps is not followed")
        trips = room // -scale + 1 if trips is None else op.smaller(trips, room // -scale + 1)
    assert trips is not None
    return op.larger(trips, 0)


def _in_general(op: Op, cond: Graph, body: Graph, start: list[Tensor]) -> list[Tensor]:
    facts, strides = op.facts, strides_of(body)
    step = facts.new_symbol(f"step of {op.node.name}", "axis")
    facts.steps.add(step)
    state, found = _at_step(start, start, strides, step), []
    for round_ in range(_MAX_ROUNDS):
        with facts.aside() as (required, costs):
            walked = state, op.walk(op, body, state)
        found.append(required)
        after = _at_step(walked[1], start, strides, step)
        after = [
            _settled(op, old, new, step, widen=round_ > 0) for old, new in zip(state, after, strict=True)
        ]
        settled = list(map(_outline, state)) == list(map(_outline, after))
        state = after
        if settled:
            break
    else:
        raise UndecidedError("the shapes in its loop keep changing")
    with facts.aside():
        test = op.walk(op, cond, walked[0])[0]
        trips = _trips(op, test, step)
    if "data" not in origins(trips) and any(
        _widened(old, new) for old, new in zip(start, state, strict=True)
    ):
        raise UndecidedError("the shapes in its loop keep changing")
    for round_, required in enumerate(found):
        first = min(round_, 1)
        last = 0 if round_ == 0 and len(found) > 1 else trips - 1
        with facts.only_if(True if facts.knows(runs := at_least(trips, first + 1)) else runs):
            for requirement in required:
                _require_at_steps(op, requirement, step, first, last)
    for factors in costs:
        if step not in symbols_of(*factors):
            op.costs(trips, *factors)
    reshapes = [t.shape for t in start] != [t.shape for t in state]
    if reshapes and "data" not in origins(trips) and not op.decide(at_least(trips, 1)):
        return start
    ends = _at_step(state, start, strides, trips)
    loop = Loop(op.node, start, *walked, test, step, trips)
    for place, (end, stride) in enumerate(zip(ends, strides, strict=True)):
        if stride != 0:
            end.origin = LoopResult(loop, place)
        if stride is None and isinstance(end.handle, Items):
            end.handle = replace(end.handle, length=substitute(end.handle.length, {step: trips}))
        if stride != 0 and "data" in origins(trips):
            end.depends |= DATA
    return ends


def _put(value: Any, sizes: dict[Expr, Dim]) -> Any:
    return tuple(_put(each, sizes) for each in value) if type(value) is tuple else substitute(value, sizes)


def _outline(tensor: Tensor) -> object:
    return tensor.shape, tensor.depends & DATA, tensor.handle if isinstance(tensor.handle, Items) else None


def _sizes(tensor: Tensor) -> Shape:
    items = tensor.handle if isinstance(tensor.handle, Items) else None
    return (items.length,) if items else tensor.shape or ()


def _widened(old: Tensor, new: Tensor) -> bool:
    pairs = zip(_sizes(old), _sizes(new), strict=False)
    return any(
        a != b and isinstance(b, Expr) and b.op == "symbol" and b.args[0].startswith("grown")
        for a, b in pairs
    )


def _settled(op: Op, old: Tensor, new: Tensor, step: Expr, widen: bool) -> Tensor:
    """A size that changes for a second time, or from step to step, becomes a symbol."""

    def size(before: Dim, after: Dim) -> Dim:
        if before != after and "data" in origins(before):
            return before
        changing = step in symbols_of(after) or (widen and before != after)
        return op.data_size("grown") if changing else after

    def shape(before: Shape | None, after: Shape | None) -> Shape | None:
        if after is not None and step in symbols_of(*after) and before is None:
            raise UndecidedError("its list holds tensors of several sizes")
        return after if before is None or after is None else tuple(map(size, before, after))

    if new is old:
        return old
    handle = new.handle
    if isinstance(handle, Items) and isinstance(old.handle, Items):
        before, after = old.handle.length, handle.length
        if before != after and not widen and "data" not in origins(before):
            length = before + step  # a guess that it gains an item a step, which the next round tests
        elif step in symbols_of(before):
            length = before if after == before + 1 else op.data_size("grown")
        else:
            length = size(before, after)
        handle = Items(length, shape(old.handle.element, handle.element), handle.declared)
    return Tensor(shape(old.shape, new.shape), old.depends | new.depends, new.value, handle=handle)


def _require_at_steps(op: Op, requirement: Requirement, step: Expr, first: int, last: Dim) -> None:
    condition: Truth = requirement.condition
    if step not in symbols_of(condition):
        op.facts.add(replace(requirement, values=_put(requirement.values, {step: first})))
        return
    assert isinstance(condition, Condition)
    terms = linear(condition.args[0])[1] if condition.op == "ge" else {}
    if not terms or any(step in term.symbols for term in terms if term is not step):
        raise UndecidedError("what its body needs changes from step to step")
    worst = {step: first if terms[step] > 0 else last}
    values = _put(requirement.values, worst)
    op.facts.add(replace(requirement, condition=substitute(condition, worst), values=values))


def _unrolled(op: Op, cond: Graph, body: Graph, state: list[Tensor]) -> list[Tensor]:
    for _ in range(MAX_UNROLLED):
        test = op.walk(op, cond, state)[0].value
        if test is None or not isinstance(going := all_of(test.flat), bool):
            raise UndecidedError("the shapes in its loop change, and the number of its steps varies")
        if not going:
            return state
        state = op.walk(op, body, state)
    raise UndecidedError(f"the shapes in its loop change, and it has over {MAX_UNROLLED:,} steps")
