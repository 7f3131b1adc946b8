"""Ops whose output sizes the data decides. Each such size becomes a symbol of its own."""

from __future__ import annotations

import numpy as np

from jupyter_varshape.graph.values import ITEM_BYTES
from jupyter_varshape.rules.bounds import require_in_range, require_inside, require_lengths, rows_for
from jupyter_varshape.rules.maps import SAME
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import Result, shape_rule
from jupyter_varshape.rules.reshaping import reshaped
from jupyter_varshape.rules.tensor import DATA, Shape, Tensor
from jupyter_varshape.symbolic.expr import Dim, product


def count(op: Op, name: str = "count") -> Dim:
    if op.depends & DATA:
        return op.data_size(name)
    return op.unknown_size("its output's length follows from values that are not followed")


@shape_rule("Where")
def where(op: Op) -> Result:
    rank, value = op.input(0).rank, op.tensors[0].value
    if value is None:
        return count(op, "matches"), rank
    places = [place for place in np.ndindex(value.shape) if op.decide(value.item(place))]
    return op.result((len(places), rank), places)


@shape_rule("Unique UniqueWithCounts")
def unique(op: Op) -> Result:
    found = count(op, "distinct")
    return [(found,), op.input(0).with_rank(1), (found,)]


@shape_rule("UniqueV2 UniqueWithCountsV2")
def unique_along(op: Op) -> Result:
    shape, found = op.input(0).shape, count(op, "distinct")
    (axis,) = op.input(1).axes(len(shape)) or [0]
    return [(*shape[:axis], found, *shape[axis + 1 :]), (shape[axis],), (found,)]


@shape_rule("ListDiff")
def list_diff(op: Op) -> Result:
    if any(tensor.value is None for tensor in op.tensors):
        return [(count(op),)] * 2
    removed = op.input(1).constants()
    kept = {place: each for place, each in enumerate(op.input(0).constants()) if each not in removed}
    return [op.result((len(kept),), list(each)) for each in (kept.values(), kept)]


@shape_rule(
    "NonMaxSuppression NonMaxSuppressionV2 NonMaxSuppressionV3 NonMaxSuppressionV4 NonMaxSuppressionV5"
)
def non_max_suppression(op: Op) -> Result:
    boxes, corners = op.input(0).with_rank(2)
    op.require_equal(corners, 4)
    op.require_equal(boxes, op.input(1).length, "it gets {0} boxes and {1} scores")
    kept = (op.input(2).integer() if op.attr("pad_to_max_output_size") else op.data_size("boxes"),)
    return [kept, kept, ()] if op.node.op.endswith("5") else [kept, ()]


@shape_rule("NonMaxSuppressionWithOverlaps")
def suppression_by_overlaps(op: Op) -> Shape:
    op.require_same_shape(op.input(0).shape, (op.input(1).length,) * 2)
    return (op.data_size("boxes"),)


@shape_rule("CombinedNonMaxSuppression")
def combined_suppression(op: Op) -> Result:
    n, boxes, _, _ = op.input(0).with_rank(4)
    batch, scores, classes = op.input(1).with_rank(3)
    op.require_equal(n, batch)
    op.require_equal(boxes, scores, "it gets {0} boxes and {1} scores")
    kept = op.input(3).integer()
    if op.attr("pad_per_class"):
        kept = op.smaller(kept, op.input(2).integer() * classes)
    for output in range(4):
        op.reads(0, [SAME], output)
        op.reads(1, [SAME], output)
    return [(n, kept, 4), (n, kept), (n, kept), (n,)]


@shape_rule("DynamicPartition")
def partition(op: Op) -> Result:
    shape, ids = op.input(0).shape, op.input(1).shape
    op.require_same_shape(shape[: len(ids)], ids)
    require_in_range(op, op.tensors[1], op.attr("num_partitions"), "it fills part {0} among {1}")
    return [(count(op), *shape[len(ids) :]) for _ in range(op.attr("num_partitions"))]


