import json
import pickle
from itertools import count, islice

import numpy as np
import pytest
import tensorflow as tf
from pictures import HEIC, encode, picture, save_all, variants
from PIL import Image
from zoo import IMAGE, OPEN, assert_close, padded, resized, save, signature_of

import jupyter_varshape as vs

SIZES = {f"{n:02}.png": [(16, 24), (8, 8), (13, 22), (8, 8), (30, 9)][n % 5] for n in range(15)}


@pytest.fixture
def pixels(tmp_path):
    return save_all(tmp_path, SIZES)


def test_each_result_is_that_of_the_image_alone_in_input_order(zoo, tmp_path, pixels):
    model = zoo.load("classifier")
    results = list(model.run(tmp_path))
    assert [each.key for each in results] == list(SIZES)
    for each in results:
        assert_close(each.outputs["logits"], zoo.alone("classifier", pixels[each.key])["logits"])
    assert model.stats.calls == 4  # one for each size


def test_every_kind_of_source_gives_the_same(zoo, tmp_path, pixels):
    model, arrays, paths = zoo.load("classifier"), list(pixels.values()), [tmp_path / name for name in SIZES]
    (tmp_path / "list.txt").write_text("".join(f"{name} {at}\n" for at, name in enumerate(SIZES)))
    with tf.io.TFRecordWriter(str(tmp_path / "all.tfrecord")) as writer:
        for path in paths:
            writer.write(path.read_bytes())
    sources = [
        *(tmp_path / name for name in ("*.png", "list.txt", "all.tfrecord")),
        paths,
        arrays,
        {"image": arrays},
        [{"image": each} for each in arrays],
        (each[None] for each in arrays),
        map(Image.open, paths),
        tf.data.Dataset.from_tensor_slices(list(map(str, paths))).map(tf.io.read_file).map(tf.io.decode_png),
        vs.images(paths),
    ]
    truth = [zoo.alone("classifier", each)["logits"] for each in arrays]
    for source in sources:
        assert_close([each.outputs["logits"] for each in model.run(source)], truth)
    assert [each.label for each in model.run(tmp_path / "list.txt")] == list(range(15))


def test_ordinary_files_give_the_results_of_clean_ones(zoo, tmp_path):
    files = {f"é {name.upper()}": variant for name, variant in variants().items()}
    for name, (encoded, _, _) in files.items():
        (tmp_path / name).write_bytes(encoded)
    for stray in ("._a.jpg", ".DS_Store", "notes.md", "Thumbs.db"):
        (tmp_path / stray).write_text("no picture")
    results = list(zoo.load("blocks").run(tmp_path, on_mismatch="pad"))
    assert [each.key for each in results] == sorted(files)
    for each in results:
        _, truth, error = files[each.key]
        np.testing.assert_allclose(each.outputs["mask"][..., 0], truth.mean(-1), atol=error + 1e-3)


def test_a_bad_item_is_its_own_error_and_is_counted(zoo, tmp_path, capsys):
    pixels = save_all(tmp_path, {"a.png": (8, 8), "e.png": (9, 8), "f.png": (64, 64), "g.png": (8, 8)})
    (tmp_path / "b.heic").write_bytes(HEIC)
    (tmp_path / "c.png").write_bytes(encode(picture(8, 8))[:-60])
    (tmp_path / "d.jpg").touch()
    run = zoo.load("unet").run(tmp_path, max_pixels=4000)
    first, *bad, last = run
    for each, cause in zip(
        bad, ["HEIC", "cut short", "empty", "multiples of 8", "limit of 4,000"], strict=True
    ):
        assert cause in each.error and each.outputs is None
    for each in (first, last):
        assert_close(each.outputs["mask"], zoo.alone("unet", pixels[each.key])["mask"])
    low, high = np.min([pixels["a.png"], pixels["g.png"]]), np.max([pixels["a.png"], pixels["g.png"]])
    said = capsys.readouterr().err
    assert "2 ran, 5 failed" in said and f"from {low} to {high}" in said and "1 trace" in said


