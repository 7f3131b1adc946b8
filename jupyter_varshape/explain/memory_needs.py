"""The memory that a model needs at the sizes that a user names, and the largest size that fits."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property, partial

from jupyter_varshape.analysis.accepted import MAX_SIZE, Sizes
from jupyter_varshape.analysis.judge import Finding
from jupyter_varshape.analysis.memory.peak import Peak, PeakFormula
from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.errors import InputError, ModelError, ShapeError
from jupyter_varshape.explain.answers import Answers
from jupyter_varshape.explain.quantities import bytes_text
from jupyter_varshape.explain.wording import size_text
from jupyter_varshape.graph.nodes import Graph
from jupyter_varshape.rules.facts import Facts
from jupyter_varshape.symbolic.expr import Expr

_LONGEST_DIAGONAL = 1 << 16


class MemoryNeeds:
    """`running` gives the graph that runs, with inputs in the user's layout. Peaks are put down to layers."""

    def __init__(self, analysis: Answers, running: Callable[[], Graph]) -> None:
        self._analysis, self._accepted, self._running = analysis, analysis.accepted, running

    @cached_property
    def _formula(self) -> PeakFormula:
        typical = self._analysis.walk.facts
        shapes = {key: port.shape for key, port in self._analysis.inputs.items()}
        facts = partial(Facts, batch=typical.batch, forced=typical.decisions)
        return PeakFormula(Walk(self._running(), shapes, facts))

    @cached_property
    def _lacks_a_rule(self) -> bool:
        return any(each.cause == "rule" for each in self._analysis.requirements)

    def peak(self, given: Sizes) -> Peak:
        if self._lacks_a_rule:  # a verdict would import TensorFlow, and the peak would still be unknown
            return self.peak_of(Finding("unknown", self._accepted.complete(given)))
        if (verdict := self._analysis.verdict(given)).status == "fails":
            raise ShapeError(str(verdict))
        return self.peak_of(verdict.finding)

    def peak_of(self, finding: Finding) -> Peak:
        if finding.numeric is None:
            peak = self._formula.at(finding.sizes)
        else:
            shapes = self._analysis.input_shapes(finding.sizes)
            peak = PeakFormula(Walk(self._running(), shapes, partial(Facts, strict=False))).at({})
        at, unknown_at = (node and self._analysis.layer_of(node) for node in (peak.at, peak.unknown_at))
        return Peak(peak.bytes, at, unknown_at)

    def largest(self, budget: int, given: Sizes) -> Sizes:
        """Of the axes left out, or of the batch if there are none. They are as alike as the model allows."""
        if node := self._formula.unknown_at:
            raise ModelError(
                f"No size is sure to fit, since the size of {self._analysis.layer_of(node)} is not known "
                "beforehand. `check` gives the memory of all the rest."
            )
        axes, sizes = self._growing(given), self._accepted.complete(given)
        region = self._accepted.region.fix({axis: size for axis, size in sizes.items() if axis not in axes})
        if (smallest := region.nearest(dict.fromkeys(axes, 1), "up")) is None:
            raise ShapeError(str(self._analysis.verdict(given)))

        def alike(length: int) -> Sizes:
            return {axis: max(region.alone(axis).below(length) or 0, smallest[axis]) for axis in axes}

        def needed(length: int) -> int:
            return self._formula.at(sizes | alike(length)).bytes

        length = bisect_right(range(1, MAX_SIZE + 1), budget, key=needed)
        options = [region.nearest(alike(length), "down") or smallest, smallest]
        if region.joint:  # the nearest size can then be a thin strip
            squares = region.diagonal(axes, min(length, _LONGEST_DIAGONAL))
            options += [dict.fromkeys(axes, int(side)) for side in squares[-1:]]
        for option in sorted(options, key=lambda each: sorted(each.values()), reverse=True):
            if self.peak(sizes | option).bytes <= budget:
                return {axis: option[axis] for axis in axes}
        least = bytes_text(self.peak(sizes | smallest).bytes)
        raise ShapeError(
            f"No size fits in {bytes_text(budget)}. The smallest, "
            f"{size_text(self._analysis.declared, given | smallest)}, needs {least}."
        )

    def _growing(self, given: Sizes) -> list[Expr]:
        accepted = self._accepted
        spatial = [axis for axis in accepted.left_out(given) if accepted.declared.roles[axis] != "C"]
        if axes := spatial or [axis for axis in accepted.batch if axis not in given]:
            return axes
        raise InputError("No axis is left to grow. Leave one out, or declare one as free, such as H?.")
