"""What kernels require of indices and lengths. Those that come from the data are the data's affair."""

from __future__ import annotations

from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.tensor import DATA, SIZES, Shape, Tensor
from jupyter_varshape.symbolic.conditions import all_of, any_of, at_least, equal, less
from jupyter_varshape.symbolic.expr import Dim, Expr, origins, product

_LOOKS_UP = "it looks up position {0} among {1}"


def require_in_range(
    op: Op,
    indices: Tensor,
    rows: Dim,
    reason: str = _LOOKS_UP,
    *,
    inclusive: bool = False,
    signed: bool = False,
) -> None:
    """`reason` gets the highest index and `rows`. If they are `signed`, negative ones do no harm."""
    extent, count = indices.extent, product(indices.shape or ())
    counts_positions = extent and (extent.exact or (indices.depends & SIZES and isinstance(rows, int)))
    if indices.depends & DATA and not counts_positions:
        return
    if extent is None:
        if indices.depends & SIZES or isinstance(rows, Expr):
            op.require(equal(count, 0), "its indices are not followed", kind="unknown")
        return
    inside = all_of([signed or at_least(extent.low, 0), less(extent.high, rows + inclusive)])
    if not op.facts.knows(at_least(count, 1)) and not op.facts.strict:
        inside = any_of([inside, equal(count, 0)])
    if extent.exact:
        cause = "small" if isinstance(rows, Expr) else "table" if reason is _LOOKS_UP else ""
        op.require(inside, reason, extent.high, rows, cause=cause)
    else:
        op.require(inside, f"it may be that {reason}", extent.high, rows, kind="unknown")


def require_lengths(op: Op, lengths: Tensor, size: Dim, *, signed: bool = False) -> None:
    """Of the sequences that lie along an axis of this size."""
    reason = "it is given a sequence of {0} steps in a {noun} of {1}"
    require_in_range(op, lengths, size, reason, inclusive=True, signed=signed)


def require_inside(op: Op, coordinates: Tensor, shape: Shape) -> None:
    """The last axis of `coordinates` has one for each axis of `shape`."""
    if any("data" in origins(size) for size in shape):
        return
    if len(shape) == 1:
        require_in_range(op, coordinates, shape[0])
        return
    known = coordinates.constant() if coordinates.value is None else coordinates.value
    if known is not None and shape:
        for size, column in zip(shape, known.reshape(-1, len(shape)).T.tolist(), strict=True):
            for each in column if known.dtype == object or not column else (min(column), max(column)):
                op.require(
                    all_of([at_least(each, 0), less(each, size)]), _LOOKS_UP, each, size, cause="small"
                )
    elif not coordinates.depends & DATA and (coordinates.depends & SIZES or Expr in map(type, shape)):
        extent = coordinates.extent
        inside = extent is not None and all_of(less(extent.high, size) for size in shape)
        op.require(inside, "its indices are not followed", kind="unknown")


def rows_for(op: Op, indices: Tensor) -> Dim | None:
    """How many rows it takes to hold these indices, if that is known."""
    if indices.shape and 0 in indices.shape:
        return 0
    if (extent := indices.extent) is None or not extent.exact:
        return None
    op.require(at_least(extent.low, 0), "it is given an index of {0}", extent.low, cause="small")
    return extent.high + 1
