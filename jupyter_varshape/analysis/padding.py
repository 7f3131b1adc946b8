"""What becomes of padding at the far end of an input's axis: where it ends up, and what it spoils."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from jupyter_varshape.analysis.frames import with_loops_folded
from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.graph.nodes import Graph, Node, Ref
from jupyter_varshape.rules.facts import Facts, Requirement
from jupyter_varshape.rules.lists import Items
from jupyter_varshape.rules.op import FailedError, Op
from jupyter_varshape.rules.slicing import slice_items
from jupyter_varshape.rules.tensor import DATA, Shape, Tensor
from jupyter_varshape.symbolic.evaluate import substitute
from jupyter_varshape.symbolic.expr import Dim, Expr, cancel
from jupyter_varshape.symbolic.terms import UndecidedError, symbols_of

# The equal blocks that an axis consists of, each True if it is reversed, and so has its padding first.
# There are none where the padding is lost track of.
Blocks: TypeAlias = tuple[bool, ...]
AS_FED: Blocks = (False,)

_FAR = 720_720 << 10  # a multiple of every likely stride
_WHOLE, _FAR_END, _REORDERS = "reads the whole of", "reads from the far end of", "reorders"
_AVERAGES = ("Mean", "AvgPool", "AvgPool3D")
_ALONG_LAST_AXES = {
    **dict.fromkeys(["Softmax", "LogSoftmax", "TopKV2", "FFT", "IFFT", "RFFT", "IRFFT"], 1),
    **dict.fromkeys(["FFT2D", "IFFT2D", "RFFT2D", "IRFFT2D", "MatrixInverse", "Cholesky"], 2),
    **dict.fromkeys(["FFT3D", "IFFT3D", "RFFT3D", "IRFFT3D", "AdjustContrastv2"], 3),
    **dict.fromkeys(["ImageProjectiveTransformV2", "ImageProjectiveTransformV3"], 3),
}
_SCANS = ("Cumsum", "Cumprod", "CumulativeLogsumexp")
_ARITHMETIC = ("Add", "AddV2", "Sub", "Mul", "RealDiv", "DivNoNan")
_FAR_REACHING = {*_ALONG_LAST_AXES, "Mean", "Sum", "Max", "Min", "Einsum", "ReverseV2", "Roll", "Tile"}


class Trace(NamedTuple):
    """`spoiled` is the first node that lets the padding change more than its surroundings, and how."""

    blocks: Blocks = AS_FED
    shift: Dim = 0  # by a Roll, which a later one may undo
    spoiled: tuple[str, str] | None = None


class Padding:
    def __init__(self, walk: Walk, layers: Mapping[str, str], requirements: Iterable[Requirement]) -> None:
        self._layers = layers
        # A Reshape that must give one row for each sample flattens it, though its formula keeps the axes.
        self._flattenings = [each for each in requirements if each.cause == "fold"]
        self._traces = lru_cache(None)(lambda axis: _follow(walk, axis, {}))

    def distortion(self, axes: Iterable[Expr]) -> str | None:
        """Such as "pool averages over an axis that is padded", if padding these distorts an output."""
        for axis in sorted(axes, key=str):
            found = [trace.spoiled for trace in self._traces(axis).values() if trace.spoiled]
            folds = (each.node for each in self._flattenings if axis in symbols_of(each.values[0]))
            found += [(node.name, _WHOLE) for node in folds if node]
            for node, deed in found:
                return f"{self._layers.get(node, node)} {deed} an axis that is padded"
        return None

    def blocks(self, output: str, axis: Expr) -> Blocks:
        trace = self._traces(axis)[output]
        return trace.blocks if trace.shift == 0 else ()


def _follow(walk: Walk, axis: Expr, given: Mapping[Ref, Trace]) -> dict[str, Trace]:
    """The trace of each output, from those `given` for the inputs."""
    traces = dict(given)
    for name, node in with_loops_folded(walk.graph).nodes.items():
        if (name, 0) in given:
            continue
        if branch := _taken_branch(walk, node):
            passed = zip(branch.inputs.values(), node.inputs[1:], strict=True)
            inner = walk.inside(branch, [walk[ref] for ref in node.inputs[1:]])
            found = _follow(inner, axis, {(own, 0): traces[ref] for own, ref in passed if ref in traces})
            traces |= {(name, index): trace for index, trace in enumerate(found.values())}
            continue
        for index, result in enumerate(walk.tensors.get(name, ())):
            if result.depends & DATA:
                before = [(walk[ref], traces[ref]) for ref in node.inputs if ref in traces]
                traces[name, index] = _Step(walk, node, result, axis).after(before)
            elif _tells_length(result, axis) and (name, index) in walk.graph.outputs.values():
                traces[name, index] = Trace(spoiled=(name, "gives the length of"))
    return {key: traces.get(ref, Trace()) for key, ref in walk.graph.outputs.items()}


def _taken_branch(walk: Walk, node: Node) -> Graph | None:
    """That of an If whose test is a constant, as in tf.image.rot90."""
    test = walk[node.inputs[0]].value if node.bodies and "then_branch" in node.bodies else None
    if not node.bodies or test is None or test.size != 1 or not isinstance(test.item(), int):
        return None
    return node.bodies["then_branch" if test.item() else "else_branch"][0]


class _Step:
    """One output of one node."""

    def __init__(self, walk: Walk, node: Node, result: Tensor, axis: Expr) -> None:
        self.node, self.result, self.axis = node, result, axis
        self.op = Op(Facts(), lambda *_: [], None)
        self.op.node, self.op.tensors = node, [walk[ref] for ref in node.inputs]

    def after(self, before: list[tuple[Tensor, Trace]]) -> Trace:
        spoiled = next((trace.spoiled for _, trace in before if trace.spoiled), None)
        places = {trace[:2] for tensor, trace in before if self._along(tensor)}
        blocks, shift = next(iter(places)) if len(places) == 1 else ((), 0) if places else (AS_FED, 0)
        deed = _REORDERS if len(places) > 1 else None
        try:
            if self.node.op == "ConcatV2" and self._joins_along():
                blocks, deed = self._joined(before)
            elif places and (moved := self._moved(Trace(blocks, shift))):
                (blocks, shift), deed = moved[0][:2], deed or moved[1]
            else:
                deed = deed or self._deed(blocks)
                if blocks != AS_FED and self._changes_length():
                    blocks, deed = blocks if len(blocks) == 1 else (), deed or _FAR_END
        except (UndecidedError, FailedError):  # an axis or an index that only the data tells
            deed = "may reorder" if places else None
        return Trace(blocks, shift, spoiled or ((self.node.name, deed) if deed else None))

    def _grows(self, size: Dim | None) -> bool:
        return isinstance(size, Expr) and _grows(size, self.axis)

    def _along(self, tensor: Tensor) -> list[int]:
        return [at for at, size in enumerate(_lengths(tensor)) if self._grows(size)]

    def _names_it(self, operand: int) -> bool:
        """Whether this operand lists the padded axis among those of the first."""
        source = self.op.tensors[0]
        return not set(self._along(source)).isdisjoint(self.op.input(operand).axes(len(source.shape or ())))

    def _changes_length(self) -> bool:
        given = {size for tensor in self.op.tensors for size in _lengths(tensor)}
        return any(self._grows(size) and size not in given for size in _lengths(self.result))

    def _joins_along(self) -> bool:
        shape = self.result.shape
        return shape is not None and self._grows(shape[self.op.input(-1).axis(len(shape))])

    def _joined(self, before: list[tuple[Tensor, Trace]]) -> tuple[Blocks, str | None]:
        at = self.op.input(-1).axis(len(self.result.shape or ()))
        traces = {id(tensor): trace for tensor, trace in before}
        parts = [(_lengths(each)[at], traces.get(id(each), Trace()).blocks) for each in self.op.tensors[:-1]]
        growing = [blocks for size, blocks in parts if self._grows(size)]
        if growing == [AS_FED]:
            return AS_FED, None if self._grows(parts[-1][0]) else "appends to"
        if all(growing) and len({(size, len(blocks)) for size, blocks in parts}) == 1:
            return sum(growing, ()), None
        return (), _REORDERS

    def _moved(self, trace: Trace) -> tuple[Trace, str | None] | None:
        """For the ops that only move elements along the axis."""
        op, source = self.op, self.op.tensors[0]
        along, blocks = self._along(source), trace.blocks
        flipped = Trace(tuple(not each for each in reversed(blocks)), -trace.shift)
        match self.node.op:
            case "ReverseV2" if self._names_it(1):
                return (flipped, None) if len(along) == 1 else (Trace(()), _REORDERS)
            case "Roll" if along:
                pairs = zip(op.input(1).ints(), op.input(2).constants(), strict=True)
                by = sum(shift for shift, at in pairs if at % len(_lengths(source)) in along)
                return Trace(blocks, trace.shift + by), None if by == 0 else _FAR_END
            case "Tile" if along:
                count = op.input(1).ints()[along[0]]
                return Trace(blocks * count if isinstance(count, int) else (), trace.shift), None
            case "Split" if self._changes_length():
                return Trace(()), _REORDERS
            case "Reshape" if along and self._along(self.result):
                return Trace(self._regrouped(blocks), trace.shift), None
            case "StridedSlice" if along:
                items = [each for each in slice_items(op, len(_lengths(source))) if each is not None]
                if (item := items[along[0]]) == slice(None, None, -1):
                    return flipped, None
                start, step = (item.start, item.step) if isinstance(item, slice) else (item, 1)
                if step < 0:
                    return flipped if len(blocks) == 1 else Trace(()), _FAR_END
                if blocks == AS_FED:
                    return trace, _FAR_END if self._is_far(start) else None
            case "Slice" if along and blocks == AS_FED:
                return trace, _FAR_END if self._is_far(op.input(1).ints()[along[0]]) else None
        return None

    def _is_far(self, start: Dim | None) -> bool:
        return self._grows(start) or (isinstance(start, int) and start < 0)

    def _regrouped(self, blocks: Blocks) -> Blocks:
        """Axes in front that are merged into the padded one repeat it, as when (2, T) becomes (2*T,)."""
        ends = self.op.tensors[0], self.result
        old, new = cancel(*(_lengths(each)[: self._along(each)[0]] for each in ends))
        if not isinstance(old, int) or not isinstance(new, int):
            return blocks if len(blocks) == 1 else ()
        repeated = blocks * old
        block = repeated[: len(repeated) // new]
        return block if block * new == repeated else ()

    def _deed(self, blocks: Blocks) -> str | None:
        op, name, tensors = self.op, self.node.op, self.op.tensors
        if (
            name in _ARITHMETIC
            and "float" in op.attr("T")
            and any(_tells_length(t, self.axis) for t in tensors)
        ):
            return "computes with the length of"
        fed = [each for each in tensors if self._along(each) and (each.depends & DATA or self.node.bodies)]
        if not fed:
            return None
        if name == "GatherV2" and op.input(2).axis(len(_lengths(tensors[0]))) in self._along(tensors[0]):
            reach = tensors[1].extent
            is_plain = tensors[1].ramp and reach and not self._is_far(reach.low)
            return None if is_plain or (reach and not self._grows(reach.high)) else _REORDERS
        # TensorFlow 1 passes a scalar along in place of a list.
        is_flow = self.result.shape == () and (name.startswith("TensorArray") or self.node.bodies)
        if not self._along(self.result) and not (is_flow and self.result.handle is None):
            return "averages over" if name in _AVERAGES else _FAR_END if self.node.bodies else _WHOLE
        if any(map(self._grows, self._mixed())):
            return _WHOLE
        if name in _SCANS and self._names_it(1):
            return None if blocks == (op.attr("reverse"),) else _FAR_END
        if blocks != AS_FED and (self.node.bodies or any(self._is_table(each) for each in tensors)):
            return _FAR_END
        if name == "SplitV" and self._changes_length() and self.result.shape:
            return _REORDERS if sum(map(self._grows, op.input(1).ints())) else None
        if name == "ReverseSequence" or self._hides_a_reach(fed):
            return "may reorder"
        return None

    def _is_table(self, tensor: Tensor) -> bool:
        return not tensor.depends & DATA and bool(self._along(tensor))

    def _hides_a_reach(self, fed: list[Tensor]) -> bool:
        """Other bodies are not followed, so one that gets the whole axis is judged by the ops that it has."""
        bodies = [body for each in (self.node.bodies or {}).values() for body in each]
        gets_it = any(self._along(each)[-1] >= isinstance(each.handle, Items) for each in fed)
        return gets_it and any(node.op in _FAR_REACHING for body in bodies for node in body.all_nodes())

    def _mixed(self) -> Shape:
        """The lengths along which each element of the result depends on all of the input's."""
        op, name, shape = self.op, self.node.op, _lengths(self.op.tensors[0])
        if name in _ALONG_LAST_AXES:
            return shape[-_ALONG_LAST_AXES[name] :]
        if name.startswith("FusedBatchNorm") and op.attr("is_training"):
            return shape
        if "MatMul" in name and len(shape) > 1:
            return (shape[-2 if op.attr("transpose_a") or op.attr("adj_x") else -1],)
        if name == "Einsum":
            operands, kept = op.attr("equation").split("->")
            found: list[Dim] = []
            for term, tensor in zip(operands.split(","), op.tensors, strict=True):
                labels = term.replace("...", "." * (len(_lengths(tensor)) - len(term) + 3))
                found += [s for label, s in zip(labels, _lengths(tensor), strict=False) if label not in kept]
            return tuple(found)
        return ()


def _lengths(tensor: Tensor) -> Shape:
    items = tensor.handle
    return (items.length, *(items.element or ())) if isinstance(items, Items) else tensor.shape or ()


def _tells_length(tensor: Tensor, axis: Expr) -> bool:
    return tensor.value is not None and axis in symbols_of(*tensor.value.flat)


@lru_cache(4096)
def _grows(size: Expr, axis: Expr) -> bool:
    if axis not in size.symbols:
        return False
    far = dict.fromkeys(size.symbols, _FAR)
    return bool(substitute(size, far) != substitute(size, far | {axis: 2 * _FAR}))
