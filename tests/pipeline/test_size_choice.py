"""The chosen size against a plain search through all sizes."""

from math import log

import numpy as np
import pytest
import tensorflow as tf
from zoo import signature_of

import jupyter_varshape as vs
from jupyter_varshape.analysis.size_choice import ArrayOps, choose_size
from jupyter_varshape.pipeline.formulas import ON_TENSORS
from jupyter_varshape.symbolic.conditions import any_of, at_least, divisible, equal, less
from jupyter_varshape.symbolic.expr import symbol
from jupyter_varshape.symbolic.region import Region

H = symbol("H")
SETS = {
    "any": lambda h: [],
    "from 12": lambda h: [at_least(h, 12)],
    "multiples": lambda h: [divisible(h, 16), at_least(h, 32)],
    "odd ones": lambda h: [equal(h % 4, 3), at_least(h, 7)],
    "runs": lambda h: [divisible((h + 7) // 8, 4)],
    "a short first run": lambda h: [divisible((h + 7) // 8, 4), at_least(h, 30)],
    "two runs": lambda h: [any_of([divisible(h, 6), divisible(h, 10)])],
    "a hole": lambda h: [any_of([less(h, 9), at_least(h, 40)])],
}


def chosen(region, given, grow):
    """What NumPy chooses, once TensorFlow's ops have been seen to choose the same."""
    found = choose_size(region, given, given, grow, ArrayOps())
    in_graph = choose_size(
        region, given, {a: tf.constant(size) for a, size in given.items()}, grow, ON_TENSORS
    )
    assert list(map(int, found.values())) == list(map(int, in_graph.values()))
    return tuple(map(int, found.values()))


@pytest.mark.parametrize("name", SETS)
def test_padding_takes_the_next_size_and_resizing_the_nearest_in_ratio(name):
    region, members = Region(SETS[name](H)), [size for size in range(1, 300) if all(SETS[name](size))]
    for size in [*range(1, 45, 3), 64, 65, 201]:
        assert chosen(region, {H: size}, grow=True) == (min(m for m in members if m >= size),)
        (found,) = chosen(region, {H: size}, grow=False)
        assert found in members
        assert abs(log(found / size)) == pytest.approx(min(abs(log(each / size)) for each in members))


TIES = {
    "H == W": lambda h, w: h == w,
    "H == 2 * W": lambda h, w: h == 2 * w,
    "H % 8 == 0, W % 8 == 0, H * W >= 2000": lambda h, w: (h % 8 == 0) & (w % 8 == 0) & (h * w >= 2000),
    "(H + W) % 16 == 0": lambda h, w: (h + w) % 16 == 0,
    "(H * W) % 64 == 0": lambda h, w: h * w % 64 == 0,
    "(H // 16) * (W // 16) == 196": lambda h, w: (h // 16) * (w // 16) == 196,
}


@pytest.mark.filterwarnings("ignore:.*padded")
@pytest.mark.parametrize("tie", TIES)
def test_check_nearest_a_call_and_an_export_name_the_closest_size(tie, tmp_path):
    fed_size = tf.function(lambda x: tf.shape(x)[1:], [tf.TensorSpec([None, None, None], name="x")])
    model = vs.load(fed_size, f"(N, H?, W?)\nwhere {tie}")
    model.export(tmp_path / "1", on_mismatch="pad")
    exported, accepted = signature_of(tmp_path / "1"), np.argwhere(TIES[tie](*np.ogrid[:1500, :1500]))
    for height, width in (17, 30), (33, 21), (50, 9), (17, 700):
        size, image = model.nearest(H=height, W=width, direction="up"), np.zeros((1, height, width))
        assert model.check(H=height, W=width).nearest[-1] == size
        for outputs in model(image, on_mismatch="pad"), exported(image):
            assert list(outputs["output_0"]) == list(size.values())
        gaps = accepted[(accepted >= (height, width)).all(1)] - (height, width)
        assert (size["H"] - height) ** 2 + (size["W"] - width) ** 2 == (gaps**2).sum(1).min()


@pytest.mark.parametrize(
    ("tie", "given", "expected"),
    [
        ("H == 2*W", (17, 30_000), (60_000, 30_000)),
        ("H == 2*W", (50_001, 3), (50_002, 25_001)),
        ("H == 3*W + 1, W % 16 == 0", (5, 20_001), (60_049, 20_016)),
        ("H >= 4*W", (2, 40_000), (160_000, 40_000)),
    ],
)
def test_tied_axes_that_are_far_apart(tie, given, expected):
    same = tf.function(tf.identity, input_signature=[tf.TensorSpec([None, None, None, 1])])
    model = vs.load(same, f"(N, H?, W?, 1)\nwhere {tie}")
    assert tuple(model.nearest(H=given[0], W=given[1], direction="up").values()) == expected
