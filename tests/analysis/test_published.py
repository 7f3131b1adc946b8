"""The models and hard cases beside the project, against what running them has shown."""

import pytest
import tensorflow as tf

import jupyter_varshape as vs


def span(*runs):
    return {size for first, last in runs for size in range(first, last + 1)}


def signature_of(path, inputs=None, outputs=None):
    if not (frozen := [each for each in path.glob("*.pb") if not (path / "saved_model.pb").exists()]):
        return tf.saved_model.load(path).signatures["serving_default"]
    graph_def = tf.compat.v1.GraphDef.FromString(frozen[0].read_bytes())
    whole = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(graph_def, name=""), [])
    return whole.prune(f"{inputs}:0", {outputs: f"{outputs}:0"})


@pytest.mark.parametrize(
    ("name", "width", "accepted", "suspect"),
    [
        ("cases/unet_concat", 16, set(range(8, 131, 8)), set()),
        ("cases/fpn_add", 64, span((25, 32), (57, 64), (89, 96), (121, 128)), span((1, 8))),
        ("cases/valid_stack", 64, span((46, 130)), span((30, 45))),
        ("cases/transpose_autoencoder", 15, span((7, 130)), span((1, 6))),
        ("cases/flatten_dense", 50, span((49, 56)), set()),
        ("cases/reshape_fold", 28, span((25, 28)), span((53, 56), (81, 84), (109, 112))),
        ("cases/fixed_avgpool", 56, span((49, 56)), span((57, 104))),
        ("cases/vit_positions", 32, span((32, 39)), set()),
        ("models/mtcnn_pnet", 20, span((12, 130)), span((10, 11))),
        ("models/mlnet_cifar_variadic", 32, {31, 32}, {4, 5, 6, 57, 58, 83, 84, 109, 110}),
        ("models/fsrcnn_x3", 5, span((1, 130)), set()),
        ("models/espcn_x2", 5, span((1, 130)), set()),
    ],
)
def test_heights_up_to_130(shared, name, width, accepted, suspect):
    model = vs.load(shared / name)
    assert set(model.sizes("H", W=width).between(1, 130)) == accepted
    (key,), output = model.inputs, next(iter(model.analysis.outputs))
    run = signature_of(shared / name, key, output)
    for height in range(1, 131):
        status = model.check(H=height, W=width).status
        try:
            real = run(tf.ones(model.input_shapes(H=height, W=width)[key]))
        except tf.errors.OpError:
            assert status == "fails" or (status == "suspect" and height not in accepted), height
            continue
        assert status == ("ok" if height in accepted else "suspect"), height
        assert height in accepted or height in suspect
        if status == "ok":
            assert model.output_shapes(H=height, W=width) == {k: tuple(v.shape) for k, v in real.items()}


def test_joint_answers(shared):
    cases = shared / "cases"
    dense = vs.load(cases / "flatten_dense")
    assert dense.accepts(H=8, W=392) and dense.check(H=64, W=50).layer == "logits"
    assert vs.load(cases / "reshape_fold").check(N=7, H=4, W=28).status == "suspect"
    assert vs.load(cases / "vit_positions").check(H=8, W=8).status == "suspect"
    same = vs.load(cases / "transpose_autoencoder", "(N, H?, W?, 1)\n-> (N, H, W, 1)")
    assert same.sizes("H").between(1, 20).tolist() == [7, 11, 15, 19]


def test_known_answers(shared):
    models = shared / "models"
    assert str(vs.load(models / "unet_pancreatic").sizes("H")) == "multiples of 8"
    assert vs.load(models / "basic_pitch").output_shapes(N=2)["note"] == (2, 172, 88)
    jaeger = vs.load(models / "jaeger")
    assert jaeger.output_shapes(**dict.fromkeys(jaeger.axes.keys() - {"N"}, 341))["embedding"] == (1, 128)
    assert 341 in jaeger.sizes("T")
    detector = vs.load(models / "mtcnn_full")
    assert detector.accepts(H=100, W=120) and detector.output_shapes(H=100, W=120)["box"] == (None, 4)


def test_every_model_gives_a_table(shared):
    for path in sorted(each for each in (shared / "models").iterdir() if each.is_dir()):
        signature = "incr_counter_by" if path.name == "serving_counter" else None
        assert len(vs.load(path, signature=signature).table()) > 1, path
