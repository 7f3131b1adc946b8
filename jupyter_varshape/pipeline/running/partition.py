"""Dividing items of many sizes into batches, so that the calls and the padding together cost little."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jupyter_varshape.pipeline.running.costs import Costs
from jupyter_varshape.pipeline.running.padded import Size


def partition(
    sizes: NDArray[Any], costs: Costs, capacity: Callable[[Size], int], is_full: bool
) -> Iterator[NDArray[Any]]:
    """The rows of each batch. With `is_full`, batches have their `capacity`, and otherwise at most that.

    The items are cut in two, along the axis and at the place that saves most, for as long as that pays.
    """
    pending = [np.arange(len(sizes))]
    while pending:
        own = sizes[rows := pending.pop()]
        largest, smallest = (tuple(each.tolist()) for each in (own.max(0), own.min(0)))
        most = capacity(largest)
        if largest == smallest or capacity(smallest) == 1 or (is_full and len(rows) <= most):
            yield from np.split(rows, range(most, len(rows), most))
            continue
        order, place, saving = _best_cut(own, costs, most if is_full else 1)
        if saving > 0 or len(rows) > most:
            pending += [rows[order[:place]], rows[order[place:]]]
        else:
            yield rows


def _best_cut(sizes: NDArray[Any], costs: Costs, step: int) -> tuple[NDArray[Any], int, float]:
    """An order of the rows, a multiple of `step` to cut it at, and what that saves."""
    count = len(sizes)
    orders = np.argsort(sizes, axis=0, kind="stable").T
    both_ways = np.stack([sizes[orders], sizes[orders[:, ::-1]]])
    covers = np.maximum.accumulate(both_ways, axis=2)
    call, item = (each.reshape(covers.shape[:3]) for each in costs.of(covers.reshape(-1, sizes.shape[1])))
    firsts, lasts = call + item * np.arange(1, count + 1)
    places = np.arange(step, count, step)
    savings = firsts[:, -1:] - firsts[:, places - 1] - lasts[:, count - places - 1]
    axis, best = np.unravel_index(savings.argmax(), savings.shape)
    return orders[axis], int(places[best]), float(savings[axis, best])
