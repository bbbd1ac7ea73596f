"""Reads and replaces what ordinary objects and containers hold."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from enum import Enum
from functools import lru_cache, partial
from types import MethodType, SimpleNamespace

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.operation import Operation
from algrad.algebra.records import attributes, set_attribute
from algrad.introspection import package_of
from algrad.packages import NOT_SEARCHED
from algrad.transforms.wrappers import Wrapper

_CALLABLES = {MethodType: ("__self__", "__func__"), partial: ("func", "args", "keywords")}


def is_library(module: str) -> bool:
    return package_of(module) in NOT_SEARCHED


def _is_ordinary(kind: type) -> bool:
    """Whether instances of this class keep their state in attributes, for users' code to read."""
    if type(kind.__module__) is not str:  # as for the functions that Cython makes
        return False
    if kind is SimpleNamespace or kind.__module__.startswith("algrad.nn."):
        return not issubclass(kind, tuple)
    is_special = issubclass(kind, Enum | Operation | type | np.ndarray | tuple | list | dict)
    return not is_special and not is_library(kind.__module__)


is_ordinary: Callable[[type], bool] = lru_cache(maxsize=1024)(_is_ordinary)


def children(x: object) -> dict[Data, Data] | None:
    """What `x` holds, by key, position or attribute, or None if it is not to be looked into."""
    kind = type(x)
    if issubclass(kind, dict):
        return dict(x)  # type: ignore[call-overload, no-any-return]
    if issubclass(kind, tuple | list | deque):
        return dict(enumerate(x))  # type: ignore[arg-type]
    if kind in _CALLABLES or issubclass(kind, Wrapper):
        return {name: getattr(x, name) for name in _CALLABLES.get(kind, ["__wrapped__"])}
    return attributes(x) if is_ordinary(kind) else None


def set_children(x: Data, items: dict[Data, Data]) -> None:
    """Make a mutable `x` hold exactly these."""
    if isinstance(x, list):
        x[:] = items.values()
    elif isinstance(x, deque):
        x.clear()
        x.extend(items.values())
    elif isinstance(x, dict):
        x.clear()
        x.update(items)
    else:
        for name in attributes(x).keys() - items.keys():
            object.__delattr__(x, name)
        for name, item in items.items():
            set_attribute(x, name, item)


def are_same(a: dict[Data, Data], b: dict[Data, Data]) -> bool:
    return list(a) == list(b) and all(p is q for p, q in zip(a.values(), b.values()))
