"""On a real GPU: `python3 dev.py test -m gpu`."""

import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

import jupyter_varshape as vs

pytestmark = pytest.mark.gpu


@pytest.fixture
def convolution(saved):
    kernel = tf.Variable(tf.ones([3, 3, 3, 8]))
    return saved(lambda x: {"y": tf.nn.conv2d(x, kernel, 1, "VALID")}, (None, None, None, 3), kernel=kernel)


def test_the_gpu_is_the_default(convolution):
    model = vs.load(convolution, "(N, H?, W?, 3)")
    outputs = [model(np.ones((1, size, 4, 3)))["y"] for size in (5, 6, 5)]
    assert all(y.backing_device.endswith("GPU:0") and (y.numpy() == 27).all() for y in outputs)
    assert (model.stats.device, model.stats.traces, model.stats.compiles) == ("GPU:0", 1, 2)
    assert all(each.backing_device.endswith("GPU:0") for each in model.concrete(H=5, W=4).captured_inputs)


@pytest.mark.parametrize("device", ["CPU:0", "GPU:0"])
def test_a_padded_sample_stays_on_the_chosen_device(convolution, device):
    model = vs.load(convolution, "(N, H?, W?, 3)\nwhere H % 8 == 0", device=device)
    y = model(np.ones((5, 4, 3), "float32"), on_mismatch="pad")["y"]
    assert y.backing_device.endswith(device) and y.shape == (3, 2, 8)


def test_the_cpu_leaves_the_gpus_memory_alone(convolution):
    code = f"""
import numpy, tensorflow as tf, jupyter_varshape as vs
vs.load({str(convolution)!r}, device="CPU")(numpy.ones((1, 512, 512, 3)))
assert tf.config.experimental.get_memory_info("GPU:0")["peak"] < 2**20"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("package", ["keras", "tf_keras"])
@pytest.mark.parametrize("layer", ["LSTM", "GRU", "Conv1D"])
def test_layers_with_a_form_for_the_gpu_run_and_export(tmp_path, package, layer):
    library = keras if package == "keras" else pytest.importorskip(package)
    options = {"kernel_size": 3, "groups": 2} if layer == "Conv1D" else {}
    network = library.Sequential([library.Input((None, 4)), getattr(library.layers, layer)(4, **options)])
    model, x = vs.load(network), np.random.default_rng(0).normal(size=(2, 5, 4)).astype("float32")
    model.export(tmp_path / "out")
    assert not model.resolver.keeps_state
    for function in model, tf.saved_model.load(str(tmp_path / "out")):
        np.testing.assert_allclose(function(x)["output_0"], network(x), atol=5e-3)  # TensorFloat-32
