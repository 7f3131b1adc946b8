import numpy as np
import pytest
import soundfile
import tensorflow as tf
from pictures import encode, picture, save_all
from PIL import Image

from jupyter_varshape.analysis.port import Port
from jupyter_varshape.data.decoder import Decoder
from jupyter_varshape.data.layout import ArrayLayout
from jupyter_varshape.data.sample_sources import read_samples
from jupyter_varshape.data.sources import read_images
from jupyter_varshape.errors import InputError
from jupyter_varshape.paths import locate
from jupyter_varshape.spec.steps import DecodeAudio

NAMES = ["cats/a b.JPG", "cats/café.png", "dogs/1.Jpeg"]


@pytest.fixture
def pixels(tmp_path):
    pixels = save_all(tmp_path, dict(zip(NAMES, [(8, 9), (10, 7), (6, 6)], strict=True)))
    for clutter in [".DS_Store", "cats/._a b.JPG", "Thumbs.db", "notes.txt", ".ipynb_checkpoints/a.png"]:
        (tmp_path / clutter).parent.mkdir(exist_ok=True)
        (tmp_path / clutter).write_text("clutter")
    return list(pixels.values())


def assert_gives(items, pixels):
    for item, truth in zip(items, pixels, strict=True):
        np.testing.assert_array_equal(Decoder().decode(item), truth)


@pytest.mark.parametrize("pattern", ["", "*/*", "**/*.*"])
def test_a_folder_or_glob_gives_its_visible_images_in_order(tmp_path, pixels, pattern):
    items = list(read_images(str(tmp_path / pattern)))
    assert [(item.key, item.label) for item in items] == [(name, name[:4]) for name in NAMES]
    assert_gives(items, pixels)


def test_brackets_in_a_folders_name_are_no_pattern(tmp_path):
    save_all(tmp_path / "set [1]", {"a.png": (4, 4)})
    assert len(list(read_images(tmp_path / "set [1]"))) == 1
    assert len(list(read_images(tmp_path / "set [1]" / "*.png"))) == 1


def test_a_link_in_a_circle_is_followed_once(tmp_path, pixels):
    (tmp_path / "cats" / "back").symlink_to(tmp_path)
    assert_gives(read_images(tmp_path), pixels)


@pytest.mark.parametrize(
    "text",
    [
        "{} 0\n{} 0\n{} 1\n",
        "\ufeff{} 0\r\n{} 0\r\n\r\n{} 1",
        "{} 0\r{} 0\r{} 1\r",
        "\n{}\t0\n  {}   0  \n# a comment\n{}\t1\t\n\n",
        "Validation set\n\npath,label,note\n{},0,checked\n{},0,\n{},1,blurred\n",
        "path,label\n{},0\n{}, 0\n{},1\n,\n",
        '"path";"label"\n"{}";"0"\n"{}";"0"\n"{}";"1"\n',
    ],
)
def test_list_files_as_people_save_them(tmp_path, pixels, text):
    (tmp_path / "lists").mkdir()
    (tmp_path / "lists/val.TXT").write_bytes(text.format(*NAMES).encode())
    items = list(read_images(tmp_path / "lists/val.TXT", root=tmp_path))
    assert [(item.key, item.label) for item in items] == list(zip(NAMES, [0, 0, 1], strict=True))
    assert_gives(items, pixels)


def test_a_bad_line_is_that_items_error(tmp_path, pixels):
    (tmp_path / "val.txt").write_text("gone.jpg 0\ncats\\a b.JPG tabby cat\nnonsense\ndogs/1.Jpeg 1 0.5\n")
    gone, windows, nonsense, several = read_images(tmp_path / "val.txt")
    assert "Line 1" in gone.error and "root=" in gone.error and "Line 3" in nonsense.error
    assert (windows.error, windows.label, several.label) == (None, "tabby cat", (1, 0.5))


def test_an_accent_may_be_spelled_as_macos_does(tmp_path, pixels):
    (tmp_path / "val.txt").write_text("cats/cafe\u0301.png 0", encoding="utf-8")
    assert_gives(read_images(tmp_path / "val.txt"), [pixels[1]])


def test_a_list_in_another_encoding_is_refused(tmp_path):
    (tmp_path / "val.txt").write_text("café.png 0", encoding="utf-16")
    with pytest.raises(InputError, match="Save it as UTF-8"):
        read_images(tmp_path / "val.txt")


