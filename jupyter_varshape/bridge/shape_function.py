"""What TensorFlow's own shape function says of one op. The op is put in a graph that never runs."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import tensorflow as tf

from jupyter_varshape.bridge import private
from jupyter_varshape.bridge.failures import cause_of

_Shape: TypeAlias = tuple[int | None, ...] | None


def infer(
    node_def_bytes: bytes,
    input_dtypes: Sequence[str],
    input_shapes: Sequence[_Shape],
    input_values: Sequence[np.ndarray | None],
) -> list[_Shape] | None:
    """None if TensorFlow cannot make the op at any shapes. Raises ValueError if it rejects these."""
    node = tf.compat.v1.NodeDef.FromString(node_def_bytes)
    if not private.is_registered(node.op):
        return None
    try:
        return _output_shapes(node, input_dtypes, input_shapes, input_values)
    except ValueError as rejection:
        unknown = [None] * len(input_dtypes)
        try:
            _output_shapes(node, input_dtypes, unknown, unknown)
        except ValueError:
            return None
        raise ValueError(cause_of(rejection).partition(" for '")[0]) from None


def _output_shapes(
    node: tf.compat.v1.NodeDef,
    dtypes: Sequence[str],
    shapes: Sequence[_Shape],
    values: Sequence[np.ndarray | None],
) -> list[_Shape]:
    # An attribute such as _output_shapes would answer for the size that the model was saved at.
    attrs = {name: attr for name, attr in node.attr.items() if not name.startswith("_")}
    with tf.Graph().as_default():
        try:
            inputs = {
                f"input_{i}": _input(*each) for i, each in enumerate(zip(dtypes, shapes, values, strict=True))
            }
            alone = tf.compat.v1.GraphDef(
                node=[{"name": "op", "op": node.op, "input": list(inputs), "attr": attrs}],
                versions={"producer": tf.version.GRAPH_DEF_VERSION},
            )
            [op] = tf.import_graph_def(alone, inputs, ["op"])
        except (TypeError, tf.errors.OpError) as error:
            raise ValueError(cause_of(error)) from None
    return [None if each.shape.rank is None else tuple(each.shape.as_list()) for each in op.outputs]


def _input(dtype: str, shape: _Shape, value: np.ndarray | None) -> tf.Tensor:
    if value is None:
        return tf.compat.v1.placeholder(dtype, shape)
    return tf.constant(np.asarray(value).tolist(), dtype, np.shape(value))
