"""Puts stand-ins into the globals of one module, and takes them out again."""

from __future__ import annotations

import builtins
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial, partialmethod
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

from algrad.algebra.arraytype import Data
from algrad.frontends.adapt.stand_ins import BuiltinKey, stand_in_for, stand_in_to_pass
from algrad.frontends.drop_ins import BUILTIN_NAMES, drop_in_for, original_of
from algrad.numpy.call_sites import names_compared

Globals = dict[str, Any]
Change = Callable[[str, Data], Data]  # from a variable's name and contents to its new contents


class Namespace:
    """The globals of an adapted module, with the defaults and closures of its functions."""

    def __init__(self, names: Globals) -> None:
        self.names = names
        self.compared: set[str] = set()  # a stand-in would fail their tests of identity
        self._functions: dict[FunctionType, None] = {}
        self._keys = [BuiltinKey(name, names) for name in BUILTIN_NAMES]

    def rebind(self, targets: Iterable[object] = ()) -> None:
        """Bind stand-ins, here and in the functions that the globals and `targets` lead to."""
        found = _functions_in(self.names, [*targets, *list(self.names.values())])
        new = [f for f in found if f not in self._functions]
        self._functions.update(dict.fromkeys(new))
        for code in (*(f.__code__ for f in new), *_running_code(self.names)):
            self.compared.update(names_compared(code))
        self._change(
            partial(self._replaced, stand_in_for), partial(self._replaced, stand_in_to_pass)
        )
        for key in self._keys:
            self.names[key] = drop_in_for(getattr(builtins, key.name))

    def restore(self) -> None:
        """Put back the original of every stand-in, also of those that were imported since."""
        for key in self._keys:
            self.names.pop(key, None)
        found = _functions_in(self.names, list(self.names.values()))
        self._functions.update(dict.fromkeys(found))
        self._change(_restored, _restored)

    def _replaced(self, stand_in: Callable[[Data], Data], name: str, x: Data) -> Data:
        if name in self.compared or (y := stand_in(x)) is x:
            return x
        # It may also be compared as an attribute, as in `convert is np.asarray`.
        return x if getattr(x, "__name__", None) in self.compared else y

    def _change(self, of_global: Change, of_local: Change) -> None:
        for name, x in list(self.names.items()):
            if (y := of_global(name, x)) is not x:
                self.names[name] = y
        for f in self._functions:
            _change_defaults(f, of_local)
            for name, cell in zip(f.__code__.co_freevars, f.__closure__ or ()):
                for x in _contents([cell]):
                    if (y := of_local(name, x)) is not x:
                        cell.cell_contents = y


def _restored(name: str, x: Data) -> Data:
    return original_of(x)


def _change_defaults(f: FunctionType, change: Change) -> None:
    if old := f.__defaults__:
        names = f.__code__.co_varnames[: f.__code__.co_argcount][-len(old) :]
        new = tuple(map(change, names, old))
        if len(new) == len(old) and any(x is not y for x, y in zip(old, new)):
            f.__defaults__ = new
    if defaults := f.__kwdefaults__:
        defaults.update({name: change(name, x) for name, x in defaults.items()})


def _contents(cells: Iterable[CellType]) -> Iterator[Data]:
    for cell in cells:
        with suppress(ValueError):  # the variable has no value yet
            yield cell.cell_contents


def _running_code(names: Globals) -> Iterator[CodeType]:
    """The module's code on this thread's stack. That of a script holds the functions to come."""
    frame: Data = sys._getframe()
    while frame:
        if frame.f_globals is names:
            yield frame.f_code
        frame = frame.f_back


def _functions_in(names: Globals, pending: list[Data]) -> Iterator[FunctionType]:
    """The functions with these globals, found through classes, decorators and closures."""
    seen: dict[int, object] = {}
    while pending:
        x = pending.pop()
        if id(x) in seen:
            continue
        seen[id(x)], kind = x, type(x)  # `isinstance` would wake a lazy proxy
        if kind is FunctionType:
            pending += [*_contents(x.__closure__ or ()), vars(x).get("__wrapped__")]
            if x.__globals__ is names:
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
