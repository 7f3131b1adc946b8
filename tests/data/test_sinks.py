import io
import resource
import signal
import tracemalloc

import numpy as np
import pytest
import tifffile
import zarr

from jupyter_varshape.data.decoder import Decoder
from jupyter_varshape.data.item import Item
from jupyter_varshape.data.sinks import open_sink
from jupyter_varshape.data.writing import encode_png, encode_tiff, tiff_options
from jupyter_varshape.errors import InputError

LOADERS = {"out.tif": tifffile.imread, "out.npy": np.load, "out.zarr": lambda path: zarr.open(path)[...]}


def values(shape, dtype="float32"):
    return (np.random.default_rng(0).random(shape) * 255).astype(dtype)


def strips(shape, axes, rows=37, columns=400):
    for left in range(0, shape[axes.index("W")], columns):
        for top in range(0, shape[axes.index("H")], rows):
            spans = {"H": slice(top, top + rows), "W": slice(left, left + columns)}
            yield tuple(spans.get(axis, slice(None)) for axis in axes)


@pytest.mark.parametrize("name", LOADERS)
@pytest.mark.parametrize(
    ("axes", "shape", "dtype"),
    [
        ("HW", (600, 700), "int64"),
        ("HWC", (600, 700, 1), "float32"),
        ("HWC", (60, 70, 3), "uint8"),
        ("CHW", (2, 60, 700), "float16"),
        ("DHWC", (3, 60, 70, 5), "uint16"),
        ("CDHW", (2, 3, 60, 70), "int8"),
        ("NHWC", (1, 60, 70, 2), "bool"),
    ],
)
def test_strips_down_bands_make_the_whole(tmp_path, name, axes, shape, dtype):
    truth = values(shape, dtype)
    with open_sink(tmp_path / name, shape, dtype, axes) as sink:
        for region in strips(shape, axes):
            sink[region] = truth[region]
        assert not (tmp_path / name).exists()
    np.testing.assert_array_equal(LOADERS[name](tmp_path / name), truth)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("name", LOADERS)
@pytest.mark.parametrize("failure", [KeyboardInterrupt, InputError, ValueError])
def test_a_failure_leaves_the_earlier_file(tmp_path, name, failure):
    path, earlier, later = tmp_path / name, values((8, 9)), values((600, 600))
    with open_sink(path, earlier.shape, "float32", "HW") as sink:
        sink[...] = earlier
    with pytest.raises(InputError, match="exists already"), open_sink(path, (8, 9), "float32", "HW"):
        pass
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    with pytest.raises(failure), open_sink(path, later.shape, "float32", "HW", overwrite=True) as sink:
        sink[:1] = later[:1]
        if failure is KeyboardInterrupt:
            raise failure
        if failure is InputError:  # as on a full disk
            resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
            try:
                sink[1:, :512] = later[1:, :512]
                sink[1:, 512:] = later[1:, 512:]
            finally:
                resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    signal.signal(signal.SIGXFSZ, handler)
    np.testing.assert_array_equal(LOADERS[name](path), earlier)
    assert list(tmp_path.iterdir()) == [path]
    with open_sink(path, later.shape, "float32", "HW", overwrite=True) as sink:
        sink[...] = later
    np.testing.assert_array_equal(LOADERS[name](path), later)


def test_a_folder_of_other_things_is_never_replaced(tmp_path):
    zarr.open_group(tmp_path / "all.zarr")
    (tmp_path / "photos.zarr").mkdir()
    for name in ("all.zarr", "photos.zarr"):
        with (
            pytest.raises(InputError, match="not replaced"),
            open_sink(tmp_path / name, (1,), "u1", overwrite=True),
        ):
            pass


def test_a_geotiffs_placement_is_carried_over(tmp_path):
    keys = (1, 1, 0, 2, 1024, 0, 1, 1, 1026, 34737, 7, 0)
    tags = [(33550, "d", 3, (0.5, 0.5, 0)), (33922, "d", 6, (0, 0, 0, 7e5, 5e6, 0)), (34735, "H", 12, keys)]
    tifffile.imwrite(
        tmp_path / "in.tif", values((20, 30), "uint8"), extratags=[*tags, (34737, "s", 0, "UTM 33|")]
    )
    with (
        Decoder().open(tmp_path / "in.tif") as source,
        open_sink(tmp_path / "out.tif", source.shape, source.dtype, source.axes, source.placement) as sink,
    ):
        sink[...] = source[...]
    with tifffile.TiffFile(tmp_path / "in.tif") as before, tifffile.TiffFile(tmp_path / "out.tif") as after:
        assert after.geotiff_metadata == before.geotiff_metadata and "ModelTiepoint" in after.geotiff_metadata


def test_four_gigabytes_make_a_bigtiff():
    assert [tiff_options((30_000, 30_000, c), "float32", "HWC")["bigtiff"] for c in (1, 2)] == [False, True]


@pytest.mark.parametrize("name", LOADERS)
def test_memory_follows_the_region_and_not_the_file(tmp_path, name):
    shape, tile = (8192, 2048), np.ones((256, 256), np.uint8)
    tifffile.imwrite(
        tmp_path / "in.tif",
        iter([tile] * 256),
        shape=shape,
        dtype="uint8",
        tile=tile.shape,
        compression="zlib",
    )
    with (
        Decoder(channels=1).open(tmp_path / "in.tif") as source,
        open_sink(tmp_path / name, source.shape, "uint8", "HWC") as sink,
    ):
        tracemalloc.start()
        for region in strips(source.shape, "HWC", 100, 1100):
            sink[region] = source[region]
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < np.prod(shape) / 4 and LOADERS[name](tmp_path / name).all()


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_encoded_results_read_back(channels, dtype):
    truth, decoder = values((9, 11, channels), dtype), Decoder(channels=channels, depth="native")
    for encoded in (encode_png(truth), encode_tiff(truth), encode_tiff(truth.transpose(2, 0, 1), "CHW")):
        np.testing.assert_array_equal(decoder.decode(Item(0, encoded)), truth)
    np.testing.assert_array_equal(tifffile.imread(io.BytesIO(encode_tiff(truth))), truth)


def test_what_a_format_cannot_hold_is_refused():
    with pytest.raises(InputError, match="not float32"):
        encode_png(values((4, 4)))
    with pytest.raises(InputError, match="axes end in"):
        encode_tiff(values((4, 4)), "TC")
