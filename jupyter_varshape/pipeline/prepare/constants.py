"""`constants=`: inputs that have one value for all samples."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from jupyter_varshape.errors import InputError, not_among
from jupyter_varshape.pipeline.axis_ops import shape_of
from jupyter_varshape.pipeline.inputs import Inputs
from jupyter_varshape.pipeline.prepare.dtypes import cast
from jupyter_varshape.symbolic.printing import show_shape


def read_constants(given: Mapping[str, Any], ports: Inputs) -> dict[str, NDArray[Any]]:
    """Each in its input's dtype, as a batch of one."""
    constants = {}
    for name, value in given.items():
        if name not in ports:
            raise InputError(f"constants= names no input. {not_among('input', name, list(ports))}")
        port, array = ports[name], np.array(cast(value, ports[name].dtype, name))
        if port.batch_axis is not None and array.ndim == port.sample_rank:
            array = np.expand_dims(array, port.batch_axis)
        if not tf.TensorShape(port.lengths).is_compatible_with(array.shape):
            raise InputError(
                f"{name} takes {show_shape(port.shape)}, but its constant has shape {np.shape(value)}. "
                "Give one sample's value."
            )
        constants[name] = array
    if constants and len(constants) == len(ports):
        raise InputError(f"constants= leaves no input for the data. Take {next(iter(ports))} out of it.")
    return constants


def with_constants(inputs: Mapping[str, Any], constants: Mapping[str, Any], ports: Inputs) -> dict[str, Any]:
    """A constant is repeated along a batch axis that it shares with one of `inputs`."""
    counts = {
        ports[name].batch_length: shape_of(value)[axis]
        for name, value in inputs.items()
        if (axis := ports[name].batch_axis) is not None and len(value.shape) > axis
    }
    complete = dict(inputs)
    for name, array in constants.items():
        port = ports[name]
        complete[name] = tf.constant(array, port.dtype)
        if port.batch_length in counts and array.shape[port.batch_axis] == 1:
            count = counts[port.batch_length]
            complete[name] = tf.tile(complete[name], [count if role == "N" else 1 for role in port.roles])
    return complete
