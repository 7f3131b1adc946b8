"""Ops that keep the elements and change the shape."""

from collections.abc import Sequence
from math import prod

from jupyter_varshape.graph.values import ITEM_BYTES
from jupyter_varshape.rules.maps import (
    SAME,
    Picked,
    Same,
    Spread,
    Window,
    kept,
)
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import shape_rule
from jupyter_varshape.rules.tensor import DATA, Shape, Tensor
from jupyter_varshape.symbolic.conditions import at_least, divisible, equal, equal_products
from jupyter_varshape.symbolic.expr import Dim, Expr, cancel, factors, origins, product

_MISFIT = "it cannot make {1} from {0}"


@shape_rule("Reshape")
def reshape(op: Op) -> Tensor:
    op.gives_view()
    target, source = op.input(1).ints(), op.tensors[0].shape
    target = [-1 if type(size) is not int and op.means_rest(size) else size for size in target]
    if source is None:
        unknown = op.unknown_size("the shape of its input is unknown")
        return op.result(tuple(unknown if size == -1 else size for size in target))
    shape = reshaped(op, source, target)
    op.reads(0, "regrouped", copies=True)
    if -1 in target and op.depends & DATA and shape[axis := target.index(-1)] not in source[:1]:
        op.facts.folds.append((op.outer or op.node, axis, shape[axis]))
    return op.moved(shape)


