"""From an argument of `adapt` to the module that it stands for."""

from __future__ import annotations

import importlib
import inspect
import sys
from functools import partial
from importlib.machinery import BuiltinImporter, ExtensionFileLoader
from types import FunctionType, ModuleType

from algrad.algebra.arraytype import Data
from algrad.errors import ArgumentError, UnsupportedError, UsageError
from algrad.frontends.adapt.namespace import Globals
from algrad.frontends.drop_ins import ROOTS, original_of
from algrad.introspection import package_of

OPAQUE = (
    "Give it a derivative with ag.custom_jvp or as an ag.Operation. If it needs none, pass it "
    "ag.stop_gradient(x)."
)


def globals_of(target: Data) -> Globals:
    """The globals of the module that `target` is, names, or was defined in."""
    x = original_of(importlib.import_module(target) if isinstance(target, str) else target)
    if (found := module_globals(x)) is not None:
        name, names = found.get("__name__", ""), found
    elif callable(x):
        name, names = _definition(x)
    else:
        raise UsageError(
            f"adapt takes modules, functions and classes, and not this {type(x).__name__}",
            "For an object, pass its class.",
        )
    root = package_of(names.get("__name__", ""))
    if root in ROOTS or root == "algrad":
        raise ArgumentError(
            f"adapt never changes {root} itself, as it would have to for {name}",
            "Adapt the code that calls it.",
        )
    if not names or is_compiled(names):
        raise UnsupportedError(
            f"{name} is compiled code, such as C, which cannot be adapted", OPAQUE
        )
    return names


def module_globals(x: object) -> Globals | None:
    """The globals of a module, or of the one that a wrapper has replaced in `sys.modules`."""
    try:
        own: Globals = object.__getattribute__(x, "__dict__")  # `vars` would load a lazy module
    except AttributeError:
        return None
    if issubclass(type(x), ModuleType):
        return own
    inner = [y for y in list(own.values()) if type(y) is ModuleType]
    return next((vars(y) for y in inner if sys.modules.get(y.__name__) is x), None)


def is_compiled(names: Globals) -> bool:
    """Whether these are the globals of an extension module, or of one built into Python."""
    loader = names.get("__loader__")
    is_builtin = loader is BuiltinImporter and names.get("__name__") != "__main__"
    return is_builtin or isinstance(loader, ExtensionFileLoader)


def _definition(x: Data) -> tuple[str, Globals]:
    """The full name of a function, class or callable object, and the globals around it."""
    while not isinstance(x, type):
        inner: Data = x.func if isinstance(x, partial) else getattr(x, "__func__", x)
        if (inner := inspect.unwrap(inner)) is x:
            break
        x = inner
    if not hasattr(x, "__name__"):
        x = type(x)
    module = getattr(x, "__module__", None) or ""
    name = f"{module}.{getattr(x, '__qualname__', x.__name__)}".lstrip(".")
    if isinstance(x, FunctionType):
        return name, x.__globals__
    if isinstance(x, type) and module in sys.modules:
        # A class may claim the package that exports it. Its methods know where it was written.
        methods = [f for f in vars(x).values() if isinstance(f, FunctionType)]
        own = (f.__globals__ for f in methods if f.__qualname__.startswith(f"{x.__qualname__}."))
        return name, next(
            (g for g in own if g.get("__name__", "").startswith(module)), vars(sys.modules[module])
        )
    return name, {"__name__": module} if package_of(module) in ROOTS else {}
