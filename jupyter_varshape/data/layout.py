"""Image layouts, written as the order of the axes N, H, W and C."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jupyter_varshape.errors import InputError

CANONICAL = "NHWC"

_CHANNEL_COUNTS = (1, 3, 4)


def check_layout(layout: str, argument: str = "layout") -> None:
    axes = set(layout) if isinstance(layout, str) else set()
    if not {"H", "W"} <= axes <= set(CANONICAL) or len(axes) != len(layout):
        raise InputError(
            f"{argument}={layout!r} is not an image layout. Name H, W and, if they are there, N and C, "
            'in the order of the axes, as in "NHWC" or "NCHW".'
        )


@dataclass(frozen=True)
class ArrayLayout:
    """Arrays are read as `given`; else as `expected`, if they have its `channels`; else by their shape.

    Either layout may leave out or name N whether or not an array has that axis.
    """

    given: str | None = None
    expected: str | None = None
    channels: int | None = None

    def __post_init__(self) -> None:
        if self.given is not None:
            check_layout(self.given, "source_layout")

    def of(self, shape: tuple[int, ...], stacked: bool = False) -> str:
        """`stacked` says that the array is a whole source, so that three axes may well be (N, H, W)."""
        if self.given:
            if layout := _fit(self.given, shape):
                return layout
            raise InputError(
                f'source_layout="{self.given}" does not fit an array of shape {shape}. Name each axis once.'
            )
        layout = self.expected and _fit(self.expected, shape)
        if layout and self.channels in (None, shape[layout.index("C")] if "C" in layout else 1):
            return layout
        if self.channels == 1 and len(shape) == 3 and shape[-1] > max(_CHANNEL_COUNTS):
            return "NHW"
        return _infer(shape, stacked)

    def as_nhwc(self, array: NDArray[Any], stacked: bool = False) -> NDArray[Any]:
        """A view of one image or several as (N, H, W, C)."""
        if array.dtype.kind not in "buif" or not 2 <= array.ndim <= 4 or array.size == 0:
            raise InputError(
                f"An array of shape {array.shape} and type {array.dtype} is not an image. "
                "Give numbers with a height and a width; labels go in labels=."
            )
        added, order = to_canonical(self.of(array.shape, stacked))
        return np.transpose(array.reshape((1,) * added + array.shape), order)


def to_canonical(layout: str) -> tuple[int, list[int]]:
    """How many axes to add in front, and the transpose that then gives (N, H, W, C)."""
    missing = "".join(axis for axis in CANONICAL if axis not in layout)
    return len(missing), [(missing + layout).index(axis) for axis in CANONICAL]


def _fit(layout: str, shape: tuple[int, ...]) -> str | None:
    single = layout.replace("N", "")
    return next((each for each in (layout, single, "N" + single) if len(each) == len(shape)), None)


def _infer(shape: tuple[int, ...], stacked: bool) -> str:
    if not 2 <= len(shape) <= 4:
        raise InputError(f"An array of shape {shape} is not an image. Give one with a height and a width.")
    if len(shape) == 2:
        return "HW"
    batch_axis = "N" * (len(shape) - 3)
    layouts = [batch_axis + "HWC", batch_axis + "CHW"]
    plausible = [layout for layout in layouts if shape[layout.index("C")] in _CHANNEL_COUNTS]
    if len(shape) == 3:
        layouts.append("NHW")
        # A single grey image is the same whether its first axis is N or C.
        if stacked and shape[0] != 1 and shape[-1] > max(_CHANNEL_COUNTS):
            plausible.append("NHW")
    if len(plausible) == 1:
        return plausible[0]
    choices = " or ".join(f'source_layout="{layout}"' for layout in plausible or layouts)
    raise InputError(f"The layout of an array of shape {shape} is ambiguous. Pass {choices}.")
