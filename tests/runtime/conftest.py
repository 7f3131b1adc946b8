import itertools

import numpy as np
import pytest
import tensorflow as tf

from jupyter_varshape.formats.reading import read
from jupyter_varshape.runtime.resolver import Resolver


@pytest.fixture(scope="session")
def assert_same():
    """Equal keys, shapes and dtypes, and floats equal to 1e-4 of the largest."""

    def check(outputs, expected):
        assert outputs.keys() == expected.keys()
        for key in expected:
            got, wanted = np.asarray(outputs[key]), np.asarray(expected[key])
            assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(got, wanted, rtol=0, atol=1e-4 * np.abs(wanted).max(initial=0))
            else:
                np.testing.assert_array_equal(got, wanted)

    return check


@pytest.fixture
def save_again(tmp_path):
    """Saves what `for_saving` gave, with inputs x0, x1 and so on."""

    def save(module, loaded):
        graph = loaded.graph
        specs = [
            tf.TensorSpec(graph.nodes[name].attr("shape"), graph.dtype((name, 0)), f"x{place}")
            for place, name in enumerate(graph.inputs.values())
        ]
        serve = tf.function(lambda *xs: loaded(dict(zip(graph.inputs, xs, strict=True))), autograph=False)
        tf.saved_model.save(module, str(tmp_path / "again"), serve.get_concrete_function(*specs))
        return str(tmp_path / "again")

    return save


@pytest.fixture
def saved(tmp_path):
    """Saves a function of some tensors, with what it holds, and gives the folder."""
    numbers = itertools.count()

    def save(function, *specs, jit_compile=None, **held):
        module = tf.Module()
        for name, each in held.items():
            setattr(module, name, each)
        specs = [each if isinstance(each, tf.TensorSpec) else tf.TensorSpec(each) for each in specs]
        module.serve = tf.function(function, specs, autograph=False, jit_compile=jit_compile)
        folder = tmp_path / f"model_{next(numbers)}"
        tf.saved_model.save(module, str(folder), module.serve)
        return folder

    return save


@pytest.fixture
def saved_v1(tmp_path):
    """The same with a session. `build` gives the outputs for the placeholder x."""

    def save(build, shape, dtype=tf.float32):
        v1, folder = tf.compat.v1, tmp_path / "model_v1"
        with tf.Graph().as_default(), v1.Session() as session:
            x = v1.placeholder(dtype, shape, "x")
            outputs = build(x)
            session.run(v1.global_variables_initializer())
            v1.saved_model.simple_save(session, str(folder), {"x": x}, outputs, v1.tables_initializer())
        return folder

    return save


@pytest.fixture
def resolver_of():
    def make(model, *arguments, **options):
        source = read(model)
        return Resolver(source, source.graph, *arguments, **options)

    return make
