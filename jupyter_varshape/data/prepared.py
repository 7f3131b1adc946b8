"""A mark on datasets that have been through preprocessing steps, and on their batches."""

from collections.abc import Callable, Sequence
from functools import cache, wraps
from typing import Any

import tensorflow as tf

from jupyter_varshape.spec.steps import Step

_MARK = "_varshape_steps"
_DERIVING = (
    "apply batch cache concatenate enumerate filter flat_map ignore_errors interleave map padded_batch "
    "prefetch ragged_batch rebatch repeat shard shuffle skip take take_while unbatch with_options"
).split()


def is_prepared(value: object, steps: Sequence[Step]) -> bool:
    """Whether these steps made a dataset, one that it is derived from, or the dataset of a batch."""
    return bool(steps) and getattr(value, _MARK, None) == tuple(steps)


def mark(dataset: tf.data.Dataset, steps: Sequence[Step]) -> tf.data.Dataset:
    return _marked(dataset, tuple(steps), (*_DERIVING, "__iter__")) if steps else dataset


def _marked(value: Any, steps: tuple[Step, ...], methods: tuple[str, ...]) -> Any:
    """TensorFlow and Keras need their own classes, so the object stays, as one of a subclass."""
    if not hasattr(value, _MARK):
        own_class: Any = type(value)
        value.__class__ = _marking_class(own_class, methods)
    setattr(value, _MARK, steps)
    return value


@cache
def _marking_class(base: type, methods: tuple[str, ...]) -> type:
    return type(base.__name__, (base,), {name: _marking(getattr(base, name)) for name in methods})


def _marking(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def marking(self: Any, *args: Any, **kwargs: Any) -> Any:
        result, steps = method(self, *args, **kwargs), getattr(self, _MARK, None)
        if steps is None or not tf.executing_eagerly():
            return result
        if isinstance(result, tf.data.Dataset):
            return mark(result, steps)
        if isinstance(result, tf.data.Iterator):
            return _marked(result, steps, ("__next__", "get_next"))
        for part in tf.nest.flatten(result):
            setattr(part, _MARK, steps)
        return result

    return marking
