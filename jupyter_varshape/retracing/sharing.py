"""A tf.function whose calls share traces wherever its body allows, and otherwise run as they did."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Hashable, Iterator, Mapping
from typing import Any

import tensorflow as tf

from jupyter_varshape.errors import InputError, not_among
from jupyter_varshape.retracing import internals
from jupyter_varshape.retracing.body.outside import Reads, is_tensor_argument, items_of
from jupyter_varshape.retracing.body.reader import read
from jupyter_varshape.retracing.body.values import Freedom, Path

_NUMBER_DTYPES = "bfloat16 float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64".split()
_CALLS_KEPT = 4096


def shared(function: internals.Function, varying: Mapping[str, object]) -> SharedFunction:
    if not internals.is_function(function) or internals.is_restored(function):
        raise InputError(
            f"share_traces() takes a tf.function that has Python source, not a {type(function).__name__}."
        )
    parameters = list(inspect.signature(function.python_function).parameters)
    if unknown := [name for name in varying if name not in parameters]:
        raise InputError(not_among("parameter", unknown[0], parameters))
    freedoms = {freedom for name, how in varying.items() for freedom in _freedoms((name,), how)}
    if isinstance(function, SharedFunction):
        return SharedFunction(function.as_written, freedoms | function.freedoms)
    return SharedFunction(function, freedoms)


def _freedoms(path: Path, how: object) -> Iterator[Freedom]:
    if isinstance(how, dict):
        for key, inner in how.items():
            yield from _freedoms((*path, key), inner)
    elif isinstance(how, str | tf.DType) and getattr(how, "name", how) in _NUMBER_DTYPES:
        yield Freedom(path, dtype=tf.as_dtype(how))
    elif isinstance(how, list | tuple) and all(type(axis) is int and axis >= 0 for axis in how):
        yield from (Freedom(path, axis) for axis in how)
    else:
        raise InputError(
            f"{Freedom(path).source} is given {how!r}. Give the axes that vary, from 0 up, such as [1, 2], "
            'or a dtype for a Python number, such as "float32".'
        )


class SharedFunction(internals.FunctionCopy):
    """Its own traces are the shared ones. Every other call goes to `as_written`."""

    def __init__(self, as_written: internals.Function, freedoms: set[Freedom]) -> None:
        super().__init__(as_written)
        self.freedoms = freedoms
        self._signature = inspect.signature(as_written.python_function)
        # For each kind of call, the tensors for its numbers, or None if it does not share a trace.
        self._numbers: dict[internals.TraceType, dict[Path, tf.Tensor] | None] = {}
        self._reads: dict[internals.Concrete, Reads] = {}

    def copy_for(self, bound: internals.Function) -> SharedFunction:
        return SharedFunction(bound, self.freedoms)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        # Inside another graph, the caller may need the static shapes of the results.
        is_eager = tf.executing_eagerly() and not tf.config.functions_run_eagerly()
        if not is_eager or not (call := self._shared_call(args, kwargs)):
            return self.as_written(*args, **kwargs)
        return super().__call__(*call.args, **call.kwargs)

    def _shared_call(self, args: Any, kwargs: Any) -> inspect.BoundArguments | None:
        try:
            call = self._signature.bind(*args, **kwargs)
            call.apply_defaults()
            numbers = self._numbers_for(call)
            return None if numbers is None else self._changed(call, numbers.get)
        except Exception:  # the function as written will say what is wrong with the call
            return None

    def _numbers_for(self, call: inspect.BoundArguments) -> dict[Path, tf.Tensor] | None:
        """The body is read again wherever TensorFlow would have traced it again."""
        kind = internals.call_type(call.args, call.kwargs)
        if kind not in self._numbers:
            numbers = self._traced(call)
            if numbers is None and not self.as_written.experimental_get_tracing_count():
                return None  # for now: the first trace may build the layers that stood in the way
            if len(self._numbers) >= _CALLS_KEPT:
                self._numbers.clear()
            self._numbers[kind] = numbers
        return self._numbers[kind]

    def _traced(self, call: inspect.BoundArguments) -> dict[Path, tf.Tensor] | None:
        """Finds or makes the shared trace, if that is safe, and gives the tensors for the call's numbers."""
        reading = read(self.as_written, call, self.freedoms)
        if reading.obstacles or self.as_written.input_signature is not None:
            return None
        numbers: dict[Path, tf.Tensor] = {}

        def opened(path: Path, value: Any) -> object:
            here = {freedom.axis: freedom for freedom in self.freedoms if freedom.path == path}
            if None in here and here[None].takes(value):
                return numbers.setdefault(path, tf.constant(value, here[None].dtype))
            if not here or not is_tensor_argument(value):
                return value
            shape = [None if axis in here else size for axis, size in enumerate(value.shape)]
            return tf.TensorSpec(shape, tf.as_dtype(value.dtype))

        try:
            specs = self._changed(call, opened)
            concrete = self.own_trace(*specs.args, **specs.kwargs)
        except Exception:  # an op needs a static size, or another dtype
            return None
        return numbers if self._reads.setdefault(concrete, reading.reads) == reading.reads else None

    def _changed(
        self, call: inspect.BoundArguments, change: Callable[[Path, Any], object]
    ) -> inspect.BoundArguments:
        def changed(path: Path, value: Any) -> object:
            leads_on = any(freedom.path[: len(path)] == path for freedom in self.freedoms)
            if not leads_on or (items := items_of(value)) is None:
                return change(path, value)
            new: dict[Hashable, object] = {key: changed((*path, key), item) for key, item in items.items()}
            if isinstance(value, dict):
                return new
            return type(value)(*new.values()) if hasattr(value, "_fields") else type(value)(new.values())

        arguments = {name: changed((name,), value) for name, value in call.arguments.items()}
        return inspect.BoundArguments(call.signature, arguments)
