"""Real photographs through a published model and a Keras U-Net."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from pictures import encode, with_orientation
from PIL import Image
from zoo import OPEN, assert_close, padded, resized, signature_of

import jupyter_varshape as vs

data = pytest.importorskip("skimage.data")
NAMES = ["astronaut", "camera", "chelsea", "coffee", "coins", "immunohistochemistry", "rocket"]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """The folder, and the pixels of each file in it."""
    folder = tmp_path_factory.mktemp("photos")
    for name in NAMES:
        (folder / f"{name}.jpg").write_bytes(encode(getattr(data, name)(), "JPEG"))
    return folder, [np.asarray(Image.open(folder / f"{name}.jpg").convert("RGB")) for name in NAMES]


def unet(size):
    keras.utils.set_random_seed(0)
    x = image = keras.Input(size, name="image")
    skips = []
    for level in range(4):
        x = layers.Conv2D(4, 3, padding="same", activation="leaky_relu", name=f"down{level}")(x)
        skips.append(x)
        x = layers.MaxPooling2D()(x)
    for level in range(4):
        x = layers.Concatenate()([layers.Conv2DTranspose(4, 2, 2)(x), skips.pop()])
        x = layers.Conv2D(4, 3, padding="same", activation="leaky_relu", name=f"up{level}")(x)
    return keras.Model(image, layers.Conv2D(2, 1)(x))


@pytest.fixture(scope="module")
def fixed(tmp_path_factory):
    path, signature = tmp_path_factory.mktemp("unet"), [tf.TensorSpec([1, 256, 256, 3], name="image")]
    unet((256, 256, 3)).export(path, input_signature=signature, verbose=False)
    return path


def twin_gives(image, layer=None, multiple=16):
    """What the U-Net's twin with open axes makes of the padded image."""
    twin = unet((None, None, 3))
    twin = keras.Model(twin.input, twin.get_layer(layer).output) if layer else twin
    fed = padded(image, *(side + -side % multiple for side in image.shape[:2]))
    return twin(fed[None].astype(np.float32))[0].numpy()


def test_a_face_detector(shared, photos):
    path, (folder, pixels) = shared / "models/mtcnn_pnet", photos
    model, truth = vs.load(path, f"{OPEN}\npreprocess Normalize(127.5, 128)"), signature_of(path)
    for result, image in zip(model.run(folder), pixels, strict=True):
        for name, rows in truth((image[None] - 127.5) / 128).items():
            assert_close(result.outputs[name], rows[0])


def test_a_unet_with_padding(fixed, photos):
    folder, pixels = photos
    for result, image in zip(vs.load(fixed, OPEN).run(folder, on_mismatch="pad"), pixels, strict=True):
        assert_close(result.outputs["output_0"], twin_gives(image)[: image.shape[0], : image.shape[1]])


def test_a_phone_photo_comes_back_upright_at_its_size(fixed):
    upright = np.asarray(Image.fromarray(data.astronaut()).resize((3024, 4032)))
    model = vs.load(fixed, f"{OPEN}\npreprocess Decode() -> Resize(longer=512) -> ToTensor()")
    (result,) = model.run([with_orientation(upright, 6, "JPEG", quality=95)], restore=True)
    truth = resized(twin_gives(resized(upright, 512, 384) / 255), 4032, 3024)
    assert_close(result.outputs["output_0"], truth, share=0.02)  # JPEG is lossy


def test_fixed_channels_first_tapped_preprocessed_padded_exported_and_loaded_again(fixed, photos, tmp_path):
    spec = "(N?, C, H?, W?)\npreprocess Decode() -> Resize(longer=100) -> ToTensor() -> Normalize(0.5, 0.2)"
    model = vs.load(fixed, spec).tap("up2")
    model.export(tmp_path / "1", on_mismatch="pad")
    files = [path.read_bytes() for path in sorted(photos[0].iterdir())]
    again, ran = vs.load(tmp_path / "1"), list(model.run(files, on_mismatch="pad"))
    assert again.check().status == "ok"
    batches, ran_again = [signature_of(tmp_path / "1")(files), again(files)], list(again.run(photos[0]))
    for row, image in enumerate(photos[1]):
        size = [side * 100 // max(image.shape[:2]) for side in image.shape[:2]]
        height, width = (-(-side // 2) for side in size)
        fed = (resized(image, *size) / 255 - 0.5) / 0.2
        fed = padded(fed, *model.nearest(H=size[0], W=size[1], direction="up").values())
        truth = twin_gives(fed, "up2", 1)[:height, :width].transpose(2, 0, 1)
        assert_close(ran[row].outputs["up2"], truth)
        assert_close(ran_again[row].outputs["up2"], truth)
        for outputs in batches:
            assert np.asarray(outputs["up2_size"])[row].tolist() == [4, height, width]
            assert_close(outputs["up2"][row, :, :height, :width], truth)
