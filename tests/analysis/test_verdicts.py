import itertools

import numpy as np
import pytest
import tensorflow as tf
from analysis import hard_cases as cases
from analysis.hard_cases import layer, really, traced
from networks import weights

import jupyter_varshape as vs
from jupyter_varshape.rules.registry import RULES

SPEC = "(N, H?, W?, 3)"
# The width, and the heights up to 24 that TensorFlow runs to no purpose.
CASES = {
    cases.unet: (8, set()),
    cases.inception_block: (8, set()),
    cases.pyramid: (8, {1, 2}),
    cases.valid_stack: (8, {1, 2, 3, 4}),
    cases.flatten_dense: (8, set()),
    cases.folding: (8, {11, 12, 17, 18, 23, 24}),
    cases.fixed_window: (8, set(range(9, 15))),
    cases.positions: (4, {4, 5, 6, 7}),
}


def loaded(function, spec=SPEC):
    return vs.load(traced(function), spec)


@pytest.mark.parametrize("function", CASES)
def test_verdicts_sets_and_shapes_agree_with_execution(function):
    model, (width, meaningless) = loaded(function), CASES[function]
    heights = np.arange(1, 25)
    statuses, accepted = model.status_map(H=heights, W=width), model.sizes("H", W=width)
    for height, mapped in zip(heights.tolist(), statuses, strict=True):
        real, verdict = really(function, 1, height, width, 3), model.check(H=height, W=width)
        assert verdict.status == mapped and (height in accepted) == (verdict.status == "ok")
        if height in meaningless:
            assert real is not None and verdict.status == "suspect", verdict
        elif real is None or 0 in real:
            assert verdict.status in ("fails", "suspect"), height
        else:
            assert verdict.status == "ok", verdict
            assert model.output_shapes(H=height, W=width) == {"output_0": real}


def test_branches_that_round_differently_are_explained():
    assert really(cases.inception_block, 1, 35, 36, 3) is None
    assert str(loaded(cases.inception_block).check(H=35, W=36)).splitlines() == [
        "35 x 36 fails at mixed (Concatenate): its inputs have heights 18 and 17.",
        "  branch_conv  (H + 1)//2 = 18",
        "  branch_pool  H//2       = 17",
        "They part at branch_conv, which halves 35 and rounds up, and at branch_pool, which halves 35 and "
        "drops the remainder.",
        'H and W must be multiples of 2. Nearest: 34 x 36 or 36 x 36. on_mismatch="pad" runs it at 36 x 36 '
        "and crops the result.",
    ]


@pytest.mark.parametrize(
    ("function", "height", "blamed", "cause"),
    [
        (cases.flatten_dense, 20, "logits", "matmul against fixed weights"),
        (cases.folding, 7, "flat", "hard-coded"),
        (cases.folding, 12, "flat", "`-> (M, 2)`"),
        (cases.fixed_window, 12, "pool", "used as global pooling"),
        (cases.valid_stack, 3, "pool", "too small"),
        (cases.positions, 20, "embed", "stored table"),
    ],
)
def test_the_classic_causes_are_named(function, height, blamed, cause):
    verdict = loaded(function).check(H=height, W=8)
    assert verdict.layer == blamed and cause in str(verdict)


def test_an_endless_set_is_exact_far_out_and_never_listed():
    model = loaded(cases.unet)
    assert model.summary == "Accepts H and W that are multiples of 4"
    assert really(cases.unet, 1, 1_000_000, 4, 3) and 1_000_000 in model.sizes("H")
    assert not really(cases.unet, 1, 1_000_002, 4, 3) and 1_000_002 not in model.sizes("H")
    assert list(itertools.islice(model.sizes("H"), 3)) == [4, 8, 12]
    with pytest.raises(vs.InputError, match="too many"):
        list(model.sizes("H"))


def test_bounds_and_conditions_narrow_the_sizes():
    model = loaded(cases.unet, "(N, H? = 8..40, W?, C)\nwhere H % 8 == 0, 8 <= W <= 40, W % 8 == 0")
    assert model.summary == "Accepts H and W that are multiples of 8, from 8 to 40; C = 3"
    assert "the spec asks for H % 8 == 0" in str(model.check(H=12, W=8))
    assert model.nearest(H=100, W=13) == {"H": 40, "W": 16}
    assert model.nearest(H=17, W=17, direction="up") == {"H": 24, "W": 24}
    with pytest.raises(vs.ShapeError, match="at or above"):
        model.nearest(H=41, W=8, direction="up")


def test_an_output_line_keeps_the_sizes_that_come_back_whole():
    def function(x):
        return cases.up(cases.pool(x))

    model = loaded(function, "(N, C, H?, W?)\n-> (N, K, H, W)")
    whole = [h for h in range(2, 20) if really(function, 1, h, 8, 3)[1] == h]
    assert model.sizes("H").between(1, 19).tolist() == whole


