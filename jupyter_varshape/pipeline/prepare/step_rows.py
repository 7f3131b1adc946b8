"""What the steps of a spec add to a model's table and notes. Nothing here needs TensorFlow."""

from collections.abc import Iterator, Sequence
from typing import Any

from jupyter_varshape.analysis.accepted import Sizes
from jupyter_varshape.analysis.port import Port
from jupyter_varshape.data.file_axes import axes_taken
from jupyter_varshape.errors import SpecError
from jupyter_varshape.explain.answers import Answers
from jupyter_varshape.explain.table import Row
from jupyter_varshape.pipeline.inputs import Inputs
from jupyter_varshape.pipeline.outputs import postprocessing
from jupyter_varshape.pipeline.prepare.step_warnings import rescales_pixels, step_warnings
from jupyter_varshape.spec.steps import (
    COLORS,
    ArgMax,
    Batchify,
    Decode,
    DecodeAudio,
    Normalize,
    Percentile,
    Rescale,
    Resize,
    SizingStep,
    Step,
    ToTensor,
    constant_size,
)
from jupyter_varshape.symbolic.printing import show_shape


def with_step_rows(analysis: Answers, level: str, given: Sizes) -> tuple[dict[str, list[Any]], Sizes]:
    """The table's columns with the steps in front and behind, and the sizes that it is for."""
    columns, sizes = analysis.columns(level, given)
    before, after = [], list(_output_rows(analysis, sizes))
    if analysis.steps:
        name, port = _stepped_input(analysis)
        fed = analysis.input_shapes(sizes)[name] or ()
        plain = [_row(step, "preprocess", port.shape, fed) for step in analysis.steps]
        before = _image_rows(analysis.steps, port, fed) if port.layout else plain
    return {
        name: [*(getattr(row, name) for row in before), *column, *(getattr(row, name) for row in after)]
        for name, column in columns.items()
    }, sizes


def _row(name: object, kind: str, formulas: Any, shape: Any) -> Row:
    return Row(str(name), kind, show_shape(formulas), shape, 0, 0, 0, "")


def _output_rows(analysis: Answers, sizes: Sizes) -> Iterator[Row]:
    for name, how in postprocessing(analysis).items():
        runs = analysis.verdict(sizes).status != "fails"
        formulas, shape = analysis.outputs[name].shape, analysis.output_shapes(sizes)[name] if runs else None
        for step in how.steps:
            if isinstance(step, ArgMax):
                formulas, shape = how.without_channels(formulas), how.without_channels(shape)
            yield _row(f"{name}: {step}", "postprocess", formulas, shape)


def _image_rows(declared: Sequence[Step], port: Port, fed: Sequence[int]) -> list[Row]:
    """`fed` is the shape of the image input.

    The raw image's size, h x w, is not known: numbers begin with a set size, or else with the last resizing.
    """
    steps = list(declared)
    if not any(isinstance(step, Batchify) for step in steps):
        steps.append(Batchify())
    formulas: dict[str | None, Any] = dict(zip(port.roles, port.shape or (), strict=True))
    numbers = dict(zip(port.roles, fed, strict=True))
    last_sizing = max((at for at, step in enumerate(steps) if isinstance(step, SizingStep)), default=0)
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
        formula = tuple(known.get(axis, 1) for axis in axes)
        shape = tuple(found.get(axis, 1) for axis in axes) if found else None
        rows.append(_row(step, "preprocess", formula, shape))
    return rows


def step_notes(analysis: Answers) -> list[str]:
    """What looks wrong with the steps. Those that cannot work with this model raise."""
    postprocessing(analysis)
    if not analysis.steps:
        return []
    (name, port), steps = _stepped_input(analysis), analysis.steps
    notes = step_warnings(steps, rescales_pixels(analysis.walk, name))
    if "float" not in port.dtype:
        if port.dtype == "int8" or not port.dtype.startswith(("int", "uint")):
            raise SpecError(
                f"The model takes {port.dtype}, which cannot hold pixels. Remove the preprocess line."
            )
        for step in steps:
            if isinstance(step, ToTensor | Rescale | Normalize | Percentile | DecodeAudio):
                raise SpecError(f"{step} gives fractions, but the model takes {port.dtype}. Remove the step.")
    decode, taken = steps[0], axes_taken(port)[1]
    if isinstance(decode, Decode) and decode.color and taken not in (COLORS[decode.color], None):
        raise SpecError(
            f"{decode} gives {COLORS[decode.color]} channels, but the model takes {taken}. Leave out color=."
        )
    if (size := constant_size(steps)) and len(analysis.inputs) == 1:
        count = port.batch_length if isinstance(port.batch_length, int) else 1
        if refusal := analysis.refusal({name: port.image_shape(*size, taken or 3, count)}):
            notes.append(f"The steps give {size[0]} x {size[1]}, which is refused: {refusal.splitlines()[0]}")
    return notes


def _stepped_input(analysis: Answers) -> tuple[str, Port]:
    inputs = Inputs(analysis.inputs)
    name = inputs.stepped
    is_sound = name is not None and "H" not in str(axes_taken(inputs[name])[0])
    for step in analysis.steps:
        if isinstance(step, DecodeAudio) and not is_sound:
            raise SpecError(f"{step} needs a model with exactly one input such as (N, T?) or (N, T?, C).")
        if not name or isinstance(step, SizingStep) or (isinstance(step, Decode) and is_sound):
            inputs.require_image(str(step), SpecError)
    return str(name), inputs[str(name)]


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
