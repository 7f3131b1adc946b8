"""Audio, with soundfile, resampled by soxr."""

import os
import re
from collections.abc import Iterator
from math import prod
from typing import IO, Any

import numpy as np
import soundfile
import soxr
from numpy.typing import NDArray

from jupyter_varshape.data.lazy import Box, LazyArray
from jupyter_varshape.data.readers.stored import ReadOptions, StoredFile
from jupyter_varshape.errors import InputError

_BLOCK_VALUES = 2**18
_WHOLE_BLOCK_VALUES = 2**23  # so that most clips come in one block, and need no joining
_LOWEST_RATE = 100  # below it, a few stored samples would be resampled into gigabytes
# libsndfile reads what there is of a WAV or AIFF file that was cut short, and only logs the loss.
_SHORTFALL = re.compile(r"(?:data|SSND) : (\d+) \(should be (\d+)\)")
_SLACK_BYTES = 64  # some writers count their header in
_UNKNOWN_BYTES = 2**31 - 2**24  # and those that write to a pipe state the most that they can
_STATED_LENGTH = re.compile(rb"(Xing|Info)\0\0\0")
_MP3_FRAMES_BYTES = 8192  # more than five frames
_OGG_PAGE = re.compile(rb"OggS\0([\0-\7]).{8}(.{4}).{8}(.)", re.DOTALL)  # flags, stream, count of segments
_OGG_PAGE_BYTES = 2**16
_OGG_LAST_PAGE = 4


class _Forward(soundfile.SoundFile):  # type: ignore[misc]
    """soundfile seeks after each read, and an MP3 does not go on from a seek as it would have without."""

    def seekable(self) -> bool:
        return False


def read_audio(file: IO[bytes], reading: ReadOptions) -> StoredFile:
    """Regions come from one pass through the file, so they are exact. Going back starts it again."""
    frames, own_rate, own_channels = _header(file)
    rate, channels = reading.rate or own_rate, 1 if reading.is_mono else own_channels
    shape = (2 * frames * rate + own_rate) // (2 * own_rate), channels
    blocks: Iterator[NDArray[Any]] = iter(())
    held = np.empty((0, channels), np.float32)
    start = shape[0] + 1  # where `held` begins

    def read(box: Box) -> NDArray[Any]:
        nonlocal blocks, held, start
        if box[0].start < start:
            values = _WHOLE_BLOCK_VALUES if box[0] == slice(0, shape[0]) else _BLOCK_VALUES
            block = max(values * min(own_rate, rate) // (rate * own_channels), 1)
            blocks, held, start = _blocks(file, frames, block, rate, channels), held[:0], 0
        parts, end = [held], start + len(held)
        while end < box[0].stop:
            if end <= box[0].start:
                parts, start = [], end
            if (part := next(blocks, None)) is None:
                raise EOFError("it ends before its samples do")
            parts.append(part)
            end += len(part)
        joined = parts[0] if len(parts) == 1 else np.concatenate(parts)
        held, start = joined[box[0].start - start :], box[0].start
        return held[: box[0].stop - start, box[1]]

    def peak_bytes(region: tuple[int, ...]) -> int:
        return 4 * (3 * prod(region) + 6 * (_WHOLE_BLOCK_VALUES if region[0] >= shape[0] else _BLOCK_VALUES))

    return StoredFile(LazyArray(shape, held.dtype, "TC", read, peak_bytes), "audio")


def _from_the_start(file: IO[bytes]) -> Any:
    """Its name, if it has one: a file object is read through callbacks, which swallow an interrupt."""
    file.seek(0)
    name = getattr(file, "name", None)
    return name if isinstance(name, str) and name.isprintable() else file


def _header(file: IO[bytes]) -> tuple[int, int, int]:
    with soundfile.SoundFile(_from_the_start(file)) as sound:
        frames, rate, channels = sound.frames, sound.samplerate, sound.channels
        format, shortfall = sound.format, _SHORTFALL.search(sound.extra_info)
    if format == "OGG":
        _require_one_whole_stream(file)
    if shortfall and int(shortfall[2]) + _SLACK_BYTES < int(shortfall[1]) < _UNKNOWN_BYTES:
        raise EOFError("it ends before its samples do")
    if not frames or rate < _LOWEST_RATE:
        raise InputError(f"The recording has {frames} samples at {rate} Hz. Record or export it again.")
    return _mp3_frames(file) if format == "MP3" else frames, rate, channels


def _require_one_whole_stream(file: IO[bytes]) -> None:
    """Ogg states no length. libsndfile reads what there is of the first stream."""
    file.seek(0)
    first = _OGG_PAGE.match(file.read(_OGG_PAGE_BYTES))
    file.seek(max(file.seek(0, os.SEEK_END) - 2 * _OGG_PAGE_BYTES, 0))
    tail, last = file.read(), None
    for page in _OGG_PAGE.finditer(tail):
        body = page.end() + ord(page[3])
        if body + sum(tail[page.end() : body]) <= len(tail):
            last = page
    if not (first and last and ord(last[1]) & _OGG_LAST_PAGE):
        raise EOFError("it ends before its samples do")
    if last[2] != first[2]:
        raise InputError("The Ogg file holds several recordings in a row. Save each in a file of its own.")


def _mp3_frames(file: IO[bytes]) -> int:
    """An MP3 need not state its length. libsndfile then guesses, and reads no further than its guess."""
    file.seek(0)
    with soundfile.SoundFile(file) as sound:
        frames: int = sound.frames
        sound.seek(frames - 1)
        reaches_the_end, rest = len(sound.read(1)), file.read(_MP3_FRAMES_BYTES)
    if reaches_the_end and rest.startswith(b"\xff") and rest.count(rest[:2]) > 4:
        raise InputError("The MP3 does not state its length, so its end cannot be read. Convert it to FLAC.")
    if reaches_the_end:
        return frames
    with _Forward(_from_the_start(file)) as sound:
        counted = sum(iter(lambda: len(sound.read(_BLOCK_VALUES, "int16")), 0))
    file.seek(0)
    if counted < 0.98 * frames and _STATED_LENGTH.search(file.read(2**20)):
        raise EOFError("it ends before its samples do")
    return counted


def _blocks(file: IO[bytes], frames: int, block: int, rate: int, channels: int) -> Iterator[NDArray[Any]]:
    with _Forward(_from_the_start(file)) as sound:
        resampler = (
            None if rate == sound.samplerate else soxr.ResampleStream(sound.samplerate, rate, channels)
        )
        mix = np.full((sound.channels, 1), 1 / sound.channels, np.float32)
        for at in range(0, frames, block):
            samples = sound.read(wanted := min(block, frames - at), "float32", always_2d=True)
            if len(samples) < wanted:
                return
            if channels < sound.channels:
                samples = samples @ mix
            if resampler:
                samples = resampler.resample_chunk(samples, last=at + block >= frames)
            yield samples
