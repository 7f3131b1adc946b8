"""Attribute and tensor messages as plain Python values, and back. A dtype is its TensorFlow name."""

from collections.abc import Callable
from math import prod
from typing import Any, TypeAlias, TypeVar

import numpy as np

from jupyter_varshape.errors import ModelError
from jupyter_varshape.graph.protos import AttrValue, DataType, TensorProto

SavedShape: TypeAlias = tuple[int | None, ...] | None
Value = TypeVar("Value")

_MESSAGES_KEPT = 1024
_RENAMED = {"float": "float32", "double": "float64", "half": "float16"}
_PLAIN = {code: name[3:].lower().removesuffix("_ref") for name, code in DataType.items()}
DTYPE_NAMES: dict[int, str] = {code: _RENAMED.get(name, name) for code, name in _PLAIN.items()}
DTYPE_CODES = {name: code for code, name in sorted(DTYPE_NAMES.items(), reverse=True)}
_FIELDS = {
    **dict.fromkeys(["int8", "int16", "int32", "uint8", "uint16"], "int_val"),
    "int64": "int64_val",
    "uint32": "uint32_val",
    "uint64": "uint64_val",
    "float32": "float_val",
    "float64": "double_val",
    "float16": "half_val",
    "bool": "bool_val",
}
ITEM_BYTES = {name: np.dtype(name).itemsize for name in [*_FIELDS, "complex64", "complex128"]} | {
    "bfloat16": 2, "qint8": 1, "quint8": 1, "qint32": 4,
}  # fmt: skip


def once_for_equals(read: Callable[[Any], Value]) -> Callable[[Any], Value]:
    """A graph repeats a few small messages, whose bytes are quicker to get than their fields."""
    known: dict[bytes, Value] = {}

    def remembering(proto: Any) -> Value:
        try:
            return known[key := proto.SerializeToString()]
        except KeyError:
            if len(known) > _MESSAGES_KEPT:
                known.clear()
            found = known[key] = read(proto)
            return found

    return remembering


@once_for_equals
def shape_of(proto: Any) -> SavedShape:
    if proto.unknown_rank:
        return None
    return tuple([size if (size := dim.size) >= 0 else None for dim in proto.dim])


def array_of(proto: Any) -> np.ndarray | None:
    """A tensor's elements, if they are numbers that NumPy has, or strings."""
    dtype, shape = DTYPE_NAMES.get(proto.dtype, ""), [dim.size for dim in proto.tensor_shape.dim]
    if dtype == "string" and len(proto.string_val) == prod(shape):
        return np.array(list(proto.string_val), object).reshape(shape)
    if dtype not in _FIELDS:
        return None
    content, listed = proto.tensor_content, list(getattr(proto, _FIELDS[dtype]))
    if len(content) not in (0, prod(shape) * ITEM_BYTES[dtype]) or len(listed) > max(prod(shape), 1):
        raise ModelError("The graph is damaged: a constant's elements do not fit its shape. Save it again.")
    if content:
        return np.frombuffer(content, dtype).reshape(shape)
    listed = listed or [0]
    elements = np.array(listed, np.uint16).view(dtype) if dtype == "float16" else np.array(listed, dtype)
    if len(elements) == 1:
        return np.broadcast_to(elements[0], shape)
    return np.pad(elements, (0, prod(shape) - len(elements)), "edge").reshape(shape)


def tensor_of(array: np.ndarray) -> Any:
    proto = TensorProto(tensor_shape={"dim": [{"size": size} for size in array.shape]})
    if array.dtype.kind in "OS":
        proto.dtype = DTYPE_CODES["string"]
        proto.string_val.extend(array.ravel().tolist())
    else:
        proto.dtype, proto.tensor_content = DTYPE_CODES[array.dtype.name], array.tobytes()
    return proto


_READERS: dict[str, Any] = {
    "s": lambda text: text.decode(errors="replace"),
    "type": lambda code: DTYPE_NAMES.get(code, "unknown"),
    "shape": shape_of,
    "func": lambda function: function.name,
}
_KINDS = {"int": "i", "float": "f", "bool": "b", "string": "s"}


def field_for(kind: str) -> str:
    """Where a message keeps an attribute whose type is `kind`, such as "int" or "list(int)"."""
    return "list" if kind.startswith("list") else _KINDS.get(kind, kind)


def read_attr(attr: Any, kind: str) -> Any:
    """`kind` is the field that is set."""
    if kind == "list":
        for field, items in attr.list.ListFields():
            return list(map(_READERS[field.name], items)) if field.name in _READERS else items[:]
        return []
    return kind and (_READERS[kind](getattr(attr, kind)) if kind in _READERS else getattr(attr, kind))


def _dtype_code(name: str) -> int:
    if name not in DTYPE_CODES:
        raise ModelError("The graph is damaged: one of its tensors has no valid dtype. Save it again.")
    return DTYPE_CODES[name]


_WRITERS: dict[str, Any] = {
    "string": str.encode,
    "type": _dtype_code,
    "shape": lambda shape: (
        {"unknown_rank": True}
        if shape is None
        else {"dim": [{"size": -1 if size is None else size} for size in shape]}
    ),
    "tensor": tensor_of,
    "func": lambda name: {"name": name},
}


def write_attr(kind: str, value: Any) -> Any:
    """`kind` is the attribute's type as an op's definition gives it, such as "list(int)"."""
    item = kind.removeprefix("list(").removesuffix(")")
    write, field = _WRITERS.get(item, lambda plain: plain), field_for(item)
    if item == kind:
        return AttrValue(**{field: write(value)})
    return AttrValue(list={field: [write(each) for each in value]})
