"""`restore=True`: laying spatial outputs over the original image, once that has been resized."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import tensorflow as tf

from jupyter_varshape.analysis.analysis import Analysis
from jupyter_varshape.analysis.image_axes import image_axes
from jupyter_varshape.pipeline import axis_ops
from jupyter_varshape.pipeline.inputs import Inputs
from jupyter_varshape.pipeline.prepare.fitting import Fit
from jupyter_varshape.pipeline.prepare.preprocess import size_through
from jupyter_varshape.spec.steps import CenterCrop, Step
from jupyter_varshape.symbolic.terms import symbols_of


class Restorer:
    def __init__(self, analysis: Analysis, inputs: Inputs) -> None:
        self._analysis, self._inputs, self.image = analysis, inputs, str(inputs.image)

    def __call__(
        self, outputs: Mapping[str, Any], fit: Fit, steps: Sequence[Step], size: Sequence[Any] | None
    ) -> dict[str, tf.Tensor]:
        """`size` is the height and width before the steps."""
        port = self._inputs[self.image]
        size = size or port.image_size(fit.given[self.image])
        sizes = [tuple(size)]
        for step in steps:
            sizes.append(size_through(step, *sizes[-1]))
        fitted = [port.image_size(fit.fed[self.image])] if fit.method == "resize" else []
        change = sum(abs(each[side] - size[side]) for each in sizes + fitted for side in (0, 1))
        restored = dict(outputs)
        for name, axes in self._axes.items():
            applies = self._is_resized_inside(name) or change > 0
            for side, axis in enumerate(axes) if tf.is_tensor(applies) or applies else ():
                tensor, lengths = tf.convert_to_tensor(restored[name]), [each[side] for each in sizes]
                if tf.is_tensor(applies):
                    own = tf.cast(axis_ops.shape_of(tensor)[axis], tf.int32)
                    lengths = [tf.where(applies, tf.cast(each, tf.int32), own) for each in lengths]
                for position in reversed(range(len(steps))):
                    if isinstance(steps[position], CenterCrop):
                        tensor = axis_ops.resize(tensor, axis, lengths[position + 1])
                        tensor = axis_ops.center(tensor, axis, lengths[position])
                restored[name] = axis_ops.resize(tensor, axis, lengths[0])
        return restored

    def _is_resized_inside(self, name: str) -> bool:
        """Whether the model itself brings images of any size to one."""
        port, shape = self._inputs[self.image], self._analysis.outputs[name].shape or ()
        is_fixed = all(isinstance(shape[axis], int) for axis in self._axes[name])
        return is_fixed and bool(symbols_of(*port.image_size(port.shape or ())))

    @cached_property
    def _axes(self) -> dict[str, tuple[int, int]]:
        """Where outputs have the image's height and width. A map of 1 x 1 at every size is not spatial."""
        inputs, analysis = self._inputs, self._analysis
        given = analysis.declared.inputs[self.image]
        own = given.for_model(given.roles)
        followed = image_axes(analysis.walk, self.image, (own.index("H"), own.index("W")))
        found = {}
        for name, output in analysis.outputs.items():
            shape = output.shape or ()
            roles = {role: axis for axis, role in enumerate(output.roles)}
            if name in followed:
                order = analysis.transposes.get(name, range(len(shape)))
                roles |= zip("HW", map(order.index, followed[name]), strict=True)
            roles |= {inputs[key].roles[at]: axis for axis, (key, at) in inputs.origins(output).items()}
            if all(role in roles and shape[roles[role]] != 1 for role in "HW") and roles["H"] != roles["W"]:
                found[name] = roles["H"], roles["W"]
        return found
