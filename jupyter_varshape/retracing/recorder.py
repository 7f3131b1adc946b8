"""Turns what TensorFlow does into the events of one watch."""

import threading
import time
import weakref
from collections.abc import Callable

from jupyter_varshape.bridge.clock import Clock
from jupyter_varshape.retracing import internals
from jupyter_varshape.retracing.callsite import calling_line
from jupyter_varshape.retracing.compiles import Compile, compiles
from jupyter_varshape.retracing.differences import Difference, Reason
from jupyter_varshape.retracing.events import Kind, Log, event_at
from jupyter_varshape.retracing.history import Histories, History

Selection = Callable[[internals.Function | None], bool]


class Recorder:
    def __init__(self, selects: Selection, bound: int) -> None:
        self.lock = threading.RLock()
        self.log = Log(bound)
        self.histories = Histories()
        self._selects = selects
        self._start = 0
        self._clock = Clock()
        # By runtime name, as nested functions and gradients run without their tf.function on the stack.
        self._owners: dict[str, weakref.ref[internals.Function]] = {}

    def start(self) -> None:
        self._start = internals.next_serial()
        self._clock = Clock(since=time.perf_counter())
        internals.hooks.add(self)

    def stop(self) -> None:
        internals.hooks.remove(self)

    def adopt(self, function: internals.Function, concrete: internals.Concrete) -> None:
        if internals.options_of(function).get("jit_compile"):
            self._owners[internals.name_of(internals.atomic_of(concrete))] = weakref.ref(function)

    def traced(self, trace: internals.Tracing) -> None:
        span = trace.start, time.perf_counter()
        with self.lock:
            self.adopt(trace.function, trace.concrete)
            if not self._selects(trace.function):
                return
            try:
                history, found = self.histories.explain(trace)
            except Exception as error:
                # Comparing runs the user's __eq__ and __repr__, and must not fail their call.
                history, found = (
                    None,
                    [Difference(Reason.UNKNOWN, f"comparing the arguments raised {error!r}")],
                )
            self._record("trace", history, trace.function.name, span, found)

    def ran(self, run: internals.Execution) -> None:
        found = compiles.caused_by(run)
        for index, compile in enumerate(found):
            share = (run.end - run.start) / len(found)
            self._compiled(compile, (run.start + index * share, run.start + (index + 1) * share))

    def _compiled(self, compile: Compile, span: tuple[float, float]) -> None:
        name = internals.name_of(compile.part)
        doubts = (
            ["going by the arguments of the function round it"]
            if compile.nested and compile.open_shapes
            else []
        )
        if internals.serial_of(compile.part) < self._start:
            if not compile.open_shapes:
                return  # its only compile came with its first call
            doubts.append("unless it was compiled before the watch")
        with self.lock:
            forward = internals.forward_name_of(compile.part)
            owner = self._owners.get(forward or name)
            running = internals.running_function()
            function = (owner and owner()) or running
            if function and not compile.nested:
                self._owners[name] = weakref.ref(function)
            if not (self._selects(function) or self._selects(running)):
                return
            history = function and self.histories.of(function)
            if history and compile.differences[0].reason is not Reason.FIRST:
                history.compiles_per_shape = True
            doubts += ["for the gradient"] if forward else []
            self._record("compile", history, name, span, compile.differences, ", ".join(doubts))

    def _record(
        self,
        kind: Kind,
        history: History | None,
        name: str,
        span: tuple[float, float],
        found: list[Difference],
        doubt: str = "",
    ) -> None:
        line, seconds = calling_line(), self._clock.uncounted(*span)
        self.log.add(event_at(line, kind, history.origin.name if history else name, seconds, found, doubt))
        if history:
            history.line = line
