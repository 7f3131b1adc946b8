"""TensorFlow's private API, as far as only a watch needs it. tests/test_private.py says what has moved."""

import inspect
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from types import FrameType, MethodType
from typing import Any, Protocol

import tensorflow as tf
from tensorflow.core.function import trace_type
from tensorflow.core.function.trace_type import default_types
from tensorflow.python.eager.polymorphic_function import (
    atomic_function,
    function_type_utils,
    polymorphic_function,
    tf_method_target,
    tracing_compilation,
)
from tensorflow.python.framework import ops
from tensorflow.python.ops import resource_variable_ops
from tensorflow.python.saved_model import function_deserialization
from tensorflow.python.util import tf_stack

from jupyter_varshape.bridge.private import watching

# TensorFlow ships no annotations, so these only name what is meant.
Function = Any  # what tf.function returns
Concrete = Any  # one of its traces
Atomic = Any  # a function as the runtime executes it
TraceType = Any  # what TensorFlow tells arguments apart by


# Being told of traces and runs


@dataclass(frozen=True)
class Tracing:
    function: Function
    concrete: Concrete
    requested: dict[str, TraceType]  # narrower than the trace's own types under reduce_retracing
    args: Sequence[Any]
    kwargs: dict[str, Any]
    start: float  # by time.perf_counter


@dataclass(eq=False)
class Execution:
    atomic: Atomic
    inputs: Sequence[tf.Tensor]
    start: float
    end: float


class Listener(Protocol):
    def traced(self, trace: Tracing) -> None: ...

    def ran(self, run: Execution) -> None: ...


