"""The Python objects that a TensorFlow 2 SavedModel records, and the graph's nodes for them."""

from collections.abc import Iterator
from typing import Any


def bound_objects(meta: Any) -> dict[str, int]:
    """The object's number, for each node that the graph hands to a function as something that it captured."""
    functions = meta.object_graph_def.concrete_functions
    return {
        name: number
        for call in meta.graph_def.node
        if "f" in call.attr and (function := call.attr["f"].func.name) in functions
        for name, number in zip(call.input[::-1], functions[function].bound_inputs[::-1], strict=False)
    }


def leaves(value: Any) -> Iterator[Any]:
    """Of a StructuredValue, in the order of tf.nest."""
    match kind := value.WhichOneof("kind"):
        case "list_value" | "tuple_value":
            items = getattr(value, kind).values
        case "named_tuple_value":
            items = [pair.value for pair in value.named_tuple_value.values]
        case "dict_value":
            items = [value.dict_value.fields[key] for key in sorted(value.dict_value.fields)]
        case _:
            yield value
            return
    for item in items:
        yield from leaves(item)
