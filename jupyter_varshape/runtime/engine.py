"""A program on its device, and the concrete functions that are traced round it."""

import inspect
import keyword
import re
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from jupyter_varshape.bridge import private
from jupyter_varshape.bridge.failures import cause_of, explained
from jupyter_varshape.errors import InputError, ModelError, not_among
from jupyter_varshape.formats.source import Source
from jupyter_varshape.graph.nodes import Graph
from jupyter_varshape.runtime import plain
from jupyter_varshape.runtime.program import for_inference
from jupyter_varshape.runtime.shapes import Shapes, shapes_text

_AUTOTUNED = frozenset(["Conv2D", "Conv3D", "Conv2DBackpropInput", "Conv3DBackpropInputV2"])


class Engine:
    """All that a resolver needs of TensorFlow."""

    def __init__(self, source: Source, graph: Graph, device: str | None, jit: bool) -> None:
        self.device, self.jit = _device(device), jit
        self.dtypes = {key: tf.as_dtype(graph.dtype((name, 0))) for key, name in graph.inputs.items()}
        with tf.init_scope(), tf.device(self.device):
            self.program = for_inference(source, graph)
        tunes = self.device.startswith("GPU") and any(node.op in _AUTOTUNED for node in graph.all_nodes())
        # What each new shape must wait for.
        self.compiler = "XLA" if jit else "cuDNN autotune" if tunes else ""

    def tensors(self, inputs: Mapping[str, Any]) -> list[tf.Tensor]:
        if inputs.keys() != self.dtypes.keys():
            raise InputError(f"The model takes {list(self.dtypes)}, and was given {list(inputs)}.")
        try:
            return [tf.convert_to_tensor(inputs[key], dtype) for key, dtype in self.dtypes.items()]
        except (TypeError, ValueError) as error:
            wanted = ", ".join(f"{key} as {dtype.name}" for key, dtype in self.dtypes.items())
            raise InputError(f"{cause_of(error)}. Give {wanted}.") from None

    @staticmethod
    def shapes_of(tensors: list[tf.Tensor]) -> Shapes:
        return tuple(map(private.shape_tuple, tensors))

    @staticmethod
    def is_tracing() -> bool:
        return not tf.executing_eagerly()

    def zeros(self, shapes: Sequence[Any]) -> list[tf.Tensor]:
        return list(map(tf.zeros, shapes, self.dtypes.values()))

    def inline(self, tensors: list[tf.Tensor]) -> dict[str, tf.Tensor]:
        """For use inside a tf.function."""
        with tf.device(self.device):
            return self.program(dict(zip(self.dtypes, tensors, strict=True)))

    def trace(self, shapes: Shapes) -> "Function":
        specs = list(map(tf.TensorSpec, shapes, self.dtypes.values()))

        def model(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
            # A concrete function does not check the shapes that it is called with.
            return self.inline(list(map(tf.ensure_shape, tensors, shapes)))

        model.__signature__ = _signature(list(self.dtypes))  # type: ignore[attr-defined]
        function = tf.function(model, autograph=False, jit_compile=self.jit)
        with tf.init_scope(), tf.device(None):
            concrete = function.get_concrete_function(*specs)
        private.detach_traces(function)
        return Function(concrete, self)

    def ready_for_new_shapes(self, function: "Function", shapes: Shapes) -> None:
        """For a function that will seldom see a shape again."""
        if self.device.startswith("CPU") and not self.jit and plain.suits(self.program.graph):
            specs = list(map(tf.TensorSpec, shapes, self.dtypes.values()))
            function.plain = plain.PlainCall(self.program, specs, f"/device:{self.device}")


class Function:
    def __init__(self, concrete: private.Concrete, engine: Engine) -> None:
        self.concrete = concrete
        concrete.program = engine.program  # which owns the variables and tables, should the model go first
        self._device, self._inputs = engine.device, list(engine.dtypes)
        self._outputs = sorted(engine.program.graph.outputs)
        self._direct = private.direct_call(concrete, f"/device:{engine.device}")
        self.plain: plain.PlainCall | None = None

    def __call__(self, tensors: list[tf.Tensor]) -> dict[str, tf.Tensor]:
        try:
            if private.is_plainly_eager():
                call = self.plain if self.plain and plain.is_small(tensors) else self._direct
                return dict(zip(self._outputs, call(tensors), strict=True))
            with tf.device(self._device):
                return dict(self.concrete(*tensors))
        except tf.errors.OpError as error:
            given = shapes_text(self._inputs, Engine.shapes_of(tensors))
            mend = "Check the sizes and the values of the inputs."
            raise explained(error, f"run {given}", mend) from error


def _device(wanted: str | None) -> str:
    present = [device.name.removeprefix("/device:") for device in tf.config.list_logical_devices()]
    if wanted is None:
        return "GPU:0" if "GPU:0" in present else "CPU:0"
    if wanted not in present:
        raise ModelError(not_among("device", wanted, present))
    return wanted


def _signature(keys: list[str]) -> inspect.Signature:
    """The inputs' names, as far as Python allows them."""
    names: list[str] = []
    for key in keys:
        name = re.sub(r"\W", "_", key, flags=re.ASCII)
        name = name if name[:1].isalpha() else f"input_{name}"
        while keyword.iskeyword(name) or name in names:
            name += "_"
        names.append(name)
    return inspect.Signature(
        [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names]
    )
