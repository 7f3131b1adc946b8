"""`tiled` from files and to files, and on Dask arrays."""

import cloudpickle
import dask.array as da
import keras
import numpy as np
import pytest
import soundfile
import tensorflow as tf
import tifffile
import zarr
from dask.distributed import Client, LocalCluster
from PIL import Image
from tiling.test_models import IMAGE, excited, loaded, noise
from tiling.test_networks import assert_same
from zoo import Layers, scales, unet

import jupyter_varshape as vs
from jupyter_varshape.data.sinks import Sink

PIXELS = (noise(136, 200, 3) * 255).astype(np.uint8)
SMALL = {"memory": "2MB", "progress": False}
GEOTIFF = [(33550, "d", 3, (0.5, 0.5, 0.0)), (33922, "d", 6, (0, 0, 0, 440720.0, 3751320.0, 0))]

WRITERS = {
    "tiled.tif": lambda path: tifffile.imwrite(path, PIXELS, tile=(32, 48), compression="zlib"),
    "striped.tif": lambda path: tifffile.imwrite(path, PIXELS, rowsperstrip=7, bigtiff=True),
    "array.npy": lambda path: np.save(path, PIXELS),
    "array.zarr": lambda path: zarr.create_array(str(path), data=PIXELS, chunks=(50, 50, 3)),
    "picture.png": lambda path: Image.fromarray(PIXELS).save(path),
}
READERS = {".tif": tifffile.imread, ".npy": np.load, ".zarr": lambda path: zarr.open(str(path))[...]}


@pytest.fixture(scope="module")
def segmenter():
    model, plain = loaded(unet, IMAGE)
    return model, plain(PIXELS[None].astype("f"))["mask"][0]


@pytest.mark.parametrize(
    "source, suffix", list(zip(WRITERS, [".tif", ".zarr", ".npy", ".tif", ".zarr"], strict=True))
)
def test_from_file_to_file(source, suffix, segmenter, tmp_path):
    (model, truth), out = segmenter, tmp_path / f"mask{suffix}"
    WRITERS[source](tmp_path / source)
    found = model.tiled(tmp_path / source, out, **SMALL)
    assert found.plan.strips * found.plan.tiles > 1
    assert_same(READERS[suffix](out), truth)
    assert_same(found["mask"][...], truth)


def test_arrays_that_are_not_in_memory(segmenter, tmp_path):
    for name in "array.npy", "array.zarr":
        WRITERS[name](tmp_path / name)
    for source in np.load(tmp_path / "array.npy", mmap_mode="r"), zarr.open(str(tmp_path / "array.zarr")):
        assert_same(segmenter[0].tiled(source, **SMALL)["mask"], segmenter[1])


def test_an_array_that_could_be_lazy_but_is_not(segmenter):
    class Labelled(np.ndarray):  # as xarray's
        def __dask_graph__(self):
            return None

    mask = segmenter[0].tiled(PIXELS.view(Labelled), **SMALL)["mask"]
    assert isinstance(mask, np.ndarray)
    assert_same(mask, segmenter[1])


def test_a_call_and_a_run_tile_a_file_past_the_limit_of_pixels(segmenter, tmp_path):
    (model, truth), options = segmenter, {"memory": "1MB", "max_pixels": 5000}
    WRITERS["tiled.tif"](tmp_path / "large.tif")
    tifffile.imwrite(tmp_path / "small.tif", PIXELS[:16, :16])
    assert_same(model(tmp_path / "large.tif", **options)["mask"].numpy(), truth)
    run = model.run(tmp_path, progress=False, **options)
    large, small = run
    assert_same(large.outputs["mask"], truth)
    assert small.outputs["mask"].shape == (16, 16, 2)
    assert "1 tiled" in str(run.summary)


def test_a_folder_has_each_output_and_a_place_on_earth_goes_with_the_grid(tmp_path):
    model, plain = loaded(lambda weights, x: scales(weights, x) | {"a/b": x[..., :1] + 1}, IMAGE)
    tifffile.imwrite(tmp_path / "scene.tif", PIXELS, extratags=GEOTIFF)
    model.tiled(tmp_path / "scene.tif", tmp_path / "out", **SMALL)
    for name, truth in plain(PIXELS[None].astype("f")).items():
        with tifffile.TiffFile(tmp_path / "out" / f"{name.replace('/', '_')}.tif") as file:
            assert_same(file.asarray().reshape(truth.shape[1:]), truth[0])
            assert (33922 in file.pages[0].tags) == (name == "a/b")
    with pytest.raises(vs.InputError, match=r"4 outputs.*Name a folder"):
        model.tiled(PIXELS, tmp_path / "all.tif", **SMALL)


def test_a_recording(tmp_path):
    def network(weights, wave):
        return weights.conv(tf.abs(tf.signal.stft(wave, 256, 128)), "frames")

    model, plain = loaded(network, (None, None), "(N, T?)\npreprocess DecodeAudio(rate=8000)")
    soundfile.write(tmp_path / "speech.flac", noise(200_001) - 0.5, 8000)
    truth = plain(soundfile.read(tmp_path / "speech.flac", dtype="float32")[0][None])[0]
    found = model.tiled(tmp_path / "speech.flac", tmp_path / "frames.npy", **SMALL)
    assert found.plan.strips > 1
    assert_same(np.load(tmp_path / "frames.npy"), truth)


