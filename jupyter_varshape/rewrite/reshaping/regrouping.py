"""A Reshape's target. Each freed axis of the input is followed to the axis that takes it up.

Both shapes are laid along one line, where an axis spans from the product of the sizes before it to that
product with its own. An axis of the input can only go to one of the target that it overlaps.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from itertools import accumulate, pairwise
from math import prod
from operator import mul

from jupyter_varshape.graph.nodes import Node
from jupyter_varshape.rewrite.reshaping.draft import Draft, proposer, values_of
from jupyter_varshape.rules.op import Op
from jupyter_varshape.rules.registry import Result
from jupyter_varshape.rules.tensor import Shape
from jupyter_varshape.symbolic.evaluate import substitute_all
from jupyter_varshape.symbolic.expr import Dim, Expr, factors, product
from jupyter_varshape.symbolic.printing import show_shape
from jupyter_varshape.symbolic.terms import symbols_of

_OPEN_SIZE = 7680  # stands in for an axis that was saved open


@proposer("Reshape")
def reshape_target(draft: Draft, op: Op) -> Result | None:
    source = op.tensors[0].shape
    if not source or not draft.varies(*source) or not (target := values_of(op, 1)):
        return None
    atoms = [atom for size in source for atom in parts_of(draft, op.node, size)]
    numbers = dict.fromkeys(symbols_of(*atoms, *target), _OPEN_SIZE) | draft.holes.saved
    before, after = substitute_all(atoms, numbers), substitute_all(target, numbers)
    if -1 in target and (rest := -prod(after)) > 0:
        after[target.index(-1)] = prod(before) // rest
    if prod(before) != prod(after) or min(before + after) < 1:
        return None
    line = _Line(draft, atoms, before, target, after, _is_for_layer_norm(draft, op.node))
    sizes = line.sizes()
    for size, parts in zip(sizes, line.merged(), strict=True):
        if len(parts) > 1 and product(parts) == size:
            draft.clues.merges.setdefault(size, {})[op.node.name] = parts
    draft.clues.window_counts.update(sizes[axis] for axis in line.counting if draft.varies(sizes[axis]))
    written = [new if type(old) is int and old > 0 else old for old, new in zip(target, sizes, strict=True)]
    if (
        target[0] == -1
        and symbols_of(sizes[0]) <= {*draft.original.declared.batch}
        and product(sizes) != product(source)
    ):
        written[0] = sizes[0]  # or what windows leave over of the map could pass for more samples
    draft.set_input(1, written, "it follows the axes of its input")
    lost = symbols_of(*source) - symbols_of(*sizes)
    held = [axis for axis, size in enumerate(source) if draft.varies(size) and symbols_of(size) <= lost]
    if len(held) > 1 and draft.is_settled(*source, *sizes):  # or one could make up for another
        draft.pin(0, held, "later layers need every part of these axes as it is")
    return None if draft.is_settled(*sizes) else op.result(tuple(sizes))


def _is_for_layer_norm(draft: Draft, node: Node) -> bool:
    """Keras 2 gives a batch norm the shape (1, rows, features, 1), whose first 1 is no batch."""
    readers = draft.original.readers[node.name]
    norms = (reader for reader in readers if reader.op.startswith("FusedBatchNorm"))
    return any(norm.attr("is_training") and norm.attr("data_format") == "NCHW" for norm in norms)


def parts_of(draft: Draft, node: Node, size: Dim) -> Shape:
    """The axes that were merged into one on the way to `node`, in their order."""
    if not isinstance(size, Expr):
        return (size,)
    merges = draft.clues.merges.get(size, {})
    if len(set(merges.values())) == 1:
        return next(iter(merges.values()))
    pending, seen = deque([node.name] * bool(merges)), set()
    while pending:
        if (name := pending.popleft()) in merges and name != node.name:
            return merges[name]
        earlier = [source for source, _ in draft.original.nodes[name].inputs if source not in seen]
        seen.update(earlier)
        pending += earlier
    scale, found = factors([size])
    if found.total() < 2:
        return (size,)
    order = [each for shape in draft.original.declared.model_shapes().values() for each in shape or ()]
    places = {axis: place for place, each in reversed(list(enumerate(order))) for axis in symbols_of(each)}
    return (*sorted(found.elements(), key=lambda part: min(places.get(s, 0) for s in part.symbols)), scale)


class _Line:
    def __init__(
        self,
        draft: Draft,
        atoms: list[Dim],
        before: list[int],
        target: list[Dim],
        after: list[int],
        in_rows: bool,
    ) -> None:
        self.in_rows = in_rows
        self.draft, self.atoms, self.before, self.target, self.after = draft, atoms, before, target, after
        self.atom_spans, self.spans = _spans(before), _spans(after)
        self.carried: list[list[int]] = [[] for _ in target]
        self.holes: dict[int, Dim] = {}
        self.counting: list[int] = []  # the axes that count windows
        for atom, size in enumerate(atoms):
            if isinstance(size, Expr) and (axis := self._carrier(atom)) is not None:
                self.carried[axis].append(atom)

    def sizes(self) -> list[Dim]:
        def size(axis: int, atoms: list[int]) -> Dim:
            if isinstance(self.target[axis], Expr):
                return self.target[axis]
            grown = product([self.after[axis], *(self.atoms[atom] for atom in atoms)])
            return self.holes.get(axis) or grown // prod(self.before[atom] for atom in atoms)

        return [size(axis, atoms) for axis, atoms in enumerate(self.carried)]

    def merged(self) -> list[Shape]:
        """For each axis of the target, the axes of the input that lie wholly within it."""
        return [
            tuple(
                size
                for atom, (size, (low, high)) in enumerate(zip(self.atoms, self.atom_spans, strict=True))
                if atom in carried or (isinstance(size, int) and start <= low < high <= end)
            )
            for carried, (start, end) in zip(self.carried, self.spans, strict=True)
        ]

    def _carrier(self, atom: int) -> int | None:
        low, high = self.atom_spans[atom]
        overlapping = [
            axis for axis, (start, end) in enumerate(self.spans) if max(start, low) < min(end, high)
        ]
        options = overlapping or self._beside(atom)
        if len(overlapping) == 1 and self._is_one_window(atom, overlapping[0]):
            options = [overlapping[0] - 1, overlapping[0]]
        if overlapping and len(options) > 1:
            self.counting.append(options[0])
        own = symbols_of(self.atoms[atom])
        near = options if overlapping else [a for a, (s, e) in enumerate(self.spans) if s <= low <= e]
        if following := [axis for axis in near if not own.isdisjoint(symbols_of(self.target[axis]))]:
            return following[0]
        options = [axis for axis in options if not isinstance(self.target[axis], Expr)]
        if len(options) > 1 and overlapping and (open_axes := [a for a in options if self.target[a] == -1]):
            return open_axes[0]
        if len(options) < 2 or not self.draft.varies(self.atoms[atom]):
            return next(
                (a for a in options if self.target[a] == -1 or self.draft.varies(self.atoms[atom])), None
            )
        return self._by_need(atom, options, is_split=bool(overlapping))

    def _is_one_window(self, atom: int, axis: int) -> bool:
        """As in (N, 7, 7, C) to (N, 1, 7, 1, 7, C): a new 1 before an axis may count windows along it."""
        low, _ = span = self.atom_spans[atom]
        is_new = self.spans.count((low, low)) > self.atom_spans.count((low, low))
        is_cut_twice = len(self.target) >= len(self.atoms) + 2
        return is_new and is_cut_twice and self.spans[axis] == span and self.after[axis - 1] == 1

    def _beside(self, atom: int) -> list[int]:
        """Where an axis that was saved as 1 may go: to a 1 in the same place, or else into a neighbour."""
        place = self.atom_spans[atom][0]
        if self.in_rows and place <= self.spans[1][1] and self.after[0] == self.after[-1] == 1:
            return [1]
        ones = [axis for axis, span in enumerate(self.spans) if span == (place, place)]
        peers = [each for each, span in enumerate(self.atom_spans) if span == (place, place)]
        if len(peers) != len(ones):
            peers = [each for each in peers if isinstance(self.atoms[each], Expr)]
        if peers.index(atom) < len(ones):
            return [ones[peers.index(atom)]]
        options = [axis for axis, (start, end) in enumerate(self.spans) if start <= place <= end]
        batch = self.draft.original.declared.batch
        apart = [
            a
            for a in options
            if symbols_of(*(self.atoms[each] for each in self.carried[a])).isdisjoint(batch)
        ]
        counts = self.draft.clues.window_counts
        if self.atoms[atom] in counts:  # counts that stand together join the batch, and a lone one its window
            return options[:1] if counts & {*self.atoms[atom - 1 : atom + 2 : 2]} else options[-1:]
        return apart or options

    def _by_need(self, atom: int, options: list[int], is_split: bool) -> int | None:
        """One axis becomes several. Those that later layers need as they are cannot be the one that grows."""
        draft = self.draft
        needs = {axis: draft.need((atom, axis), self.after[axis], doubtful=True) for axis in options}
        if waiting := {axis: need for axis, need in needs.items() if need and not draft.is_settled(need)}:
            self.holes |= waiting
            return None
        needed = [axis for axis, need in needs.items() if isinstance(need, Expr)]
        free = needed[:1] or [
            axis for axis, need in needs.items() if need is None or (need == 1 and is_split)
        ]
        if len(free) > 1 and is_split:
            pieces, size = tuple(self.after[axis] for axis in options), self.atoms[atom]
            grown = [
                self.after[a] * size // self.before[atom] if a == free[0] else self.after[a] for a in options
            ]
            doubt = (
                f"it splits {size} = {self.before[atom]} into {show_shape(pieces)}, and any part might grow"
            )
            if not draft.ask(
                doubt, f"{size} stays {self.before[atom]}", f"it becomes {show_shape(tuple(grown))}"
            ):
                return None
        return free[0] if free else None


def _spans(sizes: Sequence[int]) -> list[tuple[int, int]]:
    return list(pairwise(accumulate(sizes, mul, initial=1)))
