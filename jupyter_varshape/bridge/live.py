"""Tracing a Keras model, `tf.Module` or `tf.function` that is in memory."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import tensorflow as tf

from jupyter_varshape.errors import ModelError

_Shape = tuple[int | None, ...] | None
_COMPOSITE = tf.SparseTensor, tf.RaggedTensor
Declared = Mapping[str | None, _Shape]


@dataclass(frozen=True)
class Traced:
    name: str
    graph_def: bytes
    op_defs: list[bytes]
    inputs: dict[str, tuple[str, str, _Shape]]  # tensor name, dtype and shape
    outputs: dict[str, str]  # tensor name, which a sparse or ragged one lacks
    variables: dict[str, tuple[str, _Shape]]  # by node: dtype and shape
    captures: dict[str, Any]  # by node: a variable, a table's handle, or a tensor
    owner: object
    guesses_dtypes: bool


def trace(
    model: Any, signature: str | None, declared: Declared, dtypes: Iterable[tuple[str, str]] = ()
) -> Traced:
    """`dtypes` are by input, for a model that has none of its own. Without any: floats, or else integers."""
    try:
        function, specs = _entry(model, signature, {})
    except ModelError:
        function, specs = _entry(model, signature, declared)
    else:
        return _trace(model, function, specs, None)
    try:
        return _trace(model, function, specs, dict(dtypes))
    except ModelError:
        for dtype in () if dtypes else ("int32", "int64"):
            with suppress(ModelError):
                return _trace(model, function, specs, dict.fromkeys(_input_keys(specs), dtype))
        raise


def trace_at(model: Any, signature: str | None, shapes: Mapping[str, _Shape]) -> Traced:
    """The model's own code, at other shapes than its signature or its Keras inputs allow."""
    function, specs = _entry(model, signature, {})
    if isinstance(function, tf.types.experimental.ConcreteFunction):
        raise ModelError("A concrete function has no code to trace again.")
    if hasattr(function, "python_function"):
        function = tf.function(function.python_function)
    elif hasattr(model, "layers"):
        function = partial(model.call, training=False)
    wanted = (shapes[key] for key in _input_keys(specs))
    specs = tf.nest.map_structure(
        lambda x: tf.TensorSpec(next(wanted), x.dtype, x.name) if _is_spec(x) else x, specs
    )
    return _trace(model, function, specs, None)


def _trace(model: Any, function: Any, specs: Any, dtypes: Mapping[str, str] | None) -> Traced:
    composite: set[str] = set()

    def keyed(*tensors: Any) -> dict[str, Any]:
        given = iter(tensors)
        # A concrete function's signature also has the Python values that it was traced for.
        args, kwargs = tf.nest.map_structure(lambda x: next(given) if _is_spec(x) else x, specs)
        results = _keyed(function(*args, **kwargs))
        composite.update(key for key, each in results.items() if isinstance(each, _COMPOSITE))
        return {key: each for key, each in results.items() if key not in composite and each is not None}

    flat = _specs_in(specs)
    if not all(isinstance(spec, tf.TensorSpec) for spec in flat):
        raise ModelError(
            "The model takes something other than dense tensors. Wrap it in a function that does."
        )
    if dtypes:
        pairs = zip(_input_keys(specs), flat, strict=True)
        flat = [tf.TensorSpec(spec.shape, dtypes.get(key, spec.dtype), spec.name) for key, spec in pairs]
    try:
        # The inner function makes one call of the model, which keeps its effects together.
        inner = tf.function(keyed)
        concrete = tf.function(lambda *tensors: inner(*tensors), autograph=False).get_concrete_function(*flat)
    except Exception as error:
        raise ModelError(
            f"TensorFlow cannot trace the model with {', '.join(str(spec.shape) for spec in flat)}: "
            f"{first_line(error)} Give a tf.function with an input_signature."
        ) from error
    graph = concrete.graph
    captures = {inside.op.name: outside for outside, inside in graph.captures}
    variables = {id(variable.handle): variable for variable in concrete.variables}
    graph_def = graph.as_graph_def()
    used = tf.compat.v1.train.export_meta_graph(graph_def=graph_def, graph=tf.Graph())
    return Traced(
        name=getattr(model, "name", None) or getattr(model, "__name__", "model"),
        graph_def=graph_def.SerializeToString(),
        op_defs=[op.SerializeToString() for op in used.meta_info_def.stripped_op_list.op],
        inputs={
            key: (tensor.name, spec.dtype.name, _shape(spec.shape))
            for key, spec, tensor in zip(_input_keys(specs), flat, graph.inputs, strict=False)
        },
        outputs=dict.fromkeys(composite, "")
        | {
            key: tensor.name
            for key, tensor in zip(sorted(graph.structured_outputs), graph.outputs, strict=True)
        },
        variables={
            name: (variable.dtype.name, _shape(variable.shape))
            for name, handle in captures.items()
            if (variable := variables.get(id(handle))) is not None
        },
        captures={name: variables.get(id(handle), handle) for name, handle in captures.items()},
        owner=(model, concrete),
        guesses_dtypes=dtypes is not None,
    )


