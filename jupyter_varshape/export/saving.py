"""`model.export`: the signature, and getting it safely onto the disk."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tensorflow as tf

from jupyter_varshape.bridge.failures import cause_of
from jupyter_varshape.bridge.interrupts import uninterrupted
from jupyter_varshape.data.arguments import require_flag
from jupyter_varshape.data.sources import PathLike
from jupyter_varshape.errors import InputError, ModelError
from jupyter_varshape.export.fused import FusedImages
from jupyter_varshape.export.replacing import replacing
from jupyter_varshape.export.serving import Serving, spec_of
from jupyter_varshape.pipeline.feeder import Feeder
from jupyter_varshape.runtime.weights import for_saving


def export(feeder: Feeder, path: PathLike, overwrite: bool, options: Mapping[str, Any]) -> None:
    handling, source, graph = feeder.handling(options), feeder.resolver.source, feeder.resolver.graph
    require_flag("overwrite", overwrite)
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"{path!r} is not a path. Name the folder to export to.")
    if handling.on_mismatch == "pad":
        feeder.warn_of_padding()
    try:
        with (
            replacing(
                Path(path), overwrite, source.path if isinstance(source.path, Path) else None
            ) as folder,
            uninterrupted(),
            _quiet(),
        ):
            module, program = for_saving(source, graph)
            serving = Serving(feeder, program, handling)
            if handling.steps(feeder.contract):
                fused = FusedImages(serving)
                signature = _function(fused, fused.specs)
                module.serve = fused.taking_ragged(signature) or signature
            else:
                specs = {name: spec_of(port) for name, port in feeder.contract.inputs.items()}
                module.serve = signature = _function(serving, specs)
            module.__call__ = module.serve
            tf.saved_model.save(module, str(folder), signatures=signature.get_concrete_function())
    except (OSError, tf.errors.OpError) as error:
        raise ModelError(
            f"The export to {path} failed, and nothing there has changed: {cause_of(error)}. "
            "Check the free space and the rights."
        ) from error


@contextmanager
def _quiet() -> Iterator[None]:
    """TensorFlow would log where it has written, which is the temporary place."""

    def keep(record: logging.LogRecord) -> bool:
        return record.levelno > logging.INFO

    tf.get_logger().addFilter(keep)
    try:
        yield
    finally:
        tf.get_logger().removeFilter(keep)


def _function(compute: Any, specs: dict[str, tf.TensorSpec]) -> Any:
    def serve(*tensors: tf.Tensor) -> Any:
        return compute(dict(zip(specs, tensors, strict=True)))

    named = [tf.TensorSpec(spec.shape, spec.dtype, name) for name, spec in specs.items()]
    return tf.function(serve, input_signature=named, autograph=False)
