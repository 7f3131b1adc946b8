"""Small models and pictures for the tests of the interfaces."""

import numpy as np
from PIL import Image
from tensorboard.compat.proto.graph_pb2 import GraphDef
from tensorboard.compat.proto.types_pb2 import DT_FLOAT

ODD_NAME = '<img src=x onerror="document.title=1"> $a$ & \x1b[31m'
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


def write_chain(path, names, shape=(-1, -1, -1, 3)):
    """A frozen graph of Relus with these names, and then a layer `blocks` that takes multiples of 4."""
    graph = GraphDef()
    image = graph.node.add(name="image", op="Placeholder")
    image.attr["dtype"].type = DT_FLOAT
    image.attr["shape"].shape.unknown_rank = shape is None
    for size in shape or ():
        image.attr["shape"].shape.dim.add(size=size)
    for name, op in [*((name, "Relu") for name in names), ("blocks", "SpaceToDepth")]:
        graph.node.add(name=name, op=op, input=[graph.node[-1].name]).attr["T"].type = DT_FLOAT
    graph.node[-1].attr["block_size"].i = 4
    path.write_bytes(graph.SerializeToString())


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
    except tf.errors.InvalidArgumentError:
        return False
    return True
