"""Tensor lists, and the tensor arrays of TensorFlow 1. Both hold elements of one shape here."""

from __future__ import annotations

from dataclasses import dataclass

from jupyter_varshape.rules.bounds import require_in_range
from jupyter_varshape.rules.data_dependent import count
from jupyter_varshape.rules.maps import (
    SAME,
    Picked,
    kept,
)
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import Result, shape_rule
from jupyter_varshape.rules.tensor import SIZES, Shape, Tensor, objects
from jupyter_varshape.symbolic.conditions import less
from jupyter_varshape.symbolic.expr import Dim, origins
from jupyter_varshape.symbolic.terms import UndecidedError

_MOST_AXES = 16


@dataclass
class Items:
    length: Dim
    element: Shape | None  # None until something is put in
    declared: Shape | None = None  # with -1 for an open axis


def _items(op: Op) -> Items:
    if not isinstance(items := op.tensors[0].handle, Items):
        raise UndecidedError("it reads a list that is not followed")
    return items


def _declared(op: Op, index: int) -> Shape | None:
    return tuple(op.input(index).ints()) if op.input(index).rank else None


def _fit(op: Op, element: Shape, declared: Shape | None) -> None:
    if declared is not None:
        if len(declared) != len(element):
            op.fail("its list holds {1}, and gets {0}", element, declared)
        for size, wanted in zip(element, declared, strict=True):
            if wanted != -1:
                op.require_equal(size, wanted, "it gets a {noun} of {0} for a list of {1}", cause="constant")


def _element(op: Op, declared: Shape | None = None) -> Shape:
    items = _items(op)
    if items.element is not None:
        _fit(op, items.element, declared)
        return items.element
    for shape in items.declared, declared:
        if shape is not None and -1 not in shape:
            return shape
    raise UndecidedError("it reads a list before anything is put in")


def _reads_items(op: Op, operand: int) -> None:
    """To the maps, a list is a tensor with its items along the first axis. So is a tensor array's flow."""
    op.reads(operand, [SAME] * _MOST_AXES)


def _reads_item(op: Op, operand: int, element: Shape) -> Shape:
    op.reads(
        operand,
        [Picked(op.input(1).integer()) if op.tensors[1].is_formula else None, *kept(range(len(element)))],
    )
    return element


def _puts_item(op: Op, operand: int) -> None:
    index = op.input(1).integer() if op.tensors[1].is_formula else None
    if index not in op.facts.steps:
        op.reads(1, ())
    _reads_items(op, operand)
    op.reads(2, kept(range(1, op.input(2).rank + 1)), slot=index)


def _reads_in_order(op: Op, operand: int) -> None:
    """All of its items, if the indices are their numbers."""
    if (grid := op.tensors[1].grid) and grid == (0, (1,)) and op.input(1).length == _items(op).length:
        op.input(1).as_measure()
        _reads_items(op, operand)


def _list(op: Op, items: Items) -> Tensor:
    return op.result((), handle=items)


@shape_rule("TensorListReserve")
def reserve(op: Op) -> Tensor:
    op.reads_sizes_only()
    return _list(op, Items(op.input(1).as_shape()[0], None, _declared(op, 0)))


@shape_rule("EmptyTensorList")
def empty(op: Op) -> Tensor:
    op.reads_sizes_only()
    return _list(op, Items(0, None, _declared(op, 0)))


@shape_rule("TensorListFromTensor")
def from_tensor(op: Op) -> Tensor:
    shape, declared = op.input(0).with_rank_at_least(1), _declared(op, 1)
    _fit(op, shape[1:], declared)
    _reads_items(op, 0)
    return _list(op, Items(shape[0], shape[1:], declared))


def _require_index(op: Op, length: Dim) -> None:
    if op.tensors[1].value is not None:
        index = op.input(1).integer()
        op.require(
            less(index, length), "it takes step {1} of a {noun} of {0}", length, index, cause="constant"
        )


@shape_rule("TensorListGetItem")
def get_item(op: Op) -> Shape:
    _require_index(op, _items(op).length)
    return _reads_item(op, 0, _element(op, _declared(op, 2)))


