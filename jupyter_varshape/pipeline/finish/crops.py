"""Keeping the part of each output that belongs to the true input, when that was padded."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from jupyter_varshape.analysis.analysis import Analysis
from jupyter_varshape.analysis.geometry.padding import Cut, unpadded
from jupyter_varshape.pipeline import axis_ops
from jupyter_varshape.pipeline.formulas import evaluate
from jupyter_varshape.symbolic.expr import Expr


class Crop(NamedTuple):
    output: str
    cuts: Sequence[Cut]  # all those of one axis, in numbers or tensors
    is_slice: bool


def crops_at(analysis: Analysis, true: Mapping[Expr, Any], fed: Mapping[Expr, Any]) -> list[Crop]:
    sizes = {**fed, **{unpadded(axis): size for axis, size in true.items()}}
    crops = []
    for output, port in analysis.outputs.items():
        for axis, length in enumerate(port.shape or ()):
            if cuts := [cut for cut in analysis.geometry.cuts(output) if cut.axis == axis]:
                is_slice = [cut[1:5] for cut in cuts] == [(0, length, 1, length)]
                crops.append(Crop(output, [Cut(*evaluate(cut, sizes)) for cut in cuts], is_slice))
    return crops


def cropped(outputs: Mapping[str, Any], crops: Sequence[Crop]) -> dict[str, Any]:
    kept = dict(outputs)
    for name, cuts, is_slice in crops:
        axis = cuts[0].axis
        if is_slice:
            kept[name] = axis_ops.crop(kept[name], axis, cuts[0].kept, cuts[0].first)
            continue
        indices = tf.range(axis_ops.shape_of(kept[name])[axis])
        for cut in cuts:
            within = indices - cut.begin
            position = within // cut.inner % cut.size - cut.first
            is_true = (within < 0) | (within >= cut.length) | ((position >= 0) & (position < cut.kept))
            indices = tf.gather(indices, tf.where(is_true)[:, 0])
        kept[name] = tf.gather(kept[name], indices, axis=axis)
    return kept
