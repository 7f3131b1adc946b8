"""Small SavedModels with real weights. The truth for each is its saved signature, run by TensorFlow alone."""

from functools import cache

import numpy as np
import tensorflow as tf

import jupyter_varshape as vs

IMAGE = {"image": tf.TensorSpec([None, None, None, 3])}
OPEN = "(N, H?, W?, C)"


def assert_close(found, truth, share=1e-4):
    """To a share of the largest output, which must not be nothing."""
    found, truth = np.asarray(found), np.asarray(truth)
    assert found.shape == truth.shape and np.abs(truth).max() > 1e-3
    np.testing.assert_allclose(found, truth, rtol=0, atol=share * np.abs(truth).max())


class Layers(tf.Module):
    def __init__(self):
        self.weights, self._random = {}, np.random.default_rng(0)

    def weight(self, name, *shape):
        if name not in self.weights:
            values = self._random.normal(size=shape) * np.sqrt(2 / np.prod(shape[:-1]))
            self.weights[name] = tf.Variable(values.astype(np.float32), name=name)
        return self.weights[name]

    def conv(self, x, name, depth=4, stride=1, padding="SAME", window=3):
        with tf.name_scope(name):
            kernel = self.weight(name, *[window] * (x.shape.rank - 2), x.shape[-1], depth)
            return tf.nn.leaky_relu(tf.nn.convolution(x, kernel, stride, padding))


def doubled(x):
    return tf.nn.depth_to_space(tf.tile(x, [1, 1, 1, 4]), 2)


def unet(layers, image):
    """Multiples of 8."""
    x, skips = image, []
    for level in range(3):
        skips.append(layers.conv(x, f"down{level}"))
        x = tf.nn.max_pool2d(skips[-1], 2, 2, "VALID")
    for level in range(3):
        x = layers.conv(tf.concat([doubled(x), skips.pop()], -1), f"up{level}")
    return {"mask": layers.conv(x, "head", 2)}


def scales(layers, image):
    """Multiples of 8, with outputs that are strided, enlarged and shrunken."""
    x = layers.conv(image, "stem")
    x = tf.nn.depth_to_space(tf.nn.space_to_depth(x, 8), 8)
    return {
        "strided": layers.conv(x, "strided", stride=4),
        "enlarged": doubled(x),
        "shrunken": layers.conv(x, "shrunken", padding="VALID", window=5),
    }


def classifier(layers, image):
    """Any size from 5."""
    x = layers.conv(layers.conv(image, "first", padding="VALID"), "second", 6, 2, "VALID")
    with tf.name_scope("average"):
        x = tf.reduce_mean(x, [1, 2])
    return {"logits": x @ layers.weight("dense", 6, 5)}


def rescaling(layers, image):
    return classifier(layers, image * (1 / 255))


def flattening(layers, image):
    """H and W are tied: (H//4) * (W//4) = 12."""
    x = tf.nn.max_pool2d(layers.conv(image, "stem", 2), 4, 4, "VALID")
    return {"logits": tf.reshape(x, [tf.shape(x)[0], -1]) @ layers.weight("dense", 24, 5)}


def blocks(layers, image):
    """Multiples of 8. Each output pixel is the mean brightness of its input pixel."""
    return {"mask": tf.nn.depth_to_space(tf.nn.space_to_depth(tf.reduce_mean(image, -1, True), 8), 8)}


def detector(layers, image):
    """The data decides how long the output is."""
    return {"places": tf.where(tf.reduce_mean(image, [0, 3]) > 128)}


def text(layers, ids, mask):
    """Multiples of 4, up to 32."""
    x = tf.gather(layers.weight("words", 50, 6), ids) + layers.weight("places", 32, 6)[: tf.shape(ids)[1]]
    x *= mask[..., None]
    windows = tf.reshape(x, [tf.shape(x)[0], tf.shape(x)[1] // 4, 24])
    return {"tokens": x, "total": tf.reduce_sum(windows, [1, 2])}


def volume(layers, scan):
    return {"mask": layers.conv(scan, "only", 2)}


def counter(layers, image):
    calls = layers.weight("calls", 1, 1)
    return {"sum": tf.reduce_mean(image, [1, 2]) + calls.assign_add([[100.0]])}


MODELS = {each.__name__: (each, IMAGE) for each in (unet, scales, classifier, rescaling, flattening)}
MODELS |= {each.__name__: (each, IMAGE) for each in (blocks, detector, counter)} | {
    "gray": (classifier, {"image": tf.TensorSpec([None, None, None, 1])}),
    "bytes": (
        lambda layers, image: unet(layers, tf.cast(image, tf.float32)),
        {"image": tf.TensorSpec([None, None, None, 3], tf.uint8)},
    ),
    "fixed": (unet, {"image": tf.TensorSpec([1, 16, 16, 3])}),
    "text": (text, {"ids": tf.TensorSpec([None, None], tf.int32), "mask": tf.TensorSpec([None, None])}),
    "volume": (volume, {"scan": tf.TensorSpec([None, None, None, None, 1])}),
}


def save(function, specs, path):
    layers = Layers()
    named = {name: tf.TensorSpec(spec.shape, spec.dtype, name) for name, spec in specs.items()}
    serve = tf.function(lambda **inputs: function(layers, **inputs), autograph=False)
    tf.saved_model.save(layers, str(path), signatures=serve.get_concrete_function(**named))
    return path


def signature_of(path):
    """The saved signature, from arrays to a dict of arrays."""
    loaded = tf.saved_model.load(str(path))

    def run(*only, **named):
        signature = loaded.signatures["serving_default"]
        specs = signature.structured_input_signature[1]
        named |= zip(specs, only, strict=False)
        outputs = signature(**{name: tf.constant(named[name], spec.dtype) for name, spec in specs.items()})
        return {name: tensor.numpy() for name, tensor in outputs.items()}

    return run


class Zoo:
    def __init__(self, folder):
        self.path = cache(lambda name: save(*MODELS[name], folder / name))
        self.truth = cache(lambda name: signature_of(self.path(name)))

    def load(self, name, spec=OPEN, **options):
        return vs.load(self.path(name), spec, **options)

    def alone(self, name, image):
        """The outputs for one (H, W, C) image, without their batch axis."""
        return {key: rows[0] for key, rows in self.truth(name)(image[None].astype(np.float32)).items()}


def padded(image, height, width, **how):
    return np.pad(image, [(0, height - image.shape[0]), (0, width - image.shape[1]), (0, 0)], **how)


def resized(image, height, width):
    return tf.image.resize(image, [height, width], antialias=True).numpy()
