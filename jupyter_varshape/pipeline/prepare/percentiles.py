"""The `Percentile` step: its statistics, which read a whole sample, and the stretch, which is pointwise."""

from collections.abc import Callable
from dataclasses import dataclass

import tensorflow as tf

from jupyter_varshape.pipeline.axis_ops import shape_of
from jupyter_varshape.spec.steps import Percentile


@dataclass(frozen=True)
class GivenPercentile(Percentile):
    """For values that are too many to hold: the two results come from elsewhere."""

    find: Callable[[tf.Tensor], tuple[tf.Tensor, tf.Tensor]]


def percentiles(step: Percentile, batch: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Those of each sample and channel of an (N, ..., C) batch, as `numpy.percentile` gives them.

    They broadcast against the batch.
    """
    if isinstance(step, GivenPercentile):
        return step.find(batch)
    count, *space, channels = shape_of(batch)
    rows = tf.transpose(tf.reshape(tf.cast(batch, tf.float32), [count, -1, channels]), [0, 2, 1])
    last, has_nan = tf.shape(rows)[2] - 1, tf.reduce_any(tf.math.is_nan(rows), 2)
    rows = tf.where(has_nan[..., tf.newaxis], 0.0, rows)  # selection needs an order

    def at(percent: float) -> tf.Tensor:
        rank = tf.cast(last, tf.float64) * (percent / 100)
        below = tf.cast(rank, tf.int32)
        lower, upper = (tf.raw_ops.NthElement(input=rows, n=n) for n in (below, tf.minimum(below + 1, last)))
        value = tf.where(has_nan, float("nan"), lower + (upper - lower) * tf.cast(rank % 1, tf.float32))
        return tf.reshape(value, [count, *[1] * len(space), channels])

    return at(step.low), at(step.high)


def stretched(batch: tf.Tensor, low: tf.Tensor, high: tf.Tensor) -> tf.Tensor:
    """A channel whose two percentiles are equal is only shifted."""
    return (tf.cast(batch, tf.float32) - low) / tf.where(high == low, 1.0, high - low)
