"""Weights, tables and assets: present, replaced, absent and damaged."""

import shutil

import numpy as np
import pytest
import tensorflow as tf

import jupyter_varshape as vs
from jupyter_varshape.errors import ModelError
from jupyter_varshape.formats.reading import read
from jupyter_varshape.runtime.weights import for_saving

X = np.array([1, 2, 3], "float32")
WORDS = {"x": np.array([b"pear", b"plum", b"fig"], object)}


@pytest.fixture
def affine(saved):
    scale, shift = tf.Variable([2.0, 3, 4]), tf.Variable([10.0, 20, 30])
    return saved(lambda x: {"y": x * scale + shift}, (3,), scale=scale, shift=shift)


@pytest.fixture
def affine_v1(saved_v1):
    return saved_v1(lambda x: {"y": x * tf.compat.v1.Variable([2.0, 3, 4], use_resource=False)}, (3,))


@pytest.fixture
def vocabulary(tmp_path):
    (tmp_path / "words.txt").write_text("fig\npear\n")
    return lambda: tf.lookup.StaticHashTable(
        tf.lookup.TextFileInitializer(str(tmp_path / "words.txt"), tf.string, -2, tf.int64, -1), -1
    )


@pytest.fixture
def lookup(saved, vocabulary):
    table = vocabulary()
    return saved(lambda x: {"y": table.lookup(x)}, tf.TensorSpec([None], tf.string), table=table)


@pytest.fixture
def lookup_v1(saved_v1, vocabulary):
    def build(x):
        y = vocabulary().lookup(x)
        assert tf.compat.v1.get_collection("asset_filepaths")
        return {"y": y}

    return saved_v1(build, [None], tf.string)


@pytest.fixture
def reader(saved, vocabulary, tmp_path):
    asset = tf.saved_model.Asset(str(tmp_path / "words.txt"))
    return saved(lambda x: {"y": tf.io.read_file(asset) + x}, tf.TensorSpec([None], tf.string), asset=asset)


def put_checkpoint(folder, **variables):
    module = tf.Module()
    for name, value in variables.items():
        setattr(module, name, tf.Variable(value))
    tf.train.Checkpoint(module).write(str(folder / "variables" / "variables"))


def test_a_later_checkpoint_is_matched_by_name(affine):
    put_checkpoint(affine, added=[7.0, 7, 7], shift=[1.0, 1, 1], scale=[5.0, 5, 5])
    assert vs.load(affine)(X)["y"].numpy().tolist() == [6, 11, 16]


@pytest.mark.parametrize("scale", [[5.0], [5, 5, 5]], ids=["shape", "dtype"])
def test_another_models_checkpoint_is_refused(affine, scale):
    put_checkpoint(affine, scale=scale, shift=[1.0, 1, 1])
    with pytest.raises(ModelError, match=r"belong to another model: .* is float32 \(3,\) in the graph"):
        vs.load(affine)(X)


def test_a_checkpoint_that_lacks_a_variable_is_refused(affine):
    put_checkpoint(affine, other=[5.0, 5, 5], shift=[1.0, 1, 1])
    with pytest.raises(ModelError, match="incomplete or damaged"):
        vs.load(affine)(X)


def flip_first_byte(file):
    content = file.read_bytes()
    file.write_bytes(bytes([content[0] ^ 1]) + content[1:])


