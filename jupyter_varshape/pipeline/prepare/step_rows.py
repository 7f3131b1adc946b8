"""What the preprocessing steps add to a model's table and notes. Nothing here needs TensorFlow."""

from collections.abc import Sequence
from typing import Any

from jupyter_varshape.analysis.accepted import Sizes
from jupyter_varshape.analysis.analysis import Analysis
from jupyter_varshape.analysis.port import Port
from jupyter_varshape.errors import SpecError
from jupyter_varshape.explain.table import Row
from jupyter_varshape.pipeline.inputs import Inputs
from jupyter_varshape.pipeline.prepare.step_warnings import rescales_pixels, step_warnings
from jupyter_varshape.spec.steps import (
    Batchify,
    CenterCrop,
    Decode,
    Normalize,
    Rescale,
    Resize,
    Step,
    ToTensor,
    color_of,
    constant_size,
)
from jupyter_varshape.symbolic.printing import show_shape


def with_step_rows(analysis: Analysis, level: str, given: Sizes) -> tuple[dict[str, list[Any]], Sizes]:
    """The table's columns with the steps in front, and the sizes that it is for."""
    columns, sizes = analysis.columns(level, given)
    if analysis.steps:
        name, port = _image_input(analysis)
        rows = _rows(analysis.steps, port, analysis.input_shapes(sizes)[name] or ())
        columns = {name: [*(getattr(row, name) for row in rows), *rest] for name, rest in columns.items()}
    return columns, sizes


def _rows(declared: Sequence[Step], port: Port, fed: Sequence[int]) -> list[Row]:
    """`fed` is the shape of the image input.

    The raw image's size, h x w, is not known: numbers begin with a set size, or else with the last resizing.
    """
    steps = list(declared)
    if not any(isinstance(step, Batchify) for step in steps):
        steps.append(Batchify())
    formulas: dict[str | None, Any] = dict(zip(port.roles, port.shape or (), strict=True))
    numbers = dict(zip(port.roles, fed, strict=True))
    last_sizing = max(
        (at for at, step in enumerate(steps) if isinstance(step, Resize | CenterCrop)), default=0
    )
    rows, size = [], ("h", "w")
    axes: str = "HWC"
    for at, step in enumerate(steps):
        if isinstance(step, Batchify):
            axes = "N" + axes
        if isinstance(step, ToTensor) or at == len(steps) - 1:
            axes = "".join(axis for axis in str(port.layout) if axis in axes)
        size = _size_text(step, size)
        known, found = formulas, numbers
        if (is_constant := all(map(str.isdigit, size))) or at < last_sizing:
            known = formulas | dict(zip("HW", size, strict=True))
            found = numbers | dict(zip("HW", map(int, size), strict=True)) if is_constant else {}
        elif step.size_after(*port.image_size(fed)) != port.image_size(fed):
            found = {}  # this step never gives the size that the table is for
        formula = show_shape(tuple(known.get(axis, 1) for axis in axes))
        shape = tuple(found.get(axis, 1) for axis in axes) if found else None
        rows.append(Row(str(step), "preprocess", formula, shape, 0, 0, 0, ""))
    return rows


def step_notes(analysis: Analysis) -> list[str]:
    """What looks wrong with the steps. Those that cannot work with this model raise."""
    if not analysis.steps:
        return []
    (name, port), steps = _image_input(analysis), analysis.steps
    notes = step_warnings(steps, rescales_pixels(analysis.walk, name))
    if "float" not in port.dtype:
        if port.dtype == "int8" or not port.dtype.startswith(("int", "uint")):
            raise SpecError(
                f"The model takes {port.dtype}, which cannot hold pixels. Remove the preprocess line."
            )
        for step in (step for step in steps if isinstance(step, ToTensor | Rescale | Normalize)):
            raise SpecError(f"{step} gives fractions, but the model takes {port.dtype}. Remove the step.")
    channels = Decode(color_of(steps)).channels
    if isinstance(steps[0], Decode) and steps[0].color and port.channels not in (channels, None):
        mend = {1: 'Write Decode(color="gray").', 3: "Write Decode()."}.get(port.channels or 0)
        raise SpecError(
            f"{steps[0]} gives {channels} channels, but the model takes {port.channels}. "
            f"{mend or 'Remove the step, and give arrays.'}"
        )
    if (size := constant_size(steps)) and len(analysis.inputs) == 1:
        count = port.batch_length if isinstance(port.batch_length, int) else 1
        shape = port.image_shape(*size, port.channels or channels, count)
        if refusal := analysis.refusal({name: shape}):
            notes.append(f"The steps give {size[0]} x {size[1]}, which is refused: {refusal.splitlines()[0]}")
    return notes


def _image_input(analysis: Analysis) -> tuple[str, Port]:
    return Inputs(analysis.inputs).require_image("The preprocess line", SpecError)


def _size_text(step: Step, before: tuple[str, str]) -> tuple[str, str]:
    if size := constant_size([step]):
        return str(size[0]), str(size[1])
    if not isinstance(step, Resize):
        return before
    if all(map(str.isdigit, before)):
        height, width = step.size_after(int(before[0]), int(before[1]))
        return str(height), str(width)
    side = f"{'min' if step.shorter else 'max'}({', '.join(before)})"
    first, second = (f"{step.shorter or step.longer}*{length}//{side}" for length in before)
    return first, second
