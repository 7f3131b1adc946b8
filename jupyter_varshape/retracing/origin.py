"""Where a tf.function comes from: its Python source, and how the user's code refers to it."""

import dis
import functools
import inspect
import weakref
from collections.abc import Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from types import CodeType
from typing import Any

from jupyter_varshape.retracing import callsite, internals
from jupyter_varshape.retracing.arguments import is_scalar


class Identity:
    """Equal for the same scalar or the same living object. Keeps no object alive."""

    def __init__(self, value: object) -> None:
        self._text = repr(value) if _is_plain(value) else None
        self._hash = id(value) if self._text is None else hash(self._text)
        self._reference: weakref.ref[object] | None = None
        with suppress(TypeError):
            self._reference = weakref.ref(value)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Identity):
            return NotImplemented
        if self._reference and other._reference:
            return self._reference() is other._reference() is not None
        return self._text is not None and self._text == other._text


def _is_plain(value: object) -> bool:
    if isinstance(value, tuple | list) and type(value) in (tuple, list):
        return all(map(is_scalar, value))
    return is_scalar(value)


@dataclass(frozen=True)
class KerasStep:
    model: Identity
    step: str  # "train", "test" or "predict"
    name: str = field(compare=False)
    expression: str | None = field(compare=False)  # for the model
    likenesses: tuple[Hashable, ...] = field(compare=False)  # any is shared by a model that was made anew


@dataclass(frozen=True)
class FunctionOrigin:
    name: str
    key: Hashable  # shared by the tf.functions that were made from the same source
    expression: callsite.Expression | None = None  # for the tf.function; for a method, on its class
    python_expression: callsite.Expression | None = None  # for the function that it wraps
    python_identity: Identity | None = None
    method_of: str | None = None
    keras: KerasStep | None = None
    restored: bool = False
    options: dict[str, bool] = field(default_factory=dict)
    has_signature: bool = False
    reads: dict[str, Identity] = field(default_factory=dict)  # what it takes from outside its arguments


def origin_of(function: internals.Function) -> FunctionOrigin:
    """To be called while the function runs, as it reads the stack."""
    source, instance, bound = _unwrap(function.python_function)
    code = getattr(source, "__code__", None)
    is_users = isinstance(code, CodeType) and callsite.is_users(code.co_filename)
    options = internals.options_of(function)
    name = getattr(source, "__qualname__", type(source).__name__).rpartition("<locals>.")[2]

    if not is_users and (call := callsite.keras_call()):
        keras = _keras_step(*call)
        owner = None if instance is None else Identity(instance)
        return FunctionOrigin(f"{keras.name} ({name})", (keras, name, owner), keras=keras, options=options)

    method_name = _method_name(function, instance)
    if method_name:
        expression = _method_expression(instance, method_name)
    else:
        expression = callsite.expression_for(function)
    restored = internals.is_restored(function)
    # A library's functions share their code with unrelated ones, as every loaded function does.
    key = (code, source.__code__.co_filename) if is_users else (Identity(source), Identity(instance))
    defaults = _defaults(function)
    return FunctionOrigin(
        name=expression.source if expression and (restored or name == "<lambda>") else name,
        key=(key, function is internals.as_written(function), *options.items()),
        expression=expression,
        python_expression=callsite.expression_for(function.python_function),
        python_identity=Identity(source),
        method_of=type(instance).__name__ if method_name else None,
        restored=restored,
        options=options,
        has_signature=function.input_signature is not None,
        reads={
            name: Identity(value)
            for name, value in {**(_outer_variables(source) if is_users else {}), **defaults, **bound}.items()
        },
    )


def _keras_step(model: Any, method: str) -> KerasStep:
    layers = tuple(type(layer).__name__ for layer in model.layers)
    structure = method, type(model).__name__, layers
    expression = callsite.expression_for(model)
    return KerasStep(
        Identity(model),
        callsite.KERAS_STEPS[method],
        f"{model.name}.{method}",
        expression.source if expression else None,
        ((structure, model.name), (structure, callsite.calling_line())),
    )


def _unwrap(source: Any) -> tuple[Any, object, dict[str, object]]:
    """The innermost callable, the object that it is a method of, and everything bound on the way."""
    instance = None
    bound: dict[str, object] = {}
    while True:
        if inspect.ismethod(source):
            instance = bound["self"] = internals.method_instance(source.__self__)
            source = source.__func__
        elif isinstance(source, functools.partial):
            bound |= {f"argument {i}": value for i, value in enumerate(source.args)} | source.keywords
            source = source.func
        elif hasattr(source, "__wrapped__"):
            source = source.__wrapped__
        else:
            return source, instance, bound


def _method_name(function: internals.Function, instance: object) -> str | None:
    for cls in type(instance).__mro__:
        for name, member in vars(cls).items():
            if internals.is_function(member) and internals.is_bound_from(function, member):
                return name
    return None


def _method_expression(instance: object, name: str) -> callsite.Expression | None:
    if cls := callsite.expression_for(type(instance)):
        return replace(cls, source=f"{cls.source}.{name}")
    owner = callsite.expression_for(instance)
    return owner and replace(owner, source=f"type({owner.source}).{name}")


def _defaults(function: internals.Function) -> dict[str, object]:
    with suppress(TypeError, ValueError):
        parameters = inspect.signature(function.python_function).parameters.values()
        return {p.name: p.default for p in parameters if p.default is not p.empty}
    return {}


def _outer_variables(source: Any) -> dict[str, object]:
    variables = {
        name: source.__globals__[name] for name in _names(source.__code__) if name in source.__globals__
    }
    for name, cell in zip(source.__code__.co_freevars, source.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            variables[name] = cell.cell_contents
    return variables


def _names(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
