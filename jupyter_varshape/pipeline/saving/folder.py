"""A folder of results, kept in a state from which a run can go on, whenever it is stopped."""

import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import chain, count
from pathlib import Path
from time import monotonic

from jupyter_varshape.errors import InputError
from jupyter_varshape.paths import AnyPath
from jupyter_varshape.pipeline.saving.index import INDEX, IndexEntry, parse_index

_JOURNAL = ".varshape-saving"
_LONGEST_PIECE = 60
_REMOTE_INDEX_SECONDS = 10


class ResultFolder:
    """Nothing changes in it before `begin`.

    A crash can leave files that the index does not list. A local folder's journal has each entry before its
    files are written, and so tells those from the user's own.
    """

    def __init__(self, path: AnyPath, replaces_unlisted: bool) -> None:
        self.path, self._replaces_unlisted = path, replaces_unlisted
        self._entries: list[IndexEntry] = []
        self._taken: set[str] = set()
        self._indexed_at = 0.0

    def earlier(self) -> list[IndexEntry]:
        """The entries of the results that are there. A folder of anything else is refused."""
        with self._reporting():
            if not self.path.exists() or (self.path.is_dir() and not any(self.path.iterdir())):
                return []
            index = self.path / INDEX
            entries = parse_index(index.read_bytes()) if index.is_file() else None
            if entries is None:
                what = (
                    f"is not empty, and has no {INDEX} of an earlier run"
                    if self.path.is_dir()
                    else "is a file"
                )
                raise InputError(f"{self.path} {what}. Choose a new or an empty folder.")
            return entries

    def holds(self, entry: IndexEntry) -> bool:
        with self._reporting():
            return bool(entry.files) and all(_is_whole(self.path / name) for name in entry.files)

    def begin(self, kept: Iterable[IndexEntry], dropped: Iterable[IndexEntry]) -> None:
        self._entries = list(kept)
        self._taken = {_folded(name) for entry in self._entries for name in entry.files}
        with self._reporting():
            journal = self.path / _JOURNAL
            begun = parse_index(journal.read_bytes()) if journal.is_file() else None
            for name in (name for entry in chain(dropped, begun or ()) for name in entry.files):
                if _folded(name) not in self._taken:
                    self._remove(name)
            self._remove(_JOURNAL)
            self._write_index()

    def name_for(self, key: str, suffix: str) -> str:
        """The key's own path where it can be, but never outside the folder, and never one that is taken."""
        pieces = (
            re.sub(r'[\0-\x1f<>:"|?*]', "_", each)[-_LONGEST_PIECE:] for each in re.split(r"[/\\]", key)
        )
        stem = "/".join(piece for piece in pieces if piece.strip(". ")) or "_"
        stems = chain([stem], (f"{stem} ({number})" for number in count(len(self._taken))))
        name = next(name for each in stems if _folded(name := f"{each}.{suffix}") not in self._taken)
        self._taken.add(_folded(name))
        return name

    def add(self, entry: IndexEntry, contents: Mapping[str, bytes]) -> None:
        """The files come first, so that the index never names one that is not there."""
        with self._reporting():
            for name in contents:
                if not self._replaces_unlisted and (self.path / name).exists():
                    raise InputError(
                        f"{self.path / name} is in the way, and {INDEX} does not list it as a result. "
                        "Move it away, or leave it to be replaced, and go on with resume=True."
                    )
            self._append(_JOURNAL, entry)
            for name, data in contents.items():
                _write_whole(self.path / name, data)
            self._entries.append(entry)
            self._append(INDEX, entry)
            if not isinstance(self.path, Path) and monotonic() - self._indexed_at > _REMOTE_INDEX_SECONDS:
                self._write_index()

    def end(self, order: Iterable[IndexEntry]) -> None:
        """Entries that `order` lacks come last."""
        places = {id(entry): place for place, entry in enumerate(order)}
        self._entries.sort(key=lambda entry: places.get(id(entry), len(places)))
        with self._reporting():
            self._write_index()
            self._remove(_JOURNAL)

    def _append(self, name: str, entry: IndexEntry) -> None:
        if isinstance(self.path, Path):  # an object store cannot append
            with (self.path / name).open("ab") as file:
                file.write(entry.line)

    def _write_index(self) -> None:
        _write_whole(self.path / INDEX, b"".join(entry.line for entry in self._entries))
        self._indexed_at = monotonic()

    def _remove(self, name: str) -> None:
        with suppress(FileNotFoundError):
            (self.path / name).unlink()
        if isinstance(self.path, Path):
            _partial(self.path / name).unlink(missing_ok=True)
            with suppress(OSError):  # it stops at the first folder that holds something else
                for parent in Path(name).parents[:-1]:
                    (self.path / parent).rmdir()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            mend = "then go on with resume=True" if self._entries else "or choose another place"
            raise InputError(
                f"The results cannot be saved in {self.path} ({error}). "
                f"Check the free space and the rights, {mend}."
            ) from error


def _folded(name: str) -> str:
    """Names that some file system takes for one are one."""
    return unicodedata.normalize("NFC", name).casefold()


def _is_whole(file: AnyPath) -> bool:
    """A power cut can leave a local file empty or short, though it was renamed after it was written."""
    if not file.is_file():
        return False
    if not isinstance(file, Path):
        return True
    return zipfile.is_zipfile(file) if file.suffix == ".npz" else file.stat().st_size > 0


def _partial(file: Path) -> Path:
    return file.with_suffix(".part")


def _write_whole(file: AnyPath, data: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(file, Path):
        file.write_bytes(data)  # an object appears only once it is complete
        return
    partial = _partial(file)
    try:
        partial.write_bytes(data)
        partial.replace(file)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise
