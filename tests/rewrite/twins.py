"""An architecture built twice with the same weights: exported at one size, and left open as the truth."""

import numpy as np
import tensorflow as tf

import jupyter_varshape as vs

TOLERANCE = 1e-5


def noise(shape):
    return np.random.default_rng(shape).normal(size=shape).astype("float32")


def assert_close(got, wanted):
    got, wanted = np.asarray(got), np.asarray(wanted)
    assert got.shape == wanted.shape
    assert np.abs(wanted).max() > 1e-3, "outputs this small would hide a difference"
    assert np.abs(got - wanted).max() <= TOLERANCE * np.abs(wanted).max()


def only(outputs):
    (output,) = outputs.values()
    return output


def export(model, shape, path):
    """As each Keras exports, with the batch fixed too."""
    spec = tf.TensorSpec(shape, name="x")
    if type(model).__module__.startswith("tf_keras"):
        serve = tf.function(lambda x: model(x, training=False)).get_concrete_function(spec)
        model.save(path, signatures=serve, save_traces=False, include_optimizer=False)
    else:
        model.export(path, verbose=False, input_signature=[spec])
    return path


def keras_twins(keras, build, saved, opened, path):
    """The fixed export's path, and the twin."""

    def built(shape):
        x = keras.Input(batch_shape=shape)
        return keras.Model(x, build(keras.layers, x))

    fixed, twin = built(saved), built(opened)
    weights = [0.3 * noise(each.shape) for each in fixed.get_weights()]
    fixed.set_weights(weights)
    twin.set_weights(weights)
    return export(fixed, saved, path), twin


def traced(function, shape):
    return tf.function(function).get_concrete_function(tf.TensorSpec(shape, name="x"))


def assert_same(model, twin, shapes):
    for shape in shapes:
        x = noise(shape)
        assert_close(only(model(x)), twin(tf.constant(x)))


def freed(function, saved, spec="(N?, H?, W?, C)"):
    return vs.load(traced(function, saved), spec, policy="generic")
