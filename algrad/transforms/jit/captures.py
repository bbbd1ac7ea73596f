"""What functions capture, as a key: while it stays equal, their compiled code is still right."""

from __future__ import annotations

import hashlib
import pickle
from collections import deque
from collections.abc import Sequence
from types import FunctionType, ModuleType, SimpleNamespace

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import is_value
from algrad.introspection import closure_of, names_in
from algrad.transforms.holders import children, is_library, is_ordinary
from algrad.transforms.jit.objects import comparable

_MOST_CAPTURED = 5000  # objects


def captured_state(roots: Sequence[object]) -> tuple[object, ...] | None:
    """All that the user's code in `roots` can read, or None if that is too much to follow."""
    key: list[object] = []
    seen: dict[int, tuple[int, object]] = {}  # it holds each object, so that no id is reused
    pending = deque(roots)
    while pending:
        x = pending.popleft()
        if is_value(x) or len(key) > _MOST_CAPTURED:
            return None
        if id(x) in seen:
            key.append(seen[id(x)][0])
        elif (parts := _parts(x)) is not None:
            seen[id(x)] = len(seen), x
            key += x if isinstance(x, type | FunctionType) else type(x), tuple(parts)
            pending += parts.values()
        elif type(x) is np.ndarray and x.dtype.kind != "O":
            key.append(hashlib.sha256(pickle.dumps(x)).digest())
        else:
            key.append(comparable(x))
    return tuple(key)


def _parts(x: Data) -> dict[Data, Data] | None:
    if isinstance(x, FunctionType):
        return _read_by(x)
    if isinstance(x, type):
        is_users = is_ordinary(x) and not is_library(x.__module__)
        members = vars(x).items() if is_users else ()
        found = {k: y for k, y in members if not k.startswith("__") or callable(y)}
        return found | {"__bases__": x.__bases__} if is_users else {}
    if isinstance(x, property | staticmethod | classmethod):
        return {"function": getattr(x, "fget", None) or getattr(x, "__func__", None)}
    items = children(x)
    return items | {"__class__": type(x)} if items is not None and is_ordinary(type(x)) else items


def _read_by(f: FunctionType) -> dict[Data, Data]:
    found: dict[Data, Data] = {"__defaults__": (f.__defaults__, f.__kwdefaults__)}
    found |= {("cell", name): x for name, x in closure_of(f).items()}
    if not is_library(f.__globals__.get("__name__", "")):
        names = names_in(f.__code__)
        found |= {name: f.__globals__[name] for name in names if name in f.__globals__}
        for place, x in found.items():
            if isinstance(x, ModuleType) and not is_library(x.__name__):
                found[place] = SimpleNamespace(**{k: vars(x)[k] for k in names if k in vars(x)})
    return found
