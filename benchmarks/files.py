"""Reading each format, against its library's own time, and a large TIFF copied by region.

python -m benchmarks.files [--side 30000]
"""

import argparse
import resource
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from time import perf_counter, process_time
from typing import Any

import imagecodecs
import numpy as np
import soundfile
import soxr
import tifffile
import zarr
from PIL import Image

from jupyter_varshape.data.decoder import Decoder
from jupyter_varshape.data.item import Item
from jupyter_varshape.data.sinks import open_sink
from jupyter_varshape.spec.steps import DecodeAudio

ROUNDS = 9
TILE = 512


def cases(folder: Path) -> Iterator[tuple[Path, Decoder, Callable[[Path], Any]]]:
    """A file, how we read it, and how its library gives the same values."""
    random = np.random.default_rng(0)
    smooth = Image.fromarray(random.integers(0, 240, (40, 60, 3), np.uint8)).resize((1920, 1080))
    photo = np.asarray(smooth) + random.integers(0, 8, (1080, 1920, 3), np.uint8)
    deep, color, gray = (
        photo * np.uint16(16),
        Decoder(channels=3, depth="native"),
        Decoder(channels=1, depth="native"),
    )

    for name in ("photo.jpg", "photo.png", "photo.webp", "photo.bmp"):
        Image.fromarray(photo).save(folder / name)
        yield folder / name, color, lambda path: np.asarray(Image.open(path))
    Image.fromarray(photo).save(path := folder / "as_grey.jpg")
    yield path, gray, lambda path: np.asarray(Image.open(path).convert("L"))
    Image.fromarray(photo[..., 0]).save(path := folder / "grey_as_rgb.jpg")
    yield path, color, lambda path: np.asarray(Image.open(path).convert("RGB"))
    Image.fromarray(photo).save(path := folder / "palette.gif")
    yield path, color, lambda path: np.asarray(Image.open(path).convert("RGB"))
    Image.fromarray(np.dstack([photo, photo[..., 0]])).save(path := folder / "alpha.png")
    yield path, color, on_white
    (path := folder / "16_bits.png").write_bytes(imagecodecs.png_encode(deep))
    yield path, color, lambda path: imagecodecs.png_decode(path.read_bytes())

    tiffs = {"plain": {}, "lzw": {"compression": "lzw"}, "tiled": {"compression": "zlib", "tile": (256, 256)}}
    for name, options in tiffs.items():
        tifffile.imwrite(path := folder / f"{name}.tif", deep, **options)
        yield path, color, tifffile.imread
    stack = deep.reshape(-1, 2, 135, 240)
    tifffile.imwrite(path := folder / "imagej_stack.tif", stack, imagej=True, metadata={"axes": "ZCYX"})
    yield path, Decoder("DHWC", 2, depth="native"), lambda path: tifffile.imread(path).transpose(0, 2, 3, 1)
    tifffile.imwrite(
        path := folder / "ome_stack.tif", stack, ome=True, compression="zlib", metadata={"axes": "ZCYX"}
    )
    yield path, Decoder("DHWC", 2, depth="native"), lambda path: tifffile.imread(path).transpose(0, 2, 3, 1)
    np.save(path := folder / "floats.npy", photo.astype(np.float32))
    yield path, color, np.load
    zarr.create_array(path := folder / "chunks.zarr", data=deep, chunks=(512, 512, 3))
    yield path, color, lambda path: zarr.open(path, mode="r")[...]

    sound = np.sin(np.arange(30 * 44100) / 20) / 2 + random.normal(0, 0.01, 30 * 44100)
    for extension in ("wav", "flac", "ogg", "mp3"):
        with soundfile.SoundFile(path := folder / f"resampled.{extension}", "w", 44100, 1) as file:
            for part in np.array_split(sound, 30):
                file.write(part)
        yield (
            path,
            Decoder("T", 1, audio=DecodeAudio(16000)),
            lambda path: soxr.resample(*soundfile.read(path, dtype="float32"), 16000),
        )
    soundfile.write(path := folder / "plain.wav", sound, 44100)
    yield path, Decoder("T", 1, audio=DecodeAudio()), lambda path: soundfile.read(path, dtype="float32")[0]


def on_white(path: Path) -> Any:
    image = Image.open(path)
    return np.asarray(Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB"))


def milliseconds(read: Callable[[Any], Any], argument: Any) -> float:
    """Of the processor's time, on all threads."""
    start = process_time()
    read(argument)
    return 1000 * (process_time() - start)


def compare_formats(folder: Path) -> None:
    print(f"{'file':20}{'ours, ms':>10}{'library':>10}{'ratio':>8}")
    for path, decoder, library in cases(folder):
        item = Item(0, path)
        np.testing.assert_allclose(decoder.decode(item).squeeze(), library(path), atol=1e-5)
        pairs = [(milliseconds(decoder.decode, item), milliseconds(library, path)) for _ in range(ROUNDS)]
        ours, theirs = map(median, zip(*pairs, strict=True))
        print(f"{path.name:20}{ours:10.1f}{theirs:10.1f}{ours / theirs:8.2f}")


def copy_by_region(folder: Path, side: int) -> None:
    """In strips of 32 rows, down bands of 5,000 columns. It runs first, so that the peak is its own."""
    tile = np.add.outer(np.arange(TILE), 3 * np.arange(TILE)).astype(np.uint8)
    tiles = iter([imagecodecs.zlib_encode(tile)] * (-(-side // TILE)) ** 2)
    options = {"shape": (side, side), "dtype": "uint8", "tile": tile.shape, "compression": "zlib"}
    tifffile.imwrite(folder / "large.tif", tiles, **options)
    for name in ("copy.tif", "copy.zarr"):
        start = perf_counter()
        with (
            Decoder(channels=1).open(folder / "large.tif") as source,
            open_sink(folder / name, source.shape, source.dtype, source.axes) as sink,
        ):
            for left in range(0, side, 5000):
                for top in range(0, side, 32):
                    region = np.s_[top : top + 32, left : left + 5000]
                    sink[region] = source[region]
        seconds, peak = perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        with Decoder(channels=1).open(folder / name) as copy:
            rows, columns = np.arange(side)[-600:] % TILE, np.arange(side) % TILE
            np.testing.assert_array_equal(copy[-600:, :, 0], tile[rows][:, columns])
        print(f"{side:,} x {side:,} to {name}: {seconds:.1f} s, and the process has peaked at {peak:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=30_000, help="of the large TIFF; 0 leaves it out")
    with tempfile.TemporaryDirectory() as temporary:
        if side := parser.parse_args().side:
            copy_by_region(Path(temporary), side)
        compare_formats(Path(temporary))
