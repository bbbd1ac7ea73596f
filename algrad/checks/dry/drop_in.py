"""A copy of the user's function as it would be after `import algrad.numpy as np`.

NumPy has no hook for `np.asarray(x)` or for a write into `np.zeros(n)`, so a dry run stops there.
The copy gets past them. It has globals of its own: neither NumPy nor the user's module changes.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

import algrad.numpy


class DropIn:
    """Copies the functions that are written in one directory, and leaves libraries alone."""

    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._functions: dict[FunctionType, FunctionType] = {}
        self._globals: dict[int, dict[str, Any]] = {}
        self.changed = False

    def copy(self, x: Any) -> Any:
        """`x` with the drop-in in place of NumPy, and likewise each function that it names."""
        if x is np:
            self.changed = True
            return algrad.numpy
        if isinstance(x, FunctionType) and self._is_ours(x):
            return self._functions.get(x) or self._function(x)
        if isinstance(x, MethodType):
            return MethodType(self.copy(x.__func__), x.__self__)
        if type(x) is partial:
            return partial(self.copy(x.func), *map(self.copy, x.args), **x.keywords)
        name = getattr(x, "__name__", None) if callable(x) else None
        if isinstance(name, str) and vars(np).get(name) is x:  # from numpy import asarray
            self.changed = True
            return getattr(algrad.numpy, name, x)
        return x

    def _is_ours(self, f: FunctionType) -> bool:
        return os.path.dirname(f.__code__.co_filename) == self._directory

    def _function(self, f: FunctionType) -> FunctionType:
        space = self._globals.setdefault(id(f.__globals__), dict(f.__globals__))
        cells = tuple(CellType() for _ in f.__closure__ or ())
        copy = FunctionType(f.__code__, space, f.__name__, f.__defaults__, cells)
        copy.__kwdefaults__, copy.__dict__ = f.__kwdefaults__, dict(vars(f))
        self._functions[f] = copy
        for new, old in zip(cells, f.__closure__ or ()):
            with suppress(ValueError):  # the variable has no value yet
                new.cell_contents = self.copy(old.cell_contents)
        for name in f.__globals__.keys() & _names(f.__code__):
            space[name] = self.copy(f.__globals__[name])
        return copy


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
