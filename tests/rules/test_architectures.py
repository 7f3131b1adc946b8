"""Whole models of the kinds that people have, exported and held against their saved signatures."""

from itertools import product

import pytest
import tensorflow as tf
from execution import assert_model_agrees
from rules import architectures

import jupyter_varshape as vs

IMAGE = "(N, H?, W?, 3)"
# Each model's spec, the sizes to try, and its accepted sizes up to 70 on the first axis that varies.
MODELS = {
    "detector": (
        IMAGE, {"H": [1, 8, 9, 24, 25, 33, 57, 64], "W": [32, 50, 60]}, [*range(25, 33), *range(57, 65)]
    ),
    "segmenter": (IMAGE, {"H": range(1, 18), "W": [8, 21]}, [h for h in range(1, 71) if (h - 1) % 8 >= 4]),
    "vision_transformer": (
        IMAGE, {"H": [1, 7, 8, 16, 31, 32, 39, 40], "W": [8, 32, 64]},
        [*range(8, 24), *range(32, 40), *range(64, 71)],
    ),
    "text_transformer": ("ids: (N, T?)\nmask: (N, T?)", {"T": [1, 2, 39, 40, 41, 300]}, range(1, 41)),
    "volume_unet": ("(N, D?, H?, W?, 1)", {"D": range(1, 10), "H": [4, 6], "W": [8]}, range(4, 71, 4)),
    "audio_tagger": ("(N, T?)", {"T": [*range(1, 30), 101]}, range(24, 71)),
    "masked_tagger": ("(N, T?)", {"T": [1, 2, 9]}, range(1, 71)),
    "video_classifier": ("(N, T?, 6, 6, 1)", {"T": [1, 2, 5]}, range(1, 71)),
    "augmented_classifier": (IMAGE, {"H": [1, 2, 3, 4, 13, 40], "W": [2, 3, 17]}, range(3, 71)),
}  # fmt: skip


@pytest.mark.parametrize("name", MODELS)
def test_architecture(name, tmp_path):
    spec, grid, accepted = MODELS[name]
    getattr(architectures, name)().export(tmp_path, verbose=False)
    model, loaded = vs.load(tmp_path, spec), tf.saved_model.load(tmp_path)
    for n, *values in product([1, 2], *grid.values()):
        sizes = dict(zip(grid, values, strict=True))
        assert_model_agrees(model, loaded.signatures["serving_default"], N=n, **sizes)
    sizes = model.sizes(next(iter(grid)))
    assert [size for size in range(1, 71) if size in sizes] == list(accepted)
    assert sizes.doubt is None
    assert not [row.name for row in model.rows("op") if "?" in row.formula]
