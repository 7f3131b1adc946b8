"""Whatever the user names as a model, read without running any of it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from hashlib import sha256
from os import PathLike
from typing import Any

from google.protobuf.message import DecodeError

from jupyter_varshape.bridge.importing import import_tensorflow
from jupyter_varshape.errors import ModelError, not_among
from jupyter_varshape.formats.frozen import from_graph_def
from jupyter_varshape.formats.saved_model import from_saved_model
from jupyter_varshape.formats.source import Source
from jupyter_varshape.formats.version import SAVED_MODEL_FILES, Version, digest_of
from jupyter_varshape.graph.protos import GraphDef, SavedModel
from jupyter_varshape.graph.values import SavedShape
from jupyter_varshape.paths import AnyPath, RemotePath, locate

_KINDS = "a SavedModel folder, a frozen GraphDef (.pb or .pbtxt) or a Keras file (.keras or .h5)"
_KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")


def read(
    model: Any,
    signature: str | None = None,
    tags: Sequence[str] = (),
    outputs: Sequence[str] = (),
    declared: Mapping[str | None, SavedShape] | None = None,
    dtypes: Sequence[tuple[str, str]] = (),
) -> Source:
    """`declared` has the spec's input shapes, and `dtypes` a call's, for a function yet to be traced."""
    if type(model).__name__ == "GraphDef":
        return from_graph_def(GraphDef.FromString(model.SerializeToString()), None, outputs)
    if not is_path(model):
        return _read_live(model, signature, outputs, declared or {}, dtypes)
    file = _model_file(locate(model))
    if file.suffix.lower() in _KERAS_SUFFIXES:
        import_tensorflow()
        from jupyter_varshape.formats.keras_files import load_keras

        version = Version(file, digest_of([file]))
        source = _read_live(load_keras(file), signature, outputs, declared or {}, dtypes)
        return replace(source, path=file, version=version)
    try:
        content = file.read_bytes()
    except OSError as error:
        raise ModelError(f"{file} cannot be read: {error.strerror}.") from None
    if file.name in SAVED_MODEL_FILES:
        saved = _parse(file, content, SavedModel())
        if not saved.meta_graphs:
            raise ModelError(f"{file} holds no graph: it is empty or cut short. Copy or save it again.")
        source = from_saved_model(saved, file.parent, signature, tags, outputs)
    else:
        graph_def = _parse(file, content, GraphDef())
        if not graph_def.node:
            raise ModelError(f"{file} holds no graph. Give {_KINDS}.")
        source = from_graph_def(graph_def, file, outputs)
    return replace(source, version=Version(file, sha256(content).hexdigest()))


def is_path(model: object) -> bool:
    return isinstance(model, str | PathLike | RemotePath)


def is_current(source: Source, model: Any) -> bool:
    """Whether reading the model again would give `source` again."""
    version = source.version
    return version is None or (_model_file(locate(model)) == version.file and version.is_on_disk())


def _read_live(
    model: Any,
    signature: str | None,
    outputs: Sequence[str],
    declared: Mapping[str | None, SavedShape],
    dtypes: Sequence[tuple[str, str]],
) -> Source:
    import_tensorflow()
    from jupyter_varshape.bridge.live import trace
    from jupyter_varshape.formats.live import from_traced

    return from_traced(trace(model, signature, declared, dtypes), outputs)


def _model_file(path: AnyPath) -> AnyPath:
    if not path.exists():
        hint = ""
        if path.parent.is_dir():
            hint = " " + not_among("entry", path.name, sorted(each.name for each in path.parent.iterdir()))
        raise ModelError(f"{path} does not exist. Give {_KINDS}.{hint}")
    if path.suffix.lower() in (".tflite", ".onnx", ".zip", ".gz", ".tgz", ".pt", ".pth"):
        raise ModelError(f"{path} is a {path.suffix} file, which cannot be read. Give {_KINDS}.")
    if not path.is_dir():
        return path
    versions = sorted((each for each in path.iterdir() if each.name.isdecimal()), key=lambda v: -int(v.name))
    for folder in path, *versions:
        for name in SAVED_MODEL_FILES:
            if (folder / name).is_file():
                return folder / name
    files = sorted(each for each in path.iterdir() if each.suffix in (".pb", *_KERAS_SUFFIXES))
    files = [file for file in files if file.name not in ("fingerprint.pb", "keras_metadata.pb")]
    files = [
        file for file in files if file.suffix in (".pb", ".keras")
    ] or files  # an .h5 may be mere weights
    if len(files) == 1:
        return files[0]
    inside = [*files, *sorted(file.parent for file in path.glob("*/saved_model.pb*"))]
    hint = f" It holds {', '.join(map(str, inside[:8]))}." if inside else ""
    raise ModelError(f"{path} has no saved_model.pb. Give {_KINDS}.{hint}")


def _parse(path: AnyPath, content: bytes, message: Any) -> Any:
    if path.suffix.lower() == ".pbtxt":
        return _parse_text(path, content, message)
    try:
        message.ParseFromString(content)
    except DecodeError:
        if is_lfs_pointer(path):
            raise ModelError(f"{path} is a Git LFS pointer. Fetch the model with `git lfs pull`.") from None
        raise ModelError(f"{path} is cut short, damaged or not a model. Copy or save it again.") from None
    return message


def is_lfs_pointer(path: AnyPath) -> bool:
    with path.open("rb") as file:
        return file.read(24) == b"version https://git-lfs."


def _parse_text(path: AnyPath, content: bytes, message: Any) -> Any:
    from google.protobuf import text_format

    try:
        return text_format.Parse(content.decode("utf-8-sig"), message, allow_unknown_field=True)
    except (text_format.ParseError, UnicodeError, RecursionError) as error:
        raise ModelError(
            f"{path} is cut short or damaged ({str(error)[:100]}). Copy or save it again."
        ) from None
