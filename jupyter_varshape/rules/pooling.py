"""Pooling with a fixed window."""

from collections.abc import Sequence

from jupyter_varshape.rules.facts import Pool
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import Result, shape_rule
from jupyter_varshape.rules.tensor import Shape
from jupyter_varshape.rules.windows import slide


def _pool(op: Op, window: Sequence[int], strides: Sequence[int]) -> Shape:
    n, *sizes, channels = op.input(0).as_nhwc(len(window))
    _, *window, across = op.to_nhwc(window)
    out = slide(op, sizes, window, op.to_nhwc(strides)[1:-1])
    op.require_divisible(channels, across)
    if not op.outer:
        op.facts.pools.append(Pool(op.node, tuple(sizes), tuple(window), out))
    return op.from_nhwc(n, *out, channels // across)


@shape_rule("MaxPool AvgPool MaxPool3D AvgPool3D")
def pool(op: Op) -> Shape:
    return _pool(op, op.attr("ksize"), op.attr("strides"))


@shape_rule("MaxPoolWithArgmax")
def pool_with_argmax(op: Op) -> Result:
    return [pool(op)] * 2


@shape_rule("MaxPoolV2")
def pool_with_window_as_input(op: Op) -> Shape:
    n, *sizes, channels = op.input(0).as_nhwc()
    window, strides = op.to_nhwc(op.input(1).ints()), op.to_nhwc(op.input(2).constants())
    op.require_divisible(channels, window[-1])
    return op.from_nhwc(n, *slide(op, sizes, window[1:-1], strides[1:-1]), channels // window[-1])
