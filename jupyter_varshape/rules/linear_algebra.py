"""Matrix products and other ops on the last two axes."""

from jupyter_varshape.rules.broadcasting import broadcast
from jupyter_varshape.rules.maps import Aligned, AxisMap, Reduced, Same
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import Result, shape_rule
from jupyter_varshape.rules.tensor import DATA, Shape
from jupyter_varshape.symbolic.expr import Dim
from jupyter_varshape.symbolic.terms import UndecidedError

_CONTRACTED = Reduced("contraction")


def _contract(op: Op, left: Dim, right: Dim) -> Dim:
    if left == right:
        return left
    if all(tensor.depends & DATA for tensor in op.tensors):
        return op.require_equal(left, right, "it multiplies matrices whose inner sizes are {0} and {1}")
    given, fixed = (left, right) if op.tensors[0].depends & DATA else (right, left)
    return op.require_equal(given, fixed, "it gets {0} features, and has weights for {1}", cause="weights")


@shape_rule("MatMul SparseMatMul BatchMatMul BatchMatMulV2 BatchMatMulV3")
def matmul(op: Op) -> Shape:
    batched = op.node.op.startswith("Batch")
    left, right = (each.with_rank_at_least(2) if batched else each.with_rank(2) for each in op.inputs)
    flip_left, flip_right = map(op.attr, ("adj_x", "adj_y") if batched else ("transpose_a", "transpose_b"))
    rows, inner = left[:-3:-1] if flip_left else left[-2:]
    other, columns = right[:-3:-1] if flip_right else right[-2:]
    if op.node.op == "BatchMatMul":
        op.require_same_shape(left[:-2], right[:-2])
    shape = (*broadcast(op, left[:-2], right[:-2]), rows, columns)
    op.costs(*shape, _contract(op, inner, other))
    for operand, (given, flips) in enumerate([(left, flip_left), (right, not flip_right)]):
        matrix = [Same(to=len(shape) - 2 + operand), _CONTRACTED]
        op.reads(operand, [*_broadcast(len(given) - 2, len(shape) - 2), *matrix[:: -1 if flips else 1]])
    return shape


def _broadcast(count: int, end: int) -> list[AxisMap]:
    return [Aligned(to=axis) for axis in range(end - count, end)]


@shape_rule("Einsum")
def einsum(op: Op) -> Shape:
    operands, result = op.attr("equation").replace("...", ".").split("->")
    sizes: dict[str, Dim] = {}
    batch: Shape = ()
    is_empty = any(0 in operand.shape for operand in op.inputs)  # the kernel then checks no sizes
    for labels, operand in zip(operands.split(","), op.inputs, strict=True):
        before, dots, after = labels.partition(".")
        named = len(before) + len(after)
        shape = operand.with_rank_at_least(named) if dots else operand.with_rank(named)
        end = len(shape) - len(after)
        batch = broadcast(op, batch, shape[len(before) : end], None)
        for label, size in zip(before + after, (*shape[: len(before)], *shape[end:]), strict=True):
            sizes[label] = size if is_empty else _contract(op, sizes.get(label, size), size)
    if len(op.tensors) > 1:
        op.costs(*batch, *sizes.values())
    _note_transposes(op, operands.split(","), result, sizes, batch)
    labels = result.replace(".", "." * len(batch))
    for index, term in enumerate(operands.split(",")):
        maps: list[AxisMap | None] = []
        for label in term:
            if label == ".":
                maps += _broadcast(op.input(index).rank - len(term) + 1, labels.rfind(".") + 1)
            elif term.count(label) > 1 or labels.count(label) > 1:
                maps.append(None)
            else:
                maps.append(Same(to=labels.index(label)) if label in labels else _CONTRACTED)
        if len(set(result)) == len(result):
            op.reads(index, maps)
    return tuple(size for label in result for size in (batch if label == "." else [sizes[label]]))


def _note_transposes(op: Op, terms: list[str], result: str, sizes: dict[str, Dim], batch: Shape) -> None:
    """The kernel multiplies batches of matrices, and copies whatever has its axes in another order."""

    def is_in(order: str, term: str) -> bool:
        def place(label: str) -> tuple[int, int]:
            is_shared = len(terms) > 1 and all(label in each for each in terms)
            kind = ("b" if is_shared else "f") if label in result else "c"
            return (-1, 0) if label == "." else (order.index(kind), "".join(terms).index(label))

        return list(term) == sorted(term, key=place)

    # Batch, free and contracted axes. The result has none of the last kind.
    for term in *terms, result:
        if not (is_in("bfc", term) or is_in("bcf", term)):
            op.needs_scratch(
                *(size for label in term for size in (batch if label == "." else [sizes[label]]))
            )


