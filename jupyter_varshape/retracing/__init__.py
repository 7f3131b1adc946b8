"""Why the user's own tf.functions retrace, and what to do about it."""

from jupyter_varshape.retracing.watcher import Watch, watch

__all__ = ["Watch", "watch"]
