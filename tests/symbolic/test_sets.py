"""Sets and regions against trying every size."""

from itertools import islice, product

import pytest
from formulas import H, T, W, plain, seeded, symbolic, truths
from hypothesis import given
from hypothesis import strategies as st

from jupyter_varshape.errors import InputError
from jupyter_varshape.symbolic.conditions import any_of, divisible, equal
from jupyter_varshape.symbolic.expr import ceil_div
from jupyter_varshape.symbolic.region import Region

FLATTEN = equal(ceil_div(H, 8) * ceil_div(W, 8), 49)
DIRECTIONS = st.sampled_from(["nearest", "up", "down"])


def heights(*conditions):
    return Region(conditions).sizes(H)


@seeded(400)
@given(truths("H", linear=True) | truths("H"))
def test_set_holds_exactly_the_sizes_that_work(tree):
    found = heights(symbolic(tree))
    expected = [h for h in range(1, 400) if plain(tree, H=h)]
    assert found.between(1, 399).tolist() == list(islice(found, len(expected))) == expected
    for h in (0, -3, 5, *range(1_000_000, 1_000_020), 10**30):
        assert (h in found) == (h > 0 and plain(tree, H=h))
    for h in (1, 7, 50):
        assert found.below(h) == max((each for each in expected if each <= h), default=None)
        later = [each for each in expected if each >= h]
        assert not later or found.above(h) == later[0]
    assert (str(found).startswith("no size")) == (not found)


@seeded(200)
@given(truths("H", linear=True))
def test_sets_with_constant_divisors_are_exact_for_ever(tree):
    assert heights(symbolic(tree)).exact_up_to is None


@seeded(150)
@given(st.lists(truths("HW"), min_size=1, max_size=2), st.integers(1, 45), st.integers(1, 45), DIRECTIONS)
def test_bounded_region(trees, h, w, direction):
    region = Region([*map(symbolic, trees), H <= 40, W <= 40])
    points = [p for p in product(range(1, 41), repeat=2) if all(plain(t, H=p[0], W=p[1]) for t in trees)]
    assert list(region.sizes(H)) == sorted({p[0] for p in points})
    assert list(region.fix({H: h}).sizes(W)) == [p[1] for p in points if p[0] == h]
    assert region.proven_empty() == (not points)

    sign = {"nearest": 0, "up": 1, "down": -1}[direction]
    for target in [(h, w), (h,)]:
        gaps = {p: [a - b for a, b in zip(p, target, strict=False)] for p in points}
        distances = {p: sum(g * g for g in gap) for p, gap in gaps.items() if all(sign * g >= 0 for g in gap)}
        found = region.nearest(dict(zip((H, W), target, strict=False)), direction)
        assert (found and distances[found[H], found[W]]) == min(distances.values(), default=None)


@seeded(40)
@given(truths("HW", linear=True))
def test_unbounded_region_has_a_witness_for_each_size(tree):
    region = Region([symbolic(tree)])
    found = region.sizes(H)
    for h in range(1, min(20, found.exact_up_to or 20)):
        witness = region.fix({H: h}).sizes(W).above(1)
        assert (h in found) == (witness is not None)
        assert (
            plain(tree, H=h, W=witness) if witness else not any(plain(tree, H=h, W=w) for w in range(1, 200))
        )


def test_flatten_before_dense():
    region = Region([FLATTEN])
    assert str(region.sizes(H)) == "1 to 8, 49 to 56, 385 to 392"
    assert str(region.fix({W: 50}).sizes(H)) == "49 to 56"
    assert region.nearest({H: 60, W: 45}) == {H: 56, W: 49}
    assert region.nearest({H: 8}) == {H: 8, W: 385}
    assert region.nearest({H: 400, W: 400}, "up") is None


def test_unbounded_ties_are_exact_far_out():
    found = heights(equal(H, 2 * W), divisible(W, 3))
    assert [h for h in range(1_000_000, 1_000_012) if h in found] == [1_000_002, 1_000_008]
    assert str(found) == "multiples of 6 (exact up to 1,024)"


def test_a_product_bounds_factors_that_could_be_zero():
    found = heights(equal((H // 16) * (W // 16), 196))
    assert (found.exact_up_to, max(found)) == (None, 197 * 16 - 1)


def test_equal_axes_share_their_conditions():
    region = Region([equal(H, W), equal(W, T), divisible(W, 4), divisible(T, 6)])
    assert str(region.sizes(H)) == "multiples of 12"
    assert region.nearest({H: 20}) == {H: 24, W: 24, T: 24}
    assert Region([equal(H, W)]).nearest({}) == {H: 1, W: 1}


@pytest.mark.parametrize(
    ("conditions", "text"),
    [
        ([], "any size"),
        ([H >= 46], "46 and up"),
        ([equal(H, 3)], "3"),
        ([H >= 25, H <= 28], "25 to 28"),
        ([H >= 9, H <= 8], "no size"),
        ([divisible(H, 16)], "multiples of 16"),
        ([divisible(H, 16), H >= 32, H <= 2048], "multiples of 16, from 32 to 2048"),
        ([divisible(H + 1, 4), H >= 7], "7, 11, 15, ..."),
        ([divisible(ceil_div(H, 8), 4)], "25 to 32, 57 to 64, 89 to 96, ... (repeating every 32)"),
        ([any_of([equal(H, 1), H >= 5])], "1, 5 and up"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_sets_print_as_a_person_would_say_them(conditions, text):
    assert str(heights(*conditions)) == text


@pytest.mark.parametrize("listing", [list, len, lambda found: found.between(1, 10**12)])
@pytest.mark.parametrize("conditions", [[], [H <= 10**15]])
def test_listing_too_many_is_refused(conditions, listing):
    with pytest.raises(InputError, match="too many"):
        listing(heights(*conditions))


def test_a_huge_period_gives_a_set_with_a_stated_bound():
    found = heights(divisible(H + 1, 10_007), divisible(H + 1, 10_009))
    assert "exact up to" in str(found)
    assert 10_007 * 10_009 - 1 in found