class _Hooks:
    """Patches TensorFlow for as long as anyone listens. Listeners may leave in any order."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._listeners: tuple[Listener, ...] = ()

    def add(self, listener: Listener) -> None:
        with self._lock:
            if not self._listeners:
                define, run = self._originals = (
                    tracing_compilation._maybe_define_function,
                    atomic_function.AtomicFunction.call_flat,
                )
                self._install(self._reporting_traces(define), self._reporting_runs(run))
                watching.set()
            self._listeners += (listener,)

    def remove(self, listener: Listener) -> None:
        with self._lock:
            self._listeners = tuple(other for other in self._listeners if other is not listener)
            if not self._listeners:
                self._install(*self._originals)
                watching.clear()

    @staticmethod
    def _install(define: Callable[..., Any], run: Callable[..., Any]) -> None:
        tracing_compilation._maybe_define_function = define
        atomic_function.AtomicFunction.call_flat = run

    def _reporting_traces(self, define: Callable[..., Concrete]) -> Callable[..., Concrete]:
        def define_and_report(args: Any, kwargs: Any, options: Any) -> Concrete:
            # The caller holds the function's lock, so only this thread can grow the cache.
            count, start = len(options.function_cache or ()), time.perf_counter()
            concrete = define(args, kwargs, options)
            if len(options.function_cache or ()) > count and (function := _tracing_function(options)):
                requested = _requested(concrete, args, kwargs, options)
                for listener in self._listeners:
                    listener.traced(Tracing(function, concrete, requested, args, kwargs, start))
            return concrete

        return define_and_report

    def _reporting_runs(self, call: Callable[..., Any]) -> Callable[..., Any]:
        def run_and_report(atomic: Atomic, *inputs: tf.Tensor) -> Any:
            start = time.perf_counter()
            outputs = call(atomic, *inputs)
            run = Execution(atomic, inputs, start, time.perf_counter())
            for listener in self._listeners:
                listener.ran(run)
            return outputs

        return run_and_report


hooks = _Hooks()


def _tracing_function(options: Any) -> Function | None:
    """The tf.function that these options belong to, unless tf.data made it to hold a map function."""
    for function, frame in _function_frames():
        if function._function_cache is not options.function_cache:
            break
        if frame.f_back and frame.f_back.f_globals.get("__name__") != polymorphic_function.__name__:
            module = frame.f_back.f_globals.get("__name__", "")
            return None if module.startswith("tensorflow.python.data.") else function
    return None


def _function_frames() -> Iterator[tuple[Function, FrameType]]:
    for frame, _ in traceback.walk_stack(sys._getframe(1)):
        if frame.f_globals is vars(polymorphic_function) and is_function(self := frame.f_locals.get("self")):
            yield self, frame


def _requested(concrete: Concrete, args: Any, kwargs: Any, options: Any) -> dict[str, TraceType]:
    if options.input_signature is not None or not options.reduce_retracing:
        return argument_types(concrete)
    bound = function_type_utils.canonicalize_function_inputs(
        args, kwargs, options.polymorphic_type, options.default_values, options.is_pure
    )
    requested, _ = function_type_utils.make_canonicalized_monomorphic_type(
        bound.args, bound.kwargs, {}, options.polymorphic_type
    )
    return _constraints(requested)


def running_function() -> Function | None:
    """The innermost tf.function that is being called on this thread."""
    return next((function for function, _ in _function_frames()), None)


def source_lines() -> list[tuple[str, int]]:
    """The stack's files and lines, innermost first, with AutoGraph's output mapped back to its source."""
    return [(frame.filename, frame.lineno) for frame in tf_stack.extract_stack()][::-1]


# Functions and their traces


def is_function(value: object) -> bool:
    return issubclass(type(value), polymorphic_function.Function)


def is_restored(function: Function) -> bool:
    return isinstance(function, function_deserialization.RestoredFunction)


def is_bound_from(function: Function, method: Function) -> bool:
    """Whether `function` is what one instance got of the tf.function `method` of its class."""
    bound = list(method._descriptor_cache.values())
    return any(function is each or function is as_written(each) for each in bound)


def method_instance(bound_self: object) -> object:
    """The object behind the `__self__` of a method that tf.function may have bound weakly."""
    return bound_self.target if isinstance(bound_self, tf_method_target.TfMethodTarget) else bound_self


def python_function_of(function: Function) -> object:
    """For a method, without the wrapper in which tf.function binds it."""
    source = function.python_function
    if getattr(source, "__globals__", None) is not vars(polymorphic_function):
        return source
    method = inspect.unwrap(source, stop=inspect.ismethod)
    return MethodType(method.__func__, method_instance(method.__self__))


class FunctionCopy(polymorphic_function.Function):  # type: ignore[misc]
    """A tf.function like `as_written`, with traces of its own. It is saved with the traces of both."""

    autograph_info__ = None  # AutoGraph then calls it as it is

    def __init__(self, as_written: Function) -> None:
        self.__dict__.update(vars(as_written) | vars(as_written._clone(as_written.python_function)))
        self._reduce_retracing = False
        self.as_written = as_written

    def copy_for(self, bound: Function) -> Function:
        raise NotImplementedError

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        bound = self.as_written.__get__(instance, owner)
        if instance is None or not is_function(bound):
            return self if instance is None else bound
        if instance not in self._descriptor_cache:
            self._descriptor_cache[instance] = self.copy_for(bound)
        return self._descriptor_cache[instance]

    def own_trace(self, /, *args: Any, **kwargs: Any) -> Concrete:
        return self._get_concrete_function_garbage_collected(*args, **kwargs)

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> Concrete:
        return self.as_written.get_concrete_function(*args, **kwargs)

    def _list_all_concrete_functions_for_serialization(self) -> list[Concrete]:
        own = object.__new__(polymorphic_function.Function)  # whose get_concrete_function is TensorFlow's
        own.__dict__ = self.__dict__
        functions = self.as_written, own
        return [
            each
            for function in functions
            for each in function._list_all_concrete_functions_for_serialization()
        ]


def as_written(value: object) -> object:
    return value.as_written if issubclass(type(value), FunctionCopy) else value  # type: ignore[attr-defined]


def promotes_dtypes() -> bool:
    """Whether NumPy's behaviour is on, under which operators mix dtypes."""
    return bool(ops.is_numpy_style_type_promotion() or ops.is_auto_dtype_conversion_enabled())


def options_of(function: Function) -> dict[str, bool]:
    """The flags that were given to tf.function, where they differ from its defaults."""
    given = {
        "jit_compile": (bool(function._jit_compile), False),
        "autograph": (bool(function._autograph), True),
        "reduce_retracing": (bool(function._reduce_retracing), False),
    }
    return {name: value for name, (value, default) in given.items() if value != default}


@dataclass(frozen=True)
class Context:
    """What TensorFlow tells traces apart by, beside their arguments."""

    may_create_variables: bool
    surroundings: object  # the graph, device scope, distribution strategy and saving options


