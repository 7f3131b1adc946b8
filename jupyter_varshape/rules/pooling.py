"""Pooling with a fixed window."""

from collections.abc import Sequence
from typing import Any

from jupyter_varshape.rules.facts import Pool
from jupyter_varshape.rules.maps import (
    SAME,
    Edge,
)
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import Result, shape_rule
from jupyter_varshape.rules.tensor import Shape
from jupyter_varshape.rules.windows import slide


def _pool(op: Op, window: Sequence[Any], strides: Sequence[int]) -> Shape:
    n, *sizes, channels = op.input(0).as_nhwc(len(window))
    _, *window, across = op.to_nhwc(window)
    edge: Edge = "uncounted" if op.node.op.startswith("Avg") else "lowest"
    out, windows = slide(op, sizes, window, op.to_nhwc(strides)[1:-1], edge=edge)
    op.require_divisible(channels, across)
    op.reads_map(0, windows, SAME if across == 1 else None)
    if not op.outer and len(op.tensors) == 1:
        op.facts.pools.append(Pool(op.node, tuple(sizes), tuple(window), out))
    return op.from_nhwc(n, *out, channels // across)


@shape_rule("MaxPool AvgPool MaxPool3D AvgPool3D")
def pool(op: Op) -> Shape:
    return _pool(op, op.attr("ksize"), op.attr("strides"))


@shape_rule("MaxPoolWithArgmax")
def pool_with_argmax(op: Op) -> Result:
    if not op.attr("include_batch_in_index"):
        op.reads(0, [SAME], output=1)
    return [pool(op)] * 2


@shape_rule("MaxPoolV2")
def pool_with_window_as_input(op: Op) -> Shape:
    return _pool(op, op.input(1).ints(), op.input(2).constants())
