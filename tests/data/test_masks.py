import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import jupyter_varshape as vs

SIZES = [(40, 56), (33, 21), (24, 48), (50, 37)]


def quarters(height, width, seed):
    """Classes 1, 3, 5 and 7, so that a blend of two shows."""
    rows, columns = np.indices((height, width))
    return (1 + 2 * ((2 * (rows > height // 3) + (columns > width // 2) + seed) % 4)).astype(np.uint8)


@pytest.fixture
def masks(tmp_path):
    """Each image is 30 times its mask, which is saved with a palette."""
    masks = [quarters(*size, seed) for seed, size in enumerate(SIZES)]
    for folder in ("images", "masks"):
        (tmp_path / folder).mkdir()
    for name, mask in enumerate(masks):
        Image.fromarray(30 * mask).save(tmp_path / f"images/{name}.bmp")
        paletted = Image.fromarray(mask)
        paletted.putpalette(list(range(255, 0, -1)))
        paletted.save(tmp_path / f"masks/{name}.png")
    return masks


def assert_aligned(images, masks):
    """Each position has a class from under it, and away from the edges the very one."""
    levels, masks = np.asarray(images)[..., :1] / 30, np.asarray(masks)
    assert masks.dtype == np.int32 and masks.shape == levels.shape and set(masks.flat) <= {0, 1, 3, 5, 7}
    is_flat = tf.nn.max_pool2d(levels, 3, 1, "SAME") + tf.nn.max_pool2d(-levels, 3, 1, "SAME") < 0.01
    assert np.mean(is_flat) > 0.4
    np.testing.assert_allclose(levels[is_flat], masks[is_flat], atol=0.05)
    assert np.mean(abs(levels - masks) > 3) < 0.02


@pytest.mark.parametrize(
    "steps", [None, "Resize(30, 44)", "Resize(shorter=40) -> CenterCrop(35, 45)", "Letterbox(41, 48)"]
)
def test_masks_follow_the_steps_and_the_batchs_padding(tmp_path, masks, steps):
    ((images, found),) = vs.images(
        tmp_path / "images", batch=4, masks=tmp_path / "masks", preprocess=steps, mix=True
    )
    assert_aligned(images, found)
    for mask, own in zip(masks, found, strict=True) if steps is None else ():
        lack = [(0, 50 - mask.shape[0]), (0, 56 - mask.shape[1])]
        np.testing.assert_array_equal(own[..., 0], np.pad(mask, lack, "symmetric"))


@pytest.mark.parametrize("on_mismatch", ["resize", "pad"])
def test_masks_get_a_models_layout_and_sizes(zoo, tmp_path, masks, on_mismatch):
    model = zoo.load("unet", "(N, C, H?, W?)")
    for images, found in vs.images(
        tmp_path / "images", batch=2, masks=tmp_path / "masks", model=model, on_mismatch=on_mismatch, mix=True
    ):
        assert model(images)["mask"].shape[2:] == found.shape[2:]
        assert_aligned(tf.transpose(images, [0, 2, 3, 1]), tf.transpose(found, [0, 2, 3, 1]))


def test_the_ways_to_give_masks(tmp_path, masks):
    names = range(len(masks))
    (tmp_path / "list.csv").write_text(
        "mask,image\n" + "".join(f"masks/{n}.png,images/{n}.bmp\n" for n in names)
    )
    (tmp_path / "both").mkdir()
    for name, mask in enumerate(masks):
        Image.fromarray(30 * mask).save(tmp_path / f"both/{name}.png")
        Image.fromarray(mask.astype(np.uint16)).save(tmp_path / f"both/{name}_mask.tif")
    paths = sorted((tmp_path / "images").iterdir())
    for source, given in [
        (tmp_path / "list.csv", True),
        (tmp_path / "both", tmp_path / "both"),
        (paths, str(tmp_path / "masks/*.png")),
        (paths, masks),
        (zip(paths, masks, strict=True), True),
    ]:
        for (_, found), mask in zip(vs.images(source, batch=None, masks=given), masks, strict=True):
            np.testing.assert_array_equal(found, mask[..., None])


def test_a_missing_doubled_or_misfit_mask_is_named(tmp_path, masks):
    def dataset(**options):
        return vs.images(tmp_path / "images", masks=tmp_path / "masks", **options)

    (tmp_path / "masks/1.png").rename(tmp_path / "masks/0_mask.png")
    with pytest.raises(vs.InputError, match=r"0\.bmp: .* 0\.png or 0_mask\.png"):
        dataset()
    (tmp_path / "masks/0_mask.png").replace(tmp_path / "masks/0.png")
    with pytest.raises(vs.InputError, match="40 x 56 upright, but its mask is 33 x 21"):
        dataset()
    with pytest.warns(UserWarning, match="none called 1|its mask is"):
        assert [key.numpy() for _, _, key in dataset(skip_bad=True, keys=True, batch=None)] == [
            b"2.bmp",
            b"3.bmp",
        ]


def unet(shape):
    layers = keras.layers
    image = keras.Input(batch_shape=shape)
    fine = layers.Conv2D(8, 3, padding="same", activation="relu")(image)
    coarse = layers.Conv2D(8, 3, padding="same", activation="relu")(layers.MaxPool2D(4)(fine))
    return keras.Model(
        image, layers.Conv2D(8, 1)(layers.Concatenate()([fine, layers.UpSampling2D(4)(coarse)]))
    )


def test_a_unet_is_fine_tuned_on_mixed_sizes(tmp_path, masks):
    keras.utils.set_random_seed(0)
    network = unet((None, None, None, 3))
    model = vs.load(network, "(N, H?, W?, 3)\npreprocess ToTensor() -> Normalize(0.5, 0.25)")
    dataset = vs.images(
        tmp_path / "images", batch=2, masks=tmp_path / "masks", model=model, shuffle=True, seed=0
    )
    network.compile(keras.optimizers.Adam(0.05), keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    network.fit(dataset, epochs=30, verbose=0, shuffle=False)
    assert int(network.optimizer.iterations) == 60
    (logits,) = model(tmp_path / "images/0.bmp").values()
    assert np.mean(np.argmax(logits, -1) == masks[0]) > 0.85


def test_a_reshaped_model_goes_on_training(tmp_path, masks):
    keras.utils.set_random_seed(0)
    network, twin = unet((1, 32, 32, 3)), unet((None, None, None, 3))
    twin.set_weights(network.get_weights())
    model = vs.load(network, "(N?, H?, W?, 3)\npreprocess ToTensor()")
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    forward = {network: lambda x: next(iter(model(x, preprocess=False).values())), twin: twin}
    for images, found in vs.images(
        tmp_path / "images", batch=2, masks=tmp_path / "masks", model=model, mix=True
    ):
        for owner, call in forward.items():
            with tf.GradientTape() as tape:
                error = loss(found, call(images))
            weights = owner.trainable_variables
            keras.optimizers.SGD(0.5).apply(tape.gradient(error, weights), weights)
    for trained, truth in zip(network.get_weights(), twin.get_weights(), strict=True):
        np.testing.assert_allclose(trained, truth, atol=1e-5)
    assert np.any(network.get_weights()[-1])
