"""cuDNN's recurrences, which no CPU runs: against their shape functions, and the loops of a CPU."""

from itertools import product

import keras
import pytest
import tensorflow as tf
from keras.src.backend.tensorflow import rnn

import jupyter_varshape as vs

L = keras.layers
LAYERS = {
    "lstm": lambda: [L.LSTM(4)],
    "gru": lambda: [L.GRU(4, return_sequences=True)],
    "both ways": lambda: [L.Bidirectional(L.LSTM(4, return_sequences=True)), L.GRU(2, go_backwards=True)],
    "masked": lambda: [L.Masking(), L.Bidirectional(L.GRU(4))],
    "after a window": lambda: [L.Conv1D(2, 5, 2), L.LSTM(3, return_sequences=True)],
}


def traced(layers):
    network = keras.Sequential([keras.Input((None, 3)), *layers])
    return tf.function(network.call, input_signature=[tf.TensorSpec([None, None, 3])], autograph=False)


@pytest.mark.parametrize("name", LAYERS)
def test_keras_layers_keep_their_verdicts_where_there_is_a_gpu(name, monkeypatch):
    on_cpu = traced(LAYERS[name]())
    summary = vs.load(on_cpu, "(N, T?, 3)").summary
    shapes = {t: on_cpu(tf.ones([2, t, 3])).shape for t in (5, 8)}
    monkeypatch.setattr(rnn, "_is_gpu_available", lambda: True)
    model = vs.load(traced(LAYERS[name]()), "(N, T?, 3)")
    assert "CudnnRNNV3" in {node.op for node in model.analysis.graph.nodes.values()}
    assert model.summary == summary
    for t, shape in shapes.items():
        assert model.check(N=2, T=t).status == "ok"
        assert [*model.output_shapes(N=2, T=t).values()] == [shape]
    assert model.receptive_field()["T"].size is None
    if name != "masked":
        assert model.analysis.geometry.mixes_samples is None


def weight_count(gates, features, units, layers, directions):
    """Each gate has a matrix for the input, one for the state, and two biases."""
    inputs = [features, *[directions * units] * (layers - 1)]
    return sum(directions * gates * units * (each + units + 2) for each in inputs)


@pytest.mark.parametrize(
    "op, mode, directions", list(product(["CudnnRNN", "CudnnRNNV2", "CudnnRNNV3"], ["lstm", "gru"], [1, 2]))
)
def test_shapes_are_those_of_the_shape_function(op, mode, directions):
    def recur(x):
        state = tf.zeros([2 * directions, 2, 4])
        lengths = {"sequence_lengths": [5, 2]} if op.endswith("3") else {}
        return getattr(tf.raw_ops, op)(
            input=x, input_h=state, input_c=state, rnn_mode=mode, **lengths,
            params=tf.ones([weight_count(4 if mode == "lstm" else 3, 3, 4, 2, directions)]),
            direction="bidirectional" if directions == 2 else "unidirectional",
        )[:3]  # fmt: skip

    function = tf.function(recur, autograph=False)
    model = vs.load(function.get_concrete_function(tf.TensorSpec([None] * 3)), "(T?, N?, C?)")
    inferred = tf.function(recur).get_concrete_function(tf.TensorSpec([6, 2, 3])).outputs
    assert [*model.output_shapes(T=6, N=2, C=3).values()] == [each.shape for each in inferred]
    assert model.check(T=6, N=2, C=3).status == "ok"
    assert "states for 2" in str(model.check(T=6, N=1, C=3))
    assert "weights for 3" in str(model.check(T=6, N=2, C=4))
    assert model.check(T=4, N=2, C=3).status == ("fails" if op.endswith("3") else "ok")
