"""Paths that may be remote, such as gs://bucket/model. Only a remote one imports TensorFlow."""

from __future__ import annotations

import errno
import io
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from glob import escape
from pathlib import Path
from shutil import copyfile
from typing import IO, Any, Literal

from jupyter_varshape.bridge.importing import import_tensorflow
from jupyter_varshape.errors import InputError

# A single letter is a drive on Windows.
_SCHEME = re.compile(r"([a-z][a-z0-9+.-]+):[/\\](/?)", re.IGNORECASE)


@dataclass(frozen=True, order=True)
class RemotePath:
    """The part of `Path` that tf.io.gfile can serve, with the same OSErrors.

    It is not os.PathLike, so that nothing can take it for a local path. TensorFlow takes its `str`.
    """

    url: str

    def __str__(self) -> str:
        return self.url

    def __truediv__(self, name: str) -> RemotePath:
        return RemotePath(posixpath.join(self.url, name))

    @property
    def name(self) -> str:
        return posixpath.basename(self.url)

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.name)[1]

    @property
    def parent(self) -> RemotePath:
        scheme, _, rest = self.url.partition("://")
        return RemotePath(f"{scheme}://{posixpath.dirname(rest)}")

    @property
    def _is_in_memory(self) -> bool:
        """There, to every call but glob, "10" is "0" in a folder "1"."""
        return self.url.startswith("ram://")

    def resolve(self) -> RemotePath:
        return self

    def is_relative_to(self, other: object) -> bool:
        return f"{self}/".startswith(f"{other}/")

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def is_dir(self) -> bool:
        with _gfile() as gfile:
            if not gfile.isdir(self.url):
                return False
            return not self._is_in_memory or any(gfile.glob(escape(self.url))) or any(self.iterdir())

    def is_file(self) -> bool:
        with _gfile() as gfile:
            return bool(gfile.exists(self.url) and not gfile.isdir(self.url))

    def iterdir(self) -> Iterator[RemotePath]:
        if self._is_in_memory:
            return self.glob("*")
        with _gfile() as gfile:
            return iter([self / name.rstrip("/") for name in gfile.listdir(self.url)])

    def glob(self, pattern: str) -> Iterator[RemotePath]:
        """`**` is not known here."""
        with _gfile() as gfile:
            return map(RemotePath, gfile.glob(posixpath.join(escape(self.url), pattern)))

    def open(self, mode: Literal["rb"]) -> IO[bytes]:
        return io.BufferedReader(_Reader(self.url))

    def read_bytes(self) -> bytes:
        with _gfile() as gfile, gfile.GFile(self.url, "rb") as file:
            return bytes(file.read())

    def write_bytes(self, data: bytes) -> None:
        if self._is_in_memory and self.is_file():
            self.unlink()  # TensorFlow 2.18 would append to it
        with _gfile() as gfile, gfile.GFile(self.url, "wb") as file:
            file.write(data)

    def mkdir(self, *, parents: Literal[True], exist_ok: Literal[True]) -> None:
        with _gfile() as gfile:
            gfile.makedirs(self.url)

    def unlink(self) -> None:
        with _gfile() as gfile:
            gfile.remove(self.url)

    def remove_tree(self) -> None:
        for name in list(files_below(self)):
            (self / name).unlink()
        # An object store's folders may have gone with their files.
        with suppress(FileNotFoundError), _gfile() as gfile:
            gfile.rmtree(self.url)


class _Reader(io.RawIOBase):
    """A GFile as the seekable file that libraries expect."""

    def __init__(self, url: str) -> None:
        with _gfile() as gfile:
            self._file = gfile.GFile(url, "rb")
            self._size, self._position = self._file.size(), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        with _gfile():
            self._file.seek(self._position)
            data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


AnyPath = Path | RemotePath


def locate(path: str | os.PathLike[str] | RemotePath, start: AnyPath | None = None) -> AnyPath:
    """The place that a user names, made absolute: from `start`, or else from the working directory."""
    if isinstance(path, RemotePath):
        return path
    if not isinstance(path, str | os.PathLike) or "\0" in (text := os.fsdecode(path)):
        raise InputError(f"{path!r} is not a path. Give a str or a pathlib.Path.")
    if match := _SCHEME.match(text):
        return _remote(text, match[1], is_whole=bool(match[2]))
    local = Path(os.path.expanduser(text))  # noqa: PTH111  (Path's own raises for a file called "~x")
    return local if local.is_absolute() else (start or Path.cwd()) / local.as_posix()


def files_below(folder: AnyPath) -> Iterator[str]:
    """The names of all of them, from the folder on. A link counts as a file."""
    for entry in folder.iterdir():
        if entry.is_dir() and not (isinstance(entry, Path) and entry.is_symlink()):
            yield from (f"{entry.name}/{name}" for name in files_below(entry))
        else:
            yield entry.name


def copy_file(source: AnyPath, target: AnyPath) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(source, Path) and isinstance(target, Path):
        copyfile(source, target)
    else:
        with _gfile() as gfile:
            gfile.copy(str(source), str(target), overwrite=True)


def _remote(text: str, scheme: str, is_whole: bool) -> AnyPath:
    if not is_whole:
        raise InputError(
            f"{text} is neither local nor remote: pathlib makes one slash of the two in {scheme}://. "
            "Give a remote path as a str, and a local one from its root."
        )
    rest = text.partition("://")[2]
    if scheme == "file":
        return Path(rest).absolute()
    with _gfile() as gfile:
        if scheme not in gfile.get_registered_schemes():
            raise InputError(
                f"This TensorFlow has no file system for {scheme}://, so {text} cannot be reached. "
                "Import the package that adds one first, such as tensorflow_io, or use a local path."
            )
    return RemotePath(f"{scheme}://{posixpath.normpath(rest) if rest else ''}")


@contextmanager
def _gfile() -> Iterator[Any]:
    tf = import_tensorflow()
    try:
        yield tf.io.gfile
    except tf.errors.OpError as error:
        code = errno.ENOENT if isinstance(error, tf.errors.NotFoundError) else errno.EIO
        raise OSError(code, error.message) from error
