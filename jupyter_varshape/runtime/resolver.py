"""Which concrete function serves a call. TensorFlow is imported, and the weights are read, at first need."""

from __future__ import annotations

import gc
import threading
from collections import OrderedDict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from math import inf
from operator import index
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np

from jupyter_varshape.bridge.importing import import_tensorflow
from jupyter_varshape.bridge.interrupts import uninterrupted
from jupyter_varshape.errors import InputError, ModelError, not_among
from jupyter_varshape.formats.source import Source
from jupyter_varshape.graph.nodes import Graph
from jupyter_varshape.runtime.devices import choose_device, device_name
from jupyter_varshape.runtime.shapes import Shapes, difference, fits
from jupyter_varshape.runtime.state import draws_from_a_seed, keeps_state
from jupyter_varshape.runtime.stats import Stats
from jupyter_varshape.runtime.trials import Trials

if TYPE_CHECKING:
    from jupyter_varshape.runtime.executable import Executable
    from jupyter_varshape.runtime.loaded import LoadedGraph
    from jupyter_varshape.runtime.weights import Weights

POLICIES = ("auto", "generic", "per-shape")
CACHE_SIZE = 32
COLLECT_EVERY = 64  # evictions
_EVICTED_KEPT = 4096
_LOOPS = frozenset(["While", "StatelessWhile", "LoopCond"])
_AUTOTUNED = frozenset(["Conv2D", "Conv3D", "Conv2DBackpropInput", "Conv3DBackpropInputV2"])


@dataclass(slots=True, eq=False)
class _Entry:
    function: Executable
    kind: str  # "generic" or "own"
    used_at: float
    compiled: dict[Shapes, None]
    has_run: bool = False


