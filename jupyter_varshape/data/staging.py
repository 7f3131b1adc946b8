"""A file or folder that takes its place whole or not at all."""

import ctypes
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from secrets import token_hex

from jupyter_varshape.paths import AnyPath

_AT_FDCWD, _RENAME_EXCHANGE = -100, 2


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """A free name with the same suffix. What is made there replaces `path`, if nothing goes wrong."""
    # Beside the target, so that moving is one rename; and not a number, which TensorFlow Serving would load.
    # Not by mkdtemp either, whose private permissions the files would inherit on Windows.
    new = path.with_name(f".varshape-partial-{token_hex(4)}{path.suffix}")
    old = path.with_name(name_aside(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield new
        if new.is_dir() and path.exists():
            if _exchange(new, path):
                return
            path.rename(old)
        new.replace(path)
    finally:
        if old.exists() and new.exists():
            old.rename(path)
        for leftover in new, old:
            shutil.rmtree(leftover, ignore_errors=True)
            with suppress(OSError):
                leftover.unlink()


def name_aside(path: AnyPath) -> str:
    """In plain sight, in case the process is killed while what was replaced is there."""
    return f"{path.name}.replaced-{token_hex(4)}"


def _exchange(one: Path, other: Path) -> bool:
    """Swaps two folders in one step, where the system and its file system can."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    arguments = _AT_FDCWD, os.fsencode(one), _AT_FDCWD, os.fsencode(other), _RENAME_EXCHANGE
    return rename is not None and rename(*arguments) == 0
