"""A model on batches of different sizes, in which each item gets the result that it would get alone."""

from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache, partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from jupyter_varshape.analysis.analysis import Analysis
from jupyter_varshape.analysis.geometry.padding import unpadded
from jupyter_varshape.analysis.walk import Walk
from jupyter_varshape.errors import ModelError
from jupyter_varshape.graph.nodes import Graph
from jupyter_varshape.pipeline.inputs import Inputs, Shapes
from jupyter_varshape.rewrite.masking.masking import Masked, masked
from jupyter_varshape.rewrite.masking.needs import DeclinedError
from jupyter_varshape.rules.facts import Facts
from jupyter_varshape.rules.tensor import Shape
from jupyter_varshape.runtime.resolver import Resolver
from jupyter_varshape.symbolic.conditions import all_of, negate
from jupyter_varshape.symbolic.evaluate import Program, substitute, substitute_all
from jupyter_varshape.symbolic.expr import Expr, symbol
from jupyter_varshape.symbolic.region import Region

Size: TypeAlias = tuple[int, ...]  # one item's, in the order of `PaddedBatches.symbols`

_SIZES_KEPT = 4096
_NO_BATCH = symbol("no batch")


class PaddedBatches:
    """Nothing is worked out, rewritten or loaded until it is asked for."""

    def __init__(self, analysis: Analysis, resolver: Resolver, inputs: Inputs) -> None:
        self._analysis, self._resolver, self._inputs = analysis, resolver, inputs
        self.symbols = [axis for axis in inputs.places if axis not in analysis.declared.batch]
        movable = analysis.varying - inputs.symbols_on("C")
        self.axes = [axis for axis in self.symbols if axis in movable]  # those in which items may differ
        self.is_loaded, self.forgone = False, 0.0  # what they would have saved in all runs so far
        self.round_up = lru_cache(_SIZES_KEPT)(self._round_up)

    def size_of(self, shapes: Shapes) -> Size:
        sizes = self._inputs.sizes_in(shapes)
        return tuple(sizes[axis] for axis in self.symbols)

    @cached_property
    def why_singly(self) -> str | None:
        """What keeps even items of one size from running together."""
        if self._resolver.keeps_state:
            return "the model keeps state"
        if (name := self._analysis.geometry.mixes_samples) in {*self._inputs, *self._analysis.outputs}:
            return f"{name} has no open batch axis of its own"
        return name and f"{name} may mix the samples of a batch"

    @cached_property
    def batch(self) -> Expr | None:
        """Without one, padding serves only to keep the shapes few."""
        return None if self.why_singly else self._analysis.declared.batch[0]

    @property
    def obstacle(self) -> str | None:
        """Why a padded batch would not be exact, by the name of a layer."""
        return self._rewritten if isinstance(self._rewritten, str) else None

    @property
    def masked(self) -> Masked:
        assert isinstance(self._rewritten, Masked)
        return self._rewritten

    @cached_property
    def _rewritten(self) -> Masked | str:
        analysis = self._analysis
        if self._resolver.keeps_state:
            return "the model keeps state"
        if (doubt := analysis.accepted.doubt) and doubt.node:
            return f"the sizes that {analysis.layer_of(doubt.node.name)} takes are not known"
        for name in (name for name, port in self._inputs.items() if port.shape is None):
            return f"the axes of {name} are not known"
        try:
            return masked(self._walk, self._walked, analysis.region, self.axes, self.batch)
        except DeclinedError as error:
            return f"{analysis.layer_of(error.node.name)} {error.deed}"

    @cached_property
    def _single(self) -> dict[Expr, int]:
        return {axis: 1 for axis in self._analysis.declared.batch if axis != self.batch}

    @cached_property
    def _walk(self) -> Walk:
        return self._walked(self._resolver.graph)

    def _walked(self, graph: Graph) -> Walk:
        """In the case that the default size is in."""
        usual = self._analysis.accepted.defaults
        shapes = {
            name: tuple(substitute_all(port.shape or (), self._single)) for name, port in self._inputs.items()
        }
        batch = frozenset(self._analysis.declared.batch)
        facts = partial(Facts, batch=batch, prefer=lambda truth: bool(substitute(truth, usual)))
        return Walk(graph, shapes, facts)

    @cached_property
    def region(self) -> Region:
        """The sizes that the rewrite holds for: accepted ones, in the case that it was made for."""
        case = (truth if taken else negate(truth) for truth, taken in self._walk.facts.decisions.items())
        return self._analysis.region.where(*case).fix(self._single)

    def _program(self, formulas: Sequence[Any]) -> Program:
        """It takes the length of the batch, and then a size."""
        return Program(substitute_all(formulas, self._single), [self.batch or _NO_BATCH, *self.symbols])

    @cached_property
    def _admits(self) -> Program:
        return self._program([all_of([not self.region.impossible, *self.region.conditions])])

    @cached_property
    def _lengths(self) -> Program:
        return self._program(list(self.masked.lengths))

    def admits(self, size: Size, count: int = 1) -> bool:
        return bool(self._admits.at(count, *size)[0])

    def _round_up(self, size: Size) -> Size | None:
        """The next size that is admitted."""
        if self.admits(size):
            return size
        sizes = dict(zip(self.symbols, size, strict=True))
        kept = {axis: sizes.get(axis, 1) for axis in self._analysis.declared.axes if axis not in self.axes}
        found = self.region.fix(kept).nearest({axis: sizes[axis] for axis in self.axes}, "up")
        return tuple((sizes | found)[axis] for axis in self.symbols) if found else None

    def holds(self, fed: Size, size: Size) -> bool:
        """Whether an item has room in each tensor of a batch. What is left over, as H % 8, may not."""
        pairs = zip(self._lengths.at(1, *size), self._lengths.at(1, *fed), strict=True)
        return self.admits(size) and all(own <= room for own, room in pairs)

    @cached_property
    def _networks(self) -> tuple[Resolver, Resolver | None]:
        graph, from_sizes = self.masked.graph, self.masked.from_sizes
        if not from_sizes:
            return self._resolver.variant(graph), None
        measuring = self._resolver.variant(from_sizes, "generic")
        measuring.jit = False  # it would compile for each size
        return self._resolver.variant(graph), measuring

    def load(self) -> str | None:
        """Gives the obstacle, if there is one. A model that cannot be loaded at all raises."""
        if not self.obstacle:
            try:
                for network in filter(None, self._networks):
                    network.load()
                self.is_loaded = True
            except ModelError as error:
                self._resolver.load()
                self._rewritten = f"TensorFlow does not take the masks ({error})"
        return self.obstacle

    @cached_property
    def _shapes(self) -> dict[Shape, Program]:
        ports = [*self._inputs.values(), *self._analysis.outputs.values()]
        shapes = [*(port.shape or () for port in ports), *self.masked.shapes_from_sizes.values()]
        return {shape: self._program(shape) for shape in shapes}

    def _shape(self, shape: Shape | None, size: Size, count: int = 1) -> tuple[int, ...]:
        return tuple(self._shapes[shape or ()].at(count, *size))

    def input_shapes(self, size: Size, count: int) -> dict[str, tuple[int, ...]]:
        return {name: self._shape(port.shape, size, count) for name, port in self._inputs.items()}

    def execute(
        self, inputs: Mapping[str, Any], sizes: Sequence[Size], fed: Size, recurs: bool
    ) -> dict[str, Any]:
        """`inputs` are padded to `fed`, and have a row for each of `sizes`."""
        network, measuring = self._networks
        columns = np.array(sizes, np.int32).T[..., np.newaxis]
        more = {str(unpadded(axis)): columns[self.symbols.index(axis)] for axis in self.axes}
        if measuring:
            names = list(map(str, self.symbols))
            own = {size: measuring(dict(zip(names, size, strict=True)), False) for size in set(sizes)}
            for key, shape in self.masked.shapes_from_sizes.items():
                rows = [np.asarray(own[size][key])[np.newaxis] for size in sizes]
                more[key] = joined(rows, 0, (len(sizes), *self._shape(shape, fed)))
        return network({**inputs, **more}, recurs)

    def true_part(self, outputs: Mapping[str, NDArray[Any]], size: Size) -> dict[str, NDArray[Any]]:
        """Of one item's row of each output."""
        ports = self._analysis.outputs
        return {name: array[_up_to(self._shape(ports[name].shape, size))] for name, array in outputs.items()}


def joined(parts: Sequence[Any], axis: int | None, shape: Sequence[int]) -> Any:
    """One after the other along `axis`, and padded to `shape`. Rows that are left repeat the first."""
    if tuple(parts[0].shape) == tuple(shape):
        return parts[0]
    arrays = list(map(np.asarray, parts))
    # A value from the data is one that a lookup takes, where 0 may not be.
    whole = np.full(shape, 0 if arrays[0].dtype.kind == "f" else arrays[0].flat[0], np.result_type(*arrays))
    rows, start = np.moveaxis(whole, axis or 0, 0), 0
    for array in arrays:
        array = np.moveaxis(array, axis or 0, 0)
        rows[start:][_up_to(array.shape)] = array
        start += len(array)
    if axis is not None:
        rows[start:] = rows[:1]
    return whole


def _up_to(shape: Sequence[int]) -> tuple[Any, ...]:
    return (*map(slice, shape), ...)
