"""What a SavedModel's variables and tables hold once it is loaded."""

import os
from collections import deque
from collections.abc import Container, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import tensorflow as tf
from tensorboard.compat.proto.meta_graph_pb2 import AssetFileDef
from tensorboard.compat.proto.trackable_object_graph_pb2 import TrackableObjectGraph

from jupyter_varshape.bridge import private
from jupyter_varshape.bridge.failures import cause_of, explained
from jupyter_varshape.bridge.session import session_of
from jupyter_varshape.errors import ModelError
from jupyter_varshape.formats.objects import bound_objects
from jupyter_varshape.formats.reading import is_lfs_pointer
from jupyter_varshape.formats.source import Source
from jupyter_varshape.graph.emit import emit
from jupyter_varshape.graph.inline import parse_ref
from jupyter_varshape.graph.nodes import Node, make_node
from jupyter_varshape.paths import AnyPath
from jupyter_varshape.runtime.shapes import fits
from jupyter_varshape.runtime.state import REFERENCE_VARIABLES
from jupyter_varshape.runtime.tables import TABLE_OPS, Contents, contents_of, lasting

Stored: TypeAlias = tf.Tensor | Contents | AnyPath  # a variable's value, a table's, or an asset's file
_VARIABLES = REFERENCE_VARIABLES | {"VarHandleOp"}
_INDEX = "variables/variables.index"
_COPY_AGAIN = "Copy the whole SavedModel folder again, or save the model again."


def read_stored(source: Source, nodes: Iterable[Node]) -> dict[str, Stored]:
    """By name, for those of the nodes that stand for something stored."""
    by_name = {node.name: node for node in nodes}
    holders = [node for node in by_name.values() if node.op in _VARIABLES | TABLE_OPS]
    if source.meta_graph is None or source.version is None:
        return _frozen_tables(source, holders)
    with source.version.reading_weights():
        return _read_saved(source, source.version.file.parent, holders, by_name)


def _read_saved(
    source: Source, folder: AnyPath, holders: list[Node], used: Container[str]
) -> dict[str, Stored]:
    meta, checkpoint = source.meta_graph, folder / "variables" / "variables"
    assets = _assets(meta, folder)
    stored: dict[str, Stored] = {name: file for name, file in assets.items() if name in used}
    has_weights = (folder / _INDEX).is_file()
    try:
        if holders and has_weights and meta.HasField("object_graph_def"):
            stored |= _read_checkpoint(meta, checkpoint, {node.name for node in holders})
        if rest := [node for node in holders if node.name not in stored]:
            stored |= _run_loading(source, checkpoint if has_weights else None, rest, assets)
    except (tf.errors.OpError, ValueError, LookupError, RuntimeError) as error:
        if "Op type not registered" in str(error):
            raise explained(error, "load the model", _COPY_AGAIN) from None
        _require(assets.values())
        raise ModelError(_why_not_loaded(error, checkpoint, bool(meta.saver_def.restore_op_name))) from None
    for node in holders:
        if node.op == "VarHandleOp" and tf.is_tensor(value := stored.get(node.name)):
            _require_fit(node, value)
    _require(file for file in stored.values() if isinstance(file, AnyPath))
    return stored


def _frozen_tables(source: Source, holders: list[Node]) -> dict[str, Stored]:
    """Freezing leaves a graph its tables, and the ops that fill them."""
    for node in holders:
        if node.op in _VARIABLES:
            raise ModelError(
                f"The weights are missing: the graph is not frozen, and {node.name!r} has no value. "
                "Give the SavedModel that it came from, or freeze it. Sizes and tables need no weights."
            )
    names = {node.name for node in holders}
    steps = [
        name
        for name, proto in source.library.protos.items()
        if proto.op.startswith(("InitializeTable", "LookupTableImport")) and names & set(proto.input[:1])
    ]
    try:
        return _run_steps(source, steps, {}, holders) if holders else {}
    except (tf.errors.OpError, ValueError) as error:
        mend = "Give the SavedModel that it came from, or freeze it with its table initialisers."
        raise explained(error, "fill the graph's tables", mend) from None


def _why_not_loaded(error: Exception, checkpoint: AnyPath, needs_weights: bool) -> str:
    folder = checkpoint.parent.parent
    if needs_weights and not (folder / _INDEX).is_file():
        return (
            f"The weights are missing: there is no {checkpoint}.index. {_COPY_AGAIN} "
            "Sizes and tables need no weights."
        )
    for file in checkpoint.parent.glob("variables.*"):
        with suppress(OSError):
            if is_lfs_pointer(file):
                return f"{file} is a Git LFS pointer. Fetch the weights with `git lfs pull`."
    if "[" in str(folder) and "matching files" in str(error):
        return f"TensorFlow takes the brackets in {folder} for a pattern. Rename the folder."
    return f"The weights or assets in {folder} are incomplete or damaged ({cause_of(error)}). {_COPY_AGAIN}"


def _read_checkpoint(meta: Any, checkpoint: AnyPath, wanted: set[str]) -> dict[str, Stored]:
    """By object, as tf.saved_model.load does. The restore op of some Keras 3 models misses variables."""
    objects = meta.object_graph_def
    bound = bound_objects(meta).items()
    numbers = {
        name: each for name, each in bound if name in wanted and objects.nodes[each].HasField("variable")
    }
    reader = tf.compat.v1.train.NewCheckpointReader(str(checkpoint))
    saved = TrackableObjectGraph.FromString(reader.get_tensor("_CHECKPOINTABLE_OBJECT_GRAPH")).nodes
    matches = _matches(objects.nodes, saved)
    keys = {
        name: attribute.checkpoint_key
        for name, number in numbers.items()
        if number in matches
        for attribute in saved[matches[number]].attributes
        if attribute.name == "VARIABLE_VALUE"
    }
    dtypes = reader.get_variable_to_dtype_map()

    def restored(key: str) -> tf.Tensor:
        # The reader's own way leads through NumPy, and so through a copy.
        given = {"tensor_names": [key], "shape_and_slices": [""], "dtypes": [dtypes[key]]}
        return tf.raw_ops.RestoreV2(prefix=str(checkpoint), **given)[0]

    return {name: restored(key) for name, key in keys.items()}


