"""What the spec itself asks of a size: its `->` and `where` lines."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from jupyter_varshape.analysis.declaration import Declaration, match_lines, spread
from jupyter_varshape.analysis.port import Port
from jupyter_varshape.errors import not_among
from jupyter_varshape.rules.facts import Requirement
from jupyter_varshape.spec.declarations import Place
from jupyter_varshape.symbolic.conditions import Truth, at_least, conjuncts, equal
from jupyter_varshape.symbolic.evaluate import substitute
from jupyter_varshape.symbolic.expr import Dim, Expr, origins
from jupyter_varshape.symbolic.printing import show_shape
from jupyter_varshape.symbolic.terms import symbols_of


def promises(declared: Declaration, outputs: Mapping[str, Port]) -> Iterator[Requirement]:
    names: dict[Expr, Dim] = {axis: axis for axis in declared.axes} | declared.bound

    def resolved(formula: Dim | Truth, place: Place) -> Dim | Truth:
        for stranger in sorted(map(str, symbols_of(formula) - names.keys())):
            raise place.error(not_among("axis", stranger, [str(name) for name in names]))
        return substitute(formula, names)  # type: ignore[no-any-return]

    for key, line in match_lines(declared.spec.outputs, list(outputs), "output").items():
        if (shape := outputs[key].shape) is None:
            continue
        for written, size in zip(spread(line, shape, key), shape, strict=True):
            if written is None or written.size is None:
                continue
            if isinstance(written.size, Expr) and written.size.op == "symbol":
                names.setdefault(written.size, size)
            wanted = resolved(written.size, written.place)
            if (same := equal(size, wanted)) is False:  # type: ignore[arg-type]
                raise written.place.error(f"{key} is {show_shape(shape)}, so this axis is never {wanted}.")
            reason = "{2} comes back with a {noun} of {0}, and the spec asks for {1}"
            yield from _asked(same, reason, size, wanted, key)
    for rule in declared.rules:
        if (holds := resolved(rule.condition, rule.place)) is False:
            raise rule.place.error(f"`{rule.text}` does not hold at the sizes that the model fixes.")
        yield from _asked(holds, "the spec asks for {0}", rule.text)  # type: ignore[arg-type]
    for key, given in declared.inputs.items():
        for size in given.shape or ():
            yield from _asked(at_least(size, 1), "{1} would have a {noun} of {0}", size, key)


def _asked(truth: Truth, reason: str, *values: object) -> Iterator[Requirement]:
    for condition in conjuncts(truth):
        if not origins(condition) <= {"axis"}:
            why = "the spec asks for {0}, which the input's size does not decide"
            yield Requirement(False, "unknown", None, why, (str(condition),), "rule", derails=False)
        elif condition is not True:
            yield Requirement(condition, "fails", None, reason, values, "spec", derails=False)
