import json
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from pictures import picture
from zoo import OPEN, assert_close, padded, resized, signature_of

import jupyter_varshape as vs

FIRST = "(N, C, H?, W?)"
TEXT = "ids: (N, T?)\nmask: (N, T?)"
ALONE = """
import json, sys
sys.modules["jupyter_varshape"] = sys.modules["keras"] = None
import tensorflow as tf
signature = tf.saved_model.load(sys.argv[1]).signatures["serving_default"]
print(json.dumps(signature(words=tf.constant([["b", "zzz", "a"]]))["scores"].numpy().tolist()))
"""


def exported(model, folder, **options):
    model.export(folder / "export", **options)
    return signature_of(folder / "export")


def test_a_fixed_model_comes_out_open_and_in_the_declared_layout(zoo, tmp_path):
    run = exported(zoo.load("fixed", "(N?, C, H?, W?)"), tmp_path)
    images = np.stack([picture(24, 40, seed) for seed in range(3)])
    assert_close(
        run(images.transpose(0, 3, 1, 2))["mask"], zoo.truth("unet")(images)["mask"].transpose(0, 3, 1, 2)
    )
    loaded = tf.saved_model.load(tmp_path / "export")
    assert loaded.signatures["serving_default"].inputs[0].shape.as_list() == [None, 3, None, None]
    assert len(loaded.signatures["serving_default"].variables) == 7
    assert loaded(tf.zeros([1, 3, 8, 8]))["mask"].shape == (1, 2, 8, 8)


@pytest.mark.parametrize(
    ("name", "spec", "shape", "cause"),
    [
        ("unet", OPEN, (1, 20, 16, 3), r"\[image\] \[1 20 16 3\].*multiples of 8"),
        ("unet", f"{OPEN}\nwhere H <= 16", (1, 24, 16, 3), "H <= 16"),
        ("classifier", OPEN, (1, 4, 9, 3), "suspect"),
        ("flattening", OPEN, (1, 16, 16, 3), "12"),
        ("fixed", "", (1, 32, 32, 3), r"\[1,32,32,3\].*\[1,16,16,3\]"),
        ("gray", OPEN, (1, 8, 8, 2), "does not fit"),
        ("unet", OPEN, (8, 8, 3), "does not fit"),
        ("unet", OPEN, (1, 0, 8, 3), r"\[1 0 8 3\]"),
    ],
)
def test_a_bad_size_is_rejected_in_the_graph(zoo, tmp_path, name, spec, shape, cause):
    with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
        exported(zoo.load(name, spec), tmp_path)(np.zeros(shape))


def test_padding_and_cropping_are_in_the_graph(zoo, tmp_path):
    run, image = exported(zoo.load("scales"), tmp_path, on_mismatch="pad", pad_mode="edge"), picture(18, 27)
    truth, found = zoo.alone("scales", padded(image, 24, 32, mode="edge")), run(image[None])
    for name, (height, width) in {"strided": (5, 7), "enlarged": (36, 54), "shrunken": (14, 23)}.items():
        assert_close(found[name][0], truth[name][:height, :width])


def test_resizing_and_restoring_are_in_the_graph(zoo, tmp_path):
    run = exported(zoo.load("unet", f"{OPEN}\nwhere W <= 32"), tmp_path, on_mismatch="resize", restore=True)
    for size, fed in [((19, 30), (16, 32)), ((64, 128), (16, 32)), ((8, 24), (8, 24))]:
        truth = zoo.alone("unet", resized(picture(*size), *fed))["mask"]
        assert_close(run(picture(*size)[None])["mask"][0], resized(truth, *size))


def test_several_inputs_are_padded_together_and_must_agree(zoo, tmp_path):
    run, ids = exported(zoo.load("text", TEXT), tmp_path, on_mismatch="pad"), np.arange(12).reshape(2, 6)
    truth = zoo.truth("text")(ids=np.pad(ids, [(0, 0), (0, 2)]), mask=[[1] * 6 + [0] * 2] * 2)
    assert_close(run(ids=ids, mask=np.ones((2, 6)))["tokens"], truth["tokens"][:, :6])
    with pytest.raises(tf.errors.InvalidArgumentError, match="does not fit mask"):
        run(ids=ids, mask=np.ones((2, 7)))
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"\[ids\] \[1 33\]"):
        run(ids=np.zeros((1, 33), int), mask=np.ones((1, 33)))


