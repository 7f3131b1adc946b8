"""The one way through a model, for a call, a run, a dataset and an export: prepare, execute, finish."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from dataclasses import replace
from functools import cache, partial
from threading import Event
from typing import Any, NamedTuple, Self

import tensorflow as tf

from jupyter_varshape.data.decoder import Decoder
from jupyter_varshape.data.prepared import is_prepared
from jupyter_varshape.errors import InputError, ShapeError
from jupyter_varshape.explain.answers import Answers
from jupyter_varshape.pipeline.axis_ops import shape_of, squeeze
from jupyter_varshape.pipeline.finish.crops import cropped
from jupyter_varshape.pipeline.finish.original import Original, Route
from jupyter_varshape.pipeline.finish.overlay import restored
from jupyter_varshape.pipeline.finish.postprocess import postprocess
from jupyter_varshape.pipeline.inputs import Inputs, ShapeKey
from jupyter_varshape.pipeline.options import Options, read_options
from jupyter_varshape.pipeline.outputs import Postprocessing, postprocessing, unrestorable
from jupyter_varshape.pipeline.prepare.constants import read_constants, with_constants
from jupyter_varshape.pipeline.prepare.dtypes import as_input, as_numbers
from jupyter_varshape.pipeline.prepare.fitting import Fit, Fitter, fitted
from jupyter_varshape.pipeline.prepare.guard import guarded
from jupyter_varshape.pipeline.prepare.preprocess import preprocess, preprocess_in_layout
from jupyter_varshape.pipeline.results import Outputs
from jupyter_varshape.pipeline.running.costs import Costs
from jupyter_varshape.pipeline.running.padded import PaddedBatches
from jupyter_varshape.runtime.resolver import Resolver
from jupyter_varshape.spec.steps import Batchify, Decode, DecodeAudio

Network = Callable[[Mapping[str, Any]], dict[str, tf.Tensor]]


class Batch(NamedTuple):
    inputs: Mapping[str, Any]  # as the network takes them
    fit: Fit
    unfitted: Mapping[str, Any]


class Pipeline:
    """Each stage works on arrays, on tensors, and while a function is traced with open sizes.

    `inputs` are all the network's, and `supplied` those that are no constants. `outputs` are as they end.
    """

    def __init__(self, analysis: Answers, resolver: Resolver, step_notes: Sequence[str]) -> None:
        self.analysis, self.resolver, self.inputs = analysis, resolver, Inputs(analysis.inputs)
        self.fitter = cache(partial(Fitter, analysis, self.inputs))
        self.padded = PaddedBatches(analysis, resolver, self.inputs)
        self.costs = Costs(analysis, self.padded.symbols)
        self._postprocessing = postprocessing(analysis)
        self._unrestorable = cache(partial(unrestorable, analysis))
        self._exported: Network | None = None
        self._step_notes, self._said, self._has_dataset = step_notes, set[str](), Event()
        self._choose(Options())

    def _choose(self, options: Options) -> None:
        self.options, self._fitter = options, self.fitter(options.on_mismatch)
        self.constants = read_constants(options.constants or {}, self.inputs)
        self.supplied = self.inputs.without(self.constants)
        if self.analysis.steps and self.inputs.stepped in self.constants:
            raise InputError(
                f"The preprocess line is for {self.inputs.stepped}. Take that out of constants=."
            )
        self.steps = () if options.preprocess is False else self.analysis.steps
        steps_after = self._postprocessing if options.postprocess else {}
        self.outputs = self.analysis.outputs | {
            name: each.port_after(self.analysis.outputs[name]) for name, each in steps_after.items()
        }
        self.decoder = cache(self._decoder)
        self.route = Route(self.analysis, self.supplied.main, self.steps, steps_after, options.restore)

    def with_options(self, options: Mapping[str, Any]) -> Self:
        """One that shares all that this one has worked out, and what it has warned of."""
        chosen = copy(self) if options else self
        if options:
            chosen._choose(read_options(options, self.inputs))
        if chosen.steps:
            self.warn_once(self._step_notes)
        if chosen.options.restore:
            self.warn_once(self._unrestorable())
        return chosen

    def for_data(self, data: object) -> Self:
        """Without the steps, if `data` is known to have been through them."""
        if not (self.steps and is_prepared(_leading(data, self.supplied.main), self.steps)):
            return self
        skipping = copy(self)
        skipping._choose(replace(self.options, preprocess=False))
        return skipping

    def for_export(self, network: Network) -> Self:
        """One that executes `network`, and leaves all sizes for the graph to check."""
        exported = copy(self)
        exported._exported = network
        return exported

    def __call__(self, inputs: Mapping[str, Any], pixels: Sequence[Any] = ()) -> Outputs:
        batch = self.prepare(inputs, pixels)
        original = Original(self.route, batch.fit, shape_of(pixels[0])[1:3] if pixels else ())
        return Outputs(self.finish(self.execute(batch), original), [original])

    def prepare(self, inputs: Mapping[str, Any], pixels: Sequence[Any] = (), fit: Fit | None = None) -> Batch:
        """`inputs` are from `as_array`, with a batch axis. `pixels` are (N, H, W, C) stacks for the image."""
        if pixels or self.steps:
            with self.beside(pixels[0] if pixels else inputs[str(self.supplied.main)]):
                inputs = self._preprocessed(inputs, pixels)
        if self.constants:
            with self._placed(on_device=False):
                inputs = with_constants(inputs, self.constants, self.inputs)
        is_open = not tf.executing_eagerly() and (self._exported or not all(map(_is_sized, inputs.values())))
        if is_open:
            shapes = {name: shape_of(inputs[name]) for name, port in self.inputs.items() if port.shape}
            fit = self._fitter.of_tensors(shapes)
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

    def finish(self, outputs: dict[str, Any], original: Original) -> dict[str, Any]:
        """Crops, restores and postprocesses the outputs of samples whose originals are of one size."""
        if original.fit and original.fit.crops:
            with self.beside(next(iter(outputs.values()))):
                outputs = cropped(outputs, original.fit.crops)
        restores, steps = self.options.restore, self.route.postprocessing
        for name in outputs if restores else steps:
            with self._placed(on_device=False) if restores else self.beside(outputs[name]):
                output, masks = restored(outputs[name], original.overlays(name) if restores else ())
                outputs[name] = postprocess(output, steps.get(name, Postprocessing()), masks)
        return outputs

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

    def fit(self, shapes: ShapeKey) -> Fit:
        fit = self._fitter.of_numbers(shapes)
        return Fit(fit.given, fit.given) if fit.refusal and not self.options.check else fit

    def _decoder(self, name: str) -> Decoder:
        """Files are decoded as the spec says, even where the other steps are left out."""
        make = partial(
            Decoder.for_input,
            self.inputs[name],
            max_pixels=self.options.max_pixels,
            source_layout=self.options.source_layout,
        )
        if self.steps:
            decoder = make(self.steps if name == self.supplied.main else ())
        else:
            decoding = [step for step in self.analysis.steps if isinstance(step, Decode | DecodeAudio)]
            decoder = replace(make(decoding), layout=make().layout)
        return replace(decoder, limits_size=self.options.memory is None)

    def as_array(self, name: str, value: Any) -> Any:
        """In the input's dtype, unless it has yet to go through the steps."""
        if self.steps and name == self.supplied.main:
            return self.decoder(name).to_depth(as_numbers(value, name))
        return as_input(value, self.inputs[name].dtype, name)

    def unbatched(self, outputs: Mapping[str, Any]) -> dict[str, Any]:
        """Those of one sample. An output with more rows than one keeps them."""
        alone = dict(outputs)
        for name, each in outputs.items():
            if (axis := self.outputs[name].batch_axis) is not None and each.shape[axis] in (1, None):
                with self.beside(each) if tf.is_tensor(each) else nullcontext():
                    alone[name] = squeeze(each, axis)
        return alone

    def note_dataset(self) -> None:
        """From now on, there are images about that have been through the steps."""
        if not all(isinstance(step, Decode | Batchify) for step in self.steps):
            self._has_dataset.set()

    def require_raw(self, image: Any) -> None:
        """A batch of a dataset loses its mark in NumPy, in arithmetic and in a tf.function."""
        if self._has_dataset.is_set() and self.options.preprocess is None and hasattr(image, "dtype"):
            name, port = self.supplied.require_image("Preprocessing")
            if image.dtype.name == port.dtype and "float" in port.dtype:
                raise InputError(
                    f"{name} is given as {port.dtype}, as vs.images(model=) gives it, so it may have been "
                    "through the steps already. Pass preprocess=False if it has, and preprocess=True if not."
                )

    def warn_once(self, messages: Iterable[str]) -> None:
        for message in messages:
            if message not in self._said:
                self._said.add(message)
                warnings.warn(message, stacklevel=2)

    def _preprocessed(self, inputs: Mapping[str, Any], pixels: Sequence[Any]) -> dict[str, Any]:
        name = str(self.supplied.main)
        port, to_depth = self.inputs[name], self.decoder(name).to_depth

        def checked(values: Any) -> Any:
            """Steps round floats for a model that takes integers, but no integer is to be clipped."""
            values = to_depth(values)
            may_differ = self.steps and "float" in values.dtype.name + port.dtype
            return values if may_differ else as_input(values, port.dtype, name)

        if not pixels:
            return {**inputs, name: preprocess_in_layout(checked(inputs[name]), self.steps, port)}
        parts = [preprocess(checked(stack), self.steps, str(port.layout), port.dtype) for stack in pixels]
        return {**inputs, name: parts[0] if len(parts) == 1 else tf.concat(parts, port.batch_axis)}


def _leading(data: Any, main: str | None) -> object:
    """The main input in a dict, and the first in a list or in a pair of images and labels."""
    while isinstance(data, Mapping) or (isinstance(data, list | tuple) and data):
        data = data.get(main) if isinstance(data, Mapping) else data[0]
    return data


def _is_sized(value: Any) -> bool:
    return bool(tf.TensorShape(value.shape).is_fully_defined())
