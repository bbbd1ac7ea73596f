"""Finds the state of a model: what it and its arguments hold, and what its code captures."""

from __future__ import annotations

import dis
import site
import sys
import sysconfig
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from enum import Enum, auto
from functools import cached_property, lru_cache
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import NamedTuple

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.introspection import is_derived_from, names_in, nested_code, package_of
from algrad.packages import STANDARD
from algrad.transforms.holders import children, is_ordinary
from algrad.transforms.wrappers import Wrapper

MISSING = object()
_ATOMS = frozenset({int, float, complex, bool, str, bytes, type(None), np.float64, np.int64})
# A library's object that holds one of these stands for something outside, and is left alone.
_RESOURCES = {"_io", "_thread", "io", "multiprocessing", "queue", "socket", "sqlite3", "threading"}
_FRAMEWORKS = {"jax", "jaxlib", "torch"}  # whose objects their own frontends look after
_INSTALLED = (sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages())


class Reach(Enum):
    """How the model gets to something."""

    OWNED = auto()  # through attributes and items, from itself or from an argument
    CAPTURED = auto()  # through a closure, a global or a class
    WRAPPED = auto()  # through a transform, which calls the original and no copy
    CODE = auto()  # through a tree or a library, so that only functions and classes matter


class Binding(NamedTuple):
    """A variable that code reads: a global, a cell, or an attribute of a class or function."""

    holder: Data
    name: str

    def get(self) -> Data:
        if isinstance(self.holder, dict | type):
            names = self.holder if isinstance(self.holder, dict) else vars(self.holder)
            return names.get(self.name, MISSING)
        with suppress(ValueError):  # an empty cell
            return getattr(self.holder, self.name)
        return MISSING

    def set(self, x: Data) -> None:
        if not isinstance(self.holder, dict):
            delattr(self.holder, self.name) if x is MISSING else setattr(*self, x)
        elif x is MISSING:
            del self.holder[self.name]
        else:
            self.holder[self.name] = x


