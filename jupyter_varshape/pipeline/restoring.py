"""`restore=True`: laying spatial outputs over the original image, once that has been resized."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import tensorflow as tf

from jupyter_varshape.analysis.image_axes import image_axes
from jupyter_varshape.pipeline import axis_ops
from jupyter_varshape.pipeline.contract import Contract, Shapes
from jupyter_varshape.pipeline.preprocess import size_through
from jupyter_varshape.spec.steps import CenterCrop, Step
from jupyter_varshape.symbolic.terms import symbols_of


class Restorer:
    def __init__(self, contract: Contract) -> None:
        self._contract = contract
        self.image, self.port = contract.require_image("restore=True")

    def __call__(
        self, outputs: Mapping[str, Any], steps: Sequence[Step], size: Sequence[Any], resized: Shapes | None
    ) -> dict[str, tf.Tensor]:
        """`size` is the height and width before the steps, and `resized` what `on_mismatch` resized to."""
        sizes = [tuple(size)]
        for step in steps:
            sizes.append(size_through(step, *sizes[-1]))
        fitted = [self.port.image_size(resized[self.image])] if resized else []
        change = sum(abs(each[side] - size[side]) for each in sizes + fitted for side in (0, 1))
        restored = dict(outputs)
        for name, axes in self._axes.items():
            applies = self._is_resized_inside(name) or change > 0
            for side, axis in enumerate(axes) if tf.is_tensor(applies) or applies else ():
                tensor, lengths = tf.convert_to_tensor(restored[name]), [each[side] for each in sizes]
                if tf.is_tensor(applies):
                    own = tf.cast(axis_ops.shape_of(tensor)[axis], tf.int64)
                    lengths = [tf.where(applies, tf.cast(each, tf.int64), own) for each in lengths]
                for position in reversed(range(len(steps))):
                    if isinstance(steps[position], CenterCrop):
                        tensor = axis_ops.resize(tensor, axis, lengths[position + 1])
                        tensor = axis_ops.center(tensor, axis, lengths[position])
                restored[name] = axis_ops.resize(tensor, axis, lengths[0])
        return restored

    def size_in(self, inputs: Mapping[str, Any]) -> tuple[Any, Any]:
        return self.port.image_size(axis_ops.shape_of(inputs[self.image]))

    def _is_resized_inside(self, name: str) -> bool:
        """Whether the model itself brings images of any size to one."""
        shape = self._contract.outputs[name].shape or ()
        is_fixed = all(isinstance(shape[axis], int) for axis in self._axes[name])
        return is_fixed and bool(symbols_of(*self.port.image_size(self.port.shape or ())))

    @cached_property
    def _axes(self) -> dict[str, tuple[int, int]]:
        """Where outputs have the image's height and width. A map of 1 x 1 at every size is not spatial."""
        contract, analysis = self._contract, self._contract.analysis
        given = analysis.declared.inputs[self.image]
        own = given.for_model(given.roles)
        followed = image_axes(analysis.walk, self.image, (own.index("H"), own.index("W")))
        found = {}
        for name, output in contract.outputs.items():
            shape = output.shape or ()
            roles = {role: axis for axis, role in enumerate(output.roles)}
            if name in followed:
                order = analysis.transposes.get(name, range(len(shape)))
                roles |= zip("HW", map(order.index, followed[name]), strict=True)
            roles |= {
                contract.inputs[key].roles[at]: axis for axis, (key, at) in contract.origins(output).items()
            }
            if all(role in roles and shape[roles[role]] != 1 for role in "HW") and roles["H"] != roles["W"]:
                found[name] = roles["H"], roles["W"]
        return found
