"""Puts stand-ins into the globals of one module, and takes them out again."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial, partialmethod
from types import CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.call_sites import Role, names_compared
from algrad.frontends.adapt.shadows import Shadow
from algrad.frontends.adapt.stand_ins import stand_in_for, stand_in_to_pass
from algrad.frontends.drop_ins import BUILTIN_NAMES, drop_in_for, original_of
from algrad.introspection import closure_of, outer_frames, package_of
from algrad.numpy.scalar_types import is_scalar_type

Globals = dict[str, Any]


class Namespace:
    """The globals of an adapted module, with the defaults and closures of its functions."""

    def __init__(self, names: Globals) -> None:
        self._names = names
        self._functions: set[FunctionType] = set()
        self._compared: set[str] = set()  # a stand-in would fail the tests of identity of these
        self._shadows: dict[str, Shadow] = {}

    def rebind(self, targets: Iterable[object] = ()) -> None:
        """Bind stand-ins, here and in the functions that the globals and `targets` lead to."""
        names = self._names
        for f in self._new_functions(targets):
            self._compared.update(compared := set(names_compared(f.__code__)))
            _change_locals(f, partial(_local_stand_in, compared))
        for code in _running_code(names):
            self._compared.update(names_compared(code))
        for name, x in list(names.items()):
            if type(name) is str and (y := stand_in_for(x)) is not x:
                if stand_in_to_pass(x) is x or _is_among(self._compared, name, x):
                    self._shadow(name, x, y)
                else:
                    names[name] = y
        for name in BUILTIN_NAMES:
            if name not in names:
                self._shadow(name, x := getattr(builtins, name), drop_in_for(x))

    def restore(self) -> None:
        """Put back the original of every stand-in, also of those that were imported since."""
        names = self._names
        for key in [key for key in list(names) if type(key) is Shadow]:
            del names[key]
        for name, x in list(names.items()):
            if (original := original_of(x)) is not x:
                names[name] = original
        self._new_functions()
        for f in self._functions:
            _change_locals(f, lambda _, x: original_of(x))

    def _new_functions(self, targets: Iterable[object] = ()) -> set[FunctionType]:
        found = set(_functions_in(self._names, [*targets, *list(self._names.values())]))
        new = found - self._functions
        self._functions |= new
        return new

    def _shadow(self, name: str, x: Data, stand_in: Data) -> None:
        if name not in self._shadows or self._shadows[name].original is not x:
            self._shadows[name] = Shadow(name, self._names, x, self._roles(name, x))
            self._shadows[name].bind(stand_in)

    def _roles(self, name: str, x: Data) -> tuple[Role, ...]:
        """The uses of `name` in which it is to mean the stand-in for `x`."""
        if not isinstance(x, type):
            return "called", "dotted"
        # A setting such as `DTYPE = np.float64` is often handed on, and called by another name.
        is_setting = is_scalar_type(x) and getattr(np, name, None) is not x
        if is_setting and not _is_among(self._compared, name, x):
            return "called", "passed"
        return ("called",)


def _is_among(compared: set[str], name: str, x: Data) -> bool:
    """Whether `x` is compared under this name, or as an attribute: `convert is np.asarray`."""
    return name in compared or getattr(x, "__name__", None) in compared


def _local_stand_in(compared: set[str], name: str, x: Data) -> Data:
    y = stand_in_to_pass(x)
    return x if y is x or _is_among(compared, name, x) else y


def _change_locals(f: FunctionType, change: Callable[[str, Data], Data]) -> None:
    """Pass each default argument and closure variable of `f`, with its name, through `change`."""
    if old := f.__defaults__:
        names = f.__code__.co_varnames[: f.__code__.co_argcount][-len(old) :]
        new = tuple(map(change, names, old))
        if len(new) == len(old) and any(x is not y for x, y in zip(old, new)):
            f.__defaults__ = new
    if defaults := f.__kwdefaults__:
        defaults.update({name: change(name, x) for name, x in defaults.items()})
    cells = dict(zip(f.__code__.co_freevars, f.__closure__ or ()))
    for name, x in closure_of(f).items():
        if (y := change(name, x)) is not x:
            cells[name].cell_contents = y


def _running_code(names: Globals) -> Iterator[CodeType]:
    """The module's code on this thread's stack. That of a script holds the functions to come."""
    return (frame.f_code for frame in outer_frames(sys._getframe()) if frame.f_globals is names)


def _is_from_a_sibling_factory(f: FunctionType, names: Globals) -> bool:
    """Whether another module of the package made the closure `f`, which it has no name for."""
    here, there = (package_of(g.get("__name__")) for g in (names, f.__globals__))
    return here == there and "<locals>" in f.__code__.co_qualname


def _functions_in(names: Globals, pending: list[Data]) -> Iterator[FunctionType]:
    """The functions with these globals, found through classes, decorators and closures."""
    seen: dict[int, object] = {}
    while pending:
        x = pending.pop()
        if id(x) in seen:
            continue
        seen[id(x)], kind = x, type(x)  # `isinstance` would wake a lazy proxy
        if kind is FunctionType:
            pending += [*closure_of(x).values(), vars(x).get("__wrapped__")]
            if x.__globals__ is names or _is_from_a_sibling_factory(x, names):
                yield x
        elif issubclass(kind, type):
            pending += list(vars(x).values()) if x.__module__ == names.get("__name__") else []
        elif issubclass(kind, MethodType | staticmethod | classmethod):
            pending.append(x.__func__)
        elif issubclass(kind, property):
            pending += x.fget, x.fset
        elif issubclass(kind, partial | partialmethod | cached_property):
            pending.append(x.func)
        elif callable(x):
            with suppress(AttributeError):
                pending.append(object.__getattribute__(x, "__wrapped__"))
