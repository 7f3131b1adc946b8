"""`buckets=K`: the sizes that a run pads its items to."""

from collections import Counter
from collections.abc import Callable, Iterable

from jupyter_varshape.errors import InputError
from jupyter_varshape.pipeline.running.buckets import Sides, plan_buckets
from jupyter_varshape.pipeline.running.padded import PaddedBatches, Size


class Bucketing:
    """`census` gives the size of each item. `capacity` gives the most items in a batch of a size."""

    def __init__(
        self, padded: PaddedBatches, count: int, census: Iterable[Size], capacity: Callable[[Size], int]
    ) -> None:
        if not 1 <= len(padded.axes) <= 2:
            raise InputError(
                f"buckets= needs one or two ? axes besides the batch, but the model has {len(padded.axes)}. "
                "Declare them as in (N, H?, W?, C)."
            )
        if padded.obstacle:
            raise InputError(
                f"buckets= would change the results: {padded.obstacle}. Leave it out, or pad all the same "
                'with a line such as `where H % 64 == 0` in the spec and on_mismatch="pad".'
            )
        self._padded, self._capacity = padded, capacity
        self._places = [padded.symbols.index(axis) for axis in padded.axes]
        sizes = Counter(census)
        sides: Counter[Sides] = Counter()
        for size, items in sizes.items():
            sides[self._sides(size)] += items
        usual = max(sizes, key=sizes.__getitem__, default=())

        def round_up(*sides: int) -> Sides | None:
            found = padded.round_up(self._with_sides(usual, sides))
            return self._sides(found) if found else None

        self.plan = plan_buckets(sides, count, round_up, axes=len(self._places))
        self._items = {bucket.size: bucket.images for bucket in self.plan.buckets}

    def _sides(self, size: Size) -> Sides:
        first, second, *_ = *(size[at] for at in self._places), 1
        return first, second

    def _with_sides(self, size: Size, sides: Iterable[int]) -> Size:
        changed = dict(zip(self._places, sides, strict=False))
        return tuple(changed.get(at, length) for at, length in enumerate(size))

    def bucket_for(self, size: Size) -> Size | None:
        """None for an item that has to run at its own size."""
        sides = self.plan.bucket_for(*self._sides(size))
        fed = sides and self._with_sides(size, sides)
        return fed if fed and self._padded.admits(fed) and self._padded.holds(fed, size) else None

    def rows(self, fed: Size) -> int:
        """The length of every batch in a bucket."""
        most = min(self._capacity(fed), self._items[self._sides(fed)])
        return next(rows for rows in range(most, 0, -1) if self._padded.admits(fed, rows))
