"""Sorts the functions that interpreted code calls: to be interpreted too, pure, or neither."""

from __future__ import annotations

import sys
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType

import numpy as np

from algrad.algebra.arraytype import Data, shape_of
from algrad.algebra.dispatch import is_value
from algrad.algebra.operation import Operation
from algrad.frontends.loops.items import check_change
from algrad.frontends.loops.regions import NotKept
from algrad.introspection import package_of
from algrad.packages import NOT_INTERPRETED
from algrad.transforms.arguments import Function

_PURE_PACKAGES = frozenset({"algrad", "cmath", "math", "numpy", "scipy"})
_PURE_BUILTINS = {
    *("abs", "all", "any", "bool", "complex", "dict", "divmod", "enumerate"),
    *("float", "frozenset", "getattr", "hasattr", "int", "isinstance", "len", "list"),
    *("max", "min", "pow", "range", "reversed", "round", "slice", "sorted"),
    *("sum", "tuple", "type", "zip"),
}
# Those of NumPy's functions that write to their first argument.
_WRITING = frozenset({"at", "copyto", "fill_diagonal", "place", "put", "put_along_axis", "putmask"})
_FOR_FILES = "load", "save", "genfromtxt", "fromfile", "set"
_CHANGING_METHODS = {
    *("add", "append", "clear", "discard", "dump", "extend", "fill", "insert"),
    *("partition", "pop", "popitem", "put", "remove", "resize", "reverse", "setdefault"),
    *("setflags", "sort", "tofile", "update"),
}
_IMMUTABLE = str, tuple, frozenset, int, float, complex, np.generic, np.dtype, range


def length(x: Data) -> Data:
    """`len`, which may give a named size."""
    return shape_of(x)[0] if is_value(x) and shape_of(x) else len(x)


def python_function(f: Data) -> tuple[FunctionType, tuple[Data, ...], dict[str, Data]] | None:
    """The user's plain function behind a callable, with the arguments that are bound to it."""
    args: tuple[Data, ...] = ()
    options: dict[str, Data] = {}
    while type(f) is not FunctionType:
        if type(f) is partial:
            f, args, options = f.func, f.args + args, f.keywords | options
        elif type(f) is MethodType:
            f, args = f.__func__, (f.__self__, *args)
        elif package_of(_module(type(f))) == "numba":
            f = getattr(f, "py_func", None)
        elif callable(f) and type(type(f).__call__) is FunctionType:
            f, args = type(f).__call__, (f, *args)
        else:
            return None
    name = f.__globals__.get("__name__", "")
    is_in_module = getattr(sys.modules.get(name), "__dict__", None) is f.__globals__
    is_library = is_in_module and package_of(name) in NOT_INTERPRETED
    return None if is_library else (f, args, options)


def in_region(f: Function, drop_in: Function, name: str) -> Function:
    """The `drop_in` of `f`, if that changes nothing which outlives a traced loop or branch."""
    own_name, bound = getattr(f, "__name__", ""), getattr(f, "__self__", None)
    if type(f) in (BuiltinMethodType, MethodType):
        if is_value(bound) or isinstance(bound, _IMMUTABLE):
            return drop_in
        if type(bound) in (list, dict, set, np.ndarray):
            if own_name in _CHANGING_METHODS:
                check_change(bound, name.rpartition(".")[0])
            return _without_output(drop_in, name, False)
    if own_name in _PURE_BUILTINS and getattr(sys.modules["builtins"], own_name) is f:
        return drop_in
    is_record = isinstance(f, type) and (issubclass(f, tuple) or _is_plain_dataclass(f))
    module = _module(f.func if type(f) is partial else f)
    is_pure = package_of(module) in _PURE_PACKAGES and not (
        "random" in module or own_name == "rvs" or own_name.startswith(_FOR_FILES)
    )
    if is_record or is_pure or isinstance(f, Operation):
        return _without_output(drop_in, name, own_name in _WRITING)
    raise NotKept(
        f"{name} would be called only once, while the loop or branch around it is traced",
        "Call it before or after the loop.",
    )


def _without_output(f: Function, name: str, writes_first: bool) -> Function:
    def call(*args: Data, **options: Data) -> Data:
        outputs = [*args[:writes_first], *args[getattr(f, "nin", len(args)) :], options.get("out")]
        for x in outputs:
            if x is not None:
                check_change(x, f"the output of {name}")
        return f(*args, **options)

    return call


def _is_plain_dataclass(kind: type) -> bool:
    return hasattr(kind, "__dataclass_fields__") and not hasattr(kind, "__post_init__")


def _module(f: object) -> str:
    """Where the code of a callable is. A wrapper's own `__module__` is that of what it wraps."""
    if type(f) is FunctionType:
        return str(f.__globals__.get("__name__", ""))
    owner = getattr(f, "__self__", f) if type(f) in (BuiltinMethodType, MethodType) else f
    if isinstance(owner, ModuleType):
        return owner.__name__
    return str(owner.__module__ if isinstance(owner, type) else type(owner).__module__)
