"""What a run gives: a result for each item, a summary, and files."""

import json
import re
import zipfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jupyter_varshape.errors import InputError

INDEX = "results.jsonl"

_FAILURES_SHOWN = 5
_LONGEST_NAME = 60


@dataclass(frozen=True, slots=True, eq=False)
class Result:
    """An item's outputs without the batch axis, or else the `error` that says why it has none."""

    key: str | int
    outputs: dict[str, NDArray[Any]] | None
    error: str | None = None
    label: Any = None


@dataclass(repr=False)
class Summary:
    """The run so far. `sizes` counts the items that ran by their size, before any padding or resizing."""

    noun: str = "image"
    items: int = 0
    failures: int = 0
    first_failures: list[Result] = field(default_factory=list)
    sizes: Counter[tuple[Any, ...]] = field(default_factory=Counter)
    padded: int = 0
    resized: int = 0
    elements_fed: int = 0
    elements_added: int = 0
    lowest: float = inf
    highest: float = -inf
    traces: int = 0
    compiles: int = 0
    seconds: float = 0

    def count(self, result: Result) -> None:
        self.items += 1
        if result.error:
            self.failures += 1
            if self.failures <= _FAILURES_SHOWN:
                self.first_failures.append(result)

    def __repr__(self) -> str:
        added = f" ({self.elements_added / self.elements_fed:.1%} of all that was fed)" if self.padded else ""
        lines = [
            f"{_counted(self.items, self.noun)} of {_counted(len(self.sizes), 'size')} "
            f"in {self.seconds:.1f} s: {self.items - self.failures:,} ran, {self.failures:,} failed.",
            f"{self.padded:,} padded{added}, {self.resized:,} resized. "
            f"{_counted(self.traces, 'trace')}, {_counted(self.compiles, 'compile')}.",
        ]
        if self.lowest <= self.highest:
            values = "Pixels" if self.noun == "image" else "Values"
            lines.append(f"{values} went in from {self.lowest:.4g} to {self.highest:.4g}.")
        lines += [
            f"  {each.key}: " + "\n    ".join(str(each.error).splitlines()) for each in self.first_failures
        ]
        if self.failures > _FAILURES_SHOWN:
            lines.append(f"  and {self.failures - _FAILURES_SHOWN:,} more, each with its result's `error`.")
        return "\n".join(lines)


def _counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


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
