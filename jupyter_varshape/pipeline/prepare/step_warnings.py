"""Spotting preprocessing that runs, but is probably not what the model was trained with."""

from collections.abc import Sequence
from math import nan

import numpy as np

from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.rules.images import RESIZES
from jupyter_varshape.rules.origin import Origin
from jupyter_varshape.spec.steps import (
    DecodeAudio,
    Normalize,
    Percentile,
    Rescale,
    Step,
    ToTensor,
    per_channel,
)

# How wide the range of the pixels is, from 255 at the start, tells what has been done to them.
_RAW_SPAN = 64
_UNIT_SPAN = 2
_FLAT_SPAN = 0.05
_KEEP_THE_SCALE = ("Identity", "Cast", "Add", "AddV2", "Sub", *RESIZES)
_SCALING_DOWN = {"RealDiv": (127, 256), "Mul": (1 / 256, 1 / 127)}  # the bounds of the other operand


def step_warnings(steps: Sequence[Step], model_rescales: bool = False) -> list[str]:
    """What looks wrong with these steps, for pixels that start from 0 to 255.

    `model_rescales` says that the model scales its input itself.
    """
    warnings = []
    # Nothing is known of the range of stored values or of sound, and no comparison with NaN holds.
    is_unknown = any(
        isinstance(step, DecodeAudio) or getattr(step, "depth", None) == "native" for step in steps
    )
    span = nan if is_unknown else 255.0
    for step in steps:
        span_after = 1 if isinstance(step, Percentile | ToTensor) else span * _gain(step)
        if isinstance(step, Normalize) and span >= _RAW_SPAN and _is_for_unit_pixels(step):
            warnings.append(
                f"{step} has values for pixels from 0 to 1, but gets pixels up to {span:g}. "
                "Put ToTensor() before it."
            )
        elif isinstance(step, Normalize) and span <= _UNIT_SPAN and max(per_channel(step.mean)) > _UNIT_SPAN:
            warnings.append(
                f"{step} has means for pixels from 0 to 255, but they have been scaled down already. "
                "Remove the earlier scaling, or divide mean and std by 255."
            )
        elif span_after < _FLAT_SPAN < span <= _UNIT_SPAN:
            warnings.append(
                f"{step} scales down pixels that have been scaled down already. Remove one of them."
            )
        span = span_after

    scaling = [str(step) for step in steps if _gain(step) != 1]
    if model_rescales and scaling:
        warnings.append(
            f"The model rescales its input itself, so with {' -> '.join(scaling)} the pixels are scaled "
            "twice. Feed it pixels from 0 to 255."
        )
    return warnings


def rescales_pixels(walk: Walk, image: str) -> bool:
    """Whether the first thing done to the input `image` is to bring pixels from 0 to 255 down to about 1."""
    pixels = {walk.graph.inputs[image]}
    for name, node in walk.graph.nodes.items():
        if any(source in pixels for source, _ in node.inputs):
            origin = walk[name, 0].origin
            only_moves = isinstance(origin, Origin) and any(each.copies for each in origin.stated)
            if only_moves or node.op in _KEEP_THE_SCALE:
                pixels.add(name)
            elif node.op in _SCALING_DOWN:
                low, high = _SCALING_DOWN[node.op]
                values = [value for ref in node.inputs if (value := walk[ref].value) is not None]
                numbers = [each for value in values for each in np.ravel(value)]
                if numbers and all(isinstance(each, int | float) and low <= each <= high for each in numbers):
                    return True
    return False


def _is_for_unit_pixels(step: Normalize) -> bool:
    mean, std = max(per_channel(step.mean)), max(per_channel(step.std))
    return 0 < mean < 1 or (mean == 0 and std < 1)


def _gain(step: Step) -> float:
    match step:
        case ToTensor() | Percentile():
            return 1 / 255
        case Rescale(scale):
            return max(map(abs, per_channel(scale)))
        case Normalize(std=std):
            return 1 / min(per_channel(std))
    return 1
