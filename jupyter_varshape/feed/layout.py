"""Image layouts, written as the order of the axes N, H, W and C."""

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


def as_nhwc(array: NDArray[Any], source_layout: str | None = None, *, stacked: bool = False) -> NDArray[Any]:
    """A view of one image or several as (N, H, W, C).

    `stacked` says that the array is a whole source, so that three axes may well be (N, H, W).
    A `source_layout` may leave out or name N whether or not the array has that axis.
    """
    if array.dtype.kind not in "buif" or not 2 <= array.ndim <= 4 or array.size == 0:
        raise InputError(
            f"An array of shape {array.shape} and type {array.dtype} is not an image. "
            "Give numbers with a height and a width; labels go in labels=."
        )
    layout = _fit(source_layout, array.shape) if source_layout else _infer(array.shape, stacked)
    missing = "".join(axis for axis in CANONICAL if axis not in layout)
    expanded = array.reshape((1,) * len(missing) + array.shape)
    return np.transpose(expanded, [(missing + layout).index(axis) for axis in CANONICAL])


def _fit(layout: str, shape: tuple[int, ...]) -> str:
    single = layout.replace("N", "")
    for candidate in (layout, single, "N" + single):
        if len(candidate) == len(shape):
            return candidate
    raise InputError(f'source_layout="{layout}" does not fit an array of shape {shape}. Name each axis once.')


def _infer(shape: tuple[int, ...], stacked: bool) -> str:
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
