"""Items of all different sizes: `model.run` with no option, against loops over them one by one.

    python -m benchmarks.batches [ResNet50] [MobileNetV2] [any other of keras.applications] [text]

Each contender has run one item before its clock starts. The trace of the padded batches is on the clock.
"""

import sys
import tempfile

import numpy as np
import tensorflow as tf

import jupyter_varshape as vs
from benchmarks.common import CACHE, print_table, seconds
from benchmarks.feed import contenders, print_races, race

CASES = ("ResNet50", "MobileNetV2", "DenseNet121", "VGG16", "EfficientNetB0", "text")
IMAGES, SENTENCES, WORDS = 400, 1000, 8000


def small_images(folder, name):
    """The first run, which rewrites and traces, and a later one."""
    cells = np.random.default_rng(0).choice(65**2, (2, IMAGES), replace=False)
    for title, own in zip(("first run", "later run"), cells.tolist(), strict=True):
        times = race(folder, name, [(32 + cell // 65, 32 + cell % 65) for cell in own], rounds=1)
        yield f"{name}, {IMAGES} sizes from 32 to 96, {title}", times, IMAGES, 1.5
    contenders.cache_clear()


def encoder_export():
    """The size of BERT-mini: four blocks of width 256."""
    path = CACHE / "encoder"
    if not path.exists():
        import keras
        from keras import layers, ops

        class Positions(layers.Layer):
            def build(self, shape):
                self.table = self.add_weight((512, shape[-1]))

            def call(self, x):
                return x + self.table[: ops.shape(x)[1]]

        ids = keras.Input((None,), dtype="int32", name="ids")
        x = layers.LayerNormalization()(Positions()(layers.Embedding(WORDS, 256)(ids)))
        for _ in range(4):
            x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 64)(x, x))
            x = layers.LayerNormalization()(x + layers.Dense(256)(layers.Dense(1024, "gelu")(x)))
        keras.Model(ids, layers.GlobalAveragePooling1D()(x)).export(path, verbose=False)
    return path


def text():
    """Lengths as sentences have them: most from 8 to 30 tokens, and a few much longer."""
    random, path = np.random.default_rng(0), encoder_export()
    lengths = random.lognormal(2.8, 0.5, SENTENCES).astype(int).clip(3, 128)
    sentences = [random.integers(0, WORDS, length, "int32") for length in lengths]
    model, saved = vs.load(path, "(N, T?)"), tf.saved_model.load(path)
    signature = saved.signatures["serving_default"]

    def ours(items):
        return [each.outputs["output_0"] for each in model.run(items, progress=False)]

    def loop(items):
        return [signature(tf.constant(each[None]))["output_0"].numpy()[0] for each in items]

    ours(sentences[:1]), loop(sentences[:1])
    rows = []
    for title in ("first run", "later run"):
        mine, theirs = seconds(lambda: ours(sentences)), seconds(lambda: loop(sentences))
        rows.append([f"{SENTENCES:,} sentences, {title}", mine, theirs, theirs / mine, 2])
    np.testing.assert_allclose(ours(sentences[:50]), loop(sentences[:50]), atol=1e-4)
    print_table(["seconds", "run", "loop over the signature", "times the loop", "target"], rows)


if __name__ == "__main__":
    cases = sys.argv[1:] or CASES
    with tempfile.TemporaryDirectory() as scratch:
        if races := [each for name in cases if name != "text" for each in small_images(scratch, name)]:
            print_races(races)
    if "text" in cases:
        text()
