"""Finds the drop-in for a module or function of NumPy, SciPy, `math`, `cmath` or the builtins."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from functools import cache, partial
from types import MethodType, ModuleType

import numpy as np

from algrad.algebra import hooks
from algrad.algebra.arraytype import Data
from algrad.frontends.drop_ins.interpolators import is_interpolator_class, taking_values
from algrad.frontends.drop_ins.python import BUILTINS
from algrad.introspection import package_of
from algrad.numpy.mapping import vectorize
from algrad.numpy.registry import Function, involves_algrad
from algrad.numpy.scalar_types import conversion_to, is_scalar_type

ROOTS = {
    "numpy": "algrad.numpy",
    "scipy": "algrad.scipy",
    "math": "algrad.math",
    "cmath": "algrad.frontends.drop_ins.cmath",
}


def drop_in_for(x: Data) -> Data:
    """What to use in place of `x` so that it takes algrad's values; `x` itself if there is none.

    The drop-in for a class, such as `float` or `np.float64`, stands only for *calling* it. Keep
    the class itself as a dtype, as a base class and in `isinstance`.

    >>> import math, algrad.math
    >>> drop_in_for(math) is algrad.math, drop_in_for(math.exp) is algrad.math.exp
    (True, True)
    >>> drop_in_for(len)
    <built-in function len>
    """
    kind = type(x)
    if issubclass(kind, StandsIn):
        return drop_in_for(original_of(x))
    if kind is MethodType:  # such as scipy.stats.norm.cdf
        owner = drop_in_for(x.__self__)
        return x if owner is x.__self__ else getattr(owner, x.__name__, x)
    if kind is np.vectorize:
        return vectorize(
            drop_in_for(x.pyfunc), x.otypes, excluded=x.excluded, signature=x.signature
        )
    if is_interpolator_class(kind):
        return taking_values(x)
    if is_numba_function(x):
        return partial(_uncompiled_for_values, x)
    if issubclass(kind, ModuleType):
        name = _own_attribute(x, "__name__")
        return (_module_drop_in(name) or x) if sys.modules.get(name) is x else x
    if found := _FOUND.get(id(x)):
        return found[1]
    for home in _homes(x):
        if member := _names_in(home).get(id(x)):
            return _FOUND.setdefault(id(x), (x, _member_drop_in(home, member, x)))[1]
    return x


def has_drop_in(x: Data) -> bool:
    """Whether the drop-in for `x` takes values. For much of SciPy, it only refuses them clearly."""
    for home in _homes(x):
        if home.startswith("scipy") and (member := _names_in(home).get(id(x))):
            return member in getattr(_module_drop_in(home), "__all__", ())
    return drop_in_for(x) is not x


def is_numba_function(x: object) -> bool:
    """Whether `x` was made by `numba.njit`, and so still has its Python function."""
    return type(x).__name__ == "CPUDispatcher" and type(x).__module__.startswith("numba.")


def _uncompiled_for_values(f: Data, /, *args: Data, **options: Data) -> Data:
    return (f.py_func if involves_algrad((*args, *options.values())) else f)(*args, **options)


class StandsIn:
    """The base of what `adapt` puts in the place of an object, which it holds as `_original`."""

    __slots__ = ("__weakref__", "_original")  # Numba finds functions by weak references

    def __init__(self, original: Data) -> None:
        object.__setattr__(self, "_original", original)


def original_of(x: Data) -> Data:
    """What `x` stands in for, or else `x`."""
    return object.__getattribute__(x, "_original") if issubclass(type(x), StandsIn) else x


def _map(function: Function, /, *iterables: Data, **options: Data) -> Data:
    return map(drop_in_for(function), *iterables, **options)


# From the identity of an object to the object, which keeps that identity taken, and its drop-in.
_FOUND: dict[int, tuple[Data, Data]] = {id(x): (x, y) for x, y in [*BUILTINS.items(), (map, _map)]}
BUILTIN_NAMES = [x.__name__ for x, _ in _FOUND.values()]


def _own_attribute(x: object, name: str) -> str:
    """A string attribute, read without running the `__getattr__` of a lazy object."""
    try:
        found = x.__module__ if issubclass(type(x), type) else object.__getattribute__(x, name)
    except AttributeError:
        return ""
    return found if type(found) is str else ""


@cache
def _module_drop_in(name: str) -> ModuleType | None:
    parent, _, last = name.rpartition(".")
    if not parent:
        return hooks.load(ROOTS[name]) if name in ROOTS else None
    found = None if last.startswith("_") else getattr(_module_drop_in(parent), last, None)
    return found if isinstance(found, ModuleType) and found is not sys.modules[name] else None


def _homes(x: object) -> Iterator[str]:
    """The public modules that may export `x`, the innermost first."""
    if type(x) is np.ufunc:  # which may not know its module
        yield from (name for name in ("numpy", "scipy.special") if name in sys.modules)
        return
    name = _own_attribute(x, "__module__")
    if package_of(name) in ROOTS:
        while name:
            if name in sys.modules and _module_drop_in(name):
                yield name
            name = name.rpartition(".")[0]


@cache
def _names_in(home: str) -> dict[int, str]:
    members = list(vars(sys.modules[home]).items())
    return {id(x): name for name, x in reversed(members) if not name.startswith("_")}


def _member_drop_in(home: str, name: str, x: Data) -> Data:
    if is_scalar_type(x):
        return conversion_to(x)
    found = getattr(_module_drop_in(home), name, x)
    return x if isinstance(found, ModuleType) else found