@shape_rule("SegmentSum SegmentMean SegmentMax SegmentMin SegmentProd")
def segments(op: Op) -> Shape:
    rows, *rest = op.input(0).with_rank_at_least(1)
    op.require_equal(rows, op.input(1).length)
    return (_segments(op, op.tensors[1]), *rest)


def _segments(op: Op, ids: Tensor) -> Dim:
    return count(op, "segments") if (rows := rows_for(op, ids)) is None else rows


@shape_rule(
    "SparseSegmentSum SparseSegmentMean SparseSegmentSqrtN SparseSegmentSumWithNumSegments",
    "SparseSegmentMeanWithNumSegments SparseSegmentSqrtNWithNumSegments",
)
def sparse_segments(op: Op) -> Shape:
    op.require_equal(op.input(1).length, op.input(2).length)
    given, *rest = op.input(0).with_rank_at_least(1)
    require_in_range(op, op.tensors[1], given)
    rows = op.input(3).integer() if len(op.tensors) > 3 else _segments(op, op.tensors[2])
    if len(op.tensors) > 3:
        require_in_range(op, op.tensors[2], rows, "it adds to segment {0} among {1}")
    return (rows, *rest)


@shape_rule("Bincount DenseBincount")
def bincount(op: Op) -> Shape:
    rows = op.input(0).shape[:-1] if op.node.op == "DenseBincount" else ()
    return (*rows, *op.input(1).as_shape())


@shape_rule("RaggedBincount")
def ragged_bincount(op: Op) -> Shape:
    return (op.input(0).length - 1, *op.input(2).as_shape())


@shape_rule("SparseBincount")
def sparse_bincount(op: Op) -> Shape:
    return (*op.input(2).ints()[:-1], *op.input(3).as_shape())


@shape_rule("RaggedGather")
def ragged_gather(op: Op) -> Result:
    indices = op.input(-1).with_rank_at_least(1)
    require_in_range(op, op.tensors[-1], op.input(0).length - 1)
    rows = [product(indices[: axis + 1]) for axis in range(len(indices))]
    rows += [count(op, "rows") for _ in range(op.attr("PARAMS_RAGGED_RANK") - 1)]
    return [*((each + 1,) for each in rows), (count(op, "values"), *op.input(-2).shape[1:])]


@shape_rule("SparseToDense")
def sparse_to_dense(op: Op) -> Shape:
    shape, places = op.input(1).as_shape(), op.input(0).shape
    if op.input(2).rank:
        op.require_equal(places[0] if places else 1, op.input(2).length, "it gets {0} indices and {1} values")
    require_inside(op, op.tensors[0], shape)
    return shape


@shape_rule("SparseReshape")
def sparse_reshape(op: Op) -> Result:
    sizes = reshaped(op, tuple(op.input(1).ints()), op.input(2).ints())
    return [(op.input(0).with_rank(2)[0], len(sizes)), op.result((len(sizes),), sizes)]


@shape_rule("SparseReorder")
def sparse_reorder(op: Op) -> Result:
    return [op.input(0).shape, op.input(1).shape]


@shape_rule("SparseFillEmptyRows")
def fill_empty_rows(op: Op) -> Result:
    given, rank = op.input(0).with_rank(2)
    entries = count(op, "entries")
    op.require_equal(given, op.input(1).length, "it gets {0} indices and {1} values")
    return [(entries, rank), (entries,), (op.input(2).ints()[0],), (given,)]


@shape_rule("SparseTensorDenseMatMul")
def sparse_matmul(op: Op) -> Shape:
    rows, inner = op.input(2).ints()[:: -1 if op.attr("adjoint_a") else 1]
    other, columns = op.input(3).with_rank(2)[:: -1 if op.attr("adjoint_b") else 1]
    op.require_equal(inner, other, "it multiplies matrices whose inner sizes are {0} and {1}")
    require_inside(op, op.tensors[0], tuple(op.input(2).ints()))
    return rows, columns


