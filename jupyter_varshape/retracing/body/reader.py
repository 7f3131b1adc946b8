"""Follows a body, and the user's functions that it calls. What it cannot follow is an obstacle."""

import ast
import builtins
import inspect
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

from jupyter_varshape.retracing import callsite, internals
from jupyter_varshape.retracing.body import calls, obstacles
from jupyter_varshape.retracing.body.calls import Call
from jupyter_varshape.retracing.body.findings import Findings
from jupyter_varshape.retracing.body.outside import (
    MISSING,
    Reads,
    Surroundings,
    argument_fact,
    attribute_of,
    is_a,
)
from jupyter_varshape.retracing.body.sequences import items_in, subscript, unpacked
from jupyter_varshape.retracing.body.source import Definition, definition_of
from jupyter_varshape.retracing.body.values import (
    DATA,
    GATHERED,
    TENSOR,
    Closure,
    Either,
    Fact,
    Fixed,
    Freedom,
    KnownItems,
    Method,
    Number,
    Scope,
    Several,
    StaticShape,
    Symbolic,
    sequence,
)

_MOST_STATEMENTS = 20_000
_DEEPEST = 24


@dataclass(frozen=True)
class BodyReading:
    obstacles: list[obstacles.Obstacle]
    reads: Reads
    lines: dict[str, callsite.Line]  # where each name was read


def read(
    function: internals.Function, call: inspect.BoundArguments, freedoms: Collection[Freedom]
) -> BodyReading:
    """What stands in the way of one trace for this call and all that differ from it by these freedoms."""
    facts = {name: argument_fact(value, (name,), freedoms) for name, value in call.arguments.items()}
    positional: list[Fact] = []
    named: dict[str, Fact] = {}
    for name, fact in facts.items():
        match call.signature.parameters[name].kind, fact:
            case inspect.Parameter.VAR_POSITIONAL, KnownItems(values):
                positional += values
            case inspect.Parameter.VAR_KEYWORD, KnownItems(values, keys):
                named |= zip(map(str, keys or ()), values, strict=True)
            case inspect.Parameter.KEYWORD_ONLY, _:
                named[name] = fact
            case _:
                positional.append(fact)
    reader = Reader(freedoms)
    try:
        calls.result_of_tf_function(reader, function, Call(function.name, positional, named))
    except Exception:  # such as source that no longer parses, or a list that holds itself
        reader.findings.block(obstacles.UNREADABLE, "all")
    return BodyReading(reader.findings.all(), dict(reader.outside.reads), reader.lines)


