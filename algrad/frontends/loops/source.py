"""Finds the syntax tree of a function, and checks that it is the code that would run."""

from __future__ import annotations

import ast
import dis
import linecache
from functools import lru_cache
from types import CodeType, FunctionType
from typing import TypeAlias

from algrad.introspection import nested_code

Definition: TypeAlias = ast.FunctionDef | ast.Lambda

# These mean the same however a statement was compiled: in a file, a notebook's cell, or by us.
_COMPARED = "BINARY_OP", "COMPARE_OP", "LOAD_CONST", "LOAD_SMALL_INT", "LOAD_ATTR", "LOAD_METHOD"
_VARIABLES = "LOAD_FAST", "LOAD_DEREF", "LOAD_GLOBAL", "LOAD_NAME"


class NotInterpretable(Exception):
    """A function has something, given as the argument, that only Python itself can run."""


class NoSource(NotInterpretable):
    pass


def definition_of(f: FunctionType) -> Definition:
    code = f.__code__
    text = "".join(linecache.getlines(code.co_filename, f.__globals__))
    try:
        tree, compiled = _parsed(text)
    except SyntaxError:
        raise NoSource("its file cannot be parsed") from None
    found = [node for node in ast.walk(tree) if _defines(node, code)]
    if not found:
        raise NoSource("Python has kept no source for it")
    node: Definition = found[-1]  # type: ignore[assignment]  # of nested lambdas, the innermost
    # pytest rewrites assertions, so their lines are left out.
    asserts = [x for x in ast.walk(node) if isinstance(x, ast.Assert)]
    skipped = {line for x in asserts for line in range(x.lineno, (x.end_lineno or 0) + 1)}
    fingerprint = _fingerprint(code, skipped)
    others = (x for x in nested_code(compiled) if x.co_firstlineno == code.co_firstlineno)
    if not any(_fingerprint(other, skipped) == fingerprint for other in others):
        raise NoSource("its source has changed since it was loaded")
    return node


@lru_cache(maxsize=16)
def _parsed(text: str) -> tuple[ast.Module, CodeType]:
    tree = ast.parse(text)
    return tree, compile(tree, "", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)


def _defines(node: ast.AST, code: CodeType) -> bool:
    place = code.co_name, code.co_firstlineno
    if isinstance(node, ast.FunctionDef):
        return place == (node.name, min([node.lineno, *(x.lineno for x in node.decorator_list)]))
    if not isinstance(node, ast.Lambda) or place != ("<lambda>", node.lineno):
        return False
    body = node.body  # which tells apart the lambdas of one line
    span = body.lineno, body.end_lineno, body.col_offset, body.end_col_offset
    return span in code.co_positions()


def _fingerprint(code: CodeType, skipped: set[int]) -> list[tuple[int | None, str]]:
    """The variables, constants and operators of each line."""
    found = []
    for step in (x for inner in nested_code(code) for x in dis.get_instructions(inner)):
        line = step.positions.lineno if step.positions else None
        if step.opname.startswith(_COMPARED + _VARIABLES) and line not in skipped:
            items = step.argval if type(step.argval) is tuple else [step.argval]
            found += [
                (line, repr(x)) for x in items if not isinstance(x, CodeType | frozenset | None)
            ]
    return sorted(set(found), key=str)