def test_a_recording_too_long_to_count_in_32_bits_starts_at_once(tmp_path, monkeypatch):
    def network(_, wave):
        return tf.abs(tf.signal.stft(tf.pad(wave, [[0, 0], [200, 200]], "REFLECT"), 400, 160))

    def stop(_sink, _key, values):
        raise KeyboardInterrupt(values)

    (model, plain), wave = loaded(network, (None, None), "(N, T?)"), np.broadcast_to(np.float32(1), 10**11)
    monkeypatch.setattr(Sink, "__setitem__", stop)
    with pytest.raises(KeyboardInterrupt) as first:
        model.tiled(wave, tmp_path / "frames.zarr", memory="50MB", progress=False)
    assert_same(first.value.args[0][:3], plain(wave[None, :2000])[0, :3])


@pytest.mark.parametrize("failure", [KeyboardInterrupt(), vs.InputError("The disk is full.")])
def test_a_run_that_is_stopped_leaves_what_was_there(failure, segmenter, tmp_path, monkeypatch):
    out, write = tmp_path / "mask.npy", Sink.__setitem__
    np.save(out, [1])
    with pytest.raises(vs.InputError, match="overwrite=True"):
        segmenter[0].tiled(PIXELS, out, **SMALL)

    def failing(sink, *arguments):
        if sink.elements_written:
            raise failure
        write(sink, *arguments)

    monkeypatch.setattr(Sink, "__setitem__", failing)
    with pytest.raises(type(failure)):
        segmenter[0].tiled(PIXELS, out, overwrite=True, **SMALL)
    assert list(tmp_path.iterdir()) == [out] and np.load(out) == [1]


def test_a_source_is_never_replaced_by_its_result(segmenter, tmp_path):
    plain, chunked = tmp_path / "array.npy", tmp_path / "array.zarr"
    for path in plain, chunked:
        WRITERS[path.name](path)
    for source, out in (str(plain), plain), (np.load(plain, "r"), plain), (zarr.open(str(chunked)), chunked):
        with pytest.raises(vs.InputError, match="is the source"):
            segmenter[0].tiled(source, out, overwrite=True, **SMALL)


def test_the_plan_is_shown(segmenter, capsys):
    plan = segmenter[0].tiled(PIXELS, memory="2MB").plan
    assert f"1 pass over {plan.tiles} tile" in capsys.readouterr().err


def test_dask_arrays_on_a_cluster_of_processes(tmp_path):
    weights = Layers()
    network = lambda x: {"gated": excited(weights, x), **unet(weights, x)}  # noqa: E731
    weights.network = tf.function(network, input_signature=[tf.TensorSpec(IMAGE)])
    tf.saved_model.save(weights, tmp_path, weights.network)
    model = vs.load(tmp_path, "(N, H?, W?, 3)\npreprocess Percentile(2, 98)")
    low, high = np.percentile(PIXELS, [2, 98], (0, 1))
    truth = weights.network(((PIXELS - low) / (high - low)).astype("f")[None])

    def unread(block):
        raise AssertionError("It is not lazy.")

    source = da.from_array(PIXELS, (70, 110, 3))
    model.tiled(source.map_blocks(unread, meta=source._meta), memory="8MB")
    lazy = model.tiled(source, memory="8MB")
    assert all(isinstance(each, da.Array) and each.npartitions >= 4 for each in lazy.values())
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    with cluster, Client(cluster):
        (found,) = da.compute(dict(lazy))
    for name in truth:
        assert_same(found[name], truth[name][0])


def test_a_live_model_reaches_a_worker_as_a_pickle():
    network = keras.Sequential([keras.Input(IMAGE[1:]), keras.layers.Conv2D(2, 3)])
    lazy = vs.load(network).tiled(da.from_array(PIXELS, (70, 110, 3)), memory="8MB")["output_0"]
    assert_same(cloudpickle.loads(cloudpickle.dumps(lazy)).compute(), network(PIXELS[None].astype("f"))[0])


ASSERTIONS = {
    "guarded": lambda y: tf.debugging.assert_less(y, 1.0),
    "with data": lambda y: tf.Assert(tf.reduce_max(y) < 1, [y]),
    "bare": lambda y: tf.raw_ops.Assert(condition=tf.reduce_max(y) < 1, data=["too bright"]),
    "under a name of its own": lambda y: tf.cond(
        holds := tf.reduce_max(y) < 1, tf.no_op, lambda: tf.raw_ops.Assert(condition=holds, data=[y]), "mine"
    ),
    "in a branch": lambda y: tf.cond(
        tf.shape(y)[1] > 9, lambda: tf.debugging.assert_less(y, 1.0), lambda: tf.debugging.assert_less(y, 0.0)
    ),
    "in a case": lambda y: tf.switch_case(
        tf.shape(y)[1] % 7,
        [lambda: tf.debugging.assert_less(y, 0.0), lambda: tf.debugging.assert_less(y, 1.0)],
    ),
}


@pytest.mark.parametrize("name", ASSERTIONS)
def test_what_a_model_asserts_of_its_data_is_checked(name, tmp_path):
    def network(weights, x):
        tf.debugging.assert_greater(tf.shape(x)[1], 2)
        ASSERTIONS[name](x * 0.5)
        return weights.conv(x, "first")

    (model, plain), x = loaded(network, IMAGE), noise(1, 300, 200, 3)
    lazy = model.tiled(da.from_array(x, (1, 150, 100, 3)), memory="4MB")["output_0"]
    for found in lazy.compute(), model.tiled(x, **SMALL)["output_0"]:
        assert_same(found, plain(x))
    x[0, 250, 150] = 3
    with pytest.raises(vs.ModelError, match=r"assertion .* does not hold"):
        model.tiled(x, tmp_path / "out.npy", **SMALL)
    assert not list(tmp_path.iterdir())
    with pytest.raises(vs.ModelError, match=r"assertion .* does not hold"):
        model.tiled(da.from_array(x, (1, 150, 100, 3)), memory="4MB")["output_0"][:, :9].compute()
