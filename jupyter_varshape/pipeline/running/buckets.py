"""Choosing a few accepted sizes to pad images up to, so as to waste the fewest pixels."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import product
from math import prod

import numpy as np
from numpy.typing import NDArray

from jupyter_varshape.data.arguments import require_count

Sides = tuple[int, int]
RoundUp = Callable[[int, int], Sides | None]

# The search tells apart this many heights and widths, which bounds its time and memory for any data.
_GRID_LINES = 48


@dataclass(frozen=True)
class Bucket:
    size: Sides
    images: int
    image_pixels: int

    @property
    def padding(self) -> int:
        return self.images * prod(self.size) - self.image_pixels


@dataclass(frozen=True, repr=False)
class BucketPlan:
    """The buckets from the smallest up, and the number of images that fit none of them."""

    buckets: tuple[Bucket, ...]
    unplaced: int
    axes: int = 2  # with 1, each size is a length and a width of 1

    @property
    def sizes(self) -> list[Sides]:
        return [bucket.size for bucket in self.buckets]

    @property
    def padding(self) -> int:
        """The pixels added to all images together."""
        return sum(bucket.padding for bucket in self.buckets)

    def bucket_for(self, height: int, width: int) -> Sides | None:
        """The smallest bucket that holds an image of this size."""
        return _smallest_holding((height, width), self.sizes)

    def __repr__(self) -> str:
        lines = [f"{'bucket':>13}  {'images':>9}  padding"]
        lines += [_row(" x ".join(map(str, bucket.size[: self.axes])), [bucket]) for bucket in self.buckets]
        if self.buckets:
            lines.append(_row("all", self.buckets))
        if self.unplaced:
            lines.append(f"{'none fits':>13}  {self.unplaced:>9,}")
        lines.append("Padding is given as a share of the pixels fed.")
        return "\n".join(lines)


def plan_buckets(sizes: Mapping[Sides, int], count: int, round_up: RoundUp, axes: int = 2) -> BucketPlan:
    """At most `count` buckets for data with these (height, width) sizes, each with its number of images.

    `round_up(height, width)` gives the next accepted size, or None. Holding every image comes before saving
    pixels. The exact problem is NP-hard, so this is a local search: no swap of one bucket improves on it.
    """
    require_count("buckets", count)
    sizes = {size: images for size, images in sizes.items() if images}
    needs: Counter[Sides] = Counter()
    for size, images in sizes.items():
        if rounded := round_up(*size):
            needs[rounded] += images
    if len(needs) <= count:
        return _plan(sizes, needs, axes)
    groups = _group(needs, _search(needs, count, round_up))
    return _plan(
        sizes, [_tightened(bucket, held, round_up) for bucket, held in groups.items() if bucket], axes
    )


def _search(needs: Mapping[Sides, int], count: int, round_up: RoundUp) -> list[Sides]:
    sizes, images = np.array(list(needs)), np.array(list(needs.values()))
    heights, widths = (_grid_lines(sizes[:, axis], images) for axis in (0, 1))
    cell_ids = np.searchsorted(heights, sizes[:, 0]) * len(widths) + np.searchsorted(widths, sizes[:, 1])
    _, cell_of_size = np.unique(cell_ids, return_inverse=True)
    weights = np.bincount(cell_of_size, images)
    cells = np.zeros((len(weights), 2), dtype=np.int64)
    np.maximum.at(cells, cell_of_size, sizes)

    corners = {*product(heights.tolist(), widths.tolist()), *map(tuple, cells.tolist())}
    candidates = sorted({size for corner in corners if (size := round_up(*corner))} or needs)
    extents = np.array(candidates)
    areas = extents.prod(axis=1).astype(np.float64)
    holds = (extents[:, np.newaxis] >= cells).all(axis=2)
    unplaced_cost = 2 * areas.max() * weights.sum()
    costs = np.where(holds, areas[:, np.newaxis] * weights, unplaced_cost * weights)
    return [candidates[row] for row in _cheapest_rows(costs, count)]


def _grid_lines(lengths: NDArray[np.int64], images: NDArray[np.int64]) -> NDArray[np.int64]:
    """Lengths that lie close together where the images are many, and also reach into the sparse tail."""
    distinct = np.unique(lengths)
    if len(distinct) <= _GRID_LINES:
        return distinct
    order = np.argsort(lengths)
    shares = np.linspace(0, 1, _GRID_LINES // 2 + 1)[1:]
    by_images = lengths[order][np.searchsorted(np.cumsum(images[order]), shares * images.sum())]
    by_length = distinct[np.searchsorted(distinct, distinct[0] + shares * np.ptp(distinct), side="right") - 1]
    return np.union1d(by_images, by_length)


def _cheapest_rows(costs: NDArray[np.float64], count: int) -> list[int]:
    """Rows whose column-wise minimum has a small sum: add the best row, swap until settled, and repeat."""

    def best_beside(others: list[int]) -> tuple[int, float]:
        totals = np.minimum(costs, costs[others].min(axis=0, initial=np.inf)).sum(axis=1)
        return int(totals.argmin()), float(totals.min())

    chosen: list[int] = []
    for _ in range(min(count, len(costs))):
        row, total = best_beside(chosen)
        chosen.append(row)
        settled = 1
        while settled < len(chosen):
            oldest = chosen.pop(0)
            row, new_total = best_beside(chosen)
            improved = new_total < total
            chosen.append(row if improved else oldest)
            total, settled = (new_total, 1) if improved else (total, settled + 1)
    return chosen


def _tightened(bucket: Sides, held: list[Sides], round_up: RoundUp) -> Sides:
    tight = round_up(max(height for height, _ in held), max(width for _, width in held))
    return min(tight or bucket, bucket, key=prod)


def _smallest_holding(size: Sides, buckets: Iterable[Sides]) -> Sides | None:
    holding = (bucket for bucket in buckets if bucket[0] >= size[0] and bucket[1] >= size[1])
    return min(holding, key=_by_area, default=None)


def _by_area(size: Sides) -> tuple[int, Sides]:
    return prod(size), size


def _group(sizes: Iterable[Sides], buckets: list[Sides]) -> dict[Sides | None, list[Sides]]:
    groups: dict[Sides | None, list[Sides]] = {}
    for size in sizes:
        groups.setdefault(_smallest_holding(size, buckets), []).append(size)
    return groups


def _plan(sizes: Mapping[Sides, int], chosen: Iterable[Sides], axes: int) -> BucketPlan:
    groups = _group(sizes, list(chosen))
    buckets = [
        Bucket(bucket, sum(sizes[size] for size in held), sum(sizes[size] * prod(size) for size in held))
        for bucket, held in groups.items()
        if bucket
    ]
    unplaced = sum(sizes[size] for size in groups.get(None, []))
    return BucketPlan(tuple(sorted(buckets, key=lambda bucket: _by_area(bucket.size))), unplaced, axes)


def _row(name: str, buckets: Iterable[Bucket]) -> str:
    totals = [(bucket.images, bucket.padding, bucket.image_pixels) for bucket in buckets]
    images, padding, image_pixels = map(sum, zip(*totals, strict=True))
    return f"{name:>13}  {images:>9,}  {padding / (padding + image_pixels):>7.1%}"
