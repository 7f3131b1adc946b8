"""From what a file holds to what an input takes: its axes, its channels and its depth."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from jupyter_varshape.analysis.port import Port
from jupyter_varshape.data.colors import recolored
from jupyter_varshape.data.file_axes import axes_taken, counted, matched_to
from jupyter_varshape.data.item import Item
from jupyter_varshape.data.layout import CANONICAL, ArrayLayout
from jupyter_varshape.data.lazy import LazyArray
from jupyter_varshape.data.readers.arrays import lazy_view
from jupyter_varshape.data.readers.opening import Encoded, damage_reported, guarded, open_stored
from jupyter_varshape.data.readers.pictures import from_pillow
from jupyter_varshape.data.readers.stored import MAX_PIXELS, ReadOptions, StoredFile, require_within
from jupyter_varshape.errors import InputError
from jupyter_varshape.spec.steps import COLORS, Decode, DecodeAudio, Percentile, Step, ToTensor

DEPTH_MEND = (
    'Write `preprocess Decode(depth="native")` for the stored values, or `preprocess Decode(depth=8)` for '
    "the full range as 0 to 255."
)

# What Python's integers become, whatever their range: in an array, these types say nothing of the depth.
_PLAIN_INTEGERS = ("int32", "int64")


@dataclass(frozen=True, slots=True)
class Decoder:
    """Reads files for one input. Without `axes`, that input takes only arrays, as they are.

    A `depth` of 8 brings the full range of an integer type to 0 to 255.
    """

    axes: str | None = "HWC"
    channels: int | None = None
    color: str | None = None
    depth: str | int | None = None
    dtype: str = "float32"
    audio: DecodeAudio | None = None
    layout: ArrayLayout = ArrayLayout()  # noqa: RUF009 (it is frozen)
    max_pixels: int = MAX_PIXELS
    keeps_indices: bool = False
    limits_size: bool = True  # or else `max_pixels` limits only what has to be decoded in one piece

    @classmethod
    def for_input(
        cls,
        port: Port | None,
        steps: Sequence[Step] = (),
        max_pixels: int = MAX_PIXELS,
        source_layout: str | None = None,
    ) -> Decoder:
        by_type: dict[type, Any] = {type(step): step for step in steps}
        decode, audio = by_type.get(Decode, Decode()), by_type.get(DecodeAudio)
        depth = 8 if ToTensor in by_type else decode.depth or ("native" if Percentile in by_type else None)
        axes, channels = axes_taken(port) if port else ("HWC", None)
        expected = (CANONICAL if steps else port.layout) if port and port.layout else None
        layout = ArrayLayout(source_layout, expected, channels)
        channels = channels or COLORS.get(decode.color)
        dtype = port.dtype if port else "float32"
        return cls(axes, channels, decode.color, depth, dtype, audio, layout, max_pixels)

    def shape(self, item: Item) -> tuple[int, ...]:
        """That of `decode`, from the header alone. A bad item raises its `InputError`."""
        if isinstance(item.data, np.ndarray):
            return tuple(item.data.shape)
        with self._within_limit(item) as values:
            return values.shape

    def decode(self, item: Item) -> NDArray[Any]:
        """An array keeps its axes and its channels. A bad item raises its `InputError`."""
        if isinstance(item.data, np.ndarray):
            return self.to_depth(item.data)  # type: ignore[no-any-return]
        with self._within_limit(item) as values:
            return np.asarray(values)

    @contextmanager
    def open(self, source: Any) -> Iterator[LazyArray]:
        """A file, a PIL image or anything that can be sliced, to be read by region.

        `max_pixels` limits only what has to be decoded in one piece.
        """
        rate = self.audio.rate if self.audio else None
        reading = ReadOptions(self.max_pixels, self.keeps_indices, rate, is_mono=self.channels == 1)
        if isinstance(source, Encoded):
            with open_stored(source, reading) as stored:
                yield self._taken(stored)
        elif isinstance(source, Image.Image):
            with damage_reported():
                stored = from_pillow(source, reading)
            yield self._taken(guarded(stored))
        else:
            yield self._taken(StoredFile(lazy_view(source), "array"))

    def to_depth(self, values: Any) -> Any:
        """An array or a tensor at the depth that a file of its type would have."""
        name = values.dtype.name
        return _to_eight_bits(values, *_range(name)) if self._scales_array(name) else values

    def takes_deep(self, dtype: str) -> bool:
        """Whether it is settled how a file of more than 8 bits is meant."""
        return bool(self.depth) or dtype == self.dtype or ("float" in dtype and "float" in self.dtype)

    def _scales_array(self, dtype: str) -> bool:
        return self.depth == 8 and "int" in dtype and dtype not in ("uint8", *_PLAIN_INTEGERS)

    @contextmanager
    def _within_limit(self, item: Item) -> Iterator[LazyArray]:
        if item.error:
            raise InputError(item.error)
        with self.open(item.data) as values:
            size = tuple(
                length for axis, length in zip(values.axes, values.shape, strict=True) if axis != "C"
            )
            subject = "The image" if "H" in values.axes else "The number of samples"
            if self.limits_size:
                require_within(self.max_pixels, size, values.length("C"), subject)
            yield values

    def _taken(self, stored: StoredFile) -> LazyArray:
        if stored.kind == "array":
            return self._from_array(stored.values)
        if stored.kind == "audio":
            return self._from_audio(stored.values)
        if not self.axes or "H" not in self.axes:
            raise InputError(
                "The file is an image, which needs an input with axes named as in (N, H?, W?, C) or "
                "(N, D?, H?, W?, C). Name them in the spec, or pass arrays."
            )
        axes = self.axes.replace("C", "") + "C"
        values = matched_to(stored.values, axes, self.channels, self.layout.given)
        return self._with_depth(self._with_channels(values, stored), stored).arranged(self.axes)

    def _from_array(self, values: LazyArray) -> LazyArray:
        if self.axes == "HWC":
            values = values.named(self.layout.of(values.shape))
            if (count := values.length("N")) != 1:
                raise InputError(
                    f"The array holds {count} images. Give one at a time, or name its file alone."
                )
            values = values.arranged("HWC")
        elif self.axes:
            single = self.axes.replace("C", "")
            axes = next(
                (each for each in (self.axes, single, "N" + self.axes) if len(each) == values.ndim), None
            )
            if not axes or values.named(axes).length("N") != 1:
                raise InputError(
                    f"The array has shape {values.shape}, but the input takes ({', '.join(self.axes)}). "
                    "Give one sample with those axes."
                )
            values = values.named(axes).arranged(self.axes)
        if self._scales_array(values.dtype.name):
            return values.converted(self.to_depth, values.shape[-1], np.float32)
        return values

    def _from_audio(self, values: LazyArray) -> LazyArray:
        if not self.axes or "H" in self.axes:
            raise InputError("The file is a recording, but the input does not take (N, T?) or (N, T?, C).")
        if not self.audio:
            raise InputError(
                "The file is a recording, and the model does not say at which rate it takes one. "
                "Write that in the spec, as in `preprocess DecodeAudio(rate=16000)`."
            )
        own, wanted = values.length("C"), self.channels or values.length("C")
        if own == 1 < wanted:
            values = values.converted(partial(np.repeat, repeats=wanted, axis=-1), wanted, values.dtype)
        elif own != wanted:
            raise InputError(
                f"The recording has {own} channels, but the model takes {wanted}. Mix it to that."
            )
        return values.arranged(self.axes)

    def _with_channels(self, values: LazyArray, stored: StoredFile) -> LazyArray:
        own, is_picture = values.length("C"), stored.kind == "picture"
        wanted = self.channels or (3 if is_picture and not self.keeps_indices else own)
        has_alpha, is_bgr = is_picture and own % 2 == 0, is_picture and self.color == "bgr"
        if own == wanted and not (is_bgr or stored.is_premultiplied):
            return values
        if is_picture and (wanted in (1, 3) or wanted == own or (wanted == 4 and (has_alpha or self.color))):
            white = stored.highest or (1 if values.dtype.kind == "f" else _range(values.dtype.name)[1])
            convert = partial(
                recolored,
                channels=wanted,
                is_bgr=is_bgr,
                white=white,
                is_premultiplied=stored.is_premultiplied,
            )
            return values.converted(convert, wanted, values.dtype)
        if own == wanted:
            return values
        held = ("grey", "grey and alpha", "RGB", "RGB and alpha")[own - 1] if is_picture else "bands"
        opaque = ' If the fourth is alpha, write Decode(color="rgba").' if is_picture and wanted == 4 else ""
        raise InputError(
            f"The file holds {counted(own, 'channel')} ({held}), but the model takes {wanted}. "
            f"Save the channels that it takes, or pass them as an array.{opaque}"
        )

    def _with_depth(self, values: LazyArray, stored: StoredFile) -> LazyArray:
        name = values.dtype.name
        if values.dtype.itemsize > 1 and not self.takes_deep(name):
            raise InputError(f"The file holds {name} values, which can be meant in two ways. {DEPTH_MEND}")
        if self.depth != 8 or name == "uint8" or values.dtype.kind not in "iu":
            return values
        lowest, highest = _range(name)
        convert = partial(_to_eight_bits, lowest=lowest, highest=stored.highest or highest)
        return values.converted(convert, values.length("C"), np.float32)


@dataclass(frozen=True, slots=True)
class FileSample:
    """A sample whose shape is known from its file's header, and whose values are read later."""

    shape: tuple[int, ...]
    item: Item
    decoder: Decoder

    @classmethod
    def of(cls, file: Encoded, decoder: Decoder) -> FileSample:
        item = Item(0, file)
        return cls(decoder.shape(item), item, decoder)

    def read(self) -> NDArray[Any]:
        if (values := self.decoder.decode(self.item)).shape != self.shape:
            raise InputError("The file changed while it was being read. Run it again.")
        return values


def _range(dtype: str) -> tuple[int, int]:
    limits = np.iinfo(dtype)
    return limits.min, limits.max


def _to_eight_bits(values: Any, lowest: int, highest: int) -> Any:
    if isinstance(values, np.ndarray):
        floats = values.astype(np.float32)
    else:
        import tensorflow as tf

        floats = tf.cast(values, tf.float32)
    if lowest:
        floats -= float(lowest)
    # Rounded up, so that the highest value does not pass 255.
    step = np.float32((highest - lowest) / 255)
    floats /= step if float(step) * 255 >= highest - lowest else np.nextafter(step, 2 * step)
    return floats
