"""Where progress is shown."""

import sys
from typing import TextIO


def channel() -> TextIO:
    """A notebook shows the error stream in red."""
    return sys.stdout if type(sys.stdout).__module__.startswith("ipykernel") else sys.stderr
