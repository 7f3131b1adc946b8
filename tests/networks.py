"""Random branching networks of raw TensorFlow ops, as a Hypothesis strategy.

A network maps one (N, H, W, CHANNELS) tensor to a dict of outputs, eagerly or while a graph is built. Its
weights are fixed, so that it is the same function at whatever size it is built.
"""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import tensorflow as tf
from hypothesis import strategies as st

CHANNELS = 3
OPEN = (None, None, None, CHANNELS)


def weights(*shape):
    values = np.random.default_rng(shape).normal(size=shape) / np.sqrt(np.prod(shape[:-1]))
    return tf.constant(values, tf.float32)


def size_of(x, axis):
    """As Keras reads a size: a constant where it is known, which is what a fixed export bakes in."""
    return tf.shape(x)[axis] if x.shape[axis] is None else x.shape[axis]


def conv(x, window, strides, padding, depth):
    return tf.nn.conv2d(x, weights(*window, x.shape[3], depth), strides, padding)


def explicit_conv(x, window, strides, pads, depth):
    return conv(x, window, strides, [(0, 0), *pads, (0, 0)], depth)


def dilated_conv(x, window, rates, padding, depth):
    return tf.nn.conv2d(x, weights(*window, x.shape[3], depth), 1, padding, dilations=rates)


def atrous_conv(x, window, rate, padding, depth):
    return tf.nn.atrous_conv2d(x, weights(*window, x.shape[3], depth), rate, padding)


def depthwise_conv(x, window, stride, padding):
    return tf.nn.depthwise_conv2d(x, weights(*window, x.shape[3], 1), [1, stride, stride, 1], padding)


def transposed_conv(x, window, strides, padding, depth):
    extra = [0 if padding == "SAME" else max(k - s, 0) for k, s in zip(window, strides, strict=True)]
    shape = [size_of(x, 0), *(size_of(x, 1 + i) * strides[i] + extra[i] for i in (0, 1)), depth]
    y = tf.nn.conv2d_transpose(x, weights(*window, depth, x.shape[3]), tf.stack(shape), strides, padding)
    return tf.ensure_shape(y, [None, None, None, depth])


def max_pool(x, window, strides, padding):
    return tf.nn.max_pool2d(x, window, strides, padding)


def average_pool(x, window, strides, padding):
    return tf.nn.avg_pool2d(x, window, strides, padding)


def upsample(x, strides, method):
    return tf.image.resize(x, [size_of(x, 1) * strides[0], size_of(x, 2) * strides[1]], method)


def repeat(x, strides):
    return tf.ensure_shape(tf.repeat(tf.repeat(x, strides[0], 1), strides[1], 2), [*OPEN[:3], x.shape[3]])


def rescale(x, factor):
    size = tf.cast(tf.cast(tf.shape(x)[1:3], tf.float32) * factor, tf.int32)
    return tf.image.resize(x, size)


def space_to_depth(x, block):
    return conv(tf.nn.space_to_depth(x, block), (1, 1), 1, "SAME", 2)


def depth_to_space(x, block):
    return tf.nn.depth_to_space(conv(x, (1, 1), 1, "SAME", block * block), block)


def patches(x, window, strides, padding):
    found = tf.image.extract_patches(x, [1, *window, 1], [1, *strides, 1], [1, 1, 1, 1], padding)
    return conv(found, (1, 1), 1, "SAME", 2)


def pad(x, pads, mode):
    return tf.pad(x, [(0, 0), *pads, (0, 0)], mode)


def crop(x, pads, strides):
    rows, columns = (slice(a, -b or None, step) for (a, b), step in zip(pads, strides, strict=True))
    return x[:, rows, columns]


def transpose(x):
    return tf.transpose(x, [0, 2, 1, 3])


def halves(x, axis):
    first, second = tf.split(x, 2, axis)
    return tf.concat([second, first], axis)


def normalise(x):
    scale, offset = weights(x.shape[3]), weights(x.shape[3])
    y, _, _ = tf.compat.v1.nn.fused_batch_norm(x, scale, offset, offset, scale**2 + 1, is_training=False)
    return tf.nn.relu(tf.nn.bias_add(y, offset))


def excite(x):
    return x * tf.sigmoid(tf.reduce_mean(x, [1, 2], keepdims=True))


def tokens(x):
    n, h, w, c = (size_of(x, axis) for axis in range(4))
    flat = tf.reshape(x, [n, h * w, c])
    return tf.reshape(tf.einsum("ntc,cd->ntd", flat, weights(c, c)), [n, h, w, c])