def _with_element(op: Op, element: Shape) -> Shape:
    items = _items(op)
    _fit(op, element, items.declared)
    if items.element is None or items.element == element:
        return element
    if len(items.element) != len(element):
        raise UndecidedError("its list holds tensors of several ranks")
    return tuple(_either(op, *pair) for pair in zip(items.element, element, strict=True))


def _either(op: Op, old: Dim, new: Dim) -> Dim:
    if old == new or "data" in origins(old):
        return old
    return new if "data" in origins(new) else op.unknown_size("its list holds tensors of several sizes")


@shape_rule("TensorListSetItem")
def set_item(op: Op) -> Tensor:
    items = _items(op)
    length = items.length
    if op.attr("resize_if_index_out_of_bounds"):
        length = op.larger(length, op.input(1).integer() + 1)
    _require_index(op, length)
    _puts_item(op, 0)
    return _list(op, Items(length, _with_element(op, op.input(2).shape), items.declared))


@shape_rule("TensorListPushBack")
def push_back(op: Op) -> Tensor:
    items = _items(op)
    return _list(op, Items(items.length + 1, _with_element(op, op.input(1).shape), items.declared))


@shape_rule("TensorListPopBack")
def pop_back(op: Op) -> Result:
    items = _items(op)
    op.require_at_least(items.length, 1)
    return [_list(op, Items(items.length - 1, items.element, items.declared)), _element(op)]


@shape_rule("TensorListScatterIntoExistingList")
def scatter(op: Op) -> Tensor:
    items, (rows, *element), indices = _items(op), op.input(1).with_rank_at_least(1), op.tensors[2].extent
    op.require_equal(rows, op.input(2).length)
    length = op.larger(items.length, indices.high + 1) if indices and indices.exact else count(op)
    return _list(op, Items(length, _with_element(op, tuple(element)), items.declared))


@shape_rule("TensorListResize")
def resize(op: Op) -> Tensor:
    items = _items(op)
    return _list(op, Items(op.input(1).integer(), items.element, items.declared))


@shape_rule("TensorListStack")
def stack(op: Op) -> Shape:
    length = _items(op).length
    if (wanted := op.attr("num_elements")) != -1:
        op.require_equal(length, wanted, "it gets {0} steps, and stacks {1}", cause="constant")
    _reads_items(op, 0)
    return (length, *_element(op, _declared(op, 1)))


@shape_rule("TensorListGather TensorArrayGatherV3")
def gather(op: Op) -> Shape:
    require_in_range(op, op.tensors[1], _items(op).length)
    _reads_in_order(op, 0 if op.node.op == "TensorListGather" else 2)
    return (op.input(1).length, *_element(op))


@shape_rule("TensorListConcatV2 TensorArrayConcatV3")
def concat(op: Op) -> Result:
    length, (rows, *rest) = _items(op).length, _element(op)
    return [(op.data_size() if "data" in origins(rows) else length * rows, *rest), (length,)]


@shape_rule("TensorListLength TensorArraySizeV3")
def length(op: Op) -> Tensor:
    return Tensor((), SIZES, objects(_items(op).length))


@shape_rule("TensorArrayV3")
def array(op: Op) -> Result:
    length = op.data_size("steps") if op.attr("dynamic_size") else op.input(0).integer()
    saved = op.attr("element_shape")
    declared = saved and tuple(-1 if size is None else size for size in saved)
    op.reads_sizes_only()
    return [op.result((2,), handle=Items(length, None, declared)), ()]


@shape_rule("TensorArrayWriteV3 TensorArrayScatterV3")
def write(op: Op) -> Shape:
    """A tensor array is a resource: its handle stays, and its contents change."""
    shape = op.input(2).shape
    if op.node.op == "TensorArrayScatterV3":
        op.require_equal(shape[0], op.input(1).length)
        require_in_range(op, op.tensors[1], _items(op).length)
        shape = shape[1:]
        _reads_items(op, 3)
        _reads_in_order(op, 2)
    else:
        _require_index(op, _items(op).length)
        _puts_item(op, 3)
    _items(op).element = _with_element(op, shape)
    return ()


@shape_rule("TensorArrayReadV3")
def read(op: Op) -> Shape:
    _require_index(op, _items(op).length)
    return _reads_item(op, 2, _element(op))
