"""One concrete function round a loaded graph, and the cheapest way to call it."""

import inspect
import keyword
import re
from functools import cached_property

import tensorflow as tf

from jupyter_varshape.bridge import private
from jupyter_varshape.bridge.failures import explained
from jupyter_varshape.runtime import without_onednn
from jupyter_varshape.runtime.loaded import LoadedGraph
from jupyter_varshape.runtime.shapes import Shapes, shapes_text


class Executable:
    """`for_new_shapes` says that it will seldom see a shape again."""

    def __init__(self, loaded: LoadedGraph, shapes: Shapes, jit: bool, for_new_shapes: bool) -> None:
        self._loaded, self._outputs, self._jit = loaded, sorted(loaded.graph.outputs), jit
        self._specs = list(map(tf.TensorSpec, shapes, loaded.dtypes.values()))
        self._fastest = _traced(loaded, self._specs, jit)
        self._runs_apart = not str(loaded.device).startswith("CPU")
        self._direct = private.direct_call(self._fastest, f"/device:{loaded.device}")
        suits = for_new_shapes and not jit and without_onednn.suits(loaded)
        self.without_onednn = without_onednn.PlainCall(loaded) if suits else None

    @cached_property
    def concrete(self) -> private.Concrete:
        """With the gradients that the model has in plain TensorFlow."""
        loaded = self._loaded.differentiable
        return self._fastest if loaded is self._loaded else _traced(loaded, self._specs, self._jit)

    def __call__(self, tensors: list[tf.Tensor]) -> dict[str, tf.Tensor]:
        """Returns when the device has done the work, so that it can be timed."""
        try:
            if private.is_plainly_eager():
                call = self._direct
                if self.without_onednn and without_onednn.is_small(tensors):
                    call = self.without_onednn
                outputs = dict(zip(self._outputs, call(tensors), strict=True))
            else:
                with tf.device(self._loaded.device):
                    outputs = dict((self.concrete if private.is_recording() else self._fastest)(*tensors))
            if self._runs_apart:
                with tf.device(self._loaded.device):
                    tf.raw_ops.SyncDevice()
            return outputs
        except tf.errors.OpError as error:
            given = shapes_text(list(self._loaded.dtypes), tuple(map(private.shape_tuple, tensors)))
            mend = "Check the sizes and the values of the inputs."
            raise explained(error, f"run {given}", mend) from error


def _traced(loaded: LoadedGraph, specs: list[tf.TensorSpec], jit: bool) -> private.Concrete:
    def model(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        # A concrete function does not check the shapes that it is called with.
        checked = [tf.ensure_shape(tensor, spec.shape) for tensor, spec in zip(tensors, specs, strict=True)]
        return loaded(dict(zip(loaded.dtypes, checked, strict=True)))

    model.__signature__ = _signature(list(loaded.dtypes))  # type: ignore[attr-defined]
    function = tf.function(model, autograph=False, jit_compile=jit)
    with tf.init_scope(), tf.device(None):
        concrete = function.get_concrete_function(*specs)
    private.detach_traces(function)
    concrete.loaded = loaded  # which owns the variables and tables, should the model go first
    return concrete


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
