"""Sliding a window over a map, as convolution and pooling do."""

from collections.abc import Sequence

from jupyter_varshape.rules.op import Op
from jupyter_varshape.symbolic.conditions import at_least
from jupyter_varshape.symbolic.expr import Dim, ceil_div


def spatial(op: Op, attr: str, count: int) -> Sequence[int]:
    """An attribute that is given per axis, for the spatial axes."""
    values = op.attr(attr)
    return op.to_nhwc(values)[1:-1] if values else [1] * count


def spans(window: Sequence[Dim], dilations: Sequence[int]) -> list[Dim]:
    return [(size - 1) * dilation + 1 for size, dilation in zip(window, dilations, strict=True)]


def slide(op: Op, sizes: Sequence[Dim], window: Sequence[Dim], strides: Sequence[int]) -> tuple[Dim, ...]:
    padding = op.attr("padding")
    if padding == "SAME":
        return tuple(size if s == 1 else ceil_div(size, s) for size, s in zip(sizes, strides, strict=True))
    padded: Sequence[int] = [0] * len(sizes)
    if padding == "EXPLICIT":
        flat = op.attr("explicit_paddings")
        padded = op.to_nhwc([a + b for a, b in zip(flat[::2], flat[1::2], strict=True)])[1:-1]
    return tuple(_valid(op, *each) for each in zip(sizes, padded, window, strides, strict=True))


def _valid(op: Op, size: Dim, padded: int, window: Dim, stride: int) -> Dim:
    if window == 1 and stride == 1:
        return size + padded
    # The kernels divide towards zero: a map that is a little too small gives an empty output, not an error.
    runs = at_least(size + padded - window + 2 * stride, 1)
    op.require(runs, "it gets a {noun} of {0}, less than its window of {1}", size, window, cause="small")
    return op.length((size + padded - window) // stride + 1)
