"""When each buffer of a call is made and freed, as TensorFlow's executor goes through a graph."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

from jupyter_varshape.analysis.lengths import computable
from jupyter_varshape.analysis.memory.order import waves
from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.graph.nodes import Node, Ref
from jupyter_varshape.graph.values import ITEM_BYTES
from jupyter_varshape.rules.lists import Items
from jupyter_varshape.rules.tensor import DATA, SIZES, Shape, Tensor, is_small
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
        nodes = [
            n for n in self._graph.nodes.values() if any(walk[r].depends & (DATA | SIZES) for r in n.inputs)
        ]
        repeats = _repeats(walk, nodes)
        self._nodes = [replace(n, inputs=[(repeats[n.name], 0)]) if n.name in repeats else n for n in nodes]
        self._views = walk.facts.views | repeats.keys()
        self._readers = Counter(ref for node in self._nodes for ref in node.inputs)
        self._readers.update(self._graph.outputs.values())

    def run(self) -> list[Event]:
        for wave in waves(self._nodes, self._takes_time, os.cpu_count() or 1):
            for buffer in [buffer for node in wave for buffer in self._start(node)]:
                buffer.holders -= 1
                if not buffer.holders:
                    self._events.append(Event(buffer, False))
        kept = (buffer for buffer in dict.fromkeys(self._buffers.values()) if buffer.holders)
        return [*self._events, *(Event(buffer, False) for buffer in kept)]

    def _takes_time(self, node: Node) -> bool:
        """Views, and arithmetic on shapes, do not."""
        made = self._walk[node.name, 0]
        is_tiny = not made.depends & DATA and made.shape is not None and is_small(made.shape)
        return not (is_tiny or self._viewed(node, 0))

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
            if node.name not in self._views and (scratch.with_onednn or not self._onednn):
                held.append(self.make(_bytes(scratch.shape, node.dtype()), node.name, holders=1))
        return held

    def _viewed(self, node: Node, index: int) -> Ref | None:
        """The input in whose buffer an output lies."""
        if node.name in self._views:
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


def _repeats(walk: Walk, nodes: list[Node]) -> dict[str, str]:
    """The nodes that TensorFlow's optimiser drops, each with the earlier one that computes the same."""
    repeats: dict[str, str] = {}
    firsts: dict[Hashable, Node] = {}
    twins: dict[Tensor, Hashable] = {}

    def content(tensor: Tensor) -> Hashable:
        if tensor.depends & DATA or tensor.value is None:
            return twins.get(tensor, tensor)
        return tensor.shape, *tensor.value.flat

    for node in nodes:
        is_pure = node.definition and not (node.definition.stateful or node.bodies)
        if is_pure and len(walk.tensors.get(node.name, ())) == 1:
            first = firsts.setdefault((node.op, *(content(walk[ref]) for ref in node.inputs)), node)
            if first is not node and first.proto.attr == node.proto.attr:
                repeats[node.name] = first.name
                twins[walk[node.name, 0]] = content(walk[first.name, 0])
    return repeats


def _bytes(shape: Shape | None, dtype: str) -> Dim | None:
    if shape is None or dtype not in ITEM_BYTES:
        return None
    return computable(product((*shape, ITEM_BYTES[dtype])))
