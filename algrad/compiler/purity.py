"""Whether a user's operation may be traced once, in place of being called each time."""

from __future__ import annotations

import dis
import inspect
from dataclasses import is_dataclass
from types import CodeType, ModuleType

import numpy as np

from algrad.algebra.operation import Operation, is_builtin

_PURE_BUILTINS = frozenset({"abs", "float", "int", "len", "max", "min", "pow", "range", "sum"})
_PURE_MODULES = frozenset({"math", "numpy", "scipy.special", "algrad.numpy"})


def is_pure(op: Operation) -> bool:
    """Whether tracing `op.evaluate` once is sure to stand for every later call of it."""
    return is_builtin(op) or (is_immutable(op) and only_computes(op))


def is_immutable(op: Operation) -> bool:
    """Whether its parameters can be compiled in. A call of `evaluate` sees any later change."""
    if not is_dataclass(op) or type(op).__hash__ is object.__hash__:
        return not vars(op)
    try:
        hash(op)
    except TypeError:  # it is not frozen, or it holds an array
        return False
    return True


def only_computes(op: Operation) -> bool:
    """Whether a user's `evaluate` plainly does nothing but arithmetic on its arguments.

    It is allowed to print, log, or draw random numbers, and must then run on every call.
    """
    function = op.evaluate
    code, scope = function.__code__, inspect.getclosurevars(function)
    outside = [*scope.globals.values(), *scope.nonlocals.values()]
    members = [getattr(op, name) for name in code.co_names if hasattr(op, name)]
    writes = {"STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF", "IMPORT_NAME"}
    return (
        all(isinstance(x, np.ufunc) or _is_pure_module(x) for x in outside)
        and all(isinstance(x, int | float | str) for x in members)
        and _PURE_BUILTINS.issuperset(scope.builtins)
        and "random" not in code.co_names
        and not (function.__defaults__ or any(isinstance(x, CodeType) for x in code.co_consts))
        and writes.isdisjoint(x.opname for x in dis.get_instructions(code))
    )


def _is_pure_module(x: object) -> bool:
    return isinstance(x, ModuleType) and x.__name__ in _PURE_MODULES
