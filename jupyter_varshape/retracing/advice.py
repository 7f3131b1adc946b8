"""Source code that ends a function's retracing. Where no code is safe, comments say what to change."""

import re
import textwrap
from collections.abc import Iterable

from jupyter_varshape.retracing.arguments import Value
from jupyter_varshape.retracing.callsite import is_name
from jupyter_varshape.retracing.differences import Reason
from jupyter_varshape.retracing.history import History
from jupyter_varshape.retracing.origin import KerasStep
from jupyter_varshape.retracing.remedies import SEEN_OBJECTS, Remedy, remedy_for

_ARGUMENT_REASONS = {Reason.SHAPE, Reason.VALUE, Reason.DTYPE, Reason.OBJECT, Reason.STRUCTURE}
_XLA_NOTE = "XLA compiles for each new shape, even under one trace. To keep it, pad to a few fixed sizes."
_IMPORTS = {"copy.copy(": "import copy", " = tf.function(": "import tensorflow as tf"}
_WIDTH = 100

_Advice = tuple[list[str], list[str]]  # sentences, and lines of code


def advice_for(histories: Iterable[History]) -> str:
    blocks, imports = [], set()
    for history in histories:
        keras = history.origin.keras
        notes, code = _for_keras(history, keras) if keras else _for_function(history)
        if notes or code:
            heading = f"{history.origin.name}, called at {history.place}"
            blocks.append("\n".join([*map(_comment, [heading, *dict.fromkeys(notes)]), *code]))
        imports |= {line for use, line in _IMPORTS.items() if any(use in source for source in code)}
    return "\n\n".join(["\n".join(sorted(imports)), *blocks]).strip()


def _comment(text: str) -> str:
    # Names and keys are the user's: no character of theirs may end the comment.
    printable = "".join(character if character.isprintable() else " " for character in text)
    return textwrap.fill(printable, _WIDTH, initial_indent="# ", subsequent_indent="#   ")


def _for_keras(history: History, keras: KerasStep) -> _Advice:
    notes, code = [], []
    reasons = history.trace_reasons
    if reasons[Reason.NEW_FUNCTION]:
        notes.append("Keras makes this function anew after each compile(): compile once, outside the loop.")
    if reasons[Reason.SHAPE]:
        notes.append("Keras opens an axis once it has changed, so this settles. Equal batches avoid it.")
    if reasons.keys() & (_ARGUMENT_REASONS - {Reason.SHAPE}):
        notes.append("Give Keras data of the same dtypes and structure each time.")
    if history.compiles_per_shape:
        notes += [_XLA_NOTE, "Otherwise switch it off, with jit_compile=False."]
        if model := keras.expression:
            code = [f"{model}.jit_compile = False", f"{model}.make_{keras.step}_function(force=True)"]
    return notes, code


def _for_function(history: History) -> _Advice:
    origin, reasons = history.origin, history.trace_reasons
    notes, options = [], dict(origin.options)
    if reasons[Reason.NEW_INSTANCE]:
        notes.append(f"Each {origin.method_of} traces for itself. If they are made in a loop, reuse one.")
    made_anew = bool(reasons[Reason.NEW_FUNCTION])
    per_shape = history.compiles_per_shape or bool(options.get("jit_compile") and reasons[Reason.SHAPE])
    if not (made_anew or per_shape or reasons.keys() & _ARGUMENT_REASONS):
        return notes, []
    if per_shape:
        notes.append(_XLA_NOTE)
    if origin.restored:
        return [*notes, "It was loaded: to change how it traces, save it with an input_signature."], []
    if made_anew:
        notes.append("Make the tf.function once, outside the loop, and call that.")
        if changing := ", ".join(sorted(history.changing_reads)):
            return [*notes, f"First make arguments of what may differ each time: {changing}."], []
        notes.append("Python values that it reads from outside are then fixed at its first call.")

    remedies = _remedies(history)
    if remedies is None:
        return [*notes, "It keeps a trace for each set of arguments: pass the same ones each time."], []
    notes += [note for remedy in remedies.values() for note in remedy.notes]
    drops_xla = per_shape and options.pop("jit_compile", False)
    if drops_xla:
        notes.append("Otherwise leave out jit_compile, as here.")
    if not (made_anew or drops_xla or any(remedy.helps for remedy in remedies.values())):
        return notes, []
    options.pop("reduce_retracing", None)
    return notes, _code(history, remedies, [f"{name}={value}" for name, value in options.items()])


