"""What a GPU would run, as far as TensorFlow's optimiser shows it without one."""

from collections import Counter

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import device_properties_pb2, saved_model_pb2
from tensorflow.python.grappler import cluster, tf_optimizer

import jupyter_varshape as vs
from jupyter_varshape.graph.emit import ON_GPU
from jupyter_varshape.graph.nodes import Graph, make_node
from jupyter_varshape.graph.prune import edited
from jupyter_varshape.graph.tracing import add_ops
from jupyter_varshape.rewrite.implementations import with_gpu_forms
from jupyter_varshape.runtime.state import keeps_state
from jupyter_varshape.runtime.weights import for_saving

v1 = tf.compat.v1
X = np.random.default_rng(0).normal(size=(2, 5, 3)).astype("float32")


def optimised_for_a_t4(graph, library):
    properties = {"type": "GPU", "environment": {"architecture": "7.5", "cuda": "12000", "cudnn": "9000"}}
    gpu = device_properties_pb2.NamedDevice(name="/device:GPU:0", properties=properties)
    with tf.Graph().as_default() as traced, tf.device(gpu.name):
        traced.capture = lambda tensor: tensor
        for output in add_ops(graph, library, {}):
            traced.add_to_collection("train_op", output)
        meta = v1.train.export_meta_graph()
    return tf_optimizer.OptimizeGraph(v1.ConfigProto(), meta, cluster=cluster.Cluster(devices=[gpu]))


def ops_on_a_t4(graph, library):
    """Those of the function that is chosen too, which TensorFlow optimises when it is called."""
    optimised = optimised_for_a_t4(graph, library)
    called = {node.attr["f"].func.name for node in optimised.node if "f" in node.attr}
    functions = (each for each in optimised.library.function if each.signature.name in called)
    return Counter(
        node.op for node in [*optimised.node, *(node for each in functions for node in each.node_def)]
    )


def test_an_exports_grouped_convolutions_are_on_a_gpu_what_they_were(saved):
    kernels = [tf.Variable(tf.ones([3, 3, 4, 16])) for _ in range(8)]

    def network(x):
        for kernel in kernels:
            x = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, kernel, 1, "SAME"), tf.range(16.0)))
        return {"y": x}

    model = vs.load(saved(network, (None, None, None, 16), kernels=kernels))
    exported, library = for_saving(model.source, model.graph)[1].graph, model.source.library
    chosen = ops_on_a_t4(exported, library)
    assert chosen["Conv2D"] + chosen["_FusedConv2D"] == 8 and not chosen["EnsureShape"]
    [on_gpu] = exported.nodes[exported.effects[0]].bodies[ON_GPU]
    shaped = edited(on_gpu, [exported.nodes[name] for name in on_gpu.inputs])
    for graph in model.source.graph, shaped:
        ops = ops_on_a_t4(graph, library)
        assert (ops["Transpose"], ops["_FusedConv2D"]) == (2, 8)


@pytest.fixture(scope="module", params=["LSTM", "GRU"])
def recurrent(request, tmp_path_factory):
    keras2, folder = pytest.importorskip("tf_keras"), tmp_path_factory.mktemp("recurrent")
    network = keras2.Sequential([keras2.Input((None, 3)), getattr(keras2.layers, request.param)(4)])
    tf.saved_model.save(network, str(folder))
    return network, folder


def test_a_recurrent_layer_of_keras_2_reaches_cudnn(recurrent):
    for given in recurrent:
        model = vs.load(given)
        graph = with_gpu_forms(model.graph, model.source.graph, model.source.library)
        assert any(op.startswith("CudnnRNN") for op in ops_on_a_t4(graph, model.source.library))
        [found] = model.resolver.variant(graph)(dict.fromkeys(graph.inputs, X)).values()
        np.testing.assert_allclose(found, recurrent[0](X), atol=1e-5)


def test_so_does_its_export(recurrent, tmp_path):
    network, folder = recurrent
    vs.load(folder).export(tmp_path / "out")
    x = tf.constant(X)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        [found], expected = tf.saved_model.load(str(tmp_path / "out"))(x).values(), network(x)
    np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_allclose(tape.gradient(found, x), tape.gradient(expected, x), atol=1e-5)

    # With the two devices' parts swapped, a CPU is handed what a GPU would get.
    file = tmp_path / "out" / "saved_model.pb"
    saved = saved_model_pb2.SavedModel.FromString(file.read_bytes())
    for function in saved.meta_graphs[0].graph_def.library.function:
        if "api_preferred_device" in function.attr:
            preferred = function.attr["api_preferred_device"]
            preferred.s = b"CPU" if preferred.s == b"GPU" else b"GPU"
            function.attr["api_implements"].s += b"_swapped"
    file.write_bytes(saved.SerializeToString())
    with pytest.raises(tf.errors.OpError, match="CudnnRNN"), tf.device("CPU"):
        tf.saved_model.load(str(tmp_path / "out"))(x)


@pytest.mark.parametrize("op", ["CudnnRNN", "CudnnRNNV2", "CudnnRNNV3"])
def test_cudnn_keeps_no_state(op):
    assert not keeps_state(Graph({"rnn": make_node("rnn", op, T="float32")}, {}, {"y": ("rnn", 0)}))
