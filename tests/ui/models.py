"""Small models and pictures for the tests of the interfaces."""

import numpy as np
from PIL import Image
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.compat.proto.types_pb2 import DT_FLOAT

ODD_NAME = '<img src=x onerror="document.title=1"> $a$ & \x1b[31m'
NESTED_NAMES = [
    *(f"{name}/Relu" for name in ("ge_lu", "ge_lu_1", "ge_lu_2", "conv2d_1", "conv2d_2", "conv2d_3")),
    *(
        f"a_backbone_with_a_long_name/conv2_block{n}_{part}/Relu"
        for n in (1, 2)
        for part in ("bn", "conv", "out")
    ),
]
PHOTO_SIZES = {"a.png": (32, 48), "b.png": (30, 41)}


def export_unet(path, shape, levels=3):
    """It accepts multiples of 2**levels."""
    import tensorflow as tf
    from keras import Input, Model, layers

    x = image = Input(batch_shape=shape, name="image")
    skips = []
    for level in range(levels):
        skips.append(layers.Conv2D(4, 3, padding="same", name=f"enc{level}")(x))
        x = layers.MaxPool2D(name=f"pool{level}")(skips[level])
    for level in reversed(range(levels)):
        x = layers.UpSampling2D(name=f"up{level}")(x)
        x = layers.Concatenate(name=f"skip{level}")([x, skips[level]])
        x = layers.Conv2D(2, 3, padding="same", name=f"dec{level}")(x)
    Model(image, x).export(path, input_signature=[tf.TensorSpec(shape, name="image")], verbose=False)


def write_chain(path, names, shape=(-1, -1, -1, 3), last="SpaceToDepth"):
    """A frozen graph of Relus with these names, and then a layer `blocks` that works on 4 x 4."""
    graph = GraphDef()
    image = graph.node.add(name="image", op="Placeholder")
    image.attr["dtype"].type = DT_FLOAT
    image.attr["shape"].shape.unknown_rank = shape is None
    for size in shape or ():
        image.attr["shape"].shape.dim.add(size=size)
    for name, op in [*((name, "Relu") for name in names), ("blocks", last)]:
        graph.node.add(name=name, op=op, input=[graph.node[-1].name]).attr["T"].type = DT_FLOAT
    attributes = graph.node[-1].attr
    if last == "SpaceToDepth":
        attributes["block_size"].i = 4
    else:
        attributes["padding"].s = b"VALID"
        for name in "ksize", "strides":
            attributes[name].list.i.extend([1, 4, 4, 4, 1])
    path.write_bytes(graph.SerializeToString())


def export_pair(path):
    """It takes two waveforms, which must be equally long."""
    import tensorflow as tf

    module = tf.Module()
    module.serve = tf.function(
        lambda left, right: tf.nn.avg_pool1d(tf.concat([left, right], 2), 400, 160, "VALID"),
        input_signature=[tf.TensorSpec([None, None, 1], name=name) for name in ("left", "right")],
    )
    tf.saved_model.save(module, path, module.serve)


def export_doubtful(path):
    """Saved at 8 x 8, with a resize to 16 x 16 that may or may not be meant as twice the size."""
    import tensorflow as tf

    module = tf.Module()
    module.serve = tf.function(
        lambda image: tf.image.resize(image, (16, 16)),
        input_signature=[tf.TensorSpec([1, 8, 8, 3], name="image")],
    )
    tf.saved_model.save(module, path, module.serve)


def write_photos(folder):
    folder.mkdir()
    for name, size in PHOTO_SIZES.items():
        Image.fromarray(np.random.default_rng(0).integers(0, 256, (*size, 3), np.uint8)).save(folder / name)


def runs(path, height, width):
    """TensorFlow's own answer."""
    import tensorflow as tf

    saved = tf.saved_model.load(str(path))
    try:
        saved.serve(tf.zeros([1, height, width, 3]))
    except (tf.errors.InvalidArgumentError, tf.errors.AbortedError):  # the second is an older oneDNN's
        return False
    return True
