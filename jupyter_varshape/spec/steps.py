"""The steps of a `preprocess` line as plain data: their arguments, their order and the sizes they give."""

import math
from collections.abc import Callable, Sequence
from dataclasses import MISSING, dataclass, fields
from difflib import get_close_matches
from typing import Any, ClassVar, TypeVar, get_args

from jupyter_varshape.errors import SpecError

COLORS = ("rgb", "bgr", "gray")
RESIZE_METHODS = ("bilinear", "nearest", "bicubic", "area", "lanczos3", "lanczos5")

PerChannel = float | tuple[float, ...]
Length = TypeVar("Length")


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

    def size_after(self, height: int, width: int) -> tuple[int, int]:
        """The height and width of an image once it has been through this step."""
        return height, width

    def _error(self, cause: str) -> SpecError:
        return SpecError(f"{type(self).__name__} {cause}. For example: {self.example}")

    def _require_lengths(self, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            if type(value) is not int or value < 1:
                raise self._error(f"needs a whole number of pixels, 1 or more, for {name}, not {value!r}")

    def _require_choice(self, name: str, choices: Sequence[str]) -> None:
        if (value := getattr(self, name)) not in choices:
            listed = ", ".join(f'"{choice}"' for choice in choices)
            raise self._error(f"has no {name} {value!r}: choose one of {listed}")

    def _require_per_channel(self, *names: str) -> None:
        for name in names:
            value = getattr(self, name)
            numbers = per_channel(value)
            if not numbers or not all(type(n) in (int, float) and math.isfinite(n) for n in numbers):
                raise self._error(f"needs a number, or one for each channel, for {name}, not {value!r}")
        if len({len(per_channel(getattr(self, name))) for name in names} - {1}) > 1:
            raise self._error(f"needs as many values for {names[0]} as for {names[1]}")


@dataclass(frozen=True)
class Decode(_BaseStep):
    """Encoded bytes to upright (H, W, C) pixels from 0 to 255."""

    color: str = "rgb"
    example = 'Decode(color="gray")'

    def __post_init__(self) -> None:
        self._require_choice("color", COLORS)

    @property
    def channels(self) -> int:
        return 1 if self.color == "gray" else 3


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

    def size_after(
        self,
        height: Length,
        width: Length,
        minimum: Callable[[Any, Any], Any] = min,
        maximum: Callable[[Any, Any], Any] = max,
    ) -> tuple[Length | int, Length | int]:
        """The free side is rounded down, as in torchvision, but never to nothing.

        Lengths may be tensors or formulas, given a `minimum` and a `maximum` that suit them.
        """
        if self.height and self.width:
            return self.height, self.width
        side = minimum(height, width) if self.shorter else maximum(height, width)
        target: Any = self.shorter or self.longer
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

    def size_after(self, height: int, width: int) -> tuple[int, int]:
        return self.height, self.width


@dataclass(frozen=True)
class Batchify(_BaseStep):
    """A list of images to one batch, a single image to a batch of one."""

    example = "Batchify()"


@dataclass(frozen=True)
class ToTensor(_BaseStep):
    """Pixels from 0 to 255 to floats from 0 to 1."""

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


Step = Decode | Resize | CenterCrop | Batchify | ToTensor | Rescale | Normalize

_STEP_TYPES: dict[str, type[Step]] = {step_type.__name__: step_type for step_type in get_args(Step)}
_SHORT_NAMES = {"h": "height", "w": "width"}


def per_channel(value: PerChannel) -> tuple[float, ...]:
    """One number for each channel, or a single one for all."""
    return value if isinstance(value, tuple) else (value,)


def build_step(name: str, args: list[object], kwargs: dict[str, object]) -> Step:
    """The step that `name(*args, **kwargs)` stands for in a spec."""
    if name not in _STEP_TYPES:
        close = get_close_matches(name, _STEP_TYPES, n=1)
        hint = f"Did you mean {close[0]}? " if close else ""
        raise SpecError(f"There is no step called {name}. {hint}The steps are {', '.join(_STEP_TYPES)}.")
    step_type = _STEP_TYPES[name]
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
            if type(step) is type(earlier) and isinstance(step, Decode | Batchify | ToTensor):
                raise SpecError(f"{type(step).__name__} appears twice. Remove one.")
            if reason := _why_not_after(step, earlier):
                raise SpecError(f"{step} comes after {earlier}, but {reason}. Move it before {earlier}.")


def _why_not_after(step: Step, earlier: Step) -> str | None:
    match step, earlier:
        case Decode(), _:
            return "the other steps need pixels"
        case Resize() | CenterCrop(), Batchify():
            return "images need their size before they can share a batch"
        case ToTensor(), Rescale() | Normalize():
            return "it expects pixels from 0 to 255"
    return None


def color_of(steps: Sequence[Step]) -> str:
    """The colour that encoded images are decoded to, which is RGB if there is no `Decode`."""
    return next((step for step in steps if isinstance(step, Decode)), Decode()).color


def size_after(steps: Sequence[Step], height: int, width: int) -> tuple[int, int]:
    """The height and width of an image once it has been through all these steps."""
    for step in steps:
        height, width = step.size_after(height, width)
    return height, width


def constant_size(steps: Sequence[Step]) -> tuple[int, int] | None:
    """The size that every image has after these steps, if they see to that."""
    sets_size = any(isinstance(step, Resize | CenterCrop) and step.height for step in steps)
    return size_after(steps, 1, 1) if sets_size else None
