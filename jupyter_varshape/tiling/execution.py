"""Carrying out a schedule in this process."""

from collections.abc import Callable, Mapping
from math import prod
from typing import Any

from jupyter_varshape.rules.tensor import Tensor
from jupyter_varshape.tiling.layouts import regions
from jupyter_varshape.tiling.passes import Pass
from jupyter_varshape.tiling.reductions import Gatherer
from jupyter_varshape.tiling.regions import size_of
from jupyter_varshape.tiling.schedule import Schedule


def execute(
    schedule: Schedule,
    inputs: Mapping[str, Any],
    sinks: Mapping[str, Any],
    advance: Callable[[float], object] = lambda _: None,
) -> dict[str, Any]:
    """`inputs` are sliced, and `sinks` assigned to by slices. Gives the outputs that have no sink, as arrays.

    `advance` gets each further part of the schedule's cost that is done.
    """
    arrays: dict[Tensor, Any] = {
        tensor: inputs[key] for key, tensor in schedule.inputs.items() if key in inputs
    }
    outputs: dict[str, Any] = {}
    for step in schedule.steps:
        made = _run(step, schedule, arrays, sinks, advance) if isinstance(step, Pass) else step.run(arrays)
        for key, tensor in schedule.outputs.items():
            if tensor in made and key in sinks:
                sinks[key][...] = made[tensor]
            elif tensor in made:
                outputs[key] = made[tensor]
        arrays |= {tensor: array for tensor, array in made.items() if tensor in schedule.last_reader}
        arrays = {
            tensor: array for tensor, array in arrays.items() if schedule.last_reader.get(tensor) is not step
        }
        del made
    return outputs


def _run(
    step: Pass,
    schedule: Schedule,
    arrays: Mapping[Tensor, Any],
    sinks: Mapping[str, Any],
    advance: Callable[[float], object],
) -> dict[Tensor, Any]:
    """What goes straight to its sinks is not among the results."""
    targets: list[list[Any]] = []
    for at, root in enumerate(step.roots):
        keys = [key for key, tensor in schedule.outputs.items() if tensor is root.result]
        is_passing = (
            not root.axes
            and keys
            and set(keys) <= sinks.keys()
            and schedule.last_reader.get(root.result, step) is step
        )
        targets.append([sinks[key] for key in keys] if is_passing else [step.gatherer(at)])
    size = sum(prod(stage.shape) for stage in step.flow.roots)
    for tile in step.layout.tiles():
        for at, region, index, values in step.parts(regions(step.flow, step.layout.counts, tile), arrays):
            for target in targets[at]:
                target[index] = values
            advance(step.layout.cost * size_of(region) / size)
    pairs = zip(step.roots, targets, strict=True)
    return {root.result: target.value() for root, (target, *_) in pairs if isinstance(target, Gatherer)}
