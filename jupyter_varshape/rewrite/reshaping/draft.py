"""What one walk proposes to change, and the means that proposers have."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeAlias

from jupyter_varshape.errors import Answer, Doubt
from jupyter_varshape.graph.nodes import Node, Ref
from jupyter_varshape.rewrite.change import Change
from jupyter_varshape.rewrite.reshaping.applying import Edit
from jupyter_varshape.rewrite.reshaping.building import AtHand, Builder, can_compute, with_input
from jupyter_varshape.rewrite.reshaping.holes import Hole, Holes
from jupyter_varshape.rewrite.reshaping.notes import Notes
from jupyter_varshape.rewrite.reshaping.subject import STORED_FILL, Subject
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import Result
from jupyter_varshape.rules.tensor import DATA, SIZES, WEIGHTS, Shape, Tensor, objects
from jupyter_varshape.symbolic.evaluate import substitute
from jupyter_varshape.symbolic.expr import Dim, Expr
from jupyter_varshape.symbolic.printing import show, show_shape
from jupyter_varshape.symbolic.terms import symbols_of

# One that gives a result takes the place of the op's rule.
Proposer: TypeAlias = Callable[["Draft", Op], Result | None]
PROPOSERS: dict[str, list[Proposer]] = {}


def proposer(*ops: str, first: bool = False) -> Callable[[Proposer], Proposer]:
    def register(function: Proposer) -> Proposer:
        for op in " ".join(ops).split():
            listed = PROPOSERS.setdefault(op, [])
            listed.insert(0 if first else len(listed), function)
        return function

    return register


class Draft:
    """Its methods speak of the op at hand."""

    _op: Op
    _node: Node  # as saved, whatever a proposer has made of `op.node`
    layer: str

    def __init__(self, subject: Subject, holes: Holes) -> None:
        self.subject, self.holes = subject, holes
        self.edits: dict[tuple[Node, Hashable], Edit] = {}
        self.doubts: dict[str, Doubt] = {}
        self.adapted: set[str] = set()  # the `adapt` lines that had an effect
        self.shapes: dict[Shape, bool] = {}  # of the data and the weights so far, the latest last
        self._holders: dict[Dim, tuple[Ref, int]] = {}  # for a size, the first tensor's axis to have it
        self.notes = Notes()

    def begin(self, op: Op) -> bool:
        """Whether this op may be changed."""
        self._op, self._node = op, op.node
        self.layer = self.subject.layers[(op.outer or op.node).name]
        return self.layer not in self.subject.kept and op.node.name not in self.subject.in_old_loops

    def note(self, op: Op, result: Result) -> None:
        results: Any = [result] if type(result) in (tuple, Tensor) else result
        for index, each in enumerate(results):
            shape, depends = (
                (each.shape, each.depends) if isinstance(each, Tensor) else (tuple(each), op.depends)
            )
            is_table = op.node.op == "Const" and len(shape or ()) > 1 and not STORED_FILL.search(op.node.name)
            if shape and (depends & (DATA | WEIGHTS) or is_table):
                if not self.shapes.pop(shape, False) and op.facts.guard is True and not op.outer:
                    for axis, size in enumerate(shape):
                        self._holders.setdefault(size, ((op.node.name, index), axis))
                self.shapes[shape] = True

    def varies(self, *sizes: Dim) -> bool:
        """Whether any of these was a number when the model was saved, and is none now."""
        saved = self.holes.saved
        return any(type(size) is Expr and not size.symbols.isdisjoint(saved) for size in sizes)

    def is_settled(self, *sizes: Dim) -> bool:
        return symbols_of(*sizes).isdisjoint(self.holes.open)

    def at_saved(self, size: Dim) -> Dim:
        return substitute(size, self.holes.saved)  # type: ignore[no-any-return]

    def saved_number(self, size: Dim) -> int | None:
        """What a size that varies was saved as."""
        saved = self.at_saved(size) if self.varies(size) else None
        return saved if isinstance(saved, int) else None

    def need(self, place: Hashable, value: int, doubtful: bool = False, one_axis: bool = False) -> Dim | None:
        return self.holes.need(Hole((self._node, place), value, doubtful, one_axis))

    def may_adapt(self, *others: str) -> bool:
        """Whether an `adapt` line names this layer, or one of the `others` that it works with."""
        adapted = self.subject.adapted
        lines = {adapted[layer] for layer in (self.layer, *others) if layer in adapted}
        self.adapted |= lines
        return bool(lines)

    def ask(self, doubt: str, kept: str, adapted: str) -> bool:
        """Whether the user has chosen the reading that `adapted` tells of."""
        if not (chosen := self.may_adapt()):
            answers = Answer(f"keep {self.layer}", kept), Answer(f"adapt {self.layer}", adapted)
            self.doubts.setdefault(self.layer, Doubt(self.layer, doubt, answers))
        return chosen

    def edit(
        self, key: Hashable, before: Any, after: Any, reason: str, build: Callable[[Builder, Node], Node]
    ) -> None:
        texts = (show_shape(each) if isinstance(each, tuple) else show(each) for each in (before, after))
        change = Change(self.layer, self._node.op, next(texts), next(texts), reason)
        self.edits[self._node, key] = Edit(self._node, change, self._at_hand(), build)

    def can_compute(self, sizes: Iterable[Dim]) -> bool:
        known = self.subject.declared.roles.keys() | self.holes.open.keys()
        return all(can_compute(size, known, self._at_hand()) for size in sizes)

    def _at_hand(self) -> AtHand:
        pairs = zip(self._node.inputs, self._op.tensors, strict=True)
        own = {size: (ref, axis) for ref, tensor in pairs for axis, size in enumerate(tensor.shape or ())}
        return own if self._op.outer else self._holders | own

    def pin(self, index: int, axes: Iterable[int], reason: str) -> None:
        """Holds axes of an input to their saved sizes, where another size would run and be wrong."""
        shape, held = self._op.tensors[index].shape or (), set(axes)
        fixed = tuple(self.saved_number(size) if axis in held else None for axis, size in enumerate(shape))

        def build(builder: Builder, node: Node) -> Node:
            ref = node.inputs[index]
            return with_input(node, index, builder.add("EnsureShape", ref, shape=fixed, T=builder.dtype(ref)))

        after = tuple(number or size for number, size in zip(fixed, shape, strict=True))
        self.edit(("pin", index), shape, after, reason, build)

    def set_input(self, index: int, sizes: Sequence[Dim], reason: str) -> None:
        """Gives other values to an input that holds sizes."""
        op = self._op
        old = op.tensors[index].value
        assert old is not None
        if (before := old.ravel().tolist()) == list(sizes):
            return
        if not self.can_compute(sizes):
            for fed, shape in enumerate(tensor.shape or () for tensor in op.tensors):
                if self.varies(*shape):
                    self.pin(fed, range(len(shape)), "its size cannot be computed here, so it stays")
            return
        new = objects(list(sizes)).reshape(old.shape)
        was, now = (tuple(each) if old.ndim else each[0] for each in (before, sizes))
        self.edit(index, was, now, reason, lambda builder, node: builder.with_sizes(node, index, new))
        self.pretend(index, Tensor(old.shape, SIZES, new))

    def set_attr(self, name: str, value: Any, reason: str) -> None:
        op = self._op
        if (before := op.attr(name)) != value:
            self.edit(name, before, value, reason, lambda _, node: node.changed(**{name: value}))
            op.node = op.node.changed(**{name: value})

    def pretend(self, index: int, tensor: Tensor) -> None:
        """Lets the op's rule see another input."""
        self._op.tensors[index] = tensor
        self._op.depends |= tensor.depends


def values_of(op: Op, index: int) -> list[Dim]:
    """An input's integers, or none if the walk does not know them."""
    value = op.tensors[index].value
    sizes = [] if value is None else value.ravel().tolist()
    return sizes if all(type(size) in (int, Expr) for size in sizes) else []
