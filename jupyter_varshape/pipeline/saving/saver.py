"""Which items a save runs, and what becomes of the results that are there already."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING

from jupyter_varshape.bridge.interrupts import uninterrupted
from jupyter_varshape.data.arguments import require_choice, require_flag
from jupyter_varshape.data.item import Item
from jupyter_varshape.errors import InputError
from jupyter_varshape.paths import AnyPath
from jupyter_varshape.pipeline.results import Result
from jupyter_varshape.pipeline.saving.digests import item_digest, settings_digest
from jupyter_varshape.pipeline.saving.encoding import FORMATS, Encoder
from jupyter_varshape.pipeline.saving.folder import ResultFolder
from jupyter_varshape.pipeline.saving.index import IndexEntry

if TYPE_CHECKING:
    from jupyter_varshape.pipeline.running.run import Run

_ELSEWHERE = "Choose another folder, or replace them with overwrite=True."

_Encoded = tuple[Result, dict[str, bytes]]


class Saver:
    def __init__(self, run: Run, path: AnyPath, overwrite: bool, resume: bool, format: str) -> None:
        require_flag("overwrite", overwrite)
        require_flag("resume", resume)
        require_choice("format", format, FORMATS)
        if overwrite and resume:
            raise InputError("overwrite=True replaces earlier results, and resume=True keeps them. Give one.")
        self._run, self._format, self._folder = run, format, ResultFolder(path, replaces_unlisted=resume)
        self._settings = run.settings
        self._digest = settings_digest(self._settings)
        self._encode = Encoder(format, run.output_axes, run.rescaled)
        self._earlier = self._folder.earlier()
        self._earlier_files = {path / name for entry in self._earlier for name in entry.files}
        self._kept = [entry for entry in self._earlier if resume and self._folder.holds(entry)]
        self._dropped = [entry for entry in self._earlier if overwrite and entry.files]
        if obstacle := self._obstacle() if resume else None:
            raise InputError(f"The results in {path} cannot be continued: {obstacle}. {_ELSEWHERE}")
        if self._earlier and not (overwrite or resume):
            go_on = "" if self._obstacle() else " To go on where they stop, pass resume=True."
            raise InputError(f"{path} is not empty: it holds earlier results. {_ELSEWHERE}{go_on}")
        self._unclaimed: dict[str | int, deque[IndexEntry]] = defaultdict(deque)
        for entry in self._kept:
            self._unclaimed[entry.key].append(entry)
        self._in_order: list[IndexEntry | None] = []
        self._running: deque[tuple[int, str | None]] = deque()  # each item's place in that order, and digest

    def save(self) -> None:
        self._run.restart(self._is_wanted)
        results = ((result, self._files(result)) for result in self._run)
        first = self._until_one_runs(results) if self._dropped else []
        self._folder.begin(self._kept, self._dropped)
        try:
            for result, files in chain(first, results):
                self._add(result, files)
        finally:
            with uninterrupted():
                self._folder.end(filter(None, self._in_order))

    def _until_one_runs(self, results: Iterator[_Encoded]) -> list[_Encoded]:
        """Earlier results go only once there is a new one, so that a mistake in the call costs none."""
        taken = []
        for result, files in results:
            taken.append((result, files))
            if files:
                return taken
        cause = f"The first failed with: {taken[0][0].error}" if taken else "The source is empty."
        raise InputError(f"No item ran, so the results in {self._folder.path} stay as they were. {cause}")

    def _obstacle(self) -> str | None:
        """Why this run cannot go on from the earlier results."""
        saved = [entry for entry in self._earlier if entry.files]
        # What ran while other sizes were refused is what would run now.
        digests = {None, self._digest, settings_digest({**self._settings, "on_mismatch": "error"})}
        if not all(name.endswith(f".{self._format}") for entry in saved for name in entry.files):
            return f'their format is not "{self._format}"'
        if any(entry.run_digest not in digests for entry in saved):
            return "they are of another model, other steps or other options"
        if saved and self._run.keeps_state:
            return "the model keeps state from item to item, so none can be passed over"
        return None

    def _is_wanted(self, item: Item) -> bool:
        if isinstance(item.data, AnyPath) and item.data in self._earlier_files:
            raise InputError(
                f"The source holds {item.data}, which is one of the results in {self._folder.path}. "
                "Save to a folder outside the source."
            )
        digest, saved = item_digest(item.data), self._unclaimed.get(item.key)
        entry = saved.popleft() if saved else None
        if entry is None:
            self._running.append((len(self._in_order), digest))
        elif digest and entry.item_digest not in (None, digest):
            raise InputError(
                f"The results in {self._folder.path} cannot be continued: the item {item.key!r} has changed "
                f"since {entry.files[0]} was saved. Delete that file to have it run again. If the source is "
                "another one, choose another folder."
            )
        else:
            self._run.summary.saved_before += 1
        self._in_order.append(entry)
        return entry is None

    def _files(self, result: Result) -> dict[str, bytes]:
        try:
            return {} if result.outputs is None else self._encode(result.outputs)
        except InputError as error:
            raise InputError(f"{result.key} cannot be saved as {self._format}: {error}") from None

    def _add(self, result: Result, files: dict[str, bytes]) -> None:
        place, digest = self._running.popleft()
        names = {output: self._folder.name_for(f"{output}/{result.key}", self._format) for output in files}
        entry = IndexEntry(result.key, names.get("") or names or None, result.error, digest, self._digest)
        with uninterrupted():
            self._folder.add(entry, {names[output]: data for output, data in files.items()})
            self._in_order[place] = entry
