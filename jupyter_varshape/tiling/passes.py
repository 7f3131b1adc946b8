"""The steps of a schedule: a pass over large tensors in strips, or one call on tensors held whole."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from jupyter_varshape.analysis.memory.peak import Peak, PeakFormula
from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.graph.nodes import Graph, make_node
from jupyter_varshape.graph.prune import assemble
from jupyter_varshape.rules.maps import Reduced
from jupyter_varshape.rules.tensor import Tensor
from jupyter_varshape.runtime.executable import Executable
from jupyter_varshape.runtime.loaded import LoadedGraph
from jupyter_varshape.tiling.cuts import Cut, Cutter, lengths, origin_of
from jupyter_varshape.tiling.flow import Flow
from jupyter_varshape.tiling.layouts import Layout
from jupyter_varshape.tiling.regions import Region, slices_of
from jupyter_varshape.tiling.stages import Arrays
from jupyter_varshape.tiling.strips import strips

_ALIGNMENT = 64


class _Way(NamedTuple):
    """How a reduction goes over a part, over the parts' results, and from there to its own."""

    of_a_part: Callable[..., tf.Tensor]
    of_parts: np.ufunc
    finish: Callable[[np.ndarray, int], np.ndarray] = lambda total, _: total


def _sum(part: tf.Tensor, axes: Sequence[int], keepdims: bool) -> tf.Tensor:
    """Axis by axis, and the last in double precision: a long sum of floats loses the small ones."""
    if part.dtype.is_floating:
        *first, last = sorted(axes, key=lambda axis: part.shape[axis])
        part = tf.reduce_sum(
            part if part.dtype.size > 2 else tf.cast(part, tf.float32), first or [last], keepdims
        )
        part = tf.cast(part, tf.float64)
    return tf.reduce_sum(part, axes, keepdims)


_WAYS = {
    "sum": _Way(_sum, np.add),
    "mean": _Way(_sum, np.add, lambda total, count: total / count),
    "euclideannorm": _Way(
        lambda part, *how: _sum(part * part, *how), np.add, lambda total, _: np.sqrt(total)
    ),
    "prod": _Way(tf.reduce_prod, np.multiply),
    "max": _Way(tf.reduce_max, np.maximum),
    "min": _Way(tf.reduce_min, np.minimum),
    "all": _Way(tf.reduce_all, np.logical_and),
    "any": _Way(tf.reduce_any, np.logical_or),
}


@dataclass(frozen=True)
class Root:
    """A pass goes over `cut`, which is the `result` or else gives it when `axes` are reduced."""

    result: Tensor
    cut: Cut
    how: str = ""
    axes: tuple[int, ...] = ()


def reduction_of(cutter: Cutter, tensor: Tensor) -> Root | None:
    """If the tensor reduces an axis that its operand can be cut along."""
    if not cutter.is_followed(tensor) or isinstance(maps := origin_of(tensor).stated[0].maps, str):
        return None
    reduced = {axis: each.how for axis, each in enumerate(maps) if isinstance(each, Reduced)}
    how, operand = next(iter(reduced.values()), ""), origin_of(tensor).operands[0]
    if how not in _WAYS or (how in ("mean", "euclideannorm") and "float" not in cutter.dtype(tensor)):
        return None
    cuts = cutter.usable(operand, cutter.natural(operand)) or ()
    return (
        Root(tensor, (operand, cuts), how, tuple(reduced))
        if any(c and c.axis in reduced for c in cuts)
        else None
    )


class Total:
    """Gathers the parts of a root that is held whole."""

    def __init__(self, root: Root, dtype: np.dtype[Any]) -> None:
        self._root, self._dtype = root, dtype
        self._shape = tuple(1 if axis in root.axes else n for axis, n in enumerate(lengths(root.cut[0])))
        self._values: Any = None
        self._seen = np.zeros(self._shape if root.axes else (), bool)

    def __setitem__(self, index: tuple[slice, ...], values: np.ndarray) -> None:
        if self._values is None:
            self._values = _aligned(self._shape, values.dtype)
        if self._root.axes:
            both = _WAYS[self._root.how].of_parts(
                self._values[index], values, where=self._seen[index], out=values.copy()
            )
            values, self._seen[index] = both, True
        self._values[index] = values

    def value(self) -> np.ndarray:
        root, values = self._root, self._values
        if root.axes:
            values = _WAYS[root.how].finish(values, prod(lengths(root.cut[0])[axis] for axis in root.axes))
        return values.astype(self._dtype, copy=False).reshape(lengths(root.result))  # type: ignore[no-any-return]


