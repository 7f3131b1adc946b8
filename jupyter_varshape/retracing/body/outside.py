"""The Python objects that a body is given or finds round it, looked at without running the user's code."""

import inspect
from collections import defaultdict
from collections.abc import Collection, Hashable
from types import ModuleType
from typing import Any

import numpy as np
import tensorflow as tf

from jupyter_varshape.retracing.arguments import is_scalar
from jupyter_varshape.retracing.body import library
from jupyter_varshape.retracing.body.values import Fact, Fixed, Freedom, KnownItems, Number, Path, Symbolic
from jupyter_varshape.retracing.origin import Identity

Reads = dict[tuple[Hashable, str], set[Hashable]]  # by owner and name, what tells its values apart

_SAFE_PROPERTIES = {
    "trainable_variables",
    "trainable_weights",
    "variables",
    "weights",
    "layers",
    "trainable",
    "python_function",
}
_OWN_DTYPES = {int: tf.int32, float: tf.float32}
MISSING = object()


def is_a(value: object, *classes: type) -> bool:
    return issubclass(type(value), classes)  # isinstance would ask the object for its __class__


def is_tensor_argument(value: object) -> bool:
    return is_a(value, tf.Tensor, tf.TensorSpec, np.ndarray, np.generic)


def items_of(value: Any) -> dict[Hashable, object] | None:
    """By index, key or field. A class of the user's own may do anything when it is indexed."""
    cls = type(value)
    if is_a(value, tuple) and hasattr(cls, "_fields") and cls.__bases__ == (tuple,):
        return dict(zip(cls._fields, value, strict=True))
    if cls.__module__.partition(".")[0] not in ("builtins", "tensorflow", "keras"):
        return None
    if is_a(value, list, tuple):
        return dict(enumerate(value))
    return dict(value) if isinstance(value, dict) else None  # a tf.Module wraps its dicts in proxies


def _nest(value: object, facts: dict[Hashable, Fact]) -> KnownItems:
    has_keys = isinstance(value, dict) or hasattr(type(value), "_fields")
    return KnownItems(tuple(facts.values()), tuple(facts) if has_keys else None, isinstance(value, dict))


def argument_fact(value: Any, path: Path, freedoms: Collection[Freedom]) -> Fact:
    if (items := items_of(value)) is not None:
        return _nest(value, {key: argument_fact(item, (*path, key), freedoms) for key, item in items.items()})
    here = {freedom.axis: freedom for freedom in freedoms if freedom.path == path}
    if is_tensor_argument(value):
        rank = tf.TensorShape(value.shape).rank
        return Symbolic(None if rank is None else tuple(map(here.get, range(rank))))
    if None in here and here[None].takes(value):
        return Number(here[None], here[None].dtype == _OWN_DTYPES[type(value)])
    return _leaf(value)


def _leaf(value: Any) -> Fact:
    is_keras_variable = library.inherits_from_keras(value, "Variable")
    if is_keras_variable or is_a(value, tf.Tensor, tf.Variable):
        rank = tf.TensorShape(value.shape).rank
        return Symbolic((None,) * (rank or 0), is_keras_variable and value.dtype != "float32")
    return Fixed(value)


def is_data(value: object) -> bool:
    return (
        is_scalar(value)
        or value is Ellipsis
        or is_a(value, np.ndarray, np.generic, np.dtype, tf.DType, tf.TensorShape, tf.TensorSpec, range)
        or (
            is_a(value, type)
            and getattr(value, "__module__", "").startswith(("builtins", "numpy", "tensorflow"))
        )
    )


def attribute_of(owner: Any, name: str) -> Any:
    """A descriptor is returned as it is. MISSING if only running the user's code would tell."""
    if is_a(owner, ModuleType) and owner.__name__.partition(".")[0] in ("tensorflow", "keras", "tf_keras"):
        return getattr(owner, name, MISSING)  # these load their members lazily
    if inspect.isfunction(inspect.getattr_static(type(owner), "__getattribute__")):
        return MISSING
    found = inspect.getattr_static(owner, name, MISSING)
    if is_a(found, property) and name in _SAFE_PROPERTIES:
        is_librarys = found.fget.__module__.startswith(("tensorflow.", "keras.", "tf_keras."))
        return getattr(owner, name) if is_librarys else found
    if inspect.ismemberdescriptor(found) or (inspect.isgetsetdescriptor(found) and is_data(owner)):
        return getattr(owner, name, MISSING)
    return found


class Surroundings:
    """Notes all that is read, as a trace keeps the values that it found."""

    def __init__(self) -> None:
        self.reads: Reads = defaultdict(set)

    def read(self, owner: Hashable, name: str, value: Any, path: Path = ()) -> Fact:
        if (items := items_of(value)) is not None:
            self.reads[owner, name].add((path, tuple(items)))
            facts = {key: self.read(owner, name, item, (*path, key)) for key, item in items.items()}
            return _nest(value, facts)
        self.reads[owner, name].add((path, _fingerprint(value)))
        return _leaf(value)


def _fingerprint(value: Any) -> Hashable:
    if is_a(value, np.ndarray, np.generic):
        return value.shape, value.dtype, hash(value.tobytes())
    identity = Identity(value)
    return identity if identity == identity else id(value)  # some objects have no weak references
