"""`tiled` on each kind of model and with each option, against plain TensorFlow on the whole."""

import re

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers
from tensorflow.core.protobuf import saved_model_pb2
from tiling.test_networks import assert_same
from zoo import Layers, classifier, scales, unet

import jupyter_varshape as vs
from jupyter_varshape.bridge.private import uses_onednn
from jupyter_varshape.pipeline.tiled import tiler


def noise(*shape):
    return np.random.default_rng(0).uniform(0, 1, shape).astype("f")


def loaded(network, shape, spec=""):
    weights = Layers()
    function = tf.function(lambda x: network(weights, x), input_signature=[tf.TensorSpec(shape, name="x")])
    return vs.load(function, spec), function


def assert_tiled(model, x, truth, memory=300_000, passes=None, **options):
    found = model.tiled(x, memory=memory, progress=False, **options)
    assert found.plan.strips * found.plan.tiles > 1
    assert found.plan.passes == (passes or found.plan.passes)
    truth = truth if isinstance(truth, dict) else dict.fromkeys(found, truth)
    assert found.keys() == truth.keys()
    for name in truth:
        assert_same(found[name], truth[name])
    return found


IMAGE = (None, None, None, 3)


def test_one_band_computes_nothing_twice():
    model, plain = loaded(unet, IMAGE)
    x = noise(1, 512, 48, 3)
    plan = assert_tiled(model, x, plain(x), 1_000_000).plan
    assert (plan.passes, plan.tiles, plan.repeats) == (1, 1, 1)


def test_several_strides_share_a_pass_over_several_bands():
    model, plain = loaded(scales, IMAGE)
    x = noise(1, 72, 400, 3)
    assert assert_tiled(model, x, plain(x), passes=1).plan.tiles > 1


def test_a_batch_and_a_single_sample_in_another_layout():
    model, plain = loaded(unet, IMAGE, "(N, C, H?, W?)")
    x = noise(3, 64, 72, 3)
    truth = np.transpose(plain(x)["mask"], (0, 3, 1, 2))
    assert_tiled(model, x.transpose(0, 3, 1, 2), truth)
    assert_tiled(model, x[1].transpose(2, 0, 1), truth[1])


def test_a_volume():
    x = inputs = keras.Input((None, None, None, 1))
    skip = layers.Conv3D(3, 3, padding="same", activation="relu")(x)
    x = layers.Conv3D(4, 3, padding="same")(layers.MaxPooling3D(2)(skip))
    up = [layers.Conv3DTranspose(2, 3, 2, "same")(x), layers.UpSampling3D(2)(x), skip]
    network = keras.Model(inputs, layers.Conv3D(1, 3, padding="same")(layers.Concatenate()(up)))
    volume = noise(1, 22, 36, 34, 1)
    found = assert_tiled(vs.load(network), volume, network(volume), 900_000)
    assert found.plan.tiles >= 4


@pytest.mark.parametrize("hop, pads", [(160, False), (100, True), (400, False)])
def test_a_spectrogram(hop, pads):
    def network(weights, wave):
        power = tf.abs(tf.signal.stft(wave, 400, hop, pad_end=pads))
        return weights.conv(tf.math.log1p(power), "frames", stride=2)

    model, plain = loaded(network, (None, None), "(N, T?)")
    wave = noise(1, 50_003)
    assert_tiled(model, wave, plain(wave))


def excited(weights, x):
    for name in "abc":
        x = weights.conv(x, name, 6)
        x = x * tf.sigmoid(
            weights.conv(tf.reduce_mean(x, [1, 2], keepdims=True), f"gate_{name}", 6, window=1)
        )
    return x


def instance_norm(weights, x):
    x, one = weights.conv(x, "first"), tf.ones([4])
    return weights.conv(tf.compat.v1.nn.fused_batch_norm(x, one, one, is_training=True)[0], "second")


GROUPS = layers.GroupNormalization(2)
GROUPS.build((None, None, None, 4))
REDUCING = {
    "pool": classifier,
    "squeeze and excite": excited,
    "instance norm": instance_norm,
    "group norm": lambda weights, x: weights.conv(GROUPS(weights.conv(x, "first")), "second"),
    "standardised": lambda weights, x: weights.conv(tf.image.per_image_standardization(x), "first"),
    "by the maximum": lambda weights, x: (y := weights.conv(x, "first")) / tf.reduce_max(y),
    "a profile": lambda weights, x: tf.reduce_mean(weights.conv(x, "first"), 2),
    "a heat map": lambda weights, x: tf.nn.softmax(
        tf.reshape(weights.conv(x, "first", 1), [tf.shape(x)[0], -1])
    ),
    "contrast": lambda _, x: tf.image.adjust_contrast(x, 1.5),
}


