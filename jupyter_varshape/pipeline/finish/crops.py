"""What padding does to the outputs: the part of each that belongs to the input, and what is spoilt."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import tensorflow as tf

from jupyter_varshape.analysis.analysis import Analysis
from jupyter_varshape.analysis.padding import AS_FED, Blocks
from jupyter_varshape.pipeline import axis_ops
from jupyter_varshape.pipeline.cropping import UNPADDED, InputParts
from jupyter_varshape.pipeline.formulas import evaluate
from jupyter_varshape.pipeline.inputs import InputAxis, Inputs, Shapes
from jupyter_varshape.symbolic.expr import Expr, maximum
from jupyter_varshape.symbolic.terms import symbols_of


class Crop(NamedTuple):
    output: str
    axis: int
    length: Any  # of all blocks together
    blocks: Blocks


class Cropper:
    def __init__(self, analysis: Analysis, inputs: Inputs, padded: Sequence[Expr]) -> None:
        self._analysis, self._inputs, self._padded = analysis, inputs, padded

    def crops(self, given: Shapes, fed: Shapes) -> list[Crop]:
        sizes = self._inputs.sizes_in(fed)
        return [
            crop._replace(length=evaluate([crop.length], sizes | {UNPADDED: given[name][at]})[0])
            for crop, (name, at) in self._formulas
        ]

    @cached_property
    def warnings(self) -> list[str]:
        found, croppable = [], {crop[:2] for crop, _ in self._formulas}
        if harm := self._analysis.padding.distortion(set(self._padded) - self._inputs.symbols_on("N")):
            mend = 'Prefer on_mismatch="resize".' if self._inputs.image else "Prefer an accepted size."
            found.append(f"{harm}, which distorts the result. {mend}")
        if mixed := {
            output: None
            for output, port in self._analysis.outputs.items()
            for axis, length in enumerate(port.shape or ())
            if (output, axis) not in croppable and symbols_of(length).intersection(self._padded)
        }:
            found.append(
                f"The padding cannot be cropped from {', '.join(mixed)}, where it is mixed in with the rest, "
                "so it stays in the result."
            )
        return found

    @cached_property
    def _formulas(self) -> list[tuple[Crop, InputAxis]]:
        found, parts = [], InputParts(self._analysis, self._padded)
        for output, port in self._analysis.outputs.items():
            for axis, origin in self._inputs.origins(port).items():
                length = (port.shape or ())[axis]
                assert isinstance(length, Expr)
                (moved,) = length.symbols
                if moved in self._padded and (blocks := self._analysis.padding.blocks(output, moved)):
                    found.append(
                        (Crop(output, axis, maximum(parts.of(output, axis, length), 0), blocks), origin)
                    )
        return found


def cropped(outputs: Mapping[str, Any], crops: Sequence[Crop]) -> dict[str, Any]:
    kept = dict(outputs)
    for name, axis, length, blocks in crops:
        tensor = kept[name]
        if blocks == AS_FED:
            kept[name] = axis_ops.crop(tensor, axis, length)
            continue
        whole, part = axis_ops.shape_of(tensor)[axis] // len(blocks), length // len(blocks)
        starts = [at * whole + (whole - part if is_reversed else 0) for at, is_reversed in enumerate(blocks)]
        kept[name] = tf.concat([axis_ops.crop(tensor, axis, part, start) for start in starts], axis)
    return kept
