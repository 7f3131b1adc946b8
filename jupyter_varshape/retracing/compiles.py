"""XLA's compiles, inferred: TensorFlow has no counter, but XLA compiles once for each set of shapes."""

import threading
import weakref
from collections.abc import Sequence
from dataclasses import dataclass

import tensorflow as tf

from jupyter_varshape.retracing import internals
from jupyter_varshape.retracing.arguments import Arguments, TensorArgument
from jupyter_varshape.retracing.differences import Difference, Reason, closest, differences


@dataclass(frozen=True)
class Compile:
    part: internals.Atomic
    nested: bool  # called by another function, whose shapes then stand in for its own
    open_shapes: bool
    differences: list[Difference]


@dataclass(frozen=True)
class _Part:
    nested: internals.Atomic | None  # None for the function itself, which its cache entry must not hold
    open_shapes: bool


class Compiles:
    """Remembers shapes from one watch to the next, as XLA's own cache does."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._parts: weakref.WeakKeyDictionary[internals.Atomic, list[_Part]] = weakref.WeakKeyDictionary()
        self._answers: weakref.WeakKeyDictionary[internals.Execution, list[Compile]] = (
            weakref.WeakKeyDictionary()
        )
        # XLA keeps a function that is called directly apart from the same one nested in another.
        self._seen: dict[bool, weakref.WeakKeyDictionary[internals.Atomic, dict[object, Arguments]]] = {
            nested: weakref.WeakKeyDictionary() for nested in (False, True)
        }

    def caused_by(self, run: internals.Execution) -> list[Compile]:
        """The same answer for each watch that asks about the same run."""
        atomic = run.atomic
        parts = self._parts.get(atomic)
        if parts is None:
            parts = self._parts[atomic] = [
                _Part(None if part is atomic else part, internals.has_open_shapes(part))
                for part in internals.xla_parts_of(atomic)
            ]
        if not parts or not tf.executing_eagerly():
            return []
        with self._lock:
            if run not in self._answers:
                self._answers[run] = [c for part in parts if (c := self._compile(part, atomic, run.inputs))]
            return self._answers[run]

    def _compile(self, part: _Part, caller: internals.Atomic, inputs: Sequence[tf.Tensor]) -> Compile | None:
        atomic, nested = part.nested or caller, part.nested is not None
        seen = self._seen[nested].setdefault(atomic, {})
        # Captures and the variables among them come last, and keep their shapes.
        given = inputs[: internals.argument_count_of(caller)] if part.open_shapes else ()
        shapes = tuple(tuple(tensor.shape) for tensor in given)
        if shapes in seen:
            return None
        named = zip(internals.input_names_of(caller), shapes, given, strict=False)
        arguments = tuple((name, TensorArgument(shape, tensor.dtype.name)) for name, shape, tensor in named)
        first = [Difference(Reason.FIRST, "first compile of this trace")]
        found = closest(differences(other, arguments) for other in seen.values()) if seen else first
        seen[shapes] = arguments
        return Compile(atomic, nested, part.open_shapes, found)


compiles = Compiles()
