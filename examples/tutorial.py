"""Models, photographs and plots for the tutorials. Each model is built once, here, with no download."""

import io
import os
import shutil
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import skimage
from IPython.display import Image, display

PHOTOS = ["astronaut.png", "camera.png", "chelsea.png", "coffee.png", "coins.png", "rocket.jpg"]


def make_photos():
    """photos/: six of scikit-image's photographs, in colour and grey, of several sizes."""
    Path("photos").mkdir(exist_ok=True)
    for name in PHOTOS:
        shutil.copy(Path(skimage.data.data_dir, name), "photos")


def make_unet():
    """models/unet, which finds edges at any size that it accepts, and models/fixed: the same at 128 x 128."""
    _start_tensorflow()
    if not Path("models/fixed").exists():
        trained = _trained_unet()
        fixed = _unet((1, 128, 128, 3))
        fixed.set_weights(trained.get_weights())
        _export(trained, "models/unet")
        _export(fixed, "models/fixed")


def make_classifier():
    """models/classifier: untrained, saved at 64 x 64, with Flatten and Dense as its head."""
    if not Path("models/classifier").exists():
        from keras import Input, Model, layers

        x = image = Input(batch_shape=(1, 64, 64, 3), name="image")
        for level in (1, 2, 3):
            x = layers.Conv2D(8 * level, 3, padding="same", activation="relu", name=f"conv{level}")(x)
            x = layers.MaxPool2D(name=f"pool{level}")(x)
        logits = layers.Dense(10, name="logits")(layers.Flatten(name="flatten")(x))
        _export(Model(image, logits), "models/classifier")


def make_upscaler():
    """models/upscaler, which triples the size of an image's luma, from 0 to 1, as FSRCNN and ESPCN do."""
    _start_tensorflow()
    if not Path("models/upscaler").exists():
        _export(_trained_upscaler(), "models/upscaler")


def show(pictures, columns=4):
    """Draws a dict of pictures, each under its title and its size."""
    columns = min(columns, len(pictures))
    rows = -(-len(pictures) // columns)
    figure, panels = plt.subplots(
        rows, columns, figsize=(3 * columns, 3 * rows), squeeze=False, dpi=72, layout="constrained"
    )
    for panel in panels.flat:
        panel.axis("off")
    for panel, (title, picture) in zip(panels.flat, pictures.items(), strict=False):
        pixels = np.squeeze(picture)
        panel.imshow(pixels, cmap="gray", vmax=np.percentile(pixels, 99))
        panel.set_title(f"{title}\n{pixels.shape[0]} x {pixels.shape[1]}", fontsize=10)
    plt.close()
    figure.savefig(picture := io.BytesIO(), format="jpeg", pil_kwargs={"quality": 85})
    display(Image(picture.getvalue(), alt=", ".join(pictures)))


def _start_tensorflow():
    """Without its start-up messages, some of which no setting turns off."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    kept = os.dup(2)
    with Path(os.devnull).open("w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        import tensorflow as tf
    finally:
        os.dup2(kept, 2)
        os.close(kept)
    tf.get_logger().setLevel("WARNING")


def _unet(shape):
    from keras import Input, Model, layers

    def conv(name, x):
        return layers.Conv2D(8, 3, padding="same", activation="elu", name=name)(x)

    image = Input(batch_shape=shape, name="image")
    x = layers.Rescaling(1 / 64, -2, name="rescale")(image)
    skips = {}
    for level in (0, 1, 2, 3):
        skips[level] = conv(f"enc{level}", x)
        x = layers.MaxPool2D(name=f"pool{level}")(skips[level])
    x = conv("mid", x)
    for level in (3, 2, 1, 0):
        x = layers.UpSampling2D(name=f"up{level}")(x)
        x = conv(f"dec{level}", layers.Concatenate(name=f"skip{level}")([x, skips[level]]))
    return Model(image, layers.Conv2D(1, 1, name="edges")(x))


def _trained_unet():
    """A few seconds of imitating a Sobel filter, so that the pictures show something."""
    import keras

    keras.utils.set_random_seed(0)
    photo = skimage.data.immunohistochemistry() // 4 + skimage.data.astronaut() // 4 * 3
    edges = skimage.filters.sobel(skimage.color.rgb2gray(photo))[..., None] * 8
    corners = np.random.default_rng(0).integers(0, 480, (1600, 2))
    crops = [np.stack([full[y : y + 32, x : x + 32] for y, x in corners]) for full in (photo, edges)]
    model = _unet((None, None, None, 3))
    model.compile(keras.optimizers.Adam(0.01), "mse")
    model.fit(*crops, batch_size=8, verbose=0)
    return model


def _trained_upscaler():
    """A few seconds of learning what smooth scaling loses."""
    import keras
    from keras import layers

    keras.utils.set_random_seed(0)
    luma = keras.Input((None, None, 1), name="image")
    x = layers.Rescaling(4, -2, name="centre")(luma)
    for name, size in ("features", 5), ("mapping", 3):
        x = layers.Conv2D(24, size, padding="same", activation="relu", name=name)(x)
    detail = layers.Conv2DTranspose(1, 3, 3, kernel_initializer="zeros", name="detail")(x)
    smooth = layers.UpSampling2D(3, interpolation="bilinear", name="smooth")(luma)
    model = keras.Model(luma, layers.Add(name="sharp")([smooth, detail]))

    photos = [skimage.color.rgb2gray(photo) for photo in (skimage.data.coffee(), skimage.data.chelsea())]
    corners = np.random.default_rng(0).integers(0, 250, (1500, 2))
    large = np.stack([photo[y : y + 48, x : x + 48, None] for photo in photos for y, x in corners])
    small = skimage.transform.downscale_local_mean(large, (1, 3, 3, 1))
    model.compile(keras.optimizers.Adam(keras.optimizers.schedules.CosineDecay(0.003, 1500)), "mse")
    model.fit(small, large, batch_size=8, epochs=4, verbose=0)
    return model


def _export(model, path):
    import tensorflow as tf

    # Under another name until it is whole, so that an interrupted cell can be run again.
    Path(path).parent.mkdir(exist_ok=True)
    shutil.rmtree(path, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir="models") as folder:
        signature = [tf.TensorSpec(model.input.shape, name="image")]
        model.export(f"{folder}/model", input_signature=signature, verbose=False)
        Path(folder, "model").rename(path)