@pytest.mark.parametrize("name", REDUCING)
def test_reductions_are_exact(name):
    model, plain = loaded(REDUCING[name], IMAGE, "(N, H?, W?, 3)")
    x = noise(1, 131, 97, 3)
    assert_tiled(model, x, plain(x), 200_000)


def coordinates(weights, x):
    rows, columns = (tf.linspace(0.0, 1.0, tf.shape(x)[axis]) for axis in (1, 2))
    grid = tf.stack(tf.meshgrid(rows, columns, indexing="ij"), -1)
    return weights.conv(tf.concat([x, grid[None]], -1), "first")


def anchors(weights, x):
    levels = [fine := weights.conv(x, "fine", 8, 2), weights.conv(fine, "coarse", 8, 2)]
    return tf.concat([tf.reshape(each, [tf.shape(x)[0], -1, 4]) for each in levels], 1)


MEANS = tf.constant([0.1, 0.2, 0.3])
PLACED = {
    "coordinates": coordinates,
    "anchors": anchors,
    "flipped": lambda weights, x: weights.conv(x, "both") + weights.conv(x[:, ::-1], "both")[:, ::-1],
    "rotated": lambda weights, x: weights.conv(tf.image.rot90(x), "first"),
    "by corners": lambda weights, x: tf.compat.v1.image.resize_bilinear(
        weights.conv(x, "first", stride=4), tf.shape(x)[1:3], align_corners=True
    ),
    "to a fixed size": lambda weights, x: weights.conv(tf.image.resize(x, [60, 70], antialias=True), "first"),
    "to a size that is folded": lambda _, x: tf.image.resize(x, [64, 64], "lanczos3", antialias=True),
    "by a captured tensor": lambda weights, x: weights.conv(x - MEANS, "first"),
    "running along rows": lambda weights, x: tf.cumsum(weights.conv(x, "first"), 2),
    "classes": lambda weights, x: tf.argmax(weights.conv(x, "first"), -1),
}


@pytest.mark.parametrize("name", PLACED)
def test_what_follows_from_a_place_or_a_size(name):
    model, plain = loaded(PLACED[name], IMAGE, "(N, H?, W?, 3)")
    x = noise(1, 131, 97, 3)
    assert_tiled(model, x, plain(x), 200_000)


@pytest.mark.parametrize("method", ["bilinear", "bicubic"])
def test_a_resize_spreads_a_missing_value_as_far_as_its_kernel_does(method):
    model, plain = loaded(lambda _, x: tf.image.resize(x, tf.shape(x)[1:3] * 3, method), IMAGE)
    x = noise(1, 61, 53, 3)
    x[0, 30, 30] = np.nan
    assert_tiled(model, x, plain(x))


def sorting(weights, x, stride):
    x = weights.conv(weights.conv(x, "wide", 16), "narrow", 2, stride)
    with tf.name_scope("ranking"):
        return tf.sort(tf.reshape(x, [tf.shape(x)[0], -1]))


def test_a_layer_that_needs_everything_is_tiled_up_to():
    model, plain = loaded(lambda weights, x: sorting(weights, x, 8), IMAGE)
    x = noise(1, 160, 120, 3)
    assert_tiled(model, x, plain(x), 400_000)


def test_what_cannot_be_tiled_is_refused_before_it_runs():
    model, plain = loaded(lambda weights, x: sorting(weights, x, 1), IMAGE)
    for attempt in model.tiled, model:
        with pytest.raises(vs.ShapeError, match=r"ranking.* needs all of its input at once") as refusal:
            attempt(noise(1, 320, 240, 3), memory="1MB")
    assert model.stats.calls == 0
    sizes = map(int, re.search(r"fits whole is (\d+) x (\d+)", str(refusal.value)).groups())
    x = noise(1, *sizes, 3)
    for attempt in model.tiled, model:
        assert_same(np.asarray(attempt(x, memory="1MB")["output_0"]), plain(x))


@pytest.mark.parametrize(
    "obstacle",
    [
        lambda x: tf.einsum("bhwc,bhwd->bcd", x, x),
        lambda x: tf.nn.max_pool_with_argmax(x, 2, 2, "SAME")[1],
        lambda x: tf.roll(x, [2, 2], [1, 2]),
    ],
)
def test_a_refusal_blames_the_obstacle_and_not_the_hungriest_layer(obstacle):
    def network(weights, x):
        x = weights.conv(weights.conv(x, "wide", 32), "narrow")
        with tf.name_scope("obstacle"):
            return obstacle(x)

    with pytest.raises(vs.ShapeError, match=r"obstacle\S* needs all of its input"):
        loaded(network, IMAGE)[0].tiled(noise(1, 320, 240, 3), memory="1MB")


