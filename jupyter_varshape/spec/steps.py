"""The steps of `preprocess` and `postprocess` lines as plain data: their arguments, order and sizes."""

import math
from collections.abc import Sequence
from dataclasses import MISSING, dataclass, fields
from difflib import get_close_matches
from typing import Any, ClassVar, get_args

from jupyter_varshape.errors import SpecError
from jupyter_varshape.symbolic.expr import maximum, minimum

COLORS = {"rgb": 3, "bgr": 3, "gray": 1, "rgba": 4}  # with their channels
RESIZE_METHODS = ("bilinear", "nearest", "bicubic", "area", "lanczos3", "lanczos5")
_HIGHEST_RATE = 1_000_000

PerChannel = float | tuple[float, ...]
Size = tuple[Any, Any]  # a height and a width: numbers, or formulas
_MOST_PIXELS = 2**31 - 1  # along an axis, as TensorFlow counts them in int32


@dataclass(frozen=True)
class _BaseStep:
    example: ClassVar[str]
    _written_by_position: ClassVar[tuple[str, ...]] = ()

    def __str__(self) -> str:
        written = [
            repr(value) if field.name in self._written_by_position else f"{field.name}={value!r}"
            for field in fields(self)
            if (value := getattr(self, field.name)) != field.default
        ]
        return f"{type(self).__name__}({', '.join(written)})".replace("'", '"')

    def scaled_size(self, height: Any, width: Any) -> Size:
        """What this step resizes an image to."""
        return height, width

    def size_after(self, height: Any, width: Any) -> Size:
        """The size that this step gives. The resized image is centred in it."""
        return self.scaled_size(height, width)

    def _error(self, cause: str) -> SpecError:
        return SpecError(f"{type(self).__name__} {cause}. For example: {self.example}")

    def _require_lengths(self, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            if type(value) is not int or value < 1:
                raise self._error(f"needs a whole number of pixels, 1 or more, for {name}, not {value!r}")
            if value > _MOST_PIXELS:
                raise self._error(f"takes at most {_MOST_PIXELS:,} pixels for {name}, not {value:,}")

    def _require_choice(self, name: str, choices: Sequence[object]) -> None:
        if (value := getattr(self, name)) not in choices:
            listed = ", ".join(repr(choice) for choice in choices if choice is not None).replace("'", '"')
            raise self._error(f"has no {name} {value!r}: choose one of {listed}")

    def _require_numbers(self, *names: str) -> None:
        for name in names:
            if not _is_number(value := getattr(self, name)):
                raise self._error(f"needs a number for {name}, not {value!r}")

    def _require_per_channel(self, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            numbers = per_channel(value)
            if not numbers or not all(map(_is_number, numbers)):
                raise self._error(f"needs a number, or one for each channel, for {name}, not {value!r}")
        if len({len(per_channel(getattr(self, name))) for name in names} - {1}) > 1:
            raise self._error(f"needs as many values for {names[0]} as for {names[1]}")


@dataclass(frozen=True)
class Decode(_BaseStep):
    """Encoded bytes to upright (H, W, C) pixels. Without a `color`, they get the model's channels.

    `depth` is "native" for the stored values, or 8 for the full range of their type as 0 to 255.
    """

    color: str | None = None
    depth: str | int | None = None
    example = 'Decode(color="gray"), Decode(depth="native") or Decode(depth=8)'

    def __post_init__(self) -> None:
        self._require_choice("color", [None, *COLORS])
        self._require_choice("depth", [None, "native", 8])


@dataclass(frozen=True)
class DecodeAudio(_BaseStep):
    """A sound file to floats from -1 to 1, at `rate` samples a second or else at its own rate."""

    rate: int | None = None
    example = "DecodeAudio(rate=16000)"

    def __post_init__(self) -> None:
        if self.rate is not None and (type(self.rate) is not int or not 1 <= self.rate <= _HIGHEST_RATE):
            raise self._error(f"needs a whole number from 1 to {_HIGHEST_RATE:,} for rate, not {self.rate!r}")


@dataclass(frozen=True)
class Resize(_BaseStep):
    """To a height and width, or with the aspect ratio kept until the shorter or longer side has a length."""

    height: int | None = None
    width: int | None = None
    shorter: int | None = None
    longer: int | None = None
    method: str = "bilinear"
    antialias: bool = True
    example = "Resize(224, 224), Resize(shorter=256) or Resize(longer=512)"
    _written_by_position = ("height", "width")

    def __post_init__(self) -> None:
        given = [name for name in ("height", "width", "shorter", "longer") if getattr(self, name) is not None]
        if given not in (["height", "width"], ["shorter"], ["longer"]):
            raise self._error("takes either a height and a width, or shorter=, or longer=")
        self._require_lengths(*given)
        self._require_choice("method", RESIZE_METHODS)
        if not isinstance(self.antialias, bool):
            raise SpecError(f"Resize needs True or False for antialias, not {self.antialias!r}.")

    def scaled_size(self, height: Any, width: Any) -> Size:
        """The free side is rounded down, as in torchvision, but never to nothing."""
        if self.height and self.width:
            return self.height, self.width
        side = minimum(height, width) if self.shorter else maximum(height, width)
        target = self.shorter or self.longer
        return maximum(height * target // side, 1), maximum(width * target // side, 1)


@dataclass(frozen=True)
class CenterCrop(_BaseStep):
    """The middle of the image. A smaller image is bordered with zeros, as in torchvision."""

    height: int
    width: int
    example = "CenterCrop(224, 224)"
    _written_by_position = ("height", "width")

    def __post_init__(self) -> None:
        self._require_lengths("height", "width")

    def size_after(self, height: Any, width: Any) -> Size:
        return self.height, self.width


@dataclass(frozen=True)
class Letterbox(_BaseStep):
    """Resized to fit with its proportions kept, centred, and bordered with `fill`."""

    height: int
    width: int
    fill: float = 0
    example = "Letterbox(640, 640) or Letterbox(640, 640, fill=114)"
    _written_by_position = ("height", "width")

    def __post_init__(self) -> None:
        self._require_lengths("height", "width")
        self._require_numbers("fill")

    def scaled_size(self, height: Any, width: Any) -> Size:
        """The side that does not fill the box is rounded to the nearest."""
        at_full_width = (2 * self.width * height + width) // (2 * width)
        at_full_height = (2 * self.height * width + height) // (2 * height)
        return maximum(minimum(at_full_width, self.height), 1), maximum(
            minimum(at_full_height, self.width), 1
        )

    def size_after(self, height: Any, width: Any) -> Size:
        return self.height, self.width


@dataclass(frozen=True)
class Batchify(_BaseStep):
    """A list of images to one batch, a single image to a batch of one."""

    example = "Batchify()"


@dataclass(frozen=True)
class ToTensor(_BaseStep):
    """Pixels from 0 to 255, or the full range of a wider integer type, to floats from 0 to 1."""

    example = "ToTensor()"


@dataclass(frozen=True)
class Rescale(_BaseStep):
    """`x * scale + offset`, per channel."""

    scale: PerChannel
    offset: PerChannel = 0
    example = "Rescale(scale=0.0078125, offset=-1)"

    def __post_init__(self) -> None:
        self._require_per_channel("scale", "offset")
        if 0 in per_channel(self.scale):
            raise self._error("would wipe out the image with a scale of 0")


@dataclass(frozen=True)
class Normalize(_BaseStep):
    """`(x - mean) / std`, per channel."""

    mean: PerChannel
    std: PerChannel = 1
    example = "Normalize(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))"

    def __post_init__(self) -> None:
        self._require_per_channel("mean", "std")
        if min(per_channel(self.std)) <= 0:
            raise self._error(f"divides by std, which must be above 0, not {self.std!r}")


@dataclass(frozen=True)
class Percentile(_BaseStep):
    """These percentiles of each channel of each image become 0 and 1. Nothing is clipped."""

    low: float
    high: float
    example = "Percentile(1, 99.8)"
    _written_by_position = ("low", "high")

    def __post_init__(self) -> None:
        self._require_numbers("low", "high")
        if not 0 <= self.low < self.high <= 100:
            raise self._error("needs two percentages from 0 to 100, the lower one first")


@dataclass(frozen=True)
class ArgMax(_BaseStep):
    """The channel with the highest value, in place of the channel axis."""

    example = "ArgMax()"


@dataclass(frozen=True)
class Softmax(_BaseStep):
    """Along the channel axis."""

    example = "Softmax()"


@dataclass(frozen=True)
class Sigmoid(_BaseStep):
    example = "Sigmoid()"


@dataclass(frozen=True)
class Threshold(_BaseStep):
    """1 above `level`, and 0 elsewhere."""

    level: float
    example = "Threshold(0.5)"
    _written_by_position = ("level",)

    def __post_init__(self) -> None:
        self._require_numbers("level")


SizingStep = Resize | CenterCrop | Letterbox
Step = Decode | DecodeAudio | SizingStep | Batchify | ToTensor | Rescale | Normalize | Percentile
OutputStep = ArgMax | Softmax | Sigmoid | Threshold | Rescale

STEP_TYPES: dict[str, dict[str, Any]] = {
    line: {step_type.__name__: step_type for step_type in get_args(union)}
    for line, union in (("preprocess", Step), ("postprocess", OutputStep))
}
_SHORT_NAMES = {"h": "height", "w": "width"}


def per_channel(value: PerChannel) -> tuple[float, ...]:
    """One number for each channel, or a single one for all."""
    return value if isinstance(value, tuple) else (value,)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and math.isfinite(value)


def build_step(line: str, name: str, args: list[object], kwargs: dict[str, object]) -> Any:
    """The step that `name(*args, **kwargs)` stands for in a "preprocess" or a "postprocess" line."""
    step_types = STEP_TYPES[line]
    if name not in step_types:
        for other in (other for other in STEP_TYPES if name in STEP_TYPES[other]):
            raise SpecError(f"{name} is not a step of a {line} line. Write `{other} {name}(...)`.")
        close = get_close_matches(name, step_types, n=1)
        hint = f"Did you mean {close[0]}? " if close else ""
        raise SpecError(f"There is no step called {name}. {hint}The steps are {', '.join(step_types)}.")
    step_type = step_types[name]
    example = f"For example: {step_type.example}"
    parameters = [field.name for field in fields(step_type)]
    positional = step_type._written_by_position or parameters
    if len(args) > len(positional):
        raise SpecError(f"{name} takes {len(positional)} values without a name, not {len(args)}. {example}")

    values: dict[str, Any] = dict(zip(positional, args, strict=False))
    for written, value in kwargs.items():
        parameter = _SHORT_NAMES.get(written, written)
        if parameter not in parameters:
            known = ", ".join(parameters) or "none"
            raise SpecError(f"{name} has no argument {written}: it takes {known}. {example}")
        if parameter in values:
            raise SpecError(f"{name} is given {parameter} twice. {example}")
        values[parameter] = value

    missing = [f.name for f in fields(step_type) if f.default is MISSING and f.name not in values]
    if missing:
        raise SpecError(f"{name} needs its {' and '.join(missing)}. {example}")
    return step_type(**values)


def check_order(steps: Sequence[Step]) -> None:
    """Refuse a sequence of steps that makes no sense."""
    for position, step in enumerate(steps):
        for earlier in steps[:position]:
            if type(step) is type(earlier) and isinstance(step, Decode | DecodeAudio | Batchify | ToTensor):
                raise SpecError(f"{type(step).__name__} appears twice. Remove one.")
            if clash := _clash(step, earlier) or _clash(earlier, step):
                raise SpecError(f"{earlier} and {step} do not go together: {clash}. Remove one.")
            if reason := _why_not_after(step, earlier):
                raise SpecError(f"{step} comes after {earlier}, but {reason}. Move it before {earlier}.")


def _clash(step: Step, other: Step) -> str | None:
    if isinstance(step, DecodeAudio) and not isinstance(other, Batchify | Rescale | Normalize):
        return "one is for sound, and the other for images"
    if isinstance(step, Percentile) and isinstance(other, ToTensor):
        return "each brings the pixels to about 0 to 1"
    return None


def _why_not_after(step: Step, earlier: Step) -> str | None:
    match step, earlier:
        case Decode() | DecodeAudio(), _:
            return "the other steps need what it decodes"
        case Resize() | CenterCrop() | Letterbox(), Batchify():
            return "images need their size before they can share a batch"
        case ToTensor(), Rescale() | Normalize():
            return "it expects pixels from 0 to 255"
    return None


def size_after(steps: Sequence[Step], height: Any, width: Any) -> Size:
    """The height and width of an image once it has been through all these steps."""
    for step in steps:
        height, width = step.size_after(height, width)
    return height, width


def constant_size(steps: Sequence[Step]) -> tuple[int, int] | None:
    """The size that every image has after these steps, if they see to that."""
    sets_size = any(isinstance(step, SizingStep) and step.height for step in steps)
    return size_after(steps, 1, 1) if sets_size else None