def _remedies(history: History) -> dict[str, Remedy] | None:
    calls = [dict(call) for call in history.calls]
    if any(call.keys() != calls[0].keys() for call in calls) or not all(map(is_name, calls[0])):
        return None
    return {name: remedy_for([call[name] for call in calls], name) for name in calls[0]}


def _code(history: History, remedies: dict[str, Remedy], options: list[str]) -> list[str]:
    origin = history.origin
    target = origin.expression
    source = target and f"{target}.python_function"
    if history.trace_reasons[Reason.NEW_FUNCTION] and not origin.method_of:
        source = origin.python_expression or source
        target = f"{_identifier(origin.expression or origin.name)}_once"

    if (signature := _input_signature(history, remedies)) is not None:
        options = [f"input_signature={signature}", *options]
        if target and source:
            return _call(f"{target} = tf.function", [source, *options])
        return [_where_defined(options)]
    if target and source and all(origin.defaults.get(name, "") is not None for name in remedies):
        return _wrapper(history, remedies, target, [source, *options])
    changes = [f"{remedy.value} for {name}" for name, remedy in remedies.items() if remedy.value != name]
    passing = f" Pass {', '.join(changes)}." if changes else ""
    return [_where_defined([*options, "reduce_retracing=True"], passing)]


def _where_defined(options: list[str], more: str = "") -> str:
    return _comment(f"Where it is defined, use tf.function({', '.join(options)}).{more}")


def _input_signature(history: History, remedies: dict[str, Remedy]) -> str | None:
    """It can hold only tensors, but may stop short of the last parameters if these kept their defaults."""
    names = list(remedies)
    while names and _kept_its_default(history, names[-1]):
        names.pop()
    if all(remedies[name].declarable and name not in history.keyword_only for name in names):
        return f"[{', '.join(remedies[name].spec for name in names)}]"
    return None


def _kept_its_default(history: History, name: str) -> bool:
    seen = (dict(call)[name] for call in history.calls)
    default = history.origin.defaults.get(name)
    return all(isinstance(argument, Value) and repr(argument.value) == default for argument in seen)


def _wrapper(history: History, remedies: dict[str, Remedy], target: str, arguments: list[str]) -> list[str]:
    """A plain function that converts the arguments, and asks for the one trace that covers them."""
    origin, wrapper = history.origin, _identifier(target)
    traced = callee = f"{wrapper}_traced"
    parameters = [f"{name}={origin.defaults[name]}" if name in origin.defaults else name for name in remedies]
    if keywords := [name for name in remedies if name in history.keyword_only]:
        parameters.insert(len(parameters) - len(keywords), "*")
    if origin.method_of:
        cls, _, method = target.rpartition(".")
        attribute = f"{method.strip('_')}_traced"
        traced, callee = f"{cls}.{attribute}", f"self.{attribute}"
        parameters.insert(0, "self")

    def passing(sources: Iterable[str]) -> str:
        pairs = zip(remedies, sources, strict=True)
        return ", ".join(f"{name}={source}" if name in keywords else source for name, source in pairs)

    return [
        *_call(f"{traced} = tf.function", arguments),
        *([f"{SEEN_OBJECTS} = {{}}"] if any(remedy.keeps_objects for remedy in remedies.values()) else []),
        f"def {wrapper}({', '.join(parameters)}):",
        *(f"    {name} = {remedy.value}" for name, remedy in remedies.items() if remedy.value != name),
        f"    concrete_ = {callee}.get_concrete_function({passing(r.spec for r in remedies.values())})",
        f"    return concrete_({passing(remedies)})",
        *([f"{target} = {wrapper}"] if wrapper != target else []),
    ]


def _call(callee: str, arguments: list[str]) -> list[str]:
    line = f"{callee}({', '.join(arguments)})"
    return [line] if len(line) <= _WIDTH else [f"{callee}(", *(f"    {item}," for item in arguments), ")"]


def _identifier(text: str) -> str:
    name = re.sub(r"\W+", "_", text)
    return name if is_name(name) else "function"
