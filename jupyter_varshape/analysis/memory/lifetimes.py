"""When each buffer of a call is made and freed, as TensorFlow's executor goes through a graph.

The executor starts every op as soon as its inputs are there, so branches run side by side. Here they go in
waves: all ops that are ready make their outputs, and only then let go of their inputs.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from jupyter_varshape.analysis.lengths import computable
from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.graph.nodes import Node, Ref
from jupyter_varshape.graph.values import ITEM_BYTES
from jupyter_varshape.rules.lists import Items
from jupyter_varshape.rules.tensor import DATA, SIZES, Shape, is_small
from jupyter_varshape.symbolic.expr import Dim, product

_LIST_ITEM_BYTES = 208  # what an item of a list costs beside its elements
_HANDLES = ("resource", "variant")


@dataclass(eq=False, slots=True)
class Buffer:
    size: Dim | None  # in bytes, if the sizes of the inputs decide it
    node: str  # which makes it
    holders: int = 0


class Event(NamedTuple):
    buffer: Buffer
    is_made: bool  # or else freed


def lifetimes(walk: Walk, onednn: bool) -> list[Event]:
    """The inputs come first. They and the outputs are freed last."""
    executor = _Executor(walk, onednn)
    for name in walk.graph.inputs.values():
        executor.hold((name, 0), executor.make(executor.size_of((name, 0)), name))
    return executor.run()


class _Executor:
    """`outer` is the loop or branch whose body this is, to which its buffers are put down."""

    def __init__(self, walk: Walk, onednn: bool, outer: str | None = None) -> None:
        self._walk, self._graph, self._onednn, self._outer = walk, walk.graph, onednn, outer
        self._events: list[Event] = []
        self._buffers: dict[Ref, Buffer] = {}
        # What follows from the weights alone is computed when they are loaded.
        self._nodes = [
            node
            for node in self._graph.nodes.values()
            if any(walk[ref].depends & (DATA | SIZES) for ref in node.inputs)
        ]
        self._readers = Counter(ref for node in self._nodes for ref in node.inputs)
        self._readers.update(self._graph.outputs.values())

    def run(self) -> list[Event]:
        for wave in self._waves():
            for buffer in [buffer for node in wave for buffer in self._start(node)]:
                buffer.holders -= 1
                if not buffer.holders:
                    self._events.append(Event(buffer, False))
        kept = (buffer for buffer in dict.fromkeys(self._buffers.values()) if buffer.holders)
        return [*self._events, *(Event(buffer, False) for buffer in kept)]

    def _waves(self) -> Iterator[list[Node]]:
        """Views, and arithmetic on shapes, take no time and go between the waves."""
        ends: dict[str, int] = {}
        turns: dict[tuple[int, bool], list[Node]] = {}
        for node in self._nodes:
            start = max(ends.get(name, 0) for name in [*(name for name, _ in node.inputs), *node.controls])
            made = self._walk[node.name, 0]
            is_tiny = not made.depends & DATA and made.shape is not None and is_small(made.shape)
            takes_time = not (is_tiny or self._viewed(node, 0))
            turns.setdefault((start, takes_time), []).append(node)
            ends[node.name] = start + takes_time
        for (_, takes_time), nodes in sorted(turns.items()):
            yield from [nodes] if takes_time else ([node] for node in nodes)

    def _start(self, node: Node) -> list[Buffer]:
        """Makes what the node needs, and gives what it lets go of when it is done."""
        for body in chain(*(node.bodies or {}).values()):
            arguments = [self._walk[ref] for ref in node.inputs[len(node.inputs) - len(body.inputs) :]]
            inside = self._walk.inside(body, arguments)
            self._events += _Executor(inside, self._onednn, self._outer or node.name).run()
        held = [self._buffers[ref] for ref in node.inputs if ref in self._buffers]
        for index in range(len(self._walk.tensors.get(node.name, ()))):
            if buffer := self._output(node, index):
                held.append(self.hold((node.name, index), buffer))
        for scratch in self._walk.facts.scratch.get(node.name, ()):
            if scratch.with_onednn or not self._onednn:
                held.append(self.make(_bytes(scratch.shape, node.dtype()), node.name, holders=1))
        return held

    def _viewed(self, node: Node, index: int) -> Ref | None:
        """The input in whose buffer an output lies."""
        if node.name in self._walk.facts.views:
            return node.inputs[0]
        return next((ref for ref in node.inputs if self._walk[ref] is self._walk[node.name, index]), None)

    def _output(self, node: Node, index: int) -> Buffer | None:
        if viewed := self._viewed(node, index):
            return self._buffers.get(viewed)
        if index and self._walk[node.name, index].shape is None and not self._readers[node.name, index]:
            return None  # it serves gradients only
        size = self.size_of((node.name, index))
        if node.name in self._walk.facts.in_place and not index:
            for buffer in map(self._buffers.get, node.inputs):
                if buffer and buffer.holders == 1 and buffer.size == size:
                    return buffer
        return self.make(size, node.name)

    def size_of(self, ref: Ref) -> Dim | None:
        """A list is counted outside the loop that fills it, with elements of four bytes."""
        tensor, dtype = self._walk[ref], self._graph.dtype(ref)
        if isinstance(items := tensor.handle, Items) and items.element is not None and not self._outer:
            return computable(items.length * (4 * product(items.element) + _LIST_ITEM_BYTES))
        return 0 if dtype in _HANDLES else _bytes(tensor.shape, dtype)

    def make(self, size: Dim | None, node: str, holders: int = 0) -> Buffer:
        self._events.append(Event(buffer := Buffer(size, self._outer or node, holders), True))
        return buffer

    def hold(self, ref: Ref, buffer: Buffer) -> Buffer:
        """For each reader of the tensor, and for whoever gives it."""
        self._buffers[ref] = buffer
        buffer.holders += self._readers[ref] + 1
        return buffer


def _bytes(shape: Shape | None, dtype: str) -> Dim | None:
    if shape is None or dtype not in ITEM_BYTES:
        return None
    return computable(product((*shape, ITEM_BYTES[dtype])))
