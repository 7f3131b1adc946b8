"""A flat graph as ops of the TensorFlow function that is being traced."""

from collections.abc import Mapping
from dataclasses import replace

import tensorflow as tf

from jupyter_varshape.graph.emit import emit
from jupyter_varshape.graph.inline import Library
from jupyter_varshape.graph.nodes import Graph


def add_ops(graph: Graph, library: Library, fed: Mapping[str, tf.Tensor]) -> list[tf.Tensor]:
    """Gives the outputs. `fed` has the tensors to stand for some nodes. The rest keep their names."""
    capture = tf.compat.v1.get_default_graph().capture
    given = {name: capture(tensor) for name, tensor in fed.items()}
    nodes = {
        name: replace(node, controls=[each for each in node.controls if each not in given])
        for name, node in graph.nodes.items()
        if name not in given
    }
    used = {name for node in nodes.values() for name, _ in node.inputs}
    wanted = [f"{name}:{index}" for name, index in graph.outputs.values() if name not in given]
    found = tf.import_graph_def(
        tf.compat.v1.GraphDef.FromString(emit(replace(graph, nodes=nodes), library)),
        input_map={f"{name}:0": tensor for name, tensor in given.items() if name in used},
        return_elements=[*wanted, *graph.effects],
        name="",
    )
    computed = iter(found or ())
    outputs = [given[name] if name in given else next(computed) for name, _ in graph.outputs.values()]
    with tf.control_dependencies(list(computed)):
        return [tf.identity(output) for output in outputs]
