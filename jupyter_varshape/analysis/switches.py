"""The branches of TensorFlow 1, which lie in the graph itself between Switch and Merge."""

from jupyter_varshape.graph.nodes import Node, Ref
from jupyter_varshape.rules.branches import either, test_of
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.tensor import Tensor
from jupyter_varshape.symbolic.conditions import Truth, all_of, conjuncts, negate

DEAD: list[Tensor] = []  # the outputs of a node in a branch that is not taken


class Switches:
    """Tracks when each tensor is alive."""

    OPS = frozenset(["Switch", "RefSwitch", "Merge", "RefMerge"])

    def __init__(self, op: Op, tensors: dict[str, list[Tensor]]) -> None:
        self.op, self.tensors = op, tensors
        self.outer = op.facts.guard
        self.guards: dict[Ref | str, Truth] = {}

    def handles(self, node: Node) -> bool:
        """Sets the node's guard. True if that is all there is to do."""
        if node.op in ("Merge", "RefMerge"):
            self._merge(node)
            return True
        waits = [self.guards.get(name, True) for name in node.controls]
        guard = self.guards[node.name] = all_of([self.outer, *map(self._guard, node.inputs), *waits])
        self.op.facts.guard = guard
        if guard is False:
            self.tensors[node.name] = DEAD
        elif node.op in self.OPS:
            test = test_of(self.op, self._tensor(node.inputs[1]))
            self.guards[node.name, 0] = all_of([guard, negate(test)])
            self.guards[node.name, 1] = all_of([guard, test])
        return guard is False

    def _guard(self, ref: Ref) -> Truth:
        return self.guards[ref] if ref in self.guards else self.guards.get(ref[0], True)

    def _tensor(self, ref: Ref) -> Tensor:
        outputs = self.tensors.get(ref[0])
        return outputs[ref[1]] if outputs else Tensor(None)

    def _merge(self, node: Node) -> None:
        alive = [ref for ref in node.inputs if self._guard(ref) is not False]
        if not alive:
            self.guards[node.name], self.tensors[node.name] = False, DEAD
            return
        common = set.intersection(*(set(conjuncts(self._guard(ref))) for ref in alive))
        self.op.facts.guard = self.guards[node.name] = all_of(common)
        merged = self._tensor(alive[-1])
        for ref in reversed(alive[:-1]):
            test = all_of(set(conjuncts(self._guard(ref))) - common)
            merged = either(self.op, test, self._tensor(ref), merged)
        self.tensors[node.name] = [merged, Tensor((), merged.depends)]
