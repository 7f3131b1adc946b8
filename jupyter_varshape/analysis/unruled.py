"""Ops without a rule, at given sizes: TensorFlow's own shape function lets the walk go on."""

from __future__ import annotations

import numpy as np

from jupyter_varshape.analysis.lengths import lengths_of
from jupyter_varshape.analysis.walk import no_rule
from jupyter_varshape.bridge.importing import import_tensorflow
from jupyter_varshape.graph.nodes import Graph
from jupyter_varshape.graph.protos import NodeDef
from jupyter_varshape.rules.op import FailedError, Op
from jupyter_varshape.rules.registry import Result
from jupyter_varshape.rules.tensor import Tensor
from jupyter_varshape.symbolic.expr import Dim
from jupyter_varshape.symbolic.terms import symbols_of


def ask_tensorflow(graph: Graph, op: Op) -> Result:
    """Unless the sizes are rejected the verdict stays unknown: a kernel checks more than this does."""
    try:
        return no_rule(op)
    except FailedError:
        if op.outer or op.node.bodies or op.node.definition is None:
            raise
    import_tensorflow()
    from jupyter_varshape.bridge.shape_function import infer

    node = NodeDef(op=op.node.op, attr=op.node.proto.attr).SerializeToString()
    dtypes = [graph.dtype(ref) for ref in op.node.inputs]
    try:
        shapes = infer(
            node, dtypes, [lengths_of(each.shape) for each in op.tensors], list(map(_known, op.tensors))
        )
    except ValueError as rejection:
        op.fail("TensorFlow rejects its input ({0})", str(rejection))
    if shapes is None:
        raise FailedError

    def size(length: int | None) -> Dim:
        return op.facts.new_symbol("?", "unknown", 0) if length is None else length

    return [op.result(None if shape is None else tuple(map(size, shape))) for shape in shapes]


def _known(tensor: Tensor) -> np.ndarray | None:
    value = tensor.value
    return value if value is not None and not symbols_of(*value.flat) else None
