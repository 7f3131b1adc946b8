"""Resizing, cropping and colour."""

from dataclasses import replace
from math import ceil

from jupyter_varshape.rules.bounds import require_in_range
from jupyter_varshape.rules.maps import SAME, Across, Aligned, AxisMap, Convention, Resampled
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import shape_rule
from jupyter_varshape.rules.tensor import Shape
from jupyter_varshape.symbolic import reals
from jupyter_varshape.symbolic.conditions import any_of, equal
from jupyter_varshape.symbolic.expr import maximum

RESIZES = ("ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic", "ResizeArea", "ScaleAndTranslate")
_RADII = {
    "ResizeNearestNeighbor": 0, "ResizeBilinear": 1, "ResizeBicubic": 2, "ResizeArea": 1, "box": 0.501,
    "triangle": 1, "lanczos1": 1, "gaussian": 1.5, "keyscubic": 2, "mitchellcubic": 2, "lanczos3": 3,
    "lanczos5": 5,
}  # fmt: skip


@shape_rule(*RESIZES)
def resize(op: Op) -> Shape:
    n, h, w, c = op.input(0).as_nhwc()
    new_h, new_w = op.input(1).ints()
    op.input(1).gives_lengths((1, 2))
    for size in h, w, new_h, new_w:
        op.require_at_least(size, 1)
    op.facts.resizes.append((op.outer or op.node, (h, w), (new_h, new_w)))
    op.reads_map(0, _resampling(op, (h, w), (new_h, new_w)), SAME)
    # The kernels list what each position reads, which weighs as much as the result where that is one column.
    if op.node.op == "ResizeBilinear":
        op.needs_scratch(6, new_h + new_w)
    elif op.node.op == "ScaleAndTranslate":
        op.needs_scratch(2 * ceil(_RADII[op.attr("kernel_type")]) + 2, maximum(h, new_h) + maximum(w, new_w))
        op.needs_scratch(n, new_h, w, c)
    return n, new_h, new_w, c


def _resampling(op: Op, old: Shape, new: Shape) -> list[AxisMap]:
    if op.node.op != "ScaleAndTranslate":
        half: Convention = "half pixel" if op.attr("half_pixel_centers") else "origin"
        convention: Convention = "corners" if op.attr("align_corners") else half
        return [Resampled(_RADII[op.node.op], convention, by_area=op.node.op == "ResizeArea")] * 2
    if any(each.value is None for each in op.tensors[2:]):
        return [Across()] * 2
    maps: list[AxisMap] = []
    plain = Resampled(_RADII[op.attr("kernel_type")], widens=op.attr("antialias"))
    for length, made, scale, shift in zip(old, new, *(op.input(at).elements() for at in (2, 3)), strict=True):
        floats = (reals.compute("positive", "float32", each) for each in (made, length))
        if (scale, shift) == (reals.compute("divide", "float32", *floats), 0):
            maps.append(plain)
        elif isinstance(scale, float | int) and isinstance(shift, float | int) and scale > 0:
            maps.append(replace(plain, scale=scale, shift=shift))
        else:
            maps.append(Across())
            op.measures = 0
    return maps


@shape_rule("CropAndResize")
def crop_and_resize(op: Op) -> Shape:
    n, h, w, c = op.input(0).with_rank(4)
    require_in_range(op, op.tensors[2], n, "it crops image {0} among {1}")
    boxes = op.require_equal(op.input(1).with_rank(2)[0], op.input(2).length)
    for size in h, w, *(crop := op.input(3).ints()):
        op.require_at_least(size, 1)
    op.reads(0, [None, None, None, SAME])
    op.reads(1, [SAME])
    op.reads(2, [SAME])
    return (boxes, *crop, c)


@shape_rule("ImageProjectiveTransformV2 ImageProjectiveTransformV3")
def projective_transform(op: Op) -> Shape:
    n, _, _, c = op.input(0).with_rank(4)
    transforms, _ = op.input(1).with_rank(2)
    op.require(
        any_of([equal(transforms, 1), equal(transforms, n)]),
        "it gets {0} transforms for {1} images",
        transforms,
        n,
    )
    for size in (sizes := op.input(2).ints()):
        op.require_at_least(size, 1)
    op.reads(0, [SAME, None, None, SAME])
    op.reads(1, [Aligned()])
    return (n, *sizes, c)


@shape_rule("RGBToHSV HSVToRGB AdjustHue AdjustSaturation")
def three_channels(op: Op) -> Shape:
    shape = op.input(0).with_rank_at_least(1)
    op.require_equal(shape[-1], 3, "it gets {0} channels, and needs {1}", cause="channels")
    op.reads_leading(0, 1)
    return shape


@shape_rule("AdjustContrastv2")
def contrast(op: Op) -> Shape:
    shape = op.input(0).with_rank_at_least(3)
    op.reads(0, [*[SAME] * (len(shape) - 3), *[Across(how="contrast")] * 2, SAME])
    return shape


@shape_rule("DrawBoundingBoxes DrawBoundingBoxesV2")
def draw_boxes(op: Op) -> Shape:
    shape = op.input(0).with_rank(4)
    op.require_equal(shape[0], op.input(1).with_rank(3)[0])
    for operand in 0, 1:
        op.reads(operand, [SAME])
    return shape


@shape_rule("ExtractGlimpse ExtractGlimpseV2")
def glimpse(op: Op) -> Shape:
    n, _, _, c = op.input(0).with_rank(4)
    op.reads(0, [SAME, None, None, SAME])
    op.reads(2, [SAME])
    return (op.require_equal(n, op.input(2).with_rank(2)[0]), *op.input(1).as_shape(), c)
