"""Source code that ends a function's retracing. Where no code is safe, comments say what to change."""

import re
import textwrap
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from jupyter_varshape.retracing.body.values import Freedom
from jupyter_varshape.retracing.callsite import Place, is_name
from jupyter_varshape.retracing.differences import Reason
from jupyter_varshape.retracing.history import History
from jupyter_varshape.retracing.origin import KerasStep
from jupyter_varshape.retracing.remedies import ByHand

_ARGUMENT_REASONS = {Reason.SHAPE, Reason.VALUE, Reason.DTYPE, Reason.OBJECT, Reason.STRUCTURE}
_XLA_NOTE = "XLA compiles for each new shape, even under one trace. To keep it, pad to a few fixed sizes."
_IMPORT_SHARING = "from jupyter_varshape import share_traces"
_IMPORTS = {" = tf.function(": "import tensorflow as tf", "share_traces(": _IMPORT_SHARING}
_WIDTH = 80


@dataclass
class _Advice:
    comments: list[str] = field(default_factory=list)
    code: list[str] = field(default_factory=list)

    def say(self, words: str, *quoted: str) -> None:
        filled = textwrap.fill(
            _printable(words), _WIDTH, initial_indent="# ", subsequent_indent="# ", break_long_words=False
        )
        self.comments.append("\n".join([filled, *(f"#     {_printable(line)}" for line in quoted)]))


def _printable(text: str) -> str:
    # Names, keys and lines are the user's: no character of theirs may end the comment.
    return "".join(character if character.isprintable() else " " for character in text)


def advice_for(histories: Iterable[History], opened_in: Place) -> str:
    """`opened_in` is where the watch was opened, and so where its advice will be run."""
    sections: dict[str, _Advice] = {}
    for history in histories:
        keras = history.origin.keras
        heading = f"{keras.name if keras else history.origin.name}, called at {history.line.place}"
        advice = sections.setdefault(heading, _Advice())
        if keras:
            _for_keras(advice, history, keras)
        else:
            _for_function(advice, history, opened_in)
    code = [line for advice in sections.values() for line in advice.code]
    imports = [line for use, line in _IMPORTS.items() if any(use in source for source in code)]
    blocks = [
        "\n".join([f"# {_printable(heading)}", "\n#\n".join(dict.fromkeys(advice.comments)), *advice.code])
        for heading, advice in sections.items()
        if advice.comments
    ]
    return "\n\n".join(["\n".join(imports), *blocks]).strip()


def _for_keras(advice: _Advice, history: History, keras: KerasStep) -> None:
    reasons = history.trace_reasons
    if reasons[Reason.NEW_INSTANCE]:
        advice.say(
            "A model like this one is built or loaded anew for each call, and each traces for itself. Build "
            "or load it once, before the loop, and call that. If only the weights differ, use load_weights "
            "or set_weights on the one model."
        )
    if reasons[Reason.NEW_FUNCTION]:
        advice.say("Keras makes this function anew after each compile(): compile once, outside the loop.")
    if reasons[Reason.SHAPE]:
        advice.say("Keras opens an axis once it has changed, so this settles. Equal batches avoid it.")
    if reasons.keys() & (_ARGUMENT_REASONS - {Reason.SHAPE}):
        advice.say("Give Keras data of the same dtypes and structure each time.")
    if history.compiles_per_shape:
        model = keras.expression or "model"
        advice.say(
            f"{_XLA_NOTE} Otherwise switch it off before the calls, if results may round differently:",
            f"{model}.jit_compile = False",
            f"{model}.make_{keras.step}_function(force=True)",
        )


def _for_function(advice: _Advice, history: History, opened_in: Place) -> None:
    origin, reasons = history.origin, history.trace_reasons
    if reasons[Reason.NEW_INSTANCE]:
        advice.say(f"Each {origin.method_of} traces for itself. If they are made in a loop, reuse one.")
    if history.compiles_per_shape or (origin.options.get("jit_compile") and reasons[Reason.SHAPE]):
        advice.say(f"{_XLA_NOTE} Otherwise leave out jit_compile, if results may round differently.")
    made_anew = bool(reasons[Reason.NEW_FUNCTION])
    if not (made_anew or reasons.keys() & _ARGUMENT_REASONS):
        return
    if origin.restored:
        advice.say("It was loaded: to change how it traces, save it with an input_signature.")
        return
    if made_anew:
        advice.say("Make the tf.function once, outside the loop, and call that.")
        if changing := ", ".join(sorted(history.changing_reads)):
            advice.say(f"First make arguments of what may differ each time: {changing}.")
            return
    if not history.is_called_eagerly:
        advice.say("It is called inside another graph, and traces with that. Mend the outer function.")
        return
    _say_what_to_pass(advice, history)
    freedoms = _say_what_blocks(advice, history)
    if made_anew and not any(obstacle.blocked == "all" for obstacle in history.obstacles):
        _make_once(advice, history, freedoms, opened_in)
    elif freedoms:
        _share(advice, history, freedoms, opened_in)


