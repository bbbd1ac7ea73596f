"""A function as a tree of statements, each with its compiled expressions and its live variables."""

from __future__ import annotations

import ast
import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType, FunctionType
from typing import NamedTuple, TypeAlias

from algrad.errors import Location
from algrad.frontends.loops.expressions import Rewriter
from algrad.frontends.loops.source import NotInterpretable, definition_of
from algrad.introspection import names_in

Names: TypeAlias = frozenset[str]
NONE, CONTINUE, BREAK, RETURN = range(4)  # the jumps
ITEM = "<item>"  # the variable through which the targets of a `for` or `with` are assigned

_JUMPS: dict[type, int] = {ast.Continue: CONTINUE, ast.Break: BREAK, ast.Return: RETURN}
_SCOPES = ast.FunctionDef, ast.Lambda, ast.ClassDef, ast.AsyncFunctionDef
_NEED_A_REAL_FRAME = frozenset({"eval", "exec", "globals", "locals", "super", "vars"})


class Snippet(NamedTuple):
    """A statement or expression that Python runs, and the variables that it reads."""

    code: CodeType
    reads: Names


@dataclass(eq=False)
class Statement:
    """`kind` names the interpreter's method. `code` is its test, iterable or value, or all."""

    kind: str
    location: Location
    code: Snippet | None = None
    target: Snippet | None = None
    sets: Names = frozenset()  # the variables that it, or its `target`, is certain to assign
    assigned: Names = frozenset()  # all that it may assign
    jumps: frozenset[int] = frozenset()  # those by which it may be left
    body: list[Statement] = field(default_factory=list)
    orelse: list[Statement] = field(default_factory=list)
    holds_loop: bool = False
    # The variables that may be read later: after it, by any way out; after its block; and at the
    # start of each pass.
    live: Names = frozenset()
    live_after_block: Names = frozenset()
    live_at_head: Names = frozenset()


class Parsed(NamedTuple):
    body: list[Statement]
    local_names: Names
    other_names: Names  # every other name that it mentions
    changed_in_place: Names


def parse(f: FunctionType) -> Parsed:
    """Raises `NotInterpretable` if only Python can run the function."""
    found = _parsed(_SameCode(f))
    if isinstance(found, NotInterpretable):
        raise type(found)(*found.args)
    return found


class _SameCode:
    """A key for the cache, which finds the source through `f` and then lets go of it."""

    def __init__(self, f: FunctionType) -> None:
        self.f: FunctionType | None = f
        self.code = f.__code__

    def __hash__(self) -> int:
        return id(self.code)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _SameCode) and other.code is self.code


@lru_cache(maxsize=512)
def _parsed(key: _SameCode) -> Parsed | NotInterpretable:
    f, key.f, code = key.f, None, key.code
    assert f is not None
    try:
        node = copy.deepcopy(definition_of(f))
        _check(node)
        is_lambda = isinstance(node.body, ast.expr)
        body = [ast.copy_location(ast.Return(node.body), node)] if is_lambda else node.body  # type: ignore[arg-type]
        local_names = frozenset(code.co_varnames + code.co_cellvars)
        changed = frozenset(_changed_in_place(node))
        # A nested function may read a variable at any later time.
        scopes = [x for step in body for x in ast.walk(step) if isinstance(x, _SCOPES)]  # type: ignore[union-attr]
        captured = frozenset().union(*(_names(x, ast.Load) for x in scopes))
        statements = _Compiler(code).block(body)  # type: ignore[arg-type]
    except NotInterpretable as refusal:
        return refusal.with_traceback(None)
    _mark_live(statements, captured, {RETURN: captured}, captured)
    names = set(names_in(code))
    return Parsed(statements, local_names, frozenset(names - local_names), changed)


def _check(function: ast.AST) -> None:
    for node in ast.walk(function):
        if isinstance(node, ast.Global | ast.Nonlocal):
            raise NotInterpretable(f"it declares {node.names[0]} {type(node).__name__.lower()}")
        name = getattr(node, "id", None) or getattr(node, "attr", "")
        is_mangled = name.startswith("__") and not name.endswith("__")
        if is_mangled or (isinstance(node, ast.Name) and name in _NEED_A_REAL_FRAME):
            raise NotInterpretable(f"it uses {name}")
    if any(isinstance(x, ast.Yield | ast.YieldFrom) for x in _own_nodes(function)):
        raise NotInterpretable("it is a generator")


def _own_nodes(node: ast.AST) -> Iterator[ast.AST]:
    """What is inside `node`, but not inside a nested function."""
    for child in ast.iter_child_nodes(node):
        yield child
        if not isinstance(child, _SCOPES):
            yield from _own_nodes(child)


def _names(node: ast.AST, *contexts: type) -> Names:
    found = (x for x in ast.walk(node) if isinstance(x, ast.Name) and isinstance(x.ctx, contexts))
    return frozenset(x.id for x in found)


def _changed_in_place(function: ast.AST) -> Iterator[str]:
    for node in ast.walk(function):
        is_store = isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store)
        if is_store or isinstance(node, ast.AugAssign):
            base = getattr(node, "target", node)
            while isinstance(base, ast.Subscript):
                base = base.value
            if isinstance(base, ast.Name):
                yield base.id


def _jumps(node: ast.AST) -> frozenset[int]:
    """The jumps by which a statement may be left."""
    if type(node) in _JUMPS:
        return frozenset({_JUMPS[type(node)]})
    inner = [] if isinstance(node, _SCOPES) else list(ast.iter_child_nodes(node))
    found = frozenset().union(*map(_jumps, inner))
    if isinstance(node, ast.For | ast.While):
        return found & {RETURN} | frozenset().union(*map(_jumps, node.orelse))
    return found


