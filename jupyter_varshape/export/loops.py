"""A function for each of a number of rows, in a graph, where its results may differ in size."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import tensorflow as tf


class Kept(NamedTuple):
    values: tf.TensorArray
    sizes: tf.Tensor  # the shape of each
    static: tf.TensorShape

    def __call__(self, row: tf.Tensor) -> tf.Tensor:
        return tf.ensure_shape(self.values.read(row), self.static)

    def stacked(self, rows: tf.Tensor | None = None, size: Any = None) -> tf.Tensor:
        """Padded with zeros at the far ends, to `size` or to the largest. Without `rows`, all of them."""
        if rows is None and self.static.is_fully_defined():
            return self.values.stack()
        size = tf.reduce_max(self.sizes, axis=0) if size is None else size

        def padded(each: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
            row, lack = each
            widths, filler = tf.stack([tf.zeros_like(lack), lack], 1), tf.zeros([], self.values.dtype)
            return tf.ensure_shape(tf.pad(self(row), widths, constant_values=filler), self.static)

        rows = tf.range(tf.shape(self.sizes)[0]) if rows is None else rows
        lacks, spec = size - tf.gather(self.sizes, rows), tf.TensorSpec(self.static, self.values.dtype)
        return tf.map_fn(padded, (rows, lacks), fn_output_signature=spec)


def for_each(function: Callable[[tf.Tensor], Mapping[str, tf.Tensor]], count: tf.Tensor) -> dict[str, Kept]:
    one = tf.function(function, autograph=False).get_concrete_function(tf.TensorSpec([], tf.int32))
    names, static = list(one.structured_outputs), one.output_shapes

    def keep(row: tf.Tensor, values: list[Any], sizes: list[Any]) -> tuple[Any, ...]:
        outputs = one(row)
        return (
            row + 1,
            [kept.write(row, outputs[name]) for name, kept in zip(names, values, strict=True)],
            [kept.write(row, _size(outputs[name])) for name, kept in zip(names, sizes, strict=True)],
        )

    values = [
        tf.TensorArray(one.output_dtypes[name], count, element_shape=static[name], infer_shape=False)
        for name in names
    ]
    sizes = [tf.TensorArray(tf.int32, count) for _ in names]
    _, values, sizes = tf.while_loop(
        lambda row, *_: row < count, keep, (0, values, sizes), parallel_iterations=2
    )
    return {
        name: Kept(kept, size.stack(), static[name])
        for name, kept, size in zip(names, values, sizes, strict=True)
    }


def _size(tensor: tf.Tensor) -> tf.Tensor:
    """Put in a list as it comes from Shape, it would make TensorFlow log that the graph is invalid."""
    return tf.cast(tf.shape(tensor, tf.int64), tf.int32)