def test_a_sample_that_makes_tensorflow_raise_spares_its_batch(zoo):
    ids = np.arange(20).reshape(5, 4)
    ids[3, 0] = 50
    results = list(zoo.load("text", "").run({"ids": ids, "mask": np.ones((5, 4))}))
    assert [each.error is None for each in results] == [True, True, True, False, True]
    assert_close(
        results[4].outputs["tokens"], zoo.truth("text")(ids=ids[4:], mask=np.ones((1, 4)))["tokens"][0]
    )


MIXERS = {
    "centred": lambda x: x - tf.reduce_mean(x, 0, keepdims=True) / 2,
    "softmax": lambda x: tf.nn.softmax(x / 99, axis=0),
    "reversed": lambda x: x[::-1],
    "rolled": lambda x: tf.roll(x, 1, 0),
    "summed": lambda x: tf.cumsum(x, 0),
    "counted": lambda x: x / tf.cast(tf.shape(x)[0], tf.float32),
    "numbered": lambda x: x + tf.cast(tf.range(tf.shape(x)[0]), tf.float32)[:, None],
    "similar": lambda x: tf.matmul(x, x, transpose_b=True) @ x,
    "scrambled": lambda x: tf.reshape(tf.transpose(x), [-1, 3]),
    "greatest": lambda x: x / tf.reduce_max(x),
    "first": lambda x: x + x[:1],
    "gathered": lambda x: tf.gather(x, tf.zeros_like(x[:, 0], tf.int32)),
    "einsum": lambda x: tf.einsum("nc,mc->nc", x, x),
    "broadcast": lambda x: tf.reduce_sum(x[:, None] * x[None], 1),
    "flipped": lambda x: tf.reshape(tf.concat(tf.unstack(x, axis=1), 0), [-1, 3]),
    "interleaved": lambda x: tf.batch_to_space(tf.reshape(x, [-1, 1, 1]), [3], [[0, 0]])[..., 0],
    "folded": lambda x: tf.reshape(tf.nn.softmax(tf.reshape(x / 99, [-1, 1]), 0), [-1, 3]),
    "doubled": lambda x: tf.reshape(tf.concat([x, 2 * x], 0), [-1, 6]),
    "tiled": lambda x: tf.reshape(tf.tile(x, [2, 1]), [-1, 6]),
    "batch_norm": lambda x: (
        x + tf.compat.v1.nn.fused_batch_norm(x[:, None, None], [9.0] * 3, [0.0] * 3)[0][:, 0, 0]
    ),
}


@pytest.mark.parametrize("name", MIXERS)
def test_neighbours_do_not_matter_where_the_graph_mixes_samples(name, tmp_path):
    path = save(lambda _, image: {"y": MIXERS[name](tf.reduce_mean(image, [1, 2]))}, IMAGE, tmp_path / name)
    images, truth = np.stack([picture(8, 8, seed) for seed in range(4)]), signature_of(path)
    alone = np.concatenate([truth(image[None])["y"] for image in images])
    assert not np.allclose(truth(images)["y"], alone, rtol=1e-3)
    assert_close([each.outputs["y"] for each in vs.load(path, OPEN).run(images, batch=4)], alone)


def test_a_batch_that_is_folded_and_unfolded_again_is_still_batched(tmp_path):
    def dense(layers, image):
        return {"y": tf.nn.silu(tf.tensordot(image, layers.weight("dense", 3, 4), 1))}

    path, images = save(dense, IMAGE, tmp_path), np.stack([picture(8, 6, seed) for seed in range(4)])
    model = vs.load(path, OPEN)
    assert_close([each.outputs["y"] for each in model.run(images)], signature_of(path)(images)["y"])
    assert model.stats.calls == 1


def test_a_model_with_state_runs_in_order_one_at_a_time(zoo):
    images = [np.zeros((8 + at % 2, 8, 3)) for at in range(12)]
    sums = [each.outputs["sum"][0] for each in zoo.load("counter").run(images)]
    np.testing.assert_allclose(np.diff(sums), 100, atol=1e-3)


