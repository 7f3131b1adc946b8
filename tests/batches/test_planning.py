"""Which items `run` puts together, with and without `batch=` and `buckets=`."""

import time
from itertools import count

import numpy as np
import pytest
import tensorflow as tf
from batches.alone import assert_equal_to_alone
from pictures import save_all

import jupyter_varshape as vs

RANDOM = np.random.default_rng(0)
KERNEL = RANDOM.normal(size=(3, 3, 3, 2)).astype("float32")
TABLE = RANDOM.normal(size=(20, 4)).astype("float32")
OPEN = "(N, H?, W?, 3)"


def strided(x):
    return tf.nn.conv2d(x, KERNEL, 2, "SAME")


def load(function=strided, spec=OPEN, shape=(None, None, None, 3), dtype="float32", **options):
    traced = tf.function(function, input_signature=[tf.TensorSpec(shape, dtype)], autograph=False)
    return vs.load(traced, spec, **options)


def images(sizes):
    return [RANDOM.random((*size, 3), "float32") for size in sizes]


def finished(run, items, function=strided):
    assert_equal_to_alone(list(run), [{"output_0": function(tf.constant(each[None]))} for each in items])
    return run.summary


def test_by_default_a_long_run_is_batched_and_a_short_one_spared_the_trace():
    model, items = load(), images(RANDOM.integers(4, 44, (1500, 2)))
    assert finished(model.run(items[:20]), items[:20]).batches >= 19
    assert model.stats.traces == 1
    assert finished(model.run(items), items).batches < 100
    assert finished(model.run(items[:20]), items[:20]).batches < 10


def test_short_runs_come_to_be_batched_once_they_would_have_paid_for_the_trace():
    model, items = load(), images(RANDOM.integers(4, 44, (100, 2)))
    batches = [finished(model.run(items), items).batches for _ in range(8)]
    assert batches[0] > 90 and batches[-1] < 20


def test_items_far_apart_in_size_are_not_padded_to_each_other():
    model, items = load(), images([(4, 900), (900, 4), (5, 901), (901, 5)])
    list(model.run(items, batch=2))
    assert finished(model.run(items), items).batches == 2


def test_batch_is_met_whatever_the_sizes():
    items = images(RANDOM.integers(4, 44, (24, 2)))
    summary = finished(load().run(items, batch=8), items)
    assert (summary.batches, summary.padded, summary.notes) == (3, 0, [])


def test_batch_is_met_for_large_files_that_are_resized(tmp_path):
    save_all(tmp_path, {"frame.jpg": (1080, 1920)})
    run = load(spec=f"{OPEN}\npreprocess Resize(24, 24)").run([tmp_path / "frame.jpg"] * 8, batch=8)
    first, *others = (each.outputs["output_0"] for each in run)
    assert run.summary.batches == 1 and all(np.array_equal(first, each) for each in others)


@pytest.mark.parametrize(
    ("function", "spec", "said"),
    [
        (lambda x: x - tf.reduce_mean(x, 0, name="centre"), OPEN, "centre may mix the samples"),
        (strided, "(1, H?, W?, 3)", "no open batch axis"),
    ],
)
def test_a_model_that_takes_no_batch_says_so_and_still_has_exact_buckets(function, spec, said):
    model, items = load(function, spec), images([(7, 8), (9, 6), (8, 8)])
    summary = finished(model.run(items, batch=2, buckets=1), items, function)
    assert summary.batches == 3 and said in str(summary) and len(summary.notes) == 1


def test_buckets_bound_the_compiles_with_the_batch_axis():
    model, items = load(jit=True), images([(63, 63), (64, 64), *RANDOM.integers(4, 60, (9, 2))])
    assert finished(model.run(items, buckets=2, batch=4), items).batches <= 4
    assert model.stats.compiles == 2


def test_an_item_at_a_refused_size_gets_what_padding_gives_it():
    model, items = load(spec=f"{OPEN}\nwhere H % 4 == 0"), images([(5, 8), (16, 9), (10, 3)])
    options = {"pad_mode": "edge", "restore": True}
    alone = [model(each[None], on_mismatch="pad", **options) for each in items]
    assert_equal_to_alone(list(model.run(items, buckets=1, **options)), alone)
    assert_equal_to_alone(list(model.run(items, batch=3, on_mismatch="pad", **options)), alone)
    assert [each.error is None for each in model.run(items, batch=3)] == [False, True, False]


def test_an_item_that_takes_another_branch_is_left_out():
    def squeezed(x):
        return tf.reshape(tf.reduce_sum(tf.squeeze(tf.reduce_sum(x, 3) + 1), -1), [1, -1])

    model, items = load(squeezed, "(1, H?, W?, 3)"), images([(5, 8), (6, 1), (7, 4)])
    assert "fit no bucket" in str(finished(model.run(items, buckets=1), items, squeezed))


def test_an_item_with_no_room_in_an_inner_tensor_is_left_out():
    def remainder(x):
        return tf.reduce_sum(x[:, : tf.shape(x)[1] % 4 + 1], 1)

    items = images([(7, 4), (8, 4), (4, 3)])
    summary = finished(load(remainder).run(items, batch=3), items, remainder)
    assert summary.batches == 2 and "has room for all" in str(summary)


def test_a_bad_item_spares_its_batch_and_padding_fails_none():
    def looked_up(ids):
        return tf.reduce_mean(tf.gather(TABLE, ids - 1), 1)

    sentences = [np.int32(each) for each in ([1, 2], [3, 99, 4], [5], [6, 7, 8, 9])]
    first, bad, *rest = load(looked_up, "(N, T?)", (None, None), "int32").run(sentences, batch=4)
    assert "98" in bad.error
    del sentences[1]
    assert_equal_to_alone([first, *rest], [{"output_0": looked_up(each[None])} for each in sentences])


def test_a_slow_source_gets_results_before_a_batch_is_full():
    taken = count()

    def camera():
        while True:
            time.sleep(0.1)
            yield images([(8, 8 + next(taken))])[0]

    assert next(load().run(camera(), batch=500)).key == 0 and next(taken) < 100


def test_memory_shrinks_batches_and_tiles_what_fits_in_none():
    items = images([(60, 60), (61, 59), (300, 400), (58, 60), (57, 57)])
    summary = finished(load().run(items, batch=4, memory="300kB"), items)
    assert summary.tiled == 1 and summary.batches > 2 and "would not fit" in str(summary)
