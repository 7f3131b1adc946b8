"""One network through every feature in turn, each step held against plain TensorFlow."""

import pickle

import numpy as np
import pytest
import tensorflow as tf
import tifffile
from PIL import Image

import jupyter_varshape as vs

keras = pytest.importorskip("tf_keras")
pytestmark = pytest.mark.filterwarnings("ignore:You are saving your model as an HDF5")

FREED = "(N?, C, H?, W?)"
STEPS = f"{FREED}\npreprocess Percentile(1, 99.8)\npostprocess Softmax()"
SIZES = {"a.tif": (40, 56), "b.tif": (37, 50), "c.tif": (64, 30), "d.tif": (22, 23)}


def make_network(shape):
    layers = keras.layers
    image = keras.Input(batch_shape=shape, name="scan")
    fine = layers.Conv2D(6, 5, padding="same", use_bias=False)(image)
    fine = layers.LeakyReLU(name="fine")(layers.BatchNormalization()(fine))
    middle = layers.SeparableConv2D(8, 3, strides=2, padding="same", activation="swish")(fine)
    coarse = layers.Conv2D(8, 3, padding="same", dilation_rate=2)(layers.AveragePooling2D()(middle))
    gate = layers.Dense(8, activation="sigmoid")(layers.GlobalAveragePooling2D()(coarse))
    coarse = layers.Multiply(name="gated")([coarse, layers.Reshape((1, 1, 8))(gate)])
    middle = layers.Add()([middle, layers.UpSampling2D(interpolation="bilinear")(coarse)])
    joined = layers.Concatenate()([fine, layers.Conv2DTranspose(4, 3, strides=2, padding="same")(middle)])
    return keras.Model(image, layers.Conv2D(3, 1, name="classes")(joined))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """With the network as it was saved for one size, and scans of 12 bits in 16."""
    folder, random = tmp_path_factory.mktemp("together"), np.random.default_rng(0)
    network = make_network((1, 48, 48, 1))
    network.set_weights(
        [
            random.normal(0, 0.3, w.shape) if w.ndim > 1 else random.uniform(0.1, 1, w.shape)
            for w in network.get_weights()
        ]
    )
    keras.models.save_model(network, folder / "fixed.h5")
    (folder / "scans").mkdir()
    for name, size in SIZES.items():
        tifffile.imwrite(folder / "scans" / name, random.integers(0, 4096, size, "uint16"))
    large = random.integers(0, 4096, (1301, 702), "uint16")
    tifffile.imwrite(folder / "large.tif", large, tile=(64, 64), compression="zlib")
    return folder


@pytest.fixture(scope="module")
def twin(folder):
    """The same weights in a network that was built open."""
    network = make_network((None, None, None, 1))
    network.load_weights(folder / "fixed.h5")
    return network


@pytest.fixture(scope="module")
def model(folder):
    return vs.load(folder / "fixed.h5", STEPS)


def plain(network, scan, finish=tf.nn.softmax):
    """Channels first, as declared."""
    low, high = np.percentile(scan, [1, 99.8])
    height, width = scan.shape
    padded = np.pad((scan - low) / (high - low), [(0, -height % 4), (0, -width % 4)]).astype("float32")
    return np.moveaxis(finish(network(padded[None, :, :, None])).numpy()[0, :height, :width], -1, 0)


def assert_close(got, expected):
    np.testing.assert_allclose(got, expected, atol=2e-4, strict=True)


def scans(folder):
    return [tifffile.imread(folder / "scans" / name) for name in SIZES]


def test_freed_and_channels_first(folder, twin):
    freed = vs.load(folder / "fixed.h5", FREED)
    batch = np.random.default_rng(1).random((3, 1, 28, 60), "float32")
    assert_close(freed(batch)["output_0"], np.moveaxis(twin(np.moveaxis(batch, 1, -1)), -1, 1))


def test_with_steps_on_either_side(folder, twin, model):
    assert_close(model(folder / "scans/a.tif")["output_0"], plain(twin, scans(folder)[0]))


@pytest.mark.filterwarnings("ignore:.*averages over an axis that is padded")
class TestPadded:
    def test_tapped_and_tiled(self, folder, twin, model):
        cut = keras.Model(twin.input, twin.get_layer("fine").output)
        tap, large = model.tap("fine"), tifffile.imread(folder / "large.tif")
        # The tap takes any size, and a border of zeros is what its convolution sees anyway.
        assert_close(tap.tiled(folder / "large.tif", memory="40MB")["fine"], plain(cut, large, tf.identity))

    def test_tiled_from_file_to_file(self, folder, twin, model, tmp_path):
        assert model.peak_bytes(H=1304, W=704) > 60e6
        model.tiled(folder / "large.tif", out=tmp_path / "classes.tif", memory="60MB", on_mismatch="pad")
        expected = plain(twin, tifffile.imread(folder / "large.tif"))
        assert_close(tifffile.imread(tmp_path / "classes.tif"), expected)

    def test_pickled_and_batched(self, folder, twin, model):
        run = pickle.loads(pickle.dumps(model)).run(folder / "scans", batch=4, on_mismatch="pad")
        for result, scan in zip(run, scans(folder), strict=True):
            assert_close(result.outputs["output_0"], plain(twin, scan))
        assert run.summary.batches == 1

    def test_saved_as_masks(self, folder, twin, model, tmp_path):
        segmenter = model.reload(STEPS.replace("Softmax", "ArgMax"))
        segmenter.run(folder / "scans", on_mismatch="pad", restore=True).save(tmp_path, format="png")
        for name, scan in zip(SIZES, scans(folder), strict=True):
            mask = np.asarray(Image.open(tmp_path / f"{name}.png"))
            np.testing.assert_array_equal(mask, plain(twin, scan).argmax(0))

    def test_exported_and_loaded_again(self, folder, twin, model, tmp_path):
        model.export(tmp_path / "1", on_mismatch="pad", warm_up=[{"H": 30, "W": 41}])
        batch = np.zeros((len(SIZES), 64, 56, 1), "float32")
        for row, scan in zip(batch, scans(folder), strict=True):
            row[: scan.shape[0], : scan.shape[1], 0] = scan
        inputs = {"scan": tf.constant(batch), "scan_size": tf.constant(list(SIZES.values()))}
        served = tf.saved_model.load(str(tmp_path / "1")).signatures["serving_default"]
        for outputs in served(**inputs), vs.load(tmp_path / "1")(inputs):
            for classes, size, scan in zip(
                outputs["output_0"], outputs["output_0_size"], scans(folder), strict=True
            ):
                assert_close(classes[:, : size[1], : size[2]], plain(twin, scan))

    def test_the_network_exported_and_tiled_again(self, folder, twin, model, tmp_path):
        model.export(tmp_path / "1", preprocess=False)
        again = vs.load(tmp_path / "1", "(N, C, H?, W?)\npreprocess Percentile(1, 99.8)")
        tiled = again.tiled(folder / "large.tif", memory="60MB", on_mismatch="pad")
        assert_close(tiled["output_0"], plain(twin, tifffile.imread(folder / "large.tif")))