def traces_of(function: Function) -> dict[Concrete, Context]:
    """The function's traces, oldest first."""
    creating = tracing_compilation.ScopeType.VARIABLE_CREATION
    return {
        concrete: Context(key.scope_type is creating, key.context)
        for (key, _), concrete in list(function._function_cache._primary.items())
    }


def argument_types(concrete: Concrete) -> dict[str, TraceType]:
    return _constraints(concrete.function_type)


def _constraints(function_type: Any) -> dict[str, TraceType]:
    return {name: parameter.type_constraint for name, parameter in function_type.parameters.items()}


# Trace types


def call_type(args: Any, kwargs: Any) -> TraceType:
    return trace_type.from_value((args, kwargs))


def type_of(specs: Any) -> TraceType:
    """The trace type of a nest of TypeSpecs."""
    return trace_type.from_value(specs, trace_type.InternalTracingContext(is_legacy_signature=True))


def container_of(kind: TraceType) -> tuple[str, dict[Any, TraceType]] | None:
    """The name of a container's type, and its items by index, key or attribute."""
    match kind:
        case default_types.List():
            return "list", dict(enumerate(kind.components_tuple.components))
        case default_types.Tuple():
            return "tuple", dict(enumerate(kind.components))
        case default_types.Dict():
            return "dict", dict(kind.mapping)
        case default_types.NamedTuple():
            return kind.type_name, dict(zip(kind.attribute_names, kind.attributes.components, strict=True))
        case default_types.Attrs():
            return container_of(kind.named_attributes)
    return None


def is_python_object(kind: TraceType) -> bool:
    return isinstance(kind, default_types.Literal | default_types.Weakref)


def is_held_weakly(kind: TraceType) -> bool:
    return isinstance(kind, default_types.Weakref)


def python_object_of(kind: TraceType) -> object:
    """None if it was held weakly and is gone."""
    return kind.placeholder_value(None)


def element_type_of(kind: tf.data.IteratorSpec | tf.data.DatasetSpec) -> TraceType:
    return type_of(kind._element_spec)


def is_variable(kind: TraceType) -> bool:
    return isinstance(kind, resource_variable_ops.VariableSpec)


# Functions in the runtime


def atomic_of(concrete: Concrete) -> Atomic:
    return concrete._inference_function


def next_serial() -> int:
    return int(ops.uid())


def serial_of(atomic: Atomic) -> int:
    """When the function was made, comparable with `next_serial()`."""
    suffix = name_of(atomic).rpartition("_")[2]
    return int(suffix) if suffix.isdigit() else 0


def name_of(atomic: Atomic) -> str:
    return str(atomic.name.decode())


def forward_name_of(atomic: Atomic) -> str | None:
    """The name of the function whose gradient this one computes."""
    attr = atomic.cached_definition.attr.get("forward_function_name")
    return None if attr is None else str(attr.s.decode())


def input_names_of(atomic: Atomic) -> list[str]:
    return [argument.name for argument in atomic.cached_definition.signature.input_arg]


def argument_count_of(atomic: Atomic) -> int:
    """How many of its inputs are arguments. The rest are captures. A gradient declares none."""
    return len(input_names_of(atomic) if forward_name_of(atomic) else atomic.function_type.flat_inputs)


def has_open_shapes(atomic: Atomic) -> bool:
    attrs = (argument.attr.get("_output_shapes") for argument in atomic.cached_definition.arg_attr.values())
    return not all(tf.TensorShape(attr.list.shape[0]).is_fully_defined() for attr in attrs if attr)


def _must_compile(atomic: Atomic) -> bool:
    attr = atomic.cached_definition.attr.get("_XlaMustCompile")
    return attr is not None and bool(attr.b)


def xla_parts_of(atomic: Atomic) -> list[Atomic]:
    """The functions that XLA compiles, each as a whole, when this one runs."""
    if _must_compile(atomic):
        return [atomic]
    if not any(_must_compile(child) for child in atomic.children):
        return []
    # The children are all descendants, used or not, so the nodes must say which are called.
    called = {
        function.name
        for node in atomic.cached_definition.node_def
        for attr in node.attr.values()
        for function in (attr.func, *attr.list.func)
    }
    children = (child for child in atomic.children if name_of(child) in called)
    return list(dict.fromkeys(part for child in children for part in xla_parts_of(child)))