def _entry(model: Any, signature: str | None, declared: Declared) -> tuple[Any, Any]:
    """What to call, and the specs of its positional and keyword arguments."""
    is_module = isinstance(model, tf.Module) or hasattr(model, "signatures")  # a loaded one is no tf.Module
    if is_module and (named := _named_function(model, signature)):
        model = named
    if isinstance(model, tf.types.experimental.ConcreteFunction):
        return model, model.structured_input_signature
    if getattr(model, "input_signature", None) is not None:
        return model, (_named(model.input_signature, _parameters(model)), {})
    if traced := _only_trace(model):
        return model, (_named(traced, _parameters(model)), {})
    if not callable(model):
        raise ModelError(
            f"An object of type {type(model).__name__} is not a model. Give a path, a Keras model, "
            "a tf.Module or a tf.function."
        )
    is_keras = hasattr(model, "layers")
    function = (lambda inputs: model(inputs, training=False)) if is_keras else model
    if is_keras and getattr(model, "inputs", None):
        inputs = model.inputs if len(model.inputs) == 1 else model.input
        specs = tf.nest.map_structure(lambda x: tf.TensorSpec(x.shape, x.dtype, x.name.split(":")[0]), inputs)
        return function, ((specs[0] if len(model.inputs) == 1 else specs,), {})
    if not declared or None in declared.values():
        raise ModelError(
            "The model does not say what it takes. Declare each input with all its axes, such as "
            "(N, H?, W?, 3), or give a tf.function with an input_signature."
        )
    specs = [tf.TensorSpec(shape, name=key) for key, shape in declared.items()]
    if is_keras:
        return function, ((specs,) if len(specs) > 1 else tuple(specs), {})
    parameters = _parameters(model)
    if set(declared) <= set(parameters):
        return function, ((), dict(zip(declared, specs, strict=True)))
    return function, (_named(specs, parameters), {})


def _only_trace(function: Any) -> Any:
    """A loaded function takes only what it was traced for: the specs of the arguments that it requires."""
    traces = [each.structured_input_signature[0] for each in getattr(function, "concrete_functions", ())]
    if not traces:
        return None
    parameters = inspect.signature(function).parameters.values()
    count = sum(each.default is each.empty and each.name != "training" for each in parameters)
    return traces[0][:count] if all(each[:count] == traces[0][:count] for each in traces) else None


def _parameters(function: Any) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return []
    return [each.name for each in parameters if each.kind is each.POSITIONAL_OR_KEYWORD]


def _named(arguments: Sequence[Any], parameters: list[str]) -> tuple[Any, ...]:
    """A spec without a name takes its parameter's, as in a saved signature."""
    return tuple(
        tf.TensorSpec.from_spec(spec, spec.name or name) if isinstance(spec, tf.TensorSpec) else spec
        for spec, name in zip(arguments, [*parameters, *[None] * len(arguments)], strict=False)
    )


def _named_function(module: Any, wanted: str | None) -> Any:
    functions = dict(getattr(module, "signatures", {})) or {
        name: member
        for name in {*vars(type(module)), *vars(module)}
        if isinstance(
            vars(module).get(name, vars(type(module)).get(name)), tf.types.experimental.PolymorphicFunction
        )
        and (member := getattr(module, name)).input_signature is not None
    }
    if wanted is None:
        if callable(module) and "serving_default" not in functions:
            return functions.get("__call__") or vars(module).get("__call__")
        wanted = next(iter(functions)) if len(functions) == 1 else "serving_default"
    if wanted not in functions:
        raise ModelError(
            f"The module has no function {wanted!r} with an input_signature. "
            f"Choose with --signature from: {', '.join(sorted(functions)) or 'none'}."
        )
    return functions[wanted]


def _is_spec(value: object) -> bool:
    return isinstance(value, tf.TypeSpec)


def _specs_in(nest: Any) -> list[Any]:
    return list(filter(_is_spec, tf.nest.flatten(nest)))


def _input_keys(specs: Any) -> list[str]:
    args, kwargs = specs
    if len(args) == 1 and isinstance(args[0], Mapping) and not _specs_in(kwargs):
        kwargs, args = args[0], ()
    if not args and all(isinstance(spec, tf.TensorSpec) for spec in kwargs.values()):
        return sorted(kwargs)
    flat = _specs_in(specs)
    return [spec.name or ("x" if len(flat) == 1 else f"input_{place}") for place, spec in enumerate(flat)]


def _keyed(results: Any) -> dict[str, Any]:
    if isinstance(results, Mapping) and not any(map(tf.nest.is_nested, results.values())):
        return dict(results)
    return {f"output_{place}": tensor for place, tensor in enumerate(tf.nest.flatten(results))}


def _shape(shape: Any) -> _Shape:
    return None if shape.rank is None else tuple(shape.as_list())


def first_line(error: Exception) -> str:
    lines = [line.strip() for line in str(error).splitlines() if "Error" in line] or str(error).splitlines()
    return (lines or [type(error).__name__])[-1][:300].rstrip(".") + "."
