"""TensorFlow's private API, as far as calls need it. tests/test_private.py says which part has moved.

What only a watch needs is in retracing/internals.py, where it cannot break a call.
"""

import threading
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python import pywrap_tfe
from tensorflow.python.eager import context, core, record
from tensorflow.python.framework import op_def_registry, ops
from tensorflow.python.util import _pywrap_util_port, dispatch, tf_export

# TensorFlow ships no annotations, so these only name what is meant.
Function = Any  # what tf.function returns
Concrete = Any  # one of its traces

watching = threading.Event()  # set while a watch must be told of every call


def is_plainly_eager() -> bool:
    """Whether ops run at once, with no tape to record them and no watch to be told."""
    return context.executing_eagerly() and not record.could_possibly_record() and not watching.is_set()


def is_recording() -> bool:
    """Whether a gradient tape is open."""
    return bool(record.could_possibly_record())


def uses_onednn() -> bool:
    return bool(_pywrap_util_port.IsMklEnabled())


def direct_call(concrete: Concrete, device: str) -> Callable[[list[tf.Tensor]], list[tf.Tensor]]:
    """Runs the function on flat tensors, unchecked. Only for when `is_plainly_eager()`."""
    atomic, captured, runtime = concrete._inference_function, concrete.captured_inputs, context.context()
    count = len(concrete.outputs)

    def call(tensors: list[tf.Tensor]) -> list[tf.Tensor]:
        attrs = ("executor_type", "", "config_proto", runtime.function_call_options.config_proto_serialized)
        try:
            return pywrap_tfe.TFE_Py_Execute(  # type: ignore[no-any-return]
                runtime._handle, device, atomic.name.decode(), tensors + captured, attrs, count
            )
        except core._NotOkStatusException as status:
            raise core._status_to_exception(status) from None

    return call


def detach_traces(function: Function) -> None:
    """A tf.function is in a reference cycle. Detached, a trace is freed once its last user lets go."""
    function._function_cache.clear()


def shape_tuple(tensor: tf.Tensor) -> tuple[int, ...]:
    """Of an eager tensor."""
    return tensor._shape_tuple()  # type: ignore[no-any-return]


def eager_mode() -> Any:
    """A context in which ops run at once, whatever graph is being built."""
    return context.eager_mode()


def registered_gradient(name: str) -> Any:
    """None if there is none."""
    try:
        return ops.gradient_registry.lookup(name)
    except LookupError:
        return None


def is_tensor_op(name: str) -> bool:
    """Whether tf.<name> is an op that Keras 2 makes a layer of, when it is called on its tensors."""
    return hasattr(tf_export.get_symbol_from_name(name), dispatch.FALLBACK_DISPATCH_ATTR)


def is_registered(op: str) -> bool:
    return op_def_registry.get(op) is not None
