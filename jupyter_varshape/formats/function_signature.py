"""A signature made of a saved tf.function, for a SavedModel that has none."""

from itertools import chain, repeat
from typing import Any

import numpy as np

from jupyter_varshape.errors import ModelError, not_among
from jupyter_varshape.formats.objects import bound_objects, leaves
from jupyter_varshape.graph.inline import parse_ref
from jupyter_varshape.graph.nodes import constant
from jupyter_varshape.graph.values import DTYPE_NAMES

_BY_HAND = "Load it with tf.saved_model.load, and give a tf.function that calls it in the place of the path."


def functions_of(meta: Any) -> dict[str, Any]:
    """The root object's tf.functions that have been traced."""
    objects = meta.object_graph_def.nodes
    children = (
        {child.local_name: objects[child.node_id].function for child in objects[0].children}
        if objects
        else {}
    )
    return {name: function for name, function in children.items() if function.concrete_functions}


def add_signature(meta: Any, name: str) -> None:
    """Makes a signature of one of the root's functions, called for inference with its default arguments."""
    functions = functions_of(meta)
    if name not in functions:
        raise ModelError(not_among("signature", name, sorted(functions)))
    traced, arguments = _inference_trace(meta, name, functions[name])
    concrete, signature = meta.object_graph_def.concrete_functions[traced], meta.signature_def[name]
    definition = next(
        each.signature for each in meta.graph_def.library.function if each.signature.name == traced
    )
    call = meta.graph_def.node.add(name="signature_call", op="StatefulPartitionedCall")
    for key, spec, default in arguments:
        node = meta.graph_def.node.add(name=f"signature_{len(call.input)}", op="Placeholder")
        call.input.append(node.name)
        if default is None:
            signature.inputs[key].MergeFrom(
                type(signature.inputs[key])(name=node.name, dtype=spec.dtype, tensor_shape=spec.shape)
            )
        else:
            node.op = "Const"
            node.attr.MergeFrom(constant(node.name, np.array(default, DTYPE_NAMES[spec.dtype])).proto.attr)
    known = {number: node for node, number in bound_objects(meta).items()}
    call.input.extend(known.get(number) or _add_captured(meta, number) for number in concrete.bound_inputs)
    call.attr["f"].func.name = traced
    results = [each for each in leaves(concrete.output_signature) if not each.HasField("none_value")]
    keys = sorted(concrete.output_signature.dict_value.fields)
    if len(results) != len(definition.output_arg):
        raise ModelError(f"{name} gives something other than dense tensors. {_BY_HAND}")
    for place in range(len(results)):
        key = keys[place] if len(keys) == len(results) else f"output_{place}"
        signature.outputs[key].name = f"{call.name}:{place}"


def _inference_trace(meta: Any, name: str, function: Any) -> tuple[str, list[tuple[str, Any, Any]]]:
    """Its name, and for each tensor that it takes a key, a spec, and the number that it has by default."""
    parameters = {
        pair.key: pair.value for pair in function.function_spec.fullargspec.named_tuple_value.values
    }
    names = [each.string_value for each in leaves(parameters["args"])][function.function_spec.is_method :]
    last = [*parameters["defaults"].tuple_value.values, *parameters["defaults"].list_value.values]
    defaults = dict(zip(names[::-1], last[::-1], strict=False)) | dict(
        parameters["kwonlydefaults"].dict_value.fields
    )
    found = {}
    for traced in function.concrete_functions:
        concrete = meta.object_graph_def.concrete_functions[traced]
        positional, named = concrete.canonicalized_input_signature.tuple_value.values
        given = list(zip(chain(names, repeat("")), positional.tuple_value.values, strict=False))
        given += sorted(named.dict_value.fields.items())
        if all(_is_for_inference(key, value, defaults.get(key)) for key, value in given):
            found[traced] = [each for key, value in given for each in _tensors(key, value, defaults.get(key))]
    if len(found) != 1:
        raise ModelError(
            f"The SavedModel has no signature, and its {name} has {len(found)} traces that take dense "
            f"tensors and its default arguments. {_BY_HAND}"
        )
    [(traced, tensors)] = found.items()
    is_named = len({key for key, _, _ in tensors} - {""}) == len(tensors)
    return traced, [(key if is_named else f"input_{i}", *rest) for i, (key, *rest) in enumerate(tensors)]  # type: ignore[misc]


def _is_for_inference(parameter: str, value: Any, default: Any) -> bool:
    kinds = {each.WhichOneof("kind") for each in leaves(value)}
    if "type_spec_value" in kinds:
        return False
    if "tensor_spec_value" in kinds:  # Keras traces its optional mask both ways
        return default is None or not default.HasField("none_value") or parameter not in ("mask", "training")
    return not value.bool_value if parameter == "training" else default in (None, value)


def _tensors(parameter: str, value: Any, default: Any) -> list[tuple[str, Any, Any]]:
    kind = default.WhichOneof("kind") if default else None
    number = getattr(default, kind) if kind in ("float64_value", "int64_value", "bool_value") else None
    specs = [each.tensor_spec_value for each in leaves(value) if each.HasField("tensor_spec_value")]
    keys = sorted(value.dict_value.fields)
    keys = keys if len(keys) == len(specs) else [spec.name or parameter for spec in specs]
    return [(key, spec, number) for key, spec in zip(keys, specs, strict=True)]


def _add_captured(meta: Any, number: int) -> str:
    """The node for an object that no function in the graph captures."""
    saved = meta.object_graph_def.nodes[number]
    match saved.WhichOneof("kind"):
        case "constant":
            return str(saved.constant.operation)
        case "asset":
            return parse_ref(meta.asset_file_def[saved.asset.asset_file_def_index].tensor_info.name)[0]
        case "variable":
            node = meta.graph_def.node.add(name=f"{saved.variable.name}/captured_{number}", op="VarHandleOp")
            node.attr["dtype"].type = saved.variable.dtype
            node.attr["shape"].shape.CopyFrom(saved.variable.shape)
            return str(node.name)
    raise ModelError(f"The SavedModel has no signature, and uses a resource that its graph lacks. {_BY_HAND}")
