"""A graph together with its weights, as a function of tensors."""

from collections.abc import Callable, Container, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from jupyter_varshape.bridge import private
from jupyter_varshape.bridge.failures import building, cause_of
from jupyter_varshape.errors import InputError
from jupyter_varshape.formats.source import Source
from jupyter_varshape.graph.emit import emit
from jupyter_varshape.graph.nodes import Graph, Node, make_node
from jupyter_varshape.graph.prune import edited
from jupyter_varshape.rewrite.folding import fold
from jupyter_varshape.rewrite.groups import with_plain_groups
from jupyter_varshape.runtime.checkpoint import Stored, read_stored
from jupyter_varshape.runtime.shapes import Shapes
from jupyter_varshape.runtime.state import identity_of, only_read, with_resource_variables
from jupyter_varshape.runtime.tables import Contents, LookupTable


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


def for_inference(source: Source, graph: Graph, device: str) -> LoadedGraph:
    """Folded, with its weights on the current device. A live model keeps its own, so that training shows."""
    with building(), tf.init_scope(), tf.device(device):
        return _folded(source, graph, device)


def _folded(source: Source, graph: Graph, device: str) -> LoadedGraph:
    graph = with_plain_groups(graph)
    if source.path is None and source.captures:
        return LoadedGraph(source, graph, source.captures, device)
    stored = _read_captures(source, graph) if source.owner else read_stored(source, graph)
    graph, plain = _with_plain_values(graph, stored)
    weights = {name: value for name in plain if isinstance(value := stored[name], np.ndarray)}
    stored = {name: value for name, value in stored.items() if name not in weights}
    graph, weights = fold(graph, weights, source.library)
    # Popping lets each array go as soon as its tensor exists.
    tensors = {name: tf.identity(weights.pop(name)) for name in list(weights)}
    return LoadedGraph(source, graph, {**source.captures, **_rebuilt(graph, stored), **tensors}, device)


@building()
def for_saving(source: Source, graph: Graph) -> tuple[tf.Module, LoadedGraph]:
    """Unfolded. Whatever saves a function that calls the graph must also hold the module."""
    module, graph = tf.Module(), with_plain_groups(graph)
    if source.owner:
        module.held = _live_trackables(source)
        return module, LoadedGraph(source, graph, source.captures)
    stored = read_stored(source, graph)
    graph, _ = _with_plain_values(graph, [name for name in stored if isinstance(stored[name], Path)])
    held = _rebuilt(graph, stored)
    module.held = list(held.values())
    return module, LoadedGraph(source, graph, held)


def _with_plain_values(graph: Graph, wanted: Container[str]) -> tuple[Graph, list[str]]:
    """Turns those of the wanted variables that are only read into Placeholders, and names them."""
    graph = with_resource_variables(graph)
    plain = {name: reads for name, reads in only_read(graph).items() if name in wanted}
    nodes = [make_node(name, "Placeholder", dtype=graph.nodes[name].attr("dtype")) for name in plain]
    nodes += [_as_identity(read) for reads in plain.values() for read in reads]
    return edited(graph, nodes), list(plain)


def _as_identity(read: Node) -> Node:
    return replace(
        make_node(read.name, "Identity", read.inputs, T=read.attr("dtype")), controls=read.controls
    )


def _read_captures(source: Source, graph: Graph) -> dict[str, Stored]:
    return {
        name: np.asarray(
            tf.raw_ops.ReadVariableOp(resource=source.captures[name], dtype=reads[0].attr("dtype"))
        )
        for name, reads in only_read(graph).items()
        if reads and name in source.captures
    }


def _live_trackables(source: Source) -> list[Any]:
    model, concrete = source.owner  # type: ignore[misc]
    inside = tf.train.TrackableView(model).descendants() if hasattr(model, "_trackable_children") else []  # type: ignore[has-type]
    handles = set(map(id, source.captures.values()))
    resources = [each for each in inside if id(getattr(each, "resource_handle", None)) in handles]
    assets = [each for each in inside if isinstance(each, tf.saved_model.Asset)]
    return [*concrete.variables, *resources, *assets]  # type: ignore[has-type]


def _rebuilt(graph: Graph, stored: Mapping[str, Stored]) -> dict[str, Any]:
    def rebuild(node: Node, value: Stored) -> Any:
        if isinstance(value, Contents):
            return LookupTable(node, value)
        if isinstance(value, Path):
            return tf.saved_model.Asset(str(value))
        return tf.Variable(value, dtype=node.attr("dtype"), name=node.name)

    nodes = [graph.nodes[name] for name in stored if name in graph.nodes]
    distinct = {identity_of(node): node for node in nodes}
    made = {identity: rebuild(node, stored[node.name]) for identity, node in distinct.items()}
    return {node.name: made[identity_of(node)] for node in nodes}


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
