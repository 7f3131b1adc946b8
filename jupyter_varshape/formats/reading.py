"""Whatever the user names as a model, read without running any of it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError

from jupyter_varshape.errors import ModelError, not_among
from jupyter_varshape.formats.frozen import from_graph_def
from jupyter_varshape.formats.saved_model import from_saved_model
from jupyter_varshape.formats.source import Source
from jupyter_varshape.graph.protos import GraphDef, SavedModel
from jupyter_varshape.graph.values import SavedShape

_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
_KINDS = "a SavedModel folder, a frozen GraphDef (.pb or .pbtxt) or a .keras file"


def read(
    model: Any,
    signature: str | None = None,
    tags: Sequence[str] = (),
    outputs: Sequence[str] = (),
    declared: Mapping[str | None, SavedShape] | None = None,
) -> Source:
    """`declared` has the spec's input shapes, for a function that has not been traced yet."""
    if type(model).__name__ == "GraphDef":
        return from_graph_def(GraphDef.FromString(model.SerializeToString()), None, outputs)
    path = _model_file(Path(model).expanduser()) if isinstance(model, str | PathLike) else None
    if path is None or path.suffix.lower() == ".keras":
        from jupyter_varshape.bridge.live import load_keras, trace
        from jupyter_varshape.formats.live import from_traced

        traced = trace(load_keras(path) if path else model, signature, declared or {})
        return replace(from_traced(traced, outputs), path=path)
    if path.name in _MODEL_FILES:
        saved = _parse(path, SavedModel())
        if not saved.meta_graphs:
            raise ModelError(f"{path} holds no graph: it is empty or cut short. Copy or save it again.")
        return from_saved_model(saved, path.parent, signature, tags, outputs)
    graph_def = _parse(path, GraphDef())
    if not graph_def.node:
        raise ModelError(f"{path} holds no graph. Give {_KINDS}.")
    return from_graph_def(graph_def, path, outputs)


def _model_file(path: Path) -> Path:
    if not path.exists():
        hint = ""
        if path.parent.is_dir():
            hint = " " + not_among("entry", path.name, sorted(each.name for each in path.parent.iterdir()))
        raise ModelError(f"{path.absolute()} does not exist. Give {_KINDS}.{hint}")
    if path.suffix.lower() in (".h5", ".hdf5", ".tflite", ".onnx", ".zip", ".gz", ".tgz", ".pt", ".pth"):
        mend = "Load it with Keras and give the model itself" if "h" in path.suffix[:2] else f"Give {_KINDS}"
        raise ModelError(f"{path} is a {path.suffix} file, which cannot be read. {mend}.")
    if not path.is_dir():
        return path.absolute()
    versions = sorted((each for each in path.iterdir() if each.name.isdecimal()), key=lambda v: -int(v.name))
    for folder in path, *versions:
        for name in _MODEL_FILES:
            if (folder / name).is_file():
                return (folder / name).absolute()
    files = sorted(each for pattern in ("*.pb", "*.keras") for each in path.glob(pattern))
    files = [file for file in files if file.name not in ("fingerprint.pb", "keras_metadata.pb")]
    if len(files) == 1:
        return files[0].absolute()
    inside = [*files, *sorted(file.parent for file in path.glob("*/saved_model.pb*"))]
    hint = f" It holds {', '.join(map(str, inside[:8]))}." if inside else ""
    raise ModelError(f"{path} has no saved_model.pb. Give {_KINDS}.{hint}")


def _parse(path: Path, message: Any) -> Any:
    try:
        if path.suffix.lower() == ".pbtxt":
            return _parse_text(path, message)
        message.ParseFromString(path.read_bytes())
    except OSError as error:
        raise ModelError(f"{path} cannot be read: {error.strerror}.") from None
    except DecodeError:
        if is_lfs_pointer(path):
            raise ModelError(f"{path} is a Git LFS pointer. Fetch the model with `git lfs pull`.") from None
        raise ModelError(f"{path} is cut short, damaged or not a model. Copy or save it again.") from None
    return message


def is_lfs_pointer(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(24) == b"version https://git-lfs."


def _parse_text(path: Path, message: Any) -> Any:
    from google.protobuf import text_format

    try:
        return text_format.Parse(path.read_text("utf-8-sig"), message, allow_unknown_field=True)
    except (text_format.ParseError, UnicodeError, RecursionError) as error:
        raise ModelError(
            f"{path} is cut short or damaged ({str(error)[:100]}). Copy or save it again."
        ) from None
