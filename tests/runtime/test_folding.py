"""Folded graphs against the same function run eagerly."""

from collections import Counter

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import jupyter_varshape as vs
from jupyter_varshape.formats.reading import read
from jupyter_varshape.runtime.resolver import POLICIES, Resolver

C = 4
v1 = tf.compat.v1


def random(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype("float32")


def conv(x):
    return tf.nn.conv2d(x, random(3, 3, C, C), 1, "SAME")


def fused_batch_norm(x, is_training=False):
    moments = (None, None) if is_training else (random(C, seed=3), random(C, seed=4) ** 2)
    return v1.nn.fused_batch_norm(x, random(C, seed=1), random(C, seed=2), *moments, is_training=is_training)[
        0
    ]


LAYERS = {
    "conv": conv,
    "padded": lambda x: tf.nn.conv2d(
        tf.pad(x, [(0, 0), (0, 1), (2, 1), (0, 0)]), random(3, 3, C, C), 2, "VALID"
    ),
    "depthwise": lambda x: tf.nn.depthwise_conv2d(x[..., :2], random(3, 3, 2, 2), [1] * 4, "SAME"),
    "transposed": lambda x: tf.nn.conv2d_transpose(x, random(2, 2, C, C), tf.shape(x) * [1, 2, 2, 1], 2),
    "conv1d": lambda x: tf.nn.conv1d(x[:, 0], random(3, C, C), 1, "SAME"),
    "conv3d": lambda x: tf.nn.conv3d(x[:, None], random(1, 2, 3, C, C), [1] * 5, "SAME"),
    "dense": lambda x: tf.matmul(x[:, 0, 0], random(C, C)),
    "dense_transposed": lambda x: tf.matmul(x[:, 0, 0], random(C, C), transpose_b=True),
}
BY_CHANNEL = {
    "bias": lambda x: tf.nn.bias_add(x, random(C)),
    "reshaped_bias": lambda x: x + tf.reshape(random(C), [1] * (x.shape.rank - 1) + [C]),
    "batch_norm": lambda x: tf.nn.batch_normalization(
        x, random(C), random(C) ** 2, 0.5, random(C, seed=1), 1e-3
    ),
    "fused": lambda x: fused_batch_norm(x) if x.shape.rank == 4 else x,
    "from": lambda x: random(C) - x,
    "over": lambda x: x / 3,
}
OTHERS = {
    "relu": tf.nn.relu,
    "under": lambda x: 1 / (x * x + 1),
    "along_width": lambda x: x * random(C, 1) if x.shape.rank == 2 else x + tf.reduce_mean(x, -2, True),
    "higher_rank": lambda x: (x * random(*[1] * x.shape.rank, C))[0],
    "forked": lambda x: x * 2 + x,
    "training": lambda x: fused_batch_norm(x, True) if x.shape.rank == 4 else x,
}


def ops_after(network, assert_same, x=None):
    """What the folded graph holds, once it has given the right outputs."""
    x = random(C, 5, C, C) if x is None else x
    source = read(tf.function(network, [tf.TensorSpec([None, None, None, x.shape[3]])], autograph=False))
    resolver, expected = Resolver(source, source.graph), tf.nest.flatten(network(tf.constant(x)))
    assert_same(resolver({"x": x}), {f"output_{place}": each for place, each in enumerate(expected)})
    return Counter(node.op for node in resolver.load().graph.nodes.values())


@pytest.mark.parametrize("layer", LAYERS)
def test_all_that_follows_a_layer_becomes_one_bias(assert_same, layer):
    def network(x):
        x = LAYERS[layer](x)
        for step in BY_CHANNEL.values():
            x = step(x)
        return x

    ops = ops_after(network, assert_same)
    assert ops["BiasAdd"] == 1
    assert not ops.keys() & {"AddV2", "Sub", "RealDiv", "Rsqrt", "Reshape", "FusedBatchNormV3", "Pad"}


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(
    layer=st.sampled_from(sorted(LAYERS)),
    steps=st.lists(st.sampled_from(sorted(BY_CHANNEL | OTHERS)), min_size=1, max_size=5),
    also=st.integers(0, 5),
)
def test_random_chains_with_an_inner_tensor_returned_too(assert_same, layer, steps, also):
    def network(x):
        tensors = [LAYERS[layer](x)]
        for step in steps:
            tensors.append((BY_CHANNEL | OTHERS)[step](tensors[-1]))
        return tensors[-1], tensors[min(also, len(steps))]

    ops_after(network, assert_same)


@pytest.mark.parametrize("shape", [(C, 1), (C, 1, 1, 1), (5, 1, C)])
def test_a_factor_along_another_axis_stays(assert_same, shape):
    assert ops_after(lambda x: conv(x) * random(*shape), assert_same)["Mul"] == 1


def test_a_shared_kernel_is_scaled_for_each_use(assert_same):
    def network(x):
        kernel = tf.constant(random(3, 3, C, C))
        return [tf.nn.conv2d(x, kernel, 1, "SAME") * factor for factor in (2, 3, 2)], kernel

    ops_after(network, assert_same)


def test_a_division_by_zero_stays(assert_same):
    ops_after(lambda x: tf.sign(conv(x) / [1, 0, 1, 0]), assert_same)


def test_padding_of_channels_stays(assert_same):
    def network(x):
        return tf.nn.conv2d(tf.pad(x, [(0, 0), (1, 1), (1, 1), (1, 0)]), random(3, 3, C + 1, C), 1, "VALID")

    assert ops_after(network, assert_same)["Pad"] == 1


def test_a_convolution_named_like_its_scope(assert_same):
    def network(x):
        with tf.name_scope("layer") as scope:
            y = tf.nn.conv2d(x, random(3, 3, C, C), 1, "SAME", name=scope)
            return tf.nn.bias_add(y * 2, random(C))

    ops_after(network, assert_same)


def test_keras_export_is_left_with_what_fuses(tmp_path, assert_same):
    layers = keras.layers
    network = keras.Sequential(
        [keras.Input((None, None, 3)), layers.Conv2D(8, 3), layers.BatchNormalization(), layers.ReLU()]
    )
    network.set_weights([abs(random(*each.shape, seed=i)) for i, each in enumerate(network.weights)])
    network.export(tmp_path / "model", verbose=False)
    model, x = vs.load(tmp_path / "model"), random(2, 9, 7, 3)
    assert_same(model(x), {"output_0": network(x)})
    ops = [node.op for node in model.resolver.load().graph.nodes.values() if node.inputs]
    assert ops == ["Conv2D", "BiasAdd", "Relu"]


def test_random_numbers_stay_random(saved, resolver_of):
    resolver = resolver_of(saved(lambda x: {"y": x + tf.random.uniform([8])}, ()))
    assert len({resolver({"x": 0.0})["y"].numpy().tobytes() for _ in range(3)}) == 3


def test_an_assertion_still_fires(saved):
    def network(x):
        tf.debugging.assert_positive(x, "give positive numbers")
        return {"y": x * 2}

    model = vs.load(saved(network, (None,)))
    assert model(np.ones(2))["y"].numpy().tolist() == [2, 2]
    with pytest.raises(vs.ModelError, match="give positive numbers"):
        model(np.zeros(2))


@pytest.mark.parametrize("policy", POLICIES)
def test_state_is_shared_by_all_functions_and_untouched_by_warm_up(saved, assert_same, policy):
    kernel, mean, steps = tf.Variable(random(3, 3, C, C)), tf.Variable(random(C)), tf.Variable(0)

    def network(x):
        y = tf.nn.conv2d(x, kernel, 1, "SAME") * 2 - mean
        mean.assign_add(tf.reduce_mean(y, [0, 1, 2]) / 2)
        tf.cond(steps.assign_add(1) % 2 == 0, lambda: kernel.assign(kernel * 0.9), lambda: kernel + 0)
        return {"y": y, "mean": mean + 0, "steps": steps + 0}

    folder = saved(network, (None, None, None, C), held=[kernel, mean, steps])
    model = vs.load(folder, "(N, H?, W?, C)", policy=policy, cache_size=2)
    model.warm_up([{"H": 4, "W": 5}], progress=False)
    for height in [4, 5, 6, 7, *[5] * 12]:
        assert_same(model(random(1, height, 5, C)), network(random(1, height, 5, C)))


def test_state_that_no_output_needs_still_changes(saved, resolver_of):
    total = tf.Variable(1.0)

    def network(x):
        before = total + 0
        tf.while_loop(lambda i: i < 3, lambda i: (total.assign_add(x), i + 1)[1:], [0])
        return {"y": before}

    resolver = resolver_of(saved(network, (), total=total))
    assert [float(resolver({"x": 2.0})["y"]) for _ in range(3)] == [1, 7, 13]


def test_reference_variables(saved_v1, resolver_of):
    def build(x):
        table = v1.Variable([1.0, 2, 3], use_resource=False)
        with tf.control_dependencies([v1.scatter_add(table, [1], [x])]):
            return {"y": v1.assign_add(table, [10.0, 10, 10]) * v1.Variable(2.0, use_resource=False)}

    resolver = resolver_of(saved_v1(build, ()))
    assert [resolver({"x": 1.0})["y"].numpy().tolist() for _ in range(2)] == [[22, 26, 26], [42, 48, 46]]
