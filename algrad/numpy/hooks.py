"""How values implement NumPy's protocols, `__array_ufunc__` and `__array_function__`."""

from __future__ import annotations

import sys
from types import ModuleType

import numpy as np

from algrad.algebra import hooks
from algrad.algebra.arraytype import Data
from algrad.algebra.operation import Args
from algrad.algebra.tables import is_table
from algrad.algebra.value import Value
from algrad.errors import UnsupportedError
from algrad.numpy import ufunc_methods
from algrad.numpy.registry import (
    DEFAULT_ADVICE,
    FUNCTIONS,
    UFUNCS,
    Function,
    name_of,
    numpy_fallback,
)

_ARRAYS = frozenset({Value, np.ndarray, float, int, np.float64})


def array_ufunc(ufunc: np.ufunc, method: str, args: Args, options: dict[str, Data]) -> Data:
    """`ufunc(*args, **options)`, or one of its methods, where some argument is a value."""
    for x in args:
        if type(x) not in _ARRAYS and is_table(x):
            return hooks.ufunc_on_tables(ufunc, method, args, options)
    if ufunc not in UFUNCS:
        if "scipy.special" in sys.modules:  # otherwise the ufunc cannot be one of SciPy's
            hooks.load("algrad.scipy.special")
        if ufunc not in UFUNCS:
            refusal = _unsupported(f"the ufunc {ufunc.__name__}")
            refusal.advice = (
                f"A ufunc is compiled code, such as C, so adapt cannot help.\n  {refusal.advice}"
            )
            return numpy_fallback(getattr(ufunc, method), args, options, refusal)
    if method == "__call__" and not options:
        return ufunc_methods.apply(ufunc, args)
    return ufunc_methods.METHODS[method](ufunc, *args, **options)


def array_function(function: Function, args: Args, options: dict[str, Data]) -> Data:
    """`function(*args, **options)`, where some argument is a value."""
    implementation = FUNCTIONS.get(function)
    if implementation is None:
        return numpy_fallback(function, args, options, _unsupported(name_of(function)))
    return implementation(*args, **options)


def array_namespace() -> ModuleType:
    """Where a library that follows the Array API finds the functions for a value."""
    return hooks.load("algrad.numpy")


def _unsupported(name: str) -> UnsupportedError:
    advice = f"{DEFAULT_ADVICE}\n  If it needs no derivative, give it ag.stop_gradient(x)."
    return UnsupportedError(f"{name} is not supported on algrad's values", advice)
