"""TensorFlow 1 control flow, where branches and loops lie in the graph itself."""

from jupyter_varshape.graph.nodes import Node, Ref
from jupyter_varshape.rules.branches import either, test_of
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.tensor import DATA, SIZES, Tensor
from jupyter_varshape.symbolic.conditions import Truth, all_of, conjuncts, negate
from jupyter_varshape.symbolic.expr import origins


class Frames:
    """Tracks when each tensor is alive. A loop whose shapes change is widened, and walked again."""

    OPENERS = frozenset(["Switch", "RefSwitch", "Merge", "RefMerge"])

    def __init__(self, op: Op, tensors: dict[str, list[Tensor]], widened: dict[str, Tensor]) -> None:
        self.op, self.tensors, self.widened = op, tensors, widened
        self.outer = op.facts.guard
        self.guards: dict[Ref | str, Truth] = {}
        self.loops: dict[str, Ref] = {}
        self.loop_tests: set[str] = set()

    def handles(self, node: Node) -> bool:
        """Sets the node's guard. True if that is all there is to do."""
        if node.op.endswith("Merge"):
            self._merge(node)
            return True
        waits = [self.guards.get(name, True) for name in node.controls]
        guard = self.guards[node.name] = all_of([self.outer, *map(self._guard, node.inputs), *waits])
        self.op.facts.guard = guard
        if node.op == "LoopCond":
            self.loop_tests.add(node.name)
        elif node.op.endswith("Switch") and guard is not False and node.inputs[1][0] not in self.loop_tests:
            test = test_of(self.op, self._tensor(node.inputs[1]))
            self.guards[node.name, 0] = all_of([guard, negate(test)])
            self.guards[node.name, 1] = all_of([guard, test])
        if guard is False:
            self.tensors[node.name] = []
        return guard is False

    def close(self) -> bool:
        """Whether the walk has to be made again."""
        self.op.facts.guard, changed = self.outer, False
        for name, back_edge in self.loops.items():
            before, after = self.tensors[name][0], self._tensor(back_edge)
            if before.shape is None or after.shape is None or len(before.shape) != len(after.shape):
                shape = None
            else:
                pairs = zip(before.shape, after.shape, strict=True)
                shape = tuple(a if a == b or origins(a) - {"axis"} else -1 for a, b in pairs)
            if (shape != before.shape and after.shape is not None) or after.depends & DATA & ~before.depends:
                self.widened[name], changed = Tensor(shape, before.depends | after.depends), True
        return changed

    def _guard(self, ref: Ref) -> Truth:
        return self.guards[ref] if ref in self.guards else self.guards.get(ref[0], True)

    def _tensor(self, ref: Ref) -> Tensor:
        outputs = self.tensors.get(ref[0])
        return outputs[ref[1]] if outputs else Tensor(None)

    def _merge(self, node: Node) -> None:
        op = self.op
        ready = [ref for ref in node.inputs if ref[0] in self.tensors]
        alive = [ref for ref in ready if self._guard(ref) is not False]
        if not alive:
            self.guards[node.name], self.tensors[node.name] = False, []
            return
        common = set.intersection(*(set(conjuncts(self._guard(ref))) for ref in alive))
        op.facts.guard = self.guards[node.name] = all_of(common)
        merged = self._tensor(alive[-1])
        for ref in reversed(alive[:-1]):
            test = all_of(set(conjuncts(self._guard(ref))) - common)
            merged = either(op, test, self._tensor(ref), merged)
        if len(ready) < len(node.inputs):
            self.loops[node.name] = next(ref for ref in node.inputs if ref not in ready)
            merged = self._loop_variable(merged, self.widened.get(node.name, merged))
        self.tensors[node.name] = [merged, Tensor((), merged.depends)]

    def _loop_variable(self, entry: Tensor, widened: Tensor) -> Tensor:
        shape = entry.shape
        if widened is not entry and shape is not None:
            growing = widened.shape or ()
            shape = tuple(
                self.op.data_size("grown") if w == -1 else s for s, w in zip(shape, growing, strict=False)
            )
        return Tensor(None if widened.shape is None else shape, widened.depends | SIZES, handle=entry.handle)
