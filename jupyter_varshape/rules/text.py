"""Strings, lookup tables and parsing."""

from __future__ import annotations

from functools import reduce

from jupyter_varshape.graph.values import SavedShape
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import Result, shape_rule
from jupyter_varshape.rules.tensor import WEIGHTS, Shape, Tensor


@shape_rule(
    "AsString StringToNumber StringLower StringUpper StringStrip StringLength StringToHashBucket Substr",
    "StringToHashBucketFast StringToHashBucketStrong RegexReplace StaticRegexReplace RegexFullMatch",
    "StaticRegexFullMatch DecodeBase64 EncodeBase64 UnicodeScript UnicodeTranscode DecodeCompressed ReadFile",
)
def per_string(op: Op) -> Tensor:
    op.reads(0, "pointwise")
    return op.result(op.tensors[0].shape)


@shape_rule("StringJoin")
def join(op: Op) -> Shape:
    op.reads_pointwise()
    return reduce(op.require_same_shape, [each.shape for each in op.inputs if each.rank] or [()])


@shape_rule(
    "StringFormat EncodeJpeg EncodeWav LookupTableSizeV2 SerializeTensor Timestamp VarIsInitializedOp"
)
def scalar(_: Op) -> Shape:
    return ()


@shape_rule("EncodePng")
def encode_png(op: Op) -> Shape:
    op.reads_leading(0, 3)
    return op.input(0).with_rank_at_least(3)[:-3]


@shape_rule("StringSplit StringSplitV2")
def split(op: Op) -> Result:
    (rows,), tokens = op.input(0).with_rank(1), op.data_size("tokens")
    return [(tokens, 2), (tokens,), op.result((2,), [rows, op.data_size("longest")])]


@shape_rule("StringNGrams")
def ngrams(op: Op) -> Result:
    return [(op.data_size("ngrams"),), op.input(1).with_rank(1)]


@shape_rule("UnicodeDecode UnicodeDecodeWithOffsets")
def unicode_decode(op: Op) -> Result:
    characters = op.data_size("characters")
    return [(op.input(0).length + 1,), (characters,), (characters,)]


@shape_rule("UnicodeEncode")
def unicode_encode(op: Op) -> Shape:
    return (op.input(1).length - 1,)


@shape_rule("HashTable HashTableV2 MutableHashTableV2 MutableHashTableOfTensorsV2 MutableDenseHashTableV2")
def table(op: Op) -> Tensor:
    return Tensor((), WEIGHTS, handle=op.attr("value_shape", ()))


@shape_rule("LookupTableFind LookupTableFindV2")
def look_up(op: Op) -> Shape:
    op.reads_leading(1, 0)
    return (*op.input(1).shape, *(op.tensors[0].handle or ()))


@shape_rule("LookupTableInsertV2 LookupTableRemoveV2")
def change_table(_: Op) -> Result:
    return []


def _features(op: Op, batch: Shape, sparse: int, ragged: int = 0) -> list[Shape | Tensor]:
    counts = [op.data_size("values") for _ in range(sparse)]
    dense: list[SavedShape] = op.attr("dense_shapes")
    return [
        *((count, len(batch) + 1) for count in counts),
        *((count,) for count in counts),
        *(op.result((len(batch) + 1,), [*batch, op.data_size("longest")]) for _ in counts),
        *((*batch, *(op.data_size("longest") if s is None else s for s in shape or ())) for shape in dense),
        *((op.data_size("values"),) for _ in range(ragged)),
        *[((batch[0] if batch else 1) + 1,)] * ragged,
    ]


@shape_rule("ParseExample")
def parse_example(op: Op) -> Result:
    return _features(op, op.input(0).with_rank(1), op.attr("Nsparse"))


@shape_rule("ParseExampleV2 ParseSingleExample")
def parse_examples(op: Op) -> Result:
    batch = op.input(0).with_rank(min(op.input(0).rank, 1))
    return _features(op, batch, op.attr("num_sparse"), len(op.attr("ragged_value_types", [])))


@shape_rule("DecodeCSV")
def decode_csv(op: Op) -> Result:
    for output in range(len(op.tensors) - 1):
        op.reads(0, "pointwise", output)
    return [op.input(0).shape] * (len(op.tensors) - 1)