@dataclass(eq=False)
class Pass:
    flow: Flow
    roots: Sequence[Root]
    layout: Layout

    def parts(
        self, wanted: Sequence[Region], arrays: Arrays
    ) -> Iterator[tuple[int, Region, tuple[slice, ...], np.ndarray]]:
        """The number of a root, the region that is done, and where in the result which values go."""
        for at, region, values in strips(self.flow, wanted, self.layout.paces, arrays):
            root, index = self.roots[at], slices_of(region)
            if root.axes:
                values = _WAYS[root.how].of_a_part(values, root.axes, True)
                index = tuple(slice(0, 1) if axis in root.axes else each for axis, each in enumerate(index))
            yield at, region, index, np.asarray(values)

    @property
    def strips(self) -> int:
        """In one tile."""
        rows = [
            (stage.shape[stage.rows], self.layout.paces[stage].most)
            for stage in self.flow.roots
            if stage.rows is not None
        ]
        return max((-(-height // step) for height, step in rows), default=1)

    def total(self, at: int) -> Total:
        return Total(self.roots[at], self.flow.roots[at].dtype.as_numpy_dtype)


class Whole:
    """The ops that lead to the `results`, from the tensors that `is_given`."""

    def __init__(
        self,
        cutter: Cutter,
        loaded: LoadedGraph,
        results: Sequence[Tensor],
        is_given: Callable[[Tensor], bool],
    ) -> None:
        self._cutter, self._loaded, self.results = cutter, loaded, results
        walk, given = cutter.walk, dict[Tensor, None]()
        pending, seen = [cutter.refs[each][0] for each in results], set[str]()
        self.first_reader: str | None = None  # of the largest that is given
        while pending:
            if (name := pending.pop()) not in seen:
                seen.add(name)
                pending += walk.graph.nodes[name].controls
                for ref in walk.graph.nodes[name].inputs:
                    if (tensor := walk[ref]) in cutter.refs and tensor not in results and is_given(tensor):
                        if (
                            cutter.bytes(tensor) >= max(map(cutter.bytes, given), default=0)
                            and tensor not in cutter.inputs
                        ):
                            self.first_reader = name
                        given[tensor] = None
                    else:
                        pending.append(ref[0])
        self.wholes = list(given)

    @cached_property
    def _graph(self) -> Graph:
        cutter, graph = self._cutter, self._cutter.walk.graph
        fed = {
            cutter.refs[each]: make_node(
                graph.unused(f"given_{at}"), "Placeholder", dtype=cutter.dtype(each), shape=_saved(each)
            )
            for at, each in enumerate(self.wholes)
        }
        inputs = {f"x{at}": node.name for at, node in enumerate(fed.values())}
        outputs = {f"y{at}": cutter.refs[each] for at, each in enumerate(self.results)}
        nodes = graph.nodes | {node.name: node for node in fed.values()}
        return assemble(nodes, inputs, outputs, (), {ref: (node.name, 0) for ref, node in fed.items()})

    @property
    def peak(self) -> Peak:
        return PeakFormula(
            Walk(self._graph, {f"x{at}": each.shape for at, each in enumerate(self.wholes)})
        ).at({})

    @cached_property
    def _function(self) -> Executable:
        return Executable(self._loaded.part(self._graph), tuple(map(_saved, self.wholes)), False, False)

    def run(self, arrays: Arrays) -> dict[Tensor, Any]:
        dtypes = map(self._cutter.dtype, self.wholes)
        given = [
            tf.convert_to_tensor(np.asarray(arrays[each]), dtype)
            for each, dtype in zip(self.wholes, dtypes, strict=True)
        ]
        outputs = self._function(given)
        return {each: np.asarray(outputs[f"y{at}"]) for at, each in enumerate(self.results)}


def _aligned(shape: tuple[int, ...], dtype: np.dtype[Any]) -> np.ndarray:
    """An empty array that can become a tensor without a copy."""
    if dtype.hasobject:
        return np.empty(shape, dtype)
    room = np.empty((size := prod(shape) * dtype.itemsize) + _ALIGNMENT, np.uint8)
    return room[-room.ctypes.data % _ALIGNMENT :][:size].view(dtype).reshape(shape)


def as_tensor(array: np.ndarray) -> tf.Tensor:
    """Of a result, which may be too large to copy."""
    if (
        array.dtype.kind in "fiu"
        and array.flags.writeable
        and array.ctypes.data % _ALIGNMENT == 0
        and array.size
    ):
        return tf.experimental.dlpack.from_dlpack(array.__dlpack__())
    return tf.convert_to_tensor(array)


def _saved(tensor: Tensor) -> Any:
    return tensor.shape and tuple(length if isinstance(length, int) else None for length in tensor.shape)