class Resolver:
    """Call it with a dict of arrays or tensors, from any thread. The graph's inputs carry the open shapes."""

    def __init__(
        self,
        source: Source,
        graph: Graph,
        policy: str = "auto",
        device: str | None = None,
        jit: bool = False,
        cache_size: int = CACHE_SIZE,
    ) -> None:
        if policy not in POLICIES:
            raise InputError(not_among("policy", policy, POLICIES))
        if not isinstance(jit, bool):
            raise InputError(f"jit is {jit!r}. Give True or False.")
        if not isinstance(cache_size, int | np.integer) or cache_size < 1:
            raise InputError(f"cache_size is {cache_size!r}. Give a whole number from 1.")
        self.source, self.graph = source, graph
        self.policy, self.jit, self.cache_size = policy, jit, cache_size
        self.device = None if device is None else device_name(device)
        self._inputs = tuple(graph.inputs)
        self._open: Shapes = tuple(graph.nodes[name].attr("shape") for name in graph.inputs.values())
        self.stats = Stats(policy, jit)
        self._original: Resolver | None = None  # whose variant this is
        self._weights: Weights | None = None
        self._loaded: LoadedGraph | None = None
        self._generic: _Entry | None = None
        self._own: OrderedDict[Shapes, _Entry] = OrderedDict()  # the least recently used first
        self._trials = Trials()
        self._evicted: OrderedDict[Shapes, None] = OrderedDict()
        self._tuned: dict[Shapes, None] = {}
        self._lock = threading.Lock()  # never held for long, so that hits go on during a trace
        self._building = threading.RLock()

    @cached_property
    def keeps_state(self) -> bool:
        """If so, the order of calls matters."""
        return keeps_state(self.graph)

    @cached_property
    def placement(self) -> str:
        """The device that runs the model."""
        if self._original:
            return self._original.placement
        held = () if self.source.path else self.source.captures.values()
        return choose_device(
            self.device, {each.device for each in held if hasattr(each, "handle") and each.device}
        )

    @cached_property
    def compiler(self) -> str:
        """What each new shape must wait for."""
        is_on_gpu = self.placement.startswith("GPU")
        tunes = is_on_gpu and any(node.op in _AUTOTUNED for node in self.graph.all_nodes())
        return "XLA" if self.jit else "cuDNN autotune" if tunes else ""

    @cached_property
    def _has_one_function(self) -> bool:
        return draws_from_a_seed(self.graph)

    @cached_property
    def _holds_trials(self) -> bool:
        """XLA compiles the generic function for each very shape, and would only compile it again."""
        return self.policy == "auto" and not self.jit and not self._has_one_function

    def variant(self, graph: Graph, policy: str | None = None) -> Resolver:
        """For a rewrite or a piece of the graph, on the same weights, state, device and statistics."""
        other = Resolver(self.source, graph, policy or self.policy, self.device, self.jit, self.cache_size)
        other.stats, other._original = self.stats, self._original or self
        return other

    def load(self) -> LoadedGraph:
        """Reads the weights onto the device, unless that has been done."""
        if self._loaded is None:
            import_tensorflow()
            with self._building, uninterrupted():
                if self._loaded is None:
                    start, weights = perf_counter(), (self._original or self)._read_weights()
                    loaded = weights.join(self.graph)
                    self.stats.loaded(weights.device, perf_counter() - start)
                    self._loaded = loaded
        return self._loaded

    def _read_weights(self) -> Weights:
        from jupyter_varshape.runtime.weights import Weights

        with self._building:
            if self._weights is None:
                self._weights = Weights(self.source, self.graph, self.placement)
            return self._weights

    def __call__(self, inputs: Mapping[str, Any], recurs: bool = True) -> dict[str, Any]:
        """Inside a tf.function, the network becomes part of that function and nothing is counted.

        Without `recurs`, the call does not count towards its shape's own function.
        """
        loaded = self._loaded or self.load()
        if (shapes := loaded.shapes_now(tensors := loaded.tensors(inputs))) is None:
            return loaded.differentiable(inputs)
        start = perf_counter()
        recurs = recurs and self._holds_trials
        entry, traced = self._resolve(shapes, start, recurs)
        outputs, cold, compiled = self._run(entry, tensors, shapes)
        seconds = perf_counter() - start
        self.stats.called((self._inputs, shapes), entry.kind, seconds, cold, not (traced or compiled))
        if recurs:
            self._time_for_trials(shapes, entry.kind, start, seconds, cold)
        return outputs

    def zeros(self, shapes: Mapping[str, Sequence[int]]) -> dict[str, Any]:
        """Inputs of these shapes."""
        return dict(zip(self._inputs, self.load().zeros(self._checked(shapes)), strict=True))

    def concrete(self, shapes: Mapping[str, Sequence[int]]) -> Any:
        """The ConcreteFunction for exactly these shapes."""
        entry, _ = self._own_entry(checked := self._checked(shapes), "asked for")
        self._trials.end(checked)
        with self._building, uninterrupted():
            return entry.function.concrete

    def warm_up(self, shapes: Iterable[Mapping[str, Sequence[int]]], progress: bool = True) -> None:
        """Builds the functions that will serve these shapes, and where it is harmless runs each on zeros."""
        from tqdm.auto import tqdm

        wanted = list(dict.fromkeys(map(self._checked, shapes)))
        is_generic = self.policy == "generic" or self._has_one_function
        if not is_generic and len(wanted) > self.cache_size:
            raise InputError(
                f"{len(wanted)} shapes do not fit the cache of {self.cache_size} functions. "
                'Give fewer, or load the model with a larger cache_size or with policy="generic".'
            )
        # On zeros, a loop that waits for its data to converge might never end.
        may_run = not self.keeps_state and not any(node.op in _LOOPS for node in self.graph.all_nodes())
        for each in tqdm(wanted, "Warming up", unit="shape", disable=not progress):
            if is_generic and fits(each, self._open):
                entry, _ = self._generic_entry(each, "warm-up")
            else:
                entry, _ = self._own_entry(each, "warm-up")
                self._trials.end(each)
            if may_run:
                with suppress(ModelError):  # Zeros need not be valid data. A real call will tell.
                    self._run(entry, self.load().zeros(each), each)

    def _resolve(self, shapes: Shapes, now: float, recurs: bool) -> tuple[_Entry, bool]:
        """The entry that serves this call, and whether it had to be traced."""
        if not self._has_one_function and (entry := self._cached(shapes, now)):
            return entry, False
        if not fits(shapes, self._open):
            return self._own_entry(shapes, "outside the declared shape")
        if not self._has_one_function and (self.policy == "per-shape" or shapes == self._open):
            return self._own_entry(shapes, "")
        if recurs and self._is_due_for_trial(shapes):
            return self._own_entry(shapes, "called often")
        return self._generic_entry(shapes, "first call")

    def _cached(self, shapes: Shapes, now: float) -> _Entry | None:
        with self._lock:
            if entry := self._own.get(shapes):
                entry.used_at = now
                self._own.move_to_end(shapes)
            return entry

    def _is_due_for_trial(self, shapes: Shapes) -> bool:
        with self._lock:
            is_full = len(self._own) >= self.cache_size
            return self._trials.is_due(shapes, next(iter(self._own.values())).used_at if is_full else -inf)

    def _time_for_trials(self, shapes: Shapes, kind: str, start: float, seconds: float, cold: float) -> None:
        with self._lock:
            if kind == "generic":
                self._trials.ran_generic(shapes, start, 0.0 if cold else seconds)
                self._trials.seconds_building = self._trials.seconds_building or seconds
            elif not cold and shapes in self._own and self._trials.has_failed(shapes, seconds):
                del self._own[shapes]
                self.stats.evicted((self._inputs, shapes), "no faster than the generic function")

    def _generic_entry(self, shapes: Shapes, cause: str) -> tuple[_Entry, bool]:
        if self._generic is None:
            with self._building, uninterrupted():
                if self._generic is None:
                    entry, seconds = self._trace(self._open, "generic")
                    self._generic = entry
                    self.stats.traced((self._inputs, self._open), "generic", seconds, cause, shapes)
                    return entry, True
        return self._generic, False

    def _own_entry(self, shapes: Shapes, reason: str) -> tuple[_Entry, bool]:
        with self._building, uninterrupted():
            if entry := self._cached(shapes, perf_counter()):
                return entry, False
            entry, seconds = self._trace(shapes, "own")
            with self._lock:
                cause = reason or self._why_new(shapes)
                self._own[shapes] = entry
                self.stats.traced((self._inputs, shapes), "own", seconds, cause, shapes)
                if evicts := len(self._own) > self.cache_size:
                    del self._own[oldest := next(iter(self._own))]
                    self._trials.end(oldest)
                    self._evicted[oldest] = None
                    if len(self._evicted) > _EVICTED_KEPT:
                        self._evicted.popitem(last=False)
                    self.stats.evicted(
                        (self._inputs, oldest), f"the least recently used of {self.cache_size}"
                    )
            # An evicted function's graph is a cycle, and Python would let over a thousand of them pile up.
            if evicts and self.stats.evictions % COLLECT_EVERY == 0 and gc.isenabled():
                gc.collect()
            return entry, True

    def _why_new(self, shapes: Shapes) -> str:
        if shapes in self._evicted:
            return 'evicted earlier: raise cache_size, or use policy="auto"'
        return difference(self._inputs, shapes, self._own) or "first call"

    def _trace(self, shapes: Shapes, kind: str) -> tuple[_Entry, float]:
        loaded, start = self.load(), perf_counter()
        from jupyter_varshape.runtime.executable import Executable

        # XLA compiles each function anew, whereas cuDNN's choices serve the whole process.
        compiled = {} if self.jit else self._tuned
        function = Executable(loaded, shapes, self.jit, kind == "generic" and self.policy == "auto")
        return _Entry(function, kind, start, compiled), perf_counter() - start

    def _run(self, entry: _Entry, tensors: list[Any], shapes: Shapes) -> tuple[dict[str, Any], float, bool]:
        """The outputs, the run's time if it had to optimise or compile, and whether it compiled."""
        compiler = self.compiler
        if entry.has_run and (not compiler or shapes in entry.compiled):
            return entry.function(tensors), 0.0, False
        start = perf_counter()
        outputs = entry.function(tensors)
        seconds = perf_counter() - start
        with self._lock:
            entry.has_run = True
            if compiled := bool(compiler) and shapes not in entry.compiled:
                change = difference(self._inputs, shapes, list(entry.compiled)[-CACHE_SIZE:]) or "first run"
                entry.compiled[shapes] = None
                self.stats.compiled(
                    (self._inputs, shapes), entry.kind, seconds, f"{change} ({compiler}, inferred)"
                )
        return outputs, seconds, compiled

    def _checked(self, shapes: Mapping[str, Sequence[int]]) -> Shapes:
        with suppress(TypeError, KeyError):
            checked = [tuple(map(index, shapes[key])) for key in self._inputs]
            if len(shapes) == len(checked) and all(size >= 0 for shape in checked for size in shape):
                return tuple(checked)
        raise InputError(
            f"{shapes!r} will not do. Give a shape of whole sizes for each of {[*self._inputs]}."
        )
