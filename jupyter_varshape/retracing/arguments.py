"""The arguments of a trace, as plain data that keeps none of the user's objects alive."""

import weakref
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeGuard

import numpy as np
import tensorflow as tf

from jupyter_varshape.retracing import internals

Scalar = bool | int | float | complex | str | bytes | None
Shape = tuple[int | None, ...] | None


@dataclass(frozen=True)
class TensorArgument:
    shape: Shape
    dtype: str
    kind: str = "tensor"
    details: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class ValueArgument:
    value: Scalar
    # The dtypes of the graph's constants that equal it: how the function's body uses the number.
    used_as: frozenset[str] = field(default=frozenset(), compare=False)

    @property
    def kind(self) -> str:
        return "None" if self.value is None else f"Python {type(self.value).__name__}"


@dataclass(frozen=True)
class ObjectArgument:
    identity: Hashable
    kind: str = field(compare=False)
    # Its attributes, if they are scalars and all that there is to it.
    state: tuple[tuple[str, Scalar], ...] | None = field(default=None, compare=False)


@dataclass(frozen=True)
class SpecArgument:
    """A type that is known only by how it prints."""

    kind: str
    text: str


@dataclass(frozen=True)
class NestArgument:
    kind: str
    items: tuple[tuple[Scalar, "Argument"], ...]

    def path_to(self, key: Scalar, path: str) -> str:
        if self.kind in ("list", "tuple", "dict"):
            return f"{path}[{key!r}]"
        return f"{path}.{key!s}"


Argument = TensorArgument | ValueArgument | ObjectArgument | SpecArgument | NestArgument
Arguments = tuple[tuple[str, Argument], ...]

GONE = "object that is gone"

_described: weakref.WeakKeyDictionary[internals.Concrete, Arguments] = weakref.WeakKeyDictionary()


def is_scalar(value: object) -> TypeGuard[Scalar]:
    # Exact types: a subclass may hold anything, and print as anything.
    return value is None or type(value) in (bool, int, float, complex, str, bytes)


def arguments_of(concrete: internals.Concrete) -> Arguments:
    if concrete not in _described:
        constants = cache(lambda: _scalar_constants(concrete.graph))
        _described[concrete] = describe(internals.argument_types(concrete), constants)
    return _described[concrete]


def describe(types: dict[str, internals.TraceType], constants: Callable[[], list[Any]] = list) -> Arguments:
    return tuple((name, _describe(kind, constants)) for name, kind in types.items())


def shape_of(shape: tf.TensorShape) -> Shape:
    return None if shape.rank is None else tuple(shape.as_list())


def _describe(kind: internals.TraceType, constants: Callable[[], list[Any]]) -> Argument:
    if container := internals.container_of(kind):
        name, items = container
        if not all(map(is_scalar, items)):
            name, items = "mapping", {repr(key): item for key, item in items.items()}
        return NestArgument(name, tuple((key, _describe(item, constants)) for key, item in items.items()))
    if internals.is_python_object(kind):
        return _describe_python(kind, constants)
    if isinstance(kind, tf.data.IteratorSpec | tf.data.DatasetSpec):
        name = "iterator" if isinstance(kind, tf.data.IteratorSpec) else "dataset"
        return NestArgument(name, (("element_spec", _describe(internals.element_type_of(kind), constants)),))
    return _describe_tensor(kind) or SpecArgument(type(kind).__name__, repr(kind))


def _describe_tensor(spec: internals.TraceType) -> TensorArgument | None:
    details: dict[str, str] = {}
    if internals.is_variable(spec):
        kind, details = "variable", {"trainable": str(spec.trainable), "alias": str(spec.alias_id)}
    elif isinstance(spec, tf.RaggedTensorSpec):
        kind = "ragged tensor"
        details = {"ragged_rank": str(spec.ragged_rank), "row_splits_dtype": repr(spec.row_splits_dtype)}
    elif isinstance(spec, tf.SparseTensorSpec):
        kind = "sparse tensor"
    elif isinstance(spec, tf.TensorSpec):
        kind = "tensor"
    else:
        return None
    return TensorArgument(shape_of(spec.shape), spec.dtype.name, kind, tuple(details.items()))


def _describe_python(
    kind: internals.TraceType, constants: Callable[[], list[Any]]
) -> ValueArgument | ObjectArgument:
    value = internals.python_object_of(kind)
    if internals.is_held_weakly(kind):
        if value is None:
            return ObjectArgument(kind, GONE)
        return ObjectArgument(kind, type(value).__name__, _state_of(value))
    if not is_scalar(value):
        return ObjectArgument(hash(kind), type(value).__name__)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return ValueArgument(value)
    if value != value:
        return ValueArgument(np.nan)  # one shared object, so that it compares equal within tuples
    return ValueArgument(value, frozenset(c.dtype.name for c in constants() if _stands_for(c, value)))


def _state_of(value: object) -> tuple[tuple[str, Scalar], ...] | None:
    cls: Any = type(value)
    hides_state = cls.__new__ is not object.__new__ or any(vars(c).get("__slots__") for c in cls.__mro__)
    if hides_state or not hasattr(value, "__dict__") or not all(map(is_scalar, vars(value).values())):
        return None
    return tuple(vars(value).items())


def _scalar_constants(graph: tf.Graph) -> list[Any]:
    outputs = (op.outputs[0] for op in graph.get_operations() if op.type == "Const")
    scalars = (t for t in outputs if t.shape.rank == 0 and (t.dtype.is_floating or t.dtype.is_integer))
    return [np.asarray(tf.get_static_value(scalar)) for scalar in scalars]


def _stands_for(constant: Any, number: float) -> bool:
    if constant.dtype.kind in "iu":
        return isinstance(number, int) and int(constant) == number
    with np.errstate(over="ignore"):
        return bool(abs(number) < 1e300 and constant == np.asarray(float(number)).astype(constant.dtype))
