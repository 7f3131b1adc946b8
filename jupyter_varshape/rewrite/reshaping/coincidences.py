"""Numbers that meet the data and were a simple function of a saved size, whichever op they reach."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import gcd
from typing import Any

from jupyter_varshape.rewrite.reshaping.draft import Draft, Reading, proposer, values_of
from jupyter_varshape.rewrite.reshaping.formulas import (
    LEAST_TELLING,
    Formula,
    as_integer,
    as_real,
    is_close,
    scaled_power,
)
from jupyter_varshape.rewrite.reshaping.idioms import is_idiom, pads_for_a_window
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import Result
from jupyter_varshape.rules.tensor import DATA, Shape
from jupyter_varshape.symbolic.expr import Dim, product
from jupyter_varshape.symbolic.printing import show
from jupyter_varshape.symbolic.reals import Real
from jupyter_varshape.symbolic.terms import symbols_of

_ADAPTED = "adapted: it follows the size"
_MOST_READINGS = 4
_MOST_FLOATS, _MOST_INTEGERS = 4, 10  # more are a table, whose shape tells what it is for
_SCALINGS = frozenset("Mul RealDiv DivNoNan Div FloorDiv FloorMod TruncateDiv Mod".split())
# Ops that make a tensor from numbers alone, and which input may stand for a size.
_MAKERS = {"Fill": 1, "OneHot": 1, "LinSpace": 2, "ScatterNd": 2}
_MAKE_AN_AXIS = _MAKERS.keys() - {"Fill"}
# The inputs that name axes, and those that another proposer reads.
_LEFT_OUT = {
    **dict.fromkeys("Sum Prod Max Min Mean All Any EuclideanNorm ReduceJoin ArgMax ArgMin Pow".split(), (1,)),
    **dict.fromkeys("Cumsum Cumprod CumulativeLogsumexp ReverseV2 ExpandDims Transpose".split(), (1,)),
    **dict.fromkeys("ConjugateTranspose Reshape Tile BroadcastTo".split(), (1,)),
    **dict.fromkeys("Concat Split".split(), (0,)),
    **dict.fromkeys("SplitV Roll".split(), (2,)),
    "ConcatV2": (-1,),
}
_LEFT_OUT_WHOLLY = (
    "Resize", "ScaleAnd", "Slice", "StridedSlice", "GatherV2", "SpaceToBatch", "BatchToSpace", "Conv",
    "Depthwise", "Bias", "FusedBatchNorm", "TensorList", "TensorArray", "Assert", "Identity",
)  # fmt: skip


@proposer("Sum")
def note_count(draft: Draft, op: Op) -> None:
    if shape := op.tensors[0].shape:
        draft.clues.counts[op.node.name] = product(shape[axis] for axis in op.input(1).axes(len(shape)))


@proposer("Rsqrt")
def root_of_a_constant(_: Draft, op: Op) -> Result | None:
    """Its rule leaves the value out, which would hide it from the op that it reaches."""
    if op.depends or op.tensors[0].shape != () or (value := op.tensors[0].value) is None:
        return None
    return op.result((), value.item() ** -0.5) if value.item() > 0 else None


@proposer("Const Cast")
def real_as_complex(_: Draft, op: Op) -> Result | None:
    """The walk follows no complex values, which would hide the number that a spectrum is divided by."""
    if op.depends or "complex" not in op.attr("dtype" if op.node.op == "Const" else "DstT"):
        return None
    if op.node.op == "Cast":
        value = op.tensors[0].value
        return op.result((), float(value.item())) if value is not None and not value.ndim else None
    stored = op.attr("value")
    parts = [*stored.scomplex_val, *stored.dcomplex_val]
    return op.result((), parts[0]) if parts[1:] == [0] and not stored.tensor_shape.dim else None


@proposer("Pad PadV2 MirrorPad")
def padding_up_to_a_size(draft: Draft, op: Op) -> None:
    """What is added at the end alone may have made up a fixed length, or a multiple."""
    shape, pads = op.tensors[0].shape or (), values_of(op, 1)
    if op.tensors[1].depends or len(pads) != 2 * len(shape):
        return
    ends = {}  # for a place in `pads`: the size, what is added to it, and the length that this made
    for axis, size in enumerate(shape):
        before, after = pads[2 * axis : 2 * axis + 2]
        if before or not isinstance(after, int) or not after or not (saved := draft.saved_number(size)):
            continue
        is_a_share = next(as_integer(after, size, saved), None) is not None
        if not is_a_share and draft.is_settled(size) and not pads_for_a_window(draft, op.node, after):
            ends[2 * axis + 1] = size, after, saved + after
    if not ends:
        return
    _, added, lengths = zip(*ends.values(), strict=True)
    blocks = [block for block in range(max(added) + 1, gcd(*lengths) + 1) if gcd(*lengths) % block == 0]
    meanings = {"length": {place: length - size for place, (size, _, length) in ends.items()}}
    for block in blocks[: _MOST_READINGS - 1]:
        meanings[f"multiple of {block}"] = {place: -size % block for place, (size, _, _) in ends.items()}
    readings = [Reading(name, f"it adds {_text([*new.values()])}", new) for name, new in meanings.items()]
    doubt = f"it adds {_text(added)} at the end, which may have been to make up {_text(lengths)}"
    if chosen := draft.choose(doubt, f"it always adds {_text(added)}", readings):
        draft.set_input(1, [chosen.get(place, pad) for place, pad in enumerate(pads)], _ADAPTED)


def doubt_numbers(draft: Draft, op: Op) -> None:
    kind = op.node.op
    if kind in _MAKERS:
        indices: Sequence[int] = [_MAKERS[kind]]
    elif op.depends & DATA or any(draft.varies(*tensor.shape or ()) for tensor in op.tensors):
        left_out = [index % len(op.tensors) for index in _LEFT_OUT.get(kind, ())]
        indices = [index for index in range(len(op.tensors)) if index not in left_out]
    else:
        return
    if kind.startswith(_LEFT_OUT_WHOLLY):
        return
    for index in indices:
        tensor = op.tensors[index]
        if tensor.depends or tensor.value is None or not draft.original.is_constant(op.node, index):
            continue
        numbers = tensor.value.ravel().tolist()
        if all(type(number) is int for number in numbers):
            # What a loop counts with shows inside it.
            is_checked = len(numbers) <= _MOST_INTEGERS and not op.node.bodies
        else:
            is_checked = len(numbers) <= _MOST_FLOATS and all(type(number) is float for number in numbers)
        if is_checked:
            _doubt(draft, op, index, numbers)


def _doubt(draft: Draft, op: Op, index: int, numbers: list[Any]) -> None:
    options = {
        place: formulas
        for place, number in enumerate(numbers)
        if (number or not any(numbers)) and (formulas := _formulas(draft, op, number, place, len(numbers)))
    }
    if all(type(numbers[place]) is float and is_idiom(draft, op, numbers[place]) for place in options):
        return
    if len(numbers) == 1:
        choices = [[formula] for formula in options[0][:_MOST_READINGS]]
    else:  # as in (height, width), each takes a formula that is not taken yet
        choices = [[]]
        for formulas in options.values():
            is_for_an_axis = _axis_of(draft, op, 0, len(numbers)) is not None
            choices[0].append(
                next((f for f in formulas if is_for_an_axis or f not in choices[0]), formulas[0])
            )
    was = _text([numbers[place] for place in options])
    readings = [Reading(_text(each).replace(" ", ""), f"it becomes {_text(each)}", each) for each in choices]
    doubt = f"its {op.node.op} is given {was}, which was also {_text(choices[0])}"
    if chosen := draft.choose(doubt, f"it stays {was}", readings):
        new = dict(enumerate(numbers)) | dict(zip(options, chosen, strict=True))
        draft.set_input(index, list(new.values()), _ADAPTED)


def _text(formulas: Sequence[Formula]) -> str:
    bare = (f.args[2] if isinstance(f, Real) and f.args[0] == "positive" else f for f in formulas)
    return " and ".join(map(show, bare))


def _formulas(draft: Draft, op: Op, number: Any, place: int, count: int) -> list[Formula]:
    """What one of `count` numbers may stand for, the likeliest first."""
    is_whole, along = type(number) is int, _axis_of(draft, op, place, count)
    sizes = _sizes_around(draft, op, number, count) if along is None else along if is_whole else ()
    known = [(size, saved) for size in dict.fromkeys(sizes) if (saved := draft.saved_number(size))]
    found: list[tuple[Dim, Formula]] = [
        (size, size if is_whole else scaled_power(1, size, 1)) for size, saved in known if saved == number
    ]
    if op.node.op not in _MAKE_AN_AXIS:
        forms = as_integer if is_whole else as_real
        found += ((size, formula) for size, saved in known for formula in forms(number, size, saved))
    if op.node.op in _SCALINGS and not is_whole and number > 0:
        found += _multiples_of_a_count(number, known, _own_sizes(draft, op))
    usable = (formula for size, formula in found if draft.is_settled(size) and draft.can_compute([size]))
    return list(dict.fromkeys(usable))


def _own_sizes(draft: Draft, op: Op) -> list[Dim]:
    return [size for tensor in op.tensors for size in tensor.shape or () if draft.varies(size)]


def _sizes_around(draft: Draft, op: Op, number: Any, count: int) -> list[Dim]:
    """What has just been summed, the op's own axes, and then all that came before it."""
    declared, own = draft.original.declared, _own_sizes(draft, op)
    # One integer is likeliest to be about the last axis, which takes a flat index apart.
    order = -1 if type(number) is int and count == 1 else 1
    summed = [draft.clues.counts.get(name, 0) for name, _ in op.node.inputs]
    sizes = [*summed, *[size for size in own if size not in declared.batch][::order]]
    if abs(number) in (0, 1) and not (number == 1 and op.node.op in _SCALINGS):
        return sizes
    if op.node.op in _MAKE_AN_AXIS:
        return [
            *[axis for axis in declared.freed if axis not in declared.batch][::order],
            *declared.freed,
            *draft.sizes_so_far(),
        ]
    has_lost_the_batch = op.depends & DATA and symbols_of(*own).isdisjoint(declared.batch)
    earlier = [
        s for s in draft.sizes_so_far() if has_lost_the_batch or symbols_of(s).isdisjoint(declared.batch)
    ]
    earlier = [size for size in earlier if number == 1 or draft.saved_number(size) != 1]
    if order < 0:
        earlier.sort(key=lambda size: -max(map(list(declared.freed).index, symbols_of(size))))
    return sizes + earlier


