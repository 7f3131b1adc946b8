"""The rewrite itself: each tensor that the outputs need is checked, and mended where it has to be."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain

from jupyter_varshape.analysis.geometry.composing import Composition, lengths
from jupyter_varshape.analysis.geometry.tracks import Digit, folded
from jupyter_varshape.analysis.lengths import lengths_of
from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.graph.inline import has_effect
from jupyter_varshape.graph.nodes import Graph, Node, Ref
from jupyter_varshape.graph.prune import assemble
from jupyter_varshape.rewrite.building import with_input
from jupyter_varshape.rewrite.masking import loops, mending
from jupyter_varshape.rewrite.masking.from_sizes import from_sizes
from jupyter_varshape.rewrite.masking.needs import (
    FROM_A_SIZE,
    MOVES,
    Close,
    Copy,
    DeclinedError,
    Fill,
    Need,
    Needs,
    Regroup,
    Trim,
)
from jupyter_varshape.rewrite.masking.rows import Batched, Rows
from jupyter_varshape.rewrite.settling import settled
from jupyter_varshape.rewrite.spelling_out import spelled_out
from jupyter_varshape.rules.lists import Items
from jupyter_varshape.rules.maps import Reduced
from jupyter_varshape.rules.origin import Loop, LoopResult, Origin, Reading
from jupyter_varshape.rules.tensor import DATA, SIZES, Shape, Tensor
from jupyter_varshape.symbolic.conditions import equal
from jupyter_varshape.symbolic.expr import Dim, Expr, origins
from jupyter_varshape.symbolic.region import Region
from jupyter_varshape.symbolic.terms import symbols_of


@dataclass(frozen=True)
class Masked:
    """`graph` takes the padded inputs, and an (N, 1) column of each true size under the name of `unpadded`.

    It also takes what the model computes from sizes alone, such as a grid of coordinates: the outputs of
    `from_sizes` for each item, padded to `shapes_from_sizes` and stacked.
    """

    graph: Graph
    from_sizes: Graph | None
    shapes_from_sizes: Mapping[str, Shape]
    lengths: Collection[Dim]  # none of them may be longer for an item than for its batch


def masked(
    walk: Walk, walked: Callable[[Graph], Walk], region: Region, axes: Collection[Expr], batch: Expr | None
) -> Masked:
    """For a graph that keeps its samples apart. Raises `DeclinedError` unless the result is proven exact.

    `walked` walks another graph as `walk` was made.
    """
    with suppress(DeclinedError):
        return _Masking(walk, region, axes, batch).result()
    if not (walk.facts.decisions or any(_tests_of_data(walk))):  # settling would take a case, or drop a test
        walk = walked(settled(walk.graph, _input_shapes(walk)).graph)

    def varies(ref: Ref, across: Sequence[int]) -> bool:
        return not symbols_of(*(lengths(walk[ref])[axis] for axis in across)).isdisjoint(axes)

    return _Masking(walked(spelled_out(walk, varies)), region, axes, batch).result()


def _input_shapes(walk: Walk) -> dict[str, Shape]:
    return {key: walk[name, 0].shape or () for key, name in walk.graph.inputs.items()}


def _tests_of_data(walk: Walk) -> Iterator[tuple[Node, Tensor]]:
    """What is asserted. A verdict has seen to the assertions about sizes."""
    for node in filter(has_effect, walk.graph.nodes.values()):
        if node.inputs and (test := walk[node.inputs[0]]).depends & DATA and not test.is_formula:
            yield node, test


class _Masking:
    def __init__(self, walk: Walk, region: Region, axes: Collection[Expr], batch: Expr | None) -> None:
        self._walk, self._graph, self._batch = walk, walk.graph, batch
        self._shapes = shapes = _input_shapes(walk)
        places = [
            (key, at) for key, shape in shapes.items() for at, each in enumerate(shape) if each == batch
        ]
        self._composition = Composition(walk, {str(batch): places} if batch else {}, region)
        self._needs = Needs(self._composition, axes, batch)
        self._rows = Rows(walk.graph, shapes, axes, batch or 1)
        self._is_own: dict[Tensor, bool] = {}  # whether it follows from sizes alone, and differs by item
        self._changed: dict[str, Node] = {}
        self._aliases: dict[Ref, Ref] = {}
        self._stacked: dict[Ref, tuple[str, Ref]] = {}

    def result(self) -> Masked:
        graph, walk = self._graph, self._walk
        for name, index in graph.outputs.values():
            if self._checked(tensor := walk[name, index]) or tensor.shape is None:
                raise DeclinedError(graph.nodes[name], FROM_A_SIZE)
        for node, test in _tests_of_data(walk):
            self._check_assertion(node, test)
        nodes = graph.nodes | self._rows.nodes | self._changed
        inputs, alone = graph.inputs | self._rows.inputs, self._needs.alone
        stacked = {key: ref for ref, (key, _) in self._stacked.items()}
        symbols = symbols_of(*chain(*self._shapes.values())) - {self._batch}
        return Masked(
            assemble(nodes, inputs, graph.outputs, graph.effects, self._aliases),
            from_sizes(walk, stacked, symbols, alone) if stacked else None,
            {key: alone(lengths(walk[ref])) for key, ref in stacked.items()},
            list(filter(self._needs.vary, alone(tuple(set(chain(*map(lengths, self._is_own))))))),
        )

    def _check_assertion(self, node: Node, test: Tensor) -> None:
        """What holds for all of a batch holds for each item."""
        maps = test.origin.readings()[0].maps if isinstance(test.origin, Origin) else ()
        if self._batch and Reduced("all") not in list(maps):
            raise DeclinedError(node, "asserts something of the batch as a whole")
        self._checked(test)

    def _checked(self, tensor: Tensor) -> bool:
        return folded(tensor, self._is_own, _sources, self._check)

    def _check(self, tensor: Tensor) -> bool:
        if not tensor.depends & (DATA | SIZES) or tensor.is_formula:
            return self._needs.is_varying_formula(tensor)
        if (origin := tensor.origin) is None:  # an input, or what a step of a loop starts from
            return False
        try:
            if tensor.shape is None or any(origins(each) - {"axis"} for each in lengths(tensor)):
                raise DeclinedError(origin.node, "has a size that is not known beforehand")
            self._rows.owner = origin.node.name
            if isinstance(origin, LoopResult):
                self._check_loop(tensor, origin.loop, origin.place)
            else:
                self._check_op(tensor, origin)
        except DeclinedError:
            if tensor.depends & DATA:
                raise
            return True
        return False

    def _check_op(self, tensor: Tensor, origin: Origin) -> None:
        needs = self._needs.of(tensor, origin)
        own = [
            r for r in origin.readings() if r.maps != "nothing" and self._is_own[origin.operands[r.operand]]
        ]
        if needs or own:
            node = self._editable(tensor, origin.node, origin.operands)
            for reading in own:
                node = with_input(node, reading.operand, self._fed(tensor, origin, reading))
            self._changed[node.name] = node
            for need in needs:
                self._meet(need, tensor, origin)

    def _editable(self, tensor: Tensor, node: Node, operands: Sequence[Tensor]) -> Node:
        """As it is by now. Not one inside a loop or a branch, nor a later stage of an op."""
        if (
            tensor.depends & DATA
            and self._graph.nodes.get(node.name) is node
            and len(node.inputs) == len(operands)
        ):
            pairs = zip(map(self._walk.__getitem__, node.inputs), operands, strict=True)
            if all(given is read or not read.depends & (DATA | SIZES) for given, read in pairs):
                return self._changed.get(node.name, node)
        raise DeclinedError(
            node, "works on an axis whose length differs by item, in a way that cannot be masked"
        )

    def _meet(self, need: Need, tensor: Tensor, origin: Origin) -> None:
        rows, node, new = self._rows, self._changed[origin.node.name], lengths(tensor)
        if isinstance(need, Close):
            made = mending.closed(rows, need, self._batched(mending.twin(rows, node), tensor, node))
        else:
            x = self._batched(node.inputs[need.operand], origin.operands[need.operand], node)
            if isinstance(need, Fill):
                self._changed[node.name], divisor = mending.filled(rows, node, need, x, new)
                if divisor is None:
                    return
                made = rows.apply("DivNoNan", mending.twin(rows, self._changed[node.name]), divisor)
            elif isinstance(need, Trim):
                (sizes,) = (each for each in origin.stated if each.gives)
                made = mending.trimmed(rows, node, need, sizes, x.shape, self._batched(x.ref, tensor, node))
            elif isinstance(need, Regroup):
                made = mending.regrouped(rows, x, self._needs.alone(x.shape), self._needs.alone(new))
                made = rows.from_items(made, new, self._items_of(tensor, node))
            else:
                made = (mending.copied if isinstance(need, Copy) else mending.resized)(
                    rows, node, need.maps, x, new
                )
        if self._walk[node.name, origin.output] is not tensor or isinstance(tensor.handle, Items):
            raise DeclinedError(node, MOVES)
        self._aliases[node.name, origin.output] = made

    def _batched(self, ref: Ref, tensor: Tensor, node: Node) -> Batched:
        if isinstance(tensor.handle, Items):
            raise DeclinedError(node, "reads a list at a place that differs by item")
        return Batched(ref, lengths(tensor), self._items_of(tensor, node))

    def _items_of(self, tensor: Tensor, node: Node) -> Digit | None:
        if self._batch is None:
            return None
        strands = sorted(self._composition[tensor], key=lambda each: each.track.is_blank)
        if not strands or len(strands[0].digits) != 1 or strands[0].within:
            raise DeclinedError(node, "works on an axis whose length differs by item, without the batch axis")
        return strands[0].digits[0]

    def _fed(self, tensor: Tensor, origin: Origin, reading: Reading) -> Ref:
        """An input of the graph in the place of an operand that each item computes from its sizes."""
        rows, node, source = self._rows, origin.node, origin.operands[reading.operand]
        ref, shape = node.inputs[reading.operand], source.shape
        has_batch = self._batch is None or self._batch in symbols_of(*shape or ())
        if (
            shape is None
            or source.handle
            or not (reading.maps == "pointwise" or (has_batch and reading.maps))
        ):
            raise DeclinedError(node, FROM_A_SIZE)
        if ref not in self._stacked:
            key = f"from sizes {len(self._stacked)}"
            stacked = rows.input(key, rows.dtype(ref), (None, *(lengths_of(self._needs.alone(shape)) or ())))
            self._stacked[ref] = key, stacked
        if has_batch:
            return rows.from_items(self._stacked[ref][1], shape, self._items_of(source, node))
        new, items = lengths(tensor), self._items_of(tensor, node)
        if items is None or items.size is not None:
            raise DeclinedError(node, FROM_A_SIZE)
        aligned = enumerate((1,) * (len(new) - len(shape)) + shape)
        shape = tuple(new[at] if at == items.axis else length for at, length in aligned)
        return rows.from_items(self._stacked[ref][1], shape, items)

    def _check_loop(self, tensor: Tensor, loop: Loop, place: int) -> None:
        """A list with an item for each step is right as it is. A final state has to be held."""
        if origins(loop.trips) - {"axis"} or any(self._is_own[each] for each in _sources(tensor)):
            raise DeclinedError(loop.node, loops.CANNOT_STOP)
        if not self._needs.vary(loop.trips):
            return
        write, is_list = None, isinstance(tensor.handle, Items)
        if is_list:
            origin, written = loops.written_by(loop, place)
            is_by_step = any(each.slot is loop.step for each in origin.stated)
            if is_by_step and self._composition.stepping.proves(equal(tensor.handle.length, loop.trips)):
                return
            if tensor.handle.length != 1 or written not in loop.after:
                raise DeclinedError(loop.node, loops.CANNOT_STOP)
            write, place = origin.node, list(loop.after).index(written)
        node, items = self._editable(tensor, loop.node, loop.start), self._items_of(tensor, loop.node)
        if loop.state[place].shape != loop.start[place].shape or loop.state[place].is_formula:
            raise DeclinedError(loop.node, loops.CANNOT_STOP)
        if is_list and items and isinstance(items.axis, int):
            items = items._replace(axis=items.axis - 1)
        state = Batched(node.inputs[place], lengths(loop.state[place]), items)
        self._changed[node.name] = loops.frozen(
            node, place, self._rows.spread(self._rows.true(loop.trips), state), write
        )


def _sources(tensor: Tensor) -> Sequence[Tensor]:
    """Those whose elements it reads."""
    if (origin := tensor.origin) is None or tensor.is_formula or not tensor.depends & (DATA | SIZES):
        return ()
    if isinstance(origin, Origin):
        return [origin.operands[each.operand] for each in origin.readings() if each.maps != "nothing"]
    loop = origin.loop
    carried = (at for at, each in enumerate(loop.state) if each is not loop.start[at] and not each.is_formula)
    return [each for at in carried for each in (loop.start[at], loop.after[at])]
