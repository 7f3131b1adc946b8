"""A function that runs on TensorFlow's plain kernels although oneDNN is on.

oneDNN plans each convolution anew for each shape. For a shape that comes once and is not large, the plans
take longer than the arithmetic. Its rewrite of a graph does not reach into the branches of a Case.
"""

from math import prod

import tensorflow as tf

from jupyter_varshape.bridge import private
from jupyter_varshape.graph.nodes import Node
from jupyter_varshape.rewrite.fusing import fuse_convolutions
from jupyter_varshape.runtime.loaded import LoadedGraph

_MOST_ELEMENTS = 3 * 512 * 512
_HARMLESS_STATE = frozenset(["ReadVariableOp", "VarHandleOp", "Assert"])
_ONEDNN_TYPES = ("bfloat16", "float16", "qint8", "quint8", "qint32")


def suits(loaded: LoadedGraph) -> bool:
    nodes = loaded.graph.nodes.values() if str(loaded.device).startswith("CPU") else ()
    return (
        private.uses_onednn()
        and any(node.op == "Conv2D" for node in nodes)
        and all(map(_has_plain_kernel, nodes))
    )


def is_small(tensors: list[tf.Tensor]) -> bool:
    return sum(prod(private.shape_tuple(each)) for each in tensors) <= _MOST_ELEMENTS


class PlainCall:
    """From flat tensors to the outputs in the order of their names. Only for when `is_plainly_eager()`."""

    def __init__(self, loaded: LoadedGraph) -> None:
        fused, specs = fuse_convolutions(loaded.graph), loaded.traced_for

        def network(*tensors: tf.Tensor) -> list[tf.Tensor]:
            outputs = dict(zip(loaded.graph.outputs, loaded.add_ops(fused, *tensors), strict=True))
            return [outputs[key] for key in sorted(outputs)]

        with tf.init_scope(), tf.device(None):
            branch = self._branch = tf.compat.v1.wrap_function(network, specs)

            def without_onednn(index: tf.Tensor, *tensors: tf.Tensor) -> list[tf.Tensor]:
                inputs, dtypes = [*tensors, *branch.captured_inputs], [each.dtype for each in branch.outputs]
                return list(tf.raw_ops.Case(branch_index=index, input=inputs, Tout=dtypes, branches=[branch]))

            # The index is fed, because the optimiser would turn a Case with a constant one into a call.
            function = tf.function(without_onednn, autograph=False)
            self._concrete = function.get_concrete_function(tf.TensorSpec([], tf.int32), *specs)
            private.detach_traces(function)
            self._index = tf.constant(0)
        self._call = private.direct_call(self._concrete, f"/device:{loaded.device}")

    def __call__(self, tensors: list[tf.Tensor]) -> list[tf.Tensor]:
        return self._call([self._index, *tensors])


def _has_plain_kernel(node: Node) -> bool:
    """Whether the op surely has a plain kernel, and may exist twice."""
    if node.definition is None or node.bodies or node.op in ("Enter", "Switch"):
        return False
    strides, is_dilated = node.attr("strides") or [1], any(rate != 1 for rate in node.attr("dilations") or ())
    return not (
        (node.definition.stateful and node.op not in _HARMLESS_STATE)
        or node.channels_first
        or node.dtype() in _ONEDNN_TYPES
        or (node.op == "Conv2D" and node.dtype() != "float32")
        or (node.op != "Conv2D" and is_dilated)
        or (node.op.startswith("Depthwise") and len(set(strides[1:3])) > 1)
    )
