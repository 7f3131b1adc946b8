"""Files as instruments and tools write them, whole and by region, against the values that went in."""

import io

import numpy as np
import pytest
import soundfile
import soxr
import tifffile
import zarr
from PIL import Image

from jupyter_varshape.analysis.port import Port
from jupyter_varshape.data.decoder import Decoder
from jupyter_varshape.data.item import Item
from jupyter_varshape.errors import InputError
from jupyter_varshape.spec.parser import parse

RANDOM = np.random.default_rng(0)
RGB = RANDOM.integers(0, 2**16, (37, 50, 3), np.uint16)
BANDS = RANDOM.integers(-999, 999, (37, 50, 7), np.int16)
VOLUME = RANDOM.integers(0, 2**16, (6, 37, 50, 2), np.uint16)
GRAY, FLOATS = RGB[..., :1], RANDOM.normal(size=(37, 50, 1)).astype(np.float32)
TILED = {"tile": (16, 16), "compression": "zlib"}


def decoder(axes="HWC", channels=None, steps='Decode(depth="native")', dtype="float32", **options):
    port = Port(dtype, (1, *(channels if axis == "C" else None for axis in axes)), ("N", *axes))
    return Decoder.for_input(port, parse(f"preprocess {steps}").steps if steps else (), **options)


def tiff(values, **options):
    tifffile.imwrite(buffer := io.BytesIO(), values, **options)
    return buffer.getvalue()


def page_by_page(pages):
    with tifffile.TiffWriter(buffer := io.BytesIO()) as writer:
        for page in pages:
            writer.write(page)
    return buffer.getvalue()


def npy(values):
    np.save(buffer := io.BytesIO(), values)
    return buffer.getvalue()


def planes(values):
    return np.moveaxis(values, -1, -3)


def turned(orientation):
    return [(274, "H", 1, orientation, True)]


def assert_reads(decoder, source, truth, tolerance=0):
    item = Item(0, source)
    whole = decoder.decode(item)
    assert decoder.shape(item) == whole.shape == truth.shape and whole.dtype == truth.dtype
    np.testing.assert_allclose(whole, truth, rtol=0, atol=tolerance)
    with decoder.open(source) as lazy:
        assert (lazy.shape, lazy.dtype) == (truth.shape, truth.dtype)
        for _ in range(8):
            region = tuple(slice(*sorted(RANDOM.choice(length + 1, 2, False))) for length in truth.shape)
            np.testing.assert_array_equal(lazy[region], whole[region])
        np.testing.assert_array_equal(lazy[..., -1], whole[..., -1])


IMAGES = {
    "plain": (tiff(RGB), RGB),
    "big-endian BigTIFF": (tiff(RGB, byteorder=">", bigtiff=True), RGB),
    "tiled": (tiff(RGB, **TILED), RGB),
    "uncompressed tiles": (tiff(RGB, tile=(16, 32), byteorder=">"), RGB),
    "LZW strips": (tiff(RGB, rowsperstrip=5, compression="lzw", predictor=True), RGB),
    "planar": (tiff(planes(RGB), photometric="rgb", planarconfig="separate"), RGB),
    "planar tiles": (tiff(planes(RGB), photometric="rgb", planarconfig="separate", **TILED), RGB),
    "bands": (tiff(BANDS, photometric="minisblack", planarconfig="contig", **TILED), BANDS),
    "bands saved as an array": (tiff(BANDS), BANDS),
    "bands as pages": (tiff(planes(BANDS), metadata=None, compression="zstd"), BANDS),
    "pages written one by one": (page_by_page(planes(BANDS)), BANDS),
    "ImageJ channels": (tiff(planes(RGB), imagej=True, metadata={"axes": "CYX"}), RGB),
    "OME channels": (tiff(planes(BANDS), ome=True, metadata={"axes": "CYX"}, **TILED), BANDS),
    "floats": (tiff(FLOATS, compression="zlib", predictor=True, rowsperstrip=8), FLOATS),
    "0 is white": (tiff(~GRAY[..., 0], photometric="miniswhite"), GRAY),
    "on its side": (tiff(np.rot90(RGB), extratags=turned(6), **TILED), RGB),
    "mirrored on its side": (tiff(RGB[::-1, ::-1].swapaxes(0, 1), extratags=turned(7)), RGB),
    "PPM of 16 bits": (b"P6 50 37 65535\n" + RGB.astype(">u2").tobytes(), RGB),
    "PGM of 16 bits": (b"P5 50 37 65535\n" + GRAY.astype(">u2").tobytes(), GRAY),
    "PGM of 12 bits": (b"P5 50 37 4095\n" + (GRAY >> 4).astype(">u2").tobytes(), GRAY >> 4),
    "npy": (npy(BANDS), BANDS),
    "npy, channels first": (npy(planes(RGB).astype(">u2")), RGB),
    "npy in Fortran's order": (npy(np.asfortranarray(FLOATS[..., 0])), FLOATS),
}


