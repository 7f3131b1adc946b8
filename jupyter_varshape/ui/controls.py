"""The explorer's controls: how far each slider goes, which axes move together, and which the map spans."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from jupyter_varshape.analysis.accepted import MAX_SIZE
from jupyter_varshape.model import Model
from jupyter_varshape.symbolic.conditions import equal, negate
from jupyter_varshape.symbolic.sizeset import SizeSet

_ENDS = {"batch": 64, "volume": 512, "waveform": 160_000, "other": 2048}
_SECOND_OF_SOUND = 16_000
_REACH = 1 << 12  # how far the steps look for an accepted size
_MOST_SCANNED, _MOST_TICKS = 1 << 20, 256


class Controls:
    def __init__(self, model: Model) -> None:
        self._model = model
        self.names = [name for name, axis in model.axes.items() if axis.varies]
        self.ties = {name: [other for other in self.names if self._tied(name, other)] for name in self.names}
        self.plane = self._plane()
        self._sliders: dict[str, dict[str, Any]] = {}

    def first_sizes(self, given: Mapping[str, int]) -> dict[str, int]:
        """Those that were given, and for the others the table's. A waveform starts at about a second."""
        analysis, sizes = self._model.analysis, {name: self._model.default_sizes[name] for name in self.names}
        for name in self.names:
            if self._kind(name) == "waveform" and analysis.accepted.axis(name) not in analysis.declared.freed:
                sizes[name] = self._model.sizes(name).above(_SECOND_OF_SOUND) or sizes[name]
        followers = {tied: size for name, size in given.items() for tied in self.ties.get(name, ())}
        return {**sizes, **followers, **given}

    def sliders(self, sizes: Mapping[str, int]) -> list[dict[str, Any]]:
        """A slider grows to hold a size that was typed, and never shrinks."""
        for name in self.names:
            slider = self._sliders.get(name)
            if not slider or not slider["low"] <= sizes[name] <= slider["high"]:
                low, high = (slider["low"], slider["high"]) if slider else self._usual_ends(name)
                high = high if sizes[name] <= high else min(2 * sizes[name], MAX_SIZE)
                self._sliders[name] = self._slider(name, min(low, sizes[name]), high)
        return list(self._sliders.values())

    def steps(self, name: str, sizes: Mapping[str, int], locked: bool) -> list[int | None]:
        """The accepted sizes on either side. If the other axes rule out all, those that some would allow."""
        size = sizes[name]
        led = self.plane if self.plane and locked and name in self.plane else [name]
        moved = [tied for each in led for tied in self.ties[each]]
        near = self._model.sizes(name).between(size - _REACH, size + _REACH)
        works = self._model.status_map(**{**sizes, **dict.fromkeys(moved, near)}) == "ok"
        near = near[works] if works.any() else near
        return [max(near[near < size].tolist(), default=None), min(near[near > size].tolist(), default=None)]

    def _tied(self, name: str, other: str) -> bool:
        accepted = self._model.analysis.accepted
        if name == other or accepted.defaults[accepted.axis(name)] != accepted.defaults[accepted.axis(other)]:
            return name == other
        apart = negate(equal(accepted.axis(name), accepted.axis(other)))
        return bool(accepted.region.joint) and accepted.for_one.where(apart).nearest({}) is None

    def _plane(self) -> tuple[str, str] | None:
        """Height and width, or else the first two axes that are not the batch and can differ."""
        roles = {name: self._model.axes[name].role for name in self.names if self.ties[name][0] == name}
        by_role = {role: name for name, role in reversed(roles.items())}
        if "H" in by_role and "W" in by_role:
            return by_role["H"], by_role["W"]
        others = [name for name, role in roles.items() if role != "N"]
        return (others[0], others[1]) if len(others) > 1 else None

    def _kind(self, name: str) -> str:
        analysis, role = self._model.analysis, self._model.axes[name].role
        if role == "N":
            return "batch"
        tied = set(self.ties[name])
        ports = [port for port in analysis.inputs.values() if tied & set(map(str, port.shape or ()))]
        if any("D" in port.roles for port in ports):
            return "volume"
        is_sound = all(
            "H" not in port.roles and "float" in port.dtype and port.channels in (1, 2) for port in ports
        )
        return "waveform" if role == "T" and is_sound and not self._takes_tokens else "other"

    @cached_property
    def _takes_tokens(self) -> bool:
        """Keras takes them as floats unless it is told otherwise."""
        return any(row.kind == "Embedding" for row in self._model.rows())

    def _usual_ends(self, name: str) -> tuple[int, int]:
        """The spec's bounds. Without them, well past the least size that works, or a little past the last."""
        axis, accepted = self._model.axes[name], self._model.sizes(name)
        end = max(_ENDS[self._kind(name)], 4 * (accepted.above(1) or 1))
        if not accepted.above(end) and (last := accepted.below(end)):
            end = last + max(last // 2, 8)
        return axis.low, axis.high or end

    def _slider(self, name: str, low: int, high: int) -> dict[str, Any]:
        runs = _runs(self._model.sizes(name), low, high)
        return {"name": name, "low": low, "high": high, "runs": runs, "tied": self.ties[name]}


def _runs(sizes: SizeSet, low: int, high: int) -> list[list[int]]:
    """The first and last size of each run of accepted ones, or of as many as can be told apart."""
    if high - low > _MOST_SCANNED:
        found = map(sizes.above, range(low, high, (high - low) // _MOST_TICKS))
        return [[size, size] for size in found if size and size <= high]
    accepted = sizes.between(low, high)
    firsts = accepted[np.diff(accepted, prepend=-1) > 1]
    lasts = accepted[np.diff(accepted, append=high + 2) > 1]
    return [*np.stack([firsts, lasts], 1)[:: len(firsts) // _MOST_TICKS + 1].tolist()]
