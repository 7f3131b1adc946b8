"""The truth is the same network, run eagerly with a transpose round each layer."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.formats.reading import read
from jupyter_varshape.rewrite.channels_last import to_channels_last
from jupyter_varshape.runtime.resolver import Resolver
from jupyter_varshape.symbolic.expr import symbol

CHANNELS = 4


def random(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype("float32")


def layer(op, x, *arguments, **by_axis):
    """Channels-first in a graph. `by_axis` are arguments with an entry for each axis."""
    rank = x.shape.rank
    first = "NC" + "DHW"[5 - rank :]
    if not tf.executing_eagerly():
        return op(x, *arguments, data_format=first, **by_axis)
    order = [0, *range(2, rank), 1]
    by_axis = {k: [v[axis] for axis in order] if isinstance(v, list) else v for k, v in by_axis.items()}
    y = op(tf.transpose(x, order), *arguments, data_format=f"N{first[2:]}C", **by_axis)
    return tf.transpose(y, np.argsort(order))


def uneven(x, *sizes):
    return [1, 1, *sizes[: x.shape.rank - 2]]


def kernel(x):
    return random(*uneven(x, 3, 2, 1)[2:], CHANNELS, CHANNELS) / 4


def conv(x):
    op = [tf.nn.conv1d, tf.nn.conv2d, tf.nn.conv3d][x.shape.rank - 3]
    return layer(op, x, kernel(x), 1 if x.shape.rank < 5 else [1] * 5, "SAME")


def transposed_conv(x):
    def op(x, strides, data_format):
        shape = tf.shape(x) * strides
        return tf.nn.conv_transpose(x, kernel(x), shape, strides, data_format=data_format)

    return layer(op, x, strides=uneven(x, 2, 1, 3))


def along_channels(x):
    return random(CHANNELS, *[1] * (x.shape.rank - 2))


def halves(x):
    return tf.concat(tf.split(x, 2, 1)[::-1], 1 - x.shape.rank)


def pads(x):
    return [(0, 0), (0, 0), *[(1, 2), (0, 1), (1, 0)][: x.shape.rank - 2]]


def there_and_back(x):
    order = [0, *range(2, x.shape.rank), 1]
    return tf.transpose(tf.nn.softmax(tf.transpose(x, order)), np.argsort(order))


def batch_norm(x):
    def op(x, data_format):
        scale, shift = random(CHANNELS), random(1, CHANNELS)[0]
        return tf.compat.v1.nn.fused_batch_norm(x, scale, shift, shift, scale**2, 0.1, data_format, False)[0]

    return layer(op, x) if x.shape.rank > 3 else x


# These need no transpose.
STEPS = {
    "conv": conv,
    "strided": lambda x: layer(tf.nn.convolution, x, kernel(x), uneven(x, 2, 1, 3)[2:], "SAME"),
    "transposed": transposed_conv,
    "bias": lambda x: layer(tf.nn.bias_add, x, random(CHANNELS)),
    "max": lambda x: layer(tf.nn.max_pool, x, uneven(x, 3, 2, 1)[2:], uneven(x, 1, 2, 1)[2:], "SAME"),
    "average": lambda x: layer(tf.nn.avg_pool, x, uneven(x, 2, 3, 1)[2:], uneven(x, 2, 1, 1)[2:], "SAME"),
    "batch_norm": batch_norm,
    "residual": lambda x: tf.nn.relu(conv(x)) + 0.5 * x,
    "scale": lambda x: along_channels(x) * x - along_channels(x)[None],
    "select": lambda x: tf.where(along_channels(x) > 0, x, tf.clip_by_value(x, -0.5, 0.5)),
    "halves": halves,
    "unequal_parts": lambda x: tf.concat(tf.split(x, [1, 3], 1)[::-1], 1),
    "pad": lambda x: tf.pad(x, pads(x), constant_values=2),
    "crop": lambda x: tf.pad(x, pads(x))[:, :, 1:-1],
    "ellipsis": lambda x: x[:, ::-1, ..., ::2],
    "slice": lambda x: tf.slice(tf.pad(x, pads(x)), [a for a, _ in pads(x)], tf.shape(x)),
    "tile": lambda x: tf.tile(x, uneven(x, 2, 1, 1)),
    "reverse": lambda x: tf.cumsum(tf.reverse(x, [1, -1]), 2),
    "excite": lambda x: x * tf.sigmoid(tf.reduce_mean(x, range(2, x.shape.rank), keepdims=True)),
    "across": lambda x: x - tf.reduce_max(x, 1, keepdims=True),
    "squeeze": lambda x: tf.reduce_sum(tf.squeeze(tf.expand_dims(tf.expand_dims(x, 2), -1), 2), -1),
    "repeat": lambda x: tf.repeat(x, 2, 2),
    "there_and_back": there_and_back,
}
# These may need one.
OTHERS = {
    "softmax": lambda x: tf.nn.softmax(x, 1),
    "swap": lambda x: tf.experimental.numpy.swapaxes(x, 2, -1),
    "ramp": lambda x: x + tf.cast(tf.range(tf.shape(x)[-1]), tf.float32),
    "over_batch": lambda x: x + tf.reduce_mean(x, 0),
    "higher_rank": lambda x: tf.reduce_sum(x + random(2, *[1] * x.shape.rank), 0),
    "first_row": lambda x: x + x[:, :, 0][:, :, None],
    "shuffle": lambda x: tf.reshape(tf.reverse(tf.reshape(x, [tf.shape(x)[0], 2, -1]), [1]), tf.shape(x)),
    "argmax": lambda x: x + tf.expand_dims(tf.cast(tf.argmax(x + 9 * along_channels(x), 1), tf.float32), 1),
}


def rewritten(source):
    [(key, name)] = source.graph.inputs.items()
    shape = [size or symbol(f"S{axis}") for axis, size in enumerate(source.graph.nodes[name].attr("shape"))]
    return to_channels_last(source.graph, Walk(source.graph, {key: tuple(shape)}))


def traced(network, rank):
    spec = tf.TensorSpec([None, CHANNELS, *[None] * (rank - 2)])
    return read(tf.function(network, input_signature=[spec], autograph=False))


def run(source, graph, x):
    assert not [node for node in graph.all_nodes() if "Bias" not in node.op and is_channels_first(node)]
    [outputs] = Resolver(source, graph)(dict.fromkeys(graph.inputs, x)).values()
    return outputs


def is_channels_first(node):
    return node.attr("data_format", "").startswith("NC")


def check(network, rank, sizes=(6, 8, 5)):
    """Gives how many transposes of data are left."""
    source, x = traced(network, rank), random(2, CHANNELS, *sizes[: rank - 2])
    graph, _ = rewritten(source)
    expected, got = network(tf.constant(x)).numpy(), run(source, graph, x)
    assert got.shape == expected.shape
    np.testing.assert_allclose(got, expected, atol=1e-4 * np.abs(expected).max())
    data = graph.downstream(graph.inputs.values())
    return sum(graph.nodes[name].op == "Transpose" for name in data)


def chain(steps):
    def network(x):
        for step in [conv, *steps, conv]:
            x = tf.ensure_shape(step(x), [None, CHANNELS, *[None] * (x.shape.rank - 2)])
        return x

    return network


@pytest.mark.parametrize("rank", [3, 4, 5])
@pytest.mark.parametrize("name", STEPS)
def test_only_the_ends_are_transposed(name, rank):
    assert check(chain([STEPS[name]]), rank) == 2


@pytest.mark.parametrize("rank", [3, 4, 5])
@pytest.mark.parametrize("name", OTHERS)
def test_other_ops_get_the_layout_that_they_expect(name, rank):
    check(chain([OTHERS[name]]), rank)


@pytest.mark.parametrize(
    "step",
    [
        lambda x: layer(tf.nn.conv2d, x, kernel(x), 1, padding=pads(x)),
        lambda x: layer(tf.nn.conv2d, x, kernel(x), 1, "SAME", dilations=[1, 1, 2, 3]),
        lambda x: layer(
            tf.nn.depthwise_conv2d, x, random(3, 2, CHANNELS, 1), [1] * 4, "SAME", dilations=(2, 3)
        ),
        lambda x: layer(tf.nn.depth_to_space, tf.reverse(layer(tf.nn.space_to_depth, x, 2), [1]), 2),
        lambda x: layer(
            lambda x, **rest: tf.raw_ops.MaxPoolV2(input=x, padding="SAME", **rest),
            x,
            ksize=[1, 1, 3, 2],
            strides=[1, 1, 1, 2],
        ),
    ],
    ids=["explicit", "dilated", "dilated_depthwise", "pixel_shuffle", "window_as_input"],
)
def test_two_dimensional_layers(step):
    assert check(chain([step]), 4) == 2


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(sorted(STEPS | OTHERS)), min_size=3, max_size=6), st.integers(3, 5))
def test_random_chains(names, rank):
    check(chain([(STEPS | OTHERS)[name] for name in names]), rank, (5, 4, 3))


def test_a_channels_last_boundary_needs_no_transpose():
    def network(x):
        y = conv(tf.transpose(tf.ensure_shape(x, [None, None, None, CHANNELS]), [0, 3, 1, 2]))
        return tf.reduce_mean(y, [2, 3])

    assert check(network, 4, (6, CHANNELS)) == 0


def test_loops_and_branches():
    def network(x):
        def body(step, x):
            return step + 1, tf.cond(step > 0, lambda: STEPS["residual"](x), lambda: STEPS["scale"](conv(x)))

        return tf.while_loop(lambda step, _: step < 3, body, [0, conv(x)])[1]

    check(network, 4)


def test_tensorflow_1_loop():
    def network(x):
        return tf.while_loop(
            lambda step, _: step < 3, lambda step, x: (step + 1, chain([halves])(x)), [0, x]
        )[1]

    tf.compat.v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as built:
            tf.identity(network(tf.compat.v1.placeholder(tf.float32, [None, CHANNELS, None, None])), "y")
    finally:
        tf.compat.v1.enable_control_flow_v2()
    source, x = read(built.as_graph_def(), outputs=["y"]), random(1, CHANNELS, 5, 6)
    assert "Enter" in {node.op for node in source.graph.nodes.values()}
    np.testing.assert_allclose(run(source, rewritten(source)[0], x), network(tf.constant(x)), atol=1e-4)


def test_the_result_has_the_same_formulas():
    source = traced(chain([STEPS[name] for name in ["strided", "pad", "transposed", "ellipsis", "slice"]]), 4)
    shapes = dict.fromkeys(source.graph.inputs, (symbol("N"), CHANNELS, symbol("H"), symbol("W")))
    graphs = source.graph, rewritten(source)[0]
    before, after = (Walk(graph, shapes)[graph.outputs["output_0"]].shape for graph in graphs)
    assert before == after is not None


def test_a_channels_last_graph_is_left_alone():
    source = traced(lambda x: tf.nn.max_pool2d(tf.transpose(x, [0, 3, 1, 2]), 2, 2, "SAME"), 4)
    assert rewritten(source) == (source.graph, [])


def test_published_case(shared):
    source = read(shared / "cases" / "nchw_pool")
    graph, layers = rewritten(source)
    assert layers == ["Conv2D", "BiasAdd", "MaxPool2d"]
    x = random(1, 3, 9, 14)
    loaded = tf.saved_model.load(str(source.path))
    [expected] = tf.function(lambda x: loaded.signatures["serving_default"](x=x), jit_compile=True)(
        x
    ).values()
    np.testing.assert_allclose(run(source, graph, x), expected, atol=1e-4)