@pytest.mark.parametrize("name", IMAGES)
def test_an_image_gives_its_stored_values(name):
    encoded, truth = IMAGES[name]
    assert_reads(decoder(channels=truth.shape[-1]), encoded, truth)


VOLUMES = {
    "ImageJ": (tiff(planes(VOLUME), imagej=True, metadata={"axes": "ZCYX"}), VOLUME),
    "ImageJ with one directory": (
        tiff(planes(VOLUME), imagej=True, truncate=True, metadata={"axes": "ZCYX"}),
        VOLUME,
    ),
    "OME": (tiff(np.moveaxis(VOLUME, -1, 0), ome=True, metadata={"axes": "CZYX"}, **TILED), VOLUME),
    "over time": (tiff(VOLUME[..., 0], imagej=True, metadata={"axes": "TYX"}), VOLUME[..., :1]),
    "bare pages": (tiff(VOLUME[..., 0], metadata=None, compression="zlib"), VOLUME[..., :1]),
    "saved as an array": (tiff(VOLUME, compression="zlib"), VOLUME),
    "tiled in depth": (tiff(VOLUME[..., 0], volumetric=True, tile=(4, 16, 16)), VOLUME[..., :1]),
}


@pytest.mark.parametrize("name", VOLUMES)
def test_a_stack_is_ordered_by_its_own_axes(name):
    encoded, truth = VOLUMES[name]
    assert_reads(decoder("DHWC", truth.shape[-1]), encoded, truth)
    assert_reads(decoder("CDHW", truth.shape[-1]), encoded, np.moveaxis(truth, -1, 0))


def test_zarr_stores_with_and_without_named_axes(tmp_path):
    zarr.create_array(tmp_path / "bare.zarr", data=BANDS, chunks=(8, 16, 7))
    zarr.create_array(tmp_path / "named.zarr", data=planes(BANDS), dimension_names=["band", "y", "x"])
    levels = [{"axes": [{"name": name} for name in "tczyx"], "datasets": [{"path": "0"}]}]
    group = zarr.open_group(tmp_path / "ome.zarr", zarr_format=2, attributes={"multiscales": levels})
    group.create_array("0", data=planes(BANDS)[None, :, None], chunks=(1, 1, 1, 16, 16))
    for name in ("bare.zarr", "named.zarr", "ome.zarr", "ome.zarr/0"):
        if name.endswith("0"):
            with pytest.raises(InputError, match=r"shape \(1, 7, 1, 37, 50\)"):
                decoder(channels=7).decode(Item(0, tmp_path / name))
        else:
            assert_reads(decoder(channels=7), tmp_path / name, BANDS)


@pytest.mark.parametrize(
    ("encoded", "axes", "channels", "cause"),
    [
        (VOLUMES["bare pages"][0], "HWC", 1, "6 pages of 37 x 50 pixels, but the model takes one image"),
        (VOLUMES["ImageJ"][0], "HWC", 2, "6 slices of 2 channels of 37 x 50"),
        (IMAGES["bands"][0], "HWC", 3, r"7 channels \(bands\), but the model takes 3"),
        (IMAGES["ImageJ channels"][0], "HWC", 1, r"3 channels \(bands\)"),
        (IMAGES["plain"][0], "DHWC", 1, "takes one volume"),
        (tiff(BANDS[:7]), "HWC", 7, "which axis has the channels"),
        (page_by_page([GRAY[..., 0], GRAY[:9, :, 0]]), "HWC", 1, "2 separate images"),
        (npy(np.array(["a"])), "HWC", 1, "not of numbers"),
    ],
    ids=range(8),
)
def test_more_or_less_than_the_model_takes_is_named(encoded, axes, channels, cause):
    with pytest.raises(InputError, match=cause):
        decoder(axes, channels).shape(Item(0, encoded))


@pytest.mark.parametrize("name", VOLUMES)
@pytest.mark.parametrize("share", [0.2, 0.5, 0.9])
def test_a_stack_that_was_cut_short_is_not_a_shorter_stack(name, share):
    encoded, truth = VOLUMES[name]
    with pytest.raises(InputError, match="cut short"):
        decoder("DHWC", truth.shape[-1]).decode(Item(0, encoded[: int(len(encoded) * share)]))


