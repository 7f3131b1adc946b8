"""Convolutions: plain, grouped, depthwise and transposed, in two and three dimensions."""

from collections.abc import Sequence

from jupyter_varshape.rules.maps import SAME, Edge, Spread, Window
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import shape_rule
from jupyter_varshape.rules.tensor import Shape
from jupyter_varshape.rules.windows import slide, spatial
from jupyter_varshape.symbolic.conditions import all_of, at_least, divisible, equal
from jupyter_varshape.symbolic.expr import Dim, Expr
from jupyter_varshape.symbolic.terms import UndecidedError

_CHANNELS = "it gets {0} channels, and its filter is for {1}"


def _convolve(
    op: Op, sizes: list[Dim], window: Sequence[Dim], dilations: str = "dilations", edge: Edge = "zeros"
) -> tuple[tuple[Dim, ...], list[Window]]:
    count = len(sizes)
    return slide(op, sizes, window, spatial(op, "strides", count), spatial(op, dilations, count), edge)


def _require_groups(op: Op, channels: Dim, depth: Dim, filters: Dim) -> None:
    if isinstance(channels, Expr) and channels.op == "symbol":
        # TensorFlow would take a multiple for a grouped convolution, which the author did not mean.
        op.require_equal(channels, depth, _CHANNELS, cause="channels")
    elif channels != depth:
        fits = all_of(
            [at_least(channels, depth), divisible(channels, depth), divisible(filters, channels // depth)]
        )
        op.require(fits, _CHANNELS, channels, depth, cause="channels")


@shape_rule("Conv2D Conv3D")
def convolution(op: Op) -> Shape:
    rank = {"Conv2D": 4, "Conv3D": 5}.get(op.node.op) or op.input(1).rank
    n, *sizes, channels = op.input(0).as_nhwc(rank)
    *window, depth, filters = op.input(1).with_rank(rank)
    _require_groups(op, channels, depth, filters)
    out, windows = _convolve(op, sizes, window)
    op.reads_map(0, windows)
    op.costs(n, *out, *window, depth, filters)
    if depth not in (1, channels):  # the groups are moved to the front, and back
        op.needs_scratch(n, *sizes, channels, with_onednn=rank == 5)
        op.needs_scratch(n, *out, filters, with_onednn=rank == 5)
    return op.from_nhwc(n, *out, filters)


@shape_rule("Conv")
def convolution_of_any_rank(op: Op) -> Shape:
    if op.attr("batch_dims") != 1 or op.attr("groups") != 1 or op.attr("data_format") != "CHANNELS_LAST":
        raise UndecidedError("it has groups, channels first or several batch axes")
    return convolution(op)


@shape_rule("FusedPadConv2D FusedResizeAndPadConv2D")
def padded_convolution(op: Op) -> Shape:
    """What optimize_for_inference makes of a resize, a mirror pad and a convolution."""
    n, *sizes, channels = op.input(0).as_nhwc()
    *window, depth, filters = op.input(-1).with_rank(4)
    op.require_equal(channels, depth, _CHANNELS, cause="channels")
    sizes = op.input(1).ints() if "Resize" in op.node.op else sizes
    for axis, pair in enumerate(op.input(-2).pairs()[1:3]):
        op.require_at_least(sizes[axis], op.larger(*pair) + (op.attr("mode") == "REFLECT"))
        sizes[axis] += sum(pair)
    out, _ = _convolve(op, sizes, window)
    op.reads(0, [SAME])
    op.costs(n, *out, *window, depth, filters)
    return (n, *out, filters)


@shape_rule("DepthwiseConv2dNative")
def depthwise(op: Op) -> Shape:
    n, *sizes, channels = op.input(0).as_nhwc()
    *window, depth, multiplier = op.input(1).with_rank(4)
    op.require_equal(channels, depth, _CHANNELS, cause="channels")
    out, windows = _convolve(op, sizes, window)
    op.reads_map(0, windows)
    op.costs(n, *out, *window, depth, multiplier)
    return op.from_nhwc(n, *out, depth * multiplier)


@shape_rule("Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput")
def transposed(op: Op) -> Shape:
    rank = 5 if "3D" in op.node.op else 4
    *window, filters, depth = op.input(1).with_rank(rank)
    n, *sizes, channels = op.input(2).as_nhwc(rank)
    wanted = op.input(0).as_shape()
    batch, *out, made = op.to_nhwc(wanted) if len(wanted) == rank else (n, *wanted, filters)
    n = op.require_equal(n, batch, "it gets a batch of {0}, and is to make one of {1}", cause="constant")
    depth *= filters if op.node.op.startswith("Depthwise") else 1
    op.require_equal(channels, depth, _CHANNELS, cause="channels")
    op.require(divisible(made, filters), "it is to make {0} channels with a filter for {1}", made, filters)
    op.input(0).gives_lengths(range(rank) if len(wanted) == rank else op.to_nhwc(range(rank))[1:-1])
    op.fills_empty_input()
    forward, windows = _convolve(op, out, window)
    op.reads_map(2, [Spread(each.size, each.stride, each.dilation, each.before) for each in windows])
    for size, back, target in zip(sizes, forward, out, strict=True):
        cause = "constant" if isinstance(target, int) else ""
        op.require(equal(size, back), "it cannot make a {noun} of {1} from {0}", size, target, cause=cause)
    op.costs(n, *sizes, *window, depth, filters)
    op.needs_scratch(*sizes, *window, filters, with_onednn=False)  # a patch for each position of one sample
    return op.from_nhwc(n, *out, made)


@shape_rule("Dilation2D")
def morphological_dilation(op: Op) -> Shape:
    n, *sizes, channels = op.input(0).as_nhwc()
    *window, depth = op.input(1).with_rank(3)
    op.require_equal(channels, depth, _CHANNELS, cause="channels")
    out, windows = _convolve(op, sizes, window, "rates", "lowest")
    op.reads_map(0, windows)
    return (n, *out, depth)


@shape_rule("ExtractImagePatches ExtractVolumePatches")
def patches(op: Op) -> Shape:
    window = spatial(op, "ksizes", 0)
    count = len(window)
    n, *sizes, channels = op.input(0).as_nhwc(count + 2)
    for size in window:
        channels *= size
    out, windows = _convolve(op, sizes, window, "rates")
    op.reads_map(0, windows)
    return (n, *out, channels)
