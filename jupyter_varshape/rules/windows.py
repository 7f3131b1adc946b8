"""Sliding a window over a map, as convolution and pooling do."""

from collections.abc import Sequence

from jupyter_varshape.rules.maps import Edge, Window, same_padding
from jupyter_varshape.rules.op import Op
from jupyter_varshape.symbolic.conditions import at_least
from jupyter_varshape.symbolic.expr import Dim, ceil_div


def spatial(op: Op, attr: str, count: int) -> Sequence[int]:
    """An attribute that is given per axis, for the spatial axes."""
    values = op.attr(attr)
    return op.to_nhwc(values)[1:-1] if values else [1] * count


def slide(
    op: Op,
    sizes: Sequence[Dim],
    window: Sequence[Dim],
    strides: Sequence[int],
    dilations: Sequence[int] = (),
    edge: Edge = "zeros",
) -> tuple[tuple[Dim, ...], list[Window]]:
    """The result's sizes, and the maps to them."""
    padding, lengths, maps = op.attr("padding"), [], []
    pads: Sequence[Sequence[int]] = [(0, 0)] * len(sizes)
    if padding == "EXPLICIT":
        flat = op.attr("explicit_paddings")
        pads = op.to_nhwc(list(zip(flat[::2], flat[1::2], strict=True)))[1:-1]
    for size, taps, stride, dilation, (before, after) in zip(
        sizes, window, strides, dilations or [1] * len(sizes), pads, strict=True
    ):
        span = (taps - 1) * dilation + 1
        if padding == "SAME":
            lengths.append(size if stride == 1 else ceil_div(size, stride))
            maps.append(
                Window(taps, stride, dilation, same_padding(size, span, stride), edge, stride - 1, True)
            )
        else:
            lengths.append(_valid(op, size, before + after, span, stride))
            maps.append(Window(taps, stride, dilation, before, edge, before + after - span + stride))
    return tuple(lengths), maps


def _valid(op: Op, size: Dim, padded: int, window: Dim, stride: int) -> Dim:
    if window == 1 and stride == 1:
        return size + padded
    # The kernels divide towards zero: a map that is a little too small gives an empty output, not an error.
    runs = at_least(size + padded - window + 2 * stride, 1)
    op.require(runs, "it gets a {noun} of {0}, less than its window of {1}", size, window, cause="small")
    return op.length((size + padded - window) // stride + 1)
