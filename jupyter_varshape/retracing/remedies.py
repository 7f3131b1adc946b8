"""For one argument: how to pass it so that all the values seen share a trace."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TypeGuard, TypeVar

import tensorflow as tf

from jupyter_varshape.retracing.arguments import GONE, Argument, Nest, Object, Shape, Tensor, Value

SEEN_OBJECTS = "seen_objects"

_SPECS = {
    "tensor": "tf.TensorSpec",
    "ragged tensor": "tf.RaggedTensorSpec",
    "sparse tensor": "tf.SparseTensorSpec",
}
_SEQUENCES = {"list", "tuple"}
_STACKED_DTYPES: dict[frozenset[type], str] = {frozenset([int]): "int32", frozenset([float]): "float32"}

_Kind = TypeVar("_Kind")


@dataclass(frozen=True)
class Remedy:
    value: str  # source for what to pass
    spec: str  # source for what to trace with
    declarable: bool = False  # the spec alone, in an input_signature, has the same effect
    helps: bool = False
    keeps_objects: bool = False
    notes: tuple[str, ...] = ()


def remedy_for(seen: Sequence[Argument], path: str) -> Remedy:
    """`path` is source for the argument."""
    varies = len(set(seen)) > 1
    remedy = None
    if _all(seen, Nest):
        remedy = _for_same_keys(seen, path) or _for_lengths(seen, path)
    elif _all(seen, Object):
        remedy = _for_objects(seen, path) if varies else None
    elif varies or _all(seen, Tensor):
        remedy = _for_tensors(seen, path)
    if remedy:
        return remedy
    return Remedy(path, path, notes=(_why_it_stays(seen, path),) if varies else ())


def _all(seen: Sequence[Argument], kind: type[_Kind]) -> TypeGuard[Sequence[_Kind]]:
    return all(isinstance(argument, kind) for argument in seen)


def _why_it_stays(seen: Sequence[Argument], path: str) -> str:
    if _all(seen, Value):
        return f"{path} keeps a trace for each Python value, which is fine for a few."
    if _all(seen, Object):
        return f"{path} keeps a trace for each object: make it once, and pass what changes as tensors."
    return (
        f"{path} keeps a trace for each form that it takes: pass the same keys, lengths and types each time."
    )


def _for_tensors(seen: Sequence[Argument], path: str) -> Remedy | None:
    """Tensors, Python numbers, or both."""
    tensors = [argument for argument in seen if isinstance(argument, Tensor)]
    numbers = [a for a in seen if isinstance(a, Value) and type(a.value) in (int, float)]
    forms = {(t.kind, t.details) for t in tensors} | {("tensor", ()) for _ in numbers}
    if len(tensors) + len(numbers) < len(seen) or len(forms) > 1:
        return None
    kind, details = forms.pop()
    dtypes = {tensor.dtype for tensor in tensors}
    dtype = _common_dtype(dtypes) if tensors else _dtype_for(numbers)
    if kind not in _SPECS or dtype is None or not _holds(dtype, numbers):
        return None
    shapes = [tensor.shape for tensor in tensors] + [() for _ in numbers]
    shape = _common_shape(shapes)
    options = "".join(f", {name}={value}" for name, value in details)
    spec = f"{_SPECS[kind]}({None if shape is None else list(shape)}, tf.{dtype}{options})"
    if len(dtypes) > 1:
        note = f"{path} is cast to {dtype}, and the results follow."
        return Remedy(f"tf.cast({path}, tf.{dtype})", spec, helps=True, notes=(note,))
    if numbers:
        note = f"{path} becomes a tensor of {dtype}, so the body cannot use it as a Python number."
        return Remedy(f"tf.convert_to_tensor({path}, tf.{dtype})", spec, True, helps=True, notes=(note,))
    if len(set(shapes)) == 1:
        return Remedy(path, spec, declarable=True)
    note = f"{path} gets an open shape, so the body must read its size with tf.shape."
    return Remedy(path, spec, declarable=True, helps=True, notes=(note,))


def _common_shape(shapes: Sequence[Shape]) -> Shape:
    known = [shape for shape in shapes if shape is not None]
    if len(known) < len(shapes) or len(set(map(len, known))) > 1:
        return None
    return tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*known, strict=True))


def _common_dtype(names: set[str]) -> str | None:
    """The widest of them, as the body is known to work with it."""
    dtypes = [tf.as_dtype(name) for name in sorted(names)]
    if len(dtypes) == 1:
        return str(dtypes[0].name)
    if not all(dtype.is_floating or dtype.is_integer for dtype in dtypes):
        return None
    widest = max(dtypes, key=lambda dtype: (dtype.is_floating, dtype.size))
    fits = all(float(widest.min) <= float(d.min) and float(d.max) <= float(widest.max) for d in dtypes)
    return str(widest.name) if fits else None


def _dtype_for(numbers: Sequence[Value]) -> str | None:
    # A Python number takes the dtype of what it meets, as in `x * step`. A tensor must have it already.
    used_as = sorted(frozenset.intersection(*(number.used_as for number in numbers)))
    whole = all(isinstance(number.value, int) for number in numbers)
    usual = ["int32", "int64"] if whole else ["float32"]
    return next((dtype for dtype in (*used_as, *usual) if _holds(dtype, numbers)), None)


def _holds(name: str, numbers: Sequence[Value]) -> bool:
    dtype = tf.as_dtype(name)
    return all(
        dtype.is_floating
        or (dtype.is_integer and isinstance(n.value, int) and dtype.min <= n.value <= dtype.max)
        for n in numbers
    )


def _for_same_keys(seen: Sequence[Nest], path: str) -> Remedy | None:
    first, kinds = seen[0], {nest.kind for nest in seen}
    items = [dict(nest.items) for nest in seen]
    if any(other.keys() != items[0].keys() for other in items) or (len(kinds) > 1 and kinds != _SEQUENCES):
        return None
    if first.kind in ("mapping", "iterator", "dataset"):
        return None
    paths = {key: first.path_to(key, path) for key in items[0]}
    parts = {key: remedy_for([other[key] for other in items], paths[key]) for key in paths}

    def assemble(sources: list[str]) -> str:
        if first.kind == "list":
            return f"[{', '.join(sources)}]"
        if first.kind == "tuple":
            return f"({', '.join(sources)}{',' * (len(sources) == 1)})"
        pairs = zip(parts, sources, strict=True)
        if first.kind == "dict":
            return "{" + ", ".join(f"{key!r}: {source}" for key, source in pairs) + "}"
        return f"type({path})({', '.join(f'{key!s}={source}' for key, source in pairs)})"

    values = [part.value for part in parts.values()]
    return Remedy(
        value=path if len(kinds) == 1 and values == list(paths.values()) else assemble(values),
        spec=assemble([part.spec for part in parts.values()]),
        declarable=kinds in ({"list"}, {"tuple"}, {"dict"}) and all(p.declarable for p in parts.values()),
        helps=len(kinds) > 1 or any(part.helps for part in parts.values()),
        keeps_objects=any(part.keeps_objects for part in parts.values()),
        notes=tuple(note for part in parts.values() for note in part.notes),
    )


def _for_lengths(seen: Sequence[Nest], path: str) -> Remedy | None:
    """Sequences of like items, whose length can become an axis."""
    if any(nest.kind not in _SEQUENCES for nest in seen):
        return None
    stacks = [_stacked([item for _, item in nest.items]) for nest in seen]
    tensors = [stack for stack in stacks if stack]
    remedy = _for_tensors(tensors, f"tf.stack({path})") if len(tensors) == len(stacks) else None
    note = f"{path} is stacked into one tensor: the body can loop over it, but not treat it as a list."
    return remedy and replace(remedy, declarable=False, helps=True, notes=(note,))


def _stacked(items: Sequence[Argument]) -> Tensor | None:
    if items and _all(items, Value):
        dtype = _STACKED_DTYPES.get(frozenset(type(item.value) for item in items))
        return Tensor((len(items),), dtype) if dtype and _holds(dtype, items) else None
    if _all(items, Tensor) and len(set(items)) == 1 and items[0].kind == "tensor":
        shape = items[0].shape
        return Tensor(None if shape is None else (len(items), *shape), items[0].dtype)
    return None


def _for_objects(seen: Sequence[Object], path: str) -> Remedy | None:
    known = {argument for argument in seen if argument.kind != GONE}
    states = {argument.state for argument in known}
    if None in states or len(states) == len(known):
        return None
    value = f"{SEEN_OBJECTS}.setdefault((type({path}), *vars({path}).items()), copy.copy({path}))"
    note = f"{path} is swapped for the first object that had the same attributes."
    return Remedy(value, path, helps=True, keeps_objects=True, notes=(note,))
