"""What has been seen of each function, and from that the cause of each new trace."""

import inspect
import weakref
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field

import tensorflow as tf

from jupyter_varshape.retracing import internals
from jupyter_varshape.retracing.arguments import Argument, Arguments, NestArgument, arguments_of, describe
from jupyter_varshape.retracing.body import obstacles
from jupyter_varshape.retracing.body.obstacles import Obstacle
from jupyter_varshape.retracing.body.outside import Reads
from jupyter_varshape.retracing.body.reader import read
from jupyter_varshape.retracing.body.values import Freedom
from jupyter_varshape.retracing.callsite import Line
from jupyter_varshape.retracing.differences import Difference, Reason, closest, differences
from jupyter_varshape.retracing.origin import FunctionOrigin, KerasStep, origin_of
from jupyter_varshape.retracing.remedies import ByHand, remedies_for


@dataclass
class History:
    """The story of one Python function, however many tf.functions were made from it."""

    origin: FunctionOrigin
    line: Line = field(default_factory=Line)  # of the latest call that cost something
    calls: dict[Arguments, None] = field(default_factory=dict)  # an ordered set
    changing_reads: set[str] = field(default_factory=set)
    trace_reasons: Counter[Reason] = field(default_factory=Counter)
    compiles_per_shape: bool = False

    is_defined_anew: bool = False  # the Python function, and not only the tf.function
    is_called_eagerly: bool = False
    parameters: list[str] = field(default_factory=list)
    remedies: list[Freedom | ByHand] = field(default_factory=list)
    obstacles: dict[Obstacle, None] = field(default_factory=dict)
    _reads: Reads = field(default_factory=dict)

    @property
    def freedoms(self) -> list[Freedom]:
        return [remedy for remedy in self.remedies if isinstance(remedy, Freedom)]

    def cover(self, concrete: internals.Concrete) -> None:
        self.calls[arguments_of(concrete)] = None

    def examine(self, trace: internals.Tracing) -> None:
        """Reads the body now, while the function and its arguments are alive."""
        if self.origin.keras or self.origin.restored or not tf.executing_eagerly():
            return
        self.is_called_eagerly = True
        signature = inspect.signature(trace.function.python_function)
        self.parameters = list(signature.parameters)
        calls = [_by_parameter(signature, arguments) for arguments in self.calls]
        self.remedies = [
            remedy
            for name in self.parameters
            for remedy in remedies_for([call[name] for call in calls], (name,))
        ]
        call = signature.bind(*trace.args, **trace.kwargs)
        call.apply_defaults()
        reading = read(trace.function, call, self.freedoms)
        self.obstacles |= dict.fromkeys(reading.obstacles)
        for (owner, name), values in reading.reads.items():
            if self._reads.setdefault((owner, name), values) != values:
                line = reading.lines.get(name, Line())
                self.obstacles[Obstacle(line, obstacles.changed_value(name), "all")] = None


def _by_parameter(signature: inspect.Signature, arguments: Arguments) -> dict[str, Argument]:
    """TensorFlow spreads *args into args_0, args_1 and so on, and **kwargs into their names."""
    rest = dict(arguments)
    found = {name: rest.pop(name) for name in signature.parameters if name in rest}
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            spread = [rest.pop(key) for key in list(rest) if key.rpartition("_")[0] == name]
            found[name] = NestArgument("tuple", tuple(enumerate(spread)))
        elif parameter.kind is parameter.VAR_KEYWORD:
            found[name] = NestArgument("dict", tuple(rest.items()))
    return found


class Histories:
    def __init__(self) -> None:
        self._by_source: dict[Hashable, History] = {}
        self._by_function: weakref.WeakKeyDictionary[internals.Function, History] = (
            weakref.WeakKeyDictionary()
        )
        self._first_models: dict[Hashable, tuple[KerasStep, History]] = {}

    def all(self) -> list[History]:
        return list(self._by_source.values())

    def of(self, function: internals.Function) -> History:
        if function not in self._by_function:
            origin = origin_of(function)
            history = self._by_function[function] = self._by_source.setdefault(origin.key, History(origin))
            if history.origin is not origin:
                earlier = history.origin.reads
                history.changing_reads |= {
                    name for name, now in origin.reads.items() if earlier.get(name) != now
                }
                history.is_defined_anew |= origin.python_identity != history.origin.python_identity
                history.origin = origin
            for concrete in internals.traces_of(function):
                history.cover(concrete)
        return self._by_function[function]

    def explain(self, trace: internals.Tracing) -> tuple[History, list[Difference]]:
        sources = len(self._by_source)
        history = self.of(trace.function)
        history.cover(trace.concrete)
        earlier = internals.traces_of(trace.function)
        context = earlier.pop(trace.concrete)
        if earlier:
            requested = describe(trace.requested)
            found = closest(
                differences(arguments_of(concrete), requested) + _context_differences(other, context)
                for concrete, other in earlier.items()
            ) or [Difference(Reason.UNKNOWN, "no difference in the arguments can be seen")]
        elif first := self._model_like(history):
            history = first
            found = [Difference(Reason.NEW_INSTANCE, "a new Keras model instance, built or loaded anew")]
        elif len(self._by_source) > sources:
            found = [Difference(Reason.FIRST, "first trace")]
        else:
            found = [_made_anew(history.origin)]
        history.trace_reasons.update({difference.reason for difference in found})
        history.examine(trace)
        return history, found

    def _model_like(self, history: History) -> History | None:
        """The history of another Keras model with these layers, and the same name or calling line."""
        if not (keras := history.origin.keras):
            return None
        earlier = [self._first_models.setdefault(likeness, (keras, history)) for likeness in keras.likenesses]
        return next((first for step, first in earlier if step is not keras and step != keras), None)


def _context_differences(old: internals.Context, new: internals.Context) -> list[Difference]:
    found = []
    if old.may_create_variables != new.may_create_variables:
        found.append(Difference(Reason.VARIABLES, "the first trace created variables, so a second follows"))
    if old.surroundings != new.surroundings:
        text = "called in another context: a graph, a device scope, a distribution strategy or saving"
        found.append(Difference(Reason.CONTEXT, text))
    return found


def _made_anew(origin: FunctionOrigin) -> Difference:
    if origin.method_of:
        return Difference(Reason.NEW_INSTANCE, f"a new {origin.method_of} instance, which has its own traces")
    return Difference(Reason.NEW_FUNCTION, "the tf.function was made anew, so it has no earlier traces")
