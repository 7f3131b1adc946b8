"""A call whose sizes are known only when the graph runs: the check and the fitting are ops too."""

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from jupyter_varshape.feed.axis_ops import shape_of
from jupyter_varshape.feed.contract import Contract
from jupyter_varshape.feed.feeder import Feeder, Network
from jupyter_varshape.feed.fitting import crop_back
from jupyter_varshape.feed.graph_formulas import evaluate
from jupyter_varshape.feed.handling import Handling


def call_in_graph(
    feeder: Feeder, network: Network, inputs: Mapping[str, Any], handling: Handling
) -> dict[str, tf.Tensor]:
    kept = []
    if handling.on_mismatch != "error":
        fitter = feeder.fitter(handling.on_mismatch)
        shapes = {name: shape_of(tensor) for name, tensor in inputs.items() if tensor.shape.rank is not None}
        fed = fitter.fed_shapes(shapes)
        inputs, kept = fitter.fit(inputs, fed, handling), fitter.kept(shapes, fed)
    return crop_back(network(guarded(feeder.contract, inputs) if handling.check else inputs), kept)


def guarded(contract: Contract, inputs: Mapping[str, Any]) -> dict[str, tf.Tensor]:
    """The inputs, available only once their sizes have been found acceptable."""
    ranked = {name: port.shape for name, port in contract.inputs.items() if port.shape is not None}
    # A loaded signature does not check the sizes that it fixes, and tf.shape would take them on trust.
    vectors = {name: tf.raw_ops.Shape(input=_shapeless(inputs[name]), out_type=tf.int64) for name in ranked}
    shapes = {
        name: tf.unstack(tf.pad(vectors[name], [[0, len(shape)]])[: len(shape)], len(shape))
        for name, shape in ranked.items()
    }
    values = contract.values(shapes)
    checks = []
    for name, shape in ranked.items():
        formulas = zip(shapes[name], evaluate(shape, values), strict=True)
        fits = [tf.equal(tf.size(vectors[name]), len(shape)), *(tf.equal(*pair) for pair in formulas)]
        checks.append((tf.reduce_all(fits), f"does not fit {name}: ({', '.join(map(str, shape))})."))
    demands = contract.analysis.demands
    truths, complaints = [truth for truth, _ in demands], [said for _, said in demands]
    checks += zip(evaluate(truths, values), complaints, strict=True)
    if not checks or not ranked:
        return dict(inputs)

    holds = tf.stack([truth for truth, _ in checks])
    complaint = tf.gather([said for _, said in checks], tf.argmin(tf.cast(holds, tf.int32)))
    given = [tf.strings.join([f"{name} (", _listed(vector), ")"]) for name, vector in vectors.items()]
    message = tf.strings.join([tf.strings.join(given, ", "), complaint, contract.analysis.summary], " ")
    with tf.control_dependencies([tf.raw_ops.Assert(condition=tf.reduce_all(holds), data=[message])]):
        return {name: tf.identity(tensor) for name, tensor in inputs.items()}


def _shapeless(tensor: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.PlaceholderWithDefault(input=tensor, shape=None)


def _listed(vector: tf.Tensor) -> tf.Tensor:
    return tf.strings.reduce_join(tf.as_string(vector), separator=", ")
