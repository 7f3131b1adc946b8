"""Why the user's own tf.functions retrace, and what to do about it."""

from jupyter_varshape.watch.watcher import Watch, watch

__all__ = ["Watch", "watch"]