@shape_rule("MatrixBandPart MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3")
def same_matrices(op: Op) -> Shape:
    shape = op.input(0).with_rank_at_least(2)
    if op.node.op == "MatrixBandPart":
        for size, band in zip(shape[-2:], op.inputs[1:], strict=True):
            op.require_at_least(size, band.integer())
        op.reads(0, "pointwise")
        op.counted, op.measures = (len(shape) - 2, len(shape) - 1), 0
    else:
        _require_main_diagonal(op, 2)
        op.require_same_shape((*shape[:-2], op.smaller(*shape[-2:])), op.input(1).shape)
    return shape


def _square(op: Op) -> Shape:
    shape = op.input(0).with_rank_at_least(2)
    op.require_equal(shape[-2], shape[-1], "it needs square matrices, and gets {0} by {1}")
    return shape


@shape_rule("MatrixInverse Cholesky")
def square_to_square(op: Op) -> Shape:
    op.reads_leading(0, 2)
    return _square(op)


@shape_rule("MatrixDeterminant")
def determinant(op: Op) -> Shape:
    op.reads_leading(0, 2)
    return _square(op)[:-2]


@shape_rule("LogMatrixDeterminant")
def log_determinant(op: Op) -> Result:
    op.reads_leading(0, 2, output=1)
    return [determinant(op)] * 2


@shape_rule("SelfAdjointEigV2")
def eigenvalues(op: Op) -> Result:
    shape = _square(op)
    for output in 0, 1:
        op.reads_leading(0, 2, output)
    return [shape[:-1], shape] if op.attr("compute_v") else [shape[:-1]]


@shape_rule("Qr Svd")
def decomposition(op: Op) -> Result:
    *batch, rows, columns = op.input(0).with_rank_at_least(2)
    least = op.smaller(rows, columns)
    for output in range(3):
        op.reads_leading(0, 2, output)
    left, right = (rows, columns) if op.attr("full_matrices") else (least, least)
    if op.node.op == "Qr":
        return [(*batch, rows, left), (*batch, left, columns)]
    vectors = [(*batch, rows, left), (*batch, columns, right)]
    return [(*batch, least), *(vectors if op.attr("compute_uv") else [])]


@shape_rule("Cross")
def cross(op: Op) -> Shape:
    shape = op.require_same_shape(op.input(0).with_rank_at_least(1), op.input(1).shape)
    op.require_equal(shape[-1], 3, "it gets vectors of {0}, and needs {1}")
    for operand in 0, 1:
        op.reads_leading(operand, 1)
    return shape


@shape_rule("MatrixTriangularSolve")
def triangular_solve(op: Op) -> Shape:
    left, right = _square(op), op.input(1).with_rank_at_least(2)
    return (*broadcast(op, left[:-2], right[:-2]), op.require_equal(left[-1], right[-2]), right[-1])


@shape_rule("MatrixSolve")
def solve(op: Op) -> Shape:
    op.require_same_shape(_square(op)[:-1], op.input(1).shape[:-1])
    for operand in 0, 1:
        op.reads_leading(operand, 2)
    return op.input(1).shape


def _require_main_diagonal(op: Op, index: int) -> None:
    if len(op.tensors) > index and any(op.input(index).constants()):
        raise UndecidedError("it works off the main diagonal")


@shape_rule("MatrixDiag MatrixDiagV2 MatrixDiagV3")
def from_diagonal(op: Op) -> Shape:
    _require_main_diagonal(op, 1)
    *batch, size = op.input(0).with_rank_at_least(1)
    rows, columns = (
        size if wanted == -1 else wanted for wanted in [*(i.integer() for i in op.inputs[2:4]), -1, -1][:2]
    )
    op.require_equal(op.smaller(rows, columns), size)
    op.reads_leading(0, 1)
    return (*batch, rows, columns)


@shape_rule("MatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3")
def diagonal(op: Op) -> Shape:
    _require_main_diagonal(op, 1)
    shape = op.input(0).with_rank_at_least(2)
    op.reads_leading(0, 2)
    return (*shape[:-2], op.smaller(*shape[-2:]))


@shape_rule("Diag")
def diag(op: Op) -> Shape:
    return op.input(0).with_rank_at_least(1) * 2


@shape_rule("DiagPart")
def diag_part(op: Op) -> Shape:
    shape = op.input(0).with_rank_at_least(2)
    return op.require_same_shape(shape[: len(shape) // 2], shape[len(shape) // 2 :])
