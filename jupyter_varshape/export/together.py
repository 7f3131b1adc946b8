"""The images of an export's padded batch through the masked network, several at a time."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import tensorflow as tf

from jupyter_varshape.analysis.geometry.padding import unpadded
from jupyter_varshape.analysis.size_choice import choose_size
from jupyter_varshape.export.loops import Kept, for_each
from jupyter_varshape.pipeline.axis_ops import shape_of
from jupyter_varshape.pipeline.finish.original import Original
from jupyter_varshape.pipeline.formulas import ON_TENSORS, evaluate
from jupyter_varshape.pipeline.pipeline import Batch, Pipeline
from jupyter_varshape.pipeline.prepare.fitting import Fit
from jupyter_varshape.rewrite.gradients import has_own_gradients
from jupyter_varshape.spec.steps import Decode
from jupyter_varshape.symbolic.expr import Expr

_ELEMENTS_AT_ONCE = 3 * 1024 * 1024  # of the image, which bounds what a long batch adds to the memory
_RAW = "raw size"


def runs_together(pipeline: Pipeline) -> bool:
    """A graph has no other way to fall back on, so the masks have to hold at every size that it lets in."""
    padded, analysis = pipeline.padded, pipeline.analysis
    if not (pipeline.steps and pipeline.inputs.image) or isinstance(pipeline.steps[0], Decode):
        return False
    return (
        pipeline.options.check
        and not (padded.why_singly or padded.obstacle or padded.masked.from_sizes)
        and padded.symbols == padded.axes
        and padded.region.conditions == analysis.region.conditions
        and padded.batch not in padded.region.axes
        and all(each.kind != "unknown" for each in analysis.requirements)
        and not has_own_gradients(analysis.graph)
    )


def together(
    pipeline: Pipeline, sample: Callable[[tf.Tensor], tuple[dict[str, Any], tf.Tensor]], count: tf.Tensor
) -> dict[str, Kept]:
    """`sample` gives a row's other inputs and its pixels. Each is prepared and finished alone."""
    ports, padded, batch_axis = pipeline.inputs, pipeline.padded, pipeline.padded.batch
    assert batch_axis

    def prepare(row: tf.Tensor) -> dict[str, tf.Tensor]:
        others, pixels = sample(row)
        batch = pipeline.prepare(others, [pixels])
        given = {f"given {name}": _shaped_like(each) for name, each in batch.unfitted.items()}
        return (
            {f"fed {name}": each for name, each in batch.inputs.items()}
            | given
            | {_RAW: _shaped_like(pixels)}
        )

    prepared = for_each(prepare, count)
    fed = {name: prepared[f"fed {name}"] for name in ports}
    columns = ports.sizes_in(
        {name: tf.unstack(kept.sizes, kept.static.rank, 1) for name, kept in fed.items()}
    )
    known = ports.sizes_in({name: kept.static for name, kept in fed.items()})
    true = {axis: columns[axis] for axis in padded.axes}
    shared, step = _shared_size(pipeline, true, count)

    def size_of(row: tf.Tensor) -> dict[Expr, Any]:
        return {axis: known[axis] or true[axis][row] for axis in true} | {batch_axis: 1}

    def execute(part: tf.Tensor) -> dict[str, tf.Tensor]:
        rows = tf.range(part * step, tf.minimum((part + 1) * step, count))
        own = size_of(rows[0])
        size = own | {axis: tf.where(step > 1, shared[axis], own[axis]) for axis in true if not known[axis]}
        inputs = {str(unpadded(axis)): tf.gather(true[axis], rows)[:, tf.newaxis] for axis in true}
        for name, port in ports.items():
            stack = fed[name].stacked(rows, tf.stack(evaluate(port.shape or (), size)))
            inputs[name] = _as_batch(stack, port.batch_axis or 0)
        return pipeline.execute(Batch(inputs, Fit({}, {}), {}))

    computed = for_each(execute, (count + step - 1) // step)

    def finish(row: tf.Tensor) -> dict[str, tf.Tensor]:
        outputs = {}
        for name, port in pipeline.analysis.outputs.items():
            shape = evaluate(port.shape or (), size_of(row))
            outputs[name] = _part(computed[name](row // step), shape, port.batch_axis, row % step)
        given = {name: shape_of(prepared[f"given {name}"](row))[:-1] for name in ports}
        fit = pipeline.fitter(pipeline.options.on_mismatch).of_tensors(given)
        original = Original(pipeline.route, fit, shape_of(prepared[_RAW](row))[1:3])
        return pipeline.unbatched(pipeline.finish(outputs, original))

    return for_each(finish, count)


def _as_batch(stack: tf.Tensor, axis: int) -> tf.Tensor:
    """Of batches of one, whose batch axis is `axis`."""
    order = [{0: axis + 1, axis + 1: 0}.get(at, at) for at in range(stack.shape.rank)]
    return tf.transpose(stack, order)[0]


def _shaped_like(tensor: tf.Tensor) -> tf.Tensor:
    """An empty one with an axis more, which carries the shape along with what is known of it."""
    return tf.zeros([*shape_of(tensor), 0], tf.bool)


def _part(output: tf.Tensor, shape: Sequence[Any], batch_axis: int | None, row: tf.Tensor) -> tf.Tensor:
    start = [row if axis == batch_axis else 0 for axis in range(len(shape))]
    return tf.ensure_shape(tf.slice(output, start, shape), [None if tf.is_tensor(n) else n for n in shape])


def _shared_size(
    pipeline: Pipeline, true: Mapping[Expr, tf.Tensor], count: tf.Tensor
) -> tuple[dict[Expr, Any], Any]:
    """The size that holds all, and how many run at once in it: 1 unless that is exact and less work."""
    padded, region = pipeline.padded, pipeline.padded.region
    largest = {axis: tf.reduce_max(sizes) for axis, sizes in true.items()}
    shared = choose_size(region, padded.axes, largest, True, ON_TENSORS)
    lengths, image = list(padded.masked.lengths), pipeline.inputs[str(pipeline.inputs.image)].shape or ()
    rooms = zip(evaluate(lengths, true), evaluate(lengths, shared), strict=True)
    holds = [
        *evaluate(region.conditions, shared, "int64"),
        *(tf.reduce_all(own <= room) for own, room in rooms),
    ]
    elements = tf.reduce_prod(
        tf.cast(evaluate(image, shared | dict.fromkeys(pipeline.analysis.declared.batch, 1)), tf.int64)
    )
    step = tf.clip_by_value(tf.cast(_ELEMENTS_AT_ONCE // elements, tf.int32), 1, count)
    (call, item), alone = (
        [tf.cast(each, tf.float32) for each in evaluate(pipeline.costs.formulas, at, "int64")]
        for at in (shared, true)
    )
    holds.append(call / tf.cast(step, tf.float32) + item < tf.reduce_mean(sum(alone)))
    return shared, tf.where(reduce(tf.logical_and, holds), step, 1)
