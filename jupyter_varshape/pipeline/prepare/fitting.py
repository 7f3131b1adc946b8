"""Bringing inputs to an accepted size, with lengths that are numbers or, in a graph, tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any

import tensorflow as tf

from jupyter_varshape.analysis.size_choice import choose_size
from jupyter_varshape.errors import InputError
from jupyter_varshape.explain.answers import Answers
from jupyter_varshape.pipeline import axis_ops
from jupyter_varshape.pipeline.finish.crops import Crop, crops_at
from jupyter_varshape.pipeline.formulas import ON_TENSORS, evaluate
from jupyter_varshape.pipeline.inputs import Inputs, ShapeKey, Shapes
from jupyter_varshape.pipeline.options import Options
from jupyter_varshape.symbolic.expr import Expr

_FITS_KEPT = 4096


@dataclass(frozen=True, slots=True)
class Fit:
    """Inputs of the `given` shapes are refused, or `method` brings them to `fed`, or they run as they are."""

    given: Shapes
    fed: Shapes
    refusal: str | None = None
    method: str | None = None  # "pad" or "resize"
    crops: Sequence[Crop] = ()
    warnings: Sequence[str] = ()


class Fitter:
    """Moves the ? axes of a model's inputs by one `method` of `on_mismatch`."""

    def __init__(self, analysis: Answers, inputs: Inputs, method: str) -> None:
        self._analysis, self._inputs, self._method = analysis, inputs, method
        movable = frozenset() if method == "error" else analysis.varying - inputs.symbols_on("C")
        if method == "resize":
            if not inputs.symbols_on("H", "W") and not any(port.layout for port in inputs.values()):
                raise InputError('on_mismatch="resize" is for images, with axes named H and W. Use "pad".')
            movable &= inputs.symbols_on("H", "W")
        self.axes = [axis for axis in inputs.places if axis in movable]
        self._moving = [
            (name, at, length)
            for name, port in inputs.items()
            for at, length in enumerate(port.shape or ())
            if isinstance(length, Expr) and length.symbols.intersection(self.axes)
        ]
        self.of_numbers = lru_cache(_FITS_KEPT)(self._of_numbers)

    def _of_numbers(self, key: ShapeKey) -> Fit:
        shapes = dict(zip(self._inputs, key, strict=True))
        refusal = self._analysis.refusal(shapes)
        if refusal is None or self._method == "error":
            return Fit(shapes, shapes, refusal)
        ranks = ((len(port.shape), shapes[name]) for name, port in self._inputs.items() if port.shape)
        if all(rank == len(shape) and all(shape) for rank, shape in ranks):
            sizes, agreements = self._read(shapes, max)
            if all(agreements) and (
                chosen := self._analysis.accepted.fitted(sizes, self.axes, grow=self._method == "pad")
            ):
                fit = self.to(chosen, shapes)
                if self._analysis.refusal(fit.fed) is None:
                    return fit
        way = "pad it up" if self._method == "pad" else "resize it"
        return Fit(
            shapes, shapes, f"{refusal}\nNo accepted size is there to {way} to: only ? axes can change."
        )

    def of_tensors(self, shapes: Shapes) -> Fit:
        """Inputs that contradict each other stay as they are, for the guard to refuse."""
        if not self.axes:
            return Fit(shapes, shapes)
        sizes, agreements = self._read(shapes, tf.maximum)
        chosen = choose_size(self._analysis.region, self.axes, sizes, self._method == "pad", ON_TENSORS)
        return self.to(chosen, shapes, agreements)

    def to(self, sizes: Mapping[Expr, Any], shapes: Shapes, agreements: Sequence[Any] = ()) -> Fit:
        fed = {name: list(shape) for name, shape in shapes.items()}
        for name, at, formula in self._moving:
            (fed[name][at],) = evaluate([formula], sizes)
            for agrees in agreements:
                fed[name][at] = tf.where(agrees, fed[name][at], shapes[name][at])
        if self._method != "pad":
            return Fit(shapes, fed, None, self._method)
        true, padded = self._inputs.sizes_in(shapes), self._inputs.sizes_in(fed)
        return Fit(
            shapes, fed, None, "pad", crops_at(self._analysis, true, padded), self._warnings(true, padded)
        )

    def _warnings(self, true: dict[Expr, Any], padded: dict[Expr, Any]) -> list[str]:
        geometry, found = self._analysis.geometry, []
        is_open = any(map(tf.is_tensor, [*true.values(), *padded.values()]))
        if harm := geometry.usual_distortion if is_open else geometry.distortion(true, padded):
            mend = 'Prefer on_mismatch="resize".' if self._inputs.image else "Prefer an accepted size."
            found.append(f"{harm}, which distorts the result. {mend}")
        if geometry.uncroppable:
            found.append(
                f"The padding cannot be cropped from {', '.join(geometry.uncroppable)}, where it is mixed in "
                "with the rest, so it stays in the result."
            )
        return found

    def _read(self, shapes: Shapes, maximum: Any) -> tuple[dict[Expr, Any], list[Any]]:
        """The size of each symbol, and whether each other axis that has it agrees."""
        places = self._inputs.places
        sizes = {axis: reduce(maximum, (shapes[name][at] for name, at in places[axis])) for axis in places}
        return sizes, [
            evaluate([formula], sizes)[0] == shapes[name][at]
            for name, at, formula in self._moving
            if (name, at) not in places.get(formula, ())
        ]


def fitted(inputs: Mapping[str, Any], fit: Fit, ports: Inputs, options: Options) -> dict[str, Any]:
    moved = dict(inputs)
    for name, shape in fit.fed.items():
        tensor = tf.convert_to_tensor(inputs[name])
        for at in (at for at, length in enumerate(shape) if length is not fit.given[name][at]):
            if fit.method == "pad":
                tensor = axis_ops.pad(tensor, at, shape[at], *options.padding(name, ports[name]))
            else:
                has_labels = name != next(iter(ports)) or tensor.dtype != tf.uint8
                tensor = axis_ops.resize(tensor, at, shape[at], has_labels)
        moved[name] = tensor
    return moved