def _matches(objects: Any, saved: Any) -> dict[int, int]:
    """The checkpoint's number for each object: another, if a later checkpoint was put in its place."""
    matches, pending = {0: 0}, deque([0])
    while pending:
        number = pending.popleft()
        by_name = {child.local_name: child.node_id for child in saved[matches[number]].children}
        for child in objects[number].children:
            if child.node_id not in matches and child.local_name in by_name:
                matches[child.node_id] = by_name[child.local_name]
                pending.append(child.node_id)
    return matches


def _require_fit(variable: Node, value: tf.Tensor) -> None:
    dtype, shape, found = variable.attr("dtype"), variable.attr("shape"), value.dtype.name
    if found != dtype or not fits((tuple(value.shape),), (shape,)):
        raise ModelError(
            f"The weights belong to another model: {variable.name} is {dtype} {shape} in the graph, and "
            f"{found} {value.shape} in the variables folder. {_COPY_AGAIN}"
        )


def _run_loading(
    source: Source, checkpoint: AnyPath | None, holders: list[Node], assets: dict[str, AnyPath]
) -> dict[str, Stored]:
    """Runs the restore op and the initialisers, as TensorFlow Serving does."""
    saver, files, steps = source.meta_graph.saver_def, dict(assets), _initialisers(source.meta_graph)
    if checkpoint and saver.restore_op_name:
        files[parse_ref(saver.filename_tensor_name)[0]] = checkpoint
        steps.insert(0, parse_ref(saver.restore_op_name)[0])
    return _run_steps(source, steps, files, holders)


def _run_steps(
    source: Source, steps: list[str], files: dict[str, AnyPath], holders: list[Node]
) -> dict[str, Stored]:
    """What the holders hold after the steps. `files` are fed to the nodes of those names."""
    fed = {name: make_node(name, "Placeholder", dtype="string", shape=()) for name in files}
    outer = {node.name: node for node in holders if node.name in source.library.protos}
    # A table that a function makes, as in a TensorFlow 1 model saved again, is found by its shared name.
    inner = {
        node.name: replace(node, name=f"{node.name}/held", controls=())
        for node in holders
        if node.name not in outer and node.attr("shared_name") and not node.inputs
    }
    loading = source.library.flatten(fed, {}, [*steps, *outer])
    nodes = {node.name: lasting(node) for node in [*loading.nodes.values(), *inner.values()]}
    with session_of(emit(replace(loading, nodes=nodes), source.library)) as session:
        for step in steps:
            session.run(step, {f"{name}:0": os.fsencode(str(file)) for name, file in files.items()})
        return _fetch(session, outer | inner, list(files.values()))


def _fetch(session: Any, holders: dict[str, Node], assets: list[AnyPath]) -> dict[str, Stored]:
    def read(node: Node) -> tf.Tensor:
        tensor = session.graph.get_tensor_by_name(f"{node.name}:0")
        if node.op == "VarHandleOp":
            return tf.raw_ops.ReadVariableOp(resource=tensor, dtype=tensor.op.get_attr("dtype"))
        return tensor

    files = {os.fsencode(str(file)): file for file in assets}
    reads = {name: read(node) for name, node in holders.items() if node.op in _VARIABLES}
    stored: dict[str, Stored] = {
        name: contents_of(node, session) for name, node in holders.items() if name not in reads
    }
    values = session.run(reads)
    session.close()  # which frees its copy of the weights, before the next is made
    for name, tensor in reads.items():
        value = values.pop(name)
        # TensorFlow 2 keeps an asset's path in a variable.
        is_asset = isinstance(value, bytes) and value in files
        with private.eager_mode():
            stored[name] = files[value] if is_asset else tf.constant(value, tensor.dtype.base_dtype)
    return stored


def _initialisers(meta: Any) -> list[str]:
    key = "__saved_model_init_op"
    if key in meta.signature_def:
        return [parse_ref(meta.signature_def[key].outputs[key].name)[0]]
    for key in "saved_model_main_op", "legacy_init_op", "table_initializer":
        if key in meta.collection_def:
            return [parse_ref(name)[0] for name in meta.collection_def[key].node_list.value]
    return []


def _assets(meta: Any, folder: AnyPath) -> dict[str, AnyPath]:
    described = list(meta.asset_file_def)
    if not described and "saved_model_assets" in meta.collection_def:
        packed = meta.collection_def["saved_model_assets"].any_list.value
        described = [AssetFileDef.FromString(each.value) for each in packed]
    for asset in described:
        if (name := Path(asset.filename)).is_absolute() or ".." in name.parts:
            raise ModelError(f"The asset {asset.filename!r} lies outside the model's folder. Save it again.")
    return {parse_ref(asset.tensor_info.name)[0]: folder / "assets" / asset.filename for asset in described}


def _require(assets: Iterable[AnyPath]) -> None:
    for file in assets:
        if not file.exists():
            raise ModelError(f"The model's asset {file} is missing. {_COPY_AGAIN}") from None
