"""The syntax tree of a function."""

import ast
import linecache
from functools import lru_cache
from types import CodeType, FunctionType

Definition = ast.FunctionDef | ast.Lambda


def definition_of(function: FunctionType) -> Definition | None:
    code = function.__code__
    source = "".join(linecache.getlines(code.co_filename, function.__globals__))
    found = _definitions(source).get((code.co_name, code.co_firstlineno), [])
    if len(found) > 1:  # lambdas on one line; the walk found outer ones first
        found = [node for node in found if _spans(node, code)][-1:]
    return found[0] if found else None


@lru_cache(maxsize=64)
def _definitions(source: str) -> dict[tuple[str, int], list[Definition]]:
    found: dict[tuple[str, int], list[Definition]] = {}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Lambda):
            found.setdefault(("<lambda>", node.lineno), []).append(node)
        elif isinstance(node, ast.FunctionDef):
            found[node.name, min([node.lineno, *(each.lineno for each in node.decorator_list)])] = [node]
    return found


def _spans(node: Definition, code: CodeType) -> bool:
    first, last = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
    spans = [
        ((line, column), (end, stop)) for line, end, column, stop in code.co_positions() if column != stop
    ]
    return bool(spans) and all(first <= start and end <= last for start, end in spans)
