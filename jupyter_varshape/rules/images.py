"""Resizing, cropping and colour."""

from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import shape_rule
from jupyter_varshape.rules.tensor import Shape
from jupyter_varshape.symbolic.conditions import any_of, equal

RESIZES = ("ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic", "ResizeArea", "ScaleAndTranslate")


@shape_rule(*RESIZES)
def resize(op: Op) -> Shape:
    n, h, w, c = op.input(0).with_rank(4)
    new_h, new_w = op.input(1).ints()
    for size in h, w, new_h, new_w:
        op.require_at_least(size, 1)
    op.facts.resizes.append((op.outer or op.node, (h, w), (new_h, new_w)))
    return n, new_h, new_w, c


@shape_rule("CropAndResize")
def crop_and_resize(op: Op) -> Shape:
    _, h, w, c = op.input(0).with_rank(4)
    boxes = op.require_equal(op.input(1).with_rank(2)[0], op.input(2).length)
    for size in h, w, *(crop := op.input(3).ints()):
        op.require_at_least(size, 1)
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
    return (n, *sizes, c)


@shape_rule("RGBToHSV HSVToRGB AdjustHue AdjustSaturation")
def three_channels(op: Op) -> Shape:
    shape = op.input(0).with_rank_at_least(1)
    op.require_equal(shape[-1], 3, "it gets {0} channels, and needs {1}", cause="channels")
    return shape


@shape_rule("AdjustContrastv2")
def contrast(op: Op) -> Shape:
    return op.input(0).with_rank_at_least(3)


@shape_rule("DrawBoundingBoxes DrawBoundingBoxesV2")
def draw_boxes(op: Op) -> Shape:
    shape = op.input(0).with_rank(4)
    op.require_equal(shape[0], op.input(1).with_rank(3)[0])
    return shape


@shape_rule("ExtractGlimpse ExtractGlimpseV2")
def glimpse(op: Op) -> Shape:
    n, _, _, c = op.input(0).with_rank(4)
    return (op.require_equal(n, op.input(2).with_rank(2)[0]), *op.input(1).as_shape(), c)
