"""One pass over a graph, which gives each tensor's formula and the graph's conditions."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from typing import Any

from jupyter_varshape.analysis.frames import with_loops_folded
from jupyter_varshape.analysis.switches import DEAD, Switches
from jupyter_varshape.graph.nodes import Graph, Node, Ref
from jupyter_varshape.rules.facts import Facts
from jupyter_varshape.rules.op import FailedError, Op
from jupyter_varshape.rules.origin import Origin, Reading
from jupyter_varshape.rules.registry import RULES, Result, Rule
from jupyter_varshape.rules.tensor import DATA, SIZES, Shape, Tensor
from jupyter_varshape.symbolic.conditions import at_least
from jupyter_varshape.symbolic.expr import Dim, Expr
from jupyter_varshape.symbolic.terms import UndecidedError

MAX_STEPS = 5_000_000
_MOVING = DATA | SIZES


class StopWalk(Exception):
    """Raised by a rule that has seen enough."""


class _Unknowns(list[Tensor]):
    """The outputs of a node that nothing is known of, however many it has."""

    def __init__(self, depends: int) -> None:
        super().__init__([Tensor(None, depends)])

    def __getitem__(self, index: Any) -> Any:
        return super().__getitem__(0)


def no_rule(op: Op) -> Result:
    """What the file records is safe to use where nothing depends on the input."""
    recorded = op.attr("_output_shapes")
    if (
        not op.depends & (DATA | SIZES)
        and recorded
        and all(s is not None and None not in s for s in recorded)
    ):
        return recorded  # type: ignore[no-any-return]
    op.require(False, "there is no rule for the op {0}", op.node.op, kind="unknown", cause="rule")
    raise FailedError


def excuse(_: Node, error: Exception) -> str:
    """A damaged node, or a fault in a rule, must not end in a guess. The tests let no built-in rule off."""
    return f"its rule raised {error!r}"


class Walk:
    """`rules` take the place of the registered ones, and `fallback` serves ops that have none."""

    def __init__(
        self,
        graph: Graph,
        shapes: Mapping[str, Shape | None],
        new_facts: Callable[..., Facts] = Facts,
        rules: Mapping[str, Rule] | None = None,
        fallback: Rule = no_rule,
    ) -> None:
        self.graph, self._fallback = graph, fallback
        self._rules = RULES | dict(rules) if rules else RULES
        self._pass(shapes, new_facts(may_be_empty=frozenset()))
        if self.facts.parts and self.facts.strict and (harmless := self._only_parts()):
            self._pass(shapes, new_facts(may_be_empty=harmless))

    def _pass(self, shapes: Mapping[str, Shape | None], facts: Facts) -> None:
        self.facts, self._steps = facts, 0
        self._filled: set[Shape | Dim | None] = {None}
        self._in_loops: dict[str, list[Tensor]] = {}
        self.tensors = self._run(self.graph, [Tensor(shapes[key], DATA) for key in self.graph.inputs], None)
        for name, outputs in self._in_loops.items():
            self.tensors[name] = [Tensor(facts.at_any_step(each.shape), each.depends) for each in outputs]

    def is_fed(self, name: str) -> bool:
        """Whether any output of a node depends on the data. A loop's first is only its counter."""
        outputs = self.tensors.get(name) or ()
        return (
            bool(outputs[0].depends & DATA) if len(outputs) == 1 else any(t.depends & DATA for t in outputs)
        )

    def stated_by(self, node: Node) -> tuple[Reading, ...]:
        """The maps of its first output, unless it only passes a tensor on."""
        origin = self[node.name, 0].origin
        return origin.stated if isinstance(origin, Origin) and origin.node is node else ()

    def is_dead(self, name: str) -> bool:
        """Whether a node lies in a branch of TensorFlow 1 that is not taken."""
        return self.tensors.get(name) is DEAD

    def __getitem__(self, ref: Ref) -> Tensor:
        return _output(self.tensors, ref)

    def inside(self, body: Graph, arguments: Sequence[Tensor]) -> Walk:
        """A walk of one branch, which leaves this one as it is."""
        inner = copy(self)
        inner.graph, inner.facts, inner._filled, inner._in_loops = body, Facts(), {None}, {}
        inner.tensors = inner._run(body, arguments, None)
        return inner

    def _body(self, op: Op, body: Graph, arguments: Sequence[Tensor]) -> list[Tensor]:
        self._steps += len(body.nodes)
        if self._steps > MAX_STEPS:
            raise UndecidedError("its loops take too long to follow")
        tensors = self._run(body, arguments, op.outer or op.node)
        if (original := self.graph.nodes.get(op.node.name)) and original.op == "LoopCond":
            self._in_loops.update(tensors)
        return [_output(tensors, ref) for ref in body.outputs.values()]

    def _run(self, graph: Graph, arguments: Sequence[Tensor], outer: Node | None) -> dict[str, list[Tensor]]:
        tensors = {name: [tensor] for name, tensor in zip(graph.inputs.values(), arguments, strict=True)}
        op = Op(self.facts, self._body, outer)
        rules, fallback, filled = self._rules, self._fallback, self._filled
        switches, every_origin = None, self.facts.every_origin
        for name, node in with_loops_folded(graph).nodes.items():
            if name in tensors:
                continue
            op.node, op.stated, op.counted = node, (), ()
            op.measures = depends = 0
            if switches is None and node.op in Switches.OPS:
                switches = Switches(op, tensors)
            try:
                if switches and switches.handles(node):
                    continue
                op.tensors = inputs = []
                for source, index in node.inputs:
                    try:
                        tensor = tensors[source][index]
                    except IndexError:
                        tensor = _output(tensors, (source, index))
                    inputs.append(tensor)
                    depends |= tensor.depends
                op.depends = depends
                result: Any = rules.get(node.op, fallback)(op)
                if type(result) is tuple:
                    outputs = [Tensor(result, depends)]
                elif type(result) is Tensor:
                    outputs = [result]
                else:
                    outputs = _several(result, depends)
                if depends & DATA:
                    for output in outputs:
                        if output.shape not in filled:
                            self._require_filled(op, output.shape or ())
            except StopWalk:
                break
            except FailedError:
                outputs, op.stated = _Unknowns(depends), ()
            except Exception as error:
                why = str(error) if isinstance(error, UndecidedError) else excuse(node, error)
                op.require(False, "{0}", why, kind="unknown")
                outputs, op.stated = _Unknowns(depends), ()
            if depends & _MOVING or every_origin:
                for index, output in enumerate(outputs):
                    if output.origin is None and output not in op.tensors:
                        output.origin = op.origin(index)
            tensors[name] = outputs
        if switches:
            self.facts.guard = switches.outer
        return tensors

    def _require_filled(self, op: Op, shape: Shape) -> None:
        if self.facts.strict and 0 in shape:  # it is empty at every size
            self.facts.may_be_empty |= {op.node.name}
        elif op.node.name not in self.facts.may_be_empty:
            for size in shape:
                if not isinstance(size, int | Expr):
                    raise TypeError(f"{size!r} is not a size")
                if (isinstance(size, Expr) or not self.facts.strict) and size not in self._filled:
                    reason = "its output is empty, with a {noun} of 0"
                    op.require(at_least(size, 1), reason, size, kind="suspect", cause="small")
            if self.facts.guard is True and not op.outer:
                self._filled.update([shape, *shape])

    def _only_parts(self) -> frozenset[str]:
        """The nodes that lead nowhere but into a concatenation along an axis that can be empty."""
        consumers, found = self.graph.consumers(), set()
        joins = {(join.name, ref[0]) for join, ref in self.facts.parts}
        results = {name for name, _ in self.graph.outputs.values()}
        for name, node in reversed(self.graph.nodes.items()):
            readers = [reader for reader in consumers[name] if reader.op != "Shape"]
            if readers and name not in results:
                passes_on = (r.name in found and r.name not in self.facts.fillers for r in readers)
                if all(on or (r.name, name) in joins for on, r in zip(passes_on, readers, strict=True)):
                    found.add(node.name)
        return frozenset(found)


def _several(result: Any, depends: int) -> list[Tensor]:
    if type(result) is not list or not all(type(each) in (tuple, Tensor) for each in result):
        raise UndecidedError(
            f"its rule gave {result!r}, where a tuple of sizes or a list of such tuples is due"
        )
    return [each if type(each) is Tensor else Tensor(each, depends) for each in result]


def _output(tensors: Mapping[str, list[Tensor]], ref: Ref) -> Tensor:
    try:
        return tensors[ref[0]][ref[1]]
    except LookupError:
        return Tensor(None, DATA)