def _always_leaves(block: list[ast.stmt]) -> bool:
    last = block[-1] if block else None
    if isinstance(last, ast.If):
        return _always_leaves(last.body) and _always_leaves(last.orelse)
    return type(last) in _JUMPS


class _Compiler:
    def __init__(self, code: CodeType) -> None:
        self._code, self._rewriter = code, Rewriter()

    def block(self, nodes: list[ast.stmt]) -> list[Statement]:
        for i, node in enumerate(nodes[:-1]):
            # What follows `if ...: continue` is its `else`, which saves a second branch.
            if isinstance(node, ast.If) and _always_leaves(node.body) and i + 1 < len(nodes):
                node.orelse, nodes = node.orelse + nodes[i + 1 :], nodes[: i + 1]
                break
        return list(map(self._statement, nodes))

    def _statement(self, node: ast.stmt) -> Statement:
        at, rewriter = Location(self._code, node.lineno, 0), self._rewriter
        defined = {x.name for x in ast.walk(node) if isinstance(x, ast.FunctionDef | ast.ClassDef)}
        step = Statement(type(node).__name__.lower(), at, jumps=_jumps(node))
        step.assigned = _names(node, ast.Store, ast.Del) | defined
        if isinstance(node, ast.If | ast.While | ast.For):
            step.holds_loop = any(isinstance(x, ast.For | ast.While) for x in _own_nodes(node))
            step.body, step.orelse = self.block(node.body), self.block(node.orelse)
        if isinstance(node, ast.If | ast.While):
            is_endless = step.kind == "while" and getattr(node.test, "value", None) in (True, 1)
            step.code = None if is_endless else self._expression(rewriter.test(node.test))
        elif isinstance(node, ast.For):
            step.code = self._expression(rewriter.iterable(node.iter))
            self._set_target(step, node.target)
        elif isinstance(node, ast.With):
            first, *others = node.items
            inner = ast.copy_location(ast.With(others, node.body), node)
            step.code = self._expression(rewriter.visit(first.context_expr))
            step.body = self.block([inner] if others else node.body)
            if first.optional_vars:
                self._set_target(step, first.optional_vars)
        elif isinstance(node, ast.Assert):
            return self._statement(_as_if(node))
        elif isinstance(node, ast.Return):
            step.code = self._expression(rewriter.visit(node.value)) if node.value else None
        elif isinstance(node, ast.Raise):
            step.code = self._compiled(ast.Module([node], []), "exec")
        elif type(node) not in _JUMPS:
            if step.jumps:
                raise NotInterpretable(f"it jumps out of a {step.kind} statement")
            step.kind, step.code = "simple", self._simple(node)
            is_assignment = isinstance(node, ast.Assign) or (
                isinstance(node, ast.AnnAssign) and node.value
            )
            targets = getattr(node, "targets", None) or [getattr(node, "target", node)]
            step.sets = _all_stored(targets) if is_assignment else frozenset()
        return step

    def _set_target(self, step: Statement, target: ast.expr) -> None:
        assignment = ast.Assign([target], ast.Name(ITEM, ast.Load()))
        step.sets, step.target = (
            _all_stored([target]),
            self._simple(ast.copy_location(assignment, target)),
        )

    def _simple(self, node: ast.stmt) -> Snippet:
        deleted = _names(node, ast.Del)
        code, reads = self._compiled(ast.Module([self._rewriter.visit(node)], []), "exec")
        return Snippet(code, reads | deleted)

    def _expression(self, node: ast.expr) -> Snippet:
        return self._compiled(ast.Expression(node), "eval")

    def _compiled(self, tree: ast.Module | ast.Expression, mode: str) -> Snippet:
        code = compile(
            ast.fix_missing_locations(tree), self._code.co_filename, mode, dont_inherit=True
        )
        named = code.replace(co_name=self._code.co_name, co_qualname=self._code.co_qualname)
        return Snippet(named, _names(tree, ast.Load))


def _all_stored(targets: Iterable[ast.AST]) -> Names:
    return frozenset().union(*(_names(target, ast.Store) for target in targets))


def _as_if(node: ast.Assert) -> ast.stmt:
    error = ast.Call(ast.Name("AssertionError", ast.Load()), [node.msg] if node.msg else [], [])
    failure = ast.copy_location(ast.Raise(error), node)
    test = node.test if __debug__ else ast.Constant(True)
    return ast.fix_missing_locations(ast.copy_location(ast.If(test, [], [failure]), node))


def _mark_live(
    block: list[Statement], after: Names, targets: dict[int, Names], always: Names
) -> Names:
    """Liveness analysis: what is live before. `targets` has what is live where each jump lands."""
    leaving = after.union(*(targets[jump] for step in block for jump in step.jumps))
    for step in reversed(block):
        step.live = after.union(*(targets[jump] for jump in step.jumps))
        step.live_after_block = leaving
        reads = always | (step.code.reads if step.code else frozenset())
        set_up = step.target.reads if step.target else frozenset()
        if step.kind in ("for", "while"):
            head = _mark_live(step.orelse, after, targets, always) | (
                reads if step.kind == "while" else always
            )
            while True:
                inner = targets | {BREAK: after, CONTINUE: head}
                first = (_mark_live(step.body, head, inner, always) - step.sets) | set_up
                if first <= head:
                    break
                head |= first
            step.live_at_head, after = head | after, head | reads
        elif step.kind in ("if", "with"):
            sides = [step.body, step.orelse] if step.kind == "if" else [step.body]
            inside = frozenset().union(
                *(_mark_live(side, after, targets, always) for side in sides)
            )
            after = (inside - step.sets) | reads | set_up
        elif step.kind == "simple":
            after = (after - step.sets) | reads
        else:
            after = reads.union(*(targets[jump] for jump in step.jumps))
    return after
