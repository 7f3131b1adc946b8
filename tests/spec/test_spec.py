import contextlib

import pytest
import tensorflow as tf
from analysis import hard_cases
from hypothesis import given, settings
from hypothesis import strategies as st

import jupyter_varshape as vs

CLEAN = "x: (N, C, H?, W? = 8..64)\n-> (N, K, H, W)\nwhere 8 <= H <= 64, W % 8 == 0"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    folder, function = tmp_path_factory.mktemp("spec"), hard_cases.traced(hard_cases.unet)
    tf.saved_model.save(tf.Module(), folder, function)
    return folder


@pytest.mark.parametrize(
    "typed",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("(", "[").replace(")", "]"),
        CLEAN.replace(" ", "\u00a0"),
        CLEAN.replace(", ", ",\t").replace("x:", '"x":'),
        CLEAN.replace("\n", "   # a comment (with a bracket\n\n  "),
        CLEAN.replace("x: ", "").replace("C, ", "C,\n    ").replace("..64)", "..64,)"),
        CLEAN.replace("<=", "≤").replace("->", "→"),
        CLEAN.replace("\n", "; "),
    ],
)
def test_a_spec_as_people_type_it_means_the_same(path, typed):
    assert vs.load(path, typed).summary == vs.load(path, CLEAN).summary


@pytest.mark.parametrize(
    ("spec", "declared"),
    [
        ("", "(N, H?, W?, 3)"),
        ("(?, None, -1, 3)", "(N?, H?, W?, 3)"),
        ("(1, ...)", "(1, H?, W?, 3)"),
        ("(N, H?, 2*H, C)", "(N, H?, 2*H, 3)"),
        ("(N, S?, S, 3)", "(N, S?, S?, 3)"),
    ],
)
def test_ways_to_write_an_axis(path, spec, declared):
    assert vs.load(path, spec).inputs == {"x": declared}


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("(N, H?, W?, 3", "Line 1, column 14: The line ends too soon"),
        ("(N, H?, W?, 3)\nwere H > 3", "Line 2, column 1: Did you mean `where`"),
        ("(N, H?, H/2, 3)", "Divide with //"),
        ("(N, H?, W?)", "x has 4 axes"),
        ("(N, H?, W?, 1)", "x has 3 channels, not 1"),
        ("image: (N, H?, W?, 3)", "no input 'image'. Choose from: x"),
        ("(N, H?, W?, 3)\nwhere Q > 3", "no axis 'Q'"),
        ("(N, H? = 64..8, W?, 3)", "smaller one first"),
        ("(N, H?, W?, 3)\n-> (N, H, W, 99)", "never 99"),
        ("(N, __import__('os').getpid(), W?, 3)", "not expected here"),
        ("(N, H?, W?, 3)\n" + "#" * 30_000, "limit is 20,000"),
    ],
    ids=lambda text: text[:30],
)
def test_a_mistake_is_pointed_at(path, spec, message):
    with pytest.raises(vs.SpecError) as error:
        vs.load(path, spec)
    assert message in str(error.value)


PIECES = [
    *"()[],:?=.*/%+-<>#\n\"", "//", "..", "...", "->", "H", "W?", "N", "0", "7", "9" * 25, "None", "where ",
    "keep ", "adapt pool1", "\npreprocess Resize(8, 8)", "H*W", "//W", "%H", "é", "\0",
]  # fmt: skip
EDITS = st.lists(
    st.tuples(st.integers(0, len(CLEAN)), st.integers(0, 3), st.sampled_from(PIECES)), max_size=4
)


@pytest.mark.parametrize("count", [300, pytest.param(10_000, marks=pytest.mark.slow)])
def test_any_text_gives_answers_or_our_own_error(path, count):
    @settings(max_examples=count, derandomize=True, deadline=None, database=None)
    @given(EDITS)
    def check(edits):
        text = CLEAN
        for at, removed, piece in edits:
            text = text[:at] + piece + text[at + removed :]
        with contextlib.suppress(vs.VarshapeError):
            model = vs.load(path, text)
            assert model.summary.startswith(("Accepts", "No size", "Unknown")) and len(model.rows()) > 5
            assert str(model.check())

    check()
