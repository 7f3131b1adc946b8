"""The signature of an export: the pipeline, traced with open sizes."""

from typing import Any

import tensorflow as tf

from jupyter_varshape.export.fused import FusedImages
from jupyter_varshape.pipeline.pipeline import Pipeline


def add_signature(module: tf.Module, pipeline: Pipeline) -> Any:
    """Makes `module` callable, and gives the concrete function to save as its signature."""
    specs = {name: tf.TensorSpec(port.lengths, port.dtype) for name, port in pipeline.inputs.items()}
    fused = FusedImages(pipeline, specs) if pipeline.steps else None
    specs = fused.specs if fused else specs

    def serve(*tensors: tf.Tensor) -> Any:
        return (fused or pipeline)(dict(zip(specs, tensors, strict=True)))

    named = [tf.TensorSpec(spec.shape, spec.dtype, name) for name, spec in specs.items()]
    signature = tf.function(serve, input_signature=named, autograph=False)
    module.__call__ = module.serve = (fused and fused.taking_ragged(signature)) or signature
    return signature.get_concrete_function()
