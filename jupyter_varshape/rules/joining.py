"""Ops that join, repeat or pad tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jupyter_varshape.rules.broadcasting import broadcast
from jupyter_varshape.rules.maps import (
    SAME,
    Placed,
    Window,
    kept,
)
from jupyter_varshape.rules.op import Input, Op
from jupyter_varshape.rules.registry import shape_rule
from jupyter_varshape.rules.tensor import DATA, Extent, Shape, Tensor, is_small
from jupyter_varshape.symbolic.conditions import any_of, at_least, equal
from jupyter_varshape.symbolic.expr import Dim, Expr, maximum, minimum


def _agreed(op: Op, parts: Sequence[Input], but: int | None = None) -> list[Dim]:
    """The shape that all parts have, but for one axis."""
    rank = next((part.rank for part in parts if part.tensor.shape is not None), None) or parts[0].rank
    sizes = list(parts[0].with_rank(rank))
    for part in parts[1:]:
        for axis, size in enumerate(part.with_rank(rank)):
            if axis != but and size != sizes[axis]:
                sides = [(parts[0].index, axis), (part.index, axis)]
                sizes[axis] = op.require_equal(sizes[axis], size, cause="mismatch", sides=sides)
    return sizes


def _joined(op: Op, parts: Sequence[Input], shape: Shape, join: Callable[[list[np.ndarray]], Any]) -> Tensor:
    if len(shape) <= 2 and is_small(shape):
        known = [part.tensor.value is not None for part in parts]
        if all(known) or (any(known) and op.depends & DATA and "int" in op.attr("T")):
            return op.result(shape, join([part.elements() for part in parts]))
    if op.depends & DATA or not all(extents := [part.tensor.extent for part in parts]):
        return op.result(shape)
    low, high, exact = extents[0][:3]  # type: ignore[index]
    for each in filter(None, extents):
        low, high, exact = minimum(low, each.low), maximum(high, each.high), exact and each.exact
    return op.result(shape, extent=Extent(low, high, exact))


@shape_rule("ConcatV2 Concat")
def concat(op: Op) -> Tensor:
    *parts, which = op.inputs if op.node.op == "ConcatV2" else [*op.inputs[1:], op.input(0)]
    axis = which.axis(
        next((part.rank for part in parts if part.tensor.shape is not None), None) or parts[0].rank
    )
    sizes = _agreed(op, parts, but=axis)
    lengths = [part.with_rank(len(sizes))[axis] for part in parts]
    sizes[axis] = 0
    for part, length in zip(parts, lengths, strict=True):
        maps = [Placed(sizes[axis]) if at == axis else SAME for at in range(len(sizes))]
        op.reads(part.index, maps, copies=True)
        sizes[axis] += length
        if isinstance(length, Expr) and length.low < 1 and not op.outer:
            op.facts.parts.append((op.node, op.node.inputs[part.index]))
    return _joined(op, parts, tuple(sizes), lambda values: np.concatenate(values, axis))


@shape_rule("Pack")
def pack(op: Op) -> Tensor:
    sizes = _agreed(op, op.inputs)
    axis = op.attr("axis") % (len(sizes) + 1)
    for operand in range(len(op.tensors)):
        op.reads(operand, kept(at + (at >= axis) for at in range(len(sizes))))
    sizes.insert(axis, len(op.tensors))
    if len(op.tensors) == 1:
        return op.moved(tuple(sizes))
    return _joined(op, op.inputs, tuple(sizes), lambda values: np.stack(values, axis))


@shape_rule("Tile")
def tile(op: Op) -> Tensor:
    multiples = op.input(1).as_shape()
    pairs = list(zip(multiples, op.input(0).with_rank(len(multiples)), strict=True))
    shape = tuple(count * size for count, size in pairs)
    result = op.moved(shape, lambda value: np.tile(value, multiples) if 0 not in shape else np.empty(0))  # type: ignore[arg-type]
    apart = op.copied(0, sum(pairs, ()), kept(range(1, 2 * len(pairs), 2)))
    result.origin = op.copied(apart, shape, "regrouped").origin
    return result


@shape_rule("BroadcastTo")
def broadcast_to(op: Op) -> Tensor:
    shape, target = op.input(0).shape, op.input(1).as_shape()
    if len(shape) > len(target):
        op.fail("it cannot broadcast {0} to {1}", shape, target)
    for size, wanted in zip(reversed(shape), reversed(target), strict=False):
        op.require(
            any_of([equal(size, wanted), equal(size, 1)]), "it cannot broadcast {0} to {1}", shape, target
        )
    broadcast(op, shape, target, None)
    # A number other than 1 is what the target has been required to be, and lets small values be followed.
    pairs = zip((1,) * (len(target) - len(shape)) + shape, target, strict=True)
    target = tuple(size if isinstance(size, int) and size != 1 else wanted for size, wanted in pairs)
    op.reads(0, "pointwise", copies=True)
    return op.moved(target, lambda value: np.broadcast_to(value, target))  # type: ignore[arg-type]


@shape_rule("BroadcastArgs")
def broadcast_args(op: Op) -> Tensor:
    shape = broadcast(op, op.input(0).as_shape(), op.input(1).as_shape(), None)
    return op.result((len(shape),), shape)


@shape_rule("Pad PadV2 MirrorPad")
def pad(op: Op) -> Tensor:
    pairs = op.input(1).pairs()
    shape = op.input(0).with_rank(len(pairs))
    mode = op.attr("mode") if op.node.op == "MirrorPad" else None
    for size, pair in zip(shape, pairs, strict=True):
        for amount in pair:
            if type(amount) is not int or amount < 0:
                op.require(at_least(amount, 0), "it is to pad a {noun} of {0} by {1}", size, amount)
            if mode and (amount != 0 or mode == "REFLECT"):
                op.require_at_least(size, amount + (mode == "REFLECT"))
    padded = tuple(size + before + after for size, (before, after) in zip(shape, pairs, strict=True))
    op.fills_empty_input()
    edge = mode.lower() if mode else "value" if op.node.op == "PadV2" else "zeros"
    op.reads(0, [Window(before=before, edge=edge) for before, _ in pairs], copies=True)  # type: ignore[arg-type]
    values: Any = [tensor.value for tensor in op.tensors] if len(padded) <= 2 and is_small(padded) else [None]
    if mode or any(value is None for value in values):
        return op.result(padded)
    filled = np.full(padded, values[2].item() if len(values) > 2 else 0, object)  # type: ignore[type-var]
    filled[tuple(slice(before, before + size) for size, (before, _) in zip(shape, pairs, strict=True))] = (
        values[0]
    )
    return op.result(padded, filled)
