"""Putting a folder in place whole or not at all."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import rmtree

from jupyter_varshape.errors import ModelError


@contextmanager
def replacing(path: Path, overwrite: bool, source: Path | None) -> Iterator[Path]:
    """A place to write to, which becomes `path` if nothing goes wrong. `source` must come to no harm."""
    path = path.expanduser().resolve()
    if source and (path.is_relative_to(source.resolve()) or source.resolve().is_relative_to(path)):
        raise ModelError(f"Exporting to {path} would change the source model, {source}. Choose another path.")
    if Path.cwd().is_relative_to(path):
        raise ModelError(f"Exporting to {path} would replace the working directory. Name a folder in it.")
    if not (holder := next(each for each in path.parents if each.exists())).is_dir():
        raise ModelError(f"Cannot export to {path}: {holder} is a file, not a folder. Choose another path.")
    _require_free(path, overwrite)
    path.parent.mkdir(parents=True, exist_ok=True)
    # Beside the target, so that moving is one rename; and not a number, which TensorFlow Serving would load.
    work = Path(tempfile.mkdtemp(prefix=".varshape-export-", dir=path.parent))
    new, old = work / "new", work / "old"
    try:
        yield new
        _require_free(path, overwrite)
        if path.exists():
            path.rename(old)
        new.rename(path)
    finally:
        if old.exists() and new.exists():
            old.rename(path)
        rmtree(work, ignore_errors=True)


def _require_free(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise ModelError(f"{path} exists already. Choose another path, or pass overwrite=True to replace it.")
