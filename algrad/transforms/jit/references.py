"""Searches what a function refers to, for its random generators and the names that it uses."""

from __future__ import annotations

import gc
import random
from types import FunctionType, ModuleType

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.records import attributes
from algrad.introspection import names_in
from algrad.transforms.holders import is_ordinary
from algrad.transforms.jit.observer import REFLECTION

_MOST_SEARCHED = 2000  # objects
_GENERATED = "__init__", "__repr__", "__eq__", "__hash__"


class References:
    """What some objects refer to, through the user's functions and instances."""

    def __init__(self, pending: list[object]) -> None:
        self.generators: list[object] = []
        self.objects: dict[int, object] = {}
        self._names: set[str] = set()
        # A function in an attribute is called only by code that names that attribute.
        self._held: list[tuple[str, object]] = []
        while pending and len(self.objects) < _MOST_SEARCHED:
            self._search(pending)
            takes_all = not self._names.isdisjoint(REFLECTION)
            named = (f for name, f in self._held if takes_all or name in self._names)
            pending = [f for f in named if id(f) not in self.objects]
        self.names = set(self._names)  # all that the code which may run uses
        while self._held and len(self.objects) < _MOST_SEARCHED:
            pending, self._held = [f for _, f in self._held], []
            self._search(pending)

    def _search(self, pending: list[object]) -> None:
        while pending and len(self.objects) < _MOST_SEARCHED:
            pending += self._visit(pending.pop(0))

    def _visit(self, x: object) -> list[object]:
        if x is random:  # only if it is named: other threads' libraries draw from it all the time
            self.generators.append(x)
        if id(x) in self.objects or isinstance(x, ModuleType | np.ndarray | str | int | float):
            return []
        self.objects[id(x)] = x
        if type(x) in (np.random.Generator, np.random.RandomState, random.Random):
            self.generators.append(x)
            return []
        if isinstance(x, type):
            # What a dataclass generates names every field, and calls none.
            generated = _GENERATED if hasattr(x, "__dataclass_fields__") else ()
            return [y for name, y in vars(x).items() if name not in generated and is_ordinary(x)]
        if not isinstance(x, FunctionType):
            return self._contents(x)
        found = [*gc.get_referents(*x.__closure__ or ()), x.__defaults__, x.__kwdefaults__]
        if str(x.__module__).startswith(("algrad.", "numpy.")):
            return found
        self._names.update(names := names_in(x.__code__))
        return found + [x.__globals__.get(name) for name in names]

    def _contents(self, x: Data) -> list[object]:
        is_named_tuple = isinstance(x, tuple) and hasattr(x, "_fields")
        if not (is_named_tuple or is_ordinary(type(x))) or type(x).__module__.startswith("algrad."):
            return gc.get_referents(x)[:100]
        items = dict(zip(x._fields, x)) if is_named_tuple else attributes(x)
        functions = {name: f for name, f in items.items() if type(f) is FunctionType}
        self._held += functions.items()
        return [type(x), *(y for name, y in items.items() if name not in functions)]
