"""What stands above the exported function: imports, helpers, and copies of evaluations."""

from __future__ import annotations

import ast
import inspect
import re
import textwrap
from collections.abc import Callable
from types import FunctionType, ModuleType

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.errors import UnsupportedError
from algrad.algebra.operation import Operation
from algrad.transforms.export.expressions import HELPERS
from algrad.transforms.export.literals import literal

# algrad's own notions of type, as far as they matter on ndarrays.
_STAND_INS = {
    "dtype_of": "dtype_of = np.result_type",
    "result_dtype": "result_dtype = np.result_type",
    "shape_of": "shape_of = np.shape",
    "lapack_dtype": "def lapack_dtype(*xs):\n    return np.result_type(*xs, 1.0)",
    "WEAK_TYPES": "WEAK_TYPES = bool, int, float, complex",
}


class Module:
    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}
        self._imports = {"import numpy as np"}
        self._copied: dict[str, object] = {}

    def text(self, function: str) -> str:
        imports = sorted(self._imports, key=lambda line: ("numpy" in line or "scipy" in line, line))
        return "\n\n\n".join(["\n".join(imports), *self.definitions.values(), function]) + "\n"

    def provide(self, code: str) -> None:
        """Add the helpers and imports that a built-in operation's expression calls."""
        for name in re.findall(r"^(\w+)\(", code):
            if name in HELPERS:
                self.definitions[name] = HELPERS[name].strip()
                self._imports |= {"import math"} if "math." in HELPERS[name] else set()
        self._imports |= {f"import {name}" for name in re.findall(r"^scipy\.\w+", code)}

    def instance(self, op: Operation) -> str:
        """An object like `op`, of a copy of its class that has only what `evaluate` needs."""
        kind = type(op)
        if self._is_new(kind.__name__, kind):
            members: dict[str, str] = {}
            self._member(op, "evaluate", members)
            body = textwrap.indent("\n\n".join(filter(None, members.values())), "    ")
            self.definitions[kind.__name__] = f"class {kind.__name__}(SimpleNamespace):\n{body}"
            self._imports.add("from types import SimpleNamespace")
        used = self.definitions[kind.__name__]
        parameters = [f"{k}={literal(v)}" for k, v in vars(op).items() if f"self.{k}" in used]
        return f"{kind.__name__}({', '.join(parameters)})"

    def _is_new(self, name: str, thing: object) -> bool:
        if name in self._copied and self._copied[name] is not thing:
            raise _refusal(name, "two different things have that name")
        is_new, self._copied[name] = name not in self._copied, thing
        return is_new

    def _member(self, op: Operation, name: str, members: dict[str, str]) -> None:
        if name in members or name in vars(op):
            return
        members[name] = ""
        member = inspect.getattr_static(op, name)
        function = (
            member.fget if isinstance(member, property) else getattr(member, "__func__", member)
        )
        if isinstance(function, FunctionType):
            members[name] = self._function(function, lambda other: self._member(op, other, members))
        else:
            members[name] = f"{name} = {literal(member)}"

    def _function(self, function: FunctionType, on_member: Callable[[str], None] | None) -> str:
        """A function's source without annotations; what it refers to is copied too."""
        try:
            tree = ast.parse(textwrap.dedent(inspect.getsource(function)))
        except OSError:
            raise _refusal(function.__qualname__, "its source is not available") from None
        if not isinstance(tree.body[0], ast.FunctionDef) or "super" in function.__code__.co_names:
            raise _refusal(function.__qualname__, "it is a lambda, or it calls super()")
        scope = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
        tree = _Plain(scope).visit(tree)
        nodes = list(ast.walk(tree))
        bound = {n.arg for n in nodes if isinstance(n, ast.arg)}
        bound |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        for node in nodes:
            if isinstance(node, ast.Name) and node.id in scope and node.id not in bound:
                self._global(node.id, scope[node.id])
            elif (
                on_member and isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self"
            ):
                on_member(node.attr)
        return ast.unparse(tree)

    def _global(self, name: str, value: Data) -> None:
        if (name == "np" and value is np) or not self._is_new(name, value):
            return
        home = getattr(value, "__module__", None) or ""
        if isinstance(value, ModuleType):
            self._imports.add(f"import {value.__name__} as {name}".replace(f" {name} as", ""))
        elif name in _STAND_INS and (home.startswith("algrad.") or isinstance(value, dict)):
            self.definitions[name] = _STAND_INS[name]
        elif isinstance(value, Operation):
            self.definitions[name] = f"{name} = {self.instance(value)}"
        elif getattr(np, getattr(value, "__name__", "?"), None) is value:
            self.definitions[name] = f"{name} = np.{value.__name__}"
        elif isinstance(value, FunctionType) and value.__name__ == name:
            self.definitions[name] = self._function(value, None)
        else:
            self.definitions[name] = f"{name} = {literal(value)}"


class _Plain(ast.NodeTransformer):
    """Drops annotations, and turns `module.f` into `f` for algrad's own modules."""

    def __init__(self, scope: dict[str, Data]) -> None:
        self._scope = scope

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        return node.value and ast.Assign([node.target], self.visit(node.value), lineno=0)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        module = self._scope.get(ast.unparse(node.value))
        if not (isinstance(module, ModuleType) and module.__name__.startswith("algrad")):
            return self.generic_visit(node)
        if module.__name__ == "algrad.numpy":
            self._scope["np"] = np
            return ast.Attribute(ast.Name("np", ast.Load()), node.attr, node.ctx)
        self._scope[node.attr] = getattr(module, node.attr)
        return ast.Name(node.attr, ast.Load())


def _refusal(what: str, why: str) -> UnsupportedError:
    return UnsupportedError(
        f"to_source cannot copy {what}, since {why}",
        "Give the operation the method expand, which writes it in terms of others.",
    )
