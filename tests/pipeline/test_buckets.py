from collections import Counter
from itertools import combinations, product

import numpy as np
import pytest

from jupyter_varshape.errors import InputError
from jupyter_varshape.pipeline.running.buckets import plan_buckets


def up_to_16(height, width):
    return (-(-height // 16) * 16, -(-width // 16) * 16) if max(height, width) <= 2048 else None


def padding(sizes, buckets):
    def added(height, width):
        return min((h * w for h, w in buckets if h >= height and w >= width), default=np.inf) - height * width

    return sum(count * added(*size) for size, count in sizes.items())


@pytest.mark.parametrize("seed", range(8))
def test_the_plan_is_close_to_the_best_of_all(seed):
    sizes = Counter(map(tuple, np.random.default_rng(seed).integers(1, 81, (12, 2)).tolist()))
    plan = plan_buckets(sizes, 3, up_to_16)
    best = min(padding(sizes, each) for each in combinations(product(range(16, 81, 16), repeat=2), 3))
    assert best <= plan.padding == padding(sizes, plan.sizes) <= 1.2 * best


def test_many_sizes_all_get_an_accepted_bucket():
    sizes = Counter(map(tuple, np.random.default_rng(0).integers(30, 2000, (3000, 2)).tolist()))
    plan = plan_buckets(sizes, 8, up_to_16)
    assert len(plan.sizes) == 8 and all(up_to_16(*size) == size for size in plan.sizes)
    assert sum(bucket.images for bucket in plan.buckets) == 3000


def test_few_sizes_are_their_own_buckets_and_the_oversized_are_counted():
    plan = plan_buckets({(30, 32): 2, (64, 64): 1, (5000, 10): 4}, 8, up_to_16)
    assert (plan.sizes, plan.unplaced, plan.bucket_for(33, 1)) == ([(32, 32), (64, 64)], 4, (64, 64))
    assert "32 x 32" in str(plan) and "none fits" in str(plan)


@pytest.mark.parametrize("count", [0, -1, 2.5, True, "8"])
def test_a_bad_count_is_refused(count):
    with pytest.raises(InputError, match="whole number"):
        plan_buckets({(1, 1): 1}, count, up_to_16)
