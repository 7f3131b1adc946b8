"""`run.save`: a file for each result, and an index of them all."""

import json
import re
import zipfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jupyter_varshape.errors import InputError
from jupyter_varshape.pipeline.results import Result

INDEX = "results.jsonl"

_LONGEST_NAME = 60


def save_results(results: Iterable[Result], folder: Path, overwrite: bool) -> None:
    """Writes an .npz file for each result that has outputs, and a line of the index for every result."""
    taken: set[str] = set()
    try:
        if not overwrite and folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} is not empty. Choose another folder, or pass overwrite=True.")
        folder.mkdir(parents=True, exist_ok=True)
        with (folder / INDEX).open("w", encoding="utf-8", buffering=1) as index:
            for result in results:
                name = None
                if result.outputs is not None:
                    name = _file_name(str(result.key), taken)
                    _write(result.outputs, folder / name)
                print(json.dumps({"key": result.key, "file": name, "error": result.error}), file=index)
    except OSError as error:
        raise InputError(
            f"The results cannot be saved in {folder} ({error}). Choose another place."
        ) from error


def _file_name(key: str, taken: set[str]) -> str:
    """The key's own path where it can be, but never outside the folder, and never one that is taken."""
    pieces = [re.sub(r'[\0-\x1f<>:"|?*]', "_", piece)[-_LONGEST_NAME:] for piece in re.split(r"[/\\]", key)]
    stem = name = "/".join(piece for piece in pieces if piece.strip(". ")) or "_"
    if name.casefold() in taken:
        name = f"{stem} ({len(taken)})"
    taken.add(name.casefold())
    return name + ".npz"


def _write(outputs: dict[str, NDArray[Any]], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".part")
    # np.savez would take an output called "file" for its own argument.
    with zipfile.ZipFile(partial, "w") as archive:
        for name, array in outputs.items():
            with archive.open(name + ".npy", "w", force_zip64=True) as member:
                np.save(member, array.astype(bytes) if array.dtype == object else array)
    partial.replace(path)
