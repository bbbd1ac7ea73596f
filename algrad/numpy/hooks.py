"""A value's answers to NumPy's protocols, `__array_ufunc__` and `__array_function__`."""

from __future__ import annotations

import sys
from functools import partial
from importlib import import_module
from types import ModuleType

import numpy as np

from algrad.algebra.arraytype import Data
from algrad.algebra.dispatch import is_value
from algrad.algebra.errors import UnsupportedError, UsageError
from algrad.backends.plain import PLAIN
from algrad.numpy import ufunc_methods
from algrad.numpy.operands import created
from algrad.numpy.registry import FUNCTIONS, UFUNCS, WAY_OUT, Function, name_of


def array_ufunc(ufunc: np.ufunc, method: str, args: Data, options: dict[str, Data]) -> Data:
    """`ufunc(*args, **options)`, or one of its methods, where some argument is a value."""
    if ufunc not in UFUNCS:
        if "scipy.special" in sys.modules:  # and if not, it is none of SciPy's
            import_module("algrad.scipy.ufuncs")
        if ufunc not in UFUNCS:
            function = getattr(ufunc, method)
            return _on_constants(function, f"the ufunc {ufunc.__name__}", args, options)
    if method == "__call__" and not options:
        return ufunc_methods.apply(ufunc, args)
    return ufunc_methods.METHODS[method](ufunc, *args, **options)


def array_function(function: Function, args: Data, options: dict[str, Data]) -> Data:
    """`function(*args, **options)`, where some argument is a value."""
    implementation = FUNCTIONS.get(function)
    if implementation is None:
        return _on_constants(function, name_of(function), args, options)
    return implementation(*args, **options)


def array_namespace() -> ModuleType:
    """Where a library that follows the Array API finds the functions for a value."""
    return import_module("algrad.numpy")


def _on_constants(function: Function, name: str, args: Data, options: dict[str, Data]) -> Data:
    """A function that algrad lacks is still NumPy's to compute, if no derivative is at stake."""
    unwrap = partial(_constant, name)
    args, options = unwrap(args), {key: unwrap(x) for key, x in options.items()}
    return created(function(*args, **options), (*args, *options.values()))


def _constant(name: str, x: Data) -> Data:
    if type(x) in (list, tuple):
        return type(x)(_constant(name, item) for item in x)
    if not is_value(x):
        return x
    try:
        return np.asarray(x) if x.shape or x.algebra is PLAIN else np.asarray(x)[()]
    except UsageError:
        advice = f"{WAY_OUT}\n  If it needs no derivative, give it ag.stop_gradient(x)."
        raise UnsupportedError(f"{name} is not supported on algrad's values", advice) from None
