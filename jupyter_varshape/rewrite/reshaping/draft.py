"""What one walk proposes to change, and the means that proposers have."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

from jupyter_varshape.graph.nodes import Node, Ref
from jupyter_varshape.rewrite.building import AtHand, Builder, can_compute, in_place_of, with_input
from jupyter_varshape.rewrite.change import Change
from jupyter_varshape.rewrite.reshaping.applying import Edit, holding
from jupyter_varshape.rewrite.reshaping.clues import Clues
from jupyter_varshape.rewrite.reshaping.holes import Hole, Holes
from jupyter_varshape.rewrite.reshaping.original import AS, OriginalGraph, is_stored_fill
from jupyter_varshape.rewrite.reshaping.probes import Probes
from jupyter_varshape.rewrite.reshaping.questions import Question
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import Result
from jupyter_varshape.rules.sources import const
from jupyter_varshape.rules.tensor import DATA, SIZES, WEIGHTS, Shape, Tensor, objects
from jupyter_varshape.symbolic.evaluate import substitute
from jupyter_varshape.symbolic.expr import Dim, Expr, maximum, minimum, product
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


Meaning = TypeVar("Meaning")


class Reading(NamedTuple, Generic[Meaning]):
    name: str  # what `adapt LAYER as NAME` calls it
    effect: str
    meaning: Meaning


class Draft:
    """Its methods speak of the op at hand."""

    _op: Op
    _node: Node  # as saved, whatever a proposer has made of `op.node`
    layer: str

    def __init__(self, original: OriginalGraph, holes: Holes, probes: Probes | None) -> None:
        self.original, self.holes, self.probes = original, holes, probes
        self.edits: dict[tuple[Node, Hashable], Edit] = {}
        self.questions: list[Question] = []
        self.adapted: set[str] = set()  # the `adapt` lines that had an effect
        self._edited: set[Hashable] = set()  # which inputs of the op at hand, or what else of it
        self.shapes: dict[Shape, bool] = {}  # of the data and the weights so far, the latest last
        self._holders: dict[Dim, tuple[Ref, int]] = {}  # for a size, the first tensor's axis to have it
        self.clues = Clues()

    def begin(self, op: Op) -> bool:
        """Whether this op may be changed."""
        self._op, self._node, self._edited = op, op.node, set()
        self.layer = self.original.layers[(op.outer or op.node).name]
        return self.layer not in self.original.kept and op.node.name not in self.original.in_old_loops

    def note(self, op: Op, result: Result) -> None:
        results: Any = [result] if type(result) in (tuple, Tensor) else result
        for index, each in enumerate(results):
            shape, depends = (
                (each.shape, each.depends) if isinstance(each, Tensor) else (tuple(each), op.depends)
            )
            self.clues.shapes[op.node.name, index] = shape or ()
            is_table = op.node.op == "Const" and len(shape or ()) > 1 and not is_stored_fill(op.node)
            if shape and (depends & (DATA | WEIGHTS) or is_table):
                if not self.shapes.pop(shape, False) and op.facts.guard is True and not op.outer:
                    for axis, size in enumerate(shape):
                        self._holders.setdefault(size, ((op.node.name, index), axis))
                self.shapes[shape] = True

    @property
    def layer_class(self) -> str | None:
        """Keras's class of the layer, where the model records it."""
        return self.original.evidence.class_of(self.layer)

    @property
    def reading(self) -> str | None:
        """What the layer's `adapt` line has after `as`. None if there is no such line."""
        line = self.original.adapted.get(self.layer)
        return line and line.partition(AS)[2].replace(" ", "")

    def sizes_so_far(self, extremes: bool = False) -> list[Dim]:
        """The freed lengths and their products that Python could have read by now, the latest first."""
        declared, found = self.original.declared, dict[Dim, None]()
        for shape in [*reversed(self.shapes), *declared.model_shapes().values()]:
            own = [size for size in shape or () if self.varies(size) and self.is_settled(size)]
            space = [size for size in own if size not in declared.batch]
            sizes = [*own, product(space), product(own)]
            if extremes and len(space) == 2:
                sizes += [minimum(*space), maximum(*space), sum(space)]
            found |= dict.fromkeys(size for size in sizes if isinstance(size, Expr))
        return [size for size in found if symbols_of(size) <= declared.freed.keys()]

    def size_saved_as(self, number: Dim) -> Dim | None:
        """An axis of an input, or else of a later tensor, that had this length."""
        lengths = (size for shape in self.shapes for size in shape if self.is_settled(size))
        sizes = [*self.original.declared.freed, *lengths]
        return next((size for size in sizes if self.saved_number(size) == number), None)

    def stale(self) -> set[Node]:
        """The nodes that probes saw move, and whose saved numbers the op at hand still uses."""
        if not self.probes or any(not isinstance(key, int) for key in self._edited):
            return set()
        names = (name for index, (name, _) in enumerate(self._node.inputs) if index not in self._edited)
        return ({self._node} & self.probes.moved).union(*(self.clues.stale.get(name, ()) for name in names))

    @property
    def is_known_to_stay(self) -> bool:
        """Whether probes have shown that the op's numbers are the same at other sizes."""
        return bool(self.probes and self.probes.are_conclusive and not self.stale())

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
        adapted = self.original.adapted
        lines = {adapted[layer] for layer in (self.layer, *others) if layer in adapted}
        self.adapted |= lines
        return bool(lines)

    def ask(self, doubt: str, kept: str, adapted: str, topic: Hashable = None) -> bool:
        """Whether the user has chosen the reading that `adapted` tells of."""
        return bool(self.choose(doubt, kept, [Reading("", adapted, True)], topic))

    def choose(
        self, doubt: str, kept: str, readings: Sequence[Reading[Meaning]], topic: Hashable = None
    ) -> Meaning | None:
        """The reading that the user has chosen, if any. A plain `adapt` takes the first."""
        if line := self.original.adapted.get(self.layer):
            named = [each for each in readings if self.reading in ("", each.name.replace(" ", ""))]
            self.adapted.update([line] * bool(named))
            return (named or readings)[0].meaning
        if not self.is_known_to_stay:
            effects = {each.name: each.effect for each in readings}
            self.questions.append(Question(self.layer, doubt, kept, effects, topic))
        return None

    def withdraw(self, topic: Hashable) -> None:
        """Takes back the questions that a later op has explained."""
        self.questions = [each for each in self.questions if each.topic != topic]

    def edit(
        self, key: Hashable, before: Any, after: Any, reason: str, build: Callable[[Builder, Node], Node]
    ) -> None:
        texts = (show_shape(each) if isinstance(each, tuple) else show(each) for each in (before, after))
        change = Change(self.layer, self._node.op, next(texts), next(texts), reason)
        self._edited.add(key)
        self.edits[self._node, key] = Edit(self._node, change, self._at_hand(), build)

    def can_compute(self, sizes: Iterable[Any]) -> bool:
        known = self.original.declared.roles.keys() | self.holes.open.keys()
        at_hand = self._at_hand()
        return all(can_compute(size, known, at_hand) for size in sizes)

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

    def hold(self, axes: Iterable[Expr], reason: str) -> None:
        """Holds axes of the model's inputs to their saved sizes."""
        self.edits |= holding(self.original, self._op.outer or self._node, axes, reason)

    def set_input(self, index: int, formulas: Sequence[Any], reason: str) -> None:
        """Gives other values to an input that holds sizes, or numbers that follow from them."""
        op = self._op
        old = op.tensors[index].value
        assert old is not None
        if (before := old.ravel().tolist()) == list(formulas):
            return
        if not self.can_compute(formulas):
            for fed, shape in enumerate(tensor.shape or () for tensor in op.tensors):
                if self.varies(*shape):
                    self.pin(fed, range(len(shape)), "its size cannot be computed here, so it stays")
            return
        new = objects(list(formulas)).reshape(old.shape)
        was, now = (tuple(each) if old.ndim else each[0] for each in (before, formulas))
        self.edit(index, was, now, reason, lambda builder, node: builder.with_values(node, index, new))
        self.pretend(index, Tensor(old.shape, SIZES, new))

    def set_value(self, formulas: Sequence[Any], reason: str) -> Tensor:
        """Puts formulas in the place of a Const's elements."""
        old, dtype = const(self._op).value, self._op.attr("dtype")
        assert old is not None
        new = objects(list(formulas)).reshape(old.shape)
        was, now = (tuple(each.flat) if old.ndim else each.item() for each in (old, new))

        def build(builder: Builder, node: Node) -> Node:
            return in_place_of(node, "Identity", builder.values(new, dtype), T=dtype)

        self.edit("value", was, now, reason, build)
        return Tensor(old.shape, SIZES, new)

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
