"""What users stored with a release opens whole: the files here, and those in ../shared if it is there."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from pictures import picture
from PIL import Image
from zoo import assert_close, padded, signature_of

import jupyter_varshape as vs

OWN = Path(__file__).parent / "849f2a7"
SPEC = "(N, C, H?, W?)"


@pytest.fixture(params=["own", "shared"])
def release(request):
    """Its folder, the source model, and the multiple that this accepts."""
    if request.param == "own":
        return OWN, OWN / "source", 4
    shared = request.getfixturevalue("shared")
    return shared / "released/849f2a7", shared / "cases/unet_concat", 8


def truth(source, pixels):
    (output,) = signature_of(source)(pixels[None].astype(np.float32)).values()
    return output[0].transpose(2, 0, 1)


def only(outputs):
    (output,) = outputs.values()
    return output


def test_exports_load_with_their_sizes_and_values(release):
    folder, source, multiple = release
    strict, padding = vs.load(folder / "strict"), vs.load(folder / "padded")
    sizes = range(1, 34)
    assert [size for size in sizes if strict.accepts(H=size, W=16)] == list(range(multiple, 34, multiple))
    assert all(padding.accepts(H=size, W=13) for size in sizes)
    whole, odd = picture(16, 24), picture(15, 22)
    assert_close(only(strict(whole.transpose(2, 0, 1)[None]))[0], truth(source, whole))
    found = only(padding(odd.transpose(2, 0, 1)[None]))[0]
    assert_close(found, truth(source, padded(odd, 16, 24))[:, :15, :22])


def test_an_export_with_steps_loads():
    pixels = picture(7, 10)
    outputs = vs.load(OWN / "preprocessing")({"image": pixels[None], "image_size": np.int32([[7, 10]])})
    assert_close(outputs["mask"][0], truth(OWN / "source", padded(pixels / 255, 8, 12))[:, :7, :10])


def test_an_export_can_be_replaced(release, tmp_path):
    folder, source, _ = release
    old = shutil.copytree(folder / "strict", tmp_path / "1", copy_function=shutil.copyfile)
    vs.load(source, SPEC).export(writable(old), overwrite=True, on_mismatch="pad")
    assert vs.load(old).accepts(H=13, W=13)


def writable(folder):
    for path in folder, *folder.rglob("*"):
        path.chmod(0o700)
    return folder


@pytest.mark.parametrize("option", ["resume", "overwrite"])
def test_results_are_continued_or_replaced(release, tmp_path, option):
    folder, source, _ = release
    out, photos = writable(shutil.copytree(folder / "results", tmp_path / "out")), tmp_path / "photos"
    photos.mkdir()
    names, pixels = ["a.png", "b.png", "broken.png", "c.png"], picture(8, 16)
    for name in names:
        Image.fromarray(pixels).save(photos / name)
    summary = vs.load(source, SPEC).run(photos).save(out, **{option: True})
    lines = [json.loads(line) for line in (out / "results.jsonl").read_text().splitlines()]
    assert [(line["key"], line["error"]) for line in lines] == [(name, None) for name in names]
    kept = 2 if option == "resume" else 0
    assert summary.saved_before == kept
    for line in lines[:kept]:
        assert (out / line["file"]).read_bytes() == (folder / "results" / line["file"]).read_bytes()
    for line in lines[kept:]:
        assert_close(only(np.load(out / line["file"])), truth(source, pixels))


@pytest.mark.parametrize(
    ("cell", "accepted"),
    [
        ("image: [N, H?, W?, 3]  # a comment", [4, 8, 12, 16]),
        ("(None, H? = 8.., -1, C)", [8, 12, 16]),
        ("(N, C, H? = ..12, ?); where H % 8 == 0", [8]),
        ("(1, H?, 2*H, ...)\nwhere 4 < H <= 12,\n  H != 8", [12]),
        ("(N, C, H?, W?)\n-> mask: (N, K, H, W)", [4, 8, 12, 16]),
        (
            "(N, H?, W?, C)\npreprocess Decode() ->\n  Resize(shorter=8) -> CenterCrop(8, 8) -> ToTensor()",
            [4, 8, 12, 16],
        ),
    ],
)
def test_spec_cells_mean_what_they_meant(cell, accepted):
    model = vs.load(OWN / "source", cell)
    assert [size for size in range(1, 17) if size in model.sizes("H")] == accepted
