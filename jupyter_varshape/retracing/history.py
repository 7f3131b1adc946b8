"""What has been seen of each function, and from that the cause of each new trace."""

import inspect
import weakref
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field

from jupyter_varshape.retracing import internals
from jupyter_varshape.retracing.arguments import Arguments, arguments_of, describe
from jupyter_varshape.retracing.differences import Difference, Reason, closest, differences
from jupyter_varshape.retracing.origin import Origin, origin_of


@dataclass
class History:
    """The story of one Python function, however many tf.functions were made from it."""

    origin: Origin
    place: str = ""  # of the latest call that cost something
    calls: dict[Arguments, None] = field(default_factory=dict)  # an ordered set
    keyword_only: set[str] = field(default_factory=set)
    changing_reads: set[str] = field(default_factory=set)
    trace_reasons: Counter[Reason] = field(default_factory=Counter)
    compiles_per_shape: bool = False

    def cover(self, concrete: internals.Concrete) -> None:
        self.calls[arguments_of(concrete)] = None
        parameters = concrete.function_type.parameters.values()
        self.keyword_only |= {p.name for p in parameters if p.kind is inspect.Parameter.KEYWORD_ONLY}


class Histories:
    def __init__(self) -> None:
        self._by_source: dict[Hashable, History] = {}
        self._by_function: weakref.WeakKeyDictionary[internals.Function, History] = (
            weakref.WeakKeyDictionary()
        )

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
        elif len(self._by_source) > sources:
            found = [Difference(Reason.FIRST, "first trace")]
        else:
            found = [_made_anew(history.origin)]
        history.trace_reasons.update({difference.reason for difference in found})
        return history, found


def _context_differences(old: internals.Context, new: internals.Context) -> list[Difference]:
    found = []
    if old.may_create_variables != new.may_create_variables:
        found.append(Difference(Reason.VARIABLES, "the first trace created variables, so a second follows"))
    if old.surroundings != new.surroundings:
        text = "called in another context: a graph, a device scope, a distribution strategy or saving"
        found.append(Difference(Reason.CONTEXT, text))
    return found


def _made_anew(origin: Origin) -> Difference:
    if origin.method_of:
        return Difference(Reason.NEW_INSTANCE, f"a new {origin.method_of} instance, which has its own traces")
    return Difference(Reason.NEW_FUNCTION, "the tf.function was made anew, so it has no earlier traces")
