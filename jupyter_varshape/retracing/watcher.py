"""The user's handle on a watch."""

import weakref
from typing import Self

import pandas as pd

from jupyter_varshape.errors import InputError
from jupyter_varshape.retracing import callsite, internals
from jupyter_varshape.retracing.advice import advice_for
from jupyter_varshape.retracing.recorder import Recorder, Selection
from jupyter_varshape.retracing.report import Report, report_of


class Watch:
    """What `watch` returns. It can be read inside its block and after it."""

    def __init__(self, function: object, max_events: int) -> None:
        if not isinstance(max_events, int) or max_events < 0:
            raise InputError(f"max_events must be a whole number from 0 up, not {max_events!r}.")
        if internals.is_function(unbound := getattr(function, "__func__", None)):
            function = unbound  # the method of an extension type
        self._recorder = Recorder(_selection(function), max_events)
        self._open = False
        self._place = callsite.calling_place()
        if internals.is_function(function):
            for concrete in internals.traces_of(function):
                self._recorder.adopt(function, concrete)

    def __enter__(self) -> Self:
        if self._open:
            raise InputError("This watch is already open. To nest watches, call watch() again.")
        self._recorder.start()
        self._open = True
        return self

    def __exit__(self, *exception: object) -> None:
        self._open = False
        self._recorder.stop()

    @property
    def traces(self) -> int:
        """How many traces TensorFlow made, first ones included."""
        return self._recorder.log.counts["trace"]

    @property
    def compiles(self) -> int:
        """How many times XLA compiled, as inferred from the shapes that it was given."""
        return self._recorder.log.counts["compile"]

    @property
    def events(self) -> pd.DataFrame:
        """A row for each of the latest `max_events` traces and compiles."""
        with self._recorder.lock:
            return self._recorder.log.frame()

    @property
    def advice(self) -> str:
        """Python source to paste before the calls. Empty if there is nothing to mend."""
        with self._recorder.lock:
            return advice_for(self._recorder.histories.all(), self._place)

    def _report(self) -> Report:
        with self._recorder.lock:
            return report_of(self._recorder.log, self.advice)

    def __repr__(self) -> str:
        return self._report().text()

    def _repr_html_(self) -> str:
        return self._report().html()


def _selection(target: object) -> Selection:
    if target is None:
        return lambda function: True
    if not (internals.is_function(target) or callsite.is_keras_model(target)):
        raise InputError(
            f"watch() takes a tf.function or a Keras model, not a {type(target).__name__}. "
            "With no argument it watches every tf.function."
        )
    reference = weakref.ref(target)

    def is_target(function: internals.Function | None) -> bool:
        watched = reference()
        if function is None or watched is None:
            return False
        if internals.is_function(watched):
            is_it = function is watched or function is internals.as_written(watched)
            return is_it or internals.is_bound_from(function, watched)
        call = callsite.keras_call()
        return call is not None and call[0] is watched

    return is_target
