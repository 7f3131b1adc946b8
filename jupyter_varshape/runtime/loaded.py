"""A graph together with its weights, as a function of tensors."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import tensorflow as tf

from jupyter_varshape.bridge import private
from jupyter_varshape.bridge.failures import building, cause_of
from jupyter_varshape.errors import InputError
from jupyter_varshape.formats.source import Source
from jupyter_varshape.graph.emit import emit
from jupyter_varshape.graph.nodes import Graph
from jupyter_varshape.runtime.shapes import Shapes
from jupyter_varshape.runtime.tables import LookupTable


class LoadedGraph:
    """Call it with a dict of tensors, inside a tf.function or not. Calls share one copy of the weights."""

    def __init__(
        self, source: Source, graph: Graph, held: Mapping[str, Any], device: str | None = None
    ) -> None:
        """`held` has the tensor, variable, table or asset that each of some nodes stands for."""
        self.graph, self.device = graph, device
        self.dtypes = {key: tf.as_dtype(graph.dtype((name, 0))) for key, name in graph.inputs.items()}
        self._held = {name: each for name, each in held.items() if name in graph.nodes}
        self._source = source  # which keeps a live model alive
        self._inline = self.inliner(graph)
        shapes = [graph.nodes[name].attr("shape") for name in graph.inputs.values()]
        self._specs = list(map(tf.TensorSpec, shapes, self.dtypes.values()))
        self._declared = self._function(self._specs)
        self._shapeless: Any = None

    def tensors(self, inputs: Mapping[str, Any]) -> list[tf.Tensor]:
        if inputs.keys() != self.dtypes.keys():
            raise InputError(f"The model takes {list(self.dtypes)}, and was given {list(inputs)}.")
        try:
            return [tf.convert_to_tensor(inputs[key], dtype) for key, dtype in self.dtypes.items()]
        except (TypeError, ValueError) as error:
            wanted = ", ".join(f"{key} as {dtype.name}" for key, dtype in self.dtypes.items())
            raise InputError(f"{cause_of(error)}. Give {wanted}.") from None

    @staticmethod
    def shapes_now(tensors: list[tf.Tensor]) -> Shapes | None:
        """None while a function is traced."""
        return tuple(map(private.shape_tuple, tensors)) if tf.executing_eagerly() else None

    def zeros(self, shapes: Shapes) -> list[tf.Tensor]:
        with tf.device(self.device):
            return list(map(tf.zeros, shapes, self.dtypes.values()))

    def __call__(self, inputs: Mapping[str, Any]) -> dict[str, tf.Tensor]:
        tensors, function = self.tensors(inputs), self._declared
        # TensorFlow would take the declared sizes for granted, and might answer for those.
        if not all(map(tf.TensorSpec.is_compatible_with, self._specs, tensors)):
            if self._shapeless is None:
                self._shapeless = self._function([tf.TensorSpec(None, each.dtype) for each in tensors])
            function = self._shapeless
        with tf.device(self.device):
            return dict(zip(self.graph.outputs, function(*tensors), strict=True))

    def inliner(self, graph: Graph) -> Callable[..., list[tf.Tensor]]:
        """What puts the nodes of this graph, or of a rewrite of it, into a function being traced."""
        graph_def = _without(graph, {*graph.inputs.values(), *self._held}, self._source)
        return partial(_import, graph, graph_def, self._held)

    def _function(self, specs: list[tf.TensorSpec]) -> Any:
        with building(), tf.init_scope(), tf.device(None):
            return tf.compat.v1.wrap_function(self._inline, specs)


def _import(graph: Graph, graph_def: Any, held: Mapping[str, Any], *tensors: tf.Tensor) -> list[tf.Tensor]:
    capture = tf.compat.v1.get_default_graph().capture
    given = dict(zip(graph.inputs.values(), tensors, strict=True))
    given |= {name: capture(_tensor_of(each)) for name, each in held.items()}
    used = {name for node in graph.nodes.values() for name, _ in node.inputs}
    wanted = [f"{name}:{index}" for name, index in graph.outputs.values() if name not in given]
    found = tf.import_graph_def(
        graph_def,
        input_map={f"{name}:0": tensor for name, tensor in given.items() if name in used},
        return_elements=[*wanted, *graph.effects],
        name="",
    )
    computed = iter(found or ())
    outputs = [given[name] if name in given else next(computed) for name, _ in graph.outputs.values()]
    with tf.control_dependencies(list(computed)):
        return [tf.identity(output) for output in outputs]


def _tensor_of(held: Any) -> tf.Tensor:
    if isinstance(held, tf.Variable):
        tf.compat.v1.get_default_graph().watch_variable(held)
        return held.handle
    if isinstance(held, tf.saved_model.Asset):
        return held.asset_path
    return held.resource_handle if isinstance(held, LookupTable) else held


def _without(graph: Graph, names: set[str], source: Source) -> Any:
    """The GraphDef of all other nodes."""
    nodes = {
        name: replace(node, controls=[each for each in node.controls if each not in names])
        for name, node in graph.nodes.items()
        if name not in names
    }
    return tf.compat.v1.GraphDef.FromString(emit(replace(graph, nodes=nodes), source.library))
