"""Spec text to declarations. Nothing in it is ever evaluated as Python."""

import operator
import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, Token, Transformer_NonRecursive, UnexpectedInput, UnexpectedToken, v_args
from lark.exceptions import VisitError

from jupyter_varshape.errors import SpecError
from jupyter_varshape.spec.declarations import Place, PostprocessLine, Rule, ShapeLine, Spec, Written
from jupyter_varshape.spec.steps import build_step, check_order
from jupyter_varshape.symbolic.conditions import all_of, at_least, equal, less, negate
from jupyter_varshape.symbolic.expr import Dim, symbol
from jupyter_varshape.symbolic.terms import UndecidedError

MAX_LENGTH = 20_000
_KEYWORDS = ("where", "preprocess", "postprocess", "keep", "adapt")
_KEYWORD = re.compile(rf"({'|'.join(_KEYWORDS)})\b(?!\s*:\s*[(\[])\s*")
_HEAD = re.compile(r"(?P<arrow>(->|→)\s*)?((?P<name>[^(\[\n]+?)\s*:\s*)?(?=[(\[])")
_OUTPUT_NAME = re.compile(r"(?:([^(\n]+):)?\s*")
_OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
}
_RELATIONS: dict[str, Any] = {
    "<": less,
    ">": lambda a, b: less(b, a),
    **dict.fromkeys([">=", "≥"], at_least),
    **dict.fromkeys(["<=", "≤"], lambda a, b: at_least(b, a)),
    **dict.fromkeys(["==", "="], equal),
    "!=": lambda a, b: negate(equal(a, b)),
}
_EXAMPLES = {
    "shape": "A shape reads like (N, C, H?, W? = 32..1024).",
    "conditions": "Conditions read like: where 32 <= H <= 2048, W % 8 == 0",
    "preprocess": "Steps read like: preprocess Decode() -> Resize(224, 224) -> Normalize(127.5, std=127.5)",
    "postprocess": "Steps read like: postprocess Softmax(), or postprocess mask: Sigmoid() -> Threshold(0.5)",
}


@cache
def _parser(kind: str) -> Lark:
    grammar = Path(__file__).with_name("grammar.lark").read_text("utf-8")
    return Lark(grammar, parser="lalr", start=kind, propagate_positions=True)


def parse(text: str) -> Spec:
    if len(text) > MAX_LENGTH:
        raise SpecError(
            f"The spec has {len(text):,} characters, and the limit is {MAX_LENGTH:,}. Shorten it."
        )
    text = "\n".join(text.removeprefix("\ufeff").splitlines()).replace("\t", " ")
    spec = Spec()
    for offset, statement in _statements(text):
        _read(spec, statement, Place(text, offset))
    return spec


def _statements(text: str) -> Iterator[tuple[int, str]]:
    """Lines without comments, joined where a bracket is open or steps go on. `;` ends one too."""
    code = re.sub(r"#.*", lambda comment: " " * len(comment[0]), text)
    start = None
    for line in re.finditer(r"[^\s;][^\n;]*", code):
        start = line.start() if start is None else start
        statement = code[start : line.end()].rstrip()
        is_open = sum(map(statement.count, "([")) > sum(map(statement.count, ")]"))
        rest = code[line.end() :].lstrip()
        goes_on = statement.startswith(("preprocess", "postprocess")) and re.match(r"->\s*\w+\s*\(", rest)
        if not rest or _KEYWORD.match(rest) or not (is_open or goes_on or statement.endswith(("->", ","))):
            yield start, statement
            start = None


def _read(spec: Spec, statement: str, place: Place) -> None:
    def parsed(kind: str, start: int) -> Any:
        return _Builder(spec, place._replace(offset=place.offset + start)).build(kind, statement[start:])

    if keyword := _KEYWORD.match(statement):
        if keyword[1] == "where":
            spec.rules += parsed("conditions", keyword.end())
        elif keyword[1] == "preprocess":
            spec.steps += parsed("preprocess", keyword.end())
            try:
                check_order(spec.steps)
            except SpecError as error:
                raise place.error(str(error)) from None
        elif keyword[1] == "postprocess" and (named := _OUTPUT_NAME.match(statement, keyword.end())):
            output = named[1] and named[1].strip().strip("\"'")
            spec.postprocess.append(PostprocessLine(output, parsed("postprocess", named.end()), place))
        else:
            names = list(re.finditer(r"[^,\s][^,]*", statement[keyword.end() :]))
            if not names:
                raise place.error(f"`{keyword[1]}` needs the name of a layer, as the table gives it.")
            for name in names:
                at = place._replace(offset=place.offset + keyword.end() + name.start())
                getattr(spec, keyword[1])[name[0].strip().strip("\"'")] = at
    elif head := _HEAD.match(statement):
        axes = parsed("shape", head.end())
        if axes.count(...) > 1:
            raise place.error("A shape can have only one `...`.")
        written = tuple(axis for axis in axes if axis is not ...)
        key = head["name"] and head["name"].strip("\"'")
        line = ShapeLine(key, written, axes.index(...) if ... in axes else None, place)
        (spec.outputs if head["arrow"] else spec.inputs).append(line)
    else:
        close = get_close_matches(statement.split()[0].lower(), _KEYWORDS, n=1)
        raise place.error(
            f"Did you mean `{close[0]}`?"
            if close
            else "A line is an input such as `image: (N, C, H?, W?)`, an output after `->`, or starts with "
            "where, preprocess, postprocess, keep or adapt."
        )