def test_state_goes_on_changing(zoo, tmp_path):
    run = exported(zoo.load("counter"), tmp_path)
    first, second = (run(np.zeros((1, 2, 2, 3)))["sum"] for _ in range(2))
    np.testing.assert_allclose(second - first, 100, atol=1e-3)


class Scorer(tf.Module):
    """A table from a file, a table that is filled later, a variable, and a file that is read at each call."""

    def __init__(self, folder):
        (folder / "words.txt").write_text("a\nb\n")
        (folder / "bonus.txt").write_text("1000")
        whole, number = tf.lookup.TextFileIndex.WHOLE_LINE, tf.lookup.TextFileIndex.LINE_NUMBER
        words = tf.lookup.TextFileInitializer(str(folder / "words.txt"), tf.string, whole, tf.int64, number)
        self.ids = tf.lookup.StaticHashTable(words, 2)
        self.extras = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0)
        self.extras.insert(["a"], [0.5])
        self.scores, self.bonus = tf.Variable([1.0, 2.0, 3.0]), tf.saved_model.Asset(folder / "bonus.txt")

    @tf.function(input_signature=[tf.TensorSpec([None, None], tf.string, "words")], autograph=False)
    def __call__(self, words):
        bonus = tf.strings.to_number(tf.io.read_file(self.bonus))
        return {"scores": tf.gather(self.scores, self.ids[words]) + self.extras.lookup(words) + bonus}


@pytest.mark.parametrize("is_live", [False, True])
def test_variables_assets_and_tables_are_whole_with_tensorflow_alone(tmp_path, is_live):
    (source := tmp_path / "source").mkdir()
    scorer = Scorer(source)
    tf.saved_model.save(scorer, source / "saved", signatures=scorer.__call__)
    vs.load(scorer if is_live else source / "saved", "(N, T?)").export(tmp_path / "export")
    for file in list(source.rglob("*.*")):
        file.unlink()
    (tmp_path / "export").rename(tmp_path / "moved")
    done = subprocess.run([sys.executable, "-c", ALONE, tmp_path / "moved"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [[1002, 1003, 1001.5]]


def test_an_export_loads_again_with_its_sizes_and_exports_again(zoo, tmp_path):
    zoo.load("fixed", "(N?, C, H?, W?)\nwhere H <= 32").export(tmp_path / "first")
    again, image = vs.load(tmp_path / "first", FIRST), picture(24, 40)
    truth = zoo.alone("unet", image)["mask"].transpose(2, 0, 1)
    assert list(again.sizes("H")) == [8, 16, 24, 32]
    assert_close(again(image.transpose(2, 0, 1))["mask"], truth)
    assert_close(exported(again, tmp_path)(image.transpose(2, 0, 1)[None])["mask"][0], truth)


@pytest.mark.parametrize(("on_mismatch", "statuses"), [("pad", {"ok"}), ("resize", {"ok", "unknown"})])
def test_an_export_that_fits_its_input_loads_again(zoo, tmp_path, on_mismatch, statuses):
    run = exported(zoo.load("unet", f"{OPEN}\nwhere H <= 32"), tmp_path, on_mismatch=on_mismatch)
    again = vs.load(tmp_path / "export", OPEN)
    for size in [(13, 22), (3, 8), (32, 9), (33, 9)]:
        try:
            truth = run(picture(*size)[None])["mask"]
        except tf.errors.InvalidArgumentError:
            assert again.check(H=size[0], W=size[1]).status == "fails"
        else:
            assert again.check(H=size[0], W=size[1]).status in statuses
            assert_close(again(picture(*size)[None])["mask"], truth)
