"""Why the user's own tf.functions retrace, and what to do about it."""

from __future__ import annotations

from typing import TYPE_CHECKING

import tensorflow as tf

from jupyter_varshape.errors import VarshapeError

if TYPE_CHECKING:
    from jupyter_varshape.retracing.watcher import Watch


def watch(function: object = None, *, max_events: int = 1000) -> Watch:
    """Record the traces and XLA compiles inside a `with` block, on every thread, and say why each came.

    `function` narrows it to one tf.function, one method, or the predict, fit and evaluate of one Keras model.
    """
    try:
        from jupyter_varshape.retracing.watcher import Watch
    except ImportError as error:
        raise VarshapeError(
            f"watch() needs a private part of TensorFlow that version {tf.__version__} has moved: {error}. "
            "Upgrade jupyter_varshape. Calls and exports do not need it."
        ) from error
    return Watch(function, max_events)
