"""Where what was fed lies on the original. Coordinates count the edges of pixels, from 0 to the length."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from jupyter_varshape.analysis.port import Port
from jupyter_varshape.pipeline.axis_ops import centered_start, real
from jupyter_varshape.pipeline.prepare.fitting import Fit
from jupyter_varshape.pipeline.prepare.preprocess import size_by
from jupyter_varshape.spec.steps import SizingStep, Step


class Framing(NamedTuple):
    """Along one axis, a coordinate u of what was fed lies at `start + u * step` on the original."""

    original: Any  # the lengths of the two
    fed: Any
    start: Any = 0
    step: Any = 1
    windows: tuple[tuple[Any, Any], ...] = ()  # of the original, only what is in all of these was fed

    def resized(self, length: Any) -> "Framing":
        return self._replace(fed=length, step=self.step * real(self.fed) / real(length))

    def centered(self, length: Any) -> "Framing":
        start = self.start + self.step * real(centered_start(self.fed, length))
        window = start, start + self.step * real(length)
        return self._replace(fed=length, start=start, windows=(*self.windows, window))


def framings(
    name: str, port: Port, fit: Fit, steps: Sequence[Step], raw_size: Sequence[Any]
) -> list[Framing]:
    """For each axis of an input. An image had the height and width `raw_size` before the steps."""
    found = [Framing(length, length) for length in fit.given[name]]
    if port.layout and (sizing := [step for step in steps if isinstance(step, SizingStep)]):
        sides = [Framing(length, length) for length in raw_size]
        for step in sizing:
            before = [side.fed for side in sides]
            sizes = zip(
                sides, size_by(step.scaled_size, *before), size_by(step.size_after, *before), strict=True
            )
            sides = [side.resized(scaled).centered(after) for side, scaled, after in sizes]
        found[port.layout.index("H")], found[port.layout.index("W")] = sides
    return [
        each.resized(length) if fit.method == "resize" else each._replace(fed=length)
        for each, length in zip(found, fit.fed[name], strict=True)
    ]