def _say_what_to_pass(advice: _Advice, history: History) -> None:
    for remedy in history.remedies:
        if isinstance(remedy, ByHand) and remedy.passing:
            passed = [remedy.passing if name == remedy.parameter else name for name in history.parameters]
            callee = history.origin.name.rpartition(".")[2]
            advice.say(f"{remedy.words} The call becomes:", f"{callee}({', '.join(passed)})")
        elif isinstance(remedy, ByHand):
            advice.say(remedy.words)


def _say_what_blocks(advice: _Advice, history: History) -> list[Freedom]:
    """Returns the freedoms that nothing blocks."""
    freedoms, made_anew = history.freedoms, history.trace_reasons[Reason.NEW_FUNCTION]
    for obstacle in history.obstacles:
        if any(map(obstacle.blocks, freedoms)) or (made_anew and obstacle.blocked == "all"):
            line = obstacle.line
            if line.source:
                advice.say(f"{line.place} {obstacle.words} The line is:", line.source)
            else:
                advice.say(f"It {obstacle.words}")
    free = [each for each in freedoms if not any(obstacle.blocks(each) for obstacle in history.obstacles)]
    if blocked := [each for each in freedoms if each not in free]:
        advice.say(f"Until then it traces for each {_listed(blocked)}. Watch it again after the change.")
    return free


def _share(advice: _Advice, history: History, freedoms: Sequence[Freedom], opened_in: Place) -> None:
    origin = history.origin
    target = origin.expression.source if origin.expression else _identifier(origin.name)
    code = _call(f"{target} = share_traces", [target, *_varying(freedoms)])
    effect = f"One trace then serves each {_listed(freedoms)}"
    if origin.expression and origin.expression.is_visible_in(opened_in):
        advice.say(
            f"Run this once, after {target} is defined and before it is called. {effect}, and the calls stay "
            "as they are:",
            history.line.source or f"{target}(...)",
        )
        advice.code += code
    else:
        advice.say(
            f"Add this right after {origin.name} is defined. {effect}, and the calls stay as they are.",
            _IMPORT_SHARING,
            *code,
        )


def _make_once(advice: _Advice, history: History, freedoms: Sequence[Freedom], opened_in: Place) -> None:
    origin = history.origin
    if history.is_defined_anew:
        advice.say("Its Python function is made in the loop too: move that definition above the loop.")
        return
    python = origin.python_expression
    if not (python and python.is_visible_in(opened_in)) or origin.has_signature:
        return
    old = origin.expression.source if origin.expression else origin.name
    new = f"{_identifier(old)}_once"
    call = re.sub(rf"(?<![\w.]){re.escape(old)}(?=\()", new, history.line.source)
    advice.say(
        "Run this once, before the loop. Python values that it reads from outside are then fixed at its "
        "first call. The call becomes:",
        call if origin.expression and new in call else f"{new}({', '.join(history.parameters)})",
    )
    options = [f"{name}={value}" for name, value in origin.options.items()]
    advice.code += _call(f"{new} = tf.function", [python.source, *options])
    if freedoms:
        advice.code += _call(f"{new} = share_traces", [new, *_varying(freedoms)])


def _listed(freedoms: Collection[Freedom]) -> str:
    parts = []
    for path in dict.fromkeys(freedom.path for freedom in freedoms):
        name = Freedom(path).source
        axes = [str(each.axis) for each in freedoms if each.path == path and each.axis is not None]
        parts.append(
            f"size of {name} along {'axes' if axes[1:] else 'axis'} {', '.join(axes)}"
            if axes
            else f"value of {name}"
        )
    return " and each ".join(parts)


def _varying(freedoms: Sequence[Freedom]) -> list[str]:
    """Source for the keywords of share_traces."""
    return [f"{name}={source}" for name, source in _branches(freedoms, 0).items()]


def _branches(freedoms: Sequence[Freedom], depth: int) -> dict[object, str]:
    def source(key: object) -> str:
        inside = [freedom for freedom in freedoms if freedom.path[depth] == key]
        if deeper := [freedom for freedom in inside if len(freedom.path) > depth + 1]:
            pairs = _branches(deeper, depth + 1).items()
            return "{" + ", ".join(f"{inner!r}: {text}" for inner, text in pairs) + "}"
        axes = [freedom.axis for freedom in inside if freedom.axis is not None]
        dtypes = [freedom.dtype.name for freedom in inside if freedom.dtype]
        return str(axes) if axes else f'"{dtypes[0]}"'

    return {key: source(key) for key in dict.fromkeys(freedom.path[depth] for freedom in freedoms)}


def _call(callee: str, arguments: list[str]) -> list[str]:
    line = f"{callee}({', '.join(arguments)})"
    return [line] if len(line) <= _WIDTH else [f"{callee}(", *(f"    {item}," for item in arguments), ")"]


def _identifier(text: str) -> str:
    name = re.sub(r"\W+", "_", text)
    return name if is_name(name) else "function"