class _Builder(Transformer_NonRecursive[Token, Any]):
    def __init__(self, spec: Spec, start: Place) -> None:
        super().__init__()
        self.spec, self.start = spec, start

    def build(self, kind: str, source: str) -> Any:
        try:
            return self.transform(_parser(kind).parse(source))
        except UnexpectedInput as error:
            ended = isinstance(error, UnexpectedToken) and error.token.type == "$END"
            at = len(source) if ended else error.pos_in_stream or 0
            found = str(error.token) if isinstance(error, UnexpectedToken) else source[at]
            cause = "The line ends too soon." if ended else f"`{found}` is not expected here."
            hint = "Divide with //." if found == "/" else _EXAMPLES[kind]
            raise self._place(at).error(f"{cause} {hint}") from None
        except VisitError as error:
            if isinstance(error.orig_exc, ZeroDivisionError | UndecidedError):
                cause = (
                    "divides by zero" if isinstance(error.orig_exc, ZeroDivisionError) else "nests too deep"
                )
                raise self.start.error(f"A formula here {cause}.") from None
            raise error.orig_exc from None

    def _place(self, offset: int) -> Place:
        return self.start._replace(offset=self.start.offset + offset)

    def _rule(self, condition: Any, meta: Any) -> Rule:
        text = self.start.text[self.start.offset + meta.start_pos : self.start.offset + meta.end_pos]
        if condition is False:
            raise self._place(meta.start_pos).error(f"`{text}` holds for no size.")
        return Rule(condition, text, self._place(meta.start_pos))

    shape = conditions = step = list
    values = tuple

    def rest(self, _: Any) -> Any:
        return ...

    def number(self, children: Any) -> int:
        return int(children[0])

    def name(self, children: Any) -> Dim:
        name, varies = children
        if varies:
            self.spec.varying.add(str(name))
        return symbol(str(name))

    def negative(self, children: Any) -> Any:
        return -children[1]

    def binary(self, children: Any) -> Any:
        left, sign, right = children
        return _OPERATORS[sign](left, right)

    def bounds(self, children: Any) -> tuple[int | None, int | None]:
        return children[0] and int(children[0]), children[-1] and int(children[-1])

    @v_args(meta=True)
    def axis(self, meta: Any, children: Any) -> Written:
        size, *bounds = children
        place = self._place(meta.start_pos)
        unnamed = isinstance(size, Token) or size in (-1, symbol("None"))
        if isinstance(size, int) and size < 1 and not unnamed:
            raise place.error("A size is 1 or more. Write ? for one that varies.")
        for low, high in bounds:
            if unnamed or isinstance(size, int):
                raise place.error("Bounds need a name, as in H? = 32..1024.")
            if high is not None and high < (low or 1):
                raise place.error("The bounds leave no size. Write the smaller one first.")
            within = all_of([at_least(size, low or 1), high is None or at_least(high, size)])
            self.spec.rules.append(self._rule(within, meta))
        return Written(None if unnamed else size, place)

    @v_args(meta=True)
    def comparison(self, meta: Any, children: Any) -> Rule:
        chain = zip(children[::2], children[1::2], children[2::2], strict=False)
        return self._rule(all_of([_RELATIONS[sign](left, right) for left, sign, right in chain]), meta)

    def real(self, children: Any) -> float:
        top, *bottom = (int(each) if each.lstrip("+-").isdecimal() else float(each) for each in children)
        return top / bottom[0] if bottom else top

    def string(self, children: Any) -> str:
        return str(children[0][1:-1])

    def word(self, children: Any) -> object:
        return {"True": True, "False": False, "None": None}.get(children[0], str(children[0]))

    def keyword(self, children: Any) -> dict[str, object]:
        return {str(children[0]): children[1]}

    def preprocess(self, children: Any) -> tuple[Any, ...]:
        return tuple(self._step("preprocess", *written) for written in children)

    def postprocess(self, children: Any) -> tuple[Any, ...]:
        return tuple(self._step("postprocess", *written) for written in children)

    def _step(self, line: str, name: Any, *given: Any) -> Any:
        named = {key: value for each in given if isinstance(each, dict) for key, value in each.items()}
        try:
            return build_step(line, str(name), [each for each in given if not isinstance(each, dict)], named)
        except SpecError as error:
            raise self._place(name.start_pos).error(str(error)) from None
