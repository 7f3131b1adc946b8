"""A model's outputs: what their axes are, and which steps they go through. Nothing here needs TensorFlow."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from jupyter_varshape.analysis.analysis import Analysis
from jupyter_varshape.analysis.geometry.placement import Placement
from jupyter_varshape.analysis.layout import SPATIAL
from jupyter_varshape.analysis.port import Port
from jupyter_varshape.errors import not_among
from jupyter_varshape.spec.declarations import PostprocessLine
from jupyter_varshape.spec.steps import ArgMax, OutputStep, Rescale, Softmax, per_channel
from jupyter_varshape.symbolic.expr import origins


class Postprocessing(NamedTuple):
    steps: Sequence[OutputStep] = ()
    channel_axis: int = -1

    @property
    def drops_channels(self) -> bool:
        return ArgMax() in self.steps

    def without_channels(self, axes: Any) -> Any:
        return axes and (*axes[: self.channel_axis], *axes[self.channel_axis + 1 :])

    def port_after(self, port: Port) -> Port:
        if not self.drops_channels:
            return port
        return Port(port.dtype, self.without_channels(port.shape), self.without_channels(port.roles))


def spatial_axes(analysis: Analysis, output: str) -> dict[int, Placement]:
    """An axis that is 1 long at every size is not spatial, and neither is a height without a width."""
    shape = analysis.outputs[output].shape or ()
    placed = {
        axis: place
        for axis, place in (analysis.geometry.placements(output) if shape else {}).items()
        if shape[axis] != 1 and all(origins(each) <= {"axis"} for each in (shape[axis], *place[2:]))
    }
    roles = {axis: role_of(analysis, place) for axis, place in placed.items()}
    has_a_side = len({"H", "W"}.intersection(roles.values())) == 1
    is_of_images = any({"H", "W"} <= set(analysis.inputs[place.input].roles) for place in placed.values())
    return {} if has_a_side and is_of_images else {a: placed[a] for a in placed if roles[a] in SPATIAL}


def unrestorable(analysis: Analysis) -> list[str]:
    """A warning for each output that has a height and a width, but no known place on the input."""
    return [
        f"restore=True leaves {name} as the network gives it, since its place on the input is not known."
        for name, port in analysis.outputs.items()
        if {"H", "W"} <= {role for role, size in zip(port.roles, port.shape or (), strict=False) if size != 1}
        and not spatial_axes(analysis, name)
    ]


def role_of(analysis: Analysis, place: Placement) -> str:
    return analysis.inputs[place.input].roles[place.axis] or ""


def result_axes(analysis: Analysis, steps: Mapping[str, Postprocessing]) -> dict[str, str | None]:
    """Such as "CHW" for each output of one sample, after its `steps`. None where an axis is not known."""
    ports = {
        name: steps.get(name, Postprocessing()).port_after(_named(analysis, name))
        for name in analysis.outputs
    }
    return {
        name: "".join(map(str, port.roles)).replace("N", "") if port.shape and all(port.roles) else None
        for name, port in ports.items()
    }


def postprocessing(analysis: Analysis) -> dict[str, Postprocessing]:
    """For each output that has a line in the spec. Steps that cannot work with it raise."""
    lines: dict[str | None, PostprocessLine] = {}
    for line in analysis.declared.spec.postprocess:
        name = line.name if line.name in analysis.outputs else line.name and line.name.removesuffix(":0")
        if name is not None and name not in analysis.outputs:
            raise line.place.error(not_among("output", line.name, list(analysis.outputs)))
        lines[name] = line._replace(steps=lines[name].steps + line.steps) if name in lines else line
    chosen = {name: lines.get(name) or lines.get(None) for name in analysis.outputs}
    return {name: _checked(line, name, _named(analysis, name)) for name, line in chosen.items() if line}


def _named(analysis: Analysis, output: str) -> Port:
    """Where sizes are numbers that do not tell, the roles come from where the positions lie."""
    port = analysis.outputs[output]
    if all(port.roles) or not (placed := spatial_axes(analysis, output)):
        return port
    unplaced = [None if role in SPATIAL else role for role in port.roles]
    roles = [role_of(analysis, placed[at]) if at in placed else role for at, role in enumerate(unplaced)]
    return replace(
        port, roles=tuple(role or "C" for role in roles) if roles.count(None) == 1 else tuple(roles)
    )


def _checked(line: PostprocessLine, name: str, port: Port) -> Postprocessing:
    """The channels are the axis C, or else the last that has no role."""
    only = "" if line.name else " To leave that output alone, name another: `postprocess NAME: ...`."
    if port.dtype == "string" or "complex" in port.dtype:
        raise line.place.error(f"{name} holds {port.dtype} values, which no step takes.{only}")
    free = [at for role in (None, "C") for at, own in enumerate(port.roles) if own == role]
    axis = free[-1] if free else -1
    channels = None if port.shape is None else port.shape[axis] if free else 1
    for step in line.steps:
        if isinstance(step, ArgMax | Softmax) and channels == 1:
            mend = "Threshold(0.5)" if isinstance(step, ArgMax) else "Sigmoid()"
            raise line.place.error(
                f"{step} needs several channels, but {name} has one there. Use {mend}.{only}"
            )
        if isinstance(step, Rescale) and isinstance(channels, int):
            count = max(len(per_channel(step.scale)), len(per_channel(step.offset)))
            if count not in (1, channels):
                raise line.place.error(
                    f"{step} has {count} values, but {name} has {channels} channels.{only}"
                )
        channels = 1 if isinstance(step, ArgMax) else channels
    return Postprocessing(line.steps, axis)
