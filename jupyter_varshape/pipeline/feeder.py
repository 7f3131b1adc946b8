"""The one way into a model: decide what a size needs, fit the inputs, run, and bring the outputs back."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from jupyter_varshape.analysis.analysis import Analysis
from jupyter_varshape.bridge.interrupts import uninterrupted
from jupyter_varshape.errors import ShapeError
from jupyter_varshape.pipeline.contract import Contract, Shapes
from jupyter_varshape.pipeline.dtypes import cast
from jupyter_varshape.pipeline.fitting import Fitter, Kept, crop_back
from jupyter_varshape.pipeline.habits import Habits
from jupyter_varshape.pipeline.handling import Handling, handling_from
from jupyter_varshape.pipeline.preprocess import preprocess
from jupyter_varshape.pipeline.restoring import Restorer
from jupyter_varshape.runtime.resolver import Resolver
from jupyter_varshape.spec.steps import Step

Network: TypeAlias = Callable[[Mapping[str, Any]], dict[str, tf.Tensor]]
ShapeKey: TypeAlias = tuple[tuple[int, ...], ...]  # the inputs' shapes, in the contract's order

_PLANS_KEPT = 4096


@dataclass(frozen=True, slots=True)
class Plan:
    """Inputs of some shapes are refused, or a `fitter` brings them to `fed`, or they run as they are."""

    fed: Shapes
    refusal: str | None = None
    fitter: Fitter | None = None
    kept: Sequence[Kept] = ()

    @property
    def resized(self) -> Shapes | None:
        return self.fed if self.fitter and not self.fitter.pads else None


class Feeder:
    def __init__(self, analysis: Analysis, resolver: Resolver, step_notes: Sequence[str]) -> None:
        self._unsaid_notes = list(step_notes)
        self.contract, self.resolver = Contract(analysis), resolver
        self.habits = Habits(self.contract)
        self.plan = lru_cache(_PLANS_KEPT)(self._plan)
        self.fitter = lru_cache(self._fitter)
        self._chooser = lru_cache(self._trace_chooser)
        self._said: set[str] = set()

    @cached_property
    def restore(self) -> Restorer:
        return Restorer(self.contract)

    def handling(self, options: Mapping[str, Any]) -> Handling:
        handling = handling_from(options, self.contract)
        if handling.on_mismatch != "error":
            self.fitter(handling.on_mismatch)
        while self._unsaid_notes and handling.preprocess:
            self._say_once(self._unsaid_notes.pop(0))
        return handling

    def image_batch(self, images: Sequence[NDArray[Any]], steps: Sequence[Step]) -> Any:
        """(H, W, C) images, which the steps bring to one size, as the model's image input."""
        name, port = self.contract.require_image("Preprocessing")
        alike = (np.stack(list(run)) for _, run in groupby(images, lambda image: (image.shape, image.dtype)))
        raw = alike if steps else (cast(batch, port.dtype, name) for batch in alike)
        parts = [preprocess(batch, steps, str(port.layout), port.dtype) for batch in raw]
        return parts[0] if len(parts) == 1 else tf.concat(parts, port.batch_axis)

    def fit(self, inputs: Mapping[str, Any], plan: Plan, handling: Handling) -> Mapping[str, Any]:
        if plan.refusal:
            raise ShapeError(plan.refusal)
        return plan.fitter.fit(inputs, plan.fed, handling) if plan.fitter else inputs

    def execute(self, fitted: Mapping[str, Any], plan: Plan, recurs: bool = True) -> dict[str, tf.Tensor]:
        outputs = self.resolver(fitted, recurs)
        return crop_back(outputs, plan.kept) if plan.kept else outputs

    def plan_for(self, fitter: Fitter, shapes: Shapes, fed: Shapes) -> Plan:
        if all(tuple(fed[name]) == tuple(shape) for name, shape in shapes.items()):
            return Plan(fed)
        if fitter.pads:
            self.warn_of_padding()
        return Plan(fed, None, fitter, fitter.kept(shapes, fed))

    def warn_of_padding(self) -> None:
        fitter = self.fitter("pad")
        if harm := self.contract.padding.distortion(set(fitter.axes) - self.contract.symbols_on("N")):
            mend = 'Prefer on_mismatch="resize".' if self.contract.image else "Prefer an accepted size."
            self._say_once(f"{harm}, which distorts the result. {mend}")
        if fitter.uncroppable:
            self._say_once(
                f"The padding cannot be cropped from {', '.join(fitter.uncroppable)}, where it is "
                "mixed in with the rest, so it stays in the result."
            )

    def _say_once(self, message: str) -> None:
        if message not in self._said:
            self._said.add(message)
            warnings.warn(message, stacklevel=2)

    def _plan(self, key: ShapeKey, on_mismatch: str) -> Plan:
        shapes = dict(zip(self.contract.inputs, key, strict=True))
        refusal = self.contract.refusal(shapes)
        if refusal is None or on_mismatch == "error":
            return Plan(shapes, refusal)
        if all(
            rank in (None, len(shape)) and all(shape) for rank, shape in zip(self._ranks, key, strict=True)
        ):
            with tf.init_scope():  # numbers are wanted, even while the user's function is traced
                found = self._chooser(on_mismatch)(*(tf.constant(shape, tf.int64) for shape in key))
            fed = {name: tuple(found[name].numpy().tolist()) for name in shapes}
            if self.contract.refusal(fed) is None:
                return self.plan_for(self.fitter(on_mismatch), shapes, fed)
        way = "pad it up" if on_mismatch == "pad" else "resize it"
        return Plan(shapes, f"{refusal}\nNo accepted size is there to {way} to: only ? axes can change.")

    @cached_property
    def _ranks(self) -> list[int | None]:
        return [None if port.shape is None else len(port.shape) for port in self.contract.inputs.values()]

    def _fitter(self, on_mismatch: str) -> Fitter:
        return Fitter(self.contract, pads=on_mismatch == "pad")

    def _trace_chooser(self, on_mismatch: str) -> Any:
        def choose_fed_shapes(*vectors: tf.Tensor) -> dict[str, tf.Tensor]:
            given = dict(zip(self.contract.inputs, vectors, strict=True))
            shapes = {name: tf.unstack(vector) for name, vector in given.items() if vector.shape[0]}
            return given | {
                name: tf.stack(fed) for name, fed in self.fitter(on_mismatch).fed_shapes(shapes).items()
            }

        specs = [tf.TensorSpec([rank], tf.int64) for rank in self._ranks]
        with uninterrupted():
            return tf.function(choose_fed_shapes, autograph=False).get_concrete_function(*specs)
