"""For one argument: how the values seen could share a trace."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import tensorflow as tf

from jupyter_varshape.retracing.arguments import (
    Argument,
    NestArgument,
    ObjectArgument,
    TensorArgument,
    ValueArgument,
)
from jupyter_varshape.retracing.body.values import Freedom, Path

_MOST_NUMBERS = 8


@dataclass(frozen=True)
class ByHand:
    """A change that may alter a result, and so is the user's to make."""

    words: str
    passing: str | None = None  # source for what to pass in the parameter's place
    parameter: str | None = None


def remedies_for(seen: Sequence[Argument], path: Path) -> Iterator[Freedom | ByHand]:
    if len(set(seen)) < 2:
        return
    name = Freedom(path).source
    if len({_form(argument) for argument in seen}) > 1:
        yield ByHand(f"{name} keeps a trace for each type that it takes: pass the same one each time.")
    yield from _for_tensors([each for each in seen if isinstance(each, TensorArgument)], path, name)
    yield from _for_values([each for each in seen if isinstance(each, ValueArgument)], path, name)
    yield from _for_nests([each for each in seen if isinstance(each, NestArgument)], path, name)
    if len({each for each in seen if isinstance(each, ObjectArgument)}) > 1:
        yield ByHand(f"{name} keeps a trace for each object: make it once, and pass what changes as tensors.")


def _form(argument: Argument) -> object:
    if isinstance(argument, ValueArgument | ObjectArgument):
        return type(argument)
    return argument.kind, getattr(argument, "details", None), getattr(argument, "text", None)


def _by_hand(path: Path, words: str, passing: str | None = None) -> ByHand:
    return ByHand(words, passing, str(path[0])) if len(path) == 1 else ByHand(words)


def _for_tensors(seen: Sequence[TensorArgument], path: Path, name: str) -> Iterator[Freedom | ByHand]:
    dtypes = sorted(
        {tf.as_dtype(tensor.dtype) for tensor in seen}, key=lambda d: (d.is_floating, d.size, d.name)
    )
    if len(dtypes) > 1:
        are_numbers = all(dtype.is_floating or dtype.is_integer for dtype in dtypes)
        words = f"{name} keeps a trace for each dtype. Pass one dtype, if the results may follow it."
        yield _by_hand(path, words, f"tf.cast({name}, tf.{dtypes[-1].name})" if are_numbers else None)
    shapes = defaultdict(set)
    for tensor in seen:
        shapes[None if tensor.shape is None else len(tensor.shape)].add(tensor.shape or ())
    if len(shapes) > 1:
        yield ByHand(f"{name} keeps a trace for each number of axes, which is fine for a few.")
    axes = {
        axis
        for alike in shapes.values()
        for axis, sizes in enumerate(zip(*alike, strict=True))
        if len(set(sizes)) > 1
    }
    if kind := next((tensor.kind for tensor in seen if tensor.kind != "tensor"), None):
        if axes:
            yield ByHand(
                f"{name} is a {kind}, and keeps a trace for each shape. If the body reads no static size, "
                "give the function an input_signature with None for the axes that vary."
            )
    else:
        yield from (Freedom(path, axis) for axis in sorted(axes))


def _for_values(seen: Sequence[ValueArgument], path: Path, name: str) -> Iterator[Freedom | ByHand]:
    numbers = [each for each in seen if type(each.value) in (int, float)]
    if len(set(numbers)) < 2:
        if len(set(seen)) > 1:
            yield ByHand(f"{name} keeps a trace for each Python value, which is fine for a few.")
        return
    # A Python number takes the dtype of what it meets, as in `x * step`. A tensor must have it already.
    used_as = sorted(frozenset.intersection(*(number.used_as for number in numbers)))
    if len(used_as) > 1:
        yield ByHand(
            f"{name} is used as {' and as '.join(used_as)}: tf.cast it in the body, where it is used."
        )
        return
    freedoms = (Freedom(path, dtype=tf.as_dtype(dtype)) for dtype in used_as or ["int32", "float32"])
    yield next(
        (freedom for freedom in freedoms if all(freedom.takes(number.value) for number in numbers)),
        ByHand(f"{name} keeps a trace for each Python value: pass it as a tensor."),
    )


def _for_nests(seen: Sequence[NestArgument], path: Path, name: str) -> Iterator[Freedom | ByHand]:
    items = [dict(nest.items) for nest in seen]
    if len(set(seen)) < 2:
        return
    if any(nest.kind in ("mapping", "iterator", "dataset") for nest in seen):
        yield ByHand(f"{name} keeps a trace for each form of its items: give them the same shapes and types.")
        return
    keys = dict.fromkeys(key for each in items for key in each)
    found = [
        remedy
        for key in keys
        for remedy in remedies_for([each[key] for each in items if key in each], (*path, key))
    ]
    are_sequences = all(nest.kind in ("list", "tuple") for nest in seen)
    if len({frozenset(each) for each in items}) == 1 and (not are_sequences or len(found) <= _MOST_NUMBERS):
        yield from found
    elif are_sequences:
        words = f"{name} keeps a trace for each length and content. If its items are alike, pass one tensor."
        yield _by_hand(path, words, f"tf.stack({name})")
    else:
        yield ByHand(f"{name} keeps a trace for each set of keys: pass the same keys each time.")
