"""Keras files, each loaded by the Keras that wrote it, and without running code that it names."""

import json
import re
import zipfile
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import h5py  # type: ignore[import-untyped]
import tensorflow as tf

from jupyter_varshape.bridge import private
from jupyter_varshape.bridge.live import first_line
from jupyter_varshape.errors import ModelError
from jupyter_varshape.paths import AnyPath

_LAYER_MODULES = re.compile(
    r"builtins|(tf_)?keras(\.src)?"
    r"(\.(layers|models|engine|activations|initializers|regularizers|constraints|mixed_precision|applications)\b.*)?"
)
_OUTWARD_OPS = re.compile(
    r"\b(io|raw_ops|summary|debugging)\.|print|file|py_func|numpy_function", re.IGNORECASE
)


def load_keras(path: AnyPath) -> Any:
    """Onto the CPU, from where the weights go to the model's device."""
    with TemporaryDirectory() as scratch:
        file = path if isinstance(path, Path) else Path(scratch, path.name)
        try:
            if file is not path:
                file.write_bytes(path.read_bytes())
            version, config = _header(file)
        except (OSError, LookupError, ValueError, RecursionError, zipfile.BadZipFile) as error:
            raise ModelError(
                f"{path} is cut short or not a Keras file: {first_line(error)} Copy or save it again."
            ) from None
        if config is None:
            raise ModelError(
                f"{path} has weights but no model. Build the model, call its load_weights, and give it "
                "in the place of the path."
            )
        is_old = version.startswith(("1.", "2."))
        package = "tf_keras" if is_old else "keras"
        by_hand = (
            f"load it yourself, with {package}.models.load_model, and give the model in the place of the path"
        )
        # Keras 3 has a safe mode for its own format only.
        if (is_old or h5py.is_hdf5(file)) and (code := next(_code_in(config), None)):
            raise ModelError(f"{path} has {code}, so loading it would run code. If you trust it, {by_hand}.")
        keras = _keras_2(path) if is_old else import_module("keras")
        try:
            with tf.device("CPU:0"):
                return keras.models.load_model(str(file), compile=False, safe_mode=True)
        except Exception as error:
            raise ModelError(
                f"Keras cannot load {path} in safe mode: {first_line(error)} If the file is whole and has "
                f"custom layers, {by_hand}."
            ) from None


def _keras_2(path: AnyPath) -> Any:
    try:
        import tf_keras  # type: ignore[import-untyped]
    except ImportError as error:
        raise ModelError(
            f"{path} was saved by Keras 2, and tf-keras, which reads it, cannot be imported ({error}). "
            "Install it with `pip install 'jupyter_varshape[keras2]'`."
        ) from None
    return tf_keras


def _header(file: Path) -> tuple[str, Any]:
    """The version of Keras and the model's configuration. Up to Keras 2.12, a .keras file was HDF5."""
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            metadata, config = (json.loads(archive.read(name)) for name in ("metadata.json", "config.json"))
        return str(metadata["keras_version"]), config | {"compile_config": None}
    with h5py.File(file, "r") as opened:
        version, config = opened.attrs.get("keras_version", "2."), opened.attrs.get("model_config")
    return version.decode() if isinstance(version, bytes) else str(version), config and json.loads(config)


def _code_in(config: Any) -> Iterator[str]:
    """Whatever would have Keras call something other than a layer or an op on tensors."""
    pending = [config]
    while pending:
        if isinstance(item := pending.pop(), list):
            pending += item
        elif isinstance(item, dict):
            pending += item.values()
            kind, module, settings = str(item.get("class_name")), item.get("module"), item.get("config")
            settings = settings if isinstance(settings, dict) else {}
            if kind.rpartition(">")[2] in ("Lambda", "__lambda__") or "function_type" in settings:
                yield f"a Lambda layer, {settings.get('name')!r}"
            elif module and not _LAYER_MODULES.fullmatch(str(module)):
                yield f"an object of the module {module!r}"
            elif isinstance(function := settings.get("function"), str) and not _is_tensor_op(function):
                yield f"a layer that calls {function!r}"
            elif settings.get("cls_symbol", "RaggedTensor") not in ("RaggedTensor", "sparse.SparseTensor"):
                yield f"a layer that calls a method of {settings['cls_symbol']!r}"


def _is_tensor_op(name: str) -> bool:
    return private.is_tensor_op(name) and not _OUTWARD_OPS.search(name)
