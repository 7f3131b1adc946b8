import numpy as np
import pytest
import tensorflow as tf


@pytest.fixture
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
def save_program(tmp_path):
    """Saves what `for_saving` gave, with inputs x0, x1 and so on."""

    def save(module, program):
        graph = program.graph
        specs = [
            tf.TensorSpec(graph.nodes[name].attr("shape"), graph.dtype((name, 0)), f"x{place}")
            for place, name in enumerate(graph.inputs.values())
        ]
        serve = tf.function(lambda *xs: program(dict(zip(graph.inputs, xs, strict=True))), autograph=False)
        tf.saved_model.save(module, str(tmp_path / "again"), serve.get_concrete_function(*specs))
        return str(tmp_path / "again")

    return save
