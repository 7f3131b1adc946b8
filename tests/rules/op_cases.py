"""Small graphs that between them use every op with a rule.

A case is its inputs' shapes and a function of the inputs. In "H,3; W,3" letters are sizes that vary.
"""

from dataclasses import dataclass
from io import BytesIO
from itertools import product

import numpy as np
import tensorflow as tf
from PIL import Image

raw, v1 = tf.raw_ops, tf.compat.v1


@dataclass(frozen=True)
class Case:
    shapes: str
    build: object
    by_data: bool = False  # whether the data may decide some of its sizes


CASES = {}
# Formulas do not follow these. They must say so, and a walk with numbers must give the answer.
NEED_NUMBERS = {
    "step by a size",
    "element of a reversed range",
    "position table from a slice",
    "size power of a size",
}
# These show that a rule refuses what the kernel does at any size.
NEVER_OK = {"reshape [0, -1]", "reshape [-1, -1]", "index slice(100, None, None)"}


def case(name, shapes, build, by_data=False):
    assert name not in CASES, name
    CASES[name] = Case(shapes, build, by_data)


def ones(*shape):
    return tf.constant(np.ones(shape, "float32"))


def size(x, axis=0):
    return tf.shape(x)[axis]


def ints(x, dtype=tf.int32):
    """Zeros that come from the data."""
    return tf.cast(x, dtype)


def shown(value):
    """A tensor whose shape reveals these integers."""
    return tf.zeros(tf.reshape(tf.cast(value, tf.int32), [-1]))


# Convolution and pooling

for pad, (k, s) in product(["SAME", "VALID"], [(1, 2), (2, 1), (3, 2), (2, 3), (5, 2)]):
    for name, shapes, build in [
        ("conv1d", "1,H,2", lambda x, k, s, p: tf.nn.conv1d(x, ones(k, 2, 3), s, p)),
        ("conv2d", "1,H,W,2", lambda x, k, s, p: tf.nn.conv2d(x, ones(k, 2, 2, 3), [s, 1], p)),
        ("conv3d", "1,H,W,3,2", lambda x, k, s, p: tf.nn.conv3d(x, ones(k, 2, 2, 2, 3), [1, s, 1, 2, 1], p)),
        ("dilated", "1,H,W,2", lambda x, k, s, p: tf.nn.conv2d(x, ones(k, 2, 2, 3), 1, p, dilations=[s, 2])),
        ("atrous", "1,H,W,2", lambda x, k, s, p: tf.nn.convolution(x, ones(k, 2, 2, 3), 1, p, dilations=s)),
        (
            "depthwise",
            "1,H,W,2",
            lambda x, k, s, p: tf.nn.depthwise_conv2d(x, ones(k, 2, 2, 3), [1, s, s, 1], p),
        ),
        ("max_pool", "1,H,W,2", lambda x, k, s, p: tf.nn.max_pool2d(x, [k, 2], [s, 1], p)),
        ("avg_pool", "1,H,W,2", lambda x, k, s, p: tf.nn.avg_pool2d(x, [k, 2], [s, 1], p)),
        ("max_pool3d", "1,H,W,3,2", lambda x, k, s, p: tf.nn.max_pool3d(x, [k, 2, 2], [s, 1, 2], p)),
        ("avg_pool3d", "1,H,W,3,2", lambda x, k, s, p: tf.nn.avg_pool3d(x, [k, 2, 2], [s, 1, 2], p)),
        ("argmax_pool", "1,H,W,2", lambda x, k, s, p: tf.nn.max_pool_with_argmax(x, [k, 2], [s, 1], p)),
        (
            "pool_v2",
            "1,H,W,2",
            lambda x, k, s, p: raw.MaxPoolV2(input=x, ksize=[1, k, 2, 1], strides=[1, s, 1, 1], padding=p),
        ),
        (
            "patches",
            "1,H,W,2",
            lambda x, k, s, p: tf.image.extract_patches(x, [1, k, 2, 1], [1, s, 1, 1], [1, 1, 2, 1], p),
        ),
        (
            "volume_patches",
            "1,H,W,3,2",
            lambda x, k, s, p: tf.extract_volume_patches(x, [1, k, 2, 2, 1], [1, s, 1, 1, 1], p),
        ),
        (
            "dilation2d",
            "1,H,W,2",
            lambda x, k, s, p: tf.nn.dilation2d(x, ones(k, 2, 2), [1, s, 1, 1], p, "NHWC", [1, 1, 2, 1]),
        ),
        (
            "transposed",
            "1,H,2,2; W",
            lambda x, y, k, s, p: tf.nn.conv2d_transpose(x, ones(k, 1, 3, 2), [1, size(y), 2, 3], [s, 1], p),
        ),
        (
            "transposed3d",
            "1,H,2,2,2; W",
            lambda x, y, k, s, p: tf.nn.conv3d_transpose(
                x, ones(k, 1, 1, 3, 2), [1, size(y), 2, 2, 3], [s, 1, 1], p
            ),
        ),
        (
            "depthwise_transposed",
            "1,H,1,2; W",
            lambda x, y, k, s, p: tf.nn.depthwise_conv2d_backprop_input(
                [1, size(y), 1, 2], ones(k, 1, 2, 1), x, [1, s, s, 1], p
            ),
        ),
    ]:
        case(f"{name} {pad} {k}/{s}", shapes, lambda *xs, build=build, given=(k, s, pad): build(*xs, *given))

EXPLICIT = [[0, 0], [1, 2], [0, 1], [0, 0]]
case("conv explicit", "1,H,W,2", lambda x: tf.nn.conv2d(x, ones(6, 3, 2, 1), 2, EXPLICIT))
case(
    "depthwise explicit",
    "1,H,W,2",
    lambda x: tf.nn.depthwise_conv2d(x, ones(6, 3, 2, 1), [1, 2, 2, 1], EXPLICIT),
)
case("max_pool explicit", "1,H,W,2", lambda x: tf.nn.max_pool2d(x, [5, 3], 2, EXPLICIT))
case(
    "transposed explicit",
    "1,H,2,2; W",
    lambda x, y: tf.nn.conv2d_transpose(x, ones(3, 2, 3, 2), [1, size(y), 4, 3], 2, EXPLICIT),
)
case(
    "transposed batch and depth",
    "H,2,2,W",
    lambda x: tf.nn.conv2d_transpose(x, ones(1, 1, 3, 2), [2, 2, 2, 3], 1),
)
case(
    "grouped",
    "1,H,2,W",
    lambda x: tf.nn.conv2d(tf.pad(x, [[0, 0]] * 3 + [[1, 0]]), ones(1, 1, 2, 4), 1, "SAME"),
)
case("depthwise depth", "1,H,2,W", lambda x: tf.nn.depthwise_conv2d(x, ones(1, 1, 2, 2), [1] * 4, "SAME"))
case("filter from data", "1,H,3,2; W,2,2,1", lambda x, y: tf.nn.conv2d(x, y, 1, "VALID"))
case(
    "conv of any rank",
    "1,H,W,2",
    lambda x: raw.Conv(input=x, filter=ones(3, 2, 2, 4), strides=[1, 2, 1, 1], padding="VALID"),
)
case("pool over depth", "1,H,2,W", lambda x: tf.nn.max_pool2d(x, [1, 1, 1, 2], [1, 1, 1, 2], "VALID"))
case(
    "pool as large as the map",
    "1,H,W,2",
    lambda x: raw.MaxPoolV2(input=x, ksize=[1, size(x, 1), size(x, 2), 1], strides=[1] * 4, padding="VALID"),
)
case("bias", "H,W", lambda x: tf.nn.bias_add(x, ones(3)))
case("bias channels first", "1,H,W,2", lambda x: tf.nn.bias_add(x, ones(3), "NCHW"))
case("batch norm", "1,H,2,W", lambda x: v1.nn.fused_batch_norm(x, *[ones(3)] * 4, is_training=False)[0])
case("batch norm training", "1,H,2,W", lambda x: v1.nn.fused_batch_norm(x, ones(3), ones(3)))
case("lrn", "1,H,W,2", tf.nn.local_response_normalization)
case("softmax", "H,W", lambda x: (tf.nn.softmax(x), tf.nn.log_softmax(x, 0)))
case("top_k", "H,W", lambda x: tf.nn.top_k(x, 3))
case("top_k by size", "H; W", lambda x, y: tf.nn.top_k(x, size(y) - 2))
case("sort", "H,W", lambda x: (tf.sort(x, 0), tf.argsort(x)))
case("in_top_k", "H,3; W", lambda x, y: tf.math.in_top_k(ints(y), x, 2))
case("nth_element", "H,W", lambda x: raw.NthElement(input=x, n=2))
case("cross entropy", "H,3; W,3", lambda x, y: raw.SoftmaxCrossEntropyWithLogits(features=x, labels=y))
case(
    "sparse cross entropy",
    "H,3; W",
    lambda x, y: raw.SparseSoftmaxCrossEntropyWithLogits(features=x, labels=ints(y)),
)
case("dropout", "H,W", lambda x: tf.nn.dropout(x, 0.5))
case("moments", "H,W", lambda x: (*tf.nn.moments(x, [0]), tf.nn.l2_loss(x), tf.nn.l2_normalize(x, 1)))
case(
    "ctc",
    "H,W,3",
    lambda x: tf.sparse.to_dense(tf.nn.ctc_greedy_decoder(x, tf.fill([size(x, 1)], size(x)))[0][0]),
    True,
)
case(
    "ctc beam",
    "H,W,3",
    lambda x: tf.nn.ctc_beam_search_decoder(x, tf.fill([size(x, 1)], size(x)), 2)[1],
    True,
)

