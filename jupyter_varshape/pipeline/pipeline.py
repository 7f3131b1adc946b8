"""The one way through a model, for a call, a run, a dataset and an export: prepare, execute, finish."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from functools import cache, partial
from typing import Any, NamedTuple, Self

import tensorflow as tf

from jupyter_varshape.analysis.analysis import Analysis
from jupyter_varshape.data.layout import CANONICAL, ArrayLayout
from jupyter_varshape.errors import ShapeError
from jupyter_varshape.pipeline.axis_ops import shape_of, squeeze
from jupyter_varshape.pipeline.finish.crops import cropped
from jupyter_varshape.pipeline.finish.framing import framings
from jupyter_varshape.pipeline.finish.overlay import masked, overlays, restored
from jupyter_varshape.pipeline.inputs import Inputs, ShapeKey
from jupyter_varshape.pipeline.options import Options, read_options
from jupyter_varshape.pipeline.prepare.dtypes import as_input
from jupyter_varshape.pipeline.prepare.fitting import Fit, Fitter, fitted
from jupyter_varshape.pipeline.prepare.guard import guarded
from jupyter_varshape.pipeline.prepare.preprocess import preprocess
from jupyter_varshape.runtime.resolver import Resolver
from jupyter_varshape.spec.steps import Decode, Step


class Batch(NamedTuple):
    inputs: Mapping[str, Any]  # as the network takes them
    fit: Fit
    unfitted: Mapping[str, Any]


class Pipeline:
    """Each stage works on arrays, on tensors, and while a function is traced with open sizes."""

    def __init__(self, analysis: Analysis, resolver: Resolver, step_notes: Sequence[str]) -> None:
        self.analysis, self.resolver = analysis, resolver
        self.inputs, self.outputs = Inputs(analysis.inputs), analysis.outputs
        self.options = Options()
        self.steps: Sequence[Step] = analysis.steps
        self.fitter = cache(partial(Fitter, analysis, self.inputs))
        self._exported: Callable[[Mapping[str, Any]], dict[str, tf.Tensor]] | None = None
        self._step_notes, self._said = step_notes, set[str]()

    def with_options(self, options: Mapping[str, Any]) -> Self:
        """One that shares all that this one has worked out, and what it has warned of."""
        chosen = copy(self) if options else self
        if options:
            chosen.options = read_options(options, self.inputs)
            chosen.steps = self.analysis.steps if chosen.options.preprocess else ()
            self.fitter(chosen.options.on_mismatch)
        if chosen.steps:
            self.warn_once(self._step_notes)
        return chosen

    def for_export(self, network: Callable[[Mapping[str, Any]], dict[str, tf.Tensor]]) -> Self:
        """One that executes `network`, and leaves all sizes for the graph to check."""
        exported = copy(self)
        exported._exported = network
        return exported

    def __call__(self, inputs: Mapping[str, Any], pixels: Sequence[Any] = ()) -> dict[str, Any]:
        batch = self.prepare(inputs, pixels)
        raw_size = shape_of(pixels[0])[1:3] if pixels else ()
        return self.finish(self.execute(batch), batch.fit, raw_size)

    def prepare(self, inputs: Mapping[str, Any], pixels: Sequence[Any] = (), fit: Fit | None = None) -> Batch:
        """`pixels` are (N, H, W, C) stacks for the image input, which the steps bring to one size."""
        if pixels:
            name, port = self.inputs.require_image("Preprocessing")
            pixels = pixels if self.steps else [as_input(stack, port.dtype, name) for stack in pixels]
            with self.beside(pixels[0]):
                parts = [preprocess(stack, self.steps, str(port.layout), port.dtype) for stack in pixels]
                image = parts[0] if len(parts) == 1 else tf.concat(parts, port.batch_axis)
            inputs = {**inputs, name: image}
        is_open = not tf.executing_eagerly() and (self._exported or not all(map(_is_sized, inputs.values())))
        if is_open:
            shapes = {name: shape_of(each) for name, each in inputs.items() if self.inputs[name].shape}
            fit = self.fitter(self.options.on_mismatch).of_tensors(shapes)
        elif fit is None:
            fit = self.fit(tuple([tuple(inputs[name].shape) for name in self.inputs]))
        if fit.refusal:
            raise ShapeError(fit.refusal)
        self.warn_once(fit.warnings)
        fed = inputs
        if fit.method:
            with self._placed(on_device=fit.method == "pad"):
                fed = fitted(inputs, fit, self.inputs, self.options)
        if is_open and self.options.check:
            fed = guarded(self.analysis, self.inputs, fed, inputs)
        return Batch(fed, fit, inputs)

    def execute(self, batch: Batch, recurs: bool = True) -> dict[str, tf.Tensor]:
        """The network alone. `recurs` says that inputs of these shapes are likely to come again."""
        return self._exported(batch.inputs) if self._exported else self.resolver(batch.inputs, recurs)

    def finish(self, outputs: dict[str, Any], fit: Fit, raw_size: Sequence[Any]) -> dict[str, Any]:
        """For samples whose images had one `raw_size` before the steps."""
        if fit.crops:
            with self.beside(next(iter(outputs.values()))):
                outputs = cropped(outputs, fit.crops)
        if self.options.restore:
            with self._placed(on_device=False):
                outputs = self._restored(outputs, fit, raw_size)
        return outputs

    def _restored(self, outputs: dict[str, Any], fit: Fit, raw_size: Sequence[Any]) -> dict[str, Any]:
        framed = {name: framings(name, self.inputs[name], fit, self.steps, raw_size) for name in fit.given}
        sizes = self.inputs.sizes_in(fit.fed)
        return {
            name: masked(*restored(tensor, overlays(self.analysis, name, sizes, framed)))
            for name, tensor in outputs.items()
        }

    def beside(self, value: Any) -> AbstractContextManager[Any]:
        """Where to work on it, so that data crosses to the model's device once and comes back once."""
        is_tensor = isinstance(value, tf.Tensor) and not tf.is_symbolic_tensor(value)
        return self._placed(is_tensor and "CPU" not in value.backing_device)

    def _placed(self, on_device: bool) -> AbstractContextManager[Any]:
        """Resizing has no kernel for a GPU, and so belongs on the host. A traced function is not pinned."""
        if not tf.executing_eagerly():
            return nullcontext()
        device = self.resolver.placement
        return tf.device(device if on_device or device.startswith("CPU") else "CPU:0")  # type: ignore[no-any-return]

    def unbatched(self, outputs: Mapping[str, Any]) -> dict[str, Any]:
        """Those of one sample. An output with more rows than one keeps them."""
        alone = dict(outputs)
        for name, each in outputs.items():
            if (axis := self.outputs[name].batch_axis) is not None and each.shape[axis] in (1, None):
                with self.beside(each):
                    alone[name] = squeeze(each, axis)
        return alone

    def fit(self, shapes: ShapeKey) -> Fit:
        fit = self.fitter(self.options.on_mismatch).of_numbers(shapes)
        return Fit(fit.given, fit.given) if fit.refusal and not self.options.check else fit

    @property
    def array_layout(self) -> ArrayLayout:
        """Arrays come in the declared layout, but as (H, W, C) if they have yet to go through steps."""
        _, port = self.inputs.require_image("Reading images")
        return ArrayLayout(
            self.options.source_layout, CANONICAL if self.steps else port.layout, port.channels
        )

    @property
    def color(self) -> str:
        """That of `Decode`. Without one it is RGB, or grey for a model that takes one channel."""
        _, port = self.inputs.require_image("Reading images")
        declared = (step.color for step in self.analysis.steps if isinstance(step, Decode))
        return next(declared, None) or ("gray" if port.channels == 1 else "rgb")

    def warn_once(self, messages: Iterable[str]) -> None:
        for message in messages:
            if message not in self._said:
                self._said.add(message)
                warnings.warn(message, stacklevel=2)


def _is_sized(value: Any) -> bool:
    return bool(tf.TensorShape(value.shape).is_fully_defined())
