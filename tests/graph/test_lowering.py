"""Formulas as ops, against plain integers and NumPy."""

import numpy as np
import pytest
import tensorflow as tf
from formulas import H, W, plain, seeded, sizes, symbolic, truths
from hypothesis import given

from jupyter_varshape.pipeline.formulas import evaluate
from jupyter_varshape.symbolic import reals

HEIGHTS, WIDTHS = np.random.default_rng(0).integers(1, 40, (2, 30)).tolist()


def lowered(formula):
    (found,) = evaluate([formula], {H: tf.constant(HEIGHTS), W: tf.constant(WIDTHS)})
    return np.broadcast_to(found, len(HEIGHTS)).tolist()


@seeded(150)
@given(sizes(["H", "W"]) | truths(["H", "W"]))
def test_vectors_of_lengths_give_what_plain_integers_give(tree):
    assert lowered(symbolic(tree)) == [plain(tree, H=h, W=w) for h, w in zip(HEIGHTS, WIDTHS, strict=True)]


@pytest.mark.parametrize("function", "add subtract multiply divide mod fmod maximum minimum power".split())
def test_floats_are_replayed(function):
    left = reals.compute("multiply", "float32", H - 20, 0.75)
    left = reals.compute("where", "float32", reals.compare("less_equal", "float32", left, 9.0), left, 0.5)
    formula = reals.to_integer(
        reals.compute("rint", "float32", reals.compute(function, "float32", left, 2.0))
    )
    values = (np.array(HEIGHTS, np.float32) - 20) * np.float32(0.75)
    assert lowered(formula) == np.rint(getattr(np, function)(np.where(values <= 9, values, 0.5), 2)).tolist()


def test_a_division_by_zero_gives_zero_as_in_formulas():
    assert lowered(H // (W % 2)) == [h * (w % 2) for h, w in zip(HEIGHTS, WIDTHS, strict=True)]
