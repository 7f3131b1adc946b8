"""The chosen size against a plain search through all sizes."""

from math import log

import pytest

from jupyter_varshape.pipeline.size_choice import choose_size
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


@pytest.mark.parametrize("name", SETS)
def test_padding_takes_the_next_size_and_resizing_the_nearest_in_ratio(name):
    region, members = Region(SETS[name](H)), [size for size in range(1, 300) if all(SETS[name](size))]
    for size in [*range(1, 45, 3), 64, 65, 201]:
        assert int(choose_size(region, [H], {H: size}, grow=True)[H]) == min(m for m in members if m >= size)
        found = int(choose_size(region, [H], {H: size}, grow=False)[H])
        assert found in members
        assert abs(log(found / size)) == pytest.approx(min(abs(log(each / size)) for each in members))