def test_declaring_the_rows_lifts_the_fold_rule():
    model = loaded(cases.folding, f"{SPEC}\n-> (M, 2)")
    assert model.output_shapes(H=12, W=8) == {"output_0": really(cases.folding, 1, 12, 8, 3)}
    assert model.accepts(H=12, W=8)


def test_a_tap_at_a_stand_in_for_global_pooling_stays_suspect():
    assert loaded(cases.fixed_window).tap("pool").check(H=12, W=8).status == "suspect"


def test_tied_axes_are_exact():
    model = loaded(cases.flatten_dense)
    works = {(h, w) for h in range(1, 27) for w in range(1, 27) if really(cases.flatten_dense, 1, h, w, 3)}
    assert list(model.sizes("H")) == sorted({h for h, _ in works})
    nearest = model.nearest(H=10, W=10)
    distance = min((h - 10) ** 2 + (w - 10) ** 2 for h, w in works)
    assert (nearest["H"] - 10) ** 2 + (nearest["W"] - 10) ** 2 == distance and tuple(
        nearest.values()
    ) in works
    assert model.accepts(H=24) and not model.accepts(H=25)


def test_a_text_model_is_bounded_by_its_positions_and_ties_its_inputs():
    def function(ids, mask):
        return tf.gather(weights(12, 4), tf.range(tf.shape(ids)[1])) * tf.stack([ids, mask], 2)[..., :1]

    specs = [tf.TensorSpec([None, None], name=name) for name in ("ids", "mask")]
    model = vs.load(tf.function(function).get_concrete_function(*specs), "ids: (N, T?)\nmask: (N, T)")
    runs = [t for t in range(1, 20) if really(lambda x: function(x, x), 1, t)]
    assert list(model.sizes("T")) == runs
    with pytest.raises(vs.ShapeError, match="T is 5 by the other axes"):
        model({"ids": np.ones((1, 5), "float32"), "mask": np.ones((1, 6), "float32")})


def test_a_model_that_no_size_fits_says_so():
    model = loaded(lambda x: layer("join", tf.concat, [x, tf.pad(x, [(0, 0), (0, 1), (0, 0), (0, 0)])], 3))
    assert model.summary.startswith("No size works") and not model.sizes("H")


def test_an_op_without_a_rule_is_unknown_and_never_a_guess(monkeypatch):
    monkeypatch.delitem(RULES, "SpaceToDepth")

    def function(x):
        return layer("custom", tf.nn.space_to_depth, x, 2)

    model = loaded(function)
    assert model.summary.startswith("Unknown, because there is no rule for the op SpaceToDepth at custom")
    assert model.check(H=8, W=8).status == "unknown" and not model.accepts(H=8, W=8)
    assert model.output_shapes(H=8, W=8) == {"output_0": really(function, 1, 8, 8, 3)}
    assert really(function, 1, 7, 8, 3) is None and model.check(H=7, W=8).status == "fails"
    with pytest.raises(vs.ShapeError, match="unknown"):
        8 in model.sizes("H")  # noqa: B015


@pytest.mark.parametrize(
    ("sizes", "message"),
    [
        ({"h": 8}, "no axis 'h'"),
        ({"H": 0}, "whole number"),
        ({"H": 8.5}, "whole number"),
        ({"H": "8"}, "whole"),
    ],
)
def test_a_bad_size_is_refused(sizes, message):
    with pytest.raises(vs.InputError, match=message):
        loaded(cases.unet).check(**sizes)


def test_large_powers_do_not_overflow():
    model = loaded(cases.unet, f"{SPEC}\nwhere H*H*H*H*H*H*H*H % 7 == 1")
    assert model.sizes("H").between(1, 3000).tolist() == [h for h in range(4, 3001, 4) if h**8 % 7 == 1]


def test_a_summary_never_names_a_size_that_fails():
    assert loaded(cases.unet, f"{SPEC}\nwhere H*W == 999999999989").summary.startswith("No size")
    assert loaded(cases.unet, "(N, 30, 30, 3)").summary.startswith(
        "No size works. (N, 30, 30, 3) fails at skip2"
    )


def test_many_inputs_that_must_pool_alike():
    def function(*inputs):
        return tf.add_n([tf.nn.max_pool1d(each, 4, 4, "VALID") for each in inputs])

    specs = [tf.TensorSpec([None, None, 2], name=f"x{place}") for place in range(6)]
    model = vs.load(tf.function(function).get_concrete_function(*specs))
    assert str(model.sizes("T")) == "4 and up" and list(model.sizes("T3", T=41)) == [40, 41, 42, 43]
    for wish in (
        {"T": 41, "T2": 30},
        dict(zip(["T", "T2", "T3", "T4", "T5", "T6"], range(5, 600, 100), strict=True)),
    ):
        shapes = model.input_shapes(**model.nearest(**wish)).values()
        assert function(*map(tf.ones, shapes)).shape[1] > 0