def test_items_of_different_sizes_are_refused():
    with pytest.raises(vs.InputError, match="one at a time"):
        loaded(unet, IMAGE)[0].tiled([noise(8, 8, 3), noise(16, 8, 3)])


def test_a_model_with_state_is_refused():
    seen = tf.Variable(0.0)
    model, _ = loaded(lambda _, x: x + seen.assign_add(1), IMAGE)
    with pytest.raises(vs.ShapeError, match="keeps state"):
        model(noise(1, 320, 240, 3), memory="100kB")
    assert seen == 0


def test_a_tap_of_a_reshaped_model():
    model, _ = loaded(unet, (1, 16, 16, 3), "(N, H?, W?, 3)")
    weights, x = Layers(), noise(1, 88, 120, 3)
    truth = weights.conv(tf.nn.max_pool2d(weights.conv(tf.constant(x), "down0"), 2, 2, "VALID"), "down1")
    assert_tiled(model.tap("down1"), x, truth)


@pytest.mark.parametrize(
    "lines, options",
    [
        ("", {"on_mismatch": "pad"}),
        ("", {"on_mismatch": "pad", "pad_mode": "reflect", "restore": True}),
        ("", {"on_mismatch": "pad", "pad_mode": "edge"}),
        ("postprocess Softmax()", {"on_mismatch": "resize", "restore": True}),
        ("preprocess Resize(96, 104) -> ToTensor() -> Normalize(0.4, 0.2)", {"restore": True}),
        ("preprocess Letterbox(128, 128) -> ToTensor()", {"restore": True}),
        ("preprocess CenterCrop(96, 160) -> Percentile(1, 99.8)\npostprocess Sigmoid()", {"restore": True}),
    ],
)
def test_the_options_do_what_they_do_in_a_call(lines, options):
    model, _ = loaded(unet, IMAGE, f"(N, H?, W?, 3)\n{lines}")
    image = (noise(150, 117, 3) * 255).astype(np.uint8)
    whole = model(image, **options)
    assert_tiled(model, image, dict(whole), **options)
    called = model(image, memory=300_000, **options)
    assert model.stats.calls == 1 and isinstance(called["mask"], tf.Tensor)
    assert_same(called["mask"].numpy(), whole["mask"])


def test_a_large_item_that_fits_runs_in_strips_until_a_pool_would_pay(monkeypatch):
    for name in "_ALWAYS_FITS", "_FASTER_FROM", "_FASTER_WITH_A_POOL_FROM", "_MEMORY_FOR_SPEED":
        monkeypatch.setattr(tiler, name, 1_000_000)
    (model, plain), x = loaded(unet, IMAGE), noise(1, 512, 48, 3)
    assert model.tiled(x, progress=False).plan.strips > 1
    for _ in range(3):
        assert_same(model(x)["mask"].numpy(), plain(x)["mask"])
    assert model.stats.calls == uses_onednn()


def test_a_list_that_the_steps_bring_to_one_size_keeps_to_the_memory():
    model, plain = loaded(unet, IMAGE, "(N, H?, W?, 3)\npreprocess Resize(160, 128, antialias=False)")
    images = [noise(150, 117, 3), noise(150, 117, 3)[::-1], noise(90, 200, 3)]
    found = model(images, memory=300_000)["mask"].numpy()
    assert model.stats.calls == 0
    assert_same(found, plain(tf.stack([tf.image.resize(each, (160, 128)) for each in images]))["mask"])


def test_the_table_of_a_long_resize_counts_in_the_memory():
    model, plain = loaded(
        lambda _, x: tf.image.resize(x[:, :, None], [tf.shape(x)[1] * 3, 1])[:, :, 0],
        (None, None, 1),
        "(N, T?, 1)",
    )
    x = noise(1, 1_000_000, 1)
    with pytest.raises(vs.ShapeError, match="does not fit"):
        model.tiled(x, memory="40MB")
    assert_same(model.tiled(x, memory="200MB", progress=False)["output_0"], plain(x))


@pytest.mark.parametrize("dtype", ["uint16", "int16", "float32"])
def test_percentiles_are_numpys(dtype):
    model, _ = loaded(lambda _, x: x + 0, IMAGE, "(N, H?, W?, 3)\npreprocess Percentile(0.7, 99.8)")
    images = (np.random.default_rng(0).normal(size=(2, 150, 117, 3)) * [9000, 3, 200]).astype(dtype)
    low, high = np.percentile(images.astype("f"), [0.7, 99.8], (1, 2), keepdims=True)
    assert_tiled(model, images, ((images - low) / (high - low)).astype("f"), passes=3)


