"""`model.export`: the signature, and getting it safely onto the disk."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import tensorflow as tf

from jupyter_varshape.bridge.failures import cause_of
from jupyter_varshape.bridge.interrupts import uninterrupted
from jupyter_varshape.data.arguments import require_flag
from jupyter_varshape.data.sources import PathLike
from jupyter_varshape.errors import InputError, ModelError
from jupyter_varshape.export.replacing import replacing
from jupyter_varshape.export.serving import add_signature
from jupyter_varshape.pipeline.pipeline import Pipeline
from jupyter_varshape.runtime.weights import for_saving


def export(pipeline: Pipeline, path: PathLike, overwrite: bool) -> None:
    source, graph = pipeline.resolver.source, pipeline.resolver.graph
    require_flag("overwrite", overwrite)
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise InputError(f"{path!r} is not a path. Name the folder to export to.")
    try:
        with (
            replacing(
                Path(path), overwrite, source.path if isinstance(source.path, Path) else None
            ) as folder,
            uninterrupted(),
            _quiet(),
        ):
            module, program = for_saving(source, graph)
            signature = add_signature(module, pipeline.for_export(program))
            tf.saved_model.save(module, str(folder), signatures=signature)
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