@pytest.mark.parametrize(
    ("steps", "dtype", "stored", "truth"),
    [
        ("Decode(depth=8)", "float32", GRAY, GRAY / np.float32(257)),
        ("Resize(9, 9) -> ToTensor()", "float32", GRAY, GRAY / np.float32(257)),
        ("ToTensor()", "float32", BANDS[..., :1], (BANDS[..., :1] + np.float32(2**15)) / 257),
        ("Percentile(1, 99)", "float32", GRAY, GRAY),
        ("", "uint16", GRAY, GRAY),
        ("", "float32", FLOATS, FLOATS),
    ],
)
def test_what_settles_the_depth_does_so_for_files_and_arrays_alike(steps, dtype, stored, truth):
    settled = decoder(channels=1, steps=steps, dtype=dtype)
    assert_reads(settled, tiff(stored), truth)
    assert_reads(settled, npy(stored), truth)
    np.testing.assert_array_equal(settled.decode(Item(0, stored)), truth)


def test_the_full_range_of_twelve_bits_is_4095():
    encoded = tiff(np.array([[0, 4095]], np.uint16), bitspersample=12)
    assert decoder(channels=1, steps="Decode(depth=8)").decode(Item(0, encoded)).max() == pytest.approx(
        255, abs=1e-4
    )


def test_a_fourth_sample_is_alpha_only_if_the_file_says_so():
    ink = np.array([[[0, 0, 0, 0], [50, 50, 50, 100], [9, 9, 9, 255]]], np.uint8)
    straight, premultiplied, band = (
        Item(0, tiff(ink, photometric="rgb", extrasamples=[kind]))
        for kind in ("unassalpha", "assocalpha", "unspecified")
    )
    assert decoder(channels=3).decode(straight)[0, :, 0].tolist() == [255, 175, 9]
    assert decoder(channels=1).decode(premultiplied)[0, :, 0].tolist() == [255, 205, 9]
    assert decoder(channels=4).decode(premultiplied)[0, 1].tolist() == [128, 128, 128, 100]
    np.testing.assert_array_equal(decoder(channels=4).decode(band), ink)
    with pytest.raises(InputError, match="4 channels"):
        decoder(channels=3).decode(band)


def test_a_pil_image_keeps_its_depth():
    assert_reads(decoder(channels=1), Image.fromarray(GRAY[..., 0]), GRAY)


def test_strips_down_a_band_decode_each_tile_once():
    class Counting:
        shape, dtype, chunks, reads = (64, 64, 1), np.dtype("uint8"), (16, 16, 1), 0

        def __getitem__(self, box):
            self.reads += 1
            return np.zeros(self.shape, self.dtype)[box]

    with decoder(channels=1).open(array := Counting()) as lazy:
        for row in range(0, 64, 3):
            lazy[max(row - 1, 0) : row + 4, 5:30]
    assert array.reads == 4 * 2


def test_the_limit_counts_slices_and_bands_but_leaves_regions_free():
    limited = decoder("DHWC", 2, max_pixels=37 * 50)
    with pytest.raises(InputError, match="6 x 37 x 50, past the limit"):
        limited.decode(Item(0, VOLUMES["OME"][0]))
    with pytest.raises(InputError, match="with 7 channels, past the limit"):
        decoder(max_pixels=37 * 50).shape(Item(0, IMAGES["bands"][0]))
    with limited.open(VOLUMES["OME"][0]) as lazy:
        np.testing.assert_array_equal(lazy[2:4], VOLUME[2:4])


def recording(format, rate, channels, frames=300_001):
    tones = np.sin(np.arange(frames)[:, None] * np.linspace(0.05, 0.11, channels)) / 2
    with soundfile.SoundFile(buffer := io.BytesIO(), "w", rate, channels, format=format) as sound:
        for part in np.array_split(tones, 10):
            sound.write(part)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("format", "own_rate", "rate"),
    [
        ("WAV", 16000, 16000),
        ("WAV", 8000, 22050),
        ("FLAC", 44100, 16000),
        ("OGG", 48000, 16001),
        ("MP3", 44100, 22050),
    ],
)
def test_a_recording_is_mixed_and_resampled_as_in_one_go(tmp_path, format, own_rate, rate):
    encoded, steps = recording(format, own_rate, 2), f"DecodeAudio(rate={rate})"
    stereo, _ = soundfile.read(io.BytesIO(encoded), dtype="float32")
    truth = stereo if rate == own_rate else soxr.resample(stereo, own_rate, rate)
    assert_reads(decoder("T", steps=steps), encoded, truth.mean(axis=1), 2e-6)
    (tmp_path / "clip").write_bytes(encoded)
    assert_reads(decoder("CT", 2, steps), tmp_path / "clip", truth.T, 2e-6)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"axes": "T", "steps": ""}, r"DecodeAudio\(rate=16000\)"),
        ({"axes": "TC", "channels": 6, "steps": "DecodeAudio()"}, "2 channels, but the model takes 6"),
        ({"axes": "T", "steps": "DecodeAudio()", "max_pixels": 99}, "past the limit"),
        ({}, "is a recording"),
    ],
)
def test_a_recording_that_does_not_suit_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        decoder(**options).decode(Item(0, recording("WAV", 8000, 2, 100)))


