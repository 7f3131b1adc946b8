"""`model.export`: the signature, and getting it safely onto the disk."""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import tensorflow as tf

from jupyter_varshape.bridge.failures import cause_of
from jupyter_varshape.bridge.interrupts import uninterrupted
from jupyter_varshape.data.arguments import require_flag
from jupyter_varshape.data.sources import PathLike
from jupyter_varshape.errors import ModelError
from jupyter_varshape.export.extra_assets import copy_extra_assets
from jupyter_varshape.export.replacing import replacing
from jupyter_varshape.export.serving import save_with_signature
from jupyter_varshape.export.together import runs_together
from jupyter_varshape.export.warm_up import warm_up_shapes, write_warm_up
from jupyter_varshape.paths import AnyPath, locate
from jupyter_varshape.pipeline.pipeline import Pipeline
from jupyter_varshape.runtime.weights import for_saving

_OTHER_FORMATS = (".keras", ".h5", ".hdf5", ".tflite", ".onnx")
_PATTERN_CHARACTERS = "[*?" if os.name == "nt" else "[*?\\"


def export(pipeline: Pipeline, path: PathLike, overwrite: bool, warm_up: object) -> None:
    source = pipeline.resolver.source
    graph = pipeline.padded.masked.graph if runs_together(pipeline) else pipeline.resolver.graph
    require_flag("overwrite", overwrite)
    target, requests = _target(path), warm_up_shapes(pipeline, warm_up)
    try:
        with replacing(target, overwrite, source.path) as folder, _quiet():
            with uninterrupted():
                module, program = for_saving(source, graph)
                save_with_signature(module, pipeline.for_export(program), folder)
            if requests:
                write_warm_up(folder, pipeline, requests)
            for left_out in copy_extra_assets(source.path, folder):
                warnings.warn(left_out, stacklevel=3)
    except (OSError, tf.errors.OpError) as error:
        raise ModelError(
            f"The export to {path} failed, and nothing there has changed: {cause_of(error)}. "
            "Check the free space and the rights."
        ) from error


def _target(path: PathLike) -> AnyPath:
    target = locate(path)
    if target.suffix.lower() in _OTHER_FORMATS:
        raise ModelError(
            f"An export is a SavedModel, which is a folder and not a {target.suffix} file. Name a folder. "
            "The converters to TFLite and ONNX start from one."
        )
    for character in (each for each in _PATTERN_CHARACTERS if each in str(path)):
        raise ModelError(
            f"TensorFlow would take the {character} in {path} for part of a pattern, and might not find the "
            "export's weights. Choose a path without it."
        )
    return target


@contextmanager
def _quiet() -> Iterator[None]:
    """TensorFlow would log where it has written, which is the temporary place, and that sessions are old."""

    def keep(record: logging.LogRecord) -> bool:
        return record.levelno > logging.INFO and "is deprecated" not in record.getMessage()

    tf.get_logger().addFilter(keep)
    try:
        yield
    finally:
        tf.get_logger().removeFilter(keep)