class Reader:
    def __init__(self, freedoms: Collection[Freedom]) -> None:
        self.findings = Findings(freedoms)
        self.outside = Surroundings()
        self.lines: dict[str, callsite.Line] = {}
        self._scopes: list[Scope] = []
        self._statements = 0

    @property
    def _scope(self) -> Scope:
        return self._scopes[-1]

    @contextmanager
    def _at(self, node: ast.stmt | ast.expr) -> Iterator[None]:
        outer = self.findings.line
        self.findings.line = callsite.line_at(self._scope.function.__code__.co_filename, node.lineno)
        yield
        self.findings.line = outer

    @contextmanager
    def _within(self, scope: Scope) -> Iterator[None]:
        self._scopes.append(scope)
        yield
        self._scopes.pop()

    @contextmanager
    def _perhaps(self) -> Iterator[None]:
        """For code that may not run: what it assigns is joined with what was there."""
        self._scope.branches += 1
        yield
        self._scope.branches -= 1

    def _unknown(self, source: str) -> Fact:
        self.findings.block(obstacles.unknown_code(source), "all")
        return DATA

    # Functions

    def enter_function(self, function: FunctionType, call: Call) -> Fact:
        if not (node := definition_of(function)):
            self.findings.block(obstacles.UNREADABLE, "all")
            return DATA
        last = reversed([each.arg for each in (*node.args.posonlyargs, *node.args.args)])
        given = dict(zip(last, reversed(function.__defaults__ or ()), strict=False))
        defaults = {
            name: self.outside.read(function.__code__, name, value)
            for name, value in (given | (function.__kwdefaults__ or {})).items()
        }
        return self.enter(Closure(node, Scope(function), defaults), call)

    def enter(self, closure: Closure, call: Call) -> Fact:
        if len(self._scopes) > _DEEPEST:
            raise RecursionError
        node, is_outermost = closure.node, not self._scopes
        names: dict[str, Fact | Either] = {**closure.defaults, **_parameters(node.args, call)}
        scope = Scope(closure.scope.function, closure.scope, names)
        with self._within(scope):
            if isinstance(node, ast.Lambda):
                self._return(node.body)
            else:
                self._run(node.body)
            with self._at(node):
                result = self.findings.joined(scope.returned)
                if is_outermost:
                    self.findings.use(result)
        return result

    def _return(self, node: ast.expr) -> None:
        self._scope.returned.append(self._value(node))

    def _closure(self, node: Definition) -> Closure:
        last = reversed([*node.args.posonlyargs, *node.args.args])
        pairs = [
            *zip(last, reversed(node.args.defaults), strict=False),
            *zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True),
        ]
        return Closure(node, self._scope, {name.arg: self._value(value) for name, value in pairs if value})

    # Statements

    def _run(self, statements: Sequence[ast.stmt]) -> None:
        for statement in statements:
            self._statements += 1
            if self._statements > _MOST_STATEMENTS:
                raise RecursionError
            with self._at(statement):
                self._statement(statement)

    def _statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Expr(value):
                self._value(value)
            case ast.Return(value):
                self._return(value or ast.copy_location(ast.Constant(None), node))
            case ast.Assign(targets, value):
                fact = self._value(value)
                for target in targets:
                    self._assign(target, fact)
            case ast.AnnAssign(target, _, value) if value:
                self._assign(target, self._value(value))
            case ast.AugAssign(target, _, value):
                before = self._value(target)
                held = before.value if isinstance(before, Fixed) else None
                if isinstance(before, KnownItems) or hasattr(type(held), "__iadd__"):
                    self.findings.block(obstacles.CHANGES_STATE, "all")
                self._assign(target, self._operation([before, self._value(value)], node))
            case ast.If(test, body, orelse):
                if (truth := self._truth(test)) is not None:
                    self._run(body if truth else orelse)
                else:
                    with self._perhaps():
                        self._run([*body, *orelse])
            case ast.For() | ast.While():
                self._loop(node)
            case ast.With(items, body):
                for item in items:
                    self.findings.use(entered := self._value(item.context_expr))
                    if item.optional_vars:
                        self._assign(item.optional_vars, entered)
                self._run(body)
            case ast.Assert(test):
                self._truth(test)
            case ast.FunctionDef(name) if not node.decorator_list:
                self._bind(name, self._closure(node))
            case ast.Global() | ast.Nonlocal():
                self.findings.block(obstacles.CHANGES_STATE, "all")
            case ast.Pass() | ast.Break() | ast.Continue() | ast.Raise():
                pass
            case _:
                self._unknown(f"a statement of the kind {type(node).__name__}")

    def _loop(self, node: ast.For | ast.While) -> None:
        items = items_in(self.findings, self._value(node.iter)) if isinstance(node, ast.For) else [DATA]
        distinct = [item for index, item in enumerate(items) if index == 0 or item != items[index - 1]]
        names = self._scope.names
        targets = _names_in(node.target) if isinstance(node, ast.For) else []
        held = {name: _alternatives(names.get(name)) for name in targets}
        with self._perhaps():
            before = None
            while before != (before := dict(names)):
                for item in distinct:
                    if isinstance(node, ast.For):
                        for name in targets:
                            names.pop(name, None)
                        self._assign(node.target, item)
                    else:
                        self._truth(node.test)
                    self._run(node.body)
                    for name in targets:
                        held[name] += _alternatives(names[name])
            # The loop may have ended at any item. What was which matters only if the name is read.
            names |= {name: Either(tuple(facts)) for name, facts in held.items()}
            self._run(node.orelse)

    def _bind(self, name: str, fact: Fact) -> None:
        names = self._scope.names
        if self._scope.branches and name in names:
            fact = self.findings.joined([self._name(name), fact])
        names[name] = fact

    def _assign(self, target: ast.expr, fact: Fact) -> None:
        match target:
            case ast.Name(name):
                self._bind(name, fact)
            case ast.Tuple(parts) | ast.List(parts):
                items = items_in(self.findings, whole := unpacked(self.findings, fact))
                starred = any(isinstance(part, ast.Starred) for part in parts)
                if starred or not isinstance(whole, KnownItems) or len(items) != len(parts):
                    items = [self.findings.joined(items)] * len(parts)
                for part, item in zip(parts, items, strict=True):
                    self._assign(part, item)
            case ast.Starred(inner):
                self._assign(inner, Several(fact))
            case ast.Subscript(container, key) if self._value(container) == GATHERED:
                self.findings.use(sequence([self._value(key), fact]))
            case _:
                self.findings.block(obstacles.CHANGES_STATE, "all")

    # Expressions

    def _value(self, node: ast.expr) -> Fact:
        with self._at(node):
            return self._expression(node)

    def _expression(self, node: ast.expr) -> Fact:
        match node:
            case ast.Constant(value):
                return Fixed(value)
            case ast.UnaryOp(ast.USub(), ast.Constant(int(value))):
                return Fixed(-value)
            case ast.Name(name):
                return self._name(name)
            case ast.Attribute(owner, name):
                return self.attribute(self._value(owner), name, ast.unparse(owner))
            case ast.Subscript(owner, key):
                return self._subscript(self._value(owner), key)
            case ast.Call():
                return self._call(node)
            case ast.List([]) | ast.Dict([]):
                return GATHERED
            case ast.Tuple(parts) | ast.List(parts):
                return self._spread(parts)
            case ast.Dict(keys, values) if all(isinstance(key, ast.Constant) for key in keys):
                constants = tuple(key.value for key in keys if isinstance(key, ast.Constant))
                return KnownItems(tuple(map(self._value, values)), constants, is_dict=True)
            case ast.Compare(left, [ast.Is() | ast.IsNot() as test], [ast.Constant(None)]):
                fact = self._value(left)
                if fact in (DATA, TENSOR) or isinstance(fact, StaticShape | Method):  # a gradient may be None
                    self.findings.use(fact)
                    return DATA
                return Fixed((fact == Fixed(None)) == isinstance(test, ast.Is))
            case ast.BinOp(left, _, right):
                return self._operation([self._value(left), self._value(right)], node)
            case ast.Compare(
                left, [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE() | ast.Eq() | ast.NotEq()], [right]
            ):
                return self._operation([self._value(left), self._value(right)], node)
            case ast.UnaryOp(ast.Not(), operand):
                truth = self._truth(operand)
                return DATA if truth is None else Fixed(not truth)
            case ast.UnaryOp(_, operand):
                return self._operation([self._value(operand)], node)
            case ast.IfExp(test, body, orelse):
                truth = self._truth(test)
                chosen = [body, orelse] if truth is None else [body if truth else orelse]
                return self.findings.joined([self._value(each) for each in chosen])
            case ast.Lambda():
                return self._closure(node)
            case ast.ListComp() | ast.GeneratorExp():
                with self._within(Scope(self._scope.function, self._scope)):
                    return Several(self.findings.joined(list(self._generated(node.elt, node.generators))))
            case ast.DictComp():
                pair = ast.copy_location(ast.Tuple([node.key, node.value]), node)
                self.findings.use(self._value(ast.copy_location(ast.ListComp(pair, node.generators), node)))
                return DATA
            case ast.FormattedValue(inner, _, form):
                fact = self._value(inner)
                if isinstance(fact, Symbolic):  # it prints its static shape
                    fact = self.attribute(fact, "shape", ast.unparse(inner))
                return sequence([fact, self._value(form)]) if form else fact
            case ast.BoolOp() | ast.Compare() | ast.JoinedStr() | ast.Dict():
                for part in ast.iter_child_nodes(node):
                    if isinstance(part, ast.expr):
                        self.findings.use(self._value(part))
                return DATA
        return self._unknown(ast.unparse(node))

    def _truth(self, test: ast.expr) -> bool | None:
        fact = self._value(test)
        if isinstance(fact, Fixed) and (fact.value is None or isinstance(fact.value, bool)):
            return bool(fact.value)
        self.findings.use(fact, obstacles.IN_CONDITION)
        return None

    def _operation(self, operands: list[Fact], node: ast.expr | ast.stmt) -> Fact:
        meets_tensor = any(map(calls.takes_operands, operands))
        is_comparison = isinstance(node, ast.Compare)
        for fact in operands:
            if not (meets_tensor and isinstance(fact, Number)):
                how = obstacles.IN_CONDITION if is_comparison else obstacles.in_arithmetic(ast.unparse(node))
                self.findings.use(fact, how)
        # == gives a Python bool where the other side cannot be made a tensor.
        return TENSOR if any(isinstance(fact, Symbolic) for fact in operands) and not is_comparison else DATA

    def _name(self, name: str) -> Fact:
        scope: Scope | None = self._scope
        while scope:
            if name in scope.names:
                fact = scope.names[name]
                return self.findings.joined(fact.facts) if isinstance(fact, Either) else fact
            scope = scope.parent
        function = self._scope.function
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        if name in cells:
            return self._read(function.__code__, name, cells[name].cell_contents)
        if name in function.__globals__:
            return self._read(id(function.__globals__), name, function.__globals__[name])
        return Fixed(vars(builtins)[name]) if name in vars(builtins) else self._unknown(name)

    def _read(self, owner: Any, name: str, value: object) -> Fact:
        self.lines.setdefault(name, self.findings.line)
        return self.outside.read(owner, name, value)

    def attribute(self, owner: Fact, name: str, source: str) -> Fact:
        """`source` is the owner's."""
        match owner, name:
            case Fixed(value), _:
                return self._member(value, name, f"{source}.{name}")
            case KnownItems(values, tuple(keys), False), _ if name in keys:
                return values[keys.index(name)]
            case StaticShape(), "rank" | "ndims":
                self.findings.use(owner if owner.axes is None else DATA)
                return DATA
            case Number(), _:
                self.findings.use(owner)
                return DATA
            case _, "dtype":
                return DATA
            case _, "shape" | "get_shape" | "ndim":
                shape = StaticShape(getattr(owner, "axes", None), source, self.findings.line)
                if name == "ndim":
                    return self.attribute(shape, "rank", source)
                return shape if name == "shape" else Method(shape, name)
            case Several(item), "values" | "indices":
                return item
        return Method(owner, name)

    def _member(self, owner: Any, name: str, source: str) -> Fact:
        found = attribute_of(owner, name)
        is_on_class = not is_a(owner, ModuleType, type) and found is attribute_of(type(owner), name)
        if found is MISSING:
            return self._unknown(source)
        if is_a(found, staticmethod):
            return Fixed(found.__func__)
        if is_on_class and is_a(found, property):
            return calls.result_of(self, Fixed(found.fget), Call(source, [Fixed(owner)], {}))
        if is_on_class and hasattr(type(found), "__get__"):
            is_users = inspect.isfunction(found) and callsite.is_users(found.__code__.co_filename)
            return Method(Fixed(owner), name, found if is_users or internals.is_function(found) else None)
        return self._read(id(owner), source, found)

    def _subscript(self, owner: Fact, node: ast.expr) -> Fact:
        parts = node.elts if isinstance(node, ast.Tuple) else [node]
        bounds = [
            self._value(bound) if bound else Fixed(None)
            for part in parts
            for bound in ([part.lower, part.upper, part.step] if isinstance(part, ast.Slice) else [part])
        ]
        return subscript(self.findings, owner, bounds, isinstance(node, ast.Slice))

    def _call(self, node: ast.Call) -> Fact:
        callee, parts = self._value(node.func), node.args
        if callee == Fixed(print):  # it shows the trace, and is no part of the result
            pieces = (
                each
                for part in parts
                for each in (part.values if isinstance(part, ast.JoinedStr) else [part])
            )
            parts = [piece.value if isinstance(piece, ast.FormattedValue) else piece for piece in pieces]
        positional = self._spread(parts)
        named: dict[str, Fact] = {}
        for keyword in node.keywords:
            fact = self._value(keyword.value)
            if keyword.arg:
                named[keyword.arg] = fact
            elif isinstance(fact, KnownItems) and fact.keys is not None:
                named |= zip(map(str, fact.keys), fact.values, strict=True)
            else:
                return self._unknown(ast.unparse(keyword))
        if not isinstance(positional, KnownItems):
            return self._unknown(ast.unparse(node))
        return calls.result_of(self, callee, Call(ast.unparse(node.func), positional.values, named))

    def _spread(self, parts: Sequence[ast.expr]) -> KnownItems | Several:
        groups = [
            unpacked(self.findings, self._value(part.value))
            if isinstance(part, ast.Starred)
            else sequence([self._value(part)])
            for part in parts
        ]
        items = [item for group in groups for item in items_in(self.findings, group)]
        is_counted = all(isinstance(group, KnownItems) for group in groups)
        return sequence(items) if is_counted else Several(self.findings.joined(items))

    def _generated(self, element: ast.expr, generators: Sequence[ast.comprehension]) -> Iterator[Fact]:
        if not generators:
            yield self._value(element)
            return
        for item in items_in(self.findings, unpacked(self.findings, self._value(generators[0].iter))):
            self._assign(generators[0].target, item)
            for test in generators[0].ifs:
                self._truth(test)
            yield from self._generated(element, generators[1:])


def _parameters(signature: ast.arguments, call: Call) -> dict[str, Fact]:
    in_order = [each.arg for each in (*signature.posonlyargs, *signature.args)]
    declared = {*in_order, *(each.arg for each in signature.kwonlyargs)}
    names = {name: fact for name, fact in call.named.items() if name in declared}
    names |= zip(in_order, call.positional, strict=False)
    if signature.vararg:
        names[signature.vararg.arg] = sequence(call.positional[len(in_order) :])
    if signature.kwarg:
        rest = {name: fact for name, fact in call.named.items() if name not in declared}
        names[signature.kwarg.arg] = KnownItems(tuple(rest.values()), tuple(rest), is_dict=True)
    return names


def _alternatives(fact: Fact | Either | None) -> list[Fact]:
    return list(fact.facts) if isinstance(fact, Either) else [fact] if fact else []


def _names_in(target: ast.expr) -> list[str]:
    return [node.id for node in ast.walk(target) if isinstance(node, ast.Name)]