class Holdings:
    """One look at all that `f` can reach. `leaves` are those of `f` and its arguments, as trees."""

    def __init__(self, f: Data, leaves: Iterable[Data]) -> None:
        self.found: dict[Reach, dict[int, Data]] = {reach: {} for reach in Reach}
        self.bindings: dict[tuple[int, str], Binding] = {}
        self.assigned: set[tuple[int, str]] = set()  # the bindings that the code may change
        self.classes: list[type] = []
        self.caches: list[Data] = []  # of `functools`
        self.held_by_objects: set[int] = set()
        self._home = getattr(f, "__module__", None)
        self._pending: deque[tuple[Data, Reach]] = deque((x, Reach.OWNED) for x in leaves)
        self._pending.append((f, Reach.CODE))
        while self._pending:
            self._visit(*self._pending.popleft())

    def _visit(self, x: Data, reach: Reach) -> None:
        kind = type(x)
        is_code = kind is FunctionType or issubclass(kind, type)
        reach = Reach.CODE if is_code else reach
        if reach is Reach.CODE and kind is MethodType and id(x) not in self.found[Reach.OWNED]:
            reach = Reach.WRAPPED  # a layer keeps it as a setting, and not as a leaf
        if kind in _ATOMS or id(x) in self.found[reach]:
            return
        if reach is Reach.CAPTURED and id(x) in self.found[Reach.OWNED]:
            return
        self.found[reach][id(x)] = x
        if is_code:
            return self._visit_function(x) if kind is FunctionType else self._visit_class(x)
        if issubclass(kind, staticmethod | classmethod):
            return self._follow(x.__func__)
        if issubclass(kind, property | cached_property):
            return self._follow(x.fget if issubclass(kind, property) else x.func)
        if kind.__name__ == "_lru_cache_wrapper":
            self.caches += [x] * self._is_followed(x.__module__)
            return self._follow(x.__wrapped__)
        items = list((parts_of(x) or {}).values())
        if is_ordinary(kind):
            self._follow(kind)
        if is_ordinary(kind) or id(x) in self.held_by_objects:
            self.held_by_objects.update(id(y) for y in items if type(y) not in _ATOMS)
        if issubclass(kind, Wrapper):
            reach = Reach.WRAPPED
        # What is owned comes first, so that it is not taken for captured.
        add = self._pending.extendleft if reach is Reach.OWNED else self._pending.extend
        add((y, reach) for y in items if type(y) not in _ATOMS)

    def _follow(self, x: Data) -> None:
        self._pending.append((x, Reach.CODE))

    def _bind(self, holder: Data, name: str, is_assigned: bool = False) -> Data:
        key, binding = (id(holder), name), Binding(holder, name)
        if is_assigned:
            self.assigned.add(key)
        self.bindings[key] = binding
        self._pending.append((x := binding.get(), Reach.CAPTURED))
        return x

    def _is_followed(self, module: str | None) -> bool:
        """Whether this is the user's code, as opposed to that of a library which it calls."""
        if package_of(module) in {"algrad", "numpy", "scipy", *_FRAMEWORKS}:
            return False
        return module == self._home or not is_installed(module)

    def _visit_function(self, f: FunctionType) -> None:
        cells: dict[str, CellType] = dict(zip(f.__code__.co_freevars, f.__closure__ or ()))
        if not self._is_followed(f.__globals__.get("__name__")):
            for cell in cells.values():  # a decorator leads to the user's function
                if type(x := Binding(cell, "cell_contents").get()) in (FunctionType, MethodType):
                    self._pending.append((x, Reach.WRAPPED))
            return
        read, assigned, attributes = _names(f.__code__)
        for name, cell in cells.items():
            self._bind(cell, "cell_contents", name in assigned)
        for name in "__defaults__", "__kwdefaults__":
            self._bind(f, name)
        self._pending.append((vars(f), Reach.CAPTURED))
        self.held_by_objects.add(id(vars(f)))
        for name in (read & f.__globals__.keys()) | (assigned - cells.keys()):
            x = self._bind(f.__globals__, name, name in assigned)
            if type(x) is ModuleType and self._is_followed(x.__name__):
                for attribute in attributes & vars(x).keys():
                    self._bind(vars(x), attribute)

    def _visit_class(self, kind: type) -> None:
        if not is_ordinary(kind) or is_derived_from(kind, _FRAMEWORKS):
            return
        for base in kind.__bases__:
            self._follow(base)
        is_followed = self._is_followed(str(kind.__module__))
        self.classes += [kind] * is_followed
        for name, x in list(vars(kind).items()):
            if callable(x) or hasattr(type(x), "__get__"):
                self._pending.append((x, Reach.CAPTURED if is_followed else Reach.CODE))
            elif not name.startswith(("__", "_abc")) and (is_followed or type(x) is np.ndarray):
                self.held_by_objects.add(id(self._bind(kind, name)))


def parts_of(x: Data) -> dict[Data, Data] | None:
    """What `x` holds, or None if it is not to be looked into."""
    kind = type(x)
    if issubclass(kind, deque | set):
        return dict(enumerate(x))
    if issubclass(kind, ModuleType) or is_derived_from(kind, _FRAMEWORKS):
        return None
    items = children(x)
    if items and is_ordinary(kind) and is_installed(kind.__module__):
        modules = {package_of(type(y).__module__) for y in items.values()}
        return None if modules & _RESOURCES else items
    return items


def is_installed(module: str | None) -> bool:
    if package_of(module) in STANDARD:
        return True
    return str(getattr(sys.modules.get(module or ""), "__file__", "")).startswith(_INSTALLED)


@lru_cache(maxsize=1024)
def _names(code: CodeType) -> tuple[set[str], set[str], set[str]]:
    """The globals that code reads, the outer variables that it assigns, and its attributes."""
    read, assigned = set[str](), set[str]()
    for inner in nested_code(code):
        for step in dis.get_instructions(inner):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                read.add(step.argval)
            elif step.opname == "STORE_GLOBAL" or (
                step.opname == "STORE_DEREF" and step.argval in code.co_freevars
            ):
                assigned.add(step.argval)
    return read, assigned, set(names_in(code))
