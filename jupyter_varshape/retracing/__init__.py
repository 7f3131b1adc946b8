"""Why the user's own tf.functions retrace, and what to do about it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import tensorflow as tf

from jupyter_varshape.errors import VarshapeError

if TYPE_CHECKING:
    from jupyter_varshape.retracing.watcher import Watch


def watch(function: object = None, *, max_events: int = 1000) -> Watch:
    """Record the traces and XLA compiles inside a `with` block, on every thread, and say why each came.

    `function` narrows it to one tf.function, one method, or the predict, fit and evaluate of one Keras model.
    """
    with _needing_internals("watch"):
        from jupyter_varshape.retracing.watcher import Watch
    return Watch(function, max_events)


def share_traces(function: Any, /, **varying: object) -> Any:
    """A tf.function that gives the results of `function`, with one trace for calls that differ as named.

    `x=[1, 2]` names axes of a tensor, `rate="float32"` a Python number and its dtype as a tensor, and
    `batch={"ids": [1]}` an item. A call that is not known to be safe in a shared trace goes to `function`.
    """
    with _needing_internals("share_traces"):
        from jupyter_varshape.retracing.sharing import shared
    return shared(function, varying)


@contextmanager
def _needing_internals(name: str) -> Iterator[None]:
    try:
        yield
    except ImportError as error:
        raise VarshapeError(
            f"{name}() needs a private part of TensorFlow that version {tf.__version__} has moved: {error}. "
            "Upgrade jupyter_varshape. Calls and exports do not need it."
        ) from error