def test_a_model_without_inputs(tmp_path):
    path = save(lambda _: {"y": tf.constant(7)}, {}, tmp_path)
    assert [each.outputs["y"] for each in vs.load(path).run([{}, {}])] == [7, 7]


def test_outputs_whose_length_the_data_decides(zoo, pixels):
    for image, each in zip(pixels.values(), zoo.load("detector").run(list(pixels.values())), strict=True):
        np.testing.assert_array_equal(each.outputs["places"], zoo.truth("detector")(image[None])["places"])


def test_sequences_and_volumes_with_or_without_a_batch_axis(zoo):
    samples = [{"ids": np.arange(length), "mask": np.ones(length)} for length in (4, 6, 8, 6)]
    given = [samples[0], {name: row[None] for name, row in samples[1].items()}, *samples[2:]]
    for sample, each in zip(samples, zoo.load("text", "").run(given, on_mismatch="pad"), strict=True):
        length = len(sample["ids"])
        truth = zoo.truth("text")(
            **{name: np.pad(row, (0, -length % 4))[None] for name, row in sample.items()}
        )
        assert_close(each.outputs["tokens"], truth["tokens"][0, :length])
    scan = np.random.default_rng(0).normal(size=(3, 4, 5, 1))
    found = [
        each.outputs["mask"] for each in zoo.load("volume", "(N, D?, H?, W?, C)").run([scan, scan[None]])
    ]
    assert_close(found, [zoo.alone("volume", scan)["mask"]] * 2)


def test_padding_resizing_and_restoring(zoo, tmp_path, pixels):
    model = zoo.load("unet", "(N, C, H?, W?)")
    run = model.run(tmp_path, on_mismatch="pad")
    for each in run:
        height, width = SIZES[each.key]
        truth = zoo.alone("unet", padded(pixels[each.key], height + -height % 8, width + -width % 8))["mask"]
        assert_close(each.outputs["mask"], truth[:height, :width].transpose(2, 0, 1))
    assert (run.summary.padded, run.summary.elements_added) == (6, 9 * (16 * 24 - 13 * 22 + 32 * 16 - 30 * 9))
    for each in model.run([tmp_path / "02.png"] * 2, on_mismatch="resize", restore=True):
        truth = resized(zoo.alone("unet", resized(pixels["02.png"], 16, 24))["mask"], 13, 22)
        assert_close(each.outputs["mask"], truth.transpose(2, 0, 1))


def test_a_grey_model_gets_grey_files_and_arrays_without_channels(zoo):
    gray = Image.fromarray(picture(9, 12)).convert("L")
    model, truth = zoo.load("gray"), zoo.alone("gray", np.asarray(gray)[..., None])["logits"]
    for source in ([encode(picture(9, 12))] * 2, np.stack([gray, gray])):
        assert_close([each.outputs["logits"] for each in model.run(source)], [truth, truth])


def test_buckets_bound_the_compiles(zoo, tmp_path, pixels, capsys):
    model = zoo.load("unet", jit=True)
    run = model.run(tmp_path, buckets=2)
    assert run.plan.sizes == [(8, 8), (32, 24)] or run.plan.sizes == [(16, 24), (32, 16)]
    assert "{} x {}".format(*run.plan.sizes[1]) in capsys.readouterr().err
    for each in run:
        height, width = SIZES[each.key]
        truth = zoo.alone("unet", padded(pixels[each.key], height + -height % 8, width + -width % 8))["mask"]
        assert_close(each.outputs["mask"], truth[:height, :width])
    assert model.stats.compiles == 2


def test_only_a_prevailing_shape_gets_its_own_function(zoo):
    model = zoo.load("classifier")
    list(model.run([picture(8, 8 + at % 16) for at in range(192)], batch=1))
    assert model.stats.traces == 1
    list(model.run([picture(9, 9)] * 30, batch=1))
    assert model.stats.traces == 2


