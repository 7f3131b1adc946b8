"""The requests that TensorFlow Serving runs when it loads an export."""

import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf.wrappers_pb2 import BytesValue
from PIL import Image

from jupyter_varshape.bridge.failures import cause_of
from jupyter_varshape.errors import InputError
from jupyter_varshape.export.extra_assets import EXTRA_ASSETS, WARM_UP_FILE
from jupyter_varshape.export.fused import SIZE_SUFFIX, is_fused
from jupyter_varshape.pipeline.pipeline import Pipeline

Shapes = Mapping[str, tuple[int, ...]]

_MOST_REQUESTS = 1000  # Serving refuses more
_SIGNATURE = tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY


def warm_up_shapes(pipeline: Pipeline, sizes: object) -> list[Shapes]:
    analysis = pipeline.analysis
    listed: list[Any] = list(sizes) if isinstance(sizes, Iterable) else [sizes]
    if len(listed) > _MOST_REQUESTS or not all(isinstance(each, Mapping) for each in listed):
        raise InputError(
            f'warm_up must be a list of at most {_MOST_REQUESTS:,} sizes, such as [{{"H": 256, "W": 256}}].'
        )
    given = map(analysis.accepted.read, listed)
    if pipeline.options.on_mismatch == "error" and not is_fused(pipeline):
        return [analysis.shapes_to_run(each) for each in given]
    # This export also takes sizes that the model does not.
    shapes = (analysis.input_shapes(analysis.accepted.complete(each)) for each in given)
    return [{name: shape or () for name, shape in each.items()} for each in shapes]


def write_warm_up(export: Path, pipeline: Pipeline, requests: list[Shapes]) -> None:
    """Each is run first, as Serving would run it, because one that fails keeps the model from loading."""
    (folder := export / EXTRA_ASSETS).mkdir()
    # The working directory's own path may hold characters that TensorFlow takes for a pattern.
    nearby = export.relative_to(Path.cwd()) if export.is_relative_to(Path.cwd()) else export
    with (
        tf.compat.v1.Session(graph=tf.Graph()) as session,
        tf.io.TFRecordWriter(str(folder / WARM_UP_FILE)) as file,
    ):
        signature = tf.compat.v1.saved_model.load(session, ["serve"], str(nearby)).signature_def[_SIGNATURE]
        for shapes in requests:
            given = _raw_images(pipeline, shapes, signature) if is_fused(pipeline) else {}
            inputs = {
                name: given[name] if name in given else _zeros(info.dtype, shapes[name])
                for name, info in signature.inputs.items()
            }
            try:
                feeds = {signature.inputs[name].name: tf.make_ndarray(each) for name, each in inputs.items()}
                session.run([info.name for info in signature.outputs.values()], feeds)
            except (tf.errors.OpError, MemoryError) as error:
                raise InputError(
                    f"The export cannot run a warm-up request of zeros for {shapes}: {cause_of(error)}. "
                    "Choose other sizes, or leave out warm_up."
                ) from error
            file.write(_prediction_log(inputs))


def _raw_images(pipeline: Pipeline, shapes: Shapes, signature: Any) -> dict[str, Any]:
    name, port = pipeline.inputs.require_image("Preprocessing")
    shape, info = shapes[name], signature.inputs[name]
    (height, width), count = port.image_size(shape), 1 if port.batch_axis is None else shape[port.batch_axis]
    if info.dtype == tf.string:
        Image.new("RGB", (width, height)).save(encoded := io.BytesIO(), "JPEG")
        return {name: tf.make_tensor_proto([encoded.getvalue()] * count)}
    channels = shape[port.roles.index("C")] if "C" in port.roles else 1
    return {
        name: _zeros(info.dtype, (count, height, width, channels)),
        name + SIZE_SUFFIX: tf.make_tensor_proto([[height, width]] * count, tf.int32),
    }


def _zeros(dtype: int, shape: tuple[int, ...]) -> Any:
    """A TensorProto repeats its last value to fill its shape, so a request of any size takes a few bytes."""
    zero = b"" if dtype == tf.string else np.zeros((), tf.as_dtype(dtype).as_numpy_dtype)
    return tf.make_tensor_proto(zero, dtype, shape)


def _prediction_log(inputs: Mapping[str, Any]) -> bytes:
    """By the numbers of its fields, so that exporting does not need tensorflow-serving-api."""
    request = _field(1, _field(3, _SIGNATURE.encode()))  # model_spec.signature_name
    for name, tensor in inputs.items():
        request += _field(2, _field(1, name.encode()) + _field(2, tensor.SerializeToString()))  # inputs[name]
    return _field(6, _field(1, request))  # predict_log.request


def _field(number: int, payload: bytes) -> bytes:
    """A BytesValue is one such field, whose first byte holds the number."""
    return bytes([number << 3 | 2]) + BytesValue(value=payload).SerializeToString()[1:]