def test_several_inputs_and_constants():
    def network(image, mask, gain):
        return tf.nn.avg_pool2d(image * mask * gain, 3, 1, "SAME")

    specs = [tf.TensorSpec(IMAGE), tf.TensorSpec((None, None, None, 1)), tf.TensorSpec(())]
    model = vs.load(
        tf.function(network, input_signature=specs), "image: (N, H?, W?, 3)\nmask: (N, H?, W?, 1)"
    )
    given = {"image": noise(1, 150, 117, 3), "mask": noise(1, 150, 117, 1)}
    assert_tiled(model, given | {"gain": 3}, network(**given, gain=3))
    assert_tiled(model, given, network(**given, gain=2), constants={"gain": 2})


@pytest.mark.parametrize(
    "name, spec, outputs, shape",
    [
        ("mtcnn_pnet", "", (), (1, 201, 163, 3)),
        ("fsrcnn_x3", "(N, H?, W?, 1)", "NCHW_output", (1, 131, 97, 1)),
    ],
)
def test_published_models(name, spec, outputs, shape, shared):
    folder = shared / "models" / name
    path = folder if (folder / "saved_model.pb").exists() else next(folder.glob("*.pb"))
    model, x = vs.load(path, spec, outputs=outputs), noise(*shape)
    assert_tiled(model, x, by_tensorflow(path, model, x), 1_000_000)


def by_tensorflow(path, model, x):
    if path.is_dir():
        signature = next(iter(tf.saved_model.load(str(path)).signatures.values()))
        return {name: each.numpy() for name, each in signature(tf.constant(x)).items()}
    graph_def = tf.compat.v1.GraphDef.FromString(path.read_bytes())
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        fed = {f"{name}:0": tf.constant(x) for name in model.inputs}
        found = tf.import_graph_def(graph_def, fed, [f"{name}:0" for name in model.graph.outputs])
        return dict(zip(model.graph.outputs, session.run(found), strict=True))


def test_a_published_unet_with_random_weights(shared):
    saved = saved_model_pb2.SavedModel.FromString(
        (shared / "models/unet_pancreatic/saved_model.pb").read_bytes()
    )
    (signature,) = saved.meta_graphs[0].signature_def.values()
    (given,), (made,) = (
        [each.name for each in ports.values()] for ports in (signature.inputs, signature.outputs)
    )
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.compat.v1.train.import_meta_graph(saved.meta_graphs[0], clear_devices=True)
        session.run(tf.compat.v1.global_variables_initializer())
        x = noise(1, 104, 136, session.graph.get_tensor_by_name(given).shape[-1])
        truth = session.run(made, {given: x})
        frozen = tf.compat.v1.graph_util.convert_variables_to_constants(
            session, session.graph_def, [made[:-2]]
        )
    model = vs.load(frozen, "(N, H?, W?, C)", outputs=made)
    assert_tiled(model, x, truth, model.peak_bytes(H=104, W=136) // 2)


@pytest.mark.slow
def test_efficientnet():
    network, x = (
        keras.applications.EfficientNetB0(weights=None, include_top=False),
        noise(1, 411, 333, 3) * 255,
    )
    for layer in network.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0
    network(x, training=True)  # so that the activations do not fade away
    model = vs.load(network, "(N, H?, W?, 3)")
    assert_tiled(model, x, network(x), model.peak_bytes(H=411, W=333) // 4)


def pooled_below(x, limit, check=tf.compat.v1.assert_less):
    with tf.control_dependencies([check(x, limit)]):
        return tf.nn.max_pool2d(x, 3, 1, "SAME")


def bare_check(x, limit):
    return tf.raw_ops.Assert(condition=tf.reduce_max(x) < limit, data=["too bright"])


@pytest.mark.parametrize("check", [tf.compat.v1.assert_less, bare_check])
@pytest.mark.parametrize("branches", [False, True])
def test_an_assertion_in_a_graph_of_tensorflow_1(request, branches, check):
    request.addfinalizer(tf.compat.v1.enable_control_flow_v2)
    tf.compat.v1.disable_control_flow_v2()
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, IMAGE, "x")
        taken, spared = (lambda: pooled_below(x, 1.0, check)), (lambda: pooled_below(x, 0.0, check))
        tf.identity(tf.cond(tf.shape(x)[1] > 9, taken, spared) if branches else taken(), "y")
    assert not any(op.type.endswith("If") for op in graph.get_operations())
    model, x = vs.load(graph.as_graph_def(), outputs="y"), noise(1, 150, 117, 3)
    assert_tiled(model, x, tf.nn.max_pool2d(x, 3, 1, "SAME"))
    with pytest.raises(vs.ModelError, match="does not hold"):
        model.tiled(x * 2, memory=300_000)
