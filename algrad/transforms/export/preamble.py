"""The top of an exported module: imports, helpers, and copies of operations' `evaluate`."""

from __future__ import annotations

import ast
import inspect
import re
import sys
import textwrap
from types import FunctionType, ModuleType

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.operation import Args, Operation
from algrad.errors import AlgradError, UnsupportedError
from algrad.transforms.export.expressions import HELPERS
from algrad.transforms.export.literals import literal

_SUPER, _INFERRED = "_super", "inferred"

# Plain NumPy replacements for the functions of algrad's type system that an `evaluate` may call.
_STAND_INS = {
    "dtype_of": "dtype_of = np.result_type",
    "shape_of": "shape_of = np.shape",
    "lapack_dtype": "def lapack_dtype(*xs):\n    return np.result_type(*xs, 1.0)",
    "smaller": "smaller = min",
    "WEAK_TYPES": "WEAK_TYPES = bool, int, float, complex",
}


class Preamble:
    """The imports and definitions that the exported function needs."""

    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}
        self._imports = {"import numpy as np"}
        self._copied: dict[str, object] = {}

    def text(self, function: str) -> str:
        imports = sorted(self._imports, key=lambda line: ("numpy" in line or "scipy" in line, line))
        return "\n\n\n".join(["\n".join(imports), *self.definitions.values(), function]) + "\n"

    def provide(self, code: str) -> None:
        """Add the helpers and imports that the expression `code` calls."""
        for kind, source in HELPERS.items():
            if code.startswith(f"{kind.name}("):
                self.definitions[kind.name] = source.strip()
                self._imports |= {"import math"} if "math." in source else set()
        self._imports |= {f"import {name}" for name in re.findall(r"^scipy\.\w+", code)}

    def instance(self, op: Operation, results: Args = ()) -> str:
        """Source that builds `op`, from a copy of its class with only what `evaluate` needs."""
        kind = type(op)
        if self._is_new(kind.__name__, kind):
            members: dict[str, str] = {}
            self._member(op, "evaluate", members)
            body = textwrap.indent("\n\n".join(filter(None, members.values())), "    ")
            self.definitions[kind.__name__] = f"class {kind.__name__}(SimpleNamespace):\n{body}"
            self._imports.add("from types import SimpleNamespace")
        used = self.definitions[kind.__name__]
        parameters = [f"{k}={literal(v)}" for k, v in vars(op).items() if f"self.{k}" in used]
        if f"self.{_INFERRED}" in used:
            types = [
                f"SimpleNamespace(shape={literal(x.shape)}, dtype={literal(x.dtype)})"
                for x in results
            ]
            parameters.append(f"{_INFERRED}=({', '.join(types)})")
        return f"{kind.__name__}({', '.join(parameters)})"

    def _is_new(self, name: str, thing: object) -> bool:
        if name in self._copied and self._copied[name] is not thing:
            raise _refusal(name, "two different things have that name")
        is_new, self._copied[name] = name not in self._copied, thing
        return is_new

    def _member(self, op: Operation, name: str, members: dict[str, str]) -> None:
        """Copy an attribute of the class. Each `_super` after its name is a call of `super()`."""
        if name in members or name in vars(op) or name == _INFERRED:
            return
        members[name] = ""
        own, *supers = name.split(_SUPER)
        member = [vars(kind)[own] for kind in type(op).__mro__ if own in vars(kind)][len(supers)]
        function = getattr(member, "fget", None) or getattr(member, "__func__", member)
        if not isinstance(function, FunctionType):
            members[name] = f"{name} = {literal(member)}"
            return
        tree = self._function(function, name)
        for node in ast.walk(tree):
            if isinstance(node, ast.Attribute) and ast.unparse(node.value) == "self":
                self._member(op, node.attr, members)
        members[name] = ast.unparse(tree)

    def _function(self, function: FunctionType, name: str) -> ast.AST:
        """A function's definition, under the given name. What it refers to is copied too."""
        try:
            tree = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
        except OSError:
            raise _refusal(function.__qualname__, "its source is not available") from None
        if not isinstance(tree, ast.FunctionDef):
            raise _refusal(function.__qualname__, "it is a lambda")
        scope = function.__globals__ | dict(inspect.getclosurevars(function).nonlocals)
        tree.name = name
        nodes = list(ast.walk(_Standalone(scope, name).visit(tree)))
        bound = {n.arg for n in nodes if isinstance(n, ast.arg)}
        bound |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        for node in nodes:
            if isinstance(node, ast.Name) and node.id in scope and node.id not in bound:
                self._global(node.id, scope[node.id], function.__module__)
        return tree

    def _global(self, name: str, value: Data, caller: str) -> None:
        """Define or import a global name that a copied function of the module `caller` uses."""
        if (name == "np" and value is np) or not self._is_new(name, value):
            return
        home, own_name = getattr(value, "__module__", None) or "", getattr(value, "__name__", "")
        is_ours = home.startswith("algrad.")
        if isinstance(value, ModuleType):
            self._imports.add(f"import {own_name}" + f" as {name}" * (name != own_name))
        elif name in _STAND_INS and (is_ours or isinstance(value, dict)):
            self.definitions[name] = _STAND_INS[name]
        elif isinstance(value, type) and issubclass(value, AlgradError):
            self.definitions[name] = f"{name} = ValueError"
        elif isinstance(value, Operation):
            self.definitions[name] = f"{name} = {self.instance(value)}"
        elif callable(value) and (is_ours or home == caller):
            if not isinstance(function := inspect.unwrap(value), FunctionType):
                raise _refusal(name, "it is not a function")
            self.definitions[name] = ast.unparse(self._function(function, name))
        elif getattr(sys.modules.get(home), own_name, None) is value and own_name:
            self._imports.add(f"from {home} import {own_name}" + f" as {name}" * (name != own_name))
        else:
            self.definitions[name] = f"{name} = {literal(value)}"


class _Standalone(ast.NodeTransformer):
    """Takes out what would need algrad: annotations, its modules, `super()` and the type rule."""

    def __init__(self, scope: dict[str, Data], name: str) -> None:
        self._scope, self._name = scope, name

    def visit_arg(self, node: ast.arg) -> ast.AST:
        return ast.arg(node.arg)

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        node.returns = None
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST | None:
        return node.value and ast.Assign([node.target], self.visit(node.value), lineno=0)

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        """Drop checks of shapes, which passed when the program was traced."""
        is_check = ast.unparse(node).startswith(("self.infer(", "check_alike("))
        return ast.Pass() if is_check else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        is_rule = ast.unparse(node.func) == "self.infer"
        return _attribute("self", _INFERRED) if is_rule else self.generic_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        owner = ast.unparse(node.value)
        if owner == "super()":
            if node.attr != self._name.partition(_SUPER)[0]:
                raise _refusal(self._name, "it calls another method of super()")
            return _attribute("self", self._name + _SUPER)
        module = self._scope.get(owner)
        if not (isinstance(module, ModuleType) and module.__name__.startswith("algrad")):
            return self.generic_visit(node)
        if module.__name__ == "algrad.numpy":
            self._scope["np"] = np
            return _attribute("np", node.attr)
        self._scope[node.attr] = getattr(module, node.attr)
        return ast.Name(node.attr, ast.Load())


def _attribute(owner: str, name: str) -> ast.AST:
    return ast.Attribute(ast.Name(owner, ast.Load()), name, ast.Load())


def _refusal(what: str, why: str) -> UnsupportedError:
    return UnsupportedError(
        f"to_source cannot copy {what}, since {why}",
        "Give the operation the method expand, which writes it in terms of others.",
    )