def windows(x, block):
    _, h, w, c = (size_of(x, axis) for axis in range(4))
    cut = tf.transpose(tf.reshape(x, [-1, h // block, block, w // block, block, c]), [0, 1, 3, 2, 4, 5])
    mixed = tf.nn.softmax(tf.reshape(cut, [-1, block * block, c]), 1)
    back = tf.reshape(mixed, [-1, h // block, w // block, block, block, c])
    return tf.reshape(tf.transpose(back, [0, 1, 3, 2, 4, 5]), [-1, h, w, c])


def concat(a, b):
    return tf.concat([a, b], 3)


def add(a, b):
    return a + conv(b, (1, 1), 1, "SAME", a.shape[3])


def add_n(a, b):
    return tf.add_n([a, conv(b, (1, 1), 1, "SAME", a.shape[3])])


def resize_and_concat(a, b):
    return concat(a, tf.image.resize(b, [size_of(a, 1), size_of(a, 2)]))


def crop_and_concat(a, b):
    return concat(a, b[:, : size_of(a, 1), : size_of(a, 2)])


def global_head(x):
    return tf.reduce_mean(x, [1, 2]) @ weights(x.shape[3], 2)


def flatten_head(x, cells):
    return tf.reshape(x, [size_of(x, 0), -1]) @ weights(cells * x.shape[3], 2)


def folding_head(x, cells):
    return tf.reshape(x, [-1, cells * x.shape[3]]) @ weights(cells * x.shape[3], 2)


def _pairs(values):
    return values.map(lambda value: (value, value)) | st.tuples(values, values)


_ARGUMENTS = {
    "window": _pairs(st.integers(1, 4)),
    "strides": _pairs(st.sampled_from([1, 2, 2, 3])),
    "stride": st.integers(1, 2),
    "rates": _pairs(st.integers(1, 3)),
    "rate": st.integers(2, 3),
    "padding": st.sampled_from(["SAME", "VALID"]),
    "pads": _pairs(_pairs(st.integers(0, 2))),
    "depth": st.integers(1, 3),
    "method": st.sampled_from(["nearest", "bilinear", "bicubic"]),
    "factor": st.sampled_from([0.5, 0.7, 1.5]),
    "block": st.integers(2, 3),
    "mode": st.sampled_from(["CONSTANT", "REFLECT", "SYMMETRIC"]),
    "axis": st.integers(1, 2),
    "cells": st.sampled_from([1, 4, 6, 16]),
}
LAYERS = (
    conv, max_pool, average_pool, explicit_conv, dilated_conv, atrous_conv, depthwise_conv, transposed_conv,
    upsample, repeat, rescale, space_to_depth, depth_to_space, patches, pad, crop, transpose, halves,
    normalise, excite, tokens, windows,
)  # fmt: skip
MERGES = (concat, add, add_n, resize_and_concat, crop_and_concat)
HEADS = (global_head, flatten_head, folding_head)
_GROWING = (transposed_conv, upsample, repeat, depth_to_space)
_MOST_GROWTH = 4


@dataclass(frozen=True, repr=False)
class Step:
    layer: object
    sources: tuple[int, ...]  # 0 is the input, and step i makes tensor i + 1
    arguments: dict

    def __repr__(self):
        return f"Step({self.layer.__name__}, {self.sources}, {self.arguments})"


@dataclass(frozen=True)
class Network:
    steps: tuple[Step, ...]

    def __call__(self, x):
        """The tensors that no step uses, by the name of their step."""
        tensors, names = [x], ["x"]
        for step in self.steps:
            names.append(f"{step.layer.__name__}{len(names)}")
            with tf.name_scope(names[-1]):
                tensors.append(step.layer(*(tensors[source] for source in step.sources), **step.arguments))
        used = {source for step in self.steps for source in step.sources}
        return {f"{names[i]}_out": tensors[i] for i in range(len(tensors)) if i not in used}

    def graph(self, shape=OPEN):
        """Its input is "x". Raises ValueError if TensorFlow sees already that a fixed `shape` fails."""
        with tf.Graph().as_default() as graph:
            for name, tensor in self(tf.compat.v1.placeholder(tf.float32, shape, "x")).items():
                tf.identity(tensor, name)
        return graph


def _scaled(scale, layer, arguments):
    """Roughly how large the layer's result is, against the network's input."""
    if layer is transpose:
        return scale[::-1]
    single = arguments.get("stride", arguments.get("block", 1) if layer is not windows else 1)
    steps = arguments.get("strides", (single, single))
    return tuple(a * b if layer in _GROWING else a / b for a, b in zip(scale, steps, strict=True))


@st.composite
def networks(draw, layers=LAYERS, merges=MERGES, heads=HEADS):
    steps, scales = [], [(Fraction(1), Fraction(1))]

    def append(layer, *sources, **given):
        names = layer.__code__.co_varnames[len(sources) : layer.__code__.co_argcount]
        arguments = {name: given[name] if name in given else draw(_ARGUMENTS[name]) for name in names}
        scale = _scaled(scales[sources[0]], layer, arguments)
        if max(scale) > _MOST_GROWTH and layer in _GROWING and not given:
            return sources[0]
        steps.append(Step(layer, sources, arguments))
        scales.append(scale)
        return len(steps)

    def brought_to(scale, source):
        """Most branches could never meet without this."""
        ratios = [a / b for a, b in zip(scale, scales[source], strict=True)]
        if (down := tuple(ratio.denominator for ratio in ratios)) != (1, 1):
            source = append(max_pool, source, window=down, strides=down)
        if (up := tuple(ratio.numerator for ratio in ratios)) != (1, 1):
            source = append(upsample, source, strides=up)
        return source

    last = append(draw(st.sampled_from(layers)), 0)
    for _ in range(draw(st.integers(1, 7))):
        earlier = draw(st.integers(0, len(steps)))
        move = draw(st.sampled_from(["on", "on", "on", "merge", "merge", "branch"]))
        if move == "merge":
            last = append(draw(st.sampled_from(merges)), earlier, brought_to(scales[earlier], last))
        else:
            last = append(draw(st.sampled_from(layers)), last if move == "on" else earlier)
    if head := draw(st.sampled_from([None, None, None, None, *heads])):
        append(head, last)
    return Network(tuple(steps))