@pytest.mark.parametrize(
    ("name", "cause"), [("gone", "no file or folder"), ("", "no images"), ("*.x", "no images")]
)
def test_a_source_without_images_is_refused_at_once(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        read_images(tmp_path / name)


def test_tfrecords_give_images_names_and_labels_up_to_any_damage(tmp_path, pixels):
    path = tmp_path / "train-00000-of-00001"
    with tf.io.TFRecordWriter(str(path)) as writer:
        for label, image in enumerate(pixels):
            example = tf.train.Example()
            example.features.feature["image/encoded"].bytes_list.value.append(encode(image))
            example.features.feature["image/filename"].bytes_list.value.append(NAMES[label].encode())
            example.features.feature["label"].int64_list.value.append(label)
            writer.write(example.SerializeToString())
    items = list(read_images([path]))
    assert [(item.key, item.label) for item in items] == list(zip(NAMES, range(3), strict=True))
    assert_gives(items, pixels)
    path.write_bytes(path.read_bytes()[:-20])
    assert [bool(item.error) for item in read_images(path)] == [False, False, True]


def test_images_in_memory(tmp_path, pixels):
    paths, encoded = [str(tmp_path / name) for name in NAMES], [encode(image) for image in pixels]
    sources = [
        paths,
        encoded,
        pixels,
        tuple(pixels),
        map(Image.fromarray, pixels),
        (image[None] for image in pixels),
        [image.transpose(2, 0, 1) for image in pixels],
        [image.tolist() for image in pixels],
        np.array(paths),
        tf.constant(encoded),
        tf.ragged.stack(pixels),
        tf.data.Dataset.from_tensor_slices(paths),
        tf.data.Dataset.from_tensor_slices((encoded, [1, 2, 3])).batch(2),
        tf.data.Dataset.from_tensor_slices(encoded).map(tf.io.decode_png),
    ]
    for source in sources:
        assert_gives(read_images(source), pixels)


def test_a_generator_may_reuse_its_buffer():
    def frames():
        buffer = np.zeros((5, 6, 3))
        for value in range(3):
            buffer[:] = value
            yield buffer

    assert [item.data.max() for item in list(read_images(frames()))] == [0, 1, 2]


@pytest.mark.parametrize(
    ("shape", "layout", "count", "each"),
    [
        ((10, 28, 28), None, 10, (28, 28, 1)),
        ((28, 20), None, 1, (28, 20, 1)),
        ((28, 20, 3), None, 1, (28, 20, 3)),
        ((5, 3, 8, 9), None, 5, (8, 9, 3)),
        ((3, 28, 20), "NHW", 3, (28, 20, 1)),
        ((3, 28, 20), "NCHW", 1, (28, 20, 3)),
    ],
)
def test_layouts_of_arrays(shape, layout, count, each):
    assert [item.data.shape for item in read_images(np.zeros(shape), layout=ArrayLayout(layout))] == [
        each
    ] * count


@pytest.mark.parametrize("shape", [(3, 28, 28), (2, 3, 8, 3), (2, 8, 8, 8)])
def test_an_ambiguous_array_asks_for_its_layout(shape):
    with pytest.raises(InputError, match="source_layout="):
        read_images(np.zeros(shape))


def test_one_bad_element_leaves_the_rest():
    items = list(read_images([picture(), None, {"a": 1}, [[1], [1, 2]], picture()]))
    assert [bool(item.error) for item in items] == [False, True, True, True, False]


def test_a_folders_other_files_are_counted(tmp_path, pixels):
    np.save(tmp_path / "labels.npy", [0, 0, 1])
    assert read_images(tmp_path).passed_over == ("Thumbs.db", "labels.npy", "notes.txt")


@pytest.mark.parametrize("source", ["cats", "cats/*", ["cats/a b.JPG", "cats/café.png"], "list.txt"])
def test_a_source_is_anchored_when_it_is_named(tmp_path, pixels, monkeypatch, source):
    (tmp_path / "list.txt").write_text("\n".join(NAMES[:2]), encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    items = read_images(source)
    monkeypatch.chdir(tmp_path / "dogs")
    assert_gives(items, pixels[:2])


def test_remote_sources(pixels):
    folder = locate("ram://sources/set")
    for name, image in zip(NAMES, pixels, strict=True):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(encode(image, "TIFF" if "dogs" in name else "PNG"))
    (folder / "list.txt").write_bytes("\n".join(NAMES).encode())
    paths = [f"{folder}/{name}" for name in NAMES]
    for source in (str(folder), f"{folder}/*/*", f"{folder}/**/*.[Jp]*", f"{folder}/list.txt", paths):
        assert_gives(read_images(source), pixels)
    assert_gives(read_images(NAMES, root=str(folder)), pixels)


def test_the_bytes_of_a_small_image_are_never_decoded_as_a_name(monkeypatch):
    monkeypatch.setattr(
        "os.fsdecode", lambda name: name if isinstance(name, str) else name.decode()
    )  # Windows
    assert_gives(read_images([encode(picture(2, 2))]), [picture(2, 2)])


def test_an_npy_file_is_its_array(tmp_path):
    stack = np.stack([picture(seed=seed) for seed in range(3)])
    np.save(tmp_path / "stack.npy", stack)
    np.save(tmp_path / "one.npy", stack[0])
    assert_gives(read_images(tmp_path / "stack.npy"), stack)
    assert_gives(read_images(tmp_path / "one.npy"), stack[:1])


def test_recordings_from_a_folder_a_list_or_a_dataset(tmp_path):
    clips = {"a.wav": np.full(9, 0.5), "b.flac": np.full(14, -0.25)}
    for name, clip in clips.items():
        soundfile.write(tmp_path / name, clip, 8000)
    (tmp_path / "list.csv").write_text("path,label\na.wav,yes\nb.flac,no")
    paths, ports = [str(tmp_path / name) for name in clips], {"x": Port("float32", (1, None), ("N", "T"))}
    datasets = tf.data.Dataset.from_tensor_slices(paths), np.array(paths)
    for source in (tmp_path, tmp_path / "list.csv", paths, {"x": paths}, *datasets):
        samples = [item.data["x"] for item in read_samples(source, ports, steps=[DecodeAudio(8000)])]
        assert [sample.read().tolist() for sample in samples] == [clip.tolist() for clip in clips.values()]
