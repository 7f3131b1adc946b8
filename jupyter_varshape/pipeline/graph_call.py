"""A call whose sizes are known only when the graph runs: the check and the fitting are ops too."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from jupyter_varshape.pipeline.axis_ops import shape_of
from jupyter_varshape.pipeline.contract import Contract
from jupyter_varshape.pipeline.feeder import Feeder, Network
from jupyter_varshape.pipeline.fitting import crop_back
from jupyter_varshape.pipeline.graph_formulas import evaluate
from jupyter_varshape.pipeline.handling import Handling
from jupyter_varshape.spec.steps import Step
from jupyter_varshape.symbolic.printing import show_shape


def call_in_graph(
    feeder: Feeder,
    network: Network,
    inputs: Mapping[str, Any],
    handling: Handling,
    steps: Sequence[Step] = (),
    raw_size: Sequence[Any] = (),
) -> dict[str, tf.Tensor]:
    """If the image has been through `steps`, `raw_size` is its height and width before them."""
    given, kept, resized = inputs, [], None
    if handling.on_mismatch != "error":
        fitter = feeder.fitter(handling.on_mismatch)
        shapes = {name: shape_of(tensor) for name, tensor in inputs.items() if tensor.shape.rank is not None}
        fed = fitter.fed_shapes(shapes)
        inputs, kept = fitter.fit(inputs, fed, handling), fitter.kept(shapes, fed)
        resized = None if fitter.pads else fed
    outputs = crop_back(network(_guarded(feeder.contract, inputs, given) if handling.check else inputs), kept)
    if not handling.restore:
        return outputs
    return feeder.restore(outputs, steps, raw_size or feeder.restore.size_in(given), resized)


def _guarded(contract: Contract, inputs: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, tf.Tensor]:
    """The inputs, available only once their sizes have been found acceptable. A refusal quotes `given`."""
    ranked = {name: port.shape for name, port in contract.inputs.items() if port.shape is not None}
    vectors = {name: _shape_vector(inputs[name]) for name in ranked}
    # A loaded signature lets any rank through, and that must not end in TensorFlow's own error.
    shapes = {
        name: tf.unstack(
            tf.concat([vectors[name], tf.zeros(len(shape), tf.int64)], 0)[: len(shape)], len(shape)
        )
        for name, shape in ranked.items()
    }
    values = contract.values(shapes)
    checks = []
    for name, shape in ranked.items():
        formulas = zip(shapes[name], evaluate(shape, values), strict=True)
        fits = [tf.equal(tf.size(vectors[name]), len(shape)), *(tf.equal(*pair) for pair in formulas)]
        checks.append((tf.reduce_all(fits), f"does not fit {name}: {show_shape(shape)}."))
        if lengths := [length for length, size in zip(shapes[name], shape, strict=True) if size != 0]:
            checks.append((tf.reduce_all([length > 0 for length in lengths]), "is empty."))
    demands = contract.analysis.demands
    checks += zip(
        evaluate([truth for truth, _ in demands], values), [said for _, said in demands], strict=True
    )

    quoted = tf.strings.join([_quoted(name, given[name]) for name in ranked] or [""], ", ")
    passed: list[tf.Operation] = []
    for holds, complaint in checks:
        # In turn, so that the first breach is the one that is told.
        with tf.control_dependencies(passed):
            passed = [
                tf.raw_ops.Assert(condition=holds, data=[quoted, f"{complaint} {contract.analysis.summary}"])
            ]
    with tf.control_dependencies(passed):
        # Where a signature fixes every size, TensorFlow folds the checks away, but not this one.
        return {name: tf.ensure_shape(each, contract.inputs[name].lengths) for name, each in inputs.items()}


def _shape_vector(tensor: tf.Tensor) -> tf.Tensor:
    """tf.shape would take the sizes that it knows on trust."""
    return tf.raw_ops.Shape(
        input=tf.raw_ops.PlaceholderWithDefault(input=tensor, shape=None), out_type=tf.int64
    )


def _quoted(name: str, tensor: tf.Tensor) -> tf.Tensor:
    listed = tf.strings.reduce_join(tf.as_string(_shape_vector(tensor)), separator=", ")
    return tf.strings.join([f"{name} (", listed, ")"])
