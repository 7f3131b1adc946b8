"""A model's weights and state: read once, and joined to its graph or to any rewrite of it."""

import threading
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import tensorflow as tf

from jupyter_varshape.bridge.failures import building
from jupyter_varshape.bridge.private import uses_onednn
from jupyter_varshape.formats.source import Source
from jupyter_varshape.graph.nodes import Graph, Node, make_node
from jupyter_varshape.graph.prune import edited
from jupyter_varshape.paths import AnyPath
from jupyter_varshape.rewrite.folding import fold
from jupyter_varshape.rewrite.folding_padding import for_plain_kernels
from jupyter_varshape.rewrite.folding_values import Value, Values, key_of
from jupyter_varshape.rewrite.gradients import has_own_gradients, with_own_gradients
from jupyter_varshape.rewrite.groups import with_plain_groups
from jupyter_varshape.rewrite.implementations import by_device, with_gpu_forms
from jupyter_varshape.runtime.checkpoint import Stored, read_stored
from jupyter_varshape.runtime.loaded import LoadedGraph, computes_floats_from_sizes
from jupyter_varshape.runtime.state import identity_of, only_read, with_resource_variables
from jupyter_varshape.runtime.tables import Contents, LookupTable


class Weights:
    """All that `graph` needs, on one device. A live model keeps its own, so that training shows."""

    def __init__(self, source: Source, graph: Graph, device: str) -> None:
        self.device, self._source, self._lock = device, source, threading.Lock()
        self._is_live = source.path is None and bool(source.captures)
        self._made: dict[bytes, Value] = {}
        with _folding():
            stored = {} if self._is_live else _read(source, graph)
            self._constants = {
                name: Value(
                    key_of(name.encode()), stored.pop(name), partial(_read_again, source, graph, name)
                )
                for name in only_read(with_resource_variables(graph))
                if tf.is_tensor(stored.get(name))
            }
            self._plain = {*self._constants, *_assets_among(stored)}
            with tf.device(device):
                self._state = _rebuilt(with_resource_variables(graph), stored)
        self._state |= {name: each for name, each in source.captures.items() if name not in self._constants}

    def join(self, graph: Graph) -> LoadedGraph:
        """The graph, folded. It shares each tensor that it has in common with those before it."""
        source = self._source
        fast = graph if self.device.startswith("CPU") else with_gpu_forms(graph, source.graph, source.library)
        if fast is graph and not has_own_gradients(graph):
            return self._joined(graph)

        def for_gradients() -> LoadedGraph:
            with _folding():
                return self._joined(with_own_gradients(graph, source))

        return self._joined(fast, for_gradients)

    def _joined(self, graph: Graph, for_gradients: Callable[[], LoadedGraph] | None = None) -> LoadedGraph:
        with self._lock, _folding():
            if self.device.startswith("CPU"):
                graph = with_plain_groups(graph)
            graph, held = (graph, {}) if self._is_live else self._folded(graph)
            if self.device.startswith("CPU") and not uses_onednn():
                graph = for_plain_kernels(graph)
            return LoadedGraph(self._source, graph, self._state | held, self.device, for_gradients)

    def _folded(self, graph: Graph) -> tuple[Graph, dict[str, Any]]:
        plain = self._plain
        if computes_floats_from_sizes(graph):
            # The optimiser divides in another way by a scalar that it can see, and a size may hang on that.
            plain = plain - {name for name, value in self._constants.items() if value.size == 1}
        graph = _with_plain_values(graph, plain)
        handles = {name for name, node in graph.nodes.items() if node.op == "VarHandleOp"}
        values = Values(
            {name: each for name, each in self._constants.items() if name not in handles}, self._made
        )
        graph = fold(graph, values, self._source.library)
        fed = (name for name, node in graph.nodes.items() if node.op == "Placeholder")
        held = {name: values[name].use_on(self.device) for name in fed if name in values}
        with tf.device(self.device):
            kept = {
                name: self._constants[name].use_on(self.device) for name in handles & self._constants.keys()
            }
            held |= _rebuilt(graph, kept)
        for value in [*self._constants.values(), *self._made.values()]:
            value.release()
        return graph, held


@contextmanager
def _folding() -> Iterator[None]:
    with building(), tf.init_scope(), tf.device(None), tf.device("CPU:0"):
        yield


def _read(source: Source, graph: Graph) -> dict[str, Stored]:
    if not source.owner:
        return read_stored(source, graph.nodes.values())
    return {
        name: tf.identity(variable)
        for name in only_read(graph)
        if isinstance(variable := source.captures.get(name), tf.Variable)
    }


def _read_again(source: Source, graph: Graph, name: str) -> tf.Tensor:
    """Folding has used it up, and another graph folds it otherwise."""
    return (
        tf.identity(source.captures[name]) if source.owner else read_stored(source, [graph.nodes[name]])[name]
    )


@building()
def for_saving(source: Source, graph: Graph) -> tuple[tf.Module, LoadedGraph]:
    """Unfolded. Whatever saves a function that calls the graph must also hold the module."""
    module, graph = tf.Module(), with_gpu_forms(graph, source.graph, source.library)
    if source.owner:
        held, module.held = source.captures, _live_trackables(source)
    else:
        stored = read_stored(source, graph.nodes.values())
        graph = _with_plain_values(graph, _assets_among(stored))
        held = _rebuilt(graph, stored)
        module.held = list(held.values())
    if (for_cpu := with_plain_groups(graph)) is not graph:
        graph = by_device(for_cpu, graph, held)
    return module, LoadedGraph(source, with_own_gradients(graph, source, for_saving=True), held)


def _assets_among(stored: Mapping[str, Stored]) -> set[str]:
    return {name for name, value in stored.items() if isinstance(value, AnyPath)}


def _with_plain_values(graph: Graph, wanted: Container[str]) -> Graph:
    """Turns those of the wanted variables that are only read into Placeholders."""
    graph = with_resource_variables(graph)
    plain = {name: reads for name, reads in only_read(graph).items() if name in wanted}
    nodes = [make_node(name, "Placeholder", dtype=graph.nodes[name].attr("dtype")) for name in plain]
    nodes += [_as_identity(read) for reads in plain.values() for read in reads]
    return edited(graph, nodes)


def _as_identity(read: Node) -> Node:
    return replace(
        make_node(read.name, "Identity", read.inputs, T=read.attr("dtype")), controls=read.controls
    )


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
        if isinstance(value, AnyPath):
            return tf.saved_model.Asset(str(value))
        return tf.Variable(value, dtype=node.attr("dtype"), name=node.name)

    nodes = [graph.nodes[name] for name in stored if name in graph.nodes]
    distinct = {identity_of(node): node for node in nodes}
    made = {identity: rebuild(node, stored[node.name]) for identity, node in distinct.items()}
    return {node.name: made[identity_of(node)] for node in nodes}
