"""Until its importers have moved."""

from jupyter_varshape.data.readers.stored import MAX_PIXELS

__all__ = ["MAX_PIXELS"]
