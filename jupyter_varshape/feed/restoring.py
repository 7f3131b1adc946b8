"""`restore=True`: laying spatial outputs over the original image."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from jupyter_varshape.feed import axis_ops
from jupyter_varshape.feed.contract import Contract, Port
from jupyter_varshape.feed.preprocess import size_through
from jupyter_varshape.spec.steps import CenterCrop, Step


def restore_size(
    contract: Contract, outputs: Mapping[str, tf.Tensor], steps: Sequence[Step], size: Sequence[Any]
) -> dict[str, tf.Tensor]:
    """`size` is the height and width before the steps. What a `CenterCrop` cut off comes back as zeros."""
    sizes = [tuple(size)]
    for step in steps:
        sizes.append(size_through(step, *sizes[-1]))
    restored = dict(outputs)
    for name in outputs:
        for side, axis in enumerate(_spatial_axes(contract, contract.outputs[name])):
            tensor = tf.convert_to_tensor(restored[name])
            for position in reversed(range(len(steps))):
                if isinstance(steps[position], CenterCrop):
                    tensor = axis_ops.resize(tensor, axis, sizes[position + 1][side])
                    tensor = axis_ops.center(tensor, axis, sizes[position][side])
            restored[name] = axis_ops.resize(tensor, axis, size[side])
    return restored


def _spatial_axes(contract: Contract, output: Port) -> tuple[int, ...]:
    """Where the output has the image's height and width. A map of 1 x 1 at every size is not spatial."""
    roles = {role: axis for axis, role in enumerate(output.roles) if output.shape and output.shape[axis] != 1}
    roles |= {contract.inputs[name].roles[at]: axis for axis, (name, at) in contract.origins(output).items()}
    return (roles["H"], roles["W"]) if {"H", "W"} <= roles.keys() else ()
