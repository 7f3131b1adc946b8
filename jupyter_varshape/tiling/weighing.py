"""Which tensors are too heavy to be held whole, and which of those are kept all the same to spare passes."""

from __future__ import annotations

from jupyter_varshape.graph.inline import has_effect
from jupyter_varshape.graph.nodes import Node
from jupyter_varshape.rules.tensor import DATA, Tensor
from jupyter_varshape.tiling.cuts import Cutter
from jupyter_varshape.tiling.reductions import Root, reduction_of


class Weighing:
    """A tensor is heavy if it has more than `large` bytes, or is made in parts from one that is heavy.

    Those that are kept have at most `keepable` bytes.
    """

    def __init__(self, cutter: Cutter, large: float, keepable: float) -> None:
        self._cutter, self._large, graph = cutter, large, cutter.walk.graph
        self._operands = {
            tensor: [cutter.walk[ref] for ref in graph.nodes[cutter.refs[tensor][0]].inputs]
            for tensor in sorted(cutter.refs, key=cutter.place)
        }
        self._drawn = {
            name for name, node in graph.nodes.items() if name not in cutter.steered and _draws(node)
        }
        self._kept: set[Tensor] = set()
        self.heavy = self._find_heavy()
        if keepable:
            self._kept = self._worth_keeping(keepable)
            self.heavy = self._find_heavy()
        fed = [*graph.inputs.values(), *self._drawn, *(cutter.refs[each][0] for each in self.heavy)]
        self.fixed = graph.nodes.keys() - graph.downstream(fed)  # weights, and what follows from them

    def is_streamed(self, tensor: Tensor) -> bool:
        return tensor not in self._cutter.refs or (tensor in self.heavy and tensor not in self._kept)

    def root(self, tensor: Tensor) -> Root | None:
        """How a pass gives all of a tensor, if one is to."""
        if tensor in self.heavy and tensor not in self._cutter.inputs:
            return self._in_parts(tensor)
        return (
            reduction_of(self._cutter, tensor) if any(map(self.is_streamed, self._operands[tensor])) else None
        )

    def is_given(self, tensor: Tensor) -> bool:
        """Whether a step on whole tensors gets it from another."""
        is_drawn = self._cutter.refs[tensor][0] in self._drawn
        return tensor in self._cutter.inputs or is_drawn or self.root(tensor) is not None

    def obstacle(self, too_much: int) -> str:
        """The first node that needs `too_much` at once, however it is cut, or the one that needs most."""
        blamed = max(self._operands, key=lambda each: min(self._needed_at_once(each), too_much))
        return self._cutter.refs[blamed][0]

    def _needed_at_once(self, tensor: Tensor) -> int:
        cutter, operands = self._cutter, self._operands[tensor]
        if reduction_of(cutter, tensor):
            return cutter.bytes(tensor)
        if root := self._in_parts(tensor):
            operands = [inflow.tensor for inflow in cutter.inflows(root.cut) or () if not any(inflow.cuts)]
        held = [each for each in operands if each.depends & DATA]
        is_made_from_sizes = operands and all(each.value is not None for each in operands)
        if not root and (held or is_made_from_sizes):
            held.append(tensor)
        return max(map(cutter.bytes, held), default=0)

    def _in_parts(self, tensor: Tensor) -> Root | None:
        cuts = self._cutter.usable(tensor, self._cutter.natural(tensor))
        return Root(tensor, (tensor, cuts)) if cuts else None

    def _find_heavy(self) -> set[Tensor]:
        cutter, heavy = self._cutter, set[Tensor]()
        for tensor, operands in self._operands.items():
            is_heavy = cutter.bytes(tensor) > self._large
            if not tensor.depends & DATA:
                is_heavy = is_heavy and cutter.is_followed(tensor)
            elif any(each in heavy and each not in self._kept for each in operands):
                is_heavy = bool(self._in_parts(tensor)) and not reduction_of(cutter, tensor)
            elif tensor not in cutter.inputs:
                is_heavy = is_heavy and bool(self._in_parts(tensor))
            if is_heavy:
                heavy.add(tensor)
        return heavy

    def _worth_keeping(self, keepable: float) -> set[Tensor]:
        """Before each op that ends a pass, the least that it and the later passes can start from."""
        cutter = self._cutter
        last_use = {operand: tensor for tensor, operands in self._operands.items() for operand in operands}
        live: set[Tensor] = set()
        options: list[set[Tensor]] = []
        starts: list[set[Tensor]] = []
        for tensor, operands in self._operands.items():
            if tensor not in self.heavy and not live.isdisjoint(operands):
                starts.append(
                    min(reversed(options), key=lambda each: sum(map(cutter.bytes, each)), default=set())
                )
                options = []
            live = live - {each for each in operands if last_use[each] is tensor}
            if tensor in self.heavy and tensor.depends & DATA:
                live = live | {tensor}
                options += [live] * (tensor not in cutter.inputs)
        if self.heavy.isdisjoint(cutter.outputs.values()):
            starts = starts[:-1]  # which only the last pass would read
        return {
            each
            for start in starts
            for each in start - cutter.inputs.keys()
            if cutter.bytes(each) <= keepable
        }


def _draws(node: Node) -> bool:
    """Random numbers are drawn once, and kept for all who read them."""
    return has_effect(node) and not node.bodies and not node.op.startswith(("TensorArray", "Stack"))
