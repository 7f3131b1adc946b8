"""A graph together with its weights, as a function of tensors."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import tensorflow as tf

from jupyter_varshape.bridge import private
from jupyter_varshape.bridge.failures import building, cause_of
from jupyter_varshape.errors import InputError
from jupyter_varshape.formats.source import Source
from jupyter_varshape.graph.nodes import Graph, constant
from jupyter_varshape.graph.tracing import add_ops
from jupyter_varshape.rewrite.gradients import note_imported
from jupyter_varshape.rules.tensor import is_small
from jupyter_varshape.runtime.shapes import Shapes
from jupyter_varshape.runtime.tables import LookupTable


class LoadedGraph:
    """Call it with a dict of tensors, inside a tf.function or not. Calls share one copy of the weights."""

    def __init__(
        self,
        source: Source,
        graph: Graph,
        held: Mapping[str, Any],
        device: str | None = None,
        for_gradients: Callable[[], LoadedGraph] | None = None,
    ) -> None:
        """`held` has the tensor, variable, table or asset that each of some nodes stands for.

        `for_gradients` loads the graph in another form, if this one would not have the right gradients.
        """
        self.graph, self.device, self._for_gradients = graph, device, for_gradients
        self.dtypes = {key: tf.as_dtype(graph.dtype((name, 0))) for key, name in graph.inputs.items()}
        self._held = {name: each for name, each in held.items() if name in graph.nodes}
        self._source = source  # which keeps a live model alive
        shapes = [graph.nodes[name].attr("shape") for name in graph.inputs.values()]
        self._specs = list(map(tf.TensorSpec, shapes, self.dtypes.values()))
        # TensorFlow's optimiser rounds h / 1.1 one way if it knows h, and another if it does not.
        self._hides_sizes = device is not None and computes_floats_from_sizes(graph)
        self.traced_for = _as_saved(source, graph, self._specs) if self._hides_sizes else self._specs
        self._declared = self._function(self.traced_for)
        self._shapeless: Any = None

    @property
    def differentiable(self) -> LoadedGraph:
        return self._other_form or self

    @cached_property
    def _other_form(self) -> LoadedGraph | None:
        return self._for_gradients() if self._for_gradients else None

    def part(self, graph: Graph) -> LoadedGraph:
        """A piece of this graph, which is folded already, on the same weights."""
        return LoadedGraph(self._source, graph, self._held, self.device)

    def described(self) -> Graph:
        """The graph with what a walk needs: its weights' shapes, and the values of small folded tensors."""
        nodes = dict(self.graph.nodes)
        for name, held in self._held.items():
            if isinstance(held, tf.Tensor) and held.dtype.is_numeric and is_small(tuple(held.shape)):
                nodes[name] = constant(name, np.asarray(held))
            elif isinstance(held, tf.Tensor | tf.Variable) and nodes[name].op != "Const":
                nodes[name] = nodes[name].changed(shape=tuple(held.shape))
        return replace(self.graph, nodes=nodes)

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

    def add_ops(self, graph: Graph, *tensors: tf.Tensor) -> list[tf.Tensor]:
        """Puts this graph, or a rewrite of it, into the function that is being traced."""
        fed = dict(zip(graph.inputs.values(), tensors, strict=True))
        outputs = add_ops(
            graph, self._source.library, fed | {name: _tensor_of(each) for name, each in self._held.items()}
        )
        note_imported(graph)
        return outputs

    def _function(self, specs: list[tf.TensorSpec]) -> Any:
        with building(), tf.init_scope(), tf.device(None):
            function = tf.compat.v1.wrap_function(partial(self.add_ops, self.graph), specs)
            if not self._hides_sizes:
                return function
            apart = tf.function(
                lambda *xs: function(*xs), autograph=False, experimental_attributes={"_noinline": True}
            )
            return apart.get_concrete_function(*specs)


def computes_floats_from_sizes(graph: Graph) -> bool:
    nodes = list(graph.all_nodes())
    casts = (node for node in nodes if node.op == "Cast" and node.attr("SrcT") in ("int32", "int64"))
    return any(node.op in ("Shape", "ShapeN", "Size") for node in nodes) and any(
        "float" in node.attr("DstT") for node in casts
    )


def _as_saved(source: Source, graph: Graph, specs: list[tf.TensorSpec]) -> list[tf.TensorSpec]:
    """As open as the saved signature has them, where the spec is narrower."""
    saved = {name: source.graph.nodes[name].attr("shape") for name in source.graph.inputs.values()}
    return [
        spec.most_specific_common_supertype([tf.TensorSpec(saved.get(name, spec.shape), spec.dtype)])
        for name, spec in zip(graph.inputs.values(), specs, strict=True)
    ]


def _tensor_of(held: Any) -> tf.Tensor:
    if isinstance(held, tf.Variable):
        tf.compat.v1.get_default_graph().watch_variable(held)
        return held.handle
    if isinstance(held, tf.saved_model.Asset):
        return held.asset_path
    return held.resource_handle if isinstance(held, LookupTable) else held
