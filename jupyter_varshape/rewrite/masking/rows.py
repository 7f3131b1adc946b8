"""New nodes that treat each row of a batch by its item's true sizes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any, NamedTuple

from jupyter_varshape.analysis.geometry.padding import unpadded
from jupyter_varshape.analysis.geometry.tracks import Digit
from jupyter_varshape.graph.nodes import Graph, Ref, make_node
from jupyter_varshape.rewrite.building import Builder
from jupyter_varshape.rules.tensor import Shape
from jupyter_varshape.symbolic.evaluate import substitute
from jupyter_varshape.symbolic.expr import Dim, Expr, product, symbol


class Batched(NamedTuple):
    """A tensor, and the digit of its indices that tells the item. A batch that is always of one has none."""

    ref: Ref
    shape: Shape
    items: Digit | None

    def along(self, axis: int, ref: Ref, length: Dim) -> Batched:
        return Batched(ref, (*self.shape[:axis], length, *self.shape[axis + 1 :]), self.items)


class Rows(Builder):
    """Formulas may be in the fed sizes, the `true` ones and a `position`, and lie as (item, position)."""

    def __init__(self, graph: Graph, shapes: Mapping[str, Shape], axes: Collection[Expr], count: Dim) -> None:
        self._symbols: dict[Expr, Callable[[Builder], Ref]] = {}
        super().__init__(graph, self._symbols)
        self.at_hand, self.inputs, self._count = {}, dict[str, str](), count
        self._true = {axis: unpadded(axis) for axis in axes}
        self._made: dict[tuple[Any, ...], Ref] = {}
        for key, shape in shapes.items():
            for at, length in enumerate(shape):
                if isinstance(length, Expr) and length.op == "symbol":
                    self._symbols.setdefault(
                        length, partial(Builder.length, ref=(graph.inputs[key], 0), axis=at)
                    )
        for true in self._true.values():
            self._symbols[true] = given(self.input(str(true), "int32", (None, 1)))

    def input(self, key: str, dtype: str, shape: tuple[int | None, ...]) -> Ref:
        name = self.inputs[key] = self.graph.unused(f"for_each_item_{len(self.inputs)}")
        self.nodes[name] = make_node(name, "Placeholder", dtype=dtype, shape=shape)
        return name, 0

    def true(self, formula: Any) -> Any:
        return substitute(formula, self._true)

    def position(self, length: Dim) -> Expr:
        """Stands for each of the positions along an axis this long."""
        position = symbol(f"position among {getattr(length, 'serial', -1)} {length}", low=0)
        self._symbols[position] = lambda _: self.add(
            "Range", self.constant(0), self.size(length), self.constant(1), Tidx="int32"
        )
        return position

    def size(self, size: Any) -> Ref:
        return self._once((size,), partial(super().size, size))

    def sizes(self, sizes: Any) -> Ref:
        return self._once(("sizes", *sizes), partial(super().sizes, sizes))

    def _once(self, key: tuple[Any, ...], make: Callable[[], Ref]) -> Ref:
        if key not in self._made:
            self._made[key] = make()
        return self._made[key]

    def apply(self, op: str, *operands: Ref, **attrs: Any) -> Ref:
        return self.add(op, *operands, T=self.dtype(operands[-1]), **attrs)

    def table(self, formula: Any, length: Dim, items: Digit | None, rows: Dim) -> Ref:
        """Of shape (rows, length), for a tensor whose items lie along an axis with so many `rows`."""
        values = self.size(formula)
        table = self.add("BroadcastTo", values, self.sizes((self._count, length)), T=self.dtype(values))
        if items is None or items.size is None:
            return table
        return self._gathered(table, self.size(self.position(rows) // items.inner % self._count), 0)

    def spread(self, formula: Any, like: Batched, axis: int | None = None) -> Ref:
        """A formula for each item, and each position along `axis`, in a shape that broadcasts to `like`."""
        across = like.items and like.items.axis
        shape = tuple(length if at in (axis, across) else 1 for at, length in enumerate(like.shape))

        def make() -> Ref:
            rows = shape[across] if isinstance(across, int) else 1
            table = self.table(formula, 1 if axis is None else shape[axis], like.items, rows)
            if isinstance(across, int) and axis is not None and axis < across:
                table = self._swapped(table, 2, 1)
            return self.reshaped(table, shape)

        return self._once((formula, shape, like.items, axis), make)

    def mask(self, conditions: Mapping[int, Any], like: Batched) -> Ref:
        """Where all of them hold. Each is on the positions along its axis."""
        mask, *others = (self.spread(condition, like, axis) for axis, condition in conditions.items())
        for other in others:
            mask = self._once((mask, other), partial(self.add, "LogicalAnd", mask, other))
        return mask

    def taken(self, x: Batched, axis: int, index: Dim, length: Dim) -> Batched:
        """Along `axis`, position j of `length` is the one at `index`, which must exist even for garbage."""
        if x.items is None:
            indices = self.reshaped(self.table(index, length, None, 1), (length,))
            return x.along(axis, self._gathered(x.ref, indices, axis), length)
        across, rank = x.items.axis, len(x.shape)
        assert isinstance(across, int)
        indices = self.table(index, length, x.items, x.shape[across])
        taken = self._gathered(self._swapped(x.ref, rank, across), indices, axis or across, batch_dims=1)
        return x.along(axis, self._swapped(taken, rank, across), length)

    def by_item(self, x: Batched, shape: Shape) -> Batched:
        """With the items along a first axis of their own, and each in `shape`."""
        outer = self._outer(x.shape, x.items)
        ref = x.ref if outer == 1 else self._swapped(self.reshaped(x.ref, (outer, self._count, -1)), 3, 1)
        return Batched(self.reshaped(ref, (self._count, *shape)), (self._count, *shape), Digit(0))

    def from_items(self, ref: Ref, shape: Shape, items: Digit | None) -> Ref:
        """The reverse of `by_item`."""
        if (outer := self._outer(shape, items)) != 1:
            ref = self._swapped(self.reshaped(ref, (self._count, outer, -1)), 3, 1)
        return self.reshaped(ref, shape)

    def _outer(self, shape: Shape, items: Digit | None) -> Dim:
        """How many times the items take turns."""
        if items is None or not isinstance(axis := items.axis, int):
            return 1
        within = 1 if items.size is None else shape[axis] // product([items.inner, self._count])
        return product([*shape[:axis], within])

    def _gathered(self, ref: Ref, indices: Ref, axis: int, batch_dims: int = 0) -> Ref:
        types = {"Tparams": self.dtype(ref), "Tindices": "int32", "Taxis": "int32"}
        return self.add("GatherV2", ref, indices, self.size(axis), batch_dims=batch_dims, **types)

    def _swapped(self, ref: Ref, rank: int, axis: int) -> Ref:
        """With `axis` and the first in each other's places."""
        if not axis:
            return ref
        order = [{0: axis, axis: 0}.get(at, at) for at in range(rank)]
        return self.add("Transpose", ref, self.sizes(order), T=self.dtype(ref), Tperm="int32")


def given(ref: Ref) -> Callable[[Builder], Ref]:
    """For a builder's axis that is an input of the graph."""
    return lambda _: ref
