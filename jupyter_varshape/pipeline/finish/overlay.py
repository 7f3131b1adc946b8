"""`restore=True`: laying an output over the original, with each value in its place and zero elsewhere."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from jupyter_varshape.analysis.analysis import Analysis
from jupyter_varshape.pipeline import axis_ops
from jupyter_varshape.pipeline.axis_ops import real
from jupyter_varshape.pipeline.finish.framing import Framing
from jupyter_varshape.pipeline.formulas import evaluate
from jupyter_varshape.pipeline.outputs import role_of, spatial_axes
from jupyter_varshape.symbolic.evaluate import substitute
from jupyter_varshape.symbolic.expr import Expr


class Overlay(NamedTuple):
    """An output's axis, cropped and in the original's direction, has its edge i at `start + i * step`."""

    axis: int
    role: str
    start: Any
    step: Any
    is_reversed: bool
    framing: Framing


def overlays(
    analysis: Analysis, output: str, fed: Mapping[Expr, Any], framings: Mapping[str, Sequence[Framing]]
) -> list[Overlay]:
    found = []
    for axis, place in spatial_axes(analysis, output).items():
        is_reversed = substitute(place.end - place.start, analysis.accepted.defaults) < 0
        low, high = (place.end, place.start) if is_reversed else (place.start, place.end)
        formulas = low, high, place.unit, (analysis.outputs[output].shape or ())[axis]
        start, end, unit, length = map(real, evaluate(formulas, fed, "int64"))
        framing = framings[place.input][place.axis]
        step = framing.step * (end - start) / (unit * length)
        found.append(
            Overlay(
                axis,
                role_of(analysis, place),
                framing.start + framing.step * start / unit,
                step,
                is_reversed,
                framing,
            )
        )
    return found


def restored(tensor: Any, along: Iterable[Overlay]) -> tuple[Any, list[tf.Tensor]]:
    """With masks, which broadcast, of what the output covers. What lies outside them is not yet zero."""
    masks = []
    for axis, _, start, step, is_reversed, framing in along:
        own = axis_ops.shape_of(tensor)[axis]
        tensor = tf.reverse(tensor, [axis]) if is_reversed else tensor
        tensor = axis_ops.resample(tensor, axis, framing.original, start, step)
        centers = axis_ops.centers(framing.original)
        windows = (start, start + step * real(own)), *framing.windows
        covered = tf.reduce_all([(centers >= low) & (centers <= high) for low, high in windows], 0)
        if tf.is_symbolic_tensor(covered) or not tf.reduce_all(covered):
            masks.append(tf.reshape(covered, [-1] + [1] * (len(tensor.shape) - axis - 1)))
    return tensor, masks
