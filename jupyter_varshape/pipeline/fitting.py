"""Bringing inputs to an accepted size, and outputs back. The same ops serve `run` and an export."""

from collections.abc import Mapping, Sequence
from functools import cached_property, reduce
from typing import Any, TypeAlias

import tensorflow as tf

from jupyter_varshape.analysis.padding import AS_FED, Blocks
from jupyter_varshape.errors import InputError
from jupyter_varshape.pipeline import axis_ops
from jupyter_varshape.pipeline.contract import Contract, Shapes
from jupyter_varshape.pipeline.cropping import UNPADDED, InputParts
from jupyter_varshape.pipeline.graph_formulas import evaluate
from jupyter_varshape.pipeline.handling import Handling
from jupyter_varshape.pipeline.size_choice import choose_size
from jupyter_varshape.symbolic.expr import Dim, Expr
from jupyter_varshape.symbolic.terms import symbols_of

Kept: TypeAlias = tuple[str, int, Any, Blocks]  # an output, its axis, and the length to keep in those blocks


class Fitter:
    """Pads, or else resizes, the ? axes of a model's inputs."""

    def __init__(self, contract: Contract, pads: bool) -> None:
        self.contract, self.pads = contract, pads
        movable = contract.varying - contract.symbols_on("C")
        if not pads:
            if not contract.symbols_on("H", "W") and not any(
                port.layout for port in contract.inputs.values()
            ):
                raise InputError('on_mismatch="resize" is for images, with axes named H and W. Use "pad".')
            movable &= contract.symbols_on("H", "W")
        self.axes = [axis for axis in contract.places if axis in movable]

    def fed_shapes(self, shapes: Shapes) -> dict[str, list[Any]]:
        """Accepted shapes, in tensors. Inputs that contradict each other stay as they are, to be refused."""
        contract = self.contract
        given = {
            axis: reduce(tf.maximum, (tf.cast(shapes[name][at], tf.int64) for name, at in places))
            for axis, places in contract.places.items()
        }
        agree = tf.constant(True)
        for name, at, formula in self._moving:
            if (name, at) not in contract.places.get(formula, ()):
                agree &= tf.equal(evaluate([formula], given)[0], shapes[name][at])
        chosen = choose_size(contract.region, self.axes, given, grow=self.pads)
        fed = self.shapes_at(chosen, shapes)
        for name, at, _ in self._moving:
            fed[name][at] = tf.where(agree, fed[name][at], shapes[name][at])
        return fed

    def shapes_at(self, values: Mapping[Expr, Any], shapes: Shapes) -> dict[str, list[Any]]:
        moved = {name: list(shape) for name, shape in shapes.items()}
        for name, at, formula in self._moving:
            moved[name][at] = evaluate([formula], values)[0]
        return moved

    def fit(self, inputs: Mapping[str, Any], fed: Shapes, handling: Handling) -> dict[str, tf.Tensor]:
        fitted = {name: tf.convert_to_tensor(value) for name, value in inputs.items()}
        for name, at, _ in self._moving:
            if self.pads:
                how = handling.padding(name, self.contract.inputs[name])
                fitted[name] = axis_ops.pad(fitted[name], at, fed[name][at], *how)
            else:
                has_labels = name != next(iter(inputs)) or fitted[name].dtype != tf.uint8
                fitted[name] = axis_ops.resize(fitted[name], at, fed[name][at], has_labels)
        return fitted

    def kept(self, shapes: Shapes, fed: Shapes) -> list[Kept]:
        """The length to crop each axis of each output to, where padding has made it longer."""
        values = self.contract.values(fed)
        return [
            (output, axis, evaluate([part], values | {UNPADDED: shapes[name][at]})[0], blocks)
            for output, axis, name, at, part, blocks in self._crops
        ]

    @cached_property
    def uncroppable(self) -> list[str]:
        """The outputs that padding lengthens, along an axis that mixes it with the input's part."""
        croppable = {(output, axis) for output, axis, *_ in self._crops}
        return [
            output
            for output, port in self.contract.outputs.items()
            if any(
                (output, axis) not in croppable and symbols_of(length).intersection(self.axes)
                for axis, length in enumerate(port.shape or ())
            )
        ]

    @cached_property
    def _moving(self) -> list[tuple[str, int, Expr]]:
        return [
            (name, at, length)
            for name, port in self.contract.inputs.items()
            for at, length in enumerate(port.shape or ())
            if isinstance(length, Expr) and length.symbols.intersection(self.axes)
        ]

    @cached_property
    def _crops(self) -> list[tuple[str, int, str, int, Dim, Blocks]]:
        if not self.pads:
            return []
        found, parts = [], InputParts(self.contract.analysis, self.axes)
        for output, port in self.contract.outputs.items():
            for axis, (name, at) in self.contract.origins(port).items():
                length = (port.shape or ())[axis]
                assert isinstance(length, Expr)
                (moved,) = length.symbols
                if moved in self.axes and (blocks := self.contract.padding.blocks(output, moved)):
                    found.append((output, axis, name, at, parts.of(output, axis, length), blocks))
        return found


def crop_back(outputs: Mapping[str, tf.Tensor], kept: Sequence[Kept]) -> dict[str, tf.Tensor]:
    cropped = dict(outputs)
    for name, axis, length, blocks in kept:
        length = max(length, 0) if isinstance(length, int) else tf.maximum(length, 0)
        tensor = cropped[name]
        if blocks == AS_FED:
            cropped[name] = axis_ops.crop(tensor, axis, length)
            continue
        whole, part = axis_ops.shape_of(tensor)[axis] // len(blocks), length // len(blocks)
        starts = [at * whole + (whole - part if is_reversed else 0) for at, is_reversed in enumerate(blocks)]
        cropped[name] = tf.concat([axis_ops.crop(tensor, axis, part, start) for start in starts], axis)
    return cropped
