"""What a dataset's images are made for: a layout and steps alone, or a model with its accepted sizes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Protocol

import tensorflow as tf

from jupyter_varshape.analysis.port import Port
from jupyter_varshape.data.arguments import require_choice
from jupyter_varshape.data.layout import CANONICAL, check_layout
from jupyter_varshape.errors import InputError
from jupyter_varshape.pipeline.pipeline import Pipeline
from jupyter_varshape.pipeline.prepare.preprocess import from_layout, preprocess
from jupyter_varshape.pipeline.prepare.step_warnings import step_warnings
from jupyter_varshape.spec.parser import parse
from jupyter_varshape.spec.steps import COLORS, Decode, Step, check_order

Size = tuple[int, int]


class HasPipeline(Protocol):
    @property
    def pipeline(self) -> Pipeline: ...


class Target:
    """Takes every size as it is."""

    dtype = "float32"
    port: Port | None = None

    def __init__(self, layout: str | None, preprocess: str | None, color: str | None) -> None:
        self.layout = CANONICAL if layout is None else layout
        check_layout(self.layout)
        if not isinstance(preprocess, str | None):
            raise InputError('preprocess= takes the steps as text, as in "Resize(224, 224) -> ToTensor()".')
        self.steps: Sequence[Step] = parse(f"preprocess {preprocess}").steps if preprocess else ()
        if color is not None:
            require_choice("color", color, list(COLORS))
            first, *rest = self.steps or [Decode()]
            if isinstance(first, Decode) and first.color is None:
                self.steps = [replace(first, color=color), *rest]
            else:
                self.steps = [Decode(color), *self.steps]
        check_order(self.steps)
        self.warnings = step_warnings(self.steps)

    def fitted_size(self, size: Size, channels: int) -> tuple[Size, Size]:
        """The size of the picture, and that with its padding. One that cannot be fitted raises."""
        return size, size

    def batch_size(self, size: Size, channels: int, count: int) -> Size:
        """What a batch is padded to, whose largest height and width are `size`."""
        return size

    def prepared(self, stack: Any) -> tf.Tensor:
        """Decoded (N, H, W, C) images through the steps and at their fitted size, with the same axes."""
        return preprocess(stack, self.steps, dtype=self.dtype)


class ModelTarget(Target):
    port: Port

    def __init__(self, model: HasPipeline, on_mismatch: str) -> None:
        if not isinstance(pipeline := getattr(model, "pipeline", None), Pipeline):
            raise InputError(f"model= is a {type(model).__name__}. Give what vs.load returns for it.")
        self._pipeline, self._on_mismatch = pipeline.with_options({"on_mismatch": on_mismatch}), on_mismatch
        self._name, self.port = pipeline.inputs.require_image("model=")
        if len(pipeline.inputs) > 1:
            raise InputError(
                f"The model takes {', '.join(pipeline.inputs)}, not images alone. Leave out model=."
            )
        self.layout, self.dtype = str(self.port.layout), self.port.dtype
        self.steps, self.warnings = pipeline.steps, []
        pipeline.note_dataset()

    def fitted_size(self, size: Size, channels: int) -> tuple[Size, Size]:
        fed = self._accepted(size, channels, 1, self._on_mismatch)
        return size if self._on_mismatch == "pad" else fed, fed

    def batch_size(self, size: Size, channels: int, count: int) -> Size:
        return self._accepted(size, channels, count, "pad")

    def prepared(self, stack: Any) -> tf.Tensor:
        return from_layout(self._pipeline.prepare({}, [stack]).inputs[self._name], self.layout)

    def _accepted(self, size: Size, channels: int, count: int, on_mismatch: str) -> Size:
        fit = self._pipeline.fitter(on_mismatch).of_numbers((self.port.image_shape(*size, channels, count),))
        if fit.refusal:
            raise InputError(fit.refusal)
        return self.port.image_size(fit.fed[self._name])