def reshaped(op: Op, source: Shape, target: Sequence[Dim]) -> Shape:
    # The quick way, for the thousands of weights that batch norm reshapes.
    if (
        {*map(type, source), *map(type, target)} == {int}
        and min(target, default=0) > 0
        and prod(source) == prod(target)
    ):
        return tuple(target)
    given = [size for size in target if size != -1]
    if len(given) < len(target) - 1:
        op.fail("it leaves more than one axis of {0} open", tuple(target))
    for size in given:
        if type(size) is not int or size < 0:
            op.require(at_least(size, 0), _MISFIT, source, tuple(target), cause="small")
    cause = "" if any(isinstance(size, Expr) and size not in op.facts.batch for size in given) else "reshape"
    if len(given) == len(target):
        if source != tuple(target):
            fits = equal_products(_as_multiples(op, source, given), _as_multiples(op, given, source))
            op.require(fits, _MISFIT, source, tuple(target), cause=cause)
        return tuple(target)
    if 0 in given:  # the kernel leaves zeros out of both products, and lets a remainder pass
        op.require(0 in source, _MISFIT, source, tuple(target))
        rest = product(size for size in source if size != 0) // product(size for size in given if size != 0)
        return tuple(rest if size == -1 else size for size in target)
    top, bottom = cancel(_as_multiples(op, source, given), _as_multiples(op, given, source))
    op.require(divisible(top, bottom), _MISFIT, source, tuple(target), cause=cause)
    return tuple(top // bottom if size == -1 else size for size in target)


def _as_multiples(op: Op, sizes: Sequence[Dim], others: Sequence[Dim]) -> Sequence[Dim]:
    """Writes x as k*(x//k) where that is known and `others` hold x//k, so that the two can cancel."""
    scale, found = factors(sizes)
    quotients = [
        q for q in factors(others)[1] if q.op == "div" and type(q.args[1]) is int and q.args[0] in found
    ]
    if not quotients:
        return sizes
    forms = {q.args[0]: q * q.args[1] for q in quotients if op.facts.knows(equal(q.args[0], q * q.args[1]))}
    return [scale, *(forms.get(factor, factor) for factor in found.elements())]


@shape_rule("ExpandDims")
def expand_dims(op: Op) -> Tensor:
    op.gives_view()
    shape = op.input(0).shape
    axis = op.input(1).axis(len(shape) + 1)
    op.reads(0, kept(at + (at >= axis) for at in range(len(shape))), copies=True)
    return op.moved((*shape[:axis], 1, *shape[axis:]))


@shape_rule("Squeeze")
def squeeze(op: Op) -> Tensor:
    op.gives_view()
    shape = op.input(0).shape
    listed = op.attr("squeeze_dims")
    if not all(-len(shape) <= axis < len(shape) for axis in listed):
        op.fail("it removes axes {0} of {1}", tuple(listed), shape)
    axes = {axis % len(shape) for axis in listed}
    for axis in sorted(axes):
        op.require_equal(shape[axis], 1, "it removes an axis, which has a {noun} of {0} and not 1")
    if not listed:
        declared = [(axis, size) for axis, size in enumerate(shape) if "data" not in origins(size)]
        axes = {axis for axis, size in declared if op.decide(equal(size, 1))}
    left = [axis for axis in range(len(shape)) if axis not in axes]
    op.reads(
        0, [Same(to=left.index(at)) if at in left else Picked() for at in range(len(shape))], copies=True
    )
    return op.moved(tuple(shape[axis] for axis in left))


@shape_rule("Transpose ConjugateTranspose")
def transpose(op: Op) -> Tensor:
    order = op.input(1).constants()
    shape = op.input(0).with_rank(len(order))
    order = [axis + len(order) if axis < 0 else axis for axis in order]
    op.reads(0, kept(map(order.index, range(len(order)))), copies=op.node.op == "Transpose")
    if (long := [axis for axis in order if shape[axis] != 1]) == sorted(long):
        op.gives_view()
    return op.moved(tuple(shape[axis] for axis in order), lambda value: value.transpose(order))


@shape_rule("InvertPermutation")
def invert_permutation(op: Op) -> Tensor:
    return op.moved(op.input(0).with_rank(1), lambda value: value.astype(int).argsort().tolist())


@shape_rule("Bitcast")
def bitcast(op: Op) -> Shape:
    op.gives_view()
    shape, before, after = op.input(0).shape, ITEM_BYTES[op.attr("T")], ITEM_BYTES[op.attr("type")]
    op.reads_leading(0, before < after)
    if before < after:
        op.require_equal(shape[-1], after // before)
        return shape[:-1]
    return shape if before == after else (*shape, before // after)


@shape_rule("SpaceToDepth")
def space_to_depth(op: Op) -> Shape:
    block = op.attr("block_size")
    n, h, w, c = op.input(0).as_nhwc()
    op.require_divisible(h, block)
    op.require_divisible(w, block)
    op.reads_map(0, [Window(block, block, spare=0)] * 2)
    return op.from_nhwc(n, h // block, w // block, c * block**2)


@shape_rule("DepthToSpace")
def depth_to_space(op: Op) -> Shape:
    block = op.attr("block_size")
    n, h, w, c = op.input(0).as_nhwc()
    op.require_divisible(c, block**2)
    op.reads_map(0, [Spread(block, block)] * 2)
    return op.from_nhwc(n, h * block, w * block, c // block**2)


def blocks_of(op: Op) -> list[int]:
    return op.input(1).constants() if op.node.op.endswith("ND") else [op.attr("block_size")] * 2


@shape_rule("SpaceToBatchND SpaceToBatch")
def space_to_batch(op: Op) -> Tensor:
    blocks, pads = blocks_of(op), op.input(-1).pairs()
    n, *sizes = op.input(0).with_rank_at_least(len(blocks) + 1)
    for axis, (block, (before, after)) in enumerate(zip(blocks, pads, strict=True)):
        padded = sizes[axis] + before + after
        reason = "a {noun} of {0} with its padding of {1} is not a multiple of {2}"
        cause = "constant" if isinstance(after, int) else ""
        op.require(divisible(padded, block), reason, sizes[axis], before + after, block, cause=cause)
        sizes[axis] = padded // block
    whole, split, dealt, order = _dealing(n, sizes, blocks)
    shifts = [Window(before=before) for before, _ in pads]
    stage = op.copied(0, whole, [SAME, *shifts, *[SAME] * (len(sizes) - len(blocks))])
    stage = op.copied(op.copied(stage, split, "regrouped"), dealt, kept(map(order.index, range(len(order)))))
    return op.copied(stage, (n * product(blocks), *sizes), "regrouped")


def _dealing(n: Dim, sizes: Sequence[Dim], blocks: Sequence[int]) -> tuple[Shape, Shape, Shape, list[int]]:
    """A map's shape in space, cut into blocks, and with the blocks in front, and the order that does that."""
    pairs, rest = list(zip(sizes, blocks, strict=False)), sizes[len(blocks) :]
    split: Shape = (n, *sum(pairs, ()), *rest)
    inner = range(2, 2 * len(blocks) + 1, 2)
    order = [*inner, *(axis for axis in range(len(split)) if axis not in inner)]
    return (n, *(size * block for size, block in pairs), *rest), split, tuple(split[a] for a in order), order


@shape_rule("BatchToSpaceND BatchToSpace")
def batch_to_space(op: Op) -> Tensor:
    blocks, crops = blocks_of(op), op.input(-1).pairs()
    n, *sizes = op.input(0).with_rank_at_least(len(blocks) + 1)
    op.require_divisible(n, product(blocks))
    whole, split, dealt, order = _dealing(n // product(blocks), sizes, blocks)
    stage = op.copied(op.copied(op.copied(0, dealt, "regrouped"), split, kept(order)), whole, "regrouped")
    for axis, (block, (before, after)) in enumerate(zip(blocks, crops, strict=True)):
        op.require_at_least(sizes[axis] * block, before + after)
        sizes[axis] = sizes[axis] * block - before - after
    shifts = [Window(before=-before) for before, _ in crops]
    return op.copied(stage, (whole[0], *sizes), [SAME, *shifts, *[SAME] * (len(sizes) - len(blocks))])
