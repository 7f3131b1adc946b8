"""What a dataset's images are made for: a layout and steps alone, or a model with its accepted sizes."""

from collections.abc import Sequence
from typing import Protocol

import tensorflow as tf

from jupyter_varshape.data.arguments import require_choice
from jupyter_varshape.data.layout import CANONICAL, ArrayLayout, check_layout
from jupyter_varshape.errors import InputError
from jupyter_varshape.pipeline import axis_ops
from jupyter_varshape.pipeline.pipeline import Pipeline
from jupyter_varshape.pipeline.prepare.step_warnings import step_warnings
from jupyter_varshape.pipeline.running.buckets import Size
from jupyter_varshape.spec.parser import parse
from jupyter_varshape.spec.steps import COLORS, Decode, Step, check_order, color_of


class Fed(Protocol):
    @property
    def pipeline(self) -> Pipeline: ...


class Target:
    """Takes every size as it is."""

    dtype = "float32"

    def __init__(self, layout: str | None, preprocess: str | None, color: str | None) -> None:
        self.layout = CANONICAL if layout is None else layout
        check_layout(self.layout)
        if not isinstance(preprocess, str | None):
            raise InputError('preprocess= takes the steps as text, as in "Resize(224, 224) -> ToTensor()".')
        self.steps: Sequence[Step] = parse(f"preprocess {preprocess}").steps if preprocess else ()
        if color is not None:
            require_choice("color", color, list(COLORS))
            self.steps = [Decode(color), *self.steps]
        check_order(self.steps)
        self.color, self.warnings = color_of(self.steps), step_warnings(self.steps)

    def array_layout(self, given: str | None) -> ArrayLayout:
        return ArrayLayout(given)

    def fitted_size(self, size: Size, channels: int) -> tuple[Size, Size]:
        """The size of the picture, and that with its padding. One that cannot be fitted raises."""
        return size, size

    def batch_size(self, size: Size, channels: int, count: int) -> Size:
        """What a batch is padded to, whose largest height and width are `size`."""
        return size


class ModelTarget(Target):
    def __init__(self, model: Fed, on_mismatch: str) -> None:
        if not isinstance(pipeline := getattr(model, "pipeline", None), Pipeline):
            raise InputError(f"model= is a {type(model).__name__}. Give what vs.load returns for it.")
        self._pipeline, self._on_mismatch = pipeline.with_options({"on_mismatch": on_mismatch}), on_mismatch
        self._name, self._port = pipeline.inputs.require_image("model=")
        if len(pipeline.inputs) > 1:
            raise InputError(
                f"The model takes {', '.join(pipeline.inputs)}, not images alone. Leave out model=."
            )
        self.layout, self.dtype = str(self._port.layout), self._port.dtype
        self.steps, self.color, self.warnings = pipeline.steps, pipeline.color, []

    def array_layout(self, given: str | None) -> ArrayLayout:
        return self._pipeline.with_options({"source_layout": given}).array_layout

    def fitted_size(self, size: Size, channels: int) -> tuple[Size, Size]:
        fed = self._accepted(size, channels, 1, self._on_mismatch)
        return size if self._on_mismatch == "pad" else fed, fed

    def batch_size(self, size: Size, channels: int, count: int) -> Size:
        return self._accepted(size, channels, count, "pad")

    def _accepted(self, size: Size, channels: int, count: int, on_mismatch: str) -> Size:
        fit = self._pipeline.fitter(on_mismatch).of_numbers((self._port.image_shape(*size, channels, count),))
        if fit.refusal:
            raise InputError(fit.refusal)
        self._pipeline.warn_once(fit.warnings)
        return self._port.image_size(fit.fed[self._name])


def fit_images(batch: tf.Tensor, size: Size, padded: Size) -> tf.Tensor:
    """An (N, H, W, C) batch resized to `size`, and then padded with zeros."""
    for axis in (1, 2):
        batch = axis_ops.resize(batch, axis, size[axis - 1], has_labels=False)
    return axis_ops.pad(axis_ops.pad(batch, 1, padded[0]), 2, padded[1])