@pytest.mark.parametrize("format", ["WAV", "AIFF", "FLAC", "MP3", "OGG"])
def test_a_recording_that_was_cut_short_is_not_a_shorter_one(format):
    encoded = recording(format, 8000, 1, 50_000)
    with pytest.raises(InputError, match="cut short"):
        decoder("T", steps="DecodeAudio()").decode(Item(0, encoded[: len(encoded) // 2]))


def test_an_ogg_file_is_one_whole_recording():
    audio, ogg = decoder("T", steps="DecodeAudio()"), recording("OGG", 8000, 1)
    assert audio.shape(Item(0, ogg + b"TAG" + bytes(125))) == (300_001,)
    for end in -1, ogg.rindex(b"OggS"), len(ogg) * 3 // 4:
        with pytest.raises(InputError, match="cut short"):
            audio.shape(Item(0, ogg[:end]))
    with pytest.raises(InputError, match="several recordings"):
        audio.shape(Item(0, ogg + recording("OGG", 8000, 1, 9000)))


@pytest.mark.parametrize("metadata", [None, {}])
def test_a_page_of_half_the_size_is_a_pyramids_level_only_if_marked(metadata):
    def written(first, second):
        with tifffile.TiffWriter(buffer := io.BytesIO()) as writer:
            writer.write(np.ones((128, 96), np.uint8), metadata=metadata, **first)
            writer.write(np.zeros((64, 48), np.uint8), metadata=metadata, **second)
        return Item(0, buffer.getvalue())

    for marked in written({}, {"subfiletype": 1}), written({"subifds": 1}, {"subfiletype": 1}):
        assert decoder(channels=1).shape(marked) == (128, 96, 1)
    with pytest.raises(InputError, match="2 separate images"):
        decoder(channels=1).shape(written({}, {}))


def test_a_recording_that_does_not_state_its_length_is_whole_or_refused():
    audio, wav, mp3 = (
        decoder("T", steps="DecodeAudio()"),
        recording("WAV", 8000, 1),
        recording("MP3", 44100, 1),
    )
    piped = wav[:40] + b"\xff" * 4 + wav[44:]
    assert audio.shape(Item(0, piped)) == audio.shape(Item(0, mp3 + b"TAG" + bytes(125))) == (300_001,)
    with pytest.raises(InputError, match="does not state its length"):
        audio.shape(Item(0, mp3.replace(b"Xing", bytes(4))))
    with soundfile.SoundFile(
        buffer := io.BytesIO(), "w", 44100, 1, format="MP3", bitrate_mode="CONSTANT", compression_level=0.5
    ) as sound:
        sound.write(np.zeros(300_001))
    assert len(audio.decode(Item(0, buffer.getvalue().replace(b"Info", bytes(4))))) >= 300_001


def test_sizes_that_a_tiff_claims_out_of_sight_are_refused():
    jpeg = tiff(np.zeros((16, 16, 3), np.uint8), compression="jpeg")
    at = jpeg.index(b"\xff\xc0") + 5
    with pytest.raises(InputError, match="larger than the file says"):
        decoder().decode(Item(0, jpeg[:at] + b"\x10\0\x10\0" + jpeg[at + 4 :]))
    description = '<OME><Image><Pixels SizeX="50" SizeY="37" SizeZ="30000000"/></Image></OME>'
    with pytest.raises(InputError, match=r"pages\. Save it in parts"):
        decoder().shape(Item(0, tiff(RGB, description=description, metadata=None)))


def test_a_circle_of_pages_is_damage():
    encoded = bytearray(tiff(np.zeros((150, 5, 5), np.uint8), metadata=None))
    with tifffile.TiffFile(io.BytesIO(encoded)) as file:
        last = file.pages.next_page_offset
    encoded[last : last + 4] = encoded[4:8]
    with pytest.raises(InputError, match="damaged"):
        decoder("DHWC", 1).shape(Item(0, bytes(encoded)))
