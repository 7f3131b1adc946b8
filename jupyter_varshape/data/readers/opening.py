"""Which reader a file needs, told by its content, and one wording for whatever goes wrong in it."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import UnidentifiedImageError

from jupyter_varshape.data.file_names import is_zarr
from jupyter_varshape.data.lazy import Box
from jupyter_varshape.data.readers.arrays import read_npy, read_zarr
from jupyter_varshape.data.readers.pictures import read_picture
from jupyter_varshape.data.readers.stored import ReadOptions, StoredFile
from jupyter_varshape.errors import InputError
from jupyter_varshape.paths import RemotePath

Encoded = Path | RemotePath | bytes

_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_AUDIO_STARTS = (b"fLaC", b"OggS", b"ID3", b"FORM", b"RF64", b"riff", b"caff", b".snd", b"NIST")


@contextmanager
def open_stored(encoded: Encoded, reading: ReadOptions) -> Iterator[StoredFile]:
    if not isinstance(encoded, bytes) and is_zarr(str(encoded)):
        if isinstance(encoded, RemotePath) or not encoded.is_dir():
            raise InputError(f"There is no local folder {encoded}, which a Zarr store must be. Copy it here.")
        with damage_reported():
            stored = read_zarr(str(encoded), reading)
        yield guarded(stored)
        return
    try:
        file = io.BytesIO(encoded) if isinstance(encoded, bytes) else encoded.open("rb")
    except (OSError, ValueError) as error:
        raise InputError(f"The file cannot be opened ({error}). Check its path.") from error
    with file:
        with damage_reported():
            stored = _read(file, reading)
        yield guarded(stored)


def array_in(path: Path | RemotePath) -> NDArray[Any] | None:
    """The array of a .npy file, mapped where it is local."""
    if path.suffix.lower() != ".npy" or not path.is_file():
        return None
    with damage_reported():
        mapped = np.load(path, "r") if isinstance(path, Path) else np.load(io.BytesIO(path.read_bytes()))
        return np.asarray(mapped)


def guarded(stored: StoredFile) -> StoredFile:
    def read(box: Box) -> NDArray[Any]:
        with damage_reported():
            return stored.values.read(box)

    return replace(stored, values=replace(stored.values, read=read))


@contextmanager
def damage_reported() -> Iterator[None]:
    """Given wrong bytes, the codecs raise nearly every kind of exception."""
    try:
        yield
    except InputError:
        raise
    except MemoryError as error:
        raise InputError("The file does not fit in memory, or is damaged. Scale it down.") from error
    except Exception as error:
        raise InputError(f"The file is damaged or cut short ({error}). Copy or export it again.") from error


def _read(file: IO[bytes], reading: ReadOptions) -> StoredFile:
    """tifffile and soundfile are imported only for the files that need them."""
    start = file.read(12)
    if start.startswith(_TIFF_STARTS):
        from jupyter_varshape.data.readers.tiff import read_tiff

        return read_tiff(file, reading)
    if start.startswith(b"\x93NUMPY"):
        return read_npy(file, reading)
    is_mpeg_frame = start[:1] == b"\xff" and start[1:2] >= b"\xe0"
    if start.startswith(_AUDIO_STARTS) or start[8:] == b"WAVE" or is_mpeg_frame:
        from jupyter_varshape.data.readers.audio import read_audio

        return read_audio(file, reading)
    try:
        return read_picture(file, reading)
    except UnidentifiedImageError:
        raise _unreadable(start) from None


def _unreadable(start: bytes) -> InputError:
    if not start:
        return InputError("The file is empty. Copy or export it again.")
    if start[4:8] == b"ftyp":
        return InputError(
            "HEIC, HEIF, AVIF, M4A and MP4 files cannot be read. Convert the file to JPEG or PNG, or to WAV."
        )
    return InputError(
        "This is not an image or a recording in a format that can be read, or its header is damaged. "
        "Convert it to JPEG, PNG or TIFF, or to WAV."
    )
