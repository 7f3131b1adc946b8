"""What a call in a body does with its arguments."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

import tensorflow as tf

from jupyter_varshape.retracing import callsite, internals
from jupyter_varshape.retracing.body import library, obstacles
from jupyter_varshape.retracing.body.outside import attribute_of, is_a
from jupyter_varshape.retracing.body.sequences import items_in, length_of, unpacked
from jupyter_varshape.retracing.body.values import (
    DATA,
    GATHERED,
    TAPE,
    TENSOR,
    Closure,
    Fact,
    Fixed,
    KnownItems,
    Method,
    Number,
    Several,
    StaticShape,
    Symbolic,
    sequence,
)

if TYPE_CHECKING:
    from jupyter_varshape.retracing.body.reader import Reader


@dataclass(frozen=True)
class Call:
    callee: str  # as source
    positional: Sequence[Fact]
    named: dict[str, Fact]

    @property
    def all(self) -> list[Fact]:
        return [*self.positional, *self.named.values()]

    def on(self, owner: Fact) -> Call:
        return Call(self.callee, [owner, *self.positional], self.named)


def result_of(reader: Reader, callee: Fact, call: Call) -> Fact:
    match callee:
        case Closure():
            return reader.enter(callee, call)
        case Method(owner, _, function) if function is not None:
            return result_of(reader, Fixed(function), call.on(owner))
        case Method():
            return _of_method(reader, callee, call)
        case Fixed(function):
            return _of_object(reader, function, call)
    return _of_unknown(reader, call)


def _of_unknown(reader: Reader, call: Call) -> Fact:
    reader.findings.block(obstacles.unknown_code(call.callee), "all")
    return DATA


def _of_known(reader: Reader, known: library.Known, call: Call) -> Fact:
    findings = reader.findings

    def given_to(parameters: Sequence[str]) -> dict[int | str, Fact]:
        by_position = enumerate(zip(parameters, call.positional, strict=False))
        given: dict[int | str, Fact] = {index: fact for index, (name, fact) in by_position if name != "_"}
        return given | {name: fact for name, fact in call.named.items() if name in parameters}

    operands, counts = given_to(known.operands), given_to(known.counts)
    meets_tensor = any(map(takes_operands, operands.values()))
    for key, fact in [*enumerate(call.positional), *call.named.items()]:
        if key in counts:
            findings.count(fact, obstacles.in_call(call.callee))
        elif not isinstance(fact, Number) or not (
            (key in operands and meets_tensor) or (known.converts and key == 0 and fact.has_own_dtype)
        ):
            findings.use(fact, obstacles.in_call(call.callee))
    return known.result


def takes_operands(fact: Fact) -> bool:
    """Whether a Python number that meets it gets its dtype, and a tensor of another dtype is refused."""
    return isinstance(fact, Symbolic) and not fact.promotes and not internals.promotes_dtypes()


def _of_object(reader: Reader, callee: Any, call: Call) -> Fact:
    if library.takes_functions(callee):
        return _of_control_flow(reader, call)
    if callee is tf.squeeze and len(call.all) == 1:
        reader.findings.block(obstacles.SQUEEZE, "sizes")
    if known := library.known(callee):
        return _of_known(reader, known, call)
    if result := _of_builtin(reader, callee, call):
        return result
    if internals.is_function(callee) and not internals.is_restored(callee):
        if callee.input_signature is None:
            reader.findings.block(obstacles.NESTED, "sizes")
        return result_of_tf_function(reader, callee, call)
    if is_a(callee, MethodType):
        return result_of(reader, Fixed(callee.__func__), call.on(Fixed(callee.__self__)))
    if is_a(callee, functools.partial):
        given = [reader.outside.read(id(callee), call.callee, each) for each in callee.args]
        named = {name: reader.outside.read(id(callee), name, each) for name, each in callee.keywords.items()}
        whole = Call(call.callee, [*given, *call.positional], named | call.named)
        return result_of(reader, Fixed(callee.func), whole)
    if is_a(callee, FunctionType):
        if callsite.is_users(callee.__code__.co_filename):
            return reader.enter_function(callee, call)
        if "random" in call.callee or callee is tf.nn.dropout:
            reader.findings.block(obstacles.RANDOM, "all")
            return DATA
        return _of_unknown(reader, call)
    return _of_instance(reader, callee, call)


def result_of_tf_function(reader: Reader, function: internals.Function, call: Call) -> Fact:
    if internals.options_of(function).get("jit_compile"):
        reader.findings.block(obstacles.UNDER_XLA, "sizes")
    return result_of(reader, Fixed(internals.python_function_of(function)), call)


def _of_control_flow(reader: Reader, call: Call) -> Fact:
    for fact in call.all:
        if isinstance(fact, Closure):
            parameters = Call(call.callee, [DATA] * len(fact.node.args.args), {})
            reader.findings.use(reader.enter(fact, parameters))
        else:
            reader.findings.use(fact, obstacles.in_call(call.callee))
    return DATA


def _of_builtin(reader: Reader, callee: object, call: Call) -> Fact | None:
    findings, arguments = reader.findings, call.positional
    if callee is print and "file" not in call.named:
        return DATA
    if callee is range:
        for fact in call.all:
            findings.use(fact, obstacles.IN_RANGE)
        return Several(DATA)
    if callee is zip or callee is enumerate:
        for fact in [*call.named.values(), *(arguments[1:] if callee is enumerate else ())]:
            findings.use(fact)
        columns = [unpacked(findings, fact) for fact in (arguments if callee is zip else arguments[:1])]
        counter: list[Fact] = [] if callee is zip else [DATA]
        if all(isinstance(column, KnownItems) for column in columns):
            rows = zip(*(items_in(findings, column) for column in columns), strict=False)
            return sequence([sequence([*counter, *row]) for row in rows])
        return Several(sequence([*counter, *(findings.joined(items_in(findings, each)) for each in columns)]))
    if len(call.all) != 1 or not arguments:
        return None
    if callee is list or callee is tuple:
        return unpacked(findings, arguments[0])
    if callee is len:
        if isinstance(arguments[0], Symbolic) or arguments[0] == DATA:
            findings.use(length_of(findings, arguments[0]))
        elif not isinstance(arguments[0], KnownItems) and not getattr(arguments[0], "axes", None):
            findings.use(arguments[0])
        return DATA
    if callee is tf.unstack:
        findings.use(length_of(findings, arguments[0]))
        return Several(TENSOR)
    return None


def _of_method(reader: Reader, method: Method, call: Call) -> Fact:
    owner, name = method.owner, method.name
    match owner, name:
        case StaticShape(), "as_list" | "get_shape":
            return owner
        case Symbolic(), "assign" | "assign_add" | "assign_sub":
            return _of_known(reader, library.Known(TENSOR, operands=("self", "value")), call.on(owner))
        case KnownItems(values, keys, True), "values" | "keys" | "items":
            names = [Fixed(key) for key in keys or ()]
            pairs = [sequence(pair) for pair in zip(names, values, strict=True)]
            return sequence({"values": values, "keys": names, "items": pairs}[name])
        case _, "gradient" | "watch" if owner == TAPE:
            _of_known(reader, library.Known(DATA), call)
            sources = call.positional[1] if len(call.positional) > 1 else DATA
            return TENSOR if isinstance(sources, Symbolic) else Several(TENSOR)
        case _, "append" | "extend" if owner == GATHERED:
            return _of_known(reader, library.Known(DATA), call)
        case Fixed(optimizer), "apply_gradients" | "apply" if _is_built(optimizer, "optimizers"):
            return _of_known(reader, library.Known(DATA), call)
        case Fixed(metric), "update_state" | "result" if _is_built(metric, "metrics"):
            return _of_known(reader, library.Known(DATA), call)
        case KnownItems(), "append" | "extend" | "insert" | "pop" | "update":
            reader.findings.block(obstacles.CHANGES_STATE, "all")
            return DATA
    return _of_unknown(reader, call)


def _is_built(value: Any, part: str) -> bool:
    # What is still to be built makes variables, which only the function as written may do.
    is_keras = library.is_keras(value, part) and library.is_keras(getattr(value, "_fn", value))
    return is_keras and bool(getattr(value, "built", getattr(value, "_built", True)))


def _of_instance(reader: Reader, callee: Any, call: Call) -> Fact:
    method = attribute_of(type(callee), "__call__")
    if not library.is_keras(method):
        is_readable = inspect.isfunction(method) or internals.is_function(method)
        return (
            result_of(reader, Fixed(method), call.on(Fixed(callee)))
            if is_readable
            else _of_unknown(reader, call)
        )
    if _is_built(callee, "metrics"):
        return _of_known(reader, library.Known(DATA), call)
    if not library.inherits_from_keras(callee, "Layer") or not getattr(callee, "built", True):
        return _of_unknown(reader, call)
    _of_known(reader, library.Known(DATA), call)
    reader.outside.read(id(callee), f"{call.callee}.trainable", callee.trainable)
    if not library.is_keras(callee):
        # Keras makes tensors of what it is given, and may add `training` and a mask.
        inputs = [TENSOR if isinstance(fact, Symbolic) else DATA for fact in call.positional]
        named: dict[str, Fact] = {"training": DATA, "mask": DATA, **dict.fromkeys(call.named, DATA)}
        body = reader.attribute(Fixed(callee), "call", call.callee)
        return result_of(reader, body, Call(call.callee, inputs, named))
    if (layers := library.inner_layers(callee)) is not None:
        for layer in layers:
            described = f"the {type(layer).__name__} layer {layer.name} of {call.callee}"
            result = _of_instance(reader, layer, Call(described, [TENSOR], {}))
        return DATA if tf.nest.is_nested(getattr(callee, "output", None)) else result
    if not library.is_known_layer(callee):
        return _of_unknown(reader, call)
    gives_several = getattr(callee, "return_state", False) or "return_attention_scores" in call.named
    return Several(TENSOR) if gives_several else TENSOR
