"""A sample as the user knows it, and how what was fed and what came out lie on it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jupyter_varshape.analysis.analysis import Analysis
from jupyter_varshape.data.arguments import require_choice, require_flag
from jupyter_varshape.data.file_axes import axes_taken
from jupyter_varshape.errors import InputError
from jupyter_varshape.pipeline.finish.framing import Framing, framings
from jupyter_varshape.pipeline.finish.overlay import Overlay, overlays
from jupyter_varshape.pipeline.inputs import Inputs
from jupyter_varshape.pipeline.outputs import Postprocessing, result_axes
from jupyter_varshape.pipeline.prepare.fitting import Fit
from jupyter_varshape.spec.steps import Step

_ORDERS = ("yxyx", "xyxy", "yx", "xy")


@dataclass(frozen=True)
class Route:
    """What all samples of a call or a run have in common."""

    analysis: Analysis
    main: str | None  # the input that stands for a sample
    steps: Sequence[Step]
    postprocessing: Mapping[str, Postprocessing]
    restores: bool

    @cached_property
    def input_axes(self) -> str | None:
        """Such as "HWC" or "T", as `Original.read` gives them."""
        return axes_taken(self.analysis.inputs[self.main])[0] if self.main else None

    @cached_property
    def output_axes(self) -> dict[str, str | None]:
        return result_axes(self.analysis, self.postprocessing)


@dataclass(eq=False, repr=False)
class Original:
    """All is worked out when it is asked for. A pickle keeps only what `coordinates` needs."""

    route: Route | None = None
    fit: Fit | None = None  # none if the sample did not run
    raw_size: Sequence[Any] = ()  # an image's height and width before the steps
    read: Callable[[], NDArray[Any]] | None = None  # the main input, upright and before the steps, if kept

    def __getstate__(self) -> dict[str, Any]:
        return {"_sides": self._sides}

    def overlays(self, output: str) -> list[Overlay]:
        """Where the spatial axes of an output lie, before any restoring."""
        if not (self.route and self.fit):
            return []
        analysis = self.route.analysis
        return overlays(analysis, output, Inputs(analysis.inputs).sizes_in(self.fit.fed), self._framings)

    def coordinates(self, fed: ArrayLike, order: str, normalized: bool) -> NDArray[np.float64]:
        require_choice("order", order, _ORDERS)
        require_flag("normalized", normalized)
        if not self._sides:
            raise InputError("to_original needs the result of an image, whose axes are named H and W.")
        values = np.asarray(fed)
        values = values.reshape(0, len(order)) if values.shape == (0,) else values
        if values.dtype.kind not in "fiu" or values.shape[-1:] != (len(order),):
            raise InputError(
                f'order="{order}" needs {len(order)} numbers along the last axis, but got {values.dtype} of '
                f"shape {values.shape}. Slice or reshape the coordinates, or name their order."
            )
        sides = [self._sides[letter] for letter in order]
        steps = np.array([side.step * (side.fed if normalized else 1) for side in sides], np.float64)
        return np.asarray(values * steps + [side.start for side in sides], np.float64)

    @cached_property
    def _framings(self) -> dict[str, list[Framing]]:
        assert self.route and self.fit
        ports, steps = self.route.analysis.inputs, self.route.steps
        return {name: framings(name, ports[name], self.fit, steps, self.raw_size) for name in self.fit.given}

    @cached_property
    def _sides(self) -> dict[str, Framing]:
        if not (self.route and self.route.main and self.fit):
            return {}
        roles = self.route.analysis.inputs[self.route.main].roles
        sides = dict(zip(roles, self._framings.get(self.route.main, ()), strict=False))
        return {"y": sides["H"], "x": sides["W"]} if sides.keys() >= {"H", "W"} else {}