DAMAGE = {
    "no folder": (lambda index, data: shutil.rmtree(index.parent), "weights are missing"),
    "no index": (lambda index, data: index.unlink(), "weights are missing"),
    "no data": (lambda index, data: data.unlink(), "incomplete or damaged"),
    "empty index": (lambda index, data: index.write_bytes(b""), "incomplete or damaged"),
    "short index": (lambda index, data: index.write_bytes(index.read_bytes()[:-9]), "incomplete or damaged"),
    "short data": (lambda index, data: data.write_bytes(data.read_bytes()[:5]), "incomplete or damaged"),
    "flipped index": (lambda index, data: flip_first_byte(index), "incomplete or damaged"),
    "flipped data": (lambda index, data: flip_first_byte(data), "incomplete or damaged"),
    "lfs": (
        lambda index, data: data.write_text("version https://git-lfs.github.com/spec/v1\n"),
        "git lfs pull",
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("kind", ["affine", "affine_v1"])
def test_damaged_weights_are_named_and_may_be_mended(request, tmp_path, kind, damage):
    folder, (do, message) = request.getfixturevalue(kind), DAMAGE[damage]
    shutil.copytree(folder, tmp_path / "whole")
    do(folder / "variables" / "variables.index", *folder.glob("variables/*.data-*"))
    model = vs.load(folder)
    assert model.accepts()
    for use in lambda: model(X), model.concrete, lambda: model.export(tmp_path / "out"):
        with pytest.raises(ModelError, match=message) as raised:
            use()
        assert len(str(raised.value)) < 600
        assert "Graph execution" not in str(raised.value)
    shutil.copytree(tmp_path / "whole", folder, dirs_exist_ok=True)
    assert model(X)["y"].numpy().tolist() == ([12, 26, 42] if kind == "affine" else [2, 6, 12])


@pytest.mark.parametrize("name", ["with space", "größe", "a*b?"])
@pytest.mark.parametrize("kind", ["affine", "affine_v1"])
def test_any_folder_name_will_do(request, tmp_path, kind, name):
    folder = request.getfixturevalue(kind).rename(tmp_path / name)
    assert vs.load(folder)(X)["y"].numpy().tolist() == ([12, 26, 42] if kind == "affine" else [2, 6, 12])


@pytest.mark.parametrize("kind", ["affine", "affine_v1"])
def test_brackets_in_the_path_are_not_taken_for_damage(request, tmp_path, kind):
    with pytest.raises(ModelError, match=r"brackets.*Rename"):
        vs.load(request.getfixturevalue(kind).rename(tmp_path / "run[3]"))(X)


@pytest.mark.parametrize("kind", ["lookup", "lookup_v1", "reader"])
def test_assets_come_from_the_models_folder(request, tmp_path, resolver_of, save_again, kind):
    folder = request.getfixturevalue(kind).rename(tmp_path / "moved")
    (tmp_path / "words.txt").unlink()
    expected = [b"fig\npear\n" + word for word in WORDS["x"]] if kind == "reader" else [1, -1, 0]
    assert resolver_of(folder)(WORDS)["y"].numpy().tolist() == expected
    source = read(folder)
    again = save_again(*for_saving(source, source.graph))

    (folder / "assets" / "words.txt").unlink()
    with pytest.raises(ModelError, match=r"asset .*words.txt is missing"):
        resolver_of(folder)(WORDS)
    loaded = tf.saved_model.load(again)
    assert loaded.signatures["serving_default"](tf.constant(WORDS["x"]))["y"].numpy().tolist() == expected


def test_a_graph_that_is_not_frozen_says_so(affine_v1):
    with pytest.raises(ModelError, match="not frozen"):
        vs.load(read(affine_v1).meta_graph.graph_def, outputs="mul")(X)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "int64", "bool", "complex64", "string"])
@pytest.mark.parametrize("count", [1, 100])
def test_weights_of_any_dtype(saved, resolver_of, dtype, count):
    numbers = tf.range(1, count + 1)
    value = tf.strings.as_string(numbers) + "\0" if dtype == "string" else tf.cast(numbers, dtype)
    table = tf.Variable(value)
    folder = saved(
        lambda x: {"y": tf.gather(tf.identity(table), x)}, tf.TensorSpec([], tf.int32), table=table
    )
    y = resolver_of(folder)({"x": count - 1})["y"]
    assert (y.dtype, y.numpy()) == (value.dtype, value[-1].numpy())


def test_a_mutable_table_keeps_what_calls_put_in(saved, resolver_of):
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)
    table.insert(["fig"], tf.constant([5], tf.int64))

    def count(x):
        table.insert(x, table.lookup(x) + 1)
        return {"y": table.lookup(x)}

    folder = saved(count, tf.TensorSpec([None], tf.string), table=table)
    first, second = resolver_of(folder), resolver_of(folder)
    assert [each(WORDS)["y"].numpy().tolist() for each in (first, first, second)] == [
        [1, 1, 6],
        [2, 2, 7],
        [1, 1, 6],
    ]


def test_a_tensorflow_1_model_loaded_and_saved_again(lookup_v1, tmp_path, resolver_of):
    loaded = tf.saved_model.load(str(lookup_v1))
    tf.saved_model.save(loaded, str(tmp_path / "again"), loaded.signatures["serving_default"])
    for model in loaded, tmp_path / "again":
        assert resolver_of(model)(WORDS)["y"].numpy().tolist() == [1, -1, 0]


def test_a_frozen_graph_fills_its_tables(vocabulary, tmp_path):
    with tf.Graph().as_default() as graph:
        tf.identity(vocabulary().lookup(tf.compat.v1.placeholder(tf.string, [None], "x")), "y")
    assert vs.load(graph.as_graph_def())(WORDS)["y"].numpy().tolist() == [1, -1, 0]
    (tmp_path / "words.txt").unlink()
    with pytest.raises(ModelError, match=r"fill the graph's tables.*words.txt"):
        vs.load(graph.as_graph_def())(WORDS)
