"""A live model's own code, made ready to be traced at other shapes than it was written for."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from jupyter_varshape.bridge.live import _entry, _input_keys, _is_spec, _specs_in
from jupyter_varshape.errors import ModelError


def at_shapes(model: Any, signature: str | None, shapes: Mapping[str, Any]) -> Any:
    function, specs = _entry(model, signature, {})
    if isinstance(function, tf.types.experimental.ConcreteFunction):
        raise ModelError("A concrete function has no code to trace again.")
    code = getattr(function, "python_function", function)

    def call(*tensors: Any) -> Any:
        given = iter(tensors)
        args, kwargs = tf.nest.map_structure(lambda x: next(given) if _is_spec(x) else x, specs)
        if code is function and hasattr(model, "layers"):
            return model.call(*args, training=False)  # calling the model itself would refuse the shapes
        return code(*args, **kwargs)

    pairs = zip(_input_keys(specs), _specs_in(specs), strict=True)
    return tf.function(call, input_signature=[tf.TensorSpec(shapes[key], spec.dtype) for key, spec in pairs])
