"""Rewrites the operators that a value cannot overload, and calls, as calls of the interpreter."""

from __future__ import annotations

import ast
from functools import reduce
from itertools import count

FRAME = "<frame>"  # the variable that holds the interpreter's frame. No user's name can equal it.


def _hook(name: str, like: ast.AST, *args: ast.expr) -> ast.expr:
    method = ast.Attribute(ast.Name(FRAME, ast.Load()), name, ast.Load())
    return ast.copy_location(ast.Call(method, list(args), []), like)


def _lazy(body: ast.expr, *parameters: str) -> ast.expr:
    return ast.Lambda(
        ast.arguments([], list(map(ast.arg, parameters)), None, [], [], None, []), body
    )


def _text(node: ast.expr) -> ast.expr:
    return ast.Constant(ast.unparse(node))


def _has(node: ast.AST, *kinds: type) -> bool:
    return any(isinstance(x, kinds) for x in ast.walk(node))


class Rewriter(ast.NodeTransformer):
    """Nested functions are left as they are, since they are interpreted when they are called."""

    def __init__(self) -> None:
        self._serials = count()

    def visit_FunctionDef(self, node: ast.AST) -> ast.AST:
        return node

    visit_Lambda = visit_ClassDef = visit_FunctionDef

    def test(self, node: ast.expr) -> ast.expr:
        """An expression of which only the truth matters."""
        if isinstance(node, ast.BoolOp) and not _has(node, ast.NamedExpr):
            return self._joined(node, list(map(self.test, node.values)))
        return _hook("truth", node, self.visit(node))

    def iterable(self, node: ast.expr) -> ast.expr:
        """The header of a `for`, in which `range`, `zip` and the like take values."""
        if not isinstance(node, ast.Call):
            return self.visit(node)  # type: ignore[no-any-return]
        callee = _hook("iterable", node.func, self.visit(node.func), _text(node.func))
        call = ast.Call(
            callee, list(map(self.iterable, node.args)), list(map(self.visit, node.keywords))
        )
        return ast.copy_location(call, node)

    def _joined(self, node: ast.BoolOp, values: list[ast.expr]) -> ast.expr:
        name = "both" if isinstance(node.op, ast.And) else "either"
        return reduce(lambda rest, first: _hook(name, node, first, _lazy(rest)), values[::-1])

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        if _has(node, ast.NamedExpr):  # inside a lambda, `:=` would set a variable of its own
            return self.generic_visit(node)
        return self._joined(node, list(map(self.visit, node.values)))

    def visit_IfExp(self, node: ast.IfExp) -> ast.AST:
        if _has(node, ast.NamedExpr):
            return self.generic_visit(node)
        sides = (_lazy(self.visit(side)) for side in (node.body, node.orelse))
        return _hook("choose", node, self.test(node.test), *sides)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        if isinstance(node.op, ast.Not):
            return _hook("negate", node, self.test(node.operand))
        return self.generic_visit(node)

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        """`a < b < c` is `(lambda p, q: p < q and q < c)(a, b)`, which evaluates `b` once."""
        if len(node.ops) == 1 or _has(node, ast.NamedExpr):
            return self.generic_visit(node)
        names = [f"<operand {next(self._serials)}>" for _ in range(2)]
        p, q = (ast.Name(name, ast.Load()) for name in names)
        first = ast.Compare(p, node.ops[:1], [q])
        rest = ast.Compare(q, node.ops[1:], node.comparators[1:])
        parts: list[ast.expr] = [ast.copy_location(x, node) for x in (first, rest)]
        both = self.visit(ast.copy_location(ast.BoolOp(ast.And(), parts), node))
        operands = [self.visit(node.left), self.visit(node.comparators[0])]
        return ast.copy_location(ast.Call(_lazy(both, *names), operands, []), node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = _text(node.func)
        self.generic_visit(node)
        node.func = _hook("callee", node.func, node.func, name)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        name = _text(node.value)
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):  # checked first, since `+=` acts before it stores
            node.value = _hook("changed", node.value, node.value, name)
        node.value = _hook("items", node.value, node.value, name)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        name = _text(node)
        self.generic_visit(node)
        if not isinstance(node.ctx, ast.Load):
            node.value = _hook("changed", node.value, node.value, name)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        if isinstance(node.target, ast.Name):  # `+=` changes a list or an ndarray in place
            target = ast.Name(node.target.id, ast.Load())
            node.value = _hook("augmenting", node.value, target, _text(target), node.value)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        """The annotation of a local variable is never evaluated."""
        plain = ast.Assign([node.target], node.value) if node.value else ast.Pass()
        return self.generic_visit(ast.copy_location(plain, node))

    def visit_List(self, node: ast.expr) -> ast.AST:
        self.generic_visit(node)
        is_made = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        return _hook("fresh", node, node) if is_made else node

    visit_ListComp = visit_Dict = visit_DictComp = visit_List

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        makes_list = isinstance(node.left, ast.List)  # as in [0.0] * 3
        return self.visit_List(node) if makes_list else self.generic_visit(node)

    def visit_match_case(self, node: ast.match_case) -> ast.AST:
        pattern, node.pattern = node.pattern, ast.MatchAs()
        self.generic_visit(node)
        node.pattern = pattern
        return node
