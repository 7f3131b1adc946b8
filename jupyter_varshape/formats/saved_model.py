"""One signature of a SavedModel."""

from collections.abc import Sequence
from typing import Any

from jupyter_varshape.errors import ModelError, not_among
from jupyter_varshape.formats.function_signature import add_signature, functions_of
from jupyter_varshape.formats.source import Source, flat_graph, pick_outputs
from jupyter_varshape.graph.inline import Library, parse_ref
from jupyter_varshape.graph.nodes import Node, make_node
from jupyter_varshape.graph.values import DTYPE_NAMES, shape_of
from jupyter_varshape.paths import AnyPath


def from_saved_model(
    saved: Any, folder: AnyPath, signature: str | None, tags: Sequence[str], outputs: Sequence[str]
) -> Source:
    meta = _meta_graph(saved, tags)
    chosen = _signature(meta, signature)
    library = Library(meta.graph_def, meta.meta_info_def.stripped_op_list.op)
    inputs = {key: _input(key, info, library) for key, info in sorted(chosen.inputs.items())}
    if not chosen.outputs:
        raise ModelError("The signature has no outputs. Choose another with --signature.")
    graph = flat_graph(
        library, inputs, pick_outputs(outputs, {key: info.name for key, info in chosen.outputs.items()})
    )
    return Source(
        folder.parent.name if folder.name.isdecimal() else folder.name, graph, library, folder, meta
    )


def _meta_graph(saved: Any, tags: Sequence[str]) -> Any:
    metas = {",".join(sorted(meta.meta_info_def.tags)): meta for meta in saved.meta_graphs}
    wanted = ",".join(sorted(tags)) or (next(iter(metas)) if len(metas) == 1 else "serve")
    if wanted not in metas:
        raise ModelError(f"{not_among('tag set', wanted, [f'--tags {each}' for each in metas])}")
    return metas[wanted]


def _signature(meta: Any, wanted: str | None) -> Any:
    names = sorted(name for name in meta.signature_def if not name.startswith("__saved_model_"))
    if not names:
        if not (functions := functions_of(meta)):
            raise ModelError(
                "The SavedModel has no signature and no traced function. Save it with `signatures=`."
            )
        if not wanted and "__call__" not in functions and len(functions) > 1:
            raise ModelError(
                f"The model has several functions: {', '.join(functions)}. Choose with --signature."
            )
        names = [wanted or ("__call__" if "__call__" in functions else next(iter(functions)))]
        add_signature(meta, names[0])
    if wanted is None:
        if "serving_default" not in names and len(names) > 1:
            raise ModelError(
                f"The model has several signatures: {', '.join(names)}. Choose with --signature."
            )
        wanted = "serving_default" if "serving_default" in names else names[0]
    if wanted not in names:
        raise ModelError(not_among("signature", wanted, names))
    return meta.signature_def[wanted]


def _input(key: str, info: Any, library: Library) -> tuple[str, Node]:
    if not info.name:
        raise ModelError(
            f"{key!r} is a sparse or ragged tensor. Save a signature that takes its dense parts."
        )
    name, index = parse_ref(info.name)
    proto = library.protos.get(name)
    if proto is None:
        raise ModelError(f"The graph is damaged: it lacks its input {name!r}. Save it again.")
    shape = shape_of(info.tensor_shape) if info.HasField("tensor_shape") else None
    if shape is None and proto.op == "Placeholder" and "shape" in proto.attr:
        shape = shape_of(proto.attr["shape"].shape) or None
    dtype = DTYPE_NAMES.get(info.dtype or proto.attr["dtype"].type, "invalid")
    own_name = name if proto.op.startswith("Placeholder") else f"{name}_fed_{index}"
    return info.name, make_node(own_name, "Placeholder", dtype=dtype, shape=shape)