# Indices and lengths that do not come from the data


def sparse(x, rows):
    return tf.SparseTensor([[0, 1], [2, 4]], [1.0, 2.0], tf.cast([rows, size(x)], tf.int64))


for name, shapes, build in [
    ("unsorted segments", "H,2", lambda x: tf.math.unsorted_segment_sum(x, tf.range(size(x)) // 2, 3)),
    ("dropped segments", "H,2", lambda x: tf.math.unsorted_segment_max(x, tf.range(size(x)) - 2, 3)),
    ("segments", "H,2", lambda x: tf.math.segment_sum(x, tf.range(size(x)) // 2)),
    ("sparse segments", "H,2", lambda x: tf.sparse.segment_sum(x, [0, 3], [0, 2])),
    (
        "counted sparse segments",
        "H,2; W",
        lambda x, y: tf.sparse.segment_mean(x, [0, 3], [0, 2], num_segments=size(y)),
    ),
    ("reverse_sequence", "W,H", lambda x: tf.reverse_sequence(x, [5, 2], 1, 0)),
    (
        "reverse whole sequences",
        "H,W; H",
        lambda x, y: tf.reverse_sequence(x, tf.fill([size(x)], size(y)), 1, 0),
    ),
    ("stitch", "H,2; W,2", lambda x, y: tf.dynamic_stitch([tf.range(4), [6, 1]], [x, y])),
    ("stitch with gaps", "H", lambda x: shown(tf.shape(tf.dynamic_stitch([[0, 3]], [[size(x), 2]])))),
    ("ctc", "H,W,3", lambda x: tf.nn.ctc_greedy_decoder(x, [6, 2])[1]),
    ("ctc beam", "H,W,3", lambda x: tf.nn.ctc_beam_search_decoder(x, [4], 2)[1]),
    ("labels", "W,H", lambda x: tf.nn.sparse_softmax_cross_entropy_with_logits([4, 0], x)),
    ("repeats", "2,H", lambda x: tf.repeat(x, [1, 2, 3, 1], 1)),
    ("partition", "H", lambda x: tf.dynamic_partition(x, tf.range(size(x)) // 2, 2)),
    ("crops", "H,3,3,1", lambda x: tf.image.crop_and_resize(x, ones(2, 4), [0, 2], [2, 2])),
    ("dense", "H; W", lambda x, y: tf.sparse.to_dense(sparse(x, size(y)))),
    (
        "dense values",
        "H",
        lambda x: raw.SparseToDense(
            sparse_indices=[0, 2], output_shape=[4], sparse_values=x, default_value=0.0
        ),
    ),
    ("sparse product", "H,2; W", lambda x, y: tf.sparse.sparse_dense_matmul(sparse(x, size(y)), x)),
    ("ragged rows", "H,2", lambda x: tf.gather(tf.RaggedTensor.from_tensor(x), [3, 0]).flat_values),
    ("many coordinates", "H,W", lambda x: tf.gather_nd(x, np.tile([[0, 4], [2, 1]], [100, 1]))),
]:
    case(f"constant {name}", shapes, build, name in ("ctc", "ctc beam", "partition", "ragged rows"))
case("padded sizes", "H", lambda x: shown(tf.pad(tf.shape(x), [[1, 1]], constant_values=2)))
case("multiscale", "1,H,W,1", lambda x: tf.image.ssim_multiscale(x, x * 0.9, 1.0, (0.5, 0.5), 2))

# Images

for method in "bilinear", "nearest", "bicubic", "area", "lanczos3":
    case(f"resize {method}", "1,H,W,2", lambda x, m=method: tf.image.resize(x, [size(x, 1) - 2, 5], m))
case("resize keeping the aspect", "1,H,W,2", lambda x: tf.image.resize(x, [5, 9], preserve_aspect_ratio=True))
case("resize with pad", "1,H,W,2", lambda x: tf.image.resize_with_pad(x, 5, 4))
case("crop or pad", "1,H,W,2", lambda x: tf.image.resize_with_crop_or_pad(x, 4, 3))
case("central crop", "1,H,W,2", lambda x: tf.image.central_crop(x, 0.5))
case("crop to box", "1,H,W,2", lambda x: tf.image.crop_to_bounding_box(x, 1, 0, 3, 2))
case("pad to box", "1,H,W,2", lambda x: tf.image.pad_to_bounding_box(x, 1, 0, 5, 4))
case("crop_and_resize", "1,H,2,2; W,4", lambda x, y: tf.image.crop_and_resize(x, y, [0, 0], [3, 2]))
case("glimpse", "H,3,3,2; W,2", lambda x, y: tf.image.extract_glimpse(x, [2, 2], y))
case("flips", "1,H,W,2", lambda x: (tf.image.flip_left_right(x), tf.image.rot90(x)))
case("hsv", "H,W", lambda x: tf.image.hsv_to_rgb(tf.image.rgb_to_hsv(x)))
case("hue", "1,H,W", lambda x: tf.image.adjust_saturation(tf.image.adjust_hue(x, 0.1), 2))
case("contrast", "1,H,W,3", lambda x: tf.image.per_image_standardization(tf.image.adjust_contrast(x, 2)))
case("gray", "1,H,W", lambda x: tf.image.grayscale_to_rgb(tf.image.rgb_to_grayscale(x)))
case("sobel", "1,H,W,2", tf.image.sobel_edges)
case(
    "projective",
    "H,2,2,1; W,8",
    lambda x, y: raw.ImageProjectiveTransformV3(
        images=x, transforms=y, output_shape=[3, 4], fill_value=0.0, interpolation="NEAREST"
    ),
)
case("draw boxes", "H,2,2,3; W,1,4", lambda x, y: tf.image.draw_bounding_boxes(x, y, ones(1, 4)))
case("nms", "H,4; W", lambda x, y: tf.gather(x, tf.image.non_max_suppression(x, y, 3)), True)
case("nms with scores", "H,4; W", lambda x, y: tf.image.non_max_suppression_with_scores(x, y, 3), True)
case(
    "nms padded",
    "H,4; W",
    lambda x, y: raw.NonMaxSuppressionV4(
        boxes=x,
        scores=y,
        max_output_size=3,
        iou_threshold=0.5,
        score_threshold=0.0,
        pad_to_max_output_size=True,
    ),
)
case("nms combined", "1,H,1,4; 1,W,2", lambda x, y: tf.image.combined_non_max_suppression(x, y, 2, 5))
case(
    "nms per class",
    "1,H,1,4; 1,W,2",
    lambda x, y: tf.image.combined_non_max_suppression(x, y, 2, 5, pad_per_class=True),
)
case(
    "png",
    "H,W,3",
    lambda x: tf.image.resize(tf.io.decode_png(tf.io.encode_png(ints(x, tf.uint8)), 3), [4, 4]),
    True,
)
case("jpeg", "H,W,3", lambda x: tf.io.decode_jpeg(tf.io.encode_jpeg(ints(x, tf.uint8))), True)
case(
    "any image",
    "H,W,3",
    lambda x: tf.io.decode_image(tf.io.encode_png(ints(x, tf.uint8)), 3, expand_animations=False),
    True,
)

# Moving elements about

case("space_to_depth", "1,H,W,2", lambda x: tf.nn.space_to_depth(x, 2))
case("depth_to_space", "1,H,2,W", lambda x: tf.nn.depth_to_space(x, 2))
case("space_to_batch", "1,H,W,2", lambda x: tf.space_to_batch(x, [2, 3], [[1, 0], [0, 2]]))
case(
    "space_to_batch v1",
    "1,H,W,2",
    lambda x: raw.SpaceToBatch(input=x, paddings=[[1, 0], [0, 2]], block_size=2),
)
case("batch_to_space", "H,W,2", lambda x: tf.batch_to_space(x, [2], [[1, 3]]))
case(
    "batch_to_space v1", "H,W,2,1", lambda x: raw.BatchToSpace(input=x, crops=[[1, 3], [0, 0]], block_size=2)
)
for target in [-1], [2, -1], [-1, 3, 2], [6], [], [0, -1], [-1, -1]:
    case(
        f"reshape {target}", "H,W", lambda x, t=target: tf.reshape(x, tf.constant(t, tf.int32) + 0 * size(x))
    )
case("reshape by sizes", "H,W", lambda x: tf.reshape(x, [size(x, 1) // 2, -1]))
case("reshape to another's shape", "H,2; W,3", lambda x, y: tf.reshape(x, tf.shape(y)))
case("reshape to a size that may be -1", "H; W", lambda x, y: tf.reshape(x, [size(y) - 2, 2]))
case("squeeze", "H,1,W", lambda x: tf.squeeze(x, [0, -2]))
case("squeeze all", "H,1,3", lambda x: tf.squeeze(tf.pad(x, [[1, 0], [0, 0], [0, 0]])))
case("expand_dims", "H,W", lambda x: (tf.expand_dims(x, -1), tf.expand_dims(x, 1)))
case(
    "transpose",
    "H,W,2",
    lambda x: (tf.transpose(x), tf.transpose(x, [1, 2, 0]), raw.ConjugateTranspose(x=x, perm=[0, 2, 1])),
)
case("concat", "H,2; W,2", lambda x, y: tf.concat([x, y, x], 0))
case("concat across", "H,2; W,3", lambda x, y: tf.concat([x, y], -1))
case("concat v1", "H,2; W,3", lambda x, y: raw.Concat(concat_dim=1, values=[x, y]))
case("concat of a part that may be empty", "H,2; W,2", lambda x, y: tf.concat([x[2:], y], 0))
case("stack", "H,2; W,2", lambda x, y: tf.stack([x, y], -2))
case("unstack", "H,W", lambda x: tf.unstack(x, 3, 1))
case("split", "H,W", lambda x: tf.split(x, 3, 1))
case("split by sizes", "H,W", lambda x: tf.split(x, [1, 3], 1))
case("split with a rest", "H,W", lambda x: tf.split(x, [2, -1, 1], -2))
case("split by a size", "H; W", lambda x, y: tf.split(x, [size(y), -1]))
case("tile", "H,W", lambda x: tf.tile(x, [2, size(x) - 2]))
case("repeat", "H,W", lambda x: (tf.repeat(x, 2, 1), tf.repeat(x, size(x, 1), 0), tf.repeat(x, 3)))
for mode in "CONSTANT", "REFLECT", "SYMMETRIC":
    case(f"pad {mode}", "H,W", lambda x, m=mode: tf.pad(x, [[3, 1], [0, 2]], m))
    case(f"pad {mode} by a size", "H; W", lambda x, y, m=mode: tf.pad(x, [[0, size(y) - 2]], m, 1.0))
case("pad to a multiple", "H,W", lambda x: tf.pad(x, [[0, -size(x) % 4], [0, 0]]))
case("slice", "H,W", lambda x: tf.slice(x, [1, 2], [2, -1]))
case("slice by sizes", "H; W", lambda x, y: tf.slice(x, [size(y) - 2], [2]))
case("slice to a size that may be -1", "H; W", lambda x, y: tf.slice(x, [1], [size(y) - 3]))
for index in np.s_[
    2, -3, 1:, :-2, 1:4, -4:-1, -3:5, ::2, 1::3, ::-1, 4:1:-1, -2::-2, :-4:-1, :2:-2, 100:, -100:100,
    (..., 2), (None, ..., None), (slice(1, 3), None, -2), (1, ..., slice(None, None, 2)),
]:  # fmt: skip
    case(f"index {index}", "H,W", lambda x, index=index: x[index])
case("index by a size", "H; W", lambda x, y: x[size(y) - 3])
case("range by sizes", "H; W", lambda x, y: x[size(y) - 3 :])
case("range up to a size", "H; W", lambda x, y: x[: size(y) - 3 : 2])
case("range down from a size", "H; W", lambda x, y: x[size(y) - 3 :: -1])
case("step by a size", "H; W", lambda x, y: x[:: size(y)])
case(
    "slice update",
    "H,2; W,2",
    lambda x, y: raw.TensorStridedSliceUpdate(input=x, begin=[1], end=[4], strides=[1], value=y),
)
case("reverse", "H,W", lambda x: (tf.reverse(x, [1]), tf.roll(x, 2, 0)))
case("reverse_sequence", "H,3; W", lambda x, y: tf.reverse_sequence(x, ints(y), 1, 0))
case("gather", "H,W", lambda x: tf.gather(x, [[0, 3]], axis=1))
case("gather v1", "H,W", lambda x: raw.Gather(params=x, indices=2))
case("gather by data", "H,2; W,3", lambda x, y: tf.gather(x, ints(y)))
case("gather in batches", "H,4,2; W,3", lambda x, y: tf.gather(x, ints(y), batch_dims=1))
case("position table", "H", lambda x: tf.gather(ones(5, 2), tf.range(size(x))))
case(
    "position table with offset",
    "H,W",
    lambda x: tf.gather(ones(6, 2), tf.tile(tf.range(size(x, 1))[None] + 2, [size(x), 1])),
)
case(
    "position table cast",
    "H",
    lambda x: tf.nn.embedding_lookup(
        ones(5, 2), tf.cast(tf.range(0.0, tf.cast(size(x), tf.float32)), tf.int64)
    ),
)
case(
    "position table from a slice", "H", lambda x: tf.gather(ones(5, 2), tf.constant(np.arange(9))[: size(x)])
)
case(
    "position table from a sum",
    "1,H",
    lambda x: tf.gather(ones(5, 2), tf.cumsum(tf.ones_like(x, tf.int32), 1) - 1),
)
case(
    "relative positions",
    "H",
    lambda x: tf.gather(ones(7), tf.range(size(x))[:, None] - tf.range(size(x))[None] + 3),
)
case("clipped positions", "H", lambda x: tf.gather(ones(4), tf.minimum(tf.range(size(x)), 3)))
case(
    "positions that wrap", "H", lambda x: tf.gather(ones(4), tf.where((i := tf.range(size(x))) < 0, i + 4, i))
)
case("gather_nd", "H,W,2", lambda x: tf.gather_nd(x, [[0, 2], [1, 0]]))
case("gather_nd by data", "H,2,3; W,1", lambda x, y: tf.gather_nd(x, ints(y)))
case("gather_nd in batches", "H,2,3; H,W,1", lambda x, y: tf.gather_nd(x, ints(y), batch_dims=1))
case("scatter_nd", "H,1; W,2", lambda x, y: tf.scatter_nd(ints(x), y, [size(x) + 1, 2]))
for op in "Update", "Add", "Sub", "Min", "Max":
    case(
        f"scatter {op}",
        "H,1; W,2",
        lambda x, y, op=op: getattr(raw, f"TensorScatter{op}")(tensor=ones(3, 2), indices=ints(x), updates=y),
    )
case("scatter at a fixed place", "H,2", lambda x: tf.tensor_scatter_nd_update(x, [[3]], ones(1, 2)))
case("one_hot", "H,W", lambda x: (tf.one_hot(ints(x), 3), tf.one_hot(ints(x), size(x), axis=1)))
case("broadcast_to", "H,1; W", lambda x, y: tf.broadcast_to(x, [2, size(y), 3]))
case("ensure_shape", "H,W", lambda x: tf.ensure_shape(x, [None, 3]))
case(
    "bitcast", "H,W", lambda x: (tf.bitcast(x, tf.uint8), tf.bitcast(x, tf.int32), tf.bitcast(x, tf.float64))
)
case("where", "H,W", lambda x: tf.gather_nd(x, tf.where(x > 0.5)), True)
case("boolean_mask", "H,2; H", lambda x, y: tf.boolean_mask(x, y > 0.5), True)
case("unique", "H", lambda x: (*tf.unique(x), *tf.unique_with_counts(x)), True)
case("partition", "H,2; W", lambda x, y: tf.dynamic_partition(x, ints(y), 2), True)
case("stitch", "H,2", lambda x: tf.dynamic_stitch([tf.range(size(x))], [x]), True)
case("set difference", "H; W", lambda x, y: raw.ListDiff(x=x, y=y), True)
case("meshgrid", "H; W", tf.meshgrid)
case("sequence_mask", "H; W", lambda x, y: tf.sequence_mask(ints(x), size(y)))
case(
    "diagonals",
    "H,W",
    lambda x: (
        tf.linalg.diag(x),
        tf.linalg.diag_part(x),
        tf.linalg.band_part(x, -1, 0),
        tf.eye(size(x), size(x, 1)),
    ),
)
case("set diagonal", "H,3; W", tf.linalg.set_diag)
case("band", "H,W", lambda x: tf.linalg.band_part(x, 3, 2))
case("tensor diagonal", "H,W", lambda x: (tf.linalg.tensor_diag(x), tf.linalg.tensor_diag_part(x)))
case(
    "identities",
    "H; W",
    lambda x, y: (
        *tf.identity_n([x, y]),
        tf.stop_gradient(x),
        raw.Snapshot(input=x),
        tf.debugging.check_numerics(y, ""),
    ),
)

# Arithmetic

UNARY = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Digamma Elu Erf Erfc Erfinv Exp Expm1 Floor Inv
IsFinite IsInf IsNan LeakyRelu Lgamma Log Log1p Ndtri Neg OnesLike Reciprocal Relu Relu6 Rint Round Rsqrt Selu
Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Square Tan Tanh ZerosLike"""
BINARY = """Add AddV2 Atan2 Complex Div DivNoNan Equal FloorDiv FloorMod Greater GreaterEqual Less LessEqual
Maximum Minimum Mod Mul MulNoNan NotEqual Pow RealDiv SquaredDifference Sub Xdivy Xlog1py Xlogy"""


def apply(op, *inputs):
    return tf.compat.v1.get_default_graph().create_op(op, list(inputs)).outputs[0]


case("unary", "H,W", lambda x: [apply(op, x) for op in UNARY.split()])
for op in BINARY.split():
    case(op, "H,1; 2,W,3", lambda x, y, op=op: apply(op, x, y))
case("broadcast against a constant", "H,W", lambda x: x + ones(3, 1))
case("broadcast of formulas", "H", lambda x: x[::2] + x[1::2])
case(
    "equal of any shapes",
    "H; W",
    lambda x, y: tf.reduce_all(raw.Equal(x=x, y=y, incompatible_shape_error=False)),
    True,
)
case("logic", "H; W", lambda x, y: ~(x > 0) & (y > 0) | (y < 0))
case("bits", "H; W", lambda x, y: tf.bitwise.left_shift(tf.bitwise.invert(ints(x)) & ints(y), 1))
case(
    "complex parts",
    "H,W",
    lambda x: [
        f(tf.complex(x, x)) for f in (tf.math.real, tf.math.imag, tf.math.angle, tf.math.conj, tf.abs)
    ],
)
case("add_n", "H; W", lambda x, y: tf.add_n([x, y, x]))
case("select", "H,1; W,2", lambda x, y: tf.where(x > 0, y, 0.0))
case("select v1", "H; W,2", lambda x, y: v1.where(x > 0, y, y))
case("select v1 alike", "H,2; W,2", lambda x, y: v1.where(x > 0, x, y))
case("clip", "H; W", lambda x, y: raw.ClipByValue(t=x, clip_value_min=y, clip_value_max=y))
case(
    "quantise",
    "H,W",
    lambda x: (
        tf.quantization.fake_quant_with_min_max_vars(x, 0.0, 1.0),
        tf.quantization.fake_quant_with_min_max_args(x),
        tf.quantization.quantize_and_dequantize_v2(x, 0.0, 1.0),
    ),
)
case(
    "quantise per channel",
    "H,W",
    lambda x: tf.quantization.fake_quant_with_min_max_vars_per_channel(x, -ones(3), ones(3)),
)
case(
    "dequantise",
    "H,W",
    lambda x: tf.quantization.dequantize(*tf.quantization.quantize(x, 0.0, 1.0, tf.quint8)),
)
for op in "sum", "mean", "max", "min", "prod", "euclidean_norm", "logsumexp", "std":
    reduce = getattr(tf.math, f"reduce_{op}")
    case(f"reduce {op}", "H,W,2", lambda x, f=reduce: (f(x), f(x, [0, -1]), f(x, 1, keepdims=True), f(x, [])))
case("reduce logic", "H,W", lambda x: (tf.reduce_all(x > 0, 0), tf.reduce_any(x > 0, 1)))
case("arg extremes", "H,W", lambda x: (tf.argmax(x, 1), tf.argmin(x, -2)))
case("scans", "H,W", lambda x: (tf.cumsum(x, 1), tf.math.cumprod(x), tf.math.cumulative_logsumexp(x)))
for flips in product([False, True], repeat=2):
    case(f"matmul {flips}", "H,3; W,3", lambda x, y, flips=flips: tf.matmul(x, y, *flips))
case("batch matmul", "H,2,3; 2,W,4,3", lambda x, y: tf.matmul(x, y, transpose_b=True))
case("batch matmul inner", "2,3,H; W,4", tf.matmul)
case("batch matmul v1", "H,2,3; W,3,2", lambda x, y: raw.BatchMatMul(x=x, y=y))
case("tensordot", "H,W,2", lambda x: tf.tensordot(x, ones(3, 4), [[1], [0]]))
for equation, shapes in {
    "ab,bc->ac": "2,H; W,3", "ab,ac->abc": "H,2; W,3", "...b,...b->...": "H,2; 3,W,2", "aa->a": "H,W",
    "ab->": "H,W", "a...,b->b...a": "H,2,3; W", "ab,cb": "2,H; 3,W",
}.items():  # fmt: skip
    case(f"einsum {equation}", shapes, lambda *xs, e=equation: tf.einsum(e, *xs))
case(
    "attention",
    "1,H,2,4; 1,W,2,4",
    lambda q, k: tf.einsum("bhqk,bkhd->bqhd", tf.nn.softmax(tf.einsum("bqhd,bkhd->bhqk", q, k)), k),
)
case(
    "causal mask",
    "1,H,4",
    lambda x: tf.matmul(x, x, transpose_b=True) * tf.linalg.band_part(tf.ones([size(x, 1)] * 2), -1, 0),
)
case(
    "fixed causal mask",
    "1,H,4",
    lambda x: tf.matmul(x, x, transpose_b=True) * ones(5, 5)[: size(x, 1), : size(x, 1)],
)


def regular(x):
    return x * 0 + tf.eye(size(x), size(x, 1))


for op in "inv", "det", "cholesky", "slogdet", "eigh", "qr", "svd", "trace":
    case(f"linalg {op}", "H,W", lambda x, op=op: getattr(tf.linalg, op)(regular(x)))
case("linalg full", "H,W", lambda x: (*tf.linalg.qr(x, True), *tf.linalg.svd(x, True)))
case(
    "solve",
    "H,H; W,2",
    lambda x, y: (tf.linalg.solve(regular(x), y), tf.linalg.triangular_solve(regular(x), y)),
)
case("cross", "H,W", lambda x: tf.linalg.cross(x, x))
case(
    "segments",
    "H,2; W",
    lambda x, y: (tf.math.segment_sum(x, ints(y)), tf.math.segment_max(x, ints(y))),
    True,
)
case(
    "unsorted segments",
    "H,2; W",
    lambda x, y: (
        tf.math.unsorted_segment_sum(x, ints(y), 3),
        tf.math.unsorted_segment_max(x, ints(y), size(x)),
    ),
)
case("bincount", "H", lambda x: tf.math.bincount(ints(x), minlength=4, maxlength=4), True)
case("dense bincount", "H,W", lambda x: raw.DenseBincount(input=ints(x), size=4, weights=tf.zeros([0])))
case("searchsorted", "H,2; W,3", lambda x, y: (tf.searchsorted(x, y), tf.searchsorted(x, y, "right")))
case(
    "buckets",
    "H,W",
    lambda x: (raw.Bucketize(input=x, boundaries=[0.5]), tf.histogram_fixed_width(x, [0.0, 1.0], 5)),
)
case(
    "random",
    "H,W",
    lambda x: (
        tf.random.uniform(tf.shape(x)),
        tf.random.normal([size(x) - 2]),
        tf.random.truncated_normal([2]),
        tf.random.uniform([size(x)], 0, 5, tf.int32),
        tf.random.shuffle(x),
    ),
)
case(
    "stateless random",
    "H,W",
    lambda x: (
        tf.random.stateless_uniform(tf.shape(x), [1, 2]),
        tf.random.stateless_normal([size(x)], [1, 2]),
        tf.random.stateless_uniform([3], [1, 2], 0, 5, tf.int32),
    ),
)
case(
    "categorical",
    "H,W",
    lambda x: (tf.random.categorical(x, 3), tf.random.stateless_categorical(x, 2, [1, 2])),
)

# Arithmetic on sizes


def real(value, dtype=tf.float32):
    return tf.cast(value, dtype)


for name, formula in {
    "sum": lambda h, w: 2 * h + w - 4,
    "floor division": lambda h, w: (h - 4) // w + 4,
    "truncating division": lambda h, w: tf.truncatediv(h - 4, 2) + raw.Div(x=h - 5, y=w) + 6,
    "division by zero": lambda h, w: h // (w - 2) + 7,
    "remainders": lambda h, w: [(h - 4) % 3, tf.truncatemod(h - 4, 3) + 2, h % w],
    "extremes": lambda h, w: [tf.maximum(h, w), tf.minimum(h, 3), tf.abs(h - w), tf.sign(h - w) + 1],
    "powers": lambda h, w: [h**2, tf.square(w), -(w - h) + w],
    "power of a size": lambda h, w: 2**h,
    "true division": lambda h, w: [tf.math.ceil(h / 3), tf.floor(h / w), tf.round(h / 2)],
    "float32": lambda h, w: real(h) * (7.0 / real(h)) * 0.7 + real(w) // 2.0,
    "roots": lambda h, w: [tf.sqrt(real(h * w)), tf.math.log(real(h)) / tf.math.log(2.0), 2.0 ** real(w)],
    "choice": lambda h, w: tf.where((h > w) & ~tf.equal(h, 5) | (w <= 1), h, 2 * w),
    "float choice": lambda h, w: tf.where(real(h) / real(w) > 1.5, real(h) * 0.5, real(w)),
    "truth as a number": lambda h, w: h // 2 + tf.cast(tf.not_equal(h % 2, 0), tf.int32),
    "reductions": lambda h, w: [
        f([h, w, 2]) for f in (tf.reduce_prod, tf.reduce_sum, tf.reduce_max, tf.reduce_min)
    ],
    "vector ops": lambda h, w: tf.gather(tf.concat([tf.reverse([h, w], [0]), tf.tile([h], [2])], 0), [0, 3]),
    "more vector ops": lambda h, w: tf.unstack(tf.transpose([[h, 1], [w, 2]]))[0] + tf.split([h, w], 2)[1],
    "scans": lambda h, w: tf.cumsum([h, w]) + tf.cumsum([2, w], exclusive=True, reverse=True),
    "padded vector": lambda h, w: tf.pad(tf.slice([h, w, 3], [1], [2]), [[1, 0]], constant_values=1),
    "updated vector": lambda h, w: tf.tensor_scatter_nd_update([h, 2], [[1]], [w]),
    "broadcast shapes": lambda h, w: tf.broadcast_dynamic_shape([h, 1], [w, 2]),
    "clipped": lambda h, w: tf.clip_by_value(h, 2, 5) + tf.add_n([w, w]),
}.items():
    case(f"size {name}", "H; W", lambda x, y, f=formula: shown(f(size(x), size(y))))
case(
    "shapes",
    "H,W",
    lambda x: (
        shown(tf.size(x)),
        shown(tf.rank(x)),
        shown(tf.shape_n([x, x[0]])[1]),
        shown(tf.shape(x, tf.int64)),
    ),
)
case("fill", "H; W", lambda x, y: tf.fill([size(x) - 3, size(y)], 1.0))
case("range", "H; W", lambda x, y: tf.range(size(x), size(y), 2))
case("range down", "H; W", lambda x, y: tf.range(size(x), size(y), -2))
case("range of floats", "H; W", lambda x, y: tf.range(0.5, real(size(x)), real(size(y)) * 0.3))
case(
    "linspace",
    "H",
    lambda x: (tf.linspace(0.0, 1.0, size(x)), raw.LinSpace(start=0.0, stop=1.0, num=size(x) - 1)),
)

# Signals

for op in "fft", "ifft", "fft2d", "ifft2d", "fft3d", "ifft3d":
    case(op, "2,H,W", lambda x, op=op: getattr(tf.signal, op)(tf.complex(x, x)))
case(
    "rfft",
    "H,W",
    lambda x: (tf.signal.rfft(x), tf.signal.rfft(x, [4]), tf.signal.rfft2d(x), tf.signal.rfft3d(x[None])),
)
case("rfft unpadded", "H,W", lambda x: raw.RFFT(input=x, fft_length=[4]))
case(
    "irfft",
    "H,W",
    lambda x: (
        tf.signal.irfft(tf.complex(*[tf.tile(x, [1, 2])] * 2)),
        tf.signal.irfft2d(tf.complex(x, x), [4, 6]),
    ),
)
case("irfft unpadded", "H,W", lambda x: raw.IRFFT(input=tf.complex(x, x), fft_length=[6]))
for length, step, pad_end in (4, 2, False), (3, 2, False), (4, 2, True), (2, 3, True):
    case(
        f"frame {length}/{step} {pad_end}",
        "H,W",
        lambda x, given=(length, step, pad_end): tf.signal.frame(x, *given),
    )
case("stft", "H,W", lambda x: tf.abs(tf.signal.stft(x, 4, 2)))
case("inverse stft", "H,W", lambda x: tf.signal.inverse_stft(tf.signal.stft(x, 4, 2, pad_end=True), 4, 2))
case("overlap_and_add", "H,W", lambda x: tf.signal.overlap_and_add(x, 2))
case(
    "dct",
    "H,W",
    lambda x: (tf.signal.dct(x), tf.signal.mfccs_from_log_mel_spectrograms(x), tf.signal.fftshift(x)),
)
case(
    "spectrogram",
    "H,W",
    lambda x: raw.Mfcc(spectrogram=raw.AudioSpectrogram(input=x, window_size=3, stride=2), sample_rate=16000),
)
case("wav", "H,1", lambda x: tf.audio.decode_wav(tf.audio.encode_wav(x, 8000), 1, 5))

# Control flow


def checked(check, x):
    with tf.control_dependencies([check]):
        return tf.identity(x)


def in_v1(build):
    def with_switch_and_merge(*inputs):
        v1.disable_control_flow_v2()
        try:
            return build(*inputs)
        finally:
            v1.enable_control_flow_v2()

    return with_switch_and_merge


def loop(body, start, turns, invariant=None):
    shapes = invariant and [tf.TensorShape([]), tf.TensorShape(invariant)]
    return tf.while_loop(lambda i, _: i < turns, lambda i, x: (i + 1, body(x)), [0, start], shapes)[1]


def lstm_weights():
    peepholes = dict.fromkeys(["wci", "wcf", "wco"], ones(4))
    return {"cs_prev": ones(2, 4), "h_prev": ones(2, 4), "w": ones(7, 16), "b": ones(16), **peepholes}


def rnn(x):
    steps = tf.TensorArray(tf.float32, size(x, 1)).unstack(tf.transpose(x, [1, 0, 2]))

    def step(t, state, outputs):
        state = tf.tanh(tf.concat([steps.read(t), state], 1) @ ones(7, 4))
        return t + 1, state, outputs.write(t, state)

    start = 0, tf.zeros([size(x), 4]), tf.TensorArray(tf.float32, size(x, 1))
    _, state, outputs = tf.while_loop(lambda t, *_: t < size(x, 1), step, start)
    return state, outputs.stack()


def array_of(x):
    return tf.TensorArray(tf.float32, size(x)).unstack(x)


def appended(x):
    start = 0, tf.TensorArray(tf.float32, 0, dynamic_size=True)
    return tf.while_loop(lambda i, _: i < size(x), lambda i, a: (i + 1, a.write(i, x[i])), start)[1].stack()


def by_value(x):
    return tf.reduce_sum(x) >= 0


for name, shapes, build, by_data in [
    (
        "cond on a size",
        "H,W",
        lambda x: tf.cond(size(x) > 3, lambda: x[::2], lambda: tf.tile(x, [2, 1])),
        False,
    ),
    (
        "cond guards a failure",
        "H,W",
        lambda x: tf.cond(size(x) % 2 > 0, lambda: x, lambda: tf.split(x, 2)[0]),
        False,
    ),
    (
        "cond with a failing branch",
        "H,W",
        lambda x: tf.cond(size(x) > 3, lambda: tf.split(x, 2, 1)[0], lambda: x),
        False,
    ),
    (
        "cond gives a size",
        "H,W",
        lambda x: shown(tf.cond(size(x) > size(x, 1), lambda: size(x), lambda: 2)),
        False,
    ),
    (
        "cond on a constant",
        "H,W",
        lambda x: tf.cond(v1.placeholder_with_default(False, []), lambda: x[9], lambda: x[0]),
        False,
    ),
    ("cond on data", "H,W", lambda x: tf.cond(by_value(x), lambda: x + 1, lambda: x * 2), False),
    (
        "cond on data, unlike shapes",
        "H,W",
        lambda x: tf.cond(by_value(x), lambda: x, lambda: tf.tile(x, [2, 1])),
        True,
    ),
    (
        "cond in cond",
        "H,W",
        lambda x: tf.cond(
            size(x) > 2, lambda: tf.cond(size(x, 1) > 2, lambda: x[2:, 3], lambda: x[0]), lambda: x[1]
        ),
        False,
    ),
    ("loop", "H,W", lambda x: loop(lambda y: y @ ones(3, 3), tf.ensure_shape(x, [None, 3]), size(x)), False),
    (
        "loop that may not run",
        "H,W",
        lambda x: loop(lambda y: y + y[0, 2], x, size(x) - 2, [None, None]),
        False,
    ),
    ("loop that grows", "H,W", lambda x: loop(lambda y: tf.concat([y, x], 0), x, 3, [None, None]), True),
    ("loop that shrinks", "H,W", lambda x: loop(lambda y: tf.split(y, 2)[0], x, 2, [None, None]), True),
    (
        "loop that indexes",
        "H; W",
        lambda x, y: tf.while_loop(lambda i, _: i < size(y), lambda i, t: (i + 1, t + x[i]), [0, 0.0])[1],
        False,
    ),
    ("loop counts", "H", lambda x: shown(tf.while_loop(lambda i: i < size(x), lambda i: [i + 1], [0])), True),
    (
        "loop in a loop",
        "H,W",
        lambda x: loop(lambda y: loop(lambda z: z + z[2], y, size(x, 1) - 1), x, 2),
        False,
    ),
    (
        "loop in a cond",
        "H,W",
        lambda x: tf.cond(size(x, 1) > 2, lambda: loop(lambda y: y + y[2], x, 2), lambda: x),
        False,
    ),
    (
        "cond in a loop",
        "H,W",
        lambda x: loop(lambda y: tf.cond(size(y, 1) > 2, lambda: y + y[2], lambda: y), x, 2),
        False,
    ),
    (
        "loop that the data ends",
        "H,W",
        lambda x: tf.while_loop(lambda y: tf.reduce_sum(y) > 0.1, lambda y: [y / 2], [x]),
        False,
    ),
    ("rnn", "2,H,W", rnn, False),
    ("map_fn", "H,W", lambda x: tf.map_fn(lambda row: tf.split(row, 2)[0], x), False),
    ("scan", "H,W", lambda x: tf.scan(tf.add, x), False),
    ("appending", "H,W", appended, True),
    ("array read", "H,W", lambda x: (array_of(x).read(2), shown(array_of(x).size())), False),
    ("array gather", "H,W", lambda x: array_of(x).gather([0, 2]), False),
    ("array concat", "H,W", lambda x: array_of(x).concat(), False),
]:
    case(name, shapes, build, by_data)
    case(f"v1 {name}", shapes, in_v1(build), by_data)
case(
    "case on a size",
    "H,W",
    lambda x: tf.switch_case(size(x) - 2, [lambda: x, lambda: x[:, ::2], lambda: tf.split(x, 2)[0]]),
)
case("case on data", "H,W", lambda x: tf.switch_case(ints(x)[0, 0], [lambda: x, lambda: -x]))
case("assert equal", "H; W", lambda x, y: checked(tf.debugging.assert_equal(size(x), size(y)), x))
case(
    "assert shapes", "H,W; W,H", lambda x, y: checked(tf.debugging.assert_equal(tf.shape(x), tf.shape(y)), x)
)
case("assert less", "H", lambda x: checked(tf.debugging.assert_less(size(x), 4), x))
case("assert directly", "H", lambda x: checked(tf.Assert(size(x) % 2 > 0, [x]), x))
case("assert on data", "H", lambda x: checked(tf.debugging.assert_non_negative(x), x))
case("v1 assert", "H", in_v1(lambda x: checked(tf.debugging.assert_less(size(x), 4), x)))
case("call", "H,W", lambda x: tf.function(lambda y: tf.function(lambda z: tf.split(z, 2))(y)[0][:, 1:])(x))
case("compiled call", "H", lambda x: tf.function(lambda y: tf.split(y, 2), jit_compile=True)(x))
case(
    "block lstm",
    "H,2,W",
    lambda x: raw.BlockLSTM(seq_len_max=tf.cast(size(x), tf.int64), x=x, **lstm_weights()),
)

# Strings, tables, parsing, and sparse and ragged tensors


def words(x):
    return tf.strings.as_string(x)


def examples(x):
    return tf.fill(tf.shape(x), b"")


def table():
    return tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(["a"], tf.constant([1], tf.int64)), 0
    )


def embedded(x):
    ids = tf.sparse.from_dense(ints(x, tf.int64) + 1)
    return tf.nn.safe_embedding_lookup_sparse(ones(3, 2), ids)


FEATURES = {"a": tf.io.FixedLenFeature([2], tf.float32, [0, 0]), "b": tf.io.FixedLenFeature([], tf.int64, 0)}
STRINGS = tf.strings
case(
    "strings",
    "H,W",
    lambda x: [
        f(words(x)) for f in (STRINGS.lower, STRINGS.upper, STRINGS.strip, STRINGS.length, STRINGS.to_number)
    ],
)
case("base64", "H", lambda x: tf.io.decode_base64(tf.io.encode_base64(words(x))))
case("regex", "H,W", lambda x: STRINGS.regex_full_match(STRINGS.regex_replace(words(x), "0", "1"), "1"))
case(
    "hashes",
    "H,W",
    lambda x: (
        STRINGS.to_hash_bucket_fast(words(x), 5),
        STRINGS.to_hash_bucket(words(x), 5),
        STRINGS.to_hash_bucket_strong(words(x), 5, [1, 2]),
    ),
)
case("join", "H; W", lambda x, y: STRINGS.join([words(x), "-", words(y)]))
case(
    "reduce_join",
    "H,W",
    lambda x: (STRINGS.reduce_join(words(x), 1), STRINGS.substr(words(x), 0, 2), STRINGS.format("{}", x)),
)
case("split strings", "H", lambda x: STRINGS.split(words(x), ".").to_tensor(shape=[None, 4]), True)
case("split strings v1", "H", lambda x: tf.sparse.to_dense(v1.string_split(words(x), ".")), True)
case(
    "characters",
    "H",
    lambda x: (
        STRINGS.unicode_decode(words(x), "UTF-8").to_tensor(),
        STRINGS.bytes_split(words(x)).to_tensor(),
    ),
    True,
)
case("ngrams", "H", lambda x: STRINGS.ngrams(STRINGS.split(words(x), "."), 2).to_tensor(), True)
case(
    "decode_raw",
    "H",
    lambda x: (tf.io.decode_raw(words(x), tf.uint8), tf.io.decode_raw(words(x), tf.uint8, fixed_length=4)),
    True,
)
case("csv", "H,W", lambda x: tf.io.decode_csv(words(x) + ",1", [0.0, 0]))
case("lookup", "H,W", lambda x: (table().lookup(words(x)), table().size()))
case("parse", "H", lambda x: list(tf.io.parse_example(examples(x), FEATURES).values()))
case("parse one", "H", lambda x: list(tf.io.parse_single_example(examples(x)[0], FEATURES).values()))
case(
    "parse v1",
    "H",
    lambda x: (
        raw.ParseExample(
            serialized=examples(x),
            names=[],
            sparse_keys=[],
            dense_keys=["a"],
            dense_defaults=[ones(2)],
            sparse_types=[],
            dense_shapes=[[2]],
        ).dense_values
    ),
)
case(
    "parse lists",
    "H",
    lambda x: tf.sparse.to_dense(tf.io.parse_example(examples(x), {"a": tf.io.VarLenFeature(tf.int64)})["a"]),
    True,
)
case(
    "parse ragged",
    "H",
    lambda x: tf.io.parse_example(examples(x), {"a": tf.io.RaggedFeature(tf.int64)})["a"].to_tensor(),
    True,
)
case("serialised tensor", "H,W", lambda x: tf.io.parse_tensor(tf.io.serialize_tensor(x), tf.float32), True)
case(
    "sparse",
    "H,W",
    lambda x: tf.sparse.to_dense(tf.sparse.reorder(tf.sparse.reshape(tf.sparse.from_dense(x), [-1, 1]))),
    True,
)
case(
    "sparse matmul", "H,W", lambda x: tf.sparse.sparse_dense_matmul(tf.sparse.from_dense(x), ones(3, 2)), True
)
case("sparse embedding", "H,W", embedded, True)
case("ragged", "H,W", lambda x: tf.RaggedTensor.from_tensor(x).to_tensor(), True)
case("ragged range", "H", lambda x: tf.ragged.range(ints(x) + 2).to_sparse().values, True)


# Variables


def stored(*shape, resource=True):
    return v1.Variable(ones(*shape), use_resource=resource)


def changed(method, x, resource):
    variable = stored(3, 2, resource=resource)
    return checked(getattr(variable, method)(x), x)


for resource in True, False:
    case(f"variable {resource}", "H,W", lambda x, r=resource: x @ stored(3, 2, resource=r))
    for method in "assign_add", "assign_sub":
        case(f"{method} {resource}", "H,W", lambda x, m=method, r=resource: changed(m, x, r))
case("assign", "H,W", lambda x: changed("assign", x, False))
case("assign any shape", "H,W", lambda x: changed("assign", x, True))
case(
    "variable in a branch",
    "H,W",
    in_v1(
        lambda x: (lambda v: tf.cond(size(x) > 2, lambda: v.assign_add(x), lambda: x))(
            stored(3, 2, resource=False)
        )
    ),
)
case("rows of a variable", "H", lambda x: stored(5, 2).sparse_read(tf.range(size(x))))
case("cells of a variable", "H", lambda x: stored(5, 2).gather_nd(tf.range(size(x))[:, None]))
case(
    "about a variable",
    "H",
    lambda x: (x + tf.zeros(raw.VariableShape(input=stored(3).handle)), stored(3).is_initialized()),
)

# Older versions of ops, and rarer ones

SEED = [1, 2]
RANGES = {"input_min": 0.0, "input_max": 1.0}


def jpeg(x):
    return tf.io.encode_jpeg(ints(x, tf.uint8))


def pushed(x):
    empty = raw.EmptyTensorList(element_shape=-1, max_num_elements=-1, element_dtype=tf.float32)
    start = 0, empty
    return tf.while_loop(
        lambda i, _: i < size(x) - 1,
        lambda i, a: (i + 1, raw.TensorListPushBack(input_handle=a, tensor=x[i])),
        start,
    )[1]


def under_a_tape(x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.cond(size(x) > 2, lambda: tf.sin(x * x), lambda: x)
    tape.gradient(y, x)
    return y


def with_entries(table, x):
    keys = words(x)
    values = tf.zeros(tf.concat([tf.shape(keys), tf.shape(table._default_value)], 0))
    with tf.control_dependencies([table.insert(keys, values)]), tf.control_dependencies([table.remove(keys)]):
        return table.lookup(keys)


def rows_of(x):
    return tf.RaggedTensor.from_row_lengths(
        tf.reshape(x, [-1]), tf.fill([size(x)], tf.shape(x, tf.int64)[1]), validate=False
    )


case(
    "rare unary",
    "H,W",
    lambda x: [
        apply(op, x)
        for op in (
            "BesselI0e",
            "BesselI1e",
            "DeepCopy",
            "GuaranteeConst",
            "PreventGradient",
            "DebugGradientIdentity",
        )
    ],
)
case(
    "checks",
    "H,W",
    lambda x: (
        raw.CheckNumericsV2(tensor=x, message=""),
        raw.Print(input=x, data=[x], first_n=0),
        raw.PopulationCount(x=ints(x)),
    ),
)
for op in "Igamma", "Igammac", "NextAfter", "Polygamma", "Zeta", "ApproximateEqual":
    case(op, "H; W", lambda x, y, op=op: apply(op, x, y))
for op in "BitwiseOr", "BitwiseXor", "RightShift":
    case(op, "H; W", lambda x, y, op=op: apply(op, ints(x), ints(y)))
case("accumulate", "H; W", lambda x, y: raw.AccumulateNV2(inputs=[x, y], shape=[None]))
case("bias v1", "H,W", lambda x: raw.BiasAddV1(value=x, bias=ones(3)))
for op in "FusedBatchNorm", "FusedBatchNormV2":
    case(
        op,
        "1,H,2,W",
        lambda x, op=op: getattr(raw, op)(
            x=x, scale=ones(3), offset=ones(3), mean=ones(3), variance=ones(3), is_training=False
        )[0],
    )
case(
    "quantise again",
    "H,W",
    lambda x: (
        raw.QuantizeAndDequantizeV2(input=x, **RANGES),
        raw.QuantizeAndDequantizeV3(input=x, num_bits=8, **RANGES),
    ),
)
case("batch matmul v3", "H,2,3; W,3,2", lambda x, y: raw.BatchMatMulV3(x=x, y=y, Tout=tf.float32))
case("matmul with zeros", "H,W", lambda x: raw.SparseMatMul(a=x, b=ones(3, 2)))
case(
    "diagonals v1",
    "H,W",
    lambda x: (
        raw.MatrixDiag(diagonal=x),
        raw.MatrixDiagPart(input=x),
        raw.MatrixSetDiag(input=x, diagonal=ones(3)),
    ),
)
case(
    "diagonals v2",
    "H,W",
    lambda x: (
        raw.MatrixDiagV2(diagonal=x, k=0, num_rows=-1, num_cols=-1, padding_value=0.0),
        raw.MatrixDiagPartV2(input=x, k=0, padding_value=0.0),
        raw.MatrixSetDiagV2(input=x, diagonal=ones(3), k=0),
    ),
)
for mode in "REFLECT", "SYMMETRIC":
    given = {
        "paddings": [[0, 0], [2, 1], [0, 1], [0, 0]],
        "mode": mode,
        "strides": [1, 2, 1, 1],
        "padding": "VALID",
    }
    case(
        f"pad and conv {mode}",
        "1,H,W,2",
        lambda x, g=given: raw.FusedPadConv2D(input=x, filter=ones(3, 2, 2, 1), **g),
    )
    case(
        f"resize, pad and conv {mode}",
        "1,H,W,2",
        lambda x, g=given: raw.FusedResizeAndPadConv2D(
            input=x, size=[size(x, 1) + 1, 3], filter=ones(3, 2, 2, 1), **g
        ),
    )
case("unravel", "H; W", lambda x, y: tf.unravel_index(tf.range(size(x)), [size(y), 2]))
case("permutation", "H,W", lambda x: tf.transpose(x, tf.math.invert_permutation([1, 0])))
case("rank", "H,W", lambda x: shown(raw.Rank(input=x)))
case(
    "unique rows",
    "H,W",
    lambda x: (*raw.UniqueV2(x=x, axis=[1]), *raw.UniqueWithCountsV2(x=x, axis=[0])),
    True,
)
case(
    "parallel stitch", "H,2", lambda x: raw.ParallelDynamicStitch(indices=[tf.range(size(x))], data=[x]), True
)
case(
    "more segments",
    "H,2; W",
    lambda x, y: [apply(f"Segment{op}", x, ints(y)) for op in ("Mean", "Min", "Prod")],
    True,
)
case(
    "counted segments",
    "H,2; W",
    lambda x, y: [apply(op, x, ints(y), size(x)) for op in ("UnsortedSegmentMin", "UnsortedSegmentProd")],
)
case(
    "sparse segments",
    "H; W",
    lambda x, y: [apply(f"SparseSegment{op}", ones(2, 2), ints(x), ints(y)) for op in ("Sum", "SqrtN")],
    True,
)
case(
    "counted sparse segments",
    "H; W",
    lambda x, y: [
        apply(f"SparseSegment{op}WithNumSegments", ones(2, 2), ints(x), ints(y), size(x))
        for op in ("Sum", "Mean", "SqrtN")
    ],
)
case("bincount v1", "H", lambda x: raw.Bincount(arr=ints(x), size=size(x), weights=tf.zeros([0])))
case(
    "sparse bincount",
    "H,W",
    lambda x: tf.math.bincount(tf.sparse.from_dense(ints(x) + 1), axis=-1, minlength=3, maxlength=3),
    True,
)
case(
    "ragged bincount",
    "H,W",
    lambda x: tf.math.bincount(rows_of(ints(x)), axis=-1, minlength=3, maxlength=3),
    True,
)
case("ragged gather", "H,W", lambda x: tf.gather(rows_of(x), ints(x[0])).to_tensor(), True)
case("irfft3d", "2,H,W", lambda x: tf.signal.irfft3d(tf.complex(x, x), [2, 4, 4]))
case(
    "block lstm v2",
    "H,2,W",
    lambda x: raw.BlockLSTMV2(seq_len_max=tf.cast(size(x) - 1, tf.int64), x=x, **lstm_weights())[1::5],
)
case("glimpse v1", "H,3,3,2; W,2", lambda x, y: raw.ExtractGlimpse(input=x, size=[2, 2], offsets=y))
case("draw boxes v1", "H,2,2,3; W,1,4", lambda x, y: raw.DrawBoundingBoxes(images=x, boxes=y))
case(
    "projective v2",
    "H,2,2,1; W,8",
    lambda x, y: raw.ImageProjectiveTransformV2(
        images=x, transforms=y, output_shape=[3, 4], interpolation="NEAREST"
    ),
)
case(
    "nms v1",
    "H,4; W",
    lambda x, y: (
        raw.NonMaxSuppression(boxes=x, scores=y, max_output_size=3),
        raw.NonMaxSuppressionV2(boxes=x, scores=y, max_output_size=3, iou_threshold=0.5),
    ),
    True,
)
case("nms by overlaps", "H,3; W", lambda x, y: tf.image.non_max_suppression_overlaps(x, y, 3), True)
case(
    "part of a jpeg",
    "H,W,3",
    lambda x: (tf.io.decode_and_crop_jpeg(jpeg(x), [0, 0, 1, 1]), tf.io.extract_jpeg_shape(jpeg(x))),
    True,
)
case(
    "older random",
    "H,W",
    lambda x: [
        *(
            getattr(raw, f"Stateless{op}")(shape=tf.shape(x), seed=SEED)
            for op in ("RandomNormal", "RandomUniform", "TruncatedNormal")
        ),
        raw.StatelessRandomUniformInt(shape=tf.shape(x), seed=SEED, minval=0, maxval=2),
    ],
)
case(
    "more random",
    "H,W",
    lambda x: (
        tf.random.stateless_truncated_normal(tf.shape(x), SEED),
        tf.random.stateless_uniform(tf.shape(x), SEED, None, None, tf.int32),
        raw.Empty(shape=tf.shape(x), dtype=tf.float32),
        raw.StatelessRandomGetAlg(),
        *raw.StatelessRandomGetKeyCounterAlg(seed=SEED),
        raw.ParameterizedTruncatedNormal(shape=tf.shape(x), means=0.0, stdevs=1.0, minvals=-1.0, maxvals=1.0),
    ),
)
case(
    "generator",
    "H",
    lambda x: (
        x,
        raw.RngReadAndSkip(
            resource=v1.Variable(np.zeros(3, "int64")).handle, alg=1, delta=tf.constant(1, tf.uint64)
        ),
    ),
)
case(
    "truth of a tensor",
    "H",
    lambda x: tf.cond(raw.ToBool(input=size(x) - 2) & raw.ToBool(input=x), lambda: x, lambda: x[:1]),
)
case("branch under a tape", "H", under_a_tape)
case("stateful case", "H", lambda x: tf.switch_case(size(x) - 1, [lambda: x, lambda: tf.random.uniform([3])]))
case("stateful loop", "H", lambda x: loop(lambda y: y + tf.random.uniform([3]), tf.ensure_shape(x, [3]), 2))
case(
    "list pushed and popped",
    "H,W",
    lambda x: (
        shown(raw.TensorListLength(input_handle=pushed(x))),
        raw.TensorListPopBack(input_handle=pushed(x), element_shape=-1, element_dtype=tf.float32).tensor,
    ),
)
case(
    "list resized",
    "H,W",
    lambda x: shown(
        raw.TensorListLength(
            input_handle=raw.TensorListResize(input_handle=array_of(x).flow, size=size(x, 1))
        )
    ),
)
case(
    "list scattered",
    "H,2; W",
    lambda x, y: tf.TensorArray(tf.float32, size(y)).scatter(tf.range(size(y)), x).stack(),
)
case("vectorized", "H,W", lambda x: tf.vectorized_map(lambda i: x[i][1:], tf.range(size(x))))
case("vectorized past the end", "H,2; W", lambda x, y: tf.vectorized_map(lambda i: x[i], tf.range(size(y))))
case("element of a range", "H; W", lambda x, y: shown((tf.range(1, 2 * size(x), 2) + 1)[size(y) - 3]))
case("element of a reversed range", "H; W", lambda x, y: shown(tf.range(size(x))[::-1][size(y) - 3]))
case(
    "range from a range",
    "H; W",
    lambda x, y: tf.gather(ones(9), tf.gather(tf.range(2, size(x) + 2), tf.range(size(y)))),
)
case(
    "sizes from the data", "H", lambda x: tf.gather(x[x > 0.5], tf.range(size(x[x > 0.5])) * 2 // 3 % 4), True
)
case("v1 array closed", "H,W", in_v1(lambda x: checked(array_of(x).close(), x)))
case(
    "table of numbers",
    "H,W",
    lambda x: with_entries(tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0.0), x),
)
case(
    "table of vectors",
    "H",
    lambda x: with_entries(tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, [0.0, 0.0]), x),
)
case(
    "dense table",
    "H",
    lambda x: with_entries(tf.lookup.experimental.DenseHashTable(tf.string, tf.float32, 0.0, "", "-"), x),
)
case(
    "regex from a tensor",
    "H,W",
    lambda x: raw.RegexFullMatch(
        input=raw.RegexReplace(input=words(x), pattern="0", rewrite="1"), pattern="1"
    ),
)
case(
    "unicode",
    "H",
    lambda x: (
        STRINGS.unicode_script(ints(x)),
        STRINGS.unicode_transcode(words(x), "UTF-8", "UTF-16-BE"),
        STRINGS.unicode_encode(STRINGS.unicode_decode_with_offsets(words(x), "UTF-8")[0], "UTF-8"),
        tf.io.decode_compressed(words(x)),
    ),
    True,
)
case(
    "parse one v1",
    "H",
    lambda x: (
        raw.ParseSingleExample(
            serialized=examples(x)[0],
            dense_defaults=[ones(2)],
            num_sparse=0,
            sparse_keys=[],
            dense_keys=["a"],
            sparse_types=[],
            dense_shapes=[[2]],
        ).dense_values
    ),
)
case(
    "no results",
    "H",
    lambda x: (checked(tf.group(tf.print("", end=""), raw.ControlTrigger()), x), tf.timestamp()),
)


def encoded(kind, x):
    Image.new("RGB", (3, 2)).save(file := BytesIO(), kind)
    return tf.fill(tf.shape(x), file.getvalue())[0]


case("bmp", "H", lambda x: tf.io.decode_bmp(encoded("bmp", x)), True)
case("gif", "H", lambda x: tf.io.decode_gif(encoded("gif", x)), True)
if hasattr(raw, "DecodeWebP"):
    case("webp", "H", lambda x: raw.DecodeWebP(contents=encoded("webp", x)), True)
case("file", "H", lambda x: tf.io.read_file(tf.fill(tf.shape(x), __file__)[0]))
case(
    "case with an effect",
    "H",
    lambda x: tf.switch_case(size(x) - 1, [lambda: x, lambda: checked(tf.Assert(size(x) < 4, [x]), x)]),
)
