"""Each rule's axis maps against its kernel: one input element is disturbed, and only the claimed change."""

import numpy as np
import pytest
import tensorflow as tf
from disturbance import assert_only_claimed_change
from execution import analyse, walk_of_case
from rules.op_cases import CASES, Case
from rules.test_ops import build

from jupyter_varshape.symbolic.expr import symbol

SIZES = [(8, 6), (7, 8), (6, 6), (5, 3), (4, 4), (3, 7), (4, 8), (2, 3), (3, 2), (2, 2), (1, 1)]
WINDOWS = (
    "conv1d", "conv2d", "conv3d", "dilated", "atrous", "depthwise", "max_pool", "avg_pool", "max_pool3d",
    "avg_pool3d", "argmax_pool", "pool_v2", "patches", "volume_patches", "dilation2d", "transposed",
    "transposed3d", "depthwise_transposed",
)  # fmt: skip


def check(case, sizes=SIZES, most=3, **options):
    execution, shapes = build(case)
    analysis, random, seen = analyse(execution.flat, shapes), np.random.default_rng(0), []
    for values in sizes:
        point = dict(zip(map(symbol, "HW"), values, strict=True))
        if len(seen) < most and analysis.status_map(point).item() == "ok":
            walk = walk_of_case(analysis, point)
            seen.append(assert_only_claimed_change(execution, walk, shapes, point, random, **options))
    return sum(seen)


@pytest.mark.parametrize("name", CASES)
def test_only_claimed_elements_change(name):
    kind, *padding = name.split()
    if kind in WINDOWS and padding[:1] in (["SAME"], ["VALID"]):
        sizes = [*SIZES, (3, 6), (2, 5), (2, 7), (2, 8), (3, 9), (16, 17)]
        assert check(CASES[name], sizes, tight_on=[1], trials=8)
    else:
        check(CASES[name])


RESIZES = {
    f"{method}{' antialiased' * antialias}": lambda x, size, how=(method, False, antialias): tf.image.resize(
        x, size, *how
    )
    for method in [
        "bilinear",
        "nearest",
        "bicubic",
        "area",
        "lanczos3",
        "lanczos5",
        "gaussian",
        "mitchellcubic",
    ]
    for antialias in (False, True)
} | {
    f"{method} of TensorFlow 1{', by corners' * corners}": (
        lambda x, size, how=(method, corners): tf.compat.v1.image.resize(x, size, *how)
    )
    for method in ["bilinear", "nearest", "bicubic", "area"]
    for corners in (False, True)
}


@pytest.mark.parametrize("name", RESIZES)
def test_a_resize_reads_just_what_is_claimed(name):
    case = Case("1,H,1,1; W", lambda x, y: RESIZES[name](x, [tf.shape(y)[0], 1]))
    # The far lobes of the wider kernels come too near to zero to be told from it.
    is_plain = name.split()[0] in ("bilinear", "nearest", "area") and name != "bilinear antialiased"
    sizes = [(8, 16), (16, 8), (9, 27), (16, 16), (13, 7), (7, 11), (32, 4)]
    assert check(case, sizes, len(sizes), tight_on=[1] * is_plain, trials=6)
    # One that lands right on a pixel gives its neighbours no weight.
    has_zeros = name.startswith(("gaussian", "bicubic of"))
    assert check(case, [(16, 32), (32, 16)], tight_on=[1] * (not has_zeros), trials=6)
