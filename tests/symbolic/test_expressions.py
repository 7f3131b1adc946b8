"""Expressions and conditions against plain integers."""

import re
from math import prod

import numpy as np
import pytest
from formulas import H, T, W, plain, seeded, sizes, symbolic, truths
from hypothesis import given
from hypothesis import strategies as st

from jupyter_varshape.symbolic import reals
from jupyter_varshape.symbolic.conditions import divisible, equal, equal_products
from jupyter_varshape.symbolic.evaluate import Program, substitute
from jupyter_varshape.symbolic.expr import ceil_div, highest, lowest, maximum, product
from jupyter_varshape.symbolic.printing import show, show_shape
from jupyter_varshape.symbolic.terms import UndecidedError

POINTS = [(h, w) for h in (*range(1, 14), 32, 97, 1000) for w in (1, 2, 3, 8, 15, 49)]
FORMULAS = sizes("HW") | truths("HW")


@seeded(500)
@given(FORMULAS)
def test_every_way_of_evaluating_agrees_with_integers(tree):
    formula, expected = symbolic(tree), [plain(tree, H=h, W=w) for h, w in POINTS]
    program = Program([formula], [H, W])
    assert [program.at(*point)[0] for point in POINTS] == expected
    assert (program.over(*np.array(POINTS).T)[0] == np.array(expected)).all()
    assert [substitute(formula, {H: h, W: w}) for h, w in POINTS[::7]] == expected[::7]
    assert substitute(substitute(formula, {H: 2 * W + 1}), {W: 5}) == plain(tree, H=11, W=5)


@seeded(400)
@given(sizes("HW"))
def test_bounds_hold(tree):
    size, values = symbolic(tree), [plain(tree, H=h, W=w) for h, w in POINTS]
    assert lowest(size) <= min(values) and max(values) <= highest(size)


@seeded(500)
@given(FORMULAS)
def test_printed_formula_means_the_same_in_python(tree):
    text = show(symbolic(tree))
    if not text.endswith("…"):
        code = compile(text.replace(" = ", " == "), "<formula>", "eval")
        assert [eval(code, {"H": h, "W": w}) for h, w in POINTS] == [plain(tree, H=h, W=w) for h, w in POINTS]


def _factors(name):
    shrunk = st.tuples(st.sampled_from(["//", "ceil"]), st.just(name), st.integers(1, 4))
    return st.lists(shrunk | st.integers(1, 4), min_size=1, max_size=2)


@seeded(300)
@given(_factors("H"), _factors("W"), _factors("H"), _factors("W"))
def test_equal_products_of_positive_sizes(a, b, c, d):
    program = Program([equal_products(map(symbolic, a + b), map(symbolic, c + d))], [H, W])
    for h, w in POINTS:
        left, right = (prod(plain(tree, H=h, W=w) for tree in side) for side in (a + b, c + d))
        assert not (left and right) or program.at(h, w) == [left == right]


@pytest.mark.parametrize(
    ("formula", "text"),
    [
        (H // 2 // 2 // 4 * 4, "4*(H//16)"),
        (ceil_div(ceil_div(H, 2), 2), "(H + 3)//4"),
        ((2 * H + 1) // 2, "H"),
        (product([H, W, 6]) // (2 * W), "3*H"),
        (maximum(H, 1), "H"),
        (divisible(H, 16), "H % 16 = 0"),
        (H // 4 >= 3, "H >= 12"),
        (equal(ceil_div(H, 8) * ceil_div(W, 8), 49), "((H + 7)//8)*((W + 7)//8) = 49"),
        (equal_products([H, W], [H // 7, 7, W // 7, 7]), "H % 7 = 0 and W % 7 = 0"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_normal_form_reads_well(formula, text):
    assert show(formula) == text


def test_shapes_print_as_tuples():
    assert [show_shape(shape) for shape in [None, (), (H,), (None, T + 1)]] == [
        "?",
        "()",
        "(H,)",
        "(?, T + 1)",
    ]


def test_numpy_integers_count_as_integers():
    two = np.int64(2)
    formulas = [(T * two + np.int32(77)) // np.int64(79), maximum(T, np.int64(83)), np.int64(89) // T]
    assert Program(formulas, [T]).at(40) == [1, 83, 2]


def test_floats_round_as_their_dtype_does():
    size = reals.compute("positive", "float32", H)
    scaled = reals.to_integer(
        reals.compute("multiply", "float32", size, reals.compute("divide", "float32", 800.0, size))
    )
    heights = np.arange(1, 5001)
    expected = (heights.astype("float32") * (np.float32(800) / heights.astype("float32"))).astype(int)
    assert (expected != 800).any()
    assert (Program([scaled], [H]).over(heights)[0] == expected).all()
    assert [substitute(scaled, {H: h}) for h in range(1, 200)] == expected[:199].tolist()


def test_an_open_condition_is_no_bool():
    with pytest.raises(UndecidedError, match=re.escape("H >= 4")):
        bool(H > 3)


def test_endless_nesting_is_refused():
    size = H
    with pytest.raises(UndecidedError, match="nests"):
        for _ in range(1000):
            size = size * 3 // 2
