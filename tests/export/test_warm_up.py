import shutil

import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog
from zoo import OPEN, save, signature_of

import jupyter_varshape as vs

REQUESTS = "assets.extra/tf_serving_warmup_requests"


def warmed_up(export):
    """The shapes of the inputs and outputs of each request, as Serving's own parser reads it."""
    run, shapes = signature_of(export), []
    for record in tf.data.TFRecordDataset(str(export / REQUESTS)).as_numpy_iterator():
        request = PredictionLog.FromString(record).predict_log.request
        assert request.model_spec.signature_name == "serving_default"
        inputs = {
            name: tf.io.parse_tensor(each.SerializeToString(), each.dtype)
            for name, each in request.inputs.items()
        }
        shapes.append({name: np.shape(each) for name, each in (inputs | run(**inputs)).items()})
    return shapes


@pytest.mark.parametrize(
    ("name", "spec", "options", "sizes", "shapes"),
    [
        (
            "unet",
            "(N, C, H?, W?)",
            {},
            [{"H": 8, "W": 16}, {"N": 2, "H": 256, "W": 8}],
            [{"image": (1, 3, 8, 16)}, {"image": (2, 3, 256, 8)}],
        ),
        ("unet", OPEN, {"on_mismatch": "pad"}, [{"H": 9, "W": 5}], [{"mask": (1, 9, 5, 2)}]),
        ("fixed", "", {}, [{}], [{"image": (1, 16, 16, 3)}]),
        ("text", "ids: (N, T?)\nmask: (N, T?)", {}, [{"T": 8}], [{"ids": (1, 8), "tokens": (1, 8, 6)}]),
        (
            "unet",
            "(N, C, H?, W?)\npreprocess Decode() -> ToTensor()",
            {},
            [{"N": 2, "H": 8, "W": 16}],
            [{"image": (2,), "mask": (2, 2, 8, 16)}],
        ),
        (
            "unet",
            "(N, C, H?, W?)\npreprocess Resize(8, 8)",
            {},
            [{"H": 9, "W": 5}],
            [{"image": (1, 9, 5, 3), "image_size": (1, 2)}],
        ),
    ],
)
def test_each_request_runs_at_its_size(zoo, tmp_path, name, spec, options, sizes, shapes):
    zoo.load(name, spec).export(tmp_path / "1", warm_up=sizes, **options)
    for found, wanted in zip(warmed_up(tmp_path / "1"), shapes, strict=True):
        assert wanted.items() <= found.items()


@pytest.mark.parametrize(
    ("sizes", "cause"),
    [
        ([{"H": 9, "W": 8}], "multiples of 8"),
        ([{"H": 8}], "size for W"),
        ([{"X": 8}], "no axis"),
        ({"H": 8, "W": 8}, "a list"),
        (256, "a list"),
        ([{"H": 8, "W": 8}] * 1001, "at most 1,000"),
    ],
)
def test_bad_sizes_are_refused(zoo, tmp_path, sizes, cause):
    with pytest.raises(vs.VarshapeError, match=cause):
        zoo.load("unet").export(tmp_path / "1", warm_up=sizes)
    assert not list(tmp_path.iterdir())


def test_a_request_that_would_stop_serving_is_refused(tmp_path):
    source = save(lambda _, x: {"y": 6 // x}, {"x": tf.TensorSpec([None, 2], tf.int32)}, tmp_path / "source")
    with pytest.raises(vs.InputError, match=r"request of zeros.*division by zero"):
        vs.load(source).export(tmp_path / "1", warm_up=[{}])
    assert list(tmp_path.iterdir()) == [source]


def test_extra_assets_are_kept_unless_outdated_or_foreign(zoo, tmp_path):
    source = shutil.copytree(zoo.path("unet"), tmp_path / "source")
    (source / "assets.extra/labels").mkdir(parents=True)
    (source / "assets.extra/labels/en.txt").write_text("cat")
    (source / REQUESTS).write_text("old")
    (tmp_path / "private.txt").write_text("mine")
    (source / "assets.extra/link").symlink_to(tmp_path / "private.txt")
    with pytest.warns(UserWarning, match="leaves out") as caught:
        vs.load(source, OPEN).export(tmp_path / "1")
    assert all(name in str([each.message for each in caught]) for name in (REQUESTS, "assets.extra/link"))
    assert [each.read_text() for each in (tmp_path / "1/assets.extra").rglob("*") if each.is_file()] == [
        "cat"
    ]
    (source / "assets.extra/link").unlink()
    vs.load(source, OPEN).export(tmp_path / "2", warm_up=[{"H": 8, "W": 8}])
    assert len(warmed_up(tmp_path / "2")) == 1 and (tmp_path / "2/assets.extra/labels/en.txt").exists()