def _multiples_of_a_count(
    number: float, known: list[tuple[Dim, int]], own: list[Dim]
) -> Iterator[tuple[Dim, Formula]]:
    """After a sum over freed axes, a divisor may count channels too."""
    for size, saved in sorted(known, key=lambda each: -each[1]):
        if saved >= LEAST_TELLING and symbols_of(size).isdisjoint(symbols_of(*own)):
            for power in 1, -1:
                if (times := round(number**power / saved)) > 1 and is_close(times * saved, number**power):
                    yield size, scaled_power(1, times * size, power)


def _axis_of(draft: Draft, op: Op, place: int, count: int) -> Shape | None:
    """For an op that takes a number for each of some axes, the size of this number's axis, if it counts."""
    kind, shape = op.node.op, op.tensors[0].shape
    if not shape:
        return None
    if kind in ("Pad", "PadV2", "MirrorPad") and count == 2 * len(shape):
        total = sum(op.input(1).pairs()[place // 2])
        is_batch = shape[place // 2] in draft.original.declared.batch
        return () if is_batch or pads_for_a_window(draft, op.node, total) else (shape[place // 2],)  # type: ignore[arg-type]
    if kind == "Roll":
        return (shape[op.input(2).axes(len(shape))[place]],)
    if kind == "SplitV":
        return (shape[op.input(2).axis(len(shape))],) if op.input(1).ints()[place] != -1 else ()
    if kind.startswith("RFFT"):
        return (shape[place - count],)
    if kind == "TopKV2" and not draft.varies(shape[-1]):
        return ()
    return None
