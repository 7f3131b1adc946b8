"""Exact percentiles of values that come in parts: two rounds of counting, each on half of a float's bits."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from jupyter_varshape.spec.steps import Percentile

Counts = NDArray[np.int64]

_HALF = 1 << 16


def high_counts(part: NDArray[np.float32]) -> Counts:
    """For each sample and channel of an (N, ..., C) part."""
    counts = np.zeros((part.shape[0], part.shape[-1], _HALF), np.int64)
    for place, keys in _keys(part):
        counts[place] = np.bincount(keys >> 16, minlength=_HALF)
    return counts


def low_counts(part: NDArray[np.float32], highs: NDArray[np.int64]) -> Counts:
    """Among the values whose high bits are one of the four `highs` of their sample and channel."""
    counts = np.zeros((*highs.shape, _HALF), np.int64)
    for place, keys in _keys(part):
        for at, high in enumerate(highs[place]):
            counts[(*place, at)] = np.bincount(keys[keys >> 16 == high] & (_HALF - 1), minlength=_HALF)
    return counts


def highs_of(counts: Counts, step: Percentile) -> NDArray[np.int64]:
    """The high bits of the values next below and above each of the two percentiles."""
    ranks, _ = _ranks(counts, step)
    return np.asarray((counts.cumsum(-1)[..., None, :] <= ranks[:, None]).sum(-1))


def bounds(high: Counts, low: Counts, step: Percentile) -> NDArray[np.float32]:
    """Of shape (2, N, C), and to the bit what the step finds in the whole."""
    (ranks, shares), highs = _ranks(high, step), highs_of(high, step)
    below = np.take_along_axis(high.cumsum(-1) - high, highs, -1)
    keys = (highs << 16 | (low.cumsum(-1) <= (ranks - below)[..., None]).sum(-1)).astype(np.uint32)
    values = np.where(keys >> 31, keys ^ np.uint32(1 << 31), ~keys).view(np.float32)
    with np.errstate(invalid="ignore"):
        found = values[..., ::2] + (values[..., 1::2] - values[..., ::2]) * shares
    return np.moveaxis(np.where(high[..., -1:] > 0, np.float32("nan"), found), -1, 0)


def _ranks(counts: Counts, step: Percentile) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
    last = counts[0, 0].sum() - 1
    ranks = last * (np.array([step.low, step.high]) / 100)
    return np.minimum(ranks.astype(np.int64)[:, None] + [0, 1], last).ravel(), (ranks % 1).astype(np.float32)


def _keys(part: NDArray[np.float32]) -> Iterator[tuple[tuple[int, int], NDArray[np.uint32]]]:
    """Integers in the order of the floats. NaN comes last of all."""
    for sample, channel in np.ndindex(part.shape[0], part.shape[-1]):
        values = part[sample, ..., channel].ravel()
        bits = values.view(np.uint32)
        keys = np.where(bits >> 31, ~bits, bits | np.uint32(1 << 31))
        yield (sample, channel), np.where(np.isnan(values), np.uint32(0xFFFFFFFF), keys)
