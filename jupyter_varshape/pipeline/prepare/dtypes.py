"""Casting inputs to a model's dtype, where nothing but float precision is lost."""

from functools import cache
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from jupyter_varshape.errors import InputError


@cache
def _numpy_type(dtype: str) -> Any:
    return np.dtype(tf.as_dtype(dtype).as_numpy_dtype)


def as_input(value: Any, dtype: str, name: str) -> Any:
    """While tracing there are no values to look at, so the dtypes alone must show that nothing is lost."""
    if isinstance(value, tf.Tensor) and value.dtype.name == dtype:
        return value
    if not tf.is_symbolic_tensor(value):
        return cast(value, dtype, name)
    given, target = value.dtype, tf.as_dtype(dtype)
    is_real = given.is_floating or given.is_integer or given.is_bool
    if is_real and (target.is_floating or np.can_cast(given.as_numpy_dtype, target.as_numpy_dtype)):
        return tf.cast(value, target)
    raise InputError(f"{name} takes {dtype}, which may not hold all of {given.name}. Use tf.cast yourself.")


def as_numbers(value: Any, name: str) -> Any:
    """In their own dtype."""
    is_typed = isinstance(value, tf.Tensor | np.ndarray) and value.dtype.name.startswith(
        ("int", "uint", "float")
    )
    return value if is_typed else as_input(value, "float32", name)


def cast(value: object, dtype: str, name: str) -> NDArray[Any]:
    target = _numpy_type(dtype)
    try:
        array = np.asarray(value, object if dtype == "string" else None)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} is not a regular array ({error}). Give rows of equal length.") from error
    if dtype == "string":
        if not all(isinstance(each, str | bytes) for each in array.flat):
            raise InputError(f"{name} takes strings, not {np.asarray(value).dtype}. Give str or bytes.")
        return array
    if array.dtype == target:
        return array
    if array.dtype.kind in "OSUMm" or (array.dtype.kind == "c" and target.kind != "c"):
        held = type(value).__name__ if array.ndim == 0 else f"an array of {array.dtype}"
        raise InputError(f"{name} takes an array of {dtype}, not {held}. Convert it yourself.")
    with np.errstate(all="ignore"):
        converted = array.astype(target)
    if not np.can_cast(array.dtype, target):
        lost = converted != array if target.kind in "biu" else np.isinf(converted) & ~np.isinf(array)
        if lost.any():
            raise InputError(
                f"{name} takes {dtype}, which cannot hold {array[lost].flat[0]} ({array.dtype}). "
                "Round, clip or scale the values yourself."
            )
    return converted