def test_an_endless_source_is_read_only_a_little_ahead(zoo):
    taken = count()
    endless = (picture(64, 64 + next(taken) % 50) for _ in count())
    run = zoo.load("classifier").run(endless, progress=False)
    assert next(taken) == 0
    assert [each.key for each in islice(run, 5)] == [0, 1, 2, 3, 4] and next(taken) < 3000


def test_a_source_that_breaks_raises_after_its_results(zoo):
    def source():
        yield from [picture(8, 8)] * 3
        raise OSError("the camera is gone")

    seen = []
    with pytest.raises(OSError, match="camera"):
        seen.extend(each.key for each in zoo.load("unet").run(source()))
    assert seen == [0, 1, 2]


def test_saving(zoo, tmp_path):
    pixels = save_all(tmp_path / "in", {"a/x.png": (8, 8), "a/X.png": (16, 8), "bad.png": (9, 9)})
    model, out = zoo.load("unet"), tmp_path / "out"
    model.run(tmp_path / "in").save(out)
    *good, bad = map(json.loads, (out / "results.jsonl").read_text().splitlines())
    assert len({line["file"].lower() for line in good}) == 2 and bad["file"] is None and bad["error"]
    for line in good:
        assert_close(np.load(out / line["file"])["mask"], zoo.alone("unet", pixels[line["key"]])["mask"])
    with pytest.raises(vs.InputError, match="not empty"):
        model.run(tmp_path / "in").save(out)


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        (3, {}, "not a source"),
        ([], {"batch": 0}, "whole number"),
        (iter([]), {"buckets": 2}, "only once"),
        ([], {"source_layout": "XYZ"}, "not an image layout"),
    ],
)
def test_a_run_that_cannot_work_is_refused_at_once(zoo, source, options, cause):
    with pytest.raises(vs.InputError, match=cause):
        zoo.load("unet").run(source, **options)


def test_a_used_model_pickles_small_and_runs_on_dask(zoo, tmp_path, pixels):
    distributed = pytest.importorskip("distributed")
    model, paths = zoo.load("classifier", "(N, C, H?, W?)"), [tmp_path / name for name in SIZES]
    list(model.run(paths[:1]))
    assert len(pickle.dumps(model)) < 1000

    def work(model, paths):
        return list(model.run(paths, progress=False))

    cluster = distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, distributed.Client(cluster) as client:
        remote = client.scatter(model, broadcast=True)
        chunks = client.gather([client.submit(work, remote, paths[at : at + 5]) for at in (0, 5, 10)])
    truth = [zoo.alone("classifier", each)["logits"] for each in pixels.values()]
    assert_close([each.outputs["logits"] for chunk in chunks for each in chunk], truth)


def test_a_padding_warning_stands_in_the_summary_of_every_run_that_it_affects(zoo, tmp_path, pixels):
    model = zoo.load("classifier", f"{OPEN}\nwhere H % 8 == 0")
    (tmp_path / "notes.md").write_text("no picture")
    with pytest.warns(UserWarning, match="average"):
        runs = [model.run(source, on_mismatch="pad") for source in (tmp_path, tmp_path, tmp_path / "00.png")]
        said = [list(run) and str(run.summary) for run in runs]
    assert ["For 6 images: average averages" in each for each in said] == [True, True, False]
    assert "1 file passed over: notes.md" in said[0]


def test_showing_the_first_results_takes_none(zoo, tmp_path):
    run = zoo.load("classifier").run((picture(8, 8 + at) for at in range(20)), progress=False)
    assert [each.key for each in run.first(3)] == [0, 1, 2]
    assert run.save(tmp_path / "out").items == 20
    assert [each.key for each in run.first(5)] == [0, 1, 2, 3, 4]
    np.testing.assert_array_equal(run.first(5)[4].original.read(), picture(8, 12))


def test_results_do_not_hold_what_a_stream_gave(zoo):
    results = list(zoo.load("classifier").run((picture(8, 8) for _ in range(20)), progress=False))
    assert results[-1].original.read is None