@shape_rule("RaggedTensorToTensor")
def ragged_to_dense(op: Op) -> Shape:
    kinds = op.attr("row_partition_types")
    outer = len(kinds) + (kinds[0] != "FIRST_DIM_SIZE")
    rows = op.input(3).shape[0] - 1 if kinds[0] == "ROW_SPLITS" else op.input(3).integer()
    found = [rows, *(op.data_size("longest") for _ in range(outer - 1)), *op.input(1).shape[1:]]
    wanted = op.input(0).ints() if op.input(0).rank else [-1] * len(found)
    return tuple(size if want == -1 else want for size, want in zip(found, wanted, strict=True))


@shape_rule("RaggedTensorToSparse")
def ragged_to_sparse(op: Op) -> Result:
    rank, entries = op.attr("RAGGED_RANK") + op.input(-1).rank, product(op.input(-1).shape)
    return [(entries, rank), (entries,), (rank,)]


@shape_rule("RaggedRange")
def ragged_range(op: Op) -> Result:
    rows = next((each.shape[0] for each in op.inputs if each.rank), 1)
    return [(rows + 1,), (count(op),)]


def _sequences(op: Op) -> Dim:
    steps, n, _ = op.input(0).with_rank(3)
    require_lengths(op, op.tensors[1], steps, signed=True)
    return op.require_equal(n, op.input(1).length)


@shape_rule("CTCGreedyDecoder")
def ctc_greedy(op: Op) -> Result:
    n, labels = _sequences(op), op.data_size("labels")
    return [(labels, 2), (labels,), op.result((2,), [n, op.data_size("longest")]), (n, 1)]


@shape_rule("CTCBeamSearchDecoder")
def ctc_beam_search(op: Op) -> Result:
    n = _sequences(op)
    paths = [op.data_size("labels") for _ in range(op.attr("top_paths"))]
    return [
        *((labels, 2) for labels in paths),
        *((labels,) for labels in paths),
        *(op.result((2,), [n, op.data_size("longest")]) for _ in paths),
        (n, len(paths)),
    ]


@shape_rule("Multinomial StatelessMultinomial")
def multinomial(op: Op) -> Shape:
    return (op.input(0).with_rank(2)[0], *op.input(1).as_shape())


@shape_rule("ParseTensor")
def of_recorded_rank(op: Op) -> Tensor:
    """The data decides the rank too. The model's author has often said which they expect."""
    (recorded,) = op.attr("_output_shapes", [None])
    return op.result(recorded and tuple(op.data_size("size") if size is None else size for size in recorded))


@shape_rule("DecodeJpeg DecodePng DecodeBmp DecodeGif DecodeImage DecodeWebP DecodeAndCropJpeg")
def decode_image(op: Op) -> Shape | Tensor:
    op.input(0).with_rank(0)
    if op.node.op == "DecodeImage" and op.attr("expand_animations"):
        return of_recorded_rank(op)
    animated = op.node.op in ("DecodeGif", "DecodeWebP")
    channels = 3 if op.node.op == "DecodeGif" else op.attr("channels") or op.data_size("channels", 1)
    frames = [op.data_size("frames", 1)] if animated else []
    return (*frames, op.data_size("height", 1), op.data_size("width", 1), channels)


@shape_rule("ExtractJpegShape")
def jpeg_shape(_: Op) -> Shape:
    return (3,)


@shape_rule("DecodeWav")
def decode_wav(op: Op) -> Result:
    names = ("samples", "channels")
    return [
        tuple(n if (n := op.attr(f"desired_{name}")) > 0 else op.data_size(name, 1) for name in names),
        (),
    ]


@shape_rule("DecodeRaw")
def decode_raw(op: Op) -> Shape:
    return (*op.input(0).shape, op.data_size("length"))


@shape_rule("DecodePaddedRaw")
def decode_padded(op: Op) -> Shape:
    op.reads_leading(0, 0)
    return (*op.input(0).shape, op.input(1).integer() // ITEM_BYTES[op.attr("out_type")])
